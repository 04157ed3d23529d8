//! Which states a catalogue's partition function counts.

use crate::catalog::Entry;

/// Warm enough for the rotation of most molecules to be classical, and too cold to excite a vibration or a torsion.
const COLD_K: f64 = 20.0;
/// Partition functions of kin that count the same states agree to this, as their constants differ a little.
const AGREEMENT: f64 = 0.04;

/// How many more states one entry's column counts than that of a kin's, for the same gas at a temperature.
///
/// Spin weights and rotational constants scale a partition function alike at all temperatures. What is left is the
/// vibrational states and conformers that only one of them sums over.
pub fn counted(own: &Entry, other: &Entry, t_ex_k: f64) -> f64 {
    let ln_ratio = |t_k: f64| own.partition.at(t_k.ln()).0 - other.partition.at(t_k.ln()).0;
    let excess = ln_ratio(t_ex_k.max(COLD_K)) - ln_ratio(COLD_K);
    if excess.abs() > AGREEMENT { excess.exp() } else { 1.0 }
}
