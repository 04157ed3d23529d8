//! `spectuner-mpi init`: a commented survey file, with what the spectra themselves say.

use super::describe::describe_survey;
use super::inputs::{InputArgs, absolute, ensure_replaceable, is_survey_file};
use crate::settings::{Selection, Settings, Spectrum};
use crate::{store, survey};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spectuner-mpi init spw*.fits
  spectuner-mpi init lsb.dat usb.dat --dish-m 30 --v-lsr-kms 64 --out sgrb2.toml")]
pub struct Args {
    /// The spectra, or cubes
    #[arg(value_name = "SPECTRUM", required = true)]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(long, short, value_name = "FILE", default_value = "survey.toml")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// What to search for [default: all]
    #[arg(long, value_name = "all|common|A,B,..")]
    species: Vec<String>,
    /// A catalogue; may be repeated [default: the one from `catalog fetch`]
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
    /// The source's LSR velocity [default: found from the data]
    #[arg(long, value_name = "KMS", allow_negative_numbers = true)]
    v_lsr_kms: Option<f64>,
    #[command(flatten)]
    reading: Spectrum,
}

const BOUNDS: &str = "
# [bounds]                      # linear units; each method has its own defaults
# size_arcsec = [0.2, 5]
# t_ex_k = [10, 400]
# column_cm2 = [1e12, 1e20]
# fwhm_kms = [1, 10]
# offset_kms = [-10, 10]
";

pub fn run(Args { files, out, force, species, catalog, v_lsr_kms, reading }: Args) -> Result<()> {
    ensure!(!files.iter().any(|path| is_survey_file(path)), "init takes spectra, and writes the survey file");
    ensure!(is_survey_file(&out), "--out {}: the name of a survey file ends in .toml", out.display());
    ensure_replaceable(&out, force)?;
    let settings = InputArgs { files, species, catalog, v_lsr_kms, reading, ..InputArgs::default() }.survey()?;
    let folder = absolute(&out).parent().map(Path::to_owned).unwrap_or_default();
    let mut text = top(&settings, &folder);
    let mut unfinished = 0;
    for spectrum in &settings.spectra {
        let near = |path: &PathBuf| relative(path, &folder);
        let (file, continuum_file) = (near(&spectrum.file), spectrum.continuum_file.as_ref().map(near));
        let keys = toml::to_string(&Spectrum { file, continuum_file, ..spectrum.clone() })?;
        text += "\n[[spectrum]]\n";
        text.extend(keys.lines().filter(|line| !line.ends_with(" = []")).flat_map(|line| [line, "\n"]));
        let found = match survey::load(&Settings { spectra: vec![spectrum.clone()], ..Settings::default() }) {
            Ok(survey) => describe_survey(&survey),
            Err(fault) => {
                log::warn!("{fault:#}");
                unfinished += 1;
                format!("TO DO: {fault:#}").replace(&format!("cannot read {}: ", spectrum.file.display()), "")
            }
        };
        text.extend(found.lines().map(|line| format!("# {}\n", line.trim().replace(char::is_control, " "))));
    }
    store::write_bytes(&out, (text + BOUNDS).as_bytes())?;
    match unfinished {
        0 => println!("Wrote {0}. Next: spectuner-mpi run {0}", out.display()),
        _ => println!("Wrote {}. Before a run, see to the lines marked TO DO.", out.display()),
    }
    Ok(())
}

/// The keys above the first table. Those not given are comments that show how.
fn top(settings: &Settings, folder: &Path) -> String {
    let list = |items: Vec<String>| toml::Value::from(items).to_string();
    let catalogs: Vec<_> = settings.catalog.iter().map(|path| relative(path, folder).display().to_string()).collect();
    let species = match &settings.species {
        Selection::All => None,
        Selection::Common => Some("\"common\"".into()),
        Selection::Listed(names) => Some(list(names.clone())),
    };
    let catalog = (!catalogs.is_empty()).then(|| list(catalogs));
    let keys = [
        ("catalog", catalog, "\"cdms.db.gz\"", "the one from `spectuner-mpi catalog fetch`"),
        ("species", species, "[\"CH3OH\", \"CH3CN\"]", "the whole catalogue"),
        ("v_lsr_kms", settings.v_lsr_kms.map(|kms| kms.to_string()), "64.0", "found from the data"),
    ];
    let line = |(key, value, example, default): (&str, Option<String>, &str, &str)| match value {
        Some(value) => format!("{key} = {value}\n"),
        None => format!("{:<32}# left out: {default}\n", format!("# {key} = {example}")),
    };
    let head =
        "# A survey for spectuner-mpi. Paths start from this file's folder. docs/settings.md lists every key.\n\n";
    head.to_owned() + &keys.map(line).concat()
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    path.strip_prefix(folder).map_or_else(|_| absolute(path), Path::to_owned)
}
