//! Each accepted entry's numbers over all its components.

use super::propagation::{Fits, OPAQUE, Place, only_absorbs};
use crate::catalog::{Entry, Names};
use crate::identify::findings::{Estimate, Findings, Flag, LOOSE, Measured, Status, Total, Verdict};
use crate::inference::least_squares::Fitted;
use crate::settings::Settings;
use crate::source::{Component, Parameter};
use anyhow::{Context, Result};
use std::f64::consts::{LN_2, SQRT_2};

/// What abundances in ices and in the gas of star-forming regions are usually quoted against.
const USUAL_REFERENCE: &str = "CH3OH";
/// Where opacity weakens even the thinnest lines that are seen by this factor, they hardly depend on the column.
const SATURATED: f64 = 4.0;
/// A Gaussian line of opacity τ is weakened by about exp(τ/2√2).
const OPACITY_PER_THICKNESS: f64 = 2.0 * SQRT_2;
/// Much of a molecule may be this many e-folds colder than the rest, and go unseen if only high levels are observed.
const COLDER: f64 = 0.15;
/// A value that is known to no better than this many e-folds is not given.
const LOOSEST: f64 = 1.5;

/// Refuses a species in `[numbers]` that the catalogue does not know.
pub fn check_names(settings: &Settings, names: &Names) -> Result<()> {
    let check = |typed: &String| names.entries(typed).map(drop);
    settings.numbers.relative_to.iter().try_for_each(check).context("in relative_to")?;
    settings.numbers.vibrational_factor.iter().try_for_each(|(typed, _)| check(typed)).context("in vibrational_factor")
}

/// A total in the making.
#[derive(Clone)]
pub struct Row<'a> {
    pub fits: &'a Fits<'a>,
    pub entry: &'a Entry,
    pub places: &'a [Place],
    pub total: Total,
    /// The e-folds of column that opacity or cold gas may hide. They widen only the upper end of its interval.
    hidden: f64,
}

/// `places` are by entry.
pub(super) fn of(settings: &Settings, findings: &Findings, fits: &Fits, places: &[Vec<Place>]) -> Vec<Total> {
    let row = |verdict: &Verdict| {
        let own = &places[verdict.entry];
        let counted = own.iter().filter(|place| place.component.foreground == only_absorbs(own));
        let total = Total {
            entry: verdict.entry,
            parent: verdict.kin.as_ref().map(|kin| kin.parent),
            ratio: verdict.kin.as_ref().map(|kin| Measured { value: kin.value, interval: kin.interval }),
            most_opacity: counted.map(|place| place.opacity).reduce(f64::max),
            ..Total::default()
        };
        let mut row = Row { fits, entry: &findings.entries[verdict.entry], places: own, total, hidden: 0.0 };
        row.take_column();
        row.take_temperature(&verdict.components);
        row.take_density(&verdict.components);
        row
    };
    let is_measured = |verdict: &&Verdict| verdict.status == Status::Accepted && !places[verdict.entry].is_empty();
    let alone: Vec<Row> = findings.verdicts.iter().filter(is_measured).map(row).collect();
    let mut rows = alone.clone();
    for row in &mut rows {
        let entry = row.total.entry;
        if let Some(parent) = alone.iter().find(|other| Some(other.total.entry) == row.total.parent) {
            row.compare_with_parent(parent);
        }
        if row.total.most_opacity > Some(1.0) && row.total.parent.is_none() {
            row.take_column_from_rarest(
                &settings.numbers,
                alone.iter().filter(|child| child.total.parent == Some(entry)),
            );
        }
    }
    let names = Names::new(alone.iter().map(|row| row.entry.name.as_str()));
    for (typed, factor) in &settings.numbers.vibrational_factor {
        let meant = names.entries(typed).unwrap_or_default();
        let entries: Vec<usize> = alone.iter().filter(|row| row.is_among(&meant)).map(|row| row.total.entry).collect();
        // The isotopologues of a molecule have its vibrations.
        let is_meant =
            |total: &Total| entries.contains(&total.entry) || total.parent.is_some_and(|at| entries.contains(&at));
        rows.iter_mut().filter(|row| is_meant(&row.total)).for_each(|row| row.total.vibrational_factor = Some(*factor));
    }
    rows.iter_mut().for_each(Row::correct_for_vibration);
    take_abundances(settings, &names, &mut rows);
    rows.into_iter().map(|row| row.total).collect()
}

