//! Finds standing waves in the baseline, and takes them out.
//!
//! The periodogram of the clipped spectrum proposes a period. A sine of that period is then fitted to the line-free
//! channels, a few cycles at a time, since real waves drift. It is taken out only if far more channels then lie on the
//! baseline. That tells a wave from a comb of lines, which is periodic too but has a flat floor.

use super::floor::{ANY_SIDE, Floor, place, quiet_noise_k};
use crate::survey::noise::quantile;
use nalgebra::Complex;
use std::f64::consts::PI;

/// A long window is taken in stretches of up to this many channels, and each is binned to at most `BINS` for the search.
const STRETCH: usize = 1 << 16;
const BINS: usize = 1 << 13;
/// With fewer cycles than this, a wave cannot be told from broad lines.
const LEAST_CYCLES: f64 = 3.0;
const LEAST_PERIOD_CHANNELS: f64 = 12.0;
/// A peak of the periodogram must be this many times the median around it. Chance does that once in a million periods.
const LEAST_CONTRAST: f64 = 20.0;
/// The amplitude and the phase are fitted over about this many cycles, and over `LEAST_FITTED` channels or more.
const CYCLES_FITTED: f64 = 8.0;
const LEAST_FITTED: f64 = 512.0;
/// The baseline's support must grow by this factor, which takes an amplitude of about 1.2 σ.
const LEAST_GAIN: f64 = 1.2;
/// A fit with six terms also gains about this many channels by chance, which counts in a short window.
const CHANCE_CHANNELS: f64 = 50.0;
const MOST_WAVES: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Wave {
    pub period_channels: f64,
    pub amplitude_k: f64,
}

/// Gives the waves that were taken out.
pub fn remove(temp_k: &mut [f32]) -> Vec<Wave> {
    let size = temp_k.len().div_ceil(temp_k.len().div_ceil(STRETCH).max(1)).max(1);
    let stretches = temp_k.chunks_mut(size);
    stretches.flat_map(|part| std::iter::from_fn(move || remove_strongest(part)).take(MOST_WAVES)).collect()
}

fn remove_strongest(temp_k: &mut [f32]) -> Option<Wave> {
    let noise_k = Some(quiet_noise_k(temp_k)).filter(|&noise_k| noise_k > 0.0)?;
    let period_channels = likeliest_period(temp_k, noise_k)?;
    let (len, side) = (temp_k.len(), Floor::straight(temp_k, noise_k, &ANY_SIDE)?.side);
    // Fits overlap by half, and each fades into the next.
    let halves = ((2.0 * len as f64 / (CYCLES_FITTED * period_channels).max(LEAST_FITTED)).round() as usize).max(2);
    let (mut wave_k, mut support) = (vec![0.0; len], [0.0; 2]);
    for index in 0..halves - 1 {
        let channels = index * len / halves..(index + 2) * len / halves;
        let (part, count) = (&temp_k[channels.clone()], channels.len());
        let terms = |x: f64| {
            let (sin, cos) = (PI * x * count as f64 / period_channels).sin_cos();
            [1.0, x, sin, cos, x * sin, x * cos]
        };
        let sides = if side == 0.5 { &ANY_SIDE[..] } else { &[side, 0.5] };
        let wavy = Floor::fit(part, noise_k, sides, terms);
        let Some((wavy, flat)) = wavy.zip(Floor::straight(part, noise_k, sides)) else { continue };
        support = [support[0] + flat.support, support[1] + wavy.support];
        for (channel, sum_k) in wave_k[channels].iter_mut().enumerate() {
            let x = place(channel, count);
            let is_outer = (index == 0 && x < 0.0) || (index + 2 == halves && x > 0.0);
            let own_k: f64 = terms(x).iter().zip(&wavy.factors).skip(2).map(|(term, factor)| term * factor).sum();
            *sum_k += own_k * if is_outer { 1.0 } else { 1.0 - x.abs() };
        }
    }
    let amplitude_k = (2.0 * wave_k.iter().map(|k| k * k).sum::<f64>() / len as f64).sqrt();
    (support[1] > (LEAST_GAIN + CHANCE_CHANNELS / len as f64) * support[0]).then(|| {
        temp_k.iter_mut().zip(wave_k).for_each(|(temp, wave_k)| *temp -= wave_k as f32);
        Wave { period_channels, amplitude_k }
    })
}

