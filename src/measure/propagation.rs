//! From the fits' covariances to the errors of columns, temperatures and ratios, by linear propagation.

use super::groups::Group;
use crate::cores;
use crate::forward::line_opacity;
use crate::identify::conditions::GUESSED_CONTINUUM;
use crate::identify::findings::{Findings, Measured};
use crate::inference::Extra;
use crate::inference::least_squares::Fitted;
use crate::physics::{CMB_K, combined_kms, radiation_k, shifted_mhz};
use crate::settings::Settings;
use crate::source::{Component, Layer, Parameter};
use std::collections::BTreeMap;

/// A continuum that is guessed from a trough is known to this many e-folds: the trough only says how faint it can be.
const GUESS_SIGMA: f64 = 1.2;
/// Gas that is seen in emission shows that the continuum is not far brighter, and so depends on it by no more than this.
const MOST_BY_GUESS: f64 = 0.5;
/// The error of a column for each e-fold of 1 + τ, where no line tests the structure. Beyond `OPAQUE` it grows no more.
const STRUCTURE_SIGMA: f64 = 0.3;
pub const OPAQUE: f64 = 10.0;

/// One component of one entry, and its variables.
#[derive(Clone, Copy)]
pub struct Place {
    pub group: usize,
    pub values: [usize; 5],
    pub ratio: usize,
    /// Its molecule among the group's parts, and its place in that.
    pub part: [usize; 2],
    pub component: Component,
    /// At the centre of its thickest line in the band.
    pub opacity: f64,
    /// The error that its structure gives its column, after the entry that stands for all that share it.
    structure: (usize, f64),
}

/// Each entry's components in the groups' best fits.
pub fn places(findings: &Findings, groups: &[Group]) -> Vec<Vec<Place>> {
    let of_group = |(group, Group { parameters, fitted, .. }): (usize, &Group)| {
        let mut places: Vec<(usize, Place)> = Vec::new();
        let molecules = parameters.molecules(&parameters.start());
        for (at, (part, molecule)) in parameters.parts.iter().zip(molecules).enumerate() {
            for (&(entry, ratio), &member) in part.members.iter().zip(&molecule.members) {
                for (nth, (&(values, _), layer)) in part.components.iter().zip(molecule.layers_of(member)).enumerate() {
                    let (component, opacity, structure) =
                        (layer.component, most_opacity(findings, &layer), (entry, 0.0));
                    places
                        .push((entry, Place { group, values, ratio, part: [at, nth], component, opacity, structure }));
                }
            }
        }
        // The states of one isotopologue err together, as they are tied.
        for (at, (entry, own)) in places.clone().into_iter().enumerate() {
            let formula = findings.entries[entry].formula();
            let states = places
                .iter()
                .filter(|(other, place)| place.part == own.part && findings.entries[*other].formula() == formula);
            let (first, opacity) = states
                .fold((entry, 0f64), |(first, most), (other, place)| (first.min(*other), most.max(place.opacity)));
            places[at].1.structure = (first, fitted.as_ref().map_or(0.0, |fitted| structure_sigma(fitted, opacity)));
        }
        places
    };
    let mut places = vec![Vec::new(); findings.entries.len()];
    for (entry, place) in cores::map(groups.iter().enumerate(), of_group).into_iter().flatten() {
        places[entry].push(place);
    }
    places
}

/// At the centre of a layer's thickest line in the band.
fn most_opacity(findings: &Findings, Layer { entry, component }: &Layer) -> f64 {
    let (entry, velocity_kms) = (&findings.entries[*entry], combined_kms(findings.v_lsr_kms, component.offset_kms));
    let is_seen =
        |rest_mhz| entry.is_molecule() && findings.band.segment_at(shifted_mhz(rest_mhz, velocity_kms)).is_some();
    let seen = entry.lines.iter().filter(|line| is_seen(line.rest_mhz));
    seen.map(|line| line_opacity(entry, line, component)).fold(0.0, f64::max)
}

/// How far a column would move, in e-folds, with another number or arrangement of components. Thin lines add up to
/// the same column in any, and each line that tests the fit leaves fewer that are possible.
fn structure_sigma(fitted: &Fitted, opacity: f64) -> f64 {
    STRUCTURE_SIGMA * fitted.scatter.structure() * opacity.min(OPAQUE).ln_1p() / (1.0 + fitted.witnesses).sqrt()
}

/// A positive quantity, and the slopes of its logarithm.
#[derive(Clone, Default)]
pub struct Quantity {
    pub value: f64,
    /// A group, one of its variables, and the slope against it.
    slopes: Vec<(usize, usize, f64)>,
    /// Against one standard deviation of each [`Place::structure`].
    by_structure: BTreeMap<usize, f64>,
    /// Against the logarithm of a guessed continuum.
    pub by_guess: f64,
}

impl Quantity {
    pub fn times(mut self, other: &Self, power: f64) -> Self {
        self.slopes.extend(other.slopes.iter().map(|&(group, at, slope)| (group, at, power * slope)));
        other.by_structure.iter().for_each(|(&at, slope)| *self.by_structure.entry(at).or_default() += power * slope);
        Self { value: self.value * other.value.powf(power), by_guess: self.by_guess + power * other.by_guess, ..self }
    }

    fn sum(terms: impl Iterator<Item = Self> + Clone) -> Self {
        let value: f64 = terms.clone().map(|term| term.value).sum();
        Self { value, ..terms.fold(Self::default(), |sum, term| sum.times(&term, term.value / value)) }
    }
}

