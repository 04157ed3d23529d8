//! The ratio to expect of an isotopologue: that of the same isotope in the source's other molecules.

use super::normal::predict;
use super::{Kin, Normal, main_t_ex_k, measured};
use crate::catalog::{Entry, Isotope, chemistry, kinship};
use crate::measure::footing;
use crate::measure::groups::Group;

/// How far, in e-folds, one source's molecules differ at the least. Chemistry enriches each in deuterium to its own
/// degree, and hardly in the other isotopes.
const SPREAD: f64 = 0.15;
const DEUTERIUM_SPREAD: f64 = 0.8;

pub struct Isotopologue {
    group: usize,
    variable: usize,
    rare: Vec<Isotope>,
    /// The variable less this is the logarithm of the ratio at one site.
    origin: f64,
    /// Of that, in any source.
    usual: Normal,
}

impl Isotopologue {
    /// None unless its molecule's first member is the main isotopologue.
    pub(super) fn of(kin: &Kin, entries: &[Entry], groups: &[Group]) -> Option<Self> {
        let [own, first] = [kin.own, kin.members[0]].map(|(entry, _)| &entries[entry]);
        let [ours, theirs] = [own, first].map(|entry| kinship(entry.formula()));
        let (expected, sites) = (chemistry::expectation(own.formula(), true), f64::from(ours.sites));
        let counted = footing::counted(own, first, main_t_ex_k(&groups[kin.group].parameters, kin.part));
        (theirs.substitutions.is_empty() && !ours.substitutions.is_empty() && ours.family == theirs.family).then(|| {
            Self {
                group: kin.group,
                variable: kin.own.1,
                rare: ours.substitutions,
                origin: (sites * counted).ln(),
                usual: Normal {
                    mean: (expected.ratio / sites).ln(),
                    sigma: std::f64::consts::LN_10 * expected.scatter_dex,
                },
            }
        })
    }
}

pub fn update(all: &[Isotopologue], groups: &mut [Group]) {
    let at_one_site = |one: &Isotopologue| {
        measured(&groups[one.group], one.variable).map(|ratio| Normal { mean: ratio.mean - one.origin, ..ratio })
    };
    let known: Vec<Option<Normal>> = all.iter().map(at_one_site).collect();
    for one in all {
        let alike = all.iter().zip(&known).filter(|(other, _)| other.rare == one.rare);
        let (own, others): (Vec<_>, Vec<_>) = alike.partition(|(other, _)| other.group == one.group);
        let values: Vec<Normal> = others.into_iter().filter_map(|(_, value)| *value).collect();
        let spread = if one.rare.iter().any(|rare| rare.element == "H") { DEUTERIUM_SPREAD } else { SPREAD };
        let Normal { mean, sigma } = predict(&values, spread, one.usual);
        // A molecule's sites have one parent, so together they tell no more of its column than one does.
        let prior = Normal { mean: mean + one.origin, sigma: sigma * (own.len() as f64).sqrt() };
        let variable = &mut groups[one.group].parameters.variables[one.variable];
        let Normal { mean, sigma } = prior.tolerating(variable.start);
        variable.prior = Some([mean, sigma]);
    }
}
