//! What is made from a finished run: the report, the exports and the comparison with a line table.

pub mod browser;
mod evaluate;
mod export;
mod follow_ups;
mod injections;
mod made_up;
mod report;
mod report_use;
