//! A run's entries by the names that a journal prints.

use super::typeset;
use crate::identify::findings::{Carrier, Feature, Findings};
use crate::store::carrier_name;

/// Typesets each name once, since a survey has far more lines than entries.
pub struct Naming<'a> {
    findings: &'a Findings,
    species: Vec<String>,
    formulas: Vec<String>,
}

impl<'a> Naming<'a> {
    pub fn new(findings: &'a Findings) -> Self {
        let names =
            findings.entries.iter().map(|entry| (typeset::species(&entry.name), typeset::formula(entry.formula())));
        let (species, formulas) = names.unzip();
        Self { findings, species, formulas }
    }

    pub fn entry(&self, entry: usize) -> &str {
        &self.species[entry]
    }

    /// A molecule's entry, or a recombination line.
    pub fn carrier(&self, carrier: &Carrier) -> &str {
        let is_molecule = self.findings.entries[carrier.entry].is_molecule();
        if is_molecule { self.entry(carrier.entry) } else { carrier_name(self.findings, carrier) }
    }

    /// What is written above a peak.
    pub fn peak(&self, feature: &Feature) -> &str {
        let Some(carrier) = &feature.carrier else { return "U" };
        let entry = &self.findings.entries[carrier.entry];
        if entry.is_molecule() && entry.is_ground_state() {
            &self.formulas[carrier.entry]
        } else {
            self.carrier(carrier)
        }
    }
}
