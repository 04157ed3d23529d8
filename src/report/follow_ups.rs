//! The files of `stack` and `posterior`, which lie in a run's folder and appear in its report.

use super::figure::{self, Format};
use super::sheets::{RunTables, Sheet};
use super::{Naming, file_stems, latex};
use crate::identify::findings::Findings;
use crate::measure::whole::WholeModel;
use crate::posterior::Posterior;
use crate::stack::{self, Stack};
use crate::store::{self, FORMAT_VERSION, Results};
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

pub const STACKS: &str = "stacks";
pub const POSTERIORS: &str = "posteriors";

/// What has been worked out for a run since it finished.
#[derive(Default)]
pub struct FollowUps {
    pub stacks: Vec<Stack>,
    pub posteriors: Vec<Posterior>,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    format_version: u32,
    /// A folder's results can be replaced, and what was worked out from the old ones must then not be shown.
    run: String,
    content: T,
}

fn checksum(findings: &Findings) -> String {
    let mut hash = xxhash_rust::xxh3::Xxh3::new();
    for values in [&findings.band.data_k, &findings.model_k] {
        hash.update(bytemuck::cast_slice(
            &values.iter().filter(|value| !value.is_nan()).copied().collect::<Vec<f32>>(),
        ));
    }
    format!("{:016x}", hash.digest())
}

impl FollowUps {
    /// Those that are saved in a run's folder, and the stacks that made its candidates.
    pub fn of(dir: &Path, findings: &Findings, whole: &WholeModel) -> Self {
        let mut stacks: Vec<Stack> = read_all(&dir.join(STACKS), findings);
        stacks.retain(|stack| stack.velocity_kms.len() > 1 && stack.stacked_sigmas.len() == stack.velocity_kms.len());
        let mut automatic = stack::of_candidates(findings, whole);
        automatic.retain(|own| stacks.iter().all(|saved| saved.species != own.species));
        stacks.extend(automatic);
        stacks.sort_by(|a, b| b.sigmas.total_cmp(&a.sigmas));
        Self { stacks, posteriors: read_all(&dir.join(POSTERIORS), findings) }
    }

    /// The LaTeX of one of their tables.
    fn latex(&self, results: &Results, sheet: fn(&RunTables) -> Sheet) -> Vec<u8> {
        let naming = Naming::new(&results.findings);
        latex::file(&[sheet(&RunTables { results, naming: &naming, qualities: &[], follow_ups: self })]).into()
    }
}

/// A file that cannot be read costs the report only its own figure.
fn read_all<T: DeserializeOwned>(dir: &Path, findings: &Findings) -> Vec<T> {
    let mut paths: Vec<PathBuf> = fs::read_dir(dir).into_iter().flatten().flatten().map(|file| file.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    let run = if paths.is_empty() { String::new() } else { checksum(findings) };
    let read = |path: &PathBuf| -> Result<T> {
        let saved: Saved<T> = serde_json::from_slice(&fs::read(path)?)?;
        ensure!(saved.format_version <= FORMAT_VERSION, "a later release wrote it");
        ensure!(saved.run == run, "it is from other results than these");
        Ok(saved.content)
    };
    let warn = |path: &PathBuf, error| log::warn!("{} is left out: {error:#}", path.display());
    paths.iter().filter_map(|path| read(path).map_err(|error| warn(path, error)).ok()).collect()
}

/// Each file's name and content.
type Files = Vec<(String, Vec<u8>)>;

/// The stem of a species' files; and its figure, with the file that the report reads.
fn figure_files(
    findings: &Findings,
    species: &str,
    content: &impl Serialize,
    svg: String,
    format: Format,
) -> Result<(String, Files)> {
    let entry = findings.entries.iter().position(|entry| entry.name == species);
    let stem = file_stems(findings).swap_remove(entry.with_context(|| format!("these results have no {species}"))?);
    let saved = Saved { format_version: FORMAT_VERSION, run: checksum(findings), content };
    let mut files = format.files(&stem, vec![svg])?;
    files.push((format!("{stem}.json"), serde_json::to_vec(&saved)?));
    Ok((stem, files))
}

/// The files become part of the run, so they go when it is replaced.
fn write_files(dir: &Path, folder: &str, files: Files) -> Result<()> {
    let path = |name: &str| dir.join(folder).join(name);
    files.iter().try_for_each(|(name, bytes)| store::write_bytes(&path(name), bytes))?;
    store::folder::add_to_run(dir, files.iter().map(|(name, _)| path(name)))
}

/// Adds stacks to a run's folder: a figure and a spectrum for each, the tables of all so far, and the report.
pub fn write_stacks(dir: &Path, results: &Results, stacks: &[Stack], format: Format) -> Result<()> {
    let findings = &results.findings;
    for stack in stacks {
        let (stem, mut files) = figure_files(findings, &stack.species, stack, figure::stack(stack)?, format)?;
        files.push((format!("{stem}-spectrum.csv"), stack.spectrum_table().csv()?));
        write_files(dir, STACKS, files)?;
    }
    let all = FollowUps::of(dir, findings, &WholeModel::new(findings));
    let (csv, latex) = (stack::table(&all.stacks).csv()?, all.latex(results, |tables| tables.stacks()));
    write_files(dir, STACKS, vec![("stacks.csv".into(), csv), ("stacks.tex".into(), latex)])?;
    super::write(dir, results)
}

/// Adds a posterior to a run's folder: its corner plot, its tables and its samples, and the report.
pub fn write_posterior(dir: &Path, results: &Results, posterior: &Posterior, format: Format) -> Result<()> {
    let corner = figure::corner(posterior)?;
    let (stem, mut files) = figure_files(&results.findings, &posterior.species, posterior, corner, format)?;
    let alone = FollowUps { posteriors: vec![posterior.clone()], ..FollowUps::default() };
    files.extend([
        (format!("{stem}.csv"), posterior.summary_table().csv()?),
        (format!("{stem}-samples.csv"), posterior.samples_table().csv()?),
        (format!("{stem}.tex"), alone.latex(results, |tables| tables.posteriors())),
    ]);
    write_files(dir, POSTERIORS, files)?;
    super::write(dir, results)
}
