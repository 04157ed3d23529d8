//! Waves that revisit the families in the model: their components, their parameters and their evidence.

use super::solver::Solver;
use super::thresholds::*;
use super::{Evidence, Family, Outcome, ReviseTask, Revision};
use crate::cores;
use crate::executor::Executor;
use crate::source::Member;
use anyhow::Result;
use std::collections::BTreeSet;

impl Solver<'_> {
    fn gain_of(&self, family: &Family) -> f64 {
        family.entries().iter().map(|&entry| self.records[entry].evidence.gain).sum()
    }

    /// What the surest part of the model says about the source.
    pub fn learn(&mut self) {
        // One line does not fix a column, and may be a chance match.
        let is_firm = |first: &Member| {
            let Evidence { gain, counts, .. } = self.records[first.entry].evidence;
            gain > GROWING_GAIN && counts.clean + counts.blended >= 2 && self.entries[first.entry].is_molecule()
        };
        let is_strong = |family: &Family| family.emission.members.first().is_some_and(is_firm);
        let strong: Vec<usize> =
            (0..self.state.families.len()).filter(|&index| is_strong(&self.state.families[index])).collect();
        let had_one_velocity = self.state.context.molecular.separation_kms.is_none();
        self.state.learn_from(&strong);
        if had_one_velocity && self.state.context.molecular.separation_kms.is_some() {
            self.grown_at.clear();
        }
        for index in strong {
            let members = &self.state.families[index].emission.members;
            for member in
                members.iter().skip(1).filter(|member| self.records[member.entry].evidence.gain > GROWING_GAIN)
            {
                self.priors.learn_ratio(member.entry, member.ratio * self.priors.expectations[members[0].entry].ratio);
            }
        }
    }

    /// Tries a component more, or one fewer, in each family, and keeps the best change that pays.
    pub fn reshape(&mut self, executor: &mut dyn Executor, grow: bool) -> Result<usize> {
        let mut trials: Vec<(usize, Revision, f64)> = Vec::new();
        for (index, family) in
            self.state.families.iter().enumerate().filter(|(_, family)| family.molecules().count() > 0)
        {
            let (count, gain, first) =
                (family.emission.components.len(), self.gain_of(family), family.layers()[0].entry);
            let most = if self.entries[first].is_molecule() { MOST_COMPONENTS } else { 1 };
            let has_signal = gain > GROWING_GAIN || self.records[first].evidence.is_striking;
            let is_stale = self.grown_at.get(&index).is_none_or(|then| (gain - then).abs() > STALE_SHARE * then);
            let least = match self.priors.roles[first].components {
                Some(wanted) if grow && count < wanted => f64::NEG_INFINITY,
                None if grow && count < most && has_signal && is_stale => GROWING_SHARE * gain,
                None if !grow && count > 1 => -GROWING_SHARE * gain / 2.0,
                _ => continue,
            };
            let revisions = if grow {
                Revision::growth(self.state.wave().gas_of(first))
            } else {
                (0..count).map(Revision::Prune).collect()
            };
            trials.extend(revisions.into_iter().map(|revision| (index, revision, least)));
        }
        let job = |&(index, revision, _): &(usize, Revision, f64)| ReviseTask {
            family: self.state.families[index].clone(),
            revision,
        };
        let outcomes = self.state.run_wave(executor, trials.iter().map(job).collect())?;
        let mut trials: Vec<_> = trials.into_iter().zip(outcomes).collect();
        for ((.., least), outcome) in trials.iter_mut().filter(|_| grow) {
            if let [main, second] = &outcome.family.emission.components[..] {
                *least *= self.state.context.molecular.cost_share(main, second);
            }
        }
        trials.sort_by(|a, b| b.1.improvement.total_cmp(&a.1.improvement));
        let mut tried = BTreeSet::new();
        trials.retain(|((index, ..), _)| tried.insert(*index));
        let proposals = cores::map(&trials, |((index, _, least), outcome)| {
            (outcome.improvement > *least).then(|| self.state.propose(*index, outcome.family.clone()))
        });
        let mut changes = 0;
        for (((index, revision, least), Outcome { improvement, .. }), proposal) in trials.into_iter().zip(proposals) {
            let Some(proposal) = proposal else {
                self.grown_at.insert(index, self.gain_of(&self.state.families[index]));
                continue;
            };
            self.grown_at.remove(&index);
            if self.state.improve(proposal, least) {
                let name = &self.entries[self.state.families[index].entries()[0]].name;
                log::debug!("{revision:?} {name}: {improvement:.1}");
                changes += 1;
            }
        }
        Ok(changes)
    }

    /// Refits each family against all the others, and drops the entries whose evidence has gone.
    pub fn settle(&mut self, executor: &mut dyn Executor) -> Result<usize> {
        let present: Vec<usize> =
            (0..self.state.families.len()).filter(|&i| self.state.families[i] != Family::default()).collect();
        let job =
            |&index: &usize| ReviseTask { family: self.state.families[index].clone(), revision: Revision::Settle };
        let mut refits: Vec<_> =
            present.iter().copied().zip(self.state.run_wave(executor, present.iter().map(job).collect())?).collect();
        refits.sort_by(|a, b| b.1.improvement.total_cmp(&a.1.improvement));
        let proposals = cores::map(&refits, |(index, outcome)| {
            (outcome.improvement > NOTABLE_GAIN).then(|| self.state.propose(*index, outcome.family.clone()))
        });
        let sure: Vec<usize> =
            self.state.families.iter().flat_map(Family::entries).filter(|&entry| self.is_sure(entry)).collect();
        if sure.iter().any(|&entry| self.entries[entry].is_molecule()) {
            self.has_source = true;
        }
        let mut drops = 0;
        for ((index, Outcome { evidence, .. }), proposal) in refits.into_iter().zip(proposals) {
            if let Some(proposal) = proposal {
                self.state.improve(proposal, 0.0);
            }
            for evidence in evidence {
                let entry = evidence.entry;
                let has_kin = sure.iter().any(|&kin| self.priors.vouches_for(kin, entry));
                self.records[entry].probability =
                    if has_kin { self.priors.beside_kin(entry) } else { self.alone(entry) };
                self.records[entry].evidence = evidence;
            }
            drops += self.drop_failures(index);
        }
        Ok(drops)
    }

    /// The first member stays while any other does, seen or not, since its lines must not be overpredicted.
    fn drop_failures(&mut self, index: usize) -> usize {
        let mut family = self.state.families[index].clone();
        let entries = family.entries();
        let anchor = family.emission.members.first().map(|first| first.entry);
        let is_needed = |entry: usize| {
            Some(entry) == anchor && family.emission.members.iter().any(|member| self.passes(member.entry))
        };
        let failures: Vec<usize> =
            entries.into_iter().filter(|&entry| !self.passes(entry) && !is_needed(entry)).collect();
        for &entry in &failures {
            log::debug!("dropped {}: ln B {:.1}", self.entries[entry].name, self.records[entry].evidence.weight());
            self.records[entry].drops += 1;
            self.clouds_are_settled &= family.clouds.is_empty();
            family.remove(entry);
        }
        if !failures.is_empty() {
            self.state.replace(index, family);
        }
        failures.len()
    }
}
