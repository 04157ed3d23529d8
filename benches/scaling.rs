//! How a cube and a list of 64 surveys scale: measured on one rank and on two, and projected from traces on more.
//!
//!     cargo bench --bench scaling                   both; it needs the reference data, 5 GB of disk and a quiet machine
//!     cargo bench --bench scaling -- cube [SIDE]    the cube alone, of so many pixels a side
//!     cargo bench --bench scaling -- list [COUNT]   the list alone, of so many surveys
//!     cargo bench --bench scaling -- DIR/trace.json the projection for a run of your own, made with --trace

#[path = "../tests/cli/sky.rs"]
mod sky;
pub mod support;

use sky::Sky;
use spectuner_mpi::catalog::Catalog;
use spectuner_mpi::cluster::trace::{self, FORMAT_VERSION, Trace};
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::Instant;
use support::Cost;
use support::common::{Sandbox, shared};
use support::projection::{self, Machine, RANKS_PER_NODE};

const CUBE_SIDE: usize = 200;
const CUBE_CHANNELS: usize = 10_000;
const CUBE_SPECIES: [(&str, f64); 5] =
    [("CH3OH", 3e18), ("CH3OCHO", 4e17), ("CH3OCH3", 5e17), ("C2H5CN", 4e16), ("C2H3CN", 1.5e16)];
const SURVEYS: usize = 64;
const MANY_RANKS: usize = 64;
/// The link is taken to be no faster than 10 Gbit Ethernet.
const MOST_LINK_BYTES_PER_S: f64 = 1.25e9;
const PROBE_BYTES: u64 = 256 << 20;
static MEGABYTE: [u8; 1 << 20] = [1; _];

fn main() {
    let args = support::arguments();
    let (what, size) = (args.first().map(String::as_str), args.get(1).map(|size| size.parse().unwrap()));
    let machine = measure_machine();
    match (what, shared("catalog/hot-cores.db.gz")) {
        (None | Some("cube" | "list"), None) => println!("There is no reference data. Name the trace.json of a run."),
        (None | Some("cube" | "list"), Some(catalog)) => {
            if what != Some("list") {
                cube(machine, &catalog, size.unwrap_or(CUBE_SIDE));
            }
            if what != Some("cube") {
                list(machine, &catalog, size.unwrap_or(SURVEYS));
            }
        }
        (Some(path), _) => {
            let (trace, dir) = (read_trace(Path::new(path)), spectuner_mpi::store::folder_of(Path::new(path)));
            print_phases(&trace);
            print_projection(|ranks| machine.job_s(&trace, ranks, size_bytes(dir)));
        }
    }
}

fn cube(machine: Machine, catalog: &Path, side: usize) {
    println!("\nA simulated cube of {side} x {side} pixels and {CUBE_CHANNELS} channels, with five molecules");
    let sandbox = Sandbox::new();
    let sky = Sky::new(&Catalog::open(&[catalog.into()]).unwrap(), &CUBE_SPECIES, (216e3, CUBE_CHANNELS), side, 1.5);
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    let species = CUBE_SPECIES.map(|(formula, _)| formula).join(",");
    let args = ["map", "cube.fits", "--catalog", catalog.to_str().unwrap(), "--species", &species];
    let two_s = time_one_rank_and_two(&sandbox, &args);
    // A map queues as many tiles as its ranks can take, so the trace must come from as many ranks.
    fs::remove_dir_all(sandbox.path("results")).unwrap();
    Cost::of(sandbox.mpirun(MANY_RANKS, &args).args(["--threads", "1", "--trace"]));
    let (trace, bytes) = (read_trace(&sandbox.path("results").join(trace::FILE)), size_bytes(&sandbox.path("results")));
    print_phases(&trace);
    compare(|ranks| machine.job_s(&trace, ranks, bytes), two_s, bytes);
}

/// Each survey is the model of one blind run, on the 3 mm band, with noise and line strengths of its own.
fn list(machine: Machine, catalog: &Path, count: usize) {
    println!("\nA list of {count} simulated surveys of 80 to 116 GHz, each searched blind");
    let sandbox = Sandbox::new();
    let source = shared("surveys/sgrb2n-iram/survey.toml").unwrap();
    sandbox.ok(&["run", source.to_str().unwrap(), "--species", "all", "--out", "source"]);
    let files: Vec<String> = (1..=count).map(|seed| format!("{seed}.toml")).collect();
    for (seed, file) in (1..).zip(&files) {
        let spectrum = format!("{seed}.h5");
        let mut model = sandbox.command(&["model", "source", "--out", &spectrum, "--window=80000,116000,0.25"]);
        model.args(["--dish-m", "30", "--continuum-k", "3", "--noise-k", "0.03", "--scatter", "0.12"]);
        Cost::of(model.args(["--seed", &seed.to_string(), "--catalog"]).arg(catalog));
        sandbox.write(file, format!("catalog = {catalog:?}\n[[spectrum]]\nfile = {spectrum:?}\n"));
    }
    let two_s = time_one_rank_and_two(&sandbox, &files.iter().map(String::as_str).collect::<Vec<_>>());
    let traces = (1..=count).map(|seed| read_trace(&sandbox.path(&format!("results/{seed}")).join(trace::FILE)));
    let (traces, bytes) = (traces.collect::<Vec<_>>(), size_bytes(&sandbox.path("results")));
    compare(|ranks| machine.list_s(&traces, ranks, bytes), two_s, bytes);
}

