//! A fit in every pixel of a cube.
//!
//! An [`Overview`] finds the brightest pixel and others that differ from it. What is identified there makes the plan,
//! from which each pixel is fitted alone. Last, the models are drawn into cubes like the input.

mod blends;
mod feed;
pub mod fields;
pub mod overview;
mod pixel;
pub mod plan;
pub mod preview;
pub mod start;
mod template;
pub mod tile;
pub mod twins;

pub use feed::Feed;
pub use overview::Overview;

use crate::executor::{Executor, Scene};
use crate::identify::findings::Findings;
use crate::inference::least_squares::Scatter;
use crate::physics::combined_kms;
use crate::settings::{Selection, Settings};
use crate::source::Component;
use crate::survey::Survey;
use crate::survey::cube::Patch;
use crate::survey::fits::pieces;
use anyhow::{Context, Result};
use overview::Position;
use pixel::Probe;
use plan::Plan;
use preview::Thinning;
use start::{Identified, Start};
use std::sync::Arc;
use tile::{Mapped, ProbeTask, Tile};
use twins::{Drawing, Twins};

/// Tiles must be many, so that every core has some, and long, since files are slow in small pieces.
const TILES: usize = 1024;
const TILE_PIXELS: [usize; 2] = [32, 128];
const TILE_VALUES: usize = 1 << 20;
/// Besides the reference pixel.
const MOST_IDENTIFICATIONS: usize = 4;
/// Each estimate of the scatter leans on the one before.
const LESSONS: usize = 3;
/// A third of the least that real lines scatter about the model.
const SLIGHT: Scatter = Scatter { strength: 0.015, shape: 0.015 };
/// Where the scatter of uniform gas starts from.
const LEAST: Scatter = Scatter { strength: 0.003, shape: 0.003 };

pub struct Mapper {
    pub scene: Scene<Plan>,
    /// The pixels at which molecules were identified, or that a model was tried on. The first is the reference.
    pub positions: Vec<[usize; 2]>,
    pub thinning: Thinning,
}

impl Mapper {
    /// Identifies the reference pixel, and then those of the overview's positions that its molecules do not explain.
    ///
    /// `identify` gets a pixel, its spectrum, and the least and greatest velocity of its gas, if the settings' do not hold.
    pub fn exploring(
        settings: &Settings,
        feed: &mut Feed,
        Overview { reference, positions: mut others }: Overview,
        survey: &Survey,
        mut identify: impl FnMut([usize; 2], Survey, Option<[f64; 2]>, &mut dyn Executor) -> Result<Identified>,
    ) -> Result<Self> {
        let mut found = vec![identify(reference, survey.clone(), None, feed.executor)?];
        loop {
            let start = Start::from_findings(settings, &found);
            let is_done = found.len() > MOST_IDENTIFICATIONS
                || matches!(settings.species, Selection::Listed(_)) && !start.has_unseen;
            let (pixels, reach_kms) = (found.iter().map(|at| at.pixel).collect(), start::reach_kms(start.fwhm_kms));
            let mapper =
                (!start.specs.is_empty()).then(|| Self::new(settings, feed, pixels, survey, start)).transpose()?;
            let next = match &mapper {
                _ if is_done => None,
                Some(mapper) => mapper.least_explained(feed, &mut others)?,
                None => (!others.is_empty()).then(|| (others.remove(0).pixel, None)),
            };
            let Some((pixel, v_lsr_kms)) = next else {
                return mapper.context(
                    "no molecule was identified at the reference pixel: name some with --species, choose another \
                     with --pixel, or give a model with --from",
                );
            };
            let Some(mut spectrum) = feed.cubes.read(&pixel.map(|at| at..at + 1))?.remove(0) else { continue };
            log::info!("Pixel {pixel:?} has other lines, and is identified too.");
            feed.cubes.blank_spikes(&mut spectrum);
            let usual_kms = mapper.map(|mapper| mapper.scene.forward.v_lsr_kms).or(settings.v_lsr_kms);
            // It may be another source. But gas that is far from the map's velocity is more likely a chance match.
            let around_kms = usual_kms.map(|kms| [kms - reach_kms, kms + reach_kms]);
            let mut within = |range_kms| -> Result<Identified> {
                let mut there = identify(pixel, spectrum.clone(), range_kms, feed.executor)?;
                for Findings { molecules, v_lsr_kms, .. } in [&mut there.findings].into_iter().chain(&mut there.whole) {
                    let is_near = |gas: &Component| {
                        around_kms
                            .is_none_or(|[low, high]| (low..high).contains(&combined_kms(*v_lsr_kms, gas.offset_kms)))
                    };
                    molecules.retain(|molecule| molecule.components.iter().any(is_near));
                }
                Ok(there)
            };
            let known = v_lsr_kms.map(|kms| within(Some([kms; 2]))).transpose()?;
            let has_gas = |there: &Identified| !there.whole.as_ref().unwrap_or(&there.findings).molecules.is_empty();
            let there = known.filter(has_gas).map_or_else(|| within(around_kms), Ok)?;
            found.push(there);
        }
    }

