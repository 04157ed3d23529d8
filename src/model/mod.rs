//! Parameters to a sparse spectrum: the LTE model of the paper's section 2.2.
//!
//! A [`Stage`] holds all that does not depend on the parameters. `opacity` turns one layer into the share of the light
//! that it absorbs in each channel, and a [`Canvas`] puts the layers together.

mod canvas;
mod jacobian;
mod opacity;
mod picture;
mod source;
mod stage;
#[cfg(test)]
pub(crate) mod tests;

pub use canvas::{Behind, Canvas};
pub use jacobian::Wiring;
pub use picture::{Patch, Picture};
pub use source::{Component, Layer, Member, Molecule};
pub use stage::{Stage, Stretch, line_opacity};
