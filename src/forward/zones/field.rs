//! The lines of zoned layers, listed by the blocks that they reach.

use crate::forward::excitation::{Excited, Lte, Response};
use crate::forward::sampling::Sampling;
use crate::forward::{Component, ForwardModel, Layer, Stretch, grow, instrument};
use crate::physics::{C_KMS, combined_kms, redshift, shifted_mhz};
use crate::source::envelope::Envelope;
use crate::source::{Placement, Profile};
use crate::survey::band::{BLOCK, Segment};
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

/// The size, squared, of gas that fills any beam.
const BOUNDLESS_ARCSEC2: f32 = 1e30;

/// A uniform disc of one entry's gas: a layer, or a part of its envelope.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Disc {
    /// Which of the drawn layers it belongs to.
    pub layer: usize,
    /// See [`depth`].
    pub depth: i32,
    pub size_arcsec2: f32,
    pub fwhm_kms: f32,
    pub profile: Profile,
    pub is_lte: bool,
    /// As in [`crate::source::envelope::Slab`].
    pub is_heated: bool,
    pub envelope_slopes: Option<[[f32; 5]; 4]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Line {
    /// In channels from the start of its strip.
    pub centre: f32,
    /// The growth of its profile's u with each channel.
    pub pace: f32,
    pub peak: f32,
    pub source_k: f32,
}

/// One disc's lines in one block.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Span {
    pub disc: u32,
    pub lines: [u32; 2],
    /// The block's first channel, from the start of its strip.
    pub origin: f32,
    /// How many each channel needs.
    pub samples: u32,
    /// One more than the index of the block's next span; 0 if there is none.
    next: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Field {
    pub discs: Vec<Disc>,
    pub lines: Vec<Line>,
    /// For each line, if it was drawn with slopes.
    #[serde(skip)]
    pub responses: Vec<Response>,
    /// Those that have lines, in no order.
    pub blocks: Vec<u32>,
    spans: Vec<Span>,
    /// For each block of the band, one more than the index of its first span; 0 if it has none.
    heads: Vec<u32>,
}

/// A place along the line of sight, which grows toward us: a zone, and the steps of its envelopes and dust around it.
pub(super) fn depth(zone: u16, step: i32) -> i32 {
    i32::from(zone) * (2 * Envelope::SHELLS as i32 + 3) + step
}

pub(super) fn dust_step(lies: Placement) -> i32 {
    (lies as i32 - Placement::Mixed as i32) * (Envelope::SHELLS as i32 + 1)
}

impl Field {
    /// A block's spans, the largest disc first.
    #[inline(always)]
    pub fn spans(&self, block: usize) -> impl Iterator<Item = &Span> {
        let span = |link: u32| self.spans.get((link as usize).wrapping_sub(1));
        std::iter::successors(self.heads.get(block).and_then(|&head| span(head)), move |last| span(last.next))
    }

