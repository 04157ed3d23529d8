//! How columns, abundances and limits are worked out: the `[numbers]` table, or the same keys as flags.

use super::check::within;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const HEADING: &str = "Columns, abundances and limits";

/// The ratios of the local interstellar medium (Wilson 1999), and for silicon and chlorine those of the Sun.
const LOCAL_RATIOS: [(&str, f64); 9] = [
    ("12C/13C", 69.0),
    ("14N/15N", 388.0),
    ("16O/17O", 2005.0),
    ("16O/18O", 557.0),
    ("28Si/29Si", 19.6),
    ("28Si/30Si", 29.8),
    ("32S/33S", 151.0),
    ("32S/34S", 24.0),
    ("35Cl/37Cl", 3.1),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Numbers {
    /// The species that abundances are measured against [default: CH3OH]
    #[arg(long, value_name = "SPECIES", help_heading = HEADING, conflicts_with = "h2_column_cm2")]
    pub relative_to: Option<String>,
    /// The beam-averaged column of H2, to give abundances against that
    #[arg(long, value_name = "CM2", help_heading = HEADING)]
    pub h2_column_cm2: Option<f64>,
    /// The error of the intensity scale that all windows share, as a fraction [default: 0.1]
    #[arg(long, value_name = "SHARE", help_heading = HEADING)]
    pub calibration_error: Option<f64>,
    /// The further error of each window's own scale [default: 0.03]
    #[arg(long, value_name = "SHARE", help_heading = HEADING)]
    pub window_calibration_error: Option<f64>,
    /// Whether the last fit of a thick core may add overlapping opacities, and dust from the continuum [default: true]
    #[arg(long, value_name = "BOOL", help_heading = HEADING)]
    pub zones: Option<bool>,
    /// Leave lines that are thicker than this out of the last fit
    #[arg(long, value_name = "TAU", help_heading = HEADING)]
    pub max_opacity: Option<f64>,
    /// Multiply a species' total column by a vibrational correction; may be repeated
    #[arg(long, value_name = "SPECIES=FACTOR", value_parser = named, help_heading = HEADING)]
    #[serde(with = "table")]
    pub vibrational_factor: Vec<(String, f64)>,
    /// The ratio that turns a rare isotopologue's column into its thick parent's, such as 12C/13C=25 [default: local]
    #[arg(long, value_name = "ISOTOPES=RATIO", value_parser = named, help_heading = HEADING)]
    #[serde(with = "table")]
    pub isotope_ratio: Vec<(String, f64)>,
    /// The temperature that upper limits assume [default: the source's typical one]
    #[arg(long, value_name = "K", help_heading = HEADING)]
    pub limit_t_ex_k: Option<f64>,
    /// The size that upper limits assume
    #[arg(long, value_name = "ARCSEC", help_heading = HEADING)]
    pub limit_size_arcsec: Option<f64>,
    /// The line width that upper limits assume
    #[arg(long, value_name = "KMS", help_heading = HEADING)]
    pub limit_fwhm_kms: Option<f64>,
}

impl Numbers {
    pub fn overridden_by(self, flags: &Self) -> Self {
        let reference = if flags.relative_to.is_some() || flags.h2_column_cm2.is_some() { flags } else { &self };
        let merged = |ours: &[(String, f64)], theirs: &[(String, f64)]| {
            BTreeMap::from_iter([ours, theirs].concat()).into_iter().collect()
        };
        Self {
            relative_to: reference.relative_to.clone(),
            h2_column_cm2: reference.h2_column_cm2,
            calibration_error: flags.calibration_error.or(self.calibration_error),
            window_calibration_error: flags.window_calibration_error.or(self.window_calibration_error),
            zones: flags.zones.or(self.zones),
            max_opacity: flags.max_opacity.or(self.max_opacity),
            vibrational_factor: merged(&self.vibrational_factor, &flags.vibrational_factor),
            isotope_ratio: merged(&self.isotope_ratio, &flags.isotope_ratio),
            limit_t_ex_k: flags.limit_t_ex_k.or(self.limit_t_ex_k),
            limit_size_arcsec: flags.limit_size_arcsec.or(self.limit_size_arcsec),
            limit_fwhm_kms: flags.limit_fwhm_kms.or(self.limit_fwhm_kms),
        }
    }

    /// That which all windows share, and each window's own.
    pub fn calibration_errors(&self) -> [f64; 2] {
        [self.calibration_error.unwrap_or(0.1), self.window_calibration_error.unwrap_or(0.03)]
    }

    /// For a pair such as `12C/13C`. There is none for deuterium, in which every molecule differs.
    pub fn assumed_ratio(&self, isotopes: &str) -> Option<f64> {
        let stated = self.isotope_ratio.iter().map(|(name, ratio)| (name.as_str(), *ratio));
        stated.chain(LOCAL_RATIOS).find(|(name, _)| name.eq_ignore_ascii_case(isotopes)).map(|(_, ratio)| ratio)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.relative_to.is_none() || self.h2_column_cm2.is_none(),
            "give numbers.relative_to or numbers.h2_column_cm2, not both"
        );
        let known = LOCAL_RATIOS.map(|(name, _)| name);
        for (name, _) in &self.isotope_ratio {
            let is_known = known.iter().any(|known| known.eq_ignore_ascii_case(name));
            ensure!(is_known, "numbers.isotope_ratio has {name}: use one of {}", known.join(", "));
        }
        within("numbers.h2_column_cm2", self.h2_column_cm2, 1e15..=1e28)?;
        within("numbers.calibration_error", self.calibration_error, 0.0..=0.9)?;
        within("numbers.window_calibration_error", self.window_calibration_error, 0.0..=0.9)?;
        within("numbers.max_opacity", self.max_opacity, 1e-3..=1e4)?;
        within("numbers.vibrational_factor", self.vibrational_factor.iter().map(|pair| pair.1), 1.0..=1e4)?;
        within("numbers.isotope_ratio", self.isotope_ratio.iter().map(|pair| pair.1), 1.0..=1e6)?;
        within("numbers.limit_t_ex_k", self.limit_t_ex_k, 2.7..=1e4)?;
        within("numbers.limit_size_arcsec", self.limit_size_arcsec, 1e-4..=1e6)?;
        within("numbers.limit_fwhm_kms", self.limit_fwhm_kms, 1e-3..=1e3)
    }
}

fn named(text: &str) -> Result<(String, f64)> {
    let pair = text.rsplit_once('=').and_then(|(name, number)| Some((name.trim().into(), number.trim().parse().ok()?)));
    pair.context("give a name, an equals sign and a number")
}

/// Names with their numbers, as a table.
mod table {
    use serde::{Deserialize, Deserializer, Serializer};
    use std::collections::BTreeMap;

    pub fn serialize<S: Serializer>(pairs: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(pairs.iter().map(|(name, number)| (name, number)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, f64)>, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}
