//! Spectra in FITS tables: SDFITS, with one in each row, and plain columns of frequency and intensity.

use super::{Fits, Header, axis};
use crate::physics::C_KMS;
use crate::settings::Spectrum;
use crate::survey::convert::remedy;
use crate::survey::labels::{Label, axis_among, intensities_among};
use crate::survey::trace::{Trace, Unit, ensure_channels};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

/// The spectral windows of one SDFITS file.
const MAX_SETUPS: usize = 1000;
/// What SDFITS lets a file keep either in a column or in the header.
const ROW_KEYS: [&str; 17] = [
    "CTYPE1", "CRVAL1", "CRPIX1", "CDELT1", "CUNIT1", "RESTFREQ", "RESTFRQ", "VELDEF", "VFRAME", "TELESCOP", "BMAJ",
    "BMIN", "OBJECT", "TSYS", "EXPOSURE", "CRVAL4", "FDNUM",
];

pub fn column_named(header: &Header, name: &str) -> Option<usize> {
    names(header).position(|known| known.eq_ignore_ascii_case(name))
}

fn names(header: &Header) -> impl Iterator<Item = &str> {
    let count = header.number("TFIELDS").unwrap_or(0.0).min(999.0) as usize;
    (1..=count).map(|n| header.text(&format!("TTYPE{n}")).unwrap_or_default())
}

pub(super) fn read(path: &Path, options: &Spectrum) -> Result<Vec<Trace>> {
    let mut file = Fits::open(path)?;
    let primary = file.header()?;
    let (mut hdu, mut stacks, mut rows_before) = (1, Vec::new(), 0);
    while let Some(is_image) = file.select(hdu)? {
        hdu += 1;
        let mut header = file.header()?;
        let rows = header.number("NAXIS2").unwrap_or(0.0) as usize;
        header.inherit(&primary);
        let data = ["DATA", "SPECTRUM"].iter().find_map(|name| column_named(&header, name));
        let has_axis = header.text("CRVAL1").is_some() || column_named(&header, "CRVAL1").is_some();
        match data.filter(|_| has_axis) {
            _ if is_image => {}
            Some(data) => {
                let is_wanted =
                    |row: &usize| options.rows.is_empty() || options.rows.contains(&(rows_before + row + 1));
                let table = Table::new(&header, data);
                for row in (0..rows).filter(is_wanted) {
                    let number = rows_before + row + 1;
                    let read = table.row(&mut file, row, options).with_context(|| format!("row {number}"))?;
                    stack(&mut stacks, read, number)?;
                }
                rows_before += rows;
            }
            None if stacks.is_empty() => {
                if let Some(trace) = columns(&mut file, &header, rows, options)? {
                    return Ok(vec![trace]);
                }
            }
            None => {}
        }
    }
    ensure!(rows_before > 0, "it holds no image, no SDFITS table and no table with a frequency or velocity column");
    ensure!(options.rows.iter().all(|&row| row <= rows_before), "rows = {:?}, but it has {rows_before}", options.rows);
    ensure!(!stacks.is_empty(), "its rows hold only cross-polarisations");
    let is_alone = stacks.len() == 1;
    Ok(stacks.into_iter().map(|stack| stack.finish(is_alone)).collect())
}

fn columns(file: &mut Fits, header: &Header, rows: usize, options: &Spectrum) -> Result<Option<Trace>> {
    let label = |(column, name)| Label::with_unit(name, header.text(&format!("TUNIT{}", column + 1usize)));
    let labels: Vec<Label> = names(header).enumerate().map(label).collect();
    let found = axis_among(&labels).zip(intensities_among(&labels).first().copied());
    let Some([x, y]) = options.columns.map(|given| given.map(|n| n - 1)).or(found.map(Into::into)) else {
        return Ok(None);
    };
    ensure!(x.max(y) < labels.len(), "its table has only {} columns", labels.len());
    let mut read = |column: usize| {
        let count =
            file.cell_len(column)?.context("a column of text stands where numbers should")?.saturating_mul(rows);
        ensure_channels(count)?;
        file.read_numbers(column, 0, count)
    };
    let (axis, values) = (read(x)?, read(y)?);
    ensure!(axis.len() == values.len(), "its columns of frequency and intensity differ in length");
    let mut stated = Label::stated(&labels[x], &labels[y]);
    axis::add_context(header, options, &mut stated);
    Ok(Some(Trace { part: None, axis, values: values.iter().map(|&value| value as f32).collect(), stated }))
}

/// Where an SDFITS table keeps what.
struct Table {
    data: usize,
    keys: Vec<(&'static str, usize)>,
    /// The cards that hold for all rows.
    common: Header,
}

/// A spectrum, with the cards that apply to it.
struct Row {
    trace: Trace,
    header: Header,
}

impl Table {
    fn new(header: &Header, data: usize) -> Self {
        let unit_key = format!("TUNIT{}", data + 1);
        let mut keys: Vec<_> = ROW_KEYS.iter().filter_map(|&key| Some((key, column_named(header, key)?))).collect();
        keys.extend(column_named(header, &unit_key).map(|column| ("BUNIT", column)));
        let mut common = header.filtered(|key| !["TTYPE", "TFORM", "TUNIT"].iter().any(|start| key.starts_with(start)));
        header.text(&unit_key).iter().for_each(|unit| common.push_text("BUNIT", unit));
        common.push_text("CTYPE1", "FREQ");
        Self { data, keys, common }
    }

