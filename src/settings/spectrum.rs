//! One input file and how to read it: a `[[spectrum]]` table, or the same keys as flags.

use super::file::one_or_many;
use super::{AxisUnit, FluxUnit};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// What is left out is taken from the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Spectrum {
    #[arg(skip)]
    pub file: PathBuf,
    /// The diameter of a single dish
    #[arg(long, value_name = "M", help_heading = HEADING)]
    pub dish_m: Option<f64>,
    /// The beam's full width at half power: one number, or MAJOR,MINOR
    #[arg(long, value_name = "ARCSEC", value_delimiter = ',', help_heading = HEADING)]
    #[serde(deserialize_with = "one_or_many")]
    pub beam_arcsec: Vec<f64>,
    /// The unit of the spectral axis: Hz to THz, m/s, km/s, a wavelength such as mm or um, or cm-1
    #[arg(long, value_name = "UNIT", help_heading = HEADING)]
    pub axis_unit: Option<AxisUnit>,
    /// The unit of intensity: K, Jy, Jy/beam, Jy/pixel, Jy/arcsec2 or Jy/sr, which may start with m or u
    #[arg(long, value_name = "UNIT", help_heading = HEADING)]
    pub unit: Option<FluxUnit>,
    /// The frequency at zero velocity, for a velocity axis
    #[arg(long, value_name = "MHZ", help_heading = HEADING)]
    pub rest_mhz: Option<f64>,
    /// The definition of a velocity axis
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    pub doppler: Option<Doppler>,
    /// The velocity frame of the axis [default: what the file says, or else lsr]
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    pub frame: Option<RestFrame>,
    /// The source's J2000 position, which converts a barycentric or heliocentric axis to the LSR
    #[arg(long, value_name = "RA,DEC", value_parser = pair::<f64>, help_heading = HEADING)]
    pub position_deg: Option<[f64; 2]>,
    /// The solid angle that a flux in Jy was summed over, or that of a pixel for Jy/pixel
    #[arg(long, value_name = "ARCSEC2", help_heading = HEADING)]
    pub solid_angle_arcsec2: Option<f64>,
    /// The number of pixels that a region's sum was taken over
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub region_pixels: Option<std::num::NonZeroU32>,
    /// Intensities are divided by this, to go from antenna to main-beam temperature
    #[arg(long, value_name = "ETA", help_heading = HEADING)]
    pub beam_efficiency: Option<f64>,
    /// The rms of one input channel [default: measured]
    #[arg(long, value_name = "K", help_heading = HEADING)]
    pub noise_k: Option<f64>,
    /// The continuum that was subtracted
    #[arg(long, value_name = "K", help_heading = HEADING)]
    pub continuum_k: Option<f64>,
    /// Whether the data still holds its continuum [default: found from the data]
    #[arg(long, value_name = "BOOL", help_heading = HEADING)]
    pub subtract_continuum: Option<bool>,
    /// An image of the continuum that was subtracted from a cube
    #[arg(long, value_name = "FITS", help_heading = HEADING)]
    pub continuum_file: Option<PathBuf>,
    /// Channels to blank, on the input's frequency axis; may be repeated
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair::<f64>, help_heading = HEADING)]
    #[serde(deserialize_with = "one_or_many")]
    pub mask_mhz: Vec<[f64; 2]>,
    /// Channels to drop at each end [default: those that are plainly bad]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub trim_channels: Option<usize>,
    /// Whether to look for spikes, standing waves and steps, and take them out [default: true]
    #[arg(long, value_name = "BOOL", help_heading = HEADING)]
    pub repair: Option<bool>,
    /// The columns of a text file or a FITS table that hold the axis and the intensity, from 1
    #[arg(long, value_name = "X,Y", value_parser = pair::<usize>, help_heading = HEADING)]
    pub columns: Option<[usize; 2]>,
    /// The spectra of an SDFITS table or a CLASS file to use, from 1; those on one axis are averaged [default: all]
    #[arg(long, value_name = "N,..", value_delimiter = ',', help_heading = HEADING)]
    #[serde(deserialize_with = "one_or_many")]
    pub rows: Vec<usize>,
    /// Of a file's spectra, use those with all these names: a source, line, telescope, extension or dataset; * is any text
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', help_heading = HEADING)]
    #[serde(deserialize_with = "one_or_many")]
    pub select: Vec<String>,
    /// The pixel of a cube, from 0
    #[arg(long, value_name = "X,Y", value_parser = pair::<usize>, help_heading = HEADING)]
    pub pixel: Option<[usize; 2]>,
    /// Average a cube over a circle around the pixel
    #[arg(long, value_name = "ARCSEC", help_heading = HEADING)]
    pub radius_arcsec: Option<f64>,
}

const HEADING: &str = "How to read the spectra";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Doppler {
    Radio,
    Optical,
    Relativistic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RestFrame {
    Lsr,
    Barycentric,
    Heliocentric,
    Topocentric,
}

impl Spectrum {
    pub fn of(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    /// This spectrum, with whatever `flags` sets laid on top.
    pub fn overridden_by(self, flags: &Self) -> Self {
        let flags = flags.clone();
        let has_beam = flags.dish_m.is_some() || !flags.beam_arcsec.is_empty();
        let has_continuum = flags.continuum_k.is_some() || flags.continuum_file.is_some();
        Self {
            file: self.file,
            dish_m: if has_beam { flags.dish_m } else { self.dish_m },
            beam_arcsec: if has_beam { flags.beam_arcsec } else { self.beam_arcsec },
            axis_unit: flags.axis_unit.or(self.axis_unit),
            unit: flags.unit.or(self.unit),
            rest_mhz: flags.rest_mhz.or(self.rest_mhz),
            doppler: flags.doppler.or(self.doppler),
            frame: flags.frame.or(self.frame),
            region_pixels: flags.region_pixels.or(self.region_pixels),
            position_deg: flags.position_deg.or(self.position_deg),
            solid_angle_arcsec2: flags.solid_angle_arcsec2.or(self.solid_angle_arcsec2),
            beam_efficiency: flags.beam_efficiency.or(self.beam_efficiency),
            noise_k: flags.noise_k.or(self.noise_k),
            continuum_k: if has_continuum { flags.continuum_k } else { self.continuum_k },
            subtract_continuum: flags.subtract_continuum.or(self.subtract_continuum),
            continuum_file: if has_continuum { flags.continuum_file } else { self.continuum_file },
            mask_mhz: [self.mask_mhz, flags.mask_mhz].concat(),
            trim_channels: flags.trim_channels.or(self.trim_channels),
            repair: flags.repair.or(self.repair),
            columns: flags.columns.or(self.columns),
            rows: if flags.rows.is_empty() { self.rows } else { flags.rows },
            select: if flags.select.is_empty() { self.select } else { flags.select },
            pixel: flags.pixel.or(self.pixel),
            radius_arcsec: flags.radius_arcsec.or(self.radius_arcsec),
        }
    }
}

fn pair<T: std::str::FromStr>(text: &str) -> Result<[T; 2], &'static str> {
    let numbers = text.split_once(',').and_then(|(a, b)| Some([a.trim().parse().ok()?, b.trim().parse().ok()?]));
    numbers.ok_or("give two numbers with a comma between them")
}
