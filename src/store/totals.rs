//! totals.csv, and the same table in results.h5.

use super::columns::Table;
use super::group::Saved;
use super::tables::ENDS;
use crate::identify::findings::{Findings, Measured, Total};
use anyhow::Result;
use hdf5::Group;
use std::mem::take;

pub(super) const GROUP: &str = "totals";

pub(super) fn table<'a>(findings: &'a Findings) -> Table<'a> {
    let totals = || findings.totals.iter();
    let name = |entry: Option<usize>| entry.map_or("", |entry| findings.entries[entry].name.as_str());
    let measured = |table: Table<'a>, stem: &str, unit: &str, of: fn(&Total) -> Option<Measured>| {
        let table = table.numbers(&format!("{stem}{unit}"), totals().map(|total| Some(of(total)?.value)));
        ENDS.iter().enumerate().fold(table, |table, (side, end)| {
            table.numbers(&format!("{stem}_{end}{unit}"), totals().map(|total| Some(of(total)?.interval?[side])))
        })
    };
    let mut table = Table::default().text("species", totals().map(|total| name(Some(total.entry))));
    table = measured(table, "beam_column", "_cm2", |total| total.beam_column_cm2);
    table = table.numbers("least_beam_column_cm2", totals().map(|total| total.least_beam_column_cm2));
    table = measured(table, "t_ex", "_k", |total| total.t_ex_k);
    table = measured(table, "n_h2", "_cm3", |total| total.n_h2_cm3);
    table = table.text("relative_to", totals().map(|total| &total.relative_to));
    table = measured(table, "abundance", "", |total| total.abundance);
    table = table.text("parent", totals().map(|total| name(total.parent)));
    table = measured(table, "ratio", "", |total| total.ratio);
    table = table.text("isotopes", totals().map(|total| &total.isotopes));
    table = measured(table, "isotope_ratio", "", |total| total.isotope_ratio);
    table = measured(table, "t_vib", "_k", |total| total.t_vib_k);
    table = table
        .text("rare", totals().map(|total| name(total.rare)))
        .numbers("assumed_ratio", totals().map(|total| total.assumed_ratio));
    measured(table, "from_rare", "_cm2", |total| total.from_rare_cm2)
        .numbers("vibrational_factor", totals().map(|total| total.vibrational_factor))
        .numbers("most_opacity", totals().map(|total| total.most_opacity))
        .text("reason", totals().map(|total| &total.reason))
        .links("entry", totals().map(|total| total.entry))
        .links("parent_entry", totals().map(|total| total.parent))
        .links("rare_entry", totals().map(|total| total.rare))
}

/// None for a file of release 0.1.0, which has no totals.
pub(super) fn load(file: &Group, entries: usize) -> Result<Vec<Total>> {
    if !file.link_exists(GROUP) {
        return Ok(Vec::new());
    }
    let table = Saved::open(file, GROUP, "entry")?;
    let measured = |stem: &str, unit: &str| -> Result<Vec<Option<Measured>>> {
        let values = table.optional(&format!("{stem}{unit}"))?.into_iter();
        let intervals = super::load::intervals(&table, stem, unit)?;
        Ok(values.zip(intervals).map(|(value, interval)| Some(Measured { value: value?, interval })).collect())
    };
    let (column, t_ex, t_vib) = (measured("beam_column", "_cm2")?, measured("t_ex", "_k")?, measured("t_vib", "_k")?);
    let (n_h2, abundance, ratio) = (measured("n_h2", "_cm3")?, measured("abundance", "")?, measured("ratio", "")?);
    let (isotope_ratio, from_rare) = (measured("isotope_ratio", "")?, measured("from_rare", "_cm2")?);
    let (least, assumed) = (table.optional("least_beam_column_cm2")?, table.optional("assumed_ratio")?);
    let (factor, opacity) = (table.optional("vibrational_factor")?, table.optional("most_opacity")?);
    let (parent, rare) = (table.optional_links("parent_entry", entries)?, table.optional_links("rare_entry", entries)?);
    let (mut relative_to, mut isotopes) = (table.text("relative_to")?, table.text("isotopes")?);
    let mut reason = table.text("reason")?;
    let total = |(row, entry): (usize, usize)| Total {
        entry,
        beam_column_cm2: column[row],
        least_beam_column_cm2: least[row],
        t_ex_k: t_ex[row],
        n_h2_cm3: n_h2[row],
        abundance: abundance[row],
        relative_to: take(&mut relative_to[row]),
        parent: parent[row],
        ratio: ratio[row],
        isotopes: take(&mut isotopes[row]),
        isotope_ratio: isotope_ratio[row],
        t_vib_k: t_vib[row],
        rare: rare[row],
        assumed_ratio: assumed[row],
        from_rare_cm2: from_rare[row],
        vibrational_factor: factor[row],
        most_opacity: opacity[row],
        reason: take(&mut reason[row]),
    };
    Ok(table.links("entry", entries)?.into_iter().enumerate().map(total).collect())
}
