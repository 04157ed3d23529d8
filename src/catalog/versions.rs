//! Which of an isotopologue's entries hold the same lines, and which of those a run takes.
//!
//! Names do not tell: `SO;v=0;#1` is only the second list that came with that name, be it a version of the first or not.

use super::state::{self, Suffix};
use super::{Entry, Line};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// Two lists are versions of one if this share of the strength of either is in lines that both have.
const COMMON_SHARE: f64 = 0.5;
/// What a version adds is kept if one such line is at least this strong beside the version's strongest.
const LEAST_ADDED_STRENGTH: f64 = 0.05;
/// Strengths are judged in cold gas and in hot.
pub(super) const TEMPS_K: [f64; 2] = [10.0, 200.0];

/// An entry that may be fitted, with what decides between it and others of its isotopologue.
pub struct Version {
    pub entry: Entry,
    /// Which of the catalogue's files it is from.
    pub layer: usize,
    /// The user gave its full name.
    pub named: bool,
}

/// Of the entries of one isotopologue, those that together hold each line once.
///
/// An entry that the user named comes first, then one from a later file, one that covers more levels, one that is
/// not half of a state, one without hyperfine structure, and the lowest number.
pub fn choose(mut versions: Vec<Version>) -> Vec<Entry> {
    versions.sort_by_cached_key(|Version { entry, layer, named }| {
        let Suffix { half, hyperfine, number } = Suffix::of(&entry.name);
        let levels = state::levels(&entry.name).len();
        (Reverse((*named, *layer, levels)), !half.is_empty(), hyperfine, number, entry.name.clone())
    });
    let mut chosen: Vec<Version> = Vec::new();
    for version in versions {
        let kept = chosen.iter_mut().try_fold(version, |version, earlier| version.beside(earlier));
        chosen.extend(kept);
    }
    chosen.into_iter().map(|version| version.entry).collect()
}

/// Marks the entries that share a name, but for its `#`, with a longer list.
///
/// They may be other electronic states, as SO a¹Δ is, so neither's column says anything of the other's.
pub fn lesser_namesakes(entries: &[Entry]) -> Vec<bool> {
    let stem = |at: usize| entries[at].name.split('#').next();
    let mut longest_first: Vec<usize> = (0..entries.len()).collect();
    longest_first.sort_by_key(|&at| Reverse(entries[at].lines.len()));
    let (mut taken, mut is_lesser) = (BTreeSet::new(), vec![false; entries.len()]);
    longest_first.into_iter().for_each(|at| is_lesser[at] = !taken.insert(stem(at)));
    is_lesser
}

impl Version {
    /// What is left of it once an earlier one is taken. The earlier one keeps it, if it is its hyperfine twin.
    fn beside(mut self, earlier: &mut Self) -> Option<Self> {
        let Some(pair) = Pair::of(&self.entry, &earlier.entry) else { return Some(self) };
        let Pair { ours, theirs, .. } = &pair;
        // A later file replaces a state, even where it moves the lines far.
        let is_covered = pair.is_within && (theirs.half.is_empty() || theirs.half == ours.half);
        let is_replaced = is_covered && earlier.layer > self.layer;
        if (is_replaced && ours.number == 0) || self.entry.name == earlier.entry.name {
            return None;
        }
        let mut is_held = held(&self.entry, &earlier.entry, pair.tolerance);
        if !pair.are_versions(&self.entry, &earlier.entry, &is_held) {
            // In dense lists, loose matches happen by chance.
            is_held = held(&self.entry, &earlier.entry, Tolerance::Strict);
        } else if is_replaced {
            return None;
        } else if ours.hyperfine > theirs.hyperfine && ours.half == theirs.half && pair.is_within {
            let is_new = earlier.entry.twins.iter().all(|twin| Suffix::of(&twin.name).hyperfine != ours.hyperfine);
            earlier.entry.twins.extend((is_new && !earlier.named).then_some(self.entry));
            return None;
        } else if !self.named && !adds_a_strong_line(&self.entry, &is_held) {
            return None;
        }
        let mut is_held = is_held.into_iter();
        self.entry.lines.retain(|_| is_held.next() == Some(false));
        (!self.entry.lines.is_empty()).then_some(self)
    }
}

impl Entry {
    /// Whether both are lists of the same lines, as hyperfine twins are. No model should hold both.
    pub fn is_version_of(&self, other: &Self) -> bool {
        let pair = (self.formula() == other.formula()).then(|| Pair::of(self, other)).flatten();
        pair.is_some_and(|pair| pair.are_versions(self, other, &held(self, other, pair.tolerance)))
    }
}

/// What the names of two entries say of their lines.
struct Pair {
    ours: Suffix,
    theirs: Suffix,
    /// All our vibrational levels are among theirs.
    is_within: bool,
    tolerance: Tolerance,
}

