//! An accepted entry's numbers over all its components, as a paper's table gives them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub value: f64,
    /// 68 %. None for a value that was held fixed.
    pub interval: Option<[f64; 2]>,
}

impl Measured {
    /// With an interval that is even in the logarithm. A standard deviation of zero gives none.
    pub fn log_normal(value: f64, e_folds: f64) -> Self {
        Self { value, interval: (e_folds > 1e-7).then(|| [-e_folds, e_folds].map(|end| value * end.exp())) }
    }

    /// Half of its interval, in the logarithm.
    pub fn e_folds(&self) -> f64 {
        self.interval.map_or(0.0, |[low, high]| 0.5 * (high / low).ln())
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, interval: self.interval.map(|ends| ends.map(|end| end * factor)) }
    }

    pub fn recip(self) -> Self {
        Self { value: self.value.recip(), interval: self.interval.map(|[low, high]| [high.recip(), low.recip()]) }
    }
}

/// A row of totals.csv. Columns are averaged over the beam in the middle of the band.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub entry: usize,
    /// Of its gas in emission, or of its foreground clouds if it is seen only there.
    pub beam_column_cm2: Option<Measured>,
    /// A lower limit, where the lines are too thick to give the column itself.
    pub least_beam_column_cm2: Option<f64>,
    /// The mean over its components, weighted by their columns.
    pub t_ex_k: Option<Measured>,
    /// Of its main component, if that is out of LTE. Its temperature is then the kinetic one.
    pub n_h2_cm3: Option<Measured>,
    /// Its column over that of `relative_to`.
    pub abundance: Option<Measured>,
    /// An entry's name, or `H2`. Empty where there is no abundance.
    pub relative_to: String,
    /// The ground state of an excited state, or the main isotopologue of a rare one.
    pub parent: Option<usize>,
    /// Its column over its parent's.
    pub ratio: Option<Measured>,
    /// What `isotope_ratio` is, such as `12C/13C` or `D/H`. Empty where there is none.
    pub isotopes: String,
    /// For one site in the molecule, so that it compares between molecules.
    pub isotope_ratio: Option<Measured>,
    /// For an excited state whose lines call for another column than its ground state's.
    pub t_vib_k: Option<Measured>,
    /// For a thick parent: its rarest isotopologue that is seen.
    pub rare: Option<usize>,
    /// The ratio of that isotopologue's column to this entry's that is assumed.
    pub assumed_ratio: Option<f64>,
    /// Its column from that isotopologue and that ratio.
    pub from_rare_cm2: Option<Measured>,
    /// What its columns here were multiplied by, for vibrational states that its partition function leaves out.
    pub vibrational_factor: Option<f64>,
    /// At the centre of its thickest line in the band.
    pub most_opacity: Option<f64>,
    /// Why a value is blank, and what else a reader should know, in sentences.
    pub reason: String,
}
