//! The columns for what only some components have: a profile, a density, a zone, dust, an envelope or a continuum.
//!
//! A table has those that at least one of its components needs.

use super::columns::Table;
use super::group::Saved;
use super::tables::ENDS;
use crate::identify::findings::Estimate;
use crate::source::{Choice, Component, Description, Parameter};
use anyhow::{Context, Result};

pub(super) fn add<'a>(
    mut table: Table<'a>,
    prefix: &str,
    components: impl Iterator<Item = Option<Component>>,
) -> Table<'a> {
    let components: Vec<Option<Component>> = components.map(|gas| gas.filter(|gas| !gas.is_plain())).collect();
    for choice in Choice::ALL {
        let cells: Vec<Option<String>> = components.iter().map(|gas| gas.as_ref()?.chosen(choice)).collect();
        if cells.iter().any(Option::is_some) {
            table = table.text(&format!("{prefix}{}", choice.name()), cells.into_iter().map(Option::unwrap_or_default));
        }
    }
    for parameter in Parameter::extras() {
        let cells = components.iter().map(|gas| gas.as_ref()?.get(parameter));
        if cells.clone().any(|cell| cell.is_some()) {
            table = table.numbers(&format!("{prefix}{}", parameter.name()), cells);
        }
    }
    table
}

/// The intervals of the extra parameters that were fitted in at least one component.
pub(super) fn add_intervals<'a, 'e>(
    mut table: Table<'a>,
    estimates: impl Iterator<Item = Option<&'e Estimate>> + Clone,
) -> Table<'a> {
    for parameter in Parameter::extras() {
        let intervals: Vec<_> = estimates.clone().map(|own| own?.extra_intervals.get(&parameter).copied()).collect();
        let Description { stem, unit, .. } = parameter.describe();
        for (side, end) in ENDS.iter().enumerate().filter(|_| intervals.iter().any(Option::is_some)) {
            table = table.numbers(&format!("{stem}_{end}{unit}"), intervals.iter().map(|&ends| Some(ends?[side])));
        }
    }
    table
}

/// Gives each row's estimate those intervals.
pub(super) fn read_intervals(table: &Saved, estimates: &mut [Option<Estimate>]) -> Result<()> {
    for parameter in Parameter::extras() {
        let Description { stem, unit, .. } = parameter.describe();
        if table.has(&format!("{stem}_{}{unit}", ENDS[0])) {
            for (estimate, ends) in estimates.iter_mut().zip(super::load::intervals(table, stem, unit)?) {
                estimate.iter_mut().for_each(|own| own.extra_intervals.extend(ends.map(|ends| (parameter, ends))));
            }
        }
    }
    Ok(())
}

/// Gives each row's component what those columns hold.
pub(super) fn read(table: &Saved, prefix: &str, components: &mut [Option<Component>]) -> Result<()> {
    for choice in Choice::ALL {
        let name = format!("{prefix}{}", choice.name());
        let cells = if table.has(&name) { table.text(&name)? } else { Vec::new() };
        for (gas, text) in components.iter_mut().zip(cells).filter(|(_, text)| !text.is_empty()) {
            gas.iter_mut()
                .try_for_each(|gas| gas.choose(choice, &text))
                .with_context(|| format!("cannot read {name}"))?;
        }
    }
    for parameter in Parameter::extras() {
        let cells = table.numbers_or(&format!("{prefix}{}", parameter.name()), f64::NAN)?;
        for (gas, value) in components.iter_mut().zip(cells).filter(|(_, value)| !value.is_nan()) {
            let Some(gas) = gas else { continue };
            gas.provide(parameter);
            gas.set(parameter, value);
        }
    }
    Ok(())
}
