//! Waves that bring entries into the model, in emission and in absorption.

use super::clouds::cold_cloud;
use super::solver::{Record, Solver};
use super::thresholds::*;
use super::{Absorber, Evidence, Family, Outcome, Search, SearchTask, Tie};
use crate::executor::Executor;

use crate::source::{Component, Layer};
use anyhow::Result;

impl Solver<'_> {
    /// How to search for an entry that does not emit in the model, and its probability before that.
    pub fn search_for(&self, entry: usize) -> Option<(Search, f64)> {
        let role = &self.priors.roles[entry];
        let (family, kin) = (&self.state.families[role.family], &self.priors.families[role.family]);
        if family.emits(entry) || !kin.contains(&entry) {
            return None;
        }
        let parent = Some(kin[0]).filter(|&main| main != entry && self.priors.expectations[main].is_main());
        let probability = match family.emission.members.is_empty() {
            true => self.alone(entry),
            false => self.priors.beside_kin(entry),
        };
        let may_stray =
            !family.emission.members.is_empty() && self.entries[entry].is_molecule() && self.is_loose(family);
        Some((Search { entry, family: family.clone(), may_stray, parent }, probability))
    }

    /// Searches for all that is not in the model or, in an early round, for ties and for molecules of `least` probability.
    pub fn seek(&mut self, executor: &mut dyn Executor, least: Option<f64>) -> Result<usize> {
        let mut searches = Vec::new();
        for (mut search, probability) in (0..self.entries.len()).filter_map(|entry| self.search_for(entry)) {
            let (role, is_tied) = (&self.priors.roles[search.entry], !search.family.emission.members.is_empty());
            let leads = self.priors.families[role.family][0] == search.entry;
            let is_due = least.is_none_or(|least| is_tied || leads && role.alone >= least);
            search.may_stray &= least.is_none();
            if is_due && self.records[search.entry].drops < MOST_DROPS {
                searches.push((search, probability));
            }
        }
        let job = |(search, probability): &(Search, f64)| self.search_task(search, *probability);
        let outcomes = self.state.run_wave(executor, searches.iter().map(job).collect())?;

        let mut proposals = Vec::new();
        for ((search, probability), outcome) in searches.into_iter().zip(outcomes) {
            let (entry, probability) = (search.entry, self.probability_of(search.entry, probability, &outcome));

            let Record { is_known, drops, .. } = self.records[entry];
            if !is_known && !search.family.entries().contains(&entry) {
                let ours = outcome.family.emission.layers().filter(|layer| layer.entry == entry);
                let components = ours.map(|layer| layer.component).collect();
                self.records[entry] =
                    Record { evidence: outcome.evidence[0], probability, components, is_known, drops };
            }
            if self.is_due(entry, probability, &outcome) {
                proposals.push((search, outcome, probability));
            }
        }
        // Of two that would explain the same lines, the likelier goes first.
        let worth = |(_, outcome, probability): &(Search, Outcome, f64)| {
            outcome.improvement + 2.0 * (probability / (1.0 - probability)).ln()
        };
        proposals.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        let mut changes = 0;
        for (search, outcome, _) in proposals {
            changes += usize::from(self.admit(&search, outcome));
        }

        Ok(changes)
    }

    pub fn search_task(&self, search: &Search, probability: f64) -> SearchTask {
        SearchTask { search: search.clone(), needed: self.needed(search.entry, probability) }
    }

    /// Whether an outcome earns an entry its place in the model.
    pub fn is_due(&self, entry: usize, probability: f64, outcome: &Outcome) -> bool {
        outcome.improvement > 0.0 && outcome.evidence[0].weight() >= self.needed(entry, probability)
    }

    /// An entry that does not share its kin's gas is no likelier for their being there.
    pub fn probability_of(&self, entry: usize, before: f64, outcome: &Outcome) -> f64 {
        let is_tied = matches!(outcome.tie, Tie::Joins(_) | Tie::Reshapes);
        if is_tied { before } else { before.min(self.priors.roles[entry].alone) }
    }

    fn admit(&mut self, search: &Search, outcome: Outcome) -> bool {
        let mut index = self.priors.roles[search.entry].family;
        let mut family = self.state.families[index].clone();
        match outcome.tie {
            Tie::Joins(member) if family.emission.components == search.family.emission.components => {
                family.join(member, self.state.wave())
            }
            Tie::Reshapes | Tie::Brings if family == search.family => family = outcome.family,
            Tie::Apart => {
                (index, family) = (self.state.families.len(), outcome.family);
                self.state.families.push(Family::default());
            }
            _ => return false,
        }
        let is_in = self.state.improve(self.state.propose(index, family), KEPT_SHARE * outcome.improvement);
        // An entry that is put off stays with its kin, which can still rule it out.
        match (outcome.tie, is_in) {
            (Tie::Apart, true) => _ = self.priors.set_apart(&[search.entry]),
            (Tie::Apart, false) => _ = self.state.families.pop(),
            _ => {}
        }
        let (name, Evidence { gain, ln_factor, .. }) = (&self.entries[search.entry].name, outcome.evidence[0]);
        log::debug!("{} {name}: gain {gain:.1}, ln B {ln_factor:.1}", if is_in { "took" } else { "put off" });
        is_in
    }

    fn is_loose(&self, family: &Family) -> bool {
        family
            .entries()
            .iter()
            .map(|&entry| self.records[entry].evidence.counts)
            .map(|n| n.clean + n.blended)
            .sum::<usize>()
            < FIRM_LINES
    }

    /// Searches for the foreground clouds of the usual absorbers.
    pub fn absorb(&mut self, executor: &mut dyn Executor) -> Result<usize> {
        if self.clouds_are_settled || !self.has_source {
            return Ok(0);
        }
        let absorbers: Vec<Absorber> = (0..self.entries.len()).filter_map(|entry| self.absorber(entry)).collect();
        let outcomes = self.state.run_wave(executor, absorbers.clone())?;
        let mut proposals: Vec<_> = absorbers.iter().zip(outcomes).filter(|(_, o)| o.improvement > 0.0).collect();
        proposals.sort_by(|a, b| b.1.improvement.total_cmp(&a.1.improvement));
        let (mut changes, mut is_put_off) = (0, false);
        for (Absorber { entry, family: old, .. }, Outcome { family, improvement, evidence, .. }) in proposals {
            let (index, probability) = (self.priors.roles[*entry].family, self.alone(*entry));
            let is_new = !old.entries().contains(entry);
            is_put_off |= self.state.families[index] != *old;
            let is_due = self.state.families[index] == *old
                && (!is_new || evidence[0].weight() >= self.needed(*entry, probability));
            if is_due && self.state.improve(self.state.propose(index, family), KEPT_SHARE * improvement) {
                log::debug!("clouds of {}: {improvement:.1}", self.entries[*entry].name);
                changes += usize::from(improvement > NOTABLE_CLOUD_GAIN);
                if is_new {
                    (self.records[*entry].evidence, self.records[*entry].probability) = (evidence[0], probability);
                }
            }
        }
        self.clouds_are_settled =
            changes == 0 && !is_put_off && self.state.families.iter().any(|family| !family.clouds.is_empty());
        Ok(changes)
    }

    pub fn absorber(&self, entry: usize) -> Option<Absorber> {
        let role = &self.priors.roles[entry];
        let rank = role.absorber_rank.filter(|&rank| rank <= 1 && self.records[entry].drops < MOST_DROPS)?;
        let cold = Layer { entry, component: Component { fwhm_kms: 1.0, ..cold_cloud(self.state.wave(), entry) } };
        if self.state.forward.most_opacity(&cold) < LEAST_CLOUD_OPACITY {
            return None;
        }
        let others =
            self.state.families.iter().flat_map(|family| &family.clouds).filter(|c| c.members[0].entry != entry);
        let mut patterns: Vec<Vec<Component>> = others.map(|clouds| clouds.components.clone()).collect();
        // A weak absorber is only seen in clouds that the strong ones show, or in the source's own envelope.
        let known_kms =
            patterns.iter().flatten().map(|cloud| cloud.offset_kms).chain([self.state.context.molecular.offset_kms]);
        let near_kms = if rank == 0 { Vec::new() } else { known_kms.collect() };
        patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.len()));
        patterns.truncate(PATTERNS);
        Some(Absorber {
            entry,
            family: self.state.families[role.family].clone(),
            near_kms,
            patterns,
            self_absorbs: role.self_absorbs,
        })
    }
}
