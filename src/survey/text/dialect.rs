//! How a text file separates its cells and writes its numbers.

use std::borrow::Cow;

/// Cells past this are not looked at.
const MAX_COLUMNS: usize = 10_000;
const NO_VALUE: [&str; 10] = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "blank", "indef", "masked"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    /// None: any run of blanks.
    pub separator: Option<u8>,
    pub decimal_comma: bool,
}

impl Dialect {
    /// The one that finds two numbers in the most rows, and then leaves the fewest cells that are not numbers.
    pub fn of(sample: &[&str]) -> Self {
        let separators = [Some(b';'), Some(b'|'), Some(b'\t'), None, Some(b',')].into_iter();
        let all = separators.flat_map(|separator| [false, true].map(|decimal_comma| Self { separator, decimal_comma }));
        let mut cells = Vec::new();
        let faults = |dialect: &Self| {
            let (mut poor_rows, mut words) = (0, 0);
            for line in sample {
                dialect.split(line, &mut cells);
                let numbers = cells.iter().filter(|cell| dialect.number(cell).is_some()).count();
                poor_rows += usize::from(numbers < 2);
                words += cells.iter().filter(|cell| dialect.number(cell).is_none() && !is_no_value(cell)).count();
            }
            (poor_rows, words)
        };
        all.min_by_key(faults).unwrap_or(Self { separator: None, decimal_comma: false })
    }

    pub fn cells(self, line: &str) -> Vec<&str> {
        let mut cells = Vec::new();
        self.split(line, &mut cells);
        cells
    }

    /// Splits a line into trimmed cells, up to a `#` or `!` that starts a remark.
    pub fn split<'a>(self, line: &'a str, cells: &mut Vec<&'a str>) {
        cells.clear();
        let (bytes, mut start, mut is_quoted) = (line.as_bytes(), 0, false);
        let mut push = |cell: &'a str| {
            if (self.separator.is_some() || !cell.is_empty()) && cells.len() < MAX_COLUMNS {
                cells.push(if is_plain(cell) { cell } else { cell.trim().trim_matches(['"', '\'']).trim() });
            }
        };
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'-'..=b'9' => {}
                b'"' => is_quoted = !is_quoted,
                _ if is_quoted => {}
                b'#' | b'!' if !bytes[at..].starts_with(b"#N/A") => return push(&line[start..at]),
                _ if self.separator.map_or(byte.is_ascii_whitespace(), |separator| byte == separator) => {
                    push(&line[std::mem::replace(&mut start, at + 1)..at]);
                }
                _ => {}
            }
        }
        push(&line[start..]);
    }

    pub fn number(self, cell: &str) -> Option<f64> {
        if let (false, Ok(number)) = (self.decimal_comma, cell.parse()) {
            return Some(number);
        }
        self.plain(cell)?.parse().ok()
    }

    /// A number as Rust reads it: no marks between thousands, and a point, a hyphen and an `e` where they belong.
    fn plain(self, cell: &str) -> Option<Cow<'_, str>> {
        let (point, group) = if self.decimal_comma { (',', '.') } else { ('.', ',') };
        if cell.len() > 64 {
            return None;
        }
        let mut plain = String::with_capacity(cell.len());
        for (at, c) in cell.char_indices() {
            match c {
                _ if c == point => plain.push('.'),
                // A plain space parts cells in too many files to be taken for a mark here, unless commas are decimal.
                _ if c == group || "'’\u{a0}\u{202f}\u{2009}".contains(c) || (c == ' ' && self.decimal_comma) => {
                    let digits = cell[at + c.len_utf8()..].bytes().take_while(u8::is_ascii_digit).count();
                    let leading = plain.trim_start_matches(['-', '+']);
                    if digits != 3 || plain.contains('.') || leading.is_empty() || leading.starts_with('0') {
                        return None;
                    }
                }
                '−' | '–' => plain.push('-'),
                'd' | 'D' => plain.push('e'),
                _ => plain.push(c),
            }
        }
        Some(plain.into())
    }
}

fn is_plain(cell: &str) -> bool {
    let is_part = |byte: Option<&u8>| byte.is_some_and(|byte| (b'-'..=b'9').contains(byte));
    is_part(cell.as_bytes().first()) && is_part(cell.as_bytes().last())
}

/// Whether a cell is one of the ways to write a blank channel.
pub fn is_no_value(cell: &str) -> bool {
    cell.chars().all(|c| "-*?.".contains(c)) || NO_VALUE.iter().any(|word| cell.eq_ignore_ascii_case(word))
}
