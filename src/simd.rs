//! Vector arithmetic for the hot loops.
//!
//! Every loop works on 16 lanes in a fixed order, whatever the processor's own width, so AVX2, AVX-512 and NEON do
//! the same operations on the same numbers.

use fearless_simd::{Level, f32x16, prelude::*, u32x16};
use std::sync::LazyLock;

pub const LANES: usize = 16;

/// Names the widest instructions to use (`avx2`), to compare them with the processor's best.
pub const LIMIT_VARIABLE: &str = "SPECTUNER_SIMD";

pub static LEVEL: LazyLock<Level> = LazyLock::new(|| {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    if std::env::var_os(LIMIT_VARIABLE).is_some_and(|limit| limit == "avx2") {
        return best.as_avx2().map_or(best, Level::Avx2);
    }
    best
});

/// Runs some work with the vector instructions of a level.
///
/// The work is compiled once for each level, which takes much of the build's time. So SSE4.2, which the library's
/// macro also serves, gets the code for SSE2: only processors from before 2013 have nothing wider.
#[cfg(target_arch = "x86_64")]
macro_rules! dispatch {
    (@with $token:expr, $simd:pat => $work:expr) => {{
        let token = $token;
        let $simd = token;
        fearless_simd::Simd::vectorize(token, #[inline(always)] || $work)
    }};
    ($level:expr, $simd:pat => $work:expr) => {
        match $level {
            fearless_simd::Level::Avx512(token) => dispatch!(@with token, $simd => $work),
            fearless_simd::Level::Avx2(token) => dispatch!(@with token, $simd => $work),
            level => dispatch!(@with level.as_sse2().expect("x86-64 has SSE2"), $simd => $work),
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(crate) use dispatch;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use fearless_simd::dispatch;

/// One vector in memory, within one cache line.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }

    /// Adds `a * b`.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, a: f32x16<S>, b: f32x16<S>) {
        self.set(a.mul_add(b, self.get(a.simd)));
    }

    #[inline(always)]
    pub fn flatten(vectors: &mut [Self]) -> &mut [f32] {
        bytemuck::cast_slice_mut(vectors)
    }

    pub fn sum(&self) -> f64 {
        self.0.iter().map(|&lane| f64::from(lane)).sum()
    }
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], start: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[start..start + LANES])
}

#[inline(always)]
pub fn store<S: Simd>(value: f32x16<S>, values: &mut [f32], start: usize) {
    value.store_slice(&mut values[start..start + LANES]);
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub fn ramp<S: Simd>(simd: S) -> f32x16<S> {
    f32x16::load_array(simd, [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.])
}

/// `(s, p)` with 2^x = s (1 + p). It stops at 2^-60, so that no product is subnormal, which is slow.
#[inline(always)]
fn split_exp2<S: Simd>(x: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
    // Adding this rounds to an integer, and leaves that integer's biased exponent in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    let x = x.max(-60.0);
    let rounded = x + ROUNDER;
    let f = x - (rounded - ROUNDER);
    // Taylor's series for 2^f - 1, economised on [-1/2, 1/2].
    let p = f.mul_add(0.009_666_3, 0.055_837_4).mul_add(f, 0.240_223_5).mul_add(f, 0.693_136_8) * f;
    (f32x16::from_bits(rounded.to_bits() << 23), p)
}

/// 2^x for x under 127, to a relative 1e-5.
#[inline(always)]
pub fn exp2<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let (s, p) = split_exp2(x);
    s.mul_add(p, s)
}

/// 2^x - 1, to a relative 3e-5 however small x is.
#[inline(always)]
pub fn exp2_m1<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let (s, p) = split_exp2(x);
    s.mul_add(p, s - 1.0)
}

/// The natural logarithm of a positive number, to 1e-5.
#[inline(always)]
pub fn ln<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // x = 2^e m, with m within a factor √2 of 1.
    let exponent: u32x16<S> = (x.to_bits() + (1.0f32.to_bits() - std::f32::consts::FRAC_1_SQRT_2.to_bits())) >> 23;
    let m = f32x16::from_bits(x.to_bits() + 1.0f32.to_bits() - (exponent << 23));
    let e = f32x16::from_bits(exponent | 8_388_608.0f32.to_bits()) - (8_388_608.0 + 127.0);
    // The series of 2 artanh r.
    let r = (m - 1.0) / (m + 1.0);
    let series = (r * r).mul_add(0.408, 0.666_6).mul_add(r * r, 2.0) * r;
    e.mul_add(std::f32::consts::LN_2, series)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn the_functions_agree_with_the_standard_library(power in -20.0..5.9f32, negative: bool) {
            let x = if negative { -power.exp2() } else { power.exp2() };
            let [whole, less_one, log] = dispatch!(*LEVEL, simd => {
                let x = f32x16::splat(simd, x);
                [exp2(x)[0], exp2_m1(x)[0], ln(x.abs())[0]].map(f64::from)
            });
            let exponent = f64::from(x) * std::f64::consts::LN_2;
            prop_assert!((whole / exponent.exp() - 1.0).abs() < 1e-5);
            prop_assert!((less_one / exponent.exp_m1() - 1.0).abs() < 3e-5);
            prop_assert!((log - f64::from(x).abs().ln()).abs() < 1e-5);
        }
    }
}
