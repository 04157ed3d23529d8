//! Radiative transfer: layers to brightness, in the blocks of channels that their lines touch.

use super::backlight::Backlight;
use super::jacobian::{Jacobian, ParameterIndices, RATIO};
use super::opacity::Opacity;
use super::zones::Zones;
use super::{ForwardModel, Layer, Medium, Patch, SparseSpectrum, Stretch, instrument, radiation};
use crate::cores;
use crate::simd::{LEVEL, dispatch, load, store};
use crate::source::Parameter;
use crate::survey::band::BLOCK;
use fearless_simd::{Level, f32x16, prelude::*};
use std::cell::RefCell;

/// The rest of the model, on top of which layers are evaluated.
#[derive(Clone, Copy)]
pub struct Behind<'a> {
    /// Empty if there is none.
    pub model_k: &'a [f32],
    /// Of its foreground clouds, which dim the new layers too. Empty if there are none.
    pub transmission: &'a [f32],
    /// Its zones, with which new zoned layers mix. Layers that it holds already are drawn alone, but for its dust.
    pub medium: Option<&'a Medium>,
}

impl Behind<'_> {
    pub const NOTHING: Self = Self { model_k: &[], transmission: &[], medium: None };
}

/// What some layers add to a spectrum. Its buffers are reused, so only a spectrum that is shared among cores allocates.
#[derive(Default)]
pub struct Workspace {
    /// Nothing is evaluated outside it.
    pub(super) stretch: Stretch,
    /// Zero outside the touched blocks.
    pub(super) values_k: Vec<f32>,
    /// A bit for each block.
    touched: Vec<u64>,
    /// The touched blocks, ascending.
    blocks: Vec<usize>,
    opacity: Opacity,
    pub(super) zones: Zones,
    pub(super) jacobian: Jacobian,
}

impl Workspace {
    /// Lends one of this thread's workspaces.
    pub fn with<T>(forward: &ForwardModel, work: impl FnOnce(&mut Self) -> T) -> T {
        Self::within(forward, forward.whole(), work)
    }

    /// What `read` makes of some layers' spectrum, for each of the stretches into which they divide the band.
    pub fn by_stretch<T: Send>(
        forward: &ForwardModel,
        behind: Behind,
        layers: &[Layer],
        read: impl Fn(&Self) -> T + Sync,
    ) -> Vec<T> {
        cores::map(forward.stretches(layers, false), |stretch| {
            Self::within(forward, stretch, |workspace| {
                workspace.accumulate(*LEVEL, forward, behind, layers);
                read(workspace)
            })
        })
    }

