//! The priors of all the kinds of source, each weighed by how well it matches the bright lines.

use super::thresholds::*;
use crate::catalog::chemistry::{Abundance, Chemistry, Kind};

pub struct Kinds<'a> {
    pub chemistry: &'a Chemistry,
    /// The likeliest first.
    weighted: Vec<(&'a str, &'a Kind, f64)>,
}

impl<'a> Kinds<'a> {
    pub fn new(chemistry: &'a Chemistry, weights: &[f64]) -> Self {
        let total: f64 = weights.iter().sum();
        let each =
            chemistry.kinds.iter().zip(weights).map(|((name, kind), weight)| (name.as_str(), kind, weight / total));
        let mut weighted: Vec<_> = each.collect();
        weighted.sort_by(|a, b| b.2.total_cmp(&a.2));
        Self { chemistry, weighted }
    }

    pub fn likeliest(&self) -> &'a Kind {
        self.weighted[0].1
    }

    pub fn mean(&self, value: impl Fn(&Kind) -> f64) -> f64 {
        self.weighted.iter().map(|(_, kind, weight)| weight * value(kind)).sum()
    }

    /// The probability that the gas is an expanding shell.
    pub fn expansion(&self) -> f64 {
        self.mean(|kind| f64::from(u8::from(kind.expands)))
    }

    pub fn probability(&self, family: &str) -> f64 {
        self.mean(|kind| self.chemistry.presence(kind, family).probability)
    }

    pub fn most_abundance(&self, family: &str) -> Abundance {
        let plausible = self.weighted.iter().filter(|(.., weight)| *weight >= PLAUSIBLE_KIND);
        let higher = |a: Abundance, b: Abundance| a.with(a.warm.max(b.warm), a.cold_share.max(b.cold_share));
        let most = |kind| self.chemistry.presence(kind, family).most;
        plausible.map(|(_, kind, _)| most(kind)).fold(most(self.likeliest()), higher)
    }

    pub fn describe(&self) -> String {
        let named = self.weighted.iter().enumerate().filter(|(at, (.., weight))| *at == 0 || *weight >= PLAUSIBLE_KIND);
        let named: Vec<String> =
            named.map(|(_, (name, _, weight))| format!("{name} ({:.0} %)", 100.0 * weight)).collect();
        format!("The priors are those of this kind of source: {}.", named.join(", "))
    }
}
