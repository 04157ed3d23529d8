//! The manual review: model files, `model`, `refit`, `--from` and `what`.

use crate::common::{Ran, Sandbox, assert_mentions};
use std::collections::HashMap;

const GAS: &str = "size_arcsec = 6, t_ex_k = 120, column_cm2 = 1e17, fwhm_kms = 5, offset_kms = 0";

/// With a run of the example, on some of its species, in `results`.
fn after_a_run() -> Sandbox {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&["--species", "CH3CN,CH3CCH,HC3N,OCS"]);
    sandbox
}

/// The first row of an entry in a run's species.csv.
fn row(sandbox: &Sandbox, run: &str, entry: &str) -> HashMap<String, String> {
    let rows = sandbox.rows(&format!("{run}/species.csv"));
    rows.into_iter().find(|row| row["species"] == entry).unwrap_or_else(|| panic!("{entry} is not in {run}"))
}

fn number(row: &HashMap<String, String>, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} in {row:?}"))
}

fn spectrum(sandbox: &Sandbox, model: &str, args: &[&str]) -> Vec<f64> {
    sandbox.ok(&[&["model", model, "--out", "out.dat", "--force"], args].concat());
    let text = sandbox.read("out.dat");
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap().1.parse().unwrap())
        .collect()
}

#[test]
fn a_run_measures_the_example_and_limits_what_is_not_there() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&[]);
    for (entry, t_ex_k) in [("CH3CN;v=0;", 160.0), ("CH3CCH;v=0;", 45.0)] {
        let found = row(&sandbox, "results", entry);
        let width = number(&found, "t_ex_high_k") - number(&found, "t_ex_low_k");
        assert!((number(&found, "t_ex_k") - t_ex_k).abs() < 1.5 * width && width < 0.3 * t_ex_k, "{found:?}");
    }
    // Its two lines happen to suit a small and thicker source, where the curvature alone puts the truth 3.5 σ away.
    let [best_k, high_k] =
        ["t_ex_k", "t_ex_high_k"].map(|column| number(&row(&sandbox, "results", "SiO;v=0;"), column));
    assert!((60.0 / best_k).ln() < 3.0 * (high_k / best_k).ln(), "{best_k} {high_k}");
    assert!((1e12..1e16).contains(&number(&row(&sandbox, "results", "CH3NC;v=0;"), "limit_column_cm2")));
}

#[test]
fn species_are_accepted_and_rejected_and_the_earlier_result_stays() {
    let sandbox = after_a_run();
    let before = sandbox.read("results/species.csv");
    sandbox.ok(&["refit", "--accept", "SiO,13CH3CN,HC7N", "--reject", "OCS"]);
    assert_eq!(sandbox.read("results/species.csv"), before);
    let of = |entry| row(&sandbox, "results-refit", entry);
    assert_eq!(
        [of("SiO;v=0;"), of("OCS;v=0;"), of("HC7N;v=0;")].map(|row| row["status"].clone()),
        ["accepted", "rejected", "candidate"]
    );
    assert!((number(&of("SiO;v=0;"), "fwhm_kms") - 8.0).abs() < 0.8);
    assert!((number(&of("C-13-H3CN;v=0;"), "ratio") / 0.025 - 1.0).abs() < 0.25);
    let carriers: Vec<String> =
        sandbox.rows("results-refit/lines.csv").iter().map(|row| row["species"].clone()).collect();
    assert!(carriers.contains(&"SiO;v=0;".into()) && !carriers.contains(&"OCS;v=0;".into()));

    Ran::of(&mut sandbox.mpirun(3, &["refit", "--accept", "SiO,13CH3CN,HC7N", "--reject", "OCS", "--threads", "1"]))
        .succeeded();
    assert_eq!(sandbox.read("results-refit2/species.csv"), sandbox.read("results-refit/species.csv"));
    let reviewed = sandbox.ok(&["refit", "--from", "results-refit", "--dry-run"]).stdout;
    assert!(reviewed.contains("SiO;v=0;") && !reviewed.contains(" OCS;v=0;"), "not that run's own model: {reviewed}");
    assert_mentions(&sandbox.fails(&["refit", "--out", "results"]), &["--force"]);
    assert_mentions(&sandbox.fails(&["refit", "--accept", "CH3CM"]), &["did you mean"]);
    assert_mentions(&sandbox.fails(&["refit", "--accept", "OCS", "--reject", "OCS"]), &["both"]);
}

