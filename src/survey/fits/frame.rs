//! The velocity frame and the place on the sky that a FITS header describes.

use super::{Header, arcsec_per_unit};
use crate::survey::direction::Direction;
use crate::survey::{AtRest, Frame, Standard};

/// The standard that SDFITS's `VELDEF` names, as in `OPTI-HEL`.
fn tracked(header: &Header) -> Option<Standard> {
    Some(Standard::parse(header.text("VELDEF")?.split_once('-')?.1))
}

/// CLASS's offsets from the rest frequency, which move with the source.
pub(super) fn of_class(header: &Header) -> Frame {
    let keys = ["VELO-LSR", "VELO-HEL", "VELO-OBS", "VELO-EAR", "VLSR", "VELOCITY"];
    let (key, source_ms) = keys.iter().find_map(|&key| Some((key, header.number(key)?))).unwrap_or(("VLSR", 0.0));
    let standard = key.strip_prefix("VELO-").map(Standard::parse).or(tracked(header).filter(|_| key == "VELOCITY"));
    let standard = standard.filter(|&standard| standard != Standard::Unstated).unwrap_or(Standard::Lsr);
    Frame::new(AtRest::Source, source_ms * 1e-3, standard)
}

/// Any other axis, with the `CTYPE` `kind`.
pub(super) fn of_axis(kind: &str, header: &Header) -> Frame {
    // An ending such as F2W names an algorithm.
    let ending = kind.split_once('-').map(|(_, ending)| ending).filter(|ending| !ending.contains('2'));
    let by_aips = || match header.number("VELREF")? as i64 % 256 {
        1 => Some("LSR"),
        2 => Some("HEL"),
        3 => Some("OBS"),
        _ => None,
    };
    let standard = Standard::parse(header.text("SPECSYS").or(ending).or_else(by_aips).unwrap_or_default());
    // SDFITS gives the velocity of the frame that was tracked, as the telescope saw it.
    match (standard, tracked(header), header.number("VFRAME")) {
        (Standard::Telescope, Some(tracked), Some(frame_ms)) => {
            Frame::new(AtRest::Telescope, -frame_ms * 1e-3, tracked)
        }
        _ => Frame::of(standard),
    }
}

/// The middle of an image, or where a spectrum was taken.
pub(super) fn direction(header: &Header) -> Option<Direction> {
    // The reference value, and how far the middle is from it.
    let along = |start: &str| {
        let is_it = |n: &usize| header.text(&format!("CTYPE{n}")).is_some_and(|kind| kind.starts_with(start));
        let n = (1..=9).find(is_it)?;
        let number = |key: &str| header.number(&format!("{key}{n}"));
        let middle = number("NAXIS").filter(|&len| len > 1.0).zip(number("CRPIX"));
        let pixels = middle.map_or(0.0, |(len, reference)| 0.5 * (len + 1.0) - reference);
        Some(
            [number("CRVAL")?, pixels * header.step(n, n).unwrap_or(0.0)]
                .map(|x| x * arcsec_per_unit(header, n) / 3600.0),
        )
    };
    let pair = |lon: &str, lat: &str| match along(lon).zip(along(lat)) {
        Some(([lon, east], [lat, north])) => Some([lon + east / lat.to_radians().cos(), lat + north]),
        None => Some([header.number(lon)?, header.number(lat)?]),
    };
    let is_fk4 = ["RADESYS", "RADECSYS"].iter().any(|key| header.text(key).is_some_and(|name| name.starts_with("FK4")));
    let equinox = header.number("EQUINOX").or(header.number("EPOCH")).unwrap_or(if is_fk4 { 1950.0 } else { 2000.0 });
    let equatorial = |[ra, dec]: [f64; 2]| Direction::equatorial(ra, dec, equinox);
    // Writers that know no position put zeros.
    let known = |lon, lat| pair(lon, lat).filter(|&degrees| degrees != [0.0; 2]);
    (known("RA", "DEC").map(equatorial))
        .or_else(|| pair("GLON", "GLAT").map(|[lon, lat]| Direction::galactic(lon, lat)))
        .or_else(|| known("OBSRA", "OBSDEC").map(equatorial))
}
