//! Frequencies as people type them in arguments.

use crate::settings::AxisUnit;

/// A number and a unit of frequency, or MHz alone.
pub fn frequency_mhz(text: &str) -> Result<f64, String> {
    in_unit(text, unit_of(text))
}

/// A unit on the second frequency serves the first too.
pub fn range_mhz(text: &str) -> Result<[f64; 2], String> {
    let (low, high) = text.split_once([',', ':']).ok_or("give two frequencies with a comma between them")?;
    let ends = [in_unit(low, unit_of(low).or(unit_of(high)))?, frequency_mhz(high)?];
    if ends[0] > ends[1] && unit_of(low).is_some() && unit_of(high).is_none() {
        return Err(format!("{high} has no unit, so it is in MHz and below {low}: give it its unit"));
    }
    Ok([ends[0].min(ends[1]), ends[0].max(ends[1])])
}

fn number_of(text: &str) -> &str {
    text.trim().trim_end_matches(char::is_alphabetic)
}

fn unit_of(text: &str) -> Option<&str> {
    Some(&text.trim()[number_of(text).len()..]).filter(|unit| !unit.is_empty())
}

fn in_unit(text: &str, unit: Option<&str>) -> Result<f64, String> {
    let unit = unit.unwrap_or("MHz").parse::<AxisUnit>().ok();
    let number = number_of(text).trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number
        .zip(unit)
        .and_then(|(number, unit)| unit.freq_mhz(number).filter(|mhz| mhz.is_finite()))
        .ok_or(format!("{text:?} is no frequency such as 230538 or 230.538GHz"))
}
