//! End-to-end tests: the real binary, in a scratch folder. They are one program, as each would cost a link.

pub mod common;

mod any_spectrum;
mod catalog;
mod cluster;
mod excite;
mod fetch;
mod folder;
mod library;
mod maps;
mod models;
mod mutations;
mod nodes;
mod non_lte;
mod numbers;
mod outputs;
mod reference;
mod released;
mod review;
mod rotor;
mod sky;
mod spectra;
mod usage;
