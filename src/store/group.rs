//! Tables and attributes in HDF5. A table is a group with one dataset for each column.

use super::columns::{Cells, Label, Table, unit_of};
use crate::survey::hdf5::unicode;
pub use crate::survey::hdf5::{put_attribute, put_text_attribute};
use anyhow::{Context, Result, ensure};
use hdf5::types::VarLenUnicode;
use hdf5::{Group, H5Type, Location};

/// A column longer than this is taken for damage, before any memory is claimed for it.
const MOST_ROWS: usize = 500_000_000;

pub fn attribute<T: H5Type>(place: &Location, name: &str) -> Result<T> {
    place.attr(name).and_then(|attr| attr.read_scalar()).with_context(|| format!("cannot read the attribute {name}"))
}

pub fn text_attribute(place: &Location, name: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(attribute::<VarLenUnicode>(place, name)?.as_bytes()).into())
}

/// A dataset, with the unit that its name ends in as an attribute.
fn put_column<T: H5Type>(group: &Group, name: &str, cells: &[T]) -> Result<()> {
    let dataset = group.new_dataset_builder().obj_track_times(false).with_data(cells).create(name)?;
    unit_of(name).map_or(Ok(()), |unit| put_text_attribute(&dataset, "unit", unit))
}

impl Table<'_> {
    /// Adds its columns to the group at a path, which is made if it is not there.
    pub(super) fn save(&self, parent: &Group, path: &str) -> Result<()> {
        let group = if parent.link_exists(path) { parent.group(path) } else { parent.create_group(path) }?;
        for column in &self.columns {
            let name = &column.name;
            match &column.cells {
                Cells::Text(cells) => put_column(&group, name, &cells.iter().map(|c| unicode(c)).collect::<Vec<_>>()),
                Cells::Labels(cells) => put_column(&group, name, cells),
                Cells::Numbers(cells) => put_column(&group, name, cells),
                Cells::Samples(cells) => put_column(&group, name, cells),
                Cells::Counts(cells) => put_column(&group, name, cells),
                Cells::Links(cells) => put_column(&group, name, cells),
            }?;
        }
        Ok(())
    }
}

/// A table being read. Every column that it gives has `rows` cells.
pub struct Saved {
    group: Group,
    pub rows: usize,
}

impl Saved {
    /// `key` is any one of its columns.
    pub fn open(parent: &Group, name: &str, key: &str) -> Result<Self> {
        let group = parent.group(name).with_context(|| format!("cannot read /{name}"))?;
        let rows = group.dataset(key).with_context(|| format!("cannot read /{name}/{key}"))?.size();
        ensure!(rows <= MOST_ROWS, "/{name} has {rows} rows, and the limit is {MOST_ROWS}");
        Ok(Self { group, rows })
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.group.name())
    }

    pub fn column<T: H5Type>(&self, name: &str) -> Result<Vec<T>> {
        let cannot = || format!("cannot read {}", self.path(name));
        let dataset = self.group.dataset(name).with_context(cannot)?;
        ensure!(dataset.size() == self.rows, "{} has {} rows, not {}", self.path(name), dataset.size(), self.rows);
        dataset.read_raw().with_context(cannot)
    }

    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.column(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.group.link_exists(name)
    }

    /// A column that files of earlier releases lack.
    pub fn numbers_or(&self, name: &str, absent: f64) -> Result<Vec<f64>> {
        if self.has(name) { self.numbers(name) } else { Ok(vec![absent; self.rows]) }
    }

    pub fn optional(&self, name: &str) -> Result<Vec<Option<f64>>> {
        Ok(self.numbers(name)?.into_iter().map(|value| (!value.is_nan()).then_some(value)).collect())
    }

    pub fn counts(&self, name: &str) -> Result<Vec<usize>> {
        self.column(name)
    }

    pub fn text(&self, name: &str) -> Result<Vec<String>> {
        fn strings(cells: Vec<impl AsRef<[u8]>>) -> Vec<String> {
            cells.iter().map(|cell| String::from_utf8_lossy(cell.as_ref()).into()).collect()
        }
        let is_fixed = self.group.dataset(name).and_then(|cells| cells.dtype()).is_ok_and(|kind| kind.is::<Label>());
        if is_fixed { self.column::<Label>(name).map(strings) } else { self.column::<VarLenUnicode>(name).map(strings) }
    }

    /// Rows of a table that has `rows` of them, where there is one.
    pub fn optional_links(&self, name: &str, rows: usize) -> Result<Vec<Option<usize>>> {
        let links: Vec<_> = self.column::<i64>(name)?.into_iter().map(|row| usize::try_from(row).ok()).collect();
        ensure!(links.iter().flatten().all(|&row| row < rows), "{} points past the last row", self.path(name));
        Ok(links)
    }

    pub fn links(&self, name: &str, rows: usize) -> Result<Vec<usize>> {
        let links: Option<_> = self.optional_links(name, rows)?.into_iter().collect();
        links.with_context(|| format!("{} has a negative row", self.path(name)))
    }

    /// Hands each row to the row of another table that the column `name` links it to.
    pub fn grouped<T>(&self, name: &str, owners: usize, items: impl Iterator<Item = T>) -> Result<Vec<Vec<T>>> {
        let mut groups: Vec<Vec<T>> = (0..owners).map(|_| Vec::new()).collect();
        for (owner, item) in self.links(name, owners)?.into_iter().zip(items) {
            groups[owner].push(item);
        }
        Ok(groups)
    }
}
