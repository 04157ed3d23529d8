//! The whole spectrum with its model and labels, in strips.

use super::panel::*;
use crate::cores;
use crate::identify::findings::{Feature, Findings};
use crate::physics::{C_KMS, shifted_mhz};
use crate::report::Naming;
use crate::report::species::span;
use crate::survey::band::Segment;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::ops::Range;

const STRIPS_PER_PAGE: usize = 4;
const MOST_PAGES: usize = 2000;
const LEFT_MARGIN: f64 = 38.0;
const WIDTH: f64 = PAGE_WIDTH - LEFT_MARGIN - 14.0;
const LABEL_SIZE: f64 = 5.5;
/// The heights of a strip's parts, from the top.
const LABEL_ROOM: f64 = 52.0;
const SPECTRUM_HEIGHT: f64 = 78.0;
/// The bottom of the spectrum that is kept for the labels of troughs, if there are any.
const TROUGH_ROOM: f64 = 27.0;
const RESIDUAL_HEIGHT: f64 = 22.0;
const STRIP_HEIGHT: f64 = LABEL_ROOM + SPECTRUM_HEIGHT + RESIDUAL_HEIGHT + 13.0;
/// Labels that fit side by side.
const SLOTS: usize = 64;

pub struct Atlas<'a> {
    pub findings: &'a Findings,
    pub naming: Naming<'a>,
    /// Rest frequencies.
    pub range_mhz: [f64; 2],
    /// The width of a strip. None: as wide as leaves the lines and their labels legible.
    pub strip_mhz: Option<f64>,
    pub highlight: Option<Highlight>,
}

/// Entries that are drawn and labelled in a colour of their own.
pub struct Highlight {
    pub name: String,
    pub entries: BTreeSet<usize>,
    /// For each channel of the band.
    pub own_k: Vec<f32>,
}

impl<'a> Atlas<'a> {
    pub fn pages(&self) -> Result<Vec<String>> {
        let strips = self.strips();
        ensure!(!strips.is_empty(), "no window has rest frequencies in --range, which is in MHz unless it has a unit");
        ensure!(strips.len() <= MOST_PAGES * STRIPS_PER_PAGE, "the atlas has over {MOST_PAGES} pages: raise --strip");
        cores::map(strips.chunks(STRIPS_PER_PAGE), |strips| self.page(strips)).into_iter().collect()
    }

    fn doppler(&self) -> f64 {
        shifted_mhz(1.0, self.findings.v_lsr_kms)
    }

