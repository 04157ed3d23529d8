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

/// A run on a spectrum of some molecules, each with one component, after a head for the model file.
fn run_on(sandbox: &Sandbox, head: &str, molecules: &[(&str, &str)], observed: &[&str], run: &[&str]) {
    let block = |(name, rest): &(&str, &str)| format!("[[molecule]]\nspecies = '{name}'\n{rest}\n");
    let blocks: String = molecules.iter().map(block).collect();
    sandbox.write("truth.toml", format!("catalog = 'example-catalog.db.gz'\n{head}\n{blocks}"));
    sandbox.ok(&[&["model", "truth.toml", "--out", "mock.h5", "--force"], observed].concat());
    sandbox.ok(&[&["mock.h5", "--catalog", "example-catalog.db.gz", "--v-lsr-kms", "0"], run].concat());
}

fn gas(size_arcsec: f64, t_ex_k: f64, column_cm2: f64) -> String {
    format!(
        "components = [{{ size_arcsec = {size_arcsec}, t_ex_k = {t_ex_k}, column_cm2 = {column_cm2:e}, fwhm_kms = 4, offset_kms = 0 }}]"
    )
}

#[test]
fn settings_correct_columns_widen_intervals_and_set_the_gas_of_limits() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&["--calibration-error", "0", "--window-calibration-error", "0", "--relative-to", "CH3CCH"]);
    let flags = ["--calibration-error", "0.3", "--vibrational-factor", "CH3CN=1.5", "--limit-t-ex-k", "20"];
    sandbox.ok(&[&["refit"], &flags[..]].concat());
    let change = |formula, column| {
        number(&sandbox, "results-refit", formula, column) / number(&sandbox, "results", formula, column)
    };
    for (formula, column, factor) in [
        ("CH3CN", "beam_column_cm2", 1.5),
        ("CH3CN", "abundance", 1.5),
        ("C-13-H3CN", "beam_column_cm2", 1.5),
        ("C-13-H3CN", "ratio", 1.0),
        ("CH3CCH", "beam_column_cm2", 1.0),
    ] {
        assert!((change(formula, column) / factor - 1.0).abs() < 0.05, "{formula} {column}");
    }
    // Thin lines' columns follow the intensity scale.
    let e_folds = |run| {
        (number(&sandbox, run, "CH3CCH", "beam_column_high_cm2") / number(&sandbox, run, "CH3CCH", "beam_column_cm2"))
            .ln()
    };
    assert!((e_folds("results-refit") / e_folds("results").hypot(0.3) - 1.0).abs() < 0.1);
    let rows = sandbox.rows("results-refit/species.csv");
    let limited = rows.iter().find(|row| row["species"] == "CH3NC;v=0;").unwrap();
    assert_eq!(limited["limit_t_ex_k"].parse(), Ok(20.0));
    assert_mentions(&sandbox.fails(&["refit", "--vibrational-factor", "CH3CM=2"]), &["vibrational_factor", "CH3CM"]);
    assert_mentions(&sandbox.fails(&["refit", "--isotope-ratio", "13C=25"]), &["12C/13C"]);
}

#[test]
fn a_thick_parent_has_its_column_from_a_rare_isotopologue_and_a_saturated_molecule_has_a_lower_limit() {
    let sandbox = Sandbox::with_example();
    let (cyanide, sulphide) = (gas(4.0, 150.0, 5e17) + "\nratios.13CH3CN = 0.025", gas(4.0, 150.0, 1e20));
    let molecules = [("CH3CN", &*cyanide), ("OCS", &sulphide), ("CH3CCH", &gas(4.0, 150.0, 2e17))];
    let observed = ["--window", "84,112GHz,0.4", "--dish-m", "30", "--noise-k", "0.01", "--scatter", "0.08"];
    run_on(&sandbox, "", &molecules, &observed, &["--isotope-ratio", "12C/13C=40"]);
    let of = |formula, column| number(&sandbox, "results", formula, column);
    // The beam is 25.7" in the middle of the band.
    let filling = 16.0 / (16.0 + 25.7f64.powi(2));
    assert_eq!(cell(&sandbox, "results", "CH3CN", "rare"), "C-13-H3CN;v=0;");
    assert!((of("CH3CN", "from_rare_cm2") / (5e17 * filling) - 1.0).abs() < 0.2);
    assert_eq!(cell(&sandbox, "results", "OCS", "beam_column_cm2"), "");
    assert_mentions(&cell(&sandbox, "results", "OCS", "reason"), &["saturated", "lower limit"]);
    assert!(of("OCS", "least_beam_column_cm2") < 1e20 * filling);

    // The thin lines alone give the same column, less well.
    sandbox.ok(&["refit", "--max-opacity", "1"]);
    let thin_cm2 = number(&sandbox, "results-refit", "CH3CN", "beam_column_cm2");
    assert!((thin_cm2 / (5e17 * filling)).ln().abs() < 0.4 && thin_cm2 != of("CH3CN", "beam_column_cm2"));
}

