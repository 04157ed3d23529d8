//! Times every command, on the example and on the reference surveys, and prints one table.
//!
//!     cargo bench --bench commands [-- WORD]    only the rows that hold the word, and the runs that they need

#[path = "../tests/cli/stand_in.rs"]
mod stand_in;
pub mod support;

use support::Cost;
use support::common::{Sandbox, shared};

/// A command that takes less than this is run again, up to [`MOST_RUNS`] times, and its best time is kept.
const ENOUGH_S: f64 = 2.0;
const MOST_RUNS: usize = 5;
/// The reference catalogue, filled up to the size of the official database.
const STAND_IN: &str = "stand-in.db";

/// A name for the input, and the arguments, in order: later rows read what earlier ones wrote.
/// `ref` is a link to the reference data. A name that ends in AVX2 keeps the program to those instructions.
const ROWS: &[(&str, &str)] = &[
    ("", "--help"),
    ("example", "example --force"),
    ("example", "run --out small --force"),
    ("example", "run --method paper --force"),
    ("example", "run --dry-run"),
    ("example", "init example-spectrum.h5 --out new.toml --force"),
    ("example", "import --force"),
    ("example", "catalog lines --range 1GHz,400GHz --catalog example-catalog.db.gz"),
    ("example", "model small --out model.h5 --force"),
    ("example", "what 91984.6 small"),
    ("example", "refit --from small --reject OCS --out refit --force"),
    ("example", "run --from small --force"),
    ("example", "report small"),
    ("example", "export small --force"),
    ("example", "evaluate small small/lines.csv"),
    ("example", "stack small --species CH3CCH"),
    ("example", "posterior small --species CH3CN"),
    ("example", "compare small results --relative-to CH3CN --force"),
    ("450,799 lines, first use", "catalog list --catalog ref/catalog/hot-cores.db.gz"),
    ("450,799 lines", "catalog list --catalog ref/catalog/hot-cores.db.gz"),
    ("450,799 lines", "catalog lines --range 1GHz,400GHz --catalog ref/catalog/hot-cores.db.gz"),
    ("w3h2o-noema", "run ref/observed/w3h2o-noema --species all --force"),
    (
        "w3h2o-noema, 900 pixels",
        "map ref/observed/w3h2o-noema/cube.fits --catalog ref/catalog/hot-cores.db.gz --v-lsr-kms=-48.5 --out maps --force",
    ),
    ("w51-mopra", "run ref/surveys/w51-mopra --method paper --force"),
    ("w51-mopra", "run ref/surveys/w51-mopra --species all --force"),
    ("iras16293b-alma", "run ref/observed/iras16293b-alma --species all --force"),
    ("sgrb2n-iram", "run ref/surveys/sgrb2n-iram --method paper --force"),
    ("sgrb2n-iram", "run ref/surveys/sgrb2n-iram --species all --out large --force"),
    ("sgrb2n-iram, AVX2", "run ref/surveys/sgrb2n-iram --species all --force"),
    ("sgrb2n-iram", "run ref/surveys/sgrb2n-iram --species all --dry-run"),
    ("sgrb2n-iram", "init ref/surveys/sgrb2n-iram/window2.dat --dish-m 30 --out new.toml --force"),
    ("sgrb2n-iram", "import ref/surveys/sgrb2n-iram --force"),
    ("sgrb2n-iram", "model large --out model.h5 --force"),
    ("sgrb2n-iram", "what 91984.6 large"),
    ("sgrb2n-iram", "refit --from large --reject OCS --out refit --force"),
    ("sgrb2n-iram", "run ref/surveys/sgrb2n-iram --species all --from large --force"),
    ("sgrb2n-iram", "report large"),
    ("sgrb2n-iram", "export large --force"),
    ("sgrb2n-iram", "evaluate large large/lines.csv"),
    ("sgrb2n-iram", "stack large --species CH3COCH3"),
    ("sgrb2n-iram", "posterior large --species CH3OCHO"),
    ("stand-in, first use", "catalog list --catalog stand-in.db"),
    ("stand-in", "catalog list --catalog stand-in.db"),
    ("sgrb2n-iram, stand-in", "run ref/surveys/sgrb2n-iram --species all --catalog stand-in.db --force"),
];

fn main() {
    let sandbox = Sandbox::with_example();
    let reference = shared("").inspect(|dir| std::os::unix::fs::symlink(dir, sandbox.path("ref")).unwrap());
    let unit_s = support::peer_microseconds("sgrb2n-iram").map(|times| 1e-6 * times["CH3OCHO"]);
    if let Some(unit_s) = unit_s {
        println!(
            "A peer unit is {:.1} ms: the original Spectuner's time to evaluate CH3OCHO on sgrb2n-iram.",
            1e3 * unit_s
        );
    }
    println!("{:25} {:>8} {:>8} {:>10} {:>6}  Command", "Input", "wall s", "CPU s", "peer units", "MB");
    let word = support::arguments().pop().unwrap_or_default();
    for &(input, line) in ROWS {
        let is_needed = line.contains("--out small") || line.contains("--out large");
        let has_input = reference.is_some() || ["", "example"].contains(&input);
        if has_input && (is_needed || input.contains(&word) || line.contains(&word)) {
            if line.contains(STAND_IN) && !sandbox.path(STAND_IN).exists() {
                stand_in::write(&sandbox.path("ref/catalog/hot-cores.db.gz"), &sandbox.path(STAND_IN));
            }
            let Cost { wall_s, cpu_s, peak_mb } = time(&sandbox, input, line);
            let units = unit_s.map_or("-".into(), |unit_s| format!("{:.1}", cpu_s / unit_s));
            println!("{input:25} {wall_s:8.3} {cpu_s:8.3} {units:>10} {peak_mb:6.0}  {}", line.replace(" --force", ""));
        }
    }
}

fn time(sandbox: &Sandbox, input: &str, line: &str) -> Cost {
    let command = || {
        let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
        command.envs(input.ends_with("AVX2").then_some((spectuner_mpi::simd::LIMIT_VARIABLE, "avx2")));
        command
    };
    let first = Cost::of(&mut command());
    match ((ENOUGH_S / first.wall_s) as usize).min(MOST_RUNS) {
        runs if runs > 1 && !input.ends_with("first use") => Cost::best_of(runs, [command()])[0],
        _ => first,
    }
}
