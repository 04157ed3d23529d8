//! What was fixed, bounded or tied in the model that a run starts from. The search ignores it, and the last fit keeps it.

use crate::source::Molecule;
use crate::source::spec::{Constraint, MoleculeSpec};

/// Whether two molecules are the same entry's emission, or the same entry's clouds.
fn is_same_gas(ours: &Molecule, theirs: &Molecule) -> bool {
    let absorbs = |molecule: &Molecule| molecule.components.iter().all(|gas| gas.foreground);
    absorbs(ours) == absorbs(theirs) && theirs.members.iter().any(|member| member.entry == ours.members[0].entry)
}

/// The known molecules that have a constraint, or that another is tied to.
fn constrained(known: &[MoleculeSpec]) -> impl Iterator<Item = &MoleculeSpec> {
    let ties = || known.iter().flat_map(|spec| spec.constraints.as_flattened());
    known.iter().filter(move |spec| {
        let mut own = spec.constraints.as_flattened().iter().chain(&spec.ratio_constraints);
        own.any(|constraint| *constraint != Constraint::Free)
            || !spec.sharing.is_empty()
            || ties().any(|tie| matches!(tie, Constraint::Tied { entry, .. } if spec.has(*entry)))
    })
}

/// Gives those molecules back the numbers that they started with, puts them last, and counts them. Entries that the
/// search added to them stay.
pub fn restore(known: &[MoleculeSpec], molecules: &mut Vec<Molecule>) -> usize {
    for MoleculeSpec { molecule: own, .. } in constrained(known) {
        let mut restored = own.clone();
        if let Some(at) = molecules.iter().position(|found| is_same_gas(own, found)) {
            let found = molecules.remove(at).members;
            let lead = found.iter().find(|member| member.entry == own.members[0].entry).map_or(1.0, |lead| lead.ratio);
            for mut member in found.into_iter().filter(|found| own.members.iter().all(|old| old.entry != found.entry)) {
                member.ratio *= own.members[0].ratio / lead;
                restored.members.push(member);
            }
        }
        molecules.push(restored);
    }
    constrained(known).count()
}

/// Molecules that have been restored, with their constraints.
pub fn specs(known: &[MoleculeSpec], molecules: &[Molecule]) -> Vec<MoleculeSpec> {
    let mut specs: Vec<MoleculeSpec> = molecules.iter().cloned().map(MoleculeSpec::from).collect();
    let mut waiting: Vec<&MoleculeSpec> = constrained(known).collect();
    for spec in specs.iter_mut().rev() {
        if let Some(own) = waiting.pop_if(|own| is_same_gas(&own.molecule, &spec.molecule)) {
            let mut ratio_constraints = own.ratio_constraints.clone();
            ratio_constraints.resize(spec.molecule.members.len(), Constraint::Free);
            *spec = MoleculeSpec { molecule: spec.molecule.clone(), ratio_constraints, ..own.clone() };
        }
    }
    specs
}
