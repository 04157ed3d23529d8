//! The entries of a run: their families, and how likely each is before the data is seen.

use super::Kinds;
use super::thresholds::*;
use crate::catalog::chemistry::{Abundance, Enrichment, Expectation};
use crate::catalog::{Entry, Kin, kinship, lesser_namesakes};
use crate::cores;
use crate::forward::ForwardModel;
use crate::settings::Settings;
use std::collections::HashMap;

pub struct SpeciesPriors {
    pub expectations: Vec<Expectation>,
    pub ceilings: Vec<Abundance>,
    pub roles: Vec<Role>,
    /// Each family's entries that have lines in the band, the main one first.
    pub families: Vec<Vec<usize>>,
    rich_in_deuterium: Enrichment,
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
    /// Whether its molecule is so abundant in cold gas that the middle of a line can be eaten away.
    pub self_absorbs: bool,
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
        let rich = self.rich_in_deuterium;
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
    pub fn new(
        settings: &Settings,
        kinds: &Kinds,
        forward: &ForwardModel,
        entries: &[Entry],
        series: &[Expectation],
        visibility: &[f64],
    ) -> Self {
        let first_series = entries.len() - series.len();
        let is_apart = lesser_namesakes(entries);
        let each = cores::map(entries.iter().enumerate(), |(index, entry)| {
            let mut prior =
                Prior::new(settings, kinds, entry, index.checked_sub(first_series).map(|place| series[place]));
            if is_apart[index] {
                prior.family_name = format!("only {}", entry.name);
            }
            prior.role.alone *= visibility.get(index).map_or(1.0, |&share| {
                (1.0 + (HALF_SEEN_SHARE / share).powf(FADING_POWER)).recip().max(LEAST_VISIBILITY)
            });
            prior
        });
        let mut priors = Self {
            expectations: Vec::new(),
            ceilings: Vec::new(),
            roles: Vec::new(),
            families: Vec::new(),
            rich_in_deuterium: kinds.chemistry.rich_in_deuterium,
        };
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
    ceiling: Abundance,
    role: Role,
}

impl Prior {
    fn new(settings: &Settings, kinds: &Kinds, entry: &Entry, series: Option<Expectation>) -> Self {
        let (formula, is_ground) = (entry.formula(), !entry.is_molecule() || entry.is_ground_state());
        let kin = kinship(formula);
        let (family_name, expected, molecule) = match series {
            Some(expected) => (String::new(), expected, kinds.mean(|kind| kind.recombination)),
            None => kin_of(settings, kinds, formula, &kin, is_ground),
        };
        let orphan = if !is_ground {
            ORPHAN_STATE
        } else if expected.ratio < 1.0 {
            ORPHAN
        } else {
            1.0
        };
        let role = Role {
            family: 0,
            birth_family: 0,
            alone: molecule * expected.probability * orphan,
            molecule,
            is_deuterated: is_ground
                && entry.is_molecule()
                && kin.substitutions.iter().filter(|rare| rare.element == "H").count() == 1,
            absorber_rank: kinds.chemistry.absorber_rank(&kin).filter(|_| is_ground && entry.is_molecule()),
            self_absorbs: kinds.chemistry.absorber_rank(&kin) == Some(kin.substitutions.len()),
            components: settings.components.get(formula).copied(),
        };
        let most_ratio = (expected.ratio * 10f64.powf(expected.scatter_dex)).min(1.0);
        let is_bounded = entry.is_molecule() && settings.bounds.column_cm2.is_none();
        let ceiling = if is_bounded { kinds.most_abundance(&kin.family) } else { Abundance::UNLIMITED };
        Self { family_name, expected, ceiling: ceiling.with(most_ratio * ceiling.warm, ceiling.cold_share), role }
    }
}

/// Its family's name, what to expect of it beside its parent, and the probability of its molecule.
fn kin_of(settings: &Settings, kinds: &Kinds, formula: &str, kin: &Kin, is_ground: bool) -> (String, Expectation, f64) {
    let usual = kinds.chemistry.expectation(Some(kinds.likeliest()), kin, is_ground);
    let Some(stated) = settings.kinship.get(formula) else {
        return (kin.family.clone(), usual, kinds.probability(&kin.family));
    };
    let state = kinds.chemistry.expectation(None, &kinship(""), is_ground);
    if stated.parent == formula {
        return (format!("only {formula}"), state, kinds.probability(&kin.family));
    }
    let expected = match stated.ratio {
        Some(ratio) => Expectation { ratio, scatter_dex: STATED_SCATTER_DEX.hypot(state.scatter_dex), ..usual },
        None => usual,
    };
    let is_apart = settings.kinship.get(&stated.parent).is_some_and(|kin| kin.parent == stated.parent);
    let name = if is_apart { format!("only {}", stated.parent) } else { kinship(&stated.parent).family };
    (name, expected, kinds.probability(&kinship(&stated.parent).family))
}
