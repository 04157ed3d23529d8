//! The spectral axis, the beam and the unit that a FITS header describes.

use super::{Header, frame, telescope};
use crate::physics::C_KMS;
use crate::settings::{AxisUnit, Doppler, Spectrum};
use crate::survey::convert::{doppler_ratio, remedy};
use crate::survey::trace::{ANTENNA_SCALE, Stated, Unit, ensure_channels, unapplied_velocity};
use crate::survey::{AtRest, Beam};
use anyhow::{Context, Result, anyhow, ensure};

pub fn is_spectral(kind: &str) -> bool {
    ["FREQ", "VRAD", "VOPT", "VELO", "FELO", "VLSR", "WAVE", "AWAV", "WAVN"]
        .iter()
        .any(|start| kind.to_uppercase().starts_with(start))
}

/// The values along axis `n` (from 1), and all that the header says about them and about the intensities.
pub(super) fn describe(header: &Header, n: usize, len: usize, options: &Spectrum) -> Result<(Vec<f64>, Stated)> {
    ensure_channels(len)?;
    let kind = header.text(&format!("CTYPE{n}")).unwrap_or_default().to_uppercase();
    ensure!(!kind.ends_with("-LOG") && !kind.ends_with("-TAB"), "its axis is {kind}: regrid it to a linear one");
    ensure!(!kind.starts_with("AWAV"), "its axis is the wavelength in air: write it in frequency, or in vacuum");
    let needed = |key: String, value: Option<f64>| value.with_context(|| format!("its header has no {key}"));
    let mut origin = needed(format!("CRVAL{n}"), header.number(&format!("CRVAL{n}")))?;
    let step = needed(format!("CDELT{n} other than zero"), header.step(n, n).filter(|&step| step != 0.0))?;
    let reference = header.number(&format!("CRPIX{n}")).unwrap_or(0.0);

    let mut stated = Stated { unit: Unit::Unclear("it has no BUNIT".into()), ..Stated::default() };
    let rest_hz = rest_mhz(header).map(|mhz| mhz * 1e6);
    stated.is_velocity = is_spectral(&kind) && kind.starts_with(['V', 'F']) && !kind.starts_with("FREQ");
    stated.axis_unit = match header.text(&format!("CUNIT{n}")).map(str::parse) {
        Some(Err(fault)) if options.axis_unit.is_none() => {
            return Err(anyhow!("CUNIT{n} {fault}: {}", remedy("axis_unit", "\"UNIT\"")));
        }
        Some(unit) => unit.ok(),
        // The standard's defaults, but no spectrometer has channels of under 2 m/s: that is km/s, left unsaid.
        None if stated.is_velocity => (step.abs() >= 2.0).then_some(AxisUnit::M_PER_S),
        None if kind.starts_with("WAVE") => Some(AxisUnit::M),
        None => kind.starts_with("FREQ").then_some(AxisUnit::HZ),
    };
    stated.doppler = stated.is_velocity.then(|| doppler(&kind, header));
    let is_class = header.text("ORIGIN").is_some_and(|origin| origin.to_uppercase().starts_with("CLASS"));
    let is_offset = |rest_hz: &f64| kind.starts_with("FREQ") && (origin == 0.0 || is_class && origin < 0.5 * rest_hz);
    if let Some(rest_hz) = rest_hz.filter(is_offset) {
        origin += rest_hz * 1e-6 / stated.axis_unit.map_or(1e-6, AxisUnit::scale);
        stated.frame = frame::of_class(header);
    } else {
        stated.frame = frame::of_axis(&kind, header);
    }
    stated.frame = options.frame(stated.frame, frame::direction(header));
    add_context(header, options, &mut stated);
    let offsets = (1..=len).map(|pixel| (pixel as f64 - reference) * step);
    let mut axis: Vec<f64> = offsets.map(|offset| origin + offset).collect();
    let is_even_in_frequency = kind.starts_with("FELO") || (stated.is_velocity && kind.contains("-F2"));
    if let (true, Some(unit), Some(doppler)) =
        (is_even_in_frequency && options.doppler.is_none(), options.axis_unit.or(stated.axis_unit), stated.doppler)
    {
        // The header gives the slope at the reference pixel only. Radio velocities keep that slope throughout.
        let radio = |kms: f64| C_KMS * (1.0 - doppler_ratio(doppler, kms));
        let centre_kms = origin * unit.scale();
        let slope = 0.5 * (radio(centre_kms + 1.0) - radio(centre_kms - 1.0));
        axis.iter_mut().for_each(|value| *value = radio(centre_kms) / unit.scale() + (*value - origin) * slope);
        stated.doppler = Some(Doppler::Radio);
    }
    if kind.starts_with("WAVE-F2W") {
        axis.iter_mut().for_each(|value| *value = origin / (2.0 - *value / origin));
    }
    Ok((axis, stated))
}

