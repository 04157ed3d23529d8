//! `spectuner-mpi map`: a fit in every pixel of a cube.

use super::describe::{describe, describe_window};
use super::inputs::InputArgs;
use super::job::{JobArgs, fingerprint, write_folder};
use crate::catalog::Catalog;
use crate::cube::Mapper;
use crate::cube::start::Start;
use crate::executor::Executor;
use crate::identify::rest_ranges_mhz;
use crate::physics::combined_kms;
use crate::pipeline::Inputs;
use crate::report::maps::Facts;
use crate::report::{self};
use crate::settings::Settings;
use crate::source::spec::MoleculeSpec;
use crate::store;
use crate::store::maps::{MAPS_FILE, MAPS_FOLDER, Writer, cube_names};
use crate::store::model_file::{self, ModelFile};
use crate::survey::cube::Cubes;
use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Holds the identification at the reference pixel.
const REFERENCE_FOLDER: &str = "reference";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spectuner-mpi map cube.fits                                 Identify the brightest pixel, and map what is there
  mpirun -n 64 spectuner-mpi map cubes.toml --species CH3OH,CH3CN --out maps
  spectuner-mpi map cubes.toml --from results/reference/model.toml --out edited")]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// Fit the molecules of a model file, or of a run's folder, starting from its values
    #[arg(long, value_name = "MODEL|RUN", conflicts_with = "species")]
    from: Option<PathBuf>,
    /// An image on the cubes' grid; pixels where it is zero or blank are skipped
    #[arg(long, value_name = "FITS")]
    mask: Option<PathBuf>,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(args: Args) -> Result<()> {
    let dir = args.job.out();
    if args.job.dry_run {
        let (cubes, inputs, _) = args.load()?;
        let ([width, height], [x, y]) = (cubes.size(), cubes.reference);
        print!("{}", describe(&inputs.settings, &inputs.survey, &inputs.entries));
        println!("{:<12} {width} x {height}; the windows above are those of [{x}, {y}]", "Pixels");
        println!("{:<12} {}", "Results", dir.display());
        return Ok(());
    }
    args.job.launch(|cluster| {
        let (mut cubes, inputs, specs) = args.load()?;
        let facts = fingerprint("map", &inputs.settings, &inputs.survey, &inputs.catalog_identity)?;
        let facts = facts.with_checksum("the model", &specs)?;
        let cube_names = cube_names(&cubes).concat();
        let outputs = [MAPS_FILE, MAPS_FOLDER, REFERENCE_FOLDER, report::FILE].into_iter();
        let outputs: Vec<&str> = outputs.chain(cube_names.iter().map(String::as_str)).collect();
        cluster.job(args.job.plan(dir, &outputs, facts), |executor| map(dir, &mut cubes, inputs, specs, executor))
    })
}

impl Args {
    /// The cubes, the reference pixel's spectrum with the catalogue's lines in it, and the model if one was named.
    fn load(&self) -> Result<(Cubes, Inputs, Option<Vec<MoleculeSpec>>)> {
        let mut settings = self.inputs.survey()?;
        settings.mask = self.mask.clone().or(settings.mask);
        settings.check()?;
        let stated_v_lsr_kms = settings.v_lsr_kms;
        let cubes = Cubes::open(&settings)?;
        settings.v_lsr_kms = cubes.frame.on_axis_kms(stated_v_lsr_kms);
        let model = self.from.as_ref().map(|path| ModelFile::read(&model_file::locate(path))).transpose()?;
        if let Some(model) = &model {
            settings.v_lsr_kms = settings.v_lsr_kms.or(model.v_lsr_kms);
            ensure!(settings.v_lsr_kms.is_some(), "the model's offsets need a v_LSR: add --v-lsr-kms");
            if settings.catalog.is_empty() {
                settings.catalog = model.catalog.clone();
            }
        }
        let catalog = Catalog::open(&settings.catalog)?;
        catalog.respell(&mut settings)?;
        let (survey, catalog_identity) = (cubes.reference_survey(), catalog.identity());
        let ranges_mhz = rest_ranges_mhz(&settings, &survey);
        let mut entries = if model.is_some() { Vec::new() } else { catalog.select(&settings, &ranges_mhz)? };
        let v_lsr_kms = settings.v_lsr_kms.unwrap_or(0.0);
        let resolve = |model: ModelFile| model.resolve(&mut entries, &ranges_mhz, v_lsr_kms, || Ok(catalog));
        let specs = model.map(resolve).transpose()?.map(|model| model.accepted);
        Ok((
            cubes,
            Inputs {
                others: Vec::new(),
                settings,
                stated_v_lsr_kms,
                survey,
                entries,
                catalog_identity,
                known: Vec::new(),
            },
            specs,
        ))
    }
}

