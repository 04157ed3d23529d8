//! Every kind of task, so that a rank can rebuild one from its name.

use crate::executor::Decoder;
use crate::{cube, identify, measure, posterior};
use anyhow::{Context, Result};

const KINDS: &[Decoder] = &[
    Decoder::of::<identify::paper::fit::PackFit>(),
    Decoder::of::<identify::joint::SearchTask>(),
    Decoder::of::<identify::joint::Absorber>(),
    Decoder::of::<identify::joint::ReviseTask>(),
    Decoder::of::<measure::tasks::FitTask>(),
    Decoder::of::<measure::tasks::EditTask>(),
    Decoder::of::<measure::tasks::LimitTask>(),
    Decoder::of::<posterior::chain::ChainTask>(),
    Decoder::of::<cube::overview::OverviewTask>(),
    Decoder::of::<cube::tile::ProbeTask>(),
    Decoder::of::<cube::tile::Tile>(),
    Decoder::of::<cube::twins::DrawTask>(),
];

pub fn decoder(name: &str) -> Result<&'static Decoder> {
    KINDS.iter().find(|kind| kind.name == name).with_context(|| format!("no kind of task is called {name}"))
}
