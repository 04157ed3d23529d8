//! One evaluation of the model and the peak-matching loss, beside the original tool's, and beside the machine's limit.
//!
//! It is set up as `peer.py speed` is: eight formulas, at points drawn evenly within the paper's bounds.

pub mod support;

use fearless_simd::{dispatch, f32x16, prelude::*};
use rand::RngExt;
use spectuner_mpi::catalog::Entry;
use spectuner_mpi::cluster::trace::cpu_s;
use spectuner_mpi::forward::{Behind, ForwardModel, Workspace};
use spectuner_mpi::identify::paper;
use spectuner_mpi::identify::paper::fit::Evaluator;
use spectuner_mpi::identify::paper::matching::Observed;
use spectuner_mpi::inference::stream;
use spectuner_mpi::pipeline::Inputs;
use spectuner_mpi::settings::{Loss, Settings};
use spectuner_mpi::simd::{self, LEVEL};
use spectuner_mpi::source::{Component, Layer, Zone};
use spectuner_mpi::survey::band::Band;
use std::hint::black_box;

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
    spectuner_mpi::cores::set_threads(1);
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
        let sources: Vec<Vec<Layer>> = points.iter().map(|x| parameters.layers_at(x)).collect();
        let (model_us, vectors) = model_us(&forward, &sources);
        let limit_us = exponential_us * vectors;
        let theirs_us = peer_us.as_ref().and_then(|times| times.get(formula)).copied().unwrap_or(f64::NAN);
        println!(
            "{formula:<10}{limit_us:>8.2}{model_us:>8.2}{whole_us:>14.2}{theirs_us:>10.0}{:>8.0}",
            theirs_us / whole_us
        );
        ratios.push((theirs_us / whole_us).ln());
    }
    println!("The geometric mean of the ratios is {:.0}.\n", (ratios.iter().sum::<f64>() / ratios.len() as f64).exp());
    compare_zones(&ForwardModel::new(Band::new(&survey, |_| 1), &entries, 0.0), &entries);
    #[cfg(target_arch = "x86_64")]
    if LEVEL.as_avx512().is_some() {
        let mut again = std::process::Command::new(std::env::current_exe()?);
        anyhow::ensure!(again.arg(name).env(simd::LIMIT_VARIABLE, "avx2").status()?.success(), "it failed on AVX2");
    }
    Ok(())
}

/// What ray tracing costs for each zone, as a multiple of the fast path's time for the same gas.
fn compare_zones(forward: &ForwardModel, entries: &[Entry]) {
    let mut random = stream(1, "zones");
    println!(
        "Rays through ordered zones, over the fast path. The channels are as observed, and lines 5 to 12 km/s wide."
    );
    println!("{:<10}{:>8}{:>8}{:>8}", "zones", 1, 2, 3);
    for formula in FORMULAS {
        let Some(entry) = entries.iter().position(|entry| entry.formula() == formula && entry.is_ground_state()) else {
            continue;
        };
        let ratios = [1, 2, 3].map(|zones: u16| {
            let mut source = |_| {
                let layer = |number| {
                    let [size, t_ex, log_column, fwhm, offset] =
                        [5.0..100.0, 10.0..400.0, 14.0..18.0, 5.0..12.0, -5.0..5.0].map(|all| random.random_range(all));
                    let gas = Component::from_values([size, t_ex, 10f64.powf(log_column), fwhm, offset], false);
                    Layer { entry, component: Component { zone: Some(Zone { number, dust: None }), ..gas } }
                };
                (1..=zones).map(layer).collect()
            };
            let mut sources: Vec<Vec<Layer>> = (0..POINTS / 20).map(&mut source).collect();
            let traced_us = model_us(forward, &sources).0;
            sources.iter_mut().flatten().for_each(|layer| layer.component.zone = None);
            format!("{:>8.1}", traced_us / model_us(forward, &sources).0)
        });
        println!("{formula:<10}{}", ratios.concat());
    }
}

/// The mean time to evaluate a source, and the mean number of vectors of exponentials that the fast path needs for it.
fn model_us(forward: &ForwardModel, sources: &[Vec<Layer>]) -> (f64, f64) {
    Workspace::with(forward, |workspace| {
        let mut vectors = 0;
        let all_us = quickest_us(|| {
            let before = workspace.exponentials();
            sources.iter().for_each(|layers| workspace.evaluate(forward, Behind::NOTHING, layers));
            vectors = workspace.exponentials() - before;
        });
        (all_us / sources.len() as f64, vectors as f64 / sources.len() as f64)
    })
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
        let start_s = cpu_s();
        work();
        1e6 * (cpu_s() - start_s)
    };
    (0..5).map(timed).fold(f64::MAX, f64::min)
}
