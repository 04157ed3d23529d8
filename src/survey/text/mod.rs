//! Spectra as columns of text.

mod dialect;
mod exports;
mod header;

use super::convert::remedy;
use super::grid::MIN_CHANNELS;
use super::labels::{Label, Role, axis_among, flux_unit_in, intensities_among};
use super::select::Selector;
use super::trace::{Trace, Unit, ensure_channels, median};
use crate::settings::Spectrum;
use anyhow::{Context, Result, bail, ensure};
use dialect::{Dialect, is_no_value};
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 400 << 20;
/// The numbers must start within this many lines.
const MAX_PREAMBLE: usize = 10_000;
/// The layout is worked out from this many rows.
const SAMPLE_ROWS: usize = 100;

pub(super) fn read(path: &Path, options: &Spectrum) -> Result<Vec<Trace>> {
    let file = std::fs::File::open(path)?;
    let size = file.metadata()?.len();
    ensure!(size <= MAX_BYTES, "it is over {} MB, the limit for text: split it, or use HDF5", MAX_BYTES >> 20);
    let mut bytes = Vec::with_capacity(size as usize + 1);
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_end(&mut bytes)?;
    match std::str::from_utf8(&bytes) {
        Ok(text) => parse(text, options),
        Err(_) => parse(&String::from_utf8_lossy(&bytes), options),
    }
}

/// The lines that hold anything, each with its number.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    let numbered = (1..).zip(text.split(end).map(|line| line.trim_end_matches(['\r', '\x1a'])));
    numbered.filter(|(_, line)| !line.bytes().all(|byte| b" \t,;|\"".contains(&byte)))
}

fn is_remark(line: &str) -> bool {
    line.trim_ascii_start().starts_with(['#', '!', '%', '/', '\\'])
}

/// The profiles of a file, which are `profile1`, `profile2` and so on to `select`.
pub(super) fn parse(text: &str, options: &Spectrum) -> Result<Vec<Trace>> {
    let (mut traces, mut selector, mut count) = (Vec::new(), Selector::new(&options.select)?, 0);
    let sections = sections(text);
    for &section in &sections {
        let read = parse_section(section, options);
        let read = if sections.len() > 1 { read.with_context(|| format!("profile{}", count + 1)) } else { read };
        // A profile that is not asked for may be anything.
        for profile in read.map_or_else(|fault| vec![Err(fault)], |trace| repeats(trace).into_iter().map(Ok).collect())
        {
            count += 1;
            let part = format!("profile{count}");
            if selector.takes(&[&part]) {
                traces.push(Trace { part: Some(part), ..profile? });
            }
        }
    }
    selector.finish()?;
    ensure_channels(traces.iter().map(|trace| trace.axis.len()).sum())?;
    Ok(traces)
}

/// Cuts exports that were joined end to end, where the header of each starts, since their units may differ.
fn sections(text: &str) -> Vec<&str> {
    let mut starts = vec![0];
    if ["xLabel:", "Scan:"].iter().any(|mark| text.matches(mark).nth(1).is_some()) {
        let (mut header_start, mut has_rows) = (None, false);
        for (_, line) in lines(text) {
            if line.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == '-') {
                (header_start, has_rows) = (None, true);
                continue;
            }
            let start = *header_start.get_or_insert(line.as_ptr().addr() - text.as_ptr().addr());
            if has_rows && (line.contains("xLabel:") || line.starts_with("Scan:")) {
                starts.push(start);
                has_rows = false;
            }
        }
    }
    starts.push(text.len());
    starts.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}

/// Cuts a trace whose whole axis comes again, as the CASA viewer writes the profiles of several images.
fn repeats(trace: Trace) -> Vec<Trace> {
    let axis = &trace.axis;
    let len = axis.iter().skip(1).position(|&value| value == axis[0]).map_or(0, |at| at + 1);
    if len < MIN_CHANNELS || !axis.chunks(len).all(|again| again == &axis[..len]) {
        return vec![trace];
    }
    let part = |values: &[f32]| Trace {
        part: None,
        axis: axis[..len].into(),
        values: values.into(),
        stated: trace.stated.clone(),
    };
    trace.values.chunks(len).map(part).collect()
}