#[test]
fn numbers_are_fixed_bounded_and_tied_and_stay_so() {
    let sandbox = after_a_run();
    let tied =
        GAS.replace("t_ex_k = 120", "t_ex_k = 'fixed 90'").replace("fwhm_kms = 5", "fwhm_kms = 'as methyl cyanide'");
    let bounded = GAS.replace("t_ex_k = 120", "t_ex_k = '30 within 20 35'");
    let blocks = [("OCS", &*tied), ("CH3CN", GAS), ("CH3CCH", &bounded)]
        .map(|(name, gas)| format!("[[molecule]]\nspecies = '{name}'\ncomponents = [{{ {gas} }}]\n"));
    sandbox.write("mine.toml", blocks.concat());
    sandbox.ok(&["refit", "mine.toml"]);
    sandbox.ok(&["refit", "results-refit"]);
    let [ocs, cyanide, propyne] =
        ["OCS;v=0;", "CH3CN;v=0;", "CH3CCH;v=0;"].map(|entry| row(&sandbox, "results-refit2", entry));
    assert_eq!((number(&ocs, "t_ex_k"), &*ocs["t_ex_low_k"], &ocs["fwhm_kms"]), (90.0, "", &cyanide["fwhm_kms"]));
    assert!((number(&cyanide, "t_ex_k") - 160.0).abs() < 20.0, "{cyanide:?}");
    assert!(number(&propyne, "t_ex_k") == 35.0 && propyne["flags"].contains("t_ex_at_bound"), "{propyne:?}");

    // Either end of a tie can be dropped.
    sandbox.ok(&["refit", "results-refit", "--reject", "CH3CN", "--out", "untied"]);
    assert!(!sandbox.read("untied/model.toml").contains("as CH3CN;"));
    sandbox.write("mine.toml", blocks.concat().replacen("components", "accept = false\ncomponents", 1));
    sandbox.ok(&["refit", "mine.toml", "--out", "dropped"]);
    assert_eq!(row(&sandbox, "dropped", "OCS;v=0;")["status"], "rejected");
}

#[test]
fn a_copied_row_becomes_a_second_component() {
    let sandbox = Sandbox::with_example();
    let model = |rows: [String; 2]| {
        format!(
            "catalog = 'example-catalog.db.gz'\n[[molecule]]\nspecies = 'OCS'\ncomponents = [{{ {} }}]",
            rows.join(" }, { ")
        )
    };
    sandbox.write(
        "two.toml",
        model(
            ["-2.5", "2.5"]
                .map(|kms| GAS.replace("offset_kms = 0", &format!("offset_kms = {kms}")).replace("= 5,", "= 4,")),
        ),
    );
    sandbox.ok(&[
        "model",
        "two.toml",
        "--window",
        "84,110GHz,0.4",
        "--dish-m",
        "30",
        "--noise-k",
        "0.01",
        "--out",
        "two.h5",
    ]);
    sandbox.ok(&[
        "two.h5",
        "--catalog",
        "example-catalog.db.gz",
        "--species",
        "OCS",
        "--v-lsr-kms",
        "0",
        "--fwhm-kms",
        "4",
        "--method",
        "paper",
    ]);
    sandbox.write("results/model.toml", model([GAS.into(), GAS.into()]));
    sandbox.ok(&["refit"]);
    let mut offsets_kms: Vec<f64> =
        sandbox.rows("results-refit/species.csv").iter().map(|row| number(row, "offset_kms")).collect();
    offsets_kms.sort_by(f64::total_cmp);
    assert!((offsets_kms[0] + 2.5).abs() < 0.2 && (offsets_kms[1] - 2.5).abs() < 0.2, "{offsets_kms:?}");
}

#[test]
fn molfit_and_back_gives_the_same_spectrum() {
    let sandbox = after_a_run();
    let cloud = "[[molecule]]\nspecies = 'HCN'\ncomponents = [{ t_ex_k = 2.8, column_cm2 = 'fixed 3e12', fwhm_kms = 2, offset_kms = 1, foreground = true }]\n";
    let ions = "[[molecule]]\nspecies = 'Hα'\ncomponents = [{ size_arcsec = 9, t_ex_k = 8000, column_cm2 = 'fixed 1e16', fwhm_kms = 25, offset_kms = 0 }]\n";
    sandbox.write("all.toml", sandbox.read("example-model.toml") + cloud + ions);
    sandbox.ok(&["refit", "all.toml", "--out", "full"]);
    sandbox.ok(&["export", "full", "--only", "molfit", "--out", "full"]);
    let [ours, theirs] = ["full", "full/model.molfit"].map(|model| spectrum(&sandbox, model, &[]));
    assert!(ours.len() == 27_003 && ours.iter().any(|k| *k > 10.0));
    assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-5 + 1e-3 * a.abs()));

    sandbox.write(
        "fit.molfit",
        "% XCLASS\r\nOCS;v=0;  1\r\n n 1 9 6  y 50 300 100  y 1D15 1D19 1D17  y 1 9 5  y -3 3 0  c % core\r\n",
    );
    sandbox.ok(&["refit", "fit.molfit", "--out", "ocs"]);
    let ocs = row(&sandbox, "ocs", "OCS;v=0;");
    assert!(number(&ocs, "size_arcsec") == 6.0 && (number(&ocs, "offset_kms") - 0.4).abs() < 0.2, "{ocs:?}");
}

