//! `spectuner-mpi map`: a fit in every pixel of a cube.

use super::describe::describe;
use super::inputs::InputArgs;
use super::job::{JobArgs, fingerprint};
use crate::cube::{Feed, Overview};
use crate::executor::Serial;
use crate::mapping::CubeInputs;
use anyhow::Result;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spectuner-mpi map cube.fits                                 Identify what is in the cube, and map it
  mpirun -n 64 spectuner-mpi map cubes.toml --species CH3OH,CH3CN --out maps
  spectuner-mpi map cubes.toml --from results/reference/model.toml --out edited")]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// Fit the molecules of a model file, or of a run's folder, starting from its values
    #[arg(long, value_name = "MODEL|RUN", conflicts_with = "species")]
    from: Option<PathBuf>,
    /// One of XCLASS's iso ratio files, whose isotopologues join their parents in the model
    #[arg(long, value_name = "FILE", requires = "from")]
    iso_ratios: Option<PathBuf>,
    /// An image on the cubes' grid; pixels where it is zero or blank are skipped
    #[arg(long, value_name = "FITS")]
    mask: Option<PathBuf>,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(args: Args) -> Result<()> {
    let dir = args.job.out();
    if args.job.dry_run {
        let (CubeInputs { cubes, inputs, .. }, mut executor) = (args.load()?, Serial::default());
        let mut feed = Feed::new(cubes, &mut executor);
        let ([width, height], [x, y]) = (feed.cubes.size(), Overview::new(&mut feed, true)?.reference);
        print!("{}", describe(&inputs.settings, &feed.cubes.learn_from([x, y])?, &inputs.entries));
        println!("{:<12} {width} x {height}; the windows above are those of [{x}, {y}]", "Pixels");
        println!("{:<12} {}", "Results", dir.display());
        return Ok(());
    }
    args.job.launch(|cluster| {
        let loaded = args.load()?;
        let (inputs, outputs) = (&loaded.inputs, loaded.outputs());
        // The data is not among these facts. Each task names the files' lengths and ages, and is redone if they change.
        let facts = fingerprint("map", &inputs.settings, &inputs.survey, &inputs.catalog_identity)?;
        let facts = facts.with_checksum("the model", &loaded.model)?;
        let outputs: Vec<&str> = outputs.iter().map(String::as_str).collect();
        let summary = cluster.job(args.job.plan(dir, &outputs, facts), |executor| loaded.map(dir, executor))?;
        super::say_written(format_args!("{summary}\nResults: {}", dir.display()));
        Ok(())
    })
}

impl Args {
    fn load(&self) -> Result<CubeInputs> {
        let mut settings = self.inputs.survey()?;
        settings.mask = self.mask.clone().or(settings.mask);
        CubeInputs::load(settings, self.from.as_deref(), self.iso_ratios.as_deref())
    }
}
