//! Entries, their names and kinship, lines and partition functions.

pub mod chemistry;
pub mod fetch;
mod formula;
mod hyperfine;
mod index;
pub mod kinship;
mod label;
mod names;
mod partition;
mod pickett;
pub mod rates;
pub mod recombination;
mod select;
mod source;
mod spelling;
mod sqlite;
mod state;
mod tables;
#[cfg(test)]
mod tests;
mod versions;

pub use hyperfine::resolve_hyperfine;
pub use index::Record;
pub use kinship::{Isotope, Kin, kinship};
pub use names::Names;
pub use partition::{Partition, Tabulated};
pub use select::Catalog;
pub use versions::lesser_namesakes;

use crate::collisions::Rates;
use crate::physics::K_PER_MHZ;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// Names the folder for downloads and indexes, where the user's usual cache will not do.
const CACHE_VARIABLE: &str = "SPECTUNER_CACHE";
const INDEX_FOLDER: &str = "index";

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
    /// The same lines with ever finer hyperfine structure, until [`resolve_hyperfine`] has chosen among them.
    pub twins: Vec<Entry>,
    /// One file for each of its forms, once a model takes it out of LTE.
    pub rates: Vec<Arc<Rates>>,
}

impl Entry {
    pub fn new(name: String, origin: String, lines: Vec<Line>, partition: Partition) -> Self {
        Self { name, origin, lines, partition, twins: Vec::new(), rates: Vec::new() }
    }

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
    /// Whether its frequency is good enough to find it among lines of this width.
    pub fn is_placed_within(&self, fwhm_kms: f64) -> bool {
        self.uncertainty_kms() < 0.7 * fwhm_kms
    }

    pub fn uncertainty_kms(&self) -> f64 {
        crate::physics::C_KMS * self.uncertainty_mhz / self.rest_mhz
    }

    pub fn e_up_k(&self) -> f64 {
        self.e_low_k + K_PER_MHZ * self.rest_mhz
    }
}
