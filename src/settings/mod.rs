//! What the user asked for, validated once.

mod check;
mod file;
mod numbers;
mod spectrum;
mod units;

pub use check::V_LSR_KMS;
pub(crate) use file::{one_or_many, read_text};
pub use numbers::Numbers;
pub use spectrum::{Doppler, RestFrame, Spectrum};
pub use units::{AxisKind, AxisUnit, FluxKind, FluxUnit};

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The source's, for titles.
    pub name: Option<String>,
    pub spectra: Vec<Spectrum>,
    /// Later files lie on top of earlier ones. Empty: the catalogue in the user's cache.
    pub catalog: Vec<PathBuf>,
    /// Files and folders of collision rates. With any, a run fits their molecules out of LTE where that is clearly better.
    pub rates: Vec<PathBuf>,
    pub species: Selection,
    /// In the radio definition, also for a source whose redshift was given.
    pub v_lsr_kms: Option<f64>,
    /// The redshifts between which a source of unknown velocity is sought.
    pub redshift_range: Option<[f64; 2]>,
    /// The kind of source, as the priors name it. Without it, the run weighs all kinds.
    pub source: Option<String>,
    /// A file of priors that lie on top of the program's own.
    pub priors: Option<PathBuf>,
    /// The source's typical line width.
    pub fwhm_kms: Option<f64>,
    pub method: Method,
    pub loss: Loss,
    pub seed: u64,
    /// Channels averaged into one before fitting.
    pub bin: Option<usize>,
    /// Peaks at these rest frequencies take no part in the fit.
    pub ignore_mhz: Vec<f64>,
    pub bounds: Bounds,
    pub swarm: Swarm,
    pub criteria: Criteria,
    pub shared: Shared,
    pub numbers: Numbers,
    /// The number of components of a catalogue formula, where it is not the method's own choice.
    pub components: BTreeMap<String, usize>,
    /// Overrides of the kinship that is worked out from the names, by catalogue formula.
    pub kinship: BTreeMap<String, Kinship>,
    /// An image on the cubes' sky grid. `map` leaves out the pixels where it is zero or blank.
    pub mask: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            spectra: Vec::new(),
            catalog: Vec::new(),
            rates: Vec::new(),
            species: Selection::default(),
            v_lsr_kms: None,
            redshift_range: None,
            source: None,
            priors: None,
            fwhm_kms: None,
            method: Method::default(),
            loss: Loss::default(),
            seed: 1,
            bin: None,
            ignore_mhz: Vec::new(),
            bounds: Bounds::default(),
            swarm: Swarm::default(),
            criteria: Criteria::default(),
            shared: Shared::default(),
            numbers: Numbers::default(),
            components: BTreeMap::new(),
            kinship: BTreeMap::new(),
            mask: None,
        }
    }
}

impl Settings {
    /// Takes one redshift as the source's velocity, and two as the range in which to seek it.
    pub fn set_redshift(&mut self, redshift: &[f64]) -> anyhow::Result<()> {
        check::redshift(redshift)?;
        match *redshift {
            [z] => (self.v_lsr_kms, self.redshift_range) = (Some(crate::physics::radio_kms(z)), None),
            [low, high] => (self.v_lsr_kms, self.redshift_range) = (None, Some([low, high])),
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Selection {
    #[default]
    All,
    Common,
    Listed(Vec<String>),
}

impl Selection {
    /// Reads `all`, `common` or names. Each text may hold several names, separated by commas.
    pub fn parse(texts: &[impl AsRef<str>]) -> Self {
        let names: Vec<String> = texts.iter().flat_map(|text| split_names(text.as_ref())).collect();
        match names.as_slice() {
            [word] if word.eq_ignore_ascii_case("all") => Self::All,
            [word] if word.eq_ignore_ascii_case("common") => Self::Common,
            _ => Self::Listed(names),
        }
    }
}

/// Splits at commas, but not at those inside a name: `CH3OH;v=0,1;`, `1,2-propanediol`, `C3H8O2(g,a)`.
pub fn split_names(text: &str) -> Vec<String> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut names: Vec<String> = Vec::new();
    for piece in text.split(',').map(str::trim).filter(|piece| !piece.is_empty()) {
        let head = piece.split(';').next().unwrap_or_default();
        let is_open = |name: &str| {
            let in_state = name.matches(';').count() == 1 && (is_number(head) || head.contains('='));
            in_state || is_number(name) || name.matches('(').count() > name.matches(')').count()
        };
        match names.last_mut() {
            Some(name) if is_open(name) => *name = format!("{name},{piece}"),
            _ => names.push(piece.to_owned()),
        }
    }
    names
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Joint,
    Paper,
}

/// What the paper's method minimises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    #[default]
    Peaks,
    Chi2,
}

/// Lower and upper limits in linear units. Each method fills in those left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bounds {
    pub size_arcsec: Option<[f64; 2]>,
    pub t_ex_k: Option<[f64; 2]>,
    pub column_cm2: Option<[f64; 2]>,
    pub fwhm_kms: Option<[f64; 2]>,
    pub offset_kms: Option<[f64; 2]>,
}

/// The particle swarm of the paper's section 2.3.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Swarm {
    pub particles: usize,
    pub inertia: f64,
    pub cognitive: f64,
    pub social: f64,
    /// For five parameters; Equation 1 adds five iterations for each further one.
    pub min_iterations: usize,
    pub max_iterations: usize,
    /// The swarm stops after this many iterations with a relative gain under `tolerance`.
    pub patience: usize,
    pub tolerance: f64,
}

impl Default for Swarm {
    fn default() -> Self {
        Self {
            particles: 28,
            inertia: 0.729,
            cognitive: 1.49,
            social: 1.49,
            min_iterations: 100,
            max_iterations: 1000,
            patience: 15,
            tolerance: 1e-5,
        }
    }
}

/// What it takes to be accepted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Criteria {
    /// The paper's method: the limit on S₃ in Equation 23.
    pub third_score: f64,
    /// The paper's method: the limit on S_tot in Equation 23.
    pub total_score: f64,
    /// The joint method: the highest probability of being a chance match that an entry may have.
    pub false_probability: f64,
}

impl Default for Criteria {
    fn default() -> Self {
        Self { third_score: 0.8, total_score: 2.7, false_probability: 0.02 }
    }
}

/// Which parameters the states of one formula share in the paper's method.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shared {
    pub size: bool,
    pub t_ex: bool,
    pub column: bool,
    pub fwhm: bool,
    pub offset: bool,
}

impl Shared {
    /// In the order of a component's values.
    pub fn each(&self) -> [bool; 5] {
        [self.size, self.t_ex, self.column, self.fwhm, self.offset]
    }
}

impl Default for Shared {
    fn default() -> Self {
        Self { size: true, t_ex: false, column: false, fwhm: true, offset: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kinship {
    /// The main isotopologue. A formula that names itself stands alone.
    pub parent: String,
    /// The expected column, as a fraction of the parent's.
    pub ratio: Option<f64>,
}