fn take_abundances(settings: &Settings, names: &Names, rows: &mut [Row]) {
    let typed = settings.numbers.relative_to.as_deref().unwrap_or(USUAL_REFERENCE);
    let meant = names.entries(typed).unwrap_or_default();
    let references = rows.iter().filter(|row| row.is_among(&meant) && row.total.beam_column_cm2.is_some());
    let reference = references.min_by_key(|row| !row.entry.is_ground_state()).cloned();
    for row in rows {
        let Some(column) = row.total.beam_column_cm2 else { continue };
        let factor = |row: &Row| row.total.vibrational_factor.unwrap_or(1.0);
        match (settings.numbers.h2_column_cm2, &reference) {
            (Some(h2_cm2), _) => {
                (row.total.abundance, row.total.relative_to) = (Some(column.times(1.0 / h2_cm2)), "H2".into())
            }
            (None, Some(reference)) => match row.fits.ratio(row.places, reference.places) {
                Some(ratio) => {
                    let is_kin = row.places[0].group == reference.places[0].group;
                    let hidden = if is_kin { [0.0; 2] } else { [reference.hidden, row.hidden] };
                    let abundance = widened(row.fits.measured(&ratio), hidden);
                    row.total.abundance = Some(abundance.times(factor(row) / factor(reference)));
                    row.total.relative_to.clone_from(&reference.entry.name);
                }
                None => row.note(format!("It has no abundance, as {typed} is not seen in the same gas.")),
            },
            (None, None) => row.note(format!("It has no abundance, as {typed} was not measured.")),
        }
    }
}

/// With some e-folds added in quadrature to the lower end of its interval, and some to the upper.
fn widened(Measured { value, interval }: Measured, [down, up]: [f64; 2]) -> Measured {
    let wider = |[low, high]: [f64; 2]| {
        [value / (value / low).ln().hypot(down).exp(), value * (high / value).ln().hypot(up).exp()]
    };
    Measured { value, interval: interval.map(wider) }
}

