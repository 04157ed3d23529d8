//! `spectuner-mpi refit`.

use super::job::{JobArgs, RESULT_FILES, fingerprint, write_reviewed};
use crate::catalog::Catalog;
use crate::measure::review;
use crate::settings::{Numbers, Selection};
use crate::source::spec::MoleculeSpec;
use crate::store::model_file::{self, Lookup, Model, ModelFile};
use crate::store::{self, RESULTS_FILE, Results};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi refit                                After editing results/model.toml; writes results-refit
  spectuner-mpi refit --accept CH3NCO --reject SiC2  With no editing
  spectuner-mpi refit my.molfit --from results       Another model, on the data of that run";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("out", |out| out.help("The folder for the new results [default: the earlier one's name, and -refit]")))]
pub struct Args {
    /// A run's folder, a model.toml or a molfit file [default: the run of --from, else results]
    #[arg(value_name = "RUN|MODEL")]
    model: Option<PathBuf>,
    /// The run whose data and settings to use [default: the one beside the model, else results]
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    /// One of XCLASS's iso ratio files, whose isotopologues join their parents in the model
    #[arg(long, value_name = "FILE")]
    iso_ratios: Option<PathBuf>,
    /// Species to add to the model
    #[arg(long, value_name = "A,B,..")]
    accept: Vec<String>,
    /// Species to take out of the model
    #[arg(long, value_name = "A,B,..")]
    reject: Vec<String>,
    /// Where to find species that the run did not search [default: the run's catalogue]
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
    /// A file or a folder of collision rates, for gas with a density; may be repeated [default: the run's]
    #[arg(long, value_name = "PATH")]
    rates: Vec<PathBuf>,
    #[command(flatten)]
    numbers: Numbers,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(args: Args) -> Result<()> {
    if args.job.dry_run {
        let (dir, results, specs) = args.load()?;
        let members = specs.iter().flat_map(|spec| &spec.molecule.members);
        let names: Vec<&str> = members.map(|member| results.findings.entries[member.entry].name.as_str()).collect();
        println!("Model    {}\nResults  {}", names.join(" "), dir.display());
        return Ok(());
    }
    args.job.launch(|cluster| {
        let (dir, mut results, mut specs) = args.load()?;
        let facts = fingerprint("refit", &results.settings, &results.survey, &results.catalog_identity)?;
        let facts = facts.with_checksum("the model", &(&specs, &results.findings.model_k))?;
        cluster.job(args.job.plan(&dir, RESULT_FILES, facts), |executor| {
            review::refit(&results.settings, &mut results.findings, &mut specs, executor)?;
            write_reviewed(&dir, &results, &specs)
        })
    })
}

impl Args {
    /// Where to write, the earlier results, and the model to fit.
    fn load(&self) -> Result<(PathBuf, Results, Vec<MoleculeSpec>)> {
        let model = self.model.as_deref().or(self.from.as_deref()).unwrap_or(Path::new("results"));
        ensure!(model.exists(), "{} does not exist: name a run's folder or a model file", model.display());
        let path = model_file::locate(model);
        let beside = Some(path.with_file_name(RESULTS_FILE)).filter(|file| path != model || file.exists());
        let earlier = self.from.clone().or(beside).unwrap_or("results".into());
        let mut results = store::read(&earlier)?;
        results.settings.numbers = results.settings.numbers.overridden_by(&self.numbers);
        results.settings.numbers.check()?;
        let model = self.resolve(
            &ModelFile::read(&path)?
                .with_rates(if self.rates.is_empty() { &results.settings.rates } else { &self.rates })
                .with_iso_ratios(self.iso_ratios.as_deref())?,
            &mut results,
        )?;
        let specs = self.edited(model, &results)?;
        results.findings.assumptions.push(format!("The model was reviewed, and refitted from {}.", path.display()));
        let dir = self.job.out.clone().map_or_else(|| next_folder(store::folder_of(&earlier)), Ok)?;
        Ok((dir, results, specs))
    }

    /// The file's model. The results gain the entries that it, or `--accept`, needs from the catalogue.
    fn resolve(&self, file: &ModelFile, results: &mut Results) -> Result<Model> {
        let ranges_mhz = results.rest_ranges_mhz();
        let Results { settings, findings, catalog_identity, .. } = results;
        let named = [&self.catalog, &file.catalog].into_iter().find(|paths| !paths.is_empty());
        let mut open = || {
            let catalog = Catalog::open(named.unwrap_or(&settings.catalog))?;
            if !catalog_identity.contains(&catalog.identity()) {
                *catalog_identity += &format!(" + in review, {}", catalog.identity());
            }
            Ok(catalog)
        };
        let model = file.resolve(&mut findings.entries, &ranges_mhz, findings.v_lsr_kms, &mut open)?;
        let accept = names(&self.accept)?;
        let typed = accept.iter().map(|name| (name.as_str(), "--accept".into())).collect();
        model_file::gather(typed, &mut findings.entries, &ranges_mhz, open)?;
        Ok(model)
    }

    /// The model after `--accept` and `--reject`.
    fn edited(&self, Model { mut accepted, candidates }: Model, results: &Results) -> Result<Vec<MoleculeSpec>> {
        let lookup = Lookup::new(&results.findings.entries);
        let accept: Vec<Vec<usize>> = names(&self.accept)?.iter().map(|name| lookup.find(name)).collect();
        for entries in &accept {
            review::accept(&results.settings, &results.findings, &mut accepted, &candidates, entries);
        }
        for name in names(&self.reject)? {
            let entries = lookup.require(&name).context("--reject")?;
            ensure!(!accept.contains(&entries), "{name} is given to both --accept and --reject");
            ensure!(review::reject(&mut accepted, &entries), "--reject {name}: it is not in the model");
        }
        Ok(accepted)
    }
}

fn names(texts: &[String]) -> Result<Vec<String>> {
    let Selection::Listed(names) = Selection::parse(texts) else {
        anyhow::bail!("--accept and --reject take the names of species")
    };
    Ok(names)
}

/// The first of `results-refit`, `results-refit2` and so on that holds no results.
fn next_folder(earlier: &Path) -> Result<PathBuf> {
    let earlier = if earlier.file_name().is_some() { earlier.into() } else { earlier.canonicalize()? };
    let name = earlier.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_end_matches(char::is_numeric).strip_suffix("-refit").unwrap_or(&name);
    let numbers = std::iter::once(String::new()).chain((2..).map(|number: u32| number.to_string()));
    let mut folders = numbers.map(|number| earlier.with_file_name(format!("{stem}-refit{number}")));
    Ok(folders.find(|folder| !folder.join(RESULTS_FILE).exists()).expect("the numbers do not end"))
}
