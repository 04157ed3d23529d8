//! The model and residual cubes, which have the input's channels and unit.
//!
//! Each strip has a fixed place in their files, so any rank that sees them can fill it in. cfitsio cannot share a file
//! between processes, so they are written here, as a header and plain big-endian floats.

use super::feed::Feed;
use super::plan::Plan;
use crate::executor::{Scene, Task, TaskHandle};
use crate::forward::ForwardModel;
use crate::source::Molecule;
use crate::survey::Survey;
use crate::survey::band::Band;
use crate::survey::cube::{Access, Cubes, Patch};
use crate::survey::fits::{Header, pieces};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

const FITS_BLOCK: usize = 2880;

/// What was seen in a pixel.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    pub molecules: Vec<Molecule>,
    /// For each window.
    pub continuum_k: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Twins {
    access: Access,
    /// For each input.
    pairs: Vec<Pair>,
}

#[derive(Serialize, Deserialize)]
struct Pair {
    /// On the input's own channels.
    forward: ForwardModel,
    /// The model's and the residual's.
    paths: [OsString; 2],
    header_bytes: usize,
    shape: Vec<usize>,
    /// Which of its axes are x, y and the channels.
    axes: [Option<usize>; 3],
}

impl Twins {
    /// Makes the files, with their headers. The paths must be new ones, or a resumed job would take its strips as drawn.
    pub fn create(
        cubes: &Cubes,
        scene: &Scene<Plan>,
        paths: &[[PathBuf; 2]],
        stamped: impl Fn(Header) -> Header,
    ) -> Result<Self> {
        let (plan, mut pairs) = (&scene.background, Vec::new());
        for (index, (cube, paths)) in cubes.files.iter().zip(paths).enumerate() {
            let (shape, header) = cubes.twin_header(index);
            let header = header_text(&shape, &stamped(header));
            for path in paths {
                let file = File::create_new(path)?;
                file.write_all_at(header.as_bytes(), 0)?;
                file.set_len((header.len() + 4 * shape.iter().product::<usize>()).next_multiple_of(FITS_BLOCK) as u64)?;
            }
            let mut band = Band::new(&Survey { windows: cube.empty_windows(), ..Survey::default() }, |_| 1);
            // The noise only decides which lines are too weak to draw.
            band.noise_k.fill(scene.forward.band.noise_k.iter().copied().fold(f32::MAX, f32::min));
            pairs.push(Pair {
                forward: ForwardModel::of_placed_lines(band, &plan.entries, scene.forward.v_lsr_kms, plan.fwhm_kms),
                paths: paths.clone().map(PathBuf::into_os_string),
                header_bytes: header.len(),
                shape,
                axes: cube.image.axes,
            });
        }
        Ok(Self { access: cubes.access(), pairs })
    }
}

fn header_text(shape: &[usize], rest: &Header) -> String {
    let mut first = Header::default();
    first.push_card(format!("SIMPLE  = {:>20}", "T"));
    first.push_number("BITPIX", -32.0);
    first.push_number("NAXIS", shape.len() as f64);
    (1..).zip(shape).for_each(|(axis, &len)| first.push_number(&format!("NAXIS{axis}"), len as f64));
    let text: String = first.cards().chain(rest.cards()).chain(["END"]).map(|card| format!("{card:80.80}")).collect();
    let padding = " ".repeat(text.len().next_multiple_of(FITS_BLOCK) - text.len());
    text + &padding
}

impl Pair {
    /// A pixel's lines, in the file's unit.
    fn spectrum(&self, cubes: &Cubes, file: usize, model: &Model) -> Vec<f32> {
        let level_k = |window: usize| cubes.share_of(file, window).map_or(0.0, |share| model.continuum_k[share]);
        let mut forward = Cow::Borrowed(&self.forward);
        let is_same =
            self.forward.band.segments.iter().enumerate().all(|(window, at)| at.continuum_k == level_k(window));
        if !is_same && !model.molecules.is_empty() {
            let mut band = self.forward.band.clone();
            band.segments.iter_mut().enumerate().for_each(|(window, at)| at.continuum_k = level_k(window));
            forward = Cow::Owned(self.forward.with_band(band));
        }
        let model_k = forward.spectrum(model.molecules.iter().flat_map(Molecule::layers));
        cubes.files[file].to_raw(forward.band.segments.iter().map(|segment| &model_k[segment.channels()]))
    }

