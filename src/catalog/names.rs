//! Finds the entries that a typed name means.

use super::kinship::{isotopologue, kinship};
use super::spelling::{chemical_names, formulas_of, squeeze};
use super::state::{self, Suffix};
use crate::cores;
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};

/// Longer than any name, and short enough that comparing with all of them is quick.
const MAX_NAME_BYTES: usize = 200;

/// The names of a catalogue's entries.
pub struct Names {
    entries: BTreeSet<String>,
    /// Each formula's [`isotopologue`].
    keys: BTreeMap<String, String>,
}

impl Names {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let entries: BTreeSet<String> = names.map(String::from).collect();
        let formulas: BTreeSet<&str> = entries.iter().map(|name| state::field(name, 0)).collect();
        let keys = cores::map(formulas, |formula| (formula.into(), isotopologue(formula))).into_iter().collect();
        Self { entries, keys }
    }

    /// What the spellings of a catalogue formula have in common.
    pub fn key(&self, formula: &str) -> &str {
        &self.keys[formula]
    }

    /// The names of all states of a formula or a chemical name, or of the one state that follows a semicolon.
    pub fn entries(&self, typed: &str) -> Result<Vec<&str>> {
        let typed = typed.trim();
        if let Some(exact) = self.entries.get(typed) {
            return Ok(vec![exact]);
        }
        let formulas = self.formulas(state::field(typed, 0))?;
        let all: Vec<&str> =
            self.entries.iter().map(String::as_str).filter(|name| formulas.contains(&state::field(name, 0))).collect();
        let (wanted, suffix) = (state::field(typed, 1).replace(' ', "").to_lowercase(), state::field(typed, 2).trim());
        if wanted.is_empty() {
            return Ok(all);
        }
        let in_state = |name: &&str| state::field(name, 1).replace(' ', "").to_lowercase() == wanted;
        let mut found: Vec<&str> = all.iter().copied().filter(in_state).collect();
        let is_exact = |name: &&str| state::field(name, 2).eq_ignore_ascii_case(suffix);
        if found.iter().any(is_exact) && !suffix.is_empty() {
            found.retain(is_exact);
        } else if !suffix.is_empty() {
            // `NH2D;v=0;para` also means `NH2D;v=0;hyp1;para`.
            found.retain(|name| Suffix::of(name).half.eq_ignore_ascii_case(suffix));
        }
        if found.is_empty() {
            bail!("the catalogue has no entry {typed:?}; it has {}", all.join("  "));
        }
        Ok(found)
    }

    /// The catalogue's spellings of a formula or a chemical name.
    pub fn formulas(&self, typed: &str) -> Result<Vec<&str>> {
        let typed = &plain_digits(typed.trim());
        if typed.len() > MAX_NAME_BYTES {
            bail!("a species name has over {MAX_NAME_BYTES} characters: are commas missing between names?");
        }
        if let Some(formulas) = formulas_of(typed) {
            let found: Vec<&str> = formulas.split(' ').flat_map(|formula| self.spellings(formula)).collect();
            if found.is_empty() {
                bail!("the catalogue has no entry of {typed} ({formulas}): add a catalogue that has");
            }
            return Ok(found);
        }
        let found = self.spellings(typed);
        if let ([chain, ..], [ring, ..]) = (&found[..], &self.spellings(&format!("c-{typed}"))[..])
            && chain.strip_prefix("l-") == Some(typed)
        {
            bail!("{typed:?} could be {ring} or {chain}: write the prefix");
        }
        if !found.is_empty() {
            return Ok(found);
        }
        // Letter case: CO and Co differ, so it is forgiven only where one molecule is left.
        let recased = self.keys.keys().filter(|formula| formula.eq_ignore_ascii_case(typed)).cloned();
        let mut found: Vec<&str> = recased.chain(recasings(typed)).flat_map(|guess| self.spellings(&guess)).collect();
        found.sort_unstable();
        found.dedup();
        match found[..] {
            [] => bail!("the catalogue has no species {typed:?}{}", self.advice(typed)),
            [first, ..] if found.iter().all(|other| self.key(other) == self.key(first)) => Ok(found),
            _ => bail!("{typed:?} could be {}: write it in that letter case", found.join(" or ")),
        }
    }

    /// Chemical names and usual spellings, each with the catalogue's formulas, for a page that cannot call this code.
    pub fn aliases(&self) -> Vec<(&'static str, Vec<&str>)> {
        let spelled =
            chemical_names().flat_map(|(name, formulas)| formulas.split(' ').map(move |formula| (name, formula)));
        let pairs = spelled.flat_map(|(name, formula)| [name, formula].map(|alias| (alias, self.spellings(formula))));
        pairs.filter(|(_, formulas)| !formulas.is_empty()).collect()
    }

    fn spellings(&self, formula: &str) -> Vec<&str> {
        let key = isotopologue(formula);
        self.keys.iter().filter(|(_, other)| **other == key).map(|(formula, _)| formula.as_str()).collect()
    }

    fn advice(&self, typed: &str) -> String {
        let squeezed = squeeze(typed);
        let (kin, unprefixed) = (kinship(typed), |key: &str| key.rsplit(':').next().map(String::from));
        let bare = unprefixed(&isotopologue(typed));
        let distance = |name: &str| strsim::damerau_levenshtein(&squeezed, &squeeze(name));
        let known = chemical_names()
            .filter(|(_, formulas)| formulas.split(' ').any(|formula| !self.spellings(formula).is_empty()));
        let mut near: Vec<(usize, &str)> = known.map(|(name, _)| (distance(name), name)).collect();
        for (formula, key) in &self.keys {
            // The same molecule but for a prefix, or but for the place of a rare atom.
            let other = kinship(formula);
            let related =
                unprefixed(key) == bare || (other.family == kin.family && other.substitutions == kin.substitutions);
            near.push((if related { 0 } else { distance(formula) }, formula));
        }
        near.sort_unstable();
        let limit = near.first().map_or(0, |nearest| nearest.0).min(1 + squeezed.len() / 6);
        let near: Vec<&str> =
            near.iter().take_while(|(distance, _)| *distance <= limit).take(5).map(|near| near.1).collect();
        let hint = if near.is_empty() { ".".into() } else { format!(": did you mean {}?", near.join(" or ")) };
        format!("{hint} `spectuner-mpi catalog list` shows all names")
    }
}

/// `¹³CH₃OH`, as pasted from a paper, becomes `13CH3OH`.
fn plain_digits(name: &str) -> String {
    let plain = |c| "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻₀₁₂₃₄₅₆₇₈₉".chars().zip("0123456789+-0123456789".chars()).find(|pair| pair.0 == c);
    name.chars().map(|c| plain(c).map_or(c, |pair| pair.1)).collect()
}

/// A formula in the letter cases that it may have been meant in.
fn recasings(typed: &str) -> Vec<String> {
    let upper = typed.to_ascii_uppercase();
    let two_letter = ["Si", "Cl", "Mg", "Al", "Ti"]
        .iter()
        .fold(upper.clone(), |text, symbol| text.replace(&symbol.to_uppercase(), symbol));
    let prefixed = two_letter.split_once('-').map(|(prefix, rest)| format!("{}-{rest}", prefix.to_lowercase()));
    [upper, two_letter].into_iter().chain(prefixed).collect()
}
