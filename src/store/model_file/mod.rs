//! The model as a file that a person can edit: model.toml, and XCLASS's molfit.

mod lookup;
mod molfit;
mod rates;
mod toml;
mod typed;
mod write;
mod xclass;

pub use self::lookup::{Lookup, gather};
pub use self::molfit::molfit;
pub(crate) use self::typed::PLAUSIBLE_RATIO;
pub use self::write::model_toml;

use crate::catalog::{Catalog, Entry};
use crate::error::{Blame, ErrorKind};
use crate::source::Component;
use crate::source::spec::MoleculeSpec;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use typed::Block;

pub const MODEL_FILE: &str = "model.toml";
/// Version 2 adds profiles, zones, envelopes, the continuum, densities and named parameters to version 1.
const FORMAT_VERSION: u32 = 2;
const MOST_MB: u64 = 4;
const MOST_COMPONENTS: usize = 5000;

/// The model file that a path means: itself, or the one of a run.
pub fn locate(path: &Path) -> PathBuf {
    let is_run = path.is_dir() || path.ends_with(super::RESULTS_FILE);
    if is_run { super::folder_of(path).join(MODEL_FILE) } else { path.into() }
}

/// A model file as it was typed: its names are not yet looked up.
#[derive(Debug, Default)]
pub struct ModelFile {
    path: PathBuf,
    pub v_lsr_kms: Option<f64>,
    pub catalog: Vec<PathBuf>,
    /// Files and folders of collision rates: the model's own, and those from elsewhere.
    rates: Vec<PathBuf>,
    further_rates: Vec<PathBuf>,
    blocks: Vec<Block>,
    /// Such a file was written for another catalogue, so the entries that this one lacks are left out.
    is_molfit: bool,
    limits: xclass::Limits,
}

/// The molecules of a file that have lines in the band.
#[derive(Debug, Default)]
pub struct Model {
    pub accepted: Vec<MoleculeSpec>,
    /// Those with `accept = false`.
    pub candidates: Vec<MoleculeSpec>,
}

