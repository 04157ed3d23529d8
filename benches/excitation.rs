//! One solution of the statistical equilibrium, beside that of a warm pythonradex, on RADEX's reference cases.

pub mod support;

use serde::Deserialize;
use spectuner_mpi::collisions::{Cloud, Geometry, Rates};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use support::common::{Ran, project, shared};

const ROUNDS: usize = 50;
const SOLVES: usize = 5;

#[derive(Deserialize)]
struct Case {
    case: u32,
    molecule: String,
    t_kin_k: f64,
    n_h2_cm3: f64,
    column_cm2: f64,
    fwhm_kms: f64,
    geometry: Geometry,
    t_bg_k: f64,
}

fn main() -> anyhow::Result<()> {
    let Some(table) = shared("reference/radex.csv") else {
        println!("The excitation's benchmark needs the reference cases in ../shared.");
        return Ok(());
    };
    let mut cases: Vec<Case> = csv::Reader::from_path(&table)?.deserialize().collect::<Result<_, _>>()?;
    cases.dedup_by_key(|case| case.case);
    // `make bench` installs it there. RADEX_PYTHON names another Python that has it.
    let python = std::env::var_os("RADEX_PYTHON").map_or(project("target/radex/bin/python"), Into::into);
    let mut command = Command::new(python);
    command.arg(project("benches/support/time_pythonradex.py")).arg(&table).env("OPENBLAS_NUM_THREADS", "1");
    let peer_us: Vec<f64> = serde_json::from_str(&Ran::of(&mut command).succeeded().stdout)?;

    println!("One model, from new conditions to every line's brightness, in µs.");
    println!("{:>4} {:<20}{:>7}{:>9}{:>13}{:>8}", "case", "rates", "levels", "ours", "pythonradex", "ratio");
    let mut logs = [0.0; 2];
    for (case, peer_us) in cases.iter().zip(peer_us) {
        let rates = Rates::read(&table.with_file_name("lamda").join(&case.molecule))?;
        let Case { t_kin_k, n_h2_cm3, column_cm2, fwhm_kms, geometry, t_bg_k, .. } = *case;
        let cloud = Cloud { geometry, t_bg_k, ..Cloud::new(t_kin_k, n_h2_cm3, column_cm2, fwhm_kms) };
        let round = |_| {
            let start = Instant::now();
            for _ in 0..SOLVES {
                let solved = rates.solve(black_box(&cloud)).expect("every case has a solution");
                black_box((0..rates.transitions.len()).map(|line| solved.line(line).t_r_k).sum::<f64>());
            }
            1e6 * start.elapsed().as_secs_f64() / SOLVES as f64
        };
        let own_us = (0..ROUNDS).map(round).fold(f64::INFINITY, f64::min);
        let (levels, ratio) = (rates.levels.len(), peer_us / own_us);
        println!("{:>4} {:<20}{levels:>7}{own_us:>9.1}{peer_us:>13.0}{ratio:>8.0}", case.case, case.molecule);
        logs = [logs[0] + own_us.ln(), logs[1] + peer_us.ln()];
    }
    let [own_us, peer_us] = logs.map(|sum| (sum / cases.len() as f64).exp());
    println!("{:<32}{own_us:>9.1}{peer_us:>13.0}{:>8.0}", "Geometric mean", peer_us / own_us);
    Ok(())
}
