//! `spectuner-mpi export`.

use super::frequency::{frequency_mhz, range_mhz};
use crate::cores;
use crate::identify::findings::{Findings, Status, Verdict};
use crate::report::figure::{self, Atlas, Highlight};
use crate::report::species::SpeciesReports;
use crate::report::{self, Format, Naming, typeset};
use crate::store::{self, Results, Table};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi export                         Everything, into results/export
  spectuner-mpi export results --only gallery --species CH3CN
  spectuner-mpi export results --only atlas --range 91.9,92.1GHz --species CH3CN --format svg --out figure";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's folder, or its results.h5
    #[arg(default_value = "results")]
    results: PathBuf,
    /// What to write [default: all of these]
    #[arg(long, value_delimiter = ',', value_name = "KIND,..", ignore_case = true)]
    only: Vec<Kind>,
    /// Species to draw galleries of, to highlight in the atlas and to add to the spectra [default: galleries of all
    /// that are accepted]
    #[arg(long, value_name = "A,B,..")]
    species: Vec<String>,
    /// The rest frequencies that the atlas covers: MHz, or with a unit [default: all]
    #[arg(long, value_name = "LOW,HIGH", value_parser = range_mhz)]
    range: Option<[f64; 2]>,
    /// About how wide each strip of the atlas is [default: from the width and number of the lines]
    #[arg(long = "strip", value_name = "WIDTH", value_parser = frequency_mhz)]
    strip_mhz: Option<f64>,
    /// Of the figures
    #[arg(long, default_value = "pdf", ignore_case = true)]
    format: Format,
    /// The folder to write to [default: export, in the run's folder]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace files that differ from the new ones
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Kind {
    /// The labelled spectrum
    Atlas,
    /// Each molecule's strongest lines and population diagram
    Gallery,
    /// LaTeX tables
    Tables,
    /// The data and the model, as CSV
    Spectra,
    /// The model, for XCLASS
    Molfit,
}

/// Each file's path within the folder, and its content.
type Files = Vec<(String, Vec<u8>)>;

pub fn run(args: Args) -> Result<()> {
    ensure!(args.strip_mhz.is_none_or(|width| width > 0.0), "--strip must be above zero");
    let files = args.files(&store::read(&args.results)?)?;
    let dir = args.out.clone().unwrap_or_else(|| store::folder_of(&args.results).join(store::folder::EXPORT_FOLDER));
    ensure!(!files.is_empty(), "there is no gallery to draw: give --species some that have a fit or a limit");
    write_unless_edited(&dir, &files, args.force)?;
    store::folder::add_to_run(store::folder_of(&args.results), files.iter().map(|(name, _)| dir.join(name)))
}

/// A table may have been edited for the paper since it was last written.
pub fn write_unless_edited(dir: &Path, files: &Files, force: bool) -> Result<()> {
    let differs = |(name, new): &&(String, Vec<u8>)| fs::read(dir.join(name)).is_ok_and(|old| old != *new);
    if let Some((name, _)) = files.iter().filter(|_| !force).find(differs) {
        bail!("{} exists and differs: give --force to replace it, or another --out", dir.join(name).display());
    }
    cores::map(files, |(name, content)| store::write_bytes(&dir.join(name), content))
        .into_iter()
        .collect::<Result<()>>()?;
    let listed: BTreeSet<&str> = files.iter().filter_map(|(name, _)| name.split_inclusive('/').next()).collect();
    super::say_written(format_args!("Wrote into {}: {}", dir.display(), Vec::from_iter(listed).join(" ")));
    Ok(())
}