fn rest_mhz(header: &Header) -> Option<f64> {
    let positive = |key: &str| header.number(key).filter(|&value| value > 0.0);
    let by_wavelength = || AxisUnit::M.freq_mhz(positive("RESTWAV")?);
    positive("RESTFRQ").or(positive("RESTFREQ")).map(|hz| hz * 1e-6).or_else(by_wavelength)
}

/// Adds what does not depend on how the axis is stored.
pub(super) fn add_context(header: &Header, options: &Spectrum, stated: &mut Stated) {
    stated.rest_mhz = rest_mhz(header);
    if stated.frame.at_rest == AtRest::Standard && !stated.is_velocity {
        stated.notes.extend(["VLSR", "VELOCLSR"].iter().find_map(|key| unapplied_velocity(key, header.number(key)?)));
    }
    if let (Some(unit), Unit::Bare | Unit::Unclear(_)) = (header.text("BUNIT"), &stated.unit) {
        stated.unit = Unit::Spelled(unit.into());
    }
    if options.beam_efficiency.is_none() && is_antenna_temperature(header) {
        stated.notes.push(ANTENNA_SCALE.into());
    }
    stated.beam = beam(header, options, &mut stated.notes);
}

fn doppler(kind: &str, header: &Header) -> Doppler {
    let is_aips =
        ["VELO-LSR", "VELO-HEL", "VELO-OBS"].contains(&kind) || (kind == "VELO" && header.text("VELREF").is_some());
    let writer = header.text("ORIGIN").unwrap_or_default().to_uppercase();
    let writes_radio = ["CLASS", "GILDAS", "MIRIAD"].iter().any(|name| writer.contains(name));
    match (kind.get(..4), header.text("VELDEF").and_then(|name| name.get(..4))) {
        (Some("VOPT" | "FELO"), _) | (Some("VELO"), Some("OPTI")) => Doppler::Optical,
        (Some("VELO"), Some("RADI")) => Doppler::Radio,
        (Some("VELO"), Some("RELA")) => Doppler::Relativistic,
        _ if writes_radio && header.text("VELREF").is_none() => Doppler::Radio,
        // AIPS adds 256 to VELREF for the radio definition.
        _ if is_aips && header.number("VELREF").unwrap_or(0.0) < 256.0 => Doppler::Optical,
        _ if !is_aips && (kind == "VELO" || kind.starts_with("VELO-F2")) => Doppler::Relativistic,
        _ => Doppler::Radio,
    }
}

fn is_antenna_temperature(header: &Header) -> bool {
    let scale = format!("{} {}", header.text("BUNIT").unwrap_or_default(), header.text("TEMPSCAL").unwrap_or_default());
    // CLASS marks the antenna scale by a beam efficiency equal to the forward one.
    let efficiency = header.number("BEAMEFF");
    scale.to_lowercase().replace('_', "").contains("ta")
        || (efficiency.is_some() && efficiency == header.number("FORWEFF"))
}

fn beam(header: &Header, options: &Spectrum, notes: &mut Vec<String>) -> Option<Beam> {
    // AIPS keeps the beam in its history.
    let from_history = |key: &str| {
        let card = header.cards().filter(|card| card.starts_with("HISTORY") && card.contains("CLEAN BMAJ=")).last()?;
        card.split_once(&format!("{key}="))?.1.split_whitespace().next()?.parse().ok()
    };
    let arcsec =
        |key: &str| header.number(key).or_else(|| from_history(key)).filter(|&deg| deg > 0.0).map(|deg| deg * 3600.0);
    if let Some(major_arcsec) = arcsec("BMAJ") {
        return Some(Beam::Gaussian { major_arcsec, minor_arcsec: arcsec("BMIN").unwrap_or(major_arcsec) });
    }
    let name = header.text("TELESCOP")?;
    let diameter_m = telescope::diameter_m(name)?;
    if options.beam().is_none() {
        notes.push(format!("the beam is that of a {diameter_m} m dish, from TELESCOP = {name}"));
    }
    Some(Beam::Dish { diameter_m })
}
