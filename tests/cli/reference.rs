//! What the scores of `make accuracy` leave out: the physics of the reference surveys, where they are at hand.

use crate::common::{Ran, Sandbox, shared};
use std::collections::{BTreeSet, HashMap};

type Row = HashMap<String, String>;

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

fn accepted(sandbox: &Sandbox) -> Vec<Row> {
    sandbox.rows("results/species.csv").into_iter().filter(|row| row["status"] == "accepted").collect()
}

/// The simulated truth and the blind run's accepted components.
fn truth_and_fit(survey: &str) -> Option<[Vec<Row>; 2]> {
    let (folder, sandbox) = (shared(&format!("surveys/{survey}"))?, Sandbox::new());
    sandbox.ok(&["run", folder.join("survey.toml").to_str()?, "--species", "all"]);
    Some([sandbox.rows(folder.join("true_components.csv").to_str()?), accepted(&sandbox)])
}

#[test]
fn clouds_velocities_and_carbon_ratios_are_recovered_in_sgr_b2() {
    let two_velocities: [&[&str]; 2] =
        [&["C2H5CN", "C2H3CN", "C2H5OH", "CH3OCHO", "CH3OCH3", "SO2"], &["CH3OH", "OCS"]];
    for (survey, formulas) in ["sgrb2n-iram", "sgrb2m-iram"].into_iter().zip(two_velocities) {
        let Some([truth, fit]) = truth_and_fit(survey) else { return };
        let is_cloud = |row: &&Row| number(row, "t_ex_k") < 3.0;
        let is_near = |a: &Row, b: &Row, kms: f64| (number(a, "offset_kms") - number(b, "offset_kms")).abs() < kms;

        for cloud in truth.iter().filter(is_cloud) {
            assert!(fit.iter().filter(is_cloud).any(|found| is_near(found, cloud, 1.0)), "{survey}: {cloud:?}");
        }
        for name in formulas.iter().map(|formula| format!("{formula};v=0;")) {
            let is_core = |row: &&Row| row["species"] == name && number(row, "size_arcsec") < 10.0;
            assert_eq!(truth.iter().filter(is_core).count(), 2);
            for core in truth.iter().filter(is_core) {
                assert!(fit.iter().filter(is_core).any(|found| is_near(found, core, 1.5)), "{survey}: {core:?}");
            }
        }
        let column_cm2 = |name: &str| number(truth.iter().find(|row| row["species"] == name).unwrap(), "column_cm2");
        let is_measured = |row: &&Row| {
            row["species"].contains("C-13") && row["species"].contains(";v=0;") && number(row, "clean_lines") >= 3.0
        };
        assert!(fit.iter().filter(is_measured).count() >= 10);
        for row in fit.iter().filter(is_measured) {
            let error = number(row, "ratio") * column_cm2(&row["parent"]) / column_cm2(&row["species"]);
            assert!((error - 1.0).abs() < 0.3, "{survey}: {} is {error} times too abundant", row["species"]);
        }
    }
}

#[test]
fn the_papers_method_finds_most_of_a_real_hot_corino() {
    let (Some(folder), sandbox) = (shared("observed/iras16293b-alma"), Sandbox::new()) else { return };
    let survey = folder.join("survey.toml");
    Ran::of(&mut sandbox.mpirun(2, &["run", survey.to_str().unwrap(), "--method", "paper", "--threads", "1"]))
        .succeeded();
    let rows = accepted(&sandbox);
    let found: BTreeSet<&str> = rows.iter().filter_map(|row| row["species"].split(';').next()).collect();
    assert!(found.is_superset(&["CH3OH", "CH3OCHO", "CH3CHO", "C2H5OH"].into()));
    let expected: toml::Table =
        toml::from_str(&std::fs::read_to_string(folder.join("expected.toml")).unwrap()).unwrap();
    assert!(
        expected["present"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|formula| found.contains(formula.as_str().unwrap()))
            .count()
            >= 20
    );
}

/// Towards the eastern core, OCS has one bright line, with a wing that its isotopologue lacks.
#[test]
fn the_last_fit_keeps_the_height_of_a_lone_line() {
    let (Some(cube), Some(catalog)) = (shared("observed/w3h2o-noema/cube.fits"), shared("catalog/hot-cores.db.gz"))
    else {
        return;
    };
    let sandbox = Sandbox::new();
    sandbox.ok(&["run", cube.to_str().unwrap(), "--pixel", "9,15", "--catalog", catalog.to_str().unwrap()]);
    sandbox.ok(&["export", "results", "--only", "spectra"]);
    let brightest = sandbox.rows("results/export/spectra.csv").into_iter().filter(|row| number(row, "data_k") > 60.0);
    let shares: Vec<f64> = brightest.map(|row| number(&row, "model_k") / number(&row, "data_k")).collect();
    assert!(shares.len() >= 2 && shares.iter().all(|&share| share > 0.6), "{shares:?}");
}
