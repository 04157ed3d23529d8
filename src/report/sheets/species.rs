//! The tables of species: their components, and the limits on those that are not detected.

use super::follow_ups::parameter_label;
use super::{Builder, RunTables, Sheet, flags};
use crate::identify::findings::{Estimate, Flag, Status, Verdict};
use crate::physics::combined_kms;
use crate::report::typeset::{Measure, significant};
use crate::source::{Choice, Parameter};

pub(super) const INTERVALS: &str = "Intervals are 68 %, and one that is wide or lopsided is given as a range.";

/// What a component has beyond its five values, as a sentence.
fn structure(Estimate { component: gas, extra_intervals, .. }: &Estimate) -> Option<String> {
    // A tabulated profile goes on to list its heights.
    let first_word = |text: String| text.split(' ').next().unwrap_or_default().to_owned();
    let choices =
        Choice::ALL.into_iter().filter_map(|choice| Some((choice.name().to_owned(), first_word(gas.chosen(choice)?))));
    let numbers = gas.numbers().skip(Parameter::VALUES.len()).map(|(parameter, value)| {
        let measure = if parameter.describe().is_log { Measure::positive } else { Measure::new };
        (parameter.name(), measure(value, extra_intervals.get(&parameter).copied()).plain())
    });
    let part = |(name, value): (String, String)| {
        let (symbol, unit) = parameter_label(&name);
        format!("{symbol} {value} {unit}").trim_end().to_owned()
    };
    let parts: Vec<String> = choices.chain(numbers).map(part).collect();
    let kinetic = if gas.non_lte.is_some() { " Its temperature is the kinetic one." } else { "" };
    (!parts.is_empty()).then(|| format!("With {}.{kinetic}", parts.join(", ")))
}

