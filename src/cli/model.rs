//! `spectuner-mpi model`.

use super::frequency::{frequency_mhz, range_mhz};
use super::inputs::{InputArgs, ensure_replaceable};
use crate::catalog::{Catalog, Entry};
use crate::forward::ForwardModel;
use crate::identify::rest_ranges_mhz;
use crate::prepared::PreparedModel;
use crate::settings::Spectrum;
use crate::source::Layer;
use crate::source::spec::MoleculeSpec;
use crate::store::model_file::{self, ModelFile};
use crate::store::{self, RESULTS_FILE, Results};
use crate::survey::band::Band;
use crate::survey::{self, Beam, Survey, Window};
use anyhow::{Context, Result, bail, ensure};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

const MAX_CHANNELS: f64 = 1e8;
/// The kernel draws lines down to a share of the noise, so a spectrum without noise is drawn as if it had this much.
const FAINTEST_K: f32 = 1e-4;

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi model results/model.toml --out fit.dat            On the channels of the run beside it
  spectuner-mpi model my.molfit --like survey.toml --out fit.h5   On the channels of a survey
  spectuner-mpi model my.toml --window 218GHz,222GHz,0.5MHz --dish-m 30 --noise-k 0.02 --out mock.h5";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A model.toml, a molfit file, or a run's folder
    model: PathBuf,
    /// One of XCLASS's iso ratio files, whose isotopologues join their parents in the model
    #[arg(long, value_name = "FILE")]
    iso_ratios: Option<PathBuf>,
    /// The file to write: HDF5 if it ends in .h5 or .hdf5, else two columns of MHz and K
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The first and last channels and their step, in MHz or with units; may be repeated
    #[arg(long, value_name = "LOW,HIGH,STEP", value_parser = window_mhz, conflicts_with = "like")]
    window: Vec<[f64; 3]>,
    /// Take the channels and beams from a survey file, a spectrum or a run's folder [default: the run beside the model]
    #[arg(long, value_name = "PATH")]
    like: Option<PathBuf>,
    /// The diameter of a single dish
    #[arg(long, value_name = "M", value_parser = positive, conflicts_with = "beam_arcsec")]
    dish_m: Option<f64>,
    /// The beam's full width at half power: one number, or MAJOR,MINOR
    #[arg(long, value_name = "ARCSEC", value_parser = positive, value_delimiter = ',')]
    beam_arcsec: Vec<f64>,
    /// The continuum behind the lines, which is left out of the result
    #[arg(long, value_name = "K", value_parser = not_negative)]
    continuum_k: Option<f64>,
    /// Add Gaussian noise of this rms to each channel
    #[arg(long, value_name = "K", default_value = "0", value_parser = not_negative)]
    noise_k: f64,
    /// Scatter each line's strength from LTE by this share, such as 0.1
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = not_negative)]
    scatter: f64,
    /// The seed of the noise and the scatter
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
    /// The source's velocity [default: the model's, else that of --like, else 0]
    #[arg(long, value_name = "KMS", allow_negative_numbers = true)]
    v_lsr_kms: Option<f64>,
    /// A catalogue; repeat to lay one on top of another [default: the model's, else that of --like]
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
    /// A file or a folder of collision rates, for gas with a density; may be repeated [default: those from `catalog fetch`]
    #[arg(long, value_name = "PATH")]
    rates: Vec<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| (0.0..1e9).contains(value)).ok_or("give a number, 0 or more")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|value| *value > 0.0).ok_or("give a number above 0")
}

fn window_mhz(text: &str) -> Result<[f64; 3], String> {
    let (range, step) = text.rsplit_once(',').filter(|(range, _)| range.contains(',')).ok_or("give LOW,HIGH,STEP")?;
    let ([low, high], step) = (range_mhz(range)?, frequency_mhz(step)?);
    let is_sound = step > 0.0 && low > step && high - low >= step;
    is_sound
        .then_some([low, high, step])
        .ok_or("the step must be above 0, and smaller than the window and its frequency".into())
}

pub fn run(args: Args) -> Result<()> {
    ensure_replaceable(&args.out, args.force)?;
    let (survey, molecules) = args.spectrum()?;
    write(&args.out, &survey)?;
    let channels: usize = survey.windows.iter().map(|window| window.temp_k.len()).sum();
    log::info!("Wrote {channels} channels of {molecules} molecules to {}", args.out.display());
    Ok(())
}

