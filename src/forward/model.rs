//! All that the model needs and that does not depend on its parameters.

use super::non_lte::{self, Collisional};
use super::{Behind, Component, Layer, Workspace};
use crate::catalog::{Entry, Line, Partition};
use crate::cores;
use crate::physics::{C_KMS, CMB_K, FWHM_PER_SIGMA, K_PER_MHZ, combined_kms, radiation_k, redshift, shifted_mhz};
use crate::simd::LANES;
use crate::survey::band::{BLOCK, Band, Segment};
use serde::{Deserialize, Serialize};
use std::f64::consts::{PI, TAU};
use std::ops::Range;
use std::sync::Arc;

/// Lines weaker than this share of the noise are not drawn.
const FLOOR_SHARE: f32 = 0.02;
/// Most layers reach no further than this from the source's velocity, so the lines that they need are looked up once.
pub(super) const NEAR_KMS: f64 = 150.0;
/// The most channels in a strip.
const STRIP_CHANNELS: usize = 4096;
/// So many lines take long enough to draw that they are worth lending to another core.
const PIECE_LINES: usize = 5000;
/// The same, where their slopes are drawn and multiplied too.
const SLOPED_PIECE_LINES: usize = 1500;

/// Neighbouring strips, by their indices.
pub type Stretch = Range<usize>;

/// A band, and the lines of a list of entries laid out on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForwardModel {
    pub band: Band,
    pub v_lsr_kms: f64,
    pub(super) tables: Arc<Vec<Table>>,
    /// The band's segments, cut short. Each is drawn on its own, so a spectrum is the same however it is shared out.
    pub(super) strips: Arc<Vec<Segment>>,
    /// For each strip.
    pub(super) extremes: Vec<Extremes>,
    /// hν/k in each channel.
    #[serde(with = "crate::floats")]
    pub(super) photon_k: Vec<f32>,
    #[serde(with = "crate::floats")]
    pub(super) beam_arcsec2: Vec<f32>,
    /// The continuum and the cosmic background.
    #[serde(with = "crate::floats")]
    pub(super) backlight_k: Vec<f32>,
}

/// An entry's lines. The f32 arrays run on for a vector past the last line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Table {
    #[serde(with = "crate::floats")]
    pub rest_mhz: Vec<f64>,
    #[serde(with = "crate::floats")]
    pub log2_strength: Vec<f32>,
    #[serde(with = "crate::floats")]
    pub e_low_k: Vec<f32>,
    #[serde(with = "crate::floats")]
    pub photon_k: Vec<f32>,
    pub partition: Partition,
    pub collisional: Option<Collisional>,
    /// The strips that have lines within [`NEAR_KMS`], and those lines.
    pub near: Vec<(usize, Range<usize>)>,
    near_count: usize,
}

/// What bounds a line's brightness in a strip.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Extremes {
    pub floor_k: f32,
    pub least_beam_arcsec2: f32,
    pub most_backlight_k: f32,
    pub middle_mhz: f32,
    pub brightest_k: f32,
}

impl ForwardModel {
    pub fn new(band: Band, entries: &[Entry], v_lsr_kms: f64) -> Self {
        Self::of_placed_lines(band, entries, v_lsr_kms, f64::INFINITY)
    }

    /// Without the lines that may lie well outside a profile of this width, which would only mislead a fit.
    pub fn of_placed_lines(band: Band, entries: &[Entry], v_lsr_kms: f64, fwhm_kms: f64) -> Self {
        let strips: Vec<Segment> = band.segments.iter().flat_map(|segment| segment.cut(STRIP_CHANNELS)).collect();
        let tables = cores::map(entries, |entry| Table::new(entry, &strips, v_lsr_kms, fwhm_kms));
        Self::lay_out(band, Arc::new(strips), Arc::new(tables), v_lsr_kms)
    }

    /// The same lines on the same channels, under other data, noise or continuum.
    pub fn with_band(&self, band: Band) -> Self {
        Self::lay_out(band, self.strips.clone(), self.tables.clone(), self.v_lsr_kms)
    }

