//! What a source is made of.

mod choice;
mod continuum;
pub mod envelope;
mod non_lte;
mod parameter;
pub mod profile;
pub mod spec;
pub mod ties;
mod zone;

pub use choice::Choice;
pub use continuum::Continuum;
pub use envelope::Envelope;
pub use non_lte::NonLte;
pub use parameter::{Description, Parameter};
pub use profile::Profile;
pub use zone::{Dust, Placement, Zone};

use serde::{Deserialize, Serialize};

/// A body of gas, which is isothermal unless it has an envelope.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    pub size_arcsec: f64,
    /// Out of LTE, the kinetic temperature.
    pub t_ex_k: f64,
    pub column_cm2: f64,
    pub fwhm_kms: f64,
    /// From the source's v_LSR.
    pub offset_kms: f64,
    /// It fills the beam, whatever its size.
    pub foreground: bool,
    pub profile: Profile,
    /// Without a zone it adds to the others in brightness, or if it is in the foreground, is in front of them all.
    pub zone: Option<Zone>,
    /// One with no zone is in zone 1.
    pub envelope: Option<Envelope>,
    /// Without one, the light behind it is each window's own.
    pub continuum: Option<Continuum>,
    /// One with no zone is in zone 1.
    pub non_lte: Option<NonLte>,
}

impl Component {
    /// In the order of [`Parameter::VALUES`], as is every array of five in the crate.
    pub fn values(&self) -> [f64; 5] {
        [self.size_arcsec, self.t_ex_k, self.column_cm2, self.fwhm_kms, self.offset_kms]
    }

    pub fn from_values([size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms]: [f64; 5], foreground: bool) -> Self {
        Self {
            size_arcsec,
            t_ex_k,
            column_cm2,
            fwhm_kms,
            offset_kms,
            foreground,
            profile: Profile::Gaussian,
            zone: None,
            envelope: None,
            continuum: None,
            non_lte: None,
        }
    }

    /// The same gas with other values.
    pub fn with_values(&self, [size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms]: [f64; 5]) -> Self {
        Self { size_arcsec, t_ex_k, column_cm2, fwhm_kms, offset_kms, ..*self }
    }

    /// Uniform gas of the kind that is commonest among some components, with their profile, zone and continuum.
    pub fn usual(values: [f64; 5], among: &[Self]) -> Self {
        let kind = |gas: &Self| (std::mem::discriminant(&gas.profile), gas.zone.map(|zone| zone.number));
        let count = |gas: &&Self| among.iter().filter(|other| kind(other) == kind(gas)).count();
        let plain = Self::from_values(values, false);
        let commonest = among.iter().rev().max_by_key(count);
        commonest.map_or(plain, |&Self { profile, zone, continuum, .. }| Self { profile, zone, continuum, ..plain })
    }

    /// Whether rays are traced through it, together with all others that are.
    #[inline(always)]
    pub fn is_zoned(&self) -> bool {
        self.zone.is_some() || self.envelope.is_some() || self.non_lte.is_some()
    }

    pub fn zone_number(&self) -> u16 {
        self.zone.map_or(1, |zone| zone.number)
    }

    pub fn dust(&self) -> Option<Dust> {
        self.zone?.dust
    }

    /// The uniform slabs that it is drawn as.
    #[inline(always)]
    pub fn slab_count(&self) -> usize {
        if self.envelope.is_some() { 2 * (Envelope::SHELLS + 1) } else { 1 }
    }

    /// The share of a beam that it fills. For an envelope, that is the mean over its column.
    pub fn filling(&self, beam_arcsec: f64) -> f64 {
        if let Some(envelope) = self.envelope {
            let unit = Self { column_cm2: 1.0, ..*self };
            return envelope.slabs(&unit).map(|slab| slab.gas.column_cm2 * slab.gas.disc_filling(beam_arcsec)).sum();
        }
        self.disc_filling(beam_arcsec)
    }

    fn disc_filling(&self, beam_arcsec: f64) -> f64 {
        if self.foreground { 1.0 } else { 1.0 / (1.0 + (beam_arcsec / self.size_arcsec).powi(2)) }
    }

    /// Its column, averaged over a beam.
    pub fn beam_column_cm2(&self, beam_arcsec: f64) -> f64 {
        self.column_cm2 * self.filling(beam_arcsec)
    }
}

/// One component of one entry. The opacities of its lines add.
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
    /// Makes the components' columns those of the first member.
    pub fn rebase(&mut self) {
        let Some(&Member { ratio, .. }) = self.members.first() else {
            return self.components.clear();
        };
        self.members.iter_mut().for_each(|member| member.ratio /= ratio);
        self.components.iter_mut().for_each(|component| component.column_cm2 *= ratio);
    }

    pub fn layers_of(&self, member: Member) -> impl Iterator<Item = Layer> {
        self.components.iter().map(move |&component| member.layer(component))
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer> {
        self.members.iter().flat_map(|&member| self.layers_of(member))
    }
}
