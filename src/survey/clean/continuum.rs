//! Takes out a continuum that is still in the data.

use super::floor::{ANY_SIDE, Floor, quiet_noise_k};
use super::{SAMPLE, is_noisy, noise_k};
use crate::survey::Window;
use crate::survey::trace::median;

/// A continuum may bend once in this many channels and km/s, whichever is more. It then cannot follow a broad line.
const KNOT_CHANNELS: f64 = 256.0;
const KNOT_KMS: f64 = 500.0;
const MAX_KNOTS: usize = 16;
/// Fewer channels than this may all lie within one line.
const LEAST_CHANNELS: usize = 16;

/// Subtracts the continuum if it is there, or if the user says that it is, and says whether it did.
pub fn subtract_continuum(window: &mut Window, is_present: Option<bool>) -> bool {
    let stated_k = Some(window.continuum_k).filter(|&stated_k| stated_k > 0.0);
    let floor = match is_present {
        Some(false) => None,
        Some(true) => Floor::straight(&window.temp_k, quiet_noise_k(&window.temp_k), &ANY_SIDE),
        // A level far under the continuum that the user says was subtracted is the pedestal of the lines.
        None => recognise(&window.temp_k).filter(|floor| floor.mean_k().abs() >= 0.5 * stated_k.unwrap_or(0.0)),
    };
    let found_k = floor.map(|floor| subtract(window, &floor));
    window.continuum_k = stated_k.or(found_k).unwrap_or(0.0).max(0.0);
    found_k.is_some()
}

/// The floor, if it is a continuum.
fn recognise(temp_k: &[f32]) -> Option<Floor<2>> {
    let (len, noise_k) = (temp_k.len(), noise_k(temp_k));
    let sample = temp_k.iter().enumerate().step_by(len / SAMPLE + 1).filter(|(_, temp)| temp.is_finite());
    let sample: Vec<(usize, f64)> = sample.map(|(channel, &temp)| (channel, temp as f64)).collect();
    let nearly_all = |test: &dyn Fn(usize, f64) -> bool| {
        10 * sample.iter().filter(|&&(channel, temp)| test(channel, temp)).count() > 9 * sample.len()
    };
    // The pedestal of a crowded spectrum leaves some channels at zero. A continuum leaves none but saturated troughs.
    let is_off_zero = [1.0, -1.0].iter().any(|sign| nearly_all(&|_, temp| sign * temp > 0.5 * noise_k));
    let end = sample.len().div_ceil(16);
    let ends_k = [&sample[..end], &sample[sample.len() - end..]].map(|end| median(end.iter().map(|point| point.1)));
    if sample.len() < LEAST_CHANNELS || !(is_off_zero || ends_k.iter().all(|&end_k| end_k > 5.0 * noise_k)) {
        return None;
    }
    let quiet_k = quiet_noise_k(temp_k);
    let floor = Floor::straight(temp_k, quiet_k, &ANY_SIDE)?;
    let is_under_lines = is_off_zero && nearly_all(&|channel, temp| temp / floor.at_k(channel, len) > 0.5);
    // The top of one broad line is flat too, but then the window ends lower.
    let spans_window = is_off_zero || ends_k.iter().all(|&end_k| end_k > 0.8 * floor.mean_k());
    let is_over_troughs = spans_window && floor.mean_k() > 5.0 * noise_k && floor.beyond[1] < 0.5 * floor.support;
    // In a spectrum that is smooth throughout, the wings of lines make a floor as well, but an uneven one.
    let is_plain = is_noisy(temp_k) || (floor.mean_k().abs() > 20.0 * quiet_k && floor.support > 0.1);
    ((is_under_lines || is_over_troughs) && is_plain).then_some(floor)
}

/// Subtracts a straight floor or, across a wide window, one that bends. Gives its mean.
fn subtract(window: &mut Window, floor: &Floor<2>) -> f64 {
    let (len, noise_k) = (window.temp_k.len(), quiet_noise_k(&window.temp_k));
    let count = (len as f64 / KNOT_CHANNELS.max(KNOT_KMS / window.step_kms())) as usize;
    let size = len.div_ceil(count.clamp(1, MAX_KNOTS));
    let knot = |(index, part): (usize, &[f32])| {
        let own = Floor::straight(part, noise_k, &[floor.side])?;
        Some(((index * size) as f64 + 0.5 * (part.len() - 1) as f64, own.mean_k()))
    };
    let raw: Vec<(f64, f64)> = window.temp_k.chunks(size).enumerate().filter(|_| count >= 4).filter_map(knot).collect();
    // A median of three follows any steady rise, and ignores one stretch that is full of lines.
    let mut knots: Vec<_> = raw.windows(3).map(|three| (three[1].0, median(three.iter().map(|knot| knot.1)))).collect();
    if knots.len() < 2 {
        knots = [0, len].map(|channel| (channel as f64, floor.at_k(channel, len))).into();
    }
    let mut sum_k = 0.0;
    for (channel, temp) in window.temp_k.iter_mut().enumerate() {
        let upper = knots.partition_point(|knot| knot.0 < channel as f64).clamp(1, knots.len() - 1);
        let ((x0, y0), (x1, y1)) = (knots[upper - 1], knots[upper]);
        let level_k = y0 + (y1 - y0) * (channel as f64 - x0) / (x1 - x0);
        *temp -= level_k as f32;
        sum_k += level_k;
    }
    sum_k / len as f64
}
