//! The tables of totals: what a paper quotes for each species.

use super::species::INTERVALS;
use super::{Builder, RunTables, Sheet};
use crate::identify::findings::{Measured, Total};
use crate::report::typeset::{self, Measure};

pub(super) fn measure(measured: Measured) -> Measure {
    let printed = Measure::positive(measured.value, measured.interval);
    // The reference's abundance is exact.
    if measured.interval.is_none() && (measured.value - 1.0).abs() < 1e-9 {
        Measure { digits: "1".into(), ..printed }
    } else {
        printed
    }
}

/// `H2` or an entry's name, as a journal prints it.
pub(super) fn reference_name(name: &str) -> String {
    if name.contains(';') { typeset::species(name) } else { typeset::formula(name) }
}

/// `12C/13C` becomes `¹²C/¹³C`.
fn isotopes(text: &str) -> String {
    text.chars()
        .map(|each| typeset::counterpart(each, typeset::RAISED[0], typeset::RAISED[1]).unwrap_or(each))
        .collect()
}

impl RunTables<'_> {
    pub(super) fn totals(&self) -> Sheet {
        let totals = &self.results.findings.totals;
        let reference =
            totals.iter().find(|total| !total.relative_to.is_empty()).map(|total| reference_name(&total.relative_to));
        let mut caption = format!(
            "The detected species. N is the column of all components together, averaged over {}, and Tₑₓ is their mean \
             temperature, weighted by column. {INTERVALS}",
            self.beam()
        );
        if totals.iter().any(|total| total.from_rare_cm2.is_some()) {
            caption +=
                " For a species with thick lines, N is also given from a rare isotopologue, times the ratio shown.";
        }
        if totals.iter().any(|total| total.n_h2_cm3.is_some()) {
            caption += " A species with a density is out of LTE, and its temperature is the kinetic one.";
        }
        let column = |total: &Total| {
            total
                .beam_column_cm2
                .map(measure)
                .or(total.least_beam_column_cm2.map(|least_cm2| Measure::limit('>', least_cm2)))
        };
        let rare = |total: &Total| {
            Some(format!("{} × {}", typeset::rough(total.assumed_ratio?.recip(), 2), self.naming.entry(total.rare?)))
        };
        let note = |total: &Total| {
            let factor = total.vibrational_factor.filter(|factor| (factor - 1.0).abs() > 0.005);
            let factor = factor.map(|factor| format!(" N includes a vibrational correction of {factor:.2}."));
            format!("{}{}", total.reason, factor.unwrap_or_default()).trim().to_owned()
        };
        Builder::new(totals.iter().collect(), |total: &Total| (Some(total.entry), None))
            .name(|total| self.naming.entry(total.entry))
            .number("N", "cm⁻²", column)
            .number("Tₑₓ", "K", |total| total.t_ex_k.map(measure))
            .number("n(H₂)", "cm⁻³", |total| total.n_h2_cm3.map(measure))
            .number(&format!("N / N({})", reference.unwrap_or_default()), "", |total| total.abundance.map(measure))
            .number("N from rare", "cm⁻²", |total| total.from_rare_cm2.map(measure))
            .text("as", rare)
            .text("Flags", |total| self.qualities[total.entry].marks())
            .note(note)
            .titled("totals", "Totals", caption)
    }

    pub(super) fn ratios(&self) -> Sheet {
        let findings = &self.results.findings;
        // Results of release 0.1.0 have ratios, but no totals.
        let of_kin = findings.verdicts.iter().filter(|_| findings.totals.is_empty()).filter_map(|verdict| {
            let kin = verdict.kin.as_ref().filter(|_| verdict.status == crate::Status::Accepted)?;
            let ratio = Some(Measured { value: kin.value, interval: kin.interval });
            Some(Total { entry: verdict.entry, parent: Some(kin.parent), ratio, ..Total::default() })
        });
        let totals: Vec<Total> =
            findings.totals.iter().filter(|total| total.parent.is_some()).cloned().chain(of_kin).collect();
        let is_thick = |entry: usize| {
            let estimates =
                findings.verdicts.iter().filter(|verdict| verdict.entry == entry).flat_map(|v| &v.components);
            estimates.into_iter().any(|estimate| estimate.flags.contains(&crate::identify::findings::Flag::ThickLines))
        };
        let thick = |total: &Total| {
            let both = [(Some(total.entry), "own"), (total.parent, "parent's")].into_iter();
            both.filter(|side| side.0.is_some_and(is_thick)).map(|side| side.1).collect::<Vec<_>>().join(", ")
        };
        let caption = format!(
            "Beam-averaged columns of isotopologues and excited states, relative to their parents. An isotope ratio is \
             for one site in the molecule. {INTERVALS} Thick lines can hide gas from the fit."
        );
        Builder::new(totals.iter().collect(), |total: &Total| (Some(total.entry), None))
            .name(|total| self.naming.entry(total.entry))
            .text("Parent", |total| total.parent.map(|parent| self.naming.entry(parent)))
            .number("N / parent's N", "", |total| total.ratio.map(measure))
            .text("Isotopes", |total| isotopes(&total.isotopes))
            .number("Isotope ratio", "", |total| total.isotope_ratio.map(measure))
            .number("T(vib)", "K", |total| total.t_vib_k.map(measure))
            .text("Thick lines", thick)
            .note(|total| total.reason.as_str())
            .titled("ratios", "Ratios", caption)
    }
}
