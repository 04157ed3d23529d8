//! The tasks that fit pixels.

use super::feed::Portion;
use super::fields;
use super::pixel::{self, Finding, Pixel, Probe};
use super::plan::Plan;
use super::preview::{Preview, Thinning};
use super::twins::Model;
use crate::executor::Task;
use crate::forward::ForwardModel;
use crate::identify::findings::Findings;
use crate::survey::Survey;
use serde::{Deserialize, Serialize};

/// Fits a piece of a row.
#[derive(Serialize, Deserialize)]
pub struct Tile {
    pub(super) portion: Portion,
    pub(super) thinning: Thinning,
}

/// What is kept of a pixel's fit.
#[derive(Serialize, Deserialize)]
pub struct Mapped {
    /// Each map that has a value here, by its index in [`fields::all`].
    pub values: Vec<(usize, f32)>,
    pub(super) model: Model,
    pub preview: Option<Preview>,
}

/// Fits one pixel, for what it can teach the plan.
#[derive(Serialize, Deserialize)]
pub struct ProbeTask(pub(super) Portion);

fn fitter<'a>(forward: &'a ForwardModel, plan: &'a Plan) -> impl FnMut(Survey) -> Pixel + 'a {
    let (band, entries, v_lsr_kms) = (forward.band.clone(), plan.entries.clone(), forward.v_lsr_kms);
    let mut findings =
        Findings { band, entries, v_lsr_kms, fwhm_kms: plan.fwhm_kms, bounds: plan.bounds, ..Findings::default() };
    move |survey| pixel::fit(forward, plan, &mut findings, survey)
}

impl Task for Tile {
    const NAME: &'static str = "tile";
    type Background = Plan;
    /// None for a pixel that had no spectrum.
    type Output = Option<Vec<Option<Mapped>>>;

    fn step(&mut self, forward: &ForwardModel, plan: &Plan) -> Option<Self::Output> {
        let Some(spectra) = self.portion.spectra(&plan.access) else { return Some(None) };
        let ([x, y], fields, mut fit) = (self.portion.patch.clone(), fields::all(forward, plan), fitter(forward, plan));
        let mapped = |(x, spectrum): (usize, Option<Survey>)| {
            let pixel = fit(spectrum?);
            let values = fields.iter().enumerate().filter_map(|(at, field)| Some((at, field.value(&pixel)?))).collect();
            let preview = self.thinning.preview(&forward.band, [x, y.start], &pixel.data_k, &pixel.model_k);
            let seen = pixel.molecules.into_iter().filter(|measured| matches!(measured.finding, Finding::Seen { .. }));
            let model =
                Model { molecules: seen.map(|measured| measured.molecule).collect(), continuum_k: pixel.continuum_k };
            Some(Mapped { values, model, preview })
        };
        Some(Some(x.zip(spectra).map(mapped).collect()))
    }

    fn weight(&self, _: &ForwardModel) -> u64 {
        self.portion.pixels()
    }
}

impl Task for ProbeTask {
    const NAME: &'static str = "probe";
    type Background = Plan;
    type Output = Option<Option<Probe>>;

    fn step(&mut self, forward: &ForwardModel, plan: &Plan) -> Option<Self::Output> {
        let spectrum = self.0.spectra(&plan.access).map(|mut spectra| spectra.remove(0));
        Some(spectrum.map(|spectrum| spectrum.map(fitter(forward, plan)).map(|pixel| pixel.probe)))
    }

    fn weight(&self, _: &ForwardModel) -> u64 {
        1
    }
}
