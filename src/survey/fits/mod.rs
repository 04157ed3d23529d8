//! FITS, through cfitsio.

mod axis;
mod file;
mod frame;
mod header;
mod image;
mod table;
mod wcs;

pub use file::Fits;
pub use header::Header;
pub(super) use image::arcsec_per_unit;
pub use image::{Image, PIECE, pieces};

use super::sky::Plane;
use super::trace::Trace;
use crate::settings::Spectrum;
use anyhow::{Result, ensure};
use std::path::Path;

pub(super) fn read(path: &Path, options: &Spectrum) -> Result<Vec<Trace>> {
    let Some(mut image) = Image::open(path)? else { return table::read(path, options) };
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
    Ok(vec![Trace { part: None, axis, values, stated }])
}
