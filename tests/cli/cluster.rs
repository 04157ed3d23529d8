//! Ranks, threads, signals and checkpoints: none of them may change the answer or lose work.

use crate::common::{BINARY, Ran, Sandbox, assert_mentions, project};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use std::process::Child;
use std::time::{Duration, Instant};
use std::{fs, thread};

const UNFINISHED: Option<i32> = Some(75);
/// Long swarms, so that a run lasts for some seconds and is mostly in the middle of one.
const SLOW: &[&str] = &["slow.toml", "--method", "paper"];
/// Longer still, for a run that must outlast a few saves, each of which takes a quarter of a second on any machine.
const LONG: &[&str] = &["long.toml", "--method", "paper"];
const ONE_THREAD: &[&str] = &["--threads", "1"];

fn example() -> Sandbox {
    let sandbox = Sandbox::with_example();
    for (name, iterations) in [("slow.toml", 3000), ("long.toml", 10_000)] {
        let swarm = format!("\n[swarm]\nmin_iterations = {iterations}\nmax_iterations = {iterations}\n");
        sandbox.write(name, sandbox.read("survey.toml") + &swarm);
    }
    sandbox
}

fn tables(sandbox: &Sandbox, dir: &str) -> [String; 2] {
    ["lines.csv", "species.csv"].map(|name| sandbox.read(&format!("{dir}/{name}")))
}

fn undisturbed(sandbox: &Sandbox, args: &[&str]) -> [String; 2] {
    sandbox.ok(&[args, &["--out", "undisturbed", "--force"]].concat());
    let tables = tables(sandbox, "undisturbed");
    assert_mentions(&tables[1], &[",accepted,"]);
    tables
}

/// A run whose ranks can be signalled one by one.
struct Job<'a> {
    sandbox: &'a Sandbox,
    child: Child,
}

impl<'a> Job<'a> {
    fn start(sandbox: &'a Sandbox, ranks: usize, args: &[&str]) -> Self {
        let _ = fs::remove_dir_all(sandbox.path("pids"));
        fs::create_dir(sandbox.path("pids")).unwrap();
        let mut command = sandbox.program(if ranks > 1 { project("scripts/mpirun-local") } else { "env".into() });
        if ranks > 1 {
            // No grace: the other ranks must not get to save when one is killed.
            command.args(["-n", &ranks.to_string()]).env("OMPI_MCA_odls_base_sigkill_timeout", "0");
        }
        let note_pid = r#"echo $$ > pids/${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-0}}; exec "$@""#;
        Self { sandbox, child: command.args(["sh", "-c", note_pid, "sh", BINARY]).args(args).spawn().unwrap() }
    }

    /// False if the job ends first.
    fn runs_until(&mut self, condition: impl Fn() -> bool) -> bool {
        while self.child.try_wait().unwrap().is_none() {
            if condition() {
                return true;
            }
            thread::sleep(Duration::from_micros(200));
        }
        false
    }

    #[track_caller]
    fn reach(&mut self, file: &str) {
        let path = self.sandbox.path(file);
        assert!(self.runs_until(|| path.exists()), "the job ended before it wrote {file}");
    }

    fn pid(&self, rank: usize) -> i32 {
        self.sandbox.read(&format!("pids/{rank}")).trim().parse().unwrap()
    }

    fn signal(&self, rank: usize, signal: i32) {
        // SAFETY: it takes only numbers.
        unsafe { libc::kill(self.pid(rank), signal) };
    }

    fn end(self) -> Ran {
        self.child.wait_with_output().unwrap().into()
    }
}

fn saving_often<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [args, &["--checkpoint-s", "0"]].concat()
}

