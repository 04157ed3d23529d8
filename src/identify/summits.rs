//! Where the table of lines has rows: the peaks, shoulders and troughs of the data, and those of the model that it bears out.

use super::joint::TELLING_SIGMAS;
use crate::inference::{FixedModel, NullDistribution};
use crate::survey::band::{BLOCK, Band, Segment};
use crate::survey::smooth::{self, Triangle};
use crate::{cores, peaks};

/// The height and the prominence of a peak in the smoothed data.
pub const PEAK_SIGMAS: f32 = 4.0;
/// The same for a trough or a shoulder. Most spectra have few, so noise would make most of those under this.
const RARE_SIGMAS: f32 = 5.0;
/// A line that the model predicts needs only this, since its place is known.
const BORNE_OUT_SIGMAS: f32 = 2.4;
/// A shoulder is this many line widths from any peak. The horns of one line are nearer.
const SHOULDER_FWHM: f64 = 0.8;
/// The curvature at a shoulder, as a share of its height. The uneven wing of a bright line has less.
const SHOULDER_SHARE: f32 = 0.1;

/// A peak or a trough, with the smoothed data there.
#[derive(Clone, Copy)]
pub struct Summit {
    /// Fractional.
    pub channel: f64,
    pub around: Triangle,
    /// Negative in a trough.
    pub height_k: f32,
    pub noise_k: f32,
}

impl Summit {
    pub fn block(&self) -> usize {
        (self.channel + 0.5) as usize / BLOCK
    }
}

/// In ascending order. With `is_whole` false, only the peaks of the data, as the paper has them.
pub fn find(band: &Band, fixed: &FixedModel, fwhm_kms: f64, is_whole: bool) -> Vec<Summit> {
    let (FixedModel { data_k, noise_k, .. }, model_k) = (fixed, fixed.model_k());
    let left_over =
        smooth::each(band, fwhm_kms, |around| around.significance(|c| (data_k[c] - model_k[c]) / noise_k[c]));
    let scatter = NullDistribution::new(band, fwhm_kms, &left_over).scatter;
    let smooth_k = smooth::each(band, fwhm_kms, |around| around.mean(|channel| data_k[channel]));
    // Smoothing lowers the noise, though less than it would if the channels were independent.
    let lowered = smooth::each(band, fwhm_kms, |around| (scatter / around.significance(|_| 1.0)).min(1.0));
    let signs: &[f32] = if is_whole { &[1.0, -1.0] } else { &[1.0] };
    let sides: Vec<(&Segment, f32)> =
        band.segments.iter().flat_map(|segment| signs.iter().map(move |&sign| (segment, sign))).collect();
    let on_side = |&(segment, sign): &(&Segment, f32)| {
        let side = Side { segment, sign, fwhm_kms, fixed, smooth_k: &smooth_k, lowered: &lowered };
        let mut found = side.of_data();
        if is_whole {
            add_apart(&mut found, side.of_model(), 0.5);
            add_apart(&mut found, side.shoulders(), SHOULDER_FWHM);
        }
        found
    };
    let mut summits = cores::map(&sides, on_side).concat();
    summits.sort_by(|a, b| a.channel.total_cmp(&b.channel));
    summits
}

/// Adds those of `further` that are so many line widths from all that are `found`, which stay in order.
fn add_apart(found: &mut Vec<Summit>, mut further: Vec<Summit>, widths: f64) {
    further.retain(|ours| {
        let reach = widths * f64::from(ours.around.fwhm);
        let next = found.partition_point(|theirs| theirs.channel < ours.channel - reach);
        found.get(next).is_none_or(|theirs| theirs.channel > ours.channel + reach)
    });
    found.append(&mut further);
    found.sort_by(|a, b| a.channel.total_cmp(&b.channel));
}

/// One segment, the right way up or upside down.
struct Side<'a> {
    segment: &'a Segment,
    sign: f32,
    fwhm_kms: f64,
    fixed: &'a FixedModel,
    smooth_k: &'a [f32],
    lowered: &'a [f32],
}

impl Side<'_> {
    fn of_data(&self) -> Vec<Summit> {
        let sigmas = if self.sign > 0.0 { PEAK_SIGMAS } else { RARE_SIGMAS };
        self.summits(|channel| self.smooth_k[channel], |channel| sigmas * self.noise_k(channel))
    }

    fn of_model(&self) -> Vec<Summit> {
        let model_k = self.fixed.model_k();
        let mut expected = self.summits(|channel| model_k[channel], |channel| self.noise_k(channel));
        expected.retain(|ours| {
            let expected_k = self.sign * ours.around.mean(|channel| model_k[channel]);
            self.sign * ours.height_k >= (BORNE_OUT_SIGMAS * ours.noise_k).max(0.5 * expected_k)
                && expected_k >= TELLING_SIGMAS * ours.noise_k
        });
        expected
    }

    /// Where the data curves as a line does, though smoothing leaves no peak beside a stronger neighbour.
    fn shoulders(&self) -> Vec<Summit> {
        let data_k = &self.fixed.data_k;
        let step = (0.6 * self.fwhm_kms / self.segment.step_kms()).round().max(1.0) as usize;
        let inner = self.segment.start + step..self.segment.channels().end.saturating_sub(step);
        let curvature_k = |at: usize| match inner.contains(&at) {
            true => data_k[at] - data_k[at - step].midpoint(data_k[at + step]),
            false => 0.0,
        };
        let least_k =
            |at: usize| (RARE_SIGMAS * 1.5f32.sqrt() * self.fixed.noise_k[at]).max(SHOULDER_SHARE * data_k[at].abs());
        let mut found = self.summits(curvature_k, least_k);
        found.retain(|ours| self.sign * ours.height_k >= RARE_SIGMAS * ours.noise_k);
        found
    }

    fn noise_k(&self, channel: usize) -> f32 {
        self.fixed.noise_k[channel] * self.lowered[channel]
    }

    /// The maxima of some values that are as high and as prominent as `least_k`.
    fn summits(&self, value_k: impl Fn(usize) -> f32, least_k: impl Fn(usize) -> f32) -> Vec<Summit> {
        let start = self.segment.start;
        let values_k: Vec<f32> = self.segment.channels().map(|at| (self.sign * value_k(at)).max(0.0)).collect();
        let summit = |&peaks::Peak { index, .. }: &peaks::Peak| {
            let [before, top, after] = [index - 1, index, index + 1].map(|index| f64::from(values_k[index]));
            let shift = (0.5 * (after - before) / (2.0 * top - before - after).max(1e-30)).clamp(-0.49, 0.49);
            let at = start + index;
            let around = Triangle::new(self.segment, self.fwhm_kms, at);
            Summit { channel: at as f64 + shift, around, height_k: self.smooth_k[at], noise_k: self.noise_k(at) }
        };
        peaks::find(&values_k, |index| least_k(start + index), 0.5).iter().map(summit).collect()
    }
}
