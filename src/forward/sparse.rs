//! A change to the spectrum that can be kept until it is wanted, as only the blocks that it touches.

use super::{Behind, ForwardModel, Layer, Workspace};
use crate::cores;
use crate::simd::LEVEL;
use crate::survey::band::BLOCK;

/// A block's index in the band, and its values.
pub type Patch = (usize, [f32; BLOCK]);

#[derive(Default)]
pub struct SparseSpectrum {
    /// The patches of each stretch, ascending.
    pub stretches: Vec<Vec<Patch>>,
}

impl SparseSpectrum {
    /// What some layers do to what is behind them.
    pub fn of(forward: &ForwardModel, behind: Behind, layers: &[Layer]) -> Self {
        Self { stretches: Workspace::by_stretch(forward, behind, layers, |workspace| workspace.patches().collect()) }
    }

    /// From one set of emitting layers to another, in no zone and with nothing in front of them.
    pub fn of_change(forward: &ForwardModel, old: &[Layer], new: &[Layer]) -> Self {
        let evaluate = |workspace: &mut Workspace| {
            workspace.accumulate(*LEVEL, forward, Behind::NOTHING, old);
            workspace.negate();
            workspace.accumulate(*LEVEL, forward, Behind::NOTHING, new);
            workspace.patches().collect()
        };
        let stretches = forward.stretches(old.iter().chain(new), false);
        Self { stretches: cores::map(stretches, |stretch| Workspace::within(forward, stretch, evaluate)) }
    }

    pub fn patches(&self) -> impl Iterator<Item = &Patch> + Clone {
        self.stretches.iter().flatten()
    }
}
