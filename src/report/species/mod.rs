//! The case for or against one entry: its strongest predicted lines, and its population diagram.

mod diagram;

pub use diagram::{Diagram, Level, Reading};

use crate::catalog::{Entry, Line};
use crate::forward::line_opacity;
use crate::identify::findings::{Findings, Status, Verdict};
use crate::inference::FixedModel;
use crate::measure::census::{LineStatus, PredictedLine, predicted_lines};
use crate::measure::whole::WholeModel;
use crate::physics::{combined_kms, shifted_mhz};
use crate::source::{Component, Layer};
use crate::survey::band::Segment;
use crate::survey::smooth::Triangle;
use serde::Serialize;
use std::ops::Range;

const GALLERY_LINES: usize = 12;
pub const GALLERY_COLUMNS: usize = 4;
/// A line is badly fitted if, beyond the noise, the rms of its residual is over this share of its own.
const MOST_RESIDUAL: f32 = 0.4;
/// What the other species under a line may be off by, as a share of their brightness.
const BLEND_ERROR: f32 = 0.3;
/// A fit is poor if more than this share of its strongest unblended lines are wrong.
const MOST_WRONG: f64 = 0.34;
/// So many thin lines can bear out a fit that fails on its thick ones.
const LEAST_THIN: usize = 6;

/// Where the entry's spectrum comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// It is part of the run's model.
    Model,
    Trial,
    Limit,
}

/// How a predicted line compares with the data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Clean,
    Misfit,
    Blended,
    Outshone,
    Missing,
    Faint,
}

impl Mark {
    pub const ALL: [Self; 6] = [Self::Clean, Self::Misfit, Self::Blended, Self::Outshone, Self::Missing, Self::Faint];

    /// Its word on a plot, and what that means.
    pub fn words(self) -> [&'static str; 2] {
        match self {
            Self::Clean => ["clean", "the line is seen as the model has it, and other species give less"],
            Self::Misfit => {
                ["misfit", "the line is seen, but its profile is over 40 % off, or has absorption that the model lacks"]
            }
            Self::Blended => ["blended", "other species in the model give more than this one"],
            Self::Outshone => ["outshone", "a feature that the model lacks is over three times as bright"],
            Self::Missing => ["missing", "the data has under half of the predicted line"],
            Self::Faint => ["faint", "the line is predicted too weak to judge"],
        }
    }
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
    pub mark: Mark,
}

/// A line that is strong enough to judge.
struct MarkedLine {
    predicted: PredictedLine,
    /// The rest of the model under it.
    others_k: f32,
    mark: Mark,
}

/// Of the strongest lines that no modelled species blends, how many are missing, outshone or badly fitted.
#[derive(Clone, Copy, Debug)]
pub struct Misfit {
    pub wrong: usize,
    pub judged: usize,
    /// The thin lines, which the column rests on, are matched.
    pub spares_thin: bool,
}

impl Misfit {
    /// From some lines, the strongest first. None if few are wrong.
    fn of<'a>(lines: impl Iterator<Item = &'a MarkedLine>) -> Option<Self> {
        let marks: Vec<Mark> = lines.take(GALLERY_LINES).map(|line| line.mark).collect();
        let (wrong, judged) = (marks.iter().filter(|mark| **mark != Mark::Clean).count(), marks.len());
        (wrong as f64 > MOST_WRONG * judged as f64).then_some(Self { wrong, judged, spares_thin: false })
    }
}

pub struct SpeciesReport<'a> {
    pub entry: &'a Entry,
    pub basis: Basis,
    /// What this entry adds to the rest of the model, for each channel of the band.
    pub own_k: Vec<f32>,
    /// The strongest lines first.
    pub gallery: Vec<Prediction<'a>>,
    pub diagram: Diagram,
    /// Only for a poor fit.
    pub misfit: Option<Misfit>,
}

/// Makes the reports on one run's species.
pub struct SpeciesReports<'a> {
    findings: &'a Findings,
    pub whole: WholeModel,
}

impl<'a> SpeciesReports<'a> {
    pub fn new(findings: &'a Findings) -> Self {
        Self { findings, whole: WholeModel::new(findings) }
    }

