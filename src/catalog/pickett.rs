//! Reads the fixed-width `.cat` rows of CDMS, JPL and Pickett's SPCAT.

use super::index::Builder;
use super::tables::{self, Table};
use super::{Line, label};
use crate::physics::{K_PER_MHZ, K_PER_WAVENUMBER};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::io::Read;

/// The temperature that intensities are given at.
const REFERENCE_K: f64 = 300.0;
/// A title, a header or the top of a web page may precede the rows, but no more lines than this.
const MAX_TITLE_LINES: usize = 50;
const LABEL_START: usize = 55;
/// Where a row of up to six quantum numbers a state ends.
const USUAL_END: usize = 79;

#[derive(Debug, PartialEq)]
struct Row {
    tag: u32,
    rest_mhz: f64,
    uncertainty_mhz: f64,
    log_intensity: f64,
    e_low_k: f64,
    g_up: f64,
    upper: String,
    lower: String,
}

impl Row {
    fn parse(text: &str) -> Result<Self> {
        ensure!(
            text.is_ascii() && !text.contains('\t'),
            "it holds tabs or other marks, but its columns have fixed widths"
        );
        ensure!(text.len() > 50, "it is cut short, or its blanks are lost: its columns have fixed widths");
        let field = |start: usize, end: usize| text[start.min(text.len())..end.min(text.len())].trim();
        let number = |start: usize, end: usize, what: &str| {
            let value = field(start, end).parse::<f64>().ok().filter(|value| value.is_finite());
            value.with_context(|| format!("columns {} to {end} hold {:?} and not {what}", start + 1, field(start, end)))
        };
        let cells: Vec<&str> = (LABEL_START..text.len()).step_by(2).map(|at| field(at, at + 2)).collect();
        let is_quantum =
            |cell: &&str| cell.is_empty() || cell.ends_with(|c: char| c.is_ascii_digit() || "+-*".contains(c));
        ensure!(
            cells.iter().skip((USUAL_END - LABEL_START) / 2).all(is_quantum),
            "it ends in a name, like the output of the CDMS search form, whose third column may be an intensity at any \
             temperature or an Einstein A. Use the entry's own file, or `spectuner-mpi catalog fetch TAG`"
        );
        let per_state = match field(51, LABEL_START).parse::<usize>().map_or(6, |format| format % 10) {
            0 => 10,
            count => count,
        };
        let (upper, lower) = cells.split_at(per_state.min(cells.len()));
        let label = |cells: &[&str]| {
            cells.iter().filter(|cell| !cell.is_empty()).map(|cell| spelled(cell)).collect::<Vec<_>>().join(" ")
        };
        let position = number(0, 13, "a frequency")?;
        // A negative uncertainty marks a position in cm⁻¹.
        let unit_mhz = if field(13, 21).starts_with('-') { K_PER_WAVENUMBER / K_PER_MHZ } else { 1.0 };
        Ok(Self {
            rest_mhz: position * unit_mhz,
            uncertainty_mhz: number(13, 21, "an uncertainty").map_or(0.0, f64::abs) * unit_mhz,
            log_intensity: number(21, 29, "an intensity")?,
            e_low_k: number(31, 41, "an energy")? * K_PER_WAVENUMBER,
            g_up: spelled(field(41, 44))
                .parse()
                .with_context(|| format!("columns 42 to 44 hold {:?} and not a degeneracy", field(41, 44)))?,
            tag: number(44, 51, "a tag")?.abs() as u32,
            upper: label(upper),
            lower: label(lower),
        })
    }

    fn line(self, q_reference: f64) -> Line {
        let Self { rest_mhz, uncertainty_mhz, e_low_k, g_up, .. } = self;
        let populations = (-e_low_k / REFERENCE_K).exp() * -(-K_PER_MHZ * rest_mhz / REFERENCE_K).exp_m1();
        let einstein_a =
            2.796_395e-16 * 10f64.powf(self.log_intensity) * rest_mhz.powi(2) * q_reference / (g_up * populations);
        Line { rest_mhz, uncertainty_mhz, einstein_a, e_low_k, g_up, label: label::joined(&self.upper, &self.lower) }
    }
}

/// A field with its letter, if it has one, turned into digits.
fn spelled(field: &str) -> String {
    label::number(field.as_bytes()).map_or_else(|| field.into(), |number| number.to_string())
}

/// One tag of a file, while it is read.
struct Tagged {
    entry: usize,
    q_reference: f64,
    rows: usize,
}

