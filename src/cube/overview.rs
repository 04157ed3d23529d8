//! A first look at every pixel: where the lines are strongest, and where the spectrum differs from there.

use super::feed::{Feed, Portion};
use crate::executor::{Scene, Task};
use crate::forward::ForwardModel;
use crate::survey::band::Band;
use crate::survey::cube::Access;
use crate::survey::noise::quantile;
use crate::survey::{Survey, Window};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A channel holds a line if it is this many times the noise, in two neighbouring channels and pixels.
const LINE_SIGMAS: f32 = 4.0;
/// A line is new if it is this many times as bright somewhere as at the reference pixel.
const NOVELTY: f32 = 3.0;
const MOST_POSITIONS: usize = 32;
/// The level and the noise of a window are taken from about this many channels.
const SAMPLE: usize = 128;

pub struct Overview {
    /// The pixel with the strongest lines, or the one that the user named.
    pub reference: [usize; 2],
    /// Places with lines that the reference pixel lacks, those with the most first.
    pub positions: Vec<Position>,
}

pub struct Position {
    pub pixel: [usize; 2],
    /// The channels of those lines.
    pub novel_mhz: Vec<f64>,
}

/// Looks at a strip of the map.
#[derive(Serialize, Deserialize)]
pub struct OverviewTask {
    portion: Portion,
    /// Whether a real line shows in neighbouring pixels too.
    is_oversampled: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Extremes {
    strongest: Option<(f32, [usize; 2])>,
    /// By channel, and by whether it is a trough: the greatest significance of a line, and its pixel.
    lines: BTreeMap<(usize, bool), (f32, [usize; 2])>,
}

/// The greatest significance so far, and its pixel.
type Peak = (f32, Option<[usize; 2]>);

/// All of a pixel's windows end to end.
struct Heights {
    /// From the window's level. Zero where it is blank.
    raw_k: Vec<f32>,
    /// The median of each three channels, which takes out spikes.
    steady_k: Vec<f32>,
    noise_k: Vec<f32>,
}

impl Overview {
    /// With `is_brief`, only the reference pixel is wanted.
    pub fn new(feed: &mut Feed, is_brief: bool) -> Result<Self> {
        if let Some(reference) = feed.cubes.stated_pixel().filter(|_| is_brief) {
            return Ok(Self { reference, positions: Vec::new() });
        }
        feed.executor.announce("looking for lines");
        let scene = Scene::new(&Arc::new(ForwardModel::new(Band::default(), &[], 0.0)), feed.cubes.access());
        let (mut all, beam_pixels) = (Extremes::default(), feed.cubes.pixels_per_beam());
        let task = |portion| OverviewTask { portion, is_oversampled: beam_pixels >= 2.0 };
        feed.each(&scene, &feed.strips(), task, |_, _, strip: Extremes| {
            all.strongest = greater(all.strongest, strip.strongest);
            for (channel, line) in strip.lines {
                all.lines
                    .entry(channel)
                    .and_modify(|most| *most = if line.0 > most.0 { line } else { *most })
                    .or_insert(line);
            }
            Ok(())
        })?;
        let strongest = all.strongest.context("every pixel is blank or outside the mask")?.1;
        let reference = feed.cubes.stated_pixel().unwrap_or(strongest);
        let spectrum = feed.cubes.read(&reference.map(|at| at..at + 1))?.remove(0);
        let positions = spectrum.map(|spectrum| all.positions(&spectrum, beam_pixels.max(1.0))).unwrap_or_default();
        Ok(Self { reference, positions })
    }
}

fn greater<T>(a: Option<(f32, T)>, b: Option<(f32, T)>) -> Option<(f32, T)> {
    a.into_iter().chain(b).reduce(|a, b| if b.0 > a.0 { b } else { a })
}

impl Extremes {
    /// Gathers the lines that the reference lacks at the pixels where they peak, a beam apart or more.
    fn positions(self, reference: &Survey, beam_pixels: f64) -> Vec<Position> {
        let Heights { steady_k, noise_k, .. } = Heights::new(reference);
        let channels =
            |window: &Window| (0..window.temp_k.len()).map(|at| window.freq_mhz(at as f64)).collect::<Vec<_>>();
        let freq_mhz: Vec<f64> = reference.windows.iter().flat_map(channels).collect();
        let is_novel = |&((channel, is_trough), (sigmas, _)): &((usize, bool), (f32, [usize; 2]))| {
            let there = steady_k[channel] / noise_k[channel];
            sigmas > NOVELTY * if is_trough { -there } else { there }
        };
        let mut novel: Vec<_> = self.lines.into_iter().filter(is_novel).collect();
        novel.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
        let mut positions: Vec<Position> = Vec::new();
        for ((channel, _), (_, pixel)) in novel {
            let is_near = |other: &&mut Position| {
                let [x, y] = [0, 1].map(|axis| other.pixel[axis].abs_diff(pixel[axis]) as f64);
                x.hypot(y) <= beam_pixels
            };
            match positions.iter_mut().find(is_near) {
                Some(near) => near.novel_mhz.push(freq_mhz[channel]),
                None => positions.push(Position { pixel, novel_mhz: vec![freq_mhz[channel]] }),
            }
        }
        positions.sort_by_key(|position| Reverse(position.novel_mhz.len()));
        positions.truncate(MOST_POSITIONS);
        positions
    }
}

impl Heights {
    fn new(survey: &Survey) -> Self {
        let (mut raw_k, mut noise_k) = (Vec::new(), Vec::new());
        for Window { temp_k, .. } in &survey.windows {
            let stride = temp_k.len() / SAMPLE + 1;
            let level_k = quantile(&mut temp_k.iter().copied().step_by(stride).collect(), 0.5).unwrap_or(0.0);
            let steps_k = temp_k.windows(4).step_by(stride).map(|four| (four[3] - four[0]).abs());
            // The median of the difference of two normal values is 0.954 σ.
            let rms_k = quantile(&mut steps_k.collect(), 0.5).map_or(1.0, |step_k| step_k / 0.954);
            raw_k.extend(temp_k.iter().map(|&k| if k.is_nan() { 0.0 } else { k - level_k }));
            noise_k.resize(raw_k.len(), rms_k.max(1e-9));
        }
        let mut steady_k = vec![0.0; raw_k.len()];
        for (steady_k, three) in steady_k[1..].iter_mut().zip(raw_k.windows(3)) {
            *steady_k = median(three[0], three[1], three[2]);
        }
        Self { raw_k, steady_k, noise_k }
    }
}

#[inline(always)]
fn median(a: f32, b: f32, c: f32) -> f32 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    let capped = if c < high { c } else { high };
    if capped > low { capped } else { low }
}

