//! The joint method: one model of all the molecules, which is added to and revisited until it settles.
//!
//! Work is done in waves. All of a wave's tasks see the same frozen model, and their proposals are then committed in
//! an order that the data fixes, each only if it still pays.

mod clouds;
mod evidence;
mod family;
mod kinds;
mod priors;
mod revise;
mod revisit;
mod scan;
mod search;
mod second_source;
mod seek;
mod solver;
mod state;
mod tasks;
mod thresholds;
mod verdicts;

pub use clouds::Absorber;
pub use evidence::LineCounts;
pub use tasks::{ReviseTask, SearchTask};
pub use thresholds::{OWN_SHARE, TELLING_SIGMAS};

use super::conditions::Conditions;
use super::findings::Findings;
use crate::catalog::chemistry::Chemistry;
use crate::catalog::{Entry, recombination};
use crate::executor::Executor;
use crate::forward::ForwardModel;
use crate::settings::Settings;
use crate::source::Molecule;
use crate::survey::Survey;
use anyhow::Result;
use evidence::Evidence;
use family::{Family, Gas};
use kinds::Kinds;
use priors::SpeciesPriors;
use revise::Revision;
use search::Search;
use solver::Solver;
use state::State;
use tasks::{Context, Outcome, Tie, Wave};

/// What a run is given.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub settings: &'a Settings,
    pub chemistry: &'a Chemistry,
    pub survey: &'a Survey,
    /// The rest frequencies that can matter at the source's velocity.
    pub ranges_mhz: &'a [[f64; 2]],
}

pub fn run(
    Inputs { settings, chemistry, survey, ranges_mhz }: Inputs,
    mut conditions: Conditions,
    mut entries: Vec<Entry>,
    known: Vec<Molecule>,
    executor: &mut dyn Executor,
) -> Result<Findings> {
    let kinds = Kinds::new(chemistry, &conditions.kinds);
    conditions.has_sharp_edges = kinds.expansion() > 0.5;
    let band = conditions.resolved_band(settings, survey);
    let first_series = entries.len();
    let (series, expected): (Vec<Entry>, Vec<_>) = recombination::series(ranges_mhz).into_iter().unzip();
    entries.extend(series);
    let forward = ForwardModel::of_placed_lines(band, &entries, conditions.v_lsr_kms, conditions.fwhm_kms);
    conditions.assumptions.push(kinds.describe());
    let priors = SpeciesPriors::new(settings, &kinds, &forward, &entries, &expected, &conditions.visibility);
    let state = State::new(settings, &mut conditions, &kinds, forward, &priors, first_series);

    let mut solver = Solver::new(settings, &entries, priors, state, conditions.has_source);
    solver.start_from(known);
    solver.solve(executor)?;
    let mut findings = solver.conclude(executor)?;
    conditions.describe(&findings.band, true);
    conditions.assumptions.append(&mut findings.assumptions);
    Ok(Findings { entries, assumptions: conditions.assumptions, ..findings })
}
