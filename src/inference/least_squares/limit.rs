//! The column at which an entry's lines would stand three standard deviations beyond the data, in emission or absorption.

use super::Scatter;
use super::errors::Errors;
use crate::forward::{ForwardModel, Workspace};
use crate::inference::FixedModel;
use crate::source::Layer;

const SIGMAS: f64 = 3.0;
/// A feature this many standard deviations stronger than a predicted line may be another's, and loosens the limit no more.
const SURPLUS_SIGMAS: f64 = 2.0;
/// A trough this deep where emission is predicted, or the reverse, is another's, and says nothing of the line.
const OPPOSITE_SIGMAS: f64 = 3.0;
/// With more scatter than this, no single line could be three standard deviations from zero.
const MOST_SCATTER: f64 = 0.25;
const MOST_CM2: f64 = 1e25;
const MOST_STEPS: usize = 60;

/// `fixed` must not have its unexplained features masked. None if the lines are too weak or saturate before they show.
pub fn column_cm2(forward: &ForwardModel, fixed: &FixedModel, mut layer: Layer, usual: Scatter) -> Option<f64> {
    let own = Scatter { strength: usual.strength.min(MOST_SCATTER), shape: usual.shape.min(0.5 * MOST_SCATTER) };
    Workspace::with(forward, |workspace| {
        let mut last: Option<(f64, f64)> = None;
        for _ in 0..MOST_STEPS {
            workspace.evaluate(forward, fixed.behind(), &[layer]);
            let (mut information, mut seen) = (0.0, 0.0);
            for (weight, weighted) in Errors::new(fixed, workspace, None, own, usual).amplitudes() {
                if weighted < -OPPOSITE_SIGMAS * weight.sqrt() {
                    continue;
                }
                information += weight;
                seen += weighted.min(weight + SURPLUS_SIGMAS * weight.sqrt());
            }
            // Noise that happens to be negative does not tighten the limit.
            let factor =
                if information > 0.0 { seen.max(0.0) / information + SIGMAS / information.sqrt() } else { f64::MAX };
            let (here, shortfall) = (layer.component.column_cm2.ln(), factor.ln());
            // Opacity and scatter make the shortfall fall more slowly than the column rises.
            let slope = last.map_or(1.0, |(there, before)| ((before - shortfall) / (here - there)).clamp(0.2, 1.0));
            let step = (shortfall / slope).clamp(-4.0, 4.0);
            layer.component.column_cm2 *= step.exp();
            if step.abs() < 0.03 {
                return Some(layer.component.column_cm2);
            }
            if layer.component.column_cm2 > MOST_CM2 {
                return None;
            }
            last = Some((here, shortfall));
        }
        None
    })
}
