//! How a blind run scales: measured on one core and on two, and projected from its trace on more.
//!
//!     cargo bench --bench scaling                   everything; it needs the reference data and a quiet machine
//!     cargo bench --bench scaling -- DIR/trace.json the projection for a run of your own, made with --trace

pub mod support;

use spectuner_mpi::cluster::trace::{FORMAT_VERSION, Trace};
use spectuner_mpi::identify::findings::Findings;
use spectuner_mpi::physics::shifted_mhz;
use std::path::Path;
use std::process::Command;
use support::common::{BINARY, Sandbox, shared};
use support::{Cost, projection};

const MANY_RANKS: usize = 64;
const ROUNDS: usize = 9;
const LARGE_ROUNDS: usize = 3;

fn main() {
    match (support::arguments().first(), shared("surveys/sgrb2n-iram/survey.toml")) {
        (Some(trace), _) => print_projection(&read_trace(Path::new(trace))),
        (None, Some(survey)) => measure(survey.to_str().unwrap()),
        (None, None) => println!("There is no reference data. Name the trace.json of a run made with --trace."),
    }
}

fn measure(survey: &str) {
    let sandbox = Sandbox::new();
    let blind = |survey, more: &[&'static str]| [&["run", survey, "--species", "all", "--force"], more].concat();
    let one_core = |args: Vec<&str>| -> Command {
        let mut command = sandbox.program("taskset");
        command.args(["--cpu-list", "0", BINARY]).args(args);
        command
    };
    sandbox.ok(&blind(survey, &["--dry-run"]));

    println!("sgrb2n-iram, blind: the best of {ROUNDS}");
    let [one, threads, one_rank, ranks, apart, saving, launch] = Cost::best_of(
        ROUNDS,
        [
            one_core(blind(survey, &[])),
            sandbox.command(&blind(survey, &["--threads", "2"])),
            sandbox.mpirun(1, &blind(survey, &["--threads", "1"])),
            sandbox.mpirun(2, &blind(survey, &[])),
            sandbox.mpirun(2, &blind(survey, &["--threads", "1"])),
            one_core(blind(survey, &["--checkpoint-s", "0.5"])),
            sandbox.mpirun(2, &["--version"]),
        ],
    );
    print_costs(&[
        ("1 core", one),
        ("2 threads", threads),
        ("1 rank, by mpirun", one_rank),
        ("2 ranks", ranks),
        ("2 ranks kept apart", apart),
        ("1 core, saving every 0.5 s", saving),
    ]);
    println!("2 ranks are {:.2} times as fast as 1 rank by mpirun", one_rank.wall_s / ranks.wall_s);
    println!("Saving every 0.5 s costs {:+.1} %", 100.0 * (saving.wall_s / one.wall_s - 1.0));
    println!("mpirun takes {:.3} s to start 2 ranks that do nothing\n", launch.wall_s);
    Cost::of(&mut one_core(blind(survey, &["--out", "small", "--trace"])));
    print_projection(&read_trace(&sandbox.path("small/trace.json")));

    simulate(&sandbox, "tenth", 0.1);
    simulate(&sandbox, "large", 1.0);
    // A trace is compared with the times of its own round, since a shared machine's speed drifts.
    let round = |_| {
        let commands = [
            one_core(blind("large.toml", &["--out", "large", "--trace"])),
            sandbox.mpirun(2, &blind("large.toml", &[])),
            sandbox.mpirun(2, &blind("large.toml", &["--threads", "1"])),
            one_core(blind("tenth.toml", &["--out", "tenth"])),
        ];
        (Cost::best_of(1, commands), read_trace(&sandbox.path("large/trace.json")))
    };
    let total_s = |costs: &[Cost]| costs.iter().map(|cost| cost.wall_s).sum::<f64>();
    let quickest = (0..LARGE_ROUNDS).map(round).min_by(|a, b| total_s(&a.0).total_cmp(&total_s(&b.0)));
    let ([large_one, large_two, large_apart, tenth], trace) = quickest.unwrap();
    println!("\nThe same source simulated from 80 to 375 GHz, blind: the quickest of {LARGE_ROUNDS} rounds");
    print_costs(&[("1 core", large_one), ("2 ranks", large_two), ("2 ranks kept apart", large_apart)]);
    println!("\n{:28} {:>9} {:>15} {:>10} {:>8}", "Size", "channels", "lines in band", "lines seen", "CPU s");
    let sizes =
        [("sgrb2n-iram", "small", one), ("a tenth of each window", "tenth", tenth), ("all", "large", large_one)];
    for (name, dir, cost) in sizes {
        let [channels, listed, seen] = size(&sandbox.path(dir));
        println!("{name:28} {channels:9} {listed:15} {seen:10} {:8.2}", cost.cpu_s);
    }
    println!();
    print_projection(&trace);
    let [pooled, apart] = [(projection::pooled_s(&trace, 2), large_two), (projection::apart_s(&trace, 2), large_apart)]
        .map(|(projected_s, measured)| 100.0 * (projected_s / measured.wall_s - 1.0));
    println!(
        "The projection for 2 ranks is {pooled:+.1} % off the measured time, and {apart:+.1} % when they are kept apart"
    );
}

/// The model that was found in `small`, on a share of each of ten windows that together have ten times its channels.
fn simulate(sandbox: &Sandbox, name: &str, share: f64) {
    let (catalog, file) = (shared("catalog/hot-cores.db.gz").unwrap(), format!("{name}.h5"));
    let (width_mhz, step_mhz) = (29_500.0, 0.25);
    let lows_mhz = (0..10).map(|window| 80_000.0 + width_mhz * f64::from(window));
    let mut model = sandbox.command(&["model", "small", "--out", &file, "--dish-m", "30", "--continuum-k", "3"]);
    model.args(["--noise-k", "0.03", "--scatter", "0.12", "--catalog"]).arg(&catalog);
    Cost::of(
        model.args(lows_mhz.map(|low| format!("--window={low},{},{step_mhz}", low + share * width_mhz - step_mhz))),
    );
    let survey = format!("catalog = {catalog:?}\nv_lsr_kms = 0\n[[spectrum]]\nfile = {file:?}\n");
    sandbox.write(&format!("{name}.toml"), survey);
}

fn size(dir: &Path) -> [usize; 3] {
    let results = spectuner_mpi::store::read(dir).unwrap();
    let channels = results.survey.windows.iter().map(|window| window.temp_k.len()).sum();
    // The entries also have lines for hundreds of km/s outside each window, which are never drawn.
    let Findings { entries, band, v_lsr_kms, lines: seen, .. } = &results.findings;
    let lines = entries.iter().flat_map(|entry| &entry.lines);
    let in_band = lines.filter(|line| band.segment_at(shifted_mhz(line.rest_mhz, *v_lsr_kms)).is_some());
    [channels, in_band.count(), seen.len()]
}

fn read_trace(path: &Path) -> Trace {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let trace: Trace = serde_json::from_slice(&bytes).expect("it should be the trace.json of a run");
    assert!(trace.format_version <= FORMAT_VERSION, "a later release wrote {}", path.display());
    trace
}

fn print_costs(costs: &[(&str, Cost)]) {
    println!("{:28} {:>8} {:>8} {:>9} {:>9}", "Measured", "wall s", "CPU s", "MB a rank", "speed-up");
    for (name, Cost { wall_s, cpu_s, peak_mb }) in costs {
        println!("{name:28} {wall_s:8.2} {cpu_s:8.2} {peak_mb:9.0} {:9.2}", costs[0].1.wall_s / wall_s);
    }
}

fn print_projection(trace: &Trace) {
    let last = format!("projected s on {MANY_RANKS}");
    println!("{:48} {:>6} {:>8} {:>8}  {last}", "Phase", "tasks", "work s", "span s");
    for phase in projection::phases(trace) {
        let projection::Phase { name, tasks, work_s, span_s } = &phase;
        println!("{name:48.48} {tasks:6} {work_s:8.2} {span_s:8.3} {:9.3}", phase.seconds(MANY_RANKS));
    }
    println!("\nA projection, not a measurement:");
    println!("{:>5} {:>14} {:>9} {:>14} {:>9}", "ranks", "on one node, s", "speed-up", "kept apart, s", "speed-up");
    for ranks in [1, 2, 4, 8, 16, 32, MANY_RANKS, 256] {
        print!("{ranks:5}");
        for seconds in [projection::pooled_s, projection::apart_s] {
            print!(" {:14.2} {:9.1}", seconds(trace, ranks), seconds(trace, 1) / seconds(trace, ranks));
        }
        println!();
    }
}
