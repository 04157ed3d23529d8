//! Cubes, read a box at a time on the sky grid of the first.

mod regrid;
mod wcs;

pub use wcs::Wcs;

use super::convert::Conversion;
use super::fits::{Header, Image};
use super::frame::Frame;
use super::grid::Grid;
use super::load::{Notes, name_of, repair};
use super::sky::{Plane, ensure_same_grid, open_image};
use super::trace::Stated;
use super::{Beam, Survey, Window, clean, overlap};
use crate::settings::{Settings, Spectrum};
use anyhow::{Context, Result, ensure};
use regrid::Regrid;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

/// Columns and rows of pixels, from 0.
pub type Patch = [Range<usize>; 2];

pub struct Cubes {
    pub files: Vec<Cube>,
    pub frame: Frame,
    mask: Option<Plane>,
    notes: Notes,
    access: Access,
}

pub struct Cube {
    pub image: Image,
    options: Spectrum,
    conversion: Conversion,
    grids: Vec<Grid>,
    continuum: Option<Plane>,
    regrid: Option<Regrid>,
}

/// All that another process needs to read the same spectra from the same files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    /// The cubes' settings and the mask, as JSON.
    inputs: String,
    /// Each file's length and age, which tell it from another of the same name on another host.
    stamps: Vec<Option<(u64, SystemTime)>>,
    /// One for each window of a pixel's survey.
    shares: Vec<Share>,
}

/// The part of a file's window that is used, and what the reference pixel showed about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Share {
    file: usize,
    window: usize,
    channels: Range<usize>,
    /// Bad channels at the edges, counted in the whole window.
    blanked: Vec<usize>,
    /// None where each pixel is judged alone, as a continuum source may lie anywhere in the map.
    has_continuum: Option<bool>,
    is_repaired: bool,
}

impl Access {
    /// For each window, whether the user lets its spikes be blanked.
    pub fn are_repaired(&self) -> impl Iterator<Item = bool> {
        self.shares.iter().map(|share| share.is_repaired)
    }

    /// None if this process does not see the files.
    pub fn open(&self) -> Option<Cubes> {
        let (spectra, mask): (Vec<Spectrum>, Option<PathBuf>) = serde_json::from_str(&self.inputs).ok()?;
        let cubes = Cubes::open(&Settings { spectra, mask, ..Settings::default() }).ok()?;
        (cubes.access.stamps == self.stamps).then(|| Cubes { access: self.clone(), ..cubes })
    }
}

impl Cubes {
    pub fn open(settings: &Settings) -> Result<Self> {
        let (mut files, mut notes, mut frame) = (Vec::<Cube>::new(), Notes::default(), Frame::default());
        for options in &settings.spectra {
            let mut said = Vec::new();
            let cube = Cube::open(options, files.first(), &mut frame, &mut said);
            files.push(cube.with_context(|| format!("cannot use the cube {}", options.file.display()))?);
            notes.add(&name_of(&options.file), said);
        }
        let first = &files.first().context("there is no cube")?.image;
        let mask = settings.mask.as_ref().map(|path| Plane::open(path, first)).transpose()?;
        let mut shares = Vec::new();
        for (file, cube) in files.iter().enumerate() {
            shares.extend(cube.grids.iter().enumerate().map(|(window, grid)| Share {
                file,
                window,
                channels: 0..grid.len,
                blanked: Vec::new(),
                has_continuum: Some(false),
                is_repaired: false,
            }));
        }
        let paths = settings.spectra.iter().flat_map(|one| [Some(&one.file), one.continuum_file.as_ref()]);
        let stamp = |path: &PathBuf| path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        let access = Access {
            // A name that is not Unicode cannot be sent, and rank 0 then reads for all.
            inputs: serde_json::to_string(&(&settings.spectra, &settings.mask)).unwrap_or_default(),
            stamps: paths.chain([settings.mask.as_ref()]).flatten().map(stamp).collect(),
            shares,
        };
        let cubes = Self { files, frame, mask, notes, access };
        if let Some([x, y]) = cubes.stated_pixel() {
            let [width, height] = cubes.size();
            ensure!(
                x < width && y < height,
                "pixel = [{x}, {y}] is outside the cube's {width} x {height} pixels, counted from 0"
            );
        }
        Ok(cubes)
    }

