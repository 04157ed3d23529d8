//! Windows and cubes in MHz and K: readers, frames, noise, binning.

pub mod band;
mod class;
pub mod clean;
mod convert;
pub mod cube;
mod direction;
pub mod fits;
mod format;
mod frame;
mod grid;
pub mod hdf5;
mod labels;
mod load;
pub mod noise;
mod overlap;
mod select;
mod sky;
pub mod smooth;
#[cfg(test)]
mod tests;
mod text;
mod trace;

pub use frame::{AtRest, Frame, Standard};
pub use load::load;

use crate::physics::C_KMS;
use serde::{Deserialize, Serialize};

/// Windows in ascending order of frequency, none overlapping another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub windows: Vec<Window>,
    /// What the readers found, assumed or repaired, a sentence each.
    pub notes: Vec<String>,
    /// That of the windows' frequencies, and so of the velocities that are fitted to them.
    pub frame: Frame,
}

/// A stretch of evenly spaced, ascending channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The file it came from, for messages.
    pub name: String,
    /// The centre of the first channel.
    pub first_mhz: f64,
    pub step_mhz: f64,
    /// Brightness above the continuum; NaN where a channel is blank or masked.
    pub temp_k: Vec<f32>,
    pub beam: Beam,
    /// The rms of one channel, where the user gave it.
    pub noise_k: Option<f64>,
    /// The continuum that was subtracted.
    pub continuum_k: f64,
}

impl Window {
    pub fn freq_mhz(&self, channel: f64) -> f64 {
        self.first_mhz + channel * self.step_mhz
    }

    /// The width of the middle channel.
    fn step_kms(&self) -> f64 {
        C_KMS * self.step_mhz / self.freq_mhz(0.5 * self.temp_k.len() as f64)
    }

    fn part(&self, channels: std::ops::Range<usize>) -> Self {
        let first_mhz = self.freq_mhz(channels.start as f64);
        Self { name: self.name.clone(), first_mhz, temp_k: self.temp_k[channels].to_vec(), ..*self }
    }

    /// The outer edges of the first and last channels.
    pub fn range_mhz(&self) -> [f64; 2] {
        [self.freq_mhz(-0.5), self.freq_mhz(self.temp_k.len() as f64 - 0.5)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Beam {
    Dish { diameter_m: f64 },
    Gaussian { major_arcsec: f64, minor_arcsec: f64 },
}

impl std::fmt::Display for Beam {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Dish { diameter_m } => write!(out, "{diameter_m} m dish"),
            Self::Gaussian { major_arcsec: a, minor_arcsec: b } => write!(out, "beam {a:.3}\" x {b:.3}\""),
        }
    }
}

impl Beam {
    /// From `dish_m`, or from the one or two axes of `beam_arcsec`.
    pub fn from_settings(dish_m: Option<f64>, axes_arcsec: &[f64]) -> Option<Self> {
        let gaussian = || match *axes_arcsec {
            // A third number, in an HDF5 attribute, is the position angle.
            [major_arcsec @ minor_arcsec] | [major_arcsec, minor_arcsec, ..] => {
                Some(Self::Gaussian { major_arcsec, minor_arcsec })
            }
            [] => None,
        };
        dish_m.map(|diameter_m| Self::Dish { diameter_m }).or_else(gaussian)
    }

    /// The full width at half power: 1.22 λ/D for a dish, else the geometric mean of the axes.
    pub fn arcsec(self, freq_mhz: f64) -> f64 {
        match self {
            Self::Dish { diameter_m } => (1.22 * C_KMS * 1e-3 / freq_mhz / diameter_m).to_degrees() * 3600.0,
            Self::Gaussian { major_arcsec, minor_arcsec } => (major_arcsec * minor_arcsec).sqrt(),
        }
    }
}
