//! The report of a map run, and the table that ends it.

use super::typeset;
use crate::cube::Mapper;
use crate::cube::fields::{FLAGS, Field};
use crate::physics::combined_kms;
use crate::store::maps::{Thumbnail, Written};
use crate::survey::cube::{Cubes, Wcs};
use crate::survey::noise::quantile;
use anyhow::Result;
use askama::Template;
use base64::Engine;
use serde_json::{Value, json};

/// The start of a map's name, its title, and how its colours run. The others follow, under their own names.
const SHOWN: [(&str, &str, &str); 17] = [
    ("beam_column", "Beam-averaged column", "log"),
    ("t_ex", "Excitation temperature", "linear"),
    ("t_kin", "Kinetic temperature", "linear"),
    ("v_lsr", "Velocity", "diverging"),
    ("fwhm", "Line width", "linear"),
    ("n_h2", "Density", "log"),
    ("integrated", "Integrated intensity", "linear"),
    ("total_beam_column", "Total column", "log"),
    ("mean_t_ex", "Mean temperature", "linear"),
    ("abundance", "Abundance", "log"),
    ("isotope_ratio", "Isotope ratio", "linear"),
    ("ratio", "Column ratio", "log"),
    ("column", "Source column", "log"),
    ("size", "Source size", "log"),
    ("noise", "Noise", "linear"),
    ("reduced_chi2", "Reduced χ²", "log"),
    ("continuum", "Continuum", "linear"),
];

/// The first so many of those are shown even if no pixel has a value.
const ALWAYS_SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "maps.html")]
struct Page<'a> {
    title: &'a str,
    /// Each a heading and its text.
    rows: Vec<(&'static str, String)>,
    /// The reports of the identified positions: a pixel and a folder each.
    links: &'a [([usize; 2], String)],
    /// JSON that is safe inside a script element.
    data: String,
}

/// `inputs` are rows for the table of facts.
pub fn html(
    cubes: &Cubes,
    mapper: &Mapper,
    written: &Written,
    inputs: Vec<(&'static str, String)>,
    links: &[([usize; 2], String)],
) -> Result<String> {
    let (first, band) = (&cubes.files[0], &mapper.scene.forward.band);
    let title = first.image.header.text("OBJECT").map_or_else(|| first.name(), String::from);
    let mut sections: Vec<Value> = groups(&written.maps).map(|group| section(group, written, cubes)).collect();
    sections.rotate_left(1);
    let spectra = written.spectra.iter().map(|spectrum| {
        json!({"pixel": spectrum.pixel, "stepK": spectrum.step_k, "steps": base64(spectrum.steps.iter().map(|at| at.to_le_bytes()))})
    });
    let data = json!({
        "size": cubes.size(),
        "stride": written.maps[0].stride,
        "reference": mapper.positions[0],
        "sky": sky(cubes, &written.maps[0], band.beam_arcsec()),
        "flags": FLAGS.map(|flag| flag.1),
        "sections": sections,
        "freqMhz": mapper.thinning.freq_mhz(band),
        "spectra": spectra.collect::<Vec<_>>(),
        "spectrumStride": mapper.thinning.stride,
        "spectrumBin": mapper.thinning.bin * band.segments.iter().map(|segment| segment.bin).max().unwrap_or(1),
    });
    let data = data.to_string().replace('<', "\\u003c");
    Ok(Page { title: &title, rows: [facts(cubes, mapper), inputs].concat(), links, data }.render()?)
}

fn facts(cubes: &Cubes, mapper: &Mapper) -> Vec<(&'static str, String)> {
    let (plan, [width, height]) = (mapper.plan(), cubes.size());
    let [size, t_ex, _, fwhm, offset] = plan.bounds;
    let [slowest, fastest] =
        offset.map(|kms| cubes.frame.velocity_kms(combined_kms(mapper.scene.forward.v_lsr_kms, kms)));
    let each = cubes.files[0].image.pixel_arcsec().map_or(String::new(), |[x, y]| format!(" of {x:.3}″ × {y:.3}″"));
    let bounds = format!(
        "size {:.2}″ to {:.1}″, T {:.0} to {:.0} K, FWHM {:.1} to {:.1} km/s, {} {slowest:.1} to {fastest:.1} km/s",
        size[0],
        size[1],
        t_ex[0],
        t_ex[1],
        fwhm[0],
        fwhm[1],
        cubes.frame.velocity_name(),
    );
    let [percent, calibration] =
        [plan.scatter.strength, plan.settings.numbers.calibration_errors()[0]].map(|share| 100.0 * share);
    let mut rows = vec![
        ("Pixels", format!("{width} × {height}{each}")),
        ("Reference pixel", format!("{:?}", mapper.positions[0])),
        ("Bounds", bounds),
        (
            "Errors",
            format!(
                "1σ, allowing for lines that scatter by about {percent:.0} % from the model, and for a calibration error of {calibration:.0} %"
            ),
        ),
        ("Seed", plan.settings.seed.to_string()),
    ];
    let blends = plan.blends().join(", ");
    rows.extend((!blends.is_empty()).then(|| ("Blends", format!("Fitted too, but not mapped: {blends}"))));
    rows
}

fn base64<const N: usize>(values: impl Iterator<Item = [u8; N]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(values.flatten().collect::<Vec<u8>>())
}

/// Where the shown pixels are, in arcseconds of longitude and latitude from the middle of the map; and the beam.
fn sky(cubes: &Cubes, map: &Thumbnail, beam_arcsec: f64) -> Option<Value> {
    let image = &cubes.files[0].image;
    let wcs = Wcs::of(image)?;
    let centre = wcs.degrees(cubes.size().map(|side| (side / 2) as f64));
    let pixels = map.values.indexed_iter().map(|((y, x), _)| wcs.degrees([x, y].map(|at| (at * map.stride) as f64)));
    let pixels: Vec<[f64; 2]> = pixels.collect();
    let [lon, lat] =
        [0, 1].map(|axis| base64(pixels.iter().map(|at| ((3600.0 * (at[axis] - centre[axis])) as f32).to_le_bytes())));
    let beam = match cubes.files[0].beam() {
        crate::survey::Beam::Gaussian { major_arcsec, minor_arcsec } => [major_arcsec, minor_arcsec],
        crate::survey::Beam::Dish { .. } => [beam_arcsec; 2],
    };
    Some(json!({
        "isGalactic": wcs.system == "GLON", "equinox": wcs.equinox, "centreDeg": centre, "lon": lon, "lat": lat,
        "beamArcsec": beam, "beamAngleDeg": image.header.number("BPA").unwrap_or(0.0),
    }))
}

fn groups(maps: &[Thumbnail]) -> impl Iterator<Item = &[Thumbnail]> {
    maps.chunk_by(|a, b| a.field.group == b.field.group)
}

fn find<'a>(group: &'a [Thumbnail], name: &str) -> Option<&'a Thumbnail> {
    group.iter().find(|map| map.field.name == name)
}

