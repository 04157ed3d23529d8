//! Which lists a run takes, on made-up rotors.

use super::versions::{Version, choose};
use super::{Entry, Line, Partition, resolve_hyperfine};
use crate::physics::K_PER_MHZ;
use crate::survey::{Beam, Survey, Window};
use proptest::prelude::*;
use std::ops::Range;

/// The lines of a linear rotor that come down from these values of J.
fn rotor(name: &str, b_mhz: f64, upper: Range<u32>) -> Entry {
    let line = |j: f64| Line {
        rest_mhz: 2.0 * b_mhz * j,
        uncertainty_mhz: 0.01,
        einstein_a: 1e-20 * (2.0 * b_mhz * j).powi(3),
        e_low_k: K_PER_MHZ * b_mhz * j * (j - 1.0),
        g_up: 2.0 * j + 1.0,
        label: String::new(),
    };
    let partition = Partition::new([10.0, 300.0].into_iter().map(|t| (t, t / (K_PER_MHZ * b_mhz)))).unwrap();
    Entry::new(name.into(), String::new(), upper.map(f64::from).map(line).collect(), partition)
}

fn changed(mut entry: Entry, change: impl Fn(&mut Line)) -> Entry {
    entry.lines.iter_mut().for_each(change);
    entry
}

/// Each line becomes three, and the degeneracies and Q count a nuclear spin of 1.
fn split(mut entry: Entry, gap_mhz: f64) -> Entry {
    let three =
        |line: &Line| [-gap_mhz, 0.0, gap_mhz].map(|mhz| Line { rest_mhz: line.rest_mhz + mhz, ..line.clone() });
    entry.lines = entry.lines.iter().flat_map(three).collect();
    entry.partition.ln_q.iter_mut().for_each(|ln_q| *ln_q += 3f64.ln());
    entry
}

fn chosen(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    choose(entries.into_iter().map(|entry| Version { entry, layer: 0, named: false }).collect())
}

fn counts(entries: &[Entry]) -> Vec<(&str, usize)> {
    entries.iter().map(|entry| (entry.name.as_str(), entry.lines.len())).collect()
}

fn survey(step_mhz: f64) -> Survey {
    let (name, temp_k, beam) = (String::new(), vec![0.0; 100], Beam::Dish { diameter_m: 30.0 });
    let window = Window { name, first_mhz: 9e4, step_mhz, temp_k, beam, noise_k: None, continuum_k: 0.0 };
    Survey { windows: vec![window], ..Survey::default() }
}

#[test]
fn only_the_lines_tell_a_version_from_another_list() {
    let first = || rotor("X;v=0;", 2e4, 1..9);
    for (second, kept) in [
        (rotor("X;v=0;#1", 2.1e4, 1..9), 8),
        (rotor("X;v=0;hyp1", 2.1e4, 1..9), 8),
        (rotor("X;v=0;#1", 2e4 + 0.1, 1..9), 0),
        (rotor("X;v=0;#1", 2e4, 1..12), 3),
        (changed(rotor("X;v=0;#1", 2e4, 1..9), |line| line.e_low_k += 180.0), 0),
        (changed(rotor("X;v=0;#1", 2e4 + 2.0, 1..9), |line| line.uncertainty_mhz = 20.0), 0),
        (changed(rotor("X;v=0;ortho", 2e4, 2..9), |line| line.e_low_k -= 1.9), 0),
        (changed(split(rotor("X;v=0;hyp1;ortho", 2e4, 2..9), 1.0), |line| line.e_low_k -= 1.9), 0),
    ] {
        let name = second.name.clone();
        let expected = [("X;v=0;", 8), (name.as_str(), kept)];
        assert_eq!(counts(&chosen([second, first()])), expected[..if kept > 0 { 2 } else { 1 }]);
    }
}

#[test]
fn both_halves_are_taken_whatever_precedes_their_names() {
    let names = ["X;v=0;hyp1;ortho", "X;v=0;hyp1;para", "X;v=0;hyp1;para#1"];
    assert_eq!(counts(&chosen(names.map(|name| rotor(name, 2e4, 1..4)))), [(names[0], 3), (names[1], 3)]);
}

#[test]
fn a_half_with_wide_hyperfine_structure_is_known_by_the_twin_of_the_whole() {
    let wide = |name| split(rotor(name, 2e4, 2..9), 40.0);
    let half = changed(wide("X;v=0;hyp1;para"), |line| line.e_low_k -= 1.9);
    assert_eq!(counts(&chosen([half, wide("X;v=0;hyp1"), rotor("X;v=0;", 2e4, 2..9)])), [("X;v=0;", 7)]);
}

#[test]
fn a_later_file_replaces_a_state_but_not_a_list_that_shares_its_name() {
    let version = |name, b_mhz, layer| Version { entry: rotor(name, b_mhz, 1..9), layer, named: false };
    let versions = vec![version("X;v=0;", 2e4, 0), version("X;v=0;#1", 3e4, 0), version("X;v=0,1;", 2.01e4, 1)];
    assert_eq!(counts(&choose(versions)), [("X;v=0,1;", 8), ("X;v=0;#1", 8)]);
}

#[test]
fn the_twin_is_the_coarsest_that_the_lines_and_channels_cannot_tell_from_the_finest() {
    // At 90 GHz, 1 MHz is 3.3 km/s.
    let plain = |name| rotor(name, 4.5e4, 1..2);
    let twins = [plain("X;v=0;"), split(plain("X;v=0;hyp1"), 2.0), split(split(plain("X;v=0;hyp2"), 2.0), 0.1)];
    for (fwhm_kms, step_mhz, taken) in [(0.3, 0.02, 2), (5.0, 0.02, 1), (0.3, 1.0, 1), (50.0, 0.02, 0), (0.3, 15.0, 0)]
    {
        let mut entries = chosen(twins.clone());
        resolve_hyperfine(&mut entries, fwhm_kms, &survey(step_mhz));
        assert_eq!(entries, [twins[taken].clone()], "{fwhm_kms} km/s in channels of {step_mhz} MHz");
        assert!(entries[0].is_version_of(&twins[0]));
    }
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn a_twin_keeps_the_opacity_of_every_line(b_mhz in 2e4..6e4f64, gap_mhz in 0.5..100.0f64, last_split in 1..8u32) {
        let plain = rotor("X;v=0;", b_mhz, 1..8);
        let mut entries = chosen([plain.clone(), split(rotor("X;v=0;hyp1", b_mhz, 1..last_split + 1), gap_mhz)]);
        resolve_hyperfine(&mut entries, 0.2, &survey(0.01));
        let [twin] = &entries[..] else { panic!("{:?}", counts(&entries)) };
        prop_assert_eq!(&twin.name, "X;v=0;hyp1");
        let opacity = |entry: &Entry, rest_mhz: f64| {
            let near = entry.lines.iter().filter(|line| (line.rest_mhz - rest_mhz).abs() < 200.0);
            near.map(|line| line.einstein_a * line.g_up).sum::<f64>() / entry.partition.at(4.0).0.exp()
        };
        for line in &plain.lines {
            prop_assert!((opacity(twin, line.rest_mhz) / opacity(&plain, line.rest_mhz) - 1.0).abs() < 1e-9);
        }
    }
}
