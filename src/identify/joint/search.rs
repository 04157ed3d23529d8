//! The search for one entry: in its family's components if it has any, and else in a component of its own.

use super::scan::lone_component;
use super::thresholds::*;
use super::{Evidence, Family, Gas, Outcome, Tie, Wave};
use crate::cores;
use crate::inference::{Descent, Objective, ParameterMap, Variable};
use crate::source::{Component, Layer, Member, Molecule};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    pub entry: usize,
    /// As it is in the model.
    pub family: Family,
    /// Whether the entry may bring a component of its own to a family that has some.
    pub may_stray: bool,
    /// The family's main entry, if it has lines in the band and is not in the model. It must not be overpredicted.
    pub parent: Option<usize>,
}

impl Search {
    pub(super) fn run(&self, wave: Wave, needed: f64) -> Outcome {
        let objective = wave.against(&wave.context.fixed);
        let mut outcome = self.attempt(wave, &objective);
        if self.may_stray && outcome.evidence[0].weight() < needed + CLEARLY_BETTER {
            let needed = if outcome.evidence[0].weight() < needed {
                needed
            } else {
                outcome.evidence[0].weight() + CLEARLY_BETTER
            };
            let thickened = || Some(self.thickened(wave, needed)).filter(|o| o.evidence[0].weight() >= needed);
            outcome = thickened().or_else(|| self.strays(wave, needed)).unwrap_or(outcome);
        } else if outcome.tie == Tie::Brings
            && outcome.evidence[0].weight() >= needed - self.parent.map_or(0.0, |_| PARENTS_HELP)
        {
            outcome = self.reconcile(wave, self.with_parent(wave, outcome.family), FREEDOM);
        }
        outcome
    }

    fn attempt(&self, wave: Wave, objective: &Objective) -> Outcome {
        match self.family.emission.members.first() {
            Some(first) => {
                self.tied(wave, objective, wave.ratio(&Member { entry: self.entry, ratio: 1.0 }, first.entry))
            }
            None => self.alone(wave, objective),
        }
    }

    /// In the family's components as they are, where only its ratio is free.
    fn tied(&self, wave: Wave, objective: &Objective, ratio: Variable) -> Outcome {
        let (entry, emission) = (self.entry, &self.family.emission);
        let mut parameters = ParameterMap::default();
        let molecule =
            Molecule { members: vec![Member { entry, ratio: 1.0 }], components: emission.components.clone() };
        parameters.add_molecule(&molecule, |component| component.values().map(Variable::fixed), |_| ratio);
        let mut x = parameters.start();
        let (last, mut best) = (x.len() - 1, (f64::INFINITY, 0.0));
        let steps = ((ratio.bounds[1] - ratio.bounds[0]) / 0.7).ceil().max(1.0);
        for step in 0..=steps as usize {
            x[last] = ratio.bounds[0] + (ratio.bounds[1] - ratio.bounds[0]) * step as f64 / steps;
            let cost = objective.cost(&parameters, &x);
            if cost < best.0 {
                best = (cost, x[last]);
            } else if cost > best.0 + 5.0 + 0.3 * best.0.abs() {
                break;
            }
        }
        x[last] = best.1;
        if best.0 < 0.0 {
            x = objective.descend(&parameters, x, Descent { most_steps: 4, tolerance: 0.05, relative: 1e-3 }).0;
        }
        let found = parameters.molecules(&x).remove(0);
        let evidence =
            Evidence::new(wave, objective, entry, &found.layers().collect::<Vec<Layer>>(), freedom_of(&ratio, x[last]));
        let mut family = self.family.clone();
        family.join(found.members[0], wave);
        Outcome {
            family,
            tie: Tie::Joins(found.members[0]),
            improvement: evidence.gain - parameters.prior_cost(&x),
            evidence: vec![evidence],
        }
    }

    /// In one component, with no other member.
    fn alone(&self, wave: Wave, objective: &Objective) -> Outcome {
        let (mut family, improvement) = lone_component(wave, objective, self.entry);
        let evidence = Evidence::new(wave, objective, self.entry, &family.layers(), FREEDOM + family.oddness(wave));
        family.clouds = self.family.clouds.clone();
        Outcome { family, improvement, evidence: vec![evidence], ..Default::default() }
    }

    /// An entry that is too bright for its ratio shows that its kin are thicker and smaller than they seemed.
    fn thickened(&self, wave: Wave, needed: f64) -> Outcome {
        let first = self.family.emission.members[0].entry;
        let expected = wave.expected_ratio(self.entry, first);
        let any_higher = Variable::log(expected, [expected, expected.max(1.0)]);
        let mut outcome = self.tied(wave, &wave.against(&wave.context.fixed), any_higher);
        outcome.evidence[0].ln_factor -= THICKENING_FREEDOM;
        let (Tie::Joins(found), true) = (outcome.tie, outcome.evidence[0].weight() >= needed) else { return outcome };
        let thicken = |component: Component| {
            let beam_arcsec = wave.gas_of(first).beam_arcsec;
            let saturation = -(-wave.forward.most_opacity(&Layer { entry: first, component })).exp_m1();
            let size_arcsec =
                beam_arcsec / (1.0 / (component.filling(beam_arcsec) * saturation) - 1.0).max(1e-2).sqrt();
            Component {
                size_arcsec,
                column_cm2: component.column_cm2 * found.ratio / expected / saturation,
                ..component
            }
        };
        let count = self.family.emission.components.len();
        let start = |chosen: usize| {
            let mut family = self.family.clone();
            for (_, component) in family
                .emission
                .components
                .iter_mut()
                .enumerate()
                .filter(|(index, _)| chosen == count || *index == chosen)
            {
                *component = wave.gas_of(first).confine(thicken(*component));
            }
            family.join(Member { entry: self.entry, ratio: expected }, wave);
            family
        };
        let starts = (usize::from(count == 1)..=count).map(start).collect();
        Outcome { tie: Tie::Reshapes, ..self.reconcile(wave, starts, THICKENING_FREEDOM) }
    }

