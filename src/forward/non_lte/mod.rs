//! The first step out of LTE: each line's opacity and source function, from the statistical equilibrium of its gas.

use super::Component;
use super::excitation::{Excited, Response};
use super::grow;
use crate::catalog::rates::{Form, Link, LinkedRates};
use crate::catalog::{Entry, Line};
use crate::collisions::{Cloud, Equilibrium, Rates};
use crate::physics::{CMB_K, K_PER_MHZ, radiation_k};
use crate::source::NonLte;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

/// The step in a logarithm over which slopes are taken.
const STEP: f64 = 1e-4;
/// The source function is infinite where τ passes through zero, so τ is kept far enough from zero to hold it under this.
const MOST_SOURCE_K: f64 = 1e4;

/// An entry's collision rates, laid on its lines.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Collisional {
    forms: Vec<LinkedRates>,
    usual_form_ratio: f64,
    line_count: usize,
}

/// A line's peak opacity and that times its source function; then the slopes of both against ln T, ln N, ln n and the
/// logarithm of the ratio of forms.
type State = [[f64; 2]; 5];

/// Every line of one component. Those that the rates lack are not drawn.
pub(super) struct Solved {
    states: Vec<State>,
    t_kin_k: f64,
    /// 1/(1 + z).
    dimming: f64,
}

impl Collisional {
    /// None for an entry without rates, such as a vibrational state. That stays in LTE at the kinetic temperature.
    pub fn of(entry: &Entry) -> Option<Self> {
        (!entry.rates.is_empty()).then(|| Self {
            forms: entry.linked_rates(),
            usual_form_ratio: entry.usual_form_ratio(),
            line_count: entry.lines.len(),
        })
    }

    /// None for gas in LTE. Gas for which no equilibrium is found has no lines, which turns a fit away from it.
    #[inline(never)]
    pub fn solve(&self, gas: &Component, redshift: f64, with_slopes: bool) -> Option<Solved> {
        let NonLte { n_h2_cm3, geometry, form_ratio } = gas.non_lte?;
        let first = 1.0 / (1.0 + form_ratio.unwrap_or(self.usual_form_ratio).recip());
        let mut states = vec![State::default(); self.line_count];
        for LinkedRates { rates, form, links } in &self.forms {
            let (share, by_ln_ratio) = match form {
                Form::Whole => (1.0, 0.0),
                Form::OrthoOrA => (first, 1.0 - first),
                Form::ParaOrE => (1.0 - first, -first),
            };
            // Another profile counts as the Gaussian of the same area and height.
            let cloud = Cloud::new(gas.t_ex_k, n_h2_cm3, share * gas.column_cm2, gas.fwhm_kms / gas.profile.peak());
            let cloud = Cloud { geometry, t_bg_k: CMB_K * (1.0 + redshift), ..cloud };
            let Some(solved) = rates.solve(&cloud) else { continue };
            let values = |solved: &Equilibrium| -> Vec<[f64; 2]> {
                let of_link = |&Link { transition, share, .. }: &Link| {
                    let line = solved.line(transition);
                    [share * line.tau, share * line.emission_k]
                };
                links.iter().map(of_link).collect()
            };
            let mut add = |place: usize, values: &[[f64; 2]], weight: f64| {
                for (link, [tau, emission_k]) in links.iter().zip(values) {
                    let sums = &mut states[link.line][place];
                    *sums = [sums[0] + weight * tau, sums[1] + weight * emission_k];
                }
            };
            let here = values(&solved);
            add(0, &here, 1.0);
            let nudges = [
                (1, Cloud { t_kin_k: cloud.t_kin_k * STEP.exp(), ..cloud }),
                (2, Cloud { column_cm2: cloud.column_cm2 * STEP.exp(), ..cloud }),
                (3, Cloud { n_h2_cm3: n_h2_cm3 * STEP.exp(), ..cloud }),
            ];
            for (place, nudged) in nudges.iter().filter(|_| with_slopes) {
                let Some(there) = solved.nearby(nudged).as_ref().map(values) else { continue };
                let change: Vec<_> = there.iter().zip(&here).map(|(a, b)| [a[0] - b[0], a[1] - b[1]]).collect();
                add(*place, &change, 1.0 / STEP);
                if *place == 2 {
                    add(4, &change, by_ln_ratio / STEP);
                }
            }
        }
        Some(Solved { states, t_kin_k: gas.t_ex_k, dimming: 1.0 / (1.0 + redshift) })
    }
}

