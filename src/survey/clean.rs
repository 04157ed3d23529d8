//! Blanks what is not sky, and takes out a continuum that is still there.

use super::Window;
use super::trace::median;
use crate::settings::Spectrum;

/// The numbers that reduction packages write for "no data".
const BLANK_MARKS: [f32; 6] = [-999.0, -1000.0, -9999.0, -32768.0, -99999.0, -999999.0];
/// This many equal values in a row, in noisy data, are padding.
const FLAT_RUN: usize = 8;
/// Medians are taken over about this many channels of a long window.
const SAMPLE: usize = 2048;

/// Turns infinities and the marks for "no data" into NaN.
pub(super) fn blank_marks(values: &mut [f32]) {
    let is_mark = |value: f32| value.abs() > 1e20 || (value <= -999.0 && BLANK_MARKS.contains(&value));
    values.iter_mut().filter(|value| is_mark(**value)).for_each(|value| *value = f32::NAN);
}

/// The rms of a channel, from differences three apart, since neighbours are often correlated.
pub(super) fn noise_k(temp_k: &[f32]) -> f64 {
    let steps = temp_k.windows(4).step_by(temp_k.len() / SAMPLE + 1).map(|four| (four[3] - four[0]).abs() as f64);
    let noise = median(steps) * 1.4826 / std::f64::consts::SQRT_2;
    if noise.is_nan() { 0.0 } else { noise }
}

/// Whether the values zigzag as noise does. A model spectrum does not, and its flat stretches are real.
fn is_noisy(values: &[f32]) -> bool {
    let triples = values.windows(3).step_by(values.len() / SAMPLE + 1);
    let turns: Vec<f32> = triples.map(|v| (v[1] - v[0]) * (v[2] - v[1])).collect();
    let count = |test: fn(&f32) -> bool| turns.iter().filter(|turn| test(turn)).count();
    let (reversing, moving) = (count(|&turn| turn < 0.0), count(|&turn| turn.abs() > 0.0));
    let has_texture = |v: &[f32]| v[0] != v[1];
    let is_never_negative = values.iter().all(|&value| value.is_nan() || value >= 0.0);
    // Lines on a floor of zeros turn often too, if they are narrow; but they come in many short stretches.
    let stretches = values.windows(3).filter(|v| v[0] == 0.0 && !has_texture(v) && has_texture(&v[1..])).count();
    4 * reversing > moving && moving > 16 && !(is_never_negative && stretches > 8)
}

/// Blanks runs of one value, and says how many channels that was.
pub(super) fn blank_padding(values: &mut [f32]) -> usize {
    let (len, mut runs, mut start) = (values.len(), Vec::new(), 0);
    let mut short_repeats = 0;
    for run in values.chunk_by(|a, b| a == b) {
        let is_zero_end = run[0] == 0.0 && run.len() > 1 && (start == 0 || start + run.len() == len);
        if run.len() >= FLAT_RUN || is_zero_end {
            runs.push(start..start + run.len());
        } else {
            short_repeats += run.len() - 1;
        }
        start += run.len();
    }
    // Coarsely printed or clipped values repeat by chance.
    if runs.is_empty() || 10 * short_repeats > len || !is_noisy(values) {
        return 0;
    }
    runs.iter().for_each(|run| values[run.clone()].fill(f32::NAN));
    runs.iter().map(|run| run.len()).sum()
}

/// Applies the user's masks and trimming. The masks are on the file's own axis, which was multiplied by `shift`.
pub(super) fn mask(window: &mut Window, options: &Spectrum, shift: f64) {
    let len = window.temp_k.len();
    for [low, high] in &options.mask_mhz {
        let channel = |mhz: f64| (mhz * shift - window.first_mhz) / window.step_mhz;
        let end = ((channel(*high) + 1e-6).floor() + 1.0) as usize;
        let start = (channel(*low) - 1e-6).ceil() as usize;
        window.temp_k[start.min(end).min(len)..end.min(len)].fill(f32::NAN);
    }
    blank_ends(&mut window.temp_k, [options.trim_channels.unwrap_or(0).min(len); 2]);
}

fn blank_ends(temp_k: &mut [f32], [low, high]: [usize; 2]) {
    let len = temp_k.len();
    temp_k[..low].fill(f32::NAN);
    temp_k[len - high..].fill(f32::NAN);
}

/// Blanks the ends of a window where they are far noisier than the rest, and says whether they were.
///
/// With `rolls_off`, ends that sink below the continuum go too.
pub(super) fn blank_bad_edges(temp_k: &mut [f32], rolls_off: bool) -> bool {
    let noise = noise_k(temp_k) as f32;
    if temp_k.len() < 64 || noise == 0.0 || !is_noisy(temp_k) {
        return false;
    }
    let reach = temp_k.len() / 8;
    let bad_end = |inward: &mut dyn Iterator<Item = &f32>| {
        let live: Vec<(usize, f32)> = inward.copied().enumerate().filter(|(_, v)| v.is_finite()).take(reach).collect();
        let values: Vec<f32> = live.iter().map(|&(_, value)| value).collect();
        let bad = jagged(&values, noise).max(if rolls_off { sunken(&values, noise) } else { 0 });
        if bad == 0 { 0 } else { live[bad - 1].0 + 1 }
    };
    let ends = [bad_end(&mut temp_k.iter()), bad_end(&mut temp_k.iter().rev())];
    blank_ends(temp_k, ends);
    ends != [0, 0]
}