#[test]
fn a_thick_core_is_fitted_with_its_dust() {
    let sandbox = Sandbox::with_example();
    // The core fills a quarter of the beam, and its dust gives half of the continuum.
    let head = "[source]\nzone = 1\n[[zone]]\nnumber = 1\ndust_opacity = 0.6\ndust_size_arcsec = 0.577\ndust_t_k = 150";
    let [cyanide, acetylene, propyne] = [2e17, 5e16, 3e17].map(|column_cm2| gas(0.577, 150.0, column_cm2));
    let molecules = [("CH3CN", &*cyanide), ("HC3N", &acetylene), ("CH3CCH", &propyne)];
    let observed = ["--window", "217,240GHz,0.8", "--beam-arcsec", "1", "--noise-k", "0.05", "--continuum-k", "32"];
    run_on(&sandbox, head, &molecules, &observed, &[]);
    sandbox.ok(&[
        "mock.h5",
        "--catalog",
        "example-catalog.db.gz",
        "--v-lsr-kms",
        "0",
        "--zones",
        "false",
        "--out",
        "plain",
    ]);
    sandbox.ok(&["refit"]);
    let share = |run| number(&sandbox, run, "CH3CCH", "beam_column_cm2") / (0.25 * 3e17);
    assert!(
        [share("results"), share("results-refit")].iter().all(|share| (share - 1.0).abs() < 0.1)
            && share("plain") < 0.8
    );
    assert_mentions(&sandbox.read("results/model.toml"), &["dust_opacity = \"fixed"]);
}

#[test]
fn a_refit_takes_masks_and_a_shared_temperature_and_a_further_run_keeps_them() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&["--species", "CH3CN,CH3CCH,HC3N,OCS"]);
    let flags = ["--share-t-ex", "CH3CN,HC3N", "--share-t-ex", "OCS:125", "--mask-mhz", "90.95,91.0GHz"];
    sandbox.ok(&[&["refit"], &flags[..]].concat());
    let has_line =
        |run: &str| sandbox.rows(&format!("{run}/lines.csv")).iter().any(|row| row["freq_mhz"].starts_with("9097"));
    assert!(has_line("results") && !has_line("results-refit"));
    sandbox.ok(&["--from", "results-refit", "--out", "deeper"]);
    sandbox.ok(&["refit", "deeper"]);
    for run in ["results-refit", "deeper", "deeper-refit"] {
        let t_ex_k = |formula| number(&sandbox, run, formula, "t_ex_k");
        assert!(t_ex_k("CH3CN") == t_ex_k("HCCCN") && (110.0..180.0).contains(&t_ex_k("CH3CN")), "{run}");
        assert_eq!((t_ex_k("OCS"), cell(&sandbox, run, "OCS", "t_ex_low_k")), (125.0, String::new()), "{run}");
    }
    assert_eq!(cell(&sandbox, "deeper", "C-13-H3CN", "parent"), "CH3CN;v=0;");
    assert_mentions(&sandbox.fails(&["refit", "--mask-mhz", "300,301GHz"]), &["outside every window"]);
    assert_mentions(&sandbox.fails(&["refit", "--share-t-ex", "CH3CN:hot"]), &["temperature"]);
}
