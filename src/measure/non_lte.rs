//! Takes out of LTE the molecules that collision rates describe clearly better, and says what was found.

use super::groups::{self, Group};
use super::tasks::FitTask;
use super::{DESCENTS, Measurer, USUAL, layers};
use crate::catalog::rates::{Form, RateFiles};
use crate::collisions::{Cloud, STRONG_MASER_TAU};
use crate::cores;
use crate::forward::line_opacity;
use crate::identify::findings::{Estimate, Findings};
use crate::inference::least_squares::{Fit, Problem, Scatter};
use crate::inference::{FixedModel, ParameterMap};
use crate::settings::Settings;
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::{Component, Layer, Member, Molecule, NonLte, Parameter};
use anyhow::Result;
use std::collections::BTreeSet;

/// A fall in Akaike's criterion, χ² plus 2 for each parameter, that tells two models apart. For a density alone it is 2.4σ.
const LEAST_MERIT: f64 = 4.0;
/// Gas that fills a beam is seldom colder than this, so a lower excitation temperature is by itself not LTE.
const TOO_COLD_K: f64 = 8.0;
/// Such a molecule leaves LTE unless that fits worse by this much.
const MOST_LOSS_IF_TOO_COLD: f64 = 4.0;
/// The fits start at these multiples of the excitation temperature, since warm thin gas and cool dense gas look alike.
const WARMINGS: [f64; 3] = [1.2, 2.5, 6.0];
pub const ASSUMPTION: &str = "Out of LTE:";

/// Gives the model's entries the rates that the settings name.
pub fn attach(settings: &Settings, findings: &mut Findings) -> Result<()> {
    if settings.rates.is_empty() {
        return Ok(());
    }
    let files = RateFiles::open(&settings.rates)?;
    let emitting = findings.molecules.iter().filter(|molecule| molecule.components.iter().all(|gas| !gas.foreground));
    for at in emitting.flat_map(|molecule| &molecule.members).map(|member| member.entry).collect::<BTreeSet<_>>() {
        let entry = &mut findings.entries[at];
        if entry.rates.is_empty()
            && let Err(error) = files.of(entry).map(|rates| entry.rates = rates)
        {
            log::warn!("{} stays in LTE: {error:#}", entry.name);
        }
    }
    Ok(())
}

/// Changes the specs of the molecules that should leave LTE, and takes the rates from the others. False if none should.
pub fn adopt(
    measurer: &mut Measurer,
    settings: &Settings,
    findings: &mut Findings,
    specs: &mut Vec<MoleculeSpec>,
    groups: &[Group],
) -> Result<bool> {
    let has_rates = |member: &Member| !findings.entries[member.entry].rates.is_empty();
    let is_tried = |spec: &MoleculeSpec| {
        // A molecule that the user has constrained stays as it was written.
        has_rates(&spec.molecule.members[0])
            && *spec == spec.molecule.clone().into()
            && spec
                .molecule
                .components
                .iter()
                .all(|gas| !gas.foreground && gas.non_lte.is_none() && gas.envelope.is_none())
    };
    let tried: Vec<usize> = (0..specs.len()).filter(|&at| is_tried(&specs[at])).collect();
    if tried.is_empty() {
        return Ok(false);
    }
    measurer.executor.announce("trying collision rates");
    let whole = measurer.for_fitting(settings, findings, &layers(groups));
    let (mut adopted, mut stayed) = (Vec::new(), Vec::new());
    for at in tried {
        let Molecule { members, components } = specs[at].molecule.clone();
        let (with, without): (Vec<Member>, Vec<Member>) = members.into_iter().partition(has_rates);
        let thermal = Molecule { members: with, components: components.clone() };
        match better(measurer, findings, &whole, &thermal)? {
            Some(spec) => adopted.push((at, spec, Molecule { members: without, components })),
            None => stayed.extend(thermal.members),
        }
    }
    if !stayed.is_empty() {
        let names: Vec<&str> = stayed.iter().map(|member| findings.entries[member.entry].name.as_str()).collect();
        let names = names.join(" ");
        findings
            .assumptions
            .push(format!("These have collision rates but stay in LTE, which fits about as well or better: {names}"));
        stayed.iter().for_each(|member| findings.entries[member.entry].rates.clear());
    }
    let any = !adopted.is_empty();
    for (at, spec, rest) in adopted {
        specs[at] = spec;
        if !rest.members.is_empty() {
            // Kin without rates stay in LTE, in the gas that the whole family's lines gave.
            let mut rest = MoleculeSpec::from(rest);
            rest.normalise();
            for constraints in &mut rest.constraints {
                (constraints[Parameter::Size], constraints[Parameter::TEx]) = (Constraint::Fixed, Constraint::Fixed);
            }
            specs.push(rest);
        }
    }
    Ok(any)
}

