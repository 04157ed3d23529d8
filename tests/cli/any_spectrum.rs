//! Spectra of many kinds, given with no hints. Their lines are drawn here by hand, so they owe nothing to the model.

use crate::common::{Sandbox, assert_mentions, project};
use rand::RngExt;
use rand_distr::StandardNormal;
use spectuner_mpi::inference::stream;
use std::collections::{BTreeSet, HashMap};

const C_KMS: f64 = 299_792.458;
const NOISE_K: f64 = 0.01;
const HCN: f64 = 88_631.6;
const HCO_PLUS: f64 = 89_188.53;
const HNC: f64 = 90_663.56;
const HC3N: f64 = 90_979.02;
const CS: f64 = 97_980.96;
const SIO: f64 = 86_846.96;
const H13CN: f64 = 86_339.92;
const DENSE_GAS: [(f64, f64); 5] = [(HCN, 3.0), (HCO_PLUS, 2.5), (HNC, 1.2), (HC3N, 0.5), (CS, 1.5)];
const DENSE_GAS_NAMES: [&str; 5] = ["CS", "HCCCN", "HCN", "HCO+", "HNC"];

/// Shapes against the distance from the centre in line widths.
fn gaussian(x: f64) -> f64 {
    (-4.0 * std::f64::consts::LN_2 * x * x).exp()
}

fn horned(x: f64) -> f64 {
    (0.5 + 2.0 * x * x) / (1.0 + (60.0 * (x.abs() - 0.5)).exp())
}

struct Spectrum {
    channels: Vec<(f64, f64)>,
    v_kms: f64,
    fwhm_kms: f64,
}

impl Spectrum {
    /// Noise, in windows that reach so many line widths either side of each rest frequency.
    fn around(rests_mhz: &[f64], widths: f64, v_kms: f64, fwhm_kms: f64) -> Self {
        let (mut random, step_mhz) = (stream(1, "noise"), 90_000.0 * fwhm_kms / C_KMS / 12.0);
        let window = |rest_mhz: &f64| {
            let middle = rest_mhz * (1.0 - v_kms / C_KMS) / step_mhz;
            (middle - 9.0 * widths) as i64..(middle + 15.0 * widths) as i64
        };
        let channels: BTreeSet<i64> = rests_mhz.iter().flat_map(window).collect();
        let channel = |at: i64| (at as f64 * step_mhz, NOISE_K * random.sample::<f64, _>(StandardNormal));
        Self { channels: channels.into_iter().map(channel).collect(), v_kms, fwhm_kms }
    }

    fn of_dense_gas(v_kms: f64, fwhm_kms: f64, shape: impl Fn(f64) -> f64) -> Self {
        let mut spectrum = Self::around(&DENSE_GAS.map(|line| line.0), 20.0, v_kms, fwhm_kms);
        DENSE_GAS.iter().for_each(|&(rest_mhz, peak_k)| spectrum.add(rest_mhz, |x| peak_k * shape(x)));
        spectrum
    }

    fn add(&mut self, rest_mhz: f64, shape_k: impl Fn(f64) -> f64) {
        for (mhz, temp_k) in &mut self.channels {
            *temp_k += shape_k((C_KMS * (1.0 - *mhz / rest_mhz) - self.v_kms) / self.fwhm_kms);
        }
    }

    fn run(&self, flags: &[&str]) -> Run {
        let (sandbox, catalog) = (Sandbox::new(), project("inputs/example-catalog.db.gz"));
        sandbox.write("lines.dat", self.channels.iter().map(|(mhz, k)| format!("{mhz} {k}\n")).collect::<String>());
        let usual = ["run", "lines.dat", "--dish-m", "30", "--catalog", catalog.to_str().unwrap()];
        let ran = sandbox.ok(&[&usual, flags].concat());
        let [species, lines] = ["species", "lines"].map(|table| sandbox.rows(&format!("results/{table}.csv")));
        Run { species, lines, log: ran.stderr + &ran.stdout, v_kms: self.v_kms }
    }
}

struct Run {
    species: Vec<HashMap<String, String>>,
    lines: Vec<HashMap<String, String>>,
    log: String,
    v_kms: f64,
}

