//! What release 0.1.0 wrote opens whole. tests/fixtures/README.md says how each file was made.

use crate::common::{Ran, Sandbox, assert_mentions, project};
use hdf5::types::{FixedUnicode, VarLenUnicode};
use spectuner_mpi::store;
use std::collections::BTreeMap;
use std::fs;

const CATALOG: [&str; 2] = ["--catalog", "example-catalog.db.gz"];

pub fn released() -> Sandbox {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.program("tar").arg("-xzf").arg(project("tests/fixtures/release-0.1.0.tar.gz"))).succeeded();
    sandbox
}

/// The cells of every dataset under a group, as text, by path.
fn datasets(group: &hdf5::Group) -> BTreeMap<String, Vec<String>> {
    fn cells<T: hdf5::H5Type + ToString>(dataset: &hdf5::Dataset) -> hdf5::Result<Vec<String>> {
        Ok(dataset.read_raw::<T>()?.iter().map(T::to_string).collect())
    }
    let read = |dataset: hdf5::Dataset| {
        let text = |_| cells::<VarLenUnicode>(&dataset).or_else(|_| cells::<FixedUnicode<256>>(&dataset));
        (dataset.name(), cells::<f64>(&dataset).or_else(text).unwrap())
    };
    let nested = group.groups().unwrap().into_iter().flat_map(|inner| datasets(&inner));
    group.datasets().unwrap().into_iter().map(read).chain(nested).collect()
}

fn datasets_in(sandbox: &Sandbox, file: &str) -> BTreeMap<String, Vec<String>> {
    datasets(&hdf5::File::open(sandbox.path(file)).unwrap())
}

#[track_caller]
fn assert_keeps_every_dataset(sandbox: &Sandbox, old: &str, new: &str) {
    let (before, after) = (datasets_in(sandbox, old), datasets_in(sandbox, new));
    assert!(before.len() >= 2);
    for (path, cells) in &before {
        assert_eq!(after.get(path), Some(cells), "{path} of {old}");
    }
}

/// The second column of a spectrum in text.
fn brightness_k(sandbox: &Sandbox, file: &str) -> Vec<f64> {
    let text = sandbox.read(file);
    let rows = text.lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split_whitespace().nth(1).unwrap().parse().unwrap()).collect()
}

#[track_caller]
fn assert_same_spectrum(found_k: &[f64], expected_k: &[f64]) {
    let peak_k = expected_k.iter().copied().fold(0.0, f64::max);
    assert!(peak_k > 0.5 && found_k.len() == expected_k.len());
    for (found_k, expected_k) in found_k.iter().zip(expected_k) {
        assert!((found_k - expected_k).abs() < 0.005 * peak_k, "{found_k} K, not {expected_k} K");
    }
}

#[test]
fn results_keep_every_dataset_and_cell_when_they_are_read_and_written_again() {
    let sandbox = released();
    for run in ["joint", "paper", "refit", "maps/reference"] {
        let again = format!("again/{run}");
        store::write(&sandbox.path(&again), &store::read(&sandbox.path(run)).unwrap()).unwrap();
        assert_keeps_every_dataset(&sandbox, &format!("{run}/results.h5"), &format!("{again}/results.h5"));
        for table in ["lines.csv", "species.csv"] {
            let [old, new] = [run, &again].map(|dir| sandbox.rows(&format!("{dir}/{table}")));
            assert_eq!(old.len(), new.len());
            for (old, new) in old.iter().zip(&new) {
                for (name, cell) in old.iter().filter(|(name, _)| *name != "format_version") {
                    assert_eq!(new.get(name), Some(cell), "{name} of {run}/{table}");
                }
            }
        }
    }
}

#[test]
fn results_can_be_reported_exported_and_refitted() {
    let sandbox = released();
    for run in ["joint", "paper", "refit"] {
        sandbox.ok(&["report", run]);
        assert_mentions(&sandbox.read(&format!("{run}/report.html")), &["CH₃CN"]);
        sandbox.ok(&["export", run, "--out", &format!("{run}-export")]);
        sandbox.ok(&[&["refit", run, "--out", "again", "--force"], &CATALOG[..]].concat());
        let species = sandbox.rows("again/species.csv");
        let row = species.iter().find(|row| row["species"] == "CH3CN;v=0;").unwrap();
        let t_ex_k: f64 = row["t_ex_k"].parse().unwrap();
        assert!((130.0..180.0).contains(&t_ex_k), "{run}: {t_ex_k} K, and the truth is 160 K");
    }
}

#[test]
fn spectra_keep_every_channel() {
    let sandbox = released();
    for (input, same) in
        [("survey.toml", "spectrum.h5"), ("spectrum.h5", "spectrum.h5"), ("imported.h5", "imported.h5")]
    {
        sandbox.ok(&["import", input, "--out", "again.h5", "--force"]);
        assert_keeps_every_dataset(&sandbox, same, "again.h5");
    }
    sandbox.ok(&["import", "spectrum.dat", "--dish-m", "30", "--out", "again.h5", "--force"]);
    assert_keeps_every_dataset(&sandbox, "imported.h5", "again.h5");
}

#[test]
fn model_files_keep_their_meaning() {
    let sandbox = released();
    let computed = |model: &str, channels: &[&str]| {
        sandbox.ok(&[&["model", model, "--out", "computed.dat", "--force"], channels, &CATALOG].concat());
        brightness_k(&sandbox, "computed.dat")
    };
    let found_k = computed("example-model.toml", &["--window", "110310,110400,0.75", "--beam-arcsec", "5"]);
    assert_same_spectrum(&found_k, &brightness_k(&sandbox, "pixel.dat"));

    // The first window of these runs was fitted unbinned, so its stored model is on the input's own channels.
    for (model, run) in [("joint/model.toml", "joint"), ("joint/export/model.molfit", "joint"), ("refit", "refit")] {
        let stored = datasets_in(&sandbox, &format!("{run}/results.h5"));
        let stored_k: Vec<f64> = stored["/spectrum/model_k"][..241].iter().map(|k| k.parse().unwrap()).collect();
        assert_same_spectrum(&computed(model, &["--window", "91900,92020,0.5", "--dish-m", "30"]), &stored_k);
    }
}

#[test]
fn maps_are_made_again_from_their_model_with_every_map_and_the_same_values() {
    let sandbox = released();
    sandbox.ok(&[&["map", "cube.fits", "--from", "maps/reference", "--out", "again"], &CATALOG[..]].concat());
    let (old, new) = (datasets_in(&sandbox, "maps/maps.h5"), datasets_in(&sandbox, "again/maps.h5"));
    for path in old.keys() {
        assert!(new.contains_key(path) && sandbox.path(&format!("again/maps{path}.fits")).exists(), "{path}");
    }
    let [old_kms, new_kms] = [old, new].map(|maps| maps["/CH3CN/v_lsr_kms"][0].parse::<f64>().unwrap());
    assert!((old_kms - new_kms).abs() < 0.1, "{new_kms} km/s, not {old_kms}");
}

#[test]
fn a_checkpoint_is_refused_with_the_reason_and_left_as_it_is() {
    let sandbox = released();
    let files = ["inputs.h5", "finished-00000.h5", "running.h5"];
    let saved = || files.map(|name| fs::read(sandbox.path("stopped/checkpoint").join(name)).unwrap());
    let before = saved();
    let args = ["slow.toml", "--species", "CH3CN,OCS", "--method", "paper", "--out", "stopped"];
    assert_mentions(&sandbox.fails(&[&args[..], &CATALOG].concat()), &["stopped/checkpoint", "0.1.0", "--force"]);
    assert_eq!(saved(), before);
}
