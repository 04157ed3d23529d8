//! The data, and the rest of the model, against which some layers are fitted.

use super::Likelihood;
use crate::cores;
use crate::forward::{Behind, ForwardModel, Medium, Patch, SparseSpectrum};
use crate::source::Layer;
use crate::survey::band::BLOCK;
use serde::{Deserialize, Serialize};
use std::array::from_fn;
use std::sync::Arc;

/// Each array has a value for each channel of the band. A clone shares them until it changes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FixedModel {
    /// Less its baseline. NaN where it is blank or masked.
    #[serde(with = "crate::floats")]
    pub data_k: Arc<Vec<f32>>,
    #[serde(with = "crate::floats")]
    pub noise_k: Arc<Vec<f32>>,
    #[serde(with = "crate::floats")]
    model_k: Arc<Vec<f32>>,
    /// None until a layer is zoned.
    medium: Option<Arc<Medium>>,
    /// The layers in the foreground and in no zone.
    clouds: Vec<Layer>,
    /// Both are empty while there are no clouds.
    #[serde(with = "crate::floats")]
    transmission: Arc<Vec<f32>>,
    #[serde(with = "crate::floats")]
    emission_k: Arc<Vec<f32>>,
}

/// Some layers in the place of others. It does not depend on the rest of the model, so many can be drawn at once.
pub struct Change {
    emission: SparseSpectrum,
    old_clouds: Vec<Layer>,
    new_clouds: Vec<Layer>,
    /// These are traced only when the change is made.
    old_zoned: Vec<Layer>,
    new_zoned: Vec<Layer>,
}

impl Change {
    pub fn new(forward: &ForwardModel, old: &[Layer], new: &[Layer]) -> Self {
        let split = |layers: &[Layer]| {
            let (zoned, plain): (Vec<Layer>, Vec<Layer>) = layers.iter().partition(|layer| layer.component.is_zoned());
            let (clouds, emitting): (Vec<Layer>, Vec<Layer>) =
                plain.iter().partition(|layer| layer.component.foreground);
            (zoned, clouds, emitting)
        };
        let ((mut old_zoned, old_clouds, mut old), (mut new_zoned, new_clouds, mut new)) = (split(old), split(new));
        // A layer that stays is not drawn.
        for (old, new) in [(&mut old, &mut new), (&mut old_zoned, &mut new_zoned)] {
            new.retain(|layer| old.iter().position(|kept| kept == layer).map(|at| old.remove(at)).is_none());
        }
        let emission = if old.is_empty() && new.is_empty() {
            SparseSpectrum::default()
        } else {
            SparseSpectrum::of_change(forward, &old, &new)
        };
        Self { emission, old_clouds, new_clouds, old_zoned, new_zoned }
    }

    fn is_zoned(&self) -> bool {
        !(self.old_zoned.is_empty() && self.new_zoned.is_empty())
    }
}

impl FixedModel {
    /// With no model yet.
    pub fn new(data_k: Vec<f32>, noise_k: Vec<f32>) -> Self {
        Self {
            model_k: Arc::new(vec![0.0; data_k.len()]),
            data_k: Arc::new(data_k),
            noise_k: Arc::new(noise_k),
            medium: None,
            clouds: Vec::new(),
            transmission: Arc::default(),
            emission_k: Arc::default(),
        }
    }

    pub fn model_k(&self) -> &[f32] {
        &self.model_k
    }

