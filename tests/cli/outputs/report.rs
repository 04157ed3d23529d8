//! report.html in a browser, and the files of a run as other programs read them.

use super::browser::Browser;
use super::made_up::{self, HOSTILE};
use crate::common::{Ran, Sandbox, assert_mentions, project};
use spectuner_mpi::report::species::SpeciesReports;

/// The ends of the plotted range in MHz, and its labels.
pub fn plotted(browser: &mut Browser) -> ([f64; 2], String) {
    let label: String = browser.value("$('#main-plot .uplot').ariaLabel");
    let words: Vec<&str> = label.splitn(5, ' ').collect();
    ([words[0], words[2]].map(|word| word.parse().unwrap()), words[4].into())
}

#[test]
fn the_report_zooms_sorts_and_opens_a_molecule_offline() {
    let sandbox = made_up::sandbox();
    sandbox.ok(&["report"]);
    let mut browser = Browser::open(&sandbox, "results/report.html");

    let ([low, high], labels) = plotted(&mut browser);
    assert_eq!([low, high], [89_949.8, 90_509.8]);
    assert_mentions(&labels, &["CH₃OH", "¹³CH₃OH", "H40α", " U "]);
    browser.drag("#main-plot .u-over", 0.025, 0.125);
    let ([low, high], labels) = plotted(&mut browser);
    assert!((low - 89_963.8).abs() < 1.0 && (high - 90_019.8).abs() < 1.0, "{low} to {high}");
    assert_eq!(labels, "CH₃OH ¹³CH₃OH");

    assert_mentions(&browser.texts("#sheet tbody tr:nth-child(2)")[0], &["13CH3OH1.20", "do not fix a temperature"]);
    browser.click("#tab-species");
    // As text, 150 would come before 90.
    let temperatures = |browser: &mut Browser| -> Vec<f64> {
        browser.value("$$('#sheet td:nth-child(3)').map((cell) => +cell.firstChild.textContent)")
    };
    browser.click("#sheet th:nth-child(3)");
    assert_eq!(temperatures(&mut browser), [90.0, 120.0, 150.0]);
    browser.click("#sheet th:nth-child(3)");
    assert_eq!(temperatures(&mut browser), [150.0, 120.0, 90.0]);

    browser.click("#sheet td button");
    assert_eq!(browser.value::<String>("$('dialog[open] h2').innerHTML"), "CH<sub>3</sub>OH");
    assert_eq!(browser.texts("#gallery .mark"), ["clean", "clean", "clean", "clean", "missing"]);
    assert_eq!(browser.value::<usize>("$$('#gallery canvas, #diagram canvas').length"), 6);
    browser.click("#next");
    assert_mentions(&browser.texts("#molecule-name")[0], &["</script><script>window.ran=true"]);
    assert_eq!(browser.texts("#molecule-reason"), [HOSTILE]);
    browser.click("#close");

    browser.click("#tab-unidentified");
    assert_eq!(browser.texts("#sheet td:nth-child(2)"), ["90190.00"]);
    browser.click("#sheet td");
    let [low, high] = plotted(&mut browser).0;
    assert!((0.5 * (low + high) - 90_171.9).abs() < 0.2, "{low} to {high}");

    assert_mentions(&browser.texts("#provenance")[0], &[&format!("{HOSTILE}.dat")]);
    assert!(browser.value::<bool>("window.ran === undefined"));
    browser.assert_no_errors();
    let requests = browser.events("Network.requestWillBeSent");
    let urls = requests.iter().map(|event| event["request"]["url"].as_str().unwrap());
    assert_eq!(urls.filter(|url| !url.starts_with("data:")).count(), 1, "only the page itself is fetched");
}

#[test]
fn a_million_channels_make_a_small_report_that_still_zooms_to_one_line() {
    let sandbox = Sandbox::new();
    spectuner_mpi::report::write(sandbox.dir(), &made_up::results(1_000_000)).unwrap();
    assert!(sandbox.read("report.html").len() < 5_000_000);
    let mut browser = Browser::open(&sandbox, "report.html");
    browser.click("#tab-lines");
    browser.click("#sheet td");
    assert!(plotted(&mut browser).1.starts_with("CH₃OH ¹³CH₃OH"));
}

/// The made-up gas has N = 4e15 cm⁻², T = 90 K and Q = e³ T, and fills 0.34 of the beam.
#[test]
fn the_population_diagram_shows_the_data_and_not_the_model() {
    let mut findings = made_up::results(1400).findings;
    findings.band.data_k.iter_mut().for_each(|data_k| *data_k *= 1.5);
    let levels = SpeciesReports::new(&findings).of(&findings.verdicts[1]).unwrap().diagram.levels;
    assert_eq!(levels.len(), 5);
    for level in levels {
        let expected = 1.5 * 0.339 * 4e15 / (3f64.exp() * 90.0) * (-level.e_up_k / 90.0).exp();
        assert!((level.log_column - expected.log10()).abs() < 0.02, "{level:?}");
    }
}

#[test]
fn the_manuals_python_reads_the_results() {
    let sandbox = made_up::sandbox();
    let manual = std::fs::read_to_string(project("docs/results.md")).unwrap();
    let script = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let python = std::env::var("PYTHON").unwrap_or("/usr/bin/python3".into());
    let printed = Ran::of(sandbox.program(python).args(["-X", "utf8", "-c", script])).succeeded().stdout;
    assert_mentions(&printed, &["CH3OH;v=0; 150 K 2.0e+16 cm-2", "15 of 16 lines", "1400 channels"]);
}

#[test]
fn a_run_writes_a_report_in_which_every_species_opens() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&[]);
    let mut browser = Browser::open(&sandbox, "results/report.html");
    let open_each = "$$('#tab-species, #tab-candidates, #tab-limits').flatMap((tab) => (tab.click(), $$('#sheet td button').map((name) =>
        (name.click(), $('#molecule-name').textContent + ' ' + $$('#gallery canvas').length))))";
    let opened: Vec<String> = browser.value(open_each);
    assert!(opened.contains(&"OCS 3".into()) && opened.contains(&"HC7N 4".into()), "{opened:?}");
    assert!(browser.events("Runtime.exceptionThrown").is_empty());
}

#[test]
fn the_summary_marks_values_that_the_lines_do_not_fix() {
    let summary = spectuner_mpi::report::summary(&made_up::results(1400));
    assert_mentions(&summary, &["150 +-10%", "- marks a value", "15 of 16 identified"]);
}

#[test]
fn a_folder_without_results_is_named() {
    assert_mentions(&Sandbox::new().fails(&["report", "nowhere"]), &["nowhere", "the folder that a run wrote"]);
}
