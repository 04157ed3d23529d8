//! From a file's own units to MHz and K.

use super::direction::Direction;
use super::grid::Grid;
use super::trace::{Stated, Unit, median};
use super::{Beam, Frame, Standard, Window, clean};
use crate::physics::C_KMS;
use crate::settings::{AxisUnit, Doppler, FluxKind, FluxUnit, RestFrame, Spectrum};
use anyhow::{Result, anyhow, bail, ensure};
use std::f64::consts::{LN_2, PI};
use std::ops::RangeInclusive;

/// The brightness in K of 1 Jy in a 1″ beam at 1 GHz.
const K_PER_JY: f64 = 1.22212e6;
/// A Gaussian beam's solid angle over the product of its axes.
const BEAM_AREA: f64 = PI / (4.0 * LN_2);
const ARCSEC2_PER_SR: f64 = (648_000.0 / PI) * (648_000.0 / PI);
/// A beam that a header gives is no wider than that of a dish of this size.
const SMALLEST_DISH: Beam = Beam::Dish { diameter_m: 0.3 };
/// Numbers in this range cannot be a radio frequency in GHz or in Hz, nor a velocity.
const PLAINLY_MHZ: RangeInclusive<f64> = 5e3..=5e6;
const RADIO_MHZ: RangeInclusive<f64> = 10.0..=3e7;

#[derive(Debug)]
pub(super) struct Conversion {
    pub freq_mhz: Vec<f64>,
    /// For each channel, the K in one of the file's units.
    pub gain: Vec<f32>,
    pub unit: FluxUnit,
    /// What dilutes a compact source: wider than the telescope's beam for the spectrum of a region.
    pub beam: Beam,
    /// What the file's own frequencies were multiplied by.
    shift: f64,
}

impl Conversion {
    /// Fails with everything that is missing, so that one edit is enough.
    pub fn new(axis: &[f64], stated: &Stated, options: &Spectrum, notes: &mut Vec<String>) -> Result<Self> {
        let freq_mhz = frequencies(axis, stated, options, notes);
        let unit = flux_unit(stated, options, notes);
        let region = unit.as_ref().map_or(Ok(None), |&unit| region_arcsec(unit, options));
        let area = unit.as_ref().map_or(Ok(None), |&unit| area_arcsec2(unit, stated, options));
        let beam = match (options.beam().or(stated.beam), &region) {
            (Some(beam), _) => checked(beam),
            (None, Ok(Some(arcsec))) => Ok(round(*arcsec)),
            // A flux needs its region, and no beam besides.
            (None, Err(_)) => Ok(round(1.0)),
            (None, Ok(None)) => Err(anyhow!(
                "it gives no beam: {} for a single dish, or beam_arcsec = [MAJOR, MINOR] (--beam-arcsec MAJOR,MINOR)",
                remedy("dish_m", "DIAMETER")
            )),
        };
        let faults = [
            freq_mhz.as_ref().err(),
            unit.as_ref().err(),
            region.as_ref().err(),
            area.as_ref().err(),
            beam.as_ref().err(),
        ];
        let faults: Vec<_> = faults.iter().flatten().map(|fault| fault.to_string()).collect();
        ensure!(faults.is_empty(), "{}", faults.join("; and\n  "));
        let (freq_mhz, unit, region_arcsec, beam) = (freq_mhz?, unit?, region?, beam?);
        let (area_arcsec2, middle_mhz) = (area?, freq_mhz[freq_mhz.len() / 2]);
        ensure!(
            options.beam().is_some()
                || stated.beam.is_none_or(|own| own.arcsec(middle_mhz) < SMALLEST_DISH.arcsec(middle_mhz)),
            "its {beam} is too wide for any telescope: BMAJ and BMIN are in degrees. Correct them, or set beam_arcsec"
        );

        let own_beams = if options.beam().is_some() { &[][..] } else { &stated.channel_beams_arcsec2 };
        let scale = unit.scale() / options.beam_efficiency.unwrap_or(1.0);
        let gain = freq_mhz.iter().enumerate().map(|(channel, &mhz)| {
            let arcsec2 = match area_arcsec2 {
                _ if unit.kind == FluxKind::Kelvin => return scale as f32,
                Some(area_arcsec2) => area_arcsec2 / BEAM_AREA,
                _ => own_beams.get(channel).copied().unwrap_or_else(|| beam.arcsec(mhz).powi(2)),
            };
            (scale * K_PER_JY / ((mhz * 1e-3).powi(2) * arcsec2)) as f32
        });
        let gain = gain.collect();
        if unit != FluxUnit::KELVIN {
            notes.push(format!("{unit} was converted to K"));
        }
        let beam_arcsec = beam.arcsec(middle_mhz);
        let wider_arcsec = region_arcsec.or(stated.radius_arcsec.map(|radius| circle_beam_arcsec(beam_arcsec, radius)));
        let wider_arcsec = wider_arcsec.filter(|&arcsec| arcsec > 1.01 * beam_arcsec);
        notes.extend(wider_arcsec.map(|arcsec| format!("the region dilutes a source as a {arcsec:.3}\" beam would")));
        Ok(Self { freq_mhz, gain, unit, beam: wider_arcsec.map_or(beam, round), shift: 1.0 })
    }