    /// Where the family's components cannot give the entry's lines: the family with a component that can, if it passes.
    fn strays(&self, wave: Wave, needed: f64) -> Option<Outcome> {
        let alone =
            Some(self.alone(wave, &wave.against(&wave.context.fixed))).filter(|o| o.evidence[0].weight() >= needed)?;
        let (own, mut family) = (alone.family.emission.components[0], self.family.clone());
        let ratio = wave.expected_ratio(self.entry, family.emission.members[0].entry);
        family.emission.components.push(Component { column_cm2: own.column_cm2 / ratio, ..own });
        family.join(Member { entry: self.entry, ratio }, wave);
        let mut starts = with_smaller(wave, family);
        // The new component may also do for them all.
        for mut only in starts.clone() {
            only.emission.components.drain(..self.family.emission.components.len());
            starts.push(only);
        }
        let together = self.reconcile(wave, starts, FREEDOM);
        if together.evidence[0].weight() >= needed {
            return Some(together);
        }
        // Saturated lines are often dimmed by gas and dust in front, which the model lacks. So they cannot rule their kin
        // out, whether they were saturated before or it is this entry that shows them to be.
        let is_saturated = |family: &Family| wave.forward.most_opacity(&family.layers()[0]) > SATURATED;
        let main = self.family.layers()[0];
        let most_ratio = wave.ratio(&Member { entry: self.entry, ratio }, main.entry).bounds[1].exp();
        let gas @ &Gas { beam_arcsec, .. } = wave.gas_of(main.entry);
        let has_room = match is_saturated(&self.family) {
            true => own.column_cm2 < most_ratio * main.component.column_cm2,
            // Self-absorption can also move a parent's line off the source's velocity, by a part of its width.
            false => {
                own.beam_column_cm2(beam_arcsec) < most_ratio * main.component.beam_column_cm2(beam_arcsec)
                    && (own.offset_kms - main.component.offset_kms).abs() < main.component.fwhm_kms
                    && (own.offset_kms - gas.offset_kms).abs() < (main.component.offset_kms - gas.offset_kms).abs()
            }
        };
        if has_room {
            return Some(Outcome { tie: Tie::Apart, family: Family { clouds: Vec::new(), ..alone.family }, ..alone });
        }
        (together.improvement > 0.0 && is_saturated(&together.family))
            .then_some(Outcome { evidence: alone.evidence, ..together })
    }

    fn with_parent(&self, wave: Wave, mut family: Family) -> Vec<Family> {
        let Some(parent) = self.parent else { return vec![family] };
        family.join(Member { entry: parent, ratio: wave.expected_ratio(parent, self.entry) }, wave);
        with_smaller(wave, family)
    }

    /// Fits the entry together with its kin, which may rule it out, and weighs it again.
    fn reconcile(&self, wave: Wave, starts: Vec<Family>, freedom: f64) -> Outcome {
        let mut fixed = wave.context.fixed.without(wave.forward, &self.family.layers());
        let objective = Objective { likelihood: self.family.likelihood(wave), ..wave.against(&fixed) };
        let fits = cores::map(&starts, |start| start.refined(wave, &objective, 25)).into_iter();
        let (family, score) = fits.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a start");
        let improvement = score - self.family.score(wave, &objective);
        let is_new = |layer: &&Layer| !self.family.emits(layer.entry) && !layer.component.foreground;
        let (ours, others): (Vec<Layer>, Vec<Layer>) = family.layers().iter().partition(is_new);
        fixed.exchange(wave.forward, &[], &others);
        let freedom = freedom + (family.penalty(wave) - self.family.penalty(wave)).clamp(0.0, MOST_KIN_COST);
        let mut evidence = Evidence::new(wave, &wave.against(&fixed), self.entry, &ours, freedom);
        evidence.ln_factor = evidence.ln_factor.min(FACTOR_PER_GAIN * improvement);
        Outcome { family, improvement, evidence: vec![evidence], ..Default::default() }
    }
}

/// The ln of the number of independent strengths that a ratio can try, and the cost of the one that it took.
pub(super) fn freedom_of(ratio: &Variable, x: f64) -> f64 {
    ratio.prior.map_or(0.0, |[_, sigma]| (3.0 * sigma).max(1.0).ln()) + ratio.prior_cost(x)
}

/// The family, and the same with its last component thick and small, which makes its main entry fainter.
fn with_smaller(wave: Wave, family: Family) -> Vec<Family> {
    let (mut smaller, beam_arcsec) = (family.clone(), wave.context.molecular.beam_arcsec);
    if let Some(last) = smaller.emission.components.last_mut() {
        (last.size_arcsec, last.column_cm2) = (0.3 * last.size_arcsec.min(beam_arcsec), 10.0 * last.column_cm2);
    }
    vec![family, smaller]
}
