//! Reads a published table of identified lines, as a journal, VizieR or a spreadsheet gives it.

use anyhow::{Context, Result, bail};
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

/// A table of a million lines is a tenth of this.
const MOST_MB: u64 = 1024;
/// A VizieR file has a long preamble, but no table has more than this above its header.
const MOST_TITLE_ROWS: usize = 1000;

pub const UNITS: [(&str, f64); 5] = [("MHz", 1.0), ("GHz", 1e3), ("kHz", 1e-3), ("THz", 1e6), ("Hz", 1e-6)];

#[derive(Debug, Default, PartialEq)]
pub struct LineTable {
    /// One of [`UNITS`], where the header states it.
    pub unit: Option<(&'static str, f64)>,
    /// A frequency in the table's own unit, and the species as it is written.
    pub rows: Vec<(f64, String)>,
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub fn read(path: &Path) -> Result<LineTable> {
    let table = super::read_text(path, MOST_MB).and_then(|text| parse(&text));
    table.with_context(|| format!("cannot read the line table {} (CSV or other text)", path.display()))
}

/// The ways to split a row. None stands for runs of spaces.
const SEPARATORS: [Option<u8>; 6] = [Some(b'\t'), Some(b'&'), Some(b'|'), Some(b';'), Some(b','), None];

fn parse(text: &str) -> Result<LineTable> {
    let lines = text.lines().enumerate().flat_map(|(row, line)| line.split('\r').map(move |line| (row + 1, line)));
    let lines: Vec<(usize, &str)> = lines.filter(|(_, line)| !line.trim().is_empty()).collect();
    let top = &lines[..lines.len().min(MOST_TITLE_ROWS)];
    // A title can look like a header, so the one nearest above the first row of numbers counts.
    let headed = |separator| {
        let mut found = None;
        top.iter().map(|line| cells(line.1, separator)).enumerate().find_map(|(row, cells)| {
            let has_number = |layout: &Layout| cells.get(layout.frequency).is_some_and(|cell| number(cell).is_some());
            found = found.filter(has_number).or(Layout::of_header(&cells, separator, row + 1)).or(found);
            Some((row, found.filter(has_number)?))
        })
    };
    let bare = |separator| {
        let mut rows = top.iter().enumerate().filter(|(_, line)| !line.1.starts_with(['#', '%']));
        rows.find_map(|(row, line)| Some((row, Layout::of_row(&cells(line.1, separator), separator, row)?)))
    };
    let first = |layouts: [Option<(usize, Layout)>; 6]| {
        Some(layouts.into_iter().flatten().min_by_key(|(row, layout)| (*row, row - layout.first_row))?.1)
    };
    let layout = first(SEPARATORS.map(headed)).or_else(|| first(SEPARATORS.map(bare)));
    let layout = layout
        .context("it has no rows with a frequency and a species: head those columns `frequency` and `species`")?;
    layout.read(&lines[layout.first_row..])
}

fn cells(line: &str, separator: Option<u8>) -> Vec<String> {
    // A unit, an error or a vibrational state belongs to the word before it.
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i)"[^"]*"|(?:(?:rest|obs\w*\.?|sky) )?\S+(?: (?:[(\[][^)\]]*[)\]](?:\s|$)|[+/] \S+|[vν]\S*=\S+))*"#,
        )
    });
    let line = line.trim_start_matches('#');
    let cells: Vec<String> = match separator {
        Some(byte) if !line.contains('"') => line.split(char::from(byte)).map(String::from).collect(),
        Some(byte) => {
            let mut builder = csv::ReaderBuilder::new();
            let mut reader = builder.has_headers(false).delimiter(byte).from_reader(line.as_bytes());
            reader.records().flatten().next().iter().flatten().map(String::from).collect()
        }
        None => WORD.find_iter(line).map(|word| word.as_str().into()).collect(),
    };
    let bare = |cell: &String| cell.trim().trim_end_matches(r"\\").trim().into();
    cells.iter().map(bare).collect()
}

/// Reads `88631.602(3)`, `88 631.6`, `88,631.6`, `88631,6`, `$88631.6^a$` and `88631.6 ± 0.1`.
fn number(cell: &str) -> Option<f64> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^["$~≈+\s]*([0-9]+(?:[\s,.'’][0-9]+)*)([eE][-+]?[0-9]+)?\s*(?:[(±*†‡$^\\"].*|[a-z]|[kMGT]?Hz)?$"#)
    });
    let cell = cell.replace(r"\,", "");
    let found = NUMBER.captures(&cell)?;
    let (whole, fraction) = found[1].rsplit_once([',', '.']).unwrap_or((&found[1], ""));
    let groups = whole.split(|c: char| !c.is_ascii_digit());
    if groups.clone().skip(1).any(|group| group.len() != 3) || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let exponent = found.get(2).map_or("", |exponent| exponent.as_str());
    format!("{}.{fraction}0{exponent}", groups.collect::<String>()).parse().ok()
}

fn unit(cell: &str) -> Option<(&'static str, f64)> {
    UNITS.into_iter().find(|(name, _)| cell.to_lowercase().contains(&name.to_lowercase()))
}