/// The molecule out of LTE, if that is clearly better.
fn better(
    measurer: &mut Measurer,
    findings: &Findings,
    whole: &FixedModel,
    thermal: &Molecule,
) -> Result<Option<MoleculeSpec>> {
    let own: Vec<Layer> = thermal.layers().collect();
    let fixed = whole.without(&measurer.forward, &own);
    let mut specs = vec![MoleculeSpec::from(thermal.clone())];
    for (components, warming) in
        shapes(thermal, findings).iter().flat_map(|shape| WARMINGS.map(|warming| (shape, warming)))
    {
        specs.push(start(measurer, findings, &fixed, &thermal.members, components, warming));
    }
    // The scatter of this molecule alone would take in the very departure from LTE that is sought.
    let scatter = Scatter { strength: measurer.scatter.strength.min(USUAL.strength), ..measurer.scatter };
    let maps: Vec<ParameterMap> = groups::of(&specs, findings).into_iter().map(|group| group.parameters).collect();
    let job = |parameters: &ParameterMap| FitTask {
        fit: Fit { parameters: parameters.clone(), layers: own.clone(), scatter, usual: scatter },
        most_descents: DESCENTS,
    };
    let fits = measurer.run_all(whole, maps.iter().map(job).collect())?;

    let problem = |at: usize| Problem::new(&measurer.forward, &fixed, &maps[at], &fits[at].x, scatter, scatter);
    let count = |at: usize| maps[at].variables.iter().filter(|variable| variable.is_free()).count() as f64;
    // Each model's errors grow with its own lines, so the other must win under both sets of them.
    let merits = cores::map(1..maps.len(), |at| {
        let fall = |own: usize| {
            let mut errors = problem(own);
            errors.chi_square_of(&maps[0], &fits[0].x) - errors.chi_square_of(&maps[at], &fits[at].x)
        };
        fall(0).min(fall(at)) - 2.0 * (count(at) - count(0))
    });
    // Of fits that the data cannot tell apart, the first is the one that started coolest.
    let most = merits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let Some(best) = merits.iter().position(|&merit| merit > most - LEAST_MERIT).map(|at| at + 1) else {
        return Ok(None);
    };
    let is_too_cold = maps[0].parts[0].components.iter().all(|(values, _)| {
        let at = values[Parameter::TEx];
        maps[0].variables[at].value(fits[0].x[at] + fits[0].covariance(at, at).sqrt()) < TOO_COLD_K
    });
    log::debug!("{}: collision rates lower Akaike's criterion by {most:.1}", findings.entries[own[0].entry].name);
    let least = if is_too_cold { -MOST_LOSS_IF_TOO_COLD - 2.0 * (count(best) - count(0)) } else { LEAST_MERIT };
    Ok((most >= least)
        .then(|| MoleculeSpec { molecule: maps[best].molecules(&fits[best].x).remove(0), ..specs.swap_remove(best) }))
}

/// The components to try: all of them, and first one for all, since LTE needs several to mimic subthermal gas.
fn shapes(thermal: &Molecule, findings: &Findings) -> Vec<Vec<Component>> {
    let beam_column_cm2 = |gas: &Component| gas.beam_column_cm2(findings.band.beam_arcsec());
    let total_cm2: f64 = thermal.components.iter().map(beam_column_cm2).sum();
    let main = thermal.components.iter().max_by(|a, b| beam_column_cm2(a).total_cmp(&beam_column_cm2(b)));
    let one = main.filter(|_| thermal.components.len() > 1);
    let one = one.map(|gas| vec![Component { column_cm2: gas.column_cm2 * total_cm2 / beam_column_cm2(gas), ..*gas }]);
    one.into_iter().chain([thermal.components.clone()]).collect()
}