impl Solved {
    pub fn tau(&self, line: usize) -> f64 {
        self.states[line][0][0]
    }

    /// As [`super::excitation::Lte::excite`], with the responses added to a list if one is given.
    #[inline(never)]
    pub fn excite(
        &self,
        lines: Range<usize>,
        cull_tau: f32,
        excited: &mut Excited,
        mut responses: Option<&mut Vec<Response>>,
    ) {
        grow(&mut excited.indices, lines.len());
        for list in [&mut excited.peaks, &mut excited.sources_k] {
            grow(list, lines.len());
        }
        (excited.count, excited.most_tau) = (0, 0.0);
        for (index, &[[tau, emission_k], slopes @ ..]) in self.states[lines].iter().enumerate() {
            // A line on the edge of inversion is bright with no opacity.
            let strength = tau.abs().max(emission_k / self.t_kin_k) as f32;
            if strength <= cull_tau {
                continue;
            }
            let tau = tau.abs().max(emission_k / MOST_SOURCE_K).copysign(tau);
            let (at, source_k) = (excited.count, emission_k / tau);
            (excited.indices[at], excited.peaks[at]) = (index as u32, tau as f32);
            excited.sources_k[at] = (source_k * self.dimming) as f32;
            (excited.count, excited.most_tau) = (at + 1, excited.most_tau.max(strength));
            if let Some(responses) = &mut responses {
                let [by_ln_t, by_ln_column, by_ln_density, by_ln_form_ratio] = slopes.map(|[of_tau, of_emission_k]| {
                    [of_tau / tau, (of_emission_k - source_k * of_tau) / tau * self.dimming].map(|slope| slope as f32)
                });
                responses.push(Response { by_ln_t, by_ln_column, by_ln_density, by_ln_form_ratio });
            }
        }
    }
}

/// Gas in LTE at the excitation temperature of a component's brightest line: the best guess for kin that have no rates.
pub fn thermal_likeness(entry: &Entry, gas: &Component) -> Component {
    let solved = Collisional::of(entry).and_then(|own| own.solve(gas, 0.0, false));
    let lines = solved.iter().flat_map(|solved| solved.states.iter().zip(&entry.lines));
    let lines = lines.filter(|(state, _)| state[0][0] > 0.0).map(|(state, line)| {
        let ([tau, emission_k], photon_k) = (state[0], K_PER_MHZ * line.rest_mhz);
        let brightness_k = (emission_k / tau - radiation_k(line.rest_mhz, CMB_K)) * -(-tau).exp_m1();
        (brightness_k, photon_k / (photon_k * tau / emission_k).ln_1p())
    });
    let t_ex_k = lines.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(gas.t_ex_k, |line| line.1.min(gas.t_ex_k));
    Component { t_ex_k, non_lte: None, ..*gas }
}

/// The peak opacity of one of an entry's lines, in today's cosmic background. None in LTE.
pub(super) fn line_opacity(entry: &Entry, line: &Line, gas: &Component) -> Option<f64> {
    type Key = (String, usize, u64, Vec<Arc<Rates>>, Component);
    // Callers ask for each line of a component in turn, and one solution serves them all.
    thread_local!(static LAST: RefCell<Option<(Key, Solved)>> = const { RefCell::new(None) });
    gas.non_lte.filter(|_| !entry.rates.is_empty())?;
    let first = entry.lines.partition_point(|other| other.rest_mhz < line.rest_mhz);
    let index = first + entry.lines[first..].iter().position(|other| other == line)?;
    LAST.with_borrow_mut(|last| {
        let is_same = |((name, count, start, rates, own), _): &(Key, Solved)| {
            (name, *count, *start, own) == (&entry.name, entry.lines.len(), entry.lines[0].rest_mhz.to_bits(), gas)
                && rates.iter().map(Arc::as_ptr).eq(entry.rates.iter().map(Arc::as_ptr))
        };
        if !last.as_ref().is_some_and(is_same) {
            let key =
                (entry.name.clone(), entry.lines.len(), entry.lines[0].rest_mhz.to_bits(), entry.rates.clone(), *gas);
            *last = Some((key, Collisional::of(entry)?.solve(gas, 0.0, false)?));
        }
        Some(last.as_ref()?.1.tau(index))
    })
}

#[cfg(test)]
mod tests;
