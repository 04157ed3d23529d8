//! A model that is laid out on its channels once, and then evaluated again and again for another program's fit.

mod parameters;

pub use parameters::FreeParameter;

use crate::catalog::Entry;
use crate::error::{Blame, ErrorKind};
use crate::forward::{Behind, ForwardModel, Workspace};
use crate::identify::findings::Findings;
use crate::inference::{FixedModel, ParameterMap, Variable};
use crate::source::spec::MoleculeSpec;
use crate::source::ties::{Address, Slot, Ties};
use crate::source::{Layer, Parameter};
use crate::store::Table;
use crate::store::model_file::model_toml;
use crate::survey::band::{BLOCK, Band};
use anyhow::{Result, ensure};
use parameters::{chosen, free};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::f64::consts::LN_10;
use std::ops::Range;

#[derive(Serialize, Deserialize)]
pub struct PreparedModel {
    pub parameters: Vec<FreeParameter>,
    forward: ForwardModel,
    /// Of the molecules that have a free parameter, or are tied to one that has.
    map: ParameterMap,
    /// The index in `specs` of each of the map's parts.
    varied: Vec<usize>,
    specs: Vec<MoleculeSpec>,
    /// Without their lines, for their names.
    entries: Vec<Entry>,
    /// All other molecules, drawn once.
    fixed: Option<FixedModel>,
    /// For each block of the band, its place among the channels when the padding is left out.
    places: Vec<Range<usize>>,
    /// None if there is no data.
    misfit: Option<Misfit>,
}

/// The data less the fixed molecules, in units of the noise. Both arrays are zero in blank channels.
#[derive(Serialize, Deserialize)]
struct Misfit {
    sigmas: Vec<f32>,
    per_k: Vec<f32>,
    chi_square: f64,
}

impl PreparedModel {
    /// `vary` names species or parameters. If it is empty, all numbers vary that the model does not fix.
    pub fn new(
        band: Band,
        entries: &[Entry],
        v_lsr_kms: f64,
        specs: Vec<MoleculeSpec>,
        vary: &[String],
    ) -> Result<Self> {
        let forward = ForwardModel::new(band, entries, v_lsr_kms);
        let chosen = chosen(&specs, entries, vary).blame(ErrorKind::Model)?;
        let (mut map, mut varied, mut others) = (ParameterMap::default(), Vec::new(), Vec::new());
        let (ties, mut parameters) = (Ties::new(&specs), BTreeMap::new());
        let value = |spec: &MoleculeSpec, place, parameter| Variable::fixed(spec.value(Slot::Value(place, parameter)));
        let ratio = |spec: &MoleculeSpec, member: usize| Variable::fixed(spec.molecule.members[member].ratio);
        for (set, mut own) in ParameterMap::of_specs(&specs, value, ratio) {
            for (index, address) in addresses(&own, &set) {
                let owner @ (at, slot) = ties.owner(address).unwrap_or(address);
                own.variables[index] = Variable::fixed(specs[at].value(slot));
                if let Some(name) = chosen.get(&owner) {
                    let (parameter, variable) = free(name, &specs[at], slot, map.variables.len() + index);
                    own.variables[index] = variable;
                    parameters.insert(owner, parameter);
                }
            }
            if own.variables.iter().any(Variable::is_free) {
                map.append(&own);
                varied.extend(set);
            } else {
                others.extend(own.layers_at(&own.start()));
            }
        }
        let band = &forward.band;
        let mut fixed = FixedModel::new(band.data_k.clone(), band.noise_k.clone());
        fixed.exchange(&forward, &[], &others);
        let mut places: Vec<Range<usize>> = Vec::new();
        for segment in &band.segments {
            let first = places.last().map_or(0, |last| last.end);
            let starts = (0..segment.len).step_by(BLOCK);
            places.extend(starts.map(|start| first + start..first + segment.len.min(start + BLOCK)));
        }
        Ok(Self {
            parameters: parameters.into_values().collect(),
            entries: entries
                .iter()
                .map(|entry| Entry { lines: Vec::new(), twins: Vec::new(), ..entry.clone() })
                .collect(),
            misfit: Misfit::of(&fixed),
            fixed: (!others.is_empty()).then_some(fixed),
            forward,
            map,
            varied,
            specs,
            places,
        })
    }

