//! The maps that a run makes, and each one's value in a pixel.

use super::Mapper;
use crate::catalog::Entry;
use crate::cube::tile::{Errors, Finding, Measured, Pixel};
use crate::identify::findings::LOOSE;
use crate::source::{Component, Molecule};
use std::collections::BTreeSet;

/// The bits of a map of flags, from the lowest.
pub const FLAGS: [&str; 7] =
    ["blank", "upper_limit", "at_bound", "loose_temperature", "size_degenerate", "thick_lines", "global_search"];
const PARAMETERS: [(&str, &str, &str); 5] = [
    ("size", "arcsec", "arcsec"),
    ("t_ex", "k", "K"),
    ("column", "cm2", "cm-2"),
    ("fwhm", "kms", "km/s"),
    ("v_lsr", "kms", "km/s"),
];

type Value = Box<dyn Fn(&Pixel) -> Option<f64>>;

pub struct Field {
    /// The component that it describes, as a name for a folder. Empty for a map of the whole fit.
    pub group: String,
    /// The entry of that component.
    pub species: String,
    pub name: String,
    pub unit: &'static str,
    value: Value,
}

impl Field {
    pub fn path(&self) -> String {
        if self.group.is_empty() { self.name.clone() } else { format!("{}/{}", self.group, self.name) }
    }

    pub fn is_flags(&self) -> bool {
        self.name == "flags"
    }

    /// NaN where there is nothing to say.
    pub fn value(&self, pixel: Option<&Pixel>) -> f32 {
        let blank = if self.is_flags() { 1.0 } else { f32::NAN };
        pixel.and_then(|pixel| (self.value)(pixel)).map_or(blank, |value| value as f32)
    }
}

/// A map's name, its unit, and its value.
type Map = (String, &'static str, Value);

fn map(name: impl Into<String>, unit: &'static str, value: impl Fn(&Pixel) -> Option<f64> + 'static) -> Map {
    (name.into(), unit, Box::new(value))
}

pub fn all(mapper: &Mapper) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut add = |group: &str, species: &str, maps: Vec<Map>| {
        let field = |(name, unit, value)| Field { group: group.into(), species: species.into(), name, unit, value };
        fields.extend(maps.into_iter().map(field));
    };
    add("", "", of_whole_fit());
    let mut taken = BTreeSet::new();
    for (at, molecule) in mapper.molecules().iter().enumerate() {
        let entry = &mapper.entries[molecule.members[0].entry];
        for nth in 0..molecule.components.len() {
            let group = unique(slug(entry), &mut taken);
            add(&group, &entry.name, of_component(mapper, at, nth));
            if nth == 0 {
                add(&group, &entry.name, of_molecule(mapper, at, molecule));
            }
        }
    }
    fields
}

fn of_whole_fit() -> Vec<Map> {
    vec![
        map("noise_k", "K", |pixel| Some(pixel.noise_k.into())),
        map("reduced_chi2", "", |pixel| Some(pixel.misfit.into())),
        map("continuum_k", "K", |pixel| pixel.continuum_k.get(pixel.continuum_k.len() / 2).copied()),
    ]
}

/// `at` is the molecule's place in [`Pixel::molecules`].
fn of_component(mapper: &Mapper, at: usize, nth: usize) -> Vec<Map> {
    let (beam_arcsec, v_lsr_kms) = (mapper.scene.forward.band.beam_arcsec(), mapper.v_lsr_kms);
    let fit = move |pixel: &Pixel| seen(&pixel.molecules[at], nth).map(|(gas, errors)| (*gas, errors.clone()));
    let mut maps = Vec::new();
    for (index, (stem, suffix, unit)) in PARAMETERS.into_iter().enumerate() {
        // The errors of the other four are of their logarithms.
        let is_velocity = stem == "v_lsr";
        let value = move |gas: Component| gas.values()[index] + if is_velocity { v_lsr_kms } else { 0.0 };
        maps.push(map(format!("{stem}_{suffix}"), unit, move |pixel| Some(value(fit(pixel)?.0))));
        maps.push(map(format!("{stem}_error_{suffix}"), unit, move |pixel| {
            let (gas, errors) = fit(pixel)?;
            Some(f64::from(errors.sigmas[index]) * if is_velocity { 1.0 } else { value(gas) })
        }));
    }
    maps.extend([
        map("beam_column_cm2", "cm-2", move |pixel| Some(fit(pixel)?.0.beam_column_cm2(beam_arcsec))),
        map("beam_column_error_cm2", "cm-2", move |pixel| {
            fit(pixel).map(|(gas, errors)| gas.beam_column_cm2(beam_arcsec) * f64::from(errors.beam_column_sigma))
        }),
        map("flags", "", move |pixel| Some(flags(&pixel.molecules[at], nth).into())),
    ]);
    maps
}

