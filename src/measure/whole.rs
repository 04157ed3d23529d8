//! A finished run's model, ready to be drawn again.

use crate::forward::{ForwardModel, Workspace};
use crate::identify::findings::Findings;
use crate::inference::FixedModel;
use crate::source::{Layer, Molecule};
use crate::survey::band::BLOCK;

pub struct WholeModel {
    pub forward: ForwardModel,
    pub layers: Vec<Layer>,
    /// All the layers, on the data less its baseline.
    pub fixed: FixedModel,
}

impl WholeModel {
    pub fn new(findings: &Findings) -> Self {
        let Findings { band, baseline_k, .. } = findings;
        let forward = ForwardModel::new(band.clone(), &findings.entries, findings.v_lsr_kms);
        let layers: Vec<Layer> = findings.molecules.iter().flat_map(Molecule::layers).collect();
        let data_k = band.data_k.iter().zip(baseline_k).map(|(data_k, baseline_k)| data_k - baseline_k).collect();
        let mut fixed = FixedModel::new(data_k, band.noise_k.clone());
        fixed.exchange(&forward, &[], &layers);
        Self { forward, layers, fixed }
    }

    pub fn layers_of(&self, entry: usize) -> Vec<Layer> {
        self.layers.iter().filter(|layer| layer.entry == entry).copied().collect()
    }

    /// What some layers add to another model, for each channel of the band.
    pub fn added_k(&self, others: &FixedModel, layers: &[Layer]) -> Vec<f32> {
        let mut added_k = vec![0.0; self.forward.band.channels()];
        Workspace::with(&self.forward, |workspace| {
            workspace.evaluate(&self.forward, others.behind(), layers);
            workspace.patches().for_each(|(block, values_k)| added_k.as_chunks_mut::<BLOCK>().0[block] = values_k);
        });
        added_k
    }
}
