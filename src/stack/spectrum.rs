//! The stacked spectrum: the data around each line, on one axis of velocity.

use super::filter::{MatchedFilter, Template, robust_rms};
use crate::catalog::Entry;
use crate::forward::{ForwardModel, line_opacity};
use crate::physics::C_KMS;
use crate::source::Component;
use crate::survey::band::Segment;
use crate::survey::smooth::Triangle;
use std::collections::BTreeSet;

/// A line under this share of the highest adds next to nothing.
const LEAST_SHARE: f32 = 0.1;

struct Peak<'a> {
    segment: &'a Segment,
    channel: f64,
    height_k: f32,
}

/// The peaks of a template.
pub struct Lines<'a> {
    /// On the residual without the template.
    filter: &'a MatchedFilter<'a>,
    template_k: Vec<f32>,
    peaks: Vec<Peak<'a>>,
    /// The median width of their channels, or an eighth of a line's if that is more.
    pub step_kms: f64,
}

impl<'a> Lines<'a> {
    /// Transitions within a line width are one peak, at the place of the strongest.
    pub fn new(
        forward: &ForwardModel,
        filter: &'a MatchedFilter,
        entry: &Entry,
        gas: &Component,
        template: &Template,
    ) -> Self {
        let template_k = template.spectrum_k(filter.band.channels());
        let placed =
            entry.lines.iter().filter_map(|line| Some((line, forward.channel_of(line.rest_mhz, gas.offset_kms)?)));
        let drawn = placed.filter(|(_, channel)| template_k[(channel + 0.499) as usize] != 0.0);
        let mut lines: Vec<(f64, f64)> =
            drawn.map(|(line, channel)| (line_opacity(entry, line, gas), channel)).collect();
        lines.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut peaks, mut taken) = (Vec::new(), BTreeSet::new());
        for (_, channel) in lines {
            let at = (channel + 0.499) as usize;
            let segment = filter.band.segment_of(at);
            let around = Triangle::new(segment, gas.fwhm_kms, at);
            let reach = around.fwhm as usize;
            if taken.range(at.saturating_sub(reach)..=at + reach).next().is_none() && filter.weights[at] > 0.0 {
                taken.insert(at);
                peaks.push(Peak { segment, channel, height_k: around.mean(|at| template_k[at]) });
            }
        }
        let sigmas = |peak: &Peak| peak.height_k.abs() * filter.weights[(peak.channel + 0.499) as usize].sqrt();
        let least = LEAST_SHARE * peaks.iter().map(sigmas).fold(0.0, f32::max);
        peaks.retain(|peak| sigmas(peak) >= least);
        let mut steps_kms: Vec<f64> = peaks.iter().map(Peak::step_kms).collect();
        steps_kms.sort_by(f64::total_cmp);
        let step_kms = steps_kms.get(steps_kms.len() / 2).map_or(0.0, |kms| *kms).max(template.width_kms / 8.0);
        Self { filter, template_k, peaks, step_kms }
    }

    pub fn count(&self) -> usize {
        self.peaks.len()
    }

    /// The template's highest channel, over its noise.
    pub fn strongest_sigmas(&self) -> f64 {
        self.template_k
            .iter()
            .zip(&self.filter.band.noise_k)
            .map(|(k, noise_k)| k.abs() / noise_k)
            .fold(0.0, f32::max)
            .into()
    }

    /// The data and the template times `amplitude`, each line weighted by its height over its variance.
    ///
    /// Each line gives the channels that fall in a velocity's bin, as interpolation would smooth the noise.
    pub fn stacked(&self, velocities_kms: &[f64], amplitude: f64) -> [Vec<f32>; 2] {
        let sign = self.peaks.iter().map(|peak| peak.height_k).sum::<f32>().signum();
        let bin = |velocity_kms: &f64| {
            let (mut data, mut model, mut variance) = (0.0, 0.0, 0.0);
            for peak in &self.peaks {
                let width = (self.step_kms / peak.step_kms()).round().max(1.0);
                let first = (peak.channel - velocity_kms / peak.step_kms() - 0.5 * (width - 1.0)).round() as i64;
                let channels = (first..first + width as i64).filter_map(|at| usize::try_from(at).ok());
                for at in channels.filter(|&at| peak.segment.channels().contains(&at) && self.filter.weights[at] > 0.0)
                {
                    let weight = sign * peak.height_k * self.filter.weights[at];
                    let own_k = self.template_k[at] * amplitude as f32;
                    data += weight * (self.filter.residual_k[at] + own_k);
                    model += weight * own_k;
                    variance += sign * weight * peak.height_k;
                }
            }
            [data, model].map(|sum| if variance > 0.0 { sum / variance.sqrt() } else { 0.0 })
        };
        let bins: Vec<[f32; 2]> = velocities_kms.iter().map(bin).collect();
        // The weights give a bin's noise only up to a factor, so it is measured.
        let noise = robust_rms(bins.iter().map(|[data, model]| data - model).filter(|left| *left != 0.0));
        [0, 1].map(|which| bins.iter().map(|bin| bin[which] / noise).collect())
    }
}

impl Peak<'_> {
    fn step_kms(&self) -> f64 {
        C_KMS * self.segment.step_mhz / self.segment.freq_mhz(self.channel)
    }
}
