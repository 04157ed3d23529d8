//! The columns of lines.csv and species.csv.

use super::columns::Table;
use super::details;
use crate::identify::findings::{Carrier, Estimate, Feature, Findings, Flag, Status, Verdict};
use crate::physics::{C_KMS, shifted_mhz};

/// Each parameter's name and unit suffix, in the order of [`crate::forward::Component::values`].
pub(super) const PARAMETERS: [(&str, &str); 5] =
    [("size", "arcsec"), ("t_ex", "k"), ("column", "cm2"), ("fwhm", "kms"), ("offset", "kms")];

/// The entry's name for a molecule; the line's own, such as H41α, for a recombination series.
pub fn carrier_name<'a>(findings: &'a Findings, carrier: &Carrier) -> &'a str {
    let entry = &findings.entries[carrier.entry];
    if entry.is_molecule() { &entry.name } else { &entry.lines[carrier.line].label }
}

/// A test for troughs from clouds far from the velocity of a source that emits, which are no part of it.
pub fn line_of_sight(findings: &Findings) -> impl Fn(&Feature, &Carrier) -> bool + Copy + Sync {
    let emits = findings.lines.iter().any(|feature| feature.carrier.is_some() && feature.peak_k > 0.0);
    move |feature, carrier| {
        let own_mhz = shifted_mhz(findings.entries[carrier.entry].lines[carrier.line].rest_mhz, findings.v_lsr_kms);
        emits && feature.peak_k < 0.0 && C_KMS * (feature.freq_mhz / own_mhz - 1.0).abs() > 1.5 * findings.fwhm_kms
    }
}

pub(super) fn flag_name(flag: Flag) -> String {
    match flag {
        Flag::AtBound(parameter) => format!("{}_at_bound", PARAMETERS[parameter].0),
        Flag::RatioAtBound => "ratio_at_bound".into(),
        Flag::ThickLines => "thick_lines".into(),
        Flag::LooseTemperature => "loose_temperature".into(),
        Flag::SizeDegenerate => "size_degenerate".into(),
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Candidate => "candidate",
            Self::Rejected => "rejected",
        }
    }
}

pub(super) fn layer_name(foreground: bool) -> &'static str {
    if foreground { "foreground" } else { "core" }
}

pub(super) fn lines(findings: &Findings) -> Table<'_> {
    let features = || findings.lines.iter();
    let carriers = || features().map(|feature| feature.carrier.as_ref());
    let transitions = || carriers().map(|c| c.map(|c| &findings.entries[c.entry].lines[c.line]));
    let is_on_line_of_sight = line_of_sight(findings);
    let species = move |feature: &Feature| match &feature.carrier {
        Some(carrier) if is_on_line_of_sight(feature, carrier) => {
            format!("{} (line of sight)", findings.entries[carrier.entry].formula())
        }
        Some(carrier) => carrier_name(findings, carrier).into(),
        None => String::new(),
    };
    let others = features().map(|feature| {
        let shares = feature.others.iter().map(|&(at, share)| format!("{} {share:.2}", findings.entries[at].name));
        shares.collect::<Vec<_>>().join(" | ")
    });
    Table::default()
        .numbers("freq_mhz", features().map(|feature| feature.freq_mhz))
        .text("species", features().map(species))
        .numbers("rest_mhz", transitions().map(|line| line.map(|line| line.rest_mhz)))
        .text("quantum_numbers", transitions().map(|line| line.map_or("", |line| line.label.as_str())))
        .numbers(
            "e_up_k",
            carriers().map(|c| {
                let entry = &findings.entries[c?.entry];
                entry.is_molecule().then_some(entry.lines[c?.line].e_up_k())
            }),
        )
        .numbers("peak_k", features().map(|feature| feature.peak_k))
        .numbers("snr", features().map(|feature| feature.snr))
        .numbers("opacity", carriers().map(|c| c.map(|c| c.opacity)))
        .numbers("score", carriers().map(|c| c.map(|c| c.score)))
        .numbers("share", carriers().map(|c| c.map(|c| c.share)))
        .text("others", others)
        .links("entry", carriers().map(|c| c.map(|c| c.entry)))
        .links("entry_line", carriers().map(|c| c.map(|c| c.line)))
        .numbers("rest_uncertainty_mhz", transitions().map(|line| Some(line?.uncertainty_mhz).filter(|&mhz| mhz > 0.0)))
}