    /// None for an entry that has neither a fit nor a limit.
    pub fn of(&self, verdict: &Verdict) -> Option<SpeciesReport<'a>> {
        let (basis, mut layers) = self.layers_of(verdict)?;
        // The first is then the one at whose velocity the census judges the lines.
        let beam_arcsec = self.findings.band.beam_arcsec();
        let rank = |Layer { component: gas, .. }: &Layer| (gas.foreground, -gas.beam_column_cm2(beam_arcsec));
        layers.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        let (entry, forward) = (&self.findings.entries[verdict.entry], &self.whole.forward);
        let others = self.whole.fixed.without(forward, if basis == Basis::Model { &layers } else { &[] });
        let own_k = self.whole.added_k(&others, &layers);
        let seen = match basis {
            Basis::Limit => Vec::new(),
            Basis::Model | Basis::Trial => predicted_lines(forward, &others, entry, &layers, self.findings.fwhm_kms),
        };
        let mut seen: Vec<MarkedLine> = seen.into_iter().filter_map(|line| self.judge(line, &others, &own_k)).collect();
        let predict = |line: usize, mark| self.predict(entry, &entry.lines[line], &layers, mark);
        let mut shown = gallery(seen.iter().filter_map(|line| predict(line.predicted.line, line.mark)));
        if shown.len() < GALLERY_COLUMNS {
            let faint = self.by_height(entry, &layers[0].component, &own_k).filter_map(|at| predict(at, Mark::Faint));
            shown = gallery(shown.into_iter().chain(faint.take(8 * GALLERY_LINES)));
            let count = shown.iter().filter(|line| line.mark != Mark::Faint).count();
            shown.truncate(count.max(GALLERY_COLUMNS));
        }
        seen.retain(|line| line.mark != Mark::Blended);
        let is_thin =
            |line: &&MarkedLine| line_opacity(entry, &entry.lines[line.predicted.line], &layers[0].component) < 1.0;
        let thin: Vec<&MarkedLine> = seen.iter().filter(is_thin).collect();
        let spares_thin = thin.len() >= LEAST_THIN && Misfit::of(thin.into_iter()).is_none();
        let misfit = Misfit::of(seen.iter()).map(|misfit| Misfit { spares_thin, ..misfit });
        // Out of LTE, the levels follow no one temperature, and the diagram would suggest that they do.
        let is_thermal = layers.iter().all(|layer| layer.component.non_lte.is_none());
        let diagram = if is_thermal { Diagram::new(entry, &layers, beam_arcsec, &seen) } else { Diagram::default() };
        Some(SpeciesReport { entry, basis, own_k, gallery: shown, diagram, misfit })
    }

    /// The entry's own spectrum, if it is part of the model.
    pub fn in_model(&self, verdict: &Verdict) -> Option<Vec<f32>> {
        self.of(verdict).filter(|report| report.basis == Basis::Model).map(|report| report.own_k)
    }

    fn layers_of(&self, verdict: &Verdict) -> Option<(Basis, Vec<Layer>)> {
        let layer = |component| Layer { entry: verdict.entry, component };
        let trial = (Basis::Trial, verdict.components.iter().map(|estimate| layer(estimate.component)).collect());
        let limit = (Basis::Limit, verdict.upper_limit.into_iter().map(layer).collect());
        let [first, second] = if verdict.status == Status::Rejected { [limit, trial] } else { [trial, limit] };
        let model = (Basis::Model, self.whole.layers_of(verdict.entry));
        [model, first, second].into_iter().find(|choice| !choice.1.is_empty())
    }

    /// The census compares heights. This also compares the profile, which a self-absorbed line fails.
    fn judge(&self, predicted: PredictedLine, others: &FixedModel, own_k: &[f32]) -> Option<MarkedLine> {
        let (segment, fwhm_kms) = (self.findings.band.segment_at(predicted.freq_mhz)?, self.findings.fwhm_kms);
        let at = span(segment, predicted.freq_mhz, predicted.freq_mhz).start;
        let (around, others_k) = (Triangle::new(segment, fwhm_kms, at), others.model_k());
        let mark = match predicted.status {
            LineStatus::Blended => Mark::Blended,
            LineStatus::Outshone => Mark::Outshone,
            LineStatus::Missing => Mark::Missing,
            LineStatus::Clean => {
                let left = around.mean(|at| (others.data_k[at] - others_k[at] - own_k[at]).powi(2));
                let forgiven = around.mean(|at| {
                    let [noise_k, own_k] = [2.0 * others.noise_k[at], MOST_RESIDUAL * own_k[at]];
                    noise_k.powi(2) + own_k.powi(2) + (BLEND_ERROR * others_k[at]).powi(2)
                });
                // Absorption beside a line is most likely its own, where emission may be any other's.
                let absorbs = |at: usize| {
                    let lacking_k = others_k[at] + own_k[at] - others.data_k[at];
                    let forgiven_k =
                        2.0 * MOST_RESIDUAL * predicted.predicted_k.abs() + BLEND_ERROR * others_k[at].abs();
                    lacking_k > forgiven_k.max(3.0 * others.noise_k[at])
                };
                let reach_mhz = 2.0 * f64::from(around.fwhm) * segment.step_mhz;
                let is_absorbed =
                    span(segment, predicted.freq_mhz - reach_mhz, predicted.freq_mhz + reach_mhz).any(absorbs);
                if left > forgiven || is_absorbed { Mark::Misfit } else { Mark::Clean }
            }
        };
        Some(MarkedLine { predicted, others_k: around.mean(|at| others_k[at]), mark })
    }

    /// The lines that are drawn on a channel with data, the highest first. Of those in one peak, the thickest leads.
    fn by_height(&self, entry: &Entry, gas: &Component, own_k: &[f32]) -> impl Iterator<Item = usize> {
        let band = &self.findings.band;
        let weigh = |(index, line): (usize, &Line)| {
            let at = (self.whole.forward.channel_of(line.rest_mhz, gas.offset_kms)? + 0.499) as usize;
            let is_drawn = own_k[at] != 0.0 && band.data_k[at].is_finite();
            is_drawn.then(|| (own_k[at].abs() / band.noise_k[at], line_opacity(entry, line, gas), index))
        };
        let mut lines: Vec<(f32, f64, usize)> = entry.lines.iter().enumerate().filter_map(weigh).collect();
        // A weak line that lies under a strong one of the same entry must not take the credit for its peak.
        let merit = |line: &(f32, f64, usize)| f64::from(line.0) * line.1.min(1.0);
        lines.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        lines.into_iter().map(|line| line.2)
    }

    fn predict(&self, entry: &Entry, line: &'a Line, layers: &[Layer], mark: Mark) -> Option<Prediction<'a>> {
        let (main, v_lsr_kms) = (layers[0].component, self.findings.v_lsr_kms);
        let freq_mhz = |offset_kms: f64| shifted_mhz(line.rest_mhz, combined_kms(v_lsr_kms, offset_kms));
        let segment = self.findings.band.segment_at(freq_mhz(main.offset_kms))?;
        let margin_kms = (5.0 * main.fwhm_kms).max(10.0 * segment.step_kms());
        let edge = |side: f64| {
            let reaches = layers.iter().map(|Layer { component: gas, .. }| side * gas.offset_kms + 1.5 * gas.fwhm_kms);
            freq_mhz(side * reaches.fold(side * main.offset_kms + margin_kms, f64::max))
        };
        let (view, velocity_kms) = (span(segment, edge(1.0), edge(-1.0)), combined_kms(v_lsr_kms, main.offset_kms));
        Some(Prediction { line, segment, view, velocity_kms, opacity: line_opacity(entry, line, &main), mark })
    }
}

