//! The model as a file that a person can edit: model.toml, and XCLASS's molfit.

mod lookup;
mod molfit;
mod toml;

pub use self::lookup::{Lookup, gather};
pub use self::molfit::molfit;
pub use self::toml::model_toml;

use crate::catalog::{Catalog, Entry};
use crate::source::spec::{self, Constraint, MoleculeSpec};
use crate::source::{Component, Member, Molecule};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

pub const MODEL_FILE: &str = "model.toml";
const FORMAT_VERSION: u32 = 1;
const KEYS: [&str; 5] = ["size_arcsec", "t_ex_k", "column_cm2", "fwhm_kms", "offset_kms"];
const MOST_MB: u64 = 4;
const MOST_COMPONENTS: usize = 5000;
/// The range of each of [`KEYS`] outside which a value is a slip, such as a logarithm for a column.
const PLAUSIBLE: [[f64; 2]; 5] = [[1e-4, 1e6], [1.0, 1e5], [1e4, 1e30], [1e-3, 1e3], [-1e4, 1e4]];
const PLAUSIBLE_RATIO: [f64; 2] = [1e-12, 1e12];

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
    blocks: Vec<Block>,
}

/// One molecule.
#[derive(Debug)]
struct Block {
    accepted: bool,
    /// The first one's ratio is 1.
    members: Vec<(String, Number)>,
    /// Each with whether it is in the foreground.
    components: Vec<([Number; 5], bool)>,
}

#[derive(Clone, Debug)]
struct Number {
    line: usize,
    value: f64,
    constraint: Constraint,
    /// The species and the component, from 0, that it is tied to.
    tie: Option<(String, usize)>,
}

impl Number {
    fn checked(line: usize, key: &str, value: f64, constraint: Constraint) -> Result<Self> {
        let [low, high] = KEYS.iter().position(|name| *name == key).map_or(PLAUSIBLE_RATIO, |at| PLAUSIBLE[at]);
        let ends = if let Constraint::Within(ends) = constraint { ends } else { [value; 2] };
        ensure!(
            (low..=high).contains(&value),
            "line {line}: {key} is {}, but must be from {} to {}, in linear units",
            short(value),
            short(low),
            short(high)
        );
        ensure!(
            ends[0] <= value && value <= ends[1],
            "line {line}: {key} is {}, which is not from {} to {}",
            short(value),
            short(ends[0]),
            short(ends[1])
        );
        let constraint = if let Constraint::Within(_) = constraint {
            Constraint::Within([ends[0].max(low), ends[1].min(high)])
        } else {
            constraint
        };
        Ok(Self { line, value, constraint, tie: None })
    }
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
        file.with_context(|| format!("cannot read the model {}", path.display()))
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let is_toml =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) || text.contains("[[molecule]]");
        let file = if is_toml { self::toml::parse(text)? } else { self::molfit::parse(text)? };
        let count: usize = file.blocks.iter().map(|block| block.components.len().max(1) * block.members.len()).sum();
        ensure!(
            count <= MOST_COMPONENTS,
            "its entries have {count} components in all, and the limit is {MOST_COMPONENTS}"
        );
        let catalog = file.catalog.iter().map(|file| path.parent().unwrap_or(path).join(file)).collect();
        Ok(Self { path: path.into(), catalog, ..file })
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
            gather(typed.collect(), entries, rest_ranges_mhz, open)?;
            let lookup = Lookup::new(entries);
            let mut model = Model { accepted: self.specs(true, &lookup)?, candidates: self.specs(false, &lookup)? };
            let shift_kms = self.v_lsr_kms.map_or(0.0, |own_kms| crate::physics::offset_kms(v_lsr_kms, own_kms));
            model.accepted.iter_mut().chain(&mut model.candidates).for_each(|spec| spec.shift(shift_kms));
            Ok(model)
        };
        resolve().with_context(|| format!("in the model {}", self.path.display()))
    }

    fn specs(&self, accepted: bool, lookup: &Lookup) -> Result<Vec<MoleculeSpec>> {
        let mut blocks = Vec::new();
        let mut specs = Vec::new();
        // A candidate may be tied to an accepted molecule, but not the other way round.
        let (ins, outs): (Vec<&Block>, Vec<&Block>) = self.blocks.iter().partition(|block| block.accepted);
        for block in ins.into_iter().chain(outs.into_iter().filter(|_| !accepted)) {
            let spec = block.spec(lookup)?;
            if !spec.molecule.members.is_empty() {
                blocks.push(block);
                specs.push(spec);
            }
        }
        tie(&mut specs, &blocks, lookup)?;
        copy_tied_values(&mut specs, &blocks)?;
        specs.drain(..blocks.iter().take_while(|block| block.accepted != accepted).count());
        specs.iter_mut().for_each(MoleculeSpec::normalise);
        Ok(specs)
    }
}

