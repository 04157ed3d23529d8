//! A search for some species only.
//!
//! A molecule cannot be judged without those that its lines are blended with, or that show where the source is. So the
//! joint method fits the whole catalogue, and its findings are then cut down to the species that were asked for.

use super::findings::Findings;
use crate::catalog::Entry;
use crate::forward::ForwardModel;
use crate::source::Molecule;
use std::collections::BTreeSet;

/// The formulas and states that were asked for. A list with hyperfine structure stands for the plain one.
pub struct Listed(BTreeSet<String>);

fn formula_and_state(entry: &Entry) -> &str {
    entry.name.rsplit_once(';').map_or(&entry.name, |(start, _)| start)
}

impl Listed {
    pub fn new(entries: &[Entry]) -> Self {
        Self(entries.iter().map(|entry| formula_and_state(entry).to_owned()).collect())
    }

    /// Those of a blind search's entries that do not repeat the lines of the listed ones.
    pub fn others(listed: &[Entry], mut blind: Vec<Entry>) -> Vec<Entry> {
        let blind_names: BTreeSet<String> = blind.iter().map(|entry| entry.name.clone()).collect();
        let replaces = |ours: &Entry, theirs: &Entry| {
            ours.name == theirs.name || !blind_names.contains(&ours.name) && ours.formula() == theirs.formula()
        };
        blind.retain(|theirs| !listed.iter().any(|ours| replaces(ours, theirs)));
        blind
    }

    pub fn cut_down(&self, findings: &mut Findings) {
        let is_kept = |entry: &Entry| !entry.is_molecule() || self.0.contains(formula_and_state(entry));
        let mut kept = 0..;
        let places: Vec<Option<usize>> =
            findings.entries.iter().map(|entry| if is_kept(entry) { kept.next() } else { None }).collect();
        let renumber = |entry: &mut usize| places[*entry].map(|place| *entry = place).is_some();
        let members = findings.molecules.iter().flat_map(|molecule| &molecule.members);
        let others: BTreeSet<usize> =
            members.map(|member| member.entry).filter(|&entry| places[entry].is_none()).collect();

        findings.entries.retain(is_kept);
        findings.molecules.retain_mut(|molecule| {
            molecule.members.retain_mut(|member| renumber(&mut member.entry));
            molecule.rebase();
            !molecule.members.is_empty()
        });
        findings.verdicts.retain_mut(|verdict| {
            verdict.kin.take_if(|kin| !renumber(&mut kin.parent));
            renumber(&mut verdict.entry)
        });
        findings.totals.retain_mut(|total| {
            if total.parent.take_if(|parent| !renumber(parent)).is_some() {
                total.ratio = None;
            }
            total.rare.take_if(|rare| !renumber(rare));
            renumber(&mut total.entry)
        });
        for line in &mut findings.lines {
            line.carrier.take_if(|carrier| !renumber(&mut carrier.entry));
            line.others.retain_mut(|(entry, _)| renumber(entry));
        }
        if !others.is_empty() {
            let forward = ForwardModel::of_placed_lines(
                findings.band.clone(),
                &findings.entries,
                findings.v_lsr_kms,
                findings.fwhm_kms,
            );
            findings.model_k = forward.spectrum(findings.molecules.iter().flat_map(Molecule::layers));
            findings.assumptions.push(format!(
                "Entries that were not asked for, {} in all, were fitted too and are left out. --species all shows them.",
                others.len()
            ));
        }
    }
}
