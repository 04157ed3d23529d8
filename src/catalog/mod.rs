//! Entries, their names and kinship, lines and partition functions.

pub mod chemistry;
pub mod fetch;
mod formula;
mod index;
pub mod kinship;
mod label;
mod names;
mod pickett;
pub mod recombination;
mod select;
mod source;
mod sqlite;
mod state;
mod tables;

pub use index::Record;
pub use kinship::{Isotope, Kin, kinship};
pub use names::Names;
pub use select::Catalog;

use crate::physics::K_PER_MHZ;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Names the folder for downloads and indexes, where the user's usual cache will not do.
const CACHE_VARIABLE: &str = "SPECTUNER_CACHE";

pub fn cache_folder() -> PathBuf {
    let usual = || dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("spectuner-mpi");
    std::env::var_os(CACHE_VARIABLE).filter(|folder| !folder.is_empty()).map_or_else(usual, PathBuf::from)
}

/// One state of one isotopologue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// `formula;state;suffix`, as the catalogue spells it.
    pub name: String,
    /// Where the data comes from, for credit.
    pub origin: String,
    /// Those in the band, in ascending order of frequency.
    pub lines: Vec<Line>,
    pub partition: Partition,
}

impl Entry {
    pub fn formula(&self) -> &str {
        self.name.split(';').next().unwrap_or_default()
    }

    /// Series of recombination lines are entries too, named without a semicolon.
    pub fn is_molecule(&self) -> bool {
        self.name.contains(';')
    }

    /// Whether it holds the vibrational ground state, alone (`v=0`) or with others (`vt=0,1`).
    pub fn is_ground_state(&self) -> bool {
        state::is_ground(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub rest_mhz: f64,
    /// Of `rest_mhz`, as the catalogue states it; 0 where it states none.
    pub uncertainty_mhz: f64,
    pub einstein_a: f64,
    pub e_low_k: f64,
    pub g_up: f64,
    /// The quantum numbers, upper state first.
    pub label: String,
}

impl Line {
    pub fn e_up_k(&self) -> f64 {
        self.e_low_k + K_PER_MHZ * self.rest_mhz
    }
}

/// Q(T), interpolated and extrapolated log-log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// At least two, ascending.
    pub ln_temp_k: Vec<f64>,
    pub ln_q: Vec<f64>,
}

impl Partition {
    /// From pairs of a temperature and Q, which is NaN where it is missing. The error says why they cannot be used.
    pub fn new(points: impl Iterator<Item = (f64, f64)>) -> Result<Self, String> {
        let mut points: Vec<(f64, f64)> =
            points.filter(|&(t, q)| [t, q].iter().all(|x| x.is_finite() && *x > 0.0)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.dedup_by(|a, b| a.0.ln() == b.0.ln());
        if points.len() < 2 {
            return Err("its partition function is given at fewer than two temperatures".into());
        }
        // Tables give log Q to four places, so a level Q may fall by a rounding.
        if let Some([(cold_k, high), (warm_k, low)]) = points.windows(2).find(|pair| pair[1].1 < 0.999 * pair[0].1) {
            return Err(format!("its partition function falls from {high:.4} at {cold_k} K to {low:.4} at {warm_k} K"));
        }
        let (ln_temp_k, ln_q) = points.iter().map(|(t, q)| (t.ln(), q.ln())).unzip();
        Ok(Self { ln_temp_k, ln_q })
    }

    /// ln Q and its slope against ln T.
    pub fn at(&self, ln_temp_k: f64) -> (f64, f64) {
        let upper = self.ln_temp_k.partition_point(|&t| t < ln_temp_k).clamp(1, self.ln_q.len() - 1);
        let slope = (self.ln_q[upper] - self.ln_q[upper - 1]) / (self.ln_temp_k[upper] - self.ln_temp_k[upper - 1]);
        (self.ln_q[upper] + slope * (ln_temp_k - self.ln_temp_k[upper]), slope)
    }
}
