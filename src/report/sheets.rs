//! The tables that people read, in one form for the page and for LaTeX.

use super::Naming;
use super::typeset::{self, Measure, fixed, significant};
use crate::cores;
use crate::identify::findings::{Carrier, Estimate, Feature, Findings, Flag, Status, Verdict};
use crate::physics::shifted_mhz;
use crate::survey::Frame;
use serde::Serialize;

/// The cells of a column that one core formats at a time.
const CELLS_AT_ONCE: usize = 1000;

#[derive(Serialize)]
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
    pub head: &'static str,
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
}

#[derive(Serialize)]
pub struct Row {
    pub entry: Option<usize>,
    pub freq_mhz: Option<f64>,
    pub cells: Vec<Cell>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Plain(String),
    Measure(Box<Measure>),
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

impl From<Option<Measure>> for Cell {
    fn from(measure: Option<Measure>) -> Self {
        measure.map_or(Self::Plain(String::new()), |measure| Self::Measure(measure.into()))
    }
}

/// A sheet being filled, column by column, from one item for each row.
struct Builder<T> {
    items: Vec<T>,
    sheet: Sheet,
}

impl<T: Copy + Sync> Builder<T> {
    fn new(items: Vec<T>, link: impl Fn(T) -> (Option<usize>, Option<f64>)) -> Self {
        let rows = items.iter().map(|&item| link(item)).map(|(entry, freq_mhz)| Row { entry, freq_mhz, cells: vec![] });
        Self {
            sheet: Sheet { id: "", title: "", caption: String::new(), columns: vec![], rows: rows.collect() },
            items,
        }
    }

    fn add<C: Into<Cell>>(
        mut self,
        head: &'static str,
        unit: &'static str,
        kind: Kind,
        cell: impl Fn(T) -> C + Sync,
    ) -> Self {
        self.sheet.columns.push(Column { head, unit, kind, screen_only: false });
        cores::map(self.sheet.rows.chunks_mut(CELLS_AT_ONCE).zip(self.items.chunks(CELLS_AT_ONCE)), |(rows, items)| {
            rows.iter_mut().zip(items).for_each(|(row, &item)| row.cells.push(cell(item).into()));
        });
        self
    }

    fn number<C: Into<Cell>>(self, head: &'static str, unit: &'static str, cell: impl Fn(T) -> C + Sync) -> Self {
        self.add(head, unit, Kind::Number, cell)
    }

    fn text<C: Into<Cell>>(self, head: &'static str, cell: impl Fn(T) -> C + Sync) -> Self {
        self.add(head, "", Kind::Text, cell)
    }

    /// Keeps the last column out of print.
    fn on_screen(mut self) -> Self {
        self.sheet.columns.last_mut().into_iter().for_each(|column| column.screen_only = true);
        self
    }

