//! The joint method's tasks. Each proposes a change to one family, against the rest of the model.

use super::thresholds::*;
use super::{Absorber, Evidence, Family, Gas, Revision, Search};
use crate::catalog::chemistry::{Abundance, Expectation};
use crate::executor::Task;
use crate::forward::ForwardModel;
use crate::inference::Objective;
use crate::inference::{FixedModel, Likelihood, NullDistribution};
use crate::source::Member;
use crate::survey::band::Band;
use crate::survey::smooth::Triangle;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// All that the tasks of a wave share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// With the whole model.
    pub fixed: FixedModel,
    /// The noise alone. That of `fixed` also allows for lines of a shape that the model lacks.
    #[serde(with = "crate::floats")]
    pub noise_k: Arc<Vec<f32>>,
    /// Of the residual times `polarity`.
    pub null: NullDistribution,
    /// 1 where unexplained lines are in emission, and -1 where they are in absorption.
    pub polarity: f32,
    /// The width to which significances are smoothed.
    pub fwhm_kms: f64,
    pub molecular: Gas,
    pub ionised: Gas,
    /// The entries from this one on are series of recombination lines.
    pub first_series: usize,
    /// For each entry.
    pub expectations: Vec<Expectation>,
    pub ceilings: Vec<Abundance>,
    /// The H₂, averaged over the beam, at which no molecule found so far is more abundant than is ever seen.
    pub h2_cm2: f64,

    pub seed: u64,
}

impl Context {
    /// A bright line seldom has just the model's shape, so the noise of a fit is raised by a share of the lines nearby.
    /// Troughs in front of an emitting source keep their noise, which is what tells one cloud from the next.
    pub fn take_data(&mut self, band: &Band, data_k: Vec<f32>) {
        let (model_k, noise_k) = (self.fixed.model_k(), &self.noise_k);

        let raised_k = band.each_channel(|segment, channel| {
            let [core, wings] =
                [CORE_FWHM, WINGS_FWHM].map(|widths| Triangle::new(segment, widths * self.fwhm_kms, channel));
            let left_k = |at: usize| self.polarity * (data_k[at] - model_k[at]);
            let unexplained_k = (SHAPE_SHARE * core.most(left_k)).max(WING_SHARE * wings.most(left_k));
            let line_k = EXPLAINED_SHARE * core.most(|at| self.polarity * data_k[at]);
            (noise_k[channel].powi(2) + line_k.max(unexplained_k).powi(2)).sqrt()
        });
        (self.fixed.data_k, self.fixed.noise_k) = (Arc::new(data_k), Arc::new(raised_k));
    }
}

/// Looks for an entry that is not in the model. It stops trying further routes once its evidence is well over `needed`.
#[derive(Serialize, Deserialize)]
pub struct SearchTask {
    pub search: Search,
    pub needed: f64,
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
    /// For the entry that was sought, or for each entry of a family that was settled.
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
        Objective { forward: self.forward, fixed, likelihood: Likelihood::ASYMMETRIC.facing(self.context.polarity) }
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
