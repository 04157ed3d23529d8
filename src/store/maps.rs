//! A map run's files: maps.h5, a FITS image for each map, and model and residual cubes.
//!
//! They are filled strip by strip in a scratch folder, and moved into place when all are whole.

use super::group::{put_attribute, put_text_attribute, text_attribute};
use super::model_file::model_toml;
use super::{FORMAT_VERSION, SCRATCH_PREFIX, settings_json, without_locks};
use crate::cube::fields::{self, FLAGS, Field};
use crate::cube::tile::Pixel;
use crate::cube::{Mapper, Painter};
use crate::identify::findings::Findings;
use crate::settings::Settings;
use crate::survey::cube::{Cubes, Patch};
use crate::survey::fits::{Fits, Header, PIECE, pieces};
use anyhow::{Context, Result};
use ndarray::{Array2, s};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub const MAPS_FILE: &str = "maps.h5";
pub const MAPS_FOLDER: &str = "maps";
const FORMAT: &str = "spectuner-mpi maps";

pub struct Writer {
    dir: PathBuf,
    scratch: Scratch,
    file: hdf5::File,
    fields: Vec<Field>,
    /// For each input: its painter, its model and its residual.
    cubes: Vec<(Painter, [Fits; 2])>,
    /// The FITS files, from the folder.
    names: Vec<String>,
    sky: Header,
}

/// A folder that goes when the writer does. It has one name, so the next run clears it after a kill.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// What the report shows of a map.
pub struct Preview {
    pub field: Field,
    /// Every `stride`th pixel of every `stride`th row.
    pub values: Array2<f32>,
    pub stride: usize,
    /// Over all pixels: those with a value, and the greatest value.
    pub count: usize,
    pub most: f32,
}

/// The names of each input's model and residual cubes.
pub fn cube_names(cubes: &Cubes) -> Vec<[String; 2]> {
    let mut taken = BTreeSet::new();
    let names = cubes.files.iter().map(|cube| {
        let stem = Path::new(&cube.name()).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let stem = fields::unique(stem, &mut taken);
        ["model", "residual"].map(|kind| format!("{stem}.{kind}.fits"))
    });
    names.collect()
}

fn stamped(mut header: Header) -> Header {
    header.push_text("ORIGIN", concat!("spectuner-mpi ", env!("CARGO_PKG_VERSION")));
    header.push_number("FMTVERS", FORMAT_VERSION.into());
    header.filtered(|_| true)
}

impl Writer {
    pub fn new(
        dir: &Path,
        settings: &Settings,
        catalog_identity: &str,
        mapper: &Mapper,
        cubes: &Cubes,
    ) -> Result<Self> {
        let scratch = Scratch(std::path::absolute(dir.join(format!("{SCRATCH_PREFIX}maps")))?);
        let _ = fs::remove_dir_all(&scratch.0);
        fs::create_dir_all(&scratch.0)?;
        let (first, [width, height]) = (&cubes.files[0], cubes.size());
        let sky = stamped(first.image.sky_header(first.beam()));
        let file = crate::survey::hdf5::create_unbuffered(&scratch.0.join(MAPS_FILE))?;
        put_attribute(&file, "format_version", FORMAT_VERSION)?;
        put_attribute(&file, "reference_pixel", cubes.reference.map(|at| at as u64))?;
        let start = Findings {
            v_lsr_kms: mapper.v_lsr_kms,
            entries: mapper.entries.clone(),
            molecules: mapper.molecules(),
            bounds: mapper.bounds,
            ..Findings::default()
        };
        for (name, text) in [
            ("format", FORMAT),
            ("program_version", env!("CARGO_PKG_VERSION")),
            ("catalog_identity", catalog_identity),
            ("settings", &settings_json(settings)?),
            ("start_model", &model_toml(&start, &[])),
            ("fits_header", &sky.cards().collect::<Vec<_>>().join("\n")),
            ("flag_bits", &FLAGS.join(" ")),
        ] {
            put_text_attribute(&file, name, text)?;
        }
        let fields = fields::all(mapper);
        for field in &fields {
            let builder = if field.is_flags() { file.new_dataset::<u8>() } else { file.new_dataset::<f32>() };
            let dataset = builder.obj_track_times(false).shape((height, width)).create(field.path().as_str())?;
            put_text_attribute(&dataset, "unit", field.unit)?;
            put_text_attribute(&dataset, "species", &field.species)?;
        }
        let (mut writers, names) = (Vec::new(), cube_names(cubes));
        for (index, (cube, [model, residual])) in cubes.files.iter().zip(&names).enumerate() {
            let (shape, header) = cube.image.twin_header(cube.beam());
            let create = |name: &str| -> Result<Fits> {
                let mut twin = Fits::create(&scratch.0.join(name))?;
                twin.add_image(&shape, false, &stamped(header.clone()))?;
                Ok(twin)
            };
            writers.push((Painter::new(mapper, cubes, index), [create(model)?, create(residual)?]));
        }
        Ok(Self { dir: dir.into(), scratch, file, fields, cubes: writers, names: names.concat(), sky })
    }

