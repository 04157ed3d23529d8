//! The short table that ends a run.

use crate::identify::findings::{Findings, Measured, Status, Total};
use crate::store::Results;

/// More rows than this would scroll the counts off a terminal.
const MOST_ROWS: usize = 20;
/// A wider interval than this many e-folds reads better as a factor than as a share.
const WIDEST_SHARE: f64 = 0.4;

/// The totals of the accepted entries that name the most lines, and the counts of lines and entries.
pub fn summary(results: &Results) -> String {
    let findings = &results.findings;
    let mut named = vec![0usize; findings.entries.len()];
    for carrier in findings.lines.iter().filter_map(|feature| feature.carrier.as_ref()) {
        named[carrier.entry] += 1;
    }
    let mut rows = table(findings, &named);
    let (identified, lines) = (named.iter().sum::<usize>(), findings.lines.len());
    rows.push(format!("Lines:   {identified} of {lines} identified, {} unidentified", lines - identified));
    let [accepted, candidates, rejected] = [Status::Accepted, Status::Candidate, Status::Rejected]
        .map(|status| findings.verdicts.iter().filter(|verdict| verdict.status == status).count());
    rows.push(format!("Entries: {accepted} accepted, {candidates} candidate, {rejected} rejected"));
    if let Some(rate) = findings.false_discovery_rate.filter(|_| accepted > 0) {
        rows.push(format!("Chance matches expected among those accepted: {:.1} %", 100.0 * rate));
    }
    rows.join("\n")
}

fn table(findings: &Findings, named: &[usize]) -> Vec<String> {
    let mut totals: Vec<&Total> = findings.totals.iter().collect();
    if totals.is_empty() {
        return Vec::new();
    }
    totals.sort_by_key(|total| std::cmp::Reverse(named[total.entry]));
    let shown = &totals[..totals.len().min(MOST_ROWS)];
    let reference = shown.iter().find_map(|total| total.relative_to.split(';').next().filter(|name| !name.is_empty()));
    let abundance = reference.map_or(String::new(), |name| format!("N / N({name})"));
    let head = ["Species", "Lines", "T (K)", "N in beam (cm-2)", &abundance, ""].map(String::from);
    let cells: Vec<[String; 6]> =
        std::iter::once(head).chain(shown.iter().map(|total| cells(findings, total, named[total.entry]))).collect();
    let width = |column: usize| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let row = |row: &[String; 6]| {
        let padded = row.iter().enumerate().map(|(column, cell)| match column {
            1 => format!("{cell:>0$}", width(column)),
            _ => format!("{cell:0$}", width(column)),
        });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let mut rows: Vec<String> = cells.iter().map(row).collect();
    if totals.len() > shown.len() {
        rows.push(format!("and {} more in totals.csv", totals.len() - shown.len()));
    }
    if shown.iter().any(|total| total.t_ex_k.is_none() || total.beam_column_cm2.is_none()) {
        rows.push("- marks a value that the lines do not fix; totals.csv says why.".into());
    }
    rows.push(String::new());
    rows
}

fn cells(findings: &Findings, total: &Total, lines: usize) -> [String; 6] {
    let power = |measured: Measured| with_error(format!("{:.1e}", measured.value), measured);
    let plain = |measured: Measured| {
        let decimals = (1.0 - measured.value.log10().floor()).clamp(0.0, 9.0) as usize;
        with_error(format!("{:.decimals$}", measured.value), measured)
    };
    let isotopes = total.isotope_ratio.map(|ratio| format!("{} = {}", total.isotopes, plain(ratio)));
    let density = total.n_h2_cm3.map(|density| format!("T is kinetic, n(H2) = {} cm-3", power(density)));
    let least = || total.least_beam_column_cm2.map_or("-".into(), |cm2| format!("> {cm2:.1e}"));
    [
        findings.entries[total.entry].name.clone(),
        lines.to_string(),
        total.t_ex_k.map_or("-".into(), plain),
        total.beam_column_cm2.map_or_else(least, power),
        total.abundance.map(power).unwrap_or_default(),
        Vec::from_iter(isotopes.into_iter().chain(density)).join(", "),
    ]
}

fn with_error(value: String, measured: Measured) -> String {
    match measured.e_folds() {
        0.0 => value,
        e_folds @ ..WIDEST_SHARE => format!("{value} +-{:.0}%", (100.0 * e_folds).max(1.0)),
        e_folds => format!("{value} x/{:.1}", e_folds.exp()),
    }
}
