//! One task: entries, a background, a start and a seed, to a result.

mod executor;
pub mod joint;
pub mod measure;
mod objective;
pub mod pack;
mod recipe;
pub mod tile;

pub use executor::{Executor, Serial, Ticket};
pub use objective::Objective;
pub use recipe::{Part, Recipe, Variable};

use crate::loss::{Observed, Rest};
use crate::model::Stage;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What many tasks share. A run has a few stages, and a new background for each wave of tasks.
#[derive(Clone)]
pub struct Scene {
    pub stage: Arc<Stage>,
    pub background: Arc<Background>,
}

/// The rest of the model, frozen while a task runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Background {
    /// For tasks that bring their own data.
    #[default]
    None,
    /// For the paper's method.
    Peaks(Observed),
    Model(Rest),
    Joint(Box<joint::Context>),
}

impl Scene {
    /// # Panics
    /// If the background is of another kind: whoever submits a task gives it the kind that it needs.
    pub fn rest(&self) -> &Rest {
        let Background::Model(rest) = &*self.background else { panic!("this task needs a model as its background") };
        rest
    }

    fn bench(&self) -> joint::Bench<'_> {
        let Background::Joint(context) = &*self.background else {
            panic!("this task needs the joint model as its background")
        };
        joint::Bench { stage: &self.stage, context }
    }

    fn observed(&self) -> &Observed {
        let Background::Peaks(observed) = &*self.background else { panic!("this task needs peaks as its background") };
        observed
    }
}

/// Work in any state of progress: saved between two steps, it goes on as if it had never stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Joint(joint::Job),
    Pack(Box<pack::Job>),
    Measure(measure::Job),
    Tile(tile::Job),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Joint(joint::Outcome),
    Pack(pack::Outcome),
    Measure(measure::Outcome),
    Tile(tile::Outcome),
}

impl Task {
    /// Advances to the next point at which it can be saved.
    pub fn step(&mut self, scene: &Scene) -> Option<Outcome> {
        match self {
            Self::Joint(job) => Some(Outcome::Joint(job.run(scene.bench()))),
            Self::Pack(job) => job.step(&scene.stage, scene.observed()).map(Outcome::Pack),
            Self::Measure(job) => job.step(scene).map(Outcome::Measure),
            Self::Tile(job) => job.step(scene).map(Outcome::Tile),
        }
    }

    /// A guess at the time it takes, to compare with others of its submission.
    pub fn weight(&self, stage: &Stage) -> u64 {
        match self {
            Self::Joint(job) => job.weight(stage),
            Self::Pack(job) => job.weight(stage),
            Self::Measure(job) => job.weight(stage),
            Self::Tile(job) => job.weight(),
        }
    }
}
