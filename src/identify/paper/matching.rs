//! The peak-matching loss of the paper's section 2.4, and the chi-square loss to compare it with.

use crate::forward::Workspace;
use crate::peaks::{self, Peak};
use crate::simd::{LEVEL, Lanes, dispatch, load};
use crate::survey::band::{BLOCK, Band, Segment};
use fearless_simd::{f32x4, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

/// Heights and prominences must reach this many times the noise.
const THRESHOLD_SIGMAS: f32 = 4.0;
/// R in Equation 4.
const DEPTH: f32 = 0.25;
/// A model's peak has reached its base when it has fallen to this share of its height.
const BASE_SHARE: f32 = 2e-3;

/// Two fractional channels of the band.
pub type Span = [f64; 2];

/// The data, and its peaks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observed {
    /// With no negative or blank channels, less any model that has been subtracted.
    data_k: Vec<f32>,
    /// P. Infinite in blank channels.
    threshold_k: Vec<f32>,
    /// Each channel's part in the mean of the windows' means (Equation 3).
    weights: Vec<f32>,
    spans: Vec<Span>,
    /// For each channel, the first span that does not end before it.
    first_spans: Vec<u32>,
}

/// Buffers that the loss reuses.
#[derive(Default)]
pub struct Room {
    tops: Vec<u32>,
    peaks: Vec<Peak>,
    spans: Vec<Span>,
    nexts: Vec<usize>,
}

/// A model's peak where it meets an observed one, or all of it if it meets none.
#[derive(Clone, Copy, Debug)]
pub struct Match {
    pub span: Span,
    pub is_true: bool,
    /// Its term in Equation 2.
    pub loss_k: f32,
    /// Equation 18 or 21, before it is shared among the molecules.
    pub score: f32,
}

impl Observed {
    /// Peaks that hold one of the `ignored` fractional channels, which ascend, take no part.
    pub fn new(band: &Band, ignored: &[f64]) -> Self {
        let data_k: Vec<f32> = band.data_k.iter().map(|&k| k.max(0.0)).collect();
        let threshold =
            |(k, noise_k): (&f32, &f32)| if k.is_nan() { f32::INFINITY } else { THRESHOLD_SIGMAS * noise_k };
        let threshold_k: Vec<f32> = band.data_k.iter().zip(&band.noise_k).map(threshold).collect();
        let (mut weights, mut spans) = (vec![0.0; data_k.len()], Vec::new());
        for segment in &band.segments {
            let valid = || segment.channels().filter(|&channel| !band.data_k[channel].is_nan());
            let weight = 1.0 / (valid().count() * band.segments.len()) as f32;
            valid().for_each(|channel| weights[channel] = weight);
            spans.extend(spans_in(&data_k, &threshold_k, segment));
        }
        spans.retain(|&[left, right]| ignored.get(ignored.partition_point(|&c| c < left)).is_none_or(|&c| c > right));
        let first_span = |channel| spans.partition_point(|span| span[1] < channel as f64) as u32;
        Self { first_spans: (0..data_k.len()).map(first_span).collect(), data_k, threshold_k, weights, spans }
    }

    /// The data less a model. Its peaks stay those of the data.
    pub fn less(&self, model_k: &[f32]) -> Self {
        Self { data_k: self.data_k.iter().zip(model_k).map(|(data, model)| data - model).collect(), ..self.clone() }
    }

    /// The peaks of a model spectrum.
    pub fn spans_of(&self, band: &Band, model_k: &[f32]) -> Vec<Span> {
        band.segments.iter().flat_map(|segment| spans_in(model_k, &self.threshold_k, segment)).collect()
    }

    /// All of a model spectrum's peaks, against the data's.
    pub fn matches(&self, band: &Band, model_k: &[f32]) -> Vec<Match> {
        let mut matches = Vec::new();
        for span in self.spans_of(band, model_k) {
            let (segment, next) = (band.segment_of(span[0] as usize), self.next_span(span));
            dispatch!(*LEVEL, simd => self.compare(simd, segment, model_k, span, next, |found| matches.push(found)));
        }
        matches
    }

