//! What is likely in each kind of source. The knowledge itself is in `chemistry.toml`.

mod file;

use super::kinship;
use crate::settings::Settings;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

/// Whatever its tier says, the most that a molecule reaches is between these multiples of its usual abundance.
const EXCESS: f64 = 30.0;
const MOST_EXCESS: f64 = 300.0;
/// The usual abundance of a molecule that a kind of source does not list.
const UNLISTED_ABUNDANCE: f64 = 1e-11;

static BUILT_IN: LazyLock<Chemistry> = LazyLock::new(|| file::read(None).expect("a test reads it"));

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

/// An abundance beside H₂.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Abundance {
    pub warm: f64,
    /// As a share of that, in gas so cold that most molecules are frozen onto grains.
    pub cold_share: f64,
    freezing_k: [f64; 2],
}

impl Abundance {
    pub const UNLIMITED: Self = Self { warm: f64::INFINITY, cold_share: 1.0, freezing_k: [1.0, 2.0] };

    pub fn at(&self, t_ex_k: f64) -> f64 {
        let [cold_k, warm_k] = self.freezing_k;
        self.warm * self.cold_share.powf(((warm_k / t_ex_k).ln() / (warm_k / cold_k).ln()).clamp(0.0, 1.0))
    }

    pub fn with(self, warm: f64, cold_share: f64) -> Self {
        Self { warm, cold_share, ..self }
    }
}

/// What one kind of source makes of one molecule.
#[derive(Clone, Copy, Debug)]
pub struct Presence {
    /// That it is there, where its lines could be seen.
    pub probability: f64,
    pub usual: Abundance,
    pub most: Abundance,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chemistry {
    freezing_k: [f64; 2],
    pub rich_in_deuterium: Enrichment,
    absorbers: Vec<Vec<String>>,
    tiers: HashMap<String, Tier>,
    pub kinds: BTreeMap<String, Kind>,
    isotopes: HashMap<String, Expectation>,
    other_isotope: Expectation,
    excited_state: Expectation,
}

/// A kind of source, such as a cold cloud.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    /// That a spectrum is of this kind.
    pub probability: f64,
    /// Excitation temperatures that span its gas, ascending.
    pub temps_k: Vec<f64>,
    pub size_beams: f64,
    pub fwhm_kms: Spread,
    /// Half of such sources are within this velocity of zero.
    pub velocity_kms: f64,
    /// The probability that its lines are mainly in absorption.
    pub absorption: f64,
    /// The probability that it has recombination lines.
    pub recombination: f64,
    #[serde(default)]
    has_ices: bool,
    /// Whether its lines have the shape of an expanding shell.
    #[serde(default)]
    pub expands: bool,
    /// Whether its gas is so thin that it has the temperature of the cosmic background.
    #[serde(default)]
    pub is_unexcited: bool,
    #[serde(default)]
    isotopes: HashMap<String, Expectation>,
    /// For each family, its tier and the log10 of its usual abundance.
    molecules: HashMap<String, (String, f64)>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spread {
    pub usual: f64,
    pub scatter_dex: f64,
}

/// A source is rich in an isotope if one ratio reaches `ratio`. Its other isotopologues then have `probability`.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Enrichment {
    pub ratio: f64,
    pub probability: f64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tier {
    probability: f64,
    most_abundance: f64,
    cold_share: f64,
}

impl Kind {
    /// The middle of its temperatures.
    pub fn t_ex_k(&self) -> f64 {
        (self.temps_k.iter().map(|temp_k| temp_k.ln()).sum::<f64>() / self.temps_k.len() as f64).exp()
    }
}

impl Chemistry {
    /// With the user's file of priors on top, and only the kind of source that the settings name, if they name one.
    pub fn of(settings: &Settings) -> Result<Self> {
        let mut chemistry = match &settings.priors {
            Some(path) => file::read(Some(path)).with_context(|| format!("in the priors {}", path.display()))?,
            None => BUILT_IN.clone(),
        };
        if let Some(typed) = &settings.source {
            let name = typed.trim().to_lowercase().replace([' ', '_'], "-");
            let names = chemistry.kinds.keys().cloned().collect::<Vec<String>>().join(", ");
            chemistry.kinds.retain(|kind, _| kind.to_lowercase() == name);
            ensure!(!chemistry.kinds.is_empty(), "source = \"{typed}\": use one of {names}");
        }
        Ok(chemistry)
    }

    /// `family` is as [`kinship`] gives it.
    pub fn presence(&self, kind: &Kind, family: &str) -> Presence {
        let listed =
            kind.molecules.get(family).map(|(tier, log_abundance)| (tier.as_str(), 10f64.powf(*log_abundance)));
        let (tier, warm) = listed.unwrap_or(("unlisted", UNLISTED_ABUNDANCE));
        let Tier { probability, most_abundance, cold_share } = self.tiers[tier];
        let usual =
            Abundance { warm, cold_share: if kind.has_ices { cold_share } else { 1.0 }, freezing_k: self.freezing_k };
        Presence {
            probability,
            usual,
            most: Abundance {
                warm: most_abundance.clamp(EXCESS * warm, if listed.is_some() { MOST_EXCESS * warm } else { 1.0 }),
                ..usual
            },
        }
    }

