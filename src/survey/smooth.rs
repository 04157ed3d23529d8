//! Smoothing to the line width, with a triangle of that FWHM.

use super::band::{Band, Segment};
use crate::physics::C_KMS;

/// The smoothing around one channel.
#[derive(Clone, Copy)]
pub struct Triangle {
    channel: usize,
    first: usize,
    last: usize,
    /// In channels.
    pub fwhm: f32,
}

impl Triangle {
    #[inline]
    pub fn new(segment: &Segment, fwhm_kms: f64, channel: usize) -> Self {
        let fwhm = (fwhm_kms / C_KMS * segment.freq_mhz(channel as f64) / segment.step_mhz).max(1.0) as f32;
        let first = channel.saturating_sub(fwhm as usize).max(segment.start);
        Self { channel, first, last: (channel + fwhm as usize).min(segment.start + segment.len - 1), fwhm }
    }

    /// The weighted mean of the values that are not NaN.
    #[inline]
    pub fn mean(&self, value: impl Fn(usize) -> f32) -> f32 {
        let (sum, weights) = self.sums(value, |weight| weight);
        sum / weights
    }

    /// The weighted sum of the values that are not NaN, scaled so that independent ones keep their scatter.
    #[inline]
    pub fn significance(&self, value: impl Fn(usize) -> f32) -> f32 {
        let (sum, squares) = self.sums(value, |weight| weight * weight);
        sum / squares.sqrt()
    }

    /// The greatest of the values under the triangle, or zero.
    #[inline]
    pub fn most(&self, value: impl Fn(usize) -> f32) -> f32 {
        (self.first..self.last + 1).map(value).fold(0.0, f32::max)
    }

    #[inline]
    fn sums(&self, value: impl Fn(usize) -> f32, norm: impl Fn(f32) -> f32) -> (f32, f32) {
        (self.first..self.last + 1).fold((0.0, 0.0), |(sum, norms), channel| {
            let (weight, value) = (self.fwhm - channel.abs_diff(self.channel) as f32, value(channel));
            if value.is_nan() { (sum, norms) } else { (sum + weight * value, norms + norm(weight)) }
        })
    }
}

/// Something that is worked out around each channel. It is NaN where the band is blank.
pub fn each(band: &Band, fwhm_kms: f64, value: impl Fn(Triangle) -> f32 + Sync) -> Vec<f32> {
    band.each_channel(|segment, channel| match band.data_k[channel].is_nan() {
        true => f32::NAN,
        false => value(Triangle::new(segment, fwhm_kms, channel)),
    })
}