    /// Equation 2, less its value with no model.
    pub fn peak_loss_k(&self, band: &Band, workspace: &Workspace, room: &mut Room) -> f64 {
        dispatch!(*LEVEL, simd => self.peak_loss_in(simd, band, workspace.values_k(), workspace.blocks(), room))
    }

    #[inline(always)]
    fn peak_loss_in<S: Simd>(
        &self,
        simd: S,
        band: &Band,
        model_k: &[f32],
        mut blocks: &[usize],
        Room { tops, peaks, spans, nexts }: &mut Room,
    ) -> f64 {
        let (mut errors_k, mut loss_k) = (f32x16::splat(simd, 0.0), 0.0);
        while let Some(&first) = blocks.first() {
            let segment = band.segment_of(first * BLOCK);
            let here = blocks.split_off(..blocks.partition_point(|&block| block < segment.blocks().end));
            let window_k = &model_k[segment.channels()];
            let (here, mut count) = (here.unwrap_or_default(), 0);
            tops.resize(tops.len().max((here.len() + 1) * BLOCK), 0);
            for start in here.iter().map(|block| block * BLOCK) {
                let (ours_k, data_k) = (load(simd, model_k, start), load(simd, &self.data_k, start));
                errors_k = ((data_k - ours_k).abs() - data_k.abs()).mul_add(load(simd, &self.weights, start), errors_k);
                let before_k =
                    if start > 0 { load(simd, model_k, start - 1) } else { ours_k.shift_elements_right::<1>(0.0) };
                let rises = ours_k.simd_gt(before_k).to_bitmask();
                let rises_next =
                    model_k.get(start + BLOCK).is_some_and(|&after_k| after_k > model_k[start + BLOCK - 1]);
                let is_high = ours_k.simd_ge(load(simd, &self.threshold_k, start)).to_bitmask();
                let is_top = is_high & rises & !((rises | u64::from(rises_next) << BLOCK) >> 1);
                count += list_bits(is_top, (start - segment.start) as u32, &mut tops[count..]);
            }
            let least_k = |top: usize| self.threshold_k[segment.start + top];
            peaks::among(simd, window_k, &tops[..count], least_k, DEPTH, |top_k| BASE_SHARE * top_k, peaks);
            spans.clear();
            peaks.iter().for_each(|peak| merge(spans, peak, segment));
            nexts.clear();
            nexts.extend(spans.iter().map(|&span| self.next_span(span)));
            for (&span, &next) in spans.iter().zip(&*nexts) {
                self.compare(simd, segment, model_k, span, next, |found| loss_k += f64::from(found.loss_k));
            }
        }
        loss_k + f64::from(errors_k.reduce_sum())
    }

    /// Σ ((data - model) / noise)², less its value with no model.
    pub fn chi_square(&self, workspace: &Workspace) -> f64 {
        let mut sums = Lanes::default();
        dispatch!(*LEVEL, simd => for start in workspace.blocks().iter().map(|block| block * BLOCK) {
            let per_k = f32x16::splat(simd, THRESHOLD_SIGMAS) / load(simd, &self.threshold_k, start);
            let (model, data) = (load(simd, workspace.values_k(), start) * per_k, load(simd, &self.data_k, start) * per_k);
            sums.add(model, model - data * 2.0);
        });
        sums.sum()
    }

    /// The first of the data's peaks that ends after one of the model's starts.
    #[inline(always)]
    fn next_span(&self, ours: Span) -> usize {
        let is_passed = |theirs: &Span| theirs[1] <= ours[0];
        let mut next = self.first_spans[ours[0] as u32 as usize] as usize;
        next += usize::from(self.spans.get(next).is_some_and(is_passed));
        next + self.spans[next..].iter().take_while(|theirs| is_passed(theirs)).count()
    }

