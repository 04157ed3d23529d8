//! The model cubes' spectra.

use super::Mapper;
use crate::cube::tile::{Finding, Pixel};
use crate::forward::ForwardModel;
use crate::survey::Survey;
use crate::survey::band::Band;
use crate::survey::cube::Cubes;

/// Draws pixels' models on one file's own channels.
pub struct Painter {
    file: usize,
    forward: ForwardModel,
}

impl Painter {
    pub fn new(mapper: &Mapper, cubes: &Cubes, file: usize) -> Self {
        let mut band = Band::new(&Survey { windows: cubes.files[file].windows.clone(), ..Survey::default() }, |_| 1);
        // Lines far under the noise are not drawn, and the reference pixel's own lines make its noise look high.
        band.noise_k.iter_mut().for_each(|noise_k| *noise_k *= 0.2);
        Self { file, forward: ForwardModel::new(band, &mapper.entries, mapper.v_lsr_kms) }
    }

    /// The molecules that were seen, in the file's unit.
    pub fn spectrum(&mut self, cubes: &Cubes, pixel: &Pixel) -> Vec<f32> {
        let level_k = |window: usize| cubes.share_of(self.file, window).map_or(0.0, |share| pixel.continuum_k[share]);
        if self.forward.band.segments.iter().enumerate().any(|(window, at)| at.continuum_k != level_k(window)) {
            let mut band = self.forward.band.clone();
            band.segments.iter_mut().enumerate().for_each(|(window, at)| at.continuum_k = level_k(window));
            self.forward = self.forward.with_band(band);
        }
        let seen = pixel.molecules.iter().filter(|measured| matches!(measured.finding, Finding::Seen(..)));
        let model_k = self.forward.spectrum(seen.flat_map(|measured| measured.molecule.layers()));
        cubes.files[self.file].to_raw(self.forward.band.segments.iter().map(|segment| &model_k[segment.channels()]))
    }
}
