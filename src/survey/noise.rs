//! The noise and the baseline along the band.

use super::band::{Band, PIECE_CHANNELS, Segment};
use super::{Survey, Window};
use crate::cores;
use crate::simd::LANES;
use std::ops::Range;

/// The noise is measured at nodes this many channels apart, which gives it to about 5 %.
const NOISE_SPACING: f64 = 600.0;
/// The baseline's nodes are this many line widths apart, so that it cannot follow a line.
pub const BASELINE_SPACING_FWHM: f64 = 40.0;
/// Weak lines that fill the band act as noise too, up to this many times the noise that the user stated.
const MOST_CONFUSION: f32 = 3.0;
/// A window of fewer channels is too short to show its own noise, and lines may fill it.
const SHORT_CHANNELS: usize = 60;
/// A window of fewer line widths may have no channel on its baseline.
const SHORT_FWHM: f64 = 20.0;
/// Hanning smoothing lowers second differences over one channel and over two by these factors more than the noise.
const HANNING_LOSSES: [f32; 2] = [2.45, 1.13];
/// It leaves one independent value in this many channels.
const HANNING_CHANNELS: f32 = 2.67;
/// A short window's noise is compared with that of this many on each side.
const NEIGHBOURS: usize = 4;
/// A spectrum with no noise is given this share of its brightest channel.
const LEAST_SHARE: f32 = 1e-5;

/// The stated noise over √n or, with none stated, the noise that the smaller differences between channels show.
pub fn first_guess(band: &Band, survey: &Survey) -> Vec<f32> {
    let of_short = |(segment, window): (&Segment, &Window)| {
        let values_k = Some(&band.data_k[segment.channels()]).filter(|values_k| values_k.len() < SHORT_CHANNELS)?;
        let binning = (HANNING_CHANNELS / segment.bin as f32).min(1.0).sqrt();
        Some(of_steps(values_k)?.min(binning * of_bends(&window.temp_k)?))
    };
    let short_k: Vec<Option<f32>> = band.segments.iter().zip(&survey.windows).map(of_short).collect();
    // So few channels give the noise only to a third, and a value that is too low would make lines of it.
    let steadied = |at: usize| {
        let near = short_k[at.saturating_sub(NEIGHBOURS)..].iter().take(2 * NEIGHBOURS + 1);
        let (own_k, usual_k) = (short_k[at]?, quantile(&mut near.flatten().copied().collect(), 0.5)?);
        Some(usual_k.clamp(own_k, 2.0 * own_k))
    };
    let mut noise_k = along(
        band,
        |_| NOISE_SPACING,
        |segment, channels| {
            if let Some(stated_k) = segment.stated_noise_k {
                return Some((stated_k / (segment.bin as f64).sqrt()) as f32);
            }
            steadied(band.segments.partition_point(|other| other.start < segment.start))
                .or_else(|| of_steps(&band.data_k[channels]))
        },
    );
    let least_k = (LEAST_SHARE * band.data_k.iter().fold(0.0, |most, k| k.abs().max(most))).max(1e-9);
    noise_k.iter_mut().for_each(|noise_k| *noise_k = noise_k.max(least_k));
    noise_k
}

/// The noise that the smaller differences between channels show. Lines make large ones, so a low quantile is taken.
pub fn of_steps(values_k: &[f32]) -> Option<f32> {
    // Neighbouring channels are often correlated.
    let mut steps_k: Vec<f32> = values_k.windows(4).map(|four| (four[3] - four[0]).abs()).collect();
    quantile(&mut steps_k, 0.3).map(|step_k| step_k / (0.3853 * std::f32::consts::SQRT_2))
}

/// The most noise that second differences allow, which hardly feel a resolved line even where it fills the window.
pub fn of_bends(values_k: &[f32]) -> Option<f32> {
    let at_lag = |lag: usize| {
        let bends_k = values_k.windows(2 * lag + 1).map(|k| (k[0] - 2.0 * k[lag] + k[2 * lag]).abs());
        Some(quantile(&mut bends_k.collect(), 0.3)? / (0.3853 * 6f32.sqrt()) * HANNING_LOSSES[lag - 1])
    };
    Some(at_lag(1)?.min(at_lag(2)?))
}

/// The noise of a residual that is NaN where it cannot be trusted, within what a stated noise allows.
///
/// Unexplained lines are nearly all in emission, so it is the spread on the low side.
pub fn of_residual(band: &Band, residual_k: &[f32]) -> Vec<f32> {
    along(
        band,
        |_| NOISE_SPACING,
        |segment, channels| {
            let before_k = band.noise_k[channels.start.midpoint(channels.end)];
            let noise_k = low_spread(&mut residual_k[channels].to_vec())
                .filter(|_| segment.len >= SHORT_CHANNELS)
                .unwrap_or(before_k);
            Some(match segment.stated_noise_k {
                Some(stated_k) => {
                    noise_k.clamp((stated_k / (segment.bin as f64).sqrt()) as f32, MOST_CONFUSION * stated_k as f32)
                }
                None => noise_k.max(0.1 * before_k),
            })
        },
    )
}

