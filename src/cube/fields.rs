//! The maps that a run makes, and each one's value in a pixel.

use super::pixel::{Finding, Measured, Pixel};
use super::plan::{Plan, Role};
use crate::catalog::Entry;
use crate::forward::ForwardModel;
use crate::identify::findings::{self, Estimate, Flag, LOOSE, Total};
use crate::physics::combined_kms;
use crate::source::{Component, Molecule, Parameter};
use std::collections::BTreeSet;

/// The bits of a map of flags, from the lowest: each one's name, and its meaning in words.
pub const FLAGS: [(&str, &str); 11] = [
    ("blank", "blank or masked"),
    ("upper_limit", "not detected"),
    ("at_bound", "a value is on a bound"),
    ("loose_temperature", "the lines do not measure the temperature"),
    ("size_degenerate", "the lines do not measure the size"),
    ("thick_lines", "some lines are optically thick"),
    ("global_search", "it needed a global search"),
    ("two_velocities", "it has two velocities"),
    ("absorption", "it is in absorption, so there is no limit"),
    ("poor_fit", "the model fits its lines badly"),
    ("saturated", "all its lines are saturated, so its column is only a lower limit"),
];
/// A column or a density with a standard deviation of more e-folds than this is not measured.
pub(super) const LOOSE_COLUMN: f64 = 1.5;

type Value = Box<dyn Fn(&Pixel) -> Option<f64>>;

pub struct Field {
    /// The component that it describes, as a name for a folder. Empty for a map of the whole fit.
    pub group: String,
    /// The entry of that component.
    pub species: String,
    pub name: String,
    pub unit: &'static str,
    /// The line that it is the intensity of.
    pub rest_mhz: Option<f64>,
    /// Whether it is left out if no pixel has a value.
    pub is_optional: bool,
    value: Value,
}

impl Field {
    fn new(name: impl Into<String>, unit: &'static str, value: impl Fn(&Pixel) -> Option<f64> + 'static) -> Self {
        let (group, species, rest_mhz, is_optional) = Default::default();
        Self { group, species, name: name.into(), unit, rest_mhz, is_optional, value: Box::new(value) }
    }

    pub fn path(&self) -> String {
        if self.group.is_empty() { self.name.clone() } else { format!("{}/{}", self.group, self.name) }
    }

    pub fn is_flags(&self) -> bool {
        self.name == "flags"
    }

    /// What it holds where there is nothing to say.
    pub fn blank(&self) -> f32 {
        if self.is_flags() { 1.0 } else { f32::NAN }
    }

    pub(super) fn value(&self, pixel: &Pixel) -> Option<f32> {
        (self.value)(pixel).map(|value| value as f32).filter(|value| value.is_finite())
    }
}

/// A map and the map of its errors. `suffix` is the unit as it ends their names.
fn with_error(
    [stem, suffix]: [&str; 2],
    unit: &'static str,
    both: impl Fn(&Pixel) -> Option<[f64; 2]> + Clone + 'static,
) -> [Field; 2] {
    [(0, ""), (1, "_error")].map(|(nth, infix)| {
        let both = both.clone();
        Field::new(format!("{stem}{infix}{suffix}"), unit, move |pixel| Some(both(pixel)?[nth]))
    })
}

fn optional(field: Field) -> Field {
    Field { is_optional: true, ..field }
}

pub fn all(forward: &ForwardModel, plan: &Plan) -> Vec<Field> {
    let mut fields = vec![
        Field::new("noise_k", "K", |pixel| Some(pixel.noise_k.into())),
        Field::new("reduced_chi2", "", |pixel| Some(pixel.misfit.into())),
        Field::new("continuum_k", "K", |pixel| pixel.continuum_k.get(pixel.continuum_k.len() / 2).copied()),
    ];
    let (mut folders, mut totalled) = (BTreeSet::new(), BTreeSet::new());
    // Those that are not mapped come last.
    let parts = plan.groups.iter().take_while(|group| group.is_mapped).flat_map(|group| {
        let molecules = group.parameters.molecules(&group.parameters.start());
        molecules.into_iter().zip(&group.line_mhz).map(|(molecule, &line_mhz)| (group.role, molecule, line_mhz))
    });
    for (at, (role, molecule, line_mhz)) in parts.enumerate() {
        let lead = molecule.members[0].entry;
        for (nth, gas) in molecule.components.iter().enumerate() {
            let mut own = of_component(forward, plan, at, nth, gas);
            if nth == 0 {
                own.extend(of_members(plan, at, &molecule));
            }
            if nth == 0 && role != Role::Second {
                own.extend(of_molecule(forward, at, line_mhz));
                own.extend(totalled.insert(lead).then(|| of_totals(plan, &molecule)).into_iter().flatten());
            }
            let entry = &plan.entries[lead];
            let is_cloud_too = role == Role::Cloud
                && plan
                    .groups
                    .iter()
                    .any(|other| other.role == Role::Source && other.parameters.entries().any(|own| own == lead));
            let group = unique(slug(entry) + if is_cloud_too { "_foreground" } else { "" }, &mut folders);
            fields.extend(own.into_iter().map(|field| Field {
                group: group.clone(),
                species: entry.name.clone(),
                is_optional: field.is_optional || role == Role::Second,
                ..field
            }));
        }
    }
    fields
}

