//! The first step: from a component's gas to the peak opacity and the source function of each of its lines.
//!
//! This is LTE. `non_lte` fills the same lists, and the transfer through zones takes each line as they give it.

use super::model::{ForwardModel, Table};
use super::{Component, grow};
use crate::physics::redshift;
use crate::simd::{LANES, exp2, exp2_m1, load, store};
use fearless_simd::{f32x16, prelude::*, u32x16};
use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

/// The lines of one strip that are strong enough to draw.
#[derive(Clone, Default)]
pub(super) struct Excited {
    /// How many of each list are in use.
    pub count: usize,
    pub most_tau: f32,
    /// From the first line that was asked for.
    pub indices: Vec<u32>,
    pub peaks: Vec<f32>,
    /// The slopes of ln τ against ln T.
    pub warming: Vec<f32>,
    /// J(T_ex) as we see it, and its slope against ln T.
    pub sources_k: Vec<f32>,
    pub source_warming_k: Vec<f32>,
}

/// How a line's ln τ and its source function change with the gas.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Response {
    pub by_ln_t: [f32; 2],
    /// Against the logarithm of the column over the width.
    pub by_ln_column: [f32; 2],
    pub by_ln_density: [f32; 2],
    pub by_ln_form_ratio: [f32; 2],
}

/// What is the same for all of a component's lines.
pub(super) struct Lte {
    log2_scale: f32,
    /// exp(-E/T) = 2^(E × this).
    log2_per_k: f32,
    partition_slope: f32,
    /// 1/(1 + z).
    dimming: f32,
}

impl Lte {
    #[inline(always)]
    pub fn new(forward: &ForwardModel, table: &Table, gas: &Component) -> Self {
        let (ln_q, slope) = table.partition.at(f64::from((gas.t_ex_k as f32).ln()));
        let per_kms_cm2 = gas.column_cm2 * gas.profile.peak() / gas.fwhm_kms;
        Self {
            log2_scale: (per_kms_cm2 as f32).log2() - ln_q as f32 * LOG2_E,
            log2_per_k: -LOG2_E / gas.t_ex_k as f32,
            partition_slope: slope as f32,
            dimming: 1.0 / (1.0 + redshift(forward.v_lsr_kms)) as f32,
        }
    }

    /// Keeps the lines over `cull_tau`. The lists of slopes and of sources are filled only if they are asked for.
    #[inline(always)]
    pub fn excite<S: Simd, const SLOPES: bool, const SOURCES: bool>(
        &self,
        simd: S,
        table: &Table,
        lines: Range<usize>,
        cull_tau: f32,
        excited: &mut Excited,
    ) {
        let Excited { indices, peaks, warming, sources_k, source_warming_k, .. } = excited;
        grow(indices, lines.len() + LANES);
        grow(peaks, lines.len() + LANES);
        grow(warming, lines.len() + LANES);
        if SOURCES {
            grow(sources_k, lines.len() + LANES);
            grow(source_warming_k, lines.len() + LANES);
        }
        let (mut count, mut most, mut index) = (0, f32x16::splat(simd, 0.0), u32x16::from_fn(simd, |lane| lane as u32));
        for start in lines.clone().step_by(LANES) {
            let lower = load(simd, &table.e_low_k, start) * self.log2_per_k;
            let photon_k = load(simd, &table.photon_k, start);
            let photon = photon_k * self.log2_per_k;
            let stimulated = -exp2_m1(photon);
            let tau = exp2((load(simd, &table.log2_strength, start) + lower + self.log2_scale).min(60.0)) * stimulated;
            let keep = tau.simd_gt(cull_tau) & index.simd_lt(lines.len() as u32);
            index.compress(keep).store_slice(&mut indices[count..count + LANES]);
            store(tau.compress(keep), peaks, count);
            if SLOPES {
                let slope = (photon / stimulated - photon - lower) * LN_2 - self.partition_slope;
                store(slope.compress(keep), warming, count);
            }
            if SOURCES {
                let source_k = (photon_k / stimulated - photon_k) * self.dimming;
                store(source_k.compress(keep), sources_k, count);
                if SLOPES {
                    store((source_k * photon / stimulated * -LN_2).compress(keep), source_warming_k, count);
                }
            }
            most = keep.select(most.max(tau), most);
            count += keep.to_bitmask().count_ones() as usize;
            index += LANES as u32;
        }
        (excited.count, excited.most_tau) = (count, most.reduce_max());
    }
}

impl Excited {
    #[inline(always)]
    pub fn response(&self, line: usize) -> Response {
        Response {
            by_ln_t: [self.warming[line], self.source_warming_k[line]],
            by_ln_column: [1.0, 0.0],
            ..Response::default()
        }
    }
}