/// Every number of the blocks' components, after its block, its component and its parameter.
fn numbers<'a>(blocks: &[&'a Block]) -> impl Iterator<Item = ([usize; 3], &'a Number)> {
    blocks.iter().enumerate().flat_map(|(at, block)| {
        block.components.iter().enumerate().flat_map(move |(place, (numbers, _))| {
            numbers.iter().enumerate().map(move |(parameter, number)| ([at, place, parameter], number))
        })
    })
}

/// Looks up what each tie names. There is a spec for each block.
fn tie(specs: &mut [MoleculeSpec], blocks: &[&Block], lookup: &Lookup) -> Result<()> {
    for ([at, place, parameter], number) in numbers(blocks) {
        let Number { line, tie: Some((name, nth)), .. } = number else { continue };
        let foreground = specs[at].molecule.components[place].foreground;
        let entry = lookup.find(name).into_iter().find(|&entry| spec::find(specs, entry, foreground, *nth).is_some());
        let lacks = || format!("line {line}: no accepted molecule gives {name} a component {} to tie to", nth + 1);
        specs[at].constraints[place][parameter] =
            Constraint::Tied { entry: entry.with_context(lacks)?, component: *nth };
    }
    Ok(())
}

fn copy_tied_values(specs: &mut [MoleculeSpec], blocks: &[&Block]) -> Result<()> {
    for ([at, place, parameter], number) in numbers(blocks) {
        let circle = || format!("line {}: the ties of {} run in a circle", number.line, KEYS[parameter]);
        let (other, its) = spec::source(specs, (at, place), parameter).with_context(circle)?;
        let component = &mut specs[at].molecule.components[place];
        let mut values = component.values();
        values[parameter] = blocks[other].components[its].0[parameter].value;
        *component = component.with_values(values);
    }
    Ok(())
}

impl Block {
    fn spec(&self, lookup: &Lookup) -> Result<MoleculeSpec> {
        let (mut members, mut ratio_constraints) = (Vec::<Member>::new(), Vec::new());
        // A formula stands for those of its states that are not named in full.
        let in_full: Vec<usize> = self
            .members
            .iter()
            .filter(|(name, _)| name.contains(';'))
            .flat_map(|(name, _)| lookup.find(name))
            .collect();
        for (name, ratio) in &self.members {
            for entry in lookup.find(name).into_iter().filter(|entry| name.contains(';') || !in_full.contains(entry)) {
                ensure!(
                    members.iter().all(|member| member.entry != entry),
                    "line {}: {name} is in this molecule twice",
                    ratio.line
                );
                members.push(Member { entry, ratio: ratio.value });
                ratio_constraints.push(ratio.constraint);
            }
        }
        let component = |(numbers, foreground): &([Number; 5], bool)| {
            Component::from_values(numbers.each_ref().map(|n| n.value), *foreground)
        };
        Ok(MoleculeSpec {
            molecule: Molecule { members, components: self.components.iter().map(component).collect() },
            constraints: self
                .components
                .iter()
                .map(|(numbers, _)| numbers.each_ref().map(|number| number.constraint))
                .collect(),
            ratio_constraints,
        })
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