    /// In one kind of source, or in general.
    pub fn expectation(&self, kind: Option<&Kind>, kin: &super::Kin, ground_state: bool) -> Expectation {
        let isotopes = kin.substitutions.iter().map(|isotope| {
            let name = format!("{}{}", isotope.element, isotope.mass);
            *kind.and_then(|kind| kind.isotopes.get(&name)).or(self.isotopes.get(&name)).unwrap_or(&self.other_isotope)
        });
        let state = if ground_state { Expectation::MAIN } else { self.excited_state };
        isotopes.fold(Expectation { ratio: state.ratio * f64::from(kin.sites), ..state }, Expectation::and)
    }

    /// 0 for the strongest absorbers in foreground clouds, and higher for weaker ones.
    pub fn absorber_rank(&self, kin: &super::Kin) -> Option<usize> {
        Some(self.absorbers.iter().position(|families| families.contains(&kin.family))? + kin.substitutions.len())
    }
}

fn in_hot_core(formula: &str) -> Presence {
    BUILT_IN.presence(&BUILT_IN.kinds["hot-core"], &kinship(formula).family)
}

/// The probability that a formula's molecule is in a source of unknown kind.
pub fn probability(formula: &str) -> f64 {
    let family = kinship(formula).family;
    BUILT_IN.kinds.values().map(|kind| kind.probability * BUILT_IN.presence(kind, &family).probability).sum()
}

/// The highest abundance that a formula's main isotopologue reaches in a star-forming region.
pub fn ceiling(formula: &str) -> Abundance {
    in_hot_core(formula).most
}

pub fn expectation(formula: &str, ground_state: bool) -> Expectation {
    BUILT_IN.expectation(None, &kinship(formula), ground_state)
}

/// Whether `--species common` takes it: the usual molecules of star-forming regions, and their isotopologues of a per
/// cent or more.
pub fn is_common(formula: &str) -> bool {
    let (molecule, kin) = (in_hot_core(formula).probability, expectation(formula, true));
    molecule >= 0.9 && kin.probability >= 0.9 && (kin.ratio >= 0.01 || molecule > 0.9 && kin.ratio >= 5e-4)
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
        let ranks = ["HCO+", "HC-13-O+", "C2H5CN"].map(|formula| BUILT_IN.absorber_rank(&kinship(formula)));
        assert_eq!(ranks, [Some(0), Some(1), None]);
    }

    fn with_priors(text: &str, source: &str) -> Result<Chemistry> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(file.path(), text)?;
        Chemistry::of(&Settings {
            priors: Some(file.path().into()),
            source: Some(source.into()),
            ..Settings::default()
        })
    }

    #[test]
    fn a_users_priors_change_only_what_they_name() {
        let text = "[kinds.galaxy]\nvelocity_kms = 9000\n[kinds.galaxy.molecules]\nrare = { HC3N = -10 }";
        let chemistry = with_priors(text, "Galaxy").unwrap();
        let [galaxy] = chemistry.kinds.values().collect::<Vec<_>>()[..] else { panic!("one kind is left") };
        let [changed, kept] = ["HCCCN", "CO"].map(|formula| chemistry.presence(galaxy, &kinship(formula).family));
        assert_eq!((galaxy.velocity_kms, changed.probability, kept.probability), (9000.0, 0.1, 0.97));
    }

    #[test]
    fn bad_priors_are_refused_with_their_cause() {
        for (text, source, cause) in [
            ("", "comet", "use one of cold-cloud,"),
            ("[kinds.galaxy.molecules]\nsure = { CO = -4 }", "galaxy", "no tier is called sure"),
            ("[kinds.galaxy.molecules]\nusual = { CO = 1e-4 }", "galaxy", "log10"),
            ("[kinds.galaxy]\ntemps_k = []", "galaxy", "temps_k"),
            ("[tiers.rare]\nprobability = 1.5", "galaxy", "probability = 1.5"),
            ("[kinds.comet]\nprobability = 0.1", "comet", "missing field"),
            ("format_version = 99", "galaxy", "newer"),
        ] {
            let message = format!("{:#}", with_priors(text, source).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn ratios_multiply_and_count_equivalent_sites() {
        let ratio = |formula| expectation(formula, true).ratio;
        assert_eq!(ratio("CO"), 1.0);
        assert!((ratio("C-13-O-18") / (ratio("C-13-O") * ratio("CO-18")) - 1.0).abs() < 1e-12);
        assert!((ratio("SOO-18") / ratio("SO-18") - 2.0).abs() < 1e-12);
    }
}
