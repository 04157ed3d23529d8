//! `excite`: one cloud out of LTE, or a grid of them.

use crate::common::{Sandbox, assert_mentions, shared};
use crate::rotor::rotor_text;
use std::collections::HashMap;

type Row = HashMap<String, String>;

fn number(row: &Row, key: &str) -> f64 {
    row[key].parse().unwrap()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn with_rotor() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("cs.dat", rotor_text("CS", 24_495.0, 1.96, 21));
    sandbox
}

#[test]
fn dense_gas_has_the_brightness_of_lte() {
    let sandbox = with_rotor();
    let line = "excite cs.dat --t-kin-k 20 --n-h2-cm3 1e14 --column-cm2 1e13 --fwhm-kms 2 --out one.csv";
    assert_eq!(sandbox.ok(&words(line)).stderr, "");
    // The 2-1 line of a rotor with B = 24,495 MHz and 1.96 D, from the textbook's formula in its dipole moment.
    let (photon_k, level_k) = (4.702_298, 1.175_574_6);
    let q: f64 = (0..21).map(f64::from).map(|j| (2.0 * j + 1.0) * (-level_k * j * (j + 1.0) / 20.0).exp()).sum();
    let per_cm2 = 8.0 * std::f64::consts::PI.powi(3) / (3.0 * 6.626_070e-27) * 1.96e-18f64.powi(2) * 2.0;
    let tau = per_cm2 * 1e13 / q * (-6.0 * level_k / 20.0).exp() * (photon_k / 20.0f64).exp_m1() / (1.064_467 * 2e5);
    let radiation_k = |t_k: f64| photon_k / (photon_k / t_k).exp_m1();
    let row = &sandbox.rows("one.csv")[1];
    for (key, truth) in
        [("t_ex_k", 20.0), ("tau", tau), ("t_r_k", (radiation_k(20.0) - radiation_k(2.725)) * -(-tau).exp_m1())]
    {
        assert!((number(row, key) / truth - 1.0).abs() < 1e-4, "{key}: {row:?}");
    }
    assert_eq!([&row["line"], &row["label"], &row["freq_mhz"]], ["2", "2 - 1", "97980.0"]);
}

#[test]
fn a_grid_holds_each_model_and_marks_strong_masers() {
    let sandbox = with_rotor();
    let grid = "excite cs.dat --t-kin-k 10,200 --n-h2-cm3 1e3:1e7:5 --column-cm2 1e15 --range 40,100GHz --out grid.csv";
    let warnings = sandbox.ok(&words(grid)).stderr;
    let rows = sandbox.rows("grid.csv");
    let is_marked = |row: &Row| row["note"].contains("not valid");
    assert!(rows.iter().all(|row| is_marked(row) == (number(row, "tau") < -1.0)) && rows.iter().any(is_marked));
    assert_mentions(&warnings, &["of 10 models, a line is a strong maser"]);
    assert_eq!(rows.len(), 20);

    // An earlier table is replaced, and nothing else is.
    let one = "excite cs.dat --t-kin-k 10 --n-h2-cm3 1e4 --column-cm2 1e15";
    sandbox.ok(&words(&format!("{one} --out grid.csv")));
    assert_eq!(sandbox.rows("grid.csv")[..2], rows[2..4]);
    assert_mentions(&sandbox.fails(&words(&format!("{one} --out cs.dat"))), &["exists"]);
    assert_mentions(&sandbox.ok(&words(one)).stdout, &["T_kin 10 K", "48990.0000"]);
}

#[test]
fn what_cannot_be_solved_is_refused_with_its_cause() {
    let sandbox = with_rotor();
    for (options, cause) in [
        ("--column-cm2 1e13", "give a density"),
        ("--column-cm2 13 --n-h2-cm3 1e4", "linear units"),
        ("--column-cm2 1e13 --n-h2-cm3 1e4 --n-e-cm3 1", "not with electrons"),
        ("--column-cm2 1e13 --n-h2-cm3 1e4 --ortho-para-h2 3", "both kinds"),
        ("--column-cm2 1e13 --n-h2-cm3 1e4 --range 80,90", "no line in that range"),
        ("--column-cm2 1e12:1e13:5000 --n-h2-cm3 1e4:1e5:5000", "more than 10000000 models"),
    ] {
        assert_mentions(&sandbox.fails(&words(&format!("excite cs.dat --t-kin-k 20 {options}"))), &[cause]);
    }
    let hot = sandbox.ok(&words("excite cs.dat --t-kin-k 900 --n-h2-cm3 1e12 --column-cm2 1e13")).stderr;
    assert_mentions(&hot, &["rates from 5 to 305 K", "highest level is populated"]);
}

#[test]
fn radex_is_reproduced_and_its_hard_case_is_right() {
    let Some(reference) = shared("reference") else { return };
    let sandbox = Sandbox::new();
    let excite = |molecule: &str, options: &str| {
        let file = reference.join("lamda").join(molecule);
        sandbox.ok(&[&["excite", file.to_str().unwrap(), "--out", "out.csv"], &words(options)[..]].concat());
        sandbox.rows("out.csv")
    };
    for case in sandbox.rows(reference.join("radex.csv").to_str().unwrap()).chunk_by(|a, b| a["case"] == b["case"]) {
        let keys = ["t_kin_k", "n_h2_cm3", "column_cm2", "fwhm_kms", "geometry", "t_bg_k"];
        let rows = excite(
            &case[0]["molecule"],
            &keys.map(|key| format!("--{}={}", key.replace('_', "-"), case[0][key])).join(" "),
        );
        // RADEX's own formulas have steps at small opacities, but for the sphere.
        let tolerance = if case[0]["geometry"] == "sphere" { 1e-3 } else { 0.015 };
        for (truth, key) in case.iter().flat_map(|truth| [(truth, "tau"), (truth, "t_r_k")]) {
            let ratio = number(&rows[number(truth, "line") as usize - 1], key) / number(truth, key);
            assert!((ratio - 1.0).abs() < tolerance, "{key} is {ratio} of {truth:?}");
        }
    }
    let rows = excite("hcn.dat", "--t-kin-k 150 --n-h2-cm3 1e7 --column-cm2 1e17 --fwhm-kms 8 --t-bg-k 2.73");
    for (row, [tau, t_r_k]) in rows.iter().zip([[5.464, 145.7], [21.23, 142.9], [44.38, 141.3]]) {
        assert!((number(row, "tau") / tau - 1.0).abs() < 1e-3 && (number(row, "t_r_k") / t_r_k - 1.0).abs() < 1e-3);
    }
}