/// The level about which a residual's quiet channels lie. `spread_k` is how far each may be expected to stray.
pub fn baseline(band: &Band, fwhm_kms: f64, residual_k: &[f32], spread_k: &[f32]) -> Vec<f32> {
    along(
        band,
        |segment| BASELINE_SPACING_FWHM * (fwhm_kms / segment.step_kms()).max(1.0),
        |_, channels| {
            let (residual_k, spread_k) = (&residual_k[channels.clone()], &spread_k[channels]);
            let mut level_k = quantile(&mut residual_k.iter().step_by(2).copied().collect::<Vec<f32>>(), 0.35)?;
            // Blank channels and the padding weigh nothing, so that the sums can run in vectors.
            let live = |(k, spread_k): (&f32, &f32)| if k.is_nan() { (0.0, 0.0) } else { (*k, spread_k.recip()) };
            let (mut values_k, mut per_k): (Vec<f32>, Vec<f32>) = residual_k.iter().zip(spread_k).map(live).unzip();
            [&mut values_k, &mut per_k].into_iter().for_each(|all| all.resize(all.len().next_multiple_of(LANES), 0.0));
            for _ in 0..4 {
                let (mut sums, mut weights) = ([0.0; LANES], [f32::MIN_POSITIVE; LANES]);
                for (values_k, per_k) in values_k.as_chunks::<LANES>().0.iter().zip(per_k.as_chunks::<LANES>().0) {
                    for lane in 0..LANES {
                        // Tukey's weight, which is zero beyond 3.5 σ below and, since weak lines lie above, 2.5 σ there.
                        let off_k = values_k[lane] - level_k;
                        let share = off_k * per_k[lane] * if off_k > 0.0 { 1.0 / 2.5 } else { 1.0 / 3.5 };
                        let weight = ((1.0 - share * share).max(0.0) * per_k[lane]).powi(2);
                        (sums[lane], weights[lane]) = (sums[lane] + weight * off_k, weights[lane] + weight);
                    }
                }
                level_k += sums.iter().sum::<f32>() / weights.iter().sum::<f32>();
            }
            Some(level_k)
        },
    )
}

/// In a short window, a baseline that is well over the lowest of the residual has risen into the lines.
pub fn lower_under_filling_lines(band: &Band, fwhm_kms: f64, residual_k: &[f32], level_k: &mut [f32]) {
    for segment in
        band.segments.iter().filter(|segment| segment.len as f64 * segment.step_kms() < SHORT_FWHM * fwhm_kms)
    {
        if let Some(low_k) = quantile(&mut residual_k[segment.channels()].to_vec(), 0.1) {
            segment.channels().for_each(|at| level_k[at] = level_k[at].min(low_k + 1.8 * band.noise_k[at]));
        }
    }
}

/// The standard deviation that the lower half of some values shows, if there are enough of them.
pub fn low_spread(values: &mut Vec<f32>) -> Option<f32> {
    let median = quantile(values, 0.5).filter(|_| values.len() >= 30)?;
    Some(median - quantile(values, 0.1587)?)
}

/// Drops any NaN, and reorders the values.
pub fn quantile<T: Copy + Into<f64>>(values: &mut Vec<T>, share: f64) -> Option<T> {
    values.retain(|&value| !value.into().is_nan());
    let rank = (share * values.len().checked_sub(1)? as f64).round() as usize;
    Some(*values.select_nth_unstable_by(rank, |&a, &b| f64::total_cmp(&a.into(), &b.into())).1)
}

/// A value for each channel, interpolated between nodes at which it is measured from the channels around them.
fn along(
    band: &Band,
    spacing: impl Fn(&Segment) -> f64 + Sync,
    measure: impl Fn(&Segment, Range<usize>) -> Option<f32> + Sync,
) -> Vec<f32> {
    let nodes_of = |segment: &Segment| {
        let count = (segment.len as f64 / spacing(segment)).round().max(1.0) as usize;
        let spacing = segment.len as f64 / count as f64;
        let edge = |node: f64| segment.start + ((node * spacing).max(0.0) as usize).min(segment.len);
        let places: Vec<f64> = (0..count).filter(|_| segment.len > 0).map(|node| node as f64).collect();
        let batch = (PIECE_CHANNELS as f64 / spacing).ceil() as usize;
        let nodes = cores::map_batched(&places, batch, |node| measure(segment, edge(node - 0.5)..edge(node + 1.5)));
        let mut last = nodes.iter().flatten().next().copied().unwrap_or(0.0);
        let filled = nodes.into_iter().map(|node| *node.inspect(|&value| last = value).get_or_insert(last));
        (spacing, filled.collect::<Vec<f32>>())
    };
    let nodes = cores::map(&band.segments, nodes_of);
    band.fill(|index, channels, values| {
        let (spacing, nodes) = &nodes[index];
        let (first, per_channel) = ((channels.start - band.segments[index].start) as f64 + 0.5, spacing.recip());
        // Between two nodes, and beyond the outer ones, the values lie on a straight line.
        let (mut left, mut done) = (values, 0);
        while !left.is_empty() {
            let place = (first + done as f64) * per_channel - 0.5;
            let (below, next) = (place.floor(), place.floor() + 1.0);
            let [from, to] = [below, next].map(|node| nodes[(node.max(0.0) as usize).min(nodes.len() - 1)]);
            let count = (((next - place) * spacing).ceil() as usize).clamp(1, left.len());
            let (start, slope) = (from + (place - below) as f32 * (to - from), per_channel as f32 * (to - from));
            let stretch = left.split_off_mut(..count).expect("it is no longer than what is left");
            (0i32..).zip(stretch).for_each(|(step, value)| *value = start + step as f32 * slope);
            done += count;
        }
    })
}
