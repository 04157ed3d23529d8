//! The velocity frame of a frequency axis.

use super::direction::Direction;
use crate::physics::{C_KMS, combined_kms, offset_kms};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// What velocities are measured from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Standard {
    /// The file does not say, and the LSR is the convention.
    #[default]
    Unstated,
    /// The kinematic LSR.
    Lsr,
    DynamicalLsr,
    /// Also the Sun's centre, which is within 0.02 km/s of it.
    Barycentre,
    Galaxy,
    Earth,
    Telescope,
    Other,
}

/// Each standard's name in FITS, the starts of its other spellings, and the name of a velocity in it.
const STANDARDS: [(Standard, &str, &[&str], &str); 7] = [
    (Standard::DynamicalLsr, "LSRD", &["LSD"], "v_LSRD"),
    (Standard::Lsr, "LSRK", &["LSR"], "v_LSR"),
    (Standard::Barycentre, "BARYCENT", &["BAR", "HEL"], "v_bary"),
    (Standard::Galaxy, "GALACTOC", &["GAL"], "v_GSR"),
    (Standard::Earth, "GEOCENTR", &["GEO", "EAR"], "v_geo"),
    (Standard::Telescope, "TOPOCENT", &["TOP", "OBS"], "v_topo"),
    (Standard::Other, "OTHER", &[], "v_axis"),
];

impl Standard {
    /// From a `SPECSYS`, or from the end of a `CTYPE` or a `VELDEF`.
    pub fn parse(name: &str) -> Self {
        let name = name.trim().to_uppercase();
        let is_named = |full: &str, starts: &[&str]| name == full || starts.iter().any(|start| name.starts_with(start));
        match STANDARDS.iter().find(|(_, full, starts, _)| is_named(full, starts)) {
            Some(known) => known.0,
            None if ["", "UNDEFINED", "UNKNOWN", "UNK"].contains(&name.as_str()) => Self::Unstated,
            None => Self::Other,
        }
    }

    /// Its name in FITS, and the name of a velocity in it.
    fn names(self) -> (&'static str, &'static str) {
        STANDARDS.iter().find(|known| known.0 == self).map_or(("", "v_LSR"), |known| (known.1, known.3))
    }

    pub fn specsys(self) -> &'static str {
        self.names().0
    }

    /// How fast the Sun moves towards a direction, relative to this standard, where that does not depend on the date.
    fn solar_motion_kms(self, towards: Direction) -> Option<f64> {
        Some(match self {
            Self::Barycentre => 0.0,
            // 20 km/s towards 18h +30° of 1900.
            Self::Lsr => 20.0 * towards.along(Direction::j2000(270.959_54, 30.004_67).0),
            Self::DynamicalLsr => towards.along([9.0, 12.0, 7.0]),
            Self::Galaxy => towards.along([9.0, 232.0, 7.0]),
            _ => return None,
        })
    }
}

/// What stands still on an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum AtRest {
    /// A standard of rest.
    #[default]
    Standard,
    /// The source, as in a CLASS file.
    Source,
    Telescope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub at_rest: AtRest,
    /// The velocity of a source whose lines fall at their rest frequencies on the axis.
    pub rest_kms: f64,
    /// What `rest_kms` is measured from.
    pub standard: Standard,
}

impl Frame {
    /// A velocity that no frame can have is taken for a blank.
    pub fn new(at_rest: AtRest, rest_kms: f64, standard: Standard) -> Self {
        if rest_kms.abs() < 0.9 * C_KMS { Self { at_rest, rest_kms, standard } } else { Self::default() }
    }

    /// An axis in a standard of rest.
    pub fn of(standard: Standard) -> Self {
        Self { standard, ..Self::default() }
    }

    /// The same axis, with its velocity measured from the LSR if the source's direction is all that this takes.
    pub(super) fn towards(self, source: Option<Direction>) -> Self {
        let gain = |source| Some(Standard::Lsr.solar_motion_kms(source)? - self.standard.solar_motion_kms(source)?);
        source.and_then(gain).map_or(self, |kms| Self {
            rest_kms: self.rest_kms + kms,
            standard: Standard::Lsr,
            ..self
        })
    }

