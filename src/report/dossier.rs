//! The case for or against one entry: its strongest predicted lines, and its population diagram.

use crate::catalog::{Entry, Line};
use crate::forward::{ForwardModel, Workspace, line_opacity};
use crate::identify::findings::{Findings, Status, Verdict};
use crate::inference::FixedModel;
use crate::measure::census::{Showing, Witness, witnesses};
use crate::physics::{combined_kms, shifted_mhz};
use crate::source::{Component, Layer};
use crate::survey::band::{BLOCK, Segment};
use crate::survey::smooth::Triangle;
use serde::Serialize;
use std::ops::Range;

const GALLERY_LINES: usize = 12;
pub const GALLERY_COLUMNS: usize = 4;
/// More would only blacken the diagram.
const MOST_LEVELS: usize = 400;

/// Where the entry's spectrum comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// It is part of the run's model.
    Model,
    Trial,
    Limit,
}

/// A line that the entry predicts, with any of its own that are too close to tell apart.
#[derive(Clone, Debug)]
pub struct Prediction<'a> {
    pub line: &'a Line,
    pub segment: &'a Segment,
    /// The channels to show.
    pub view: Range<usize>,
    /// Of the main component.
    pub velocity_kms: f64,
    pub opacity: f64,
    /// None for a line that is predicted too faint to see.
    pub showing: Option<Showing>,
}

impl Prediction<'_> {
    pub fn remark(&self) -> &'static str {
        match self.showing {
            Some(Showing::Clean) => "clean",
            Some(Showing::Blended) => "blended",
            Some(Showing::Missing) => "missing",
            None => "faint",
        }
    }
}

/// A level's beam-averaged column per sublevel, as log₁₀(N_up / g_up) in cm⁻².
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Level {
    pub e_up_k: f64,
    pub log_column: f64,
    /// From the noise alone. None for a 3σ upper limit.
    pub interval: Option<[f64; 2]>,
    /// A thick line's brightness says little of its column.
    pub thick: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagram {
    pub levels: Vec<Level>,
    /// The fitted model: E_up in K, and log₁₀(N_up / g_up).
    pub curve: Vec<[f64; 2]>,
}

pub struct Dossier<'a> {
    pub entry: &'a Entry,
    pub basis: Basis,
    /// What this entry adds to the rest of the model, for each channel of the band.
    pub own_k: Vec<f32>,
    /// The strongest lines first.
    pub gallery: Vec<Prediction<'a>>,
    pub diagram: Diagram,
}

/// Makes the dossiers of one run.
pub struct Dossiers<'a> {
    findings: &'a Findings,
    forward: ForwardModel,
    layers: Vec<Layer>,
    whole: FixedModel,
}

impl<'a> Dossiers<'a> {
    pub fn new(findings: &'a Findings) -> Self {
        let Findings { band, baseline_k, .. } = findings;
        let forward = ForwardModel::new(band.clone(), &findings.entries, findings.v_lsr_kms);
        let layers: Vec<Layer> = findings.molecules.iter().flat_map(|molecule| molecule.layers()).collect();
        let data_k = band.data_k.iter().zip(baseline_k).map(|(data_k, baseline_k)| data_k - baseline_k).collect();
        let mut whole = FixedModel::new(data_k, band.noise_k.clone());
        whole.exchange(&forward, &[], &layers);
        Self { findings, forward, layers, whole }
    }

