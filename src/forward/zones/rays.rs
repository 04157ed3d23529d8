//! The transfer through one block of channels: a ray through the zones for each ring between the discs' sizes.
//!
//! Going inward, each disc joins its zone, and the ray is traced again. Slopes come from one sweep back out, in which
//! each zone sums how much the rings within a disc depend on its opacity and its emissivity.

use super::field::{Disc, Line};
use crate::forward::excitation::Response;
use crate::forward::instrument;
use crate::simd::{exp2_m1, ramp};
use crate::source::profile::Shape;
use fearless_simd::{f32x16, prelude::*};
use std::f32::consts::LOG2_E;

/// Keeps an empty zone's source function from being 0/0.
const LEAST_TAU: f32 = 1e-15;

/// What a disc is made of, in one block.
#[derive(Clone, Copy)]
pub(super) enum Matter<'a, S: Simd> {
    /// `responses` is empty unless slopes are wanted.
    Gas {
        disc: &'a Disc,
        lines: &'a [Line],
        responses: &'a [Response],
        origin: f32,
        by_horn: bool,
    },
    Dust {
        tau: f32x16<S>,
        source_k: f32x16<S>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Body<'a, S: Simd> {
    pub matter: Matter<'a, S>,
    pub depth: i32,
    pub size_arcsec2: f32,
    /// Where its slopes go in [`Rays::slopes_k`], if they are wanted.
    pub slot: Option<u32>,
}

/// For gas, against its filling, ln T, ln N, ln FWHM, the offset, the horn, ln n and the ln of its ratio of forms.
/// For dust, against its filling, its source function and ln τ.
pub(super) type Slopes<S> = [f32x16<S>; 8];

/// The means over the beam and the channel of what the bodies emit, and of the share that they absorb of the light behind.
#[derive(Clone, Copy)]
pub(super) struct Light<S: Simd> {
    pub emitted_k: f32x16<S>,
    pub absorbed: f32x16<S>,
}

#[derive(Clone, Copy)]
struct Zone<S: Simd> {
    tau: f32x16<S>,
    /// The sum of τ times the source function.
    emissivity_k: f32x16<S>,
    /// The next three follow from those two, and are out of date while this is set.
    has_changed: bool,
    absorbed: f32x16<S>,
    emitted_k: f32x16<S>,
    per_tau: f32x16<S>,
    incoming_k: f32x16<S>,
}

/// Where a body is.
#[derive(Clone, Copy)]
struct Place<S: Simd> {
    zone: usize,
    /// The share of the beam between its edge and the next body's. None if they are one edge.
    ring: Option<f32x16<S>>,
}

pub(super) struct Rays<'a, S: Simd> {
    /// The largest first.
    pub bodies: Vec<Body<'a, S>>,
    pub slopes_k: Vec<Slopes<S>>,
    depths: Vec<i32>,
    places: Vec<Place<S>>,
    zones: Vec<Zone<S>>,
    /// For each ring, and each zone from the front: the slopes of the ring's light against its τ and its emissivity.
    adjoints: Vec<[f32x16<S>; 2]>,
    sums: Vec<[f32x16<S>; 2]>,
}

impl<'a, S: Simd> Rays<'a, S> {
    pub fn new() -> Self {
        let (bodies, slopes_k, depths, places, zones, adjoints, sums) = Default::default();
        Self { bodies, slopes_k, depths, places, zones, adjoints, sums }
    }

    /// Finds the bodies' zones and rings in the block that starts at a channel.
    #[inline(always)]
    pub fn arrange(&mut self, simd: S, forward: &crate::forward::ForwardModel, start: usize) {
        self.depths.clear();
        for body in &self.bodies {
            let at = self.depths.iter().filter(|&&depth| depth < body.depth).count();
            if self.depths.get(at) != Some(&body.depth) {
                self.depths.push(body.depth);
                self.depths[at..].rotate_right(1);
            }
        }
        self.places.clear();
        let mut filling = instrument::filling(simd, forward, start, self.bodies[0].size_arcsec2);
        for (index, body) in self.bodies.iter().enumerate() {
            let ring = match self.bodies.get(index + 1) {
                None => Some(filling),
                // A size's slope is the difference between the rays on either side of its edge.
                Some(next) if next.size_arcsec2 == body.size_arcsec2 && next.slot.or(body.slot).is_none() => None,
                Some(next) => {
                    let inner = instrument::filling(simd, forward, start, next.size_arcsec2);
                    Some(std::mem::replace(&mut filling, inner) - inner)
                }
            };
            self.places.push(Place { zone: self.depths.iter().filter(|&&depth| depth < body.depth).count(), ring });
        }
    }

