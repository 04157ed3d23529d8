//! Power laws of temperature, density and infall, as nested slabs.

use super::Component;
use crate::physics::CMB_K;
use serde::{Deserialize, Serialize};

/// Makes a component the uniform core of an envelope. Its column is then the whole column toward the centre.
///
/// Each shell is two slabs as wide as the shell, one behind all that is further in, and one in front of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// The temperature falls as this power of the radius, down to that of the cosmic background.
    pub t_power: f64,
    /// The density falls as this power of the radius.
    pub density_power: f64,
    /// Along the line of sight, in the core. It falls as the root of the radius, and is negative for expansion.
    pub infall_kms: f64,
    /// The outer radius, over the core's.
    pub radius_ratio: f64,
}

/// Half of the core or of a shell.
pub struct Slab {
    /// It has no envelope.
    pub gas: Component,
    /// 0 for the core. It counts shells toward us, and is negative behind the core.
    pub step: i32,
    /// False where the temperature has fallen to that of the cosmic background.
    pub is_heated: bool,
    /// For each of [`super::Parameter::ENVELOPE`], the slopes of ln size, ln T, ln N, ln FWHM and the offset.
    pub slopes: [[f64; 5]; 4],
}

impl Default for Envelope {
    /// Dust-heated gas in free fall, though at rest.
    fn default() -> Self {
        Self { t_power: 0.4, density_power: 1.5, infall_kms: 0.0, radius_ratio: 10.0 }
    }
}

impl Envelope {
    /// They divide the logarithm of the radius evenly.
    pub const SHELLS: usize = 4;

    pub fn slabs(self, core: &Component) -> impl Iterator<Item = Slab> {
        let (ln_ratio, shells) = (self.radius_ratio.ln(), Self::SHELLS as f64);
        // How far out each is, as a share of ln `radius_ratio`. The core is the first.
        let outward: [f64; Self::SHELLS + 1] = std::array::from_fn(|shell| (shell as f64 - 0.5).max(0.0) / shells);
        let rise = 1.0 - self.density_power;
        let mut columns =
            outward.map(|out| if out > 0.0 { (rise * out * ln_ratio).exp() * ln_ratio / shells } else { 1.0 });
        let total: f64 = columns.iter().sum();
        columns = columns.map(|column| column / total);
        let by_power = move |out: f64| -out * ln_ratio;
        let by_ratio = move |out: f64| if out > 0.0 { rise * out + 1.0 / ln_ratio } else { 0.0 };
        let mean = |slope: &dyn Fn(f64) -> f64| {
            outward.iter().zip(columns).map(|(&out, share)| share * slope(out)).sum::<f64>()
        };
        let (mean_by_power, mean_by_ratio) = (mean(&by_power), mean(&by_ratio));
        (0..=Self::SHELLS).flat_map(|shell| [(shell, -1.0), (shell, 1.0)]).map(move |(shell, side)| {
            let (out, radius) = (outward[shell], (outward[shell] * ln_ratio).exp());
            let (t_ex_k, falling) = (core.t_ex_k * radius.powf(-self.t_power), side / radius.sqrt());
            let is_heated = t_ex_k > CMB_K;
            let warm = f64::from(is_heated);
            let values = [
                core.size_arcsec * radius,
                t_ex_k.max(CMB_K),
                0.5 * core.column_cm2 * columns[shell],
                core.fwhm_kms,
                core.offset_kms + self.infall_kms * falling,
            ];
            let slopes = [
                [0.0, warm * by_power(out), 0.0, 0.0, 0.0],
                [0.0, 0.0, by_power(out) - mean_by_power, 0.0, 0.0],
                [0.0, 0.0, 0.0, 0.0, falling],
                [
                    out,
                    -warm * self.t_power * out,
                    by_ratio(out) - mean_by_ratio,
                    0.0,
                    -0.5 * out * self.infall_kms * falling,
                ],
            ];
            Slab {
                gas: Component { envelope: None, ..core.with_values(values) },
                step: side as i32 * shell as i32,
                is_heated,
                slopes,
            }
        })
    }
}
