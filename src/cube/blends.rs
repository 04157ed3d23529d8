//! The molecules that were not asked for, but must be fitted so that their lines do not pass for the listed ones'.

use crate::catalog::Entry;
use crate::forward::{ForwardModel, line_opacity};
use crate::identify::findings::Findings;
use crate::source::{Component, Molecule};

/// A line within this many widths of another can be taken for it in some pixel.
const REACH_FWHM: f64 = 2.0;
const SEEN_SIGMAS: f32 = 3.0;
/// Where a blend touches less than this share of a molecule's signal, it is enough to mask it.
const LEAST_SHARE: f64 = 0.15;
/// Of one position. Each takes as long as a molecule that is mapped.
const MOST_BLENDS: usize = 4;

/// The molecules of an uncut identification that lie on much of some `listed` gas's signal, the worst first.
///
/// That gas is at `offset_kms` in the findings, whatever its own offset. `is_listed` tells the entries to leave out.
pub(super) fn of(
    whole: &Findings,
    offset_kms: f64,
    listed: &[(&Entry, Component)],
    is_listed: impl Fn(&Entry) -> bool,
) -> Vec<Molecule> {
    let forward = ForwardModel::of_placed_lines(whole.band.clone(), &whole.entries, whole.v_lsr_kms, whole.fwhm_kms);
    // Each line's channel, and its part in a matched filter.
    let lines_of = |(entry, gas): &(&Entry, Component)| -> Vec<(f64, f64)> {
        let channels =
            entry.lines.iter().filter_map(|line| Some((forward.channel_of(line.rest_mhz, offset_kms)?, line)));
        channels.map(|(channel, line)| (channel, line_opacity(entry, line, gas).powi(2))).collect()
    };
    let listed: Vec<_> = listed.iter().map(lines_of).collect();
    let mut blends = Vec::new();
    for mut molecule in whole.molecules.iter().cloned() {
        molecule.members.retain(|member| !is_listed(&whole.entries[member.entry]));
        molecule.rebase();
        let (band, spectrum_k) = (&forward.band, forward.spectrum(molecule.layers()));
        let is_touched = |&&(channel, _): &&(f64, f64)| {
            let reach = REACH_FWHM * whole.fwhm_kms / band.segment_of(channel as usize).step_kms();
            let mut near = (channel - reach) as usize..band.channels().min((channel + reach) as usize + 1);
            near.any(|at| spectrum_k[at].abs() > SEEN_SIGMAS * band.noise_k[at])
        };
        let share = |lines: &Vec<(f64, f64)>| {
            lines.iter().filter(is_touched).map(|line| line.1).sum::<f64>()
                / lines.iter().map(|line| line.1).sum::<f64>()
        };
        let share = listed.iter().map(share).fold(0.0, f64::max);
        blends.extend((share > LEAST_SHARE).then_some((share, molecule)));
    }
    blends.sort_by(|a, b| b.0.total_cmp(&a.0));
    blends.into_iter().take(MOST_BLENDS).map(|blend| blend.1).collect()
}
