//! From the names that a person typed to a run's entries.

use crate::catalog::{Catalog, Entry, Names, recombination};
use crate::settings::Selection;
use anyhow::{Context, Result, bail};
use std::sync::LazyLock;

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
    typed: Vec<(&str, String)>,
    entries: &mut Vec<Entry>,
    rest_ranges_mhz: &[[f64; 2]],
    open: impl FnOnce() -> Result<Catalog>,
) -> Result<()> {
    gather_known(typed, false, entries, rest_ranges_mhz, open)
}

/// With `skips_unknown`, species that the catalogue lacks are named and left out, unless that leaves none.
pub(super) fn gather_known(
    mut typed: Vec<(&str, String)>,
    skips_unknown: bool,
    entries: &mut Vec<Entry>,
    rest_ranges_mhz: &[[f64; 2]],
    open: impl FnOnce() -> Result<Catalog>,
) -> Result<()> {
    let (lookup, count) = (Lookup::new(entries), typed.len());
    typed.retain(|(name, _)| lookup.find(name).is_empty());
    let series = recombination::series(rest_ranges_mhz).into_iter().map(|(entry, _)| entry);
    entries.extend(series.filter(|entry| typed.iter().any(|(name, _)| *name == entry.name)));
    typed.retain(|(name, _)| !is_series(name));
    let Some((name, place)) = typed.first() else { return Ok(()) };
    let catalog = match open() {
        Ok(catalog) => catalog,
        Err(error) => bail!("{place}: {name} must be looked up in the catalogue: {error:#}"),
    };
    let (typed, unknown): (Vec<_>, Vec<_>) = typed.iter().partition(|(name, _)| catalog.names().entries(name).is_ok());
    if let Some((name, place)) = unknown.first().filter(|_| !skips_unknown || unknown.len() == count) {
        catalog.names().entries(name).with_context(|| place.clone())?;
    }
    if !unknown.is_empty() {
        let names: Vec<&str> = unknown.iter().map(|(name, _)| *name).collect();
        log::warn!("Left out, as the catalogue has no such entry: {}", names.join(" "));
    }
    if typed.is_empty() {
        return Ok(());
    }
    let species = Selection::Listed(typed.iter().map(|(name, _)| name.to_string()).collect());
    for entry in catalog.entries(&species, rest_ranges_mhz)? {
        // A version that is asked for takes the place of the run's own, so that no line counts twice.
        match entries.iter_mut().find(|known| known.is_version_of(&entry)) {
            Some(known) => *known = entry,
            None => entries.push(entry),
        }
    }
    let lookup = Lookup::new(entries);
    let absent: Vec<&str> = typed.iter().map(|(name, _)| *name).filter(|name| lookup.find(name).is_empty()).collect();
    if !absent.is_empty() {
        log::warn!("Left out, with no line of their own in the band: {}", absent.join(" "));
    }
    Ok(())
}

pub(super) fn is_series(name: &str) -> bool {
    static ALL: LazyLock<Vec<String>> =
        LazyLock::new(|| recombination::series(&[[0.0, f64::MAX]]).into_iter().map(|(entry, _)| entry.name).collect());
    ALL.iter().any(|series| series == name)
}
