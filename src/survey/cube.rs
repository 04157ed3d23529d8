//! Cubes on one sky grid, read a box at a time.

use super::convert::Conversion;
use super::fits::Image;
use super::frame::Frame;
use super::grid::Grid;
use super::load::{Notes, name_of, repair};
use super::sky::{Plane, ensure_same_grid, open_image};
use super::trace::Stated;
use super::{Beam, Survey, Window, clean, overlap};
use crate::settings::{Settings, Spectrum};
use anyhow::{Context, Result, ensure};
use std::ops::Range;

/// Columns and rows of pixels, from 0.
pub type Patch = [Range<usize>; 2];

pub struct Cubes {
    pub files: Vec<Cube>,
    mask: Option<Plane>,
    /// The pixel with the strongest lines, or the one that the user named.
    pub reference: [usize; 2],
    /// For each window of a pixel's survey: its file, its window there, and its channels of that.
    shares: Vec<(usize, usize, Range<usize>)>,
    notes: Vec<String>,
    pub frame: Frame,
}

pub struct Cube {
    pub image: Image,
    options: Spectrum,
    conversion: Conversion,
    grids: Vec<Grid>,
    continuum: Option<Plane>,
    /// Those of the reference pixel, which decides for all pixels what is a bad edge and whether there is a continuum.
    pub windows: Vec<Window>,
    blanked: Vec<Vec<usize>>,
    has_continuum: Vec<bool>,
}

impl Cubes {
    pub fn open(settings: &Settings) -> Result<Self> {
        let (mut files, mut notes, mut frame) = (Vec::<Cube>::new(), Notes::default(), Frame::default());
        let cannot = |options: &Spectrum| format!("cannot use the cube {}", options.file.display());
        for options in &settings.spectra {
            let mut said = Vec::new();
            let cube = Cube::open(options, files.first(), &mut frame, &mut said);
            files.push(cube.with_context(|| cannot(options))?);
            notes.add(&name_of(&options.file), said);
        }
        let first = &files.first().context("there is no cube")?.image;
        let mut mask = settings.mask.as_ref().map(|path| Plane::open(path, first)).transpose()?;
        let reference = match settings.spectra.iter().find_map(|options| options.pixel) {
            Some(pixel) => pixel,
            None => brightest(&mut files, &mut mask)?,
        };
        let mut places = Vec::new();
        for (index, (cube, options)) in files.iter_mut().zip(&settings.spectra).enumerate() {
            let mut said = Vec::new();
            cube.learn_from(reference, &mut said).with_context(|| cannot(options))?;
            notes.add(&name_of(&options.file), said);
            places.extend((0..cube.windows.len()).map(|window| (index, window)));
        }
        let windows: Vec<Window> = files.iter().flat_map(|cube| cube.windows.clone()).collect();
        let shares = overlap::share_out(&windows).into_iter().map(|(at, range)| (places[at].0, places[at].1, range));
        let cubes = Self { shares: shares.collect(), files, mask, reference, notes: notes.sentences(), frame };
        let is_live = |window: &Window| window.temp_k.iter().any(|temp| temp.is_finite());
        ensure!(cubes.reference_survey().windows.iter().any(is_live), "pixel {reference:?} is blank in every cube");
        Ok(cubes)
    }

    pub fn size(&self) -> [usize; 2] {
        self.files[0].image.size()
    }

    /// Those of all files together.
    pub fn channels(&self) -> usize {
        self.files.iter().map(|cube| cube.image.channels()).sum()
    }

    pub fn reference_survey(&self) -> Survey {
        let part = |(file, window, range): &(usize, usize, Range<usize>)| {
            self.files[*file].windows[*window].part(range.clone())
        };
        Survey { windows: self.shares.iter().map(part).collect(), notes: self.notes.clone(), frame: self.frame }
    }

    /// For each window that [`Self::read`] gives, whether it still holds its continuum.
    pub fn has_continuum(&self) -> Vec<bool> {
        self.shares.iter().map(|&(file, window, _)| self.files[file].has_continuum[window]).collect()
    }

    /// The window of a pixel's survey that comes from a file's window, if any does.
    pub fn share_of(&self, file: usize, window: usize) -> Option<usize> {
        self.shares.iter().position(|share| (share.0, share.1) == (file, window))
    }

    /// Each pixel's spectrum, row by row; none where it is blank or masked.
    pub fn read(&mut self, patch: &Patch) -> Result<Vec<Option<Survey>>> {
        let wanted = wanted(&mut self.mask, patch)?;
        if !wanted.contains(&true) {
            return Ok(vec![None; wanted.len()]);
        }
        let mut files = self.files.iter_mut().map(|cube| cube.read(patch)).collect::<Result<Vec<_>>>()?;
        let survey = |(pixel, is_wanted): (usize, bool)| {
            let whole: Vec<_> = files.iter_mut().map(|pixels| std::mem::take(&mut pixels[pixel])).collect();
            let parts = self.shares.iter().map(|(file, window, range)| whole[*file][*window].part(range.clone()));
            let windows: Vec<Window> = parts.collect();
            // Imagers fill what they did not image with NaN or with zeros.
            let has_data = windows.iter().flat_map(|window| &window.temp_k).any(|temp| temp.abs() > 0.0);
            (is_wanted && has_data).then_some(Survey { windows, ..Survey::default() })
        };
        Ok(wanted.into_iter().enumerate().map(survey).collect())
    }
}