/// The maps that a molecule has once, however many components it has.
fn of_molecule(mapper: &Mapper, at: usize, molecule: &Molecule) -> Vec<Map> {
    let beam_arcsec = mapper.scene.forward.band.beam_arcsec();
    let limit = move |pixel: &Pixel| limit(&pixel.molecules[at]);
    let mut maps = vec![
        map("gain", "", move |pixel| Some(pixel.molecules[at].gain.into())),
        map("column_limit_cm2", "cm-2", move |pixel| Some(limit(pixel)?.column_cm2)),
        map("beam_column_limit_cm2", "cm-2", move |pixel| Some(limit(pixel)?.beam_column_cm2(beam_arcsec))),
    ];
    let mut taken = BTreeSet::new();
    for (index, member) in molecule.members.iter().enumerate().skip(1) {
        let name = unique(slug(&mapper.entries[member.entry]), &mut taken);
        let ratio = move |pixel: &Pixel| {
            let Measured { molecule, finding: Finding::Seen(_, sigmas), .. } = &pixel.molecules[at] else {
                return None;
            };
            Some((molecule.members[index].ratio, f64::from(sigmas[index])))
        };
        maps.push(map(format!("ratio_{name}"), "", move |pixel| Some(ratio(pixel)?.0)));
        maps.push(map(format!("ratio_error_{name}"), "", move |pixel| {
            ratio(pixel).map(|(value, sigma)| value * sigma)
        }));
    }
    maps
}

fn seen(measured: &Measured, nth: usize) -> Option<(&Component, &Errors)> {
    let Finding::Seen(errors, _) = &measured.finding else { return None };
    Some((&measured.molecule.components[nth], &errors[nth]))
}

fn limit(measured: &Measured) -> Option<Component> {
    let Finding::Limit(Some(column_cm2)) = measured.finding else { return None };
    Some(Component { column_cm2, ..measured.molecule.components[0] })
}

fn flags(measured: &Measured, nth: usize) -> u8 {
    let errors = seen(measured, nth).map(|(_, errors)| errors);
    let is = |test: fn(&Errors) -> bool| errors.is_some_and(test);
    let bits: [bool; FLAGS.len()] = [
        false,
        errors.is_none(),
        is(|errors| errors.is_at_bound),
        is(|errors| f64::from(errors.sigmas[1]) > LOOSE),
        is(|errors| f64::from(errors.sigmas[0]) > LOOSE),
        is(|errors| errors.is_thick),
        measured.was_searched,
    ];
    bits.iter().rev().fold(0, |flags, &bit| flags << 1 | u8::from(bit))
}

/// `CH3OH` for a ground state and `CH3OH_v12=1` for another, in letters that any file system and shell take.
fn slug(entry: &Entry) -> String {
    let state = entry.name.split(';').nth(1).filter(|_| !entry.is_ground_state());
    let name = state.map_or(entry.formula().into(), |state| format!("{}_{state}", entry.formula()));
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() || "+-=".contains(c) { c } else { '_' });
    safe.take(100).collect()
}

/// Some file systems ignore the case of letters.
pub fn unique(name: String, taken: &mut BTreeSet<String>) -> String {
    let mut numbered = (1..).map(|n| if n == 1 { name.clone() } else { format!("{name}_{n}") });
    numbered.find(|name| taken.insert(name.to_lowercase())).expect("the numbers do not end")
}
