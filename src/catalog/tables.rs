//! The tables that give a Pickett entry's name and partition function: CDMS's `partition_function.html` and JPL's `catdir.cat`.

use super::Tabulated;
use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use regex::Regex;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::LazyLock;

pub const CDMS_NAME: &str = "partition_function.html";
pub const JPL_NAME: &str = "catdir.cat";
pub const NAMES: [&str; 2] = [CDMS_NAME, JPL_NAME];
const JPL_TEMPS_K: [f64; 7] = [300.0, 225.0, 150.0, 75.0, 37.5, 18.75, 9.375];
/// Far above that of any molecule.
const MAX_LOG_Q: f64 = 15.0;
/// A name as long as this may fill its column in CDMS's table, and touch the number of lines.
const LONG_NAME_BYTES: usize = 20;
const MAX_LINE_BYTES: usize = 1 << 14;

static TEMPERATURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)lo?g(?:10)? ?\( ?Q ?\(([0-9.]+)").expect("a valid pattern"));
static STATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(.+?)(?:, *| +|-)([0-9]?(?:v|nu)(?:[0-9=tb ].*)?|(?:Dv|Delta).*)$").expect("a valid pattern")
});
/// `HNCS, a-type`, `c-C3H2, 13C1D`, and JPL's `H2NCH2COOH II`.
static PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(.+?)(?:, (13C[0-9]D?)|, (.+)| (I+))$").expect("a valid pattern"));

pub type Table = HashMap<u32, Row>;

#[derive(Clone, Debug)]
pub struct Row {
    /// `formula;state;suffix`.
    pub name: String,
    pub origin: String,
    pub lines: usize,
    pub partition: Result<Tabulated, String>,
}

impl Row {
    pub fn unusable(tag: u32, fault: String) -> Self {
        Self { name: format!("{tag};v=0;"), origin: format!("tag {tag}"), lines: 0, partition: Err(fault) }
    }
}

/// Whether a file that starts like this is a table: it has the header of CDMS's, or starts with a row of JPL's.
pub fn is_table(head: &str) -> bool {
    TEMPERATURE.is_match(head)
        || head.lines().find(|line| !line.trim().is_empty()).and_then(jpl_row).is_some_and(|row| row.partition.is_ok())
}

/// A row that is not sound is kept with its fault, which matters only if that entry is used.
pub fn read(stream: impl Read) -> Result<Table> {
    let mut table = Table::new();
    let mut temps_k: Vec<f64> = Vec::new();
    for_each_line(stream, |number, text| {
        let header: Vec<f64> =
            TEMPERATURE.captures_iter(text).map(|found| found[1].parse().unwrap_or(f64::NAN)).collect();
        if !header.is_empty() {
            temps_k = header;
            return Ok(());
        }
        let spaced = text.replace('|', " ");
        let words: Vec<&str> = spaced.split_whitespace().collect();
        let Some(tag) = words.first().and_then(|word| word.parse::<u32>().ok()) else { return Ok(()) };
        let (row, layout) = match temps_k.len() {
            0 => (jpl_row(text), "in the fixed columns of catdir.cat".into()),
            count => {
                (cdms_row(&words, &temps_k), format!("a tag, a name, a number of lines and {count} values of log Q"))
            }
        };
        let fault = || Row::unusable(tag, format!("line {number} of its partition table is not {layout}"));
        table.insert(tag, row.unwrap_or_else(fault));
        Ok(())
    })?;
    ensure!(!table.is_empty(), "it holds no row of a partition table, with blanks or tabs between its cells");
    Ok(table)
}

fn jpl_row(text: &str) -> Option<Row> {
    let field = |start: usize, end: usize| Some(text.get(start..end)?.trim());
    let logs: Option<Vec<f64>> = (26..75).step_by(7).map(|start| log_q(field(start, start + 7)?)).collect();
    let origin = format!("JPL {}", field(0, 6)?.parse::<u32>().ok()?);
    Some(row(field(6, 20)?, origin, field(20, 26)?.parse().ok()?, &JPL_TEMPS_K, &logs?))
}

