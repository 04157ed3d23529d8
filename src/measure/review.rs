//! The paper's manual review: an edited model, fitted again.

use super::limits::{Assumed, noise_column_cm2};
use super::tasks::EditTask;
use super::{Measurer, census, groups, layers, masks};
use crate::catalog::chemistry;
use crate::executor::Executor;
use crate::identify::findings::{Findings, Status, Verdict};
use crate::settings::{Method, Settings};
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::ties::{Shared, Slot};
use crate::source::{Component, Layer, Member, Molecule, Parameter};
use crate::survey::band::Band;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// The reason for an entry that a person took out of the model.
pub const DROPPED: &str = "It was dropped in review.";
/// In one fit, whose cost grows as their cube.
const MOST_VARIABLES: usize = 500;

/// Adds to the specs the entries that they lack, each as its parent's member, as a candidate, or on its own.
pub fn accept(
    settings: &Settings,
    findings: &Findings,
    specs: &mut Vec<MoleculeSpec>,
    candidates: &[MoleculeSpec],
    entries: &[usize],
) {
    let assumed = Assumed::new(settings, findings);
    let mut newcomer: Option<usize> = None;
    for &entry in entries {
        if specs.iter().any(|spec| spec.has(entry)) {
            continue;
        }
        let expected = |at: usize| {
            chemistry::expectation(findings.entries[at].formula(), findings.entries[at].is_ground_state()).ratio
        };
        let emits = |spec: &MoleculeSpec, parent| {
            spec.has(parent) && spec.molecule.components.iter().all(|gas| !gas.foreground && gas.non_lte.is_none())
        };
        let parent =
            assumed.parent(entry).and_then(|parent| Some((specs.iter().position(|spec| emits(spec, parent))?, parent)));
        match parent.or(newcomer.map(|at| (at, specs[at].molecule.members[0].entry))) {
            Some((at, parent)) => {
                let spec = &mut specs[at];
                let of_parent = spec
                    .molecule
                    .members
                    .iter()
                    .find(|member| member.entry == parent)
                    .map_or(1.0, |member| member.ratio);
                spec.molecule.members.push(Member { entry, ratio: of_parent * expected(entry) / expected(parent) });
                spec.ratio_constraints.push(Constraint::Free);
            }
            None => {
                let bare = || Molecule { members: vec![Member { entry, ratio: 1.0 }], components: Vec::new() }.into();
                newcomer = Some(specs.len());
                specs.push(candidates.iter().find(|spec| spec.has(entry)).cloned().unwrap_or_else(bare));
            }
        }
    }
}

/// Takes entries out of the specs, and frees what was tied to them. False if none was there.
pub fn reject(specs: &mut Vec<MoleculeSpec>, entries: &[usize]) -> bool {
    let was_there = entries.iter().any(|&entry| specs.iter().any(|spec| spec.has(entry)));
    specs.iter_mut().for_each(|spec| spec.remove(entries));
    specs.retain(|spec| !spec.molecule.members.is_empty());
    was_there
}

/// Gives one temperature, by a name, to all the emitting gas of some entries. It is held at `fixed_k`, or else fitted.
pub fn share_t_ex(specs: &mut [MoleculeSpec], entries: &[usize], name: &str, fixed_k: Option<f64>) {
    let mut t_ex_k = fixed_k;
    for spec in specs.iter_mut().filter(|spec| entries.iter().any(|&entry| spec.has(entry))) {
        for (place, gas) in spec.molecule.components.iter_mut().enumerate().filter(|(_, gas)| !gas.foreground) {
            gas.t_ex_k = *t_ex_k.get_or_insert(gas.t_ex_k);
            spec.constraints[place][Parameter::TEx] =
                if fixed_k.is_some() { Constraint::Fixed } else { Constraint::Free };
            spec.sharing.insert(Slot::Value(place, Parameter::TEx), Shared::Named(name.into()));
        }
    }
}

/// Gives the specs that have no components yet a typical one, at the column that would just show.
pub fn provide_gas(settings: &Settings, findings: &Findings, specs: &mut [MoleculeSpec]) {
    let assumed = Assumed::new(settings, findings);
    for spec in specs.iter_mut().filter(|spec| spec.molecule.components.is_empty()) {
        let entry = spec.molecule.members[0].entry;
        let (gas, [least, most]) = (assumed.component(entry), findings.bounds[Parameter::Column]);
        let column_cm2 = noise_column_cm2(findings, entry, &gas).unwrap_or(least).clamp(least, most);
        spec.molecule.components = vec![Component { column_cm2, ..gas }];
        spec.constraints = MoleculeSpec::from(spec.molecule.clone()).constraints;
    }
}

/// Blanks a range of frequencies on the input's axis.
pub fn mask(findings: &mut Findings, range_mhz: [f64; 2]) -> Result<()> {
    let blanks = |band: &Band| band.data_k.iter().filter(|k| k.is_nan()).count();
    let ([low, high], mut data_k) = (range_mhz, findings.band.data_k.clone());
    let overlaps = |[first, last]: [f64; 2]| low <= last && first <= high;
    let is_inside = findings.band.segments.iter().any(|segment| overlaps(segment.range_mhz()));
    ensure!(is_inside, "the mask from {low} to {high} MHz is outside every window");
    masks::blank(&findings.band, &mut data_k, range_mhz);
    findings.band.data_k = data_k;
    ensure!(blanks(&findings.band) < findings.band.channels(), "the masks leave no channel to fit");
    findings.assumptions.push(format!("The channels from {low} to {high} MHz were masked in review."));
    Ok(())
}

