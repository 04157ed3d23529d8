//! A molecule with all its isotopologues and states, and what is expected of its parameters.

use super::Wave;
use crate::inference::{Descent, Likelihood, Objective, ParameterMap, Variable};
use crate::source::{Component, Layer, Member, Molecule};
use serde::{Deserialize, Serialize};

/// What a further component must gain to pay for its five parameters, and a cloud for its three and its freedom.
const COMPONENT_COST: f64 = 4.5;
const CLOUD_COST: f64 = 7.0;
/// A second velocity that other molecules have shown costs only this share of that.
const EXPECTED_SHARE: f64 = 0.5;
/// A source's most abundant molecule is within this factor of the most that it ever reaches.
const H2_MARGIN: f64 = 30.0;
/// Not even the densest hot core has more H₂.
const MOST_H2_CM2: f64 = 1e26;
/// The least, the usual and the greatest width of a foreground cloud.
const CLOUD_FWHM_KMS: [f64; 3] = [0.3, 7.0, 30.0];

/// What is usual for the components of a source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gas {
    pub bounds: [[f64; 2]; 5],
    pub beam_arcsec: f64,
    pub t_ex_k: f64,
    pub fwhm_kms: f64,
    pub offset_kms: f64,
    /// Between the two velocities that several molecules have shown, if they have.
    pub separation_kms: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Family {
    /// It has no members if the family is only seen in absorption.
    pub emission: Molecule,
    /// One for each entry that absorbs.
    pub clouds: Vec<Molecule>,
}

impl Gas {
    /// A component at the source's velocity and width.
    pub fn component(&self, size_beams: f64, t_ex_k: f64) -> Component {
        self.confine(Component::from_values(
            [size_beams * self.beam_arcsec, t_ex_k, 1e14, self.fwhm_kms, self.offset_kms],
            false,
        ))
    }

    pub fn confine(&self, component: Component) -> Component {
        let values = component.values();
        component.with_values(std::array::from_fn(|i| values[i].clamp(self.bounds[i][0], self.bounds[i][1])))
    }

    /// The share of the usual gain that a further component needs.
    pub fn cost_share(&self, main: &Component, further: &Component) -> f64 {
        let separations_kms = separation_kms(main, further).zip(self.separation_kms);
        let is_expected = separations_kms.is_some_and(|(ours, usual)| (ours / usual).ln().abs() < 0.4);
        if is_expected { EXPECTED_SHARE } else { 1.0 }
    }

    /// A lone component is held nearer to the source's velocity and width than each of several is.
    fn variables(&self, component: &Component, is_alone: bool, columns_cm2: [f64; 2]) -> [Variable; 5] {
        if component.foreground {
            let offsets_kms = [component.offset_kms - 50.0, component.offset_kms + 50.0];
            let [least_kms, usual_kms, most_kms] = CLOUD_FWHM_KMS;
            let bounds = [[1.0; 2], [component.t_ex_k; 2], [1e8, 1e20], [least_kms, most_kms], offsets_kms];
            let [size, t, column, fwhm, offset] = Variable::of_component(component, &bounds);
            return [size, t, column, fwhm.expecting(usual_kms, 0.7), offset];
        }
        let mut bounds = self.bounds;
        bounds[2] = columns_cm2;
        let [size, t, column, fwhm, offset] = Variable::of_component(component, &bounds);
        let slack = if is_alone { 1.0 } else { 2.0 };
        [
            size.expecting(0.5 * self.beam_arcsec, 2.0),
            t.expecting(self.t_ex_k, 1.0),
            column,
            fwhm.expecting(self.fwhm_kms, 0.35 * slack),
            offset.expecting(self.offset_kms, 0.4 * slack * self.fwhm_kms),
        ]
    }
}

/// How far apart two components are, if they are alike but for their velocities.
fn separation_kms(main: &Component, other: &Component) -> Option<f64> {
    let is_alike = |a: f64, b: f64| a < 2.0 * b && b < 2.0 * a;
    let apart_kms = (other.offset_kms - main.offset_kms).abs();
    (is_alike(main.t_ex_k, other.t_ex_k) && is_alike(main.fwhm_kms, other.fwhm_kms) && apart_kms > 0.3 * main.fwhm_kms)
        .then_some(apart_kms)
}

impl Wave<'_> {
    /// The columns that an entry may have in a component, so that a weak line cannot take an absurd one.
    pub(super) fn columns_cm2(&self, entry: usize, component: &Component) -> [f64; 2] {
        let Gas { bounds: [_, _, [least, most], ..], beam_arcsec, .. } = *self.gas_of(entry);
        let h2_cm2 = (H2_MARGIN * self.context.h2_cm2 / component.filling(beam_arcsec)).min(MOST_H2_CM2);
        [least, (h2_cm2 * self.context.ceilings[entry].abundance(component.t_ex_k)).clamp(least, most)]
    }

    /// Minus the ln of the probability that an entry is as abundant as its layers make it.
    pub(super) fn abundance_cost(&self, layers: &[Layer]) -> f64 {
        let share = |Layer { entry, component }: &Layer| {
            let most_cm2 = self.context.h2_cm2 * self.context.ceilings[*entry].abundance(component.t_ex_k);
            component.beam_column_cm2(self.gas_of(*entry).beam_arcsec) / most_cm2
        };
        1.5 * layers.iter().filter(|layer| !layer.component.foreground).map(share).fold(1.0, f64::max).ln()
    }

    pub(super) fn expected_ratio(&self, entry: usize, other: usize) -> f64 {
        self.context.expectations[entry].ratio / self.context.expectations[other].ratio
    }

    /// A member's column beside that of the first of its molecule.
    pub(super) fn ratio(&self, member: &Member, first: usize) -> Variable {
        if member.entry == first {
            return Variable::fixed(1.0);
        }
        let [ours, theirs] = [member.entry, first].map(|entry| self.context.expectations[entry]);
        Variable::log(member.ratio, ours.bounds_beside(&theirs))
            .expecting(ours.ratio / theirs.ratio, ours.sigma_beside(&theirs))
    }
}

