//! The library's entry points, and what other programs need of the commands.

use crate::common::{Sandbox, assert_mentions};
use spectuner_mpi::{ErrorKind, Results, Settings, Watcher, store};
use std::sync::Arc;

#[test]
fn an_error_has_its_kind_and_the_command_lines_message() {
    let sandbox = Sandbox::with_example();
    let survey = sandbox.read("survey.toml");
    sandbox.write("junk", "Neither a spectrum nor a catalogue.");
    for (old, new, kind) in [
        ("v_lsr_kms", "v_lsr", ErrorKind::Settings),
        ("example-spectrum.h5", "junk", ErrorKind::Spectrum),
        ("example-catalog.db.gz", "junk", ErrorKind::Catalog),
    ] {
        sandbox.write("bad.toml", survey.replace(old, new));
        let path = sandbox.path("bad.toml");
        let error = Settings::read(&path).and_then(spectuner_mpi::run).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_eq!(sandbox.fails(&[path.to_str().unwrap()]), format!("error: {error}\n"));
    }
    assert_eq!(store::read(&sandbox.path("junk")).unwrap_err().kind(), ErrorKind::Results);
    assert_eq!(store::write(&sandbox.path("junk/in"), &Results::default()).unwrap_err().kind(), ErrorKind::Output);
}

#[test]
fn a_watcher_stops_a_run() {
    let (sandbox, watcher) = (Sandbox::with_example(), Arc::new(Watcher::default()));
    let endless = "method = 'paper'\nswarm = { min_iterations = 100000, max_iterations = 100000, particles = 500 }\n";
    let settings = Settings::parse(&(endless.to_owned() + &sandbox.read("survey.toml")), sandbox.dir()).unwrap();
    std::thread::scope(|scope| {
        let run = scope.spawn(|| watcher.watch(|| spectuner_mpi::run(settings)));
        while watcher.progress().2 == 0 && !run.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        watcher.stop();
        assert_eq!(run.join().unwrap().unwrap_err().kind(), ErrorKind::Interrupted);
    });
}

#[test]
fn any_key_of_a_survey_file_can_be_set_by_a_flag() {
    let sandbox = Sandbox::with_example();
    sandbox.write("survey.toml", sandbox.read("survey.toml") + "[bounds]\nt_ex_k = [10, 500]\nfwhm_kms = [2, 9]\n");
    sandbox.ok(&["--species", "HNC", "--set", "bounds.t_ex_k=[20,30]", "--set", "seed=7"]);
    let Settings { bounds, seed, .. } = store::read(&sandbox.path("results")).unwrap().settings;
    assert_eq!((bounds.t_ex_k, bounds.fwhm_kms, seed), (Some([20.0, 30.0]), Some([2.0, 9.0]), 7));
    assert_mentions(&sandbox.fails(&["--set", "seed"]), &["KEY=VALUE"]);
    assert_mentions(&sandbox.fails(&["example-spectrum.h5", "--set", "sed=7"]), &["Did you mean `seed`"]);
}
