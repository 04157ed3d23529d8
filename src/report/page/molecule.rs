//! Each entry, as the page's scripts read it.

use super::spectrum::{largest, pack};
use crate::identify::findings::{Findings, Status, Verdict};
use crate::report::follow_ups::FollowUps;
use crate::report::species::{Basis, Diagram, Prediction, SpeciesReport};
use crate::report::{Naming, figure, typeset};
use crate::survey::band::BLOCK;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Molecule<'a> {
    name: &'a str,
    entry: &'a str,
    origin: &'a str,
    status: Status,
    reason: &'a str,
    plots: Option<Plots>,
    figures: Vec<Figure>,
}

#[derive(Serialize)]
struct Figure {
    title: &'static str,
    note: &'static str,
    image: String,
}

const STACK: &str = "Left: the data around each line, less all other species, averaged with the weights of the predicted \
    lines; blue is the model. Middle: the matched filter against velocity. Right: the same filter far from the source's \
    velocity, and in red, at it.";
const POSTERIOR: &str =
    "The dark and the light regions hold 68 % and 95 % of the samples. Numbers after a name count components.";

#[derive(Serialize)]
struct Plots {
    basis: Basis,
    legend: String,
    warnings: Vec<String>,
    is_doubtful: bool,
    own: String,
    gallery: Vec<GalleryLine>,
    diagram: Diagram,
}

#[derive(Serialize)]
struct GalleryLine {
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
    pub fn new(
        findings: &'a Findings,
        naming: &'a Naming,
        verdict: &'a Verdict,
        report: Option<SpeciesReport>,
        follow_ups: &FollowUps,
    ) -> Result<Self> {
        let entry = &findings.entries[verdict.entry];
        let stacks = follow_ups.stacks.iter().filter(|stack| stack.species == entry.name);
        let posteriors = follow_ups.posteriors.iter().filter(|posterior| posterior.species == entry.name);
        let drawn = stacks.map(|stack| ("Stacked lines", STACK, figure::stack(stack)));
        let drawn = drawn.chain(posteriors.map(|posterior| ("Posterior", POSTERIOR, figure::corner(posterior))));
        let figures = drawn.map(|(title, note, svg)| Ok(Figure { title, note, image: figure::data_address(&svg?) }));
        Ok(Self {
            name: naming.entry(verdict.entry),
            entry: &entry.name,
            origin: &entry.origin,
            status: verdict.status,
            reason: &verdict.reason,
            plots: report.map(|report| plots(findings, verdict, report)),
            figures: figures.collect::<Result<_>>()?,
        })
    }
}

fn plots(findings: &Findings, verdict: &Verdict, report: SpeciesReport) -> Plots {
    let views = report.gallery.iter().map(|line| &line.view);
    let mut blocks: BTreeSet<usize> = views.flat_map(|view| view.start / BLOCK..view.end.div_ceil(BLOCK)).collect();
    if verdict.status != Status::Rejected {
        // Outside the gallery, only what could be told from the noise is worth its bytes.
        let pairs = report.own_k.chunks(BLOCK).zip(findings.band.noise_k.iter().step_by(BLOCK)).enumerate();
        blocks.extend(pairs.filter(|(_, (own_k, noise_k))| largest(own_k) > 0.5 * **noise_k).map(|pair| pair.0));
    }
    let gallery_line = |predicted: &Prediction| GalleryLine {
        rest_mhz: predicted.line.rest_mhz,
        transition: typeset::transition(&predicted.line.label),
        e_up_k: predicted.line.e_up_k() as f32,
        velocity_kms: predicted.velocity_kms as f32,
        opacity: predicted.opacity as f32,
        mark: predicted.mark.words()[0],
        view: [predicted.view.start, predicted.view.end],
        ceiling_k: report.ceiling_k(findings, predicted),
    };
    Plots {
        basis: report.basis,
        legend: report.legend(),
        warnings: report.warnings(),
        is_doubtful: report.doubt().is_some(),
        own: pack(&report.own_k, blocks.into_iter()),
        gallery: report.gallery.iter().map(gallery_line).collect(),
        diagram: report.diagram,
    }
}
