//! totals.csv, and the settings of `[numbers]`.

use crate::common::{Sandbox, assert_mentions};

fn cell(sandbox: &Sandbox, run: &str, formula: &str, column: &str) -> String {
    let rows = sandbox.rows(&format!("{run}/totals.csv"));
    let row = rows.iter().find(|row| row["species"] == format!("{formula};v=0;"));
    row.unwrap_or_else(|| panic!("{formula} is not in {run}"))[column].clone()
}

fn number(sandbox: &Sandbox, run: &str, formula: &str, column: &str) -> f64 {
    cell(sandbox, run, formula, column).parse().unwrap_or_else(|_| panic!("{formula} has no {column}"))
}

#[test]
fn abundances_are_against_a_species_or_a_column_of_hydrogen() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&["--species", "CH3CN,13CH3CN,CH3CCH", "--relative-to", "methyl cyanide"]);
    let of = |run, formula, column| number(&sandbox, run, formula, column);
    let expected = of("results", "CH3CCH", "beam_column_cm2") / of("results", "CH3CN", "beam_column_cm2");
    assert!((of("results", "CH3CCH", "abundance") / expected - 1.0).abs() < 1e-3);
    assert_eq!(cell(&sandbox, "results", "CH3CCH", "relative_to"), "CH3CN;v=0;");
    assert_eq!(cell(&sandbox, "results", "C-13-H3CN", "isotopes"), "12C/13C");
    assert!((of("results", "C-13-H3CN", "isotope_ratio") * of("results", "C-13-H3CN", "ratio") - 1.0).abs() < 1e-3);

    sandbox.ok(&["refit", "--h2-column-cm2", "1e23"]);
    let expected = of("results-refit", "CH3CCH", "beam_column_cm2") / 1e23;
    assert!((of("results-refit", "CH3CCH", "abundance") / expected - 1.0).abs() < 1e-3);
    assert_mentions(&sandbox.fails(&["--relative-to", "CH3CNN", "--out", "other"]), &["relative_to", "CH3CNN"]);
}
