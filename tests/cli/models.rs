//! Profiles, zones, dust, envelopes and the continuum, from the model file to the stored results; and XCLASS's files.

use crate::common::{Sandbox, assert_mentions, shared};
use spectuner_mpi::source::{Component, Parameter};
use spectuner_mpi::store;

const CATALOG: [&str; 2] = ["--catalog", "example-catalog.db.gz"];
/// The ladders of CH3CN at J = 5-4 and 12-11, and of ¹³CH3CN at 6-5.
const WINDOWS: [&str; 8] = [
    "--window=91940,92000,0.2",
    "--window=107140,107210,0.2",
    "--window=220450,220770,0.4",
    "--beam-arcsec",
    "2",
    CATALOG[0],
    CATALOG[1],
    "--force",
];
const GAS: &str = "size_arcsec = 2, t_ex_k = 120, column_cm2 = 3e16, fwhm_kms = 5, offset_kms = 0";

fn molecule(species: &str, rows: &[&str]) -> String {
    format!("[[molecule]]\nspecies = '{species}'\ncomponents = [{{ {} }}]\n", rows.join(" },\n{ "))
}

fn spectrum_k(sandbox: &Sandbox, args: &[&str]) -> Vec<f64> {
    sandbox.ok(&[&["model", "--out", "out.dat"], args].concat());
    let text = sandbox.read("out.dat");
    text.lines().filter_map(|line| line.split_once(' ').filter(|_| !line.starts_with('#'))?.1.parse().ok()).collect()
}

/// Of a model that is written to a file first.
fn computed_k(sandbox: &Sandbox, name: &str, text: &str, args: &[&str]) -> Vec<f64> {
    sandbox.write(name, text);
    spectrum_k(sandbox, &[&[name], &WINDOWS[..], args].concat())
}

/// The greatest difference, as a share of the second spectrum's peak.
fn misfit(found_k: &[f64], true_k: &[f64]) -> f64 {
    assert_eq!(found_k.len(), true_k.len());
    let most = |values: &mut dyn Iterator<Item = f64>| values.fold(0.0, |most, value| value.abs().max(most));
    most(&mut found_k.iter().zip(true_k).map(|(a, b)| a - b)) / most(&mut true_k.iter().copied())
}

/// Observes `truth`, refits from `guess`, and gives the components that were stored.
///
/// Every file that the refit writes must give the fitted spectrum back.
fn refitted(truth: &str, guess: &str) -> (Sandbox, Vec<Component>) {
    let sandbox = Sandbox::with_example();
    let true_k = computed_k(&sandbox, "truth.toml", truth, &[]);
    sandbox.ok(&[&["model", "truth.toml", "--out", "mock.h5", "--noise-k", "0.05"], &WINDOWS[..]].concat());
    let run = ["run", "mock.h5", "--species", "CH3CN", "--v-lsr-kms", "0", "--fwhm-kms", "4", "--threads", "1"];
    sandbox.ok(&[&run[..], &CATALOG].concat());
    sandbox.write("guess.toml", guess);
    sandbox.ok(&["refit", "guess.toml", "--out", "fit", "--threads", "1"]);
    sandbox.ok(&["export", "fit", "--only", "molfit", "--out", "fit"]);
    sandbox.ok(&["report", "fit"]);
    let [fitted_k, exported_k] =
        ["fit/model.toml", "fit/model.molfit"].map(|model| spectrum_k(&sandbox, &[&[model], &WINDOWS[..]].concat()));
    assert!(misfit(&fitted_k, &true_k) < 0.03, "{}\n{}", misfit(&fitted_k, &true_k), sandbox.read("fit/model.toml"));
    assert!(misfit(&exported_k, &fitted_k) < 1e-3, "{}", sandbox.read("fit/model.molfit"));
    let findings = store::read(&sandbox.path("fit")).unwrap().findings;
    assert_eq!(findings.verdicts[0].components[0].component, findings.molecules[0].components[0]);
    (sandbox, findings.molecules.into_iter().flat_map(|molecule| molecule.components).collect())
}

#[track_caller]
fn assert_near(gas: &Component, parameter: Parameter, truth: f64, within: f64) {
    assert!((gas.get(parameter).unwrap() - truth).abs() < within, "{parameter:?} is not {truth} in {gas:?}");
}