    pub fn channels(&self) -> usize {
        self.places.last().map_or(0, |last| last.end)
    }

    /// Each channel's frequency, data and noise.
    pub fn channel_table(&self) -> Table<'static> {
        let band = &self.forward.band;
        let channels = || band.segments.iter().flat_map(|segment| segment.channels().map(move |at| (segment, at)));
        let if_observed = |value_k: f32| self.misfit.is_some().then_some(f64::from(value_k));
        Table::default()
            .numbers("freq_mhz", channels().map(|(segment, at)| segment.freq_mhz(at as f64)))
            .numbers("data_k", channels().map(|(_, at)| if_observed(band.data_k[at])))
            .numbers("noise_k", channels().map(|(_, at)| if_observed(band.noise_k[at])))
    }

    /// Adds the brightness of each of the [`Self::channels`] to `out_k`.
    pub fn spectrum(&self, values: &[f64], out_k: &mut [f32]) -> Result<()> {
        let mut add = |block: usize, values_k: &[f32]| {
            let (out_k, values_k) = (&mut out_k[self.places[block].clone()], &values_k.as_chunks::<BLOCK>().0[block]);
            // All but a segment's last block are whole, and a loop of known length is one of vectors.
            match out_k.first_chunk_mut::<BLOCK>() {
                Some(whole_k) => *whole_k = std::array::from_fn(|lane| whole_k[lane] + values_k[lane]),
                None => out_k.iter_mut().zip(values_k).for_each(|(out_k, value_k)| *out_k += value_k),
            }
        };
        if let Some(fixed) = &self.fixed {
            (0..self.places.len()).for_each(|block| add(block, fixed.model_k()));
        }
        self.evaluate(values, |drawn| drawn.blocks().iter().for_each(|&block| add(block, drawn.values_k())))
    }

    /// The sum over the channels that are not blank of ((data − model) / noise)².
    pub fn chi_square(&self, values: &[f64]) -> Result<f64> {
        let Some(misfit) = &self.misfit else { anyhow::bail!("the model was prepared on channels that have no data") };
        self.evaluate(values, |drawn| {
            let mut changes = [0.0; BLOCK];
            for &block in drawn.blocks() {
                let [model_k, sigmas, per_k] =
                    [drawn.values_k(), &misfit.sigmas, &misfit.per_k].map(|all| &all.as_chunks::<BLOCK>().0[block]);
                for lane in 0..BLOCK {
                    let model_sigmas = f64::from(model_k[lane] * per_k[lane]);
                    changes[lane] += model_sigmas * (model_sigmas - 2.0 * f64::from(sigmas[lane]));
                }
            }
            misfit.chi_square + changes.iter().sum::<f64>()
        })
    }

    /// Writes the slopes that are not zero into `out`, which has a row of [`Self::channels`] for each parameter.
    pub fn jacobian(&self, values: &[f64], out: &mut [f32]) -> Result<()> {
        let layers = self.layers(values)?;
        let mut rows = vec![(0, 0.0); self.map.variables.len()];
        for (row, (parameter, &value)) in self.parameters.iter().zip(values).enumerate() {
            let per_unit = if self.map.variables[parameter.variable].is_log { value.recip() } else { 1.0 };
            rows[parameter.variable] = (row * self.channels(), if parameter.is_log10 { LN_10 } else { per_unit });
        }
        Workspace::with(&self.forward, |drawn| {
            drawn.evaluate_with_slopes(&self.forward, self.behind(), &layers, &self.map.indices(), rows.len());
            for &block in drawn.blocks() {
                for (variable, slopes_k) in drawn.slopes_k(block) {
                    let (start, factor) = rows[variable];
                    let pairs = out[start..][self.places[block].clone()].iter_mut().zip(slopes_k.0);
                    pairs.for_each(|(out, slope_k)| *out = slope_k * factor as f32);
                }
            }
        });
        Ok(())
    }

    /// The model file with these values.
    pub fn toml(&self, values: &[f64]) -> Result<String> {
        let mut specs = self.specs.clone();
        for (&at, molecule) in self.varied.iter().zip(self.map.molecules(&self.point(values)?)) {
            specs[at].molecule = molecule;
        }
        let (entries, v_lsr_kms) = (self.entries.clone(), self.forward.v_lsr_kms);
        Ok(model_toml(&Findings { entries, v_lsr_kms, ..Findings::default() }, &specs))
    }

    /// For another process of the same release.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_vec(self)?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(postcard::from_bytes(bytes)?)
    }

    fn behind(&self) -> Behind<'_> {
        self.fixed.as_ref().map_or(Behind::NOTHING, |fixed| fixed.behind())
    }

    fn evaluate<T>(&self, values: &[f64], read: impl FnOnce(&Workspace) -> T) -> Result<T> {
        let layers = self.layers(values)?;
        Ok(Workspace::with(&self.forward, |workspace| {
            workspace.evaluate(&self.forward, self.behind(), &layers);
            read(workspace)
        }))
    }

    fn layers(&self, values: &[f64]) -> Result<Vec<Layer>> {
        Ok(self.map.layers_at(&self.point(values)?))
    }

    /// The map's variables, from the caller's values.
    fn point(&self, values: &[f64]) -> Result<Vec<f64>> {
        let point = || {
            let count = self.parameters.len();
            ensure!(values.len() == count, "the model has {count} free parameters, and was given {}", values.len());
            let mut x = self.map.start();
            for (parameter, &value) in self.parameters.iter().zip(values) {
                let FreeParameter { name, plausible: [low, high], is_log10, variable, .. } = parameter;
                ensure!((*low..=*high).contains(&value), "{name} is {value:?}, but must be from {low:?} to {high:?}");
                x[*variable] = match self.map.variables[*variable].is_log {
                    true if *is_log10 => LN_10 * value,
                    true => value.ln(),
                    false => value,
                };
            }
            Ok(x)
        };
        point().blame(ErrorKind::Model)
    }
}

