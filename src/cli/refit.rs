//! `spectuner-mpi refit`.

use super::frequency::range_mhz;
use super::job::{JobArgs, RESULT_FILES, fingerprint, write_results};
use crate::catalog::{Catalog, Names};
use crate::measure::{self, review};
use crate::settings::{Numbers, Selection, Settings};
use crate::source::spec::MoleculeSpec;
use crate::source::ties::Shared;
use crate::store::model_file::{self, Lookup, Model, ModelFile};
use crate::store::{self, RESULTS_FILE, Results};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi refit                                After editing results/model.toml; writes results-refit
  spectuner-mpi refit --accept CH3NCO --reject SiC2  With no editing
  spectuner-mpi refit --share-t-ex CH3OH,CH3OCHO     One temperature for both; add :150 to hold it there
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
    /// Species whose emitting gas all has one temperature, which is fitted, or held at K; may be repeated
    #[arg(long, value_name = "A,B,..[:K]")]
    share_t_ex: Vec<String>,
    /// Channels to leave out, on the input's frequency axis, in MHz or with a unit; may be repeated
    #[arg(long, value_name = "LOW,HIGH", value_parser = range_mhz)]
    mask_mhz: Vec<[f64; 2]>,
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
            crate::stack::add_candidates(&mut results.findings);
            write_results(&dir, &Results { specs, ..results })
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
        let names = Names::new(results.findings.entries.iter().map(|entry| entry.name.as_str()));
        measure::check_names(&Settings { numbers: self.numbers.clone(), ..Settings::default() }, &names)?;
        self.mask_mhz.iter().try_for_each(|&range| review::mask(&mut results.findings, range))?;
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

    /// The model after the edits that the flags make.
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
        review::provide_gas(&results.settings, &results.findings, &mut accepted);
        for group in &self.share_t_ex {
            share_t_ex(group, &lookup, &mut accepted).with_context(|| format!("--share-t-ex {group}"))?;
        }
        Ok(accepted)
    }
}

fn share_t_ex(group: &str, lookup: &Lookup, specs: &mut [MoleculeSpec]) -> Result<()> {
    let (species, fixed) = group.split_once(':').map_or((group, None), |(species, fixed)| (species, Some(fixed)));
    let kelvins = |text: &str| text.trim_end_matches(['K', 'k']).trim().parse().ok().filter(|k| (2.7..1e5).contains(k));
    let fixed_k =
        fixed.map(|text| kelvins(text).context("give a temperature of 2.7 K or more after the colon")).transpose()?;
    let mut entries = Vec::new();
    for name in names(&[species.into()])? {
        let own = lookup.require(&name)?;
        let emits = |spec: &MoleculeSpec| spec.molecule.components.iter().any(|gas| !gas.foreground);
        let is_there = specs.iter().any(|spec| emits(spec) && own.iter().any(|&entry| spec.has(entry)));
        ensure!(is_there, "{name} has no emitting gas in the model");
        entries.extend(own);
    }
    ensure!(!entries.is_empty(), "name the species");
    let is_taken = |name: &String| {
        specs.iter().flat_map(|spec| spec.sharing.values()).any(|own| *own == Shared::Named(name.clone()))
    };
    let name =
        (1..).map(|number| format!("t_ex_{number}")).find(|name| !is_taken(name)).expect("the numbers do not end");
    review::share_t_ex(specs, &entries, &name, fixed_k);
    Ok(())
}

fn names(texts: &[String]) -> Result<Vec<String>> {
    let Selection::Listed(names) = Selection::parse(texts) else {
        anyhow::bail!("--accept, --reject and --share-t-ex take the names of species")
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