pub(super) fn species(findings: &Findings) -> Table<'_> {
    let mut rows: Vec<(&Verdict, usize, Option<&Estimate>)> = Vec::new();
    for verdict in findings.verdicts.iter().filter(|verdict| findings.entries[verdict.entry].is_molecule()) {
        rows.extend(verdict.components.iter().zip(1..).map(|(estimate, number)| (verdict, number, Some(estimate))));
        if verdict.components.is_empty() {
            rows.push((verdict, 0, None));
        }
    }
    let verdicts = || rows.iter().map(|row| row.0);
    let estimates = || rows.iter().map(|row| row.2);
    let kin = || verdicts().map(|verdict| verdict.kin.as_ref());
    let limits = || verdicts().map(|verdict| verdict.upper_limit);
    let name = |entry: usize| findings.entries[entry].name.as_str();
    let flags = |estimate: &Estimate| estimate.flags.iter().map(|&f| flag_name(f)).collect::<Vec<_>>().join(" ");

    let mut table = Table::default()
        .text("species", verdicts().map(|verdict| name(verdict.entry)))
        .text("status", verdicts().map(|verdict| verdict.status.name()))
        .text("reason", verdicts().map(|verdict| verdict.reason.as_str()))
        .counts("component", rows.iter().map(|row| row.1))
        .text("layer", estimates().map(|e| e.map_or("", |e| layer_name(e.component.foreground))));
    for (at, (stem, unit)) in PARAMETERS.iter().enumerate() {
        table = table.numbers(&format!("{stem}_{unit}"), estimates().map(|e| Some(e?.component.values()[at])));
    }
    table = table
        .numbers("beam_column_cm2", estimates().map(|e| Some(e?.beam_column_cm2)))
        .text("flags", estimates().map(|e| e.map(flags).unwrap_or_default()))
        .numbers("score", verdicts().map(|verdict| verdict.score))
        .numbers("third_score", verdicts().map(|verdict| verdict.third_score))
        .numbers("false_probability", verdicts().map(|verdict| verdict.false_probability))
        .counts("clean_lines", verdicts().map(|verdict| verdict.counts.clean))
        .counts("blended_lines", verdicts().map(|verdict| verdict.counts.blended))
        .counts("missing_lines", verdicts().map(|verdict| verdict.counts.missing));
    for (at, (stem, unit)) in PARAMETERS.iter().enumerate() {
        for (side, end) in ENDS.iter().enumerate() {
            table = table.numbers(&format!("{stem}_{end}_{unit}"), estimates().map(|e| Some(e?.intervals[at]?[side])));
        }
    }
    for (side, end) in ENDS.iter().enumerate() {
        let cells = estimates().map(|e| Some(e?.beam_column_interval?[side]));
        table = table.numbers(&format!("beam_column_{end}_cm2"), cells);
    }
    table = table
        .text("parent", kin().map(|kin| kin.map_or("", |kin| name(kin.parent))))
        .numbers("ratio", kin().map(|kin| Some(kin?.value)));
    for (side, end) in ENDS.iter().enumerate() {
        table = table.numbers(&format!("ratio_{end}"), kin().map(|kin| Some(kin?.interval?[side])));
    }
    for (at, (stem, unit)) in PARAMETERS.iter().enumerate() {
        table = table.numbers(&format!("limit_{stem}_{unit}"), limits().map(|limit| Some(limit?.values()[at])));
    }
    table = table
        .text("limit_layer", limits().map(|limit| limit.map_or("", |limit| layer_name(limit.foreground))))
        .links("entry", verdicts().map(|verdict| verdict.entry))
        .links("parent_entry", kin().map(|kin| Some(kin?.parent)));
    table = details::add(table, "", estimates().map(|e| Some(e?.component)));
    details::add(details::add_intervals(table, estimates()), "limit_", limits())
}

/// The ends of an interval, as column names spell them.
pub(super) const ENDS: [&str; 2] = ["low", "high"];
