//! A map run's files: maps.h5, a FITS image for each map, and model and residual cubes.

use super::group::{put_attribute, put_text_attribute};
use super::model_file::model_toml;
use super::seal::seal;
use super::{FORMAT_VERSION, settings_json};
use crate::cube::Mapper;
use crate::cube::fields::{self, FLAGS, Field};
use crate::cube::preview::Preview;
use crate::cube::tile::Mapped;
use crate::cube::twins::Twins;
use crate::identify::findings::Findings;
use crate::settings::Settings;
use crate::survey::cube::{Cubes, Patch};
use crate::survey::fits::{Fits, Header, PIECE, pieces};
use anyhow::{Context, Result};
use ndarray::{Array2, s};
use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

pub const MAPS_FILE: &str = "maps.h5";
pub const MAPS_FOLDER: &str = "maps";
const FORMAT: &str = "spectuner-mpi maps";
/// The report's maps have this many pixels a side at most, and fewer if they would hold over so many values in all.
const THUMBNAIL_SIDES: [usize; 2] = [40, 128];
const THUMBNAIL_VALUES: usize = 1_000_000;

pub struct Writer {
    dir: PathBuf,
    file: hdf5::File,
    size: [usize; 2],
    /// The rows that are written at once.
    chunk: usize,
    maps: Vec<Map>,
    /// Those that the maps hold in memory.
    rows: Range<usize>,
    spectra: Vec<Preview>,
    /// Each model and residual cube: where it is written, and its name when it is whole.
    twins: Vec<(PathBuf, String)>,
    sky: Header,
}

struct Map {
    field: Field,
    /// None until a pixel has a value, if the map is optional.
    dataset: Option<hdf5::Dataset>,
    /// None until one of these rows has a value.
    rows: Option<Array2<f32>>,
}

/// What the report shows.
pub struct Written {
    pub maps: Vec<Thumbnail>,
    pub spectra: Vec<Preview>,
}

pub struct Thumbnail {
    pub field: Field,
    /// Every `stride`th pixel of every `stride`th row.
    pub values: Array2<f32>,
    pub stride: usize,
    /// Over all pixels: those with a value, or for flags those with a fit; and the greatest value.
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
    /// Writes in an empty folder. Also gives the model and residual cubes, for the ranks to fill.
    pub fn new(
        dir: &Path,
        settings: &Settings,
        catalog_identity: &str,
        mapper: &Mapper,
        cubes: &Cubes,
    ) -> Result<(Self, Twins)> {
        let dir = std::path::absolute(dir)?;
        let (first, size, plan) = (&cubes.files[0], cubes.size(), mapper.plan());
        let mut sky = first.image.sky_header(first.beam());
        if cubes.frame.is_stated() {
            sky.push_text("SPECSYS", cubes.frame.standard.specsys());
        }
        let (sky, file) = (stamped(sky), crate::survey::hdf5::create_unbuffered(&dir.join(MAPS_FILE))?);
        put_attribute(&file, "format_version", FORMAT_VERSION)?;
        put_attribute(&file, "reference_pixel", mapper.positions[0].map(|at| at as u64))?;
        let start = Findings {
            v_lsr_kms: mapper.scene.forward.v_lsr_kms,
            entries: plan.entries.clone(),
            molecules: plan.molecules(),
            bounds: plan.bounds,
            ..Findings::default()
        };
        for (name, text) in [
            ("format", FORMAT),
            ("program_version", env!("CARGO_PKG_VERSION")),
            ("catalog_identity", catalog_identity),
            ("settings", &settings_json(settings)?),
            ("start_model", &model_toml(&start, &[])),
            ("fits_header", &sky.cards().collect::<Vec<_>>().join("\n")),
            ("flag_bits", &FLAGS.map(|flag| flag.0).join(" ")),
        ] {
            put_text_attribute(&file, name, text)?;
        }
        let mut maps = Vec::new();
        let fields = fields::all(&mapper.scene.forward, plan);
        let chunk = (PIECE / (fields.len() * size[0])).clamp(1, size[1]);
        for field in fields {
            let dataset = (!field.is_optional).then(|| create(&file, &field, size, chunk)).transpose()?;
            maps.push(Map { field, dataset, rows: None });
        }
        let (names, attempt) = (cube_names(cubes), UNIX_EPOCH.elapsed()?.as_nanos());
        let paths: Vec<[PathBuf; 2]> =
            names.iter().map(|both| both.each_ref().map(|name| dir.join(format!("{attempt}.{name}")))).collect();
        let unfilled = Twins::create(cubes, &mapper.scene, &paths, stamped)?;
        let twins = paths.concat().into_iter().zip(names.concat()).collect();
        Ok((Self { dir, file, size, chunk, maps, rows: 0..0, spectra: Vec::new(), twins, sky }, unfilled))
    }