/// Some components made warmer, at the density that then suits the data best.
fn start(
    measurer: &Measurer,
    findings: &Findings,
    fixed: &FixedModel,
    members: &[Member],
    components: &[Component],
    warming: f64,
) -> MoleculeSpec {
    let entry = &findings.entries[members[0].entry];
    let has_both_forms = entry.linked_rates().iter().filter(|linked| linked.form != Form::Whole).count() == 2;
    let form_ratio = has_both_forms.then(|| entry.usual_form_ratio());
    let [coldest_k, hottest_k] = NonLte::bounds_k(findings.bounds[Parameter::TEx]);
    let molecule = |half_decades: i32| {
        let non_lte = Some(NonLte { form_ratio, ..NonLte::new(10f64.powf(0.5 * f64::from(half_decades))) });
        let warmed = |gas: &Component| Component {
            t_ex_k: (warming * gas.t_ex_k.max(TOO_COLD_K)).clamp(coldest_k, hottest_k),
            non_lte,
            ..*gas
        };
        Molecule { members: members.to_vec(), components: components.iter().map(warmed).collect() }
    };
    let gain = |half_decades| measurer.gain(fixed, &molecule(half_decades).layers().collect::<Vec<_>>());
    let best = (5..=17).map(|half_decades| (gain(half_decades), half_decades)).max_by(|a, b| a.0.total_cmp(&b.0));
    molecule(best.map_or(10, |best| best.1)).into()
}

/// A sentence for each component that is out of LTE.
pub fn describe(findings: &Findings) -> Vec<String> {
    let mut sentences = Vec::new();
    let is_lead = |entry: usize| findings.molecules.iter().any(|molecule| molecule.members[0].entry == entry);
    for verdict in findings.verdicts.iter().filter(|verdict| is_lead(verdict.entry)) {
        let entry = &findings.entries[verdict.entry];
        for (number, Estimate { component: gas, intervals, extra_intervals, .. }) in (1..).zip(&verdict.components) {
            let Some(NonLte { n_h2_cm3, geometry, .. }) = gas.non_lte else { continue };
            let measured = |value: f64, interval: Option<&[f64; 2]>, show: fn(f64) -> String| match interval {
                Some(&[low, high]) => format!("{} ({} to {})", show(value), show(low), show(high)),
                None => format!("{} (fixed)", show(value)),
            };
            let files: Vec<_> = entry.rates.iter().map(|rates| rates.file_name()).collect();
            let mut sentence = format!(
                "{ASSUMPTION} {}, component {number}, has a density of {} cm-3 and a kinetic temperature of {} K, which \
                 the tables list as its temperature. The rates are from {}, and the geometry is {}.",
                entry.name,
                measured(n_h2_cm3, extra_intervals.get(&Parameter::Density), |value| format!("{value:.1e}")),
                measured(gas.t_ex_k, intervals[Parameter::TEx].as_ref(), |value| format!("{value:.1}")),
                files.join(" and "),
                geometry.name(),
            );
            let cloud = Cloud::new(gas.t_ex_k, n_h2_cm3, gas.column_cm2, gas.fwhm_kms);
            let mut ranges_k = entry.rates.iter().map(|rates| rates.range_k(&cloud));
            if let Some([low, high]) = ranges_k.find(|&[low, high]| !(low..=high).contains(&gas.t_ex_k)) {
                sentence += &format!(" The rates cover {low} to {high} K, so those at the nearer end are used.");
            }
            if entry.lines.iter().any(|line| line_opacity(entry, line, gas) < STRONG_MASER_TAU) {
                sentence += " One of its lines is a strong maser, for which the model does not hold.";
            }
            sentences.push(sentence);
        }
    }
    sentences
}
