//! The short table that ends a run.

use crate::identify::findings::{Estimate, Flag, Status, Verdict};
use crate::physics::combined_kms;
use crate::store::Results;

/// More rows than this would scroll the totals off a terminal.
const MOST_ROWS: usize = 20;

/// The accepted entries that name the most lines, each with its main component, and the totals.
pub fn summary(results: &Results) -> String {
    let findings = &results.findings;
    let mut named = vec![0usize; findings.entries.len()];
    for carrier in findings.lines.iter().filter_map(|feature| feature.carrier.as_ref()) {
        named[carrier.entry] += 1;
    }
    let with = |status| findings.verdicts.iter().filter(move |verdict| verdict.status == status);
    let mut accepted: Vec<&Verdict> = with(Status::Accepted).collect();
    accepted.sort_by_key(|verdict| std::cmp::Reverse(named[verdict.entry]));
    let shown = &accepted[..accepted.len().min(MOST_ROWS)];
    let name = |verdict: &Verdict| findings.entries[verdict.entry].name.as_str();
    let width = shown.iter().map(|verdict| name(verdict).chars().count()).fold("Species".len(), usize::max);

    let (mut rows, mut has_doubts) = (Vec::new(), false);
    if !shown.is_empty() {
        let velocity = results.survey.frame.velocity_name();
        rows.push(format!("{:width$}  Lines   T (K)  N (cm-2)  Size (\")  FWHM (km/s)  {velocity} (km/s)", "Species"));
    }
    for verdict in shown {
        let mut row = format!("{:width$}  {:5}", name(verdict), named[verdict.entry]);
        if let Some(Estimate { component: gas, flags, .. }) = verdict.components.first() {
            let [loose, degenerate] = [Flag::LooseTemperature, Flag::SizeDegenerate].map(|flag| flags.contains(&flag));
            let mark = |is_doubtful| if is_doubtful { "?" } else { " " };
            let size = if gas.foreground { "-".into() } else { format!("{:.2}", gas.size_arcsec) };
            row +=
                &format!("  {:5.0}{}  {:7.1e}{}", gas.t_ex_k, mark(loose), gas.column_cm2, mark(loose || degenerate));
            let v_lsr_kms = results.survey.frame.velocity_kms(combined_kms(findings.v_lsr_kms, gas.offset_kms));
            row += &format!("  {size:>7}{}  {:11.2}  {v_lsr_kms:12.2}", mark(degenerate), gas.fwhm_kms);
            has_doubts |= loose || degenerate;
        }
        if verdict.components.len() > 1 {
            row += &format!("  1 of {} components", verdict.components.len());
        }
        rows.push(row);
    }
    if accepted.len() > shown.len() {
        rows.push(format!("and {} more in species.csv", accepted.len() - shown.len()));
    }
    rows.extend(has_doubts.then(|| "? marks a value that the lines do not fix.".into()));
    if !rows.is_empty() {
        rows.push(String::new());
    }
    let (identified, lines) = (named.iter().sum::<usize>(), findings.lines.len());
    rows.push(format!("Lines:   {identified} of {lines} identified, {} unidentified", lines - identified));
    let [candidates, rejected] = [Status::Candidate, Status::Rejected].map(|status| with(status).count());
    rows.push(format!("Entries: {} accepted, {candidates} candidate, {rejected} rejected", accepted.len()));
    if let Some(rate) = findings.false_discovery_rate.filter(|_| !accepted.is_empty()) {
        rows.push(format!("Chance matches expected among those accepted: {:.1} %", 100.0 * rate));
    }
    rows.join("\n")
}
