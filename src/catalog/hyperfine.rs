//! Chooses between an entry and its twins with hyperfine structure, once the width of the lines is known.

use super::versions::{TEMPS_K, Tolerance, share, strengths};
use super::{Entry, Line};
use crate::cores;
use crate::physics::C_KMS;
use crate::survey::Survey;

/// Components that spread over this share of a line's FWHM widen it by 12 %.
const LEAST_SPREAD: f64 = 0.5;
/// Of the entry's strength, this share must be in lines that are widened so.
const LEAST_SHARE: f64 = 0.1;

/// Puts in each entry's place its twin with hyperfine structure, where lines of this width show that structure.
///
/// Entries keep their places in the list, and are left with no twins.
pub fn resolve_hyperfine(entries: &mut [Entry], fwhm_kms: f64, survey: &Survey) {
    let channels_kms = survey.windows.iter().map(|window| C_KMS * window.step_mhz / window.range_mhz()[1]);
    let width_kms = fwhm_kms.hypot(channels_kms.reduce(f64::min).unwrap_or(0.0));
    cores::map(entries.iter_mut().filter(|entry| !entry.twins.is_empty()), |entry| {
        for twin in std::mem::take(&mut entry.twins) {
            if is_resolved(&twin, entry, width_kms) {
                *entry = completed(twin, entry);
            }
        }
    });
}

/// Whether a twin's spectrum differs from that of the coarser entry.
fn is_resolved(twin: &Entry, coarse: &Entry, width_kms: f64) -> bool {
    let parent = |line| Tolerance::Hyperfine.counterpart(line, &coarse.lines);
    let parents: Vec<Option<usize>> = twin.lines.iter().map(parent).collect();
    // For each coarse line, its components' strength and their second moment about it.
    let mut moments = vec![(0.0, 0.0); coarse.lines.len()];
    for ((line, strength), parent) in twin.lines.iter().zip(strengths(twin, TEMPS_K[1])).zip(&parents) {
        let Some(parent) = *parent else { continue };
        let offset_kms = C_KMS * (line.rest_mhz / coarse.lines[parent].rest_mhz - 1.0);
        moments[parent].0 += strength;
        moments[parent].1 += strength * offset_kms.powi(2);
    }
    let least_variance = (LEAST_SPREAD * width_kms).powi(2) / (8.0 * std::f64::consts::LN_2);
    let is_spread = |parent: usize| moments[parent].1 > least_variance * moments[parent].0;
    share(twin, &parents.iter().map(|parent| parent.is_none_or(is_spread)).collect::<Vec<_>>()) >= LEAST_SHARE
}

/// Catalogues split only the lines of low J, so a twin gets the coarse entry's other lines.
fn completed(mut twin: Entry, coarse: &Entry) -> Entry {
    // Where only the twin counts the nuclear spin, its Q and its degeneracies are larger by one factor.
    let ln_q = |entry: &Entry| entry.partition.at(TEMPS_K[0].ln()).0;
    let spin_weight = (ln_q(&twin) - ln_q(coarse)).exp();
    let unsplit = coarse.lines.iter().filter(|line| Tolerance::Hyperfine.counterpart(line, &twin.lines).is_none());
    let unsplit: Vec<Line> = unsplit.map(|line| Line { g_up: spin_weight * line.g_up, ..line.clone() }).collect();
    twin.lines.extend(unsplit);
    twin.lines.sort_by(|a, b| a.rest_mhz.total_cmp(&b.rest_mhz));
    twin
}
