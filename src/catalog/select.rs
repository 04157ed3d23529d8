//! The catalogue as a stack of files, and the entries that a run takes from it.

use super::index::{Index, Record};
use super::names::Names;
use super::versions::{self, Version};
use super::{Entry, Tabulated, chemistry, fetch, source, state};
use crate::cores;
use crate::error::{Blame, ErrorKind};
use crate::settings::{Selection, Settings};
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Of one kind.
const MOST_WARNINGS: usize = 3;

pub struct Catalog {
    /// Later ones lie on top of earlier ones.
    layers: Vec<(PathBuf, Index)>,
    names: Names,
}

impl Catalog {
    /// With no paths, what `catalog fetch` has put in the user's cache.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        Self::open_with_cache(paths, &super::cache_folder()).blame(ErrorKind::Catalog)
    }

    pub fn open_with_cache(paths: &[PathBuf], cache: &Path) -> Result<Self> {
        let paths = if paths.is_empty() { &fetch::fetched(cache) } else { paths };
        ensure!(
            !paths.is_empty(),
            "no catalogue is given: name one with --catalog, or run `spectuner-mpi catalog fetch` once"
        );
        let layers = source::open_all(paths, &cache.join(super::INDEX_FOLDER))?;
        let names = Names::new(layers.iter().flat_map(|(_, index)| index.records()).map(|record| record.name.as_str()));
        Ok(Self { layers, names })
    }

    /// Each file's name and a hash of its content.
    pub fn identity(&self) -> String {
        let each =
            self.layers.iter().map(|(path, index)| format!("{} (xxh3 {:016x})", file_name(path), index.digest()));
        each.collect::<Vec<_>>().join(" + ")
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    /// Every entry of every file, all versions included.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.layers.iter().flat_map(|(_, index)| index.records())
    }

    /// The records of some species. With a range, those that have lines in it, described by those lines alone.
    pub fn records_in(&self, species: &Selection, rest_range_mhz: Option<[f64; 2]>) -> Result<Vec<Record>> {
        let listed = self.listed(species)?;
        let mut records = Vec::new();
        for (_, index) in &self.layers {
            let wanted = wanted(index, species, &listed);
            let Some(range) = rest_range_mhz else {
                records.extend(index.records().iter().zip(wanted).filter(|pair| pair.1).map(|pair| pair.0.clone()));
                continue;
            };
            for (record, lines) in index.records().iter().zip(index.lines(&[range], &wanted)?) {
                if let Some((first, last)) = lines.first().zip(lines.last()) {
                    records.push(Record {
                        lines: lines.len(),
                        range_mhz: [first.rest_mhz, last.rest_mhz],
                        ..record.clone()
                    });
                }
            }
        }
        Ok(records)
    }

    /// For each name in a list, the entries that it means.
    fn listed(&self, species: &Selection) -> Result<Vec<Vec<&str>>> {
        let Selection::Listed(list) = species else { return Ok(Vec::new()) };
        list.iter().map(|typed| self.names.entries(typed).blame(ErrorKind::Catalog)).collect()
    }

    /// Rewrites the formulas in `components` and `kinship` from how they were typed to how the catalogue spells them.
    pub fn respell(&self, settings: &mut Settings) -> Result<()> {
        let spellings =
            |typed: &str, key: &str| self.names.formulas(typed).with_context(|| format!("in the setting {key}"));
        for (typed, count) in std::mem::take(&mut settings.components) {
            settings
                .components
                .extend(spellings(&typed, "components")?.into_iter().map(|formula| (formula.into(), count)));
        }
        for (typed, mut kin) in std::mem::take(&mut settings.kinship) {
            let parents = spellings(&kin.parent, "kinship")?;
            let has_ground = |formula: &&&str| {
                self.records().any(|r| state::field(&r.name, 0) == **formula && state::is_ground(&r.name))
            };
            kin.parent = parents.iter().find(has_ground).unwrap_or(&parents[0]).to_string();
            settings
                .kinship
                .extend(spellings(&typed, "kinship")?.into_iter().map(|formula| (formula.into(), kin.clone())));
        }
        Ok(())
    }

    /// The entries of the selected species that have lines in the ranges, sorted by name, with each line once.
    pub fn select(&self, settings: &Settings, rest_ranges_mhz: &[[f64; 2]]) -> Result<Vec<Entry>> {
        let entries = self.entries(&settings.species, rest_ranges_mhz)?;
        if entries.is_empty() {
            let span = |ranges: &mut dyn Iterator<Item = [f64; 2]>| {
                let [low, high] = ranges.fold([f64::INFINITY, 0.0], |a, b| [a[0].min(b[0]), a[1].max(b[1])]);
                format!("{low:.1} to {high:.1} MHz")
            };
            bail!(
                "no catalogue line in the band: the selected species have none from {} in {}, which covers {}. \
                 Check the spectrum's frequency unit and the species, or give another catalogue",
                span(&mut rest_ranges_mhz.iter().copied()),
                self.layers.iter().map(|(path, _)| path.display().to_string()).collect::<Vec<_>>().join(" and "),
                span(&mut self.records().map(|record| record.range_mhz)),
            );
        }
        if let Selection::Listed(list) = &settings.species {
            let listed = list.iter().zip(self.listed(&settings.species)?);
            let absent: Vec<&str> =
                listed.filter(|(_, names)| none_among(names, &entries)).map(|(typed, _)| typed.as_str()).collect();
            if !absent.is_empty() {
                log::warn!("Left out, with no line of their own in the band: {}", absent.join(" "));
            }
        }
        Ok(entries)
    }

    /// As [`Self::select`], but it may find nothing.
    pub fn entries(&self, species: &Selection, rest_ranges_mhz: &[[f64; 2]]) -> Result<Vec<Entry>> {
        let listed = self.listed(species)?;
        let named: BTreeSet<&str> = listed.iter().filter(|names| names.len() == 1).flatten().copied().collect();
        let mut isotopologues: BTreeMap<&str, Vec<Version>> = BTreeMap::new();
        let (mut faults, mut flaws) = (Vec::new(), BTreeMap::new());
        for (layer, (path, index)) in self.layers.iter().enumerate() {
            let wanted = wanted(index, species, &listed);
            let found = index.records().iter().zip(index.lines(rest_ranges_mhz, &wanted)?);
            for (record, lines) in found.filter(|(_, lines)| !lines.is_empty()) {
                let Record { name, origin, partition, unusable, .. } = record;
                match partition.clone() {
                    Err(fault) => {
                        faults.push((name.as_str(), format!("{name} in {} cannot be used: {fault}", path.display())))
                    }
                    Ok(Tabulated { partition, mended }) => {
                        let unusable = (*unusable > 0).then(|| {
                            format!(
                                "{unusable} rows of {} are left out, as a value is missing or impossible",
                                path.display()
                            )
                        });
                        flaws.insert(name.as_str(), [mended, unusable]);
                        let origin = if origin.is_empty() { file_name(path) } else { origin.clone() };
                        let entry = Entry::new(name.clone(), origin, lines, partition);
                        let version = Version { entry, layer, named: named.contains(name.as_str()) };
                        isotopologues.entry(self.names.key(state::field(name, 0))).or_default().push(version);
                    }
                }
            }
        }
        let mut entries: Vec<Entry> =
            cores::map(isotopologues.into_values(), versions::choose).into_iter().flatten().collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        for (name, fault) in &faults {
            ensure!(
                !listed.iter().any(|names| names.contains(name) && none_among(names, &entries)),
                "{fault}. Mend it, or leave the species out"
            );
        }
        warn_of(faults.into_iter().map(|(_, fault)| fault), "entries cannot be used");
        for (kind, what) in ["entries lose a value of Q", "entries lose rows"].into_iter().enumerate() {
            let flaw = |Entry { name, .. }: &Entry| Some(format!("{name}: {}", flaws[name.as_str()][kind].as_ref()?));
            warn_of(entries.iter().filter_map(flaw), what);
        }
        Ok(entries)
    }
}

/// A whole database has many faults of each kind, which would bury a run's other messages.
fn warn_of(mut messages: impl Iterator<Item = String>, what: &str) {
    messages.by_ref().take(MOST_WARNINGS).for_each(|message| log::warn!("{message}"));
    if let further @ 1.. = messages.count() {
        log::warn!("{further} further {what}; `spectuner-mpi catalog list` marks them");
    }
}

fn wanted(index: &Index, species: &Selection, listed: &[Vec<&str>]) -> Vec<bool> {
    let is_wanted = |record: &Record| match species {
        Selection::All => true,
        Selection::Common => chemistry::is_common(state::field(&record.name, 0)),
        Selection::Listed(_) => listed.iter().any(|names| names.contains(&record.name.as_str())),
    };
    index.records().iter().map(is_wanted).collect()
}

fn none_among(names: &[&str], entries: &[Entry]) -> bool {
    !entries.iter().any(|entry| names.contains(&entry.name.as_str()))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