/// How many leading channels jump about. A line is smooth for its height, so it does not count.
fn jagged(values: &[f32], noise: f32) -> usize {
    let mut bad = 0;
    for (index, v) in values.windows(3).enumerate() {
        if index > bad + if bad == 0 { 2 } else { 8 } {
            break;
        }
        let (bend, height) = ((v[0] - 2.0 * v[1] + v[2]).abs(), v[0].abs().max(v[1].abs()).max(v[2].abs()));
        let is_step = index < 8 && (v[0] - v[1]).abs() > 0.9 * height && v[0].abs() > 30.0 * noise;
        let is_zigzag = (v[1] - v[0]) * (v[2] - v[1]) < 0.0 && bend > 1.2 * height;
        if bend > 12.0 * noise && (is_zigzag || is_step) {
            bad = index + v.iter().rposition(|value| value.abs() > 5.0 * noise).unwrap_or(1) + 1;
        }
    }
    bad
}

/// How many leading channels lie in the band-pass's fall.
fn sunken(values: &[f32], noise: f32) -> usize {
    let is_sunken = values.first().is_some_and(|&value| value < -5.0 * noise);
    values.iter().position(|&value| value > -noise).filter(|_| is_sunken).unwrap_or(0)
}

/// The level that most channels share: lines above it and below it do not move it.
fn floor_k(temp_k: &[f32], noise_k: f64) -> f64 {
    let sample = temp_k.iter().step_by(temp_k.len() / SAMPLE + 1).filter(|temp| temp.is_finite());
    let mut sorted: Vec<f64> = sample.map(|&temp| temp as f64).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let spread = |quarter: &&[f64]| quarter[quarter.len() - 1] - quarter[0];
    let densest = sorted.windows(sorted.len() / 4 + 1).min_by(|a, b| spread(a).total_cmp(&spread(b)));
    let mut level = densest.map_or(f64::NAN, |quarter| quarter[quarter.len() / 2]);
    for _ in 0..8 {
        let near = |limit: f64| sorted.partition_point(|&temp| temp <= level + limit * noise_k);
        let near = &sorted[near(-2.0)..near(2.0)];
        level = if near.is_empty() { level } else { near.iter().sum::<f64>() / near.len() as f64 };
    }
    level
}

/// Subtracts the continuum if it is there, or if the user says that it is, and says whether it did.
pub fn subtract_continuum(window: &mut Window, is_present: Option<bool>) -> bool {
    let stated_k = Some(window.continuum_k).filter(|&stated_k| stated_k > 0.0);
    let found_k = subtract_level(&mut window.temp_k, is_present, stated_k);
    window.continuum_k = stated_k.or(found_k).unwrap_or(0.0).max(0.0);
    found_k.is_some()
}

/// Gives the level's mean. `stated_k` is what the user says has been subtracted already.
fn subtract_level(temp_k: &mut [f32], is_present: Option<bool>, stated_k: Option<f64>) -> Option<f64> {
    if is_present == Some(false) {
        return None;
    }
    let noise = noise_k(temp_k);
    if is_present.is_none() {
        // The pedestal of a crowded spectrum leaves some channels at zero. A continuum leaves none but absorption lines.
        let sample = temp_k.iter().step_by(temp_k.len() / SAMPLE + 1).filter(|temp| temp.is_finite());
        let share = |test: &dyn Fn(f64) -> bool| {
            sample.clone().filter(|&&temp| test(temp as f64)).count() as f64 / sample.clone().count() as f64
        };
        let is_beyond = |limit: f64| share(&|temp| temp / limit > 1.0) > 0.9;
        let is_off_zero = is_beyond(0.5 * noise) || is_beyond(-0.5 * noise);
        if !is_off_zero || !is_beyond(0.5 * floor_k(temp_k, noise)) || !is_noisy(temp_k) {
            return None;
        }
    }
    // A median of three follows any steady rise, and ignores one stretch that is full of lines.
    let size = temp_k.len().div_ceil((temp_k.len() / 256).clamp(1, 16)).max(1);
    let centre = |index: usize, chunk: &[f32]| (index * size) as f64 + 0.5 * chunk.len() as f64;
    let floors = temp_k.chunks(size).enumerate().map(|(index, chunk)| (centre(index, chunk), floor_k(chunk, noise)));
    let raw: Vec<(f64, f64)> = floors.filter(|knot| knot.1.is_finite()).collect();
    let mut knots: Vec<_> = raw.windows(3).map(|three| (three[1].0, median(three.iter().map(|knot| knot.1)))).collect();
    if knots.len() < 2 {
        knots = [0.0, 1.0].map(|at| (at, floor_k(temp_k, noise))).into();
    }
    let level = |channel: usize| {
        let upper = knots.partition_point(|knot| knot.0 < channel as f64).clamp(1, knots.len() - 1);
        let ((x0, y0), (x1, y1)) = (knots[upper - 1], knots[upper]);
        y0 + (y1 - y0) * (channel as f64 - x0) / (x1 - x0)
    };
    let mean_k = (0..temp_k.len()).map(level).sum::<f64>() / temp_k.len() as f64;
    let is_pedestal = is_present.is_none() && stated_k.is_some_and(|stated| mean_k.abs() < 0.5 * stated);
    if is_pedestal || !mean_k.is_finite() {
        return None;
    }
    temp_k.iter_mut().enumerate().for_each(|(channel, temp)| *temp -= level(channel) as f32);
    Some(mean_k)
}