/// Gives the time on two ranks, and leaves the traced results of one.
fn time_one_rank_and_two(sandbox: &Sandbox, args: &[&str]) -> f64 {
    let args = [args, &["--threads", "1", "--trace"]].concat();
    // This builds the catalogue's index.
    Cost::of(sandbox.command(&args).arg("--dry-run"));
    let two = Cost::of(&mut sandbox.mpirun(2, &args));
    fs::remove_dir_all(sandbox.path("results")).unwrap();
    // mpirun binds the rank to one core.
    let one = Cost::of(&mut sandbox.mpirun(1, &args));
    println!("{:10} {:>8} {:>8} {:>9} {:>9}", "Measured", "wall s", "CPU s", "MB a rank", "speed-up");
    for (name, Cost { wall_s, cpu_s, peak_mb }) in [("1 rank", one), ("2 ranks", two)] {
        println!("{name:10} {wall_s:8.2} {cpu_s:8.2} {peak_mb:9.0} {:9.2}", one.wall_s / wall_s);
    }
    two.wall_s
}

fn measure_machine() -> Machine {
    // The buffer is small, because the peak memory of the commands that are timed starts from this process's own.
    let send = |to: &mut dyn Write| (0..PROBE_BYTES >> 20).for_each(|_| to.write_all(&MEGABYTE).unwrap());
    let rate = |start: Instant| PROBE_BYTES as f64 / start.elapsed().as_secs_f64();
    let (listener, start) = (TcpListener::bind("127.0.0.1:0").unwrap(), Instant::now());
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut listener.accept().unwrap().0, &mut io::sink()));
        send(&mut TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    });
    let (tcp, mut file, start): (_, File, _) = (rate(start), tempfile::tempfile().unwrap(), Instant::now());
    send(&mut file);
    file.sync_data().unwrap();
    let machine = Machine { link_bytes_per_s: tcp.min(MOST_LINK_BYTES_PER_S), disk_bytes_per_s: rate(start) };
    let [tcp, link, disk] = [tcp, machine.link_bytes_per_s, machine.disk_bytes_per_s].map(|rate| rate / 1e9);
    println!("TCP moves {tcp:.2} GB/s here, and a link is taken to move {link:.2}. The disk writes {disk:.2} GB/s.");
    machine
}

fn size_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_bytes(&entry.path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

fn read_trace(path: &Path) -> Trace {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let trace = serde_json::from_slice(&bytes).ok().filter(|trace: &Trace| trace.format_version == FORMAT_VERSION);
    trace.expect("it should be the trace.json of a run of this release")
}

fn print_phases(trace: &Trace) {
    println!("{:48} {:>6} {:>10} {:>10}", "Phase", "tasks", "in tasks s", "serial s");
    for projection::Phase { name, tasks, tasks_s, serial_s } in projection::phases(trace) {
        println!("{name:48.48} {tasks:6} {tasks_s:10.2} {serial_s:10.3}");
    }
}

fn compare(seconds: impl Fn(usize) -> f64, measured_on_two_s: f64, written_bytes: u64) {
    print_projection(&seconds);
    let (off, mb) = (100.0 * (seconds(2) / measured_on_two_s - 1.0), written_bytes >> 20);
    println!("The results take {mb} MB. The projection for 2 ranks is {off:+.1} % off the measured time.");
}

fn print_projection(seconds: impl Fn(usize) -> f64) {
    println!("A projection, not a measurement, with {RANKS_PER_NODE} ranks on each node:");
    println!("{:>5} {:>9} {:>9}", "ranks", "s", "speed-up");
    for ranks in [1, 2, 4, 8, 16, 32, MANY_RANKS] {
        println!("{ranks:5} {:9.2} {:9.1}", seconds(ranks), seconds(1) / seconds(ranks));
    }
    let unshared_s = seconds(MANY_RANKS) - seconds(1) / MANY_RANKS as f64;
    println!("On {MANY_RANKS} ranks, {unshared_s:.2} s is spent starting, waiting, or on work that is not shared.");
}
