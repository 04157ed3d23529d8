//! survey.toml.

use super::{Bounds, Criteria, Kinship, Loss, Method, Numbers, Selection, Settings, Shared, Spectrum, Swarm};
use crate::error::{Blame, Error, ErrorKind};
use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Room for tens of thousands of windows.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    name: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    catalog: Vec<PathBuf>,
    #[serde(deserialize_with = "one_or_many")]
    rates: Vec<PathBuf>,
    #[serde(deserialize_with = "some_one_or_many")]
    species: Option<Vec<String>>,
    v_lsr_kms: Option<f64>,
    #[serde(deserialize_with = "one_or_many")]
    redshift: Vec<f64>,
    source: Option<String>,
    priors: Option<PathBuf>,
    fwhm_kms: Option<f64>,
    method: Option<String>,
    loss: Option<String>,
    seed: Option<u64>,
    bin: Option<usize>,
    #[serde(deserialize_with = "one_or_many")]
    ignore_mhz: Vec<f64>,
    mask: Option<PathBuf>,
    spectrum: Vec<Spectrum>,
    bounds: Bounds,
    swarm: Swarm,
    criteria: Criteria,
    shared: Shared,
    numbers: Numbers,
    components: BTreeMap<String, usize>,
    kinship: BTreeMap<String, Kinship>,
}

impl Settings {
    /// Reads a survey file. Call [`Settings::check`] once the flags have been laid on top.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self::read_under(path, &[])?)
    }

    /// The same, with further pieces of TOML laid on top.
    pub(crate) fn read_under(path: &Path, pieces: &[String]) -> Result<Self> {
        let read = || {
            let text = overlaid(read_text(path)?, pieces)?;
            Self::parse(&text, std::path::absolute(path)?.parent().unwrap_or(Path::new("/")))
        };
        read().with_context(|| format!("cannot read {}", path.display())).blame(ErrorKind::Settings)
    }

    /// From pieces of TOML alone, whose paths are relative to the working folder.
    pub(crate) fn of_pieces(pieces: &[String]) -> Result<Self> {
        Self::parse(&overlaid(String::new(), pieces)?, Path::new("")).blame(ErrorKind::Settings)
    }

    /// Reads the text of a survey file whose paths are relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let file: File = toml::from_str(text).map_err(|error| anyhow!("{error}{}", hint(error.message())))?;
        let locate = |path: PathBuf| match (path.strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ if path.as_os_str().is_empty() => path,
            _ => folder.join(path),
        };
        let spectra = file.spectrum.into_iter().map(|spectrum| Spectrum {
            file: locate(spectrum.file),
            continuum_file: spectrum.continuum_file.map(locate),
            ..spectrum
        });
        ensure!(file.v_lsr_kms.is_none() || file.redshift.is_empty(), "give v_lsr_kms or redshift, not both");
        let mut settings = Self {
            name: file.name,
            spectra: spectra.collect(),
            catalog: file.catalog.into_iter().map(locate).collect(),
            rates: file.rates.into_iter().map(locate).collect(),
            species: file.species.map_or(Selection::All, |names| Selection::parse(&names)),
            v_lsr_kms: file.v_lsr_kms,
            redshift_range: None,
            source: file.source,
            priors: file.priors.map(locate),
            fwhm_kms: file.fwhm_kms,
            method: choice::<Method>("method", file.method)?,
            loss: choice::<Loss>("loss", file.loss)?,
            seed: file.seed.unwrap_or(Self::default().seed),
            bin: file.bin,
            ignore_mhz: file.ignore_mhz,
            bounds: file.bounds,
            swarm: file.swarm,
            criteria: file.criteria,
            shared: file.shared,
            numbers: file.numbers,
            components: file.components,
            kinship: file.kinship,
            mask: file.mask.map(locate),
        };
        settings.set_redshift(&file.redshift)?;
        Ok(settings)
    }
}

/// Each piece's keys replace the text's own, one by one.
fn overlaid(text: String, pieces: &[String]) -> Result<String> {
    fn lay(below: &mut toml::Table, above: toml::Table) {
        for (key, value) in above {
            match (below.get_mut(&key), value) {
                (Some(toml::Value::Table(inner)), toml::Value::Table(value)) => lay(inner, value),
                (_, value) => _ = below.insert(key, value),
            }
        }
    }
    if pieces.is_empty() {
        return Ok(text);
    }
    let mut table = text.parse()?;
    for piece in pieces {
        lay(&mut table, piece.parse().context("--set takes KEY=VALUE, as in a survey file")?);
    }
    Ok(table.to_string())
}

/// The text of a file of settings, in UTF-8 or UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let file = std::fs::File::open(path)?.take(MAX_BYTES);
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_string(&mut text)?;
    ensure!((text.len() as u64) < MAX_BYTES, "it is over {} MB, so it is no survey file", MAX_BYTES >> 20);
    Ok(text)
}

fn choice<T: clap::ValueEnum + Default>(key: &str, word: Option<String>) -> Result<T> {
    let Some(word) = word else { return Ok(T::default()) };
    T::from_str(word.trim(), true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = values.map(|value| format!("\"{}\"", value.get_name())).collect();
        anyhow!("{key} = \"{word}\": use {}", names.join(" or "))
    })
}

/// The remedy for the usual slips, from the parser's complaint.
fn hint(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.contains("map, expected a sequence") {
        return "Each spectrum starts with [[spectrum]], in double brackets.".into();
    }
    let (true, Some(key)) = (message.starts_with("unknown field"), quoted.next()) else { return String::new() };
    let fits = |text: String| !matches!(toml::from_str::<File>(&text), Err(e) if e.message().starts_with("unknown f"));
    if fits(format!("{key} = 0")) {
        return format!("Move `{key}` to the top of the file, above the first [table].");
    }
    if fits(format!("[[spectrum]]\n{key} = 0")) {
        return format!("Put `{key}` under each [[spectrum]].");
    }
    let likeness = |known: &str| strsim::jaro_winkler(&key.to_lowercase(), known);
    let nearest = quoted.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|known| likeness(known) > 0.8);
    nearest.map(|known| format!("Did you mean `{known}`?")).unwrap_or_default()
}

/// Takes `x` for `[x]`.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    if !input.is_human_readable() {
        return Vec::deserialize(input);
    }
    let value = toml::Value::deserialize(input)?;
    let one = T::deserialize(value.clone()).map(|one| vec![one]);
    let all = if value.is_array() { one.or_else(|_| Vec::deserialize(value)) } else { one };
    all.map_err(|error| serde::de::Error::custom(error.message()))
}

fn some_one_or_many<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    one_or_many(input).map(Some)
}
