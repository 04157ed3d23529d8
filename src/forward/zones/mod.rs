//! Radiative transfer through ordered zones, in which opacities add.
//!
//! `field` lists the lines that reach each block of channels, and `rays` traces a block. A block's value depends only on
//! what is in it, so a [`Medium`] with some layers added has the spectrum of all of them drawn afresh.

mod field;
mod medium;
mod rays;
#[cfg(test)]
mod tests;

pub use medium::Medium;

use super::backlight::Backlight;
use super::excitation::Excited;
use super::jacobian::{ParameterIndices, RATIO};
use super::{Behind, ForwardModel, Layer, Workspace, instrument, radiation};
use crate::physics::{CMB_K, K_PER_MHZ, redshift};
use crate::simd::{LEVEL, dispatch, exp2, ln, load, store};
use crate::source::{Continuum, Dust, Parameter};
use crate::survey::band::BLOCK;
use fearless_simd::{Level, f32x16, prelude::*};
use field::{Field, Span};
use rays::{Body, Matter, Rays, Slopes};
use std::f32::consts::LOG2_E;

/// The buffers of a workspace.
#[derive(Default)]
pub(super) struct Zones {
    field: Field,
    excited: Excited,
}

/// A zone's dust, and the variables that set it.
struct Screen<'a> {
    dust: Dust,
    depth: i32,
    indices: Option<&'a ParameterIndices>,
}

/// All that is traced.
struct Scene<'a> {
    forward: &'a ForwardModel,
    behind: Behind<'a>,
    own: &'a Field,
    /// For each of the own layers, if slopes are wanted.
    indices: &'a [ParameterIndices],
    /// Of the gas that the own layers mix with.
    medium: Option<&'a Medium>,
    /// The largest first.
    screens: Vec<Screen<'a>>,
    continuum: Option<Continuum>,
    /// The variables that set it.
    continuum_indices: [Option<u16>; 2],
}

impl Workspace {
    /// Adds what the zoned ones among some layers do to the zones behind.
    pub(super) fn add_zones<const SLOPES: bool>(
        &mut self,
        level: Level,
        forward: &ForwardModel,
        behind: Behind,
        layers: &[Layer],
        indices: &[ParameterIndices],
    ) {
        let mut zones = std::mem::take(&mut self.zones);
        let Zones { field, excited } = &mut zones;
        dispatch!(level, simd => field.draw::<_, SLOPES>(simd, forward, &self.stretch, layers, excited));

        let held = behind.medium.map_or(&[][..], |medium| &medium.dust);
        let mut dust = held.to_vec();
        medium::lay_dust(&mut dust, layers);
        let zoned = || layers.iter().filter(|layer| layer.component.is_zoned());
        // A decoy's lines are not where they seem, and layers that are in the medium must not hide themselves.
        let medium = behind.medium.filter(|medium| !zoned().all(|own| medium.layers.contains(own)));
        let held_continuum = behind.medium.and_then(|medium| medium.continuum);
        let carrier = medium::continuum_carrier(layers);
        let continuum = carrier.map_or(held_continuum, |at| layers[at].component.continuum);
        let continuum_indices = Parameter::CONTINUUM.map(|parameter| indices.get(carrier?)?[parameter]);
        let screens = screens(&dust, layers, indices);
        let is_varied = screens.iter().any(|at| at.indices.is_some()) || continuum_indices != [None; 2];
        let scene = Scene { forward, behind, own: field, indices, medium, screens, continuum, continuum_indices };

        let mut blocks = std::borrow::Cow::Borrowed(&field.blocks[..]);
        if let Some(medium) = medium.filter(|_| dust != held || continuum != held_continuum || is_varied) {
            let within = forward.blocks_of(&self.stretch);
            let is_further = |block: &usize| within.contains(block) && field.spans(*block).next().is_none();
            blocks.to_mut().extend(medium.field.blocks.iter().filter(|&&block| is_further(&(block as usize))));
        }
        self.trace::<SLOPES>(level, &scene, &blocks);
        self.zones = zones;
    }

    /// Replaces the spectrum with how far some blocks of the medium behind are from the brightness that it holds.
    fn retrace(&mut self, forward: &ForwardModel, behind: Behind, blocks: &[u32]) {
        let screens = screens(behind.medium.map_or(&[], |medium| &medium.dust), &[], &[]);
        let (own, medium) = (&Field::default(), behind.medium);
        let continuum = medium.and_then(|medium| medium.continuum);
        let scene =
            Scene { forward, behind, own, indices: &[], medium, screens, continuum, continuum_indices: [None; 2] };
        self.trace::<false>(*LEVEL, &scene, blocks);
        self.list_blocks();
    }

    #[inline(never)]
    fn trace<const SLOPES: bool>(&mut self, level: Level, scene: &Scene, blocks: &[u32]) {
        dispatch!(level, simd => {
            let mut rays = Rays::new();
            for &block in blocks {
                self.trace_block::<_, SLOPES>(simd, scene, block as usize, &mut rays);
            }
        });
    }