fn parse_section(text: &str, options: &Spectrum) -> Result<Trace> {
    let layout = Layout::of(text, options)?;
    let (dialect, [x, y]) = (layout.dialect, layout.chosen);
    let mut stated = Label::stated(&layout.labels[x], &layout.labels[y])?;
    let to_mean = exports::read(&layout.preamble, layout.labels[y].is_sum, options, &mut stated)?;
    let twin = other_polarisation(&layout.labels, y).filter(|_| options.columns.is_none());
    stated.notes.extend(if twin.is_some() { Some("its two polarisations were averaged".into()) } else { layout.note });
    if stated.unit == Unit::Bare {
        let mention = layout.preamble.iter().find_map(|line| flux_unit_in(line));
        let unclear = |unit| Unit::Unclear(format!("its header mentions {unit}, but not as a column's unit"));
        stated.unit = mention.map_or(Unit::Bare, unclear);
    }
    let (mut axis, mut values, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    let mut skipped = Vec::new();
    for (number, line) in lines(text).skip(layout.preamble.len()) {
        dialect.split(line, &mut cells);
        let cell = |column: usize| cells.get(column).copied().unwrap_or_default();
        let fault = |column: usize| {
            let shown: String = cell(column).chars().take(40).collect();
            format!("line {number} has {shown:?} in column {}, where a number should be", column + 1)
        };
        let position = match dialect.number(cell(x)) {
            Some(position) if position.is_finite() => position,
            _ if is_remark(line) => continue,
            // A row with no frequency, a header that comes again, or a footer.
            None if cell(x).starts_with(char::is_numeric) => bail!("{}: correct or delete it", fault(x)),
            _ => {
                skipped.extend(skipped.is_empty().then_some(number));
                continue;
            }
        };
        let is_short = cells.len() < layout.labels.len();
        let is_last = line.as_bytes().as_ptr_range().end == text.as_bytes().as_ptr_range().end;
        ensure!(!(is_last && cells.len() <= x.max(y)), "line {number} stops early: the file seems to be cut short");
        ensure!(
            !is_short || dialect.separator.is_some() || cells.len() == 1 || x.max(y) < 2 || layout.has_words,
            "line {number} has {} of {} columns: write nan in the empty ones",
            cells.len(),
            layout.labels.len()
        );
        let value = |column: usize| match dialect.number(cell(column)) {
            Some(value) => Ok(value as f32),
            None if is_no_value(cell(column)) => Ok(f32::NAN),
            None => bail!("{}: correct it, or write nan", fault(column)),
        };
        values.push(to_mean * if let Some(twin) = twin { value(y)?.midpoint(value(twin)?) } else { value(y)? });
        axis.push(position);
        ensure_channels(axis.len())?;
    }
    stated.notes.extend(skipped.first().map(|first| format!("rows with no frequency were skipped, from line {first}")));
    Ok(Trace { part: None, axis, values, stated })
}

/// The column that makes up the total intensity with column `y`, as YY does with XX.
fn other_polarisation(labels: &[Label], y: usize) -> Option<usize> {
    let pairs = [["XX", "YY"], ["YY", "XX"], ["RR", "LL"], ["LL", "RR"]];
    let [_, other] = pairs.into_iter().find(|pair| labels[y].polarisation.as_deref() == Some(pair[0]))?;
    labels.iter().position(|label| label.role == Role::Intensity && label.polarisation.as_deref() == Some(other))
}

/// Where the numbers are, and what they are.
struct Layout<'a> {
    dialect: Dialect,
    preamble: Vec<&'a str>,
    labels: Vec<Label>,
    /// The columns of the axis and of the intensity.
    chosen: [usize; 2],
    /// Some column holds text, so rows may differ in length.
    has_words: bool,
    note: Option<String>,
}