fn cdms_row(words: &[&str], temps_k: &[f64]) -> Option<Row> {
    let (head, logs) = words.split_at(words.len().checked_sub(temps_k.len())?);
    let (tag, middle) = head.split_first()?;
    let middle = middle.join(" ");
    let (name, lines) = middle.split_at(middle.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let lines = lines.parse().ok().filter(|_| name.ends_with(' ') || name.len() >= LONG_NAME_BYTES)?;
    let logs: Option<Vec<f64>> = logs.iter().map(|word| log_q(word)).collect();
    let source = if is_cdms(tag.parse().ok()?) { "CDMS" } else { "tag" };
    Some(row(name, format!("{source} {tag}"), lines, temps_k, &logs?))
}

/// A tag is the mass times 1000 plus a number, which starts from 501 in CDMS and from 1 in JPL.
pub fn is_cdms(tag: u32) -> bool {
    tag % 1000 > 500
}

/// NaN where the table marks it as missing.
fn log_q(word: &str) -> Option<f64> {
    if word.chars().all(|c| c == '-') { Some(f64::NAN) } else { word.parse().ok() }
}

fn row(name: &str, origin: String, lines: usize, temps_k: &[f64], logs: &[f64]) -> Row {
    let points = || temps_k.iter().zip(logs).map(|(&temp_k, log)| (temp_k, 10f64.powf(*log)));
    // Anywhere but at the highest temperature, a value that is too large is also out of order.
    let hottest = temps_k.iter().zip(logs).filter(|(_, log)| log.is_finite()).max_by(|a, b| a.0.total_cmp(b.0));
    let partition = if let Some((_, log)) = hottest.filter(|(_, log)| **log > MAX_LOG_Q) {
        Err(format!("its partition table has {log}, which cannot be a log Q: write log10 of each Q"))
    } else if points().any(|(temp_k, q)| temp_k == 300.0 && q.is_finite()) {
        // Every Einstein A is proportional to Q at 300 K, so the table must reach that far.
        Tabulated::new(points())
    } else {
        Err("its partition function is not given at 300 K".into())
    };
    Row { name: entry_name(name), origin, lines, partition }
}

/// `HC3N, v7=1` and `SO2-v2` name a state; what else follows a comma, as in `HNCS, a-type`, names a part of the lines.
fn entry_name(listed: &str) -> String {
    let listed = listed.split(';').next().unwrap_or_default().trim();
    if let Some(formula) = listed.strip_suffix("-wHFS") {
        return format!("{formula};v=0;hyp1");
    }
    if let Some(found) = STATE.captures(listed) {
        return format!("{};{};", &found[1], found[2].replace(' ', ""));
    }
    match PART.captures(listed).map(|found| (found.get(2).is_some(), found.extract().1)) {
        Some((true, [formula, site])) => format!("{formula}-{site};v=0;"),
        Some((false, [formula, part])) => format!("{formula};v=0;{part}"),
        None => format!("{listed};v=0;"),
    }
}

/// Calls `each` with every line's number and text, its line ending included.
pub fn for_each_line(stream: impl Read, mut each: impl FnMut(usize, &str) -> Result<()>) -> Result<()> {
    let mut reader = BufReader::new(DecodeReaderBytes::new(stream));
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        if reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes).context("cannot read it")? == 0 {
            break;
        }
        let has_bare_returns = !bytes.contains(&0) && bytes.trim_ascii_end().contains(&b'\r');
        ensure!(!has_bare_returns, "its lines end in CR alone: save it with Unix or Windows line endings");
        ensure!(
            bytes.len() < MAX_LINE_BYTES && !bytes.contains(&0),
            "it is neither an SQLite database nor text in lines"
        );
        each(number, String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_end_in_a_bare_return_are_refused_by_name() {
        assert!(for_each_line(&b"one\r\ntwo\r\n"[..], |_, _| Ok(())).is_ok());
        let refusal = for_each_line(&b"one\rtwo\r"[..], |_, _| Ok(())).unwrap_err();
        assert!(refusal.to_string().contains("CR alone"));
    }

    #[test]
    fn listed_names_become_entry_names() {
        for (listed, name) in [
            ("CO, v=0", "CO;v=0;"),
            ("CN, v = 0, 1", "CN;v=0,1;"),
            ("CH3SH,v=0-2", "CH3SH;v=0-2;"),
            ("CH3CN v8=1", "CH3CN;v8=1;"),
            ("SO2-v2", "SO2;v2;"),
            ("CH3CCH, nu9", "CH3CCH;nu9;"),
            ("N2H+, v=0; recommended", "N2H+;v=0;"),
            ("HNCS, a-type", "HNCS;v=0;a-type"),
            ("1,4-Pentadiyne", "1,4-Pentadiyne;v=0;"),
            ("methyl vinyl ether", "methyl vinyl ether;v=0;"),
            ("NH3-wHFS", "NH3;v=0;hyp1"),
            ("c-C3H2, 13C1D", "c-C3H2-13C1D;v=0;"),
            ("CH3COOH, Dvt<>0", "CH3COOH;Dvt<>0;"),
            ("H2NCH2COOH II", "H2NCH2COOH;v=0;II"),
            ("C4H-", "C4H-;v=0;"),
        ] {
            assert_eq!(entry_name(listed), name);
        }
    }

    #[test]
    fn faults_stay_with_their_rows() {
        let text = "tag name #lines lg(Q(500)) lg(Q(300)) lg(Q(150))\n1501 good, v=0 3 --- 2 1\n1502 falls 3 1 2 3\n1503 short 3 2 1\n1504 cold 3 3 --- 1\n1505 Methylenecyclohexadiene12 3 2 1\n1506 CO2 3 2 1";
        let table = read(text.as_bytes()).unwrap();
        assert!((table[&1501].partition.as_ref().unwrap().partition.at(150f64.ln()).0.exp() - 10.0).abs() < 1e-9);
        assert_eq!((&*table[&1505].name, table[&1505].lines), ("Methylenecyclohexadiene;v=0;", 12));
        for (tag, fault) in [(1506, "line 7"), (1502, "falls from"), (1503, "line 4"), (1504, "300 K")] {
            assert!(table[&tag].partition.as_ref().unwrap_err().contains(fault), "{tag}");
        }
    }
}
