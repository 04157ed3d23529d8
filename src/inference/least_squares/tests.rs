//! The error algebra against a dense solve, and limits in emission and in absorption.

use super::trends::{self, Character};
use super::{Problem, Scatter, limit};
use crate::forward::ForwardModel;
use crate::forward::tests::{carbon_monoxide, forward_of, window};
use crate::inference::{FixedModel, ParameterMap, Variable, stream};
use crate::source::{Component, Layer, Member, Molecule};
use nalgebra::{DMatrix, DVector};
use proptest::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;

const NOISE_K: f32 = 0.05;
const CHANNELS: usize = 32;
const WINDOWS: usize = 5;
const OWN: Scatter = Scatter { strength: 0.12, shape: 0.06 };
const OTHERS: Scatter = Scatter { strength: 0.2, shape: 0.15 };

/// A window on each of CO's first lines, in channels of 0.5 km/s.
fn ladder(continuum_k: f64) -> ForwardModel {
    let entries = [carbon_monoxide()];
    let around = |mhz: f64| window(mhz * (1.0 - 8.0 / 3e5), mhz * 0.5 / 3e5, CHANNELS, 30.0, continuum_k);
    forward_of(entries[0].lines[..WINDOWS].iter().map(|line| around(line.rest_mhz)).collect(), NOISE_K, &entries, 0.0)
}

fn layer(values: [f64; 5], foreground: bool) -> Layer {
    Layer { entry: 0, component: Component::from_values(values, foreground) }
}

fn noisy(forward: &ForwardModel, layers: &[Layer], seed: u64) -> FixedModel {
    let random = &mut stream(seed, "noise");
    let data_k =
        forward.spectrum(layers.to_vec()).into_iter().map(|k| k + NOISE_K * random.sample::<f32, _>(StandardNormal));
    FixedModel::new(data_k.collect(), forward.band.noise_k.clone())
}

fn spectrum(forward: &ForwardModel, layers: &[Layer]) -> DVector<f64> {
    DVector::from_iterator(WINDOWS * CHANNELS, forward.spectrum(layers.to_vec()).into_iter().map(f64::from))
}

fn in_window(all: &DVector<f64>, window: usize) -> DVector<f64> {
    DVector::from_fn(all.len(), |at, _| if at / CHANNELS == window { all[at] } else { 0.0 })
}

/// The covariance of the data, as the docs describe it, written out in full.
fn dense_covariance(forward: &ForwardModel, own: &[Layer], others: &[Layer]) -> DMatrix<f64> {
    let [own_k, others_k] = [own, others].map(|layers| spectrum(forward, layers));
    let probes_k = trends::probes(own).map(|layers| spectrum(forward, &layers));
    let mut covariance = DMatrix::zeros(own_k.len(), own_k.len());
    let mut trends_k = DMatrix::zeros(own_k.len(), trends::TRENDS);
    for window in 0..WINDOWS {
        let (line_k, blend_k) = (in_window(&own_k, window), in_window(&others_k, window));
        let character =
            Character::new(probes_k.each_ref().map(|probe_k| in_window(probe_k, window).sum() / line_k.sum()));
        let [strength, shape] = character.scatter();
        covariance += &line_k * line_k.transpose() * (OWN.strength.powi(2) + strength.powi(2));
        covariance += &blend_k * blend_k.transpose() * OTHERS.strength.powi(2);
        trends_k += &line_k * DVector::from_row_slice(&character.trends()).transpose();
        for at in window * CHANNELS..(window + 1) * CHANNELS {
            let parts_k =
                [f64::from(NOISE_K), shape * line_k.max(), OWN.shape * own_k[at], OTHERS.shape * others_k[at]];
            covariance[(at, at)] += parts_k.iter().map(|k| k * k).sum::<f64>();
        }
    }
    covariance + &trends_k * trends_k.transpose()
}