    fn titled(self, id: &'static str, title: &'static str, caption: impl Into<String>) -> Sheet {
        Sheet { id, title, caption: caption.into(), ..self.sheet }
    }
}

const FLAGS: &str = "Flags: B, a parameter is on a bound; O, the lines are optically thick; T, the lines do not \
    constrain the temperature; S, only the beam-averaged column is fixed, not size and column apart; F, foreground gas \
    that fills the beam.";

pub fn all(findings: &Findings, frame: Frame, naming: &Naming) -> Vec<Sheet> {
    let candidates = "Candidates: entries with some evidence, but too little to be accepted.";
    let beam = significant(findings.band.beam_arcsec(), 3);
    let standard = if frame.is_stated() { frame.standard.specsys() } else { "LSR" };
    let notes = format!(
        "Intervals are 68 %. Velocities are in the {standard} frame. Beam N is the column averaged over a beam of \
         {beam}″. {FLAGS}"
    );
    vec![
        fits(findings, frame, naming, Status::Accepted).titled(
            "species",
            "Species",
            format!("Detected species. {notes}"),
        ),
        ratios(findings, naming),
        fits(findings, frame, naming, Status::Candidate).titled(
            "candidates",
            "Candidates",
            format!("{candidates} {notes}"),
        ),
        limits(findings, naming),
        identified(findings, naming),
        unidentified(findings, frame, naming),
    ]
}

fn flags(estimate: &Estimate) -> String {
    let letter = |flag: &Flag| match flag {
        Flag::AtBound(_) | Flag::RatioAtBound => "B",
        Flag::ThickLines => "O",
        Flag::LooseTemperature => "T",
        Flag::SizeDegenerate => "S",
    };
    let mut letters: Vec<&str> = estimate.flags.iter().map(letter).collect();
    letters.dedup();
    letters.extend(estimate.component.foreground.then_some("F"));
    letters.concat()
}

/// A row for each component, and one for an entry that has none.
fn fits<'a>(
    findings: &'a Findings,
    frame: Frame,
    naming: &Naming,
    status: Status,
) -> Builder<(&'a Verdict, Option<&'a Estimate>)> {
    let mut rows = Vec::new();
    for verdict in findings.verdicts.iter().filter(|verdict| verdict.status == status) {
        rows.extend((0..verdict.components.len().max(1)).map(|at| (verdict, verdict.components.get(at))));
    }
    let parameter = |at: usize, zero: f64| {
        move |(_, estimate): (&Verdict, Option<&Estimate>)| {
            let estimate = estimate.filter(|estimate| at != 0 || !estimate.component.foreground)?;
            let interval = estimate.intervals[at].map(|ends| ends.map(|end| end + zero));
            Some(Measure::new(estimate.component.values()[at] + zero, interval))
        }
    };
    let beam_column = |estimate: &Estimate| Measure::new(estimate.beam_column_cm2, estimate.beam_column_interval);
    Builder::new(rows, |row| (Some(row.0.entry), None))
        .add("Species", "", Kind::Name, |row| naming.entry(row.0.entry))
        .number("Size", "arcsec", parameter(0, 0.0))
        .number("Tₑₓ", "K", parameter(1, 0.0))
        .number("N", "cm⁻²", parameter(2, 0.0))
        .number("Beam N", "cm⁻²", |row| row.1.map(beam_column))
        .number("FWHM", "km s⁻¹", parameter(3, 0.0))
        .number("Velocity", "km s⁻¹", parameter(4, frame.velocity_kms(findings.v_lsr_kms)))
        .text("Flags", |row| row.1.map(flags).unwrap_or_default())
        .number("Clean", "lines", |row| row.0.counts.clean.to_string())
        .on_screen()
        .number("Blended", "lines", |row| row.0.counts.blended.to_string())
        .on_screen()
        .number("Missing", "lines", |row| row.0.counts.missing.to_string())
        .on_screen()
        .number("Score", "", |row| significant(row.0.score, 3))
        .on_screen()
}

fn ratios(findings: &Findings, naming: &Naming) -> Sheet {
    let accepted = findings.verdicts.iter().filter(|verdict| verdict.status == Status::Accepted);
    let rows = accepted.filter_map(|verdict| Some((verdict.entry, verdict.kin.as_ref()?))).collect();
    let is_thick = |entry: usize| {
        let estimates = findings.verdicts.iter().filter(|verdict| verdict.entry == entry).flat_map(|v| &v.components);
        estimates.into_iter().any(|estimate| estimate.flags.contains(&Flag::ThickLines))
    };
    let caption = "Beam-averaged columns of isotopologues and excited states relative to their parents, with 68 % \
        intervals. Thick lines can hide gas, so a ratio to a thick parent may be only an upper limit.";
    Builder::new(rows, |row| (Some(row.0), None))
        .add("Species", "", Kind::Name, |row| naming.entry(row.0))
        .text("Parent", |row| naming.entry(row.1.parent))
        .number("N / parent's N", "", |(_, kin)| Some(Measure::new(kin.value, kin.interval)))
        .number("Parent's N / N", "", |(_, kin)| {
            Some(Measure::new(kin.value.recip(), kin.interval.map(|[low, high]| [high.recip(), low.recip()])))
        })
        .text("Thick lines", |(entry, kin)| {
            let both = [(entry, "own"), (kin.parent, "parent's")].into_iter().filter(|side| is_thick(side.0));
            both.map(|side| side.1).collect::<Vec<_>>().join(", ")
        })
        .titled("ratios", "Ratios", caption)
}