pub fn read(stream: impl Read, table: &Table, builder: &mut Builder) -> Result<()> {
    let mut tags: BTreeMap<u32, Tagged> = BTreeMap::new();
    let mut stops_within_a_row = false;
    tables::for_each_line(stream, |number, raw| {
        let text = raw.trim_end();
        let start = text.trim_start();
        let is_title = tags.is_empty() && !start.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        ensure!(!is_title || number <= MAX_TITLE_LINES, NO_CATALOGUE);
        if is_title || start.is_empty() || start.starts_with(['#', '!', '<']) {
            return Ok(());
        }
        let row = Row::parse(text).with_context(|| format!("line {number} is no row of a Pickett .cat file"))?;
        stops_within_a_row =
            !raw.ends_with('\n') && row.lower.split_whitespace().count() < row.upper.split_whitespace().count().max(1);
        let tagged = tags.entry(row.tag).or_insert_with(|| add_entry(row.tag, table, builder));
        tagged.rows += 1;
        builder.add_line(tagged.entry, row.line(tagged.q_reference))
    })?;
    ensure!(!tags.is_empty(), NO_CATALOGUE);
    for (tag, Tagged { rows, .. }) in tags {
        match table.get(&tag) {
            Some(listed) if rows < listed.lines && stops_within_a_row => {
                bail!("it is cut short within a row: copy or download it again")
            }
            Some(listed) if rows != listed.lines => log::warn!(
                "{}: the file has {rows} lines and the partition table says {}. Unless you cut it yourself, check that both are of one version",
                listed.name,
                listed.lines
            ),
            _ => {}
        }
    }
    Ok(())
}

const NO_CATALOGUE: &str = "it is neither an SQLite database in the CDMS schema nor a Pickett .cat file";

fn add_entry(tag: u32, table: &Table, builder: &mut Builder) -> Tagged {
    let tables::Row { name, origin, partition, .. } = table.get(&tag).cloned().unwrap_or_else(|| {
        let usual = tables::NAMES.join(" or ");
        let remedy = format!("keep {usual} beside it, or give a table with lg(Q(300)) in its header");
        tables::Row::unusable(tag, format!("no partition table has a row for its tag {tag} ({remedy})"))
    });
    // Without Q the entry is never fitted; its lines then only tell whether it would have mattered.
    let q_reference = partition.as_ref().map_or(1.0, |table| table.partition.at(REFERENCE_K.ln()).0.exp());
    Tagged { entry: builder.add_entry(name, origin, partition), q_reference, rows: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_row_gives_the_einstein_a_of_its_dipole() {
        // A rigid rotor with the constants of CO: 64π⁴ν³μ²/(9hc³) for J = 1-0 and μ = 0.11011 D is 7.2036e-8 s⁻¹.
        let row = Row::parse("  115271.2018  0.0005 -5.0105 2    0.0000  3 -28503 101 1           0").unwrap();
        let line = row.line(10f64.powf(2.0369));
        assert!((line.einstein_a / 7.2036e-8 - 1.0).abs() < 3e-4, "{line:?}");
        assert_eq!((&*line.label, line.uncertainty_mhz), ("1 - 0", 0.0005));
    }

    #[test]
    fn touching_fields_and_letters_are_read() {
        let row =
            Row::parse("12345678.9012999.9999-19.9242 3 1982.6703A98  405081303A2a1 2      A3 0 0       ").unwrap();
        assert_eq!((row.rest_mhz, row.log_intensity, row.g_up, row.tag), (12_345_678.901_2, -19.9242, 1098.0, 40508));
        assert_eq!((&*row.upper, &*row.lower), ("102 -11 2", "103 0 0"));
    }

    #[test]
    fn a_negative_uncertainty_means_wavenumbers() {
        let row = Row::parse("     3.845033-.000001 -5.0105 2    0.0000  3 -28503 101 1           0").unwrap();
        assert!((row.rest_mhz - 115_271.2).abs() < 0.1 && (row.uncertainty_mhz - 0.03).abs() < 1e-3);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn rows_come_back_as_written(mhz in 1e-3..1e7f64, log in -30.0..-1.0f64, energy in 0.0..9e4f64, g in 1..1000u32, tag in 1..999_999i32) {
            let row = Row::parse(&format!("{mhz:13.4}{:8.4}{log:8.4} 3{energy:10.4}{g:3}{:7} 20212-1        11 1", 999.9999, -tag)).unwrap();
            prop_assert!((row.rest_mhz - mhz).abs() < 1e-4 && (row.log_intensity - log).abs() < 1e-4);
            prop_assert!((row.e_low_k - energy * K_PER_WAVENUMBER).abs() < 1e-3);
            prop_assert_eq!((row.g_up, row.tag, &*row.upper, &*row.lower), (g as f64, tag as u32, "12 -1", "11 1"));
        }

        #[test]
        fn any_text_is_read_or_refused(text in "[ 0-9.Aa*é-]{0,110}") {
            prop_assert!(Row::parse(&text).map_or(true, |row| row.rest_mhz.is_finite()));
        }
    }
}
