//! Figures and tables for a paper, through the programs that a paper is made with.

use super::made_up;
use crate::common::{Ran, Sandbox, assert_mentions};

fn text_of(sandbox: &Sandbox, pdf: &str) -> String {
    Ran::of(sandbox.program("pdftotext").args(["-layout", pdf, "-"])).succeeded().stdout
}

#[test]
fn the_latex_compiles_with_its_figures_and_names_stay_text() {
    let sandbox = made_up::sandbox();
    sandbox.ok(&["export", "--out", "."]);
    let figures = r"\includegraphics{atlas}\par\includegraphics{molecules/CH3OH-lines}\par
        \includegraphics{molecules/C-13-H3OH-diagram}\end{document}";
    let paper =
        sandbox.read("tables.tex").replace(r"\end{document}", figures).replace("booktabs,", "graphicx,booktabs,");
    sandbox.write("paper.tex", paper);
    let flags = ["-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"];
    Ran::of(sandbox.program("pdflatex").args(flags)).succeeded();
    let phrases = [r"\input{nowhere} 50% &", "=1+1", "<script>", "Rest frequency (MHz)", "90400.00 MHz", "missing"];
    assert_mentions(&text_of(&sandbox, "paper.pdf"), &phrases);
    let row = r"CH$_{3}$OH & $20.0^{+4.1}_{-2.1}$ & $150^{+30}_{-15}$ & $2.00^{+0.40}_{-0.20}{\times}10^{16}$";
    assert_mentions(&sandbox.read("species.tex"), &[row]);
}

#[test]
fn the_latex_needs_no_editing() {
    let (sandbox, mut results) = (Sandbox::new(), made_up::awkward());
    results.findings.assumptions.push("The noise is 2 mK.".into());
    results.findings.verdicts[4].upper_limit = None;
    results.findings.verdicts[4].reason = "It has no line in the band.".into();
    spectuner_mpi::store::write(&sandbox.path("results"), &results).unwrap();
    sandbox.ok(&["export", "--only", "tables", "--out", "."]);
    let flags = ["-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "tables"];
    let [_, log] = [(); 2].map(|()| Ran::of(sandbox.program("pdflatex").args(flags)).succeeded().stdout);
    assert!(!log.contains("Overfull"), "{log}");
    let species = sandbox.read("species.tex");
    assert_mentions(
        &species,
        &["& 2.4--440 &", "& $>$350 &", "B(T), the temperature is on a bound", "A, all unblended"],
    );
    assert_mentions(&sandbox.read("totals.tex"), &[r"$(6.0{\pm}0.6){\times}10^{15}$", "(1)~Its lines do not fix"]);
    assert_mentions(&sandbox.read("ratios.tex"), &["$^{12}$C/$^{13}$C & $5.0{"]);
    assert!(!sandbox.read("limits.tex").contains("SiO &"));
    let text = text_of(&sandbox, "tables.pdf");
    assert_mentions(&text, &["No value for SiO. It has no line in the band.", "The noise is 2 mK.", "(1) It fits"]);
}

#[test]
fn a_part_of_the_atlas_and_one_species_can_be_chosen() {
    let sandbox = made_up::sandbox();
    let chosen = ["--species", "13CH3OH", "--range", "90.010,90.095GHz", "--format", "svg"];
    sandbox.ok(&[&["export", "--only", "atlas,spectra"], &chosen[..]].concat());
    let svg = sandbox.read("results/export/atlas.svg");
    assert_mentions(&svg, &["¹³CH₃OH", "H40α", "&lt;script&gt;"]);
    assert!(!svg.contains("\nCH₃OH") && !sandbox.path("results/export/molecules").exists());

    let rows = sandbox.rows("results/export/spectra.csv");
    let at = |freq_mhz: &str, column: &str| {
        rows.iter().find(|row| row["freq_mhz"] == freq_mhz).unwrap()[column].parse::<f64>().unwrap()
    };
    assert_eq!(rows.len(), 1400);
    assert!(at("90002.0000", "model_k") > 0.1 && at("89982.0000", "model_k") > 0.1);
    assert_eq!(at("90002.0000", "C-13-H3OH;v=0;_k"), at("90002.0000", "model_k"));
    assert_eq!(at("89982.0000", "C-13-H3OH;v=0;_k"), 0.0);
}

#[test]
fn edited_files_are_kept_and_bad_requests_are_explained() {
    let sandbox = made_up::sandbox();
    sandbox.ok(&["export"]);
    sandbox.ok(&["export"]);
    sandbox.write("results/export/species.tex", "mine");
    assert_mentions(&sandbox.fails(&["export", "--only", "tables"]), &["species.tex", "--force"]);
    assert_eq!(sandbox.read("results/export/species.tex"), "mine");
    sandbox.ok(&["export", "--only", "tables", "--force"]);
    assert_mentions(&sandbox.fails(&["export", "--species", "CH3OHH"]), &["CH3OHH", "searched"]);
    assert_mentions(&sandbox.fails(&["export", "--range", "90,91"]), &["--range"]);
    assert_mentions(&sandbox.fails(&["export", "--strip", "0"]), &["--strip"]);
}
