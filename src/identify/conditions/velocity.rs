//! Whether there is a source, of what kind and at what velocity, from where its brightest lines fall.
//!
//! If there is none, a bright line is as likely to be at one frequency as at another. If there is one, it is most
//! likely to be where the catalogue has a line that is expected to be about as bright. The ratio of the two
//! likelihoods, averaged over velocity, is a Bayes factor: chance takes it over B no more than once in B times.
//!
//! Velocities are held as `shift` = ln(rest frequency / observed frequency), which moves all lines alike.

use super::bright_lines::BrightLine;
use crate::catalog::chemistry::{Chemistry, Kind};
use crate::catalog::{Entry, Kin, kinship};
use crate::cores;
use crate::forward::line_opacity;
use crate::physics::{C_KMS, CMB_K, radiation_k};
use crate::source::Component;
use crate::survey::Window;
use crate::survey::noise::quantile;
use std::ops::Range;

/// Observed lines are matched with expected ones of about the same rank in brightness, in groups that end at these ranks.
const RANKS: [usize; 6] = [1, 2, 4, 8, 16, 32];
/// The share of the bright lines that the priors do not expect at the source's velocity, and how likely each share is.
const ASTRAY: [(f64, f64); 3] = [(0.1, 0.55), (0.35, 0.35), (0.75, 0.1)];
/// A line's chance to be seen falls as this power of its expected brightness, which is uncertain by a factor of ten.
const BRIGHTNESS_POWER: f64 = 1.1;
/// Less likely entries are left out.
const LEAST_PROBABILITY: f64 = 0.04;
/// The scale of a line's distance from the source's velocity, as a share of its width.
const SCATTER_FWHM: f64 = 0.2;
/// This share of sources can be anywhere in the range that is searched.
const ANYWHERE: f64 = 0.1;
const MOST_STEPS: f64 = 5e5;
const MOST_STAGES: f64 = 200.0;

/// Where a source is sought.
#[derive(Clone, Copy)]
pub struct Prior {
    pub range_kms: [f64; 2],
    /// Half of all sources are within the second velocity of the first. Without it, the kind of source decides.
    pub stated_kms: Option<[f64; 2]>,
}

/// The best velocity for one kind of source.
#[derive(Clone)]
pub struct Match {
    pub velocity_kms: f64,
    /// Of the Bayes factor, over all velocities.
    pub ln_factor: f64,
    /// The bright lines that fall on expected ones.
    pub lines: Vec<BrightLine>,
    /// Their share of those that were tried.
    pub matched_share: f64,
}

/// The catalogue's lines that one kind of source may show, in ascending order of frequency.
pub struct Expected<'a> {
    kind: &'a Kind,
    ln_rest_mhz: Vec<f64>,
    entries: Vec<usize>,
    probabilities: Vec<f32>,
    /// In km/s.
    uncertainties_kms: Vec<f32>,
    /// For each of the kind's temperatures, to [`BRIGHTNESS_POWER`].
    brightness: Vec<Vec<f32>>,
}

/// For one temperature and one group of ranks: the brightness that is expected there, and the sum of all lines' weights.
type Level = (f32, f32);

/// Evenly spaced shifts, in stages over each of which about the same lines are in the band.
struct Grid {
    first: f64,
    step: f64,
    len: usize,
    stage_len: usize,
    /// For each stage and temperature.
    levels: Vec<Vec<[Level; RANKS.len()]>>,
    /// The width of all windows together.
    band: f64,
}

pub fn kinships(entries: &[Entry]) -> Vec<Kin> {
    cores::map_batched(entries, 40, |entry| kinship(entry.formula()))
}

impl<'a> Expected<'a> {
    pub fn new(chemistry: &Chemistry, kind: &'a Kind, entries: &[Entry], kins: &[Kin], absorbs: bool) -> Self {
        let of_entry = |(index, (entry, kin)): (usize, (&Entry, &Kin))| {
            let presence = chemistry.presence(kind, &kin.family);
            let expected = chemistry.expectation(Some(kind), kin, entry.is_ground_state());
            let probability = presence.probability * expected.probability;
            let lines = entry.lines.iter().filter(|_| entry.is_molecule() && probability >= LEAST_PROBABILITY);
            // Main isotopologues saturate, so rare ones are less faint beside them than their ratios say.
            let gas = |t_ex_k| {
                Component::from_values(
                    [1.0, t_ex_k, 1e22 * presence.usual.at(t_ex_k) * expected.ratio.powf(0.85), 1.0, 0.0],
                    false,
                )
            };
            let gases: Vec<Component> = kind.temps_k.iter().map(|&t_ex_k| gas(t_ex_k)).collect();
            let each = lines.map(|line| {
                let contrast_k = |gas: &Component| {
                    (radiation_k(line.rest_mhz, gas.t_ex_k) - radiation_k(line.rest_mhz, CMB_K)).abs()
                };
                let brightness = |gas| line_opacity(entry, line, gas) * if absorbs { 1.0 } else { contrast_k(gas) };
                let brightness: Vec<f32> =
                    gases.iter().map(|gas| brightness(gas).powf(BRIGHTNESS_POWER).max(1e-25) as f32).collect();
                (line.rest_mhz, probability as f32, line.uncertainty_kms() as f32, brightness, index)
            });
            each.collect::<Vec<_>>()
        };
        let mut lines: Vec<_> =
            cores::map(entries.iter().zip(kins).enumerate(), of_entry).into_iter().flatten().collect();
        lines.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        Self {
            kind,
            ln_rest_mhz: lines.iter().map(|line| line.0.ln()).collect(),
            entries: lines.iter().map(|line| line.4).collect(),
            probabilities: lines.iter().map(|line| line.1).collect(),
            uncertainties_kms: lines.iter().map(|line| line.2).collect(),
            brightness: (0..kind.temps_k.len()).map(|at| lines.iter().map(|line| line.3[at]).collect()).collect(),
        }
    }