#[derive(Clone, Copy)]
struct Layout {
    separator: Option<u8>,
    first_row: usize,
    frequency: usize,
    species: usize,
    unit: Option<(&'static str, f64)>,
}

impl Layout {
    fn of_header(cells: &[String], separator: Option<u8>, first_row: usize) -> Option<Self> {
        static HEADS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
            [
                r"(?i)^(e_|d_?(f|nu))|err|unc|width|fwhm|delta|sigma",
                r"(?i)(freq|nu|ν|hz).*rest|rest.*(freq|nu|ν|hz)",
                r"(?i)freq|(^|[^a-z])(nu|f)([^a-z]|$|obs)|ν|hz",
                r"(?i)species|molec|formula|carrier|identif",
                r#"(?i)^"?(mol|spec|name|id|line)"?$"#,
            ]
            .map(pattern)
        });
        let [error, rest, frequency, species, name] = &*HEADS;
        let find = |head: &Regex| cells.iter().position(|cell| head.is_match(cell) && !error.is_match(cell));
        let (frequency, species) = (find(rest).or(find(frequency))?, find(species).or(find(name))?);
        (frequency != species).then(|| Self { separator, first_row, frequency, species, unit: unit(&cells[frequency]) })
    }

    /// Without a header, only a row of two cells is beyond doubt.
    fn of_row(cells: &[String], separator: Option<u8>, first_row: usize) -> Option<Self> {
        let [first, second] = cells else { return None };
        let frequency = [first, second].iter().position(|cell| number(cell).is_some())?;
        let is_name = number(&cells[1 - frequency]).is_none() && cells[1 - frequency].contains(char::is_uppercase);
        is_name.then_some(Self { separator, first_row, frequency, species: 1 - frequency, unit: None })
    }

    fn read(self, lines: &[(usize, &str)]) -> Result<LineTable> {
        static DITTO: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^("+|''|″|〃|”|(?i)ditto|(?i)idem)$"#));
        let mut table = LineTable { unit: self.unit, rows: Vec::new() };
        let mut above = String::new();
        for &(row, line) in lines.iter().filter(|(_, line)| !line.starts_with(['#', '%'])) {
            let cells = cells(line, self.separator);
            let [frequency, species] =
                [self.frequency, self.species].map(|at| cells.get(at).map_or("", String::as_str));
            // The column that a table is ordered by gives each value only once.
            let is_by_species = self.species < self.frequency;
            let repeats = |cell: &str, leads: bool| DITTO.is_match(cell) || (cell.is_empty() && leads);
            if frequency.is_empty() && species.is_empty() {
                continue;
            }
            let last = table.rows.last().map(|row| row.0);
            let value = number(frequency).or(last.filter(|_| repeats(frequency, !is_by_species)));
            if !repeats(species, is_by_species) && (value.is_some() || frequency.is_empty()) {
                above = species.trim_matches('"').into();
            }
            match value {
                Some(value) => table.rows.push((value, above.clone())),
                None if !species.is_empty() && frequency.starts_with(char::is_numeric) => {
                    bail!("line {row}: {frequency:?} is not a frequency")
                }
                None if last.is_none() && !frequency.contains(char::is_numeric) && frequency.len() < 16 => {
                    table.unit = table.unit.or(unit(frequency))
                }
                None if species.is_empty() || frequency.is_empty() => {}
                None => log::warn!("line {row} of the table is left out: {frequency:?} is not a frequency"),
            }
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_save_a_table_gives_the_same_rows() {
        let rows = [(88631.602, "HCN"), (96741.375, "CH3OH v=0"), (96744.55, "CH3OH v=0")];
        let rows: Vec<_> = rows.iter().map(|&(value, name)| (value, name.to_string())).collect();
        for text in [
            "freq_mhz,species\n88631.602,HCN\n96741.375,CH3OH v=0\n96744.55,CH3OH v=0\n",
            "Table 3; species, by frequency\r\n\r\nMOLECULE;e_Freq;FREQ (MHz)\r\nHCN;1;88631,602\r\n;;\r\n\
             CH3OH v=0;1;96.741,375\r\n;1;96 744,55\r\nNotes: 3 lines\r\n",
            "#Title: a survey\nFreq|Mol|Tpk\nMHz| |K\n-----|---|--\n88631.602|HCN|1\n96741.375|CH3OH v=0|2\n96744.55|''|3",
            "Obs freq (MHz)  Rest freq (MHz)  Species  T\n1 88631.602(3) HCN 2\n2 96741.375 CH3OH v=0 1\n\
             3 96744.55* CH3OH v=0 1",
            "\\hline\nSpecies & $\\nu$ (MHz) \\\\\n\\hline\nHCN & 88\\,631.602 \\\\\nCH3OH v=0 & $96741.375^a$ \\\\\n\
             & 96744.55 \\\\\n\\end{tabular}",
            "Species,Frequency [MHz]\nHCN,\"88,631.602\"\n\"CH3OH v=0\",9.6741375E+04\nCH3OH v=0,96744.55",
        ] {
            assert_eq!(parse(text).unwrap(), LineTable { unit: Some(UNITS[0]), rows: rows.clone() }, "{text}");
        }
        assert_eq!(parse("88631.602 HCN\n96741.375 CH3OH v=0\n96744.55 CH3OH v=0").unwrap().rows, rows);
    }

    #[test]
    fn an_empty_cell_in_the_leading_column_repeats_the_one_above() {
        let rows =
            |text| parse(text).unwrap().rows.iter().map(|row| format!("{} {}", row.0, row.1)).collect::<Vec<_>>();
        assert_eq!(rows("Freq,Species\n1.5,CO\n,CS\n,\n2.5,"), ["1.5 CO", "1.5 CS", "2.5 "]);
        assert_eq!(rows("Species,Freq\nCO,\n,1.5\n,2.5\nCS,3.5"), ["1.5 CO", "2.5 CO", "3.5 CS"]);
    }

    #[test]
    fn doubtful_tables_are_refused_with_the_cause() {
        let error = |text| parse(text).unwrap_err().to_string();
        assert!(error("freq,species\n1.5,CO\n\n88x631,HCN").contains("line 4: \"88x631\""));
        assert!(error("1,88631.6,HCN\n2,96741.4,CH3OH").contains("head those columns"));
        assert!(error("").contains("no rows"));
    }
}