    fn lay_out(band: Band, strips: Arc<Vec<Segment>>, tables: Arc<Vec<Table>>, v_lsr_kms: f64) -> Self {
        let by_frequency = |value: fn(&Segment, f64) -> f64| {
            band.each_channel(|segment, channel| value(segment, segment.freq_mhz(channel as f64)) as f32)
        };
        let photon_k = by_frequency(|_, freq_mhz| K_PER_MHZ * freq_mhz);
        let beam_arcsec2 = by_frequency(|segment, freq_mhz| segment.beam.arcsec(freq_mhz).powi(2));
        let backlight_k = by_frequency(|segment, freq_mhz| segment.continuum_k + radiation_k(freq_mhz, CMB_K));
        let extremes_of = |strip: &Segment| {
            let channels = strip.start..strip.blocks().end * BLOCK;
            let least = |values: &[f32]| values[channels.clone()].iter().copied().fold(f32::INFINITY, f32::min);
            let most = |values: &[f32]| values[channels.clone()].iter().copied().fold(0.0, f32::max);
            Extremes {
                floor_k: FLOOR_SHARE * least(&band.noise_k),
                least_beam_arcsec2: least(&beam_arcsec2),
                most_backlight_k: most(&backlight_k),
                middle_mhz: strip.freq_mhz(0.5 * (channels.start + channels.end) as f64) as f32,
                brightest_k: most(&band.data_k),
            }
        };
        let extremes = strips.iter().map(extremes_of).collect();
        Self { band, v_lsr_kms, tables, strips, extremes, photon_k, beam_arcsec2, backlight_k }
    }

    /// One over a temperature as we see it: gas at a redshift z looks like gas at rest that is 1 + z times colder.
    #[inline(always)]
    pub(super) fn per_k(&self, t_k: f64) -> f32 {
        ((1.0 + redshift(self.v_lsr_kms)) / t_k) as f32
    }

    pub(super) fn blocks_of(&self, stretch: &Stretch) -> Range<usize> {
        let strips = &self.strips[stretch.clone()];
        strips.first().zip(strips.last()).map_or(0..0, |(first, last)| first.blocks().start..last.blocks().end)
    }

    pub fn whole(&self) -> Stretch {
        0..self.strips.len()
    }

    /// The band in stretches that each have enough of some layers' lines for a core.
    pub fn stretches<'a>(
        &self,
        layers: impl IntoIterator<Item = &'a Layer>,
        with_slopes: bool,
    ) -> impl ExactSizeIterator<Item = Stretch> + 'static {
        let lines: usize =
            layers.into_iter().map(|layer| self.line_count(layer.entry) * layer.component.slab_count()).sum();
        let each = if with_slopes { SLOPED_PIECE_LINES } else { PIECE_LINES };
        let (strips, count) = (self.strips.len(), (lines / each).min(self.strips.len()).max(1));
        (0..count).map(move |index| index * strips / count..(index + 1) * strips / count)
    }

    /// The time to draw a layer of each of some entries, in lines. Even one with no lines takes some.
    pub fn effort(&self, entries: impl IntoIterator<Item = usize>) -> usize {
        entries.into_iter().map(|entry| self.line_count(entry) + 30).sum()
    }

    /// How many such spectra are enough for a core.
    pub fn batch(&self, entries: impl IntoIterator<Item = usize>) -> usize {
        PIECE_LINES.div_ceil(self.effort(entries).max(1))
    }

    /// The layers' brightness in each channel of the band.
    pub fn spectrum(&self, layers: impl IntoIterator<Item = Layer>) -> Vec<f32> {
        let layers: Vec<Layer> = layers.into_iter().collect();
        Workspace::with(self, |workspace| {
            workspace.evaluate(self, Behind::NOTHING, &layers);
            workspace.values_k().to_vec()
        })
    }

    /// The number of an entry's lines in and near the band, to which the time to draw it is in proportion.
    pub fn line_count(&self, entry: usize) -> usize {
        self.tables[entry].near_count
    }

    /// The greatest opacity at the peak of any of a layer's lines in or near the band.
    pub fn most_opacity(&self, layer: &Layer) -> f64 {
        let (table, gas) = (&self.tables[layer.entry], &layer.component);
        let solved = table.collisional.as_ref().and_then(|own| own.solve(gas, redshift(self.v_lsr_kms), false));
        let of_line = |line: usize| {
            if let Some(solved) = &solved {
                return solved.tau(line);
            }
            let [log2_strength, e_low_k, photon_k] =
                [&table.log2_strength, &table.e_low_k, &table.photon_k].map(|v| f64::from(v[line]));
            opacity(log2_strength.exp2(), e_low_k, photon_k, &table.partition, gas)
        };
        table.near.iter().flat_map(|(_, lines)| lines.clone()).map(of_line).fold(0.0, f64::max)
    }

    /// The fractional channel at which a rest frequency appears, at an offset from the source's velocity.
    pub fn channel_of(&self, rest_mhz: f64, offset_kms: f64) -> Option<f64> {
        let freq_mhz = shifted_mhz(rest_mhz, combined_kms(self.v_lsr_kms, offset_kms));
        Some(self.band.segment_at(freq_mhz)?.channel(freq_mhz))
    }
}

