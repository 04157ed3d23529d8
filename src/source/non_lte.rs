//! What a component needs beyond its five values for its lines to be excited by collisions.

use crate::collisions::Geometry;
use serde::{Deserialize, Serialize};

/// Takes a component out of LTE. Its temperature is then the kinetic one, and its column that of all forms together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NonLte {
    pub n_h2_cm3: f64,
    pub geometry: Geometry,
    /// Ortho over para, or A over E. None for the ratio of their nuclear spins' weights.
    pub form_ratio: Option<f64>,
}

impl NonLte {
    /// Cosmic rays keep molecular gas warmer than this, even at the centre of a starless core.
    pub const COLDEST_K: f64 = 6.0;

    /// Those of a fit's kinetic temperature, from those of an excitation temperature.
    pub fn bounds_k([low, high]: [f64; 2]) -> [f64; 2] {
        [Self::COLDEST_K.clamp(low, high), high]
    }

    /// A sphere, with the usual ratio of forms.
    pub fn new(n_h2_cm3: f64) -> Self {
        Self { n_h2_cm3, geometry: Geometry::Sphere, form_ratio: None }
    }
}
