//! How far a model is from the data.
//!
//! Each loss is the change that a [`Canvas`](crate::model::Canvas) makes, so it reads only the blocks that are painted.

mod chance;
mod likelihood;
mod matching;
mod rest;

pub use chance::Chance;
pub use likelihood::Likelihood;
pub use matching::{Match, Observed, Span};
pub use rest::{Change, Rest};