    /// Lends a workspace that shows only a stretch of the band.
    pub fn within<T>(forward: &ForwardModel, stretch: Stretch, work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SPARE: RefCell<Vec<Workspace>> = const { RefCell::new(Vec::new()) });
        let mut workspace = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        workspace.clear();
        workspace.stretch = stretch;
        workspace.values_k.resize(forward.band.channels(), 0.0);
        workspace.touched.resize(forward.band.channels().div_ceil(64 * BLOCK), 0);
        let result = work(&mut workspace);
        SPARE.with_borrow_mut(|spare| spare.push(workspace));
        result
    }

    /// One value for each channel of the band.
    pub fn values_k(&self) -> &[f32] {
        &self.values_k
    }

    /// The blocks outside which all values are zero, ascending.
    pub fn blocks(&self) -> &[usize] {
        &self.blocks
    }

    /// The channels of those blocks.
    pub fn channels(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().flat_map(|block| block * BLOCK..(block + 1) * BLOCK)
    }

    pub fn patch(&self, block: usize) -> Patch {
        (block, self.values_k.as_chunks().0[block])
    }

    /// Of all the blocks that are evaluated.
    pub fn patches(&self) -> impl Iterator<Item = Patch> {
        self.blocks.iter().map(|&block| self.patch(block))
    }

    /// Replaces the spectrum with the change that the layers make to what is behind them.
    pub fn evaluate(&mut self, forward: &ForwardModel, behind: Behind, layers: &[Layer]) {
        self.clear();
        if forward.stretches(layers, false).len() == 1 || self.stretch != forward.whole() {
            return self.accumulate(*LEVEL, forward, behind, layers);
        }
        for &(block, values_k) in SparseSpectrum::of(forward, behind, layers).patches() {
            self.blocks.push(block);
            self.values_k.as_chunks_mut().0[block] = values_k;
        }
    }

    /// Changes the spectrum's sign, ready for more to be evaluated over it.
    pub(super) fn negate(&mut self) {
        for block in self.blocks.drain(..) {
            self.values_k[block * BLOCK..][..BLOCK].iter_mut().for_each(|value_k| *value_k = -*value_k);
            self.touched[block / 64] |= 1 << (block % 64);
        }
    }

    /// The number of vectors of exponentials that this workspace has worked out so far, for benchmarks.
    pub fn exponentials(&self) -> usize {
        self.opacity.exponentials
    }

    pub(super) fn accumulate(&mut self, level: Level, forward: &ForwardModel, behind: Behind, layers: &[Layer]) {
        self.transfer::<false>(level, forward, behind, layers, &[]);
    }

    /// Also works out the slopes against each of a number of variables, which `indices` name for each layer.
    pub fn evaluate_with_slopes(
        &mut self,
        forward: &ForwardModel,
        behind: Behind,
        layers: &[Layer],
        indices: &[ParameterIndices],
        count: usize,
    ) {
        self.clear();
        self.jacobian.reset(self.values_k.len() / BLOCK, count);
        self.transfer::<true>(*LEVEL, forward, behind, layers, indices);
    }

    fn clear(&mut self) {
        for block in self.blocks.drain(..) {
            self.values_k[block * BLOCK..][..BLOCK].fill(0.0);
        }
    }

    fn transfer<const SLOPES: bool>(
        &mut self,
        level: Level,
        forward: &ForwardModel,
        behind: Behind,
        layers: &[Layer],
        indices: &[ParameterIndices],
    ) {
        if layers.iter().any(|layer| layer.component.is_zoned()) {
            self.add_zones::<SLOPES>(level, forward, behind, layers, indices);
        }
        dispatch!(level, simd => for foreground in [false, true] {
            for (index, layer) in layers.iter().enumerate() {
                if layer.component.foreground == foreground && !layer.component.is_zoned() {
                    let indices = if SLOPES { &indices[index] } else { &[None; Parameter::COUNT + 1] };
                    let passes: &[bool] = if indices[Parameter::Horn].is_some() { &[true, false] } else { &[false] };
                    for &for_horn in passes {
                        self.opacity.draw::<_, SLOPES>(simd, forward, &self.stretch, layer, for_horn);
                    }
                    self.add::<_, SLOPES>(simd, forward, behind, layer, indices);
                }
            }
        });
        self.list_blocks();
    }

    #[inline(always)]
    pub(super) fn touch(&mut self, block: usize) {
        self.touched[block / 64] |= 1 << (block % 64);
    }

    pub(super) fn list_blocks(&mut self) {
        for (word, bits) in self.touched.iter_mut().enumerate() {
            while *bits != 0 {
                self.blocks.push(word * 64 + bits.trailing_zeros() as usize);
                *bits &= *bits - 1;
            }
        }
    }

    /// Adds the layer whose opacity has just been drawn.
    #[inline(always)]
    fn add<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        forward: &ForwardModel,
        behind: Behind,
        layer: &Layer,
        indices: &ParameterIndices,
    ) {
        let (component, drawn) = (&layer.component, &self.opacity.absorbed);
        let (per_k, size2) = (forward.per_k(component.t_ex_k), (component.size_arcsec as f32).powi(2));
        let [size, t_ex, column, fwhm, offset] = Parameter::VALUES.map(|parameter| indices[parameter]);
        let (one, values_k, touched) = (f32x16::splat(simd, 1.0), &mut self.values_k[..], &mut self.touched[..]);
        for (index, (&block, absorbed)) in drawn.blocks[..drawn.len].iter().zip(&drawn.values[0]).enumerate() {
            let (start, absorbed) = (block * BLOCK, absorbed.get(simd));
            touched[block / 64] |= 1 << (block % 64);
            let (so_far_k, photon_k) = (load(simd, values_k, start), load(simd, &forward.photon_k, start));
            let radiation_k = radiation(photon_k, per_k);
            let backlight = Backlight::new(simd, forward, start, component.continuum.as_ref());
            let mut contrast_k = radiation_k - backlight.total_k;
            let (mut filling, mut seen) = (one, one);
            if component.foreground {
                contrast_k -= so_far_k;
                if !behind.model_k.is_empty() {
                    contrast_k -= load(simd, behind.model_k, start);
                }
            } else {
                filling = instrument::filling(simd, forward, start, size2);
                seen = filling;
                if !behind.transmission.is_empty() {
                    seen *= load(simd, behind.transmission, start);
                }
            }
            let opaque_k = seen * contrast_k;
            store(opaque_k.mul_add(absorbed, so_far_k), values_k, start);
            if SLOPES {
                if component.foreground {
                    self.jacobian.dim(block, one - absorbed);
                }
                let [by_t, by_column, by_fwhm, by_offset] = [1, 2, 3, 4].map(|kind| &drawn.values[kind][index]);
                let warming_k = radiation_k * (radiation_k + photon_k) * per_k;
                let by_column_k = opaque_k * by_column.get(simd);
                let slopes_k = [
                    opaque_k * absorbed * (one - filling) * 2.0,
                    opaque_k.mul_add(by_t.get(simd), seen * warming_k * absorbed),
                    by_column_k,
                    opaque_k * by_fwhm.get(simd),
                    opaque_k * by_offset.get(simd),
                    by_column_k,
                ];
                self.jacobian.add(block, [size, t_ex, column, fwhm, offset, indices[RATIO]], slopes_k);
                if component.continuum.is_some() {
                    self.jacobian.add(
                        block,
                        Parameter::CONTINUUM.map(|at| indices[at]),
                        backlight.slopes_k(-seen * absorbed),
                    );
                }
                if let horn @ Some(_) = indices[Parameter::Horn] {
                    self.jacobian.add(block, [horn], [opaque_k * self.opacity.by_horn[index].get(simd)]);
                }
            }
        }
    }
}
