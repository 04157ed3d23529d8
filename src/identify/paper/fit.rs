//! The paper's fit of one pack: a swarm on the peak-matching loss.

use crate::cores;
use crate::executor::Task;
use crate::forward::{Behind, ForwardModel, Workspace};
use crate::identify::paper::matching::{Observed, Room};
use crate::inference::ParameterMap;
use crate::inference::Swarm;
use crate::settings::Loss;
use crate::source::Layer;
use serde::{Deserialize, Serialize};

/// About this many lines are drawn in one step of a job, which then takes a millisecond or so.
const LINES_PER_STEP: u64 = 400_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackFit {
    parameters: ParameterMap,
    loss: Loss,
    swarm: Swarm,
    read: Vec<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BestFit {
    pub x: Vec<f64>,
    pub loss: f64,
    /// For each block of the band, whether any particle touched it. Data elsewhere made no difference.
    pub read: Vec<bool>,
}

impl PackFit {
    pub fn new(parameters: ParameterMap, loss: Loss, swarm: Swarm) -> Self {
        Self { parameters, loss, swarm, read: Vec::new() }
    }
}

impl Task for PackFit {
    const NAME: &'static str = "pack";
    type Background = Observed;
    type Output = BestFit;

    fn step(&mut self, forward: &ForwardModel, observed: &Observed) -> Option<BestFit> {
        let (lines, size) = (self.weight(forward), self.parameters.variables.len());
        let Self { parameters, loss, swarm, read } = self;
        let each = forward.batch(parameters.entries());
        let mut evaluators = Vec::new();
        for _ in 0..=LINES_PER_STEP / (28 * lines) {
            if swarm.is_done() {
                break;
            }
            swarm.step(|positions, costs| {
                evaluators
                    .resize_with(costs.len().div_ceil(each), || Evaluator::new(forward, observed, parameters, *loss));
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
        swarm.is_done().then(|| BestFit { x: x.to_vec(), loss, read: std::mem::take(read) })
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.effort(self.parameters.entries()) as u64
    }
}

/// One evaluation of the model and its loss, in buffers that are reused.
pub struct Evaluator<'a> {
    forward: &'a ForwardModel,
    observed: &'a Observed,
    parameters: &'a ParameterMap,
    loss: Loss,
    layers: Vec<Layer>,
    room: Room,
    read: Vec<bool>,
}

impl<'a> Evaluator<'a> {
    pub fn new(forward: &'a ForwardModel, observed: &'a Observed, parameters: &'a ParameterMap, loss: Loss) -> Self {
        let read = vec![false; forward.band.segments.last().map_or(0, |last| last.blocks().end)];
        Self { forward, observed, parameters, loss, layers: Vec::new(), room: Room::default(), read }
    }

    pub fn loss(&mut self, x: &[f64]) -> f64 {
        self.parameters.layers(x, &mut self.layers);
        Workspace::with(self.forward, |workspace| {
            workspace.evaluate(self.forward, Behind::NOTHING, &self.layers);
            workspace.blocks().iter().for_each(|&block| self.read[block] = true);
            match self.loss {
                Loss::Peaks => self.observed.peak_loss_k(&self.forward.band, workspace, &mut self.room),
                Loss::Chi2 => self.observed.chi_square(workspace),
            }
        })
    }
}
