//! Fits a tile of a cube's pixels.
//!
//! The brightest pixel gets a global search. The fit then spreads from it, always to the brightest pixel beside those
//! that are done, which starts from that neighbour. Tiles share nothing, so they can run anywhere and in any order.

mod pixel;
mod search;

use crate::executor::Task;
use crate::forward::ForwardModel;
use crate::inference::ParameterMap;
use crate::inference::least_squares::Scatter;
use crate::source::Molecule;
use crate::survey::Survey;
use pixel::Guess;
use serde::{Deserialize, Serialize};

/// What is the same in every pixel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Each is a molecule, or several that are tied. They start from their values at the reference pixel.
    pub parameter_maps: Vec<ParameterMap>,
    pub fwhm_kms: f64,
    /// How far the source's lines depart from the model.
    pub scatter: Scatter,
    /// For each window.
    pub has_continuum: Vec<bool>,
    pub seed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tile {
    plan: Plan,
    /// The first pixel's place in the cube.
    origin: [usize; 2],
    width: usize,
    /// Row by row. A spectrum is dropped once it has been fitted.
    spectra: Vec<Option<Survey>>,
    strengths: Vec<f32>,
    guesses: Vec<Option<Vec<Guess>>>,
    pixels: Vec<Option<Pixel>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pixel {
    /// One for each part of each parameter map.
    pub molecules: Vec<Measured>,
    /// Of an input channel.
    pub noise_k: f32,
    /// The mean square of the residual, in units of the noise.
    pub misfit: f32,
    /// For each window.
    pub continuum_k: Vec<f64>,
    pub scatter: Scatter,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    /// The fit or, where there is none, the gas that the limit assumes.
    pub molecule: Molecule,
    /// How far it lowers the symmetric cost, which is about half of chi-square.
    pub gain: f32,
    pub was_searched: bool,
    pub finding: Finding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Finding {
    /// For each component, and the error of the logarithm of each member's ratio.
    Seen(Vec<Errors>, Vec<f32>),
    /// 3σ, for the first component's column. None if no column would show.
    Limit(Option<f64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errors {
    /// Of the logarithms of size, temperature, column and width, and of the offset. Zero for one that is fixed.
    pub sigmas: [f32; 5],
    /// Of the logarithm of the beam-averaged column.
    pub beam_column_sigma: f32,
    pub is_at_bound: bool,
    pub is_thick: bool,
}

impl Tile {
    pub fn new(plan: Plan, origin: [usize; 2], width: usize, spectra: Vec<Option<Survey>>) -> Self {
        let (guesses, pixels) = (vec![None; spectra.len()], vec![None; spectra.len()]);
        Self { plan, origin, width, spectra, strengths: Vec::new(), guesses, pixels }
    }

    fn neighbours(&self, at: usize) -> impl Iterator<Item = usize> {
        let (x, width) = (at % self.width, self.width);
        let beside =
            [(x > 0).then(|| at - 1), (x + 1 < width).then_some(at + 1), at.checked_sub(width), Some(at + width)];
        beside.into_iter().flatten().filter(|&other| other < self.spectra.len())
    }
}

impl Task for Tile {
    const NAME: &'static str = "tile";
    type Background = ();
    /// Row by row; none for a pixel that had no spectrum.
    type Output = Vec<Option<Pixel>>;

    /// Fits one more pixel.
    fn step(&mut self, forward: &ForwardModel, (): &()) -> Option<Self::Output> {
        if self.strengths.is_empty() {
            self.strengths = self.spectra.iter().map(|spectrum| spectrum.as_ref().map_or(0.0, strength)).collect();
        }
        let brighter = |a: &usize, b: &usize| self.strengths[*a].total_cmp(&self.strengths[*b]);
        let done_beside = |at: usize| self.neighbours(at).filter(|&other| self.guesses[other].is_some());
        let waiting = || (0..self.spectra.len()).filter(|&at| self.spectra[at].is_some());
        let next = waiting().filter(|&at| done_beside(at).next().is_some()).max_by(brighter);
        let Some(at) = next.or_else(|| waiting().max_by(brighter)) else {
            return Some(std::mem::take(&mut self.pixels));
        };
        let start = done_beside(at).max_by(brighter).and_then(|neighbour| self.guesses[neighbour].clone());
        let place = [self.origin[0] + at % self.width, self.origin[1] + at / self.width];
        let (pixel, guesses) = pixel::fit(forward, &self.plan, self.spectra[at].take()?, place, start);
        (self.pixels[at], self.guesses[at]) = (Some(pixel), Some(guesses));
        None
    }

    fn weight(&self, _: &ForwardModel) -> u64 {
        self.spectra.iter().flatten().count() as u64
    }
}

/// How much there is in lines: the covariance of neighbouring channels, to which white noise adds nothing.
fn strength(survey: &Survey) -> f32 {
    let of_window = |temp_k: &[f32]| {
        let pairs = temp_k.windows(2).filter(|pair| (pair[0] + pair[1]).is_finite());
        let (count, sum, products) = pairs
            .fold((1e-9, 0.0, 0.0), |(n, sum, products), pair| (n + 1.0, sum + pair[0], products + pair[0] * pair[1]));
        products - sum * sum / count
    };
    survey.windows.iter().map(|window| of_window(&window.temp_k)).sum()
}