    /// Moves the axis from the file's frame to the survey's.
    pub fn align(&mut self, own: Frame, survey: Frame, notes: &mut Vec<String>) -> Result<()> {
        self.shift = own.ratio_to(survey, notes)?;
        self.freq_mhz.iter_mut().for_each(|mhz| *mhz *= self.shift);
        Ok(())
    }

    /// The file's values on one of its even axes, in K and with the user's masks.
    pub fn window(&self, name: &str, grid: &Grid, values: &[f32], stated: &Stated, options: &Spectrum) -> Window {
        // A file states its noise and continuum on the scale of its intensities.
        let main_beam = |temp_k: f64| temp_k / options.beam_efficiency.unwrap_or(1.0);
        let mut window = Window {
            name: name.into(),
            first_mhz: grid.first_mhz,
            step_mhz: grid.step_mhz,
            temp_k: grid.apply(|channel| values[channel] * self.gain[channel]),
            beam: self.beam,
            noise_k: options.noise_k.or(stated.noise_k.map(main_beam)),
            continuum_k: options.continuum_k.or(stated.continuum_k.map(main_beam)).unwrap_or(0.0),
        };
        clean::mask(&mut window, options, self.shift);
        window
    }
}

impl Spectrum {
    /// The frame of an axis, from what the file says about it and about the source's position, and from the settings.
    pub(super) fn frame(&self, own: Frame, position: Option<Direction>) -> Frame {
        let given = self.frame.map(|frame| match frame {
            RestFrame::Lsr => Standard::Lsr,
            RestFrame::Barycentric | RestFrame::Heliocentric => Standard::Barycentre,
            RestFrame::Topocentric => Standard::Telescope,
        });
        let given_position = self.position_deg.map(|[ra_deg, dec_deg]| Direction::j2000(ra_deg, dec_deg));
        given.map_or(own, |standard| own.restated(standard)).towards(given_position.or(position))
    }

    pub(super) fn beam(&self) -> Option<Beam> {
        Beam::from_settings(self.dish_m, &self.beam_arcsec)
    }
}

/// How to give a setting, in the file and as a flag.
pub(super) fn remedy(key: &str, value: &str) -> String {
    let is_quoted = value.starts_with('"') && value.contains(' ');
    let flag = if is_quoted { value.into() } else { value.replace(['"', '[', ']', ' '], "") };
    format!("set {key} = {value} (--{} {})", key.replace('_', "-"), flag)
}

/// For a flux in Jy, the width of the beam with the solid angle that it was summed over.
fn region_arcsec(unit: FluxUnit, options: &Spectrum) -> Result<Option<f64>> {
    if unit.kind != FluxKind::Jy {
        return Ok(None);
    }
    let Some(area_arcsec2) = options.solid_angle_arcsec2 else {
        bail!(
            "a flux in Jy becomes a temperature only with the solid angle that it was summed over: {}; or, for the \
             flux in one beam, {}",
            remedy("solid_angle_arcsec2", "NUMBER"),
            remedy("unit", &format!("\"{unit}/beam\""))
        );
    };
    Ok(Some((area_arcsec2 / BEAM_AREA).sqrt()))
}

/// The solid angle that one of the file's values is the flux in, unless that is the beam's.
fn area_arcsec2(unit: FluxUnit, stated: &Stated, options: &Spectrum) -> Result<Option<f64>> {
    let fix = || remedy("solid_angle_arcsec2", "NUMBER");
    let no_pixel = || anyhow!("{unit} becomes a temperature only with the area of a pixel: {}", fix());
    Ok(match unit.kind {
        FluxKind::Kelvin | FluxKind::JyPerBeam => None,
        FluxKind::Jy => options.solid_angle_arcsec2,
        FluxKind::JyPerPixel => Some(options.solid_angle_arcsec2.or(stated.pixel_arcsec2).ok_or_else(no_pixel)?),
        FluxKind::JyPerArcsec2 => Some(1.0),
        FluxKind::JyPerSr => Some(ARCSEC2_PER_SR),
    })
}

fn round(arcsec: f64) -> Beam {
    Beam::Gaussian { major_arcsec: arcsec, minor_arcsec: arcsec }
}

fn checked(beam: Beam) -> Result<Beam> {
    let is_sane = match beam {
        Beam::Dish { diameter_m } => (0.1..=1e7).contains(&diameter_m),
        Beam::Gaussian { major_arcsec, minor_arcsec } => {
            [major_arcsec, minor_arcsec].iter().all(|arcsec| (1e-5..=1e6).contains(arcsec))
        }
    };
    ensure!(is_sane, "its beam ({beam}) cannot be right: set dish_m or beam_arcsec");
    Ok(beam)
}

