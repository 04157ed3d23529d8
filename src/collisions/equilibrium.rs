//! Solves the equations of statistical equilibrium by Newton's method.
//!
//! RADEX iterates on the escape probabilities, which crawls in thick gas and can stop far from the answer. Newton's
//! method also takes in how each of them depends on the populations, and ends only where the equations hold.

use super::escape::mean_transmission;
use super::flows::Flows;
use super::{Cloud, Rates, Transition};
use crate::physics::{C_KMS, FWHM_PER_SIGMA, K_PER_MHZ};
use std::f64::consts::{PI, TAU};

/// Below this opacity a maser's gain depends on the cloud's shape and saturation, which the model does not know.
pub const STRONG_MASER_TAU: f64 = -1.0;
/// The last step changes no opacity by more than this share, so that what is left is about its square.
const TOLERANCE: f64 = 1e-4;
const MOST_STEPS: usize = 25;
/// One step makes no line's opacity more negative than by this, as its escape probability grows exponentially.
const MASER_STRIDE: f64 = 0.3;
/// One step leaves each level at least this share of its population.
const LEAST_KEPT: f64 = 0.1;
/// Boltzmann factors are held above this, since subnormal numbers are slow.
const LEAST_FACTOR: f64 = 1e-100;
/// Every level decays to its ground at least at this rate, in case its only collisions are with an absent partner.
const LEAST_RATE_PER_S: f64 = 1e-30;

/// A cloud's level populations.
#[derive(Clone, Debug)]
pub struct Equilibrium<'a> {
    rates: &'a Rates,
    cloud: Cloud,
    /// For each of [`Rates::levels`]. They sum to 1.
    pub populations: Vec<f64>,
}

/// The state of one line.
#[derive(Clone, Copy, Debug)]
pub struct Excitation {
    /// At the centre of a Gaussian line. It is negative if the populations are inverted.
    pub tau: f64,
    /// τ J(T_ex), which unlike J(T_ex) stays finite as τ passes through zero.
    pub emission_k: f64,
    pub t_ex_k: f64,
    /// The Rayleigh-Jeans brightness at the line's centre, above the background.
    pub t_r_k: f64,
}

impl Rates {
    /// None if no solution is found.
    pub fn solve(&self, cloud: &Cloud) -> Option<Equilibrium<'_>> {
        let equations = Equations::new(self, cloud);
        let populations = equations.direct().or_else(|| equations.by_continuation())?;
        Some(Equilibrium { rates: self, cloud: *cloud, populations })
    }
}

impl Equilibrium<'_> {
    /// The solution for a cloud that differs little from this one, which takes only a step or two.
    pub fn nearby(&self, cloud: &Cloud) -> Option<Self> {
        let populations = Equations::new(self.rates, cloud).newton(self.populations.clone(), 1.0, 0)?;
        Some(Self { rates: self.rates, cloud: *cloud, populations })
    }

    /// Of one of [`Rates::transitions`].
    pub fn line(&self, index: usize) -> Excitation {
        let transition = &self.rates.transitions[index];
        let line = Line::new(self.rates, transition, &self.cloud);
        let (tau, upper) = (line.tau(&self.populations), self.populations[line.upper]);
        let emission_k = line.tau_per_population * upper * transition.photon_k;
        Excitation {
            tau,
            emission_k,
            t_ex_k: transition.photon_k / (line.weights * self.populations[line.lower] / upper).ln(),
            t_r_k: (emission_k - tau * line.background * transition.photon_k) * mean_transmission(1.0, tau)[0],
        }
    }
}

/// A transition in a cloud.
struct Line {
    upper: usize,
    lower: usize,
    einstein_a: f64,
    /// The upper level's over the lower's.
    weights: f64,
    tau_per_population: f64,
    /// The background's photons per mode.
    background: f64,
}

impl Line {
    fn new(rates: &Rates, &Transition { upper, lower, einstein_a, photon_k, .. }: &Transition, cloud: &Cloud) -> Self {
        let wavelength_cm = C_KMS * K_PER_MHZ / (10.0 * photon_k);
        let width_cm_s = 1e5 * cloud.fwhm_kms * TAU.sqrt() / FWHM_PER_SIGMA;
        let boltzmann = (-photon_k / cloud.t_bg_k).exp().max(LEAST_FACTOR);
        Self {
            upper,
            lower,
            einstein_a,
            weights: rates.levels[upper].weight / rates.levels[lower].weight,
            tau_per_population: wavelength_cm.powi(3) * einstein_a * cloud.column_cm2 / (8.0 * PI * width_cm_s),
            background: boltzmann / (1.0 - boltzmann),
        }
    }

    fn tau(&self, populations: &[f64]) -> f64 {
        self.tau_per_population * (self.weights * populations[self.lower] - populations[self.upper])
    }
}

struct Equations<'a> {
    rates: &'a Rates,
    cloud: &'a Cloud,
    lines: Vec<Line>,
    collisions: Flows,
    /// The populations in LTE at the kinetic temperature.
    thermal: Vec<f64>,
    /// At the ground of each group of joined levels, the group's share. Nothing changes it, so it is that of LTE.
    totals: Vec<f64>,
}