impl Row<'_> {
    pub fn note(&mut self, sentence: impl AsRef<str>) {
        let reason = &mut self.total.reason;
        *reason = format!("{reason} {}", sentence.as_ref()).trim_start().into();
    }

    /// Of the component with the greatest column.
    pub fn main_t_ex_k(&self) -> f64 {
        let all = self.places.iter().map(|place| place.component);
        all.max_by(|a, b| a.column_cm2.total_cmp(&b.column_cm2)).map_or(1.0, |gas| gas.t_ex_k)
    }

    fn is_among(&self, names: &[&str]) -> bool {
        names.contains(&self.entry.name.as_str())
    }

    fn take_column(&mut self) {
        let foreground = only_absorbs(self.places);
        let quantity = self.fits.total_cm2(self.places, foreground);
        let column = self.fits.measured(&quantity);
        let counted = self.places.iter().filter(|place| place.component.foreground == foreground);
        let fits = counted.filter_map(|place| self.fits.groups[place.group].fitted.as_ref());
        let least = |of: fn(&Fitted) -> Option<f64>| {
            fits.clone().filter_map(of).reduce(f64::min).filter(|_| column.interval.is_some()).unwrap_or(0.0)
        };
        let thickness = least(|fitted| fitted.least_thickness);
        let warmth = least(|fitted| Some(fitted.least_warmth?.max(0.0) * fitted.scatter.structure()));
        let hidden = self.hidden_if_smaller(thickness);
        let doubt = match hidden {
            _ if thickness > SATURATED.ln() => Some("It is seen only in saturated lines"),
            _ if self.is_self_absorbed() => Some("It is seen only in self-absorbed lines"),
            _ if self.is_alone() && self.total.most_opacity > Some(OPAQUE) && column.e_folds() > LN_2 => {
                Some("Its strong lines are saturated and its others say little")
            }
            None => Some("Its lines may be saturated, as they do not fix a size"),
            Some(_) => None,
        };
        if let Some(doubt) = doubt {
            self.total.least_beam_column_cm2 = Some(column.value * (-thickness.max(2.0 * column.e_folds())).exp());
            self.note(format!("{doubt}, so its column is a lower limit."));
        } else if column.e_folds() > LOOSEST {
            self.note("Its lines do not fix a column.");
        } else {
            self.hidden = hidden.unwrap_or(0.0).hypot(COLDER * warmth);
            self.total.beam_column_cm2 = Some(widened(column, [0.0, self.hidden]));
        }
        if quantity.by_guess.abs() > 0.1 {
            self.note("Its column depends on the continuum, which is a guess: give continuum_k.");
        }
    }

    /// The e-folds of column, beyond linear propagation, that opacity hides if the gas is a standard deviation smaller.
    /// None if even its thinnest lines would then be saturated.
    fn hidden_if_smaller(&self, thickness: f64) -> Option<f64> {
        let beam_arcsec = self.fits.beam_arcsec;
        let emitting = self.places.iter().filter(|place| !place.component.foreground);
        let column_cm2 = |place: &&Place| place.component.beam_column_cm2(beam_arcsec);
        let Some(main) = emitting.max_by(|a, b| column_cm2(a).total_cmp(&column_cm2(b))) else { return Some(0.0) };
        let (gas, sigma) = (main.component, self.fits.sigma(&self.fits.parameter(main, Parameter::Size)));
        let smaller = Component { size_arcsec: gas.size_arcsec * (-sigma).exp(), ..gas };
        let dilution = gas.filling(beam_arcsec) / smaller.filling(beam_arcsec);
        // The share of the light that the thinnest lines absorb at their centres, to be as bright as they are.
        let absorbed = -(-OPACITY_PER_THICKNESS * thickness).exp_m1() * dilution;
        let linear = thickness * (1.0 + dilution.ln());
        let exact = -(-absorbed).ln_1p() / OPACITY_PER_THICKNESS;
        (absorbed < 1.0 || sigma < LOOSE).then(|| (exact - linear).max(0.0))
    }

    /// Whether no state or isotopologue shares its gas.
    fn is_alone(&self) -> bool {
        self.places.iter().all(|place| self.fits.groups[place.group].parameters.parts[place.part[0]].members.len() == 1)
    }

    /// Whether its own cloud lies over its lines, and it has neither many lines nor kin to say what is behind that.
    fn is_self_absorbed(&self) -> bool {
        let (clouds, emitting): (Vec<&Place>, Vec<&Place>) =
            self.places.iter().partition(|place| place.component.foreground);
        let is_hidden = |place: &&Place| {
            let (gas, group) = (place.component, &self.fits.groups[place.group]);
            let covers = |cloud: &&Place| {
                cloud.opacity > 1.0 && (cloud.component.offset_kms - gas.offset_kms).abs() < gas.fwhm_kms
            };
            group.fitted.as_ref().is_some_and(|fitted| fitted.witnesses < 1.0) && clouds.iter().any(covers)
        };
        self.is_alone() && emitting.iter().any(is_hidden)
    }

    fn take_temperature(&mut self, estimates: &[Estimate]) {
        let counted = || estimates.iter().filter(|estimate| estimate.component.foreground == only_absorbs(self.places));
        // A component with less of the column than this hardly moves the mean.
        let least_cm2 = 0.1 * counted().map(|estimate| estimate.beam_column_cm2).sum::<f64>();
        let weighty = || counted().filter(|estimate| estimate.beam_column_cm2 >= least_cm2);
        if only_absorbs(self.places) && weighty().all(|estimate| estimate.intervals[Parameter::TEx].is_none()) {
            self.note("It is seen only in absorption, so its temperature is assumed.");
        } else if weighty().all(|estimate| estimate.flags.contains(&Flag::LooseTemperature)) {
            self.note("Its lines do not fix a temperature, so the fit assumes one like that of similar gas.");
        } else if weighty().any(|estimate| estimate.flags.contains(&Flag::AtBound(Parameter::TEx as usize))) {
            self.note("Its temperature is on a bound, so it is not given.");
        } else {
            self.total.t_ex_k = Some(self.fits.measured(&self.fits.mean_t_ex_k(self.places)));
        }
    }

    fn take_density(&mut self, estimates: &[Estimate]) {
        let main = estimates.iter().max_by(|a, b| a.beam_column_cm2.total_cmp(&b.beam_column_cm2));
        let Some((main, value)) = main.and_then(|main| Some((main, main.component.get(Parameter::Density)?))) else {
            return;
        };
        let density = Measured { value, interval: main.extra_intervals.get(&Parameter::Density).copied() };
        self.note("It is out of LTE, so its temperature is the kinetic one.");
        if density.e_folds() > LOOSEST {
            self.note("Its lines do not fix a density.");
        } else {
            self.total.n_h2_cm3 = Some(density);
        }
    }

    fn correct_for_vibration(&mut self) {
        let (factor, total) = (self.total.vibrational_factor.unwrap_or(1.0), &mut self.total);
        for column in [&mut total.beam_column_cm2, &mut total.from_rare_cm2] {
            *column = column.map(|column| column.times(factor));
        }
        total.least_beam_column_cm2 = total.least_beam_column_cm2.map(|cm2| cm2 * factor);
    }
}
