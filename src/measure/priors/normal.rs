//! Normal distributions, and what a few measured values say of one more.

/// The degrees of freedom of the Student-t distribution that the values follow. Real sources have outliers.
const FREEDOM: f64 = 3.0;
/// The spread that is expected beforehand counts as this many molecules.
const EXPECTED_WEIGHT: f64 = 2.0;
/// A fit that narrows its prior's variance by less than this share has measured nothing.
const LEAST_NARROWING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normal {
    pub mean: f64,
    pub sigma: f64,
}

impl Normal {
    /// What the data alone say, if this is the posterior under a prior.
    pub fn without(self, prior: Self) -> Option<Self> {
        let (ours, theirs) = (self.sigma.powi(-2), prior.sigma.powi(-2));
        let variance = (ours - theirs).recip();
        (ours > theirs)
            .then(|| Self { mean: variance * (self.mean * ours - prior.mean * theirs), sigma: variance.sqrt() })
    }

    /// The logarithm of its density, less a constant.
    pub fn ln_density(self, value: f64) -> f64 {
        -0.5 * ((value - self.mean) / self.sigma).powi(2) - self.sigma.ln()
    }

    /// As [`Self::without`], unless the data say so little that it would only repeat the fit's own errors.
    pub fn measured_under(self, prior: Self) -> Option<Self> {
        self.without(prior).filter(|_| self.sigma.powi(2) < (1.0 - LEAST_NARROWING) * prior.sigma.powi(2))
    }

    /// The normal prior that pulls a value as hard as a Student-t distribution of this scale would.
    pub fn tolerating(self, value: f64) -> Self {
        Self { sigma: (self.sigma.powi(2) + (value - self.mean).powi(2) / (FREEDOM + 1.0)).sqrt(), ..self }
    }
}

/// What to expect of one more value, given some measured ones and a `belief` about their centre. True values scatter by
/// `least` or more.
pub fn predict(values: &[Normal], least: f64, belief: Normal) -> Normal {
    let expected = 1.5 * least;
    let mut sorted: Vec<f64> = values.iter().map(|one| one.mean).collect();
    sorted.sort_by(f64::total_cmp);
    let mut mean = sorted.get(sorted.len() / 2).copied().unwrap_or(belief.mean);
    let (mut variance, mut precision) = (expected.powi(2), 0.0);
    // Expectation maximisation.
    for _ in 0..10 {
        precision = belief.sigma.powi(-2);
        let mut sum = belief.mean * precision;
        let (mut squares, mut count) = (EXPECTED_WEIGHT * expected.powi(2), EXPECTED_WEIGHT);
        for one in values {
            let (whole, square) = (variance + one.sigma.powi(2), (one.mean - mean).powi(2));
            let (trust, share) = ((FREEDOM + 1.0) / (FREEDOM + square / whole), (variance / whole).powi(2));
            precision += trust / whole;
            sum += trust / whole * one.mean;
            squares += share * (trust * square - one.sigma.powi(2));
            count += share;
        }
        (mean, variance) = (sum / precision, (squares / count).max(least.powi(2)));
    }
    Normal { mean, sigma: (variance + precision.recip()).sqrt() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prior_comes_out_of_a_posterior() {
        // The product of N(0, 2) and N(5, 1) is N(4, √0.8).
        let data = Normal { mean: 4.0, sigma: 0.8f64.sqrt() }.without(Normal { mean: 0.0, sigma: 2.0 }).unwrap();
        assert!((data.mean - 5.0).abs() < 1e-9 && (data.sigma - 1.0).abs() < 1e-9, "{data:?}");
    }

    #[test]
    fn one_wild_value_moves_the_prediction_little() {
        let values = [0.9, 1.0, 1.1, 1.05, 0.95, 4.0].map(|mean| Normal { mean, sigma: 0.05 });
        let next = predict(&values, 0.15, Normal { mean: 0.0, sigma: 0.5 });
        assert!((next.mean - 1.0).abs() < 0.1 && next.sigma < 0.35, "{next:?}");
    }
}