    pub fn size(&self) -> [usize; 2] {
        self.files[0].image.size()
    }

    /// Those of all files together.
    pub fn channels(&self) -> usize {
        self.files.iter().map(|cube| cube.image.channels()).sum()
    }

    pub fn access(&self) -> Access {
        self.access.clone()
    }

    /// The reference pixel, if the user named one.
    pub fn stated_pixel(&self) -> Option<[usize; 2]> {
        self.files.iter().find_map(|cube| cube.options.pixel)
    }

    /// Every window in ascending order, with no data.
    pub fn outline(&self) -> Survey {
        let mut windows: Vec<Window> = self.files.iter().flat_map(Cube::empty_windows).collect();
        windows.sort_by(|a, b| a.first_mhz.total_cmp(&b.first_mhz));
        Survey { windows, frame: self.frame, ..Survey::default() }
    }

    /// The first cube's beam in pixels, or 1 if their size is not known.
    pub fn pixels_per_beam(&self) -> f64 {
        let first = &self.files[0];
        first.image.pixel_arcsec().map_or(1.0, |[x, y]| first.beam().arcsec(first.grids[0].first_mhz) / x.max(y))
    }

    /// Has one pixel decide for all which edges are bad and how overlapping windows are shared. Gives its spectrum.
    pub fn learn_from(&mut self, [x, y]: [usize; 2]) -> Result<Survey> {
        let (mut windows, mut whole) = (Vec::new(), Vec::new());
        for (file, cube) in self.files.iter_mut().enumerate() {
            let mut said = Vec::new();
            for (nth, mut window) in cube.read(&[x..x + 1, y..y + 1])?.remove(0).into_iter().enumerate() {
                let before = window.temp_k.clone();
                let has_continuum = repair(&mut window, &cube.options, false, &mut said);
                whole.push(Share {
                    file,
                    window: nth,
                    channels: 0..before.len(),
                    blanked: (0..before.len())
                        .filter(|&at| window.temp_k[at].is_nan() && !before[at].is_nan())
                        .collect(),
                    has_continuum: if has_continuum { Some(true) } else { cube.options.subtract_continuum },
                    is_repaired: cube.options.repair.unwrap_or(true),
                });
                windows.push(window);
            }
            self.notes.add(&cube.name(), said);
        }
        let shares = overlap::share_out(&windows);
        let windows: Vec<Window> = shares.iter().map(|(at, channels)| windows[*at].part(channels.clone())).collect();
        ensure!(has_data(&windows), "pixel [{x}, {y}] is blank in every cube");
        self.access.shares = shares.into_iter().map(|(at, channels)| Share { channels, ..whole[at].clone() }).collect();
        let mut survey = Survey { windows, notes: std::mem::take(&mut self.notes).sentences(), frame: self.frame };
        self.blank_spikes(&mut survey);
        Ok(survey)
    }

    /// In a pixel whose line width is not yet known.
    pub fn blank_spikes(&self, survey: &mut Survey) {
        let windows = survey.windows.iter_mut().zip(self.access.are_repaired());
        clean::blank_spikes(
            &mut windows.filter_map(|(window, is_wanted)| is_wanted.then_some(window)).collect::<Vec<_>>(),
        );
    }

    /// The window of a pixel's survey that comes from a file's window, if any does.
    pub fn share_of(&self, file: usize, window: usize) -> Option<usize> {
        self.access.shares.iter().position(|share| (share.file, share.window) == (file, window))
    }

