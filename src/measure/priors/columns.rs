//! Priors against columns that hide. Gas that is cold, tiny, opaque or as warm as the continuum can hold any column
//! and hardly show it.

use super::link;
use crate::catalog::Entry;
use crate::forward::{Behind, ForwardModel, Workspace};
use crate::inference::{Link, ParameterMap, Part};
use crate::source::{Component, Layer, Molecule, Parameter};

/// How far, in e-folds, a lesser component's share of the column is expected to be from its share of the emission.
const SHARE_SIGMA: f64 = 1.0;
/// How steeply a column is held under its ceiling, in e-folds.
const CEILING_SIGMA: f64 = 0.3;
/// The search reads thin lines up to a fifth too faint, and no more than this for any other reason.
const MOST_RISE: f64 = 1.5;
/// A component that is this much warmer than the main one shows its column in lines from high levels.
const WARMER: f64 = 1.3;
/// Not even a cloud's CO is much thicker than this.
const MOST_CLOUD_OPACITY: f64 = 100.0;

/// The slopes of a component's beam-averaged column, in the logarithm, times a weight.
fn terms(part: &Part, place: usize, gas: &Component, beam_arcsec: f64, weight: f64) -> [(usize, f64); 2] {
    let values = part.components[place].0;
    [(values[Parameter::Column], weight), (values[Parameter::Size], weight * 2.0 * (1.0 - gas.filling(beam_arcsec)))]
}

/// The parts that are molecules in emission.
fn emitting<'a>(parameters: &'a ParameterMap, entries: &[Entry]) -> impl Iterator<Item = (&'a Part, Molecule)> {
    parameters.parts.iter().zip(parameters.molecules(&parameters.start())).filter(|(part, molecule)| {
        entries[part.members[0].0].is_molecule() && molecule.components.iter().any(|gas| !gas.foreground)
    })
}

/// Keeps each component of a molecule's rarest member from rising far above the whole column that the search gave it.
///
/// Thick lines count for little, so a fit could otherwise make them all thick, and lay its faint ones on unknown lines.
pub fn ceilings(parameters: &ParameterMap, entries: &[Entry], beam_arcsec: f64) -> Vec<Link> {
    let mut links = Vec::new();
    for (part, Molecule { members, components }) in emitting(parameters, entries) {
        let rarest = part.members.iter().zip(members).min_by(|a, b| a.1.ratio.total_cmp(&b.1.ratio));
        let rarest = rarest.filter(|(_, member)| member.ratio < 0.2).map(|(&(_, ratio), _)| (ratio, 1.0));
        let emits = || components.iter().enumerate().filter(|(_, gas)| !gas.foreground);
        let total_cm2: f64 = emits().map(|(_, gas)| gas.beam_column_cm2(beam_arcsec)).sum();
        for (place, gas) in emits() {
            let terms: Vec<_> = terms(part, place, gas, beam_arcsec, 1.0).into_iter().chain(rarest).collect();
            let rise = (MOST_RISE * total_cm2 / gas.beam_column_cm2(beam_arcsec)).ln();
            links.push(Link { is_ceiling: true, ..link(parameters, &terms, rise, CEILING_SIGMA) });
        }
    }
    links
}

/// Expects each lesser component to have about the same share of its molecule's column as of its emission.
pub fn shares(forward: &ForwardModel, parameters: &ParameterMap, entries: &[Entry]) -> Vec<Link> {
    let (mut links, beam_arcsec) = (Vec::new(), forward.band.beam_arcsec());
    for (part, molecule) in emitting(parameters, entries).filter(|(_, molecule)| molecule.components.len() > 1) {
        let emits = molecule.components.iter().enumerate().filter(|(_, gas)| !gas.foreground);
        let mut fluxes: Vec<_> = emits.map(|(place, gas)| (place, gas, flux(forward, &molecule, gas))).collect();
        // The main component is bright, but not by a column that is out of all proportion.
        let rank = |&(_, gas, flux): &(usize, &Component, f64)| flux.powi(3) / gas.beam_column_cm2(beam_arcsec);
        fluxes.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        let (first, main, most) = fluxes[0];
        for &(place, gas, flux) in fluxes.iter().skip(1).filter(|_| most > 0.0) {
            let expected_cm2 = main.beam_column_cm2(beam_arcsec) * (flux / most).max(1e-3);
            let rise = (expected_cm2 / gas.beam_column_cm2(beam_arcsec)).ln();
            let terms =
                [terms(part, place, gas, beam_arcsec, 1.0), terms(part, first, main, beam_arcsec, -1.0)].concat();
            links.push(link(parameters, &terms, rise, SHARE_SIGMA.hypot(rise)));
            if gas.t_ex_k < WARMER * main.t_ex_k {
                links.push(Link { is_ceiling: true, ..link(parameters, &terms, rise, CEILING_SIGMA) });
            }
        }
    }
    links
}

/// Holds each cloud under the column at which its thickest line is opaque, as nothing behind that shows.
pub fn opaque_clouds(forward: &ForwardModel, parameters: &ParameterMap) -> Vec<Link> {
    let mut links = Vec::new();
    for (part, molecule) in parameters.parts.iter().zip(parameters.molecules(&parameters.start())) {
        for (&(values, _), layer) in part.components.iter().zip(molecule.layers()).filter(|(own, _)| own.1.foreground) {
            let rise = (MOST_CLOUD_OPACITY / forward.most_opacity(&layer).max(1e-6)).ln();
            let ceiling = link(parameters, &[(values[Parameter::Column], 1.0)], rise, 1.0);
            links.push(Link { is_ceiling: true, ..ceiling });
        }
    }
    links
}

/// Of one of a molecule's components, summed over the band.
fn flux(forward: &ForwardModel, molecule: &Molecule, gas: &Component) -> f64 {
    let layers: Vec<Layer> = molecule.members.iter().map(|member| member.layer(*gas)).collect();
    let sum =
        |workspace: &Workspace| workspace.patches().flat_map(|patch| patch.1).map(|k| f64::from(k.abs())).sum::<f64>();
    Workspace::by_stretch(forward, Behind::NOTHING, &layers, sum).iter().sum()
}
