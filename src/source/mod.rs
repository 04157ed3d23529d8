//! What a source is made of.

pub mod profile;
pub mod spec;

pub use profile::Profile;

use serde::{Deserialize, Serialize};

/// An isothermal body of gas.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    pub size_arcsec: f64,
    pub t_ex_k: f64,
    pub column_cm2: f64,
    pub fwhm_kms: f64,
    /// From the source's v_LSR.
    pub offset_kms: f64,
    /// It fills the beam, whatever its size, and absorbs all that is behind it.
    pub foreground: bool,
    pub profile: Profile,
}

impl Component {
    /// Size, temperature, column, width and offset: the order of every array of five in the crate.
    pub fn values(&self) -> [f64; 5] {
        [self.size_arcsec, self.t_ex_k, self.column_cm2, self.fwhm_kms, self.offset_kms]
    }

    pub fn from_values([size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms]: [f64; 5], foreground: bool) -> Self {
        Self { size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms, foreground, profile: Profile::Gaussian }
    }

    /// The same gas with other values.
    pub fn with_values(&self, [size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms]: [f64; 5]) -> Self {
        Self { size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms, ..*self }
    }

    /// The share of a beam that it fills.
    pub fn filling(&self, beam_arcsec: f64) -> f64 {
        if self.foreground { 1.0 } else { 1.0 / (1.0 + (beam_arcsec / self.size_arcsec).powi(2)) }
    }

    /// Its column, averaged over a beam.
    pub fn beam_column_cm2(&self, beam_arcsec: f64) -> f64 {
        self.column_cm2 * self.filling(beam_arcsec)
    }
}

/// One component of one entry. Opacities add within a layer, and layers add in brightness.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    /// An index into the run's list of entries.
    pub entry: usize,
    pub component: Component,
}

/// An entry that takes its components from a [`Molecule`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub entry: usize,
    /// Its columns, as a multiple of the components' own.
    pub ratio: f64,
}

/// Entries that are in the same gas: the states and isotopologues of one molecule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Molecule {
    /// The first is the one that the others are measured against.
    pub members: Vec<Member>,
    pub components: Vec<Component>,
}

impl Member {
    pub fn layer(&self, component: Component) -> Layer {
        Layer { entry: self.entry, component: Component { column_cm2: component.column_cm2 * self.ratio, ..component } }
    }
}

impl Molecule {
    pub fn layers_of(&self, member: Member) -> impl Iterator<Item = Layer> {
        self.components.iter().map(move |&component| member.layer(component))
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer> {
        self.members.iter().flat_map(|&member| self.layers_of(member))
    }
}
