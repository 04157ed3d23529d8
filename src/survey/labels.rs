//! What a column holds, from its name.

use super::trace::{Stated, Unit};
use super::{Frame, Standard};
use crate::settings::{AxisKind, AxisUnit, Doppler, FluxUnit};
use anyhow::{Result, bail, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Role {
    Frequency,
    Velocity,
    Wavelength,
    Intensity,
    /// An index, an error, a weight, a model.
    Other,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Label {
    pub role: Role,
    axis_unit: Option<AxisUnit>,
    doppler: Option<Doppler>,
    standard: Standard,
    is_in_air: bool,
    unit: Option<String>,
    /// As `XX` or `Q`.
    pub polarisation: Option<String>,
    pub is_sum: bool,
}

/// The best first.
const AXES: [Role; 3] = [Role::Frequency, Role::Velocity, Role::Wavelength];

const FREQUENCY: &[&str] = &["freq", "frequ*", "restfreq*", "freqlsb", "nu", "ν"];
const WAVELENGTH: &[&str] = &["wave*", "lambda", "λ"];
const VELOCITY: &[&str] = &["vel", "velo*", "vlsr*", "vrad*", "vopt*", "vhel*", "vbary*"];
const INTENSITY: &[&str] = &[
    "flux*", "inten*", "temp*", "bright*", "amp*", "spec*", "data", "value*", "signal", "t", "i", "s", "y", "ta", "tb",
    "tmb", "tr", "tant", "tastar",
];
const OTHER: &[&str] = &[
    "ch",
    "chan",
    "channel",
    "index",
    "id",
    "row",
    "pixels",
    "err*",
    "e",
    "rms",
    "sigma",
    "noise",
    "unc*",
    "std*",
    "weight*",
    "flag*",
    "mask",
    "model",
    "fit",
    "resid*",
    "baseline",
    "tsys",
    "image",
    "frequsb",
    "velousb",
    "delta*",
    "cont",
    "continuum",
];
const FRAMES: &[&str] = &[
    "lsr",
    "lsrk",
    "lsrd",
    "lsd",
    "bar",
    "bary*",
    "hel",
    "helio*",
    "top",
    "topo*",
    "geo",
    "geocent*",
    "gal",
    "galactoc*",
    "cmb*",
];
const POLARISATIONS: &[&str] = &["xx", "yy", "rr", "ll", "xy", "yx", "rl", "lr"];
/// What stands in brackets without being a unit.
const REMARKS: &[&str] =
    &["lsr*", "bary*", "topo*", "helio*", "rest", "sky", "mean", "sum", "obs*", "radio", "optical"];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "_()[]{},;:=\"'#|".contains(c)).filter(|word| !word.is_empty())
}

fn is_among(word: &str, list: &[&str]) -> bool {
    let word = word.trim_end_matches(['*', '.']).to_lowercase();
    list.iter().any(|known| known.strip_suffix('*').map_or(word == *known, |stem| word.starts_with(stem)))
}

/// The spellings that may be a unit, longest first: `flux_jy_per_beam` gives `jy per beam` before `jy`.
fn phrases(text: &str) -> Vec<String> {
    let words: Vec<&str> = words(text).take(200).collect();
    let mut phrases: Vec<String> = (1..=3).rev().flat_map(|n| words.windows(n).map(|run| run.join(" "))).collect();
    // As in `freq/GHz` and `T/K`.
    let quotients: Vec<String> = phrases.iter().filter_map(|phrase| Some(phrase.split_once('/')?.1.into())).collect();
    phrases.extend(quotients);
    phrases
}

/// The units of intensity, other than K, that a remark names without a number before them.
pub(super) fn flux_unit_in(remark: &str) -> Option<String> {
    let words: Vec<&str> = words(remark).collect();
    let is_unit =
        |word: &str| word.parse().is_ok_and(|unit: FluxUnit| unit != FluxUnit::KELVIN) || may_be_flux_unit(word);
    let follows_number = |at: usize| at > 0 && words[at - 1].parse::<f64>().is_ok();
    (0..words.len()).find(|&at| is_unit(words[at]) && !follows_number(at)).map(|at| words[at].into())
}

/// Whether a word is meant as a unit of intensity, even if as one that is not read. It must not pass for K.
fn may_be_flux_unit(word: &str) -> bool {
    word.contains("Jy") || word.to_lowercase().starts_with("jy")
}

/// The name and the unit of each column in astropy's YAML, which is `- {name: flux, unit: mK, ...}` or a key to a line.
pub(super) fn astropy_columns<'a>(lines: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let column = |at: usize| {
        let line: &'a str = lines[at].trim();
        let fields = line.strip_prefix("- {name:").or(line.strip_prefix("- name:"))?;
        let mut fields = fields.split(',').chain(lines.get(at + 1).copied()).map(|field| field.trim());
        let name = fields.next()?;
        let unit = fields.find_map(|field| field.strip_prefix("unit:")?.split([',', '}']).next());
        Some((name.trim_end_matches('}'), unit.unwrap_or_default().trim()))
    };
    (0..lines.len()).filter_map(column).collect()
}

pub(super) fn is_unit(word: &str) -> bool {
    // `T_mb` passes for K where a unit is expected, but in a header it is a name.
    let is_scale = word.starts_with(['T', 't']);
    word.parse::<AxisUnit>().is_ok() || (word.parse::<FluxUnit>().is_ok() && !is_scale)
}