    #[inline(always)]
    fn trace_block<'a, S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        scene: &'a Scene,
        block: usize,
        rays: &mut Rays<'a, S>,
    ) {
        let Scene { forward, behind, .. } = *scene;
        let (start, zero, one) = (block * BLOCK, f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
        let seen = if behind.transmission.is_empty() { one } else { load(simd, behind.transmission, start) };
        rays.bodies.clear();
        rays.slopes_k.clear();
        scene.add_dust::<S, SLOPES>(simd, start, rays);
        let dust_slots = rays.slopes_k.len();

        let backlight = Backlight::new(simd, forward, start, scene.continuum.as_ref());
        let (mut behind_k, mut change_k, mut darkening) = (backlight.total_k, zero, None);
        if !rays.bodies.is_empty() {
            rays.arrange(simd, forward, start);
            let dusty = rays.trace::<false>(1, behind_k, seen);
            // The window's continuum is all that is observed, so only what the dust does not give lies behind it.
            let passed = (one - dusty.absorbed).max(1e-4);
            let cmb_k = radiation(load(simd, &forward.photon_k, start), 1.0 / CMB_K as f32);
            behind_k = ((behind_k - dusty.emitted_k) / passed).max(cmb_k);
            change_k = dusty.absorbed * behind_k - dusty.emitted_k;
            darkening = Some((passed, behind_k.simd_gt(cmb_k)));
        }
        let samples = scene.add_gas::<S, SLOPES>(simd, block, rays);
        if let Some(samples) = samples {
            rays.arrange(simd, forward, start);
            let light = rays.trace::<SLOPES>(samples, behind_k, seen);
            change_k += light.emitted_k - light.absorbed * behind_k;
            if SLOPES && scene.continuum.is_some() {
                let by_backlight = match darkening {
                    Some((passed, is_lit)) => is_lit.select((one - light.absorbed) / passed - 1.0, zero),
                    None => -light.absorbed,
                };
                self.jacobian.add(block, scene.continuum_indices, backlight.slopes_k(seen * by_backlight));
            }
            if let Some((passed, is_lit)) = darkening.filter(|_| SLOPES && dust_slots > 0) {
                // The dust also changes the continuum that is taken off, and the light that must lie behind it.
                let weight = is_lit.select((one - light.absorbed) / passed, one);
                rays.bodies.retain(|body| matches!(body.matter, Matter::Dust { .. }));
                rays.arrange(simd, forward, start);
                rays.trace::<true>(1, behind_k, -seen * weight);
            }
        } else {
            change_k = zero;
        }
        if let Some(medium) = scene.medium {
            change_k -= load(simd, &medium.brightness_k, start);
        }
        self.touch(block);
        store(change_k.mul_add(seen, load(simd, &self.values_k, start)), &mut self.values_k, start);
        if SLOPES {
            self.add_zone_slopes(simd, scene, block, &rays.slopes_k);
        }
    }

    /// Takes the bodies' slopes, which are in the order of their making, to the variables.
    #[inline(always)]
    fn add_zone_slopes<S: Simd>(&mut self, simd: S, scene: &Scene, block: usize, slopes_k: &[Slopes<S>]) {
        let (forward, start, mut slopes_k) = (scene.forward, block * BLOCK, slopes_k.iter());
        for screen in &scene.screens {
            let Some(indices) = screen.indices else { continue };
            let Some(&[by_filling_k, by_source, by_ln_tau_k, ..]) = slopes_k.next() else { return };
            let (photon_k, per_k) = (load(simd, &forward.photon_k, start), forward.per_k(screen.dust.t_k));
            let source_k = radiation(photon_k, per_k);
            let slopes_k = [
                by_filling_k * filling_slope(simd, forward, start, screen.size_arcsec2()),
                by_source * source_k * (source_k + photon_k) * per_k,
                by_ln_tau_k,
                by_ln_tau_k * ln_frequency(simd, forward, start),
            ];
            self.jacobian.add(block, Parameter::DUST.map(|parameter| indices[parameter]), slopes_k);
        }
        for (span, &[by_filling_k, by_t_k, by_column_k, by_fwhm_k, by_offset_k, by_horn_k, non_lte_k @ ..]) in
            scene.own.spans(block).zip(slopes_k)
        {
            let disc = &scene.own.discs[span.disc as usize];
            let indices = &scene.indices[disc.layer];
            let by_size_k = by_filling_k * filling_slope(simd, forward, start, disc.size_arcsec2);
            let values_k = [by_size_k, by_t_k * f32::from(disc.is_heated), by_column_k, by_fwhm_k, by_offset_k];
            self.jacobian.add(block, Parameter::VALUES.map(|parameter| indices[parameter]), values_k);
            self.jacobian.add(block, [indices[RATIO], indices[Parameter::Horn]], [by_column_k, by_horn_k]);
            self.jacobian.add(block, Parameter::NON_LTE.map(|parameter| indices[parameter]), non_lte_k);
            for (parameter, row) in Parameter::ENVELOPE.into_iter().zip(disc.envelope_slopes.iter().flatten()) {
                let mut sum_k = f32x16::splat(simd, 0.0);
                for (value_k, &slope) in values_k.iter().zip(row) {
                    sum_k = value_k.mul_add(slope, sum_k);
                }
                self.jacobian.add(block, [indices[parameter]], [sum_k]);
            }
        }
    }
}