/// The strongest period that stands out from those around it, and that may be a wave as high as the noise.
fn likeliest_period(temp_k: &[f32], noise_k: f64) -> Option<f64> {
    let bin = temp_k.len().div_ceil(BINS).max(3);
    let mut series = clipped(temp_k, bin)?;
    let (count, padded) = (series.len(), (2 * series.len()).next_power_of_two());
    series.resize(padded, 0.0);
    let power: Vec<f64> = fourier(&series).iter().map(Complex::norm_sqr).collect();
    let per_cycle = padded as f64 / count as f64;
    let first = (LEAST_CYCLES * per_cycle).ceil() as usize;
    let end = ((padded * bin) as f64 / LEAST_PERIOD_CHANNELS.max(4.0 * bin as f64)) as usize;
    // Clipping hides part of a wave.
    let least = (0.25 * noise_k * 0.5 * count as f64).powi(2);
    let mut peaks: Vec<usize> =
        (first..end).filter(|&k| power[k] > least.max(power[k - 1]).max(power[k + 1])).collect();
    peaks.sort_by(|&a, &b| power[b].total_cmp(&power[a]));
    let stands_out = |&k: &usize| {
        let reach = (k / 2).max((8.0 * per_cycle) as usize);
        let around = &power[k.saturating_sub(reach).max(1)..(k + reach).min(padded / 2)];
        quantile(&mut around.to_vec(), 0.5).is_some_and(|usual| power[k] > LEAST_CONTRAST * usual)
    };
    let k = peaks.into_iter().take(20).find(stands_out)?;
    let shift = 0.5 * (power[k - 1] - power[k + 1]) / (power[k - 1] - 2.0 * power[k] + power[k + 1]);
    Some((padded * bin) as f64 / (k as f64 + shift))
}

/// The spectrum in bins, without its level and slope, and with its lines cut off.
fn clipped(temp_k: &[f32], bin: usize) -> Option<Vec<f64>> {
    let (len, stride) = (temp_k.len(), (temp_k.len() / 1024) | 1);
    let middle = |part: &[f32]| quantile(&mut part.iter().step_by(stride).copied().collect(), 0.5);
    let slope = (middle(&temp_k[len / 2..])? - middle(&temp_k[..len / 2])?) / (len / 2) as f32;
    let level = |channel: usize| temp_k[channel] - slope * channel as f32;
    let mut sample: Vec<f32> = (0..len).step_by(stride).map(level).collect();
    let [low, middle, high] = [0.1, 0.5, 0.9].map(|share| quantile(&mut sample, share).unwrap_or(0.0));
    let reach = (middle - low).min(high - middle);
    let cut = |channel: usize| {
        Some(level(channel) - middle).filter(|k| k.is_finite()).map_or(0.0, |k| k.min(reach).max(-reach))
    };
    let bins = (0..len / bin).map(|index| (index * bin..(index + 1) * bin).map(cut).sum::<f32>() as f64 / bin as f64);
    let bins: Vec<f64> = bins.collect();
    let mean = bins.iter().sum::<f64>() / bins.len() as f64;
    (bins.len() >= 16).then(|| bins.iter().map(|value| value - mean).collect())
}

/// The discrete Fourier transform of 2ⁿ values, by Cooley and Tukey's method.
pub(super) fn fourier(values: &[f64]) -> Vec<Complex<f64>> {
    let bits = values.len().ilog2();
    let mut out: Vec<Complex<f64>> =
        (0..values.len()).map(|index| values[index.reverse_bits() >> (usize::BITS - bits)].into()).collect();
    for half in (0..bits).map(|stage| 1 << stage) {
        let (sin, cos) = (-PI / half as f64).sin_cos();
        for (even, odd) in out.chunks_exact_mut(2 * half).map(|pair| pair.split_at_mut(half)) {
            let mut turn = Complex::from(1.0);
            for (a, b) in even.iter_mut().zip(odd) {
                (*a, *b, turn) = (*a + turn * *b, *a - turn * *b, turn * Complex::new(cos, sin));
            }
        }
    }
    out
}