    fn row(&self, file: &mut Fits, row: usize, options: &Spectrum) -> Result<Row> {
        let mut header = Header::default();
        for &(key, column) in &self.keys {
            match file.cell_len(column)? {
                Some(_) => header.push_number(key, file.read_numbers(column, row, 1)?[0]),
                None => header.push_text(key, &file.read_text(column, row)?),
            }
        }
        header.inherit(&self.common);
        let len = file.cell_len(self.data)?.context("its DATA column holds text")?;
        let shape = header.text(&format!("TDIM{}", self.data + 1)).unwrap_or_default();
        let first_axis = shape.trim_start_matches('(').split([',', ')']).next().and_then(|n| n.trim().parse().ok());
        // Further axes of a cell are polarisations: the first two are the parallel ones.
        let channels: usize = first_axis.filter(|&n| n > 0 && len.is_multiple_of(n)).unwrap_or(len);
        let (axis, mut stated) = axis::describe(&header, 1, channels, options)?;
        if let Unit::Unclear(why) = &mut stated.unit {
            *why = "its DATA column has no unit".into();
        }
        let planes = if header.number("CRVAL2").is_some_and(|code| code == 1.0) { 1 } else { (len / channels).min(2) };
        let data = file.read_numbers(self.data, row, planes * channels)?;
        let mean = |channel: usize| (data.iter().skip(channel).step_by(channels).sum::<f64>() / planes as f64) as f32;
        Ok(Row { trace: Trace { part: None, axis, values: (0..channels).map(mean).collect(), stated }, header })
    }
}

/// Rows on one axis, being averaged.
struct Stack {
    first: Row,
    number: usize,
    count: usize,
    /// Of value times weight, and of weight.
    sums: Vec<[f64; 2]>,
}

fn stack(stacks: &mut Vec<Stack>, row: Row, number: usize) -> Result<()> {
    // Stokes Q, U and V, and the cross products.
    if row.header.number("CRVAL4").is_some_and(|code| [2.0, 3.0, 4.0, -3.0, -4.0, -7.0, -8.0].contains(&code)) {
        return Ok(());
    }
    if let Some(stack) = stacks.first() {
        for key in ["OBJECT", "FDNUM", "BUNIT"] {
            let [ours, theirs] = [&stack.first.header, &row.header].map(|header| header.text(key).unwrap_or_default());
            if ours != theirs {
                let fix = remedy("rows", "[N, ..]");
                bail!("{key} is {ours:?} in row {} and {theirs:?} in row {number}: {fix} to choose", stack.number);
            }
        }
    }
    let weight =
        (row.header.number("EXPOSURE").zip(row.header.number("TSYS"))).map(|(time, tsys)| time / (tsys * tsys));
    let weight = weight.filter(|weight| weight.is_normal() && *weight > 0.0).unwrap_or(1.0);
    let values = row.trace.values.clone();
    let found = stacks.iter().enumerate().find_map(|(at, stack)| Some((at, shift(&stack.first.trace, &row.trace)?)));
    let (at, shift) = found.unwrap_or((stacks.len(), 0));
    if found.is_none() {
        ensure!(at < MAX_SETUPS, "its rows have over {MAX_SETUPS} different axes: {}", remedy("rows", "[N, ..]"));
        ensure_channels(stacks.iter().map(|stack| stack.sums.len()).sum::<usize>() + values.len())?;
        stacks.push(Stack { first: row, number, count: 0, sums: vec![[0.0; 2]; values.len()] });
    }
    let stack = &mut stacks[at];
    stack.count += 1;
    for (channel, value) in values.into_iter().enumerate().filter(|(_, value)| value.is_finite()) {
        if let Some(sum) = stack.sums.get_mut(channel.wrapping_add_signed(shift)) {
            *sum = [sum[0] + weight * value as f64, sum[1] + weight];
        }
    }
    Ok(())
}

/// By how many channels `other` is ahead of `first` on the sky, if it is the same set-up.
fn shift(first: &Trace, other: &Trace) -> Option<isize> {
    let ends = |trace: &Trace| {
        let to_lsr = 1.0 - trace.stated.frame.rest_kms / C_KMS;
        Some([trace.axis.first()? * to_lsr, trace.axis.last()? * to_lsr])
    };
    let ([a, b], [c, d], len) = (ends(first)?, ends(other)?, first.axis.len());
    let step = (b - a) / (len as f64 - 1.0);
    let (low, high) = ((c - a) / step, (d - b) / step);
    (other.axis.len() == len && (low - high).abs() < 0.5 && low.abs() < 0.05 * len as f64).then(|| low.round() as isize)
}

impl Stack {
    fn finish(self, is_alone: bool) -> Trace {
        let mut trace = self.first.trace;
        trace.values = self.sums.iter().map(|[sum, weight]| (sum / weight) as f32).collect();
        trace.part = (!is_alone).then(|| format!("row {}", self.number));
        trace.stated.notes.extend((self.count > 1).then(|| "rows on one axis were averaged (see rows)".into()));
        trace
    }
}