impl Args {
    fn files(&self, results: &Results) -> Result<Files> {
        let findings = &results.findings;
        let wants = |kind| self.only.is_empty() || self.only.contains(&kind);
        let (named, reports) = (findings.named(&self.species)?, SpeciesReports::new(findings));
        let own = || named.iter().filter_map(|verdict| Some((verdict.entry, reports.in_model(verdict)?)));
        let mut files = Files::new();
        if wants(Kind::Atlas) {
            let range_mhz = self.range.unwrap_or([0.0, f64::INFINITY]);
            let (naming, highlight) = (Naming::new(findings), highlight(findings, own()));
            let atlas = Atlas { findings, naming, range_mhz, strip_mhz: self.strip_mhz, highlight };
            files.extend(self.format.files("atlas", atlas.pages()?)?);
        }
        if wants(Kind::Gallery) {
            let accepted = findings.verdicts.iter().filter(|verdict| verdict.status == Status::Accepted);
            let verdicts = if named.is_empty() { accepted.collect() } else { named.clone() };
            files.extend(self.galleries(results, &reports, verdicts)?);
        }
        if wants(Kind::Tables) {
            files.extend(
                report::tables(store::folder_of(&self.results), results, &reports)
                    .into_iter()
                    .map(|(name, text)| (name, text.into())),
            );
        }
        if wants(Kind::Spectra) {
            files.push(("spectra.csv".into(), spectra(findings, own()).csv()?));
        }
        if wants(Kind::Molfit) {
            files.push(("model.molfit".into(), store::model_file::molfit(results).into()));
        }
        Ok(files)
    }

    fn galleries(&self, results: &Results, reports: &SpeciesReports, verdicts: Vec<&Verdict>) -> Result<Files> {
        let (findings, frame) = (&results.findings, results.survey.frame);
        let stems = report::file_stems(findings);
        let draw = |verdict: &Verdict| {
            let (stem, mut files) = (format!("molecules/{}", stems[verdict.entry]), Files::new());
            let Some(report) = reports.of(verdict).filter(|report| !report.gallery.is_empty()) else {
                log::warn!("{} has no fit or limit to draw", findings.entries[verdict.entry].name);
                return Ok(files);
            };
            files
                .extend(self.format.files(&format!("{stem}-lines"), vec![figure::gallery(findings, frame, &report)?])?);
            if report.diagram.levels.len() > 1 {
                files.extend(self.format.files(&format!("{stem}-diagram"), vec![figure::diagram(&report)?])?);
            }
            Ok(files)
        };
        Ok(cores::map(verdicts, draw).into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

fn highlight(findings: &Findings, own: impl Iterator<Item = (usize, Vec<f32>)>) -> Option<Highlight> {
    let (mut entries, mut sum_k) = (BTreeSet::new(), vec![0.0; findings.band.channels()]);
    for (entry, own_k) in own {
        entries.insert(entry);
        sum_k.iter_mut().zip(own_k).for_each(|(sum_k, own_k)| *sum_k += own_k);
    }
    let names = entries.iter().map(|&entry| &findings.entries[entry]);
    let names: BTreeSet<String> = names.map(|entry| typeset::formula(entry.formula())).collect();
    (!entries.is_empty()).then(|| Highlight { name: Vec::from_iter(names).join(" + "), entries, own_k: sum_k })
}

fn spectra(findings: &Findings, own: impl Iterator<Item = (usize, Vec<f32>)>) -> Table<'static> {
    let band = &findings.band;
    let channels = || band.segments.iter().flat_map(|segment| segment.channels().map(move |at| (segment, at)));
    let with = |table: Table<'static>, name: &str, values: &[f32]| {
        table.numbers(name, channels().map(|(_, at)| f64::from(values[at])))
    };
    let mut table = Table::default().numbers("freq_mhz", channels().map(|(segment, at)| segment.freq_mhz(at as f64)));
    let (data, noise) = (("data_k", &band.data_k), ("noise_k", &band.noise_k));
    for (name, values) in [data, noise, ("baseline_k", &findings.baseline_k), ("model_k", &findings.model_k)] {
        table = with(table, name, values);
    }
    own.fold(table, |table, (entry, own_k)| with(table, &format!("{}_k", findings.entries[entry].name), &own_k))
}
