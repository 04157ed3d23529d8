//! report.html: one file that needs no network. Its scripts are in `templates/`.

use super::dossier::{Basis, Diagram, Dossier, Dossiers, Prediction};
use super::typeset::{self, fixed, significant};
use super::{Naming, sheets};
use crate::cores;
use crate::identify::findings::{Findings, Status, Verdict};
use crate::physics::shifted_mhz;
use crate::store::{self, Results};
use crate::survey::band::{BLOCK, Segment};
use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub const FILE: &str = "report.html";

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    results: &'a Results,
    range_ghz: String,
    /// Each a figure, and what it is.
    totals: Vec<(String, String)>,
    windows: Vec<[String; 8]>,
    settings: String,
    spectrum_json: String,
    sheets_json: String,
    /// A [`Molecule`] or null for each entry.
    molecules_json: Vec<String>,
}

#[derive(Serialize)]
struct Spectrum<'a> {
    block: usize,
    channels: usize,
    segments: &'a [Segment],
    /// Observed over rest frequency.
    doppler: f64,
    fwhm_kms: f64,
    data: String,
    baseline: String,
    model: String,
    /// One for each block.
    noise_k: Vec<f32>,
    /// Frequency, height, S/N, label and entry.
    peaks: Vec<(f64, f32, f32, &'a str, Option<usize>)>,
}

#[derive(Serialize)]
struct Molecule<'a> {
    name: &'a str,
    entry: &'a str,
    origin: &'a str,
    status: Status,
    reason: &'a str,
    case: Option<Case>,
}

#[derive(Serialize)]
struct Case {
    basis: Basis,
    legend: String,
    own: String,
    gallery: Vec<Stamp>,
    diagram: Diagram,
}

#[derive(Serialize)]
struct Stamp {
    rest_mhz: f64,
    transition: String,
    e_up_k: f32,
    velocity_kms: f32,
    opacity: f32,
    remark: &'static str,
    view: [usize; 2],
    ceiling_k: f32,
}

/// Writes the report into a run's folder.
pub fn write(dir: &Path, results: &Results) -> Result<()> {
    let findings = &results.findings;
    let naming = Naming::new(findings);
    let (molecules_json, (spectrum_json, sheets_json)) = cores::join(
        || molecules_json(findings, &naming),
        || {
            cores::join(
                || json(&spectrum(findings, &naming)),
                || json(&sheets::all(findings, results.survey.frame, &naming)),
            )
        },
    );
    let segments = &findings.band.segments;
    let ends = segments.first().zip(segments.last()).map(|(first, last)| [first.range_mhz()[0], last.range_mhz()[1]]);
    let page = Page {
        results,
        range_ghz: ends.unwrap_or_default().map(|end_mhz| fixed(end_mhz / 1e3, 2)).join("–"),
        totals: totals(results),
        windows: segments.iter().map(|segment| window(findings, segment)).collect(),
        settings: store::settings_json(&results.settings)?,
        spectrum_json: spectrum_json?,
        sheets_json: sheets_json?,
        molecules_json: molecules_json?,
    };
    store::write_atomically(&dir.join(FILE), |scratch| {
        let mut out = BufWriter::with_capacity(1 << 18, File::create(scratch)?);
        page.write_into(&mut out)?;
        Ok(out.flush()?)
    })
}

/// With no `<`, so that nothing in it can end its element.
fn json(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string(value)?;
    Ok(if text.contains('<') { text.replace('<', "\\u003c") } else { text })
}

