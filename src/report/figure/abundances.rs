//! Several sources' abundances: a row for each species, and a mark for each source.

use super::panel::*;
use crate::compare::{Comparison, Record, Value};
use crate::report::typeset;
use anyhow::Result;
use plotters::style::{RGBColor, WHITE};

/// Okabe and Ito's colours, which people with any colour vision can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x00, 0x00),
];
const LEFT_MARGIN: f64 = 104.0;
const MOST_HEIGHT: f64 = 620.0;
const KEYS_ACROSS: usize = 3;
/// A limit this many decades beyond every measurement is drawn on the frame.
const MOST_BEYOND: f64 = 2.0;

/// As many pages as the species need.
pub fn abundances(comparison: &Comparison) -> Result<Vec<String>> {
    let rows: Vec<_> = comparison
        .species
        .iter()
        .filter(|(_, records)| records.iter().any(|r| r.abundance != Value::Unknown))
        .collect();
    let values = || rows.iter().flat_map(|(_, records)| records).map(|record| record.abundance);
    let [low, high] = extent(values().filter_map(Value::measured).map(|measured| measured.value.log10()));
    let ends = values().flat_map(|value| match value {
        Value::Measured(measured) => measured.interval.unwrap_or([measured.value; 2]),
        Value::Below(limit) | Value::Above(limit) => [limit; 2],
        Value::Unknown => [f64::NAN; 2],
    });
    let most_beyond = if values().any(|value| value.measured().is_some()) { MOST_BEYOND } else { f64::INFINITY };
    let range = extent(ends.map(|end| end.log10().clamp(low - most_beyond, high + most_beyond)));
    let sources = comparison.sources.len();
    let (row_height, top) =
        ((4.0 + 3.5 * sources as f64).clamp(11.0, 60.0), 18.0 + 10.0 * sources.div_ceil(KEYS_ACROSS) as f64);
    let page = |rows: &[&(String, Vec<Record>)]| {
        let height = row_height * rows.len() as f64;
        Page::render([PAGE_WIDTH, top + height + 28.0], |page| {
            for (at, source) in comparison.sources.iter().enumerate() {
                let corner =
                    [LEFT_MARGIN + 3.0 + 132.0 * (at % KEYS_ACROSS) as f64, 8.0 + 10.0 * (at / KEYS_ACROSS) as f64];
                marker(page, corner, at)?;
                page.text(&source.name.chars().take(28).collect::<String>(), [corner[0] + 6.0, corner[1]], LEFT)?;
            }
            page.text(
                "Open triangles are limits, and point to the values that they allow.",
                [LEFT_MARGIN, top - 9.0],
                LEFT,
            )?;
            let (corner, size) = ([LEFT_MARGIN, top], [PAGE_WIDTH - LEFT_MARGIN - 10.0, height]);
            let panel = Panel { page, corner, size, ranges: [range, [0.0, 1.0]] };
            let x_of = |value: f64| panel.place([value.log10(), 0.0])[0];
            for (row, (name, records)) in rows.iter().enumerate() {
                let [upper, lower] = [row, row + 1].map(|edge| top + edge as f64 * row_height);
                let [left, right] = [LEFT_MARGIN, LEFT_MARGIN + size[0]];
                let shade = if row % 2 == 0 { RGBColor(0xf2, 0xf2, 0xf2) } else { WHITE };
                page.fill([[left, upper], [right, upper], [right, lower], [left, lower]], shade)?;
                page.text(&typeset::species(name), [left - 4.0, 0.5 * (upper + lower)], RIGHT)?;
                for (at, record) in records.iter().enumerate() {
                    let (y, colour) = (
                        upper + 2.0 + (row_height - 4.0) * (at as f64 + 0.5) / sources as f64,
                        COLOURS[at % COLOURS.len()],
                    );
                    let limit = |x: f64, way: f64| {
                        page.line([[x, y - 2.0], [x, y + 2.0], [x + 4.5 * way, y], [x, y - 2.0]], colour, 0.6)
                    };
                    match record.abundance {
                        Value::Measured(measured) => {
                            page.line(
                                measured.interval.unwrap_or([measured.value; 2]).map(|end| [x_of(end), y]),
                                colour,
                                0.7,
                            )?;
                            marker(page, [x_of(measured.value), y], at)
                        }
                        Value::Below(value) => limit(x_of(value), -1.0),
                        Value::Above(value) => limit(x_of(value), 1.0),
                        Value::Unknown => Ok(()),
                    }?;
                }
            }
            panel.frame_with_x_only()?;
            let reference = typeset::species(&format!("{};", comparison.relative_to.trim_end_matches(';')));
            page.text(&format!("log₁₀ N / N({reference})"), [LEFT_MARGIN + 0.5 * size[0], top + height + 19.0], CENTRED)
        })
    };
    rows.chunks((MOST_HEIGHT / row_height) as usize).map(page).collect()
}

/// A source's colour, in another shape each time that the colours run out.
fn marker(page: &Page, [x, y]: Point, source: usize) -> Result<()> {
    let (corners, turn) = [(12, 0.0), (4, 0.5), (4, 0.0), (5, 0.75)][source / COLOURS.len() % 4];
    let corner = |at: u32| (std::f64::consts::TAU * (f64::from(at) + turn) / f64::from(corners)).sin_cos();
    page.fill(
        (0..corners).map(corner).map(|(sin, cos)| [x + 2.0 * cos, y + 2.0 * sin]),
        COLOURS[source % COLOURS.len()],
    )
}
