//! Radio recombination lines, as entries that the kernel draws like any other.

use super::chemistry::Expectation;
use super::{Entry, Line, Partition};

/// The Rydberg constant times c, for an infinitely heavy nucleus.
const RYDBERG_MHZ: f64 = 3.289_841_960_25e9;
const ELECTRON_U: f64 = 5.485_799_09e-4;
/// The electron temperature at which the lines are drawn. They are thin, so it only scales their column.
pub const ELECTRON_TEMP_K: f64 = 8000.0;
/// Usual for the gas of an H II region.
pub const FWHM_KMS: f64 = 27.0;
/// Lines from higher levels are broadened away in dense gas.
const HIGHEST_LEVEL: u32 = 350;

/// Each element, its atom's mass, its lines' usual brightness beside hydrogen's, and its number of series.
const ELEMENTS: [(&str, f64, f64, usize); 3] =
    [("H", 1.007_825, 1.0, 6), ("He", 4.002_603, 0.08, 3), ("C", 12.0, 0.02, 1)];
/// Each series, and Menzel's factor M(Δn) of its oscillator strengths.
const SERIES: [(char, f64); 6] =
    [('α', 0.190_77), ('β', 0.026_332), ('γ', 0.008_105_6), ('δ', 0.003_491_8), ('ε', 0.001_811_8), ('ζ', 0.001_058_5)];

/// Every series that has a line in the ranges of rest frequency, and its expected brightness beside Hα.
pub fn series(ranges_mhz: &[[f64; 2]]) -> Vec<(Entry, Expectation)> {
    let mut all = Vec::new();
    for (element, mass_u, brightness, count) in ELEMENTS {
        for (jump, (letter, menzel)) in (1..).zip(SERIES).take(count) {
            let line = |level: u32| {
                let rest_mhz = RYDBERG_MHZ
                    * (1.0 - ELECTRON_U / mass_u)
                    * (f64::from(level).powi(-2) - f64::from(level + jump).powi(-2));
                // In LTE, a series' brightness falls as 1/ν. The kernel gives that for an Einstein A that grows as ν.
                Line {
                    rest_mhz,
                    uncertainty_mhz: 0.0,
                    einstein_a: 1e-12 * rest_mhz,
                    e_low_k: 0.0,
                    g_up: 1.0,
                    label: format!("{element}{level}{letter}"),
                }
            };
            let in_band = |line: &Line| ranges_mhz.iter().any(|[low, high]| (*low..=*high).contains(&line.rest_mhz));
            let lines: Vec<Line> = (10..=HIGHEST_LEVEL).rev().map(line).filter(in_band).collect();
            let ratio = brightness * f64::from(jump) * menzel / SERIES[0].1;
            let expectation = if ratio == 1.0 {
                Expectation::MAIN
            } else {
                Expectation { ratio, scatter_dex: 0.25, probability: 0.9 }
            };
            let partition = Partition { ln_temp_k: vec![0.0, 10.0], ln_q: vec![0.0; 2] };
            if !lines.is_empty() {
                all.push((
                    Entry::new(format!("{element}{letter}"), "Rydberg's formula".into(), lines, partition),
                    expectation,
                ));
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frequencies_agree_with_the_published_ones() {
        let lines: Vec<Line> = series(&[[4e3, 2.4e5]]).into_iter().flat_map(|(entry, _)| entry.lines).collect();
        for (label, rest_mhz) in
            [("H41α", 92_034.434), ("H30α", 231_900.928), ("He41α", 92_071.938), ("H109α", 5008.923)]
        {
            let line = lines.iter().find(|line| line.label == label).unwrap();
            assert!((line.rest_mhz / rest_mhz - 1.0).abs() < 2e-7, "{label} at {}", line.rest_mhz);
        }
    }
}