fn wanted(mask: &mut Option<Plane>, [x, y]: &Patch) -> Result<Vec<bool>> {
    let Some(mask) = mask else { return Ok(vec![true; x.len() * y.len()]) };
    Ok(mask.values(x.clone(), y.clone())?.iter().map(|value| value.abs() > 0.0).collect())
}

fn brightest(files: &mut [Cube], mask: &mut Option<Plane>) -> Result<[usize; 2]> {
    let mut best = (f64::NEG_INFINITY, None);
    for cube in files {
        let gain = cube.conversion.gain.iter().find(|gain| gain.is_finite()).map_or(1.0, |&gain| gain as f64);
        let (width, mut row) = (cube.image.size()[0], Ok(Vec::new()));
        cube.image.line_strengths(|x, y, strength| {
            if x == 0 && row.is_ok() {
                row = wanted(mask, &[0..width, y..y + 1]);
            }
            if row.as_ref().is_ok_and(|row| row[x]) && strength * gain.powi(3) > best.0 {
                best = (strength * gain.powi(3), Some([x, y]));
            }
        })?;
        row?;
    }
    best.1.context("every pixel is blank or outside the mask")
}

impl Cube {
    fn open(options: &Spectrum, first: Option<&Self>, frame: &mut Frame, notes: &mut Vec<String>) -> Result<Self> {
        let mut image = open_image(&options.file)?;
        ensure!(image.size() != [1, 1], "it is a single spectrum: use `spectuner-mpi run`");
        ensure!(options.radius_arcsec.is_none(), "radius_arcsec is for `run`: a map fits each pixel alone");
        let (axis, mut stated) = image.describe(options)?;
        notes.append(&mut stated.notes);
        let mut conversion = Conversion::new(&axis, &stated, options, notes)?;
        *frame = frame.or(stated.frame);
        conversion.align(stated.frame, *frame, notes)?;
        first.map_or(Ok(()), |first| ensure_same_grid(&image, &first.image))?;
        let grids = Grid::all(&conversion.freq_mhz);
        ensure!(!grids.is_empty(), "it has only {} channels", axis.len());
        let middle_mhz = conversion.freq_mhz[axis.len() / 2];
        let continuum =
            options.continuum_file.as_ref().map(|path| Plane::continuum(path, &image, &conversion, middle_mhz));
        Ok(Self {
            image,
            options: options.clone(),
            continuum: continuum.transpose()?,
            conversion,
            windows: Vec::new(),
            blanked: vec![Vec::new(); grids.len()],
            has_continuum: Vec::new(),
            grids,
        })
    }

    fn learn_from(&mut self, [x, y]: [usize; 2], notes: &mut Vec<String>) -> Result<()> {
        let [width, height] = self.image.size();
        ensure!(x < width && y < height, "pixel = [{x}, {y}] is outside its {width} x {height} pixels, counted from 0");
        self.windows = self.read(&[x..x + 1, y..y + 1])?.remove(0);
        for (window, blanked) in self.windows.iter_mut().zip(&mut self.blanked) {
            let before = window.temp_k.clone();
            self.has_continuum.push(repair(window, &self.options, false, notes));
            blanked.extend((0..before.len()).filter(|&at| window.temp_k[at].is_nan() && !before[at].is_nan()));
        }
        Ok(())
    }

    pub fn name(&self) -> String {
        name_of(&self.options.file)
    }

    pub fn beam(&self) -> Beam {
        self.conversion.beam
    }

    /// The spectra as the file has them, row by row.
    pub fn read_raw(&mut self, [x, y]: &Patch) -> Result<Vec<Vec<f32>>> {
        let spectra = self.image.spectra(x.clone(), y.clone(), 0..self.image.channels());
        spectra.with_context(|| format!("cannot read {}", self.options.file.display()))
    }

    fn read(&mut self, patch: &Patch) -> Result<Vec<Vec<Window>>> {
        let levels =
            self.continuum.as_mut().map(|plane| plane.values(patch[0].clone(), patch[1].clone())).transpose()?;
        let (raw, name) = (self.read_raw(patch)?, self.name());
        let windows = |(pixel, mut values): (usize, Vec<f32>)| {
            clean::blank_marks(&mut values);
            clean::blank_padding(&mut values);
            let continuum_k = levels.as_ref().map(|levels| levels[pixel].max(0.0) as f64);
            let stated = Stated { continuum_k, ..Stated::default() };
            let window = |(grid, blanked): (&Grid, &Vec<usize>)| {
                let mut window = self.conversion.window(&name, grid, &values, &stated, &self.options);
                blanked.iter().for_each(|&channel| window.temp_k[channel] = f32::NAN);
                window
            };
            self.grids.iter().zip(&self.blanked).map(window).collect()
        };
        Ok(raw.into_iter().enumerate().map(windows).collect())
    }

    /// A spectrum in K for each window, as the file would hold it: on its channels, and in its unit.
    pub fn to_raw<'a>(&self, windows_k: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
        let mut raw = vec![f32::NAN; self.image.channels()];
        for (grid, temp_k) in self.grids.iter().zip(windows_k) {
            for (input, output) in grid.sources() {
                let mut value = temp_k[output];
                if grid.is_resampled {
                    let place = (self.conversion.freq_mhz[input] - grid.first_mhz) / grid.step_mhz;
                    let below = (place as usize).min(grid.len - 2);
                    value = temp_k[below] + (temp_k[below + 1] - temp_k[below]) * (place - below as f64) as f32;
                }
                raw[input] = value / self.conversion.gain[input];
            }
        }
        raw
    }
}
