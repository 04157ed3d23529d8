//! The state and the suffix of a name `formula;state;suffix`.

use std::collections::BTreeSet;

const GROUND: &str = "ground";

/// A name with all three of its fields. Those of atoms have only the first, as in `12C` and `12C#1`.
pub fn complete(name: &str) -> String {
    let number_at = name.find('#').unwrap_or(name.len());
    match name.matches(';').count() {
        0 => format!("{};v=0;{}", &name[..number_at], &name[number_at..]),
        1 => format!("{name};"),
        _ => name.into(),
    }
}

pub fn field(name: &str, index: usize) -> &str {
    name.splitn(3, ';').nth(index).unwrap_or_default()
}

/// The vibrational levels that an entry covers: two for `v=0,1`, and one for a combination such as `v5=1,v7=1`.
pub fn levels(name: &str) -> BTreeSet<String> {
    let state = field(name, 1).replace(' ', "");
    let listed = || {
        let (mode, list) = state.split_once('=').filter(|(mode, list)| mode.starts_with('v') && !list.contains('='))?;
        let level = |quanta: &str| if quanta == "0" { GROUND.into() } else { format!("{mode}={quanta}") };
        let mut levels = BTreeSet::new();
        for item in list.split(',') {
            match item.split_once('-').and_then(|(low, high)| low.parse::<u8>().ok().zip(high.parse::<u8>().ok())) {
                // A falling range, as in v=1-0, is a band between two levels.
                Some((low, high)) if low < high => levels.extend((low..=high).map(|quanta| level(&quanta.to_string()))),
                _ => levels.extend([level(item)]),
            }
        }
        Some(levels)
    };
    listed().unwrap_or_else(|| BTreeSet::from([if state.is_empty() { GROUND.into() } else { state.clone() }]))
}

pub fn is_ground(name: &str) -> bool {
    levels(name).contains(GROUND)
}

/// What follows the state, as in `hyp1;ortho#2`.
pub struct Suffix {
    /// The part of the state's lines, such as `a`, `ortho` or `b-type`; empty for all of them.
    pub half: String,
    /// The number of nuclei whose hyperfine structure it has.
    pub hyperfine: u32,
    /// How many entries had the name before it.
    pub number: u32,
}

impl Suffix {
    pub fn of(name: &str) -> Self {
        let (kinds, number) = field(name, 2).split_once('#').unwrap_or((field(name, 2), "0"));
        let (before, after) = kinds.split_once("hyp").unwrap_or((kinds, "0"));
        let (nuclei, after) = after.split_at(after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len()));
        Self {
            half: [before, after].map(|part| part.trim_matches([';', ',', ' '])).concat().to_lowercase(),
            hyperfine: nuclei.parse().unwrap_or(1),
            number: number.trim().parse().unwrap_or(u32::MAX),
        }
    }

    pub fn is_spin_species(&self) -> bool {
        ["a", "a1", "a2", "e", "ortho", "para", "meta"].contains(&self.half.as_str())
    }
}