proptest! {
    #![proptest_config(crate::seeded(12))]

    #[test]
    fn slopes_covariances_and_gains_agree_with_a_dense_solve(
        t_ex_k in 30.0..90.0, log_column in 16.0..18.3, blend_kms in -4.0..4.0, seed in 0..1000u64
    ) {
        let forward = ladder(0.0);
        let own = layer([20.0, t_ex_k, 10f64.powf(log_column), 5.0, 0.0], false);
        let others = [layer([30.0, 50.0, 5e15, 4.0, blend_kms], false)];
        let mut fixed = noisy(&forward, &[layer([20.5, t_ex_k, own.component.column_cm2, 5.2, 0.2], false), others[0]], seed);
        fixed.exchange(&forward, &[], &others);
        let bounds = [[1.0, 100.0], [5.0, 500.0], [1e12, 1e22], [1.0, 20.0], [-5.0, 5.0]];
        let with_prior = |variable: Variable| Variable { prior: Some([variable.start, 0.5]), ..variable };
        let molecule = Molecule { members: vec![Member { entry: 0, ratio: 1.0 }], components: vec![own.component] };
        let mut parameters = ParameterMap::default();
        parameters.add_molecule(&molecule, |gas| Variable::of_component(gas, &bounds).map(with_prior), |_| Variable::fixed(1.0));
        let x = parameters.start();
        let problem = Problem::new(&forward, &fixed, &parameters, &x, OWN, OTHERS);
        let (around, appraisal) = (problem.around(&x), problem.appraise(&x));

        let moved = |at: usize, step: f64| {
            let mut x = x.clone();
            x[at] += step;
            spectrum(&forward, &parameters.layers_at(&x))
        };
        let jacobian = DMatrix::from_columns(&[0, 1, 2, 3, 4].map(|at| (moved(at, 0.02) - moved(at, -0.02)) / 0.04));
        let weighted = dense_covariance(&forward, &[own], &others).cholesky().unwrap().solve(&jacobian).transpose();
        let curvature = &weighted * &jacobian + DMatrix::identity(5, 5) * 4.0;
        let covariance = curvature.clone().try_inverse().unwrap();
        let data_k = DVector::from_iterator(WINDOWS * CHANNELS, fixed.data_k.iter().map(|&k| f64::from(k)));
        let slopes = &weighted * (spectrum(&forward, &[own, others[0]]) - data_k);
        for row in 0..5 {
            let (sigma, steepness) = (covariance[(row, row)].sqrt(), curvature[(row, row)].sqrt());
            prop_assert!((around.slopes[row] - slopes[row]).abs() < 0.03 * steepness, "{} {slopes}", around.slopes);
            for column in 0..5 {
                let error = (appraisal.covariance[(row, column)] - covariance[(row, column)]).abs();
                prop_assert!(error < 0.03 * sigma * covariance[(column, column)].sqrt(), "{} {covariance}", appraisal.covariance);
            }
            for window in 0..WINDOWS {
                let by_gain = &covariance * &weighted * in_window(&spectrum(&forward, &[own]), window);
                prop_assert!((appraisal.by_gain[(row, window)] - by_gain[row]).abs() < 0.03, "{} {by_gain}", appraisal.by_gain);
            }
        }
    }
}

/// Gas in emission, cold gas against a continuum, and a cloud at the temperature of the cosmic background.
#[test]
fn limits_hold_in_emission_and_in_absorption() {
    for (continuum_k, t_ex_k, foreground) in [(0.0, 50.0, false), (30.0, 10.0, false), (3.0, 2.725, true)] {
        let (forward, gas) =
            (ladder(continuum_k), |column_cm2| layer([20.0, t_ex_k, column_cm2, 3.0, 0.0], foreground));
        let limit = |fixed: &FixedModel| limit::column_cm2(&forward, fixed, gas(1e13), OWN).unwrap();
        let silence = FixedModel::new(vec![0.0; WINDOWS * CHANNELS], forward.band.noise_k.clone());
        let empty_cm2 = limit(&silence);
        let sigmas = spectrum(&forward, &[gas(empty_cm2)]).norm() / f64::from(NOISE_K);
        assert!((2.9..3.4).contains(&sigmas), "{sigmas} at {t_ex_k} K");
        for seed in 0..20 {
            let true_cm2 = empty_cm2 * (0.5 + 0.2 * seed as f64);
            let limit_cm2 = limit(&noisy(&forward, &[gas(true_cm2)], seed));
            assert!(true_cm2 < limit_cm2 && limit_cm2 < 2.0 * (true_cm2 + empty_cm2), "{limit_cm2:e} for {true_cm2:e}");
        }
    }
}