impl Task for OverviewTask {
    const NAME: &'static str = "overview";
    type Background = Access;
    type Output = Option<Extremes>;

    fn step(&mut self, _: &ForwardModel, access: &Access) -> Option<Self::Output> {
        Some(self.portion.spectra(access).map(|spectra| self.extremes(&spectra)))
    }

    fn weight(&self, _: &ForwardModel) -> u64 {
        self.portion.pixels()
    }
}

impl OverviewTask {
    fn extremes(&self, spectra: &[Option<Survey>]) -> Extremes {
        let [x, y] = &self.portion.patch;
        let (mut strongest, mut lines) = (None, Vec::new());
        for (y, row) in y.clone().zip(spectra.chunks(x.len())) {
            let row: Vec<Option<Heights>> = row.iter().map(|spectrum| spectrum.as_ref().map(Heights::new)).collect();
            for (at, own) in row.iter().enumerate().filter_map(|(at, own)| Some((at, own.as_ref()?))) {
                let beside =
                    [at.wrapping_sub(1), at + 1].map(|at| row.get(at)?.as_ref().filter(|_| self.is_oversampled));
                let (left, right) = (beside[0].or(beside[1]).unwrap_or(own), beside[1].or(beside[0]).unwrap_or(own));
                let (pixel, mut shared, mut stray) = ([x.start + at, y], 0.0, 0.0);
                lines.resize(own.raw_k.len(), [(LINE_SIGMAS, None); 2]);
                for (channel, (&raw_k, &noise_k)) in own.raw_k.iter().zip(&own.noise_k).enumerate() {
                    if raw_k.abs() < 3.0 * noise_k {
                        continue;
                    }
                    // As much of it as a neighbouring channel and a neighbouring pixel bear out.
                    let beside_k = [left, right].map(|other| other.steady_k[channel] * raw_k.signum());
                    let height_k = (own.steady_k[channel] * raw_k.signum()).min(beside_k[0].max(beside_k[1])).max(0.0);
                    shared += (height_k - 2.0 * noise_k).max(0.0).powi(2);
                    stray += (raw_k.abs() - height_k).powi(2);
                    let most = &mut lines[channel][usize::from(raw_k < 0.0)];
                    if height_k > most.0 * noise_k {
                        *most = (height_k / noise_k, Some(pixel));
                    }
                }
                // A pixel on a source is still a poor reference if much of what it shows is its own.
                strongest = greater(strongest, Some((shared * (shared / (shared + stray + f32::MIN_POSITIVE)), pixel)));
            }
        }
        let of_channel = |(channel, both): (usize, [Peak; 2])| {
            (0..2).filter_map(move |side| Some(((channel, side == 1), (both[side].0, both[side].1?))))
        };
        Extremes { strongest, lines: lines.into_iter().enumerate().flat_map(of_channel).collect() }
    }
}
