//! The paper's manual review: an edited model, fitted again.

use super::draft::{Draft, Hold};
use super::limits::{Assumed, noise_column_cm2};
use super::{Bench, census, groups, layers};
use crate::catalog::chemistry;
use crate::fit::Executor;
use crate::fit::measure::{Job, Outcome};
use crate::identify::findings::{Findings, Status, Verdict};
use crate::model::{Component, Layer, Member, Molecule};
use crate::settings::{Method, Settings};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// In one fit, whose cost grows as their cube.
const MOST_VARIABLES: usize = 500;

/// Adds to the drafts the entries that they lack, each as its parent's member, as a candidate, or on its own.
pub fn accept(
    settings: &Settings,
    findings: &Findings,
    drafts: &mut Vec<Draft>,
    candidates: &[Draft],
    entries: &[usize],
) {
    let assumed = Assumed::new(settings, findings);
    let mut newcomer: Option<usize> = None;
    for &entry in entries {
        if drafts.iter().any(|draft| draft.has(entry)) {
            continue;
        }
        let expected = |at: usize| {
            chemistry::expectation(findings.entries[at].formula(), findings.entries[at].is_ground_state()).ratio
        };
        let emits = |draft: &Draft, parent| {
            draft.has(parent) && draft.molecule.components.iter().all(|component| !component.foreground)
        };
        let parent = assumed
            .parent(entry)
            .and_then(|parent| Some((drafts.iter().position(|draft| emits(draft, parent))?, parent)));
        match parent.or(newcomer.map(|at| (at, drafts[at].molecule.members[0].entry))) {
            Some((at, parent)) => {
                let draft = &mut drafts[at];
                let of_parent = draft
                    .molecule
                    .members
                    .iter()
                    .find(|member| member.entry == parent)
                    .map_or(1.0, |member| member.ratio);
                draft.molecule.members.push(Member { entry, ratio: of_parent * expected(entry) / expected(parent) });
                draft.ratio_holds.push(Hold::Free);
            }
            None => {
                let bare = || Molecule { members: vec![Member { entry, ratio: 1.0 }], components: Vec::new() }.into();
                newcomer = Some(drafts.len());
                drafts.push(candidates.iter().find(|draft| draft.has(entry)).cloned().unwrap_or_else(bare));
            }
        }
    }
}

/// Takes entries out of the drafts, and frees what was tied to them. False if none was there.
pub fn reject(drafts: &mut Vec<Draft>, entries: &[usize]) -> bool {
    let was_there = entries.iter().any(|&entry| drafts.iter().any(|draft| draft.has(entry)));
    drafts.iter_mut().for_each(|draft| draft.remove(entries));
    drafts.retain(|draft| !draft.molecule.members.is_empty());
    was_there
}

/// Makes the drafts the findings' model, fits them, and brings the verdicts and the lines up to date.
pub fn refit(
    settings: &Settings,
    findings: &mut Findings,
    drafts: &mut [Draft],
    executor: &mut dyn Executor,
) -> Result<()> {
    let mut bench = Bench::new(findings, executor);
    let assumed = Assumed::new(settings, findings);
    for draft in drafts.iter_mut().filter(|draft| draft.molecule.components.is_empty()) {
        let entry = draft.molecule.members[0].entry;
        let gas = assumed.component(entry);
        let [least, most] = findings.bounds[2];
        let column_cm2 =
            noise_column_cm2(&bench.stage, &findings.entries[entry], &gas).unwrap_or(least).clamp(least, most);
        (draft.molecule.components, draft.holds) = (vec![Component { column_cm2, ..gas }], vec![[Hold::Free; 5]]);
    }
    let before: BTreeSet<usize> = assumed.modelled.into_iter().collect();
    let is_edited = |draft: &Draft| !findings.molecules.iter().any(|earlier| is_same(earlier, &draft.molecule));
    let edited: Vec<bool> = drafts.iter().map(is_edited).collect();
    seek(&mut bench, settings.seed, findings, drafts, &edited)?;
    let groups = bench.fit(findings, drafts)?;

    let layers = layers(&groups);
    let now: BTreeSet<usize> = layers.iter().map(|layer| layer.entry).collect();
    findings.lines = bench.lines(settings, findings, &layers);
    let judged: BTreeSet<usize> = findings.verdicts.iter().map(|verdict| verdict.entry).collect();
    let unjudged = now.difference(&judged).filter(|&&entry| findings.entries[entry].is_molecule());
    findings.verdicts.extend(unjudged.map(|&entry| Verdict { entry, ..Verdict::default() }));
    let rest = bench.whole(&layers);
    census::fill_in(&bench.stage, &rest, &layers, findings);
    for verdict in &mut findings.verdicts {
        let entry = verdict.entry;
        if !now.contains(&entry) {
            if before.contains(&entry) {
                *verdict = Verdict { entry, reason: "It was dropped in review.".into(), ..Verdict::default() };
            }
            continue;
        }
        if settings.method == Method::Joint
            && drafts.iter().zip(&edited).any(|(draft, edited)| *edited && draft.has(entry))
        {
            let own: Vec<Layer> = layers.iter().filter(|layer| layer.entry == entry).copied().collect();
            verdict.score = bench.gain(&rest.without(&bench.stage, &own), &own);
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
    bench.conclude(settings, findings, &groups)
}

/// Whether they differ by no more than the rounding in a model file.
fn is_same(a: &Molecule, b: &Molecule) -> bool {
    let numbers = |layer: Layer| {
        layer.component.values().into_iter().skip(usize::from(layer.component.foreground)).chain([layer.entry as f64])
    };
    let [a, b] = [a, b].map(|molecule| molecule.layers().flat_map(numbers).collect::<Vec<f64>>());
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 5e-5 * a.abs())
}

/// Moves the edited drafts to their best robust fit.
fn seek(bench: &mut Bench, seed: u64, findings: &Findings, drafts: &mut [Draft], edited: &[bool]) -> Result<()> {
    bench.executor.announce("fitting the edits");
    let mut groups = groups::of(drafts, findings);
    let most = groups.iter().map(|group| group.recipe.variables.len()).max().unwrap_or(0);
    ensure!(
        most <= MOST_VARIABLES,
        "one molecule, with those tied to it, has {most} parameters, and the limit is {MOST_VARIABLES}"
    );
    let mut rest = bench.whole(&layers(&groups));
    let mut members: Vec<_> = groups.iter_mut().filter(|group| group.drafts.iter().any(|&at| edited[at])).collect();
    // A wild guess for one molecule misleads the others, so each is fitted without the guesses first.
    let guesses: Vec<Layer> = members.iter().flat_map(|group| group.layers.iter().copied()).collect();
    rest.exchange(&bench.stage, &guesses, &[]);
    for is_first in [true, false] {
        let job = |group: &&mut groups::Group| Job::Seek {
            recipe: group.recipe.clone(),
            layers: if is_first { Vec::new() } else { group.layers.clone() },
            seed,
        };
        let outcomes = bench.run_all(&rest, members.iter().map(job).collect())?;
        for (group, outcome) in members.iter_mut().zip(outcomes) {
            let Outcome::Seek(x) = outcome else { unreachable!("a search gives a position") };
            let old = group.move_to(&x);
            rest.exchange(&bench.stage, if is_first { &[] } else { &old }, &group.layers);
            group.update(drafts);
        }
    }
    Ok(())
}