    /// Equations 5 to 15, 18 and 21 for one of the model's peaks, given its [`Self::next_span`].
    #[inline(always)]
    fn compare<S: Simd>(
        &self,
        simd: S,
        segment: &Segment,
        model_k: &[f32],
        ours: Span,
        next: usize,
        mut tell: impl FnMut(Match),
    ) {
        let mut is_true = false;
        for theirs in self.spans[next..].iter().take_while(|theirs| theirs[0] < ours[1]) {
            is_true = true;
            let span = [ours[0].max(theirs[0]), ours[1].min(theirs[1])];
            let [error_k, data_k, model_k] = means(
                simd,
                span,
                &self.data_k,
                model_k,
                #[inline(always)]
                |d, m| [(d - m).abs(), d, m],
            );
            let dice = (2.0 * (span[1] - span[0]) / (ours[1] - ours[0] + theirs[1] - theirs[0])) as f32;
            let cap_k = if model_k < data_k { 0.0 } else { f32::INFINITY };
            let score = (1.0 - error_k / data_k).max(0.0);
            tell(Match { span, is_true, loss_k: (error_k - dice * data_k).min(cap_k), score });
        }
        if !is_true {
            let centre = 0.5 * (ours[0] + ours[1]);
            let threshold_k = self.threshold_k[(centre + 0.5) as usize];
            let [over_data_k, over_threshold_k, model_k] = means(
                simd,
                ours,
                &self.data_k,
                model_k,
                #[inline(always)]
                |d, m| [(m - d).max(0.0), (m - threshold_k).max(0.0), m],
            );
            let error_k = over_data_k.min(over_threshold_k);
            let loss_k = error_k * self.remoteness(segment, centre, next);
            tell(Match { span: ours, is_true, loss_k, score: -error_k / model_k });
        }
    }

    /// W of Equation 14, at a channel that lies just before the span `next`.
    #[inline(always)]
    fn remoteness(&self, segment: &Segment, channel: f64, next: usize) -> f32 {
        let [first, last] = [segment.start, segment.start + segment.len - 1].map(|edge| edge as f64);
        let centre = |index: usize| self.spans.get(index).map(|span| 0.5 * (span[0] + span[1]));
        let remoteness =
            match (centre(next.wrapping_sub(1)).filter(|&c| c >= first), centre(next).filter(|&c| c <= last)) {
                (Some(left), Some(right)) => 2.0 * (channel - left).min(right - channel) / (right - left),
                (Some(left), None) => (channel - left) / (last - left),
                (None, Some(right)) => (right - channel) / (right - first),
                (None, None) => 1.0,
            };
        remoteness as f32
    }
}

impl Match {
    /// The mean of a spectrum across it (Equation 20).
    pub fn mean_k(&self, values_k: &[f32]) -> f32 {
        dispatch!(*LEVEL, simd => means(simd, self.span, values_k, values_k, |value, _| [value])[0])
    }
}

/// Writes the places of a block's set bits, counted from `first`, and gives their number.
#[inline(always)]
fn list_bits(mut bits: u64, first: u32, places: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    // Few blocks have more than four, so writing that many spares a branch that is hard to predict.
    for four in places.as_chunks_mut::<4>().0 {
        for place in four {
            (*place, bits) = (first + bits.trailing_zeros(), bits & bits.wrapping_sub(1));
        }
        if bits == 0 {
            break;
        }
    }
    count
}

fn spans_in(values_k: &[f32], threshold_k: &[f32], segment: &Segment) -> Vec<Span> {
    let mut spans = Vec::new();
    for peak in peaks::find(&values_k[segment.channels()], |index| threshold_k[segment.start + index], DEPTH) {
        merge(&mut spans, &peak, segment);
    }
    spans
}

/// Adds a peak's span to those before it, joining any that overlap.
#[inline(always)]
fn merge(spans: &mut Vec<Span>, peak: &Peak, segment: &Segment) {
    let mut span = peak.span.map(|index| index + segment.start as f64);
    while let Some(last) = spans.pop_if(|last| last[1] >= span[0]) {
        span = [last[0].min(span[0]), last[1].max(span[1])];
    }
    spans.push(span);
}

