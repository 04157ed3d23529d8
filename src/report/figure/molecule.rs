//! A molecule's gallery of lines, and its population diagram.

use super::panel::*;
use crate::identify::findings::Findings;
use crate::physics::C_KMS;
use crate::report::species::{GALLERY_COLUMNS, Mark, Prediction, Reading, SpeciesReport};
use crate::report::typeset::{self, fixed};
use crate::survey::Frame;
use anyhow::Result;

const CELL: Point = [123.5, 100.0];
const MARGIN: f64 = 14.0;

pub fn gallery(findings: &Findings, frame: Frame, report: &SpeciesReport) -> Result<String> {
    let columns = report.gallery.len().clamp(2, GALLERY_COLUMNS);
    let rows = report.gallery.len().div_ceil(columns) as f64;
    let size = [MARGIN + 2.0 + columns as f64 * CELL[0], 2.0 * MARGIN + rows * CELL[1]];
    Page::render(size, |page| {
        page.legend([MARGIN + 24.0, 7.0], &[("Data", DATA), ("Model", MODEL), (&report.legend(), OWN)])?;
        for (at, line) in report.gallery.iter().enumerate() {
            let corner = [MARGIN + (at % columns) as f64 * CELL[0], MARGIN + (at / columns) as f64 * CELL[1]];
            line_panel(page, corner, findings, frame, report, line)?;
        }
        let middle = MARGIN + 12.0 + 0.5 * report.gallery.len().min(columns) as f64 * CELL[0];
        page.text("Velocity (km s⁻¹)", [middle, size[1] - 8.0], CENTRED)?;
        page.upright_text("Brightness (K)", [7.0, 0.5 * size[1]], CENTRED)
    })
}

fn line_panel(
    page: &Page,
    [left, top]: Point,
    findings: &Findings,
    frame: Frame,
    report: &SpeciesReport,
    line: &Prediction,
) -> Result<()> {
    let velocity_kms =
        |channel| frame.velocity_kms(C_KMS * (1.0 - line.segment.freq_mhz(channel) / line.line.rest_mhz));
    let steps = |value: &dyn Fn(usize) -> f32| histogram(line.view.clone(), velocity_kms, value);
    let data = steps(&|at| findings.band.data_k[at] - findings.baseline_k[at]);
    let (model, own) = (steps(&|at| findings.model_k[at]), steps(&|at| report.own_k[at]));
    let [low, high] = extent([&data, &model, &own].into_iter().flatten().map(|point| point[1]));
    let limit_k = f64::from(report.ceiling_k(findings, line));
    let ranges = [[data[data.len() - 1][0], data[0][0]], [low.max(-limit_k), high.min(limit_k)]];
    let panel = Panel { page, corner: [left + 24.0, top + 13.0], size: [CELL[0] - 28.0, CELL[1] - 26.0], ranges };
    page.line(ranges[1].map(|end_k| panel.place([frame.velocity_kms(line.velocity_kms), end_k])), GREY, 0.3)?;
    panel.curve(&own, OWN, 0.6, Some(OWN_FILL))?;
    panel.curve(&data, DATA, 0.6, None)?;
    panel.curve(&model, MODEL, 0.5, None)?;
    panel.frame(true)?;
    let ([left, top], small) = (panel.corner, Lettering { size: 6.0, ..LEFT });
    let title = format!("{} MHz, Eᵤₚ {} K", fixed(line.line.rest_mhz, 2), fixed(line.line.e_up_k(), 0));
    page.text(&title, [left, top - 5.0], small)?;
    if ![Mark::Clean, Mark::Faint].contains(&line.mark) {
        let colour = if line.mark == Mark::Blended { DATA } else { MODEL };
        page.text(line.mark.words()[0], [left + 5.0, top + 8.0], Lettering { colour, ..small })?;
    }
    Ok(())
}

/// One column wide: 88 mm.
pub fn diagram(report: &SpeciesReport) -> Result<String> {
    let (levels, curve) = (&report.diagram.levels, &report.diagram.curve);
    let keys = [
        (Reading::Measured, "thin"),
        (Reading::Thick, "thick: lower limit"),
        (Reading::Unseen, "not seen: 3σ"),
        (Reading::Outshone, "outshone"),
    ];
    Page::render([250.0, 200.0], |page| {
        let ends = levels.iter().flat_map(|level| level.interval.unwrap_or([level.log_column; 2]));
        let [low, high] = extent(ends.chain(curve.iter().map(|point| point[1])));
        let ranges = [[0.0, curve.last().map_or(1.0, |end| end[0])], [low, high + 0.1 * (high - low)]];
        let panel = Panel { page, corner: [38.0, 15.0], size: [204.0, 159.0], ranges };
        let doubt = report.doubt();
        panel.curve(curve, if doubt.is_some() { GREY } else { OWN }, 1.0, None)?;
        for level in levels {
            if let Some(ends) = level.interval {
                page.line(ends.map(|end| panel.place([level.e_up_k, end])), DATA, 0.4)?;
            }
            symbol(page, panel.place([level.e_up_k, level.log_column]), level.reading)?;
        }
        panel.frame(true)?;
        let (mut x, small) = (40.0, Lettering { size: 6.0, ..LEFT });
        for (reading, meaning) in keys.into_iter().filter(|key| report.diagram.count(key.0) > 0) {
            symbol(page, [x, 8.0], reading)?;
            page.text(meaning, [x + 5.0, 8.0], small)?;
            x += 14.0 + 3.1 * meaning.chars().count() as f64;
        }
        page.text(&typeset::species(&report.entry.name), [235.0, 26.0], Lettering { size: 8.0, ..RIGHT })?;
        doubt.iter().try_for_each(|doubt| page.text(doubt, [235.0, 36.0], Lettering { colour: MODEL, ..RIGHT }))?;
        page.text("Eᵤₚ (K)", [140.0, 192.0], CENTRED)?;
        page.upright_text("log₁₀ (Nᵤₚ / gᵤₚ) (cm⁻²)", [7.0, 95.0], CENTRED)
    })
}

fn symbol(page: &Page, [x, y]: Point, reading: Reading) -> Result<()> {
    let triangle = |up: f64| [[x - 2.2, y + up], [x + 2.2, y + up], [x, y - 2.6 * up], [x - 2.2, y + up]];
    match reading {
        Reading::Measured => page.dot([x, y], 1.4, DATA),
        Reading::Thick => page.line(triangle(1.0), DATA, 0.5),
        Reading::Unseen => page.fill(triangle(-1.0), MODEL),
        Reading::Outshone => {
            [-1.8, 1.8].iter().try_for_each(|d| page.line([[x - 1.8, y - d], [x + 1.8, y + d]], MODEL, 0.6))
        }
    }
}
