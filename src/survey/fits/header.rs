//! A FITS header's cards.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    cards: Vec<String>,
    /// Without quotes or remarks. The first card of a name counts.
    values: BTreeMap<String, String>,
}

impl Header {
    pub fn push_card(&mut self, card: String) {
        if let Some((key, value)) = card.split_once('=').filter(|(key, _)| key.len() <= 8) {
            let value = match value.trim_start().strip_prefix('\'') {
                Some(quoted) => quoted.replace("''", "\0").split('\'').next().unwrap_or_default().replace('\0', "'"),
                None => value.split('/').next().unwrap_or_default().to_owned(),
            };
            self.values.entry(key.trim().to_uppercase()).or_insert(value.trim().to_owned());
        }
        self.cards.push(card);
    }

    pub fn push_number(&mut self, key: &str, value: f64) {
        let is_whole = value.fract() == 0.0 && value.abs() < 1e9;
        self.push_card(if is_whole { format!("{key:<8}= {value:>20}") } else { format!("{key:<8}= {value:>20E}") });
    }

    /// A card holds printable ASCII, and 68 characters of it.
    pub fn push_text(&mut self, key: &str, value: &str) {
        let ascii = value.chars().map(|c| if (' '..='~').contains(&c) { c } else { '?' });
        let value: String = ascii.map(|c| if c == '\'' { '`' } else { c }).take(68).collect();
        self.push_card(format!("{key:<8}= '{value:<8}'"));
    }

    pub fn cards(&self) -> impl Iterator<Item = &str> {
        self.cards.iter().map(String::as_str)
    }

    /// The cards with a value whose names pass a test.
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut kept = Self::default();
        for card in self.cards().filter(|card| card.is_ascii() && card.get(8..9) == Some("=")) {
            let key = card[..8].trim();
            if keep(key) && !kept.values.contains_key(key) {
                kept.push_card(card.to_owned());
            }
        }
        kept
    }

    /// Takes on what `other` has and this lacks.
    pub(super) fn inherit(&mut self, other: &Self) {
        other.cards().for_each(|card| self.push_card(card.to_owned()));
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.text(key)?.replace(['D', 'd'], "E").parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// `PCi_j`, in any of its spellings.
    pub(super) fn matrix_element(&self, i: usize, j: usize) -> Option<f64> {
        let spellings = [format!("PC{i}_{j}"), format!("PC{i:02}_{j:02}"), format!("PC{i:03}{j:03}")];
        spellings.iter().find_map(|key| self.number(key))
    }

    /// How far world axis `i` moves for a pixel along axis `j`, both from 1.
    pub fn step(&self, i: usize, j: usize) -> Option<f64> {
        let share = self.matrix_element(i, j);
        match (self.number(&format!("CD{i}_{j}")), self.number(&format!("CDELT{i}"))) {
            (Some(step), _) if share.is_none() => Some(step),
            (_, None) => share,
            (_, Some(scale)) => Some(scale * share.unwrap_or(if i == j { 1.0 } else { 0.0 })),
        }
    }
}
