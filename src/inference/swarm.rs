//! Particle swarm optimisation, as in the paper's section 2.3.

use crate::settings;
use rand::RngExt;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

/// All of a swarm's state: saved between iterations, it goes on as if it had never stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swarm {
    settings: settings::Swarm,
    bounds: Vec<[f64; 2]>,
    /// A row for each particle, here and in the next two.
    positions: Vec<f64>,
    velocities: Vec<f64>,
    best_positions: Vec<f64>,
    best_costs: Vec<f64>,
    leader: usize,
    iterations: usize,
    stalled: usize,
    random: Pcg64,
}

impl Swarm {
    /// The first particles are at the `starts`, and the others anywhere within the bounds.
    pub fn new(settings: settings::Swarm, bounds: Vec<[f64; 2]>, starts: &[Vec<f64>], mut random: Pcg64) -> Self {
        let mut scatter = || -> Vec<f64> {
            let each = bounds.iter().cycle().take(settings.particles * bounds.len());
            each.map(|[low, high]| low + random.random::<f64>() * (high - low)).collect()
        };
        let mut positions = scatter();
        positions.iter_mut().zip(starts.iter().flatten()).for_each(|(position, start)| *position = *start);
        let velocities = scatter().iter().zip(&positions).map(|(aim, position)| 0.5 * (aim - position)).collect();
        let (best_positions, best_costs) = (positions.clone(), vec![f64::INFINITY; settings.particles]);
        Self {
            settings,
            bounds,
            positions,
            velocities,
            best_positions,
            best_costs,
            leader: 0,
            iterations: 0,
            stalled: 0,
            random,
        }
    }

    /// The best position so far, and its cost.
    pub fn best(&self) -> (&[f64], f64) {
        (&self.best_positions[self.leader * self.bounds.len()..][..self.bounds.len()], self.best_costs[self.leader])
    }

    /// Equation 1, and the rule that stops a swarm that no longer gains.
    pub fn is_done(&self) -> bool {
        let free = self.bounds.iter().filter(|[low, high]| low < high).count();
        let least = (self.settings.min_iterations + 5 * free).saturating_sub(25).max(1);
        self.iterations >= self.settings.max_iterations
            || self.iterations >= least && self.stalled >= self.settings.patience
    }

    /// One iteration. `evaluate` gets the particles' positions, row after row, and fills in their costs.
    pub fn step(&mut self, evaluate: impl FnOnce(&[f64], &mut [f64])) {
        if self.iterations > 0 {
            self.fly();
        }
        let (mut costs, before, size) = (vec![0.0; self.best_costs.len()], self.best().1, self.bounds.len());
        evaluate(&self.positions, &mut costs);
        for (particle, cost) in costs.into_iter().enumerate() {
            if cost < self.best_costs[particle] {
                self.best_costs[particle] = cost;
                let row = particle * size..(particle + 1) * size;
                self.best_positions[row.clone()].copy_from_slice(&self.positions[row]);
                if cost < self.best_costs[self.leader] {
                    self.leader = particle;
                }
            }
        }
        let now = self.best().1;
        self.stalled = if before - now > self.settings.tolerance * now.abs() { 0 } else { self.stalled + 1 };
        self.iterations += 1;
    }

    fn fly(&mut self) {
        let settings::Swarm { inertia, cognitive, social, .. } = self.settings;
        let size = self.bounds.len();
        let leader = &self.best_positions[self.leader * size..][..size];
        let moving = self.positions.iter_mut().zip(&mut self.velocities).zip(&self.best_positions);
        for (((position, velocity), own), (&[low, high], lead)) in moving.zip(self.bounds.iter().zip(leader).cycle()) {
            let bits: u64 = self.random.random();
            let [a, b] = [bits as u32, (bits >> 32) as u32].map(|half| f64::from(half) / f64::from(u32::MAX));
            *velocity = inertia * *velocity + cognitive * a * (own - *position) + social * b * (lead - *position);
            *position += *velocity;
            let wall = position.clamp(low, high);
            if wall != *position {
                (*position, *velocity) = ((2.0 * wall - *position).clamp(low, high), -*velocity);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inference::stream;

    /// Rastrigin's function, with its lowest of many dips at (1, 1, 1).
    fn dimpled(positions: &[f64], costs: &mut [f64]) {
        for (x, cost) in positions.chunks(3).zip(costs) {
            assert!(x.iter().all(|x| (-4.0..=3.0).contains(x)));
            *cost = x.iter().map(|x| (x - 1.0).powi(2) - 2.0 * (std::f64::consts::TAU * x).cos()).sum();
        }
    }

    #[test]
    fn it_finds_the_lowest_dip_and_a_saved_swarm_goes_on_unchanged() {
        let new = || Swarm::new(Default::default(), vec![[-4.0, 3.0]; 3], &[], stream(1, "test"));
        let (mut whole, mut saved) = (new(), new());
        while !whole.is_done() {
            whole.step(dimpled);
            saved.step(dimpled);
            saved = postcard::from_bytes(&postcard::to_vec(&saved).unwrap()).unwrap();
        }
        assert!(whole.best().0.iter().all(|x| (x - 1.0).abs() < 1e-2));
        assert_eq!(whole.best(), saved.best());
    }
}
