//! The light behind the gas, where a model states it.

use serde::{Deserialize, Serialize};

/// A power law that takes the place of each window's own level. It fills the beam, and is all that is observed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Continuum {
    /// Above the cosmic background, at `at_mhz`.
    pub level_k: f64,
    /// The brightness grows as this power of the frequency.
    pub index: f64,
    /// As observed.
    pub at_mhz: f64,
}

impl Continuum {
    pub fn brightness_k(&self, freq_mhz: f64) -> f64 {
        self.level_k * (freq_mhz / self.at_mhz).powf(self.index)
    }
}
