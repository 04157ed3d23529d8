//! The spectrum and its lines, as the page's scripts read them.

use crate::cores;
use crate::identify::findings::Feature;
use crate::measure::carriers::{Candidate, CarrierSearch};
use crate::measure::census;
use crate::measure::whole::WholeModel;
use crate::physics::shifted_mhz;
use crate::report::Naming;
use crate::report::typeset::{self, Measure, fixed};
use crate::store::Results;
use crate::survey::band::{BLOCK, Segment};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

/// The carriers that are listed for an unidentified line.
const MOST_CARRIERS: usize = 5;
/// The strongest unidentified lines get them, which keeps the page small and the run quick.
const MOST_RANKINGS: usize = 2000;

#[derive(Serialize)]
pub struct Spectrum<'a> {
    block: usize,
    channels: usize,
    segments: &'a [Segment],
    /// Observed over rest frequency.
    doppler: f64,
    /// Turns a frequency on the axis into one in the frame in which velocities are given.
    to_frame: f64,
    fwhm_kms: f64,
    data: String,
    baseline: String,
    model: String,
    /// One for each block.
    noise_k: Vec<f32>,
    peaks: Vec<Peak<'a>>,
}

/// Frequency, height, S/N, label and entry; and for an unidentified line, its possible carriers.
#[derive(Serialize)]
struct Peak<'a>(f64, f32, f32, &'a str, Option<usize>, Option<Vec<CarrierRow>>);

/// An entry, whether it is ruled out, and the cells of `CARRIER_COLUMNS` in line.js after the name.
#[derive(Serialize)]
struct CarrierRow(usize, bool, [String; 9]);

impl<'a> Spectrum<'a> {
    pub fn new(results: &'a Results, naming: &'a Naming, whole: &WholeModel) -> Self {
        let (findings, band) = (&results.findings, &results.findings.band);
        let all = |values: &[f32]| pack(values, 0..values.len() / BLOCK);
        let unidentified = findings.lines.iter().filter(|peak| peak.carrier.is_none());
        let mut heights: Vec<f64> = unidentified.map(|peak| peak.snr.abs()).collect();
        heights.sort_by(|a, b| b.total_cmp(a));
        let too_weak = heights.get(MOST_RANKINGS).copied().unwrap_or(-1.0);
        let search = (!heights.is_empty()).then(|| CarrierSearch::new(&results.settings, findings, whole));
        let carriers = |peak: &Feature| {
            let search = search.as_ref().filter(|_| peak.carrier.is_none() && peak.snr.abs() > too_weak)?;
            let candidates = search.rivals(peak.freq_mhz, findings.fwhm_kms).ok()?.candidates;
            Some(candidates.iter().take(MOST_CARRIERS).map(|candidate| carrier_row(results, candidate)).collect())
        };
        let peaks =
            findings.lines.iter().zip(cores::map_batched(&findings.lines, 50, carriers)).map(|(peak, carriers)| {
                let entry = peak.carrier.as_ref().map(|carrier| carrier.entry);
                Peak(peak.freq_mhz, peak.peak_k as f32, peak.snr as f32, naming.peak(peak), entry, carriers)
            });
        Self {
            block: BLOCK,
            channels: band.channels(),
            segments: &band.segments,
            doppler: shifted_mhz(1.0, findings.v_lsr_kms),
            to_frame: shifted_mhz(1.0, results.survey.frame.velocity_kms(0.0)),
            fwhm_kms: findings.fwhm_kms,
            data: all(&band.data_k),
            baseline: all(&findings.baseline_k),
            model: all(&findings.model_k),
            noise_k: band.noise_k.iter().step_by(BLOCK).copied().collect(),
            peaks: peaks.collect(),
        }
    }
}

fn carrier_row(results: &Results, candidate: &Candidate) -> CarrierRow {
    let (line, gas) = (&results.findings.entries[candidate.entry].lines[candidate.line], candidate.component);
    let counts = census::counts(&candidate.predicted_lines);
    let cells = [
        typeset::transition(&line.label),
        fixed(line.rest_mhz, 3),
        fixed(line.e_up_k(), 0),
        fixed(candidate.offset_kms, 1),
        Measure::new(gas.column_cm2, None).plain(),
        fixed(gas.t_ex_k, 0),
        counts.clean.to_string(),
        counts.missing.to_string(),
        fixed(candidate.score, 0),
    ];
    CarrierRow(candidate.entry, candidate.is_ruled_out(), cells)
}

pub fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

/// Blocks of a spectrum for `unpack` in band.js: each its number, a scale, and 16-bit multiples of that scale.
///
/// A scale for each block keeps the noise exact beside a maser. The lowest integer marks a blank channel.
pub fn pack(values: &[f32], blocks: impl Iterator<Item = usize>) -> String {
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
