//! A molecule with all its isotopologues and states, and what is expected of its parameters.

use super::Wave;
use super::thresholds::*;
use crate::inference::{Descent, Extra, Likelihood, Objective, ParameterMap, Variable};
use crate::physics::cmb_k;
use crate::source::profile::Shell;
use crate::source::{Component, Layer, Member, Molecule, Parameter, Profile};
use serde::{Deserialize, Serialize};

pub const FLAT_SHELL: Profile = Profile::Shell(Shell { horn: 0.0 });

/// What is usual for the components of a source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gas {
    pub bounds: [[f64; 2]; 5],
    pub beam_arcsec: f64,
    pub size_beams: f64,
    pub t_ex_k: f64,
    pub fwhm_kms: f64,
    pub offset_kms: f64,
    /// Between the two velocities that several molecules have shown, if they have.
    pub separation_kms: Option<f64>,
    /// The offset of the bright lines as a whole. Where they have two velocities, `offset_kms` may become either.
    pub centre_kms: f64,
    /// The offset of a second source in the beam.
    pub second_kms: Option<f64>,
    /// That of most of the molecules.
    pub profile: Profile,
    /// Whether both a Gaussian and a shell are worth trying.
    pub may_expand: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Family {
    /// It has no members if the family is only seen in absorption.
    pub emission: Molecule,
    /// One for each entry that absorbs.
    pub clouds: Vec<Molecule>,
}

impl Gas {
    /// A component at the source's velocity and width, with so many times its usual size and temperature.
    pub fn component(&self, sizes: f64, temperatures: f64) -> Component {
        let values = [
            sizes * self.size_beams * self.beam_arcsec,
            temperatures * self.t_ex_k,
            1e14,
            self.fwhm_kms,
            self.offset_kms,
        ];
        self.confine(Component { profile: self.profile, ..Component::from_values(values, false) })
    }

    /// Lets components be at a second velocity, this far from the first.
    pub fn add_source(&mut self, apart_kms: f64) {
        self.second_kms = Some(self.offset_kms + apart_kms);
        let [low, high] = self.bounds[4];
        self.bounds[4] = [low.min(low + apart_kms), high.max(high + apart_kms)];
    }

    /// The offset of the source that a component belongs to.
    pub fn nearest_kms(&self, component: &Component) -> f64 {
        let apart = |kms: f64| (component.offset_kms - kms).abs();
        self.second_kms.filter(|&kms| apart(kms) < apart(self.offset_kms)).unwrap_or(self.offset_kms)
    }

    pub fn confine(&self, component: Component) -> Component {
        let values = component.values();
        component.with_values(std::array::from_fn(|i| values[i].clamp(self.bounds[i][0], self.bounds[i][1])))
    }

    /// The share of the usual gain that a further component needs.
    pub fn cost_share(&self, main: &Component, further: &Component) -> f64 {
        let separations_kms = separation_kms(main, further).zip(self.separation_kms);
        let is_expected = separations_kms.is_some_and(|(ours, usual)| (ours / usual).ln().abs() < 0.4);
        if is_expected || self.nearest_kms(main) != self.nearest_kms(further) { EXPECTED_SHARE } else { 1.0 }
    }

    /// A lone component is held nearer to the source's velocity and width than each of several is.
    fn variables(&self, component: &Component, is_alone: bool, columns_cm2: [f64; 2]) -> [Variable; 5] {
        let mut bounds = self.bounds;
        bounds[2] = columns_cm2;
        let [size, t, column, fwhm, offset] = Variable::of_component(component, &bounds);
        let slack = if is_alone { 1.0 } else { 2.0 };
        [
            size.expecting(self.size_beams * self.beam_arcsec, SIZE_E_FOLDS),
            t.expecting(self.t_ex_k, T_E_FOLDS),
            column,
            fwhm.expecting(self.fwhm_kms, WIDTH_E_FOLDS * slack),
            offset.expecting(self.nearest_kms(component), OFFSET_FWHM * slack * self.fwhm_kms),
        ]
    }

