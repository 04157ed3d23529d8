//! Gives the molecules that a model takes out of LTE their collision rates.

use super::ModelFile;
use crate::catalog::Entry;
use crate::catalog::rates::RateFiles;
use crate::source::spec::MoleculeSpec;
use crate::source::ties::Slot;
use crate::source::{Member, Parameter};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::path::PathBuf;

impl ModelFile {
    /// Also looks for rates in these files and folders, after those that the model names.
    pub fn with_rates(mut self, paths: &[PathBuf]) -> Self {
        self.further_rates.extend_from_slice(paths);
        self
    }

    /// An entry of an earlier run keeps the rates that were stored with it, unless the model no longer names their files.
    pub(super) fn attach_rates(&self, specs: &mut [MoleculeSpec], entries: &mut [Entry]) -> Result<()> {
        let is_collisional = |spec: &MoleculeSpec| spec.molecule.components.iter().any(|gas| gas.non_lte.is_some());
        let members = specs.iter().filter(|spec| is_collisional(spec)).flat_map(|spec| &spec.molecule.members);
        let mut wanted: BTreeSet<usize> = members.map(|member| member.entry).collect();
        wanted.retain(|&at| {
            let is_replaced =
                !self.rates.is_empty() && entries[at].rates.iter().any(|own| !self.rates.contains(&own.path));
            entries[at].is_molecule() && entries[at].is_ground_state() && (entries[at].rates.is_empty() || is_replaced)
        });
        if !wanted.is_empty() {
            let files = RateFiles::open(&[&self.rates[..], &self.further_rates].concat())?;
            wanted.into_iter().try_for_each(|at| files.attach(&mut entries[at]))?;
        }
        let mut left_in_lte = Vec::new();
        for spec in specs.iter_mut().filter(|spec| is_collisional(spec)) {
            let own = spec.molecule.members.iter().map(|&Member { entry, .. }| &entries[entry]);
            let (with, without): (Vec<&Entry>, Vec<&Entry>) = own.partition(|entry| !entry.rates.is_empty());
            let lacking = without.iter().find(|entry| with.is_empty() || entry.is_ground_state());
            let Some(Entry { name, .. }) = lacking else { continue };
            let has_own_density = spec
                .slots()
                .any(|slot| matches!(slot, Slot::Value(_, Parameter::Density)) && spec.shared(slot).is_none());
            ensure!(
                with.is_empty() && !has_own_density,
                "{name} is given a density, but no file of collision rates with H2 has its lines. Add one to `rates`, \
                 or make it a molecule of its own with no density"
            );
            left_in_lte.push(name.as_str());
            spec.molecule.components.iter_mut().for_each(|gas| gas.non_lte = None);
            spec.sharing.retain(|slot, _| !matches!(slot, Slot::Value(_, Parameter::Density | Parameter::FormRatio)));
        }
        if !left_in_lte.is_empty() {
            log::warn!("In LTE at the kinetic temperature, for want of collision rates: {}", left_in_lte.join(" "));
        }
        Ok(())
    }
}
