//! The joint method's tasks. Each proposes a change to one family, against the rest of the model.

mod clouds;
mod evidence;
mod family;
mod revise;
mod scan;
mod search;

pub use clouds::Absorber;
pub use evidence::{Evidence, LineCounts, OWN_SHARE, SEEN_SIGMAS, TELLING_SIGMAS};
pub use family::{Family, Gas};
pub use revise::Revision;
pub use search::Search;

use super::Objective;
use crate::catalog::chemistry::{Ceiling, Expectation};
use crate::loss::{Chance, Likelihood, Rest};
use crate::model::{Member, Stage};
use serde::{Deserialize, Serialize};

/// All that the tasks of a wave share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// With the whole model.
    pub rest: Rest,
    pub chance: Chance,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Job {
    /// Looks for an entry that is not in the model. Decoys are run if the evidence is just over `needed`.
    Search {
        search: Search,
        needed: f64,
    },
    /// The same search, with the entry's lines shifted.
    Decoys {
        search: Search,
        count: usize,
    },
    /// Looks for an entry's foreground clouds.
    Absorb(Absorber),
    Revise {
        family: Family,
        revision: Revision,
    },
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

/// A context on its stage.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub stage: &'a Stage,
    pub context: &'a Context,
}

impl<'a> Bench<'a> {
    pub fn against(&self, rest: &'a Rest) -> Objective<'a> {
        Objective { stage: self.stage, rest, likelihood: Likelihood::LOPSIDED, shift: 0 }
    }

    fn gas_of(&self, entry: usize) -> &'a Gas {
        if entry < self.context.first_series { &self.context.molecular } else { &self.context.ionised }
    }
}

impl Job {
    pub fn run(&self, bench: Bench) -> Outcome {
        match self {
            Self::Search { search, needed } => search.run(bench, *needed),
            Self::Decoys { search, count } => Outcome { evidence: search.decoys(bench, *count), ..Default::default() },
            Self::Absorb(absorber) => absorber.run(bench),
            Self::Revise { family, revision } => revision.run(bench, family),
        }
    }

    pub fn weight(&self, stage: &Stage) -> u64 {
        let lines = match self {
            Self::Search { search, .. } | Self::Decoys { search, .. } => stage.line_count(search.entry),
            Self::Absorb(absorber) => 1000 * (1 + absorber.family.clouds_of(absorber.entry).len()),
            Self::Revise { family, .. } => stage.effort(family.layers().iter().map(|layer| layer.entry)),
        };
        lines as u64
    }
}
