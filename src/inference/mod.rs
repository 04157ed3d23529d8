//! Likelihoods, priors and optimisers: from data and a parameter map to a best fit and its errors.

mod descent;
mod fixed_model;
pub mod least_squares;
mod likelihood;
mod link;
mod null_distribution;
mod objective;
mod parameter_map;
pub mod search;
mod swarm;

pub use descent::{Descent, Quadratic};
pub use fixed_model::{Change, FixedModel};
pub use likelihood::Likelihood;
pub use link::Link;
pub use null_distribution::NullDistribution;
pub use objective::Objective;
pub use parameter_map::{Extra, ParameterMap, Part, Variable};
pub use swarm::Swarm;

use rand::SeedableRng;
use rand_pcg::Pcg64;

/// The random numbers of one piece of work, which depend on the run's seed and on what the work is.
pub fn stream(seed: u64, purpose: &str) -> Pcg64 {
    Pcg64::seed_from_u64(xxhash_rust::xxh3::xxh3_64_with_seed(purpose.as_bytes(), seed))
}
