//! The letters that warn of a doubtful number, and what each means.

use crate::identify::findings::{Estimate, Flag};
use crate::report::species::{Misfit, SpeciesReport};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FlagMark {
    pub letter: &'static str,
    pub meaning: &'static str,
    /// The number should not be quoted as it stands.
    pub is_grave: bool,
}

const fn grave(letter: &'static str, meaning: &'static str) -> FlagMark {
    FlagMark { letter, meaning, is_grave: true }
}

const fn mild(letter: &'static str, meaning: &'static str) -> FlagMark {
    FlagMark { letter, meaning, is_grave: false }
}

/// In the order of a component's values.
const AT_BOUND: [FlagMark; 5] = [
    grave("B(θ)", "the size is on a bound of the fit"),
    grave("B(T)", "the temperature is on a bound of the fit"),
    grave("B(N)", "the column is on a bound of the fit"),
    grave("B(Δv)", "the line width is on a bound of the fit"),
    grave("B(v)", "the velocity is on a bound of the fit"),
];

fn mark(flag: Flag) -> FlagMark {
    match flag {
        Flag::AtBound(parameter) => AT_BOUND[parameter],
        Flag::RatioAtBound => grave("B(r)", "the ratio to the parent is on a bound of the fit"),
        Flag::ThickLines => mild("O", "some lines are optically thick"),
        Flag::LooseTemperature => mild("T", "the lines do not constrain the temperature"),
        Flag::SizeDegenerate => mild("S", "the data fixes only the beam-averaged column, not size and column apart"),
    }
}

pub(super) fn of_component(estimate: &Estimate) -> Vec<FlagMark> {
    let foreground = estimate.component.foreground.then_some(mild("F", "foreground gas that fills the beam"));
    estimate.flags.iter().copied().map(mark).chain(foreground).collect()
}

/// What an entry's lines say of its fit as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quality {
    misfit: Option<Misfit>,
    is_all_thick: bool,
}

impl Quality {
    pub fn of(report: &SpeciesReport) -> Self {
        Self { misfit: report.misfit, is_all_thick: report.diagram.is_all_thick() }
    }

    pub(super) fn marks(self) -> Vec<FlagMark> {
        let misfit = self.misfit.map(|misfit| match misfit.spares_thin {
            true => mild("M", "the model matches the optically thin lines, but not the strongest"),
            false => grave("P", "a poor fit: over a third of the strongest unblended lines do not match the model"),
        });
        let thick = grave("A", "all unblended lines are optically thick, so none measures the column");
        misfit.into_iter().chain(self.is_all_thick.then_some(thick)).collect()
    }
}
