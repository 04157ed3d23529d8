//! The lines that catch the eye, found with no knowledge of the noise, the line width or the baseline.
//!
//! Each window is filtered with boxes of many widths, less their flanks. A line is kept at the width that shows it best,
//! so a flat or horned line is one line, at its centre.

use crate::cores;
use crate::physics::C_KMS;
use crate::survey::Window;
use crate::survey::noise::{of_bends, of_steps, quantile};

/// Noise seldom reaches this, even in a million channels.
const LEAST_SIGMAS: f32 = 4.5;
/// Not even a galaxy's lines are wider.
const WIDEST_KMS: f64 = 1500.0;
/// The noise is measured in runs of this many filtered values.
const RUN: usize = 500;
/// Ripples and weak lines raise the noise at a width by at most this. Beyond it, the window is full of bright lines.
const MOST_CONFUSION: f32 = 8.0;
/// Boxes are compared by their contrast times this power of their width. The best filter has ½; with less, a close
/// group of lines is not taken for one wide line.
const WIDTH_POWER: f32 = 0.35;
/// The most lines of each sign from one window.
const MOST_LINES: usize = 300;

#[derive(Clone, Copy, Debug)]
pub struct BrightLine {
    pub freq_mhz: f64,
    /// As observed, so never under a channel.
    pub fwhm_kms: f64,
    pub channel_kms: f64,
    /// Above its flanks; negative for a trough.
    pub height_k: f32,
    pub sigmas: f32,
    /// How far its lowest channel is under both zero and the usual level around it, if that is significant.
    pub depth_k: Option<f32>,
}

impl BrightLine {
    /// Whether it is too narrow to tell from a spike.
    pub fn is_unresolved(&self) -> bool {
        self.fwhm_kms < 1.3 * self.channel_kms
    }
}

/// The highest first.
pub fn find(windows: &[Window]) -> Vec<BrightLine> {
    let mut lines = cores::map(windows, in_window).concat();
    lines.sort_by(|a, b| b.height_k.abs().total_cmp(&a.height_k.abs()));
    lines
}

/// A box of channels that stands out from its flanks.
#[derive(Clone, Copy)]
struct Candidate {
    start: usize,
    width: usize,
    contrast_k: f32,
    flanks_k: f32,
    level_k: f32,
    sigmas: f32,
}

/// Running sums of the values that are not blank, and of their number.
struct Sums(Vec<(f64, u32)>);

impl Sums {
    fn new(values: &[f32]) -> Self {
        let running = values.iter().scan((0.0, 0), |(sum, count), &value| {
            (*sum, *count) = if value.is_nan() { (*sum, *count) } else { (*sum + f64::from(value), *count + 1) };
            Some((*sum, *count))
        });
        Self([(0.0, 0)].into_iter().chain(running).collect())
    }

    /// NaN unless at least half of the channels are there.
    #[inline]
    fn mean(&self, start: isize, width: usize) -> f32 {
        let [from, to] =
            [start, start + width as isize].map(|at| self.0[at.clamp(0, self.0.len() as isize - 1) as usize]);
        if 2 * (to.1 - from.1) as usize >= width { (to.0 - from.0) as f32 / (to.1 - from.1) as f32 } else { f32::NAN }
    }
}

fn in_window(window: &Window) -> Vec<BrightLine> {
    let (temp_k, sums) = (&window.temp_k, Sums::new(&window.temp_k));
    let channel_kms = C_KMS * window.step_mhz / window.freq_mhz(0.5 * temp_k.len() as f64);
    let least_k = 1e-5 * temp_k.iter().fold(1e-12, |most, k| k.abs().max(most));
    let count = (temp_k.len() / RUN).max(1);
    let run_of = |run: usize| &temp_k[run * temp_k.len() / count..(run + 1) * temp_k.len() / count];
    let most_k = (temp_k.len() < RUN).then(|| of_bends(temp_k)).flatten().unwrap_or(f32::MAX);
    let white_k: Vec<f32> =
        (0..count).map(|run| of_steps(run_of(run)).unwrap_or(0.0).min(most_k).max(least_k)).collect();
    let widths =
        std::iter::successors(Some(1usize), |&n| Some(if n.is_power_of_two() { n + n.div_ceil(2) } else { n * 4 / 3 }));
    let widths = widths.take_while(|&n| n == 1 || 2 * n <= temp_k.len() && n as f64 * channel_kms <= WIDEST_KMS);
    let white_at = |channel: usize| white_k[channel * count / temp_k.len()];
    let mut candidates = cores::map(widths, |width| candidates(&sums, width, white_at)).concat();
    let worth = |found: &Candidate| found.contrast_k.abs() * (found.width as f32).powf(WIDTH_POWER);
    candidates.sort_by_cached_key(|found| std::cmp::Reverse(worth(found).to_bits()));

    let mut kept: [Vec<Candidate>; 2] = Default::default();
    for found in candidates {
        let hides = |other: &Candidate| {
            let apart = (2 * found.start + found.width).abs_diff(2 * other.start + other.width);
            apart < found.width.max(other.width) + found.width.min(other.width) / 2 && other.width <= 24 * found.width
        };
        let alike = &mut kept[usize::from(found.contrast_k < 0.0)];
        if alike.len() < MOST_LINES && !alike.iter().any(hides) {
            alike.push(found);
        }
    }
    kept.iter().flatten().map(|found| measure(window, &sums, found)).collect()
}

