//! The rounds of the joint method, and what it takes for an entry to pass.

use super::priors::SpeciesPriors;
use super::state::State;
use super::thresholds::*;
use super::{Evidence, Family};
use crate::catalog::Entry;
use crate::executor::Executor;
use crate::settings::Settings;
use crate::source::{Component, Molecule};
use anyhow::Result;
use std::collections::BTreeMap;

/// An entry's last trial or review.
#[derive(Clone, Default)]
pub struct Record {
    pub evidence: Evidence,
    /// Before the data.
    pub probability: f64,
    /// Its own, where it was last fitted outside the model.
    pub components: Vec<Component>,
    /// It was in the model that the run started from, and is never dropped.
    pub is_known: bool,
    /// It has been in the model, and lost its lines to others.
    pub drops: usize,
}

pub struct Solver<'a> {
    pub settings: &'a Settings,
    pub entries: &'a [Entry],
    pub priors: SpeciesPriors,
    pub state: State,
    pub records: Vec<Record>,
    /// Without one, nothing is accepted.
    pub has_source: bool,
    /// What is taken off the evidence that an entry needs, for now.
    leniency: f64,
    /// For each family, its gain when it last failed to grow.
    pub grown_at: BTreeMap<usize, f64>,
    /// Whether no search for clouds could find more than the last did.
    pub clouds_are_settled: bool,
}

impl Record {
    pub fn false_probability(&self) -> f64 {
        (1.0 + self.evidence.weight().exp() * self.probability / (1.0 - self.probability))
            .recip()
            .max(LEAST_FALSE_PROBABILITY)
    }
}

impl<'a> Solver<'a> {
    pub fn new(
        settings: &'a Settings,
        entries: &'a [Entry],
        priors: SpeciesPriors,
        state: State,
        has_source: bool,
    ) -> Self {
        let (records, grown_at) = (vec![Record::default(); entries.len()], BTreeMap::new());
        Self {
            settings,
            entries,
            priors,
            state,
            records,
            has_source,
            leniency: PROBATION,
            grown_at,
            clouds_are_settled: false,
        }
    }

    pub fn start_from(&mut self, known: Vec<Molecule>) {
        // A model that is far too bright would drag the baseline down with it.
        self.state.measure_residual();
        for molecule in
            known.into_iter().filter(|molecule| !molecule.members.is_empty() && !molecule.components.is_empty())
        {
            let mut index = self.priors.roles[molecule.members[0].entry].family;
            let is_cloud = molecule.components.iter().all(|component| component.foreground);
            if !is_cloud && !self.state.families[index].emission.members.is_empty() {
                // The user has untied it from its kin.
                index = self.set_apart(&molecule.members.iter().map(|member| member.entry).collect::<Vec<usize>>());
            }
            for member in &molecule.members {
                self.priors.roles[member.entry].family = index;
                self.records[member.entry] = Record { is_known: true, probability: 0.5, ..Default::default() };
            }
            let mut family = self.state.families[index].clone();
            if is_cloud {
                family.clouds.push(molecule)
            } else {
                family.emission = molecule
            }
            self.state.replace(index, family);
            self.has_source = true;
        }
    }

    pub fn solve(&mut self, executor: &mut dyn Executor) -> Result<()> {
        if self.records.iter().any(|record| record.is_known) {
            self.settle(executor)?;
            self.state.measure_residual();
        }
        for round in 0..MOST_ROUNDS {
            executor.announce(&format!("round {}", round + 1));
            let mut changes = self.seek(executor, EARLY_PROBABILITIES.get(round).copied())?;
            changes += self.absorb(executor)?;
            self.state.measure_residual();
            changes += self.settle(executor)?;
            self.learn();
            changes += usize::from(self.find_second_source());
            // Last, or a further component would get the credit for what a refit alone can gain.
            changes += self.reshape(executor, true)?;
            self.state.measure_null();
            if changes == 0 && round >= EARLY_PROBABILITIES.len() {
                break;
            }
        }
        executor.announce("pruning");
        self.leniency = 0.0;
        while self.reshape(executor, false)? + self.settle(executor)? > 0 {
            self.state.measure_null();
        }
        Ok(())
    }

    /// The ln of the Bayes factor that an entry of some probability needs.
    pub fn needed(&self, entry: usize, probability: f64) -> f64 {
        let most = if self.entries[entry].is_molecule() {
            self.settings.criteria.false_probability
        } else {
            SERIES_FALSE_PROBABILITY
        };
        ((1.0 - most) / most * (1.0 - probability) / probability).ln() - self.leniency
    }

    pub fn passes(&self, entry: usize) -> bool {
        let record = &self.records[entry];
        record.is_known || record.evidence.weight() >= self.needed(entry, record.probability)
    }

    pub fn is_sure(&self, entry: usize) -> bool {
        let record = &self.records[entry];
        record.is_known || record.evidence.weight() >= self.needed(entry, record.probability) + self.leniency
    }

    pub fn alone(&self, entry: usize) -> f64 {
        self.priors.roles[entry].alone * if self.has_source { 1.0 } else { NO_SOURCE_SHARE }
    }

    pub fn set_apart(&mut self, entries: &[usize]) -> usize {
        self.state.families.push(Family::default());
        self.priors.set_apart(entries)
    }
}
