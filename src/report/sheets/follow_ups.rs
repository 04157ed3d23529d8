//! The tables of stacks, of posteriors, and of several sources.

use super::species::INTERVALS;
use super::totals::{measure, reference_name};
use super::{Builder, RunTables, Sheet};
use crate::compare::{Comparison, Record, Value};
use crate::identify::findings::Status;
use crate::posterior::{BEAM_COLUMN, Posterior, Quantity, RATIO};
use crate::report::typeset::{self, Measure, fixed};
use crate::source::Parameter;
use crate::stack::{SIGNIFICANT, Stack};

/// A quantity's symbol and its unit, from its name in the model file.
pub(super) fn parameter_label(name: &str) -> (String, &'static str) {
    let symbol = match name {
        BEAM_COLUMN => "Beam N",
        "size_arcsec" => "Size",
        "t_ex_k" => "Tₑₓ",
        Parameter::T_KIN => "T(kin)",
        "n_h2_cm3" => "n(H₂)",
        "dust_t_k" => "dust temperature",
        "offset_kms" => "Offset",
        "column_cm2" => "N",
        "fwhm_kms" => "FWHM",
        _ => name,
    };
    let units =
        [("_cm2", "cm⁻²"), ("_cm3", "cm⁻³"), ("_arcsec", "arcsec"), ("_kms", "km s⁻¹"), ("_k", "K"), ("_mhz", "MHz")];
    let (suffix, unit) = units.into_iter().find(|(suffix, _)| name.ends_with(suffix)).unwrap_or_default();
    (symbol.strip_suffix(suffix).unwrap_or(symbol).replace('_', " "), unit)
}

pub fn quantity_label(quantity: &Quantity) -> (String, &'static str) {
    let (symbol, unit) = parameter_label(&quantity.name);
    match quantity.component {
        _ if quantity.name == RATIO => (typeset::species(&quantity.species), "ratio"),
        0 => (symbol, unit),
        component => (format!("{symbol} {component}"), unit),
    }
}

impl RunTables<'_> {
    fn entry_named(&self, name: &str) -> Option<usize> {
        self.results.findings.entries.iter().position(|entry| entry.name == name)
    }

    pub fn stacks(&self) -> Sheet {
        let caption = format!(
            "Stacked lines, on top of the full model. The significance is that of the matched filter, in standard \
             deviations of the same filter at shifted velocities (decoys); from {SIGNIFICANT}σ it is significant, and N is \
             given in place of a 3σ limit. The strongest line is in units of one channel's noise. The size, temperature \
             and width are assumed."
        );
        let column = |stack: &Stack| match stack.is_significant() {
            true => Measure::new(
                stack.column_cm2,
                Some([-1.0, 1.0].map(|side| stack.column_cm2 + side * stack.column_error_cm2)),
            ),
            false => Measure::limit('<', stack.upper_limit_cm2()),
        };
        Builder::new(self.follow_ups.stacks.iter().collect(), |stack: &Stack| (self.entry_named(&stack.species), None))
            .name(|stack| typeset::species(&stack.species))
            .number("Significance", "σ", |stack| fixed(stack.sigmas, 1))
            .number("Decoys as high", "", |stack| format!("{} of {}", stack.decoys_above(), stack.decoy_sigmas.len()))
            .number("Lines", "", |stack| stack.lines.to_string())
            .number("Strongest", "σ", |stack| stack.is_significant().then(|| fixed(stack.strongest_sigmas, 1)))
            .number("N", "cm⁻²", column)
            .number("Size", "arcsec", |stack| Measure::new(stack.size_arcsec, None))
            .number("Tₑₓ", "K", |stack| Measure::new(stack.t_ex_k, None))
            .number("FWHM", "km s⁻¹", |stack| Measure::new(stack.fwhm_kms, None))
            .titled("stacks", "Stacks", caption)
    }

    pub fn posteriors(&self) -> Sheet {
        let posteriors = self.follow_ups.posteriors.iter();
        let rows =
            posteriors.flat_map(|posterior| posterior.quantities.iter().map(move |quantity| (posterior, quantity)));
        let caption = format!(
            "Posterior medians from the No-U-Turn Sampler, beside the run's fit. {INTERVALS} They hold the noise and the \
             scatter of the lines, but not calibration or the choice of model. R-hat is near 1 where the chains agree."
        );
        let median = |quantity: &Quantity| {
            let interval = Some([quantity.low, quantity.high]);
            if quantity.is_log {
                Measure::positive(quantity.median, interval)
            } else {
                Measure::new(quantity.median, interval)
            }
        };
        Builder::new(rows.collect(), |(posterior, _): (&Posterior, &Quantity)| {
            (self.entry_named(&posterior.species), None)
        })
        .name(|row| typeset::species(&row.0.species))
        .text("Quantity", |row| quantity_label(row.1).0)
        .text("Unit", |row| quantity_label(row.1).1)
        .number("Median", "", |row| median(row.1))
        .number("Fit", "", |row| Measure::new(row.1.fitted, None))
        .number("R-hat", "", |row| fixed(row.1.r_hat, 3))
        .number("Effective samples", "", |row| fixed(row.1.effective_samples, 0))
        .note(|(posterior, quantity)| {
            std::ptr::eq(quantity, &posterior.quantities[0]).then(|| posterior.warnings().join(" "))
        })
        .titled("posteriors", "Posteriors", caption)
    }
}

/// The abundances and the columns of some of a comparison's sources, with a column for each.
pub fn comparison(comparison: &Comparison, sources: std::ops::Range<usize>) -> [Sheet; 2] {
    let sheet = |unit, read: fn(&Record) -> Value| {
        let cell = |record: &Record| {
            let mut printed = match read(record) {
                Value::Measured(measured) => measure(measured),
                Value::Below(limit) => Measure::limit('<', limit),
                Value::Above(limit) => Measure::limit('>', limit),
                Value::Unknown => {
                    return super::Cell::from(if record.status == Some(Status::Accepted) { "seen" } else { "" });
                }
            };
            printed.power += if record.status == Some(Status::Candidate) { "?" } else { "" };
            printed.into()
        };
        let builder = Builder::new(comparison.species.iter().collect(), |_: &(String, Vec<Record>)| (None, None));
        let builder = builder.name(|row| typeset::species(&row.0));
        sources
            .clone()
            .fold(builder, |builder, at| builder.number(&comparison.sources[at].name, unit, |row| cell(&row.1[at])))
    };
    let key = format!(
        "{INTERVALS} Upper limits are 3σ. A question mark is a candidate, \"seen\" is a detection with no number, and an \
         empty cell has no limit either."
    );
    let beams = comparison.sources[sources.clone()]
        .iter()
        .map(|source| format!("{}″", typeset::significant(source.beam_arcsec, 3)));
    let (reference, beams) = (reference_name(&comparison.relative_to), beams.collect::<Vec<_>>().join(", "));
    [
        sheet("", |record| record.abundance).titled(
            "abundances",
            "Abundances",
            format!("Abundances relative to {reference}. {key}"),
        ),
        sheet("cm⁻²", |record| record.beam_column_cm2).titled(
            "columns",
            "Columns",
            format!("Columns, averaged over each source's own beam ({beams}). {key}"),
        ),
    ]
}