pub struct Fits<'a> {
    pub groups: &'a [Group],
    pub beam_arcsec: f64,
    /// That which all windows share, and each window's own.
    calibration_errors: [f64; 2],
    /// Its frequency and its brightness, if it is a guess.
    guessed_continuum: Option<[f64; 2]>,
}

impl<'a> Fits<'a> {
    pub fn new(settings: &Settings, findings: &Findings, groups: &'a [Group]) -> Self {
        let is_guessed = findings.assumptions.iter().any(|sentence| sentence.starts_with(GUESSED_CONTINUUM));
        let middle = findings.band.segments.get(findings.band.segments.len() / 2).filter(|_| is_guessed);
        Self {
            groups,
            beam_arcsec: findings.band.beam_arcsec(),
            calibration_errors: settings.numbers.calibration_errors(),
            guessed_continuum: middle.map(|segment| [segment.first_mhz, segment.continuum_k]),
        }
    }

    /// Of a quantity's logarithm. It is zero if nothing that it depends on was fitted.
    pub fn sigma(&self, quantity: &Quantity) -> f64 {
        let (mut variance, mut by_gain) = (0.0, Vec::new());
        for &(group, row, left) in &quantity.slopes {
            let Some(fitted) = &self.groups[group].fitted else { return 0.0 };
            let own = quantity.slopes.iter().filter(|other| other.0 == group);
            variance += own.map(|&(_, column, right)| left * right * fitted.covariance(row, column)).sum::<f64>();
            let windows = fitted.by_gain.chunks(fitted.x.len());
            by_gain.resize(windows.len(), 0.0);
            by_gain.iter_mut().zip(windows).for_each(|(sum, window)| *sum += left * window[row]);
        }
        if variance < 1e-14 {
            return 0.0;
        }
        let [shared, own] = self.calibration_errors;
        variance += (shared * by_gain.iter().sum::<f64>()).powi(2);
        variance += by_gain.iter().map(|slope| (own * slope).powi(2)).sum::<f64>();
        variance += quantity.by_structure.values().map(|slope| slope * slope).sum::<f64>();
        (variance + (GUESS_SIGMA * quantity.by_guess).powi(2)).sqrt()
    }

    pub fn measured(&self, quantity: &Quantity) -> Measured {
        Measured::log_normal(quantity.value, self.sigma(quantity))
    }

    /// The slopes are those of the variable itself, which for an offset is not a logarithm.
    pub fn parameter(&self, place: &Place, parameter: Parameter) -> Quantity {
        let slopes = vec![(place.group, place.values[parameter], 1.0)];
        Quantity { value: place.component.values()[parameter], slopes, ..Quantity::default() }
    }

    /// The intervals of those of a component's [`Parameter::extras`] that were fitted.
    pub fn extra_intervals(&self, place: &Place) -> BTreeMap<Parameter, [f64; 2]> {
        let parameters = &self.groups[place.group].parameters;
        let own = parameters.extras.iter().filter(|extra| [extra.part, extra.component] == place.part);
        let interval = |extra: &Extra| {
            let sigma =
                self.sigma(&Quantity { slopes: vec![(place.group, extra.variable, 1.0)], ..Quantity::default() });
            Some((extra.parameter, parameters.variables[extra.variable].interval(sigma)?))
        };
        own.filter_map(interval).collect()
    }

    pub fn column_cm2(&self, place: &Place) -> Quantity {
        let mut column = self.parameter(place, Parameter::Column);
        column.slopes.push((place.group, place.ratio, 1.0));
        column.by_structure.extend([place.structure]);
        if let Some([freq_mhz, continuum_k]) = self.guessed_continuum {
            // A thin line's strength is its column times the contrast between the gas and the continuum.
            let contrast_k = radiation_k(freq_mhz, place.component.t_ex_k) - radiation_k(freq_mhz, CMB_K) - continuum_k;
            column.by_guess = (continuum_k / contrast_k).clamp(-1.0, MOST_BY_GUESS);
        }
        column
    }

    pub fn beam_column_cm2(&self, place: &Place) -> Quantity {
        let (mut column, filling) = (self.column_cm2(place), place.component.filling(self.beam_arcsec));
        column.slopes.push((place.group, place.values[Parameter::Size], 2.0 * (1.0 - filling)));
        Quantity { value: column.value * filling, ..column }
    }

    /// The beam-averaged column of the components in the foreground, or of those in emission.
    pub fn total_cm2(&self, places: &[Place], foreground: bool) -> Quantity {
        let some = places.iter().filter(|place| place.component.foreground == foreground);
        Quantity::sum(some.map(|place| self.beam_column_cm2(place)))
    }

    /// Of the beam-averaged columns in emission, or in the foreground for an entry that is seen only there.
    pub fn ratio(&self, own: &[Place], parents: &[Place]) -> Option<Quantity> {
        let below = self.total_cm2(parents, only_absorbs(own));
        (below.value > 0.0).then(|| self.total_cm2(own, only_absorbs(own)).times(&below, -1.0))
    }

    /// Of the components that its total column counts, weighted by their beam-averaged columns.
    pub fn mean_t_ex_k(&self, own: &[Place]) -> Quantity {
        let counted = own.iter().filter(|place| place.component.foreground == only_absorbs(own));
        let weighted = |place| self.beam_column_cm2(place).times(&self.parameter(place, Parameter::TEx), 1.0);
        Quantity::sum(counted.map(weighted)).times(&self.total_cm2(own, only_absorbs(own)), -1.0)
    }
}

pub fn only_absorbs(places: &[Place]) -> bool {
    places.iter().all(|place| place.component.foreground)
}
