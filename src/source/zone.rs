//! Places along the line of sight, and the dust in them.

use serde::{Deserialize, Serialize};

/// The gas of all components with one number is mixed: their opacities add. A higher number is nearer to us.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    pub number: u16,
    /// A zone has one dust, however many of its components carry it.
    pub dust: Option<Dust>,
}

/// Grey dust, concentric with the gas.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dust {
    pub size_arcsec: f64,
    pub t_k: f64,
    /// At [`Dust::REFERENCE_MHZ`] in the source's frame.
    pub opacity: f64,
    /// The opacity grows as this power of the frequency.
    pub beta: f64,
    pub lies: Placement,
}

/// Where dust is, beside its zone's gas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Behind,
    #[default]
    Mixed,
    InFront,
}

impl Zone {
    /// With no dust.
    pub const fn new(number: u16) -> Self {
        Self { number, dust: None }
    }
}

impl Dust {
    pub const REFERENCE_MHZ: f64 = 230_000.0;

    pub fn opacity_at(&self, rest_mhz: f64) -> f64 {
        self.opacity * (rest_mhz / Self::REFERENCE_MHZ).powf(self.beta)
    }
}

impl Placement {
    pub const ALL: [Self; 3] = [Self::Behind, Self::Mixed, Self::InFront];

    pub fn name(self) -> &'static str {
        match self {
            Self::Behind => "behind",
            Self::Mixed => "mixed",
            Self::InFront => "in_front",
        }
    }
}
