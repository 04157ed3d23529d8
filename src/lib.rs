//! Says which molecule made each line of a radio spectrum.
//!
//! The stable part of the library is what this page re-exports, with [`store`]'s `read` and `write`. They fail with
//! an [`Error`], which has the command line's message and says what it is about.
//!
//! ```
//! use spectuner_mpi::{ErrorKind, Settings, Status};
//!
//! let results = spectuner_mpi::run(Settings::read("inputs/survey.toml".as_ref())?)?;
//! let findings = &results.findings;
//! let accepted = findings.verdicts.iter().filter(|verdict| verdict.status == Status::Accepted);
//! let formulas: Vec<_> = accepted.map(|verdict| findings.entries[verdict.entry].formula()).collect();
//! assert!(formulas.contains(&"CH3CN"));
//!
//! let error = Settings::read("no-such-survey.toml".as_ref()).unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::Settings);
//! # Ok::<(), spectuner_mpi::Error>(())
//! ```
//!
//! Data flows one way: a module uses only those declared before it here.

mod error;

pub mod physics;

pub mod simd;

pub mod cores;

mod floats;

pub mod settings;

pub mod survey;

pub mod collisions;

pub mod catalog;

pub mod source;

pub mod forward;

pub mod peaks;

pub mod inference;

pub mod executor;

pub mod identify;

pub mod measure;

pub mod cube;

pub mod store;

pub mod stack;

pub mod posterior;

pub mod compare;

pub mod cluster;

pub mod pipeline;

pub mod report;

pub mod mapping;

pub mod prepared;

pub mod cli;

pub use cluster::Watcher;
pub use error::{Error, ErrorKind};
pub use identify::findings::{Findings, Status};
pub use pipeline::run;
pub use settings::Settings;
pub use store::Results;

/// Property tests draw the same cases each time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