/// A model with its names looked up, and its channels.
struct Loaded {
    survey: Survey,
    /// If the channels are a run's: its data as it was fitted, and its baseline.
    fitted: Option<(Band, Vec<f32>)>,
    entries: Vec<Entry>,
    specs: Vec<MoleculeSpec>,
    v_lsr_kms: f64,
}

impl Args {
    /// The model's spectrum, and the number of its molecules.
    pub fn spectrum(&self) -> Result<(Survey, usize)> {
        let Loaded { mut survey, entries, specs, v_lsr_kms, .. } = self.load()?;
        let layers: Vec<Layer> = specs.iter().flat_map(|spec| spec.molecule.layers()).collect();
        self.simulate(&mut survey, entries, &layers, v_lsr_kms);
        let (path, noise_k) = (model_file::locate(&self.model), self.noise_k);
        let name = path.file_name().unwrap_or_default().display();
        survey.notes =
            vec![format!("This spectrum is simulated, by spectuner-mpi from {name}, with {noise_k} K of noise.")];
        Ok((survey, specs.len()))
    }

    /// The model for another program's fit. Unless they are a run's, the channels are averaged in groups of `bin`.
    pub fn prepare(&self, vary: &[String], bin: usize) -> Result<PreparedModel> {
        ensure!(self.noise_k == 0.0 && self.scatter == 0.0, "a prepared model adds no noise and no scatter");
        let Loaded { survey, fitted, entries, specs, v_lsr_kms } = self.load()?;
        let band = match fitted {
            Some((mut band, baseline_k)) => {
                ensure!(bin == 1, "a run's channels are binned already");
                band.data_k.iter_mut().zip(baseline_k).for_each(|(data_k, baseline_k)| *data_k -= baseline_k);
                for (segment, window) in band.segments.iter_mut().zip(&survey.windows) {
                    (segment.beam, segment.continuum_k) = (window.beam, window.continuum_k);
                }
                band
            }
            None if self.window.is_empty() => Band::new(&survey, |_| bin),
            None => {
                let mut band = Band::new(&survey, |_| bin);
                band.data_k.fill(f32::NAN);
                band.noise_k.fill(FAINTEST_K);
                band
            }
        };
        PreparedModel::new(band, &entries, v_lsr_kms, specs, vary)
    }

    fn load(&self) -> Result<Loaded> {
        let path = model_file::locate(&self.model);
        let file = ModelFile::read(&path)?.with_rates(&self.rates).with_iso_ratios(self.iso_ratios.as_deref())?;
        let Results { mut settings, survey, findings, .. } = self.template(&path)?;
        let v_lsr_kms = self.v_lsr_kms.or(file.v_lsr_kms).or(settings.v_lsr_kms).unwrap_or(0.0);
        ensure!(crate::settings::V_LSR_KMS.contains(&v_lsr_kms), "--v-lsr-kms {v_lsr_kms} is no velocity");
        settings.v_lsr_kms = Some(v_lsr_kms);
        let ranges_mhz = rest_ranges_mhz(&settings, &survey);
        let named = [&self.catalog, &file.catalog].into_iter().find(|paths| !paths.is_empty());
        let mut entries = if named.is_some() { Vec::new() } else { findings.entries };
        let specs = file
            .resolve(&mut entries, &ranges_mhz, file.v_lsr_kms.unwrap_or(v_lsr_kms), || {
                Catalog::open(named.unwrap_or(&settings.catalog))
            })?
            .accepted;
        if let Some(bare) = specs.iter().find(|spec| spec.molecule.components.is_empty()) {
            bail!(
                "{} has no components in {}: give it at least one",
                entries[bare.molecule.members[0].entry].name,
                path.display()
            );
        }
        let fitted = (!findings.band.segments.is_empty()).then_some((findings.band, findings.baseline_k));
        Ok(Loaded { survey, fitted, entries, specs, v_lsr_kms })
    }

    /// The channels to compute, with whatever else is known of them.
    fn template(&self, model: &Path) -> Result<Results> {
        ensure!(self.beam_arcsec.len() <= 2, "--beam-arcsec takes one number or two");
        let beam = Beam::from_settings(self.dish_m, &self.beam_arcsec);
        let mut template = if self.window.is_empty() {
            let beside = Some(model.with_file_name(RESULTS_FILE)).filter(|file| file.exists());
            let unsaid = "say which channels to compute, with --window LOW,HIGH,STEP or --like SURVEY";
            self.read_like(&self.like.clone().or(beside).context(unsaid)?)?
        } else {
            let beam = beam.context("give the beam, with --dish-m or --beam-arcsec")?;
            Results { survey: Survey { windows: self.windows(beam)?, ..Survey::default() }, ..Results::default() }
        };
        for window in &mut template.survey.windows {
            window.beam = beam.unwrap_or(window.beam);
            window.continuum_k = self.continuum_k.unwrap_or(window.continuum_k);
        }
        Ok(template)
    }

