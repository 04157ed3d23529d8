//! The joint method's tasks. Each proposes a change to one family, against the rest of the model.

use super::{Absorber, Evidence, Family, Gas, Revision, Search};
use crate::catalog::chemistry::{Ceiling, Expectation};
use crate::executor::Task;
use crate::forward::ForwardModel;
use crate::inference::Objective;
use crate::inference::{FixedModel, Likelihood, NullDistribution};
use crate::source::Member;
use serde::{Deserialize, Serialize};

/// All that the tasks of a wave share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// With the whole model.
    pub fixed: FixedModel,
    pub null: NullDistribution,
    /// The width to which significances are smoothed.
    pub fwhm_kms: f64,
    pub molecular: Gas,
    pub ionised: Gas,
    /// The entries from this one on are series of recombination lines.
    pub first_series: usize,
    /// For each entry.
    pub expectations: Vec<Expectation>,
    pub ceilings: Vec<Ceiling>,
    /// The H₂, averaged over the beam, at which no molecule found so far is more abundant than it has ever been seen.
    pub h2_cm2: f64,
    pub seed: u64,
}

/// Looks for an entry that is not in the model. Decoys are run if the evidence is just over `needed`.
#[derive(Serialize, Deserialize)]
pub struct SearchTask {
    pub search: Search,
    pub needed: f64,
}

/// The same search, with the entry's lines shifted.
#[derive(Serialize, Deserialize)]
pub struct DecoyTask {
    pub search: Search,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ReviseTask {
    pub family: Family,
    pub revision: Revision,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// The family as it would be.
    pub family: Family,
    pub tie: Tie,
    /// How far the change raises [`Family::score`], against the frozen background.
    pub improvement: f64,
    /// For the entry that was sought, for each of its decoys, or for each entry of a family that was settled.
    pub evidence: Vec<Evidence>,
}

/// How an entry that was found stands to its family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tie {
    /// It is a further member of components that are unchanged, so it can join beside others.
    Joins(Member),
    /// It is in the family's components, which had to change.
    Reshapes,
    /// It brings a component of its own.
    #[default]
    Brings,
    /// It cannot share components with its kin, and the outcome's family is its own.
    Apart,
}

/// A context on its forward model.
#[derive(Clone, Copy)]
pub struct Wave<'a> {
    pub forward: &'a ForwardModel,
    pub context: &'a Context,
}

impl<'a> Wave<'a> {
    pub fn against(&self, fixed: &'a FixedModel) -> Objective<'a> {
        Objective { forward: self.forward, fixed, likelihood: Likelihood::ASYMMETRIC, shift: 0 }
    }

    pub fn gas_of(&self, entry: usize) -> &'a Gas {
        if entry < self.context.first_series { &self.context.molecular } else { &self.context.ionised }
    }
}

impl Task for SearchTask {
    const NAME: &'static str = "search";
    type Background = Context;
    type Output = Outcome;

    fn step(&mut self, forward: &ForwardModel, context: &Context) -> Option<Outcome> {
        Some(self.search.run(Wave { forward, context }, self.needed))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.line_count(self.search.entry) as u64
    }
}

impl Task for DecoyTask {
    const NAME: &'static str = "decoys";
    type Background = Context;
    type Output = Vec<Evidence>;

    fn step(&mut self, forward: &ForwardModel, context: &Context) -> Option<Vec<Evidence>> {
        Some(self.search.decoys(Wave { forward, context }, self.count))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.line_count(self.search.entry) as u64
    }
}

impl Task for Absorber {
    const NAME: &'static str = "absorb";
    type Background = Context;
    type Output = Outcome;

    fn step(&mut self, forward: &ForwardModel, context: &Context) -> Option<Outcome> {
        Some(self.run(Wave { forward, context }))
    }

    fn weight(&self, _: &ForwardModel) -> u64 {
        1000 * (1 + self.family.clouds_of(self.entry).len()) as u64
    }
}

impl Task for ReviseTask {
    const NAME: &'static str = "revise";
    type Background = Context;
    type Output = Outcome;

    fn step(&mut self, forward: &ForwardModel, context: &Context) -> Option<Outcome> {
        Some(self.revision.run(Wave { forward, context }, &self.family))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.effort(self.family.layers().iter().map(|layer| layer.entry)) as u64
    }
}