fn limits(findings: &Findings, naming: &Naming) -> Sheet {
    let rows = findings.verdicts.iter().filter(|verdict| verdict.status == Status::Rejected).collect();
    let parameter = |at: usize| move |verdict: &Verdict| Some(Measure::new(verdict.upper_limit?.values()[at], None));
    let caption = "Entries that were searched for and not detected. Each limit is 3σ, on top of the full model, for \
        the size, temperature and width given.";
    Builder::new(rows, |verdict: &Verdict| (Some(verdict.entry), None))
        .add("Species", "", Kind::Name, |verdict| naming.entry(verdict.entry))
        .number("Limit on N", "cm⁻²", parameter(2))
        .number("Size", "arcsec", parameter(0))
        .number("Tₑₓ", "K", parameter(1))
        .number("FWHM", "km s⁻¹", parameter(3))
        .number("Score", "", |verdict| significant(verdict.score, 3))
        .on_screen()
        .text("Reason", |verdict| verdict.reason.clone())
        .on_screen()
        .titled("limits", "Not detected", caption)
}

fn others(naming: &Naming, feature: &Feature) -> String {
    let share = |&(entry, share): &(usize, f64)| format!("{} {} %", naming.entry(entry), fixed(100.0 * share, 0));
    feature.others.iter().map(share).collect::<Vec<_>>().join("; ")
}

fn identified(findings: &Findings, naming: &Naming) -> Sheet {
    let rows = findings.lines.iter().filter_map(|feature| Some((feature, feature.carrier.as_ref()?))).collect();
    let line = |carrier: &Carrier| &findings.entries[carrier.entry].lines[carrier.line];
    let of_molecule = |carrier: &Carrier, text: String| {
        if findings.entries[carrier.entry].is_molecule() { text } else { String::new() }
    };
    let caption = "Identified lines. The peak is that of the data, smoothed to the line width, and the share is the \
        part of it that the species supplies.";
    Builder::new(rows, |(feature, carrier): (&Feature, &Carrier)| (Some(carrier.entry), Some(feature.freq_mhz)))
        .number("Observed", "MHz", |row| fixed(row.0.freq_mhz, 2))
        .add("Species", "", Kind::Name, |row| naming.carrier(row.1))
        .text("Transition", |row| of_molecule(row.1, typeset::transition(&line(row.1).label)))
        .number("Rest", "MHz", |row| fixed(line(row.1).rest_mhz, 3))
        .number("Eᵤₚ", "K", |row| of_molecule(row.1, fixed(line(row.1).e_up_k(), 1)))
        .number("Peak", "K", |row| significant(row.0.peak_k, 3))
        .number("S/N", "", |row| significant(row.0.snr, 2))
        .number("τ", "", |row| of_molecule(row.1, significant(row.1.opacity, 2)))
        .number("Share", "%", |row| fixed(100.0 * row.1.share, 0))
        .text("Blended with", |row| others(naming, row.0))
        .on_screen()
        .titled("lines", "Lines", caption)
}

fn unidentified(findings: &Findings, frame: Frame, naming: &Naming) -> Sheet {
    let rows = findings.lines.iter().filter(|feature| feature.carrier.is_none()).collect();
    let caption = format!(
        "Unidentified lines. Rest frequencies are for {} km s⁻¹.",
        fixed(frame.velocity_kms(findings.v_lsr_kms), 1)
    );
    Builder::new(rows, |feature: &Feature| (None, Some(feature.freq_mhz)))
        .number("Observed", "MHz", |feature| fixed(feature.freq_mhz, 2))
        .number("Rest", "MHz", |feature| fixed(feature.freq_mhz / shifted_mhz(1.0, findings.v_lsr_kms), 2))
        .number("Peak", "K", |feature| significant(feature.peak_k, 3))
        .number("S/N", "", |feature| significant(feature.snr, 2))
        .text("Partly from", |feature| others(naming, feature))
        .on_screen()
        .titled("unidentified", "Unidentified", caption)
}
