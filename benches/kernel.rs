//! One evaluation of the model and the peak-matching loss, beside the original tool's, and beside the machine's limit.
//!
//! It is set up as `peer.py speed` is: eight formulas, at points drawn evenly within the paper's bounds.

pub mod support;

use fearless_simd::{dispatch, f32x16, prelude::*};
use rand::RngExt;
use spectuner_mpi::forward::{Behind, ForwardModel, Workspace};
use spectuner_mpi::identify::paper;
use spectuner_mpi::identify::paper::fit::Evaluator;
use spectuner_mpi::identify::paper::matching::Observed;
use spectuner_mpi::inference::stream;
use spectuner_mpi::pipeline::Inputs;
use spectuner_mpi::settings::{Loss, Settings};
use spectuner_mpi::simd::{self, LEVEL};
use spectuner_mpi::survey::band::Band;
use std::hint::black_box;
use std::time::Instant;

const FORMULAS: [&str; 8] = ["OCS", "SO2", "CH3CN", "CH3OH", "HCCCN", "C2H5CN", "CH3OCHO", "CH3COCH3"];
/// Too many for the processor to learn their branches.
const POINTS: usize = 2000;

fn main() -> anyhow::Result<()> {
    let name = support::arguments().pop().unwrap_or("sgrb2n-iram".into());
    let Some(path) = support::common::shared(&format!("surveys/{name}/survey.toml")) else {
        println!("The kernel's benchmark needs the reference surveys in ../shared.");
        return Ok(());
    };
    let Inputs { settings, survey, entries, .. } = Inputs::load(Settings::read(&path)?)?;
    let forward = ForwardModel::new(Band::new(&survey, |_| 8), &entries, 0.0);
    let observed = Observed::new(&forward.band, &[]);
    let (peer_us, exponential_us) = (support::peer_microseconds(&name), exponential_us());

    println!("One evaluation on {name} with {:?}, in µs. The limit is the time of its exponentials alone.", *LEVEL);
    println!("{:<10}{:>8}{:>8}{:>14}{:>10}{:>8}", "", "limit", "model", "with the loss", "original", "ratio");
    let mut ratios = Vec::new();
    for formula in FORMULAS {
        let is_state = |&entry: &usize| entries[entry].formula() == formula && forward.line_count(entry) > 0;
        let states: Vec<usize> = (0..entries.len()).filter(is_state).collect();
        if states.is_empty() {
            continue;
        }
        let (parameters, mut random) = (paper::parameters(&states, 1, &settings, &paper::BOUNDS), stream(1, formula));
        let point = |_| parameters.bounds().iter().map(|&[low, high]| random.random_range(low..=high)).collect();
        let points: Vec<Vec<f64>> = (0..POINTS).map(point).collect();

        let mut evaluator = Evaluator::new(&forward, &observed, &parameters, Loss::Peaks);
        let whole_us = quickest_us(|| points.iter().for_each(|x| _ = black_box(evaluator.loss(x)))) / POINTS as f64;
        let (mut layers, mut vectors) = (Vec::new(), 0);
        let model_us = quickest_us(|| {
            Workspace::with(&forward, |workspace| {
                let before = workspace.exponentials();
                for x in &points {
                    parameters.layers(x, &mut layers);
                    workspace.evaluate(&forward, Behind::NOTHING, &layers);
                }
                vectors = workspace.exponentials() - before;
            })
        }) / POINTS as f64;
        let limit_us = exponential_us * vectors as f64 / POINTS as f64;
        let theirs_us = peer_us.as_ref().and_then(|times| times.get(formula)).copied().unwrap_or(f64::NAN);
        println!(
            "{formula:<10}{limit_us:>8.2}{model_us:>8.2}{whole_us:>14.2}{theirs_us:>10.0}{:>8.0}",
            theirs_us / whole_us
        );
        ratios.push((theirs_us / whole_us).ln());
    }
    println!("The geometric mean of the ratios is {:.0}.\n", (ratios.iter().sum::<f64>() / ratios.len() as f64).exp());
    #[cfg(target_arch = "x86_64")]
    if LEVEL.as_avx512().is_some() {
        let mut again = std::process::Command::new(std::env::current_exe()?);
        anyhow::ensure!(again.arg(name).env(simd::LIMIT_VARIABLE, "avx2").status()?.success(), "it failed on AVX2");
    }
    Ok(())
}

/// The time for one vector of exponentials, when nothing else is done.
fn exponential_us() -> f64 {
    let (arguments, mut values) = (vec![-1.5f32; 1024], vec![0.0; 1024]);
    let sweeps = 20_000;
    let all_us = quickest_us(|| {
        dispatch!(*LEVEL, simd => for _ in 0..sweeps {
            for (argument, value) in black_box(&arguments).as_chunks::<16>().0.iter().zip(values.as_chunks_mut::<16>().0) {
                simd::exp2(f32x16::from_slice(simd, argument)).store_slice(value);
            }
            black_box(&mut values);
        })
    });
    all_us / (sweeps * 64) as f64
}

fn quickest_us(mut work: impl FnMut()) -> f64 {
    let timed = |_| {
        let start = Instant::now();
        work();
        1e6 * start.elapsed().as_secs_f64()
    };
    (0..5).map(timed).fold(f64::MAX, f64::min)
}
