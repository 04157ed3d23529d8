//! Spectra that each come with cards of their own, as the rows of SDFITS and of CLASS do. Those on one axis are averaged.

use super::stokes::Stokes;
use super::{Header, axis};
use crate::physics::C_KMS;
use crate::settings::Spectrum;
use crate::survey::clean::blank_marks;
use crate::survey::convert::remedy;
use crate::survey::select::Selector;
use crate::survey::trace::{Trace, Unit, ensure_channels};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;

/// The spectral windows of one file.
const MAX_SETUPS: usize = 1000;
/// Rows are of one place if they are within half a beam, or within this where no beam is known.
const ONE_PLACE_ARCSEC: f64 = 3.0;

pub(in crate::survey) struct Rows<'a> {
    options: &'a Spectrum,
    numbers: BTreeSet<usize>,
    pub selector: Selector,
    stacks: Vec<Stack>,
    cross_products: usize,
}

/// Rows on one axis, being averaged.
struct Stack {
    first: Trace,
    header: Header,
    number: usize,
    count: usize,
    /// Of value times weight, and of weight.
    sums: Vec<[f64; 2]>,
}

impl<'a> Rows<'a> {
    pub fn new(options: &'a Spectrum) -> Result<Self> {
        let (numbers, selector) = (options.rows.iter().copied().collect(), Selector::new(&options.select)?);
        Ok(Self { options, numbers, selector, stacks: Vec::new(), cross_products: 0 })
    }

    /// Whether `rows` and `select` leave in the row with this number, from 1.
    pub fn wants(&mut self, number: usize, names: &[String]) -> bool {
        (self.numbers.is_empty() || self.numbers.contains(&number)) && self.selector.takes(names)
    }

    pub fn add(&mut self, number: usize, header: Header, mut values: Vec<f32>) -> Result<()> {
        let is_stokes = header.text("CTYPE4").is_none_or(|kind| kind.starts_with("STOKES"));
        if header.number("CRVAL4").filter(|_| is_stokes).is_some_and(|code| !Stokes(code as i64).is_intensity()) {
            self.cross_products += 1;
            return Ok(());
        }
        let spectral = spectral_axis(&header);
        let (axis, mut stated) = axis::describe(&header, spectral, values.len(), self.options)?;
        if let Unit::Unclear(why) = &mut stated.unit {
            *why = "its DATA column has no unit".into();
        }
        let trace = Trace { part: None, axis, values: Vec::new(), stated };
        self.ensure_same_target(number, &header, &trace)?;
        // By the radiometer equation.
        let positive = |key| header.number(key).filter(|&value| value > 0.0);
        let time_s = positive("EXPOSURE").or(positive("OBSTIME")).unwrap_or(1.0);
        let weight = Some(time_s / positive("TSYS").unwrap_or(1.0).powi(2)).filter(|weight| weight.is_normal());
        let found = self.stacks.iter().enumerate().find_map(|(at, stack)| Some((at, shift(&stack.first, &trace)?)));
        let (at, shift) = found.unwrap_or((self.stacks.len(), 0));
        if found.is_none() {
            ensure!(at < MAX_SETUPS, "its rows have over {MAX_SETUPS} different axes: {}", remedy("rows", "[N, ..]"));
            ensure_channels(self.stacks.iter().map(|stack| stack.sums.len()).sum::<usize>() + values.len())?;
            self.stacks.push(Stack { first: trace, header, number, count: 0, sums: vec![[0.0; 2]; values.len()] });
        }
        let (stack, weight) = (&mut self.stacks[at], weight.unwrap_or(1.0));
        stack.count += 1;
        blank_marks(&mut values);
        for (channel, value) in values.into_iter().enumerate().filter(|(_, value)| value.is_finite()) {
            if let Some(sum) = stack.sums.get_mut(channel.wrapping_add_signed(shift)) {
                *sum = [sum[0] + weight * value as f64, sum[1] + weight];
            }
        }
        Ok(())
    }