    pub fn behind(&self) -> Behind<'_> {
        Behind { model_k: &self.model_k, transmission: &self.transmission, medium: self.medium.as_deref() }
    }

    /// What is left when layers that are in the model are taken out. The dust of their zones stays.
    pub fn without(&self, forward: &ForwardModel, layers: &[Layer]) -> Self {
        let mut fixed = self.clone();
        fixed.exchange(forward, layers, &[]);
        fixed
    }

    /// Takes the `old` layers out of the model, and puts the `new` ones in.
    pub fn exchange(&mut self, forward: &ForwardModel, old: &[Layer], new: &[Layer]) {
        self.apply(forward, &Change::new(forward, old, new));
    }

    /// Makes a change only if it lowers the cost by more than `least`, and says whether it did.
    pub fn apply_if(&mut self, forward: &ForwardModel, change: &Change, by: Likelihood, least: f64) -> bool {
        if change.old_clouds == change.new_clouds && !change.is_zoned() {
            let seen = |patch: &Patch| times(patch, &self.transmission);
            let cost = cores::sum(change.emission.stretches.iter(), |some| by.cost_of(self, some.iter().map(seen)));
            if -cost > least {
                self.apply(forward, change);
            }
            return -cost > least;
        }
        let mut after = self.clone();
        after.apply(forward, change);
        let pairs = self.model_k.as_chunks::<BLOCK>().0.iter().zip(after.model_k.as_chunks::<BLOCK>().0).enumerate();
        let changed = pairs.filter(|(_, (old_k, new_k))| old_k != new_k);
        let patches = changed.map(|(block, (old_k, new_k))| (block, from_fn(|at| new_k[at] - old_k[at])));
        let is_better = -by.cost_of(self, patches) > least;
        if is_better {
            *self = after;
        }
        is_better
    }

    fn apply(&mut self, forward: &ForwardModel, change: &Change) {
        let Change { emission, old_clouds, new_clouds, old_zoned, new_zoned } = change;
        let mut traced = SparseSpectrum::default();
        if change.is_zoned() {
            let medium;
            (medium, traced) = self.medium.take().unwrap_or_default().exchanged(forward, old_zoned, new_zoned);
            self.medium = Some(Arc::new(medium));
        }
        let patches = || emission.patches().chain(traced.patches());
        let has_new_shade = old_clouds != new_clouds;
        if has_new_shade && self.emission_k.is_empty() {
            self.emission_k = self.model_k.clone();
        }
        if !self.emission_k.is_empty() {
            add(&mut self.emission_k, patches().copied());
        }
        if has_new_shade {
            self.clouds.retain(|cloud| !old_clouds.contains(cloud));
            self.clouds.extend(new_clouds);
            self.shade(forward);
        } else {
            add(&mut self.model_k, patches().map(|patch| times(patch, &self.transmission)));
        }
    }

    /// Puts the clouds in front of the emission.
    fn shade(&mut self, forward: &ForwardModel) {
        self.transmission = Arc::new(vec![1.0; self.emission_k.len()]);
        let [on_none, on_one] = [&[], &self.transmission[..]]
            .map(|model_k| SparseSpectrum::of(forward, Behind { model_k, ..Behind::NOTHING }, &self.clouds));
        // The transmission is how much of one more kelvin gets through.
        let lost =
            on_one.patches().zip(on_none.patches()).map(|(one, none)| (one.0, from_fn(|at| one.1[at] - none.1[at])));
        add(&mut self.transmission, lost.clone());
        self.model_k = self.emission_k.clone();
        add(&mut self.model_k, lost.map(|patch| times(&patch, &self.emission_k)).chain(on_none.patches().copied()));
    }
}

/// A shared spectrum is copied only if there is something to add.
fn add(spectrum: &mut Arc<Vec<f32>>, patches: impl Iterator<Item = Patch>) {
    let mut patches = patches.peekable();
    if patches.peek().is_some() {
        let blocks = Arc::make_mut(spectrum).as_chunks_mut::<BLOCK>().0;
        patches.for_each(|(block, added)| blocks[block] = from_fn(|at| blocks[block][at] + added[at]));
    }
}

/// An empty spectrum counts as all ones.
#[inline(always)]
fn times(&(block, values): &Patch, spectrum: &[f32]) -> Patch {
    let factors = spectrum.as_chunks().0.get(block).unwrap_or(&[1.0; BLOCK]);
    (block, from_fn(|at| values[at] * factors[at]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forward::Workspace;
    use crate::forward::tests::{carbon_monoxide, forward_of, window};
    use crate::source::{Component, Zone};
    use proptest::prelude::*;

    /// Emission, clouds and zones that overlap, on one line.
    fn layers() -> impl Strategy<Value = Vec<Layer>> {
        let layer = |(log_column, offset_kms, foreground, size_arcsec, zone): (f64, f64, bool, f64, Option<u16>)| {
            let t_ex_k = if foreground { 2.725 } else { 50.0 };
            let component =
                Component::from_values([size_arcsec, t_ex_k, 10f64.powf(log_column), 5.0, offset_kms], foreground);
            Layer { entry: 0, component: Component { zone: zone.map(Zone::new), ..component } }
        };
        prop::collection::vec(
            (15.0..17.0, -8.0..8.0, prop::bool::weighted(0.3), 10.0..30.0, prop::option::of(1..3u16)).prop_map(layer),
            0..4,
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_change_is_weighed_and_made_as_if_all_were_drawn_afresh(
            (truth, others, kept, old, new) in (layers(), layers(), layers(), layers(), layers())
        ) {
            let forward = forward_of(vec![window(115_250.0, 0.3, 150, 30.0, 4.0)], 0.05, &[carbon_monoxide()], 0.0);
            let empty = FixedModel::new(forward.spectrum(truth), forward.band.noise_k.clone());
            let [old, new] = [old, new].map(|ours| [&kept[..], &ours].concat());
            let [before, after] = [&old, &new].map(|ours| [&others[..], ours].concat());
            let [cost_before, cost_after] = [&before, &after].map(|all| {
                Workspace::by_stretch(&forward, Behind::NOTHING, all, |workspace| Likelihood::EVEN.cost(&empty, workspace))[0]
            });
            let (mut fixed, change) = (empty.clone(), Change::new(&forward, &old, &new));
            fixed.exchange(&forward, &[], &before);
            for (margin, is_made, all) in [(0.2, false, before), (-0.2, true, after)] {
                let least = cost_before - cost_after + margin;
                prop_assert_eq!(fixed.apply_if(&forward, &change, Likelihood::EVEN, least), is_made);
                prop_assert!(fixed.model_k().iter().zip(forward.spectrum(all)).all(|(k, fresh_k)| (k - fresh_k).abs() < 1e-3));
            }
        }
    }
}
