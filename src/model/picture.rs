//! A change to the spectrum that can be kept until it is wanted, as only the blocks that it touches.

use super::{Behind, Canvas, Layer, Stage};
use crate::cores;
use crate::simd::LEVEL;
use crate::survey::band::BLOCK;

/// A block's index in the band, and its values.
pub type Patch = (usize, [f32; BLOCK]);

#[derive(Default)]
pub struct Picture {
    /// The patches of each stretch, ascending.
    pub stretches: Vec<Vec<Patch>>,
}

impl Picture {
    /// What some layers do to what is behind them.
    pub fn of(stage: &Stage, behind: Behind, layers: &[Layer]) -> Self {
        Self { stretches: Canvas::by_stretch(stage, behind, layers, |canvas| canvas.patches().collect()) }
    }

    /// From one set of emitting layers to another, with nothing in front of them.
    pub fn of_change(stage: &Stage, old: &[Layer], new: &[Layer]) -> Self {
        let paint = |canvas: &mut Canvas| {
            canvas.paint_over(*LEVEL, stage, Behind::NOTHING, old);
            canvas.negate();
            canvas.paint_over(*LEVEL, stage, Behind::NOTHING, new);
            canvas.patches().collect()
        };
        let stretches = stage.stretches(old.iter().chain(new), false);
        Self { stretches: cores::map(stretches, |stretch| Canvas::within(stage, stretch, paint)) }
    }

    pub fn patches(&self) -> impl Iterator<Item = &Patch> + Clone {
        self.stretches.iter().flatten()
    }
}
