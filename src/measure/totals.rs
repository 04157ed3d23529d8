//! Each accepted entry's numbers over all its components.

use super::estimates::{Fits, Place};
use crate::catalog::{Entry, Names, kinship};
use crate::identify::findings::{Findings, Flag, Measured, Status, Total, Verdict};
use crate::settings::Settings;
use anyhow::{Context, Result};

/// What abundances in ices and in the gas of star-forming regions are usually quoted against.
const USUAL_REFERENCE: &str = "CH3OH";
/// The mass of each element's main isotope.
const MAIN_MASSES: [(&str, u32); 10] =
    [("C", 12), ("N", 14), ("O", 16), ("Mg", 24), ("Si", 28), ("S", 32), ("Cl", 35), ("K", 39), ("Ti", 48), ("Fe", 56)];

/// Refuses a species in `[numbers]` that the catalogue does not know.
pub fn check_names(settings: &Settings, names: &Names) -> Result<()> {
    settings.numbers.relative_to.iter().try_for_each(|typed| names.entries(typed).map(drop)).context("in relative_to")
}

pub(super) fn of(settings: &Settings, findings: &Findings, fits: &Fits, places: &[Vec<Place>]) -> Vec<Total> {
    let is_measured = |verdict: &&Verdict| verdict.status == Status::Accepted && !places[verdict.entry].is_empty();
    let accepted: Vec<&Verdict> = findings.verdicts.iter().filter(is_measured).collect();
    let typed = settings.numbers.relative_to.as_deref().unwrap_or(USUAL_REFERENCE);
    let names = Names::new(accepted.iter().map(|verdict| findings.entries[verdict.entry].name.as_str()));
    let meant = names.entries(typed).unwrap_or_default();
    let references =
        accepted.iter().map(|verdict| verdict.entry).filter(|&at| meant.contains(&&*findings.entries[at].name));
    let reference = references.min_by_key(|&at| !findings.entries[at].is_ground_state());

    let total = |verdict: &&Verdict| {
        let (entry, own) = (&findings.entries[verdict.entry], &places[verdict.entry]);
        let (column, mut reasons) = (fits.total_cm2(own), Vec::new());
        let mut total = Total { entry: verdict.entry, beam_column_cm2: Some(column), ..Total::default() };
        if verdict.components.iter().all(|estimate| estimate.component.foreground) {
            reasons.push("It is seen only in absorption, so its temperature is assumed.".into());
        } else if verdict.components.iter().all(|estimate| estimate.flags.contains(&Flag::LooseTemperature)) {
            reasons.push("Its lines do not fix a temperature.".into());
        } else {
            total.t_ex_k = Some(fits.mean_t_ex_k(own));
        }
        match (settings.numbers.h2_column_cm2, reference) {
            (Some(h2_cm2), _) => (total.abundance, total.relative_to) = (Some(column.times(1.0 / h2_cm2)), "H2".into()),
            (None, Some(at)) => {
                total.abundance = fits.ratio(own, &places[at]);
                total.relative_to = findings.entries[at].name.clone();
            }
            (None, None) => reasons.push(format!("It has no abundance, as {typed} was not measured.")),
        }
        if let Some(kin) = &verdict.kin {
            let ratio = Measured { value: kin.value, interval: kin.interval };
            (total.parent, total.ratio) = (Some(kin.parent), Some(ratio));
            if let Some((isotopes, ratio)) = isotope_ratio(entry, &findings.entries[kin.parent], ratio) {
                (total.isotopes, total.isotope_ratio) = (isotopes, Some(ratio));
            }
        }
        Total { reason: reasons.join(" "), ..total }
    };
    accepted.iter().map(total).collect()
}

/// The ratio of isotopes at one site, the way up that papers give it, for an entry that has one kind of rare atom.
fn isotope_ratio(entry: &Entry, parent: &Entry, ratio: Measured) -> Option<(String, Measured)> {
    let kin = kinship(entry.formula());
    let rare = kin.substitutions.first().filter(|first| kin.substitutions.iter().all(|other| other == *first))?;
    if !kinship(parent.formula()).substitutions.is_empty() {
        return None;
    }
    // With n rare atoms, the columns' ratio is the number of ways to place them times the nth power of this.
    let root = |ratio: f64| (ratio / f64::from(kin.sites)).powf(1.0 / kin.substitutions.len() as f64);
    let at_one_site = Measured { value: root(ratio.value), interval: ratio.interval.map(|ends| ends.map(root)) };
    let element = rare.element.as_str();
    if element == "H" {
        return Some((if rare.mass == 2 { "D/H" } else { "T/H" }.into(), at_one_site));
    }
    let main = MAIN_MASSES.iter().find(|main| main.0 == element).map_or(String::new(), |main| main.1.to_string());
    Some((format!("{main}{element}/{}{element}", rare.mass), at_one_site.recip()))
}
