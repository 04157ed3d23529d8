//! From settings to a folder of maps: the steps of `map`, for the command line and for other programs.

use crate::catalog::Catalog;
use crate::cube::start::{Identified, Start};
use crate::cube::{Feed, Mapper, Overview};
use crate::error::{Blame, ErrorKind};
use crate::executor::Executor;
use crate::identify::rest_ranges_mhz;
use crate::physics::redshift;
use crate::pipeline::Inputs;
use crate::report::{describe_window, write_folder};
use crate::settings::Settings;
use crate::source::spec::MoleculeSpec;
use crate::store::maps::{MAPS_FILE, MAPS_FOLDER, Writer, cube_names};
use crate::store::model_file::{self, ModelFile};
use crate::survey::Survey;
use crate::survey::cube::Cubes;
use crate::{report, store};
use anyhow::{Context, Result};
use std::path::Path;

/// Holds the identification at the reference pixel.
const REFERENCE_FOLDER: &str = "reference";
/// Holds those at other pixels, each in a folder `X_Y`.
const POSITIONS_FOLDER: &str = "positions";

/// Cubes whose settings, headers and species have been read and found good.
pub struct CubeInputs {
    pub cubes: Cubes,
    /// Its survey has the cubes' windows, and no data.
    pub inputs: Inputs,
    /// What to fit, if nothing is to be identified.
    pub model: Option<Vec<MoleculeSpec>>,
}

impl CubeInputs {
    /// `from` is a model file or a run's folder, and `iso_ratios` one of XCLASS's files that adds isotopologues to it.
    pub fn load(mut settings: Settings, from: Option<&Path>, iso_ratios: Option<&Path>) -> Result<Self> {
        settings.check().blame(ErrorKind::Settings)?;
        let cubes = Cubes::open(&settings).blame(ErrorKind::Spectrum)?;
        let Some(path) = from else {
            return Ok(Self { inputs: Inputs::of_survey(cubes.outline(), settings, None)?, cubes, model: None });
        };
        let model = ModelFile::read(&model_file::locate(path))?.with_iso_ratios(iso_ratios)?;
        let model = model.with_rates(&settings.rates);
        if settings.catalog.is_empty() {
            settings.catalog = model.catalog.clone();
        }
        let mut inputs = Inputs::of_survey(cubes.outline(), settings, model.v_lsr_kms)?;
        let v_lsr_kms = inputs.settings.v_lsr_kms.context("the model's offsets need a v_LSR: add --v-lsr-kms")?;
        let ranges_mhz = rest_ranges_mhz(&inputs.settings, &inputs.survey);
        let catalog = || Catalog::open(&inputs.settings.catalog);
        let specs = model.resolve(&mut inputs.entries, &ranges_mhz, v_lsr_kms, catalog)?.accepted;
        Ok(Self { cubes, inputs, model: Some(specs) })
    }

    /// The files and folders that [`Self::map`] would replace.
    pub fn outputs(&self) -> Vec<String> {
        let own = [MAPS_FILE, MAPS_FOLDER, REFERENCE_FOLDER, POSITIONS_FOLDER, report::FILE].map(String::from);
        own.into_iter().chain(cube_names(&self.cubes).concat()).collect()
    }

    /// Fits every pixel, replaces the run in `dir` and gives a summary. The caller holds [`store::folder::lock`].
    pub fn map(self, dir: &Path, executor: &mut dyn Executor) -> Result<String> {
        let Self { cubes, inputs, model } = self;
        store::folder::replace_run(dir, |staging| fill(staging, Feed::new(cubes, executor), inputs, model))
    }
}

/// The inputs of a run on one pixel, whose gas may be known to lie in a range of velocities on the survey's axis.
fn at_pixel(inputs: &Inputs, pixel: [usize; 2], survey: Survey, range_kms: Option<[f64; 2]>) -> Inputs {
    let mut there = Inputs { survey, ..inputs.clone() };
    there.settings.spectra.iter_mut().for_each(|spectrum| spectrum.pixel = Some(pixel));
    // The dust toward one pixel is not that of the others.
    there.settings.numbers.zones = Some(false);
    if let Some([low, high]) = range_kms {
        there.settings.v_lsr_kms = (low == high).then_some(low);
        there.settings.redshift_range = (low < high).then(|| [low, high].map(redshift));
        there.stated_v_lsr_kms = there.settings.v_lsr_kms.map(|kms| there.survey.frame.velocity_kms(kms));
    }
    there
}

/// Fills a folder, and gives the summary.
fn fill(dir: &Path, mut feed: Feed, inputs: Inputs, model: Option<Vec<MoleculeSpec>>) -> Result<String> {
    let overview = Overview::new(&mut feed, model.is_some())?;
    let (reference, settings) = (overview.reference, &inputs.settings);
    let survey = feed.cubes.learn_from(reference)?;
    survey.notes.iter().for_each(|note| log::info!("{note}"));
    log::info!("The reference pixel is {reference:?}.");
    let mut identified = Vec::new();
    let mapper = match model {
        Some(specs) => {
            let start = Start::from_model(settings, (reference, &survey), inputs.entries.clone(), specs)?;
            Mapper::new(settings, &mut feed, vec![reference], &survey, start)?
        }
        None => {
            let identify = |pixel, survey, range_kms, executor: &mut dyn Executor| {
                let [x, y] = pixel;
                let folder =
                    if pixel == reference { REFERENCE_FOLDER.into() } else { format!("{POSITIONS_FOLDER}/{x}_{y}") };
                let (results, whole) = at_pixel(&inputs, pixel, survey, range_kms).identify_all(executor)?;
                write_folder(&dir.join(&folder), &results)?;
                identified.push((pixel, folder));
                // A position may be tried at two velocities.
                identified.dedup();
                Ok(Identified { pixel, findings: results.findings, whole })
            };
            Mapper::exploring(settings, &mut feed, overview, &survey, identify)?
        }
    };
    let cannot_write = || "cannot write the maps";
    let (mut writer, twins) =
        Writer::new(dir, &inputs.stated_settings(), &inputs.catalog_identity, &mapper, &feed.cubes)
            .with_context(cannot_write)?;
    mapper.run(&mut feed, twins, |patch, pixels| writer.add(patch, pixels).with_context(cannot_write))?;
    feed.executor.announce("writing the maps");
    let written = writer.finish().with_context(cannot_write)?;
    let windows =
        survey.windows.iter().map(|window| ("Window", format!("{}: {}", window.name, describe_window(window))));
    let rows = windows.chain(survey.notes.iter().map(|note| ("Note", note.clone())));
    let rows = rows.chain([("Catalogue", inputs.catalog_identity.clone())]).collect();
    let page = report::maps::html(&feed.cubes, &mapper, &written, rows, &identified)?;
    store::write_bytes(&dir.join(report::FILE), page.as_bytes())?;
    Ok(report::maps::summary(&written.maps))
}
