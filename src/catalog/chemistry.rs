//! What is likely in a star-forming region. The knowledge itself is in `chemistry.toml`.

use super::kinship;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::LazyLock;

/// What to expect of an entry beside the ground state of its main isotopologue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// Of the columns.
    pub ratio: f64,
    pub scatter_dex: f64,
    /// Of being there, given that its molecule is.
    pub probability: f64,
}

impl Expectation {
    pub const MAIN: Self = Self { ratio: 1.0, scatter_dex: 0.0, probability: 1.0 };

    /// Whether it is that ground state itself.
    pub fn is_main(&self) -> bool {
        *self == Self::MAIN
    }

    /// Lower for an entry that is a better measure of its family: a ground state, then an abundant isotopologue.
    pub fn rank(&self) -> f64 {
        self.scatter_dex - 0.1 * self.ratio.log10()
    }

    /// The scatter of the ln of its ratio to another entry of its family.
    pub fn sigma_beside(&self, other: &Self) -> f64 {
        std::f64::consts::LN_10 * self.scatter_dex.hypot(other.scatter_dex).max(0.1)
    }

    /// That ratio's plausible range. No rare isotopologue outnumbers its parent, however wide its scatter.
    pub fn bounds_beside(&self, other: &Self) -> [f64; 2] {
        let expected = self.ratio / other.ratio;
        let [least, most] = [-3.0, 3.0].map(|sigmas| expected * (sigmas * self.sigma_beside(other)).exp());
        [least, if expected < 0.1 { most.min(0.5) } else { most }]
    }

    fn and(self, other: Self) -> Self {
        Self {
            ratio: self.ratio * other.ratio,
            scatter_dex: self.scatter_dex.hypot(other.scatter_dex),
            probability: self.probability * other.probability,
        }
    }
}

/// The highest abundances beside H₂ that a molecule is known to reach.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ceiling {
    pub warm: f64,
    /// As a share of that, in gas so cold that most molecules are frozen onto grains.
    pub cold_share: f64,
}

impl Ceiling {
    pub const NONE: Self = Self { warm: f64::INFINITY, cold_share: 1.0 };

    pub fn abundance(&self, t_ex_k: f64) -> f64 {
        let [cold_k, warm_k] = KNOWLEDGE.freezing_k;
        self.warm * self.cold_share.powf(((warm_k / t_ex_k).ln() / (warm_k / cold_k).ln()).clamp(0.0, 1.0))
    }
}

#[derive(Deserialize)]
struct Knowledge {
    freezing_k: [f64; 2],
    rich_in_deuterium: Enrichment,
    unlisted: Tier,
    most_abundance: HashMap<String, f64>,
    absorbers: Vec<Vec<String>>,
    tier: Vec<Tier>,
    isotopes: HashMap<String, Expectation>,
    other_isotope: Expectation,
    excited_state: Expectation,
}

/// A source is rich in an isotope if one ratio reaches `ratio`. Its other isotopologues then have `probability`.
#[derive(Clone, Copy, Deserialize)]
pub struct Enrichment {
    pub ratio: f64,
    pub probability: f64,
}

#[derive(Deserialize)]
struct Tier {
    probability: f64,
    most_abundance: f64,
    cold_share: f64,
    #[serde(default)]
    formulas: Vec<String>,
}

/// With each formula replaced by its family, so that any spelling matches.
static KNOWLEDGE: LazyLock<Knowledge> = LazyLock::new(|| {
    let mut known: Knowledge = toml::from_str(include_str!("chemistry.toml")).expect("a test reads it");
    let lists = known.tier.iter_mut().map(|tier| &mut tier.formulas).chain(&mut known.absorbers);
    lists.flatten().for_each(|formula| *formula = kinship(formula).family);
    known.most_abundance =
        known.most_abundance.iter().map(|(formula, most)| (kinship(formula).family, *most)).collect();
    known
});

fn tier(family: &String) -> &'static Tier {
    KNOWLEDGE.tier.iter().find(|tier| tier.formulas.contains(family)).unwrap_or(&KNOWLEDGE.unlisted)
}

/// The probability that a formula's molecule is in a star-forming region.
pub fn probability(formula: &str) -> f64 {
    tier(&kinship(formula).family).probability
}

/// For a formula's main isotopologue.
pub fn ceiling(formula: &str) -> Ceiling {
    let family = kinship(formula).family;
    let Tier { most_abundance, cold_share, .. } = *tier(&family);
    Ceiling { warm: KNOWLEDGE.most_abundance.get(&family).copied().unwrap_or(most_abundance), cold_share }
}

pub fn rich_in_deuterium() -> Enrichment {
    KNOWLEDGE.rich_in_deuterium
}

pub fn deuterium_atoms(formula: &str) -> usize {
    kinship(formula).substitutions.iter().filter(|isotope| isotope.element == "H" && isotope.mass == 2).count()
}

pub fn expectation(formula: &str, ground_state: bool) -> Expectation {
    let kin = kinship(formula);
    let isotopes = kin.substitutions.iter().map(|isotope| {
        *KNOWLEDGE.isotopes.get(&format!("{}{}", isotope.element, isotope.mass)).unwrap_or(&KNOWLEDGE.other_isotope)
    });
    let state = if ground_state { Expectation::MAIN } else { KNOWLEDGE.excited_state };
    isotopes.fold(Expectation { ratio: state.ratio * f64::from(kin.sites), ..state }, Expectation::and)
}

/// Whether `--species common` takes it: the usual molecules, and their isotopologues of a per cent or more.
pub fn is_common(formula: &str) -> bool {
    let (molecule, kin) = (probability(formula), expectation(formula, true));
    molecule >= 0.9 && kin.probability >= 0.9 && (kin.ratio >= 0.01 || molecule > 0.9 && kin.ratio >= 5e-4)
}

/// 0 for the strongest absorbers in foreground clouds, and higher for weaker ones.
pub fn absorber_rank(formula: &str) -> Option<usize> {
    let kin = kinship(formula);
    Some(KNOWLEDGE.absorbers.iter().position(|families| families.contains(&kin.family))? + kin.substitutions.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knowledge_holds_for_any_spelling() {
        assert_eq!(probability("HC3N"), probability("HCC-13-CN"));
        assert!(probability("HCOOCH3") > probability("HCOCH2OH") && probability("HCOCH2OH") > probability("MgNC"));
        assert!(["CO", "CO-18", "C-13-H3OH", "NH2CHO"].into_iter().all(is_common));
        assert!(!["AlCl", "CH3CHDCN", "C-13-O-18"].into_iter().any(is_common));
        assert_eq!(
            (absorber_rank("HCO+"), absorber_rank("HC-13-O+"), absorber_rank("C2H5CN")),
            (Some(0), Some(1), None)
        );
    }

    #[test]
    fn ratios_multiply_and_count_equivalent_sites() {
        let ratio = |formula| expectation(formula, true).ratio;
        assert_eq!(ratio("CO"), 1.0);
        assert!((ratio("C-13-O-18") / (ratio("C-13-O") * ratio("CO-18")) - 1.0).abs() < 1e-12);
        assert!((ratio("SOO-18") / ratio("SO-18") - 2.0).abs() < 1e-12);
    }
}