/// A species, with what sets this component of it apart.
fn heading(field: &Field, name: impl Fn(&str) -> String) -> String {
    match field.group.rsplit_once('_').map(|parts| parts.1) {
        _ if field.group.is_empty() => "The whole fit".into(),
        Some("foreground") => format!("{} (foreground)", name(&field.species)),
        Some(end) if end.parse::<u8>().is_ok() => format!("{} (component {end})", name(&field.species)),
        _ => name(&field.species),
    }
}

fn section(group: &[Thumbnail], written: &Written, cubes: &Cubes) -> Value {
    let encoded = |map: Option<&Thumbnail>| map.map(|map| base64(map.values.iter().map(|value| value.to_le_bytes())));
    let field = &group[0].field;
    let is_alone = written.maps.iter().all(|map| map.field.species != field.species || map.field.group == field.group);
    let mut panels = Vec::new();
    for map in group {
        let name = map.field.name.as_str();
        let is_total = name.starts_with("total_") || name.starts_with("mean_");
        if name.contains("_error")
            || name.contains("_limit")
            || ["flags", "gain"].contains(&name)
            || is_total && is_alone
        {
            continue;
        }
        let rank = SHOWN.iter().position(|(start, ..)| name.starts_with(start));
        let (start, title, scale) = rank.map_or((name, name, "linear"), |rank| SHOWN[rank]);
        let title = match (start, map.field.rest_mhz) {
            ("v_lsr", _) => cubes.frame.velocity_name().into(),
            ("ratio" | "isotope_ratio", _) => format!("{title} {}", name[start.len()..].replace('_', " ").trim()),
            (_, Some(rest_mhz)) => format!("Line at {rest_mhz:.1} MHz"),
            _ => title.into(),
        };
        let errors =
            group.iter().find(|other| other.field.name != name && other.field.name.replacen("_error", "", 1) == name);
        let limits = find(group, &name.replace("_cm2", "_limit_cm2")).filter(|_| name.ends_with("_cm2"));
        let is_shown =
            rank.is_some_and(|rank| rank < ALWAYS_SHOWN) || map.count > 0 && (map.most != 0.0 || name != "continuum_k");
        let panel = json!({
            "name": name, "title": title.trim(), "scale": scale, "unit": map.field.unit.replace("-2", "⁻²").replace("-3", "⁻³"),
            "values": encoded(Some(map)), "errors": encoded(errors), "limits": encoded(limits),
            "lowerLimits": encoded(find(group, &name.replace("_cm2", "_lower_limit_cm2")).filter(|_| name.ends_with("_cm2"))),
        });
        panels.extend(is_shown.then_some((rank.unwrap_or(SHOWN.len()), panel)));
    }
    panels.sort_by_key(|panel| panel.0);
    json!({
        "heading": heading(field, typeset::species),
        "folder": field.group,
        "flags": encoded(find(group, "flags")),
        "panels": panels.into_iter().map(|panel| panel.1).collect::<Vec<_>>(),
    })
}

pub fn summary(maps: &[Thumbnail]) -> String {
    let name = |map: &Thumbnail| heading(&map.field, str::to_owned);
    let width =
        maps.iter().filter(|map| map.field.is_flags()).map(|map| name(map).len()).fold("Species".len(), usize::max);
    let mut rows = vec![format!("{:width$}  Pixels fitted  Upper limits  Median beam-averaged N (cm-2)", "Species")];
    for group in groups(maps) {
        let Some(flags) = find(group, "flags") else { continue };
        let limits = find(group, "column_limit_cm2").map_or("-".into(), |limits| limits.count.to_string());
        let median =
            find(group, "beam_column_cm2").and_then(|map| quantile(&mut map.values.iter().copied().collect(), 0.5));
        let median = median.map_or("-".into(), |column| format!("{column:.1e}"));
        rows.push(format!("{:width$}  {:13}  {limits:>12}  {median:>29}", name(flags), flags.count));
    }
    rows.join("\n")
}