    /// Writes the spectra of a patch, given row by row, into one of the two files.
    fn write(&self, nth: usize, [x, y]: &Patch, spectra: &[Vec<f32>]) -> std::io::Result<()> {
        let mut region: Vec<Range<usize>> = self.shape.iter().map(|&len| 0..len).collect();
        for (axis, range) in self.axes.iter().zip([x, y]) {
            axis.iter().for_each(|&axis| region[axis] = range.clone());
        }
        let strides =
            self.axes.map(|axis| axis.map_or(0, |axis| region[..axis].iter().map(Range::len).product::<usize>()));
        let mut values = vec![[0u8; 4]; region.iter().map(Range::len).product()];
        // Taking a few channels at a time keeps both sides of the transposition in the cache.
        for channels in pieces(0..spectra[0].len(), 16) {
            for (pixel, spectrum) in spectra.iter().enumerate() {
                let start = pixel % x.len() * strides[0] + pixel / x.len() * strides[1];
                channels
                    .clone()
                    .for_each(|channel| values[start + channel * strides[2]] = spectrum[channel].to_be_bytes());
            }
        }
        // Values lie together in the file up to the first axis that the patch does not span.
        let spanned = region.iter().zip(&self.shape).take_while(|(range, len)| range.len() == **len).count();
        let run: usize = region.iter().take(spanned + 1).map(Range::len).product();
        let file = File::options().write(true).open(&self.paths[nth])?;
        for (first, values) in (0..).step_by(run).zip(values.chunks(run)) {
            let (mut left, mut stride, mut place) = (first, 1, 0);
            for (range, len) in region.iter().zip(&self.shape) {
                place += (range.start + left % range.len()) * stride;
                (left, stride) = (left / range.len(), stride * len);
            }
            file.write_all_at(values.as_flattened(), (self.header_bytes + 4 * place) as u64)?;
        }
        // A network file system may report a failed write only on closing, which dropping a file would pass over.
        // SAFETY: the descriptor is ours, and is not used again.
        if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
    }
}

/// Fills a strip of every twin.
#[derive(Clone, Serialize, Deserialize)]
pub struct DrawTask {
    patch: Patch,
    /// Row by row. None for a pixel that had no spectrum.
    models: Vec<Option<Model>>,
}

impl DrawTask {
    fn draw(&self, cubes: &mut Cubes, twins: &Twins) -> Result<()> {
        for (file, pair) in twins.pairs.iter().enumerate() {
            let mut residuals = cubes.files[file].read_raw(&self.patch)?;
            let subtract = |(model, data): (&Option<Model>, &mut Vec<f32>)| {
                let drawn =
                    model.as_ref().map_or_else(|| vec![f32::NAN; data.len()], |at| pair.spectrum(cubes, file, at));
                data.iter_mut().zip(&drawn).for_each(|(data, drawn)| *data -= drawn);
                drawn
            };
            let models: Vec<Vec<f32>> = self.models.iter().zip(&mut residuals).map(subtract).collect();
            for (nth, spectra) in [models, residuals].into_iter().enumerate() {
                pair.write(nth, &self.patch, &spectra).context("cannot write the model and residual cubes")?;
            }
        }
        Ok(())
    }
}

impl Task for DrawTask {
    const NAME: &'static str = "model cubes";
    type Background = Twins;
    /// False if this rank could not. Rank 0 then tries, and reports what it meets.
    type Output = bool;

    fn step(&mut self, _: &ForwardModel, twins: &Twins) -> Option<bool> {
        Some(twins.access.open().is_some_and(|mut cubes| self.draw(&mut cubes, twins).is_ok()))
    }

    fn weight(&self, _: &ForwardModel) -> u64 {
        self.models.len() as u64
    }
}

/// Has each strip drawn once all its pixels are fitted.
pub(super) struct Drawing {
    scene: Scene<Twins>,
    strips: VecDeque<Patch>,
    /// Of the first strip, so far.
    models: Vec<Option<Model>>,
    under_way: VecDeque<(TaskHandle<DrawTask>, DrawTask)>,
}

impl Drawing {
    pub fn new(forward: &Arc<ForwardModel>, twins: Twins, strips: Vec<Patch>) -> Self {
        Self {
            scene: Scene::new(forward, twins),
            strips: strips.into(),
            models: Vec::new(),
            under_way: VecDeque::new(),
        }
    }

    pub fn add(&mut self, feed: &mut Feed, models: impl Iterator<Item = Option<Model>>) -> Result<()> {
        self.models.extend(models);
        if self.strips.front().is_some_and(|[x, y]| x.len() * y.len() == self.models.len())
            && let Some(patch) = self.strips.pop_front()
        {
            let task = DrawTask { patch, models: std::mem::take(&mut self.models) };
            self.under_way.push_back((feed.executor.submit(&self.scene, vec![task.clone()]).remove(0), task));
        }
        // It queues behind the tiles that are out, so by now the oldest is done.
        self.collect(feed, 10 * feed.executor.slots())
    }

    pub fn finish(mut self, feed: &mut Feed) -> Result<()> {
        self.collect(feed, 0)
    }

    fn collect(&mut self, feed: &mut Feed, leave: usize) -> Result<()> {
        for (handle, task) in self.under_way.drain(..self.under_way.len().saturating_sub(leave)) {
            if !feed.executor.take(handle)? {
                task.draw(&mut feed.cubes, &self.scene.background)?;
            }
        }
        Ok(())
    }
}
