//! The table of a component's numbers.

use super::{Component, Profile};
use serde::{Deserialize, Serialize};
use std::ops::{Index, IndexMut};

/// A number that describes a component. The first five, which every component has, also index its arrays of five.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Parameter {
    Size,
    TEx,
    Column,
    Fwhm,
    Offset,
    Horn,
    TPower,
    DensityPower,
    Infall,
    Reach,
    DustSize,
    DustT,
    DustOpacity,
    DustBeta,
}

/// A row of the table.
pub struct Description {
    /// Its key in the model file and its column in results.h5, with its unit.
    pub name: &'static str,
    /// Whether fits vary its logarithm, and slopes are against that.
    pub is_log: bool,
    /// Outside this, a value is a slip, such as a logarithm for a column.
    pub plausible: [f64; 2],
}

impl Parameter {
    pub const COUNT: usize = Self::DustBeta as usize + 1;
    pub const VALUES: [Self; 5] = [Self::Size, Self::TEx, Self::Column, Self::Fwhm, Self::Offset];
    pub const ENVELOPE: [Self; 4] = [Self::TPower, Self::DensityPower, Self::Infall, Self::Reach];
    pub const DUST: [Self; 4] = [Self::DustSize, Self::DustT, Self::DustOpacity, Self::DustBeta];

    /// Those that only some components have.
    pub fn extras() -> impl Iterator<Item = Self> + Clone {
        [Self::Horn].into_iter().chain(Self::ENVELOPE).chain(Self::DUST)
    }

    pub fn describe(self) -> Description {
        let (name, is_log, plausible) = match self {
            Self::Size => ("size_arcsec", true, [1e-4, 1e6]),
            Self::TEx => ("t_ex_k", true, [1.0, 1e5]),
            Self::Column => ("column_cm2", true, [1e4, 1e30]),
            Self::Fwhm => ("fwhm_kms", true, [1e-3, 1e3]),
            Self::Offset => ("offset_kms", false, [-1e4, 1e4]),
            Self::Horn => ("horn", false, [-1.0, 100.0]),
            Self::TPower => ("t_power", false, [-2.0, 3.0]),
            Self::DensityPower => ("density_power", false, [-2.0, 5.0]),
            Self::Infall => ("infall_kms", false, [-1e3, 1e3]),
            Self::Reach => ("reach", true, [1.01, 1e4]),
            Self::DustSize => ("dust_size_arcsec", true, [1e-4, 1e6]),
            Self::DustT => ("dust_t_k", true, [1.0, 1e5]),
            Self::DustOpacity => ("dust_opacity", true, [1e-12, 1e4]),
            Self::DustBeta => ("dust_beta", false, [-3.0, 5.0]),
        };
        Description { name, is_log, plausible }
    }

    pub fn name(self) -> &'static str {
        self.describe().name
    }
}

impl<T> Index<Parameter> for [T] {
    type Output = T;

    fn index(&self, parameter: Parameter) -> &T {
        &self[parameter as usize]
    }
}

impl<T> IndexMut<Parameter> for [T] {
    fn index_mut(&mut self, parameter: Parameter) -> &mut T {
        &mut self[parameter as usize]
    }
}

impl Component {
    /// None if it has no such part.
    pub fn get(&self, parameter: Parameter) -> Option<f64> {
        self.clone().place(parameter).copied()
    }

    /// Does nothing if it has no such part.
    pub fn set(&mut self, parameter: Parameter, value: f64) {
        if let Some(place) = self.place(parameter) {
            *place = value;
        }
    }

    fn place(&mut self, parameter: Parameter) -> Option<&mut f64> {
        let (envelope, dust) = (self.envelope.as_mut(), self.zone.as_mut().and_then(|zone| zone.dust.as_mut()));
        Some(match parameter {
            Parameter::Size => &mut self.size_arcsec,
            Parameter::TEx => &mut self.t_ex_k,
            Parameter::Column => &mut self.column_cm2,
            Parameter::Fwhm => &mut self.fwhm_kms,
            Parameter::Offset => &mut self.offset_kms,
            Parameter::Horn => match &mut self.profile {
                Profile::Shell(shell) => &mut shell.horn,
                _ => return None,
            },
            Parameter::TPower => &mut envelope?.t_power,
            Parameter::DensityPower => &mut envelope?.density_power,
            Parameter::Infall => &mut envelope?.infall_kms,
            Parameter::Reach => &mut envelope?.reach,
            Parameter::DustSize => &mut dust?.size_arcsec,
            Parameter::DustT => &mut dust?.t_k,
            Parameter::DustOpacity => &mut dust?.opacity,
            Parameter::DustBeta => &mut dust?.beta,
        })
    }
}
