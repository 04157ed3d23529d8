//! A table of named columns, which can be saved as CSV or as an HDF5 group.

use super::FORMAT_VERSION;
use crate::cores;
use anyhow::Result;
use hdf5::types::FixedUnicode;
use std::borrow::Cow;
use std::fmt::Write;

/// The rows of a CSV file that one core formats at a time.
const ROWS_AT_ONCE: usize = 500;

/// Holds the quantum numbers of any usual line, in less room than HDF5 takes for a string of variable length.
pub(super) type Label = FixedUnicode<48>;

#[derive(Default)]
pub struct Table<'a> {
    pub(super) columns: Vec<Column<'a>>,
}

pub(super) struct Column<'a> {
    pub name: String,
    pub cells: Cells<'a>,
}

pub enum Cells<'a> {
    Text(Vec<Cow<'a, str>>),
    Labels(Vec<Label>),
    /// NaN where there is no value.
    Numbers(Vec<f64>),
    Samples(Cow<'a, [f32]>),
    Counts(Vec<u64>),
    /// Rows of another table, or -1. They mean nothing outside results.h5, so CSV leaves them out.
    Links(Vec<i64>),
}

impl<'a> Table<'a> {
    fn with(mut self, name: &str, cells: Cells<'a>) -> Self {
        self.columns.push(Column { name: name.into(), cells });
        self
    }

    pub fn text(self, name: &str, cells: impl Iterator<Item = impl Into<Cow<'a, str>>>) -> Self {
        self.with(name, Cells::Text(cells.map(Into::into).collect()))
    }

    /// Text for a long column: of fixed width if every cell fits, since HDF5 is slow to write each string apart.
    pub(super) fn labels(self, name: &str, cells: impl Iterator<Item = &'a str> + Clone) -> Self {
        match cells.clone().map(str::parse).collect() {
            Ok(labels) => self.with(name, Cells::Labels(labels)),
            Err(_) => self.text(name, cells),
        }
    }

    /// A spectrum, in single precision.
    pub(super) fn samples(self, name: &str, cells: impl Into<Cow<'a, [f32]>>) -> Self {
        self.with(name, Cells::Samples(cells.into()))
    }

    pub fn numbers(self, name: &str, cells: impl Iterator<Item = impl Into<Option<f64>>>) -> Self {
        self.with(name, Cells::Numbers(cells.map(|cell| cell.into().unwrap_or(f64::NAN)).collect()))
    }

    pub fn counts(self, name: &str, cells: impl Iterator<Item = usize>) -> Self {
        self.with(name, Cells::Counts(cells.map(|count| count as u64).collect()))
    }

    pub(super) fn links(self, name: &str, cells: impl Iterator<Item = impl Into<Option<usize>>>) -> Self {
        self.with(name, Cells::Links(cells.map(|cell| cell.into().map_or(-1, |row| row as i64)).collect()))
    }

    /// Each column's name, unit and cells.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Option<&'static str>, &Cells<'a>)> {
        self.columns.iter().map(|column| (column.name.as_str(), unit_of(&column.name), &column.cells))
    }

    /// The header is the first row, so the format's version is the last column.
    pub fn csv(&self) -> Result<Vec<u8>> {
        let columns: Vec<_> = self.columns.iter().filter(|column| !matches!(column.cells, Cells::Links(_))).collect();
        let mut header = csv_writer();
        columns.iter().try_for_each(|column| header.write_field(inert(&column.name).as_bytes()))?;
        header.write_record(["format_version"])?;
        let (rows, version) = (columns.first().map_or(0, |column| column.len()), FORMAT_VERSION.to_string());
        let pieces = cores::map((0..rows).step_by(ROWS_AT_ONCE), |first| -> Result<Vec<u8>> {
            let (mut out, mut cell) = (csv_writer(), String::new());
            for row in first..rows.min(first + ROWS_AT_ONCE) {
                for column in &columns {
                    cell.clear();
                    column.write_cell(row, &mut cell)?;
                    out.write_field(&cell)?;
                }
                out.write_record([&version])?;
            }
            Ok(out.into_inner()?)
        });
        let mut bytes = header.into_inner()?;
        for piece in pieces {
            bytes.extend(piece?);
        }
        Ok(bytes)
    }
}

fn csv_writer() -> csv::Writer<Vec<u8>> {
    // Naming a comment sign gets cells that hold it quoted, and spreadsheets split bare cells at semicolons.
    csv::WriterBuilder::new().comment(Some(b';')).from_writer(Vec::new())
}

impl Column<'_> {
    fn len(&self) -> usize {
        match &self.cells {
            Cells::Text(cells) => cells.len(),
            Cells::Labels(cells) => cells.len(),
            Cells::Numbers(cells) => cells.len(),
            Cells::Samples(cells) => cells.len(),
            Cells::Counts(cells) => cells.len(),
            Cells::Links(cells) => cells.len(),
        }
    }

    fn write_cell(&self, row: usize, out: &mut String) -> std::fmt::Result {
        match &self.cells {
            Cells::Text(cells) => out.write_str(&inert(&cells[row])),
            Cells::Labels(cells) => out.write_str(&inert(&cells[row])),
            Cells::Numbers(cells) => self.write_number(cells[row], out),
            Cells::Samples(cells) => self.write_number(cells[row].into(), out),
            Cells::Counts(cells) => write!(out, "{}", cells[row]),
            Cells::Links(cells) => write!(out, "{}", cells[row]),
        }
    }

    /// A frequency to 100 Hz, and anything else to five digits.
    fn write_number(&self, value: f64, out: &mut String) -> std::fmt::Result {
        match value.abs().log10().floor() {
            _ if value.is_nan() => Ok(()),
            _ if unit_of(&self.name) == Some("MHz") => write!(out, "{value:.4}"),
            _ if value == 0.0 => out.write_char('0'),
            power @ -3.0..=4.0 => write!(out, "{value:.0$}", (4.0 - power) as usize),
            _ => write!(out, "{value:.4e}"),
        }
    }
}

/// The unit that a name ends in, as astropy spells it.
pub(super) fn unit_of(name: &str) -> Option<&'static str> {
    Some(match name.rsplit_once('_')?.1 {
        "mhz" => "MHz",
        "k" => "K",
        "kms" => "km/s",
        "cm2" => "cm-2",
        "arcsec" => "arcsec",
        "m" => "m",
        "hz" => "1/s",
        _ => return None,
    })
}

/// Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.
pub fn inert(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text.into() }
}