    /// Fits the positions, which give all other pixels their priors and the scatter of their lines.
    pub fn new(
        settings: &Settings,
        feed: &mut Feed,
        positions: Vec<[usize; 2]>,
        reference: &Survey,
        start: Start,
    ) -> Result<Self> {
        feed.executor.announce("fitting the reference pixel");
        let (forward, plan) = Plan::new(settings, feed.cubes.access(), reference, start);
        let thinning = Thinning::new(&forward.band, feed.cubes.size(), &positions);
        let mut mapper = Self { scene: Scene::new(&Arc::new(forward), plan), positions, thinning };
        let is_uniform = mapper.is_uniform(feed)?;
        if is_uniform {
            Arc::make_mut(&mut mapper.scene.background).scatter = LEAST;
        }
        for _ in 0..LESSONS {
            let (probes, mut plan) = (probe(feed, &mapper.scene, &mapper.positions)?, mapper.plan().clone());
            plan.learn(&mapper.scene.forward, &probes, is_uniform);
            mapper.scene.background = Arc::new(plan);
        }
        Ok(mapper)
    }

    /// Whether the reference pixel's lines follow the model far better than a real source's do, as in a simulation. The
    /// allowance for thick lines would hide that from a fit that starts from the usual scatter.
    fn is_uniform(&self, feed: &mut Feed) -> Result<bool> {
        let scene = Scene::new(&self.scene.forward, Plan { scatter: SLIGHT, ..self.plan().clone() });
        let probes = probe(feed, &scene, &self.positions[..1])?;
        // A few thick lines leave no freedom to measure a scatter with, but their channels still show how well they fit.
        Ok(probes.iter().any(|(_, Probe { scatter, misfit_share, .. })| {
            scatter.strength.max(scatter.shape) < 3.0 * SLIGHT.strength
                || misfit_share.is_some_and(|share| share < 1.5 * SLIGHT.shape)
        }))
    }

    pub fn plan(&self) -> &Plan {
        &self.scene.background
    }

    /// Takes out the position with the most new lines that the plan's molecules leave unexplained at any velocity, and
    /// gives its pixel and the velocity of its gas. Positions with none are dropped.
    fn least_explained(
        &self,
        feed: &mut Feed,
        positions: &mut Vec<Position>,
    ) -> Result<Option<([usize; 2], Option<f64>)>> {
        let probes = probe(feed, &self.scene, &positions.iter().map(|position| position.pixel).collect::<Vec<_>>())?;
        let (forward, mut ranked) = (&self.scene.forward, Vec::new());
        for position in positions.drain(..) {
            let Some((_, probe)) = probes.iter().find(|(pixel, _)| *pixel == position.pixel) else { continue };
            let is_novel = |&&(channel, _): &&(usize, f32)| {
                let segment = forward.band.segment_of(channel);
                let freq_mhz = segment.freq_mhz(channel as f64);
                position.novel_mhz.iter().any(|novel_mhz| (novel_mhz - freq_mhz).abs() <= segment.step_mhz)
            };
            let count = probe.unexplained.iter().filter(is_novel).count();
            let v_lsr_kms = probe.velocities_kms.first().map(|&kms| combined_kms(forward.v_lsr_kms, kms));
            ranked.extend((count > 0).then_some((count, v_lsr_kms, position)));
        }
        ranked.sort_by_key(|(count, ..)| std::cmp::Reverse(*count));
        let mut ranked = ranked.into_iter();
        let first = ranked.next().map(|(_, v_lsr_kms, position)| (position.pixel, v_lsr_kms));
        positions.extend(ranked.map(|(.., position)| position));
        Ok(first)
    }

    /// Fits every pixel and draws its model. `deliver` gets each row in pieces, in order.
    pub fn run(
        &self,
        feed: &mut Feed,
        twins: Twins,
        mut deliver: impl FnMut(&Patch, &[Option<Mapped>]) -> Result<()>,
    ) -> Result<()> {
        let ([width, height], strips) = (feed.cubes.size(), feed.strips());
        let most =
            (width * height / TILES).clamp(TILE_PIXELS[0], TILE_PIXELS[1]).min(TILE_VALUES / feed.cubes.channels());
        let tiles_of = |[x, y]: Patch| {
            let each = x.len().div_ceil(x.len().div_ceil(most.max(1)));
            y.flat_map(move |row| pieces(x.clone(), each).map(move |x| [x, row..row + 1]))
        };
        let tiles: Vec<Patch> = strips.iter().cloned().flat_map(tiles_of).collect();
        let mut drawing = Drawing::new(&self.scene.forward, twins, strips);
        let task = |portion| Tile { portion, thinning: self.thinning.clone() };
        feed.each(&self.scene, &tiles, task, |feed, patch, pixels: Vec<Option<Mapped>>| {
            if patch[0].start == 0 {
                feed.executor.announce(&format!("mapping, {} % done", 100 * patch[1].start / height));
            }
            deliver(patch, &pixels)?;
            drawing.add(feed, pixels.into_iter().map(|pixel| pixel.map(|pixel| pixel.model)))
        })?;
        drawing.finish(feed)
    }
}

/// Fits those pixels that are not blank or masked.
fn probe(feed: &mut Feed, scene: &Scene<Plan>, pixels: &[[usize; 2]]) -> Result<Vec<([usize; 2], Probe)>> {
    let (patches, mut probes): (Vec<Patch>, _) =
        (pixels.iter().map(|pixel| pixel.map(|at| at..at + 1)).collect(), Vec::new());
    feed.each(scene, &patches, ProbeTask, |_, [x, y], probe: Option<Probe>| {
        probes.extend(probe.map(|probe| ([x.start, y.start], probe)));
        Ok(())
    })?;
    Ok(probes)
}
