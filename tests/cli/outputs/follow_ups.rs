//! `stack`, `posterior` and `compare`, as a user runs them.

use super::browser::Browser;
use super::made_up;
use crate::common::{Ran, Sandbox, assert_mentions};
use crate::rotor::rotor_text;
use spectuner_mpi::identify::findings::{Measured, Status};
use spectuner_mpi::store;

fn compiled(sandbox: &Sandbox, inputs: &[&str]) -> String {
    let body: String = inputs
        .iter()
        .map(|file| {
            if file.ends_with(".tex") {
                format!(r"\input{{{file}}}")
            } else {
                format!(r"\noindent\includegraphics{{{file}}}\par")
            }
        })
        .collect();
    let packages = r"\usepackage[margin=14mm]{geometry}\usepackage{graphicx,booktabs,longtable}";
    sandbox.write("paper.tex", format!(r"\documentclass{{article}}{packages}\begin{{document}}{body}\end{{document}}"));
    let flags = ["-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"];
    let log = Ran::of(sandbox.program("pdflatex").args(flags)).succeeded().stdout;
    assert!(!log.contains("Overfull"), "{log}");
    Ran::of(sandbox.program("pdftotext").args(["-layout", "paper.pdf", "-"])).succeeded().stdout
}

#[test]
fn a_stack_and_a_posterior_have_figures_tables_and_a_place_in_the_report() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&[]);
    assert_mentions(
        &sandbox.ok(&["stack", "--species", "HC7N,methyl cyanide;v=0"]).stdout,
        &["not significant", "CH3CN;v=0;"],
    );
    let stacks = sandbox.rows("results/stacks/stacks.csv");
    let sigmas =
        |name: &str| stacks.iter().find(|row| row["species"] == name).unwrap()["sigmas"].parse::<f64>().unwrap();
    assert!(sigmas("CH3CN;v=0;") > 8.0 && sigmas("HC7N;v=0;").abs() < 3.5, "{stacks:?}");

    let sample = ["posterior", "--species", "CH3CN", "--draws", "100"];
    assert_mentions(&sandbox.ok(&sample).stdout, &["t_ex_k_1", "R-hat"]);
    let samples = sandbox.read("results/posteriors/CH3CN-samples.csv");
    assert_eq!(samples.lines().count(), 401);
    Ran::of(&mut sandbox.mpirun(2, &sample)).succeeded();
    assert!(sandbox.read("results/posteriors/CH3CN-samples.csv") == samples, "ranks change no sample");
    sandbox.ok(&[&sample[..], &["--seed", "2"]].concat());
    assert!(sandbox.read("results/posteriors/CH3CN-samples.csv") != samples);

    let files = ["stacks/stacks.tex", "stacks/HC7N.pdf", "posteriors/CH3CN.tex", "posteriors/CH3CN.pdf"]
        .map(|file| format!("results/{file}"));
    assert_mentions(
        &compiled(&sandbox, &files.each_ref().map(String::as_str)),
        &["Matched filter", "R-hat", "400 samples"],
    );
    sandbox.ok(&["report"]);
    let mut browser = Browser::open(&sandbox, "results/report.html#tab=posteriors");
    browser.click("#sheet td button");
    assert_eq!(browser.texts("#figures h3"), ["Stacked lines", "Posterior"]);
    assert!(browser.value::<bool>("Promise.all($$('#figures img').map((image) => image.decode())).then(() => true)"));
    browser.assert_no_errors();

    sandbox.ok(&["--force", "--species", "CH3CN"]);
    assert!(!sandbox.read("results/report.html").contains("data:image/svg"), "they are of other results");
    assert!(!sandbox.path("results/stacks").exists() && !sandbox.path("results/posteriors/CH3CN.csv").exists());
    assert_mentions(&sandbox.fails(&["stack", "--species", "CH3CN", "--t-ex-k", "0"]), &["t_ex_k = 0 is out of range"]);
    assert_mentions(&sandbox.fails(&["posterior", "--species", "CH3CN", "--draws", "1"]), &["draws = 1"]);
    assert_mentions(&sandbox.fails(&["posterior", "--species", "OCS"]), &["OCS", "searched"]);
}