impl Label {
    pub fn parse(text: &str) -> Self {
        let phrases = phrases(text);
        let has = |list| words(text).flat_map(|word| word.split('/').next()).any(|word| is_among(word, list));
        // An `m` or a `cm` is as likely to be part of something else, unless it stands alone or after "wavelength".
        let is_meant = |unit: &AxisUnit| {
            matches!(unit.kind, AxisKind::Frequency | AxisKind::Velocity) || has(WAVELENGTH) || words(text).count() == 1
        };
        let axis_unit = phrases.iter().find_map(|phrase| phrase.parse().ok().filter(is_meant));
        // CASSIS gives no units.
        let axis_unit = axis_unit.or(has(&["freqlsb"]).then_some(AxisUnit::MHZ));
        let brackets = text.split(['(', '[']).skip(1).filter_map(|rest| rest.split_once([')', ']']));
        let bracket = brackets.map(|(inside, _)| inside.trim()).filter(|inside| !is_among(inside, REMARKS)).last();
        // `Jy / pixel` must not pass for Jy, so a bracket counts whole.
        let unit = match bracket.filter(|inside| !inside.is_empty() && !is_among(inside, INTENSITY)) {
            Some(inside) => Some(inside.to_owned()),
            None => (phrases.iter().find(|phrase| is_unit(phrase) && phrase.parse::<FluxUnit>().is_ok()).cloned())
                .or_else(|| words(text).find(|word| may_be_flux_unit(word)).map(String::from)),
        };
        let after_stokes = words(text).skip_while(|word| !is_among(word, &["stokes"])).nth(1);
        let polarisation =
            words(text).find(|word| is_among(word, POLARISATIONS)).or(after_stokes).map(str::to_uppercase);
        let is_flux = unit.as_ref().is_some_and(|unit| unit.parse::<FluxUnit>().is_ok());
        let role = match axis_unit {
            _ if has(OTHER) => Role::Other,
            _ if is_flux => Role::Intensity,
            Some(unit) if unit.is_velocity() && !has(INTENSITY) => Role::Velocity,
            Some(unit) if unit.kind == AxisKind::Frequency => Role::Frequency,
            Some(unit) if !unit.is_velocity() => Role::Wavelength,
            _ if has(WAVELENGTH) => Role::Other,
            _ if has(VELOCITY) => Role::Velocity,
            _ if has(FREQUENCY) && !has(&["s", "i", "f"]) => Role::Frequency,
            _ if has(INTENSITY) || polarisation.is_some() => Role::Intensity,
            _ => Role::Unknown,
        };
        let definitions: [(&[&str], _); 3] = [
            (&["optical", "vopt*"], Doppler::Optical),
            (&["radio", "vrad*"], Doppler::Radio),
            (&["relativistic"], Doppler::Relativistic),
        ];
        let doppler = definitions.into_iter().find(|(list, _)| has(list)).map(|(_, doppler)| doppler);
        // As in `v_hel`, `Vlsr` and `[BARYCENT]`.
        let frame = words(text).map(|word| word.trim_start_matches(['v', 'V'])).find(|word| is_among(word, FRAMES));
        let standard = frame.map(Standard::parse).unwrap_or_default();
        Self { role, axis_unit, doppler, standard, is_in_air: has(&["air"]), unit, polarisation, is_sum: has(&["sum"]) }
    }

    /// The label of a column whose unit is stored apart from its name.
    pub fn with_unit(name: &str, unit: Option<&str>) -> Self {
        Self::parse(&unit.map_or(name.into(), |unit| format!("{name} [{}]", unit.split('(').next().unwrap_or(unit))))
    }

    pub fn is_axis(&self) -> bool {
        AXES.contains(&self.role)
    }

    /// What the labels of an axis and of its intensities state.
    pub fn stated(axis: &Self, intensity: &Self) -> Result<Stated> {
        ensure!(!axis.is_in_air, "its axis is the wavelength in air: export it in frequency, or in vacuum");
        if let Some(name @ ("Q" | "U" | "V" | "XY" | "YX" | "RL" | "LR")) = intensity.polarisation.as_deref() {
            bail!("its intensity is the polarisation {name}, and lines are fitted in total intensity: give Stokes I");
        }
        Ok(Stated {
            frame: Frame::of(axis.standard),
            // In the brackets of an axis, `mm` or `m` can only be its unit, whatever the axis is called.
            axis_unit: axis.axis_unit.or_else(|| axis.unit.as_deref()?.parse().ok()),
            is_velocity: axis.role == Role::Velocity,
            doppler: axis.doppler,
            unit: intensity.unit.clone().map_or(Unit::Bare, Unit::Spelled),
            ..Stated::default()
        })
    }
}

/// The column that is labelled as the axis.
pub(super) fn axis_among(labels: &[Label]) -> Option<usize> {
    AXES.iter().find_map(|&role| labels.iter().position(|label| label.role == role))
}

/// The columns labelled as intensities, or else those that may be.
pub(super) fn intensities_among(labels: &[Label]) -> Vec<usize> {
    let with = |role| (0..labels.len()).filter(|&column| labels[column].role == role).collect::<Vec<_>>();
    Some(with(Role::Intensity)).filter(|columns| !columns.is_empty()).unwrap_or_else(|| with(Role::Unknown))
}
