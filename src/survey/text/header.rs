//! The columns' labels, from the lines above the numbers.

use super::dialect::Dialect;
use crate::survey::labels::{Label, astropy_columns, is_unit};
use std::ops::RangeInclusive;

/// One label for each column, of which the first `filled` are not empty throughout. Those that no line names are blank.
pub fn labels(preamble: &[&str], dialect: Dialect, filled: usize, columns: usize) -> Vec<Label> {
    let mut texts = vec![String::new(); columns];
    let lines: Vec<&str> =
        preamble.iter().map(|line| line.trim_start_matches(['#', '!', '%', '\\', '/', ' '])).collect();
    // Astropy's ECSV.
    for (text, (name, unit)) in texts.iter_mut().zip(astropy_columns(&lines)) {
        *text = format!("{name} [{unit}]");
    }
    // CARTA and the CASA viewer.
    for line in &lines {
        for (text, key) in texts.iter_mut().zip(["xLabel:", "yLabel:"]) {
            text.extend(line.strip_prefix(key).filter(|_| text.is_empty()));
        }
    }
    for (text, label) in texts.iter_mut().zip(super::exports::gbtidl_labels(preamble).unwrap_or_default()) {
        *text = label;
    }
    if texts.iter().all(String::is_empty) {
        // A row of names, and perhaps one of units below it.
        let rows = lines.iter().rev().take(20).map(|line| names(line, dialect, filled..=columns));
        for row in rows.skip_while(Option::is_none).take(2).flatten() {
            texts.iter_mut().zip(row).for_each(|(text, name)| *text = format!("{name} {text}"));
        }
    }
    texts.iter().map(|text| Label::parse(text)).collect()
}

/// A name for each column, if the line is a header: it has as many, and one is that of an axis.
fn names(line: &str, dialect: Dialect, columns: RangeInclusive<usize>) -> Option<Vec<String>> {
    let line = line.get(..line.len().min(1 << 16))?;
    let line = line.split_once(':').filter(|(key, _)| is_lead_in(key)).map_or(line, |(_, rest)| rest);
    let by = |separator| Dialect { separator, ..dialect }.cells(line).into_iter().map(String::from).collect::<Vec<_>>();
    let filled = |cells: Vec<String>| cells.into_iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>();
    let wide_gaps = filled(line.split("  ").map(|cell| cell.trim().to_owned()).collect());
    let by_marks = b"\t,;|".map(|mark| filled(by(Some(mark))));
    let own = dialect.separator.map(|mark| by(Some(mark)));
    let is_header = |cells: &Vec<String>| {
        let has_number = cells.iter().any(|cell| cell.parse::<f64>().is_ok());
        let axes = cells.iter().filter(|cell| Label::parse(cell).is_axis()).count();
        columns.contains(&cells.len()) && !has_number && (1..cells.len()).contains(&axes)
    };
    let by_words = [ending_in_units(&by(None)), by(None)];
    own.into_iter().chain(by_marks).chain([wide_gaps]).chain(by_words).find(is_header)
}

fn is_lead_in(key: &str) -> bool {
    ["columns", "column", "units", "unit", "format"].iter().any(|word| key.trim().eq_ignore_ascii_case(word))
}

/// Joins words into names that each end in a unit, as in `Rest frequency (GHz) Flux density (Jy / beam)`.
fn ending_in_units(words: &[String]) -> Vec<String> {
    let (mut names, mut name) = (Vec::new(), String::new());
    for word in words.iter().take(200) {
        name = format!("{name} {word}");
        let is_open = name.matches(['(', '[']).count() > name.matches([')', ']']).count();
        if !is_open && (word.ends_with([')', ']']) || is_unit(word)) {
            names.push(std::mem::take(&mut name));
        }
    }
    names.extend(Some(name).filter(|name| !name.is_empty()));
    names
}