impl Table {
    fn new(entry: &Entry, strips: &[Segment], v_lsr_kms: f64, fwhm_kms: f64) -> Self {
        // Where all of an entry's lines are in doubt, its own offset can make up for a few line widths.
        let has_placed = entry.lines.iter().any(|line| line.is_placed_within(fwhm_kms));
        let fwhm_kms = if has_placed { fwhm_kms } else { 3.0 * fwhm_kms };
        let lines = || entry.lines.iter().filter(|line| line.is_placed_within(fwhm_kms));
        let padded =
            |value: fn(&Line) -> f64| lines().map(|line| value(line) as f32).chain([1.0; LANES]).collect::<Vec<f32>>();
        let rest_mhz: Vec<f64> = lines().map(|line| line.rest_mhz).collect();
        let near = strips.iter().map(|strip| reaching(&rest_mhz, strip, v_lsr_kms, NEAR_KMS)).enumerate();
        let near: Vec<(usize, Range<usize>)> = near.filter(|(_, lines)| !lines.is_empty()).collect();
        Self {
            near_count: near.iter().map(|(_, lines)| lines.len()).sum(),
            near,
            log2_strength: padded(|line| strength(line).max(1e-300).log2()),
            e_low_k: padded(|line| line.e_low_k),
            photon_k: padded(|line| K_PER_MHZ * line.rest_mhz),
            partition: entry.partition.clone(),
            collisional: Collisional::of(entry),
            rest_mhz,
        }
    }
}

/// The lines that fall within `reach_kms` of a segment at a velocity.
#[inline(always)]
pub(super) fn reaching(rest_mhz: &[f64], segment: &Segment, velocity_kms: f64, reach_kms: f64) -> Range<usize> {
    let [low, high] = segment.range_mhz();
    let [blue, red] = [-reach_kms, reach_kms].map(|kms| shifted_mhz(1.0, combined_kms(velocity_kms, kms)));
    let (is_below, is_not_above) = (|rest: &f64| rest * blue < low, |rest: &f64| rest * red <= high);
    // Mostly all of them do, which needs no search.
    let start = if rest_mhz.first().is_some_and(is_below) { rest_mhz.partition_point(is_below) } else { 0 };
    let end =
        if rest_mhz.last().is_none_or(is_not_above) { rest_mhz.len() } else { rest_mhz.partition_point(is_not_above) };
    start..end.max(start)
}

/// The opacity at a line's centre for one molecule per cm² in each lower sublevel, over a FWHM of 1 km/s.
fn strength(line: &Line) -> f64 {
    let wavelength_cm = C_KMS * 1e5 / (line.rest_mhz * 1e6);
    wavelength_cm.powi(3) / (8.0 * PI) * line.einstein_a * line.g_up * FWHM_PER_SIGMA / (TAU.sqrt() * 1e5)
}

/// The opacity at the peak of one of an entry's lines.
pub fn line_opacity(entry: &Entry, line: &Line, component: &Component) -> f64 {
    non_lte::line_opacity(entry, line, component).unwrap_or_else(|| {
        opacity(strength(line), line.e_low_k, K_PER_MHZ * line.rest_mhz, &entry.partition, component)
    })
}

fn opacity(strength: f64, e_low_k: f64, photon_k: f64, partition: &Partition, gas: &Component) -> f64 {
    let lower_cm2 = gas.column_cm2 * (-e_low_k / gas.t_ex_k - partition.at(gas.t_ex_k.ln()).0).exp();
    strength * lower_cm2 * -(-photon_k / gas.t_ex_k).exp_m1() * gas.profile.peak() / gas.fwhm_kms
}
