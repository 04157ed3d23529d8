//! The robust likelihood, and its Gauss-Newton approximation.

use super::FixedModel;
use crate::cores;
use crate::forward::{Patch, Workspace};
use crate::inference::Quadratic;
use crate::simd::{LEVEL, Lanes, dispatch, ln, load};
use crate::survey::band::BLOCK;
use fearless_simd::{f32x16, prelude::*};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

/// The cost of so many blocks is worth lending to another core.
const PIECE_BLOCKS: usize = 3000;

/// With model m, residual r and s² = σ² + (`scatter` m)², a channel costs ½ ln s² + k ln(1 + c r²/s²).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likelihood {
    pub scatter: f32,
    /// k and c where the data is above the model.
    pub above: [f32; 2],
    pub below: [f32; 2],
}

impl Likelihood {
    /// For detection: emission left unexplained is cheap, and a predicted line that is missing is dear.
    pub const ASYMMETRIC: Self = Self { scatter: 0.15, above: [0.8, 0.5], below: [3.0, 0.16] };
    /// For absorption: the same either way, and with less scatter, as the depth of a saturated trough is known.
    pub const EVEN: Self = Self { scatter: 0.07, above: Self::ASYMMETRIC.below, below: Self::ASYMMETRIC.below };
    /// For measurement: ½ z² out to about 4 σ. Any scatter belongs in the noise, where it cannot pull the model down.
    pub const SYMMETRIC: Self = Self { scatter: 0.0, above: [15.0, 1.0 / 30.0], below: [15.0, 1.0 / 30.0] };

    /// With its two sides exchanged if `polarity` is negative, for a spectrum whose unexplained lines are troughs.
    pub fn facing(self, polarity: f32) -> Self {
        if polarity < 0.0 { Self { above: self.below, below: self.above, ..self } } else { self }
    }

    /// The share of a line's true height that a asymmetric fit gives it: 82 % at 2 σ, and 96 % if it is strong.
    pub fn asymmetric_reading(sigmas: f32) -> f32 {
        0.96 - 0.28 / sigmas.max(2.0)
    }

    /// s.
    #[inline]
    pub fn spread_k(&self, noise_k: f32, model_k: f32) -> f32 {
        (noise_k.powi(2) + (self.scatter * model_k).powi(2)).sqrt()
    }

    /// The change in cost that the workspace makes. It was evaluated on `fixed.behind()`.
    pub fn cost(&self, fixed: &FixedModel, workspace: &Workspace) -> f64 {
        let patch = |&block: &usize| workspace.patch(block);
        cores::sum(workspace.blocks().chunks(PIECE_BLOCKS), |blocks| self.cost_of(fixed, blocks.iter().map(patch)))
    }

    /// The change in cost from adding some patches to the model.
    pub fn cost_of(&self, fixed: &FixedModel, patches: impl Iterator<Item = Patch>) -> f64 {
        let mut sums = Lanes::default();
        dispatch!(*LEVEL, simd => for (block, added_k) in patches {
            sums.set(sums.get(simd) + self.block(simd, fixed, block, &added_k).cost);
        });
        sums.sum()
    }

    /// The same with its slopes and curvature, for a workspace that was evaluated with slopes against `count` variables.
    pub fn quadratic(&self, fixed: &FixedModel, workspace: &Workspace, count: usize) -> Quadratic {
        let row_of = |variable: usize| variable * (variable + 1) / 2;
        let (mut cost, mut slopes) = (Lanes::default(), vec![Lanes::default(); count]);
        let mut products = vec![Lanes::default(); row_of(count)];
        let mut rows = Vec::with_capacity(count);
        dispatch!(*LEVEL, simd => for (block, added_k) in workspace.patches() {
            let terms = self.block(simd, fixed, block, &added_k);
            cost.set(cost.get(simd) + terms.cost);
            rows.clear();
            for (variable, row) in workspace.slopes_k(block) {
                rows.push((variable, row));
                slopes[variable].add(row.get(simd), terms.slope);
                let (weighted, products) = (row.get(simd) * terms.weight, &mut products[row_of(variable)..]);
                for (other, row) in &rows {
                    products[*other].add(weighted, row.get(simd));
                }
            }
        });
        let products: Vec<f64> = products.iter().map(Lanes::sum).collect();
        Quadratic {
            cost: cost.sum(),
            slopes: DVector::from_iterator(count, slopes.iter().map(Lanes::sum)),
            curvature: DMatrix::from_fn(count, count, |a, b| products[row_of(a.max(b)) + a.min(b)]),
        }
    }

    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, fixed: &FixedModel, block: usize, added_k: &[f32; BLOCK]) -> Terms<S> {
        let start = block * BLOCK;
        let (data_k, noise_k) = (load(simd, &fixed.data_k, start), load(simd, &fixed.noise_k, start));
        let (zero, valid) = (f32x16::splat(simd, 0.0), data_k.simd_eq(data_k));
        // In units of the noise, so that no square leaves the range of f32.
        let per_k = f32x16::splat(simd, 1.0) / noise_k;
        let (data, old) = (valid.select(data_k, zero) * per_k, load(simd, fixed.model_k(), start) * per_k);
        let new = load(simd, added_k, 0).mul_add(per_k, old);
        let (before, after) = (self.misfit(data, old), self.misfit(data, new));
        let cost = ln(before.per_variance / after.per_variance) * 0.5 + after.k * ln(after.excess)
            - before.k * ln(before.excess);
        let weight = after.k * after.c * 2.0 * after.per_variance / after.excess;
        let (residual, widening) = (data - new, new * self.scatter.powi(2) * after.per_variance);
        let slope = widening - weight * residual * (residual * widening + 1.0);
        Terms {
            cost: valid.select(cost, zero),
            slope: valid.select(slope * per_k, zero),
            weight: valid.select(weight * per_k * per_k, zero),
        }
    }

    #[inline(always)]
    fn misfit<S: Simd>(&self, data: f32x16<S>, model: f32x16<S>) -> Misfit<S> {
        let (simd, residual, scatter) = (data.simd, data - model, model * self.scatter);
        let above = residual.simd_gt(0.0);
        let k = above.select(f32x16::splat(simd, self.above[0]), f32x16::splat(simd, self.below[0]));
        let c = above.select(f32x16::splat(simd, self.above[1]), f32x16::splat(simd, self.below[1]));
        let per_variance = f32x16::splat(simd, 1.0) / scatter.mul_add(scatter, 1.0);
        Misfit { k, c, per_variance, excess: (residual * residual * per_variance).mul_add(c, 1.0) }
    }
}

/// Each channel's change in cost, and the cost's slope and curvature against the model.
struct Terms<S: Simd> {
    cost: f32x16<S>,
    slope: f32x16<S>,
    weight: f32x16<S>,
}

struct Misfit<S: Simd> {
    k: f32x16<S>,
    c: f32x16<S>,
    per_variance: f32x16<S>,
    /// 1 + c z².
    excess: f32x16<S>,
}