#[test]
fn tables_are_the_same_on_any_ranks_and_threads() {
    let sandbox = example();
    for method in ["joint", "paper"] {
        let expected = undisturbed(&sandbox, &["--method", method, "--threads", "1"]);
        let layouts: [(usize, &[&str]); 4] =
            [(1, &["--threads", "7"]), (3, &["--threads", "2"]), (3, &[]), (64, ONE_THREAD)];
        for (ranks, threads) in layouts {
            let ran = Job::start(&sandbox, ranks, &[&["--method", method, "--force"], threads].concat()).end();
            assert_eq!(ran.succeeded().stdout.matches("identified,").count(), 1, "one rank prints the summary");
            assert_eq!(tables(&sandbox, "results"), expected, "{method}, {ranks} ranks, {threads:?}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn ranks_with_different_vector_instructions_give_the_same_tables() {
    let sandbox = example();
    let mut mixed = sandbox.mpirun(2, &[]);
    mixed
        .args([":", "-n", "2", "env", &format!("{}=avx2", spectuner_mpi::simd::LIMIT_VARIABLE), BINARY])
        .args(ONE_THREAD);
    Ran::of(&mut mixed).succeeded();
    assert_eq!(tables(&sandbox, "results"), undisturbed(&sandbox, &[]));
}

#[test]
fn every_rank_computes() {
    let sandbox = example();
    Job::start(&sandbox, 3, &[SLOW, &["--trace"]].concat()).end().succeeded();
    assert_mentions(&sandbox.read("results/trace.json"), &[r#""rank":0"#, r#""rank":1"#, r#""rank":2"#]);
}

/// Kills rank 0, a worker, or rank 0 while it writes, and resumes on another number of ranks.
fn survives_kills(sandbox: &Sandbox, args: &[&str], kills: usize) {
    let start = Instant::now();
    let expected = undisturbed(sandbox, args);
    let duration = start.elapsed();
    let (args, mut rng) = (saving_often(args), Pcg64::seed_from_u64(1));
    let is_writing = || {
        let files = ["results", "results/checkpoint"].map(|dir| fs::read_dir(sandbox.path(dir)).into_iter().flatten());
        files.into_iter().flatten().flatten().any(|file| file.file_name().to_string_lossy().starts_with(".partial"))
    };
    let (mut killed, mut ranks) = (0, 1);
    loop {
        ranks = (ranks + rng.random_range(0..3)) % 4 + 1;
        let _ = fs::remove_file(sandbox.path("results/.lock"));
        let mut job =
            Job::start(sandbox, ranks, &[&args[..], if rng.random_ratio(3, 4) { ONE_THREAD } else { &[] }].concat());
        if killed < kills && job.runs_until(|| sandbox.path("results/.lock").exists()) {
            let moment = Instant::now() + duration.mul_f64(rng.random_range(0.0..0.6));
            if job.runs_until(|| Instant::now() > moment && (killed % 3 != 2 || is_writing())) {
                job.signal(if killed % 3 == 1 { ranks - 1 } else { 0 }, libc::SIGKILL);
            }
        }
        let ran = job.end();
        assert!(!ran.stderr.contains("error: "), "{}", ran.stderr);
        killed += usize::from(ran.code != Some(0));
        if sandbox.path("results/results.h5").exists() && !sandbox.path("results/checkpoint/inputs.h5").exists() {
            assert_eq!(tables(sandbox, "results"), expected, "after {killed} kills");
            fs::remove_dir_all(sandbox.path("results")).unwrap();
            if killed >= kills {
                return;
            }
        }
        assert!(killed <= kills, "{ran:#?}");
    }
}

#[test]
fn the_papers_method_survives_twenty_kills() {
    survives_kills(&example(), SLOW, 20);
}

#[test]
fn the_joint_method_survives_twenty_kills() {
    // The example is over before its first checkpoint, so a larger survey is the better test.
    let survey = crate::common::shared("surveys/sgrb2n-iram/survey.toml").unwrap_or("survey.toml".into());
    survives_kills(&example(), &[survey.to_str().unwrap(), "--species", "all"], 20);
}

#[test]
fn a_signal_saves_the_swarms_and_the_same_command_resumes() {
    let sandbox = example();
    let expected = undisturbed(&sandbox, LONG);
    let cases = [
        (libc::SIGUSR1, 3, ONE_THREAD, 1),
        (libc::SIGUSR1, 2, &[], 1),
        (libc::SIGTERM, 1, ONE_THREAD, 2),
        (libc::SIGINT, 1, ONE_THREAD, 1),
    ];
    for (signal, ranks, threads, resumed_on) in cases {
        let mut job = Job::start(&sandbox, ranks, &[LONG, threads].concat());
        job.reach("results/checkpoint/inputs.h5");
        job.signal(ranks - 1, signal);
        let ran = job.end();
        assert_eq!(ran.code, UNFINISHED, "{ran:#?}");
        assert_mentions(&ran.stderr, &["run the same command again"]);
        assert!(!sandbox.path("results/lines.csv").exists());

        assert_mentions(&Job::start(&sandbox, resumed_on, LONG).end().succeeded().stderr, &["resuming"]);
        assert_eq!(tables(&sandbox, "results"), expected);
        assert!(!sandbox.path("results/checkpoint").exists());
        fs::remove_dir_all(sandbox.path("results")).unwrap();
    }
}

/// Leaves a checkpoint with finished tasks in `results`.
fn interrupt(sandbox: &Sandbox, args: &[&str], dir: &str) -> Ran {
    let mut job = Job::start(sandbox, 1, &saving_often(args));
    job.reach(&format!("{dir}/checkpoint/finished-00000.h5"));
    job.signal(0, libc::SIGUSR1);
    let ran = job.end();
    assert_eq!(ran.code, UNFINISHED, "{ran:#?}");
    ran
}

#[test]
fn a_checkpoint_of_another_run_or_a_damaged_one_is_refused() {
    let sandbox = example();
    interrupt(&sandbox, &[LONG, ONE_THREAD].concat(), "results");
    let message = sandbox.fails(&[LONG, &["--seed", "7", "--noise-k", "0.5"]].concat());
    assert_mentions(&message, &["seed was 1 and is now 7", "noise_k", "--force"]);

    sandbox.write("results/checkpoint/finished-00000.h5", "damaged");
    assert_mentions(&sandbox.fails(LONG), &["finished-00000.h5", "--force"]);
    sandbox.ok(&["--force"]);
}

#[test]
fn earlier_results_and_running_jobs_are_left_alone() {
    let sandbox = example();
    let mut job = Job::start(&sandbox, 1, SLOW);
    job.reach("results/checkpoint/inputs.h5");
    job.signal(0, libc::SIGSTOP);
    let second = Ran::of(&mut sandbox.command(&["--force"]));
    job.signal(0, libc::SIGCONT);
    job.end().succeeded();
    assert_mentions(&second.failed(), &["another job is writing to results"]);

    let first = tables(&sandbox, "results");
    assert_mentions(&sandbox.fails(&[]), &["already holds results", "--force"]);
    assert_eq!(tables(&sandbox, "results"), first);
    sandbox.ok(&["--force"]);
    assert_ne!(tables(&sandbox, "results"), first);
}

#[test]
fn a_full_disk_is_an_error_and_leaves_the_checkpoint_good() {
    let sandbox = example();
    let expected = undisturbed(&sandbox, LONG);
    let one_thread = [LONG, ONE_THREAD].concat();
    interrupt(&sandbox, &one_thread, "results");
    let never_saving = [LONG, &["--checkpoint-s", "1e6"]].concat();
    for (args, file) in [(&saving_often(&one_thread), "results/checkpoint/"), (&never_saving, "results/results.h5")] {
        fs::remove_file(sandbox.path("results/.lock")).unwrap();
        let mut job = Job::start(&sandbox, 1, args);
        job.reach("results/.lock");
        // A limit on the size of files fails writes as a full disk does, and needs no privilege.
        Ran::of(sandbox.program("prlimit").args(["--fsize=512", "--pid", &job.pid(0).to_string()])).succeeded();
        assert_mentions(&job.end().failed(), &[&format!("cannot write {file}"), "File too large"]);
    }
    assert_mentions(&sandbox.ok(LONG).stderr, &["resuming"]);
    assert_eq!(tables(&sandbox, "results"), expected);

    assert_mentions(
        &sandbox.fails(&["--out", "survey.toml/results"]),
        &["cannot write to survey.toml/results", "--out"],
    );
}

#[test]
fn a_disk_that_fills_at_any_point_leaves_no_damaged_file() {
    let sandbox = example();
    if !sandbox.can_mount() {
        return eprintln!("skipped: cannot mount a file system");
    }
    let expected = undisturbed(&sandbox, SLOW);
    for size_kb in [4, 12, 20, 36, 52, 100, 400] {
        let run = format!(r#""$0" {} --out disk/results --checkpoint-s 0"#, SLOW.join(" "));
        let ran = sandbox.in_namespace(&format!(
            "mount -t tmpfs -o size={size_kb}k none disk; {run}; test $? = 1 &&
             mount -o remount,size=100m disk && {run} && cp disk/results/*.csv ."
        ));
        assert_mentions(&ran.succeeded().stderr, &["cannot write disk/results/", "No space left on device"]);
        assert_eq!(tables(&sandbox, "."), expected);
    }
}

#[test]
fn bad_input_ends_every_rank_with_one_message() {
    let sandbox = example();
    for (args, phrase) in [(["--species", "XYZ"], "error: "), (["--sede", "1"], "unexpected argument")] {
        let message = Ran::of(&mut sandbox.mpirun(3, &args)).failed();
        assert_eq!(message.matches(phrase).count(), 1, "{message}");
    }
    let described = Ran::of(&mut sandbox.mpirun(3, &["--dry-run"])).succeeded().stdout;
    assert_eq!(described.matches("In the band").count(), 1);
    assert!(!sandbox.path("results").exists());
}

#[test]
fn one_bad_survey_of_several_stops_no_other() {
    let sandbox = example();
    let expected = undisturbed(&sandbox, &[]);
    let good = sandbox.read("survey.toml");
    sandbox.write("a.toml", &good);
    sandbox.write("b.toml", "colour = 3\n".to_owned() + &good);
    sandbox.write("c.toml", &good);
    let args = ["run", "a.toml", "b.toml", "c.toml"];
    assert_mentions(
        &Ran::of(&mut sandbox.mpirun(3, &[&args, ONE_THREAD].concat())).failed(),
        &["colour", "1 of 3 surveys failed: b"],
    );

    sandbox.write("b.toml", &good);
    assert_mentions(&sandbox.ok(&args).stderr, &["a: already finished", "c: already finished"]);
    for dir in ["results/a", "results/b", "results/c"] {
        assert_eq!(tables(&sandbox, dir), expected);
    }
    assert_mentions(&sandbox.fails(&[&args[..], &["--seed", "2"]].concat()), &["already holds results"]);
}

#[test]
fn a_job_of_several_surveys_resumes() {
    let sandbox = example();
    let expected = undisturbed(&sandbox, LONG);
    sandbox.write("quick.toml", sandbox.read("survey.toml"));
    sandbox.write("last.toml", sandbox.read("survey.toml"));
    let args = ["quick.toml", "long.toml", "last.toml", "--method", "paper", "--threads", "1"];
    assert_mentions(&interrupt(&sandbox, &args, "results/long").stderr, &["2 of 3 surveys are unfinished"]);
    assert_mentions(&sandbox.ok(&args).stderr, &["quick: already finished", "long: resuming"]);
    assert_eq!(tables(&sandbox, "results/long"), expected);
    assert_eq!(tables(&sandbox, "results/last"), tables(&sandbox, "results/quick"));
}

#[test]
fn ranks_lead_the_surveys_of_a_list_and_spare_ones_compute_for_them() {
    let sandbox = example();
    let expected = undisturbed(&sandbox, SLOW);
    sandbox.write("other.toml", sandbox.read("slow.toml"));
    Job::start(&sandbox, 4, &[&["other.toml"], SLOW, ONE_THREAD, &["--trace"]].concat()).end().succeeded();
    for (dir, ranks) in
        [("results/other", [r#""rank":0"#, r#""rank":2"#]), ("results/slow", [r#""rank":1"#, r#""rank":3"#])]
    {
        assert_eq!(tables(&sandbox, dir), expected);
        assert_mentions(&sandbox.read(&format!("{dir}/trace.json")), &ranks);
    }
}

#[test]
fn a_rank_that_sees_other_files_only_computes() {
    let sandbox = example();
    let (expected, elsewhere) = (undisturbed(&sandbox, &[]), Sandbox::new());
    sandbox.write("other.toml", sandbox.read("survey.toml"));
    let args = ["survey.toml", "other.toml", "--threads", "1"];
    let mut command = sandbox.mpirun(1, &args);
    command.args([":", "-n", "1", "env", "-C"]).arg(elsewhere.dir()).arg(BINARY).args(args);
    assert_mentions(&Ran::of(&mut command).succeeded().stderr, &["rank 1", "only computes"]);
    assert_eq!(tables(&sandbox, "results/other"), expected);
    assert!(!elsewhere.path("results").exists());
}
