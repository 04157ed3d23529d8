//! The population diagram (Goldsmith & Langer 1999), drawn so that it shows what the data says and not the fit.

use super::MarkedLine;
use crate::catalog::Entry;
use crate::forward::line_opacity;
use crate::measure::census::LineStatus;
use crate::source::{Component, Layer};
use serde::Serialize;

/// More would only blacken the diagram.
const MOST_LEVELS: usize = 400;
/// (1 − exp(−τ)) / τ at τ = 1.
const THIN_ESCAPE: f64 = 0.632;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    Measured,
    /// A lower limit: the column that the line would take if it were thin.
    Thick,
    /// A 3σ upper limit.
    Unseen,
    /// The line is far brighter than the model, through a blend or a fault of the fit.
    Outshone,
}

/// A level's beam-averaged column per sublevel, as log₁₀(N_up / g_up) in cm⁻².
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Level {
    pub e_up_k: f64,
    pub log_column: f64,
    /// From the noise alone, for a level that is measured.
    pub interval: Option<[f64; 2]>,
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagram {
    pub levels: Vec<Level>,
    /// The fitted model: E_up in K, and log₁₀(N_up / g_up).
    pub curve: Vec<[f64; 2]>,
}

impl Diagram {
    /// Each unblended line moves its level off the model by the ratio of its observed to its predicted brightness.
    ///
    /// So the model itself corrects for the background, the beam, neighbouring lines and a little opacity. A thick line
    /// would land on the model whatever its column, so its correction for opacity is taken back.
    pub(super) fn new(entry: &Entry, layers: &[Layer], beam_arcsec: f64, lines: &[MarkedLine]) -> Self {
        let gases = || {
            layers.iter().map(|layer| &layer.component).filter(|gas| gas.foreground == layers[0].component.foreground)
        };
        let column = |gas: &Component, e_up_k: f64| {
            gas.beam_column_cm2(beam_arcsec) * (-entry.partition.at(gas.t_ex_k.ln()).0 - e_up_k / gas.t_ex_k).exp()
        };
        let model = |e_up_k: f64| gases().map(|gas| column(gas, e_up_k)).sum::<f64>();
        let level = |MarkedLine { predicted, others_k, .. }: &MarkedLine| {
            let (line, e_up_k) = (&entry.lines[predicted.line], entry.lines[predicted.line].e_up_k());
            let escaping = |gas: &Component| {
                let opacity = line_opacity(entry, line, gas).max(1e-9);
                column(gas, e_up_k) * -(-opacity).exp_m1() / opacity
            };
            let (all, escape) = (model(e_up_k), gases().map(escaping).sum::<f64>() / model(e_up_k));
            let [ratio, noise] =
                [(predicted.observed_k - others_k) / predicted.predicted_k, predicted.sigmas.recip()].map(f64::from);
            let (reading, share) = match predicted.status {
                _ if ratio <= 2.0 * noise => (Reading::Unseen, (ratio.max(0.0) + 3.0 * noise) * escape),
                LineStatus::Outshone => (Reading::Outshone, ratio * escape),
                _ if escape < THIN_ESCAPE => (Reading::Thick, ratio * escape),
                _ => (Reading::Measured, ratio),
            };
            let log_column = |share: f64| (all * share).log10();
            let interval = (reading == Reading::Measured).then(|| [ratio - noise, ratio + noise].map(log_column));
            Some(Level { e_up_k, log_column: log_column(share), interval, reading })
                .filter(|level| level.log_column.is_finite())
        };
        let levels: Vec<Level> = lines.iter().filter_map(level).take(MOST_LEVELS).collect();
        let top_k = levels.iter().map(|level| 1.08 * level.e_up_k).reduce(f64::max);
        let energies_k = top_k.into_iter().flat_map(|top_k| (0..=30).map(move |step| top_k * f64::from(step) / 30.0));
        Self { levels, curve: energies_k.map(|e_up_k| [e_up_k, model(e_up_k).log10()]).collect() }
    }

    pub fn count(&self, reading: Reading) -> usize {
        self.levels.iter().filter(|level| level.reading == reading).count()
    }

    /// Whether the lines that are seen are all thick, so that none tests the fitted column.
    pub fn is_all_thick(&self) -> bool {
        self.count(Reading::Thick) > 0 && self.count(Reading::Measured) == 0
    }
}
