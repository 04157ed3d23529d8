//! Each entry, as the page's scripts read it.

use super::spectrum::{largest, pack};
use crate::identify::findings::{Findings, Status, Verdict};
use crate::report::species::{Basis, Diagram, Prediction, SpeciesReport};
use crate::report::{Naming, typeset};
use crate::survey::band::BLOCK;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Molecule<'a> {
    name: &'a str,
    entry: &'a str,
    origin: &'a str,
    status: Status,
    reason: &'a str,
    case: Option<Case>,
}

#[derive(Serialize)]
struct Case {
    basis: Basis,
    legend: String,
    warnings: Vec<String>,
    own: String,
    gallery: Vec<Stamp>,
    diagram: Diagram,
}

#[derive(Serialize)]
struct Stamp {
    rest_mhz: f64,
    transition: String,
    e_up_k: f32,
    velocity_kms: f32,
    opacity: f32,
    mark: &'static str,
    view: [usize; 2],
    ceiling_k: f32,
}

impl<'a> Molecule<'a> {
    pub fn new(findings: &'a Findings, naming: &'a Naming, verdict: &'a Verdict, report: Option<SpeciesReport>) -> Self {
        let entry = &findings.entries[verdict.entry];
        Self {
            name: naming.entry(verdict.entry),
            entry: &entry.name,
            origin: &entry.origin,
            status: verdict.status,
            reason: &verdict.reason,
            case: report.map(|report| case(findings, verdict, report)),
        }
    }
}

fn case(findings: &Findings, verdict: &Verdict, report: SpeciesReport) -> Case {
    let views = report.gallery.iter().map(|line| &line.view);
    let mut blocks: BTreeSet<usize> = views.flat_map(|view| view.start / BLOCK..view.end.div_ceil(BLOCK)).collect();
    if verdict.status != Status::Rejected {
        // Outside the gallery, only what could be told from the noise is worth its bytes.
        let pairs = report.own_k.chunks_exact(BLOCK).zip(findings.band.noise_k.iter().step_by(BLOCK)).enumerate();
        blocks.extend(pairs.filter(|(_, (own_k, noise_k))| largest(own_k) > 0.5 * **noise_k).map(|pair| pair.0));
    }
    let stamp = |predicted: &Prediction| Stamp {
        rest_mhz: predicted.line.rest_mhz,
        transition: typeset::transition(&predicted.line.label),
        e_up_k: predicted.line.e_up_k() as f32,
        velocity_kms: predicted.velocity_kms as f32,
        opacity: predicted.opacity as f32,
        mark: predicted.mark.words()[0],
        view: [predicted.view.start, predicted.view.end],
        ceiling_k: report.ceiling_k(findings, predicted),
    };
    Case {
        basis: report.basis,
        legend: report.legend(),
        warnings: report.warnings(),
        own: pack(&report.own_k, blocks.into_iter()),
        gallery: report.gallery.iter().map(stamp).collect(),
        diagram: report.diagram,
    }
}
