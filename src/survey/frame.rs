//! The velocity frame of a frequency axis.

use super::format::Format;
use crate::physics::C_KMS;
use crate::settings::Settings;

/// Each holds the LSR velocity, in km/s, of a source whose lines fall at their rest frequencies on the axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame {
    /// The axis has been shifted to the source, as in a CLASS export.
    Source(f64),
    /// The LSR itself, at zero, or the telescope.
    Observer(f64),
}

impl Frame {
    pub(super) fn rest_kms(self) -> f64 {
        let (Self::Source(kms) | Self::Observer(kms)) = self;
        kms
    }

    /// The frame of a survey: that of the first file which states one.
    pub fn of(settings: &Settings) -> Option<Self> {
        settings.spectra.iter().find_map(|spectrum| {
            let (format, file) = Format::open(&spectrum.file).ok()?;
            match format {
                Format::Fits => super::fits::frame(file.path(), spectrum),
                Format::Hdf5 => super::hdf5::frame(file.path()),
                Format::Text => None,
            }
        })
    }

    /// The source's velocity on the survey's axis, from the v_LSR that the user stated.
    pub fn velocity_kms(stated: &Settings) -> Option<f64> {
        Self::of(stated).map_or(stated.v_lsr_kms, |frame| frame.velocity_on_axis_kms(stated.v_lsr_kms))
    }

    /// The velocity on this axis of a source with the stated v_LSR.
    ///
    /// For an axis already at the source, people state either its real v_LSR or zero. Both mean "no shift".
    fn velocity_on_axis_kms(self, v_lsr_kms: Option<f64>) -> Option<f64> {
        match (self, v_lsr_kms) {
            // A header that says zero may never have been told the source's velocity.
            (Self::Source(kms), None) if kms != 0.0 => Some(0.0),
            (Self::Source(kms), Some(stated)) if stated.abs() < (stated - kms).abs() => Some(stated),
            _ => Some(v_lsr_kms? - self.rest_kms()),
        }
    }

    fn note(self) -> Option<String> {
        let (kms, place) = (self.rest_kms(), if let Self::Source(_) = self { "source" } else { "telescope" });
        (kms != 0.0).then(|| {
            format!("the axis is in the {place}'s frame, so add {kms:.2} km/s to the results' velocities for the LSR")
        })
    }
}

/// Moves an axis into the survey's frame, which the first file to state one sets.
pub(super) fn align(freq_mhz: &mut [f64], own: Option<Frame>, survey: Option<Frame>, notes: &mut Vec<String>) {
    let Some((own, common)) = own.zip(survey) else { return };
    if own.rest_kms() == common.rest_kms() {
        return notes.extend(own.note());
    }
    let ratio = (C_KMS - own.rest_kms()) / (C_KMS - common.rest_kms());
    freq_mhz.iter_mut().for_each(|mhz| *mhz *= ratio);
    notes.push("frequencies were shifted to the velocity frame of the first spectrum".into());
}
