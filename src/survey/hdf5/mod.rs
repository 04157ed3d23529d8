//! Spectra in HDF5: a group for each window.

mod guard;
mod read;

pub use guard::guarded;
pub use read::frame;
pub(super) use read::read;

use super::{AtRest, Beam, Frame, Survey, Window};
use anyhow::Result;
use hdf5::types::VarLenUnicode;
use hdf5::{File, FileBuilder, H5Type, Location};
use hdf5_sys::h5::H5set_free_list_limits;
use std::path::Path;

const FORMAT: &str = "spectuner-mpi spectra";
const FORMAT_VERSION: u32 = 1;

/// Puts a survey into an empty file, as input for a later run.
pub fn save(file: &File, survey: &Survey) -> Result<()> {
    put_text_attribute(file, "format", FORMAT)?;
    put_attribute(file, "format_version", FORMAT_VERSION)?;
    put_text_attribute(file, "notes", &survey.notes.join("\n"))?;
    put_frame(file, survey.frame)?;
    for (index, window) in survey.windows.iter().enumerate() {
        write_window(&file.create_group(&format!("window{index}"))?, window)?;
    }
    Ok(())
}

/// As [`frame`] reads it.
pub fn put_frame(root: &Location, frame: Frame) -> Result<()> {
    if frame.is_stated() {
        let name = if frame.at_rest == AtRest::Source { "source_frame_kms" } else { "observer_frame_kms" };
        put_attribute(root, name, frame.rest_kms)?;
        put_text_attribute(root, "specsys", frame.standard.specsys())?;
    }
    Ok(())
}

/// Cluster file systems often refuse locks, and these files are never changed in place.
pub fn without_locks() -> FileBuilder {
    let mut builder = File::with_options();
    builder.with_fapl(|access| access.file_locking(false));
    builder
}

/// A new file without buffers, which would lose data unnoticed on a full disk: HDF5 empties a dataset's when it is
/// dropped, where no error can be returned.
pub fn create_unbuffered(path: &Path) -> Result<File> {
    without_locks().with_fapl(|access| access.sieve_buf_size(0).chunk_cache(0, 0, 1.0)).create(path).map_err(plain)
}

pub fn create(path: &Path, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    // HDF5 takes two buffers of 1 MB for each text that it writes, and by default keeps only 1 MB for reuse. The other
    // limits are its defaults.
    // SAFETY: it only sets numbers, under the crate's lock.
    hdf5::sync::sync(|| unsafe { H5set_free_list_limits(1 << 20, 64 << 10, 4 << 20, 256 << 10, 16 << 20, 4 << 20) });
    let file = create_unbuffered(path)?;
    fill(&file).map_err(|error| error.downcast().map_or_else(|other| other, plain))?;
    file.flush().and_then(|()| file.close()).map_err(plain)
}

/// HDF5 buries the system's error among pointers and offsets.
fn plain(error: hdf5::Error) -> anyhow::Error {
    let code = error.to_string().split_once("errno = ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    code.map_or(error.into(), |code| std::io::Error::from_raw_os_error(code).into())
}

fn write_window(group: &hdf5::Group, window: &Window) -> Result<()> {
    let freq_mhz: Vec<f64> = (0..window.temp_k.len()).map(|channel| window.freq_mhz(channel as f64)).collect();
    let (frequency, intensity) = (group.new_dataset_builder(), group.new_dataset_builder());
    let frequency = frequency.shuffle().deflate(4).with_data(&freq_mhz).create("frequency")?;
    let intensity = intensity.with_data(&window.temp_k).create("intensity")?;
    put_text_attribute(&frequency, "unit", "MHz")?;
    put_text_attribute(&intensity, "unit", "K")?;
    put_text_attribute(group, "name", &window.name)?;
    match window.beam {
        Beam::Dish { diameter_m } => put_attribute(group, "dish_m", diameter_m)?,
        Beam::Gaussian { major_arcsec, minor_arcsec } => {
            group.new_attr_builder().with_data(&[major_arcsec, minor_arcsec]).create("beam_arcsec")?;
        }
    }
    if let Some(noise_k) = window.noise_k {
        put_attribute(group, "noise_k", noise_k)?;
    }
    put_attribute(group, "continuum_k", window.continuum_k)
}

pub fn unicode(text: &str) -> VarLenUnicode {
    text.parse().or_else(|_| text.replace('\0', "\u{fffd}").parse()).expect("only NUL is refused")
}

pub fn put_attribute<T: H5Type>(place: &Location, name: &str, value: T) -> Result<()> {
    Ok(place.new_attr::<T>().create(name)?.write_scalar(&value)?)
}

pub fn put_text_attribute(place: &Location, name: &str, text: &str) -> Result<()> {
    put_attribute(place, name, unicode(text))
}
