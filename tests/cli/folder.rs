//! A results folder is always one run, whole. It loses no edit, and damage to it is noticed.

use crate::common::{BINARY, Sandbox, assert_mentions};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use std::collections::BTreeMap;
use std::fs;

const OLD: &[&str] = &["--threads", "1", "--species", "CH3CN", "--force"];
const NEW: &[&str] = &["--threads", "1", "--species", "CH3CCH", "--force"];

/// The files at the top of a folder that a user sees.
fn files(sandbox: &Sandbox, dir: &str) -> BTreeMap<String, Vec<u8>> {
    let named = fs::read_dir(sandbox.path(dir)).unwrap().flatten().map(|file| (file.file_name(), file.path()));
    let read = named.filter_map(|(name, path)| Some((name.into_string().ok()?, fs::read(path).ok()?)));
    read.filter(|(name, _)| !name.starts_with('.')).collect()
}

#[test]
fn force_removes_what_is_stale_and_keeps_what_was_edited() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(&[OLD, &["--trace"]].concat());
    sandbox.ok(&["export", "--only", "spectra,molfit"]);
    sandbox.write("results/notes.txt", "mine");
    sandbox.ok(NEW);
    for stale in ["export", "trace.json", "kept-1"] {
        assert!(!sandbox.path("results").join(stale).exists(), "{stale}");
    }
    assert_eq!(sandbox.read("results/notes.txt"), "mine");

    let written = sandbox.read("results/model.toml");
    for kept in ["results/kept-1", "results/kept-2"] {
        sandbox.ok(&["export", "--only", "spectra,molfit"]);
        let edited = format!("{written}# for {kept}\n");
        sandbox.write("results/model.toml", &edited);
        sandbox.write("results/export/model.molfit", "% mine");
        assert_mentions(&sandbox.ok(NEW).stderr, &["model.toml and 1 more", kept]);
        assert_eq!(sandbox.read(&format!("{kept}/model.toml")), edited);
        assert_eq!(sandbox.read(&format!("{kept}/export/model.molfit")), "% mine");
        assert_eq!(sandbox.read("results/model.toml"), written);
        assert!(!sandbox.path("results/export").exists());
    }
}

#[test]
fn force_keeps_a_run_whose_files_were_not_listed() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(OLD);
    let old = files(&sandbox, "results");
    fs::remove_file(sandbox.path("results/.spectuner-files.json")).unwrap();
    sandbox.ok(NEW);
    assert!(files(&sandbox, "results/kept-1") == old);
}