impl<'a> Scene<'a> {
    #[inline(always)]
    fn add_dust<S: Simd, const SLOPES: bool>(&self, simd: S, start: usize, rays: &mut Rays<'_, S>) {
        for screen @ Screen { dust, depth, indices } in &self.screens {
            let tau = exp2(ln_frequency(simd, self.forward, start) * (dust.beta as f32 * LOG2_E)) * dust.opacity as f32;
            let source_k = radiation(load(simd, &self.forward.photon_k, start), self.forward.per_k(dust.t_k));
            let slot = new_slot(simd, rays, SLOPES && indices.is_some());
            rays.bodies.push(Body {
                matter: Matter::Dust { tau, source_k },
                depth: *depth,
                size_arcsec2: screen.size_arcsec2(),
                slot,
            });
        }
    }

    /// Puts a block's discs among the bodies. Gives the number of samples that they need, unless there are none.
    #[inline(always)]
    fn add_gas<S: Simd, const SLOPES: bool>(&'a self, simd: S, block: usize, rays: &mut Rays<'a, S>) -> Option<u32> {
        let mut samples = None;
        for (field, is_own) in [(self.medium.map(|medium| &medium.field), false), (Some(self.own), true)] {
            let Some(field) = field else { continue };
            for &Span { disc, lines: [first, end], origin, samples: needed, .. } in field.spans(block) {
                let (disc, range, is_sloped) =
                    (&field.discs[disc as usize], first as usize..end as usize, SLOPES && is_own);
                let responses = if is_sloped { &field.responses[range.clone()] } else { &[] };
                let by_horn = is_sloped && self.indices[disc.layer][Parameter::Horn].is_some();
                let matter = Matter::Gas { disc, lines: &field.lines[range], responses, origin, by_horn };
                let body = Body {
                    matter,
                    depth: disc.depth,
                    size_arcsec2: disc.size_arcsec2,
                    slot: new_slot(simd, rays, is_sloped),
                };
                let smaller =
                    rays.bodies.iter().rev().take_while(|other| other.size_arcsec2 < body.size_arcsec2).count();
                rays.bodies.insert(rays.bodies.len() - smaller, body);
                samples = samples.max(Some(needed));
            }
        }
        samples
    }
}

impl Screen<'_> {
    #[inline(always)]
    fn size_arcsec2(&self) -> f32 {
        (self.dust.size_arcsec as f32).powi(2)
    }
}

fn screens<'a>(dust: &[(u16, Dust)], layers: &[Layer], indices: &'a [ParameterIndices]) -> Vec<Screen<'a>> {
    let screen = |&(number, dust): &(u16, Dust)| {
        let carries =
            |layer: &Layer| layer.component.zone.is_some_and(|zone| zone.number == number && zone.dust.is_some());
        let indices = layers.iter().rposition(carries).and_then(|at| indices.get(at));
        let indices = indices.filter(|indices| Parameter::DUST.iter().any(|&parameter| indices[parameter].is_some()));
        Screen { dust, depth: field::depth(number, field::dust_step(dust.lies)), indices }
    };
    let mut screens: Vec<Screen> = dust.iter().map(screen).collect();
    screens.sort_by(|a, b| b.dust.size_arcsec.total_cmp(&a.dust.size_arcsec));
    screens
}

#[inline(always)]
fn new_slot<S: Simd>(simd: S, rays: &mut Rays<'_, S>, is_wanted: bool) -> Option<u32> {
    if !is_wanted {
        return None;
    }
    rays.slopes_k.push([f32x16::splat(simd, 0.0); 8]);
    Some(rays.slopes_k.len() as u32 - 1)
}

/// Against ln size.
#[inline(always)]
fn filling_slope<S: Simd>(simd: S, forward: &ForwardModel, start: usize, size_arcsec2: f32) -> f32x16<S> {
    let filling = instrument::filling(simd, forward, start, size_arcsec2);
    (filling - filling * filling) * 2.0
}

/// Of a block's frequencies in the source's frame, over the one at which the opacity of dust is given.
#[inline(always)]
fn ln_frequency<S: Simd>(simd: S, forward: &ForwardModel, start: usize) -> f32x16<S> {
    let per_k = (1.0 + redshift(forward.v_lsr_kms)) / (K_PER_MHZ * Dust::REFERENCE_MHZ);
    ln(load(simd, &forward.photon_k, start) * per_k as f32)
}
