//! The data, and the rest of the model, against which some layers are fitted.

use super::Likelihood;
use crate::model::{Behind, Canvas, Layer, Stage};
use crate::survey::band::BLOCK;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Each array has a value for each channel of the band. A clone shares them until it changes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rest {
    /// Less its baseline. NaN where it is blank or masked.
    #[serde(with = "crate::floats")]
    pub data_k: Arc<Vec<f32>>,
    #[serde(with = "crate::floats")]
    pub noise_k: Arc<Vec<f32>>,
    #[serde(with = "crate::floats")]
    model_k: Arc<Vec<f32>>,
    clouds: Vec<Layer>,
    /// Both are empty while there are no clouds.
    #[serde(with = "crate::floats")]
    transmission: Arc<Vec<f32>>,
    #[serde(with = "crate::floats")]
    emission_k: Arc<Vec<f32>>,
}

impl Rest {
    /// With no model yet.
    pub fn new(data_k: Vec<f32>, noise_k: Vec<f32>) -> Self {
        Self {
            model_k: Arc::new(vec![0.0; data_k.len()]),
            data_k: Arc::new(data_k),
            noise_k: Arc::new(noise_k),
            clouds: Vec::new(),
            transmission: Arc::default(),
            emission_k: Arc::default(),
        }
    }

    pub fn model_k(&self) -> &[f32] {
        &self.model_k
    }

    pub fn behind(&self, shift: usize) -> Behind<'_> {
        Behind { model_k: &self.model_k, transmission: &self.transmission, shift }
    }

    /// What is left when layers that are in the model are taken out.
    pub fn without(&self, stage: &Stage, layers: &[Layer]) -> Self {
        let mut rest = self.clone();
        rest.exchange(stage, layers, &[]);
        rest
    }

    /// Takes the `old` layers out of the model, and puts the `new` ones in.
    pub fn exchange(&mut self, stage: &Stage, old: &[Layer], new: &[Layer]) {
        let split = |layers: &[Layer]| layers.iter().partition::<Vec<Layer>, _>(|layer| layer.component.foreground);
        let ((old_clouds, old), (new_clouds, new)) = (split(old), split(new));
        Canvas::with(stage, |canvas| {
            if old != new {
                canvas.paint_difference(stage, &old, &new);
                self.add_emission(canvas);
            }
            if old_clouds != new_clouds {
                self.clouds.retain(|cloud| !old_clouds.contains(cloud));
                self.clouds.extend(new_clouds);
                self.shade(stage, canvas);
            }
        });
    }

    /// Makes the exchange only if it lowers the cost by more than `least`, and says whether it did.
    pub fn exchange_if(&mut self, stage: &Stage, old: &[Layer], new: &[Layer], by: Likelihood, least: f64) -> bool {
        let is_kept = |layer: &Layer, others: &[Layer]| !layer.component.foreground && others.contains(layer);
        let changed = |ours: &[Layer], others| {
            ours.iter().filter(|layer| !is_kept(layer, others)).copied().collect::<Vec<Layer>>()
        };
        let (old, new) = (changed(old, new), changed(new, old));
        if old.iter().chain(&new).any(|layer| layer.component.foreground) {
            let mut rest = self.without(stage, &old);
            let [before, after] = [&old, &new].map(|layers| {
                Canvas::with(stage, |canvas| {
                    canvas.paint(stage, rest.behind(0), layers);
                    by.cost(&rest, 0, canvas)
                })
            });
            if before - after > least {
                rest.exchange(stage, &[], &new);
                *self = rest;
            }
            return before - after > least;
        }
        // Emission adds, so one picture of the difference does for both the test and the change.
        Canvas::with(stage, |canvas| {
            canvas.paint_difference(stage, &old, &new);
            self.add_emission(canvas);
            canvas.negate(&self.transmission);
            let is_better = by.cost(self, 0, canvas) > least;
            if !is_better {
                canvas.paint_difference(stage, &new, &old);
                self.add_emission(canvas);
            }
            is_better
        })
    }

    fn add_emission(&mut self, canvas: &Canvas) {
        let (model_k, emission_k) = (Arc::make_mut(&mut self.model_k), Arc::make_mut(&mut self.emission_k));
        for channels in canvas.blocks().iter().map(|block| block * BLOCK..(block + 1) * BLOCK) {
            let ours_k = &canvas.values_k()[channels.clone()];
            if self.transmission.is_empty() {
                model_k[channels].iter_mut().zip(ours_k).for_each(|(model_k, k)| *model_k += k);
            } else {
                emission_k[channels.clone()].iter_mut().zip(ours_k).for_each(|(emission_k, k)| *emission_k += k);
                let dimmed_k = ours_k.iter().zip(&self.transmission[channels.clone()]).map(|(k, share)| k * share);
                model_k[channels].iter_mut().zip(dimmed_k).for_each(|(model_k, k)| *model_k += k);
            }
        }
    }

    /// Puts the clouds in front of the emission.
    fn shade(&mut self, stage: &Stage, canvas: &mut Canvas) {
        if self.emission_k.is_empty() {
            self.emission_k = self.model_k.clone();
        }
        let mut shade = |spectrum_k: &mut [f32]| {
            canvas.paint(stage, Behind { model_k: spectrum_k, ..Behind::NOTHING }, &self.clouds);
            let channels: Vec<usize> = canvas.channels().collect();
            channels.iter().for_each(|&channel| spectrum_k[channel] += canvas.values_k()[channel]);
            channels
        };
        let mut model_k = self.emission_k.to_vec();
        let shaded = shade(&mut model_k);
        // The transmission is how much of one more kelvin gets through.
        let mut transmission = vec![1.0; model_k.len()];
        shaded.iter().for_each(|&channel| transmission[channel] += self.emission_k[channel]);
        shade(&mut transmission);
        shaded.iter().for_each(|&channel| transmission[channel] -= model_k[channel]);
        (self.model_k, self.transmission) = (Arc::new(model_k), Arc::new(transmission));
    }
}