#[test]
fn a_full_disk_leaves_the_old_run_or_none() {
    let sandbox = Sandbox::with_example();
    if !sandbox.can_mount() {
        return eprintln!("skipped: cannot mount a file system");
    }
    // There is room for the tables, but not for results.h5.
    let [first, second] = [&OLD[..OLD.len() - 1], NEW].map(|args| format!(r#""$0" {} --out disk"#, args.join(" ")));
    let ran = sandbox.in_namespace(&format!(
        "mount -t tmpfs -o size=80k none disk && ! {first} && cp -r disk none &&
         mount -o remount,size=100m disk && {first} && cp -r disk old &&
         mount -o remount,size=$(($(du -sk disk | cut -f1) + 80))k disk && ! {second} && cp -r disk after"
    ));
    assert_eq!(ran.succeeded().stderr.matches("cannot write disk/results.h5").count(), 2);
    assert!(files(&sandbox, "none").is_empty());
    assert!(files(&sandbox, "after") == files(&sandbox, "old"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_at_any_rename_leaves_one_run() {
    let sandbox = Sandbox::with_example();
    let strace = |args: &[&str]| sandbox.program("strace").args(["-f", "-e", "/^rename"]).args(args).output();
    if !strace(&["true"]).is_ok_and(|ran| ran.status.success()) {
        return eprintln!("skipped: strace cannot run here");
    }
    let [new, old] = [NEW, OLD].map(|args| {
        sandbox.ok(args);
        files(&sandbox, "results")
    });
    let start_again = || {
        fs::remove_dir_all(sandbox.path("results")).unwrap();
        sandbox.ok(OLD);
    };
    let mut completed = 0;
    // strace counts each kind of call apart.
    let (mut calls, mut nth) = (vec!["?rename", "?renameat", "?renameat2"], 0);
    while let Some(call) = calls.last() {
        nth += 1;
        sandbox.write("results/model.toml", "# mine");
        let mut old = old.clone();
        old.insert("model.toml".into(), "# mine".into());
        let inject = format!("inject={call}:signal=KILL:when={nth}");
        if strace(&[&["-e", &inject, BINARY], NEW].concat()).unwrap().status.success() {
            (_, nth) = (calls.pop(), 0);
            start_again();
            continue;
        }
        let left = files(&sandbox, "results");
        let is_part_of = |run: &BTreeMap<_, _>| left.iter().all(|(name, bytes)| run.get(name) == Some(bytes));
        assert!(is_part_of(&old) || is_part_of(&new), "rename {nth} left files of both runs");
        assert!(!left.contains_key("results.h5") || left == old || left == new, "rename {nth}");

        spectuner_mpi::store::read(&sandbox.path("results")).unwrap();
        if files(&sandbox, "results") != old {
            completed += 1;
            assert!(files(&sandbox, "results") == new, "rename {nth}");
            assert_eq!(sandbox.read("results/kept-1/model.toml"), "# mine");
            start_again();
        }
    }
    assert!(completed >= old.len() + new.len(), "only {completed} kills came while the files were moving");
}

#[test]
fn overwritten_bytes_are_noticed() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(OLD);
    let (path, mut random) = (sandbox.path("results/results.h5"), Pcg64::seed_from_u64(1));
    let whole = fs::read(&path).unwrap();
    let places: Vec<_> = (0..200).map(|_| random.random_range(48..whole.len())).chain([whole.len() - 1]).collect();
    for (at, count) in places.into_iter().zip([1, 16, 4096].into_iter().cycle()) {
        let mut bytes = whole.clone();
        bytes.iter_mut().skip(at).take(count).for_each(|byte| *byte ^= random.random_range(1..=u8::MAX));
        fs::write(&path, bytes).unwrap();
        assert_mentions(&format!("{:#}", spectuner_mpi::store::read(&path).unwrap_err()), &["damaged"]);
    }
    assert_mentions(&sandbox.fails(&["report"]), &["results.h5", "damaged"]);

    fs::write(&path, &whole).unwrap();
    let file = hdf5::File::open_rw(&path).unwrap();
    file.new_attr::<u32>().create("added_by_a_user").unwrap();
    file.close().unwrap();
    sandbox.ok(&["report"]);
}

#[test]
fn overwritten_bytes_of_maps_are_noticed() {
    let sandbox = crate::released::released();
    let from = ["--from", "maps/reference", "--catalog", "example-catalog.db.gz"];
    sandbox.ok(&[&["map", "cube.fits", "--out", "again", "--threads", "1"], &from[..]].concat());
    assert_mentions(&sandbox.fails(&["report", "again"]), &["holds maps"]);

    let path = sandbox.path("again/maps.h5");
    let velocities = || hdf5::File::open(&path).unwrap().dataset("CH3CN/v_lsr_kms").unwrap().read_raw::<f32>();
    let value = velocities().unwrap().into_iter().find(|kms| kms.is_finite()).unwrap().to_le_bytes();
    let mut bytes = fs::read(&path).unwrap();
    let places: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&value)).collect();
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(&path, bytes).unwrap();
    assert!(velocities().is_err(), "any HDF5 reader should notice");
    assert_mentions(&sandbox.fails(&["report", "again"]), &["maps.h5", "damaged"]);
}

#[test]
fn damage_to_a_file_without_a_checksum_never_ends_in_a_signal() {
    let sandbox = Sandbox::with_example();
    sandbox.ok(OLD);
    let (path, mut random) = (sandbox.path("results/results.h5"), Pcg64::seed_from_u64(1));
    hdf5::File::open_rw(&path).unwrap().close().unwrap();
    assert!(!spectuner_mpi::store::seal::verify(&path).unwrap());
    // The heaps that hold texts are where HDF5 trusts the file most.
    let whole = fs::read(&path).unwrap();
    let heap = whole.windows(4).position(|bytes| bytes == b"GCOL").unwrap();
    for at in [heap + 8, heap + 16, heap + 24, heap + 26] {
        let mut bytes = whole.clone();
        bytes[at..at + 4].fill_with(|| random.random_range(128..=u8::MAX));
        fs::write(&path, bytes).unwrap();
        assert_mentions(&sandbox.fails(&["report"]), &["results.h5"]);
    }
}
