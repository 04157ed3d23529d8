//! Changes to a family that is in the model: a refit, a component more, or one fewer.

use super::family::FLAT_SHELL;
use super::scan::scan_column;
use super::search::freedom_of;
use super::thresholds::FREEDOM;
use super::{Evidence, Family, Gas, Outcome, Wave};
use crate::forward::{Behind, Workspace};
use crate::inference::{FixedModel, Objective};
use crate::source::{Component, Layer, Molecule, Profile};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Revision {
    /// Refits it, and weighs each of its entries against all the rest.
    Settle,
    /// Drops this component.
    Prune(usize),
    /// Makes two velocities of the brightest component.
    Split,
    /// Adds gas like the brightest, this many of the source's line widths from it.
    Neighbour(i8),
    Envelope,
    Core,
    Wings,
    /// Adds gas at the velocity of the other source in the beam.
    Elsewhere,
    /// Makes a shell of the brightest component if it is Gaussian, and the other way round.
    OtherProfile,
}

impl Revision {
    /// The ways in which a family can gain a component.
    pub fn growth(gas: &Gas) -> Vec<Self> {
        let usual = [Self::Split, Self::Neighbour(1), Self::Neighbour(-1), Self::Envelope, Self::Core, Self::Wings];
        usual
            .into_iter()
            .chain(gas.second_kms.map(|_| Self::Elsewhere))
            .chain(gas.may_expand.then_some(Self::OtherProfile))
            .collect()
    }

    pub(super) fn run(self, wave: Wave, old: &Family) -> Outcome {
        let mut fixed = wave.context.fixed.without(wave.forward, &old.layers());
        let objective = Objective { likelihood: old.likelihood(wave), ..wave.against(&fixed) };
        let before = old.score(wave, &objective);
        let (mut family, mut score) =
            self.start(wave, old).refined(wave, &objective, if self == Self::Settle { 12 } else { 7 });
        // A new component that is nowhere near paying after the first steps never does.
        if self != Self::Settle && score > before - 4.0 {
            (family, score) = family.refined(wave, &objective, 20);
        }
        brightest_first(wave, &mut family.emission);
        let evidence = if self == Self::Settle { weigh(wave, &family, &mut fixed) } else { Vec::new() };
        Outcome { family, improvement: score - before, evidence, ..Default::default() }
    }

    fn start(self, wave: Wave, old: &Family) -> Family {
        let mut family = old.clone();
        let Molecule { members, components } = &mut family.emission;
        if self != Self::Settle && members.is_empty() {
            // An absorber's own emission may show on either side of its troughs.
            members.clone_from(&old.clouds[0].members);
        }
        let Some(gas) = members.first().map(|first| wave.gas_of(first.entry)) else { return family };
        let main = components.first().copied().unwrap_or(gas.component(2.0, 0.7));
        let shape = match self {
            Self::Settle => return family,
            Self::Prune(index) => {
                components.remove(index);
                return family;
            }
            Self::Split | Self::OtherProfile if components.is_empty() => main,
            Self::OtherProfile => {
                let profile = if main.profile.is_gaussian() { FLAT_SHELL } else { Profile::Gaussian };
                components[0] = Component { profile, fwhm_kms: gas.fwhm_kms, ..main };
                return family;
            }
            Self::Split => {
                let half = |side: f64| Component {
                    column_cm2: 0.5 * main.column_cm2,
                    fwhm_kms: 0.65 * main.fwhm_kms,
                    offset_kms: main.offset_kms + side * 0.27 * main.fwhm_kms,
                    ..main
                };
                components[0] = half(-1.0);
                components.push(half(1.0));
                return family;
            }
            Self::Neighbour(widths) => Component {
                offset_kms: main.offset_kms + f64::from(widths) * gas.fwhm_kms,
                fwhm_kms: gas.fwhm_kms,
                ..main
            },
            Self::Elsewhere => {
                let other_kms = gas.second_kms.filter(|&kms| kms != gas.nearest_kms(&main));
                Component { offset_kms: other_kms.unwrap_or(gas.offset_kms), ..main }
            }
            Self::Envelope => gas.component(6.0, 0.3),
            Self::Core => gas.component(0.2, 2.7),
            Self::Wings => Component { fwhm_kms: 3.0 * gas.fwhm_kms, ..gas.component(2.0, 1.0) },
        };
        components.push(scan_column(wave, &wave.against(&wave.context.fixed), members, gas.confine(shape)).0);
        family
    }
}

fn brightest_first(wave: Wave, molecule: &mut Molecule) {
    let Some(first) = molecule.members.first().filter(|_| molecule.components.len() > 1) else { return };
    let sum_k =
        |workspace: &Workspace| workspace.patches().map(|(_, values_k)| values_k.iter().sum::<f32>()).sum::<f32>();
    molecule.components.sort_by_cached_key(|&component| {
        let sums_k =
            Workspace::by_stretch(wave.forward, Behind::NOTHING, &[Layer { entry: first.entry, component }], sum_k);
        // Positive floats are in the order of their bits.
        std::cmp::Reverse(sums_k.iter().sum::<f32>().abs().to_bits())
    });
}

/// Each entry's evidence, with all the others in the model. `fixed` comes without the family, and is used up.
pub(super) fn weigh(wave: Wave, family: &Family, fixed: &mut FixedModel) -> Vec<Evidence> {
    let (layers, members) = (family.layers(), &family.emission.members);
    let mut absent = layers.clone();
    let of_entry = |entry: usize| {
        let ours: Vec<Layer> = layers.iter().filter(|layer| layer.entry == entry).copied().collect();
        let is_out = absent.iter().any(|layer| layer.entry == entry);
        absent.retain(|layer| layer.entry != entry);
        fixed.exchange(wave.forward, if is_out { &[] } else { &ours }, &absent);
        let freedom = match members.iter().find(|member| member.entry == entry) {
            Some(member) if members.len() > 1 => freedom_of(&wave.ratio(member, members[0].entry), member.ratio.ln()),
            Some(_) if family.layers().len() == 1 => FREEDOM + family.oddness(wave),
            _ => FREEDOM,
        };
        let evidence = Evidence::new(wave, &wave.against(fixed), entry, &ours, freedom);
        absent = ours;
        evidence
    };
    family.entries().into_iter().map(of_entry).collect()
}