#[test]
fn a_mistake_in_a_model_is_reported_with_its_line() {
    let sandbox = Sandbox::with_example();
    let good =
        format!("v_lsr_kms = 8\n[[molecule]]\nspecies = 'OCS'\ncomponents = [\n{{ {GAS} }},\n]\nratios.O13CS = 0.02\n");
    let molfit = "OCS;v=0; 1\n\n6 120 1e17 5 0 c\n";
    for (name, text, phrases) in [
        ("a.toml", good.replace("'OCS'", "'OSC3'"), ["line 3", "OSC3"]),
        ("a.toml", good.replace("1e17", "17"), ["line 5", "linear units"]),
        ("a.toml", good.replace("120", "nan"), ["line 5", "t_ex_k"]),
        ("a.toml", good.replace("120", "'about 120'"), ["line 5", "fixed 150"]),
        ("a.toml", good.replace("120", "'as CS'"), ["line 5", "to tie to"]),
        ("a.toml", good.replace("120", "'as OCS 1'"), ["line 5", "circle"]),
        ("a.toml", good.replace("t_ex_k", "tex"), ["line 5", "t_ex_k"]),
        ("a.toml", good.replace("0.02", "-1"), ["line 7", "ratio"]),
        ("a.toml", good.replace("0.02", "0,02"), ["line 7", "0,02"]),
        ("a.toml", format!("format_version = 3\n{good}"), ["version 3", "reads 1 to 2"]),
        ("a.molfit", molfit.replace(" 1\n", " 2\n"), ["line 1", "2 components"]),
        ("a.molfit", molfit.replace("120", "12O"), ["line 3", "12O"]),
        ("a.molfit", molfit.replace(" 5 ", " "), ["line 3", "five numbers"]),
        ("a.molfit", molfit.replace("v=0", "v=9"), ["line 1", "OCS;v=9;"]),
    ] {
        sandbox.write(name, text);
        assert_mentions(
            &sandbox.fails(&["model", name, "--like", "survey.toml", "--out", "x.dat"]),
            &[name, phrases[0], phrases[1]],
        );
    }
}

#[test]
fn a_simulation_has_the_noise_asked_for_and_replaces_nothing() {
    let sandbox = Sandbox::with_example();
    let simulate =
        |args: &[&str]| spectrum(&sandbox, "example-model.toml", &[&["--like", "survey.toml"], args].concat());
    let (clean, noisy) = (simulate(&[]), simulate(&["--noise-k", "0.1"]));
    let rms_k = (clean.iter().zip(&noisy).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / clean.len() as f64).sqrt();
    assert!((rms_k - 0.1).abs() < 0.002, "{rms_k}");
    assert!(noisy == simulate(&["--noise-k", "0.1"]) && noisy != simulate(&["--noise-k", "0.1", "--seed", "2"]));
    let model = ["model", "example-model.toml", "--dish-m", "30", "--out"];
    assert_mentions(&sandbox.fails(&[&model[..], &["out.dat", "--like", "survey.toml"]].concat()), &["--force"]);
    assert_mentions(&sandbox.fails(&[&model[..], &["x.dat", "--window", "1,900GHz,1e-6"]].concat()), &["limit"]);
}

#[test]
fn a_run_can_start_from_an_earlier_one() {
    let sandbox = after_a_run();
    for method in ["joint", "paper"] {
        sandbox.ok(&["--from", "results", "--species", "HC5N", "--method", method, "--out", method]);
        assert_mentions(&row(&sandbox, method, "CH3CN;v=0;")["reason"], &["started from"]);
        assert_eq!(row(&sandbox, method, "HCCCCCN;v=0;")["status"], "accepted");
    }
}

#[test]
fn what_names_the_carrier_with_its_other_lines() {
    let sandbox = after_a_run();
    // SiO 2-1 was not searched for, and has 5-4 to back it.
    assert_mentions(&sandbox.ok(&["what", "86.84696GHz", "--rest"]).stdout, &["1. SiO;v=0;", "1 seen", "217099."]);
    assert_mentions(&sandbox.ok(&["what", "90976.7"]).stdout, &["1. HCCCN;v=0;", "In the model"]);
    // The J = 12-11 ladder of CH3CN: K = 0 is the most opaque line near by, but K = 1 is the one that is here.
    let ladder = sandbox.ok(&["what", "220742", "--rest"]).stdout;
    assert_mentions(&ladder, &["1. CH3CN;v=0;"]);
    assert!(ladder.lines().find(|line| line.contains("1. CH3CN")).unwrap().contains("220743.0"), "{ladder}");
    // Were the line of HNC due to CH3C3N, that one's other lines would be there too.
    let rivals = sandbox.ok(&["what", "90661.1", "--within-kms", "500"]).stdout;
    assert_mentions(&rivals, &["1. HNC;v=0;", "CH3C3N", "Ruled out", "against"]);
    assert_mentions(&sandbox.fails(&["what", "86.8"]), &["outside the spectrum", "MHz"]);
    let bare = Sandbox::with_example();
    assert_mentions(&bare.ok(&["what", "230538", "--catalog", "example-catalog.db.gz"]).stdout, &["1. CO;v=0;"]);
}
