//! Help, the man pages and completions.

use crate::common::{Ran, Sandbox, assert_mentions};

#[test]
fn help_man_pages_and_completions_cover_the_commands() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.ok(&["--help"]).stdout, &["Examples:", "mpirun -n 64", "--threads", "export"]);
    assert_mentions(&sandbox.ok(&["man"]).stdout, &[".TH spectuner-mpi 1", "threads"]);
    sandbox.ok(&["man", "--out", "man1"]);
    assert_mentions(&sandbox.read("man1/spectuner-mpi-run.1"), &["checkpoint"]);

    sandbox.write("completions", sandbox.ok(&["completions", "bash"]).stdout);
    let script = "source completions; COMP_WORDS=(spectuner-mpi run --thr); COMP_CWORD=2
                  $(complete -p spectuner-mpi | grep -o '_spectuner[^ ]*') spectuner-mpi --thr run; echo $COMPREPLY";
    assert_eq!(Ran::of(sandbox.program("bash").args(["-c", script])).stdout, "--threads\n");
}

#[test]
fn bad_flags_say_what_is_allowed() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.fails(&["--threads", "0"]), &["--threads", "from 1 to"]);
    assert_mentions(&sandbox.fails(&["--checkpoint-s", "soon"]), &["soon", "seconds"]);
    assert_mentions(&sandbox.fails(&[]), &["no survey.toml here", "init"]);
    assert!(!sandbox.path("results").exists());
}

#[test]
fn a_command_may_follow_flags_and_a_mistyped_one_is_recognised() {
    let sandbox = Sandbox::with_example();
    assert_mentions(&sandbox.ok(&["-q", "--seed", "5", "run", "--dry-run"]).stdout, &["Seed         5"]);
    assert_mentions(
        &sandbox.ok(&["-q", "what", "90976.7", "--within-kms", "20", "--catalog", "example-catalog.db.gz"]).stdout,
        &["HCCCN"],
    );
    assert_mentions(&sandbox.ok(&["-q", "map", "--help"]).stdout, &["every pixel of a cube", "--mask"]);
    assert_mentions(&sandbox.fails(&["exprot", "results"]), &["Did you mean `export`?"]);
    assert_mentions(&sandbox.fails(&["orion.dat"]), &["orion.dat does not exist"]);
}

#[test]
fn the_example_needs_no_file_and_replaces_none() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/survey.toml", "# mine");
    assert_mentions(&sandbox.fails(&["example", "mine"]), &["mine/survey.toml", "--force"]);
    assert_eq!(sandbox.read("mine/survey.toml"), "# mine");

    assert_mentions(&sandbox.ok(&["example"]).stdout, &["CH3CN", "spectuner-example/results"]);
    assert!(sandbox.path("spectuner-example/results/report.html").exists());
}