#[test]
fn a_posterior_finds_a_density_and_obeys_the_model_file() {
    let sandbox = Sandbox::with_example();
    sandbox.write("hc3n.dat", rotor_text("HC3N", 4549.0, 3.73, 12));
    let model = |gas: &str| {
        let gas = format!("size_arcsec = 'fixed 300', column_cm2 = 5e13, offset_kms = 0, {gas}");
        format!("rates = 'hc3n.dat'\n[[molecule]]\nspecies = 'HC3N'\ncomponents = [{{ {gas} }}]\n")
    };
    sandbox.write("truth.toml", model("t_kin_k = 12, n_h2_cm3 = 2e4, fwhm_kms = 0.5"));
    sandbox.write("guess.toml", model("t_kin_k = 'fixed 12', n_h2_cm3 = 1e5, fwhm_kms = '0.5 within 0.499 0.502'"));
    let windows = [18_196.2, 36_392.3, 45_490.3, 72_783.8, 90_979.0]
        .map(|mhz| format!("--window={},{},{}", mhz * (1.0 - 1e-4), mhz * (1.0 + 1e-4), mhz * 3e-7));
    let catalog = "--catalog=example-catalog.db.gz";
    let observe = ["model", "truth.toml", catalog, "--dish-m=30", "--noise-k=0.02", "--out=mock.h5"];
    sandbox.ok(&[&observe[..], &windows.each_ref().map(String::as_str)].concat());
    sandbox.ok(&["run", "mock.h5", catalog, "--species=HC3N", "--v-lsr-kms=0"]);
    sandbox.ok(&["refit", "guess.toml", "--from=results", "--out=dense"]);
    std::fs::remove_file(sandbox.path("dense/model.toml")).unwrap();
    sandbox.ok(&["posterior", "dense", "--species=HC3N", "--chains=2", "--draws=100"]);

    let samples = sandbox.rows("dense/posteriors/HCCCN-samples.csv");
    let sorted = |column: &str| {
        let mut values: Vec<f64> = samples.iter().map(|row| row[column].parse().unwrap()).collect();
        values.sort_by(f64::total_cmp);
        [values[0], values[values.len() - 1]]
    };
    assert!(!samples[0].contains_key("t_kin_k_1") && !samples[0].contains_key("size_arcsec_1"), "{:?}", samples[0]);
    let ([least, most], [narrowest, widest]) = (sorted("n_h2_cm3_1"), sorted("fwhm_kms_1"));
    assert!((4e3..2e4).contains(&least) && (2e4..1e5).contains(&most), "{least} to {most}");
    assert!((0.499..0.5).contains(&narrowest) && (0.501..=0.502).contains(&widest), "{narrowest} to {widest}");
    let mut browser = Browser::open(&sandbox, "dense/report.html#molecule=HCCCN;v=0;");
    assert_mentions(&browser.texts("#molecule-fit")[0], &["n(H2)", "the kinetic one"]);
    assert!(browser.value::<bool>("$('#diagram-part').hidden"));
}

#[test]
fn sources_are_compared_with_their_limits() {
    let sandbox = made_up::sandbox();
    // A source with twice the methanol, in which its isotopologue is not detected.
    let mut other = made_up::results(1400);
    other.settings.name = Some(made_up::HOSTILE.into());
    let findings = &mut other.findings;
    findings.totals[0].beam_column_cm2 = Some(Measured::log_normal(1.2e16, 0.1));
    findings.totals.remove(1);
    findings.totals[1].abundance = None;
    (findings.verdicts[1].status, findings.verdicts[1].upper_limit) =
        (Status::Rejected, findings.verdicts[4].upper_limit);
    store::write(&sandbox.path("other/results"), &other).unwrap();
    sandbox.ok(&["compare", "results", "other/results", "--out", "both"]);

    let rows = sandbox.rows("both/comparison.csv");
    let cell = |row: usize, column: &str| rows[row][column].parse::<f64>().unwrap();
    assert_eq!((rows.len(), &*rows[0]["relative_to"], &*rows[5]["species"]), (6, "CH3OH;v=0;", "C-13-H3OH;v=0;"));
    assert_eq!([cell(2, "abundance"), cell(3, "abundance")], [0.45, 0.225]);
    assert!((cell(3, "abundance_high") / 0.225 - 0.1f64.hypot(0.1).exp()).abs() < 1e-3);
    // Its limit is 5e13 cm⁻² in gas that fills 0.35 of the beam.
    assert!(
        (cell(5, "abundance_upper_limit") / (0.35 * 5e13 / 1.2e16) - 1.0).abs() < 0.04
            && rows[5]["abundance"].is_empty()
    );
    assert_mentions(&compiled(&sandbox, &["both/abundances.pdf"]), &["N / N(CH"]);
    assert_mentions(&sandbox.read("both/abundances.tex"), &["$<$0.0014", r"\textbackslash{}input"]);
    let mut browser = Browser::open(&sandbox, "both/comparison.html");
    assert!(browser.value::<String>("$$('a')[1].href").ends_with("/other/results/report.html"));
    assert!(browser.value::<bool>("window.ran === undefined && $('img').naturalWidth > 0"));
    assert_mentions(&sandbox.fails(&["compare", "results", "--relative-to", "H2"]), &["h2_column_cm2"]);
    assert_mentions(&sandbox.fails(&["compare", "results", "--out", "both"]), &["--force"]);
}

#[test]
fn a_job_of_several_surveys_compares_them() {
    let sandbox = Sandbox::with_example();
    sandbox.write("named.toml", format!("name = \"W51 e2\"\n{}", sandbox.read("survey.toml")));
    sandbox.write("plain.toml", sandbox.read("survey.toml"));
    sandbox.ok(&["run", "named.toml", "plain.toml", "--species", "CH3CN,OCS", "--out", "all"]);
    let rows = sandbox.rows("all/comparison.csv");
    assert_eq!([&rows[0]["source"], &rows[1]["source"]], ["W51 e2", "plain"]);
    assert_eq!(rows[2]["abundance"], rows[3]["abundance"]);
    assert_mentions(&sandbox.read("all/named/report.html"), &["<title>W51 e2, "]);
}