    /// `lines` have one sign, and the highest comes first.
    pub fn scan(&self, windows: &[Window], lines: &[BrightLine], prior: Prior) -> Match {
        let lines = &lines[..lines.len().min(RANKS[RANKS.len() - 1])];
        let grid = self.grid(windows, lines, prior.range_kms);
        let mut products: Vec<[f64; ASTRAY.len()]> = vec![ASTRAY.map(|(_, probability)| probability); grid.len];
        for (rank, line) in lines.iter().enumerate() {
            for (product, ratio) in products.iter_mut().zip(self.ratios(&grid, 0..grid.len, rank, line)) {
                *product =
                    std::array::from_fn(|at| product[at] * (ASTRAY[at].0 + (1.0 - ASTRAY[at].0) * f64::from(ratio)));
            }
        }
        let [centre_kms, scale_kms] = prior.stated_kms.unwrap_or([0.0, self.kind.velocity_kms]);
        let velocity_kms = |at: usize| -C_KMS * (-grid.shift(at)).exp_m1();
        let cauchy: Vec<f64> =
            (0..grid.len).map(|at| 1.0 / (1.0 + ((velocity_kms(at) - centre_kms) / scale_kms).powi(2))).collect();
        let total: f64 = cauchy.iter().sum();
        let weigh = |(product, cauchy): (&[f64; 3], &f64)| {
            product.iter().sum::<f64>() * ((1.0 - ANYWHERE) * cauchy / total + ANYWHERE / grid.len as f64)
        };
        let posterior: Vec<f64> = products.iter().zip(&cauchy).map(weigh).collect();
        let best = (0..grid.len).max_by(|&a, &b| posterior[a].total_cmp(&posterior[b])).expect("the grid is not empty");
        let is_matched = |&(rank, line): &(usize, &BrightLine)| self.ratios(&grid, best..best + 1, rank, line)[0] > 1.0;
        let matched: Vec<BrightLine> = lines.iter().enumerate().filter(is_matched).map(|(_, line)| *line).collect();
        Match {
            velocity_kms: velocity_kms(best),
            ln_factor: posterior.iter().sum::<f64>().ln(),
            matched_share: matched.len() as f64 / lines.len() as f64,
            lines: matched,
        }
    }

    /// For each of `count` entries: the brightness of its best line over that of the line at `rank`, where that is known.
    pub fn visibility(&self, windows: &[Window], velocity_kms: f64, rank: usize, count: usize) -> Vec<f64> {
        let lines_in = |window: &Window| {
            let [low, high] = window.range_mhz().map(|mhz| mhz.ln() - (-velocity_kms / C_KMS).ln_1p());
            self.between(low, high)
        };
        let in_band: Vec<usize> = windows.iter().flat_map(lines_in).collect();
        let mut visibility = vec![None; count];
        for brightness in &self.brightness {
            let mut lines: Vec<(f32, f32)> =
                in_band.iter().map(|&at| (brightness[at], self.probabilities[at])).collect();
            let level = level_at(brightest(&mut lines, 4 * rank), rank as f32);
            for &at in &in_band {
                let best = visibility[self.entries[at]].get_or_insert(0.0);
                *best = f64::from(brightness[at] / level).max(*best);
            }
        }
        visibility.into_iter().map(|best| best.unwrap_or(f64::INFINITY)).collect()
    }

    fn grid(&self, windows: &[Window], lines: &[BrightLine], range_kms: [f64; 2]) -> Grid {
        let [first, last] = range_kms.map(|kms| -(-kms / C_KMS).ln_1p());
        let scatter = quantile(&mut lines.iter().map(|line| scatter_kms(line) / C_KMS).collect(), 0.3).unwrap_or(1.0);
        let step = (0.6 * scatter).max((last - first) / MOST_STEPS);
        let len = ((last - first) / step) as usize + 1;
        let spans: Vec<[f64; 2]> = windows.iter().map(|window| window.range_mhz().map(f64::ln)).collect();
        let usual = quantile(&mut spans.iter().map(|[low, high]| high - low).collect(), 0.5).unwrap_or(1.0);
        let stage_len = (((0.5 * usual).max((last - first) / MOST_STAGES) / step).ceil() as usize).min(len);
        let band = spans.iter().map(|[low, high]| high - low).sum();
        let mut grid = Grid { first, step, len, stage_len, levels: Vec::new(), band };
        let stages: Vec<usize> = (0..len).step_by(stage_len).collect();
        grid.levels = cores::map_batched(&stages, 10, |&at| {
            self.levels(&spans, [at, at + stage_len].map(|at| grid.shift(at) - 0.5 * step))
        });
        grid
    }