/// Makes the specs the findings' model, fits them, and brings the verdicts and the lines up to date.
pub fn refit(
    settings: &Settings,
    findings: &mut Findings,
    specs: &mut [MoleculeSpec],
    executor: &mut dyn Executor,
) -> Result<()> {
    let mut measurer = Measurer::new(findings, executor);
    let before: BTreeSet<usize> =
        findings.molecules.iter().flat_map(Molecule::layers).map(|layer| layer.entry).collect();
    let is_edited = |spec: &MoleculeSpec| !findings.molecules.iter().any(|earlier| is_same(earlier, &spec.molecule));
    let edited: Vec<bool> = specs.iter().map(is_edited).collect();
    seek(&mut measurer, settings.seed, findings, specs, &edited)?;
    let groups = measurer.fit(settings, findings, specs)?;

    let layers = layers(&groups);
    let now: BTreeSet<usize> = layers.iter().map(|layer| layer.entry).collect();
    findings.lines = measurer.lines(settings, findings, &layers);
    let judged: BTreeSet<usize> = findings.verdicts.iter().map(|verdict| verdict.entry).collect();
    let unjudged = now.difference(&judged).filter(|&&entry| findings.entries[entry].is_molecule());
    findings.verdicts.extend(unjudged.map(|&entry| Verdict { entry, ..Verdict::default() }));
    let fixed = measurer.whole(&layers);
    census::fill_in(&measurer.forward, &fixed, &layers, findings);
    for verdict in &mut findings.verdicts {
        let entry = verdict.entry;
        if !now.contains(&entry) {
            if before.contains(&entry) {
                *verdict = Verdict { entry, reason: DROPPED.into(), ..Verdict::default() };
            }
            continue;
        }
        if settings.method == Method::Joint
            && specs.iter().zip(&edited).any(|(spec, edited)| *edited && spec.has(entry))
        {
            let own: Vec<Layer> = layers.iter().filter(|layer| layer.entry == entry).copied().collect();
            verdict.score = measurer.gain(&fixed.without(&measurer.forward, &own), &own);
        }
        if verdict.status != Status::Accepted {
            let is_seen = verdict.counts.clean + verdict.counts.blended > 0;
            (verdict.status, verdict.reason) = if is_seen {
                (Status::Accepted, "It was accepted in review.".into())
            } else {
                log::warn!(
                    "{} is in the model, but stays a candidate: none of its lines is seen",
                    findings.entries[entry].name
                );
                (Status::Candidate, "It was added in review, but none of its lines is seen.".into())
            };
        }
    }
    findings.sort_verdicts();
    // The decoys say nothing of a person's choices.
    findings.false_discovery_rate.take_if(|_| !now.is_subset(&before));
    measurer.conclude(settings, findings, &groups)
}

/// Whether they differ by no more than the rounding in a model file.
fn is_same(a: &Molecule, b: &Molecule) -> bool {
    let is_near = |(a, b): (Layer, Layer)| {
        let mut numbers = a.component.numbers().zip(b.component.numbers()).skip(usize::from(a.component.foreground));
        a.entry == b.entry
            && a.component.is_like(&b.component)
            && numbers.all(|((_, a), (_, b))| (a - b).abs() <= 5e-5 * a.abs())
    };
    a.layers().count() == b.layers().count() && a.layers().zip(b.layers()).all(is_near)
}

/// Moves the edited specs to their best robust fit.
fn seek(
    measurer: &mut Measurer,
    seed: u64,
    findings: &Findings,
    specs: &mut [MoleculeSpec],
    edited: &[bool],
) -> Result<()> {
    measurer.executor.announce("fitting the edits");
    let mut groups = groups::of(specs, findings);
    let most = groups.iter().map(|group| group.parameters.variables.len()).max().unwrap_or(0);
    ensure!(
        most <= MOST_VARIABLES,
        "one molecule, with those tied to it, has {most} parameters, and the limit is {MOST_VARIABLES}"
    );
    let mut fixed = measurer.whole(&layers(&groups));
    let mut members: Vec<_> = groups.iter_mut().filter(|group| group.specs.iter().any(|&at| edited[at])).collect();
    // A wild guess for one molecule misleads the others, so each is fitted without the guesses first.
    let guesses: Vec<Layer> = members.iter().flat_map(|group| group.layers.iter().copied()).collect();
    fixed.exchange(&measurer.forward, &guesses, &[]);
    for is_first in [true, false] {
        let job = |group: &&mut groups::Group| EditTask {
            parameters: group.parameters.clone(),
            layers: if is_first { Vec::new() } else { group.layers.clone() },
            seed,
        };
        let outcomes = measurer.run_all(&fixed, members.iter().map(job).collect())?;
        for (group, x) in members.iter_mut().zip(outcomes) {
            let old = group.move_to(&x);
            fixed.exchange(&measurer.forward, if is_first { &[] } else { &old }, &group.layers);
            group.update(specs);
        }
    }
    Ok(())
}