fn candidates(sums: &Sums, width: usize, white_at: impl Fn(usize) -> f32) -> Vec<Candidate> {
    let (stride, channels) = ((width / 4).max(1), sums.0.len() - 1);
    let boxes =
        |place: usize| [-1, 0, 1].map(|side| sums.mean((place * stride) as isize + side * width as isize, width));
    // At the edge of a window, the one flank serves for both.
    let contrast = |[left, middle, right]: [f32; 3]| middle - 0.5 * (left.max(right) + left.min(right));
    let places = (channels + stride).saturating_sub(width) / stride;
    let contrasts_k: Vec<f32> = (0..places).map(|place| contrast(boxes(place))).collect();
    let (mut found, runs) = (Vec::new(), (places / RUN).max(1));
    for run in (0..runs).map(|run| run * places / runs..(run + 1) * places / runs).filter(|run| !run.is_empty()) {
        let sample = run.clone().step_by(run.len() / 150 + 1);
        let white_k = white_at(run.start.midpoint(run.end) * stride) * (1.5 / width as f32).sqrt();
        // A quarter of normal values are within 0.32 σ of zero.
        let spread_k = quantile(&mut sample.clone().map(|place| contrasts_k[place].abs()).collect(), 0.25);
        let noise_k = spread_k.map_or(white_k, |k| (k / 0.32).clamp(white_k, MOST_CONFUSION * white_k));
        let level_k = quantile(&mut sample.map(|place| boxes(place)[1]).collect(), 0.5).unwrap_or(0.0);
        for place in run.filter(|&place| contrasts_k[place].abs() > LEAST_SIGMAS * noise_k) {
            let (contrast_k, [left, middle, right]) = (contrasts_k[place], boxes(place));
            let falls_to = |k: f32| k.is_nan() || (middle - k) / contrast_k > 0.2;
            let is_higher = |other: usize| contrasts_k.get(other).is_some_and(|k| k / contrast_k > 1.0);
            // Neither a step nor the gap between two lines is a line.
            let fills_window = 4 * width > channels && !(left + right).is_nan();
            let is_line = falls_to(left)
                && falls_to(right)
                && (fills_window && contrast_k > 0.0 || (middle - level_k) / contrast_k > 0.3);
            if is_line && !is_higher(place.wrapping_sub(1)) && !is_higher(place + 1) {
                let (flanks_k, sigmas) = (middle - contrast_k, contrast_k.abs() / noise_k);
                found.push(Candidate { start: place * stride, width, contrast_k, flanks_k, level_k, sigmas });
            }
        }
    }
    found
}

/// The centre and the width are those of the outermost points at half of the line's height.
fn measure(window: &Window, sums: &Sums, found: &Candidate) -> BrightLine {
    let smoothing = (found.width / 8) | 1;
    let height = |at: isize| {
        let mean_k = sums.mean(at - smoothing as isize / 2, smoothing);
        ((mean_k - found.flanks_k) / found.contrast_k).max(0.0)
    };
    let inside = found.start as isize..(found.start + found.width) as isize;
    let half = 0.5 * inside.clone().map(height).fold(0.0, f32::max).min(1.6);
    let edge = |from: Option<isize>, way: isize| {
        let mut at = from.unwrap_or(inside.start);
        while height(at + way) >= half && (at - inside.start).abs() < 2 * found.width as isize {
            at += way;
        }
        at as f64
            + way as f64 * f64::from((height(at) - half) / (height(at) - height(at + way)).max(1e-9)).clamp(0.0, 1.0)
    };
    let mut high_enough = inside.clone().filter(|&at| height(at) >= half);
    let [low, high] = [edge(high_enough.clone().next(), -1), edge(high_enough.next_back(), 1)];
    let freq_mhz = window.freq_mhz(low.midpoint(high));
    let channel_kms = C_KMS * window.step_mhz / freq_mhz;
    let fwhm_kms = (high - low).max(1.0) * channel_kms;
    let depth_k = found.level_k.min(0.0)
        - inside.map(|at| sums.mean(at - smoothing as isize / 2, smoothing)).fold(f32::MAX, f32::min);
    let is_deep = found.contrast_k < 0.0 && depth_k > LEAST_SIGMAS * found.contrast_k.abs() / found.sigmas;
    let (height_k, sigmas, depth_k) = (found.contrast_k, found.sigmas, is_deep.then_some(depth_k));
    BrightLine { freq_mhz, fwhm_kms, channel_kms, height_k, sigmas, depth_k }
}
