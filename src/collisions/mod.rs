//! Excitation out of LTE: collision rates, and the populations of levels in statistical equilibrium.
//!
//! The model is that of RADEX (van der Tak et al. 2007, A&A 468, 627): uniform gas, in which a line's photons escape
//! with a probability that depends only on that line's opacity.

mod equilibrium;
mod escape;
mod flows;
mod lamda;
#[cfg(test)]
pub(crate) mod tests;

pub use equilibrium::{Equilibrium, Excitation, STRONG_MASER_TAU};
pub use escape::Geometry;

use crate::physics::CMB_K;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::path::PathBuf;

/// One file in the format of the Leiden database, LAMDA (Schöier et al. 2005, A&A 432, 369).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// Absolute.
    pub path: PathBuf,
    /// The whole file, which results keep so that they can be drawn without it.
    pub text: String,
    /// Free text, which usually starts with the formula.
    pub molecule: String,
    /// By rising energy.
    pub levels: Vec<Level>,
    /// In the order of the file.
    pub transitions: Vec<Transition>,
    pub tables: Vec<RateTable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// Its place in the file, from 1.
    pub number: usize,
    pub energy_k: f64,
    pub weight: f64,
    pub label: String,
    /// The lowest level that any chain of lines and collisions joins it to. A file may hold both A and E levels.
    ground: usize,
}

/// A radiative transition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    /// Indices into [`Rates::levels`].
    pub upper: usize,
    pub lower: usize,
    pub einstein_a: f64,
    /// As the file lists it.
    pub rest_mhz: f64,
    /// hν/k from the levels' energies, which keeps detailed balance exact.
    pub photon_k: f64,
}

/// The rate coefficients for collisions with one partner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateTable {
    pub partner: Partner,
    /// Ascending.
    pub temps_k: Vec<f64>,
    /// Downward, in cm³/s: for each temperature, for each upper level, for each level below it.
    #[serde(with = "crate::floats")]
    coefficients: Vec<f32>,
}

/// In the order of LAMDA's codes, 1 to 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Partner {
    H2,
    ParaH2,
    OrthoH2,
    Electron,
    H,
    He,
    Proton,
}

impl Partner {
    const ALL: [Self; 7] = [Self::H2, Self::ParaH2, Self::OrthoH2, Self::Electron, Self::H, Self::He, Self::Proton];
    pub const OTHERS: [Self; 4] = [Self::Electron, Self::H, Self::He, Self::Proton];

    pub fn name(self) -> &'static str {
        ["H2", "para-H2", "ortho-H2", "electrons", "H", "He", "H+"][self as usize]
    }
}

/// A uniform cloud.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cloud {
    pub t_kin_k: f64,
    pub n_h2_cm3: f64,
    /// Of the molecule, or of its one form that the rates are for.
    pub column_cm2: f64,
    pub fwhm_kms: f64,
    pub geometry: Geometry,
    /// Of the black body around it.
    pub t_bg_k: f64,
    /// None for the thermal ratio.
    pub ortho_para_h2: Option<f64>,
    /// The densities of [`Partner::OTHERS`].
    pub others_cm3: [f64; 4],
}

impl Cloud {
    /// A sphere of H₂ in the cosmic background.
    pub fn new(t_kin_k: f64, n_h2_cm3: f64, column_cm2: f64, fwhm_kms: f64) -> Self {
        let geometry = Geometry::Sphere;
        Self {
            t_kin_k,
            n_h2_cm3,
            column_cm2,
            fwhm_kms,
            geometry,
            t_bg_k: CMB_K,
            ortho_para_h2: None,
            others_cm3: [0.0; 4],
        }
    }
}

impl Rates {
    pub fn file_name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn has(&self, partner: Partner) -> bool {
        self.tables.iter().any(|table| table.partner == partner)
    }

    pub fn has_h2(&self) -> bool {
        [Partner::H2, Partner::ParaH2, Partner::OrthoH2].into_iter().any(|partner| self.has(partner))
    }

    /// The density that a table is used with. All H₂ counts as the one kind for which there are rates, if there is only one.
    pub fn density_cm3(&self, partner: Partner, cloud: &Cloud) -> f64 {
        let is_split = self.has(Partner::ParaH2) && self.has(Partner::OrthoH2);
        let ratio = cloud.ortho_para_h2.unwrap_or_else(|| (9.0 * (-170.6 / cloud.t_kin_k).exp()).min(3.0));
        let share = match partner {
            Partner::H2 => f64::from(!is_split),
            Partner::ParaH2 if is_split => 1.0 / (1.0 + ratio),
            Partner::OrthoH2 if is_split => ratio / (1.0 + ratio),
            Partner::ParaH2 | Partner::OrthoH2 => f64::from(!self.has(Partner::H2)),
            other => return cloud.others_cm3[other as usize - Partner::Electron as usize],
        };
        share * cloud.n_h2_cm3
    }

    /// The temperatures that all the tables in use cover. Outside them the rates are held constant.
    pub fn range_k(&self, cloud: &Cloud) -> [f64; 2] {
        let used = self.tables.iter().filter(|table| self.density_cm3(table.partner, cloud) > 0.0);
        used.fold([0.0, f64::INFINITY], |[low, high], RateTable { temps_k, .. }| {
            [low.max(temps_k[0]), high.min(temps_k[temps_k.len() - 1])]
        })
    }
}
