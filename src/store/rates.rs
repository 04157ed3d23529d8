//! The files of collision rates that a model uses, kept whole in results.h5 so that it can be drawn without them.

use super::columns::Table;
use super::group::Saved;
use crate::catalog::Entry;
use crate::collisions::Rates;
use anyhow::{Context, Result};
use std::path::Path;
use std::sync::Arc;

pub(super) const GROUP: &str = "catalog/rates";

pub(super) fn table(entries: &[Entry]) -> Table<'_> {
    let all = || entries.iter().enumerate().flat_map(|(at, entry)| entry.rates.iter().map(move |rates| (at, rates)));
    Table::default()
        .links("entry", all().map(|(at, _)| at))
        .text("path", all().map(|(_, rates)| rates.path.to_string_lossy()))
        .text("text", all().map(|(_, rates)| &rates.text))
}

/// A file of release 0.1.0 has none.
pub(super) fn load(file: &hdf5::Group, entries: &mut [Entry]) -> Result<()> {
    if !file.link_exists(GROUP) {
        return Ok(());
    }
    let table = Saved::open(file, GROUP, "entry")?;
    let files = table.text("path")?.into_iter().zip(table.text("text")?);
    for (at, (path, text)) in table.links("entry", entries.len())?.into_iter().zip(files) {
        let rates = Rates::parse(Path::new(&path), text).with_context(|| format!("cannot read the rates of {path}"))?;
        entries[at].rates.push(Arc::new(rates));
    }
    Ok(())
}
