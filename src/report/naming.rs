//! A run's entries by the names that a journal prints.

use super::typeset;
use crate::identify::findings::{Carrier, Feature, Findings};
use crate::settings::Settings;
use crate::store::carrier_name;
use std::collections::BTreeSet;
use std::path::Path;

/// File names that say nothing of the source.
const GENERIC: [&str; 5] = ["spectrum", "spectra", "spec", "data", "cube"];

/// The stated name, or else that of the one spectrum's file, or else that of the spectra's folder.
pub fn source_name(settings: &Settings) -> Option<String> {
    let text = |name: Option<&std::ffi::OsStr>| name.map(|name| name.to_string_lossy().into_owned());
    let file = &settings.spectra.first().map_or(Path::new(""), |spectrum| &spectrum.file);
    let stem =
        text(file.file_stem()).filter(|stem| settings.spectra.len() == 1 && !GENERIC.contains(&&*stem.to_lowercase()));
    settings.name.clone().or(stem).or_else(|| text(file.parent()?.file_name()))
}

/// A file name for each entry that is safe in a shell and in LaTeX, and distinct in any letter case.
pub fn file_stems(findings: &Findings) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let stem = |(row, name): (usize, &str)| {
        let name = name.replace(";v=0;", ";").replace('=', "-");
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric() && !"+-".contains(c)).filter(|word| !word.is_empty());
        let stem: String = words.collect::<Vec<_>>().join("_").trim_start_matches('-').chars().take(80).collect();
        if !stem.is_empty() && taken.insert(stem.to_lowercase()) { stem } else { format!("{stem}__{row}") }
    };
    findings.entries.iter().map(|entry| entry.name.as_str()).enumerate().map(stem).collect()
}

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
