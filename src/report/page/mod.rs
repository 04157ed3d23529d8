//! report.html: one file that needs no network. Its scripts are in `templates/`.

mod molecule;
mod spectrum;

use super::follow_ups::FollowUps;
use super::sheets::{Quality, RunTables};
use super::species::{Mark, SpeciesReports};
use super::typeset::{fixed, significant};
use super::{Naming, source_name};
use crate::catalog::Names;
use crate::cores;
use crate::identify::findings::{Findings, Status};
use crate::store::{self, Results};
use crate::survey::band::Segment;
use anyhow::Result;
use askama::Template;
use molecule::Molecule;
use serde::Serialize;
use spectrum::Spectrum;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub const FILE: &str = "report.html";

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    results: &'a Results,
    title: String,
    /// Each a figure, and what it is.
    headlines: Vec<(String, String)>,
    windows: Vec<[String; 8]>,
    settings: String,
    /// Each an element's id, and the JSON that it holds.
    data: Vec<(&'static str, String)>,
}

/// Writes the report into a run's folder.
pub fn write(dir: &Path, results: &Results) -> Result<()> {
    let findings = &results.findings;
    let (naming, reports) = (Naming::new(findings), SpeciesReports::new(findings));
    let tables = || -> Result<_> {
        let follow_ups = &FollowUps::of(dir, findings, &reports.whole);
        let described = cores::map(&findings.verdicts, |verdict| {
            let report = reports.of(verdict);
            let quality = report.as_ref().map(Quality::of);
            (
                quality,
                Molecule::new(findings, &naming, verdict, report, follow_ups).and_then(|molecule| json(&molecule)),
            )
        });
        let mut molecules = vec![String::from("null"); findings.entries.len()];
        let mut qualities = vec![Quality::default(); findings.entries.len()];
        for (verdict, (quality, json)) in findings.verdicts.iter().zip(described) {
            (molecules[verdict.entry], qualities[verdict.entry]) = (json?, quality.unwrap_or_default());
        }
        let sheets = RunTables { results, naming: &naming, qualities: &qualities, follow_ups }.all();
        Ok([("run-molecules", format!("[{}]", molecules.join(","))), ("run-sheets", json(&sheets)?)])
    };
    let (tables, spectrum) = cores::join(tables, || json(&Spectrum::new(results, &naming, &reports.whole)));
    let names = Names::new(findings.entries.iter().filter(|entry| entry.is_molecule()).map(|entry| &*entry.name));
    let words = [("run-aliases", json(&names.aliases())?), ("run-marks", json(&Mark::ALL.map(Mark::words))?)];
    let page = Page {
        results,
        title: title(results),
        headlines: headlines(results),
        windows: findings.band.segments.iter().map(|segment| window(findings, segment)).collect(),
        settings: store::settings_json(&results.settings)?,
        data: [("run", spectrum?)].into_iter().chain(tables?).chain(words).collect(),
    };
    store::write_atomically(&dir.join(FILE), |scratch| {
        let mut out = BufWriter::with_capacity(1 << 18, File::create(scratch)?);
        page.write_into(&mut out)?;
        Ok(out.flush()?)
    })
}

fn title(results: &Results) -> String {
    let segments = &results.findings.band.segments;
    let ends = segments.first().zip(segments.last()).map(|(first, last)| [first.range_mhz()[0], last.range_mhz()[1]]);
    let range_ghz = ends.unwrap_or_default().map(|end_mhz| fixed(end_mhz / 1e3, 2)).join("–");
    format!("{}, {range_ghz} GHz", source_name(&results.settings).unwrap_or("Line identification".into()))
}

/// With no `<`, so that nothing in it can end its element.
fn json(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string(value)?;
    Ok(if text.contains('<') { text.replace('<', "\\u003c") } else { text })
}

fn headlines(results: &Results) -> Vec<(String, String)> {
    let (findings, frame) = (&results.findings, results.survey.frame);
    let count = |status| findings.verdicts.iter().filter(|verdict| verdict.status == status).count().to_string();
    let identified = findings.lines.iter().filter(|feature| feature.carrier.is_some()).count();
    let mut headlines = vec![
        (identified.to_string(), format!("of {} lines identified", findings.lines.len())),
        (count(Status::Accepted), format!("of {} entries accepted", findings.verdicts.len())),
        (count(Status::Candidate), if count(Status::Candidate) == "1" { "candidate" } else { "candidates" }.into()),
        (fixed(frame.velocity_kms(findings.v_lsr_kms), 1), format!("km/s source velocity ({})", frame.velocity_name())),
    ];
    let chance = |rate: f64| (format!("{} %", fixed(100.0 * rate, 1)), "chance matches expected".into());
    headlines.extend(findings.false_discovery_rate.filter(|_| !findings.molecules.is_empty()).map(chance));
    headlines
}

fn window(findings: &Findings, segment: &Segment) -> [String; 8] {
    let [low_mhz, high_mhz] = segment.range_mhz();
    let noise_k = findings.band.noise_k[segment.channels()].iter().copied().map(f64::from).sum::<f64>();
    [
        segment.name.clone(),
        format!("{low_mhz:.1}–{high_mhz:.1}"),
        segment.len.to_string(),
        segment.bin.to_string(),
        significant(segment.step_kms(), 3),
        significant(segment.beam.arcsec(0.5 * (low_mhz + high_mhz)), 3),
        significant(noise_k / segment.len as f64, 3),
        significant(segment.continuum_k, 3),
    ]
}
