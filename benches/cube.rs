//! Times `map` on a simulated cube, and compares a sample of its pixels with a long global search of each alone.
//!
//!     cargo bench --bench cube -- CATALOG [SIDE] [SAMPLE] [BRIGHTNESS]
//!
//! The catalogue must have the five molecules below. `SPECTUNER_BENCH_DIR` names a folder to keep the files in.

#[path = "../tests/cli/sky.rs"]
mod sky;
pub mod support;

use rand::RngExt;
use sky::{BEAM_ARCSEC, NOISE_K, Sky};
use spectuner_mpi::catalog::Catalog;
use spectuner_mpi::cluster::trace::cpu_s;
use spectuner_mpi::inference::{Descent, FixedModel, Likelihood, Objective, ParameterMap, Swarm, Variable, stream};
use spectuner_mpi::source::{Layer, Molecule};
use spectuner_mpi::survey::fits::Image;
use std::path::PathBuf;
use std::process::Command;
use support::Cost;
use support::common::BINARY;

const SPECIES: [(&str, f64); 5] =
    [("CH3OH", 3e18), ("CH3OCHO", 4e17), ("CH3OCH3", 5e17), ("C2H5CN", 4e16), ("C2H3CN", 1.5e16)];
const BOUNDS: [[f64; 2]; 5] =
    [[BEAM_ARCSEC / 10.0, BEAM_ARCSEC * 10.0], [8.0, 600.0], [1e12, 1e21], [1.0, 15.0], [-10.0, 10.0]];
const DESCENT: Descent = Descent { most_steps: 200, tolerance: 0.001, relative: 0.0 };
/// `map` gives a limit for a molecule under 5σ. To do so for one that lowers chi-square by this, 6σ, is a miss.
const PLAIN_DETECTION: f64 = 36.0;

fn main() {
    let args = support::arguments();
    let Some(catalog) = args.first() else { return println!("cube: skipped, since no catalogue was named") };
    let number = |at: usize, default: f64| args.get(at).map_or(default, |arg| arg.parse().unwrap());
    let (side, sample) = (number(1, 100.0) as usize, number(2, 100.0) as usize);
    let species = SPECIES.map(|(formula, peak_cm2)| (formula, peak_cm2 * number(3, 1.0)));
    let sky = Sky::new(&Catalog::open(&[catalog.into()]).unwrap(), &species, (216_000.0, 10_000), side, 1.5);
    let scratch = tempfile::tempdir().unwrap();
    let dir = std::env::var_os("SPECTUNER_BENCH_DIR").map_or(scratch.path().into(), PathBuf::from);
    if !dir.join("cube.fits").exists() {
        sky.write(&dir.join("cube.fits"), &[], |_, _| ());
    }
    let mut map = Command::new(BINARY);
    map.arg("map").arg(dir.join("cube.fits")).arg("--out").arg(dir.join("maps"));
    map.args(["--catalog", catalog, "--species", &SPECIES.map(|(formula, _)| formula).join(","), "--force", "--quiet"]);
    let Cost { cpu_s: map_s, peak_mb, .. } = Cost::of(&mut map);
    let pixel_ms = 1e3 * map_s / (side * side) as f64;
    println!("map: {map_s:.1} CPU-seconds, {:.2} ms a pixel a molecule, {peak_mb:.0} MB at most", pixel_ms / 5.0);

    let mut residuals = Image::open(&dir.join("maps/cube.residual.fits")).unwrap().unwrap();
    let open = |(formula, _)| Image::open(&dir.join(format!("maps/maps/{formula}/flags.fits"))).unwrap().unwrap();
    let mut flags = SPECIES.map(open);
    spectuner_mpi::cores::set_threads(1);
    let (mut random, before_s) = (stream(1, "sample"), cpu_s());
    let excess = |_| {
        let [x, y] = [0; 2].map(|_| random.random_range(0..side));
        let ours = chi_square(residuals.spectra(x..x + 1, y..y + 1, 0..10_000).unwrap().remove(0).into_iter());
        let is_fitted =
            flags.each_mut().map(|map| map.spectra(x..x + 1, y..y + 1, 0..1).unwrap()[0][0] as u16 & 2 == 0);
        (ours - long_search(&sky, x, y, is_fitted), [x, y])
    };
    let mut excesses: Vec<(f64, [usize; 2])> = (0..sample).map(excess).collect();
    excesses.sort_by(|a, b| b.0.total_cmp(&a.0));
    let search_ms = 1e3 * (cpu_s() - before_s) / sample as f64;
    println!("long search: {search_ms:.0} ms a pixel, {:.0} times as long", search_ms / pixel_ms);
    println!("chi-square of the map less that of the long search, in {sample} pixels of 10,000 channels:");
    for limit in [2.0, 5.0, 10.0, 25.0] {
        let share = excesses.iter().filter(|(excess, _)| *excess <= limit).count() as f64 / sample as f64;
        println!("  at most {limit:2}: {:.1} %", 100.0 * share);
    }
    println!("  median {:.1}; worst {:.1?}", excesses[sample / 2].0, &excesses[..sample.min(5)]);
}

