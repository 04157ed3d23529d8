//! The units of a spectrum's two axes, as people and programs spell them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A unit of the spectral axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum AxisUnit {
    Hz,
    Khz,
    Mhz,
    Ghz,
    Thz,
    MPerS,
    KmPerS,
}

impl AxisUnit {
    /// The unit in MHz, or in km/s for a velocity.
    pub fn scale(self) -> f64 {
        match self {
            Self::Hz => 1e-6,
            Self::Khz | Self::MPerS => 1e-3,
            Self::Mhz | Self::KmPerS => 1.0,
            Self::Ghz => 1e3,
            Self::Thz => 1e6,
        }
    }

    pub fn is_velocity(self) -> bool {
        matches!(self, Self::MPerS | Self::KmPerS)
    }
}

impl FromStr for AxisUnit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match squeezed(text).as_str() {
            "hz" => Self::Hz,
            "khz" => Self::Khz,
            "mhz" => Self::Mhz,
            "ghz" => Self::Ghz,
            "thz" => Self::Thz,
            "m/s" | "ms-1" | "s-1m" => Self::MPerS,
            "km/s" | "kms-1" | "kms" | "s-1km" => Self::KmPerS,
            _ => return Err(format!("\"{text}\" is not one of Hz, kHz, MHz, GHz, THz, m/s and km/s")),
        })
    }
}

/// A unit of intensity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum FluxUnit {
    Kelvin,
    Millikelvin,
    JyPerBeam,
    MillijyPerBeam,
    Jy,
    Millijy,
}

impl FluxUnit {
    /// The unit in K, Jy/beam or Jy.
    pub fn scale(self) -> f64 {
        if matches!(self, Self::Millikelvin | Self::MillijyPerBeam | Self::Millijy) { 1e-3 } else { 1.0 }
    }
}

impl FromStr for FluxUnit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // What follows in brackets names a temperature scale, as in `K (Ta*)`.
        let unit = squeezed(text.split('(').next().unwrap_or_default());
        // Letter case is free, since FITS headers shout, but MJy is the megajansky.
        let unit = if text.contains("MJy") { String::new() } else { unit.replace("bm", "beam") };
        Ok(match unit.as_str() {
            "k" | "kelvin" | "ta" | "tmb" | "tr" | "tb" => Self::Kelvin,
            "mk" => Self::Millikelvin,
            "jy/beam" | "jybeam-1" | "beam-1jy" | "jybeam" | "jyperbeam" => Self::JyPerBeam,
            "mjy/beam" | "mjybeam-1" | "beam-1mjy" | "mjybeam" | "mjyperbeam" => Self::MillijyPerBeam,
            "jy" | "jansky" => Self::Jy,
            "mjy" => Self::Millijy,
            _ => return Err(format!("\"{text}\" is not one of K, mK, Jy/beam, mJy/beam, Jy and mJy")),
        })
    }
}

/// Lower case, without the blanks and marks that spellings differ by.
fn squeezed(text: &str) -> String {
    text.chars().filter(|&c| !" \t._*^{}".contains(c)).flat_map(char::to_lowercase).collect()
}

impl fmt::Display for AxisUnit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Hz => "Hz",
            Self::Khz => "kHz",
            Self::Mhz => "MHz",
            Self::Ghz => "GHz",
            Self::Thz => "THz",
            Self::MPerS => "m/s",
            Self::KmPerS => "km/s",
        })
    }
}

impl fmt::Display for FluxUnit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Kelvin => "K",
            Self::Millikelvin => "mK",
            Self::JyPerBeam => "Jy/beam",
            Self::MillijyPerBeam => "mJy/beam",
            Self::Jy => "Jy",
            Self::Millijy => "mJy",
        })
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
