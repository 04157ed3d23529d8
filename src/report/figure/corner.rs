//! A corner plot: each quantity's histogram, and the 68 % and 95 % regions of each pair.

use super::contour;
use super::panel::*;
use crate::posterior::{Posterior, Quantity};
use crate::report::sheets::quantity_label;
use crate::report::typeset::{self, fixed};
use anyhow::Result;
use plotters::style::BLACK;

/// More panels across a page would be too small to read.
const MOST_QUANTITIES: usize = 12;
const BINS: usize = 24;
const MARGIN: f64 = 52.0;

/// A quantity's samples as they are plotted.
struct Axis {
    values: Vec<f64>,
    range: [f64; 2],
    fitted: f64,
    label: String,
    unit: String,
}

impl Axis {
    fn new(quantity: &Quantity) -> Self {
        let (label, unit) = quantity_label(quantity);
        let is_log = quantity.is_log && (quantity.high > 3.0 * quantity.low || !(0.01..1e4).contains(&quantity.median));
        let scaled = |value: f64| if is_log { value.log10() } else { value };
        let values: Vec<f64> = quantity.samples.iter().map(|&value| scaled(value)).collect();
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let range =
            extent([sorted.len() / 500, sorted.len() - 1 - sorted.len() / 500].into_iter().map(|at| sorted[at]));
        let label = if is_log { format!("log {label}") } else { label };
        Self {
            values,
            range,
            fitted: scaled(quantity.fitted),
            label,
            unit: if unit.is_empty() { unit.into() } else { format!("({unit})") },
        }
    }

    fn bin(&self, sample: usize) -> Option<usize> {
        let share = (self.values[sample] - self.range[0]) / (self.range[1] - self.range[0]);
        (0.0..1.0).contains(&share).then_some((share * BINS as f64) as usize)
    }

    /// At a fractional bin.
    fn value(&self, bin: f64) -> f64 {
        self.range[0] + (bin + 0.5) * (self.range[1] - self.range[0]) / BINS as f64
    }
}

pub fn corner(posterior: &Posterior) -> Result<String> {
    let axes: Vec<Axis> = posterior.quantities.iter().take(MOST_QUANTITIES).map(Axis::new).collect();
    let cell = ((PAGE_WIDTH - MARGIN - 6.0) / axes.len() as f64).min(76.0);
    let side = (MARGIN + 6.0 + cell * axes.len() as f64).max(250.0);
    let small = Lettering { size: (cell / 8.0).min(6.5), ..CENTRED };
    Page::render([side, side], |page| {
        for (row, y_axis) in axes.iter().enumerate() {
            for (column, x_axis) in axes.iter().enumerate().take(row + 1) {
                let corner = [MARGIN + column as f64 * cell, 6.0 + row as f64 * cell];
                let panel = Panel { page, corner, size: [cell - 2.0; 2], ranges: [x_axis.range, y_axis.range] };
                if row == column { marginal(&panel, x_axis) } else { joint(&panel, x_axis, y_axis) }?;
                let [[left, top], [right, bottom]] = [corner, corner.map(|edge| edge + cell - 2.0)];
                page.line([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]], BLACK, 0.4)?;
                for (value, number) in round_ticks(x_axis.range).filter(|_| row + 1 == axes.len()) {
                    let x = panel.place([value, 0.0])[0];
                    page.line([[x, bottom], [x, bottom + 2.0]], BLACK, 0.4)?;
                    page.upright_text(&number, [x, bottom + 3.0], Lettering { size: small.size, ..RIGHT })?;
                }
                for (value, number) in round_ticks(y_axis.range).filter(|_| column == 0 && row > 0) {
                    let y = panel.place([0.0, value])[1];
                    page.line([[left - 2.0, y], [left, y]], BLACK, 0.4)?;
                    page.text(&number, [left - 3.0, y], Lettering { size: small.size, ..RIGHT })?;
                }
            }
            let (middle, bottom) = ((row as f64 + 0.5) * cell - 1.0, 6.0 + axes.len() as f64 * cell);
            for (text, step) in [(&y_axis.label, 0.0), (&y_axis.unit, 8.0)] {
                let fitting = Lettering { size: small.size.min(cell / (0.58 * text.chars().count() as f64)), ..small };
                page.text(text, [MARGIN + middle, bottom + 32.0 + step], fitting)?;
                if row > 0 {
                    page.upright_text(text, [8.0 + step, 6.0 + middle], fitting)?;
                }
            }
        }
        page.text(&typeset::species(&posterior.species), [side - 8.0, 14.0], Lettering { size: 10.0, ..RIGHT })?;
        let counts = format!(
            "{} samples, {} effective",
            posterior.sample_count(),
            fixed(posterior.least_effective_samples(), 0)
        );
        page.text(&counts, [side - 8.0, 27.0], RIGHT)?;
        page.text("Red: the run's fit", [side - 8.0, 37.0], RIGHT)?;
        let doubt = (!posterior.warnings().is_empty()).then_some("The chains have not converged");
        doubt.iter().try_for_each(|doubt| page.text(doubt, [side - 8.0, 47.0], Lettering { colour: MODEL, ..RIGHT }))
    })
}

fn round_ticks(range: [f64; 2]) -> impl Iterator<Item = (f64, String)> {
    ticks(range, 4.0).into_iter().filter_map(|(value, number)| Some((value, number?)))
}

fn marginal(panel: &Panel, axis: &Axis) -> Result<()> {
    let mut counts = [0.0; BINS];
    (0..axis.values.len()).filter_map(|sample| axis.bin(sample)).for_each(|bin| counts[bin] += 1.0);
    let top = 1.1 * f64::from(counts.into_iter().fold(1.0, f32::max));
    let panel = Panel { ranges: [axis.range, [0.0, top]], ..*panel };
    panel.curve(&histogram(0..BINS, |bin| axis.value(bin), |bin| counts[bin]), OWN, 0.5, Some(OWN_FILL))?;
    panel.page.line([0.0, top].map(|end| panel.place([axis.fitted, end])), MODEL, 0.5)
}

fn joint(panel: &Panel, x_axis: &Axis, y_axis: &Axis) -> Result<()> {
    // Each sample is spread over its neighbouring bins, and the grid has an empty border so that every contour closes.
    let side = BINS + 4;
    let mut density = vec![0f64; side * side];
    for (x, y) in (0..x_axis.values.len()).filter_map(|sample| x_axis.bin(sample).zip(y_axis.bin(sample))) {
        for (dy, dx) in (0..9).map(|at| (at / 3, at % 3)) {
            density[(y + 1 + dy) * side + x + 1 + dx] += [1.0, 3.0, 1.0][dx] * [1.0, 3.0, 1.0][dy];
        }
    }
    let mut sorted = density.clone();
    sorted.sort_by(|a, b| b.total_cmp(a));
    for (share, colour) in [(0.95, OWN_FILL), (0.68, OWN)] {
        let mut left = share * sorted.iter().sum::<f64>();
        let level = sorted.iter().find(|&&value| (left -= value, left <= 0.0).1).map_or(0.0, |level| level - 0.5);
        for outline in contour::outlines(&density, side, level.max(0.5)) {
            let place = |[x, y]: Point| panel.place([x_axis.value(x - 2.0), y_axis.value(y - 2.0)]);
            panel.page.fill(outline.into_iter().map(place), colour)?;
        }
    }
    panel.page.dot(panel.place([x_axis.fitted, y_axis.fitted]), 1.2, MODEL)
}
