//! What CARTA, CASA, CASSIS and GBTIDL say above their numbers, besides the names of the columns.

use crate::settings::Spectrum;
use crate::survey::Beam;
use crate::survey::convert::remedy;
use crate::survey::direction::Direction;
use crate::survey::trace::{ANTENNA_SCALE, Stated, unapplied_velocity};
use anyhow::{Result, bail};
use regex::Regex;
use std::sync::LazyLock;

const GBT_M: f64 = 100.0;

/// GBTIDL's three lines are the scan; the velocity's definition and the intensity's unit; and `km/s-HEL  XX`.
fn gbtidl<'a>(preamble: &[&'a str]) -> Option<[Vec<&'a str>; 2]> {
    let [.., scan, units, names] = preamble else { return None };
    scan.trim_start().starts_with("Scan:").then(|| [units, names].map(|line| line.split_whitespace().collect()))
}

/// The labels of GBTIDL's columns, in the words of other headers.
pub fn gbtidl_labels(preamble: &[&str]) -> Option<Vec<String>> {
    let [units, names] = gbtidl(preamble)?;
    let (axis, polarisations) = names.split_first()?;
    let (definition, units) = units.split_at(units.len().saturating_sub(polarisations.len()));
    let axis = format!("{} {}", axis.replace('-', " "), definition.concat().replace("TRUE", "relativistic"));
    let intensities = units
        .iter()
        .zip(polarisations)
        .map(|(unit, name)| format!("intensity Stokes {name} [{}]", if unit.starts_with('T') { "K" } else { unit }));
    Some([axis].into_iter().chain(intensities).collect())
}

/// The first match in the header, as the texts of its groups.
fn find<'a, const N: usize>(preamble: &[&'a str], pattern: &Regex) -> Option<[&'a str; N]> {
    preamble.iter().find_map(|line| Some(pattern.captures(line)?.extract().1))
}

/// Compiles a pattern when it is first needed.
macro_rules! pattern {
    ($text:literal) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("the pattern is valid"));
        &*PATTERN
    }};
}

/// Adds what a header states, and gives the factor that turns its intensities into a mean.
pub fn read(preamble: &[&str], is_sum: bool, options: &Spectrum, stated: &mut Stated) -> Result<f32> {
    let after = |key: &str| preamble.iter().find_map(|line| Some(line.split_once(key)?.1));
    if let Some([units, _]) = gbtidl(preamble) {
        stated.beam = Some(Beam::Dish { diameter_m: GBT_M });
        stated.notes.extend(options.beam().is_none().then(|| format!("the beam is that of the GBT, a {GBT_M} m dish")));
        let is_antenna_scale = options.beam_efficiency.is_none() && units.iter().any(|unit| unit.starts_with("Ta"));
        stated.notes.extend(is_antenna_scale.then(|| ANTENNA_SCALE.into()));
    }
    stated.notes.extend(after("// vlsr :").and_then(|kms| unapplied_velocity("vlsr", kms.trim().parse().ok()?)));
    let word = |text: &str| text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_owned();
    if let Some(stokes) = after("-Coordinate_").map(word).filter(|name| name.starts_with(['Q', 'U', 'V', 'P'])) {
        bail!("it is a profile of Stokes {stokes}, and lines are fitted in total intensity: export Stokes I");
    }
    let is_carta = after("(wcs:").is_some();
    stated.frame = options.frame(stated.frame, is_carta.then(|| carta_centre(preamble)).flatten());

    // The CASA viewer writes `yLabel: [K] Mean`.
    let by_casa = || after("yLabel: [")?.split_once(']').map(|(_, name)| word(name.trim()));
    let statistic = after("-Statistic_").map(word).or_else(by_casa).unwrap_or_default();
    let is_point = after("Point[[").or(after("point[[")).is_some();
    let factor = match statistic.to_lowercase().as_str() {
        "flux" | "fluxdensity" => return Ok(1.0),
        "sum" | "median" if is_point => 1.0,
        name if name == "sum" || is_sum => match options.region_pixels {
            Some(pixels) => {
                stated.notes.push(format!("the sum over {pixels} pixels was turned into their mean"));
                1.0 / pixels.get() as f32
            }
            None => bail!(
                "it is the sum over a region, and does not say of how many pixels: export the mean, or {}",
                remedy("region_pixels", "NUMBER")
            ),
        },
        "median" | "rms" | "rmse" | "stddev" | "sigma" | "min" | "max" | "extrema" | "sumsq" | "numpixels" => {
            bail!("it holds the statistic \"{statistic}\" of a region, not its mean: export the mean")
        }
        _ => 1.0,
    };
    stated.radius_arcsec = is_carta.then(|| carta_radius_arcsec(preamble)).flatten();
    Ok(factor)
}

/// From a region as `ellipse(wcs:ICRS)[[5:35:00.0, -5:20:00.0], ...`.
fn carta_centre(preamble: &[&str]) -> Option<Direction> {
    let [system, lon, lat] = find(preamble, pattern!(r"\(wcs:([A-Z0-9]+)\) *\[+([-+0-9:.]+)[a-z]*, *([-+0-9:.]+)"))?;
    let degrees = |text: &str| {
        let parts = text.trim_start_matches('-').split(':').zip([1.0, 60.0, 3600.0]);
        let size: f64 = parts.map(|(part, per)| part.parse::<f64>().ok().map(|n| n / per)).sum::<Option<_>>()?;
        Some(if text.starts_with('-') { -size } else { size })
    };
    let (per_unit, lon, lat) = (if lon.contains(':') { 15.0 } else { 1.0 }, degrees(lon)?, degrees(lat)?);
    match system {
        "GALACTIC" => Some(Direction::galactic(lon, lat)),
        "ICRS" | "FK5" => Some(Direction::j2000(lon * per_unit, lat)),
        "FK4" => Some(Direction::equatorial(lon * per_unit, lat, 1950.0)),
        _ => None,
    }
}

/// Of the circle with the region's area. An ellipse is given by its half axes, and a box by its sides.
/// A spreadsheet doubles the marks for arcseconds.
fn carta_radius_arcsec(preamble: &[&str]) -> Option<f64> {
    let [shape, a, b] = find(preamble, pattern!(r#"(ellipse|rotbox)\(wcs:.*\[([0-9.]+)"+, *([0-9.]+)"+\]"#))?;
    let product = a.parse::<f64>().ok()? * b.parse::<f64>().ok()?;
    Some(if shape == "ellipse" { product } else { product / std::f64::consts::PI }.sqrt())
}
