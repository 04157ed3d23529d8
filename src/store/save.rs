//! Writes results.h5, in the layout of docs/results.md.

use super::columns::Table;
use super::group::{put_attribute, put_text_attribute};
use super::tables::{PARAMETERS, layer_name};
use super::{FORMAT, FORMAT_VERSION, Results, constraints};
use crate::catalog::Line;
use crate::cores;
use crate::identify::findings::Findings;
use crate::survey::Beam;
use anyhow::Result;

/// A table's path in the file, and what makes it.
type Part = (&'static str, fn(&Results) -> Table<'_>);

pub(super) const SHORT: [Part; 13] = [
    ("assumptions", |run| Table::default().text("text", run.findings.assumptions.iter())),
    ("bounds", bounds),
    ("input/windows", input_windows),
    ("input/notes", |run| Table::default().text("text", run.survey.notes.iter())),
    ("windows", windows),
    ("spectrum", spectrum),
    ("catalog/entries", entries),
    ("catalog/partition", partition),
    (super::rates::GROUP, |run| super::rates::table(&run.findings.entries)),
    ("model/members", members),
    ("model/components", components),
    ("blends", blends),
    (super::totals::GROUP, |run| super::totals::table(&run.findings)),
];

/// Columns with a row for each input channel or catalogued line, which are worth a core each.
const LONG: [Part; 9] = [
    ("catalog/lines", |run| Table::default().labels("quantum_numbers", lines(run).map(|(_, line)| &*line.label))),
    ("catalog/lines", |run| Table::default().links("entry", lines(run).map(|(entry, _)| entry))),
    ("catalog/lines", |run| Table::default().numbers("rest_mhz", lines(run).map(|(_, line)| line.rest_mhz))),
    ("catalog/lines", |run| {
        Table::default().numbers("uncertainty_mhz", lines(run).map(|(_, line)| line.uncertainty_mhz))
    }),
    ("catalog/lines", |run| Table::default().numbers("einstein_a_hz", lines(run).map(|(_, line)| line.einstein_a))),
    ("catalog/lines", |run| Table::default().numbers("e_low_k", lines(run).map(|(_, line)| line.e_low_k))),
    ("catalog/lines", |run| Table::default().numbers("g_up", lines(run).map(|(_, line)| line.g_up))),
    ("input/spectrum", input_frequencies),
    ("input/spectrum", input_brightness),
];

pub(super) fn save(file: &hdf5::File, results: &Results, lines: &Table, species: &Table) -> Result<()> {
    // HDF5 serves one thread at a time, so the long columns are gathered while it writes the rest.
    let save_short = || {
        attributes(file, results)?;
        SHORT.iter().try_for_each(|(path, table)| table(results).save(file, path))?;
        lines.save(file, "lines")?;
        species.save(file, "species")
    };
    let (saved, long) = cores::join(save_short, || cores::map(LONG, |(path, table)| (path, table(results))));
    saved?;
    long.into_iter().try_for_each(|(path, table)| table.save(file, path))
}

fn attributes(file: &hdf5::File, results: &Results) -> Result<()> {
    let findings = &results.findings;
    put_text_attribute(file, "format", FORMAT)?;
    put_attribute(file, "format_version", FORMAT_VERSION)?;
    put_text_attribute(file, "program_version", env!("CARGO_PKG_VERSION"))?;
    put_text_attribute(file, "catalog_identity", &results.catalog_identity)?;
    put_attribute(file, "seed", results.settings.seed)?;
    put_text_attribute(file, "settings", &super::settings_json(&results.settings)?)?;
    put_text_attribute(file, constraints::ATTRIBUTE, &constraints::json(&results.specs)?)?;
    put_attribute(file, "v_lsr_kms", findings.v_lsr_kms)?;
    crate::survey::hdf5::put_frame(file, results.survey.frame)?;
    put_attribute(file, "fwhm_kms", findings.fwhm_kms)?;
    put_attribute(file, "false_discovery_rate", findings.false_discovery_rate.unwrap_or(f64::NAN))
}

/// Every owner's items, each with its owner's row.
fn owned<'a, O, T: 'a>(owners: &'a [O], items: fn(&O) -> &Vec<T>) -> impl Iterator<Item = (usize, &'a T)> + Clone {
    owners.iter().enumerate().flat_map(move |(row, owner)| items(owner).iter().map(move |item| (row, item)))
}

fn with_beams(table: Table, beams: impl Iterator<Item = Beam>) -> Table {
    let cells: Vec<[f64; 3]> = beams
        .map(|beam| match beam {
            Beam::Dish { diameter_m } => [diameter_m, f64::NAN, f64::NAN],
            Beam::Gaussian { major_arcsec, minor_arcsec } => [f64::NAN, major_arcsec, minor_arcsec],
        })
        .collect();
    table
        .numbers("dish_m", cells.iter().map(|beam| beam[0]))
        .numbers("beam_major_arcsec", cells.iter().map(|beam| beam[1]))
        .numbers("beam_minor_arcsec", cells.iter().map(|beam| beam[2]))
}

