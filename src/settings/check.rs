//! Refuses settings that cannot be meant, before any work is done.

use super::{Selection, Settings, Spectrum};
use anyhow::{Context, Result, ensure};
use std::ops::RangeInclusive;
use std::path::Path;

const SIZE_ARCSEC: RangeInclusive<f64> = 1e-4..=1e6;
const FREQ_MHZ: RangeInclusive<f64> = 1.0..=1e8;
const FWHM_KMS: RangeInclusive<f64> = 1e-3..=5e3;
/// Up to a redshift of 30.
pub const V_LSR_KMS: RangeInclusive<f64> = -1e4..=2.902e5;

impl Settings {
    pub fn check(&self) -> Result<()> {
        ensure!(!self.spectra.is_empty(), "there is no spectrum: add [[spectrum]] with file = \"...\" under it");
        for (index, spectrum) in self.spectra.iter().enumerate() {
            ensure!(!spectrum.file.as_os_str().is_empty(), "spectrum {} has no file = \"...\"", index + 1);
            exists("spectrum", &spectrum.file)?;
            spectrum.check().with_context(|| format!("spectrum {}", spectrum.file.display()))?;
        }
        self.catalog.iter().try_for_each(|path| exists("catalog", path))?;
        self.rates.iter().try_for_each(|path| exists("rates", path))?;
        ensure!(
            self.rates.is_empty() || self.method == super::Method::Joint,
            "the paper's method is in LTE: leave out rates, or the method"
        );
        self.mask.iter().try_for_each(|path| exists("mask", path))?;
        ensure!(
            self.species != Selection::Listed(Vec::new()),
            "species is empty: list some, or leave it out to search the whole catalogue"
        );
        within("v_lsr_kms", self.v_lsr_kms, V_LSR_KMS)?;
        redshift(self.redshift_range.as_slice().as_flattened())?;
        self.priors.iter().try_for_each(|path| exists("priors", path))?;
        within("fwhm_kms", self.fwhm_kms, FWHM_KMS)?;
        within("bin", self.bin.map(|bin| bin as f64), 1.0..=1e5)?;
        within("ignore_mhz", self.ignore_mhz.iter().copied(), FREQ_MHZ)?;
        self.check_bounds()?;
        self.numbers.check()?;
        self.check_search()
    }

    fn check_bounds(&self) -> Result<()> {
        let bounds = self.bounds;
        if let Some(column) = bounds.column_cm2 {
            ensure!(column[1] > 100.0, "bounds.column_cm2 = {column:?}: bounds are linear, so write 1e12 and not 12");
        }
        for (key, pair, range) in [
            ("bounds.size_arcsec", bounds.size_arcsec, SIZE_ARCSEC),
            ("bounds.t_ex_k", bounds.t_ex_k, 0.1..=1e5),
            ("bounds.column_cm2", bounds.column_cm2, 1.0..=1e28),
            ("bounds.fwhm_kms", bounds.fwhm_kms, FWHM_KMS),
            ("bounds.offset_kms", bounds.offset_kms, -1e4..=1e4),
        ] {
            let Some([low, high]) = pair else { continue };
            within(key, [low, high], range)?;
            ensure!(low <= high, "{key} = [{}, {}] is reversed: put the lower bound first", brief(low), brief(high));
        }
        Ok(())
    }

