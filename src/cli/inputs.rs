//! The flags that say what to read.

use crate::error::{Blame, ErrorKind};
use crate::settings::{Loss, Method, Numbers, Selection, Settings, Spectrum};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const DEFAULT_SURVEY: &str = "survey.toml";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct InputArgs {
    /// Survey files, or the spectra of one survey [default: survey.toml]
    #[arg(value_name = "SURVEY.toml|SPECTRUM")]
    pub files: Vec<PathBuf>,
    /// How to identify the lines [default: joint]
    #[arg(long, ignore_case = true)]
    pub method: Option<Method>,
    /// What the paper's method minimises [default: peaks]
    #[arg(long, ignore_case = true)]
    pub loss: Option<Loss>,
    /// What to search for [default: all]
    #[arg(long, value_name = "all|common|A,B,..")]
    pub species: Vec<String>,
    /// A catalogue; repeat to lay one on top of another [default: the one from `catalog fetch`]
    #[arg(long, value_name = "PATH")]
    pub catalog: Vec<PathBuf>,
    /// A file or a folder of LAMDA collision rates: fit those molecules out of LTE where that is clearly better
    #[arg(long, value_name = "PATH")]
    pub rates: Vec<PathBuf>,
    /// The seed of all random numbers [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Channels to average before fitting [default: from the line width]
    #[arg(long, value_name = "N")]
    pub bin: Option<usize>,
    /// The source's LSR velocity [default: found from the data]
    #[arg(long, value_name = "KMS", allow_negative_numbers = true)]
    pub v_lsr_kms: Option<f64>,
    /// The source's redshift, or the range in which to seek it
    #[arg(
        long,
        value_name = "Z|LOW,HIGH",
        value_delimiter = ',',
        allow_negative_numbers = true,
        conflicts_with = "v_lsr_kms"
    )]
    pub redshift: Vec<f64>,
    /// The kind of source: hot-core, cold-cloud, evolved-star, galaxy or diffuse-gas [default: found from the data]
    #[arg(long, value_name = "KIND")]
    pub source: Option<String>,
    /// A file of priors, to lay on top of the program's own
    #[arg(long, value_name = "TOML")]
    pub priors: Option<PathBuf>,
    /// The source's typical line width [default: found from the data]
    #[arg(long, value_name = "KMS")]
    pub fwhm_kms: Option<f64>,
    /// Any key of a survey file, as in 'bounds.t_ex_k=[10,300]'; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    #[command(flatten)]
    pub reading: Spectrum,
    #[command(flatten)]
    pub numbers: Numbers,
}

impl InputArgs {
    /// The surveys to run, each with a name of its own that can serve as a folder's.
    ///
    /// A bad survey file fails alone, so that the others can still run.
    pub fn surveys(&self) -> Result<Vec<(String, Result<Settings>)>> {
        if self.files.is_empty() {
            ensure!(
                Path::new(DEFAULT_SURVEY).exists(),
                "there is no {DEFAULT_SURVEY} here: name a survey file or spectra, or write one with \
                 `spectuner-mpi init SPECTRUM...`"
            );
            return Self { files: vec![DEFAULT_SURVEY.into()], ..self.clone() }.surveys();
        }
        let in_folder = |path: &PathBuf| Some(path.join(DEFAULT_SURVEY)).filter(|inner| inner.is_file());
        let files: Vec<_> = self.files.iter().map(|path| in_folder(path).unwrap_or_else(|| path.clone())).collect();
        let (surveys, spectra): (Vec<_>, Vec<_>) = files.iter().partition(|path| is_survey_file(path));
        if let (Some(survey), Some(spectrum)) = (surveys.first(), spectra.first()) {
            let (survey, spectrum) = (survey.display(), spectrum.display());
            anyhow::bail!("give survey files or spectra, not both: list {spectrum} in {survey} as a [[spectrum]]");
        }
        if let Some(first) = spectra.first() {
            let spectra = spectra.iter().map(|path| Spectrum::of(absolute(path))).collect();
            let settings = Settings::of_pieces(&self.set).and_then(|set| self.finish(Settings { spectra, ..set }));
            return Ok(vec![(name_of(first), settings)]);
        }
        let mut taken = BTreeSet::new();
        let named = surveys.into_iter().map(|path| {
            let stem = name_of(path);
            let numbered = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}-{n}") });
            let name = numbered.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default();
            let finish = |settings| self.finish(settings).with_context(|| format!("in {}", path.display()));
            (name, Settings::read_under(path, &self.set).and_then(finish))
        });
        Ok(named.collect())
    }

    /// The settings of a command that takes one survey.
    pub fn survey(&self) -> Result<Settings> {
        let mut surveys = self.surveys()?;
        ensure!(surveys.len() == 1, "this command takes one survey file, and was given {}", surveys.len());
        surveys.remove(0).1
    }

    /// Lays the flags on top, and checks the result.
    fn finish(&self, mut settings: Settings) -> Result<Settings> {
        if !self.species.is_empty() {
            settings.species = Selection::parse(&self.species);
        }
        if !self.catalog.is_empty() {
            settings.catalog = self.catalog.iter().map(|path| absolute(path)).collect();
        }
        if !self.rates.is_empty() {
            settings.rates = self.rates.iter().map(|path| absolute(path)).collect();
        }
        settings.method = self.method.unwrap_or(settings.method);
        settings.loss = self.loss.unwrap_or(settings.loss);
        settings.seed = self.seed.unwrap_or(settings.seed);
        settings.bin = self.bin.or(settings.bin);
        settings.v_lsr_kms = self.v_lsr_kms.or(settings.v_lsr_kms);
        settings.set_redshift(&self.redshift).blame(ErrorKind::Settings)?;
        settings.source = self.source.clone().or(settings.source);
        settings.priors = self.priors.as_deref().map(absolute).or(settings.priors);
        settings.fwhm_kms = self.fwhm_kms.or(settings.fwhm_kms);
        settings.spectra = settings.spectra.into_iter().map(|one| one.overridden_by(&self.reading)).collect();
        settings.numbers = settings.numbers.overridden_by(&self.numbers);
        settings.check().blame(ErrorKind::Settings)?;
        Ok(settings)
    }
}

/// Refuses to replace the one file that a command writes, unless told to.
pub fn ensure_replaceable(out: &Path, force: bool) -> Result<()> {
    ensure!(force || !out.exists(), "{} exists: give another --out, or --force to replace it", out.display());
    Ok(())
}

pub fn is_survey_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// A file's stem, or its folder's name where the stem is just `survey`.
fn name_of(path: &Path) -> String {
    let path = absolute(path);
    let folder = path.parent().and_then(Path::file_name).filter(|_| path.ends_with(DEFAULT_SURVEY));
    let name = folder.or(path.file_stem()).unwrap_or_default().to_string_lossy();
    if name.trim_matches('.').is_empty() { "survey".into() } else { name.into_owned() }
}
