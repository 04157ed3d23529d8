//! What people see.

mod carriers;
pub mod dossier;
pub(crate) mod evaluate;
pub(crate) mod figure;
pub(crate) mod latex;
pub(crate) mod maps;
mod naming;
mod page;
mod sheets;
mod summary;
pub(crate) mod typeset;

pub(crate) use naming::Naming;
pub use page::{FILE, write};
pub use summary::summary;
