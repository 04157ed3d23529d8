//! What a run found: all that the files, the report and the exports are made from.

use crate::catalog::Entry;
pub use crate::identify::joint::LineCounts;
pub use crate::identify::total::{Measured, Total};
use crate::source::{Component, Molecule, Parameter};
use crate::survey::band::Band;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub v_lsr_kms: f64,
    /// The source's typical line width, to which the data was smoothed to find its peaks.
    pub fwhm_kms: f64,
    /// The bounds that the fits had, in the order of [`Component::values`].
    pub bounds: [[f64; 2]; 5],
    /// Each value that was found or assumed, a sentence each.
    pub assumptions: Vec<String>,
    /// The data as it was fitted, with the final noise.
    pub band: Band,
    /// One value per channel of the band.
    pub baseline_k: Vec<f32>,
    /// One value per channel of the band, without the baseline.
    pub model_k: Vec<f32>,
    /// Every entry searched, then the series of recombination lines. Each `entry` elsewhere indexes this.
    pub entries: Vec<Entry>,
    /// The model. An entry's foreground clouds are a molecule of their own.
    pub molecules: Vec<Molecule>,
    /// One for each entry that is a molecule, in the order of species.csv.
    pub verdicts: Vec<Verdict>,
    /// One for each accepted entry, in the same order. A file of release 0.1.0 has none.
    pub totals: Vec<Total>,
    /// The rows of lines.csv, in ascending order of frequency.
    pub lines: Vec<Feature>,
    /// The expected share of chance matches among the accepted entries. The paper's method has none.
    pub false_discovery_rate: Option<f64>,
}

impl Findings {
    /// The verdicts on the entries that some typed names mean. Each text may hold several, between commas.
    pub fn named(&self, texts: &[String]) -> anyhow::Result<Vec<&Verdict>> {
        let name = |verdict: &Verdict| self.entries[verdict.entry].name.as_str();
        let (names, mut wanted) = (crate::catalog::Names::new(self.verdicts.iter().map(name)), Vec::new());
        for typed in texts.iter().flat_map(|text| crate::settings::split_names(text)) {
            wanted.extend(
                names.entries(&typed).map_err(|error| error.context("name a species that the run searched for"))?,
            );
        }
        Ok(self.verdicts.iter().filter(|verdict| wanted.contains(&name(verdict))).collect())
    }

    /// The accepted entries first, and each kind by its score.
    pub(crate) fn sort_verdicts(&mut self) {
        self.verdicts.sort_by(|a, b| a.status.cmp(&b.status).then(b.score.total_cmp(&a.score)));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Accepted,
    Candidate,
    #[default]
    Rejected,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub entry: usize,
    pub status: Status,
    pub reason: String,
    /// The best fit, with this entry's own columns. For an entry outside the model, its best trial, if any.
    pub components: Vec<Estimate>,
    /// The paper's S_tot, or the joint method's gain.
    pub score: f64,
    /// The paper's S₃.
    pub third_score: Option<f64>,
    /// The probability that it is a chance match, from the joint method's decoys.
    pub false_probability: Option<f64>,
    pub counts: LineCounts,
    /// For an isotopologue or an excited state: its column as a fraction of its parent's.
    pub kin: Option<Ratio>,
    /// For an entry that is not detected: 3σ, on top of the full model, at the parameters of this component.
    pub upper_limit: Option<Component>,
}

impl Verdict {
    pub fn out_of_band(entry: usize) -> Self {
        Self { entry, reason: "It has no line in the band at the source's velocity.".into(), ..Default::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    pub parent: usize,
    pub value: f64,
    /// 68 %.
    pub interval: Option<[f64; 2]>,
}

/// A component, and how well the data fixes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub component: Component,
    /// 68 %, in the order of [`Component::values`]; none for a parameter that was held fixed or not measured.
    pub intervals: [Option<[f64; 2]>; 5],
    /// The same for those of [`Parameter::extras`] that were fitted, such as a density or the opacity of dust.
    pub extra_intervals: BTreeMap<Parameter, [f64; 2]>,
    /// The column times the share that the component fills of the beam in the middle of the band.
    pub beam_column_cm2: f64,
    pub beam_column_interval: Option<[f64; 2]>,
    pub flags: Vec<Flag>,
}

impl Estimate {
    /// With no intervals or flags.
    pub fn new(component: Component, band: &Band) -> Self {
        let beam_column_cm2 = component.beam_column_cm2(band.beam_arcsec());
        Self {
            component,
            intervals: [None; 5],
            extra_intervals: BTreeMap::new(),
            beam_column_cm2,
            beam_column_interval: None,
            flags: Vec::new(),
        }
    }
}

/// A size or a temperature with a standard deviation of more e-folds than this is not measured.
pub const LOOSE: f64 = 0.35;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Flag {
    /// The parameter at this index of [`Component::values`] is on a bound.
    AtBound(usize),
    /// Its ratio to its parent is at the end of what is plausible.
    RatioAtBound,
    ThickLines,
    /// The lines do not constrain the temperature.
    LooseTemperature,
    /// The data fixes only the beam-averaged column, not the size and the column apart.
    SizeDegenerate,
}

/// A peak of the data, or a peak of the model that the data bears out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    /// On the input's own frequency axis.
    pub freq_mhz: f64,
    /// Above the baseline, after smoothing to the line width.
    pub peak_k: f64,
    pub snr: f64,
    /// The accepted entry or recombination series that contributes most, if it supplies a real part.
    pub carrier: Option<Carrier>,
    /// The other entries that contribute, each with its share of the observed height, largest first.
    pub others: Vec<(usize, f64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carrier {
    pub entry: usize,
    /// Its strongest transition here, as an index into the entry's lines. A recombination line's label is its name.
    pub line: usize,
    /// Of the observed height.
    pub share: f64,
    /// At the line's centre.
    pub opacity: f64,
    /// From 0 to 1: how well the whole model matches the data across the peak (Equation 18).
    pub score: f64,
}
