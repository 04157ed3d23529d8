//! The files of `compare`.

use super::figure::{self, Format};
use super::latex;
use super::sheets::{self, Cell, Sheet};
use crate::compare::Comparison;
use crate::store;
use anyhow::Result;
use askama::Template;
use std::path::Path;

pub const FILE: &str = "comparison.html";
/// The sources that fit across a printed table. More go into further tables.
const SOURCES_ACROSS: usize = 5;

#[derive(Template)]
#[template(path = "comparison.html")]
struct Page<'a> {
    /// Each source's name, and the address of its report.
    sources: Vec<(&'a str, String)>,
    images: Vec<String>,
    sheets: [Sheet; 2],
}

/// Each file's name and content. `reports` has each source's folder, as seen from that of these files, or is empty.
pub fn comparison_files(
    comparison: &Comparison,
    reports: &[impl AsRef<Path>],
    format: Format,
) -> Result<Vec<(String, Vec<u8>)>> {
    let (count, pages) = (comparison.sources.len(), figure::abundances(comparison)?);
    let link = |at: usize| {
        let path = reports.get(at).map(|dir| dir.as_ref().join(super::FILE)).unwrap_or_default();
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/.-_".contains(byte);
        let bytes = path.as_os_str().as_encoded_bytes().iter();
        bytes.map(|byte| if is_plain(byte) { char::from(*byte).into() } else { format!("%{byte:02X}") }).collect()
    };
    let page = Page {
        sources: comparison.sources.iter().enumerate().map(|(at, source)| (source.name.as_str(), link(at))).collect(),
        images: pages.iter().map(|svg| figure::data_address(svg)).collect(),
        sheets: sheets::comparison(comparison, 0..count),
    };
    let parts = (0..count)
        .step_by(SOURCES_ACROSS)
        .map(|first| sheets::comparison(comparison, first..count.min(first + SOURCES_ACROSS)));
    let (abundances, columns): (Vec<Sheet>, Vec<Sheet>) =
        parts.map(|[abundances, columns]| (abundances, columns)).unzip();
    let mut files = vec![
        (FILE.into(), page.render()?.into()),
        ("comparison.csv".into(), comparison.table().csv()?),
        ("abundances.tex".into(), latex::file(&abundances).into()),
        ("columns.tex".into(), latex::file(&columns).into()),
    ];
    if !pages.is_empty() {
        files.extend(format.files("abundances", pages)?);
    }
    Ok(files)
}

/// Writes [`comparison_files`] into a folder, replacing any that are there.
pub fn write_comparison(
    dir: &Path,
    comparison: &Comparison,
    reports: &[impl AsRef<Path>],
    format: Format,
) -> Result<()> {
    comparison_files(comparison, reports, format)?
        .iter()
        .try_for_each(|(name, bytes)| store::write_bytes(&dir.join(name), bytes))
}

fn text(cell: &Cell) -> String {
    match cell {
        Cell::Plain(text) => text.clone(),
        Cell::Measure(measure) => measure.plain(),
        Cell::Flags(marks) => marks.iter().map(|mark| mark.letter).collect(),
    }
}
