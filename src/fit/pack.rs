//! The paper's fit of one pack: a swarm on the peak-matching loss.

use super::Recipe;
use crate::cores;
use crate::loss::{Observed, Span};
use crate::model::{Behind, Canvas, Layer, Stage};
use crate::optimize::Swarm;
use crate::settings::Loss;
use serde::{Deserialize, Serialize};

/// About this many lines are drawn in one step of a job, which then takes a millisecond or so.
const LINES_PER_STEP: u64 = 400_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    recipe: Recipe,
    loss: Loss,
    swarm: Swarm,
    read: Vec<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub x: Vec<f64>,
    pub loss: f64,
    /// For each block of the band, whether any particle touched it. Data elsewhere made no difference.
    pub read: Vec<bool>,
}

impl Job {
    pub fn new(recipe: Recipe, loss: Loss, swarm: Swarm) -> Self {
        Self { recipe, loss, swarm, read: Vec::new() }
    }

    pub fn step(&mut self, stage: &Stage, observed: &Observed) -> Option<Outcome> {
        let (lines, size) = (self.weight(stage), self.recipe.variables.len());
        let Self { recipe, loss, swarm, read } = self;
        let each = stage.batch(recipe.entries());
        let mut evaluators = Vec::new();
        for _ in 0..=LINES_PER_STEP / (28 * lines) {
            if swarm.is_done() {
                break;
            }
            swarm.step(|positions, costs| {
                evaluators.resize_with(costs.len().div_ceil(each), || Evaluator::new(stage, observed, recipe, *loss));
                let pieces = evaluators.iter_mut().zip(positions.chunks(each * size)).zip(costs.chunks_mut(each));
                cores::map(pieces, |((evaluator, positions), costs)| {
                    positions.chunks(size).zip(costs).for_each(|(x, cost)| *cost = evaluator.loss(x));
                });
            });
        }
        for evaluator in &evaluators {
            read.resize(evaluator.read.len(), false);
            read.iter_mut().zip(&evaluator.read).for_each(|(ever, now)| *ever |= now);
        }
        let (x, loss) = swarm.best();
        swarm.is_done().then(|| Outcome { x: x.to_vec(), loss, read: std::mem::take(read) })
    }

    pub fn weight(&self, stage: &Stage) -> u64 {
        stage.effort(self.recipe.entries()) as u64
    }
}

/// One evaluation of the model and its loss, in buffers that are reused.
pub struct Evaluator<'a> {
    stage: &'a Stage,
    observed: &'a Observed,
    recipe: &'a Recipe,
    loss: Loss,
    layers: Vec<Layer>,
    spans: Vec<Span>,
    read: Vec<bool>,
}

impl<'a> Evaluator<'a> {
    pub fn new(stage: &'a Stage, observed: &'a Observed, recipe: &'a Recipe, loss: Loss) -> Self {
        let read = vec![false; stage.band.segments.last().map_or(0, |last| last.blocks().end)];
        Self { stage, observed, recipe, loss, layers: Vec::new(), spans: Vec::new(), read }
    }

    pub fn loss(&mut self, x: &[f64]) -> f64 {
        self.recipe.layers(x, &mut self.layers);
        Canvas::with(self.stage, |canvas| {
            canvas.paint(self.stage, Behind::NOTHING, &self.layers);
            canvas.blocks().iter().for_each(|&block| self.read[block] = true);
            match self.loss {
                Loss::Peaks => self.observed.peak_loss_k(&self.stage.band, canvas, &mut self.spans),
                Loss::Chi2 => self.observed.chi_square(canvas),
            }
        })
    }
}