fn bounds(results: &Results) -> Table<'_> {
    PARAMETERS.iter().zip(results.findings.bounds).fold(Table::default(), |table, ((stem, unit), ends)| {
        table.numbers(&format!("{stem}_{unit}"), ends.into_iter())
    })
}

fn input_windows(results: &Results) -> Table<'_> {
    let windows = || results.survey.windows.iter();
    let table = Table::default()
        .text("name", windows().map(|window| &window.name))
        .counts("channels", windows().map(|window| window.temp_k.len()))
        .numbers("first_mhz", windows().map(|window| window.first_mhz))
        .numbers("step_mhz", windows().map(|window| window.step_mhz))
        .numbers("continuum_k", windows().map(|window| window.continuum_k))
        .numbers("stated_noise_k", windows().map(|window| window.noise_k));
    with_beams(table, windows().map(|window| window.beam))
}

fn input_frequencies(results: &Results) -> Table<'_> {
    let windows = results.survey.windows.iter();
    let freq_mhz = windows.flat_map(|window| (0..window.temp_k.len()).map(|at| window.freq_mhz(at as f64)));
    Table::default().numbers("freq_mhz", freq_mhz)
}

fn input_brightness(results: &Results) -> Table<'_> {
    let windows: Vec<&[f32]> = results.survey.windows.iter().map(|window| window.temp_k.as_slice()).collect();
    Table::default().samples("temp_k", windows.concat())
}

fn windows(results: &Results) -> Table<'_> {
    let segments = || results.findings.band.segments.iter();
    let table = Table::default()
        .text("name", segments().map(|segment| &segment.name))
        .counts("start", segments().map(|segment| segment.start))
        .counts("channels", segments().map(|segment| segment.len))
        .counts("bin", segments().map(|segment| segment.bin))
        .numbers("first_mhz", segments().map(|segment| segment.first_mhz))
        .numbers("step_mhz", segments().map(|segment| segment.step_mhz))
        .numbers("continuum_k", segments().map(|segment| segment.continuum_k))
        .numbers("stated_noise_k", segments().map(|segment| segment.stated_noise_k));
    with_beams(table, segments().map(|segment| segment.beam))
}

fn spectrum(results: &Results) -> Table<'_> {
    let Findings { band, baseline_k, model_k, .. } = &results.findings;
    let mut freq_mhz = vec![f64::NAN; band.channels()];
    for segment in &band.segments {
        segment.channels().for_each(|at| freq_mhz[at] = segment.freq_mhz(at as f64));
    }
    Table::default()
        .numbers("freq_mhz", freq_mhz.into_iter())
        .samples("data_k", &band.data_k)
        .samples("noise_k", &band.noise_k)
        .samples("baseline_k", baseline_k)
        .samples("model_k", model_k)
}

fn entries(results: &Results) -> Table<'_> {
    let entries = || results.findings.entries.iter();
    Table::default()
        .text("name", entries().map(|entry| &entry.name))
        .text("origin", entries().map(|entry| &entry.origin))
}

fn lines(results: &Results) -> impl Iterator<Item = (usize, &Line)> + Clone {
    owned(&results.findings.entries, |entry| &entry.lines)
}

fn partition(results: &Results) -> Table<'_> {
    let entries = &results.findings.entries;
    let temperatures = || owned(entries, |entry| &entry.partition.ln_temp_k);
    Table::default()
        .links("entry", temperatures().map(|(entry, _)| entry))
        .numbers("ln_temp", temperatures().map(|(_, &ln_temp)| ln_temp))
        .numbers("ln_q", owned(entries, |entry| &entry.partition.ln_q).map(|(_, &ln_q)| ln_q))
}

fn members(results: &Results) -> Table<'_> {
    let members = || owned(&results.findings.molecules, |molecule| &molecule.members);
    Table::default()
        .links("molecule", members().map(|(molecule, _)| molecule))
        .links("entry", members().map(|(_, member)| member.entry))
        .numbers("ratio", members().map(|(_, member)| member.ratio))
}

fn components(results: &Results) -> Table<'_> {
    let components = || owned(&results.findings.molecules, |molecule| &molecule.components);
    let mut table = Table::default()
        .links("molecule", components().map(|(molecule, _)| molecule))
        .text("layer", components().map(|(_, component)| layer_name(component.foreground)));
    for (at, (stem, unit)) in PARAMETERS.iter().enumerate() {
        table = table.numbers(&format!("{stem}_{unit}"), components().map(|(_, component)| component.values()[at]));
    }
    super::details::add(table, "", components().map(|(_, component)| Some(*component)))
}

fn blends(results: &Results) -> Table<'_> {
    let others = || owned(&results.findings.lines, |feature| &feature.others);
    Table::default()
        .links("line", others().map(|(line, _)| line))
        .links("entry", others().map(|(_, other)| other.0))
        .numbers("share", others().map(|(_, other)| other.1))
}