    fn read_like(&self, path: &Path) -> Result<Results> {
        if path.join(RESULTS_FILE).exists() || path.ends_with(RESULTS_FILE) {
            let mut results = store::read(path)?;
            results.settings.v_lsr_kms = Some(results.findings.v_lsr_kms);
            return Ok(results);
        }
        let reading = Spectrum { dish_m: self.dish_m, beam_arcsec: self.beam_arcsec.clone(), ..Spectrum::default() };
        let mut settings = InputArgs { files: vec![path.into()], reading, ..InputArgs::default() }.survey()?;
        let survey = survey::load(&settings)?;
        settings.v_lsr_kms = survey.frame.on_axis_kms(settings.v_lsr_kms);
        Ok(Results { survey, settings, ..Results::default() })
    }

    fn windows(&self, beam: Beam) -> Result<Vec<Window>> {
        let mut spans = self.window.clone();
        spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
        ensure!(spans.windows(2).all(|pair| pair[0][1] < pair[1][0]), "two of the windows overlap");
        let channels = |[low, high, step]: &[f64; 3]| ((high - low) / step + 1e-6).floor() + 1.0;
        let total: f64 = spans.iter().map(channels).sum();
        ensure!(
            total <= MAX_CHANNELS,
            "the windows have {total:e} channels, and the limit is {MAX_CHANNELS:e}: a step with no unit is in MHz"
        );
        let window = |(index, span): (usize, &[f64; 3])| Window {
            name: format!("window{index}"),
            first_mhz: span[0],
            step_mhz: span[2],
            temp_k: vec![0.0; channels(span) as usize],
            beam,
            noise_k: Some(FAINTEST_K.into()),
            continuum_k: 0.0,
        };
        Ok(spans.iter().enumerate().map(window).collect())
    }

    /// Replaces the survey's data with the model.
    fn simulate(&self, survey: &mut Survey, mut entries: Vec<Entry>, layers: &[Layer], v_lsr_kms: f64) {
        let mut random = Pcg64::seed_from_u64(self.seed);
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        for line in entries.iter_mut().flat_map(|entry| &mut entry.lines).filter(|_| self.scatter > 0.0) {
            line.einstein_a *= (self.scatter * (normal() - 0.5 * self.scatter)).exp();
        }
        for window in &mut survey.windows {
            window.temp_k.fill(0.0);
            window.noise_k = Some(1.0);
            let middle_mhz = window.freq_mhz(0.5 * window.temp_k.len() as f64);
            let stated = layers.iter().find_map(|layer| layer.component.continuum);
            window.continuum_k = stated.map_or(window.continuum_k, |stated| stated.brightness_k(middle_mhz));
        }
        let mut band = Band::new(survey, |_| 1);
        band.noise_k.fill(FAINTEST_K.max(0.1 * self.noise_k as f32));
        let forward = ForwardModel::new(band, &entries, v_lsr_kms);
        let model_k = forward.spectrum(layers.iter().copied());
        for (window, segment) in survey.windows.iter_mut().zip(&forward.band.segments) {
            window.temp_k =
                model_k[segment.channels()].iter().map(|model| model + (self.noise_k * normal()) as f32).collect();
            window.noise_k = (self.noise_k > 0.0).then_some(self.noise_k);
        }
    }
}

fn write(path: &Path, survey: &Survey) -> Result<()> {
    if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("h5") || end.eq_ignore_ascii_case("hdf5")) {
        return store::write_hdf5(path, |file| survey::hdf5::save(file, survey));
    }
    store::write_atomically(path, |scratch| {
        let mut out = BufWriter::new(std::fs::File::create(scratch)?);
        writeln!(out, "# {} Format version 1.\n# frequency (MHz)  intensity (K)", survey.notes.concat())?;
        for window in &survey.windows {
            for (channel, temp_k) in window.temp_k.iter().enumerate() {
                writeln!(out, "{:.6} {temp_k:e}", window.freq_mhz(channel as f64))?;
            }
        }
        Ok(out.flush()?)
    })
}