#[test]
fn overlap_and_layers_agree_with_cassis() {
    let (Some(reference), Some(catalog)) = (shared("reference/overlap-layers.csv"), shared("catalog/hot-cores.db.gz"))
    else {
        return;
    };
    let text = std::fs::read_to_string(reference).unwrap();
    let rows = text.lines().filter(|row| !row.starts_with('#'));
    let rows: Vec<Vec<f64>> = rows.map(|row| row.split(',').map(|cell| cell.parse().unwrap()).collect()).collect();
    let mut model = "[[zone]]\nnumber = 1\nsize_arcsec = 1\nt_ex_k = 150\nfwhm_kms = 6\noffset_kms = 0\n".to_string();
    for (species, column) in [("CH3CN;v=0;", "1e17"), ("CH3C-13-N;v=0;", "5e15"), ("HNCO;v=0;", "1e17")] {
        model += &molecule(species, &[&format!("zone = 1, column_cm2 = {column}")]);
    }
    let cloud = "zone = 2, foreground = true, t_ex_k = 20, column_cm2 = 3e14, fwhm_kms = 2, offset_kms = 1";
    let layered = format!("[source]\ncontinuum_k = 10\n{model}{}", molecule("CH3CN;v=0;", &[cloud]));
    let (sandbox, window) = (Sandbox::new(), format!("--window={},{},0.1", rows[0][0], rows[rows.len() - 1][0]));
    for (column, model) in [(1, model), (2, layered)] {
        sandbox.write("a.toml", model);
        let args = ["a.toml", &window, "--beam-arcsec", "1", "--force", "--catalog", catalog.to_str().unwrap()];
        let misfit = misfit(&spectrum_k(&sandbox, &args), &rows.iter().map(|row| row[column]).collect::<Vec<_>>());
        println!("Column {column} is matched to {:.3} % of its peak.", 100.0 * misfit);
        assert!(misfit < 0.005);
    }
}

#[test]
fn a_shell_is_fitted_and_a_table_is_kept() {
    // Thin lines show the profile, and the fit gives thick ones little weight.
    let thin = GAS.replace("3e16", "2e15");
    let shell = |horn: f64| molecule("CH3CN;v=0;", &[&format!("{thin}, profile = 'shell', horn = {horn}")]);
    let (sandbox, fit) = refitted(&shell(1.5), &shell(0.0));
    assert_near(&fit[0], Parameter::Horn, 1.5, 0.2);
    assert!(sandbox.rows("fit/species.csv")[0]["profile"].starts_with("shell 1."));

    let table = format!("[source]\nprofile = 'table -1 1.5  0 2 4 3 1 0'\n{}", molecule("CH3CN;v=0;", &[&thin]));
    let (_, fit) = refitted(&table, &table.replace("t_ex_k = 120", "t_ex_k = 80"));
    assert_eq!(fit[0].profile, "table -1 1.5 0 2 4 3 1 0".parse().unwrap());
}

#[test]
fn zones_share_their_values_and_their_dust_is_fitted() {
    let model = |t_k: u32, opacity: f64| {
        let zone = "[[zone]]\nnumber = 1\nsize_arcsec = 'fixed 2'\nt_ex_k = 't_core'\nfwhm_kms = 5\noffset_kms = 0\n";
        let cloud = "zone = 2, size_arcsec = 'fixed 9', t_ex_k = 20, column_cm2 = 2e14, fwhm_kms = 2, offset_kms = 1";
        format!(
            "[parameters]\nt_core = '{t_k} within 50 300'\n{zone}dust_opacity = {opacity}\n{}{}",
            molecule("CH3CN;v=0;", &["zone = 1, column_cm2 = 3e16", cloud]),
            molecule("C-13-H3CN;v=0;", &["zone = 1, column_cm2 = 3e15"])
        )
    };
    let (sandbox, fit) = refitted(&model(150, 0.8), &model(100, 0.2));
    assert_near(&fit[0], Parameter::DustOpacity, 0.8, 0.1);
    assert_near(&fit[2], Parameter::DustT, 150.0, 10.0);
    assert_eq!(
        [fit[0].t_ex_k, fit[2].t_ex_k, fit[2].dust().unwrap().beta],
        [fit[0].dust().unwrap().t_k, fit[0].t_ex_k, 1.5]
    );
    let written = sandbox.read("fit/model.toml");
    assert_mentions(
        &written,
        &["format_version = 2", "within 50.0 300.0", "dust_t_k = \"t_core\"", "{ t_ex_k = \"t_core\", column"],
    );
    assert_mentions(&sandbox.read("results/model.toml"), &["format_version = 1"]);
}

#[test]
fn an_envelope_and_a_sloping_continuum_are_fitted() {
    let model = |infall_kms: f64, continuum_k: f64, index: f64| {
        let gas = format!("{GAS}, infall_kms = {infall_kms}").replace("= 2,", "= 'fixed 1',").replace("= 5,", "= 3,");
        format!("[source]\ncontinuum_k = {continuum_k}\ncontinuum_index = {index}\n{}", molecule("CH3CN;v=0;", &[&gas]))
    };
    let (_, fit) = refitted(&model(2.0, 20.0, 2.0), &model(0.5, 10.0, 1.0));
    assert_near(&fit[0], Parameter::Infall, 2.0, 0.3);
    assert_near(&fit[0], Parameter::Continuum, 20.0, 3.0);
    assert_near(&fit[0], Parameter::ContinuumIndex, 2.0, 0.5);
}