impl<'a> Equations<'a> {
    fn new(rates: &'a Rates, cloud: &'a Cloud) -> Self {
        let (levels, downward) = (&rates.levels, downward_rates(rates, cloud));
        let mut collisions = Flows::new(levels.len());
        // exp(-ΔE/kT)/g from each level below the present one.
        let mut factors = vec![levels[0].weight.recip()];
        let mut thermal = vec![1.0];
        for (upper, level) in levels.iter().enumerate().skip(1) {
            let step = ((levels[upper - 1].energy_k - level.energy_k) / cloud.t_kin_k).exp().max(LEAST_FACTOR);
            let row = &downward[upper * (upper - 1) / 2..];
            for (lower, (factor, &down)) in factors.iter_mut().zip(row).enumerate() {
                *factor = (*factor * step).max(LEAST_FACTOR);
                *collisions.rate(upper, lower) = down;
                *collisions.rate(lower, upper) = down * level.weight * *factor;
            }
            *collisions.rate(upper, level.ground) += LEAST_RATE_PER_S;
            thermal.push(level.weight * factors[0]);
            factors.push(level.weight.recip());
        }
        let (sum, mut totals) = (thermal.iter().sum::<f64>(), vec![0.0; levels.len()]);
        for (level, population) in levels.iter().zip(&mut thermal) {
            *population /= sum;
            totals[level.ground] += *population;
        }
        let lines = rates.transitions.iter().map(|transition| Line::new(rates, transition, cloud)).collect();
        Self { rates, cloud, lines, collisions, thermal, totals }
    }

    fn direct(&self) -> Option<Vec<f64>> {
        self.newton(self.thermal.clone(), 1.0, 1)
    }

    /// Starts from thin gas, whose equations are linear, and raises the column in steps that Newton's method can follow.
    fn by_continuation(&self) -> Option<Vec<f64>> {
        let mut populations = self.newton(self.thermal.clone(), 0.0, 0)?;
        let thickest = self.lines.iter().map(|line| line.tau(&populations).abs()).fold(1.0, f64::max);
        let (mut share, mut factor) = (0.1 / thickest, 3.0f64);
        for _ in 0..200 {
            let next = (share * factor).min(1.0);
            match self.newton(populations.clone(), next, 0) {
                Some(solved) if next == 1.0 => return Some(solved),
                Some(solved) => (populations, share, factor) = (solved, next, (factor * factor.sqrt()).min(10.0)),
                None => factor = factor.sqrt(),
            }
        }
        None
    }

    /// Solves for a share of the column. The first `plain_steps` hold the escape probabilities, which is safer from afar.
    fn newton(&self, mut populations: Vec<f64>, share: f64, plain_steps: usize) -> Option<Vec<f64>> {
        let mut flows = self.collisions.clone();
        for step in 0..MOST_STEPS {
            self.add_lines(&mut flows, &populations, share, step >= plain_steps);
            let mut target = flows.settle(&self.rates.levels, &self.totals);
            flows.copy_from(&self.collisions);
            if !target.iter().sum::<f64>().is_finite() {
                return None;
            }
            let mut is_done = step >= plain_steps;
            for (new, &old) in target.iter_mut().zip(&populations) {
                is_done &= *new > 0.0 && (*new - old).abs() < 10.0 * TOLERANCE * old + 1e-12 || old < LEAST_FACTOR;
                if *new <= 0.0 || (step >= plain_steps && old > 1e-12) {
                    *new = new.max(LEAST_KEPT * old);
                }
            }
            let mut stride: f64 = 1.0;
            for line in &self.lines {
                let [old, new] = [&populations, &target].map(|populations| share * line.tau(populations));
                is_done &= (new - old).abs() < TOLERANCE * old.abs().max(1.0);
                let lowest = old.min(0.0) - MASER_STRIDE;
                if new < lowest {
                    stride = stride.min((old - lowest) / (old - new));
                }
            }
            if is_done {
                return Some(target);
            }
            populations.iter_mut().zip(target).for_each(|(old, new)| *old = (1.0 - stride) * *old + stride * new);
        }
        None
    }

    /// Adds each line's net downward flow, A β (x_u - n (x_l g_u/g_l - x_u)), made linear about some populations.
    fn add_lines(&self, flows: &mut Flows, populations: &[f64], share: f64, with_slopes: bool) {
        for line @ &Line { upper, lower, einstein_a, weights, background, .. } in &self.lines {
            let (scale, excess) = (share * line.tau_per_population, weights * populations[lower] - populations[upper]);
            let [beta, slope] = self.cloud.geometry.escape(scale * excess);
            // The change in β acts as stimulated emission and absorption at this many photons per mode would.
            let trapping = if with_slopes { -slope * scale * (populations[upper] - background * excess) } else { 0.0 };
            *flows.rate(upper, lower) += einstein_a * (beta * (1.0 + background) + trapping);
            *flows.rate(lower, upper) += einstein_a * weights * (beta * background + trapping);
            flows.feed(upper, lower, einstein_a * trapping * excess);
        }
    }
}

/// Per second, for each upper level and each level below it. Coefficients are linear in T, and constant outside their table.
fn downward_rates(rates: &Rates, cloud: &Cloud) -> Vec<f64> {
    let pairs = rates.levels.len() * (rates.levels.len() - 1) / 2;
    let mut downward = vec![0.0; pairs];
    for table in &rates.tables {
        let (density_cm3, temps_k) = (rates.density_cm3(table.partner, cloud), &table.temps_k);
        let above = temps_k.partition_point(|&temp_k| temp_k < cloud.t_kin_k);
        let (cold, warm) = (above.saturating_sub(1), above.min(temps_k.len() - 1));
        let warmth = if cold == warm { 0.0 } else { (cloud.t_kin_k - temps_k[cold]) / (temps_k[warm] - temps_k[cold]) };
        for (at, weight) in [(cold, density_cm3 * (1.0 - warmth)), (warm, density_cm3 * warmth)] {
            for (rate, &coefficient) in downward.iter_mut().zip(&table.coefficients[at * pairs..]) {
                *rate += weight * f64::from(coefficient);
            }
        }
    }
    downward
}
