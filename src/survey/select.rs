//! Which of a file's spectra to read: the `select` setting.

use super::convert::remedy;
use super::trace::Trace;
use anyhow::{Result, bail, ensure};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};

/// A message lists this many names.
const SHOWN: usize = 12;

/// Takes the spectra that have a name for each of the user's patterns.
pub(super) struct Selector {
    patterns: Vec<Regex>,
    given: Vec<String>,
    /// The names of the spectra that were passed over.
    others: BTreeSet<String>,
    has_taken: bool,
}

impl Selector {
    pub fn new(given: &[String]) -> Result<Self> {
        let pattern = |text: &String| Regex::new(&format!("(?i)^{}$", regex::escape(text.trim()).replace(r"\*", ".*")));
        let patterns = given.iter().map(pattern).collect::<Result<_, _>>()?;
        Ok(Self { patterns, given: given.into(), others: BTreeSet::new(), has_taken: false })
    }

    pub fn takes<S: AsRef<str>>(&mut self, names: &[S]) -> bool {
        let names = names.iter().map(|name| name.as_ref().trim()).filter(|name| !name.is_empty());
        let is_taken = self.patterns.iter().all(|pattern| names.clone().any(|name| pattern.is_match(name)));
        if !is_taken && self.others.len() < 100 * SHOWN {
            self.others.extend(names.map(String::from));
        }
        self.has_taken |= is_taken;
        is_taken
    }

    /// Fails if the patterns have left nothing.
    pub fn finish(&self) -> Result<()> {
        let (given, names) = (&self.given, listed(&self.others));
        ensure!(
            self.has_taken || self.others.is_empty(),
            "select = {given:?} fits none of its spectra, whose names are {names}"
        );
        Ok(())
    }
}

pub(super) fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| format!("{:?}", name.as_ref())).collect();
    shown.join(", ") + if names.next().is_some() { " and more" } else { "" }
}

/// Two spectra on one axis are of different places or quantities, and only the user knows which is meant.
pub(super) fn ensure_distinct(traces: &[Trace]) -> Result<()> {
    let mut by_axis = BTreeMap::<_, Vec<&str>>::new();
    for trace in traces {
        let ends = [trace.axis.first(), trace.axis.last(), trace.stated.rest_mhz.as_ref()];
        let key = (trace.axis.len(), ends.map(|value| value.map(|value| value.to_bits())));
        by_axis.entry(key).or_default().extend(trace.part.as_deref());
    }
    if let Some(twins) = by_axis.values().find(|parts| parts.len() > 1) {
        let fix = remedy("select", &format!("\"{}\"", twins[0]));
        bail!("it has {} spectra on one axis, {}: to say which to use, {fix} or another", twins.len(), listed(twins));
    }
    Ok(())
}
