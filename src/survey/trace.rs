//! A spectrum as its file has it, before any conversion.

use super::Beam;
use super::frame::Frame;
use crate::settings::{AxisUnit, Doppler};
use serde::{Deserialize, Serialize};

/// In one file. The widest surveys have about a million.
pub const MAX_CHANNELS: usize = 10_000_000;

pub(super) const ANTENNA_SCALE: &str = "these seem to be antenna temperatures: set beam_efficiency for main-beam ones";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Trace {
    /// Tells apart the traces of one file.
    pub part: Option<String>,
    pub axis: Vec<f64>,
    pub values: Vec<f32>,
    pub stated: Stated,
}

impl Trace {
    /// Roughly, for the size of a dish's beam.
    pub fn middle_mhz(&self) -> Option<f64> {
        let middle = *self.axis.get(self.axis.len() / 2)?;
        self.stated.axis_unit.and_then(|unit| unit.freq_mhz(middle)).or(self.stated.rest_mhz)
    }
}

/// What the file says about its numbers. The user's settings lie on top.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stated {
    pub axis_unit: Option<AxisUnit>,
    /// The axis is labelled as a velocity, whatever its unit.
    pub is_velocity: bool,
    pub doppler: Option<Doppler>,
    pub rest_mhz: Option<f64>,
    pub frame: Frame,
    pub unit: Unit,
    pub beam: Option<Beam>,
    /// Major times minor axis, where each channel has a beam of its own.
    pub channel_beams_arcsec2: Vec<f64>,
    pub pixel_arcsec2: Option<f64>,
    /// The values are means over a circle of this radius.
    pub radius_arcsec: Option<f64>,
    pub noise_k: Option<f64>,
    pub continuum_k: Option<f64>,
    /// This program wrote it, so its edges and continuum have been dealt with.
    pub is_clean: bool,
    pub notes: Vec<String>,
}

/// The unit of intensity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Unit {
    /// Bare numbers, which are K by convention.
    #[default]
    Bare,
    Spelled(String),
    /// It cannot be told, for this reason.
    Unclear(String),
}

/// Some programs write the source's velocity beside an axis that has been shifted by it, and some beside one that has not.
pub(super) fn unapplied_velocity(key: &str, value: f64) -> Option<String> {
    (value != 0.0).then(|| {
        format!(
            "its header gives {key} = {value}, but not whether the axis was shifted by it. It was read as it stands: \
             if it holds rest frequencies, leave out v_lsr_kms or set it to 0"
        )
    })
}

pub(super) fn ensure_channels(count: usize) -> anyhow::Result<()> {
    anyhow::ensure!(count <= MAX_CHANNELS, "it has {count} channels or more, and the limit is {MAX_CHANNELS} a file");
    Ok(())
}

/// The middle of the finite values, or NaN if there is none.
pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    super::noise::quantile(&mut values.into_iter().filter(|value| value.is_finite()).collect(), 0.5).unwrap_or(f64::NAN)
}
