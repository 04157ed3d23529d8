//! A stack: its spectrum, its matched filter, and its decoys.

use super::panel::*;
use crate::report::typeset::{self, fixed};
use crate::stack::Stack;
use anyhow::Result;

const PANEL: Point = [134.0, 105.0];
/// Of the decoys' histogram, in standard deviations.
const BIN: f64 = 0.4;

pub fn stack(stack: &Stack) -> Result<String> {
    let velocity_kms = |at: f64| {
        let [first, second] = [0, 1].map(|at| f64::from(stack.velocity_kms[at]));
        first + at * (second - first)
    };
    let steps = |values: &[f32]| histogram(0..values.len(), velocity_kms, |at| values[at]);
    let [data, model, filter] =
        [&stack.stacked_sigmas, &stack.model_sigmas, &stack.filter_sigmas].map(|values| steps(values));
    let velocities = [data[0][0], data[data.len() - 1][0]];
    Page::render([PAGE_WIDTH, 150.0], |page| {
        let panel = |column: f64, ranges, [title, x_label, y_label]: [&str; 3]| -> Result<Panel> {
            let corner = [32.0 + column * (PANEL[0] + 36.0), 18.0];
            page.text(title, [corner[0], 10.0], LEFT)?;
            page.text(x_label, [corner[0] + 0.5 * PANEL[0], 141.0], CENTRED)?;
            page.upright_text(y_label, [corner[0] - 24.0, corner[1] + 0.5 * PANEL[1]], CENTRED)?;
            Ok(Panel { page, corner, size: PANEL, ranges })
        };
        let heights =
            |curves: &[&[Point]]| extent(curves.iter().copied().flatten().map(|point| point[1]).chain([-3.0, 5.0]));
        let offset = "Velocity offset (km s⁻¹)";

        let title = format!("{}: {} stacked", typeset::species(&stack.species), stack.lines);
        let left = panel(0.0, [velocities, heights(&[&data, &model])], [&title, offset, "Signal over noise"])?;
        left.curve(&model, OWN, 0.6, Some(OWN_FILL))?;
        left.curve(&data, DATA, 0.6, None)?;
        left.frame(true)?;

        let title = format!("Matched filter: {}σ", fixed(stack.sigmas, 1));
        let middle = panel(1.0, [velocities, heights(&[&filter])], [&title, offset, "Response (σ)"])?;
        page.line(middle.ranges[1].map(|end| middle.place([0.0, end])), GREY, 0.4)?;
        middle.curve(&filter, DATA, 0.6, None)?;
        middle.frame(true)?;

        let reach = stack.decoy_sigmas.iter().fold(4.0, |most, sigmas| f64::from(sigmas.abs()).max(most)) + BIN;
        let mut counts = vec![0.0; (2.0 * reach / BIN).ceil() as usize];
        stack.decoy_sigmas.iter().for_each(|&sigmas| counts[((f64::from(sigmas) + reach) / BIN) as usize] += 1.0);
        let bars = histogram(0..counts.len(), |at| (at + 0.5) * BIN - reach, |at| counts[at]);
        let ranges = [extent([-reach, reach, stack.sigmas].into_iter()), [0.0, heights(&[&bars])[1]]];
        let title = format!("{} of {} decoys are as high", stack.decoys_above(), stack.decoy_sigmas.len());
        let right = panel(2.0, ranges, [&title, "Response (σ)", "Decoys"])?;
        right.curve(&bars, DATA, 0.5, Some(DATA_FILL))?;
        page.line(ranges[1].map(|end| right.place([stack.sigmas, end])), MODEL, 1.0)?;
        right.frame(true)
    })
}
