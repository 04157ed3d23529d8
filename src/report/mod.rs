//! What people see.

mod carriers;
pub mod dossier;
pub mod evaluate;
pub mod figure;
pub mod latex;
pub mod maps;
mod naming;
mod page;
mod sheets;
mod summary;
pub mod typeset;

pub use naming::Naming;
pub use page::{FILE, write};
pub use summary::summary;