    /// A cloud at the temperature of the cosmic background stays there.
    fn cloud_variables(&self, cloud: &Component, cmb_k: f64) -> [Variable; 5] {
        let offsets_kms = [-5.0, 5.0].map(|widths| cloud.offset_kms + widths * self.fwhm_kms);
        let [least_kms, usual_kms, most_kms] = CLOUD_WIDTHS.map(|widths| widths * self.fwhm_kms);
        let [usual_k, most_k] = CLOUD_TEMPS_K.map(|temp_k| temp_k.max(2.0 * cmb_k));
        let temps_k = if cloud.t_ex_k < 1.01 * cmb_k { [cloud.t_ex_k; 2] } else { [1.02 * cmb_k, most_k] };
        let bounds = [[1.0; 2], temps_k, [1e8, 1e21], [least_kms, most_kms], offsets_kms];
        let [size, t, column, fwhm, offset] = Variable::of_component(cloud, &bounds);
        [size, t.expecting(usual_k, CLOUD_E_FOLDS), column, fwhm.expecting(usual_kms, CLOUD_E_FOLDS), offset]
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
        [least, (h2_cm2 * self.context.ceilings[entry].at(component.t_ex_k)).clamp(least, most)]
    }

    /// A column that is more than the molecule is known to reach is drawn back towards that.
    fn variables(&self, entry: usize, component: &Component, is_alone: bool) -> [Variable; 5] {
        let mut variables = self.gas_of(entry).variables(component, is_alone, self.columns_cm2(entry, component));
        let excess = self.excess(&Layer { entry, component: *component });
        if excess > 1.0 {
            variables[2] = variables[2].expecting(component.column_cm2 / excess, EXCESS_E_FOLDS);
        }
        variables
    }

    /// A layer's abundance over the most that its entry is known to reach.
    fn excess(&self, Layer { entry, component }: &Layer) -> f64 {
        let most_cm2 = self.context.h2_cm2 * self.context.ceilings[*entry].at(component.t_ex_k);
        component.beam_column_cm2(self.gas_of(*entry).beam_arcsec) / most_cm2
    }

    /// Minus the ln of the probability that an entry is as abundant as its layers make it.
    pub(super) fn abundance_cost(&self, layers: &[Layer]) -> f64 {
        ABUNDANCE_COST
            * layers
                .iter()
                .filter(|layer| !layer.component.foreground)
                .map(|layer| self.excess(layer))
                .fold(1.0, f64::max)
                .ln()
    }

    /// Troughs are filled in by unexplained emission, so for clouds that cannot be cheap.
    pub(super) fn likelihood(&self, has_clouds: bool) -> Likelihood {
        let polarity = self.context.polarity;
        if has_clouds && polarity > 0.0 { Likelihood::EVEN } else { Likelihood::ASYMMETRIC.facing(polarity) }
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

    pub fn likelihood(&self, wave: Wave) -> Likelihood {
        wave.likelihood(!self.clouds.is_empty())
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
        self.emission.rebase();
    }

    pub fn remove(&mut self, entry: usize) {
        self.clouds.retain(|cloud| cloud.members[0].entry != entry);
        self.emission.members.retain(|member| member.entry != entry);
        self.emission.rebase();
    }

    pub(super) fn parameters(&self, wave: Wave) -> ParameterMap {
        let mut parameters = ParameterMap::default();
        for molecule in self.molecules() {
            let (first, is_alone) = (molecule.members[0].entry, molecule.components.len() == 1);
            parameters.add_molecule(
                molecule,
                |c| match c.foreground {
                    true => wave.gas_of(first).cloud_variables(c, cmb_k(wave.forward.v_lsr_kms)),
                    false => wave.variables(first, c, is_alone),
                },
                |member| wave.ratio(member, first),
            );
            for (component, horn) in molecule.components.iter().map(|c| c.get(Parameter::Horn)).enumerate() {
                if let Some(horn) = horn {
                    let variable = parameters.add_variable(Variable::linear(horn, HORNS, 0.7).expecting(0.0, 2.0));
                    parameters.extras.push(Extra {
                        part: parameters.parts.len() - 1,
                        component,
                        parameter: Parameter::Horn,
                        variable,
                    });
                }
            }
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

    /// How far the parameters of a family with one layer count against its entry.
    pub fn oddness(&self, wave: Wave) -> f64 {
        let Some(&Layer { entry, component }) = self.layers().first().filter(|layer| !layer.component.foreground)
        else {
            return self.penalty(wave);
        };
        let gas = wave.gas_of(entry);
        let [_, t_cost, .., offset_cost] =
            gas.variables(&component, true, [1.0; 2]).map(|one| one.prior_cost(one.start));
        let [to_usual, to_centre] =
            [gas.nearest_kms(&component), gas.centre_kms].map(|kms| (component.offset_kms - kms).abs());
        let widths = to_usual.min(to_centre) / gas.fwhm_kms.max(wave.context.fwhm_kms);
        let misplacement = MISPLACEMENT_COST * (widths / PLACED_FWHM).powi(2).ln_1p();
        misplacement + t_cost + (self.penalty(wave) - t_cost - offset_cost).min(MOST_SHAPE_COST)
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