fn map(
    dir: &Path,
    cubes: &mut Cubes,
    inputs: Inputs,
    model: Option<Vec<MoleculeSpec>>,
    executor: &mut dyn Executor,
) -> Result<()> {
    let (settings, catalog_identity) = (inputs.settings.clone(), inputs.catalog_identity.clone());
    inputs.survey.notes.iter().for_each(|note| log::info!("{note}"));
    log::info!("The reference pixel is {:?}.", cubes.reference);
    let has_reference = model.is_none();
    let start = match model {
        Some(specs) => Start::from_model(&settings, &inputs.survey, inputs.entries, specs)?,
        None => {
            let results = inputs.identify(executor)?;
            let start = Start::from_findings(&settings, results.findings.clone())?;
            write_folder(&dir.join(REFERENCE_FOLDER), &results, &[])?;
            start
        }
    };
    let mapper = Mapper::new(&settings, cubes, start, executor)?;
    let cannot_write = || format!("cannot write the maps in {}", dir.display());
    let mut writer = Writer::new(dir, &settings, &catalog_identity, &mapper, cubes).with_context(cannot_write)?;
    mapper.run(cubes, executor, |cubes, patch, pixels| writer.add(cubes, patch, pixels).with_context(cannot_write))?;
    executor.announce("writing the maps");
    let previews = writer.finish(report::maps::SIDE).with_context(cannot_write)?;
    let facts = facts(&settings, cubes, &mapper, catalog_identity, has_reference);
    store::write_bytes(&dir.join(report::FILE), report::maps::html(&facts, &previews)?.as_bytes())?;
    // The results are safe, whether or not anyone is reading.
    let _ = writeln!(std::io::stdout(), "{}\nResults: {}", report::maps::summary(&previews), dir.display());
    Ok(())
}

fn facts(settings: &Settings, cubes: &Cubes, mapper: &Mapper, catalog_identity: String, has_reference: bool) -> Facts {
    let first = &cubes.files[0];
    let [size, t_ex, _, fwhm, offset] = mapper.bounds;
    let scatter = mapper.plan.scatter;
    let mut rows = vec![("Reference pixel", format!("{:?}", cubes.reference))];
    rows.extend(first.image.pixel_arcsec().map(|[x, y]| ("Pixel size", format!("{x:.3}″ × {y:.3}″"))));
    let survey = cubes.reference_survey();
    rows.extend(
        survey.windows.iter().map(|window| ("Window", format!("{}: {}", window.name, describe_window(window)))),
    );
    rows.extend(survey.notes.into_iter().map(|note| ("Note", note)));
    rows.extend([
        (
            "Bounds",
            format!(
                "size {:.2}″ to {:.1}″, T {:.0} to {:.0} K, FWHM {:.1} to {:.1} km/s, {} {:.1} to {:.1} km/s",
                size[0],
                size[1],
                t_ex[0],
                t_ex[1],
                fwhm[0],
                fwhm[1],
                cubes.frame.velocity_name(),
                cubes.frame.velocity_kms(combined_kms(mapper.v_lsr_kms, offset[0])),
                cubes.frame.velocity_kms(combined_kms(mapper.v_lsr_kms, offset[1]))
            ),
        ),
        (
            "Errors",
            format!("1σ, allowing for lines that scatter by about {:.0} % from the model", 100.0 * scatter.strength),
        ),
        ("Catalogue", catalog_identity),
        ("Seed", settings.seed.to_string()),
    ]);
    let title = first.image.header.text("OBJECT").map_or_else(|| first.name(), String::from);
    Facts { title, size: cubes.size(), rows, has_reference }
}