/// `at` is the molecule's place in [`Pixel::molecules`].
fn of_component(forward: &ForwardModel, plan: &Plan, at: usize, nth: usize, gas: &Component) -> Vec<Field> {
    let (v_lsr_kms, frame, mut fields) = (forward.v_lsr_kms, plan.frame, Vec::new());
    for parameter in Parameter::VALUES.into_iter().chain(Parameter::extras()).filter(|&at| gas.get(at).is_some()) {
        let described = parameter.describe();
        let stem = match parameter {
            Parameter::Offset => "v_lsr",
            Parameter::TEx if gas.non_lte.is_some() => "t_kin",
            _ => described.stem,
        };
        let units = [("_arcsec", "arcsec"), ("_k", "K"), ("_cm2", "cm-2"), ("_cm3", "cm-3"), ("_kms", "km/s")];
        let (_, unit) = units.into_iter().find(|(suffix, _)| *suffix == described.unit).unwrap_or_default();
        fields.extend(with_error([stem, described.unit], unit, move |pixel| {
            if !Parameter::VALUES.contains(&parameter) {
                return extra(&pixel.molecules[at], nth, parameter);
            }
            if parameter == Parameter::Column && least_cm2(pixel, at).is_some() {
                return None;
            }
            let [value, error] = measured(seen(&pixel.molecules[at], nth)?, parameter)?;
            let is_velocity = parameter == Parameter::Offset;
            Some([if is_velocity { frame.velocity_kms(combined_kms(v_lsr_kms, value)) } else { value }, error])
        }));
    }
    fields.extend(with_error(["beam_column", "_cm2"], "cm-2", move |pixel| {
        let estimate = seen(&pixel.molecules[at], nth).filter(|_| least_cm2(pixel, at).is_none());
        let estimate = estimate.filter(|estimate| !is_at_bound(estimate, Parameter::Column))?;
        column(findings::Measured { value: estimate.beam_column_cm2, interval: estimate.beam_column_interval })
    }));
    fields.push(Field::new("flags", "", move |pixel| flags(pixel, at, nth).map(f64::from)));
    fields
}

/// The lower limit on a molecule's beam-averaged column, if its lines are too thick to give more.
fn least_cm2(pixel: &Pixel, at: usize) -> Option<f64> {
    let Measured { molecule, finding: Finding::Seen { .. }, .. } = &pixel.molecules[at] else { return None };
    pixel.totals.iter().find(|total| total.entry == molecule.members[0].entry)?.least_beam_column_cm2
}

fn is_at_bound(estimate: &Estimate, parameter: Parameter) -> bool {
    estimate.flags.contains(&Flag::AtBound(parameter as usize))
}

/// A value and its error, if the lines measure it or it was fixed.
fn measured(estimate: &Estimate, parameter: Parameter) -> Option<[f64; 2]> {
    let value = estimate.component.get(parameter)?;
    let Some([low, high]) = estimate.intervals[parameter] else { return Some([value, 0.0]) };
    // A bound can cut one side of an interval short.
    let (is_log, has) = (parameter.describe().is_log, |flag| estimate.flags.contains(&flag));
    let sigma = if is_log { (high / value).max(value / low).ln() } else { (high - value).max(value - low) };
    let is_loose = match parameter {
        Parameter::Size => has(Flag::SizeDegenerate),
        Parameter::TEx => has(Flag::LooseTemperature),
        // With its size and temperature fixed or measured, a column is as good as its error says.
        Parameter::Column => {
            let is_alone = [Parameter::Size, Parameter::TEx].iter().all(|&at| measured(estimate, at).is_some());
            sigma > if is_alone { LOOSE_COLUMN } else { LOOSE }
        }
        _ => is_log && sigma > LOOSE,
    };
    (!is_loose && !is_at_bound(estimate, parameter)).then_some([value, if is_log { value * sigma } else { sigma }])
}

/// The same for a value that only some components have.
fn extra(measured: &Measured, nth: usize, parameter: Parameter) -> Option<[f64; 2]> {
    let Finding::Seen { extras, .. } = &measured.finding else { return None };
    let value = measured.molecule.components[nth].get(parameter)?;
    let own = extras.iter().find(|(extra, _)| (extra.component, extra.parameter) == (nth, parameter));
    let sigma = own.map_or(Some(0.0), |own| own.1)?;
    Some([value, if parameter.describe().is_log { value * sigma } else { sigma }])
}