    fn check_search(&self) -> Result<()> {
        let (swarm, criteria) = (self.swarm, self.criteria);
        for (key, value, range) in [
            ("swarm.particles", swarm.particles as f64, 2.0..=1e4),
            ("swarm.inertia", swarm.inertia, 0.0..=1.0),
            ("swarm.cognitive", swarm.cognitive, 0.0..=4.0),
            ("swarm.social", swarm.social, 0.0..=4.0),
            ("swarm.max_iterations", swarm.max_iterations as f64, 1.0..=1e7),
            ("swarm.patience", swarm.patience as f64, 1.0..=1e7),
            ("swarm.tolerance", swarm.tolerance, 0.0..=1.0),
            ("criteria.third_score", criteria.third_score, 0.0..=1.0),
            ("criteria.total_score", criteria.total_score, 0.0..=1e6),
            ("criteria.false_probability", criteria.false_probability, 0.0..=1.0),
        ] {
            within(key, [value], range)?;
        }
        ensure!(
            swarm.min_iterations <= swarm.max_iterations,
            "swarm.min_iterations = {} is above max_iterations = {}: set both",
            swarm.min_iterations,
            swarm.max_iterations
        );
        for (formula, &count) in &self.components {
            within(&format!("components.{formula}"), [count as f64], 1.0..=20.0)?;
        }
        for (formula, kinship) in &self.kinship {
            within(&format!("kinship.{formula}.ratio"), kinship.ratio, 1e-9..=1e3)?;
        }
        Ok(())
    }
}

impl Spectrum {
    fn check(&self) -> Result<()> {
        ensure!(self.dish_m.is_none() || self.beam_arcsec.is_empty(), "give dish_m or beam_arcsec, not both");
        ensure!(
            self.beam_arcsec.len() <= 2,
            "beam_arcsec = {:?}: give the major and minor axes only",
            self.beam_arcsec
        );
        within("dish_m", self.dish_m, 0.1..=1e7)?;
        within("beam_arcsec", self.beam_arcsec.iter().copied(), SIZE_ARCSEC)?;
        within("rest_mhz", self.rest_mhz, FREQ_MHZ)?;
        within("position_deg", self.position_deg.map(|[ra, _]| ra), -360.0..=360.0)?;
        within("position_deg", self.position_deg.map(|[_, dec]| dec), -90.0..=90.0)?;
        within("solid_angle_arcsec2", self.solid_angle_arcsec2, 1e-8..=1e12)?;
        within("beam_efficiency", self.beam_efficiency, 0.01..=1.0)?;
        within("noise_k", self.noise_k, 1e-9..=1e6)?;
        within("continuum_k", self.continuum_k, 0.0..=1e6)?;
        within("radius_arcsec", self.radius_arcsec, 0.0..=1e6)?;
        within("columns", self.columns.iter().flatten().map(|&column| column as f64), 1.0..=1e4)?;
        within("rows", self.rows.iter().map(|&row| row as f64), 1.0..=1e9)?;
        ensure!(self.columns.is_none_or(|[x, y]| x != y), "columns names one column twice");
        for &[low, high] in &self.mask_mhz {
            within("mask_mhz", [low, high], 0.0..=1e8)?;
            ensure!(low <= high, "mask_mhz = [{low}, {high}] is reversed: put the lower frequency first");
        }
        ensure!(
            self.continuum_k.is_none() || self.continuum_file.is_none(),
            "give continuum_k or continuum_file, not both"
        );
        self.continuum_file.iter().try_for_each(|path| exists("continuum_file", path))
    }
}

pub(super) fn redshift(values: &[f64]) -> Result<()> {
    ensure!(values.len() <= 2 && values.is_sorted(), "redshift = {values:?}: give one, or the lowest and the highest");
    within("redshift", values.iter().copied(), -0.03..=30.0)
}

fn exists(key: &str, path: &Path) -> Result<()> {
    ensure!(
        path.exists(),
        "{key} {} does not exist: correct the path (in a survey file, paths start from the file's own folder)",
        path.display()
    );
    Ok(())
}

pub(super) fn within(key: &str, values: impl IntoIterator<Item = f64>, range: RangeInclusive<f64>) -> Result<()> {
    for value in values {
        let (low, high) = (brief(*range.start()), brief(*range.end()));
        ensure!(range.contains(&value), "{key} = {} is out of range: use a value from {low} to {high}", brief(value));
    }
    Ok(())
}

fn brief(value: f64) -> String {
    if value == 0.0 || (1e-3..1e6).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") }
}
