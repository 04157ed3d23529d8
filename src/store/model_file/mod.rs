//! The model as a file that a person can edit: model.toml, and XCLASS's molfit.

mod molfit;
mod toml;

pub use self::molfit::molfit;
pub use self::toml::model_toml;

use crate::catalog::{Catalog, Entry, Names, recombination};
use crate::measure::draft::{self, Draft, Hold};
use crate::model::{Component, Member, Molecule};
use crate::settings::Selection;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
    hold: Hold,
    /// The species and the component, from 0, that it is tied to.
    tie: Option<(String, usize)>,
}

impl Number {
    fn checked(line: usize, key: &str, value: f64, hold: Hold) -> Result<Self> {
        let [low, high] = KEYS.iter().position(|name| *name == key).map_or(PLAUSIBLE_RATIO, |at| PLAUSIBLE[at]);
        let ends = if let Hold::Within(ends) = hold { ends } else { [value; 2] };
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
        let hold = if let Hold::Within(_) = hold { Hold::Within([ends[0].max(low), ends[1].min(high)]) } else { hold };
        Ok(Self { line, value, hold, tie: None })
    }
}

/// The molecules of a file that have lines in the band.
#[derive(Debug, Default)]
pub struct Model {
    pub accepted: Vec<Draft>,
    /// Those with `accept = false`.
    pub candidates: Vec<Draft>,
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
        self.blocks.retain(|block| !is_series(&block.members[0].0));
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
            let mut model = Model { accepted: self.drafts(true, &lookup)?, candidates: self.drafts(false, &lookup)? };
            let shift_kms = self.v_lsr_kms.map_or(0.0, |own_kms| own_kms - v_lsr_kms);
            model.accepted.iter_mut().chain(&mut model.candidates).for_each(|draft| draft.shift(shift_kms));
            Ok(model)
        };
        resolve().with_context(|| format!("in the model {}", self.path.display()))
    }

    fn drafts(&self, accepted: bool, lookup: &Lookup) -> Result<Vec<Draft>> {
        let mut blocks = Vec::new();
        let mut drafts = Vec::new();
        // A candidate may be tied to an accepted molecule, but not the other way round.
        let (ins, outs): (Vec<&Block>, Vec<&Block>) = self.blocks.iter().partition(|block| block.accepted);
        for block in ins.into_iter().chain(outs.into_iter().filter(|_| !accepted)) {
            let draft = block.draft(lookup)?;
            if !draft.molecule.members.is_empty() {
                blocks.push(block);
                drafts.push(draft);
            }
        }
        for (at, block) in blocks.iter().enumerate() {
            for (place, (numbers, foreground)) in block.components.iter().enumerate() {
                for (parameter, number) in numbers.iter().enumerate() {
                    let Some((name, nth)) = &number.tie else { continue };
                    let entry = lookup
                        .find(name)
                        .into_iter()
                        .find(|&entry| draft::find(&drafts, entry, *foreground, *nth).is_some());
                    let lacks = || {
                        anyhow!(
                            "line {}: no accepted molecule gives {name} a component {} to tie to",
                            number.line,
                            nth + 1
                        )
                    };
                    drafts[at].holds[place][parameter] =
                        Hold::Tied { entry: entry.ok_or_else(lacks)?, component: *nth };
                }
            }
        }
        for (at, block) in blocks.iter().enumerate() {
            for (place, (numbers, foreground)) in block.components.iter().enumerate() {
                let mut values = [0.0; 5];
                for (parameter, number) in numbers.iter().enumerate() {
                    let circle = || format!("line {}: the ties of {} run in a circle", number.line, KEYS[parameter]);
                    let (other, its) = draft::source(&drafts, (at, place), parameter).with_context(circle)?;
                    values[parameter] = blocks[other].components[its].0[parameter].value;
                }
                drafts[at].molecule.components[place] = Component::from_values(values, *foreground);
            }
        }
        drafts.drain(..blocks.iter().take_while(|block| block.accepted != accepted).count());
        drafts.iter_mut().for_each(Draft::normalise);
        Ok(drafts)
    }
}

impl Block {
    fn draft(&self, lookup: &Lookup) -> Result<Draft> {
        let (mut members, mut ratio_holds) = (Vec::<Member>::new(), Vec::new());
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
                ratio_holds.push(ratio.hold);
            }
        }
        let component = |(numbers, foreground): &([Number; 5], bool)| {
            Component::from_values(numbers.each_ref().map(|n| n.value), *foreground)
        };
        Ok(Draft {
            molecule: Molecule { members, components: self.components.iter().map(component).collect() },
            holds: self.components.iter().map(|(numbers, _)| numbers.each_ref().map(|number| number.hold)).collect(),
            ratio_holds,
        })
    }
}

/// Finds typed names among a run's entries.
pub struct Lookup<'a> {
    entries: &'a [Entry],
    names: Names,
}

impl<'a> Lookup<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        Self { entries, names: Names::new(entries.iter().map(|entry| entry.name.as_str())) }
    }

    /// The entries that a name means, the ground state first.
    pub fn require(&self, typed: &str) -> Result<Vec<usize>> {
        let names = self.names.entries(typed)?;
        let mut found: Vec<usize> =
            (0..self.entries.len()).filter(|&at| names.contains(&self.entries[at].name.as_str())).collect();
        found.sort_by_key(|&at| !self.entries[at].is_ground_state());
        Ok(found)
    }

    pub fn find(&self, typed: &str) -> Vec<usize> {
        self.require(typed).unwrap_or_default()
    }
}

/// Adds from the catalogue the species that `entries` lacks. Each comes with where it was typed.
pub fn gather(
    mut typed: Vec<(&str, String)>,
    entries: &mut Vec<Entry>,
    rest_ranges_mhz: &[[f64; 2]],
    open: impl FnOnce() -> Result<Catalog>,
) -> Result<()> {
    let lookup = Lookup::new(entries);
    typed.retain(|(name, _)| lookup.find(name).is_empty());
    let series = recombination::series(rest_ranges_mhz).into_iter().map(|(entry, _)| entry);
    entries.extend(series.filter(|entry| typed.iter().any(|(name, _)| *name == entry.name)));
    typed.retain(|(name, _)| !is_series(name));
    let Some((name, place)) = typed.first() else { return Ok(()) };
    let catalog = match open() {
        Ok(catalog) => catalog,
        Err(error) => bail!("{place}: {name} must be looked up in the catalogue: {error:#}"),
    };
    for (name, place) in &typed {
        catalog.names().entries(name).with_context(|| place.clone())?;
    }
    let species = Selection::Listed(typed.iter().map(|(name, _)| name.to_string()).collect());
    entries.extend(catalog.entries(&species, rest_ranges_mhz)?);
    let lookup = Lookup::new(entries);
    let absent: Vec<&str> = typed.iter().map(|(name, _)| *name).filter(|name| lookup.find(name).is_empty()).collect();
    if !absent.is_empty() {
        log::warn!("Left out, with no line of their own in the band: {}", absent.join(" "));
    }
    Ok(())
}

fn is_series(name: &str) -> bool {
    static ALL: LazyLock<Vec<String>> =
        LazyLock::new(|| recombination::series(&[[0.0, f64::MAX]]).into_iter().map(|(entry, _)| entry.name).collect());
    ALL.iter().any(|series| series == name)
}

/// A number to six digits, in a form that TOML and Fortran read as a float.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded.abs() >= 1e6 { format!("{rounded:e}") } else { format!("{rounded:?}") }
}
