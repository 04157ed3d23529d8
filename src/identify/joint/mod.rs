//! The joint method: one model of all the molecules, which is added to and revisited until it settles.
//!
//! Work is done in waves. All of a wave's tasks see the same frozen model, and their proposals are then committed in
//! an order that the data fixes, each only if it still pays.

mod clouds;
mod evidence;
mod family;
mod priors;
mod revise;
mod revisit;
mod scan;
mod search;
mod seek;
mod solver;
mod state;
mod tasks;
mod verdicts;

pub use clouds::Absorber;
pub use evidence::{LineCounts, OWN_SHARE, SEEN_SIGMAS, TELLING_SIGMAS};
pub use tasks::{DecoyTask, ReviseTask, SearchTask};

use super::conditions::Conditions;
use super::findings::Findings;
use crate::catalog::{Entry, recombination, resolve_hyperfine};
use crate::executor::Executor;
use crate::forward::ForwardModel;
use crate::settings::Settings;
use crate::source::Molecule;
use crate::survey::Survey;
use anyhow::Result;
use evidence::Evidence;
use family::{Family, Gas};
use priors::SpeciesPriors;
use revise::Revision;
use search::Search;
use solver::Solver;
use state::State;
use tasks::{Context, Outcome, Tie, Wave};

pub fn run(
    settings: &Settings,
    survey: &Survey,
    mut entries: Vec<Entry>,
    known: Vec<Molecule>,
    executor: &mut dyn Executor,
) -> Result<Findings> {
    let mut conditions = Conditions::new(settings, survey);
    resolve_hyperfine(&mut entries, conditions.fwhm_kms, survey);
    let band = conditions.resolved_band(settings, survey);
    conditions.locate_source(settings, &band, &entries);

    let first_series = entries.len();
    let (series, expected): (Vec<Entry>, Vec<_>) =
        recombination::series(&super::rest_ranges_mhz(settings, survey)).into_iter().unzip();
    entries.extend(series);
    let forward = ForwardModel::new(band, &entries, conditions.v_lsr_kms);
    let priors = SpeciesPriors::new(settings, &forward, &entries, &expected);
    let state = State::new(settings, &mut conditions, forward, &priors, first_series);

    let mut solver = Solver::new(settings, &entries, priors, state, conditions.trust);
    solver.start_from(known);
    solver.solve(executor)?;
    let mut findings = solver.conclude(executor)?;
    conditions.describe(&findings.band, true);
    conditions.assumptions.append(&mut findings.assumptions);
    Ok(Findings { entries, assumptions: conditions.assumptions, ..findings })
}
