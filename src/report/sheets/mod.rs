//! The tables that people read, in one form for the page and for LaTeX.

mod flags;
mod follow_ups;
mod lines;
mod species;
mod totals;

pub use flags::{FlagMark, Quality};
pub use follow_ups::{comparison, quantity_label};

use super::Naming;
use super::follow_ups::FollowUps;
use super::typeset::Measure;
use crate::cores;
use crate::identify::findings::Status;
use crate::store::Results;
use serde::Serialize;

/// The cells of a column that one core formats at a time.
const CELLS_AT_ONCE: usize = 1000;

#[derive(Default, Serialize)]
pub struct Sheet {
    /// Also the stem of its file's name.
    pub id: &'static str,
    pub title: &'static str,
    pub caption: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Column {
    pub head: String,
    pub unit: &'static str,
    pub kind: Kind,
    /// It helps to check a result, but would make a printed table too wide.
    pub screen_only: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Name,
    Text,
    Number,
    /// Sentences, which print as numbered notes under the table.
    Note,
}

#[derive(Serialize)]
pub struct Row {
    pub entry: Option<usize>,
    pub freq_mhz: Option<f64>,
    /// It belongs under the row above, as a further component does, and does not repeat its name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    pub cells: Vec<Cell>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Plain(String),
    Measure(Box<Measure>),
    Flags(Vec<FlagMark>),
}

impl Cell {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Plain(text) if text.is_empty())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Plain(text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Plain(text.into())
    }
}

impl From<Measure> for Cell {
    fn from(measure: Measure) -> Self {
        Self::Measure(measure.into())
    }
}

impl From<Vec<FlagMark>> for Cell {
    fn from(flags: Vec<FlagMark>) -> Self {
        if flags.is_empty() { "".into() } else { Self::Flags(flags) }
    }
}

impl<C: Into<Self>> From<Option<C>> for Cell {
    fn from(cell: Option<C>) -> Self {
        cell.map_or("".into(), Into::into)
    }
}

/// A sheet being filled, column by column, from one item for each row.
pub struct Builder<T> {
    items: Vec<T>,
    sheet: Sheet,
}

impl<T: Copy + Sync> Builder<T> {
    /// `link` gives an item's entry and its frequency. Neighbours with one entry and no frequency stay together.
    pub fn new(items: Vec<T>, link: impl Fn(T) -> (Option<usize>, Option<f64>)) -> Self {
        let mut last = None;
        let row = |(entry, freq_mhz): (Option<usize>, Option<f64>)| {
            let continues = entry.is_some() && freq_mhz.is_none() && std::mem::replace(&mut last, entry) == entry;
            Row { entry, freq_mhz, continues, cells: Vec::new() }
        };
        Self {
            sheet: Sheet { rows: items.iter().map(|&item| link(item)).map(row).collect(), ..Sheet::default() },
            items,
        }
    }

    fn add<C: Into<Cell>>(mut self, head: &str, unit: &'static str, kind: Kind, cell: impl Fn(T) -> C + Sync) -> Self {
        let pieces = self.sheet.rows.chunks_mut(CELLS_AT_ONCE).zip(self.items.chunks(CELLS_AT_ONCE));
        cores::map(pieces, |(rows, items)| {
            for (row, &item) in rows.iter_mut().zip(items) {
                row.cells.push(if row.continues && kind == Kind::Name { "".into() } else { cell(item).into() });
            }
        });
        self.sheet.columns.push(Column { head: head.into(), unit, kind, screen_only: false });
        self
    }

    pub fn name<C: Into<Cell>>(self, cell: impl Fn(T) -> C + Sync) -> Self {
        self.add("Species", "", Kind::Name, cell)
    }

    pub fn number<C: Into<Cell>>(self, head: &str, unit: &'static str, cell: impl Fn(T) -> C + Sync) -> Self {
        self.add(head, unit, Kind::Number, cell)
    }

    pub fn text<C: Into<Cell>>(self, head: &str, cell: impl Fn(T) -> C + Sync) -> Self {
        self.add(head, "", Kind::Text, cell)
    }

    pub fn note<C: Into<Cell>>(self, cell: impl Fn(T) -> C + Sync) -> Self {
        self.add("Notes", "", Kind::Note, cell)
    }

    /// Keeps the last column out of print.
    pub fn on_screen(mut self) -> Self {
        self.sheet.columns.last_mut().into_iter().for_each(|column| column.screen_only = true);
        self
    }

    /// The finished sheet, without the columns that no row uses.
    pub fn titled(self, id: &'static str, title: &'static str, caption: impl Into<String>) -> Sheet {
        let Sheet { mut columns, mut rows, .. } = self.sheet;
        for at in (0..columns.len()).rev() {
            if rows.iter().all(|row| row.cells[at].is_empty()) {
                columns.remove(at);
                rows.iter_mut().for_each(|row| drop(row.cells.remove(at)));
            }
        }
        Sheet { id, title, caption: caption.into(), columns, rows }
    }
}

/// What the sheets of a run are made from.
pub struct RunTables<'a> {
    pub results: &'a Results,
    pub naming: &'a Naming<'a>,
    /// For each entry.
    pub qualities: &'a [Quality],
    pub follow_ups: &'a FollowUps,
}

impl RunTables<'_> {
    pub fn all(&self) -> Vec<Sheet> {
        let optional = |sheet: Sheet| Some(sheet).filter(|sheet| !sheet.rows.is_empty());
        let usual = [
            self.components(Status::Accepted),
            self.ratios(),
            self.components(Status::Candidate),
            self.limits(),
            self.identified(),
            self.unidentified(),
        ];
        optional(self.totals())
            .into_iter()
            .chain(usual)
            .chain(optional(self.stacks()))
            .chain(optional(self.posteriors()))
            .collect()
    }
}
