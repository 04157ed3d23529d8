//! Which entry of a model another is measured against.

use crate::catalog::{Entry, kinship};
use crate::cores;
use crate::settings::Settings;

/// The entries of a model that others are measured against.
pub struct Parents<'a> {
    settings: &'a Settings,
    entries: &'a [Entry],
    /// The ground states, each with its family if it is the main isotopologue.
    grounds: Vec<(usize, Option<String>)>,
}

impl<'a> Parents<'a> {
    pub fn new(settings: &'a Settings, entries: &'a [Entry], modelled: &[usize]) -> Self {
        let grounds = modelled.iter().filter(|&&at| entries[at].is_molecule() && entries[at].is_ground_state());
        let family = |at: usize| {
            Some(kinship(entries[at].formula())).filter(|kin| kin.substitutions.is_empty()).map(|kin| kin.family)
        };
        Self { settings, entries, grounds: cores::map(grounds, |&at| (at, family(at))) }
    }

    /// An excited state's own ground state, or else that of the main isotopologue.
    pub fn of(&self, entry: usize) -> Option<usize> {
        let formula = self.entries[entry].formula();
        let ground_of = |formula: &str| self.grounds.iter().find(|(at, _)| self.entries[*at].formula() == formula);
        let (kin, is_ground) = (kinship(formula), self.entries[entry].is_ground_state());
        let main = || match self.settings.kinship.get(formula) {
            Some(stated) => ground_of(&stated.parent),
            None if is_ground && kin.substitutions.is_empty() => None,
            None => self.grounds.iter().find(|(_, family)| family.as_ref() == Some(&kin.family)),
        };
        ground_of(formula).filter(|_| !is_ground).or_else(main).map(|ground| ground.0).filter(|parent| *parent != entry)
    }
}
