//! One formula with all its states: its parameters, its best fit and its scores.

use super::fit::{BestFit, PackFit};
use crate::forward::ForwardModel;
use crate::identify::findings::{LineCounts, Status, Verdict};
use crate::identify::paper::matching::{Match, Observed};
use crate::inference::{ParameterMap, Part, Swarm, Variable, stream};
use crate::settings::{Criteria, Settings};
use crate::source::{Component, Molecule};

/// Smaller contributions to a peak are left out of Equations 19 and 22.
const LEAST_SHARE: f32 = 0.05;
/// A state has a real part in a peak when it gives this much of the model there.
const REAL_SHARE: f32 = 0.3;
/// A line is clean when its molecule gives this much of the model there.
const CLEAN_SHARE: f32 = 0.7;
/// One swarm in five ends with two components on one peak, or one on none. So each further component brings more swarms.
const SWARMS_PER_COMPONENT: usize = 3;

pub struct Pack {
    formula: String,
    parameters: ParameterMap,
    pub fit: BestFit,
    pub scores: Scores,
    pub is_merged: bool,
    /// Of a candidate, the states that have a real part in a true peak.
    pub matched: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Scores {
    /// Equation 17.
    total: f64,
    /// S₃.
    third: f64,
    counts: LineCounts,
}

/// Each state is a part of its own, which has the parameters that are shared in common with the others.
pub fn parameters(states: &[usize], components: usize, settings: &Settings, bounds: &[[f64; 2]; 5]) -> ParameterMap {
    let is_shared = settings.shared.each();
    let variable = |index: usize| match index {
        0 | 2 | 3 => Variable::log(bounds[index][0], bounds[index]),
        _ => Variable::linear(bounds[index][0], bounds[index], 1.0),
    };
    let mut parameters = ParameterMap::default();
    let unity = parameters.add_variable(Variable::fixed(1.0));
    for &entry in states {
        let mut part = Part { members: vec![(entry, unity)], components: Vec::new() };
        for component in 0..components {
            let values = std::array::from_fn(|index| match parameters.parts.first() {
                Some(first) if is_shared[index] => first.components[component].0[index],
                _ => parameters.add_variable(variable(index)),
            });
            part.components.push((values, Component::from_values([1.0; 5], false)));
        }
        parameters.parts.push(part);
    }
    parameters
}

impl Pack {
    pub fn new(formula: &str, states: &[usize], settings: &Settings, bounds: &[[f64; 2]; 5]) -> Self {
        let parameters = parameters(states, settings.components.get(formula).copied().unwrap_or(1), settings, bounds);
        Self {
            formula: formula.into(),
            parameters,
            fit: Default::default(),
            scores: Scores::default(),
            is_merged: false,
            matched: Vec::new(),
        }
    }

    /// A swarm that holds the best fit so far, if there is one. `phase` keys its random numbers.
    pub fn task(&self, settings: &Settings, phase: &str) -> PackFit {
        let random = stream(settings.seed, &format!("{phase} {}", self.formula));
        let swarm = Swarm::new(settings.swarm, self.parameters.bounds(), std::slice::from_ref(&self.fit.x), random);
        PackFit::new(self.parameters.clone(), settings.loss, swarm)
    }

    /// The swarms of a fit, of which the best counts.
    pub fn tasks(&self, settings: &Settings, phase: &str) -> Vec<PackFit> {
        let further = SWARMS_PER_COMPONENT * (self.parameters.parts[0].components.len() - 1);
        let others = (0..further).map(|number| self.task(settings, &format!("{phase} {number}")));
        std::iter::once(self.task(settings, phase)).chain(others).collect()
    }

    pub fn molecules(&self) -> Vec<Molecule> {
        self.parameters.molecules(&self.fit.x)
    }

    pub fn spectrum(&self, forward: &ForwardModel) -> Vec<f32> {
        forward.spectrum(self.molecules().iter().flat_map(Molecule::layers))
    }

    /// Scores it as a part of a combined model, and gives its own spectrum.
    pub fn score(&mut self, forward: &ForwardModel, observed: &Observed, combined_k: &[f32]) -> Vec<f32> {
        let ours_k = self.spectrum(forward);
        let whole_k: Vec<f32> = combined_k.iter().zip(&ours_k).map(|(theirs, ours)| theirs + ours).collect();
        let mut matches = observed.matches(&forward.band, &whole_k);
        matches.retain(|found| found.mean_k(&ours_k) >= LEAST_SHARE * found.mean_k(&whole_k));
        self.scores = Scores::new(&matches, &ours_k, &whole_k);
        let has_a_part = |state: &Molecule| {
            let state_k = forward.spectrum(state.layers());
            matches.iter().any(|found| found.is_true && found.mean_k(&state_k) > REAL_SHARE * found.mean_k(&whole_k))
        };
        self.matched = self.molecules().into_iter().filter(has_a_part).map(|state| state.members[0].entry).collect();
        ours_k
    }

    /// For one of its states.
    pub fn verdict(&self, has_a_peak: bool) -> Verdict {
        let Scores { total, third, counts } = self.scores;
        let scores = format!("S3 is {third:.2} and S_tot is {total:.1}");
        let (status, reason) = match (self.is_merged, has_a_peak) {
            (true, true) => (Status::Accepted, format!("The formula meets the criteria: {scores}.")),
            (true, false) => {
                (Status::Rejected, "The formula meets the criteria, but this state carries no peak.".into())
            }
            (false, false) => (Status::Rejected, "Its best fit matches no peak.".into()),
            (false, _) if total <= 0.0 => {
                (Status::Rejected, format!("Its missing lines outweigh its matches: {scores}."))
            }
            (false, _) => (
                Status::Candidate,
                format!("It matches peaks, but did not meet the criteria in the merge. Now {scores}."),
            ),
        };
        Verdict { status, reason, score: total, third_score: Some(third), counts, ..Default::default() }
    }
}

impl Scores {
    /// Equations 16 to 22: a pack's shares of the scores of the whole model's peaks.
    fn new(matches: &[Match], ours_k: &[f32], whole_k: &[f32]) -> Self {
        let (mut scores, mut true_scores) = (Self::default(), Vec::new());
        for found in matches {
            let share = found.mean_k(ours_k) / found.mean_k(whole_k);
            let share = if share > 1.0 - LEAST_SHARE { 1.0 } else { share };
            scores.total += f64::from(share * found.score);
            true_scores.extend(found.is_true.then_some(share * found.score));
            match (found.is_true, share >= CLEAN_SHARE) {
                (true, true) => scores.counts.clean += 1,
                (true, false) => scores.counts.blended += 1,
                (false, is_ours) => scores.counts.missing += usize::from(is_ours),
            }
        }
        true_scores.sort_by(|a, b| b.total_cmp(a));
        Self { third: true_scores.get(2).map_or(0.0, |&score| score.into()), ..scores }
    }

    /// Equation 23.
    pub fn satisfy(&self, criteria: &Criteria) -> bool {
        self.third > criteria.third_score && self.total > criteria.total_score
    }
}