#[test]
fn molfit_files_mean_what_the_same_model_in_toml_does() {
    let sandbox = Sandbox::with_example();
    let core = |keys: &str| molecule("CH3CN;v=0;", &[&format!("{GAS}{keys}")]);
    let cold = "zone = 2, size_arcsec = 9, t_ex_k = 20, column_cm2 = 2e14, fwhm_kms = 2, offset_kms = 1";
    let dusty = format!(
        "[[zone]]\nnumber = 1\ndust_size_arcsec = 2\ndust_t_k = 120\ndust_opacity = 0.3347\ndust_beta = 2\n{}",
        core(", zone = 1")
    );
    sandbox
        .write("iso.txt", "% isotopologue parent ratio\nC-13-H3CN;v=0; CH3CN;v=0; 20.0 5 90\nS-34-O;v=0; SO;v=0; 22\n");
    for (molfit, toml, args) in [
        (
            "CH3CN;v=0; 1\nn 0 0 2 y 50 100 120 y 1e17 1e18 3e16 y 8 3 5 y 0 0 0 c\nXe2;v=0; 1\n1 9 1e9 1 0 c",
            core(""),
            &[][..],
        ),
        (
            "CH3CN;v=0; 2\n9 20 2e14 2 1 500\n2 120 3e16 5 0 1e3",
            core(", zone = 1") + &molecule("CH3CN;v=0;", &[cold]),
            &[],
        ),
        ("CH3CN;v=0; 1\n2 120 3e16 5 0 1e25 2 1 c", dusty.clone(), &[]),
        (
            "% size T N width offset T_dOff T_dSlope nH kappa beta\nCH3CN;v=0; 1\n2 120 3e16 5 0 0 0 1e25 1 2 800",
            dusty,
            &[],
        ),
        ("CH3CN;v=0; 1\n2 120 3e16 5 0 c", core("") + "ratios.'C-13-H3CN;v=0;' = 0.05", &["--iso-ratios", "iso.txt"]),
        ("%%%%\n%%MaxNumTransitionsSQL = 0\n%%MaxElowSQL = 1e6\nCH3CN;v=0; 1\n2 120 3e16 5 0 c", core(""), &[]),
    ] {
        let expected_k = computed_k(&sandbox, "a.toml", &toml, &[]);
        assert!(misfit(&computed_k(&sandbox, "a.molfit", molfit, args), &expected_k) < 1e-4, "{molfit}");
    }
    // Of J = 12-11, K = 0 to 2 start below 100 K, and K = 3 at 220709 MHz does not.
    let limited_k = computed_k(&sandbox, "a.molfit", "%%MaxElowSQL = 100\nCH3CN;v=0; 1\n2 120 3e16 5 0 c", &[]);
    let at_k = |mhz: f64| limited_k[limited_k.len() - 1 - ((220_770.0 - mhz) / 0.4) as usize];
    assert!(at_k(220_730.3) > 10.0 && at_k(220_709.0) == 0.0);
    sandbox.write("a.molfit", "CH3CN;v=0; 1\n2 120 3e16 5 0 c\nXe2;v=0; 1\n1 9 1e9 1 0 c");
    assert_mentions(
        &sandbox.ok(&[&["model", "a.molfit", "--out", "x.dat"], &WINDOWS[..]].concat()).stderr,
        &["Xe2;v=0;"],
    );
}

#[test]
fn a_redshift_is_the_same_as_its_velocity() {
    let sandbox = Sandbox::with_example();
    // This puts J = 12-11 in the window of J = 5-4.
    let [by_redshift_k, by_velocity_k] = ["redshift = 1.4", "v_lsr_kms = 174878.933833"]
        .map(|key| computed_k(&sandbox, "a.toml", &format!("{key}\n{}", molecule("CH3CN;v=0;", &[GAS])), &[]));
    assert!(by_redshift_k.iter().any(|&k| k > 10.0) && misfit(&by_redshift_k, &by_velocity_k) < 1e-4);
}

#[test]
fn a_mistake_in_a_zone_or_a_name_is_reported_with_its_line() {
    let sandbox = Sandbox::with_example();
    let with = |head: &str, keys: &str| format!("{head}\n{}", molecule("OCS", &[&format!("{GAS}{keys}")]));
    for (text, phrases) in [
        (with("", ", dust_opacity = 1"), ["line 4", "belongs under [[zone]]"]),
        (with("", ", horn = 1"), ["line 4", "has no horn"]),
        (with("", ", profile = 'voigt'"), ["line 4", "\"shell HORN\""]),
        (with("", ", zone = 1.5"), ["line 4", "whole number"]),
        (with("[[zone]]\nnumber = 2", ", zone = 1"), ["line 1", "no component has `zone = 2`"]),
        (with("[[zone]]\nnumber = 1\ndust_opacity = 1", ", zone = 1"), ["line 3", "needs dust_size_arcsec"]),
        (with("[source]\ncontinuum_index = 2", ""), ["line 2", "needs continuum_k"]),
        (with("[parameters]\nx = 5", ", infall_kms = 'x', t_power = 'x'"), ["line 5", "cannot be both"]),
        (with("", ", infall_kms = 'x'"), ["line 4", "[parameters]"]),
    ] {
        sandbox.write("a.toml", text);
        assert_mentions(&sandbox.fails(&[&["model", "a.toml", "--out", "x.dat"], &WINDOWS[..]].concat()), &phrases);
    }
}