    /// Each pixel's spectrum, row by row; none where it is blank or masked.
    pub fn read(&mut self, patch: &Patch) -> Result<Vec<Option<Survey>>> {
        let [x, y] = patch.clone();
        let wanted = match &mut self.mask {
            Some(mask) => mask.values(x, y)?.iter().map(|value| value.abs() > 0.0).collect(),
            None => vec![true; x.len() * y.len()],
        };
        if !wanted.contains(&true) {
            return Ok(vec![None; wanted.len()]);
        }
        let mut files = self.files.iter_mut().map(|cube| cube.read(patch)).collect::<Result<Vec<_>>>()?;
        let survey = |(pixel, is_wanted): (usize, bool)| {
            let mut whole: Vec<_> = files.iter_mut().map(|pixels| std::mem::take(&mut pixels[pixel])).collect();
            if !is_wanted || !whole.iter().any(|windows| has_data(windows)) {
                return None;
            }
            let part = |share: &Share| {
                let window = &mut whole[share.file][share.window];
                share.blanked.iter().for_each(|&channel| window.temp_k[channel] = f32::NAN);
                let mut part = window.part(share.channels.clone());
                clean::subtract_continuum(&mut part, share.has_continuum);
                part
            };
            Some(Survey {
                windows: self.access.shares.iter().map(part).collect(),
                notes: Vec::new(),
                frame: self.frame,
            })
        };
        Ok(wanted.into_iter().enumerate().map(survey).collect())
    }

    /// The shape and the header of a cube with one file's channels, on the maps' grid.
    pub fn twin_header(&self, file: usize) -> (Vec<usize>, Header) {
        let (cube, first) = (&self.files[file], &self.files[0]);
        let (mut shape, header) = cube.image.twin_header(cube.beam());
        if cube.regrid.is_none() {
            return (shape, header);
        }
        shape[..2].copy_from_slice(&self.size());
        (shape, regrid::moved_header(&header, &first.image.sky_header(first.beam())))
    }
}

/// Imagers fill what they did not image with NaN or with zeros.
fn has_data(windows: &[Window]) -> bool {
    windows.iter().flat_map(|window| &window.temp_k).any(|temp| temp.abs() > 0.0)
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
        let elsewhere = first.filter(|first| ensure_same_grid(&image, &first.image).is_err());
        let regrid = elsewhere.map(|first| Regrid::new(&image, &first.image)).transpose()?;
        notes.extend(regrid.as_ref().map(|_| "it was interpolated bilinearly onto the first cube's pixels".into()));
        let grids = Grid::all(&conversion.freq_mhz);
        ensure!(!grids.is_empty(), "it has only {} channels", axis.len());
        let middle_mhz = conversion.freq_mhz[axis.len() / 2];
        let continuum =
            options.continuum_file.as_ref().map(|path| Plane::continuum(path, &image, &conversion, middle_mhz));
        Ok(Self { image, options: options.clone(), continuum: continuum.transpose()?, conversion, grids, regrid })
    }

    pub fn name(&self) -> String {
        name_of(&self.options.file)
    }

    pub fn beam(&self) -> Beam {
        self.conversion.beam
    }

    pub fn is_regridded(&self) -> bool {
        self.regrid.is_some()
    }

    /// Its windows, filled with zeros.
    pub fn empty_windows(&self) -> Vec<Window> {
        self.windows(&self.name(), &vec![0.0; self.image.channels()], None)
    }

    /// The spectra in the file's own channels and unit, row by row.
    pub fn read_raw(&mut self, patch: &Patch) -> Result<Vec<Vec<f32>>> {
        let channels = self.image.channels();
        let spectra =
            regrid::read(self.regrid.as_ref(), patch, channels, |[x, y]| self.image.spectra(x, y, 0..channels));
        spectra.with_context(|| format!("cannot read {}", self.options.file.display()))
    }

    fn read(&mut self, patch: &Patch) -> Result<Vec<Vec<Window>>> {
        let levels = self.continuum.as_mut().map(|plane| {
            regrid::read(self.regrid.as_ref(), patch, 1, |[x, y]| {
                Ok(plane.values(x, y)?.chunks(1).map(Vec::from).collect())
            })
        });
        let (levels, raw, name) = (levels.transpose()?, self.read_raw(patch)?, self.name());
        let windows = |(pixel, mut values): (usize, Vec<f32>)| {
            clean::blank_marks(&mut values);
            clean::blank_padding(&mut values);
            self.windows(&name, &values, levels.as_ref().map(|levels| levels[pixel][0].max(0.0).into()))
        };
        Ok(raw.into_iter().enumerate().map(windows).collect())
    }

    fn windows(&self, name: &str, values: &[f32], continuum_k: Option<f64>) -> Vec<Window> {
        let stated = Stated { continuum_k, ..Stated::default() };
        self.grids.iter().map(|grid| self.conversion.window(name, grid, values, &stated, &self.options)).collect()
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
