//! The zoned layers of a fixed model, kept so that a change to one species is traced only where that has lines.

use super::field::Field;
use crate::cores;
use crate::forward::excitation::Excited;
use crate::forward::{Behind, ForwardModel, Layer, Patch, SparseSpectrum, Workspace};
use crate::simd::{LEVEL, dispatch};
use crate::source::{Continuum, Dust};
use serde::{Deserialize, Serialize};

/// A zone's dust stays when its gas is taken out, so that what a species adds to the spectrum is only its lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Medium {
    pub(super) layers: Vec<Layer>,
    /// By zone, ascending.
    pub(super) dust: Vec<(u16, Dust)>,
    pub(super) continuum: Option<Continuum>,
    pub(super) field: Field,
    /// In each channel, less the continuum, and before any cloud without a zone.
    #[serde(with = "crate::floats")]
    pub(super) brightness_k: Vec<f32>,
}

impl Medium {
    /// The medium with some zoned layers in the place of others, and the change in its brightness.
    pub fn exchanged(&self, forward: &ForwardModel, old: &[Layer], new: &[Layer]) -> (Self, SparseSpectrum) {
        let mut layers = self.layers.clone();
        for layer in old {
            layers.iter().position(|held| held == layer).map(|at| layers.remove(at));
        }
        layers.extend(new);
        let (mut dust, mut brightness_k) = (self.dust.clone(), self.brightness_k.clone());
        lay_dust(&mut dust, new);
        brightness_k.resize(forward.band.channels(), 0.0);
        let continuum = continuum_carrier(new).map_or(self.continuum, |at| new[at].component.continuum);
        let mut medium = Self { field: drawn(forward, &layers), layers, dust, continuum, brightness_k };

        let is_whole = medium.dust != self.dust || continuum != self.continuum || self.layers.is_empty();
        let mut blocks = if is_whole {
            [&self.field.blocks[..], &medium.field.blocks].concat()
        } else {
            drawn(forward, &[old, new].concat()).blocks
        };
        blocks.sort_unstable();
        blocks.dedup();
        let behind = Behind { medium: Some(&medium), ..Behind::NOTHING };
        let trace = |blocks: &[u32]| -> Vec<Patch> {
            Workspace::with(forward, |workspace| {
                workspace.retrace(forward, behind, blocks);
                workspace.patches().collect()
            })
        };
        let change = SparseSpectrum { stretches: cores::map(blocks.chunks(PIECE_BLOCKS), trace) };
        let held_k = medium.brightness_k.as_chunks_mut::<{ crate::survey::band::BLOCK }>().0;
        for (block, added_k) in change.patches() {
            held_k[*block].iter_mut().zip(added_k).for_each(|(held_k, added_k)| *held_k += added_k);
        }
        (medium, change)
    }
}

/// So many blocks take long enough to trace that they are worth lending to another core.
const PIECE_BLOCKS: usize = 500;

fn drawn(forward: &ForwardModel, layers: &[Layer]) -> Field {
    let (mut field, mut excited) = (Field::default(), Excited::default());
    dispatch!(*LEVEL, simd => field.draw::<_, false>(simd, forward, &forward.whole(), layers, &mut excited));
    field
}

/// The last zoned layer that states a continuum, which is then behind all zones.
pub(super) fn continuum_carrier(layers: &[Layer]) -> Option<usize> {
    layers.iter().rposition(|layer| layer.component.is_zoned() && layer.component.continuum.is_some())
}

/// Gives each zone the dust of the last layer that carries some for it.
pub(super) fn lay_dust(dust: &mut Vec<(u16, Dust)>, layers: &[Layer]) {
    for zone in layers.iter().filter_map(|layer| layer.component.zone) {
        let Some(own) = zone.dust else { continue };
        match dust.binary_search_by_key(&zone.number, |held| held.0) {
            Ok(at) => dust[at].1 = own,
            Err(at) => dust.insert(at, (zone.number, own)),
        }
    }
}
