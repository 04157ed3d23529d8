//! Parameters to a sparse spectrum: the LTE model of the paper's section 2.2.
//!
//! A [`ForwardModel`] holds all that does not depend on the parameters. `opacity` turns one layer into the share of the light
//! that it absorbs in each channel, and a [`Workspace`] puts the layers together.

mod jacobian;
mod model;
mod opacity;
mod sparse;
#[cfg(test)]
pub(crate) mod tests;
mod workspace;

pub use jacobian::ParameterIndices;
pub use model::{ForwardModel, Stretch, line_opacity};
pub use sparse::{Patch, SparseSpectrum};
pub use workspace::{Behind, Workspace};

use crate::source::{Component, Layer};
