//! Each component's intervals and flags, and each entry's ratio to its parent.

use super::groups::Group;
use super::parents::Parents;
use super::propagation::{self, Fits, Place};
use super::{priors, totals};
use crate::cores;
use crate::identify::findings::{Estimate, Findings, Flag, LOOSE, Measured, Ratio};
use crate::settings::Settings;
use crate::source::Parameter;

/// Fills in the verdicts of the entries that the groups hold, and the totals.
pub fn fill_in(settings: &Settings, findings: &mut Findings, groups: &[Group]) {
    let places = propagation::places(findings, groups);
    let fits = Fits::new(settings, findings, groups);
    let modelled: Vec<usize> = (0..places.len()).filter(|&entry| !places[entry].is_empty()).collect();
    let parents = Parents::new(settings, &findings.entries, &modelled);
    cores::map(findings.verdicts.iter_mut().filter(|verdict| modelled.contains(&verdict.entry)), |verdict| {
        let own = &places[verdict.entry];
        verdict.components = own.iter().map(|place| estimate(&fits, place)).collect();
        let earlier = verdict.kin.as_ref().map(|kin| kin.parent).filter(|parent| modelled.contains(parent));
        let parent = earlier.or_else(|| parents.of(verdict.entry)).filter(|parent| *parent != verdict.entry);
        verdict.kin = parent.and_then(|parent| {
            let Measured { value, interval } = fits.measured(&fits.ratio(own, &places[parent])?);
            Some(Ratio { parent, value, interval })
        });
    });
    findings.totals = totals::of(settings, findings, &fits, &places);
}

fn estimate(fits: &Fits, place: &Place) -> Estimate {
    let group = &fits.groups[place.group];
    let variables = place.values.map(|at| group.parameters.variables[at]);
    let sigmas = Parameter::VALUES.map(|parameter| fits.sigma(&fits.parameter(place, parameter)));
    let mut intervals = std::array::from_fn(|at| variables[at].interval(sigmas[at]));
    intervals[Parameter::Column] = fits.measured(&fits.column_cm2(place)).interval;
    // A narrow prior makes an interval small, but not measured.
    let is_loose = |parameter: Parameter| {
        sigmas[parameter] > 0.0 && priors::measured(group, place.values[parameter]).is_none_or(|own| own.sigma > LOOSE)
    };
    let mut flags: Vec<Flag> = (0..5).filter(|&at| variables[at].is_at_bound()).map(Flag::AtBound).collect();
    flags.extend(group.parameters.variables[place.ratio].is_at_bound().then_some(Flag::RatioAtBound));
    flags.extend((place.opacity > 1.0).then_some(Flag::ThickLines));
    flags.extend(is_loose(Parameter::TEx).then_some(Flag::LooseTemperature));
    flags.extend(is_loose(Parameter::Size).then_some(Flag::SizeDegenerate));
    let Measured { value, interval } = fits.measured(&fits.beam_column_cm2(place));
    Estimate {
        component: place.component,
        intervals,
        extra_intervals: fits.extra_intervals(place),
        beam_column_cm2: value,
        beam_column_interval: interval,
        flags,
    }
}