/// The beam in which a point source is as bright as its mean over a circle of the map.
fn circle_beam_arcsec(beam_arcsec: f64, radius_arcsec: f64) -> f64 {
    let x = 4.0 * LN_2 * (radius_arcsec / beam_arcsec).powi(2);
    if x > 1e-9 { beam_arcsec * (x / -(-x).exp_m1()).sqrt() } else { beam_arcsec }
}

/// The observed frequency over the rest frequency.
pub(super) fn doppler_ratio(doppler: Doppler, velocity_kms: f64) -> f64 {
    let beta = velocity_kms / C_KMS;
    match doppler {
        Doppler::Radio => 1.0 - beta,
        Doppler::Optical => 1.0 / (1.0 + beta),
        Doppler::Relativistic => ((1.0 - beta) / (1.0 + beta)).sqrt(),
    }
}

fn extent(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &x| (low.min(x), high.max(x)))
}

fn frequencies(axis: &[f64], stated: &Stated, options: &Spectrum, notes: &mut Vec<String>) -> Result<Vec<f64>> {
    ensure!(axis.iter().all(|x| x.is_finite()), "its spectral axis holds a value that is not a number");
    ensure!(!axis.is_empty(), "it has no channels");
    let unit = match (options.axis_unit, stated.axis_unit) {
        (Some(given), Some(own)) if given != own => {
            notes.push(format!("the axis was read in {given}, as set, though the file says {own}"));
            given
        }
        (Some(unit), _) | (_, Some(unit)) => unit,
        _ => bare_axis_unit(axis, stated.is_velocity, notes)?,
    };
    let mut freq_mhz: Vec<f64> = axis.iter().map(|&x| unit.freq_mhz(x).unwrap_or(x * unit.scale())).collect();
    if unit.is_velocity() {
        let Some(rest_mhz) = options.rest_mhz.or(stated.rest_mhz) else {
            bail!("its axis is a velocity, and it gives no rest frequency: {}", remedy("rest_mhz", "FREQUENCY"));
        };
        let doppler = options.doppler.or(stated.doppler).unwrap_or_else(|| {
            notes.push("velocities were taken to follow the radio definition (see doppler)".into());
            Doppler::Radio
        });
        freq_mhz.iter_mut().for_each(|x| *x = rest_mhz * doppler_ratio(doppler, *x));
    }
    let (low, high) = extent(&freq_mhz);
    ensure!(
        freq_mhz.iter().all(|mhz| RADIO_MHZ.contains(mhz)),
        "read in {unit}, its axis runs from {low:.6e} to {high:.6e} MHz, outside 10 MHz to 30 THz: check axis_unit{}",
        if unit.is_velocity() { " and rest_mhz" } else { "" }
    );
    Ok(freq_mhz)
}

fn bare_axis_unit(axis: &[f64], is_velocity: bool, notes: &mut Vec<String>) -> Result<AxisUnit> {
    let (low, high) = extent(axis);
    if !is_velocity && PLAINLY_MHZ.contains(&low) && PLAINLY_MHZ.contains(&high) {
        notes.push("the axis has no stated unit, and was read in MHz".into());
        return Ok(AxisUnit::MHZ);
    }
    let middle = median(axis.iter().copied());
    let (look, unit, rest) = match middle {
        _ if is_velocity || low <= 0.0 => ("velocities", "km/s", " and rest_mhz"),
        ..5e3 => ("GHz", "GHz", ""),
        5e6.. => ("Hz", "Hz", ""),
        _ => ("MHz with a stray row", "MHz", ""),
    };
    bail!(
        "its axis has no stated unit, and the numbers ({low} to {high}) look like {look}: {}{rest}, or the right unit",
        remedy("axis_unit", &format!("\"{unit}\""))
    )
}

fn flux_unit(stated: &Stated, options: &Spectrum, notes: &mut Vec<String>) -> Result<FluxUnit> {
    let fix = remedy("unit", "\"UNIT\"");
    match (options.unit, &stated.unit) {
        (Some(given), Unit::Spelled(own)) if own.parse().is_ok_and(|own: FluxUnit| own != given) => {
            notes.push(format!("intensities were read in {given}, as set, though the file says {own}"));
            Ok(given)
        }
        (Some(given), _) => Ok(given),
        (_, Unit::Spelled(own)) => own.parse().map_err(|fault| anyhow!("its unit {fault}: convert it, or {fix}")),
        (_, Unit::Unclear(why)) => bail!("{why}: {fix}, with {}", FluxUnit::CHOICES),
        (_, Unit::Bare) => {
            notes.push("intensities have no stated unit, and were read in K".into());
            Ok(FluxUnit::KELVIN)
        }
    }
}