    pub fn add(&mut self, cubes: &mut Cubes, patch: &Patch, pixels: &[Option<Pixel>]) -> Result<()> {
        let [x, y] = patch;
        for field in &self.fields {
            let values =
                Array2::from_shape_fn((y.len(), x.len()), |(j, i)| field.value(pixels[j * x.len() + i].as_ref()));
            self.file.dataset(&field.path())?.write_slice(&values, s![y.clone(), x.clone()])?;
        }
        for (index, (painter, [model, residual])) in self.cubes.iter_mut().enumerate() {
            let mut data = cubes.files[index].read_raw(patch)?;
            let evaluate = |(pixel, data): (&Option<Pixel>, &mut Vec<f32>)| {
                let drawn = pixel.as_ref().map_or_else(|| vec![f32::NAN; data.len()], |at| painter.spectrum(cubes, at));
                data.iter_mut().zip(&drawn).for_each(|(data, drawn)| *data -= drawn);
                drawn
            };
            let drawn: Vec<Vec<f32>> = pixels.iter().zip(&mut data).map(evaluate).collect();
            for (twin, spectra) in [(model, drawn), (residual, data)] {
                cubes.files[index].image.write_twin(twin, x.clone(), y.clone(), &spectra)?;
            }
        }
        Ok(())
    }

    /// Writes each map as FITS and moves all into place. Gives previews of at most `side` pixels a side.
    pub fn finish(self, side: usize) -> Result<Vec<Preview>> {
        let Self { dir, scratch, file, fields, cubes, mut names, sky } = self;
        cubes.into_iter().flat_map(|(_, twins)| twins).try_for_each(Fits::close)?;
        let mut previews = Vec::new();
        for field in fields {
            names.push(format!("{MAPS_FOLDER}/{}.fits", field.path()));
            let path = scratch.0.join(&names[names.len() - 1]);
            fs::create_dir_all(path.parent().context("a map has a folder")?)?;
            previews.push(export(&file.dataset(&field.path())?, field, &sky, &path, side)?);
        }
        put_text_attribute(&file, "fits_files", &names.join("\n"))?;
        file.flush()?;
        file.close()?;
        remove_earlier(&dir);
        for name in names.iter().map(String::as_str).chain([MAPS_FILE]) {
            fs::create_dir_all(dir.join(name).parent().context("a map has a folder")?)?;
            fs::rename(scratch.0.join(name), dir.join(name))?;
        }
        Ok(previews)
    }
}

fn export(dataset: &hdf5::Dataset, field: Field, sky: &Header, path: &Path, side: usize) -> Result<Preview> {
    let (height, width) = (dataset.shape()[0], dataset.shape()[1]);
    let mut header = sky.clone();
    header.push_text("BUNIT", field.unit);
    header.push_text("BTYPE", &field.name);
    header.push_text("SPECIES", &field.species);
    if field.is_flags() {
        (0..).zip(FLAGS).for_each(|(bit, name)| header.push_text(&format!("FLAG{}", 1 << bit), name));
    }
    let mut image = Fits::create(path)?;
    image.add_image(&[width, height], field.is_flags(), &header)?;
    let stride = width.max(height).div_ceil(side);
    let values = Array2::zeros((height.div_ceil(stride), width.div_ceil(stride)));
    let mut preview = Preview { field, values, stride, count: 0, most: f32::NAN };
    for rows in pieces(0..height, stride * (PIECE / width / stride).max(1)) {
        let piece: Array2<f32> = dataset.read_slice_2d(s![rows.clone(), ..])?;
        let (few, first) = (piece.slice(s![..;stride, ..;stride]), rows.start / stride);
        preview.values.slice_mut(s![first..first + few.nrows(), ..]).assign(&few);
        preview.count += piece.iter().filter(|value| value.is_finite()).count();
        preview.most = piece.iter().copied().fold(preview.most, f32::max);
        image.write_box(&[0..width, rows], piece.into_raw_vec_and_offset().0)?;
    }
    image.close()?;
    Ok(preview)
}

/// Removes the maps that an earlier run in this folder listed, and no other file.
fn remove_earlier(dir: &Path) {
    let earlier = without_locks().open(dir.join(MAPS_FILE)).ok();
    let names = earlier.and_then(|file| text_attribute(&file, "fits_files").ok()).unwrap_or_default();
    let is_inside = |name: &&Path| name.components().all(|part| matches!(part, std::path::Component::Normal(_)));
    for name in names.lines().map(Path::new).filter(is_inside).filter(|name| name.starts_with(MAPS_FOLDER)) {
        let _ = fs::remove_file(dir.join(name));
        // It stays if it holds anything else.
        let _ = name.parent().map(|folder| fs::remove_dir(dir.join(folder)));
    }
}
