//! Blanks what is not sky, and takes out a continuum, standing waves and steps.

mod continuum;
mod floor;
mod ripple;
mod spikes;
mod steps;
#[cfg(test)]
mod tests;

pub use continuum::subtract_continuum;

use super::Window;
use super::trace::median;
use crate::cores;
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

/// How many leading channels lie in the band-pass's fall. That only rises inward, so a trough on the way is a line.
fn sunken(values: &[f32], noise: f32) -> usize {
    let is_sunken = values.first().is_some_and(|&value| value < -5.0 * noise);
    let count = values.iter().position(|&value| value > -noise).filter(|_| is_sunken).unwrap_or(0);
    let mut highest = 0;
    for (at, &value) in values[..count].iter().enumerate() {
        if value < values[highest] - 7.0 * noise {
            return highest;
        }
        highest = if value > values[highest] { at } else { highest };
    }
    count
}

/// A sentence, and the names of the windows that it is about.
pub(super) type Remark = (String, Vec<String>);

/// Takes out standing waves and steps.
pub(super) fn flatten_baselines(windows: &mut [&mut Window]) -> Vec<Remark> {
    let waves = cores::map(windows.iter_mut(), |window| ripple::remove(&mut window.temp_k));
    let in_mhz = |(waves, window): (&Vec<ripple::Wave>, &&mut Window)| {
        waves.iter().map(|wave| (wave.amplitude_k, wave.period_channels * window.step_mhz)).collect::<Vec<_>>()
    };
    let highest = waves.iter().zip(&*windows).flat_map(in_mhz).max_by(|a, b| a.0.total_cmp(&b.0));
    let rippled = highest.map(|(amplitude_k, period_mhz)| {
        let size = format!("up to {amplitude_k:.1e} K high, with a period of {period_mhz:.2} MHz");
        (format!("a standing wave {size}, was subtracted (see repair)"), names(windows, &waves))
    });
    let steps = steps::remove(windows);
    rippled.into_iter().chain(located("steps in the baseline were levelled", windows, &steps)).collect()
}

pub(super) fn blank_spikes(windows: &mut [&mut Window]) -> Option<Remark> {
    let spikes = spikes::blank(windows);
    located("spikes one channel wide were blanked", windows, &spikes)
}

/// The windows in which something was found.
fn names<T>(windows: &[&mut Window], found: &[Vec<T>]) -> Vec<String> {
    windows.iter().zip(found).filter(|(_, found)| !found.is_empty()).map(|(window, _)| window.name.clone()).collect()
}

/// Says what was done to some channels of each window, and where the first few are.
fn located(done: &str, windows: &[&mut Window], channels: &[Vec<usize>]) -> Option<Remark> {
    let each = windows.iter().zip(channels);
    let mut places = each.flat_map(|(window, channels)| channels.iter().map(|&at| window.freq_mhz(at as f64)));
    let shown: Vec<String> = places.by_ref().take(3).map(|mhz| format!("{mhz:.2}")).collect();
    let more = Some(places.count()).filter(|&more| more > 0).map(|more| format!(" and {more} more places"));
    let sentence = format!("{done} at {} MHz{} (see repair)", shown.join(", "), more.unwrap_or_default());
    (!shown.is_empty()).then(|| (sentence, names(windows, channels)))
}
