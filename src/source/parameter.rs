//! The table of a component's numbers. The fits, the model file and the stored results all work from it.

use super::{Component, Continuum, Dust, Envelope, NonLte, Placement, Zone};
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
    Density,
    FormRatio,
    TPower,
    DensityPower,
    Infall,
    RadiusRatio,
    DustSize,
    DustT,
    DustOpacity,
    DustBeta,
    Continuum,
    ContinuumIndex,
}

/// A row of the table.
pub struct Description {
    /// With `unit`, it makes the key in the model file and the column in the results.
    pub stem: &'static str,
    /// Empty, or a suffix such as `_k`.
    pub unit: &'static str,
    /// Whether fits vary its logarithm, and slopes are against that.
    pub is_log: bool,
    /// Outside this, a value is a slip, such as a logarithm for a column.
    pub plausible: [f64; 2],
    /// The bounds of a fit, unless others are given. The first five have the run's own.
    pub usual: [f64; 2],
}

impl Parameter {
    pub const COUNT: usize = Self::ContinuumIndex as usize + 1;
    /// The other name of [`Self::TEx`], for gas out of LTE.
    pub const T_KIN: &str = "t_kin_k";
    pub const VALUES: [Self; 5] = [Self::Size, Self::TEx, Self::Column, Self::Fwhm, Self::Offset];
    pub const NON_LTE: [Self; 2] = [Self::Density, Self::FormRatio];
    pub const ENVELOPE: [Self; 4] = [Self::TPower, Self::DensityPower, Self::Infall, Self::RadiusRatio];
    pub const DUST: [Self; 4] = [Self::DustSize, Self::DustT, Self::DustOpacity, Self::DustBeta];
    pub const CONTINUUM: [Self; 2] = [Self::Continuum, Self::ContinuumIndex];

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VALUES.into_iter().chain(Self::extras())
    }

    /// Those that only some components have.
    pub fn extras() -> impl Iterator<Item = Self> + Clone {
        [Self::Horn].into_iter().chain(Self::NON_LTE).chain(Self::ENVELOPE).chain(Self::DUST).chain(Self::CONTINUUM)
    }

    pub fn describe(self) -> Description {
        let (stem, unit, is_log, plausible, usual) = match self {
            Self::Size => ("size", "_arcsec", true, [1e-4, 1e6], None),
            Self::TEx => ("t_ex", "_k", true, [1.0, 1e5], None),
            Self::Column => ("column", "_cm2", true, [1e4, 1e30], None),
            Self::Fwhm => ("fwhm", "_kms", true, [1e-3, 1e4], None),
            Self::Offset => ("offset", "_kms", false, [-1e4, 1e4], None),
            Self::Horn => ("horn", "", false, [-1.0, 100.0], Some([-1.0, 10.0])),
            Self::Density => ("n_h2", "_cm3", true, [10.0, 1e18], Some([1e2, 1e10])),
            Self::FormRatio => ("form_ratio", "", true, [1e-3, 1e3], Some([0.2, 20.0])),
            Self::TPower => ("t_power", "", false, [-2.0, 3.0], Some([0.0, 1.5])),
            Self::DensityPower => ("density_power", "", false, [-2.0, 5.0], Some([0.0, 3.0])),
            Self::Infall => ("infall", "_kms", false, [-1e3, 1e3], Some([-10.0, 10.0])),
            Self::RadiusRatio => ("radius_ratio", "", true, [1.01, 1e4], Some([1.5, 300.0])),
            Self::DustSize => ("dust_size", "_arcsec", true, [1e-4, 1e6], Some([0.01, 1e3])),
            Self::DustT => ("dust_t", "_k", true, [1.0, 1e5], Some([5.0, 1e3])),
            Self::DustOpacity => ("dust_opacity", "", true, [1e-12, 1e4], Some([1e-3, 10.0])),
            Self::DustBeta => ("dust_beta", "", false, [-3.0, 5.0], Some([0.0, 3.0])),
            Self::Continuum => ("continuum", "_k", true, [1e-6, 1e6], Some([1e-2, 1e3])),
            Self::ContinuumIndex => ("continuum_index", "", false, [-6.0, 6.0], Some([-3.0, 4.0])),
        };
        Description { stem, unit, is_log, plausible, usual: usual.unwrap_or(plausible) }
    }

    pub fn name(self) -> String {
        let Description { stem, unit, .. } = self.describe();
        [stem, unit].concat()
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = if name == Self::T_KIN { "t_ex_k" } else { name };
        Self::all().find(|parameter| name.strip_prefix(parameter.describe().stem) == Some(parameter.describe().unit))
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

    /// All that it has.
    pub fn numbers(&self) -> impl Iterator<Item = (Parameter, f64)> + use<> {
        let mut own = *self;
        Parameter::all().filter_map(move |parameter| Some((parameter, *own.place(parameter)?)))
    }

    /// Does nothing if it has no such part.
    pub fn set(&mut self, parameter: Parameter, value: f64) {
        if let Some(place) = self.place(parameter) {
            *place = value;
        }
    }

    /// Gives it the envelope, the dust, the continuum or the collisions that a parameter belongs to, with the usual values.
    pub fn provide(&mut self, parameter: Parameter) {
        if Parameter::ENVELOPE.contains(&parameter) {
            self.envelope.get_or_insert_with(Envelope::default);
        } else if Parameter::NON_LTE.contains(&parameter) {
            let own = self.non_lte.get_or_insert(NonLte::new(1e5));
            own.form_ratio = own.form_ratio.or((parameter == Parameter::FormRatio).then_some(1.0));
        } else if Parameter::DUST.contains(&parameter) {
            let (size_arcsec, t_k) = (self.size_arcsec, self.t_ex_k);
            let dust = Dust { size_arcsec, t_k, opacity: 1.0, beta: 1.5, lies: Placement::Mixed };
            self.zone.get_or_insert(Zone::new(1)).dust.get_or_insert(dust);
        } else if Parameter::CONTINUUM.contains(&parameter) {
            self.continuum.get_or_insert(Continuum { level_k: 1.0, index: 0.0, at_mhz: Dust::REFERENCE_MHZ });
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
            Parameter::Horn => self.profile.horn_mut()?,
            Parameter::Density => &mut self.non_lte.as_mut()?.n_h2_cm3,
            Parameter::FormRatio => self.non_lte.as_mut()?.form_ratio.as_mut()?,
            Parameter::TPower => &mut envelope?.t_power,
            Parameter::DensityPower => &mut envelope?.density_power,
            Parameter::Infall => &mut envelope?.infall_kms,
            Parameter::RadiusRatio => &mut envelope?.radius_ratio,
            Parameter::DustSize => &mut dust?.size_arcsec,
            Parameter::DustT => &mut dust?.t_k,
            Parameter::DustOpacity => &mut dust?.opacity,
            Parameter::DustBeta => &mut dust?.beta,
            Parameter::Continuum => &mut self.continuum.as_mut()?.level_k,
            Parameter::ContinuumIndex => &mut self.continuum.as_mut()?.index,
        })
    }
}