impl Run {
    fn accepted(&self) -> Vec<&str> {
        let rows = self.species.iter().filter(|row| row["status"] == "accepted");
        rows.filter_map(|row| row["species"].split(';').next()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The formula, the offset in km/s and the height of each row near a line.
    fn rows_near(&self, rest_mhz: f64, reach_kms: f64) -> Vec<(&str, f64, f64)> {
        let rows = self.lines.iter().map(|row| {
            let offset_kms = C_KMS * (1.0 - row["freq_mhz"].parse::<f64>().unwrap() / rest_mhz) - self.v_kms;
            (row["species"].split(';').next().unwrap(), offset_kms, row["peak_k"].parse().unwrap())
        });
        rows.filter(|row| row.1.abs() < reach_kms).collect()
    }

    fn rows_of(&self, formula: &str) -> Vec<&HashMap<String, String>> {
        self.species.iter().filter(|row| row["species"].split(';').next() == Some(formula)).collect()
    }
}

#[test]
fn the_kind_of_source_and_its_velocity_are_found() {
    for (v_kms, fwhm_kms, kind) in [(7.0, 0.4, "cold-cloud"), (-320.0, 5.0, "hot-core"), (8300.0, 220.0, "galaxy")] {
        let run = Spectrum::of_dense_gas(v_kms, fwhm_kms, gaussian).run(&[]);
        assert_eq!(run.accepted(), DENSE_GAS_NAMES, "{}", run.log);
        assert_mentions(&run.log, &[&format!("kind of source: {kind}")]);
    }
}

#[test]
fn a_redshift_is_found_in_the_range_that_is_asked_for() {
    let spectrum = Spectrum::of_dense_gas(C_KMS * 0.25 / 1.25, 200.0, gaussian);
    let run = spectrum.run(&["--redshift", "0.1,0.4"]);
    assert_eq!(run.accepted(), DENSE_GAS_NAMES, "{}", run.log);
    assert!(run.log.contains("z = 0.2500") || run.log.contains("z = 0.2499"), "{}", run.log);
}

#[test]
fn a_horned_line_is_one_row_at_its_centre() {
    let mut spectrum = Spectrum::around(&[H13CN, SIO, HCN, HNC, HC3N, CS], 25.0, -26.0, 29.0);
    for (rest_mhz, peak_k) in [(H13CN, 4.0), (SIO, 1.0), (HCN, 9.0), (HNC, 0.8), (HC3N, 2.0), (CS, 3.0)] {
        spectrum.add(rest_mhz, |x| peak_k * horned(x));
    }
    let run = spectrum.run(&[]);
    assert_eq!(run.accepted(), ["CS", "HC-13-N", "HCCCN", "HCN", "HNC", "SiO"], "{}", run.log);
    assert!(matches!(run.rows_near(CS, 40.0)[..], [("CS", -4.0..4.0, _)]), "{:?}", run.rows_near(CS, 40.0));
}

#[test]
fn a_self_absorbed_line_is_named() {
    let mut spectrum = Spectrum::of_dense_gas(5.0, 4.0, gaussian);
    spectrum.add(HCO_PLUS, |x| -3.5 * gaussian((x - 0.05) / 0.3));
    let run = spectrum.run(&[]);
    assert_eq!(run.accepted(), DENSE_GAS_NAMES, "{}", run.log);
    assert!(run.rows_of("HCO+").iter().any(|row| row["layer"] == "foreground"));
    assert_mentions(&run.log, &["No continuum is stated"]);
}

#[test]
fn troughs_are_named_and_give_their_column() {
    let mut spectrum = Spectrum::around(&[HCN, HCO_PLUS, HNC], 60.0, -12.0, 2.0);
    for (rest_mhz, opacity) in [(HCN, 0.5), (HCO_PLUS, 1.0), (HNC, 0.15)] {
        spectrum.add(rest_mhz, |x| 5.0 * (-opacity * gaussian(x)).exp_m1());
    }
    let run = spectrum.run(&["--continuum-k", "5"]);
    assert_eq!(run.accepted(), ["HCN", "HCO+", "HNC"], "{}", run.log);
    assert!(matches!(run.rows_near(HCO_PLUS, 5.0)[..], [("HCO+", -0.5..0.5, -3.2..-2.0)]));
    // At the temperature of the cosmic background, HCO+ has 1.1e12 cm⁻² for each km/s of integrated opacity.
    let column_cm2: f64 = run.rows_of("HCO+").iter().map(|row| row["beam_column_cm2"].parse::<f64>().unwrap()).sum();
    assert!((0.85..1.2).contains(&(column_cm2 / (1.1e12 * 2.13))), "{column_cm2:e}");
}

#[test]
fn a_lone_line_is_named_only_at_a_stated_velocity() {
    let mut spectrum = Spectrum::around(&[CS], 60.0, 9.0, 3.0);
    spectrum.add(CS, |x| 4.0 * gaussian(x));
    assert_eq!(spectrum.run(&["--v-lsr-kms", "9"]).accepted(), ["CS"]);
    let run = spectrum.run(&["--v-lsr-kms", "60"]);
    assert_eq!(run.accepted(), [""; 0]);
    assert_mentions(&run.log, &["No source is found", "Leave the velocity out"]);
}

#[test]
fn cut_outs_that_their_lines_fill_keep_their_height() {
    let ladder: Vec<f64> = (7..=14).map(|j: i32| 9098.1153 * f64::from(j) - 0.002_176 * f64::from(j.pow(3))).collect();
    let mut spectrum = Spectrum::around(&ladder, 1.6, 5.8, 0.5);
    let peak_k = |nth: usize| 2.0 * (-0.02 * (nth * nth) as f64).exp();
    ladder.iter().enumerate().for_each(|(nth, &rest_mhz)| spectrum.add(rest_mhz, |x| peak_k(nth) * gaussian(x)));
    let run = spectrum.run(&["--v-lsr-kms", "5.8"]);
    assert_eq!(run.accepted(), ["HCCCN"], "{}", run.log);
    // A Gaussian keeps 0.73 of its height under a triangle of its own width.
    assert!(
        matches!(run.rows_near(ladder[0], 1.0)[..], [("HCCCN", _, 1.3..1.8)]),
        "{:?}",
        run.rows_near(ladder[0], 1.0)
    );
}

#[test]
fn a_second_source_in_the_beam_is_fitted() {
    let mut spectrum = Spectrum::around(&DENSE_GAS.map(|line| line.0), 100.0, 10.0, 3.0);
    for (rest_mhz, peak_k) in DENSE_GAS {
        spectrum.add(rest_mhz, |x| peak_k * (gaussian(x) + 0.4 * gaussian(x - 14.0)));
    }
    let run = spectrum.run(&["--v-lsr-kms", "10"]);
    assert_mentions(&run.log, &["second source, at an offset of +4"]);
    assert!(matches!(run.rows_near(HNC, 60.0)[..], [("HNC", 41.0..43.0, _), ("HNC", -1.0..1.0, _)]));
}

#[test]
fn a_shoulder_has_a_row() {
    let mut spectrum = Spectrum::of_dense_gas(0.0, 5.0, gaussian);
    spectrum.add(CS, |x| 1.5 * gaussian(x + 10.0) + 0.75 * gaussian(x + 8.7));
    let run = spectrum.run(&[]);
    let offsets_kms: Vec<f64> = run.rows_near(CS, 70.0).iter().map(|row| row.1).filter(|&kms| kms < -20.0).collect();
    assert!(matches!(offsets_kms[..], [-45.5..-42.0, -51.0..-49.0]), "{offsets_kms:?}");
}

#[test]
fn a_listed_species_gets_the_verdict_and_the_values_of_a_blind_run() {
    let spectrum = Spectrum::of_dense_gas(40.0, 5.0, gaussian);
    let [blind, listed] = ["all", "HC3N"].map(|species| spectrum.run(&["--species", species]));
    assert_eq!(listed.accepted(), ["HCCCN"]);
    assert_eq!(listed.species.len(), listed.rows_of("HCCCN").len());
    for column in ["reason", "t_ex_k", "beam_column_cm2", "false_probability"] {
        assert_eq!(listed.rows_of("HCCCN")[0][column], blind.rows_of("HCCCN")[0][column]);
    }
    assert!(matches!(listed.rows_near(HCN, 5.0)[..], [("", ..)]));
}

#[test]
fn the_users_kind_of_source_is_obeyed() {
    let run = Spectrum::of_dense_gas(0.0, 5.0, gaussian).run(&["--source", "Cold cloud"]);
    assert_mentions(&run.log, &["kind of source: cold-cloud (100 %)"]);
}
