//! The strongest lines of some gas, as a comb that can be slid along a spectrum.

use crate::forward::ForwardModel;
use crate::physics::C_KMS;
use crate::survey::band::Band;
use serde::{Deserialize, Serialize};

const MOST_LINES: usize = 64;
/// Weaker lines than this share of the strongest add nothing to a matched filter.
const LEAST_SHARE: f32 = 0.05;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Template {
    /// The strongest first, against the noise.
    pub lines: Vec<Line>,
    /// 1 for emission, and −1 for absorption.
    pub sign: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    channel: f32,
    channels_per_kms: f32,
    /// The first and last channels of its window.
    ends: [f32; 2],
    /// Both are positive.
    pub height_k: f32,
    pub sigmas: f32,
}

impl Line {
    /// At a fractional channel of the band.
    pub fn new(band: &Band, channel: f32, height_k: f32) -> Self {
        let segment = band.segment_of(channel as usize);
        Self {
            channel,
            channels_per_kms: (segment.freq_mhz(channel.into()) / C_KMS / segment.step_mhz) as f32,
            ends: [segment.start, segment.channels().end - 1].map(|end| end as f32),
            height_k,
            sigmas: height_k / band.noise_k[channel as usize],
        }
    }

    /// A spectrum's value where the line falls at another velocity. None outside its window, or where it is blank.
    #[inline]
    pub fn read(&self, values: &[f32], shift_kms: f64) -> Option<f32> {
        let channel = self.channel - self.channels_per_kms * shift_kms as f32;
        if channel < self.ends[0] || channel >= self.ends[1] {
            return None;
        }
        let below = channel as usize;
        let value = values[below] + (channel - below as f32) * (values[below + 1] - values[below]);
        (!value.is_nan()).then_some(value)
    }

    /// How far a channel is from the line at another velocity.
    pub fn apart_kms(&self, channel: usize, shift_kms: f64) -> f64 {
        (f64::from((self.channel - channel as f32) / self.channels_per_kms) - shift_kms).abs()
    }
}

impl Template {
    /// The peaks of a model spectrum, or its troughs if they are the stronger.
    pub fn new(forward: &ForwardModel, spectrum_k: &[f32]) -> Self {
        let sign = if spectrum_k.iter().sum::<f32>() < 0.0 { -1.0 } else { 1.0 };
        let mut lines = Vec::new();
        for segment in &forward.band.segments {
            for (before, three) in segment.channels().zip(spectrum_k[segment.channels()].windows(3)) {
                let [left, top, right] = [0, 1, 2].map(|at| sign * three[at]);
                if top > 0.0 && top > left && top >= right {
                    let vertex = 0.5 * (right - left) / (2.0 * top - left - right);
                    lines.push(Line::new(&forward.band, (before + 1) as f32 + vertex, top));
                }
            }
        }
        lines.sort_by(|a, b| b.sigmas.total_cmp(&a.sigmas));
        lines.truncate(MOST_LINES);
        let least = lines.first().map_or(0.0, |strongest| LEAST_SHARE * strongest.sigmas);
        lines.retain(|line| line.sigmas >= least);
        Self { lines, sign }
    }

    /// The matched filter: the significance of all its lines together, from that of a line at each channel.
    pub fn filter(&self, sigmas: &[f32], shift_kms: f64) -> f32 {
        let (mut sum, mut squares) = (0.0, f32::MIN_POSITIVE);
        for line in &self.lines {
            if let Some(value) = line.read(sigmas, shift_kms) {
                (sum, squares) = (sum + line.sigmas * value, squares + line.sigmas * line.sigmas);
            }
        }
        self.sign * sum / squares.sqrt()
    }

    /// The factor on its lines that best fits a spectrum.
    pub fn amplitude(&self, spectrum_k: &[f32], shift_kms: f64) -> f32 {
        let (mut sum, mut squares) = (0.0, f32::MIN_POSITIVE);
        for line in &self.lines {
            if let Some(value_k) = line.read(spectrum_k, shift_kms) {
                let weight = line.sigmas * line.sigmas;
                (sum, squares) = (sum + weight * value_k / line.height_k, squares + weight);
            }
        }
        self.sign * sum / squares
    }
}