    fn peaks(&self, segment: &Segment, channels: &Range<usize>) -> &'a [Feature] {
        let lines = &self.findings.lines;
        let before =
            |channel: usize| lines.partition_point(|line| line.freq_mhz < segment.freq_mhz(channel as f64 - 0.5));
        &lines[before(channels.start)..before(channels.end)]
    }

    /// Each window is cut into strips of equal width.
    fn strips(&self) -> Vec<(&'a Segment, Range<usize>)> {
        let [low_mhz, high_mhz] = self.range_mhz.map(|rest_mhz| rest_mhz * self.doppler());
        let overlaps = |segment: &&Segment| segment.range_mhz()[0] < high_mhz && segment.range_mhz()[1] > low_mhz;
        let mut strips = Vec::new();
        for segment in self.findings.band.segments.iter().filter(overlaps) {
            let all = span(segment, low_mhz, high_mhz);
            let line_mhz = (segment.first_mhz * self.findings.fwhm_kms / C_KMS).max(2.0 * segment.step_mhz);
            let width_mhz = all.len() as f64 * segment.step_mhz;
            let uncrowded_mhz = width_mhz * 0.7 * SLOTS as f64 / self.peaks(segment, &all).len() as f64;
            let strip_mhz = self.strip_mhz.unwrap_or(uncrowded_mhz.max(100.0 * line_mhz).min(250.0 * line_mhz));
            let count = ((width_mhz / strip_mhz).round() as usize).clamp(1, all.len().div_ceil(8).max(1));
            let edge = |strip: usize| all.start + strip * all.len() / count;
            strips.extend((0..count).map(|strip| (segment, edge(strip)..edge(strip + 1))));
        }
        strips
    }

    fn page(&self, strips: &[(&Segment, Range<usize>)]) -> Result<String> {
        let height = 26.0 + strips.len() as f64 * STRIP_HEIGHT;
        Page::render([PAGE_WIDTH, height], |page| {
            let mut keys = vec![("Data", DATA), ("Model", MODEL)];
            keys.extend(self.highlight.iter().map(|highlight| (highlight.name.as_str(), OWN)));
            page.legend([LEFT_MARGIN, 7.0], &keys)?;
            for (row, (segment, channels)) in strips.iter().enumerate() {
                self.strip(page, 14.0 + row as f64 * STRIP_HEIGHT + LABEL_ROOM, segment, channels)?;
            }
            page.text("Rest frequency (MHz)", [LEFT_MARGIN + 0.5 * WIDTH, height - 7.0], CENTRED)
        })
    }

    fn strip(&self, page: &Page, top: f64, segment: &Segment, channels: &Range<usize>) -> Result<()> {
        let Findings { band, baseline_k, model_k, .. } = self.findings;
        let rest_mhz = |channel| segment.freq_mhz(channel) / self.doppler();
        let steps = |value: &dyn Fn(usize) -> f32| histogram(channels.clone(), rest_mhz, value);
        let (data, model) = (steps(&|at| band.data_k[at]), steps(&|at| baseline_k[at] + model_k[at]));
        let residual = steps(&|at| band.data_k[at] - baseline_k[at] - model_k[at]);
        let x_range = [data[0][0], data[data.len() - 1][0]];
        let (peaks, noise_k) = (self.peaks(segment, channels), f64::from(band.noise_k[channels.start]));

        // One or two bright lines are cut off, so that the others can be seen.
        let mut heights_k: Vec<f64> = peaks.iter().map(|peak| peak.peak_k.abs()).collect();
        heights_k.sort_by(|a, b| b.total_cmp(a));
        let limit_k = heights_k.get(2).map_or(f64::INFINITY, |third_k| (3.0 * third_k).max(30.0 * noise_k));
        let [low, high] = extent(data.iter().chain(&model).map(|point| point[1].clamp(-limit_k, limit_k)));
        let (troughs, peaks): (Vec<&Feature>, Vec<&Feature>) = peaks.iter().partition(|peak| peak.peak_k < 0.0);
        let room_k =
            if troughs.is_empty() { 0.0 } else { (high - low) * TROUGH_ROOM / (SPECTRUM_HEIGHT - TROUGH_ROOM) };
        let ranges = [x_range, [low - room_k, high]];
        let panel = Panel { page, corner: [LEFT_MARGIN, top], size: [WIDTH, SPECTRUM_HEIGHT], ranges };
        self.labels(&panel, peaks)?;
        self.labels(&panel, troughs)?;
        panel.curve(&data, DATA_FILL, 0.1, Some(DATA_FILL))?;
        if let Some(highlight) = &self.highlight {
            panel.curve(&steps(&|at| highlight.own_k[at]), OWN, 0.4, Some(OWN_FILL))?;
        }
        panel.curve(&data, DATA, 0.45, None)?;
        panel.curve(&model, MODEL, 0.4, None)?;
        panel.frame(false)?;
        page.upright_text("Brightness (K)", [7.0, top + 0.5 * SPECTRUM_HEIGHT - 4.0], CENTRED)?;

        let reach_k = extent(residual.iter().map(|point| point[1].abs()))[1].min(high - low).max(4.0 * noise_k);
        let (corner, ranges) = ([LEFT_MARGIN, top + SPECTRUM_HEIGHT], [x_range, [-reach_k, reach_k]]);
        let panel = Panel { page, corner, size: [WIDTH, RESIDUAL_HEIGHT], ranges };
        panel.curve(&residual, DATA, 0.35, None)?;
        panel.frame(true)?;
        page.upright_text("Resid.", [7.0, corner[1] + 0.5 * RESIDUAL_HEIGHT], CENTRED)
    }

    /// Gives the strongest peaks a free slot near them, then deals the slots out in order, so that no leaders cross.
    fn labels(&self, panel: &Panel, mut chosen: Vec<&Feature>) -> Result<()> {
        let is_highlighted = |peak: &Feature| {
            self.highlight.as_ref().zip(peak.carrier.as_ref()).is_some_and(|(set, c)| set.entries.contains(&c.entry))
        };
        let tip = |peak: &Feature| panel.place([peak.freq_mhz / self.doppler(), peak.peak_k]);
        let slot_width = WIDTH / SLOTS as f64;
        chosen.sort_by(|a, b| is_highlighted(b).cmp(&is_highlighted(a)).then(b.snr.abs().total_cmp(&a.snr.abs())));
        let mut taken = BTreeSet::new();
        chosen.retain(|peak| {
            let home = ((tip(peak)[0] - LEFT_MARGIN) / slot_width) as usize;
            let near = [0, 1, -1, 2, -2, 3, -3, 4, -4].into_iter().filter_map(|step| home.checked_add_signed(step));
            near.filter(|&slot| slot < SLOTS).any(|slot| taken.insert(slot))
        });
        chosen.sort_by(|a, b| a.freq_mhz.total_cmp(&b.freq_mhz));
        let mut places: Vec<f64> = taken.iter().map(|&slot| LEFT_MARGIN + (slot as f64 + 0.5) * slot_width).collect();
        for (at, peak) in chosen.iter().enumerate() {
            // A label that has room stands right above its peak.
            let least = at.checked_sub(1).map_or(0.0, |before| places[before] + slot_width);
            places[at] = tip(peak)[0].min(places.get(at + 1).map_or(PAGE_WIDTH, |next| next - slot_width)).max(least);
        }
        for (peak, text_x) in chosen.into_iter().zip(places) {
            let ([x, y], top) = (tip(peak), panel.corner[1]);
            // Where the leader bends, which way the label runs from there, and its room.
            let (edge, way, room, anchor) = match peak.peak_k < 0.0 {
                true => (top + SPECTRUM_HEIGHT - TROUGH_ROOM, 0.5, TROUGH_ROOM, RIGHT),
                false => (top, -1.0, LABEL_ROOM, LEFT),
            };
            let end = if way < 0.0 { edge.max(y - 7.0) } else { edge.min(y + 7.0) };
            panel.page.line([[text_x, edge + 5.0 * way], [x, edge], [x, end]], GREY, 0.25)?;
            let text = self.naming.peak(peak);
            let size = LABEL_SIZE.min((room - 5.0) / (0.55 * text.chars().count() as f64));
            let colour = match peak.carrier {
                None => MODEL,
                Some(_) if is_highlighted(peak) => OWN,
                Some(_) => DATA,
            };
            panel.page.upright_text(text, [text_x, edge + 6.0 * way], Lettering { size, colour, ..anchor })?;
        }
        Ok(())
    }
}
