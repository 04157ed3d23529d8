//! The tables of lines.

use super::{Builder, RunTables, Sheet};
use crate::identify::findings::{Carrier, Feature};
use crate::physics::shifted_mhz;
use crate::report::typeset::{self, fixed, significant};

impl RunTables<'_> {
    fn others(&self, feature: &Feature) -> String {
        let share =
            |&(entry, share): &(usize, f64)| format!("{} {} %", self.naming.entry(entry), fixed(100.0 * share, 0));
        feature.others.iter().map(share).collect::<Vec<_>>().join("; ")
    }

    pub(super) fn identified(&self) -> Sheet {
        let findings = &self.results.findings;
        let rows = findings.lines.iter().filter_map(|feature| Some((feature, feature.carrier.as_ref()?))).collect();
        let line = |carrier: &Carrier| &findings.entries[carrier.entry].lines[carrier.line];
        let of_molecule =
            |carrier: &Carrier, text: String| findings.entries[carrier.entry].is_molecule().then_some(text);
        let is_on_line_of_sight = crate::store::line_of_sight(findings);
        let caption = "Identified lines. The peak is that of the data, smoothed to the line width, and is negative in \
            absorption. The share is the part of it that the species supplies, and τ is the line's opacity.";
        Builder::new(rows, |(feature, carrier): (&Feature, &Carrier)| (Some(carrier.entry), Some(feature.freq_mhz)))
            .number("Observed", "MHz", |row| fixed(row.0.freq_mhz, 2))
            .name(|(feature, carrier)| {
                let place = if is_on_line_of_sight(feature, carrier) { " (line of sight)" } else { "" };
                [self.naming.carrier(carrier), place].concat()
            })
            .text("Transition", |row| of_molecule(row.1, typeset::transition(&line(row.1).label)))
            .number("Rest", "MHz", |row| fixed(line(row.1).rest_mhz, 3))
            .number("Eᵤₚ", "K", |row| of_molecule(row.1, fixed(line(row.1).e_up_k(), 1)))
            .number("Peak", "K", |row| significant(row.0.peak_k, 3))
            .number("S/N", "", |row| significant(row.0.snr, 2))
            .number("τ", "", |row| of_molecule(row.1, opacity(row.1.opacity)))
            .number("Share", "%", |row| fixed(100.0 * row.1.share, 0))
            .text("Blended with", |row| self.others(row.0))
            .on_screen()
            .titled("lines", "Lines", caption)
    }

    pub(super) fn unidentified(&self) -> Sheet {
        let findings = &self.results.findings;
        let rows = findings.lines.iter().filter(|feature| feature.carrier.is_none()).collect();
        let velocity_kms = self.results.survey.frame.velocity_kms(findings.v_lsr_kms);
        let caption = format!("Unidentified lines. Rest frequencies are for {} km s⁻¹.", fixed(velocity_kms, 1));
        Builder::new(rows, |feature: &Feature| (None, Some(feature.freq_mhz)))
            .number("Observed", "MHz", |feature| fixed(feature.freq_mhz, 2))
            .number("Rest", "MHz", |feature| fixed(feature.freq_mhz / shifted_mhz(1.0, findings.v_lsr_kms), 2))
            .number("Peak", "K", |feature| significant(feature.peak_k, 3))
            .number("S/N", "", |feature| significant(feature.snr, 2))
            .text("Partly from", |feature| self.others(feature))
            .titled("unidentified", "Unidentified", caption)
    }
}

/// A saturated line says only that it is saturated.
fn opacity(value: f64) -> String {
    if value >= 100.0 { ">100".into() } else { significant(value, 2) }
}
