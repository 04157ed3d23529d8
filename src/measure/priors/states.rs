//! Excited states have the column of their ground state, unless their lines demand another.

use super::{Kin, Normal, link, main_t_ex_k};
use crate::catalog::Entry;
use crate::inference::{Link, ParameterMap};
use crate::measure::footing;
use crate::measure::groups::Group;

/// The standard deviation of a tie, and of the prior that takes its place, in e-folds.
const TIED: f64 = 0.005;
const FREED: f64 = 1.0;
/// A state is freed if its lines want another column by this many standard deviations, and by this many e-folds.
const DEMAND: (f64, f64) = (3.0, 0.1);
/// A state that the search put this many e-folds from the tie is pumped, or its catalogue counts it on its own.
const FURTHEST: f64 = 2.5;
/// How far a tie that the lines cannot test may be wrong, in e-folds.
const MOST_DOUBT: f64 = 0.15;
/// The tie is the ratio's only prior, so its own is this wide.
const UNBOUNDED: f64 = 10.0;

pub struct State {
    group: usize,
    part: usize,
    /// Its own entry and ratio, and those of its ground state.
    members: [(usize, usize); 2],
    is_freed: bool,
}

/// Whether the last fit held the variable of a ratio to that of a ground state.
pub fn is_tied(parameters: &ParameterMap, ratio: usize) -> bool {
    link_of(parameters, ratio).is_some_and(|link| link.sigma == TIED)
}

fn link_of(parameters: &ParameterMap, ratio: usize) -> Option<&Link> {
    parameters.links.iter().rfind(|link| !link.is_ceiling && link.terms.first() == Some(&(ratio, 1.0)))
}

impl State {
    /// Where the ground state is not in the model, the first of its excited states stands in for it.
    pub(super) fn of(kin: &Kin, entries: &[Entry]) -> Option<Self> {
        let own = &entries[kin.own.0];
        let states = kin.members.iter().filter(|(entry, _)| entries[*entry].formula() == own.formula());
        let ground = *states.min_by_key(|(entry, _)| !entries[*entry].is_ground_state())?;
        let state = Self { group: kin.group, part: kin.part, members: [kin.own, ground], is_freed: false };
        (ground.1 != kin.own.1 && !own.is_ground_state()).then_some(state)
    }

    pub(super) fn tie(&mut self, entries: &[Entry], groups: &mut [Group]) {
        let ([(own, ratio), (ground, of_ground)], parameters) = (self.members, &mut groups[self.group].parameters);
        let counted = footing::counted(&entries[own], &entries[ground], main_t_ex_k(parameters, self.part));
        let value = |at: usize| parameters.variables[at].value(parameters.variables[at].start);
        let rise = (counted * value(of_ground) / value(ratio)).ln();
        self.is_freed |= rise.abs() > FURTHEST;
        let sigma = if self.is_freed { FREED } else { TIED };
        parameters.links.push(link(parameters, &[(ratio, 1.0), (of_ground, -1.0)], rise, sigma));
        let variable = &mut parameters.variables[ratio];
        variable.start += if self.is_freed { 0.0 } else { rise };
        variable.prior = Some([variable.start, UNBOUNDED]);
        variable.bounds = [variable.start - UNBOUNDED, variable.start + UNBOUNDED];
    }

    /// The logarithm of the factor on its column that its lines alone want: a score test of the tie.
    fn wanted(&self, group: &Group) -> Option<Normal> {
        let (link, fitted) = link_of(&group.parameters, self.members[0].1).zip(group.fitted.as_ref())?;
        let posterior = Normal { mean: link.excess(&fitted.x), sigma: fitted.variance(&link.terms).sqrt() };
        posterior.without(Normal { mean: 0.0, sigma: link.sigma })
    }

    pub(super) fn test(&mut self, groups: &[Group]) {
        let is_demanded = |wanted: Normal| wanted.mean.abs() > (DEMAND.0 * wanted.sigma).max(DEMAND.1);
        self.is_freed |= self.wanted(&groups[self.group]).is_some_and(is_demanded);
    }

    /// Makes a tie exact, and adds to the covariance how far the other values would move if it were wrong.
    pub(super) fn settle(&self, groups: &mut [Group]) {
        let (group, ratio) = (&mut groups[self.group], self.members[0].1);
        let doubt = self.wanted(group).map_or(MOST_DOUBT, |wanted| wanted.mean.hypot(wanted.sigma).min(MOST_DOUBT));
        let tie = link_of(&group.parameters, ratio).filter(|_| !self.is_freed);
        let Some((link, fitted)) = tie.zip(group.fitted.as_mut()) else { return };
        let response =
            |at: usize| link.terms.iter().map(|&(other, weight)| weight * fitted.covariance(at, other)).sum::<f64>();
        let shifts: Vec<f64> = (0..fitted.x.len()).map(|at| doubt * response(at) / TIED.powi(2)).collect();
        let products = shifts.iter().flat_map(|a| shifts.iter().map(move |b| a * b));
        fitted.covariance.iter_mut().zip(products).for_each(|(covariance, product)| *covariance += product);
        let mut x = group.parameters.start();
        x[ratio] -= link.excess(&x);
        group.move_to(&x);
    }
}