impl Pair {
    /// None for two halves of a state, which share no line.
    fn of(entry: &Entry, other: &Entry) -> Option<Self> {
        let [ours, theirs] = [entry, other].map(|entry| Suffix::of(&entry.name));
        let [our_levels, their_levels]: [BTreeSet<_>; 2] = [entry, other].map(|entry| state::levels(&entry.name));
        let tolerance = if ours.half != theirs.half && !ours.half.is_empty() && !theirs.half.is_empty() {
            return None;
        } else if our_levels.is_disjoint(&their_levels) {
            Tolerance::Strict
        } else if ours.half != theirs.half && ours.is_spin_species() != theirs.is_spin_species() {
            Tolerance::Half
        } else if ours.hyperfine != theirs.hyperfine {
            Tolerance::Hyperfine
        } else {
            Tolerance::Version
        };
        Some(Self { ours, theirs, is_within: our_levels.is_subset(&their_levels), tolerance })
    }

    fn are_versions(&self, entry: &Entry, other: &Entry, is_held: &[bool]) -> bool {
        self.tolerance != Tolerance::Strict
            && (share(entry, is_held) >= COMMON_SHARE
                || share(other, &held(other, entry, self.tolerance)) >= COMMON_SHARE)
    }
}

/// How closely two lists must agree on a line for it to be the same transition.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerance {
    /// Nothing else says that they share lines.
    Strict,
    /// Two fits of one state, which may count their energies from different levels.
    Version,
    /// A state and its ortho or para half, which counts its energies from its own lowest level.
    Half,
    /// One splits the lines of the other.
    Hyperfine,
}

impl Tolerance {
    const CLOSE_MHZ: f64 = 0.5;
    const NEAR_MHZ: f64 = 5.0;
    /// Radicals such as OH, CN and NH₂ have components this far from their centre.
    const SPLIT_MHZ: f64 = 300.0;
    const ENERGY_K: f64 = 0.5;

    fn admits(self, line: &Line, other: &Line) -> bool {
        let (gap_mhz, gap_k) = ((line.rest_mhz - other.rest_mhz).abs(), (line.e_low_k - other.e_low_k).abs());
        let is_as_strong =
            |share: f64| gap_mhz < Self::CLOSE_MHZ && (other.einstein_a / line.einstein_a - 1.0).abs() < share;
        let is_near = gap_mhz < Self::NEAR_MHZ + 3.0 * (line.uncertainty_mhz + other.uncertainty_mhz);
        match self {
            Self::Strict => gap_k < 0.02 && is_as_strong(0.1),
            Self::Version => (is_near && gap_k < Self::ENERGY_K) || is_as_strong(0.25),
            Self::Half => gap_mhz < Self::NEAR_MHZ || gap_k < 0.05,
            Self::Hyperfine => gap_k < if is_near { Self::ENERGY_K } else { 0.05 },
        }
    }

    /// The place in a list of the same transition; of several, the nearest in frequency.
    pub(super) fn counterpart(self, line: &Line, others: &[Line]) -> Option<usize> {
        let reach_mhz = if self == Self::Strict { Self::CLOSE_MHZ } else { Self::SPLIT_MHZ };
        let middle = others.partition_point(|other| other.rest_mhz < line.rest_mhz);
        let (mut below, mut above) = ((0..middle).rev().peekable(), (middle..others.len()).peekable());
        let gap_mhz = |at: Option<&usize>| at.map_or(f64::INFINITY, |&at| (others[at].rest_mhz - line.rest_mhz).abs());
        let outwards =
            std::iter::from_fn(
                || if gap_mhz(below.peek()) < gap_mhz(above.peek()) { below.next() } else { above.next() },
            );
        outwards.take_while(|at| gap_mhz(Some(at)) < reach_mhz).find(|&at| self.admits(line, &others[at]))
    }
}

/// For each line of an entry, whether the other or a twin of that has it too.
fn held(entry: &Entry, other: &Entry, tolerance: Tolerance) -> Vec<bool> {
    let lists = || std::iter::once(other).chain(&other.twins);
    entry.lines.iter().map(|line| lists().any(|list| tolerance.counterpart(line, &list.lines).is_some())).collect()
}

/// Each line's opacity at a temperature, but for a factor that all share.
pub(super) fn strengths(entry: &Entry, temp_k: f64) -> impl Iterator<Item = f64> {
    let lowest_k = entry.lines.iter().map(|line| line.e_low_k).fold(f64::INFINITY, f64::min);
    entry.lines.iter().map(move |line| {
        let populations = ((lowest_k - line.e_low_k) / temp_k).exp() - ((lowest_k - line.e_up_k()) / temp_k).exp();
        line.einstein_a * line.g_up * populations / line.rest_mhz.powi(3)
    })
}

/// Of an entry's strength, the share that is in the marked lines, at the temperature where that is largest.
pub(super) fn share(entry: &Entry, is_marked: &[bool]) -> f64 {
    let at = |temp_k| {
        let sums =
            |(part, all), (strength, &is_marked)| (if is_marked { part + strength } else { part }, all + strength);
        let (part, all): (f64, f64) = strengths(entry, temp_k).zip(is_marked).fold((0.0, 0.0), sums);
        part / all
    };
    TEMPS_K.into_iter().map(at).fold(0.0, f64::max)
}

fn adds_a_strong_line(entry: &Entry, is_held: &[bool]) -> bool {
    TEMPS_K.into_iter().any(|temp_k| {
        let least = LEAST_ADDED_STRENGTH * strengths(entry, temp_k).fold(0.0, f64::max);
        strengths(entry, temp_k).zip(is_held).any(|(strength, is_held)| !is_held && strength >= least)
    })
}