/// A column or a ratio of columns with its error, unless that is so large that it says nothing.
fn column(measured: findings::Measured) -> Option<[f64; 2]> {
    (measured.e_folds() < LOOSE_COLUMN).then(|| [measured.value, measured.value * measured.e_folds()])
}

/// The maps that a molecule has once, however many components it has.
fn of_molecule(forward: &ForwardModel, at: usize, rest_mhz: Option<f64>) -> Vec<Field> {
    let beam_arcsec = forward.band.beam_arcsec();
    let limit = move |pixel: &Pixel| {
        let Measured { finding: Finding::Limit(Some(column_cm2)), molecule, .. } = &pixel.molecules[at] else {
            return None;
        };
        Some(Component { column_cm2: *column_cm2, ..molecule.components[0] })
    };
    let integrated = with_error(["integrated", "_k_kms"], "K km/s", move |pixel| pixel.molecules[at].integrated_k_kms);
    let mut fields = vec![
        Field::new("gain", "", move |pixel| Some(pixel.molecules[at].gain)),
        Field::new("column_limit_cm2", "cm-2", move |pixel| Some(limit(pixel)?.column_cm2)),
        Field::new("beam_column_limit_cm2", "cm-2", move |pixel| Some(limit(pixel)?.beam_column_cm2(beam_arcsec))),
        optional(Field::new("beam_column_lower_limit_cm2", "cm-2", move |pixel| least_cm2(pixel, at))),
    ];
    fields.extend(integrated.map(|field| Field { rest_mhz, ..field }));
    fields
}

/// The columns of a molecule's other states and isotopologues, over its own.
fn of_members(plan: &Plan, at: usize, molecule: &Molecule) -> Vec<Field> {
    let of_member = |(index, name): (usize, String)| {
        with_error(["ratio", &name], "", move |pixel| {
            let Measured { molecule, finding: Finding::Seen { ratios, .. }, .. } = &pixel.molecules[at] else {
                return None;
            };
            let ratio = molecule.members[index].ratio;
            Some([ratio, ratio * ratios[index]?])
        })
    };
    member_suffixes(plan, molecule).into_iter().enumerate().skip(1).flat_map(of_member).collect()
}

/// What ends the names of each member's maps: nothing for the first.
fn member_suffixes(plan: &Plan, molecule: &Molecule) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let others = molecule.members[1..]
        .iter()
        .map(|member| format!("_{}", unique(slug(&plan.entries[member.entry]), &mut taken)));
    [String::new()].into_iter().chain(others).collect()
}

/// The columns of totals.csv.
fn of_totals(plan: &Plan, molecule: &Molecule) -> Vec<Field> {
    let of = |entry: usize, pick: fn(&Total) -> Option<findings::Measured>| {
        move |pixel: &Pixel| column(pick(pixel.totals.iter().find(|total| total.entry == entry)?)?)
    };
    let lead = molecule.members[0].entry;
    let mut fields =
        Vec::from(with_error(["total_beam_column", "_cm2"], "cm-2", of(lead, |total| total.beam_column_cm2)));
    fields.extend(with_error(["mean_t_ex", "_k"], "K", of(lead, |total| total.t_ex_k)));
    // The reference's own abundance is 1, with no interval.
    let abundance = of(lead, |total| total.abundance.filter(|at| at.interval.is_some()));
    fields.extend(with_error(["abundance", ""], "", abundance).map(optional));
    fields.extend(with_error(["ratio", ""], "", of(lead, |total| total.ratio)).map(optional));
    for (member, suffix) in molecule.members.iter().zip(member_suffixes(plan, molecule)) {
        let ratio = of(member.entry, |total| total.isotope_ratio.filter(|ratio| ratio.e_folds() < LOOSE));
        fields.extend(with_error(["isotope_ratio", &suffix], "", ratio).map(optional));
    }
    fields
}

fn seen(measured: &Measured, nth: usize) -> Option<&Estimate> {
    let Finding::Seen { components, .. } = &measured.finding else { return None };
    components.get(nth)
}

fn flags(pixel: &Pixel, at: usize, nth: usize) -> Option<u16> {
    let measured = &pixel.molecules[at];
    let flags = seen(measured, nth).map_or(&[][..], |estimate| &estimate.flags);
    let bits: [bool; FLAGS.len()] = [
        false,
        matches!(measured.finding, Finding::Limit(_) | Finding::Trough),
        flags.iter().any(|flag| matches!(flag, Flag::AtBound(_))),
        flags.contains(&Flag::LooseTemperature),
        flags.contains(&Flag::SizeDegenerate),
        flags.contains(&Flag::ThickLines),
        measured.was_searched,
        measured.has_two_velocities,
        matches!(measured.finding, Finding::Trough),
        measured.fits_badly,
        least_cm2(pixel, at).is_some(),
    ];
    (!matches!(measured.finding, Finding::Absent))
        .then(|| bits.iter().rev().fold(0, |flags, &bit| flags << 1 | u16::from(bit)))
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