impl<'a> Layout<'a> {
    fn of(text: &'a str, options: &Spectrum) -> Result<Self> {
        let head = || lines(text).map(|(_, line)| line).take(MAX_PREAMBLE + SAMPLE_ROWS);
        let is_likely = |line: &&str| line.len() < 1 << 18 && !is_remark(line) && line.contains(char::is_numeric);
        let likely: Vec<&str> = head().filter(is_likely).take(10 * SAMPLE_ROWS).collect();
        let sample = &likely[likely.len().saturating_sub(SAMPLE_ROWS)..];
        let dialect = Dialect::of(sample);
        let row_of = |line: &str| dialect.cells(line).iter().map(|cell| dialect.number(cell)).collect::<Vec<_>>();
        let mut rows: Vec<_> = sample.iter().map(|line| row_of(line)).collect();
        rows.retain(|row| row.iter().flatten().count() >= 2);
        ensure!(
            !rows.is_empty(),
            "it has no row with two numbers: a text spectrum has a row for each channel, with frequency and intensity"
        );
        let width = median(rows.iter().map(|row| row.len() as f64)) as usize;
        let column = |index: usize| rows.iter().filter_map(move |row| *row.get(index)?).collect::<Vec<f64>>();
        let columns: Vec<Vec<f64>> = (0..width).map(column).collect();
        let numeric: Vec<usize> = (0..width).filter(|&index| 2 * columns[index].len() > rows.len()).collect();
        ensure!(numeric.len() >= 2, "its rows do not have their numbers in the same columns");
        ensure!(
            dialect.separator != Some(b',') || width < 4 || sample.iter().any(|line| line.contains(['.', '"'])),
            "commas seem to mark both its decimals and its columns: save it with semicolons or with decimal points"
        );
        let is_data = |line: &str| {
            let cells = dialect.cells(line);
            let is_number = |index: usize| cells.get(index).is_some_and(|cell| dialect.number(cell).is_some());
            let is_blank = |index: usize| cells.get(index).is_some_and(|cell| is_no_value(cell));
            let is_whole = numeric.iter().all(|&index| is_number(index) || is_blank(index));
            let is_title = dialect.separator.is_none() && numeric.len() == width && cells.len() != width;
            !is_remark(line) && is_number(numeric[0]) && is_whole && !is_title
        };
        let mut preamble: Vec<&str> = head().take_while(|line| !is_data(line)).collect();
        // A first row with a bad cell is no title: it gets the same checks as any other row.
        let is_spoilt = |line: &mut &str| {
            let row = row_of(line);
            let is_number = |index: &&usize| row[**index].is_some();
            !is_remark(line)
                && row.len() == width
                && numeric.iter().filter(is_number).count() + 1 == numeric.len()
                && row.iter().flatten().any(|n| n.fract() != 0.0)
        };
        while preamble.pop_if(is_spoilt).is_some() {}
        // Rows may end in separators that the header lacks.
        let cells_in =
            |line: &&str| dialect.cells(line).iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let filled = sample.iter().filter(|line| is_data(line)).map(cells_in).max().unwrap_or(width).min(width);
        let labels = header::labels(&preamble, dialect, filled, width);
        let (chosen, note) = match options.columns {
            Some(given) => {
                ensure!(given.iter().all(|n| (1..=width).contains(n)), "columns = {given:?}, but it has only {width}");
                (given.map(|number| number - 1), None)
            }
            None => choose(&labels, &columns, &numeric)?,
        };
        Ok(Self { dialect, preamble, labels, chosen, has_words: numeric.len() < width, note })
    }
}

/// Picks the axis and the intensity by their labels, and failing that by how their numbers run.
fn choose(labels: &[Label], columns: &[Vec<f64>], numeric: &[usize]) -> Result<([usize; 2], Option<String>)> {
    let steps = |column: usize| columns[column].windows(2).map(|pair| pair[1] - pair[0]);
    let is_counter = |column: usize| steps(column).all(|step| step == 1.0) && columns[column][0] < 5e3;
    let is_steady = |column: usize| {
        let count = |sign: f64| steps(column).filter(|step| step * sign > 0.0).count();
        count(1.0).max(count(-1.0)) > 10 * count(1.0).min(count(-1.0))
    };
    let is_constant = |column: usize| steps(column).all(|step| step == 0.0);
    let free = || numeric.iter().copied().filter(|&column| labels[column].role != Role::Other);
    let likely_axes = || free().filter(|&column| is_steady(column) && !is_counter(column));
    let fix = remedy("columns", "[X, Y]");
    let x = match axis_among(labels) {
        Some(x) => x,
        None if numeric.len() == 2 && columns[numeric[0]][0] > 5e3 => numeric[0],
        None => (likely_axes().find(|&column| columns[column][0] > 5e3)).or(likely_axes().next()).unwrap_or(numeric[0]),
    };
    ensure!(labels[x].role != Role::Other, "no column is a frequency or a velocity: add one, or {fix}");
    let mut options: Vec<usize> = intensities_among(labels).into_iter().filter(|&column| column != x).collect();
    options.retain(|column| numeric.contains(column) || labels[*column].role == Role::Intensity);
    let is_lively =
        |&column: &usize| labels[column].role == Role::Intensity || !(is_steady(column) || is_constant(column));
    if options.iter().any(is_lively) {
        options.retain(is_lively);
    } else if options.iter().any(|&column| !is_counter(column)) {
        options.retain(|&column| !is_counter(column));
    }
    let only_other = numeric.iter().find(|&&column| column != x && numeric.len() == 2 && !labels[column].is_axis());
    let Some(&y) = options.iter().find(|&&column| column > x).or(options.first()).or(only_other) else {
        bail!("no column looks like an intensity: {fix}");
    };
    let note =
        format!("of its {} columns, {} is the axis and {} the intensity (see columns)", labels.len(), x + 1, y + 1);
    Ok(([x, y], (numeric.len() > 2).then_some(note)))
}
