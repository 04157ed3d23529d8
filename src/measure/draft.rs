//! A model as a person has edited it: molecules, and what a fit may do with each of their numbers.

use crate::catalog::Entry;
use crate::model::Molecule;
use crate::settings::Shared;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Hold {
    /// Within the run's bounds.
    #[default]
    Free,
    Within([f64; 2]),
    Fixed,
    /// Equal to the same parameter of one of an entry's components, counted from 0 as [`find`] counts them.
    Tied {
        entry: usize,
        component: usize,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Draft {
    pub molecule: Molecule,
    /// For each component, in the order of its values.
    pub holds: Vec<[Hold; 5]>,
    /// For each member. The first one's ratio is never fitted.
    pub ratio_holds: Vec<Hold>,
}

impl From<Molecule> for Draft {
    fn from(molecule: Molecule) -> Self {
        let holds = vec![[Hold::Free; 5]; molecule.components.len()];
        Self { holds, ratio_holds: vec![Hold::Free; molecule.members.len()], molecule }
    }
}

impl Draft {
    pub fn has(&self, entry: usize) -> bool {
        self.molecule.members.iter().any(|member| member.entry == entry)
    }

    /// Takes out some entries, and the ties to them. The first that is left carries the column.
    pub fn remove(&mut self, entries: &[usize]) {
        for hold in self.holds.as_flattened_mut() {
            if matches!(hold, Hold::Tied { entry, .. } if entries.contains(entry)) {
                *hold = Hold::Free;
            }
        }
        let members = self.molecule.members.iter().copied().zip(self.ratio_holds.iter().copied());
        (self.molecule.members, self.ratio_holds) =
            members.filter(|(member, _)| !entries.contains(&member.entry)).unzip();
        self.normalise();
    }

    pub fn shift(&mut self, kms: f64) {
        for (component, holds) in self.molecule.components.iter_mut().zip(&mut self.holds) {
            component.offset_kms += kms;
            if let Hold::Within(range) = &mut holds[4] {
                *range = range.map(|end| end + kms);
            }
        }
    }

    /// Makes the first member's ratio 1.
    pub fn normalise(&mut self) {
        let scale = self.molecule.members.first().map_or(1.0, |first| first.ratio);
        let rescale = |hold: &mut Hold, factor: f64| {
            if let Hold::Within(range) = hold {
                *range = range.map(|end| end * factor);
            }
        };
        for (member, hold) in self.molecule.members.iter_mut().zip(&mut self.ratio_holds) {
            member.ratio /= scale;
            rescale(hold, 1.0 / scale);
        }
        for (component, holds) in self.molecule.components.iter_mut().zip(&mut self.holds) {
            component.column_cm2 *= scale;
            rescale(&mut holds[2], scale);
        }
    }
}

/// The draft, and the place in it, of an entry's nth component in emission or in the foreground.
pub fn find(drafts: &[Draft], entry: usize, foreground: bool, nth: usize) -> Option<(usize, usize)> {
    let holders = drafts.iter().enumerate().filter(|(_, draft)| draft.has(entry));
    let mut places = holders.flat_map(|(at, draft)| {
        let components = draft.molecule.components.iter().enumerate();
        components.filter(|(_, component)| component.foreground == foreground).map(move |(place, _)| (at, place))
    });
    places.nth(nth)
}

/// The component that a parameter takes its value from: its own, unless it is tied. None if ties run in a circle.
pub fn source(drafts: &[Draft], mut at: (usize, usize), parameter: usize) -> Option<(usize, usize)> {
    let foreground = drafts[at.0].molecule.components[at.1].foreground;
    let mut seen = Vec::new();
    while let Hold::Tied { entry, component } = drafts[at.0].holds[at.1][parameter] {
        let Some(next) = find(drafts, entry, foreground, component) else { break };
        seen.push(at);
        at = Some(next).filter(|next| !seen.contains(next))?;
    }
    Some(at)
}

/// Ties what the states of one formula share in the paper's method, where each state is a molecule of its own.
pub fn tie_states(drafts: &mut [Draft], entries: &[Entry], shared: Shared) {
    let leads: Vec<usize> = drafts.iter().map(|draft| draft.molecule.members[0].entry).collect();
    for (draft, &own) in drafts.iter_mut().zip(&leads) {
        let first = leads.iter().find(|&&other| entries[other].formula() == entries[own].formula());
        let Some(&entry) = first.filter(|first| **first != own && entries[own].is_molecule()) else { continue };
        for (component, holds) in draft.holds.iter_mut().enumerate() {
            *holds =
                shared.each().map(|is_shared| if is_shared { Hold::Tied { entry, component } } else { Hold::Free });
        }
    }
}
