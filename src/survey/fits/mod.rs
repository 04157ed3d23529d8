//! FITS, through cfitsio.

mod axis;
mod file;
mod frame;
mod header;
mod image;
mod rows;
mod stokes;
mod table;
mod telescope;
mod wcs;

pub use file::Fits;
pub use header::Header;
pub(super) use image::arcsec_per_unit;
pub use image::{Image, PIECE, pieces};
pub(super) use rows::Rows;

use super::select::listed;
use super::sky::Plane;
use super::trace::{Trace, ensure_channels};
use crate::settings::Spectrum;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use table::{Columns, Table, row_count};

/// How the names start of extensions that go with a spectrum, and are not one.
const ANCILLARY: [&str; 16] = [
    "BEAMS", "ERR", "UNC", "VAR", "IVAR", "STAT", "SIG", "RMS", "NOISE", "WEIGHT", "WHT", "MASK", "FLAG", "DQ",
    "MODEL", "RESID",
];

/// The spectra in all of a file's images and tables.
pub(super) fn read(path: &Path, options: &Spectrum) -> Result<Vec<Trace>> {
    let mut file = Fits::open(path)?;
    let (primary, mut rows) = (file.header()?, Rows::new(options)?);
    let (mut traces, mut unread, mut rows_before, mut channels) = (Vec::<Trace>::new(), Vec::new(), 0, 0);
    let mut has_flat_image = false;
    for hdu in 0.. {
        let is_image = match file.select(hdu) {
            // Rubbish after the last unit does not spoil an image.
            Err(fault) if !traces.is_empty() && Fits::is_no_header(&fault) => break,
            other => other?,
        };
        let Some(is_image) = is_image else { break };
        let mut header = file.header()?;
        let name = header.text("EXTNAME").unwrap_or_default().to_uppercase();
        header.inherit(&primary);
        let (part, names) = (format!("ext{hdu}"), [format!("ext{hdu}"), name.clone()]);
        let is_asked_for = options.select.iter().any(|given| names.iter().any(|name| given.eq_ignore_ascii_case(name)));
        let is_ancillary = hdu > 0 && !is_asked_for && ANCILLARY.iter().any(|start| name.starts_with(start));
        let (mut found, mut is_known) = (None, true);
        if is_ancillary {
            is_known = name == "BEAMS";
        } else if is_image {
            let shape = file.shape()?;
            if image::has_spectra(&header, &shape) {
                found =
                    rows.selector.takes(&names).then(|| of_image(Image::at(Fits::open(path)?, hdu, header)?, options));
            } else if shape.iter().product::<usize>() > 1 {
                (is_known, has_flat_image) = (false, true);
            }
        } else if let Some(table) = Table::of(&header) {
            for row in 0..row_count(&header) {
                let number = rows_before + row + 1;
                table.add_row(&mut file, row, number, &names, &mut rows).with_context(|| format!("row {number}"))?;
            }
            rows_before += row_count(&header);
        } else if let Some(columns) = Columns::of(&header, options) {
            found = rows.selector.takes(&names).then(|| columns.read(&mut file, &header, options));
        } else {
            is_known = false;
        }
        unread.extend((!is_known).then(|| format!("{part} {name}").trim().to_owned()));
        if let Some(trace) = found {
            let trace = if hdu > 0 { trace.context(part.clone())? } else { trace? };
            channels += trace.axis.len();
            ensure_channels(channels)?;
            traces.push(Trace { part: Some(part), ..trace });
        }
    }
    traces.extend(rows.finish(rows_before)?);
    ensure!(!traces.is_empty() || !has_flat_image, image::NO_SPECTRAL_AXIS);
    let first = traces.first_mut();
    let first = first.context("it holds no image, no SDFITS table and no table with a frequency or velocity column")?;
    first.stated.notes.extend((!unread.is_empty()).then(|| format!("no spectrum was read from {}", listed(&unread))));
    Ok(traces)
}

fn of_image(mut image: Image, options: &Spectrum) -> Result<Trace> {
    let (axis, mut stated) = image.describe(options)?;
    // A cube can take minutes to search, so its settings are checked first.
    let conversion = super::convert::Conversion::new(&axis, &stated, options, &mut Vec::new())?;
    let pixel = match options.pixel {
        Some(pixel) => pixel,
        None if image.size() == [1, 1] => [0, 0],
        None => {
            let [x, y] = image.brightest()?;
            stated
                .notes
                .push(format!("pixel = [{x}, {y}] was used, which has the strongest lines (`map` fits them all)"));
            [x, y]
        }
    };
    let values = image.mean_spectrum(pixel, options.radius_arcsec.unwrap_or(0.0))?;
    ensure!(values.iter().any(|value| value.is_finite()), "every channel is blank at pixel {pixel:?}");
    stated.radius_arcsec = options.radius_arcsec;
    if let Some(path) = &options.continuum_file {
        let middle_mhz = conversion.freq_mhz[axis.len() / 2];
        let mut plane = Plane::continuum(path, &image, &conversion, middle_mhz)?;
        stated.continuum_k = Some(plane.mean(pixel, options.radius_arcsec.unwrap_or(0.0))?.max(0.0));
    }
    Ok(Trace { part: None, axis, values, stated })
}