    /// None for an entry that has neither a fit nor a limit.
    pub fn of(&self, verdict: &Verdict) -> Option<Dossier<'a>> {
        let (basis, mut layers) = self.layers_of(verdict)?;
        // The first is then the one at whose velocity the census judges the lines.
        let beam_arcsec = self.findings.band.beam_arcsec();
        let rank = |Layer { component: gas, .. }: &Layer| (gas.foreground, -gas.beam_column_cm2(beam_arcsec));
        layers.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        let entry = &self.findings.entries[verdict.entry];
        let fixed = self.whole.without(&self.forward, if basis == Basis::Model { &layers } else { &[] });
        let mut own_k = vec![0.0; self.findings.band.channels()];
        Workspace::with(&self.forward, |workspace| {
            workspace.evaluate(&self.forward, fixed.behind(0), &layers);
            for channels in workspace.blocks().iter().map(|block| block * BLOCK..(block + 1) * BLOCK) {
                own_k[channels.clone()].copy_from_slice(&workspace.values_k()[channels]);
            }
        });
        let seen = match basis {
            Basis::Limit => Vec::new(),
            Basis::Model | Basis::Trial => witnesses(&self.forward, &fixed, entry, &layers, self.findings.fwhm_kms),
        };
        let predict = |line: usize, showing| self.predict(entry, &entry.lines[line], &layers, showing);
        let mut shown = gallery(seen.iter().filter_map(|witness| predict(witness.line, Some(witness.showing))));
        if shown.len() < GALLERY_COLUMNS {
            let faint = self.by_height(entry, &layers[0].component, &own_k).filter_map(|line| predict(line, None));
            shown = gallery(shown.into_iter().chain(faint.take(8 * GALLERY_LINES)));
            let count = shown.iter().filter(|line| line.showing.is_some()).count();
            shown.truncate(count.max(GALLERY_COLUMNS));
        }
        let diagram = self.diagram(entry, &layers, &fixed, &seen);
        Some(Dossier { entry, basis, own_k, gallery: shown, diagram })
    }

    /// The entry's own spectrum, if it is part of the model.
    pub fn in_model(&self, verdict: &Verdict) -> Option<Vec<f32>> {
        self.of(verdict).filter(|dossier| dossier.basis == Basis::Model).map(|dossier| dossier.own_k)
    }

    fn layers_of(&self, verdict: &Verdict) -> Option<(Basis, Vec<Layer>)> {
        let layer = |component| Layer { entry: verdict.entry, component };
        let model = self.layers.iter().filter(|layer| layer.entry == verdict.entry).copied();
        let trial = (Basis::Trial, verdict.components.iter().map(|estimate| layer(estimate.component)).collect());
        let limit = (Basis::Limit, verdict.upper_limit.into_iter().map(layer).collect());
        let [first, second] = if verdict.status == Status::Rejected { [limit, trial] } else { [trial, limit] };
        [(Basis::Model, model.collect::<Vec<_>>()), first, second].into_iter().find(|choice| !choice.1.is_empty())
    }

    /// The lines that are drawn on a channel with data, the highest first. Of those in one peak, the thickest leads.
    fn by_height(&self, entry: &Entry, gas: &Component, own_k: &[f32]) -> impl Iterator<Item = usize> {
        let band = &self.findings.band;
        let weigh = |(index, line): (usize, &Line)| {
            let at = (self.forward.channel_of(line.rest_mhz, gas.offset_kms)? + 0.499) as usize;
            let is_drawn = own_k[at] != 0.0 && band.data_k[at].is_finite();
            is_drawn.then(|| (own_k[at].abs() / band.noise_k[at], line_opacity(entry, line, gas), index))
        };
        let mut lines: Vec<(f32, f64, usize)> = entry.lines.iter().enumerate().filter_map(weigh).collect();
        // A weak line that lies under a strong one of the same entry must not take the credit for its peak.
        let merit = |line: &(f32, f64, usize)| f64::from(line.0) * line.1.min(1.0);
        lines.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        lines.into_iter().map(|line| line.2)
    }

    fn predict(
        &self,
        entry: &Entry,
        line: &'a Line,
        layers: &[Layer],
        showing: Option<Showing>,
    ) -> Option<Prediction<'a>> {
        let (main, v_lsr_kms) = (layers[0].component, self.findings.v_lsr_kms);
        let freq_mhz = |offset_kms: f64| shifted_mhz(line.rest_mhz, combined_kms(v_lsr_kms, offset_kms));
        let segment = self.findings.band.segment_at(freq_mhz(main.offset_kms))?;
        let margin_kms = (5.0 * main.fwhm_kms).max(10.0 * segment.step_kms());
        let edge = |side: f64| {
            let reaches = layers.iter().map(|Layer { component: gas, .. }| side * gas.offset_kms + 1.5 * gas.fwhm_kms);
            freq_mhz(side * reaches.fold(side * main.offset_kms + margin_kms, f64::max))
        };
        let (view, velocity_kms) = (span(segment, edge(1.0), edge(-1.0)), combined_kms(v_lsr_kms, main.offset_kms));
        Some(Prediction { line, segment, view, velocity_kms, opacity: line_opacity(entry, line, &main), showing })
    }

    /// Each unblended line moves its level off the model by the ratio of its observed to its predicted brightness.
    ///
    /// So the model itself corrects for opacity, the background, the beam, and neighbouring lines.
    fn diagram(&self, entry: &Entry, layers: &[Layer], fixed: &FixedModel, seen: &[Witness]) -> Diagram {
        let (band, main) = (&self.findings.band, layers[0].component);
        let beam_arcsec = band.beam_arcsec();
        let model = |e_up_k: f64| {
            let column = |Layer { component: gas, .. }: &Layer| {
                let ln_q = entry.partition.at(gas.t_ex_k.ln()).0;
                gas.filling(beam_arcsec) * gas.column_cm2 * (-ln_q - e_up_k / gas.t_ex_k).exp()
            };
            layers.iter().filter(|layer| layer.component.foreground == main.foreground).map(column).sum::<f64>().log10()
        };
        let level = |witness: &Witness| {
            let (line, segment) = (&entry.lines[witness.line], band.segment_at(witness.freq_mhz)?);
            let at = span(segment, witness.freq_mhz, witness.freq_mhz).start;
            let others_k = Triangle::new(segment, self.findings.fwhm_kms, at).mean(|at| fixed.model_k()[at]);
            let [ratio, noise] = [(witness.observed_k - others_k) / witness.predicted_k, witness.sigmas.recip()];
            let log_column = |ratio: f32| model(line.e_up_k()) + f64::from(ratio).log10();
            let is_seen = ratio > 2.0 * noise;
            let level = Level {
                e_up_k: line.e_up_k(),
                log_column: log_column(if is_seen { ratio } else { ratio.max(0.0) + 3.0 * noise }),
                interval: is_seen.then(|| [ratio - noise, ratio + noise].map(log_column)),
                thick: line_opacity(entry, line, &main) > 1.0,
            };
            level.log_column.is_finite().then_some(level)
        };
        let unblended = seen.iter().filter(|witness| witness.showing != Showing::Blended);
        let levels: Vec<Level> = unblended.filter_map(level).take(MOST_LEVELS).collect();
        let top_k = levels.iter().map(|level| 1.08 * level.e_up_k).reduce(f64::max);
        let energies_k = top_k.into_iter().flat_map(|top_k| (0..=30).map(move |step| top_k * f64::from(step) / 30.0));
        Diagram { levels, curve: energies_k.map(|e_up_k| [e_up_k, model(e_up_k)]).collect() }
    }
}

