//! The grid of pixels on the sky, and flat images that must share it with a cube.

use super::convert::Conversion;
use super::fits::{Image, arcsec_per_unit};
use super::format::Format;
use super::trace::{Stated, Unit};
use crate::settings::{AxisUnit, Spectrum};
use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::path::Path;

/// Two grids are one if no pixel is further than this, in pixels, from its twin.
const SLACK: f64 = 0.1;

/// Opens a cube or an image that is read again and again, so in place.
pub(super) fn open_image(path: &Path) -> Result<Image> {
    let (format, file) = Format::open(path)?;
    ensure!(format == Format::Fits, "it is not a FITS file");
    ensure!(file.path() == path, "it is gzipped, and cannot be read in pieces: run gunzip on it first");
    Image::open(path)?.context("it holds no image")
}

/// Fails, with the difference, unless each pixel of both images is the same place on the sky.
pub(super) fn ensure_same_grid(image: &Image, first: &Image) -> Result<()> {
    let remedy = "regrid it (CASA's imregrid, or the reproject package)";
    let ([w, h], [width, height]) = (image.size(), first.size());
    ensure!([w, h] == [width, height], "it has {w} x {h} pixels and the first cube {width} x {height}: {remedy}");
    let (Some(ours), Some(theirs), Some(pixel_arcsec)) = (corners(image), corners(first), first.pixel_arcsec()) else {
        return Ok(());
    };
    let system = |image: &Image| {
        let kind = image.axes[0].and_then(|axis| image.header.text(&format!("CTYPE{}", axis + 1)));
        kind.unwrap_or_default().split('-').next().unwrap_or_default().to_uppercase()
    };
    let (own, other) = (system(image), system(first));
    ensure!(own == other, "its first axis is {own} and the first cube's {other}: {remedy}");
    let apart = |(a, b): (&[f64; 3], [f64; 3])| (0..3).map(|i| (a[i] - b[i]).powi(2)).sum::<f64>().sqrt();
    let arcsec = ours.iter().zip(theirs).map(apart).fold(0.0, f64::max).to_degrees() * 3600.0;
    ensure!(
        arcsec <= SLACK * pixel_arcsec[0],
        "it is on another sky grid than the first cube, with pixels up to {arcsec:.3}\" apart: {remedy}"
    );
    Ok(())
}

/// The directions of three corner pixels. On fields this small, projections do not differ.
fn corners(image: &Image) -> Option<[[f64; 3]; 3]> {
    let (header, axes) = (&image.header, [image.axes[0]? + 1, image.axes[1]? + 1]);
    let radians = |axis: usize, value: f64| (value * arcsec_per_unit(header, axis) / 3600.0).to_radians();
    let centre = |axis: usize| Some(radians(axis, header.number(&format!("CRVAL{axis}"))?));
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) = (centre(axes[0])?.sin_cos(), centre(axes[1])?.sin_cos());
    let (sin_turn, cos_turn) = header.number(&format!("CROTA{}", axes[1])).unwrap_or(0.0).to_radians().sin_cos();
    let [width, height] = image.size().map(|side| side as f64);
    Some([[1.0, 1.0], [width, 1.0], [1.0, height]].map(|pixel| {
        let from_reference = |k: usize| pixel[k] - header.number(&format!("CRPIX{}", axes[k])).unwrap_or(0.0);
        let moved = |i: usize, k: usize| header.step(i, axes[k]).unwrap_or(0.0) * from_reference(k);
        let [u, v] = axes.map(|i| radians(i, moved(i, 0) + moved(i, 1)));
        let (east, north) = (u * cos_turn - v * sin_turn, u * sin_turn + v * cos_turn);
        let out = cos_lat - north * sin_lat;
        [out * cos_lon - east * sin_lon, out * sin_lon + east * cos_lon, sin_lat + north * cos_lat]
    }))
}

/// A flat image on a cube's grid.
pub(super) struct Plane {
    image: Image,
    scale: f32,
}

impl Plane {
    pub fn open(path: &Path, cube: &Image) -> Result<Self> {
        let open = || {
            let image = open_image(path)?;
            ensure!(image.channels() == 1, "it has {} planes, and should have one", image.channels());
            ensure_same_grid(&image, cube)?;
            Ok(Self { image, scale: 1.0 })
        };
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    /// A continuum image, in K. What its header leaves out is as in the cube.
    pub fn continuum(path: &Path, cube: &Image, conversion: &Conversion, freq_mhz: f64) -> Result<Self> {
        let mut plane = Self::open(path, cube)?;
        let header = &plane.image.header;
        let arcsec = ["BMAJ", "BMIN"].map(|key| header.number(key).map(|degrees| degrees * 3600.0));
        let stated = Stated {
            axis_unit: Some(AxisUnit::MHZ),
            unit: Unit::Spelled(header.text("BUNIT").map_or(conversion.unit.to_string(), String::from)),
            beam: super::Beam::from_settings(None, &arcsec.into_iter().flatten().collect::<Vec<_>>())
                .or(Some(conversion.beam)),
            pixel_arcsec2: cube.pixel_arcsec().map(|[x, y]| x * y),
            ..Stated::default()
        };
        let own = Conversion::new(&[freq_mhz], &stated, &Spectrum::default(), &mut Vec::new());
        plane.scale = own.with_context(|| format!("cannot use {}", path.display()))?.gain[0];
        Ok(plane)
    }

    pub fn mean(&mut self, pixel: [usize; 2], radius_arcsec: f64) -> Result<f64> {
        Ok((self.image.mean_spectrum(pixel, radius_arcsec)?[0] * self.scale) as f64)
    }

    /// The values of a box, row by row.
    pub fn values(&mut self, x: Range<usize>, y: Range<usize>) -> Result<Vec<f32>> {
        Ok(self.image.spectra(x, y, 0..1)?.iter().map(|one| one[0] * self.scale).collect())
    }
}
