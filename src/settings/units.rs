//! The units of a spectrum's two axes, as people and programs spell them.

use crate::physics::C_KMS;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AxisKind {
    Frequency,
    Velocity,
    Wavelength,
    Wavenumber,
}

/// A unit of the spectral axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AxisUnit {
    name: &'static Name,
    pub kind: AxisKind,
    scale: f64,
}

/// Under a name of its own, serde does not take the text for one that is borrowed from its input.
type Name = str;

impl AxisUnit {
    pub const HZ: Self = Self::new("Hz", AxisKind::Frequency, 1e-6);
    pub const MHZ: Self = Self::new("MHz", AxisKind::Frequency, 1.0);
    pub const M_PER_S: Self = Self::new("m/s", AxisKind::Velocity, 1e-3);
    pub const M: Self = Self::new("m", AxisKind::Wavelength, 1e3);

    /// Each unit, and its other spellings once squeezed.
    const ALL: [(Self, &'static [&'static str]); 14] = [
        (Self::HZ, &[]),
        (Self::new("kHz", AxisKind::Frequency, 1e-3), &[]),
        (Self::MHZ, &[]),
        (Self::new("GHz", AxisKind::Frequency, 1e3), &[]),
        (Self::new("THz", AxisKind::Frequency, 1e6), &[]),
        (Self::M_PER_S, &["ms-1", "s-1m"]),
        (Self::new("km/s", AxisKind::Velocity, 1.0), &["kms-1", "kms", "s-1km"]),
        (Self::M, &[]),
        (Self::new("cm", AxisKind::Wavelength, 10.0), &[]),
        (Self::new("mm", AxisKind::Wavelength, 1.0), &[]),
        (Self::new("um", AxisKind::Wavelength, 1e-3), &["micron", "microns"]),
        (Self::new("nm", AxisKind::Wavelength, 1e-6), &[]),
        (Self::new("Angstrom", AxisKind::Wavelength, 1e-7), &[]),
        (Self::new("cm-1", AxisKind::Wavenumber, 0.1 * C_KMS), &["1/cm"]),
    ];

    const fn new(name: &'static str, kind: AxisKind, scale: f64) -> Self {
        Self { name, kind, scale }
    }

    /// The unit in km/s for a velocity, in mm for a wavelength, and else in MHz.
    pub fn scale(self) -> f64 {
        self.scale
    }

    pub fn is_velocity(self) -> bool {
        self.kind == AxisKind::Velocity
    }

    /// The frequency at a value in this unit. A velocity has none without a rest frequency.
    pub fn freq_mhz(self, value: f64) -> Option<f64> {
        match self.kind {
            AxisKind::Frequency | AxisKind::Wavenumber => Some(value * self.scale),
            AxisKind::Wavelength => Some(C_KMS / (value * self.scale)),
            AxisKind::Velocity => None,
        }
    }
}

impl FromStr for AxisUnit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelling = squeezed(text);
        let is_it = |(unit, others): &&(Self, &[&str])| {
            unit.name.eq_ignore_ascii_case(&spelling) || others.contains(&spelling.as_str())
        };
        let unknown = || format!("\"{text}\" is not one of {}", Self::ALL.map(|(unit, _)| unit.name).join(", "));
        Self::ALL.iter().find(is_it).map(|known| known.0).ok_or_else(unknown)
    }
}

/// A unit of intensity, without its prefix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FluxKind {
    Kelvin,
    Jy,
    JyPerBeam,
    JyPerPixel,
    JyPerArcsec2,
    JyPerSr,
}

/// Each kind's name, and its spellings once squeezed.
const FLUX_KINDS: [(FluxKind, &str, &[&str]); 6] = [
    (FluxKind::Kelvin, "K", &["k", "kelvin"]),
    (FluxKind::Jy, "Jy", &["jy", "jansky"]),
    (FluxKind::JyPerBeam, "Jy/beam", &["jy/beam", "jybeam", "jy/bm", "jybm"]),
    (FluxKind::JyPerPixel, "Jy/pixel", &["jy/pixel", "jy/pix", "jy/px", "jypixel"]),
    (FluxKind::JyPerArcsec2, "Jy/arcsec2", &["jy/arcsec2", "jyarcsec2"]),
    (FluxKind::JyPerSr, "Jy/sr", &["jy/sr", "jysr", "jy/steradian"]),
];

/// A unit of intensity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FluxUnit {
    pub kind: FluxKind,
    /// The power of ten of its prefix.
    exponent: i32,
}

impl FluxUnit {
    pub const KELVIN: Self = Self { kind: FluxKind::Kelvin, exponent: 0 };
    pub const CHOICES: &'static str = "K, Jy, Jy/beam, Jy/pixel, Jy/arcsec2 or Jy/sr, which may start with m or u";

    /// The value of its prefix.
    pub fn scale(self) -> f64 {
        10f64.powi(self.exponent)
    }
}

impl FromStr for FluxUnit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // What follows in brackets names a temperature scale, as in `K (Ta*)`.
        let mut unit = squeezed(text.split('(').next().unwrap_or_default()).replace("per", "/").replace("micro", "u");
        if ["ta", "tmb", "tr", "tb"].contains(&unit.as_str()) {
            return Ok(Self::KELVIN);
        }
        // Powers may stand on either side, as in `beam-1 Jy` and `Jy sr-1`.
        for (power, name) in [
            ("beam-1", "beam"),
            ("bm-1", "beam"),
            ("pixel-1", "pixel"),
            ("pix-1", "pixel"),
            ("arcsec-2", "arcsec2"),
            ("sr-1", "sr"),
        ] {
            if unit.contains(power) {
                unit = format!("{}/{name}", unit.replace(power, ""));
            }
        }
        let with = |(prefix, exponent): (&str, i32)| {
            let rest = unit.strip_prefix(prefix)?;
            let kind = FLUX_KINDS.iter().find(|known| known.2.contains(&rest))?.0;
            // Letter case is free, since FITS headers shout. But MJy is the megajansky, which only MJy/sr can mean.
            match (prefix, kind) {
                ("m", FluxKind::JyPerSr) if !text.contains("mJy") => Some(Self { kind, exponent: 6 }),
                _ => (!text.contains("MJy")).then_some(Self { kind, exponent }),
            }
        };
        let unknown = || format!("\"{text}\" is not {}", Self::CHOICES);
        [("", 0), ("m", -3), ("u", -6)].into_iter().find_map(with).ok_or_else(unknown)
    }
}

/// Lower case, without the blanks and marks that spellings differ by.
fn squeezed(text: &str) -> String {
    let plain = text.replace(['µ', 'μ'], "u").replace('²', "2");
    plain.chars().filter(|&c| !" \t._*^{}".contains(c)).flat_map(char::to_lowercase).collect()
}

impl fmt::Display for AxisUnit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)
    }
}

impl fmt::Display for FluxUnit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let prefix = match self.exponent {
            6 => "M",
            -3 => "m",
            -6 => "u",
            _ => "",
        };
        write!(out, "{prefix}{}", FLUX_KINDS.iter().find(|known| known.0 == self.kind).map_or("", |known| known.1))
    }
}

macro_rules! stored_as_text {
    ($($unit:ty),*) => {$(
        impl TryFrom<String> for $unit {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$unit> for String {
            fn from(unit: $unit) -> Self {
                unit.to_string()
            }
        }
    )*};
}
stored_as_text!(AxisUnit, FluxUnit);