fn chi_square(residual_k: impl Iterator<Item = f32>) -> f64 {
    residual_k.map(|k| f64::from(k / NOISE_K).powi(2)).sum()
}

/// The least chi-square from the paper's swarm, run on each molecule in turn for two rounds, or from the truth.
///
/// It keeps the molecules that the map fitted, and any other that is plainly there.
fn long_search(sky: &Sky, x: usize, y: usize, is_fitted: [bool; 5]) -> f64 {
    let (data_k, truth, forward) = (sky.spectrum_k(x, y), sky.truth(x, y), &sky.forward);
    let layers = |molecules: &[Molecule]| molecules.iter().flat_map(Molecule::layers).collect::<Vec<Layer>>();
    let misfit =
        |molecules: &[Molecule]| chi_square(data_k.iter().zip(forward.spectrum(layers(molecules))).map(|(d, m)| d - m));
    let parameters = |molecules: &[Molecule]| {
        let mut parameters = ParameterMap::default();
        for molecule in molecules {
            parameters.add_molecule(molecule, |gas| Variable::of_component(gas, &BOUNDS), |_| Variable::fixed(1.0));
        }
        parameters
    };
    let empty = FixedModel::new(data_k.clone(), vec![NOISE_K; data_k.len()]);
    let objective = Objective { forward, fixed: &empty, likelihood: Likelihood::SYMMETRIC };
    let polished = |molecules: &[Molecule]| {
        let parameters = parameters(molecules);
        parameters.molecules(&objective.descend(&parameters, parameters.start(), DESCENT).0)
    };
    let mut found: Vec<Molecule> = Vec::new();
    for (turn, molecule) in truth.iter().cycle().take(2 * truth.len()).enumerate() {
        found.retain(|other| other.members != molecule.members);
        let (mut fixed, parameters) = (empty.clone(), parameters(std::slice::from_ref(molecule)));
        fixed.exchange(forward, &[], &layers(&found));
        let swarm = Swarm::new(Default::default(), parameters.bounds(), &[], stream(turn as u64, &format!("{x} {y}")));
        found.extend(parameters.molecules(&Objective { fixed: &fixed, ..objective }.explore(&parameters, swarm)));
    }
    let significant = |start: &Vec<Molecule>| {
        let mut molecules = polished(start);
        for at in (0..molecules.len()).rev() {
            let others = [&molecules[..at], &molecules[at + 1..]].concat();
            if !is_fitted[at] && misfit(&others) - misfit(&molecules) < PLAIN_DETECTION {
                molecules = others;
            }
        }
        misfit(&molecules)
    };
    [found, truth.clone()].iter().map(significant).fold(f64::MAX, f64::min)
}
