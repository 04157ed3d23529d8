//! How each line that some layers predict compares with the data.

use crate::catalog::Entry;
use crate::cores;
use crate::forward::{ForwardModel, Workspace, line_opacity};
use crate::identify::findings::{Findings, LineCounts, Status};
use crate::inference::FixedModel;
use crate::source::Layer;
use crate::survey::smooth::Triangle;

/// A line that is predicted, or that falls short, by under this many standard deviations says nothing.
const LEAST_SIGMAS: f32 = 3.0;
/// Under a feature that is this many times its height, a line could be anything.
const OUTSHONE: f32 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineStatus {
    /// Seen, where the rest of the model gives little.
    Clean,
    /// There is room for it, but the rest of the model gives more.
    Blended,
    /// It lies under a far stronger feature that the model lacks. It counts as blended.
    Outshone,
    /// The data has under half of it.
    Missing,
}

impl LineStatus {
    /// From smoothed brightnesses and their noise. None for a line that is too faint to judge.
    pub fn of(predicted_k: f32, observed_k: f32, others_k: f32, noise_k: f32) -> Option<Self> {
        let sigmas = predicted_k.abs() / noise_k;
        // Absorption by the rest of the model hides emission, and its emission fills in absorption.
        let room = observed_k / predicted_k - (others_k / predicted_k).min(0.0);
        let left = (observed_k - others_k) / predicted_k;
        if sigmas < LEAST_SIGMAS {
            None
        } else if room < 0.5 {
            ((1.0 - room) * sigmas >= LEAST_SIGMAS).then_some(Self::Missing)
        } else if others_k.abs() > predicted_k.abs() || left < 0.5 {
            Some(Self::Blended)
        } else {
            Some(if left > OUTSHONE { Self::Outshone } else { Self::Clean })
        }
    }
}

/// Brightnesses are smoothed to the line width.
#[derive(Clone, Copy, Debug)]
pub struct PredictedLine {
    /// An index into the entry's lines.
    pub line: usize,
    pub freq_mhz: f64,
    pub predicted_k: f32,
    pub observed_k: f32,
    pub sigmas: f32,
    pub status: LineStatus,
}

/// The peaks that one entry's layers would add to `fixed` at their main velocity, the most significant first.
pub fn predicted_lines(
    forward: &ForwardModel,
    fixed: &FixedModel,
    entry: &Entry,
    layers: &[Layer],
    fwhm_kms: f64,
) -> Vec<PredictedLine> {
    let rank = |Layer { component, .. }: &Layer| {
        (!component.foreground, component.beam_column_cm2(forward.band.beam_arcsec()))
    };
    let main = layers.iter().reduce(|best, next| if rank(next) > rank(best) { next } else { best });
    let Some(Layer { component, .. }) = main else { return Vec::new() };
    let place = |(index, rest_mhz)| Some((index, forward.channel_of(rest_mhz, component.offset_kms)?));
    let places: Vec<(usize, f64)> =
        entry.lines.iter().map(|line| line.rest_mhz).enumerate().filter_map(place).collect();
    let opacity = |index: usize| line_opacity(entry, &entry.lines[index], component);
    let mut predicted_lines: Vec<PredictedLine> = Vec::new();
    Workspace::with(forward, |workspace| {
        workspace.evaluate(forward, fixed.behind(), layers);
        let mut last_channel = f64::MIN;
        for (line, channel) in places {
            let at = (channel + 0.499) as usize;
            let segment = forward.band.segment_of(at);
            let around = Triangle::new(segment, fwhm_kms, at);
            if workspace.values_k()[at] == 0.0 || fixed.data_k[at].is_nan() {
                continue;
            }
            let predicted_k = around.mean(|channel| workspace.values_k()[channel]);
            let noise_k = fixed.noise_k[at] / around.significance(|_| 1.0);
            let sigmas = predicted_k.abs() / noise_k;
            if sigmas < LEAST_SIGMAS {
                continue;
            }
            let [observed_k, others_k] =
                [&fixed.data_k, fixed.model_k()].map(|all| around.mean(|channel| all[channel]));
            let Some(status) = LineStatus::of(predicted_k, observed_k, others_k, noise_k) else { continue };
            let predicted =
                PredictedLine { line, freq_mhz: segment.freq_mhz(channel), predicted_k, observed_k, sigmas, status };
            // Transitions within a line width are one peak, named after the strongest.
            match predicted_lines.last_mut().filter(|_| channel - last_channel < f64::from(around.fwhm)) {
                Some(last) if opacity(last.line) >= opacity(line) => continue,
                Some(last) => *last = predicted,
                None => predicted_lines.push(predicted),
            }
            last_channel = channel;
        }
    });
    predicted_lines.sort_by(|a, b| b.sigmas.total_cmp(&a.sigmas));
    predicted_lines
}

pub fn counts(predicted_lines: &[PredictedLine]) -> LineCounts {
    let count = |status| predicted_lines.iter().filter(|predicted| predicted.status == status).count();
    let blended = count(LineStatus::Blended) + count(LineStatus::Outshone);
    LineCounts { clean: count(LineStatus::Clean), blended, missing: count(LineStatus::Missing) }
}

/// Counts the lines of each entry that is in the model, and of each other's best trial on top of it.
pub(super) fn fill_in(forward: &ForwardModel, whole: &FixedModel, layers: &[Layer], findings: &mut Findings) {
    cores::map(&mut findings.verdicts, |verdict| {
        let entry = verdict.entry;
        let mut own: Vec<Layer> = layers.iter().filter(|layer| layer.entry == entry).copied().collect();
        // Its own clouds stay in front of its emission.
        let emits = own.iter().any(|layer| !layer.component.foreground);
        own.retain(|layer| layer.component.foreground != emits);
        let others = whole.without(forward, &own);
        if own.is_empty() {
            own.extend(verdict.components.iter().map(|estimate| Layer { entry, component: estimate.component }));
        }
        verdict.counts = counts(&predicted_lines(forward, &others, &findings.entries[entry], &own, findings.fwhm_kms));
        if verdict.status == Status::Rejected && verdict.false_probability.is_some() {
            verdict.reason = verdict.counts.rejection().into();
        }
    });
}
