//! A fit in every pixel of a cube.

pub mod fields;
mod painter;
pub mod start;
pub mod tile;

pub use painter::Painter;

use crate::catalog::Entry;
use crate::cube::tile::{Finding, Measured, Pixel, Plan, Tile};
use crate::executor::{Executor, Scene, TaskHandle};
use crate::forward::ForwardModel;
use crate::identify::findings::Findings;
use crate::inference::{ParameterMap, Part};
use crate::measure::{self, groups};
use crate::physics::C_KMS;
use crate::settings::Settings;
use crate::source::Molecule;
use crate::survey::band::Band;
use crate::survey::cube::{Cubes, Patch};
use crate::survey::fits::pieces;
use crate::survey::{Survey, Window};
use anyhow::Result;
use start::Start;
use std::collections::VecDeque;
use std::sync::Arc;

/// A tile has one global search, so it should be large; and ranks must share the tiles, so it should be small.
const TILE_SIDE: usize = 8;
const TILE_VALUES: usize = 1 << 20;
/// Tiles are read and written in strips of at most this many values, since files are slow in small pieces.
const STRIP_VALUES: usize = 1 << 23;
/// The most values that wait for a rank or are with one.
const WAITING_VALUES: usize = 80 << 20;
/// Binning leaves this many channels across a line: lines away from the reference pixel are often narrower.
const CHANNELS_PER_FWHM: f64 = 6.0;

/// How far, in e-folds, a size, a temperature or a width is expected to be from that at the reference pixel.
const PRIOR_SIGMA: f64 = 0.7;

/// All that decides the fit of a pixel.
pub struct Mapper {
    pub entries: Vec<Entry>,
    pub v_lsr_kms: f64,
    pub bounds: [[f64; 2]; 5],
    pub plan: Plan,
    scene: Scene<()>,
}

/// A strip whose tiles have been submitted.
struct Strip {
    patch: Patch,
    tiles: Vec<TaskHandle<Tile>>,
}

impl Mapper {
    /// Fits the reference pixel, which gives all others their priors and the scatter of their lines.
    pub fn new(settings: &Settings, cubes: &mut Cubes, start: Start, executor: &mut dyn Executor) -> Result<Self> {
        let channels_per_fwhm = |window: &Window| start.fwhm_kms / C_KMS * window.first_mhz / window.step_mhz;
        let bin = |window: &Window| settings.bin.unwrap_or((channels_per_fwhm(window) / CHANNELS_PER_FWHM) as usize);
        let band = Band::new(&cubes.reference_survey(), bin);
        let bounds = start.bounds(&settings.bounds, band.beam_arcsec());
        let Start { entries, specs, v_lsr_kms, fwhm_kms } = start;
        let forward = Arc::new(ForwardModel::new(band, &entries, v_lsr_kms));
        let findings = Findings { bounds, entries, ..Findings::default() };
        let parameter_maps = groups::of(&specs, &findings).into_iter().map(|group| group.parameters).collect();
        let has_continuum = cubes.has_continuum();
        let plan = Plan { parameter_maps, fwhm_kms, scatter: measure::USUAL, has_continuum, seed: settings.seed };
        let scene = Scene { forward, background: Arc::default() };
        let mut mapper = Self { entries: findings.entries, v_lsr_kms, bounds, plan, scene };

        executor.announce("fitting the reference pixel");
        let patch = cubes.reference.map(|at| at..at + 1);
        // Each estimate of the scatter leans on the one before.
        for _ in 0..3 {
            let tasks = mapper.tasks(&patch, cubes.read(&patch)?, 1);
            let ticket = executor.submit(&mapper.scene, tasks).remove(0);
            if let Some(Some(pixel)) = executor.take(ticket)?.first() {
                mapper.plan.scatter = pixel.scatter;
                let mut molecules = pixel.molecules.iter();
                for parameters in &mut mapper.plan.parameter_maps {
                    parameters
                        .parts
                        .clone()
                        .iter()
                        .zip(&mut molecules)
                        .for_each(|(part, at)| recentre(parameters, part, at));
                }
            }
        }
        mapper.plan.parameter_maps.iter_mut().for_each(steady);
        Ok(mapper)
    }