    /// Fails unless a row is of the same thing as the first.
    fn ensure_same_target(&self, number: usize, header: &Header, trace: &Trace) -> Result<()> {
        let Some(Stack { header: first, number: first_number, first: first_trace, .. }) = self.stacks.first() else {
            return Ok(());
        };
        let by_rows = remedy("rows", "[N, ..]");
        for key in ["OBJECT", "FDNUM", "BUNIT"] {
            let [ours, theirs] = [first, header].map(|header| header.text(key).unwrap_or_default());
            if !ours.eq_ignore_ascii_case(theirs) {
                let by_name = (key == "OBJECT").then(|| remedy("select", &format!("{ours:?}")) + ", or ");
                let fix = by_name.unwrap_or_default() + &by_rows;
                bail!("{key} is {ours:?} in row {first_number} and {theirs:?} in row {number}: to choose, {fix}");
            }
        }
        let frames = [first_trace, trace].map(|trace| trace.stated.frame.standard);
        let [ours, theirs] = frames.map(|standard| standard.specsys());
        ensure!(
            ours == theirs,
            "the frame is {ours:?} in row {first_number} and {theirs:?} in row {number}: to choose, {by_rows}"
        );
        let beam = self.options.beam().or(trace.stated.beam).zip(trace.middle_mhz());
        let ([lon0, east0, lat0], [lon1, east1, lat1]) = (place_deg(first), place_deg(header));
        let turn_deg = (lon1 - lon0 + 180.0).rem_euclid(360.0) - 180.0;
        let apart_arcsec = 3600.0 * (turn_deg * lat0.to_radians().cos() + east1 - east0).hypot(lat1 - lat0);
        // Whoever lists the rows has chosen what to average.
        ensure!(
            !self.numbers.is_empty()
                || apart_arcsec <= beam.map_or(ONE_PLACE_ARCSEC, |(beam, mhz)| 0.5 * beam.arcsec(mhz)),
            "rows {first_number} and {number} are {apart_arcsec:.1}\" apart on the sky: to choose what to average, {by_rows}"
        );
        Ok(())
    }

    /// `count` is the number of rows in the file.
    pub fn finish(self, count: usize) -> Result<Vec<Trace>> {
        ensure!(
            self.numbers.last().is_none_or(|&last| last <= count),
            "rows = {:?}, but it has {count}",
            self.options.rows
        );
        self.selector.finish()?;
        ensure!(
            !self.stacks.is_empty() || self.cross_products == 0,
            "its rows hold only polarised intensity or cross-products"
        );
        let finish = |stack: Stack| {
            let mut trace = stack.first;
            trace.values = stack.sums.iter().map(|[sum, weight]| (sum / weight) as f32).collect();
            trace.part = Some(format!("row {}", stack.number));
            trace.stated.notes.extend((stack.count > 1).then(|| "rows on one axis were averaged (see rows)".into()));
            let left_out = "rows of Stokes Q, U and V or of cross-products were left out";
            trace.stated.notes.extend((self.cross_products > 0).then(|| left_out.into()));
            trace
        };
        Ok(self.stacks.into_iter().map(finish).collect())
    }
}

/// From 1. It is the first in SDFITS and CLASS, and the third in MADCUBA.
fn spectral_axis(header: &Header) -> usize {
    (1..=4).find(|n| header.text(&format!("CTYPE{n}")).is_some_and(axis::is_spectral)).unwrap_or(1)
}

/// Where a row points, as a longitude, an offset to the east, and a latitude.
///
/// CLASS puts the offsets in `CDELT`, with `CRPIX` at zero.
fn place_deg(header: &Header) -> [f64; 3] {
    let axes = if spectral_axis(header) == 1 { [2, 3] } else { [1, 2] };
    // A source moves in azimuth and elevation.
    if header.text(&format!("CTYPE{}", axes[0])).is_some_and(|kind| kind.starts_with("AZ") || kind.starts_with("HA")) {
        return [0.0; 3];
    }
    let [[lon, east], [lat, north]] = axes.map(|n| {
        let number = |key: &str| header.number(&format!("{key}{n}")).unwrap_or(0.0);
        [number("CRVAL"), (1.0 - number("CRPIX")) * number("CDELT")]
    });
    [lon, east, lat + north]
}

/// By how many channels `other` is ahead of `first` on the sky, if it is the same set-up.
fn shift(first: &Trace, other: &Trace) -> Option<isize> {
    let ends = |trace: &Trace| {
        let to_standard = 1.0 - trace.stated.frame.rest_kms / C_KMS;
        Some([trace.axis.first()? * to_standard, trace.axis.last()? * to_standard])
    };
    let ([a, b], [c, d], len) = (ends(first)?, ends(other)?, first.axis.len());
    let step = (b - a) / (len as f64 - 1.0);
    let (low, high) = ((c - a) / step, (d - b) / step);
    let is_same_line = !first.stated.is_velocity || first.stated.rest_mhz == other.stated.rest_mhz;
    (is_same_line && other.axis.len() == len && (low - high).abs() < 0.5 && low.abs() < 0.05 * len as f64)
        .then(|| low.round() as isize)
}