    /// With `SLOPES`, also adds `weight` times the slopes of the light in front of `behind_k` to the bodies' slots.
    #[inline(always)]
    pub fn trace<const SLOPES: bool>(&mut self, samples: u32, behind_k: f32x16<S>, weight: f32x16<S>) -> Light<S> {
        let simd = behind_k.simd;
        let (zero, one, share) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0), 1.0 / samples as f32);
        let empty = Zone {
            tau: zero + LEAST_TAU,
            emissivity_k: zero,
            has_changed: false,
            absorbed: zero,
            emitted_k: zero,
            per_tau: zero,
            incoming_k: zero,
        };
        let (mut mean, weight) = (Light { emitted_k: zero, absorbed: zero }, weight * share);
        for sample in instrument::samples(samples) {
            let channels = ramp(simd) + sample;
            self.zones.clear();
            self.zones.resize(self.depths.len(), empty);
            self.adjoints.clear();
            let (mut outside_k, mut is_wanted) = (zero, false);
            for (body, place) in self.bodies.iter().zip(&self.places) {
                let zone = &mut self.zones[place.zone];
                body.matter.add_to(zone, channels);
                let Some(ring) = place.ring else { continue };
                let (mut emitted_k, mut absorbed) = (zero, zero);
                for zone in &mut self.zones {
                    if std::mem::take(&mut zone.has_changed) {
                        zone.absorbed = -exp2_m1(zone.tau * -LOG2_E);
                        // An inverted line's negative opacity can cancel the rest exactly.
                        zone.per_tau = one / zone.tau.simd_eq(0.0).select(one, zone.tau);
                        zone.emitted_k = zone.emissivity_k * zone.per_tau * zone.absorbed;
                    }
                    if SLOPES {
                        zone.incoming_k = (one - absorbed).mul_add(behind_k, emitted_k);
                    }
                    emitted_k = emitted_k.mul_add(one - zone.absorbed, zone.emitted_k);
                    absorbed = absorbed.mul_add(one - zone.absorbed, zone.absorbed);
                }
                mean.emitted_k = ring.mul_add(emitted_k, mean.emitted_k);
                mean.absorbed = ring.mul_add(absorbed, mean.absorbed);
                if SLOPES {
                    let inside_k = emitted_k - absorbed * behind_k;
                    if let Some(slot) = body.slot {
                        self.slopes_k[slot as usize][0] += weight * (inside_k - outside_k);
                        is_wanted = true;
                    }
                    outside_k = inside_k;
                    let mut seen = weight * ring;
                    for zone in self.zones.iter().rev().filter(|_| is_wanted) {
                        let (passed, escaping) = (one - zone.absorbed, zone.absorbed * zone.per_tau);
                        let by_tau_k =
                            zone.emissivity_k * zone.per_tau * (passed - escaping) - zone.incoming_k * passed;
                        self.adjoints.push([seen * by_tau_k, seen * escaping]);
                        seen *= passed;
                    }
                }
            }
            if SLOPES {
                self.sweep_out(channels);
            }
        }
        Light { emitted_k: mean.emitted_k * share, absorbed: mean.absorbed * share }
    }

    #[inline(always)]
    fn sweep_out(&mut self, channels: f32x16<S>) {
        let zero = f32x16::splat(channels.simd, 0.0);
        self.sums.clear();
        self.sums.resize(self.zones.len(), [zero; 2]);
        let mut end = self.adjoints.len();
        for (body, place) in self.bodies.iter().zip(&self.places).rev() {
            if place.ring.is_some() {
                if end == 0 {
                    return;
                }
                for sum in &mut self.sums {
                    end -= 1;
                    *sum = [sum[0] + self.adjoints[end][0], sum[1] + self.adjoints[end][1]];
                }
            }
            if let Some(slot) = body.slot {
                body.matter.add_slopes(self.sums[place.zone], channels, &mut self.slopes_k[slot as usize]);
            }
        }
    }
}

impl<S: Simd> Matter<'_, S> {
    #[inline(always)]
    fn add_to(&self, zone: &mut Zone<S>, channels: f32x16<S>) {
        let (mut tau, mut emissivity_k) = (zone.tau, zone.emissivity_k);
        match *self {
            Self::Gas { disc, lines, origin, .. } => {
                for line in lines {
                    let own = disc.profile.at((channels + (origin - line.centre)) * line.pace)[0] * line.peak;
                    (tau, emissivity_k) = (tau + own, own.mul_add(line.source_k, emissivity_k));
                }
            }
            Self::Dust { tau: own, source_k } => (tau, emissivity_k) = (tau + own, own.mul_add(source_k, emissivity_k)),
        }
        (zone.tau, zone.emissivity_k, zone.has_changed) = (tau, emissivity_k, true);
    }

    #[inline(always)]
    fn add_slopes(&self, [by_tau_k, by_emissivity]: [f32x16<S>; 2], channels: f32x16<S>, slopes_k: &mut Slopes<S>) {
        match *self {
            Self::Gas { disc, lines, responses, origin, by_horn } => {
                let [_, by_t_k, by_column_k, by_fwhm_k, by_offset_k, by_horn_k, by_density_k, by_ratio_k] = slopes_k;
                for (line, Response { by_ln_t, by_ln_column, by_ln_density, by_ln_form_ratio }) in
                    lines.iter().zip(responses)
                {
                    let u = (channels + (origin - line.centre)) * line.pace;
                    let [height, slope] = disc.profile.at(u);
                    let by_height_k = by_emissivity.mul_add(line.source_k, by_tau_k) * line.peak;
                    let (by_ln_tau_k, by_source, by_u_k) =
                        (by_height_k * height, by_emissivity * height * line.peak, by_height_k * slope);
                    let own_by_column_k = by_ln_tau_k * by_ln_column[0] + by_source * by_ln_column[1];
                    *by_t_k += by_ln_tau_k * by_ln_t[0] + by_source * by_ln_t[1];
                    *by_column_k += own_by_column_k;
                    *by_fwhm_k -= by_u_k.mul_add(u, own_by_column_k);
                    *by_offset_k += by_u_k * (-2.0 / disc.fwhm_kms);
                    if !disc.is_lte {
                        *by_density_k += by_ln_tau_k * by_ln_density[0] + by_source * by_ln_density[1];
                        *by_ratio_k += by_ln_tau_k * by_ln_form_ratio[0] + by_source * by_ln_form_ratio[1];
                    }
                    if by_horn {
                        *by_horn_k += by_height_k * disc.profile.by_horn(u);
                    }
                }
            }
            Self::Dust { tau, source_k } => {
                slopes_k[1] += by_emissivity * tau;
                slopes_k[2] += by_emissivity.mul_add(source_k, by_tau_k) * tau;
            }
        }
    }
}