    /// The molecules at the reference pixel, in the order of [`Pixel::molecules`].
    pub fn molecules(&self) -> Vec<Molecule> {
        self.plan.parameter_maps.iter().flat_map(|parameters| parameters.molecules(&parameters.start())).collect()
    }

    /// Fits every pixel, and hands each strip's, row by row, to `deliver`. Strips come in a fixed order.
    pub fn run(
        &self,
        cubes: &mut Cubes,
        executor: &mut dyn Executor,
        mut deliver: impl FnMut(&mut Cubes, &Patch, &[Option<Pixel>]) -> Result<()>,
    ) -> Result<()> {
        let ([width, height], channels) = (cubes.size(), cubes.channels());
        let side = (TILE_VALUES / channels).isqrt().clamp(1, TILE_SIDE);
        let tile_values = side * side * channels;
        let strip_width = side * (STRIP_VALUES / tile_values).clamp(1, 64);
        let mut patches =
            pieces(0..height, side).flat_map(|y| pieces(0..width, strip_width).map(move |x| [x, y.clone()]));
        let most_waiting = (3 * executor.slots()).min(WAITING_VALUES / tile_values);
        let mut strips: VecDeque<Strip> = VecDeque::new();
        loop {
            // The ranks must have work while the first strip is waited for and written.
            while strips.iter().skip(1).map(|strip| strip.tiles.len()).sum::<usize>() < most_waiting.max(1) {
                let Some(patch) = patches.next() else { break };
                let tasks = self.tasks(&patch, cubes.read(&patch)?, side);
                strips.push_back(Strip { tiles: executor.submit(&self.scene, tasks), patch });
            }
            let Some(Strip { patch, tiles }) = strips.pop_front() else { return Ok(()) };
            executor.announce(&format!("mapping, {} % done", 100 * patch[1].start / height));
            let mut pixels = vec![None; patch[0].len() * patch[1].len()];
            for (columns, ticket) in pieces(0..patch[0].len(), side).zip(tiles) {
                let places = (0..patch[1].len()).flat_map(|row| columns.clone().map(move |column| (row, column)));
                for ((row, column), pixel) in places.zip(executor.take(ticket)?) {
                    pixels[row * patch[0].len() + column] = pixel;
                }
            }
            deliver(cubes, &patch, &pixels)?;
        }
    }

    fn tasks(&self, [x, y]: &Patch, mut spectra: Vec<Option<Survey>>, side: usize) -> Vec<Tile> {
        let task = |columns: std::ops::Range<usize>| {
            let rows = spectra.chunks_mut(x.len()).flat_map(|row| row[columns.clone()].iter_mut().map(Option::take));
            Tile::new(self.plan.clone(), [x.start + columns.start, y.start], columns.len(), rows.collect())
        };
        pieces(0..x.len(), side).map(task).collect()
    }
}

/// Has a part of a parameter map start from, and expect, what was measured.
fn recentre(parameters: &mut ParameterMap, part: &Part, measured: &Measured) {
    let Measured { molecule, finding: Finding::Seen(..), .. } = measured else { return };
    let gases = part
        .components
        .iter()
        .zip(&molecule.components)
        .flat_map(|((at, _), gas)| at.iter().copied().zip(gas.values()));
    let ratios = part.members.iter().zip(&molecule.members).map(|(&(_, at), member)| (at, member.ratio));
    for (at, value) in gases.chain(ratios) {
        let variable = &mut parameters.variables[at];
        let x = (if variable.is_log { value.ln() } else { value }).clamp(variable.bounds[0], variable.bounds[1]);
        (variable.start, variable.prior) = (x, variable.prior.map(|[_, sigma]| [x, sigma]));
    }
}

/// Where a pixel's lines cannot tell size, temperature and column apart, noise would otherwise decide between them.
fn steady(parameters: &mut ParameterMap) {
    for ([size, t_ex, _, fwhm, _], _) in parameters.parts.iter().flat_map(|part| &part.components) {
        for &at in [size, t_ex, fwhm] {
            parameters.variables[at].prior.iter_mut().for_each(|[_, sigma]| *sigma = sigma.min(PRIOR_SIGMA));
        }
    }
}