impl RunTables<'_> {
    fn with_status(&self, status: Status) -> impl Iterator<Item = &Verdict> {
        self.results.findings.verdicts.iter().filter(move |verdict| verdict.status == status)
    }

    pub(super) fn beam(&self) -> String {
        format!("a beam of {}″", significant(self.results.findings.band.beam_arcsec(), 3))
    }

    /// A value on a bound is no measurement, so the other end of its interval is given as a limit.
    fn parameter(&self, estimate: &Estimate, at: usize) -> Option<Measure> {
        let (value, interval) = (estimate.component.values()[at], estimate.intervals[at]);
        if at == 4 {
            let (frame, source_kms) = (self.results.survey.frame, self.results.findings.v_lsr_kms);
            let velocity_kms = |offset_kms| frame.velocity_kms(combined_kms(source_kms, offset_kms));
            return Some(Measure::new(velocity_kms(value), interval.map(|ends| ends.map(velocity_kms))));
        }
        (at != 0 || !estimate.component.foreground).then(|| match interval {
            Some([low, high]) if estimate.flags.contains(&Flag::AtBound(at)) && at != 2 => {
                if high / value < value / low { Measure::limit('>', low) } else { Measure::limit('<', high) }
            }
            _ => Measure::positive(value, interval),
        })
    }

    /// A row for each component, and one for an entry that has none.
    pub(super) fn components(&self, status: Status) -> Sheet {
        type Item<'a> = (&'a Verdict, usize);
        fn estimate((verdict, at): Item<'_>) -> Option<&Estimate> {
            verdict.components.get(at)
        }
        let places = |verdict: &Verdict| 0..verdict.components.len().max(1);
        let rows = self.with_status(status).flat_map(|verdict| places(verdict).map(move |at| (verdict, at))).collect();
        let parameter = |at: usize| move |row: Item| self.parameter(estimate(row)?, at);
        let once = |text: fn(&Verdict) -> String| move |(verdict, at): Item| (at == 0).then(|| text(verdict));
        let flags = |row: Item| {
            let whole = if row.1 == 0 { self.qualities[row.0.entry].marks() } else { Vec::new() };
            [whole, estimate(row).map(flags::of_component).unwrap_or_default()].concat()
        };
        let frame = self.results.survey.frame;
        let standard = if frame.is_stated() { frame.standard.specsys() } else { "LSR" };
        let (id, title, subject) = match status {
            Status::Accepted => ("species", "Components", "The fitted components of the detected species"),
            _ => ("candidates", "Candidates", "Candidates: species with some evidence, but too little to be accepted"),
        };
        // A thick core puts all its gas in one dusty zone, which is then said once.
        let estimates = self.with_status(status).flat_map(|verdict| &verdict.components);
        let structures: Vec<_> = estimates.filter(|fit| !fit.component.foreground).map(structure).collect();
        let common =
            structures.first().filter(|first| structures.len() > 2 && structures.iter().all(|own| own == *first));
        let common = common.cloned().flatten();
        let mut caption = format!(
            "{subject}. {INTERVALS} Velocities are in the {standard} frame. Beam N is the column averaged over {}.",
            self.beam()
        );
        caption.extend(common.iter().map(|common| common.replacen("With", " All emitting gas has", 1)));
        Builder::new(rows, |row: Item| (Some(row.0.entry), None))
            .name(|row| self.naming.entry(row.0.entry))
            .text("No.", |(verdict, at)| (verdict.components.len() > 1).then(|| (at + 1).to_string()))
            .number("Size", "arcsec", parameter(0))
            .number("Tₑₓ", "K", parameter(1))
            .number("N", "cm⁻²", parameter(2))
            .number("Beam N", "cm⁻²", |row| {
                estimate(row).map(|fit| Measure::positive(fit.beam_column_cm2, fit.beam_column_interval))
            })
            .number("FWHM", "km s⁻¹", parameter(3))
            .number("Velocity", "km s⁻¹", parameter(4))
            .text("Flags", flags)
            .number("Clean", "lines", once(|verdict| verdict.counts.clean.to_string()))
            .on_screen()
            .number("Blended", "lines", once(|verdict| verdict.counts.blended.to_string()))
            .on_screen()
            .number("Missing", "lines", once(|verdict| verdict.counts.missing.to_string()))
            .on_screen()
            .number("Score", "", once(|verdict| significant(verdict.score, 3)))
            .on_screen()
            .note(|row| {
                let reason = (row.1 == 0 && status == Status::Candidate).then(|| row.0.reason.clone());
                let own = estimate(row).and_then(structure).filter(|own| common.as_ref() != Some(own));
                Vec::from_iter(reason.into_iter().chain(own)).join(" ")
            })
            .titled(id, title, caption)
    }

    pub(super) fn limits(&self) -> Sheet {
        let beam_arcsec = self.results.findings.band.beam_arcsec();
        let assumed = |at: usize| move |verdict: &Verdict| Some(Measure::new(verdict.upper_limit?.values()[at], None));
        let caption = format!(
            "Species that were searched for and not detected. Each limit is 3σ, on top of the full model, for the size, \
             temperature and width given. Beam N is the column averaged over {}.",
            self.beam()
        );
        Builder::new(self.with_status(Status::Rejected).collect(), |verdict: &Verdict| (Some(verdict.entry), None))
            .name(|verdict| self.naming.entry(verdict.entry))
            .number("N", "cm⁻²", |verdict| verdict.upper_limit.map(|gas| Measure::limit('<', gas.column_cm2)))
            .number("Beam N", "cm⁻²", |verdict| {
                verdict.upper_limit.map(|gas| Measure::limit('<', gas.beam_column_cm2(beam_arcsec)))
            })
            .number("Size", "arcsec", assumed(0))
            .number("Tₑₓ", "K", assumed(1))
            .number("FWHM", "km s⁻¹", assumed(3))
            .number("Score", "", |verdict| significant(verdict.score, 3))
            .on_screen()
            .note(|verdict| verdict.reason.as_str())
            .titled("limits", "Not detected", caption)
    }
}