/// The strongest lines, but for those that are near the middle of a stronger one's plot.
fn gallery<'a>(lines: impl Iterator<Item = Prediction<'a>>) -> Vec<Prediction<'a>> {
    let (mut shown, mut missing) = (Vec::<Prediction>::new(), Vec::new());
    for line in lines {
        let is_new = shown.iter().all(|other| 4 * other.view.start.abs_diff(line.view.start) > line.view.len());
        if is_new && shown.len() < GALLERY_LINES {
            shown.push(line);
        } else if line.mark == Mark::Missing && missing.len() < GALLERY_COLUMNS {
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

impl SpeciesReport<'_> {
    /// Where a plot of a line is cut off, so that a bright neighbour does not flatten it.
    pub fn ceiling_k(&self, findings: &Findings, line: &Prediction) -> f32 {
        let least_k = 10.0 * findings.band.noise_k[line.view.start];
        self.own_k[line.view.clone()].iter().fold(least_k, |most_k, own_k| most_k.max(3.0 * own_k.abs()))
    }

    /// Why the points of its population diagram fail to bear out the fit, if they do.
    pub fn doubt(&self) -> Option<&'static str> {
        let poor = self.misfit.filter(|misfit| !misfit.spares_thin).map(|_| "poor fit");
        self.diagram.is_all_thick().then_some("all lines thick: the fit is not tested").or(poor)
    }

    /// What a reader must know before trusting the fit, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let poor = self.misfit.map(|Misfit { wrong, judged, spares_thin }| match judged {
            1 => "The fit is poor: the model does not match its one unblended line.".into(),
            _ if spares_thin => format!(
                "The model does not match {wrong} of its {judged} strongest unblended lines. It does match the optically \
                 thin ones, which the column rests on."
            ),
            _ => format!("The fit is poor: the model does not match {wrong} of its {judged} strongest unblended lines."),
        });
        let thick = "Every unblended line that is seen is optically thick, so none measures the column.";
        poor.into_iter().chain(self.diagram.is_all_thick().then(|| thick.into())).collect()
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