fn totals(results: &Results) -> Vec<(String, String)> {
    let (findings, frame) = (&results.findings, results.survey.frame);
    let count = |status| findings.verdicts.iter().filter(|verdict| verdict.status == status).count().to_string();
    let identified = findings.lines.iter().filter(|feature| feature.carrier.is_some()).count();
    let mut totals = vec![
        (identified.to_string(), format!("of {} lines identified", findings.lines.len())),
        (count(Status::Accepted), format!("of {} entries accepted", findings.verdicts.len())),
        (count(Status::Candidate), "candidates".into()),
        (fixed(frame.velocity_kms(findings.v_lsr_kms), 1), format!("km/s source velocity ({})", frame.velocity_name())),
    ];
    let chance = |rate: f64| (format!("{} %", fixed(100.0 * rate, 1)), "chance matches expected".into());
    totals.extend(findings.false_discovery_rate.filter(|_| !findings.molecules.is_empty()).map(chance));
    totals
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

fn molecules_json(findings: &Findings, naming: &Naming) -> Result<Vec<String>> {
    let dossiers = Dossiers::new(findings);
    let described = cores::map(&findings.verdicts, |verdict| {
        let entry = &findings.entries[verdict.entry];
        json(&Molecule {
            name: naming.entry(verdict.entry),
            entry: &entry.name,
            origin: &entry.origin,
            status: verdict.status,
            reason: &verdict.reason,
            case: dossiers.of(verdict).map(|dossier| case(findings, verdict, dossier)),
        })
    });
    let mut molecules = vec![String::from("null"); findings.entries.len()];
    for (verdict, json) in findings.verdicts.iter().zip(described) {
        molecules[verdict.entry] = json?;
    }
    Ok(molecules)
}

fn spectrum<'a>(findings: &'a Findings, naming: &'a Naming) -> Spectrum<'a> {
    let band = &findings.band;
    let whole = |values: &[f32]| pack(values, 0..values.len() / BLOCK);
    let peaks = findings.lines.iter().map(|peak| {
        let entry = peak.carrier.as_ref().map(|carrier| carrier.entry);
        (peak.freq_mhz, peak.peak_k as f32, peak.snr as f32, naming.peak(peak), entry)
    });
    Spectrum {
        block: BLOCK,
        channels: band.channels(),
        segments: &band.segments,
        doppler: shifted_mhz(1.0, findings.v_lsr_kms),
        fwhm_kms: findings.fwhm_kms,
        data: whole(&band.data_k),
        baseline: whole(&findings.baseline_k),
        model: whole(&findings.model_k),
        noise_k: band.noise_k.iter().step_by(BLOCK).copied().collect(),
        peaks: peaks.collect(),
    }
}

fn case(findings: &Findings, verdict: &Verdict, dossier: Dossier) -> Case {
    let views = dossier.gallery.iter().map(|line| &line.view);
    let mut blocks: BTreeSet<usize> = views.flat_map(|view| view.start / BLOCK..view.end.div_ceil(BLOCK)).collect();
    if verdict.status != Status::Rejected {
        // Outside the gallery, only what could be told from the noise is worth its bytes.
        let pairs = dossier.own_k.chunks(BLOCK).zip(findings.band.noise_k.iter().step_by(BLOCK)).enumerate();
        blocks.extend(pairs.filter(|(_, (own_k, noise_k))| largest(own_k) > 0.5 * **noise_k).map(|pair| pair.0));
    }
    let stamp = |predicted: &Prediction| Stamp {
        rest_mhz: predicted.line.rest_mhz,
        transition: typeset::transition(&predicted.line.label),
        e_up_k: predicted.line.e_up_k() as f32,
        velocity_kms: predicted.velocity_kms as f32,
        opacity: predicted.opacity as f32,
        remark: predicted.remark(),
        view: [predicted.view.start, predicted.view.end],
        ceiling_k: dossier.ceiling_k(findings, predicted),
    };
    Case {
        basis: dossier.basis,
        legend: dossier.legend(),
        own: pack(&dossier.own_k, blocks.into_iter()),
        gallery: dossier.gallery.iter().map(stamp).collect(),
        diagram: dossier.diagram,
    }
}

fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

/// Blocks of a spectrum for `unpack` in band.js: each its number, a scale, and 16-bit multiples of that scale.
///
/// A scale for each block keeps the noise exact beside a maser. The lowest integer marks a blank channel.
fn pack(values: &[f32], blocks: impl Iterator<Item = usize>) -> String {
    let mut bytes = Vec::new();
    for block in blocks {
        let values = &values[block * BLOCK..][..BLOCK];
        if values.iter().any(|&value| value != 0.0) {
            let scale = (largest(values) / f32::from(i16::MAX)).max(f32::MIN_POSITIVE);
            bytes.extend((block as u32).to_le_bytes());
            bytes.extend(scale.to_le_bytes());
            let level = |value: f32| if value.is_finite() { (value / scale) as i16 } else { i16::MIN };
            bytes.extend(values.iter().flat_map(|&value| level(value).to_le_bytes()));
        }
    }
    BASE64_STANDARD.encode(bytes)
}
