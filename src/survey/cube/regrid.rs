//! Reads a cube at the pixels of another, by bilinear interpolation.
//!
//! Its values are surface brightnesses, so they need no rescaling, and it keeps its own beam.

use super::{Patch, Wcs};
use crate::survey::fits::{Header, Image, PIECE};
use anyhow::{Context, Result, ensure};

pub(super) struct Regrid {
    own: Wcs,
    size: [usize; 2],
    target: Wcs,
}

type Spectra = Vec<Vec<f32>>;

impl Regrid {
    pub fn new(image: &Image, first: &Image) -> Result<Self> {
        let usual = |image: &Image| Wcs::of(image).filter(|_| image.axes[..2] == [Some(0), Some(1)]);
        let (own, target) = usual(image).zip(usual(first)).context(
            "it is on another sky grid than the first cube, and one of the two has sky coordinates that cannot be \
             interpolated here: regrid it (CASA's imregrid, or the reproject package)",
        )?;
        let (regrid, [width, height]) = (Self { own, size: image.size(), target }, first.size());
        let mut samples = (0..=32).flat_map(|i| (0..=32).map(move |j| [i * (width - 1) / 32, j * (height - 1) / 32]));
        let middle = regrid.target.pixel(regrid.own.direction(regrid.size.map(|side| (side / 2) as f64)));
        ensure!(
            samples.any(|pixel| regrid.place(pixel).is_some()) || middle.is_some_and(|at| is_inside(at, first.size())),
            "it shows another part of the sky than the first cube"
        );
        Ok(regrid)
    }

    /// Where one of the first cube's pixels lies in this one.
    fn place(&self, pixel: [usize; 2]) -> Option<[f64; 2]> {
        let place = self.own.pixel(self.target.direction(pixel.map(|at| at as f64)))?;
        is_inside(place, self.size).then(|| [0, 1].map(|axis| place[axis].clamp(0.0, (self.size[axis] - 1) as f64)))
    }
}

fn is_inside(place: [f64; 2], size: [usize; 2]) -> bool {
    (0..2).all(|axis| (-0.5..size[axis] as f64 - 0.5).contains(&place[axis]))
}

/// The spectra of a patch of the first cube's pixels, row by row. `read_own` gives those of a patch of the cube's own.
pub(super) fn read(
    regrid: Option<&Regrid>,
    patch: &Patch,
    channels: usize,
    mut read_own: impl FnMut(Patch) -> Result<Spectra>,
) -> Result<Spectra> {
    let Some(regrid) = regrid else { return read_own(patch.clone()) };
    let pixels = patch[1].clone().flat_map(|y| patch[0].clone().map(move |x| [x, y]));
    interpolate(&pixels.map(|pixel| regrid.place(pixel)).collect::<Vec<_>>(), channels, &mut read_own)
}

fn interpolate(
    places: &[Option<[f64; 2]>],
    channels: usize,
    read_own: &mut dyn FnMut(Patch) -> Result<Spectra>,
) -> Result<Spectra> {
    let [x, y] = [0, 1].map(|axis| {
        let along = places.iter().flatten().map(|place| place[axis]);
        along.clone().map(|at| at as usize).min().unwrap_or(0)
            ..along.map(|at| at.ceil() as usize + 1).max().unwrap_or(0)
    });
    if x.len() * y.len() * channels > PIECE && places.len() > 1 {
        let (first, second) = places.split_at(places.len() / 2);
        let mut spectra = interpolate(first, channels, read_own)?;
        spectra.extend(interpolate(second, channels, read_own)?);
        return Ok(spectra);
    }
    let own = if x.is_empty() { Vec::new() } else { read_own([x.clone(), y.clone()])? };
    let spectrum = |place: &Option<[f64; 2]>| {
        let (mut sums, mut weights) = (vec![0.0; channels], vec![0.0; channels]);
        let sides = |at: f64| [(at as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())];
        if let Some([at_x, at_y]) = *place {
            for ((i, along_x), (j, along_y)) in sides(at_x).into_iter().flat_map(|x| sides(at_y).map(|y| (x, y))) {
                let (values, weight) = (&own[(j - y.start) * x.len() + i - x.start], (along_x * along_y) as f32);
                for ((sum, weights), value) in sums.iter_mut().zip(&mut weights).zip(values) {
                    (*sum, *weights) =
                        if value.is_finite() { (*sum + weight * value, *weights + weight) } else { (*sum, *weights) };
                }
            }
        }
        // A value is blank if most of what feeds it is.
        sums.iter().zip(weights).map(|(sum, weights)| if weights >= 0.5 { sum / weights } else { f32::NAN }).collect()
    };
    Ok(places.iter().map(spectrum).collect())
}

/// A cube's header, with the sky coordinates of a map's.
pub(super) fn moved_header(cube: &Header, map: &Header) -> Header {
    let is_of_sky = |key: &str| {
        let (stem, numbers) = key.split_at(key.find(|c: char| c.is_ascii_digit()).unwrap_or(key.len()));
        let axis = numbers.trim_start_matches('0').chars().next();
        ["LONPOLE", "LATPOLE", "RADESYS", "RADECSYS", "EQUINOX", "EPOCH"].contains(&key)
            || ["CTYPE", "CUNIT", "CRVAL", "CRPIX", "CDELT", "CROTA", "PC", "CD", "PV"].contains(&stem)
                && matches!(axis, Some('1' | '2'))
    };
    let mut header = cube.filtered(|key| !is_of_sky(key));
    map.filtered(is_of_sky).cards().for_each(|card| header.push_card(card.into()));
    header
}