    /// Replaces the field with that of the zoned ones among some layers.
    #[inline(always)]
    pub fn draw<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        forward: &ForwardModel,
        stretch: &Stretch,
        layers: &[Layer],
        excited: &mut Excited,
    ) {
        self.blocks.drain(..).for_each(|block| self.heads[block as usize] = 0);
        grow(&mut self.heads, forward.band.channels() / BLOCK);
        self.discs.clear();
        self.lines.clear();
        self.responses.clear();
        self.spans.clear();
        for (gas, disc) in discs(layers) {
            let table = &forward.tables[layers[disc.layer].entry];
            let lte = Lte::new(forward, table, &gas);
            let solved =
                table.collisional.as_ref().and_then(|own| own.solve(&gas, redshift(forward.v_lsr_kms), SLOPES));
            let doppler = shifted_mhz(1.0, combined_kms(forward.v_lsr_kms, gas.offset_kms));
            self.discs.push(disc);
            for (index, lines) in forward.strips_reached(table, &gas, stretch) {
                let strip = &forward.strips[index];
                let sampling = Sampling::new(&gas, strip, forward.extremes[index].least_zoned_tau(&gas));
                match &solved {
                    None => lte.excite::<S, SLOPES, true>(simd, table, lines.clone(), sampling.cull_tau, excited),
                    Some(solved) => {
                        solved.excite(lines.clone(), sampling.cull_tau, excited, SLOPES.then_some(&mut self.responses))
                    }
                }
                if excited.count == 0 {
                    continue;
                }
                let (first, rest_mhz) = (self.lines.len(), &table.rest_mhz[lines]);
                let (per_mhz, origin) = (doppler / strip.step_mhz, strip.first_mhz / strip.step_mhz);
                let pace_mhz = (-2.0 * C_KMS / (gas.fwhm_kms * per_mhz)) as f32;
                let picked = excited.indices[..excited.count].iter().zip(&excited.peaks).zip(&excited.sources_k);
                self.lines.extend(picked.map(|((&index, &peak), &source_k)| {
                    let rest_mhz = rest_mhz[index as usize];
                    Line {
                        centre: (rest_mhz * per_mhz - origin) as f32,
                        pace: pace_mhz / rest_mhz as f32,
                        peak,
                        source_k,
                    }
                }));
                if SLOPES && solved.is_none() {
                    self.responses.extend((0..excited.count).map(|line| excited.response(line)));
                }
                let [detail, reach] = sampling.in_channels(&gas.profile, excited.most_tau);
                self.link(strip, first, reach + 0.5, instrument::sample_count(detail));
            }
        }
    }

    /// Lists the last disc's lines from `first` on, which ascend, under the blocks within `reach` channels of them.
    #[inline(always)]
    fn link(&mut self, strip: &Segment, first: usize, reach: f32, samples: u32) {
        let (blocks, disc) = (strip.blocks(), self.discs.len() as u32 - 1);
        let first_span = self.spans.len();
        // The blocks before this one have their spans, of which the last are those of the blocks just before it.
        let mut linked = 0;
        for (index, line) in (first as u32..).zip(&self.lines[first..]) {
            let start = ((line.centre - reach + 1.0) / BLOCK as f32) as u32 as usize;
            let end = (((line.centre + reach) / BLOCK as f32 + 1.0) as u32 as usize).min(blocks.len());
            let shared = linked.min(end).saturating_sub(start).min(self.spans.len() - first_span);
            let count = self.spans.len();
            self.spans[count - shared..].iter_mut().for_each(|span| span.lines[1] = index + 1);
            for block in start.max(linked)..end {
                let head = &mut self.heads[blocks.start + block];
                if *head == 0 {
                    self.blocks.push((blocks.start + block) as u32);
                }
                self.spans.push(Span {
                    disc,
                    lines: [index, index + 1],
                    origin: (block * BLOCK) as f32,
                    samples,
                    next: *head,
                });
                *head = self.spans.len() as u32;
            }
            linked = linked.max(end);
        }
    }
}

/// The discs of the zoned layers, each with its gas, the smallest first.
fn discs(layers: &[Layer]) -> Vec<(Component, Disc)> {
    let mut discs = Vec::new();
    for (layer, Layer { component, .. }) in layers.iter().enumerate().filter(|(_, layer)| layer.component.is_zoned()) {
        let disc = |gas: &Component, step: i32| Disc {
            layer,
            depth: depth(component.zone_number(), step),
            size_arcsec2: if gas.foreground { BOUNDLESS_ARCSEC2 } else { (gas.size_arcsec as f32).powi(2) },
            fwhm_kms: gas.fwhm_kms as f32,
            profile: gas.profile,
            is_lte: gas.non_lte.is_none(),
            is_heated: true,
            envelope_slopes: None,
        };
        match component.envelope {
            None => discs.push((*component, disc(component, 0))),
            Some(envelope) => discs.extend(envelope.slabs(component).map(|slab| {
                let envelope_slopes = Some(slab.slopes.map(|row| row.map(|slope| slope as f32)));
                (slab.gas, Disc { is_heated: slab.is_heated, envelope_slopes, ..disc(&slab.gas, slab.step) })
            })),
        }
    }
    discs.sort_by(|a, b| a.1.size_arcsec2.total_cmp(&b.1.size_arcsec2));
    discs
}
