//! The table of what describes a component and is never fitted, as text for the model file and the stored results.

use super::{Component, Parameter, Placement, Zone};
use crate::collisions::Geometry;
use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    Profile,
    Zone,
    DustLies,
    ContinuumMhz,
    Geometry,
}

impl Choice {
    pub const ALL: [Self; 5] = [Self::Profile, Self::Zone, Self::DustLies, Self::ContinuumMhz, Self::Geometry];

    /// Its key in the model file and its column in the results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Profile => "profile",
            Self::Zone => "zone",
            Self::DustLies => "dust_lies",
            Self::ContinuumMhz => "continuum_mhz",
            Self::Geometry => "geometry",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|choice| choice.name() == name)
    }
}

impl Component {
    /// None if it has no such part, or a Gaussian profile.
    pub fn chosen(&self, choice: Choice) -> Option<String> {
        Some(match choice {
            Choice::Profile => Some(self.profile).filter(|profile| !profile.is_gaussian())?.to_string(),
            Choice::Zone => self.zone?.number.to_string(),
            Choice::DustLies => self.dust()?.lies.name().into(),
            Choice::ContinuumMhz => self.continuum?.at_mhz.to_string(),
            Choice::Geometry => self.non_lte?.geometry.name().into(),
        })
    }

    /// The inverse of [`Self::chosen`]. The zone must be chosen before anything of its dust.
    pub fn choose(&mut self, choice: Choice, text: &str) -> Result<()> {
        match choice {
            Choice::Profile => self.profile = text.parse()?,
            Choice::Zone => {
                let number = text.parse().ok().context("a zone is a whole number from 1 to 65535, or 0 for none")?;
                self.zone = (number > 0).then_some(Zone::new(number));
            }
            Choice::DustLies => {
                let is_meant = |lies: &Placement| lies.name() == text.to_lowercase().replace([' ', '-'], "_");
                let lies = Placement::ALL.into_iter().find(is_meant);
                let lies = lies.context(r#"dust lies "behind", "mixed" or "in_front""#)?;
                self.provide(Parameter::DustOpacity);
                self.zone.iter_mut().flat_map(|zone| &mut zone.dust).for_each(|dust| dust.lies = lies);
            }
            Choice::Geometry => {
                let geometry = Geometry::ALL.into_iter().find(|geometry| geometry.name().eq_ignore_ascii_case(text));
                let geometry = geometry.context(r#"the geometry is "sphere", "lvg" or "slab""#)?;
                self.provide(Parameter::Density);
                self.non_lte.iter_mut().for_each(|own| own.geometry = geometry);
            }
            Choice::ContinuumMhz => {
                let at_mhz = text.parse().ok().filter(|mhz| (100.0..1e8).contains(mhz));
                let at_mhz = at_mhz.context("the continuum's frequency is a number of MHz, from 100 to 1e8")?;
                self.provide(Parameter::Continuum);
                self.continuum.iter_mut().for_each(|continuum| continuum.at_mhz = at_mhz);
            }
        }
        Ok(())
    }

    /// Whether its five values and `foreground` say all about it.
    pub fn is_plain(&self) -> bool {
        *self == Self::from_values(self.values(), self.foreground)
    }

    /// Whether they differ only in their numbers.
    pub fn is_like(&self, other: &Self) -> bool {
        let mut same = *self;
        other.numbers().for_each(|(parameter, value)| same.set(parameter, value));
        same == *other
    }
}