impl ModelFile {
    /// Reads TOML if the name ends in `.toml`, and otherwise molfit.
    pub fn read(path: &Path) -> Result<Self> {
        let file = super::read_text(path, MOST_MB).and_then(|text| Self::parse(&text, path));
        file.with_context(|| format!("cannot read the model {}", path.display())).blame(ErrorKind::Model)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let is_toml =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) || text.contains("[[molecule]]");
        let file = if is_toml { self::toml::parse(text)? } else { self::molfit::parse(text)? };
        file.check_size()?;
        let located =
            |files: &Vec<PathBuf>| files.iter().map(|file| path.parent().unwrap_or(path).join(file)).collect();
        let [catalog, rates] = [&file.catalog, &file.rates].map(located);
        Ok(Self { path: path.into(), catalog, rates, ..file })
    }

    /// Adds the isotopologues in one of XCLASS's iso ratio files, if one is given.
    pub fn with_iso_ratios(mut self, path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(self) };
        let added = super::read_text(path, MOST_MB).and_then(|text| xclass::add_iso_ratios(&mut self.blocks, &text));
        added.and_then(|()| self.check_size()).with_context(|| format!("cannot read the ratios {}", path.display()))?;
        Ok(self)
    }

    fn check_size(&self) -> Result<()> {
        let count: usize = self.blocks.iter().map(|block| block.rows.len().max(1) * block.members.len()).sum();
        ensure!(
            count <= MOST_COMPONENTS,
            "its entries have {count} components in all, and the limit is {MOST_COMPONENTS}"
        );
        Ok(())
    }

    /// Leaves out the recombination lines, which a search adds by itself.
    pub fn without_recombination(mut self) -> Self {
        self.blocks.retain(|block| !lookup::is_series(&block.members[0].0));
        self
    }

    /// Looks the names up in `entries`, and adds from the catalogue those that are not there.
    ///
    /// The offsets are from `v_lsr_kms`, whatever the file's own is.
    pub fn resolve(
        &self,
        entries: &mut Vec<Entry>,
        rest_ranges_mhz: &[[f64; 2]],
        v_lsr_kms: f64,
        open: impl FnOnce() -> Result<Catalog>,
    ) -> Result<Model> {
        let members = self.blocks.iter().flat_map(|block| &block.members);
        let typed = members.map(|(name, ratio)| (name.as_str(), format!("line {}", ratio.line)));
        let resolve = || -> Result<Model> {
            lookup::gather_known(typed.collect(), self.is_molfit, entries, rest_ranges_mhz, open)?;
            let lookup = Lookup::new(entries);
            let mut model = Model { accepted: self.specs(true, &lookup)?, candidates: self.specs(false, &lookup)? };
            self.limit_lines(&mut model.accepted, entries);
            [&mut model.accepted, &mut model.candidates]
                .into_iter()
                .try_for_each(|specs| self.attach_rates(specs, entries))?;
            self.warn_of_lost_dust(&model.accepted);
            let shift_kms = self.v_lsr_kms.map_or(0.0, |own_kms| crate::physics::offset_kms(v_lsr_kms, own_kms));
            model.accepted.iter_mut().chain(&mut model.candidates).for_each(|spec| spec.shift(shift_kms));
            Ok(model)
        };
        resolve().with_context(|| format!("in the model {}", self.path.display())).blame(ErrorKind::Model)
    }

    fn specs(&self, accepted: bool, lookup: &Lookup) -> Result<Vec<MoleculeSpec>> {
        // A candidate may be tied to an accepted molecule, but not the other way round.
        let (mut blocks, candidates): (Vec<&Block>, Vec<&Block>) = self.blocks.iter().partition(|block| block.accepted);
        blocks.extend(candidates.into_iter().filter(|_| !accepted));
        let specs = typed::specs(&blocks, lookup)?.into_iter();
        Ok(specs.filter(|(block, _)| block.accepted == accepted).map(|(_, spec)| spec).collect())
    }

    fn limit_lines(&self, specs: &mut Vec<MoleculeSpec>, entries: &mut [Entry]) {
        let members = specs.iter().flat_map(|spec| &spec.molecule.members).map(|member| member.entry);
        let mut emptied: Vec<usize> = members.collect::<BTreeSet<usize>>().into_iter().collect();
        emptied.retain(|&at| entries[at].is_molecule() && !entries[at].lines.is_empty());
        emptied.iter().for_each(|&at| self.limits.apply(&mut entries[at]));
        emptied.retain(|&at| entries[at].lines.is_empty());
        if !emptied.is_empty() {
            let names: Vec<&str> = emptied.iter().map(|&at| entries[at].name.as_str()).collect();
            log::warn!("Left out, with too few lines within the file's %% limits: {}", names.join(" "));
            specs.iter_mut().for_each(|spec| spec.remove(&emptied));
            specs.retain(|spec| !spec.molecule.members.is_empty());
        }
    }

    /// Dust is carried by its zone's gas, so it goes when all of that is left out.
    fn warn_of_lost_dust(&self, specs: &[MoleculeSpec]) {
        let dusty = |gas: &Component| gas.dust().map(|_| gas.zone_number());
        let typed = self.blocks.iter().flat_map(|block| &block.rows).filter_map(|row| dusty(&row.component().ok()?));
        let kept: BTreeSet<u16> = specs.iter().flat_map(|spec| &spec.molecule.components).filter_map(dusty).collect();
        for zone in typed.collect::<BTreeSet<u16>>().difference(&kept) {
            log::warn!("Zone {zone} is left out with its dust, as it has no accepted molecule with a line in the band");
        }
    }
}

/// A number to six digits, in a form that TOML and Fortran read as a float.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded.abs() >= 1e6 { format!("{rounded:e}") } else { format!("{rounded:?}") }
}

fn checked_v_lsr_kms(line: usize, kms: f64) -> Result<f64> {
    let range = crate::settings::V_LSR_KMS;
    ensure!(range.contains(&kms), "line {line}: v_lsr_kms = {kms} is not from {} to {}", range.start(), range.end());
    Ok(kms)
}