impl Misfit {
    fn of(fixed: &FixedModel) -> Option<Self> {
        let channels = fixed.data_k.iter().zip(fixed.model_k()).zip(fixed.noise_k.iter());
        let scaled = |((data_k, model_k), noise_k): ((&f32, &f32), &f32)| {
            if data_k.is_finite() { ((data_k - model_k) / noise_k, noise_k.recip()) } else { (0.0, 0.0) }
        };
        let (sigmas, per_k): (Vec<f32>, Vec<f32>) = channels.map(scaled).unzip();
        let chi_square = sigmas.iter().map(|&sigmas| f64::from(sigmas).powi(2)).sum();
        per_k.iter().any(|&per_k| per_k > 0.0).then_some(Self { sigmas, per_k, chi_square })
    }
}

/// Each number of a map's molecules, after the index of its variable.
fn addresses(map: &ParameterMap, set: &[usize]) -> Vec<(usize, Address)> {
    let mut all = Vec::new();
    for (part, &at) in map.parts.iter().zip(set) {
        for (place, (indices, _)) in part.components.iter().enumerate() {
            all.extend(
                indices.iter().zip(Parameter::VALUES).map(|(&index, own)| (index, (at, Slot::Value(place, own)))),
            );
        }
        all.extend(part.members.iter().map(|&(entry, index)| (index, (at, Slot::Ratio(entry)))));
    }
    let extras = map.extras.iter();
    all.extend(extras.map(|own| (own.variable, (set[own.part], Slot::Value(own.component, own.parameter)))));
    all
}
