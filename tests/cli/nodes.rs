//! Jobs across three hosts, with MPI over TCP. They need network namespaces, so `make test-nodes` runs them apart.

use crate::common::{BINARY, Ran, Sandbox, assert_mentions, project};
use crate::sky::Sky;
use spectuner_mpi::catalog::Catalog;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

/// The slowest step of these tests takes seconds, so one that takes this long has hung.
const HANG_S: &str = "300";

fn on_hosts(sandbox: &Sandbox, ranks: usize, args: &[&str]) -> Command {
    let mut command = sandbox.program("timeout");
    command.args(["--signal", "KILL", HANG_S]).arg(project("scripts/mpirun-hosts"));
    command.args(["-n", &ranks.to_string(), BINARY]).args(args).args(["--threads", "1"]);
    command
}

/// The checksum of each file under a folder.
fn checksums(path: &Path) -> BTreeMap<PathBuf, u64> {
    match fs::read_dir(path) {
        Ok(entries) => {
            let is_result = |path: &PathBuf| !path.ends_with("trace.json") && !path.ends_with(".spectuner-files.json");
            entries.map(|entry| entry.unwrap().path()).filter(is_result).flat_map(|path| checksums(&path)).collect()
        }
        Err(_) => [(path.into(), xxhash_rust::xxh3::xxh3_64(&fs::read(path).unwrap()))].into(),
    }
}

fn on_one_rank(sandbox: &Sandbox, args: &[&str]) -> BTreeMap<PathBuf, u64> {
    sandbox.ok(&[args, &["--threads", "1"]].concat());
    let files = checksums(&sandbox.path("results"));
    assert!(files.len() >= 5, "{files:?}");
    fs::remove_dir_all(sandbox.path("results")).unwrap();
    files
}

/// `traces` are the folders whose tasks must, between them, have run on every host.
#[track_caller]
fn assert_same_as_on_one_rank(sandbox: &Sandbox, args: &[&str], traces: &[&str]) {
    let expected = on_one_rank(sandbox, args);
    Ran::of(on_hosts(sandbox, 3, args).arg("--trace")).succeeded();
    assert_eq!(checksums(&sandbox.path("results")), expected);
    let traces: String = traces.iter().map(|dir| sandbox.read(&format!("{dir}/trace.json"))).collect();
    assert_mentions(&traces, &[r#""rank":0"#, r#""rank":1"#, r#""rank":2"#]);
}

#[test]
#[ignore = "make test-nodes"]
fn both_methods_give_the_same_bytes() {
    for method in ["joint", "paper"] {
        assert_same_as_on_one_rank(&Sandbox::with_example(), &["--method", method], &["results"]);
    }
}

#[test]
#[ignore = "make test-nodes"]
fn a_list_gives_the_same_bytes() {
    let sandbox = Sandbox::with_example();
    let names = ["a.toml", "b.toml", "c.toml", "d.toml"];
    for (seed, name) in names.iter().enumerate() {
        sandbox.write(name, format!("seed = {seed}\n{}", sandbox.read("survey.toml")));
    }
    assert_same_as_on_one_rank(&sandbox, &names, &["results/a", "results/b", "results/c"]);
}

#[test]
#[ignore = "make test-nodes"]
fn a_map_gives_the_same_bytes() {
    let (sandbox, file) = (Sandbox::with_example(), "example-catalog.db.gz");
    let catalog = Catalog::open_with_cache(&[sandbox.path(file)], &sandbox.path(".cache")).unwrap();
    let sky = Sky::new(&catalog, &[("CH3CN", 2e16), ("CH3CCH", 2e17)], (238_800.0, 1000), 24, 3.2);
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    let args = ["map", "cube.fits", "--catalog", file, "--species", "CH3CN,CH3CCH"];
    assert_same_as_on_one_rank(&sandbox, &args, &["results"]);
}

#[test]
#[ignore = "make test-nodes"]
fn a_lost_host_ends_the_job_with_a_message_and_the_job_resumes() {
    let sandbox = Sandbox::with_example();
    let swarm = "\n[swarm]\nmin_iterations = 10000\nmax_iterations = 10000\n";
    sandbox.write("long.toml", sandbox.read("survey.toml") + swarm);
    let args = ["long.toml", "--method", "paper", "--checkpoint-s", "0"];
    let expected = on_one_rank(&sandbox, &args);
    for failure in ["kill-host3", "unplug-host3"] {
        let mut job = on_hosts(&sandbox, 3, &args).env("SPECTUNER_SILENCE_S", "5").spawn().unwrap();
        while !sandbox.path("results/checkpoint/running.h5").exists() && job.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(2));
        }
        sandbox.write(failure, "");
        let ran = Ran::from(job.wait_with_output().unwrap());
        assert!(ran.code.is_some_and(|code| code != 0), "{failure}: {ran:#?}");
        assert_mentions(&ran.stderr, &["host3"]);

        fs::remove_file(sandbox.path(failure)).unwrap();
        assert_mentions(&Ran::of(&mut on_hosts(&sandbox, 2, &args)).succeeded().stderr, &["resuming"]);
        assert_eq!(checksums(&sandbox.path("results")), expected);
        fs::remove_dir_all(sandbox.path("results")).unwrap();
    }
}