    /// Takes a piece of a row. The rows must come in order.
    pub fn add(&mut self, [x, y]: &Patch, pixels: &[Option<Mapped>]) -> Result<()> {
        let [width, height] = self.size;
        if y.start >= self.rows.end {
            self.flush()?;
            self.rows = y.start..height.min(y.start + self.chunk);
        }
        for (x, pixel) in x.clone().zip(pixels).filter_map(|(x, pixel)| Some((x, pixel.as_ref()?))) {
            for &(index, value) in &pixel.values {
                let Map { field, rows, .. } = &mut self.maps[index];
                let rows = rows.get_or_insert_with(|| Array2::from_elem((self.rows.len(), width), field.blank()));
                rows[(y.start - self.rows.start, x)] = value;
            }
            self.spectra.extend(pixel.preview.clone());
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        for map in &mut self.maps {
            let Some(rows) = map.rows.take() else { continue };
            let dataset =
                map.dataset.take().map_or_else(|| create(&self.file, &map.field, self.size, self.chunk), Ok)?;
            map.dataset.insert(dataset).write_slice(&rows, s![self.rows.clone(), ..])?;
        }
        Ok(())
    }

    /// Writes each map as FITS.
    pub fn finish(mut self) -> Result<Written> {
        self.flush()?;
        let Self { dir, file, maps, spectra, twins, sky, .. } = self;
        let mut names = Vec::new();
        for (path, name) in twins {
            fs::rename(path, dir.join(&name))?;
            names.push(name);
        }
        let maps: Vec<_> = maps.into_iter().filter_map(|map| Some((map.dataset?, map.field))).collect();
        let side = (THUMBNAIL_VALUES / maps.len()).isqrt().clamp(THUMBNAIL_SIDES[0], THUMBNAIL_SIDES[1]);
        let mut thumbnails = Vec::new();
        for (dataset, field) in maps {
            let name = format!("{MAPS_FOLDER}/{}.fits", field.path());
            let path = dir.join(&name);
            fs::create_dir_all(path.parent().context("a map has a folder")?)?;
            thumbnails.push(export(&dataset, field, &sky, &path, side)?);
            names.push(name);
        }
        put_text_attribute(&file, "fits_files", &names.join("\n"))?;
        file.flush()?;
        file.close()?;
        seal(&dir.join(MAPS_FILE))?;
        Ok(Written { maps: thumbnails, spectra })
    }
}

fn create(file: &hdf5::File, field: &Field, [width, height]: [usize; 2], chunk: usize) -> Result<hdf5::Dataset> {
    let builder = match field.is_flags() {
        true => file.new_dataset::<u16>().fill_value(field.blank() as u16),
        false => file.new_dataset::<f32>().fill_value(field.blank()),
    };
    let builder = builder.obj_track_times(false).chunk((chunk, width)).fletcher32();
    let dataset = builder.shape((height, width)).create(field.path().as_str())?;
    put_text_attribute(&dataset, "unit", field.unit)?;
    put_text_attribute(&dataset, "species", &field.species)?;
    field.rest_mhz.map_or(Ok(()), |rest_mhz| put_attribute(&dataset, "rest_mhz", rest_mhz))?;
    Ok(dataset)
}

fn export(dataset: &hdf5::Dataset, field: Field, sky: &Header, path: &Path, side: usize) -> Result<Thumbnail> {
    let (height, width, is_flags) = (dataset.shape()[0], dataset.shape()[1], field.is_flags());
    let mut header = sky.clone();
    header.push_text("BUNIT", field.unit);
    header.push_text("BTYPE", &field.name);
    header.push_text("SPECIES", &field.species);
    field.rest_mhz.iter().for_each(|rest_mhz| header.push_number("RESTFRQ", 1e6 * rest_mhz));
    if is_flags {
        (0..).zip(FLAGS).for_each(|(bit, (name, _))| header.push_text(&format!("FLAG{}", 1 << bit), name));
    }
    let mut image = Fits::create(path)?;
    image.add_image(&[width, height], is_flags, &header)?;
    let stride = width.max(height).div_ceil(side);
    let values = Array2::zeros((height.div_ceil(stride), width.div_ceil(stride)));
    let mut thumbnail = Thumbnail { field, values, stride, count: 0, most: f32::NAN };
    for rows in pieces(0..height, stride * (PIECE / width / stride).max(1)) {
        let piece: Array2<f32> = dataset.read_slice_2d(s![rows.clone(), ..])?;
        let (few, first) = (piece.slice(s![..;stride, ..;stride]), rows.start / stride);
        thumbnail.values.slice_mut(s![first..first + few.nrows(), ..]).assign(&few);
        // The two lowest flags are for a blank and for a limit.
        thumbnail.count +=
            piece.iter().filter(|&&at| if is_flags { at as u16 & 3 == 0 } else { at.is_finite() }).count();
        thumbnail.most = piece.iter().copied().fold(thumbnail.most, f32::max);
        image.write_box(&[0..width, rows], piece.into_raw_vec_and_offset().0)?;
    }
    image.close()?;
    Ok(thumbnail)
}
