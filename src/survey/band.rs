//! All windows of a survey, binned and laid end to end on the one axis that fits work on.

use super::{Beam, Survey, Window};
use crate::cores;
use crate::physics::C_KMS;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The channels in one vector of the kernel. Each segment starts on a multiple of this.
pub const BLOCK: usize = 16;
/// A pass over the band goes to idle cores in pieces of this many channels.
pub const PIECE_CHANNELS: usize = 8192;

/// A window after binning, and its place in the band.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub name: String,
    /// Its first channel's index in the band.
    pub start: usize,
    pub len: usize,
    pub first_mhz: f64,
    pub step_mhz: f64,
    /// Input channels in each channel.
    pub bin: usize,
    pub beam: Beam,
    pub continuum_k: f64,
    /// The rms of one input channel, where the user gave it.
    pub stated_noise_k: Option<f64>,
}

impl Segment {
    pub fn channels(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub fn blocks(&self) -> Range<usize> {
        self.start / BLOCK..(self.start + self.len).div_ceil(BLOCK)
    }

    /// Cuts it evenly, between blocks, into segments of no more than about `most` channels.
    pub fn cut(&self, most: usize) -> impl Iterator<Item = Self> {
        let each = self.len.div_ceil(self.len.div_ceil(most).max(1)).max(1).next_multiple_of(BLOCK);
        self.channels().step_by(each).map(move |start| Self {
            start,
            len: each.min(self.channels().end - start),
            first_mhz: self.freq_mhz(start as f64),
            ..self.clone()
        })
    }

    /// The frequency at a fractional channel of the band.
    pub fn freq_mhz(&self, channel: f64) -> f64 {
        self.first_mhz + (channel - self.start as f64) * self.step_mhz
    }

    /// The fractional channel of the band at a frequency.
    pub fn channel(&self, freq_mhz: f64) -> f64 {
        self.start as f64 + (freq_mhz - self.first_mhz) / self.step_mhz
    }

    /// The outer edges of the first and last channels.
    pub fn range_mhz(&self) -> [f64; 2] {
        [-0.5, self.len as f64 - 0.5].map(|channel| self.first_mhz + channel * self.step_mhz)
    }

    /// The width of the middle channel.
    pub fn step_kms(&self) -> f64 {
        C_KMS * self.step_mhz / (self.first_mhz + 0.5 * self.len as f64 * self.step_mhz)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub segments: Vec<Segment>,
    /// NaN in blank channels, and in the padding that ends each segment on a whole block.
    #[serde(with = "crate::floats")]
    pub data_k: Vec<f32>,
    /// The rms of each binned channel. Positive everywhere, the padding included.
    #[serde(with = "crate::floats")]
    pub noise_k: Vec<f32>,
}

impl Band {
    /// Averages each window's channels in groups of `bin(window)`, and takes a first measure of the noise.
    pub fn new(survey: &Survey, bin: impl Fn(&Window) -> usize) -> Self {
        let mut band = Self::default();
        for window in &survey.windows {
            let bin = bin(window).clamp(1, window.temp_k.len().max(1));
            band.segments.push(Segment {
                name: window.name.clone(),
                start: band.end(),
                len: window.temp_k.len() / bin,
                first_mhz: window.freq_mhz(0.5 * (bin - 1) as f64),
                step_mhz: window.step_mhz * bin as f64,
                bin,
                beam: window.beam,
                continuum_k: window.continuum_k,
                stated_noise_k: window.noise_k,
            });
        }
        band.data_k = band.fill(|index, channels, values| {
            let Segment { start, bin, .. } = band.segments[index];
            let mut bins = survey.windows[index].temp_k.chunks_exact(bin).skip(channels.start - start);
            values.fill_with(|| bins.next().map_or(f32::NAN, mean_of_most));
        });
        band.noise_k = super::noise::first_guess(&band, survey);
        band
    }

    /// The number of channels, with the padding.
    pub fn channels(&self) -> usize {
        self.data_k.len()
    }

    /// Where the last segment's padding ends.
    fn end(&self) -> usize {
        self.segments.last().map_or(0, |last| last.blocks().end * BLOCK)
    }

    /// A value for each channel, the padding included.
    pub fn each_channel(&self, value: impl Fn(&Segment, usize) -> f32 + Sync) -> Vec<f32> {
        self.fill(|index, channels, values| {
            channels.zip(values).for_each(|(channel, slot)| *slot = value(&self.segments[index], channel));
        })
    }

    /// The same, where `piece` gets a segment's index and some of its channels, and writes their values.
    pub fn fill(&self, piece: impl Fn(usize, Range<usize>, &mut [f32]) + Sync) -> Vec<f32> {
        let mut values = vec![0.0; self.end()];
        let (mut left, mut pieces) = (&mut values[..], Vec::new());
        for (index, segment) in self.segments.iter().enumerate() {
            let ours = left.split_off_mut(..segment.blocks().len() * BLOCK).expect("the segments tile the band");
            let starts = (segment.start..).step_by(PIECE_CHANNELS);
            pieces.extend(starts.zip(ours.chunks_mut(PIECE_CHANNELS)).map(|(start, values)| (index, start, values)));
        }
        cores::map(pieces, |(index, start, values)| piece(index, start..start + values.len(), values));
        values
    }

    /// The beam in the middle of the band.
    pub fn beam_arcsec(&self) -> f64 {
        let segment = self.segment_of(self.channels() / 2);
        segment.beam.arcsec(segment.freq_mhz((self.channels() / 2) as f64))
    }

    /// The segment that holds a channel of the band.
    pub fn segment_of(&self, channel: usize) -> &Segment {
        &self.segments[self.segments.partition_point(|segment| segment.start <= channel) - 1]
    }

    /// The segment that covers a frequency.
    pub fn segment_at(&self, freq_mhz: f64) -> Option<&Segment> {
        let next = self.segments.get(self.segments.partition_point(|segment| segment.range_mhz()[1] < freq_mhz))?;
        (next.range_mhz()[0] <= freq_mhz).then_some(next)
    }
}

/// The mean of the channels that are not blank, or NaN if that is under half of them.
fn mean_of_most(values: &[f32]) -> f32 {
    let (sum, count) = values.iter().filter(|v| v.is_finite()).fold((0.0, 0), |(sum, n), v| (sum + v, n + 1));
    if 2 * count >= values.len() { sum / count as f32 } else { f32::NAN }
}
