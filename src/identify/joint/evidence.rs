//! How far the data bears out an entry's lines, beyond what chance would give in this spectrum.

use super::Wave;
use super::thresholds::*;
use crate::cores;
use crate::forward::Workspace;
use crate::inference::{Likelihood, Objective};
use crate::source::Layer;
use crate::survey::band::BLOCK;
use crate::survey::smooth::Triangle;
use serde::{Deserialize, Serialize};

/// The lines in so many blocks are worth lending to another core.
const PIECE_BLOCKS: usize = 1000;

/// The entry's predicted lines that are strong enough to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LineCounts {
    /// Seen, and mostly this entry's.
    pub clean: usize,
    /// Seen, but shared with other carriers.
    pub blended: usize,
    /// The data is well below the prediction.
    pub missing: usize,
}

impl LineCounts {
    /// Why an entry with these lines, which the method has not accepted, is rejected.
    pub fn rejection(&self) -> &'static str {
        match *self {
            Self { clean, blended, missing } if missing > 0 && missing >= clean + blended => {
                "Lines that it would have are missing."
            }
            Self { clean: 1.., .. } => "It fits some lines, but so unlikely a carrier needs more, or stronger ones.",
            Self { blended: 1.., .. } => "It has no line of its own that stands out.",
            _ => "None of its lines is seen.",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub entry: usize,
    /// The fall in cost that its layers bring.
    pub gain: f64,
    /// Of the Bayes factor for the entry against chance.
    pub ln_factor: f64,

    pub counts: LineCounts,
    /// Whether any line is seen of which it supplies a real part.
    pub is_seen: bool,
    /// Whether it alone gives a bright line, and lacks none.
    pub is_striking: bool,
}

/// One peak or trough of the entry's model, smoothed to the line width.
#[derive(Clone)]
struct Prediction {
    /// In σ, negative in absorption.
    expected: f32,
    observed: f32,
    share: f32,
    channel: usize,
    /// The line width, in channels.
    fwhm: f32,
}

impl Prediction {
    /// Of what is both expected and observed.
    fn sigmas(&self) -> f32 {
        self.expected.abs().min(self.observed * self.expected.signum())
    }

    /// A bright line is placed to a fraction of its width, and its strength is no choice among the noise.
    fn credit(&self) -> f64 {
        let sigmas = f64::from(self.sigmas());
        let is_own = self.share >= CLEAN_SHARE;
        if is_own { BRIGHT_CREDIT * (sigmas / CREDIT_SIGMAS - 1.0).clamp(0.0, 1.0) } else { 0.0 }
    }
}

impl Evidence {
    /// For layers of one entry, which are not in the objective's model. `freedom` is the ln of the number of tries.
    pub(super) fn new(wave: Wave, objective: &Objective, entry: usize, layers: &[Layer], freedom: f64) -> Self {
        let (gain, mut lines) = Workspace::with(wave.forward, |workspace| {
            workspace.evaluate(wave.forward, objective.fixed.behind(), layers);
            let lines = cores::map(workspace.blocks().chunks(PIECE_BLOCKS), |blocks| {
                predictions(wave, objective, workspace, blocks)
            });
            (-objective.likelihood.cost(objective.fixed, workspace), lines.concat())
        });
        let [emits, absorbs] = [false, true].map(|kind| layers.iter().any(|layer| layer.component.foreground == kind));
        if emits && absorbs {
            let strongest =
                |horns: &[Prediction]| horns.iter().max_by(|a, b| a.sigmas().total_cmp(&b.sigmas())).cloned();
            lines = lines
                .chunk_by(|a, b| ((b.channel - a.channel) as f32) < ONE_LINE_FWHM * a.fwhm)
                .filter_map(strongest)
                .collect();
        }
        lines.sort_by(|a, b| b.expected.abs().total_cmp(&a.expected.abs()));
        let (null, polarity) = (&wave.context.null, wave.context.polarity);
        let ln_factor =
            |line: &Prediction| null.factor_expecting(polarity * line.expected, polarity * line.observed).ln();
        // Ranks cannot see that a line is far too weak, but the gain can.
        let ln_factor = lines.iter().take(TELLING_LINES).map(ln_factor).sum::<f64>().min(FACTOR_PER_GAIN * gain)
            - freedom
            + lines.first().map_or(0.0, Prediction::credit);
        let mut evidence = Self { entry, gain, ln_factor, ..Self::default() };
        for line in &lines {
            let (expected, observed) = (line.expected.abs(), line.observed * line.expected.signum());
            if observed < 0.5 * expected && observed < expected - 2.5 {
                evidence.counts.missing += 1;
            } else if observed >= SEEN_SIGMAS {
                *if line.share >= CLEAN_SHARE { &mut evidence.counts.clean } else { &mut evidence.counts.blended } += 1;
                evidence.is_seen |= line.share >= OWN_SHARE * Likelihood::asymmetric_reading(expected);
            }
        }
        evidence.ln_factor -= wave.abundance_cost(layers);
        let is_bright = |line: &Prediction| line.share >= CLEAN_SHARE && line.sigmas() >= STRIKING_SIGMAS;
        evidence.is_striking = evidence.counts.missing == 0 && gain > LEAST_GAIN && lines.iter().any(is_bright);
        evidence
    }

    /// The ln of the Bayes factor, if a line is seen.
    pub fn weight(&self) -> f64 {
        if self.is_seen && self.gain > LEAST_GAIN { self.ln_factor } else { f64::NEG_INFINITY }
    }
}

fn predictions(wave: Wave, objective: &Objective, workspace: &Workspace, blocks: &[usize]) -> Vec<Prediction> {
    let (fixed, ours_k, scatter) = (objective.fixed, workspace.values_k(), wave.context.null.scatter);
    let noise_k = &wave.context.noise_k;

    let spread_k = |channel: usize| objective.likelihood.spread_k(noise_k[channel], fixed.model_k()[channel]);
    let mut lines = Vec::new();
    for &block in blocks {
        let segment = wave.forward.band.segment_of(block * BLOCK);
        let least_k = 0.4 * TELLING_SIGMAS * noise_k[block * BLOCK];
        for channel in block * BLOCK..((block + 1) * BLOCK).min(segment.channels().end) {
            let height_k = ours_k[channel].abs();
            let is_top = || {
                let before_k = if channel > segment.start { ours_k[channel - 1].abs() } else { 0.0 };
                height_k > before_k && (channel + 1 == segment.channels().end || height_k >= ours_k[channel + 1].abs())
            };
            if height_k < least_k || !is_top() || fixed.data_k[channel].is_nan() {
                continue;
            }
            let around = Triangle::new(segment, wave.context.fwhm_kms, channel);
            // A narrow trough in a line would cancel it, so channels of the other sign count upside down.
            let turned = |c: usize, k: f32| if ours_k[c] * ours_k[channel] < 0.0 { -k } else { k };
            let expected = around.significance(|c| turned(c, ours_k[c]) / spread_k(c)) / scatter;
            if expected.abs() >= TELLING_SIGMAS {
                let left_k = |c: usize| turned(c, fixed.data_k[c] - fixed.model_k()[c]);
                let observed = around.significance(|c| left_k(c) / spread_k(c)) / scatter;
                let own_k = around.mean(|c| turned(c, ours_k[c])).abs();
                let data_k = around.mean(|c| turned(c, fixed.data_k[c])).abs();
                let others_k = wave.context.polarity * around.mean(|c| fixed.model_k()[c]);
                let share = own_k / data_k.max(own_k + others_k);
                lines.push(Prediction { expected, observed, share, channel, fwhm: around.fwhm });
            }
        }
    }
    lines
}