/// The strongest lines, but for those that are near the middle of a stronger one's plot.
fn gallery<'a>(lines: impl Iterator<Item = Prediction<'a>>) -> Vec<Prediction<'a>> {
    let (mut shown, mut missing) = (Vec::<Prediction>::new(), Vec::new());
    for line in lines {
        let is_new = shown.iter().all(|other| 4 * other.view.start.abs_diff(line.view.start) > line.view.len());
        if is_new && shown.len() < GALLERY_LINES {
            shown.push(line);
        } else if line.showing == Some(Showing::Missing) && missing.len() < GALLERY_COLUMNS {
            missing.push(line);
        }
    }
    // The last row gives way to missing lines, which the strong ones would hide.
    shown.truncate(GALLERY_LINES - missing.len());
    [shown, missing].concat()
}

/// The channels of a segment that hold two frequencies and all between.
pub fn span(segment: &Segment, low_mhz: f64, high_mhz: f64) -> Range<usize> {
    let all = segment.channels();
    let [first, last] = [low_mhz, high_mhz].map(|freq_mhz| segment.channel(freq_mhz).round() as usize);
    first.min(all.end.saturating_sub(1)).max(all.start)..last.max(all.start).saturating_add(1).min(all.end)
}

impl Dossier<'_> {
    /// Where a plot of a line is cut off, so that a bright neighbour does not flatten it.
    pub fn ceiling_k(&self, findings: &Findings, line: &Prediction) -> f32 {
        let least_k = 10.0 * findings.band.noise_k[line.view.start];
        self.own_k[line.view.clone()].iter().fold(least_k, |most_k, own_k| most_k.max(3.0 * own_k.abs()))
    }

    /// What the entry's curve is, in a few words.
    pub fn legend(&self) -> String {
        let name = super::typeset::species(&self.entry.name);
        match self.basis {
            Basis::Model => name,
            Basis::Trial => format!("{name}: best trial, not in the model"),
            Basis::Limit => format!("{name} at its upper limit"),
        }
    }
}
