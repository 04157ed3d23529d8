//! The entries of a run: their families, and how likely each is before the data is seen.

use crate::catalog::chemistry::{self, Ceiling, Expectation};
use crate::catalog::{Entry, kinship};
use crate::cores;
use crate::forward::ForwardModel;
use crate::settings::{Selection, Settings};
use std::collections::HashMap;

/// That a star-forming region's spectrum has recombination lines.
const IONISED: f64 = 0.6;
/// Nothing is surer than this before the data is seen.
const SURE: f64 = 0.97;
/// The least probability of a molecule that the user asked for by name.
const LISTED: f64 = 0.5;
/// Without its parent's components to say what to expect, an isotopologue is this much less likely to be seen,
const ORPHAN: f64 = 0.6;
/// and an excited state this much.
const ORPHAN_STATE: f64 = 0.1;
/// Of a ratio that the user gave.
const STATED_SCATTER_DEX: f64 = 0.2;

pub struct SpeciesPriors {
    pub expectations: Vec<Expectation>,
    pub ceilings: Vec<Ceiling>,
    pub roles: Vec<Role>,
    /// Each family's entries that have lines in the band, the main one first.
    pub families: Vec<Vec<usize>>,
}

pub struct Role {
    pub family: usize,
    /// The family that it had before any entry was set apart.
    birth_family: usize,
    /// Its probability when nothing of its family is in the model.
    pub alone: f64,
    /// Of its molecule.
    molecule: f64,
    is_deuterated: bool,
    pub absorber_rank: Option<usize>,
    /// Where the user set it.
    pub components: Option<usize>,
}

impl SpeciesPriors {
    /// An entry's probability when another of its family is in the model.
    pub fn beside_kin(&self, entry: usize) -> f64 {
        self.expectations[entry].probability.min(SURE)
    }

    /// Whether finding one entry makes another likely: one in the same gas, or its main isotopologue.
    pub fn vouches_for(&self, found: usize, other: usize) -> bool {
        let ([ours, theirs], is_main) =
            ([found, other].map(|entry| &self.roles[entry]), self.expectations[other].is_main());
        found != other && (ours.family == theirs.family || ours.birth_family == theirs.birth_family && is_main)
    }

    /// Takes note of an entry that has been found at a ratio to its main isotopologue.
    pub fn learn_ratio(&mut self, entry: usize, ratio: f64) {
        let rich = chemistry::rich_in_deuterium();
        if self.roles[entry].is_deuterated && ratio >= rich.ratio {
            for (role, expected) in
                self.roles.iter_mut().zip(&mut self.expectations).filter(|(role, _)| role.is_deuterated)
            {
                expected.probability = expected.probability.max(rich.probability);
                role.alone = role.alone.max(role.molecule * rich.probability);
            }
        }
    }

    /// Gives some entries a family of their own, and gives its index.
    pub fn set_apart(&mut self, entries: &[usize]) -> usize {
        for &entry in entries {
            self.families[self.roles[entry].family].retain(|&other| other != entry);
            self.roles[entry].family = self.families.len();
        }
        self.families.push(entries.to_vec());
        self.families.len() - 1
    }

    /// The last of the entries are recombination lines, of which `series` says what to expect.
    pub fn new(settings: &Settings, forward: &ForwardModel, entries: &[Entry], series: &[Expectation]) -> Self {
        let first_series = entries.len() - series.len();
        let each = cores::map(entries.iter().enumerate(), |(index, entry)| {
            Prior::new(settings, entry, index.checked_sub(first_series).map(|place| series[place]))
        });
        let mut priors =
            Self { expectations: Vec::new(), ceilings: Vec::new(), roles: Vec::new(), families: Vec::new() };
        let mut numbers: HashMap<String, usize> = HashMap::new();
        for (index, Prior { family_name, expected, ceiling, role }) in each.into_iter().enumerate() {
            let family = numbers.len();
            let family = *numbers.entry(family_name).or_insert(family);
            priors.families.resize(numbers.len(), Vec::new());
            priors.families[family].extend((forward.line_count(index) > 0).then_some(index));
            priors.roles.push(Role { family, birth_family: family, ..role });
            priors.ceilings.push(ceiling);
            priors.expectations.push(expected);
        }
        for family in &mut priors.families {
            family.sort_by(|&a, &b| priors.expectations[a].rank().total_cmp(&priors.expectations[b].rank()));
        }
        priors
    }
}

/// What chemistry and the settings say of one entry. Its role has no family yet.
struct Prior {
    family_name: String,
    expected: Expectation,
    ceiling: Ceiling,
    role: Role,
}

impl Prior {
    fn new(settings: &Settings, entry: &Entry, series: Option<Expectation>) -> Self {
        let (formula, is_ground) = (entry.formula(), !entry.is_molecule() || entry.is_ground_state());
        let (family_name, expected, molecule) = match series {
            Some(expected) => (String::new(), expected, IONISED),
            None => kin_of(settings, formula, is_ground),
        };
        let orphan = if !is_ground {
            ORPHAN_STATE
        } else if expected.ratio < 1.0 {
            ORPHAN
        } else {
            1.0
        };
        let least = if matches!(settings.species, Selection::Listed(_)) && is_ground { LISTED } else { 0.0 };
        let role = Role {
            family: 0,
            birth_family: 0,
            alone: (molecule * expected.probability * orphan).max(least),
            molecule,
            is_deuterated: is_ground && entry.is_molecule() && chemistry::deuterium_atoms(formula) == 1,
            absorber_rank: chemistry::absorber_rank(formula).filter(|_| is_ground && entry.is_molecule()),
            components: settings.components.get(formula).copied(),
        };
        let most_ratio = (expected.ratio * 10f64.powf(expected.scatter_dex)).min(1.0);
        let is_bounded = entry.is_molecule() && settings.bounds.column_cm2.is_none();
        let ceiling = if is_bounded { chemistry::ceiling(formula) } else { Ceiling::NONE };
        Self { family_name, expected, ceiling: Ceiling { warm: most_ratio * ceiling.warm, ..ceiling }, role }
    }
}

/// Its family's name, what to expect of it beside its parent, and the probability of its molecule.
fn kin_of(settings: &Settings, formula: &str, is_ground: bool) -> (String, Expectation, f64) {
    let usual = chemistry::expectation(formula, is_ground);
    let Some(stated) = settings.kinship.get(formula) else {
        return (kinship(formula).family, usual, chemistry::probability(formula));
    };
    let state = chemistry::expectation("", is_ground);
    if stated.parent == formula {
        return (format!("only {formula}"), state, chemistry::probability(formula));
    }
    let expected = match stated.ratio {
        Some(ratio) => Expectation { ratio, scatter_dex: STATED_SCATTER_DEX.hypot(state.scatter_dex), ..usual },
        None => usual,
    };
    let is_apart = settings.kinship.get(&stated.parent).is_some_and(|kin| kin.parent == stated.parent);
    let name = if is_apart { format!("only {}", stated.parent) } else { kinship(&stated.parent).family };
    (name, expected, chemistry::probability(&stated.parent))
}