    fn between(&self, low: f64, high: f64) -> Range<usize> {
        self.ln_rest_mhz.partition_point(|&x| x < low)..self.ln_rest_mhz.partition_point(|&x| x <= high)
    }

    fn levels(&self, spans: &[[f64; 2]], [first, last]: [f64; 2]) -> Vec<[Level; RANKS.len()]> {
        let mut in_band: Vec<(usize, f32)> = Vec::new();
        for &[low, high] in spans {
            in_band.extend(self.between(low + first, high + last).map(|line| {
                let x = self.ln_rest_mhz[line];
                let share = ((x - low).min(last) - (x - high).max(first)) / (last - first);
                (line, self.probabilities[line] * share as f32)
            }));
        }
        let at_temperature = |brightness: &Vec<f32>| {
            let mut lines: Vec<(f32, f32)> = in_band.iter().map(|&(line, count)| (brightness[line], count)).collect();
            let levels = RANKS.map(|rank| 0.75 * rank as f32);
            let top = brightest(&mut lines, 300);
            levels.map(|rank| level_at(top, rank)).map(|level| {
                // The half keeps a band with no likely line from making an unlikely one certain.
                (
                    level,
                    0.5 + lines
                        .iter()
                        .map(|(brightness, count)| count * brightness / (brightness + level))
                        .sum::<f32>(),
                )
            })
        };
        self.brightness.iter().map(at_temperature).collect()
    }

    /// At each shift, how much likelier an observed line's frequency is if it is one of the expected lines.
    fn ratios(&self, grid: &Grid, steps: Range<usize>, rank: usize, observed: &BrightLine) -> Vec<f32> {
        const REACH: f64 = 5.0;
        let (ln_mhz, scatter_kms) = (observed.freq_mhz.ln(), scatter_kms(observed));
        let (group, margin) = (RANKS.partition_point(|&end| end <= rank), REACH * scatter_kms / C_KMS);
        let mut ratios = vec![0.0; steps.len()];
        for line in self.between(ln_mhz + grid.shift(steps.start) - margin, ln_mhz + grid.shift(steps.end) + margin) {
            let place = (self.ln_rest_mhz[line] - ln_mhz - grid.first) / grid.step;
            let levels = &grid.levels[(place as usize).min(grid.len - 1) / grid.stage_len];
            let share = |(brightness, levels): (&Vec<f32>, &[Level; RANKS.len()])| {
                brightness[line] / (brightness[line] + levels[group].0) / levels[group].1
            };
            let share = self.probabilities[line] * self.brightness.iter().zip(levels).map(share).sum::<f32>()
                / levels.len() as f32;
            let scatter = (scatter_kms.powi(2) + f64::from(self.uncertainties_kms[line]).powi(2)).sqrt() / C_KMS;
            // Student's t with three degrees of freedom.
            let top = share * (grid.band / scatter * std::f64::consts::FRAC_2_PI) as f32;
            if top > 0.02 {
                let width = (scatter / grid.step).max(1.0);
                let near = ((place - REACH * width).ceil() as usize).max(steps.start)
                    ..((place + REACH * width + 1.0) as usize).min(steps.end);
                let top = top * (scatter / grid.step / width) as f32;
                near.for_each(|at| {
                    ratios[at - steps.start] += top / (1.0 + ((at as f64 - place) / width).powi(2) as f32).powi(2)
                });
            }
        }
        ratios
    }
}

impl Grid {
    fn shift(&self, at: usize) -> f64 {
        self.first + self.step * at as f64
    }
}

/// The first few of some lines by their brightness, in order. Each has a brightness and a probability.
fn brightest(lines: &mut [(f32, f32)], count: usize) -> &[(f32, f32)] {
    let (count, order) = (count.min(lines.len()), |a: &(f32, f32), b: &(f32, f32)| b.0.total_cmp(&a.0));
    if count < lines.len() {
        lines.select_nth_unstable_by(count, order);
    }
    lines[..count].sort_unstable_by(order);
    &lines[..count]
}

/// The brightness that so many lines are expected to reach.
fn level_at(brightest: &[(f32, f32)], mut rank: f32) -> f32 {
    let is_reached = |line: &&(f32, f32)| {
        rank -= line.1;
        rank <= 0.0
    };
    brightest.iter().find(is_reached).or(brightest.last()).map_or(1.0, |line| line.0)
}

/// How far a line's centre may be from the source's velocity: by its own gas, by noise, and by its channels.
fn scatter_kms(line: &BrightLine) -> f64 {
    (SCATTER_FWHM.hypot(0.7 / f64::from(line.sigmas)) * line.fwhm_kms).hypot(0.25 * line.channel_kms)
}
