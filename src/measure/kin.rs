//! What an entry's relatives add to its totals: isotope ratios, vibrational temperatures, and a thick parent's column.

use super::footing;
use super::priors::{self, states};
use super::totals::Row;
use crate::catalog::{Entry, Isotope, kinship};
use crate::identify::findings::Measured;
use crate::settings::Numbers;

/// The mass of each element's main isotope.
const MAIN_MASSES: [(&str, u32); 10] =
    [("C", 12), ("N", 14), ("O", 16), ("Mg", 24), ("Si", 28), ("S", 32), ("Cl", 35), ("K", 39), ("Ti", 48), ("Fe", 56)];
/// A ratio that the lines alone fix to no better than this many e-folds is that of the source's other molecules.
const LOOSE_RATIO: f64 = 1.0;
/// A state whose levels lie less far than this above the ground state's says nothing of a vibrational temperature.
const LEAST_ENERGY_K: f64 = 30.0;

impl Row<'_> {
    pub fn compare_with_parent(&mut self, parent: &Row) {
        let Some(ratio) = self.total.ratio else { return };
        let (counted, group) = (self.counted(parent), &self.fits.groups[self.places[0].group]);
        let on_one_footing = ratio.times(counted.recip());
        if counted != 1.0 {
            self.note(format!(
                "Its partition function counts {counted:.2} times the states that its parent's does, which is allowed for \
                 in all but its ratio."
            ));
        }
        if self.entry.formula() == parent.entry.formula() {
            if states::is_tied(&group.parameters, self.places[0].ratio) {
                self.note("Its column is tied to its ground state's, as its lines allow.");
            } else {
                self.total.t_vib_k = self.t_vib_k(parent, on_one_footing);
            }
        } else if let Some((isotopes, ratio)) = isotope_ratio(self.entry, parent.entry, on_one_footing) {
            let is_fitted = group.parameters.variables[self.places[0].ratio].is_free();
            if parent.total.beam_column_cm2.is_none() || self.total.beam_column_cm2.is_none() {
                self.total.ratio = None;
                self.note("It has no ratio, as one of the two columns is not measured.");
            } else if states::is_tied(&group.parameters, self.places[0].ratio) {
                self.note("Its column is tied to its ground state's, as its lines allow.");
            } else if is_fitted
                && priors::measured(group, self.places[0].ratio).is_none_or(|own| own.sigma > LOOSE_RATIO)
            {
                self.note("The lines do not fix its isotope ratio, so its ratio is about that of other molecules.");
            } else {
                (self.total.isotopes, self.total.isotope_ratio) = (isotopes, Some(ratio));
            }
        }
    }

    /// Gives a thick parent the column that its rarest isotopologue implies.
    pub fn take_column_from_rarest<'r>(&mut self, numbers: &Numbers, children: impl Iterator<Item = &'r Row<'r>>) {
        let implied = |child: &Row| {
            let (kin, column) = (kinship(child.entry.formula()), child.total.beam_column_cm2?);
            let [rare] = &kin.substitutions[..] else { return None };
            let ratio = f64::from(kin.sites) * child.counted(self) / numbers.assumed_ratio(&pair_name(rare))?;
            Some((child.total.entry, ratio, column.times(ratio.recip())))
        };
        // The rarest is the thinnest, and of several sites the best measured is taken.
        let rank = |(_, ratio, column): &(usize, f64, Measured)| ratio.ln() + 10.0 * column.e_folds();
        let all = children.filter(|child| child.entry.is_ground_state()).filter_map(implied);
        if let Some((entry, ratio, column)) = all.min_by(|a, b| rank(a).total_cmp(&rank(b))) {
            let total = &mut self.total;
            (total.rare, total.assumed_ratio, total.from_rare_cm2) = (Some(entry), Some(ratio), Some(column));
        }
    }

    fn counted(&self, parent: &Row) -> f64 {
        footing::counted(self.entry, parent.entry, self.main_t_ex_k())
    }

    /// The ratio of the columns is exp(E/T_rot − E/T_vib), where the state lies at E.
    fn t_vib_k(&self, ground: &Row, ratio: Measured) -> Option<Measured> {
        // The band holds about the same rotational levels of both.
        let lowest_k = |entry: &Entry| entry.lines.iter().map(|line| line.e_low_k).fold(f64::MAX, f64::min);
        let energy_k = lowest_k(self.entry) - lowest_k(ground.entry);
        let t_rot = self.total.t_ex_k.filter(|_| energy_k > LEAST_ENERGY_K)?;
        let per_k = t_rot.value.recip() - ratio.value.ln() / energy_k;
        let sigma = (t_rot.e_folds() / t_rot.value).hypot(ratio.e_folds() / energy_k);
        (per_k > sigma).then(|| Measured::log_normal(per_k.recip(), sigma / per_k))
    }
}

/// Such as `12C/13C`, the way up that papers give it.
fn pair_name(Isotope { element, mass }: &Isotope) -> String {
    match MAIN_MASSES.iter().find(|main| main.0 == element) {
        _ if element == "H" => if *mass == 2 { "D/H" } else { "T/H" }.into(),
        Some((_, main)) => format!("{main}{element}/{mass}{element}"),
        None => format!("{element}/{mass}{element}"),
    }
}

/// The ratio of isotopes at one site, for an entry that has one kind of rare atom.
fn isotope_ratio(entry: &Entry, parent: &Entry, ratio: Measured) -> Option<(String, Measured)> {
    let kin = kinship(entry.formula());
    let rare = kin.substitutions.first().filter(|first| kin.substitutions.iter().all(|other| other == *first))?;
    if !kinship(parent.formula()).substitutions.is_empty() {
        return None;
    }
    // With n rare atoms, the columns' ratio is the number of ways to place them times the nth power of this.
    let root = |ratio: f64| (ratio / f64::from(kin.sites)).powf(1.0 / kin.substitutions.len() as f64);
    let at_one_site = Measured { value: root(ratio.value), interval: ratio.interval.map(|ends| ends.map(root)) };
    Some((pair_name(rare), if rare.element == "H" { at_one_site } else { at_one_site.recip() }))
}