impl Family {
    pub fn molecules(&self) -> impl Iterator<Item = &Molecule> {
        std::iter::once(&self.emission).filter(|emission| !emission.members.is_empty()).chain(&self.clouds)
    }

    pub fn layers(&self) -> Vec<Layer> {
        self.molecules().flat_map(Molecule::layers).collect()
    }

    /// Each once, ascending.
    pub fn entries(&self) -> Vec<usize> {
        let members = self.molecules().flat_map(|molecule| &molecule.members);
        members.map(|member| member.entry).collect::<std::collections::BTreeSet<usize>>().into_iter().collect()
    }

    /// Troughs are filled in by unexplained emission, so for clouds that cannot be cheap.
    pub fn likelihood(&self) -> Likelihood {
        if self.clouds.is_empty() { Likelihood::ASYMMETRIC } else { Likelihood::EVEN }
    }

    pub fn clouds_of(&self, entry: usize) -> &[Component] {
        self.clouds.iter().find(|clouds| clouds.members[0].entry == entry).map_or(&[], |clouds| &clouds.components)
    }

    /// From the brightest component to a second velocity, if there is one.
    pub fn separation_kms(&self) -> Option<f64> {
        let (main, others) = self.emission.components.split_first()?;
        others.iter().find_map(|other| separation_kms(main, other))
    }

    pub fn emits(&self, entry: usize) -> bool {
        self.emission.members.iter().any(|member| member.entry == entry)
    }

    /// Adds a member, whose ratio is to the components as they are.
    pub fn join(&mut self, member: Member, wave: Wave) {
        self.emission.members.push(member);
        let expected = |member: &Member| wave.context.expectations[member.entry];
        self.emission.members.sort_by(|a, b| expected(a).rank().total_cmp(&expected(b).rank()));
        self.rebase();
    }

    pub fn remove(&mut self, entry: usize) {
        self.clouds.retain(|cloud| cloud.members[0].entry != entry);
        self.emission.members.retain(|member| member.entry != entry);
        self.rebase();
    }

    /// Makes the components' columns those of the first member.
    fn rebase(&mut self) {
        let Some(&Member { ratio, .. }) = self.emission.members.first() else {
            return self.emission.components.clear();
        };
        self.emission.members.iter_mut().for_each(|member| member.ratio /= ratio);
        self.emission.components.iter_mut().for_each(|component| component.column_cm2 *= ratio);
    }

    pub(super) fn parameters(&self, wave: Wave) -> ParameterMap {
        let mut parameters = ParameterMap::default();
        for molecule in self.molecules() {
            let (first, is_alone) = (molecule.members[0].entry, molecule.components.len() == 1);
            parameters.add_molecule(
                molecule,
                |c| wave.gas_of(first).variables(c, is_alone, wave.columns_cm2(first, c)),
                |member| wave.ratio(member, first),
            );
        }
        parameters
    }

    /// Its gain, less the cost of its priors and of its further components.
    pub fn score(&self, wave: Wave, objective: &Objective) -> f64 {
        objective.gain(&self.layers()) - self.penalty(wave)
    }

    pub fn penalty(&self, wave: Wave) -> f64 {
        let parameters = self.parameters(wave);
        parameters.prior_cost(&parameters.start()) + self.complexity(wave)
    }

    fn complexity(&self, wave: Wave) -> f64 {
        let clouds: usize = self.clouds.iter().map(|cloud| cloud.components.len()).sum();
        let (components, beam_arcsec) = (&self.emission.components, wave.context.molecular.beam_arcsec);
        let in_beam_cm2 = |component: &Component| component.beam_column_cm2(beam_arcsec);
        // A huge column of cold gas can fit any one line from a low level.
        let cost = |further: &Component| {
            let excess = if further.t_ex_k < 0.5 * components[0].t_ex_k {
                in_beam_cm2(further) / in_beam_cm2(&components[0])
            } else {
                1.0
            };
            COMPONENT_COST * (wave.context.molecular.cost_share(&components[0], further) + excess.max(1.0).ln())
        };
        // Gains treat channels as independent, and so overstate a gain in correlated ones.
        let overstated = f64::from(wave.context.null.scatter).powi(2);
        overstated * components.iter().skip(1).map(cost).sum::<f64>() + CLOUD_COST * clouds as f64
    }

    /// The nearest best fit, and its score.
    pub(super) fn refined(&self, wave: Wave, objective: &Objective, most_steps: usize) -> (Self, f64) {
        let parameters = self.parameters(wave);
        let (x, around) =
            objective.descend(&parameters, parameters.start(), Descent { most_steps, tolerance: 0.05, relative: 1e-4 });
        let mut molecules = parameters.molecules(&x);
        let emission = if self.emission.members.is_empty() { Molecule::default() } else { molecules.remove(0) };
        let family = Self { emission, clouds: molecules };
        let score = -around.cost - family.complexity(wave);
        (family, score)
    }
}
