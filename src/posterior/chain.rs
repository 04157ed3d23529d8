//! One chain of the No-U-Turn Sampler (Hoffman & Gelman 2014), from nuts-rs, on the cost of the last fit.

use super::coordinates::Coordinates;
use crate::executor::Task;
use crate::forward::ForwardModel;
use crate::inference::least_squares::{Problem, Scatter};
use crate::inference::{Descent, FixedModel, ParameterMap, Quadratic, stream};
use anyhow::Result;
use nalgebra::{DMatrix, DVector};
use nuts_rs::{Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// Draws that tune the step and the scales, and are then dropped. Few are needed, as the coordinates start out well scaled.
const WARM_UP: usize = 100;
/// A trajectory has at most 2 to this power steps.
const MOST_DOUBLINGS: u64 = 7;
/// Chains start this many standard deviations apart, so that R-hat can tell if they fail to meet.
const START_SIGMAS: f64 = 1.2;
const DESCENT: Descent = Descent { most_steps: 30, tolerance: 0.05, relative: 0.0 };

/// Its background is the model without the molecule.
#[derive(Serialize, Deserialize)]
pub struct ChainTask {
    /// It starts from the best fit.
    pub parameters: ParameterMap,
    pub scatter: Scatter,
    pub usual: Scatter,
    pub seed: u64,
    pub chain: usize,
    pub draws: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Draws {
    /// All the parameter map's variables, for each draw.
    pub points: Vec<Vec<f64>>,
    pub divergences: usize,
    pub gradients: u64,
}

impl Task for ChainTask {
    const NAME: &'static str = "chain";
    type Background = FixedModel;
    type Output = Result<Draws, String>;

    fn step(&mut self, forward: &ForwardModel, others: &FixedModel) -> Option<Self::Output> {
        Some(self.sample(forward, others).map_err(|error| format!("{error:#}")))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        (forward.effort(self.parameters.entries()) * self.draws) as u64
    }
}

impl ChainTask {
    fn sample(&self, forward: &ForwardModel, others: &FixedModel) -> Result<Draws> {
        let start = self.parameters.start();
        let problem = Problem::new(forward, others, &self.parameters, &start, self.scatter, self.usual);
        let sigmas = problem.appraise(&start).covariance.diagonal().map(f64::sqrt);
        let coordinates = Coordinates::new(&self.parameters, sigmas.as_slice(), forward.band.beam_arcsec());
        let density = Density::new(&problem, &coordinates, &start);
        let mut random = stream(self.seed, &format!("chain {}", self.chain));
        let settings = DiagNutsSettings {
            num_tune: WARM_UP as u64,
            maxdepth: MOST_DOUBLINGS,
            // This integrator is exact for a unit normal, so it takes longer steps than the leapfrog.
            trajectory_kind: nuts_rs::KineticEnergyKind::ExactNormal,
            ..Default::default()
        };
        let mut chain = settings.new_chain(self.chain as u64, CpuMath::new(&density), &mut random)?;
        let first: Vec<f64> =
            (0..coordinates.len()).map(|_| START_SIGMAS * random.sample::<f64, _>(StandardNormal)).collect();
        chain.set_position(&first)?;
        let mut draws = Draws { points: Vec::new(), divergences: 0, gradients: 0 };
        for draw in 0..WARM_UP + self.draws {
            let (z, progress) = chain.draw()?;
            draws.gradients += progress.num_steps;
            if draw >= WARM_UP {
                draws.points.push(coordinates.point(density.unwhitened(&z).as_slice()).x);
                draws.divergences += usize::from(progress.diverging);
            }
        }
        Ok(draws)
    }
}

/// The posterior in coordinates that make its Laplace approximation a unit normal.
struct Density<'a> {
    problem: &'a Problem<'a>,
    coordinates: &'a Coordinates<'a>,
    mode: DVector<f64>,
    /// A square root of the covariance, near to the symmetric one, which keeps each axis near one parameter.
    root: DMatrix<f64>,
}

impl<'a> Density<'a> {
    fn new(problem: &'a Problem, coordinates: &'a Coordinates, best: &[f64]) -> Self {
        let around = |u: &[f64]| {
            let point = coordinates.point(u);
            let (Quadratic { cost, slopes, curvature }, jacobian) = (problem.around(&point.x), &point.jacobian);
            let own =
                Quadratic { cost, slopes: jacobian.tr_mul(&slopes), curvature: jacobian.tr_mul(&curvature) * jacobian };
            Quadratic::sum(vec![own, point.extra])
        };
        let count = coordinates.len();
        let (mode, around) =
            DESCENT.minimise(coordinates.of(best), &vec![[f64::MIN, f64::MAX]; count], &coordinates.strides(), around);
        let mut density = Self { problem, coordinates, mode: mode.into(), root: inverse_root(around.curvature, 0.01) };
        // The Gauss-Newton curvature leaves out the residuals, and is local. This is measured across the posterior.
        let across = |axis: usize| {
            let slopes = |side: f64| {
                let z = DVector::from_fn(count, |at, _| if at == axis { side } else { 0.0 });
                density.cost(z.as_slice()).map(|(_, slopes)| slopes)
            };
            Some(0.5 * (slopes(1.0)? - slopes(-1.0)?))
        };
        if let Some(columns) = (0..count).map(across).collect::<Option<Vec<_>>>() {
            let curvature = DMatrix::from_columns(&columns);
            density.root *= inverse_root(0.5 * (&curvature + curvature.transpose()), 0.25);
        }
        density
    }

    /// Minus the logarithm of the density, and its slopes. None where the model is not finite.
    fn cost(&self, z: &[f64]) -> Option<(f64, DVector<f64>)> {
        let point = self.coordinates.point(self.unwhitened(z).as_slice());
        let around = point.x.iter().all(|x| x.is_finite()).then(|| self.problem.around(&point.x))?;
        let slopes = self.root.tr_mul(&(point.jacobian.tr_mul(&around.slopes) + point.extra.slopes));
        Some((around.cost + point.extra.cost, slopes)).filter(|(cost, slopes)| (cost + slopes.sum()).is_finite())
    }

    fn unwhitened(&self, z: &[f64]) -> DVector<f64> {
        &self.mode + &self.root * DVector::from_column_slice(z)
    }
}

/// The symmetric inverse square root of a curvature whose eigenvalues are raised to a least value.
fn inverse_root(curvature: DMatrix<f64>, least: f64) -> DMatrix<f64> {
    let mut eigen = curvature.symmetric_eigen();
    eigen.eigenvalues.apply(|value| *value = value.max(least).sqrt().recip());
    eigen.recompose()
}

/// The sampler takes it as a divergence, and goes on.
#[derive(Debug)]
struct NotFinite;

impl std::fmt::Display for NotFinite {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the model is not finite there")
    }
}

impl std::error::Error for NotFinite {}

impl LogpError for NotFinite {
    fn is_recoverable(&self) -> bool {
        true
    }
}

impl HasDims for &Density<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        [("unconstrained_parameter".into(), self.coordinates.len() as u64)].into()
    }
}

impl CpuLogpFunc for &Density<'_> {
    type LogpError = NotFinite;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.coordinates.len()
    }

    fn logp(&mut self, z: &[f64], gradient: &mut [f64]) -> Result<f64, NotFinite> {
        let (cost, slopes) = self.cost(z).ok_or(NotFinite)?;
        gradient.copy_from_slice((-slopes).as_slice());
        Ok(-cost)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(&mut self, _: &mut R, z: &[f64]) -> Result<Vec<f64>, CpuMathError> {
        Ok(z.into())
    }
}