    /// With the standard that the user gave. An axis that moves with the source keeps doing so.
    pub(super) fn restated(self, standard: Standard) -> Self {
        if self.at_rest == AtRest::Source { Self { standard, ..self } } else { Self::of(standard) }
    }

    pub fn is_stated(self) -> bool {
        self.standard != Standard::Unstated
    }

    /// The frame of a survey whose next file is in `next`. The first file to state one sets it.
    pub(super) fn or(self, next: Self) -> Self {
        match next.at_rest {
            _ if self.is_stated() => self,
            AtRest::Standard => Self::of(next.standard),
            _ => next,
        }
    }

    /// The name of what [`Self::velocity_kms`] gives: `v_LSR`, unless the axis cannot be tied to the LSR.
    pub fn velocity_name(self) -> &'static str {
        self.standard.names().1
    }

    /// The velocity to show, for one that was measured on the axis.
    pub fn velocity_kms(self, on_axis_kms: f64) -> f64 {
        combined_kms(self.rest_kms, on_axis_kms)
    }

    /// The velocity on this axis of a source with the v_LSR that the user stated.
    ///
    /// For an axis already at the source, people state either its real v_LSR or zero. Both mean "no shift".
    pub fn on_axis_kms(self, v_lsr_kms: Option<f64>) -> Option<f64> {
        match (self.at_rest, v_lsr_kms) {
            // A header that says zero may never have been told the source's velocity.
            (AtRest::Source, None) if self.rest_kms != 0.0 => Some(0.0),
            (AtRest::Source, Some(stated)) if stated.abs() < (stated - self.rest_kms).abs() => Some(stated),
            _ => Some(offset_kms(self.rest_kms, v_lsr_kms?)),
        }
    }

    /// What frequencies in this frame are multiplied by to be in the survey's.
    pub(super) fn ratio_to(self, survey: Self, notes: &mut Vec<String>) -> Result<f64> {
        if !self.is_stated() {
            let is_lsr = !survey.is_stated() || (survey.standard == Standard::Lsr && survey.rest_kms == 0.0);
            let assumed = "it states no frame, so it was taken to be in that of the other spectra (see frame)";
            notes.extend((!is_lsr).then(|| assumed.into()));
            return Ok(1.0);
        }
        let (own, kms, name) = (self.standard.specsys(), self.rest_kms, self.velocity_name());
        let has_remedy = |frame: Self| frame.standard.solar_motion_kms(Direction::galactic(0.0, 0.0)).is_some();
        ensure!(
            self.standard == survey.standard,
            "its frame is {own} and an earlier spectrum's {}: {}",
            survey.standard.specsys(),
            if has_remedy(self) && has_remedy(survey) {
                "set position_deg = [RA, DEC] (--position-deg RA,DEC), and both are converted to the LSR"
            } else {
                "convert both to the LSR, or run them apart"
            }
        );
        if self.standard != Standard::Lsr {
            let remedy = if has_remedy(self) { " (position_deg converts them to the LSR)" } else { "" };
            notes.push(format!("its frame is {own}, so all velocities are {name}, v_lsr_kms included{remedy}"));
        }
        notes.extend(match self.at_rest {
            _ if kms == survey.rest_kms && kms == 0.0 => None,
            AtRest::Standard if survey.rest_kms == 0.0 => {
                Some(format!("the axis was converted to the LSR, which adds {kms:.2} km/s to velocities"))
            }
            _ if kms != survey.rest_kms => Some("frequencies were shifted to the frame of the first spectrum".into()),
            AtRest::Source => Some(format!("the axis is in the source's frame, at rest for {name} = {kms:.2} km/s")),
            _ => Some(format!("the axis is in the telescope's frame, at rest for {name} = {kms:.2} km/s")),
        });
        Ok((C_KMS - kms) / (C_KMS - survey.rest_kms))
    }
}
