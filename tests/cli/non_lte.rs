//! Gas out of LTE, from the model file and the `rates` setting to the stored results.

use crate::common::{Sandbox, assert_mentions};
use crate::rotor::rotor_text;
use spectuner_mpi::source::Component;
use spectuner_mpi::store;

const CATALOG: &str = "--catalog=example-catalog.db.gz";
const LINES_MHZ: [f64; 7] = [18_196.2, 36_392.3, 45_490.3, 72_783.8, 90_979.0, 109_173.6, 145_560.9];
const COLD_CORE: &str = "size_arcsec = 300, column_cm2 = 5e13, fwhm_kms = 0.5, offset_kms = 0";

fn with_rates() -> Sandbox {
    let sandbox = Sandbox::with_example();
    sandbox.write("rates/hc3n.dat", rotor_text("HC3N", 4549.0, 3.73, 25));
    sandbox.write("rates/cs.dat", rotor_text("CS", 24_495.0, 1.96, 10));
    sandbox
}

fn model(species: &str, gas: &str) -> String {
    format!("[[molecule]]\nspecies = '{species}'\ncomponents = [{{ {COLD_CORE}, {gas} }}]\n")
}

/// Writes mock.h5, with seven lines of HC3N.
fn observe(sandbox: &Sandbox, truth: &str) {
    sandbox.write("truth.toml", format!("rates = 'rates'\n{truth}"));
    let windows = LINES_MHZ.map(|mhz| format!("--window={},{},{}", mhz * (1.0 - 1e-4), mhz * (1.0 + 1e-4), mhz * 3e-7));
    let options = ["model", "truth.toml", CATALOG, "--dish-m=30", "--noise-k=0.003", "--out=mock.h5", "--force"];
    sandbox.ok(&[&options[..], &windows.each_ref().map(String::as_str)].concat());
}

fn run(sandbox: &Sandbox, options: &[&str]) {
    sandbox.ok(&[&["run", "mock.h5", CATALOG, "--species=HC3N", "--v-lsr-kms=0", "--force"], options].concat());
}

fn components(sandbox: &Sandbox, run: &str) -> Vec<Component> {
    store::read(&sandbox.path(run)).unwrap().findings.molecules.into_iter().flat_map(|one| one.components).collect()
}

#[track_caller]
fn assert_is_the_truth(components: &[Component]) {
    let [gas] = components else { panic!("{components:?}") };
    let ratios = [gas.t_ex_k / 20.0, gas.non_lte.unwrap().n_h2_cm3 / 1e4, gas.beam_column_cm2(30.0) / 5e13];
    assert!(ratios.iter().all(|ratio| ratio.ln().abs() < 0.25), "{gas:?}");
}

#[test]
fn a_run_leaves_lte_only_where_the_lines_call_for_it() {
    let sandbox = with_rates();
    observe(&sandbox, &model("HC3N", "t_kin_k = 20, n_h2_cm3 = 1e4"));
    run(&sandbox, &["--rates=rates"]);
    assert_is_the_truth(&components(&sandbox, "results"));
    for table in ["results/species.csv", "results/totals.csv"] {
        let [low, high] =
            ["n_h2_low_cm3", "n_h2_high_cm3"].map(|key| sandbox.rows(table)[0][key].parse::<f64>().unwrap());
        assert!((4e3..1e4).contains(&low) && (1e4..2.5e4).contains(&high), "{table}: {low} to {high}");
    }
    assert_mentions(&sandbox.read("results/model.toml"), &["t_kin_k = ", "n_h2_cm3 = ", "hc3n.dat"]);

    // The results hold the rates, so they can be fitted and drawn again when the files are gone.
    std::fs::rename(sandbox.path("rates"), sandbox.path("moved")).unwrap();
    sandbox.ok(&["refit"]);
    assert_is_the_truth(&components(&sandbox, "results-refit"));
    sandbox.ok(&["report", "results-refit"]);
    assert_mentions(&sandbox.read("results-refit/report.html"), &["has a density of"]);
    std::fs::rename(sandbox.path("moved"), sandbox.path("rates")).unwrap();

    observe(&sandbox, &model("HC3N", "t_ex_k = 20"));
    run(&sandbox, &["--rates=rates"]);
    assert!(components(&sandbox, "results").iter().all(|gas| gas.non_lte.is_none()));
}

#[test]
fn refit_finds_a_zones_density_from_a_poor_guess() {
    let sandbox = with_rates();
    observe(&sandbox, &model("HC3N", "t_kin_k = 20, n_h2_cm3 = 1e4, geometry = 'lvg'"));
    run(&sandbox, &[]);
    let zone = "[[zone]]\nnumber = 1\nt_kin_k = 45\nn_h2_cm3 = 1e6\ngeometry = 'LVG'\n";
    sandbox.write("guess.toml", format!("{zone}{}", model("HC3N", "zone = 1")));
    sandbox.ok(&["refit", "guess.toml", "--rates", "rates/hc3n.dat"]);
    assert_is_the_truth(&components(&sandbox, "results-refit"));
    // The model file that was written says all of it again.
    sandbox.ok(&["refit", "results-refit", "--out", "again"]);
    assert_is_the_truth(&components(&sandbox, "again"));
}

#[test]
fn a_density_that_cannot_be_used_is_never_passed_over() {
    let sandbox = with_rates();
    let command = ["model", "my.toml", CATALOG, "--window=85000,110000,5", "--dish-m=30", "--out=out.dat", "--force"];
    let collisional = "t_kin_k = 20, n_h2_cm3 = 1e4";
    for (text, cause) in [
        (model("CS", collisional), "no collision rates are given"),
        (format!("rates = 'rates'\n{}", model("OCS", collisional)), "OCS;v=0; is given a density"),
        (format!("rates = 'rates'\n{}ratios.C34S = 0.05", model("CS", collisional)), "CS-34;v=0; is given a density"),
        (model("CS", "t_kin_k = 20, geometry = 'slab'"), "needs its n_h2_cm3"),
        (model("CS", "t_kin_k = 20, n_h2_cm3 = 4"), "linear units"),
        (model("CS", "t_kin_k = 20, t_ex_k = 5"), "not both"),
        (model("CS", &format!("{collisional}, t_power = 0.4")), "an envelope is in LTE"),
    ] {
        sandbox.write("my.toml", text);
        assert_mentions(&sandbox.fails(&command), &[cause]);
    }
    let both = ["CS", "OCS"].map(|species| model(species, "t_kin_k = 20")).concat();
    sandbox.write("my.toml", format!("rates = 'rates'\n[source]\nn_h2_cm3 = 1e4\n{both}"));
    assert_mentions(&sandbox.ok(&command).stderr, &["for want of collision rates: OCS;v=0;"]);
}