/// The means of some functions of the data and the model over a span, by the trapezoidal rule.
#[inline(always)]
fn means<S: Simd, const N: usize>(
    simd: S,
    span: Span,
    data_k: &[f32],
    model_k: &[f32],
    of: impl Fn(f32x4<S>, f32x4<S>) -> [f32x4<S>; N],
) -> [f32; N] {
    let mut first = span[0] as u32 as usize;
    let [left, right] = span.map(|end| (end - first as f64) as f32);
    let (mut sums, mut steps) = ([f32x4::splat(simd, 0.0); N], f32x4::load_array(simd, [0.0, 1.0, 2.0, 3.0]));
    // Four steps between channels are summed at a time, with no weight outside the span. Few spans need more.
    loop {
        let (from, to) = ((-steps + left).max(0.0).min(1.0), (-steps + right).max(0.0).min(1.0));
        let (data_k, model_k) = (between(data_k, first, [from, to]), between(model_k, first, [from, to]));
        for ((sum, start), end) in sums.iter_mut().zip(of(data_k[0], model_k[0])).zip(of(data_k[1], model_k[1])) {
            *sum = (start + end).mul_add(to - from, *sum);
        }
        (first, steps) = (first + 4, steps + 4.0);
        if steps[0] >= right {
            let scale = 0.5 / (right - left).max(f32::MIN_POSITIVE);
            return std::array::from_fn(
                #[inline(always)]
                |which| sums[which].reduce_sum() * scale,
            );
        }
    }
}

/// At shares of the way from each of four channels to the next.
#[inline(always)]
fn between<S: Simd>(values_k: &[f32], first: usize, [from, to]: [f32x4<S>; 2]) -> [f32x4<S>; 2] {
    let padded = || std::array::from_fn(|at| values_k.get(first + at).copied().unwrap_or(0.0));
    let five_k: [f32; 5] = values_k[first..].first_chunk().copied().unwrap_or_else(padded);
    let (here_k, next_k) = (f32x4::from_slice(from.simd, &five_k[..4]), f32x4::from_slice(from.simd, &five_k[1..]));
    [(next_k - here_k).mul_add(from, here_k), (next_k - here_k).mul_add(to, here_k)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::survey::{Beam, Survey, Window};

    /// Each line is a centre and a standard deviation in channels, and a height in K.
    #[derive(Deserialize)]
    struct Case {
        channels: usize,
        noise_k: f32,
        observed: Vec<Vec<[f32; 3]>>,
        model: Vec<Vec<[f32; 3]>>,
        loss_k: f64,
    }

    fn band_of(case: &Case, windows: &[Vec<[f32; 3]>]) -> Band {
        let window = |(index, lines): (usize, &Vec<[f32; 3]>)| {
            let at =
                |x: f32| lines.iter().map(|[centre, sigma, k]| k * (-0.5 * ((x - centre) / sigma).powi(2)).exp()).sum();
            Window {
                name: String::new(),
                first_mhz: 1e5 + 1e4 * index as f64,
                step_mhz: 0.1,
                temp_k: (0..case.channels).map(|channel| at(channel as f32)).collect(),
                beam: Beam::Dish { diameter_m: 30.0 },
                noise_k: None,
                continuum_k: 0.0,
            }
        };
        let survey = Survey { windows: windows.iter().enumerate().map(window).collect(), ..Survey::default() };
        let mut band = Band::new(&survey, |_| 1);
        band.noise_k.fill(case.noise_k);
        band
    }

    #[test]
    fn the_loss_agrees_with_the_original_tool() {
        let cases: Vec<Case> = serde_json::from_str(include_str!("../../../tests/vectors/loss.json")).unwrap();
        for case in cases {
            let band = band_of(&case, &case.observed);
            let model_k: Vec<f32> = band_of(&case, &case.model).data_k.iter().map(|k| k.max(0.0)).collect();
            let observed = Observed::new(&band, &[]);
            let constant_k: f32 = observed.data_k.iter().zip(&observed.weights).map(|(k, weight)| k * weight).sum();
            let blocks: Vec<usize> = (0..band.channels() / BLOCK).collect();
            let change_k =
                dispatch!(*LEVEL, simd => observed.peak_loss_in(simd, &band, &model_k, &blocks, &mut Room::default()));
            let loss_k = f64::from(constant_k) + change_k;
            let size_k: f32 = observed.matches(&band, &model_k).iter().map(|found| found.loss_k.abs()).sum();
            assert!((loss_k - case.loss_k).abs() < 0.02 * f64::from(size_k), "{loss_k} and {}", case.loss_k);
        }
    }
}
