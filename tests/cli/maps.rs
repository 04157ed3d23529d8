//! `map`: a fit in every pixel.

mod hard;
mod inputs;
mod page;

use crate::common::{BINARY, Ran, Sandbox, assert_mentions, shared};
use crate::sky::{BEAM_ARCSEC, NOISE_K, Sky, V_LSR_KMS, sky_header};
use spectuner_mpi::catalog::Catalog;
use spectuner_mpi::survey::fits::{Fits, Image};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

const MAP: [&str; 6] = ["map", "cube.fits", "--catalog", "example-catalog.db.gz", "--species", "CH3CN,CH3CCH"];

/// Two K ladders, which fade to nothing in the corners.
fn simulated(side: usize, spoil: impl Fn([usize; 2], &mut [f32])) -> (Sandbox, Sky) {
    let (sandbox, sky) = unwritten(side, 3.2);
    sky.write(&sandbox.path("cube.fits"), &[], spoil);
    (sandbox, sky)
}

fn unwritten(side: usize, fall_dex: f64) -> (Sandbox, Sky) {
    let sandbox = Sandbox::with_example();
    let sky = Sky::new(&catalog(&sandbox), &[("CH3CN", 2e16), ("CH3CCH", 2e17)], (238_800.0, 1000), side, fall_dex);
    (sandbox, sky)
}

fn catalog(sandbox: &Sandbox) -> Catalog {
    Catalog::open_with_cache(&[sandbox.path("example-catalog.db.gz")], &sandbox.path(".cache")).unwrap()
}

/// Row by row.
fn values(sandbox: &Sandbox, name: &str) -> Vec<f32> {
    let mut image = Image::open(&sandbox.path(name)).unwrap().unwrap();
    let ([width, height], channels) = (image.size(), image.channels());
    image.spectra(0..width, 0..height, 0..channels).unwrap().concat()
}

fn write_plane(sandbox: &Sandbox, name: &str, side: usize, cards: &[&str], value: impl Fn(usize) -> f32) {
    let mut file = Fits::create(&sandbox.path(name)).unwrap();
    file.add_image(&[side, side], false, &sky_header(cards)).unwrap();
    file.write_box(&[0..side, 0..side], (0..side * side).map(value).collect()).unwrap();
    file.close().unwrap();
}

/// The FITS files under a folder.
fn fits_files(dir: &Path, root: &Path, files: &mut BTreeMap<String, u64>) {
    for path in std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            fits_files(&path, root, files);
        } else if path.extension().is_some_and(|end| end == "fits") {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            files.insert(name, xxhash_rust::xxh3::xxh3_64(&std::fs::read(&path).unwrap()));
        }
    }
}

#[test]
fn maps_recover_the_truth_within_their_errors_and_limits_hold() {
    let (sandbox, sky) = simulated(14, |place, spectrum| {
        spectrum[400..410].fill(f32::NAN);
        if place == [3, 5] {
            spectrum.fill(f32::NAN);
        }
    });
    assert_mentions(&sandbox.ok(&MAP).stdout, &["CH3CN", "CH3CCH", "Upper limits"]);
    for (nth, formula) in ["CH3CN", "CH3CCH"].into_iter().enumerate() {
        let map = |name: &str| values(&sandbox, &format!("results/maps/{formula}/{name}.fits"));
        let truth = |at: usize| sky.truth(at % 14, at / 14)[nth].components[0];
        let beam_column = |at: usize| truth(at).column_cm2 * truth(at).filling(BEAM_ARCSEC);
        let (flags, limits) = (map("flags"), map("beam_column_limit_cm2"));
        assert_eq!(flags[5 * 14 + 3], 1.0);
        let limited: Vec<usize> = (0..196).filter(|&at| flags[at] as u16 & 2 > 0).collect();
        assert!((10..120).contains(&limited.len()), "{formula}: {} limits", limited.len());
        assert!(limited.iter().all(|&at| f64::from(limits[at]) > beam_column(at)), "{formula}");
        type Truth<'a> = &'a dyn Fn(usize) -> f64;
        let checks: [(&str, &str, Truth); 4] = [
            ("v_lsr", "kms", &|at| V_LSR_KMS + truth(at).offset_kms),
            ("fwhm", "kms", &|at| truth(at).fwhm_kms),
            ("t_ex", "k", &|at| truth(at).t_ex_k),
            ("beam_column", "cm2", &beam_column),
        ];
        for (stem, unit, real) in checks {
            let (fitted, errors) = (map(&format!("{stem}_{unit}")), map(&format!("{stem}_error_{unit}")));
            assert!(limited.iter().all(|&at| fitted[at].is_nan()));
            let seen = (0..196).filter(|&at| !fitted[at].is_nan());
            let sigmas: Vec<f64> =
                seen.map(|at| (f64::from(fitted[at]) - real(at)).abs() / f64::from(errors[at])).collect();
            let share = |limit: f64| sigmas.iter().filter(|&&sigma| sigma < limit).count() as f64 / sigmas.len() as f64;
            assert!((0.5..0.9).contains(&share(1.0)) && share(3.0) > 0.94, "{formula} {stem}: {sigmas:.1?}");
        }
    }
    let [data, model, residual] =
        ["cube.fits", "results/cube.model.fits", "results/cube.residual.fits"].map(|name| values(&sandbox, name));
    let live: Vec<usize> = (0..data.len()).filter(|&at| !data[at].is_nan()).collect();
    assert!(live.iter().all(|&at| residual[at] == data[at] - model[at]));
    let rms_k = (live.iter().map(|&at| residual[at].powi(2)).sum::<f32>() / live.len() as f32).sqrt();
    assert!((rms_k / NOISE_K - 1.0).abs() < 0.01, "{rms_k}");
    let headers = ["cube.fits", "results/cube.model.fits", "results/maps/CH3CN/t_ex_k.fits"]
        .map(|name| Image::open(&sandbox.path(name)).unwrap().unwrap().header);
    for key in ["CRVAL1", "CRPIX2", "CDELT1", "BMAJ"] {
        assert!(headers.iter().all(|header| header.number(key) == headers[0].number(key)), "{key}");
    }
    let stored = hdf5::File::open(sandbox.path("results/maps.h5")).unwrap().dataset("CH3CN/t_ex_k").unwrap();
    assert_eq!(
        stored.read_raw::<f32>().unwrap()[7 * 14 + 8],
        values(&sandbox, "results/maps/CH3CN/t_ex_k.fits")[7 * 14 + 8]
    );
    assert_mentions(&sandbox.read("results/report.html"), &["CH₃CN", "Excitation temperature"]);
    assert_mentions(&sandbox.fails(&MAP), &["--force"]);
}

#[test]
fn maps_are_the_same_on_any_ranks_and_after_a_kill() {
    let (sandbox, sky) = simulated(20, |_, _| ());
    let into = |out: &'static str| [&MAP[..], &["--out", out, "--checkpoint-s", "0"]].concat();
    let checksums = |out: &str| {
        let mut files = BTreeMap::new();
        fits_files(&sandbox.path(out), &sandbox.path(out), &mut files);
        files
    };
    sandbox.ok(&[&into("alone")[..], &["--threads", "1"]].concat());
    assert!(checksums("alone").len() > 30);
    Ran::of(&mut sandbox.mpirun(3, &into("ranks"))).succeeded();
    assert_eq!(checksums("ranks"), checksums("alone"));

    // The second rank works in a folder where cube.fits is another file.
    std::fs::create_dir(sandbox.path("elsewhere")).unwrap();
    sky.write(&sandbox.path("elsewhere/cube.fits"), &[], |_, spectrum| spectrum.reverse());
    let own = [&["map", "/proc/self/cwd/cube.fits"], &into("apart")[2..]].concat();
    let apart = [&own[..], &[":", "-n", "1", "-wdir", "elsewhere", BINARY], &own].concat();
    assert_mentions(&Ran::of(&mut sandbox.mpirun(1, &apart)).succeeded().stderr, &["rank 0 reads them for all"]);
    assert_eq!(checksums("apart"), checksums("alone"));

    let mut child = sandbox.command(&[&into("killed")[..], &["--threads", "1"]].concat()).spawn().unwrap();
    let (started, mapping) = (Instant::now(), sandbox.path("killed/.partial-spectuner-run/maps.h5"));
    while !(mapping.exists() && sandbox.path("killed/checkpoint/finished-00000.h5").exists()) {
        assert!(started.elapsed() < Duration::from_secs(120) && child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!sandbox.path("killed/maps.h5").exists());
    assert_mentions(&sandbox.ok(&into("killed")).stderr, &["resuming"]);
    assert_eq!(checksums("killed"), checksums("alone"));
}

/// The bits of each number under a group.
fn numbers(group: &hdf5::Group) -> Vec<u64> {
    let own = group.datasets().unwrap().into_iter().flat_map(|dataset| dataset.read_raw::<f64>().unwrap_or_default());
    own.map(f64::to_bits).chain(group.groups().unwrap().iter().flat_map(numbers)).collect()
}

#[test]
fn a_disk_that_fills_at_any_point_is_an_error_or_leaves_whole_maps() {
    let (sandbox, _) = simulated(10, |_, _| {});
    if !sandbox.can_mount() {
        return eprintln!("skipped: cannot mount a file system");
    }
    let stored = |dir: &str| numbers(&hdf5::File::open(sandbox.path(dir).join("maps.h5")).unwrap());
    sandbox.ok(&MAP);
    let (whole, mut failures) = (stored("results"), 0);
    let whole_kb: usize = sandbox.in_namespace("du -sk results | cut -f1").succeeded().stdout.trim().parse().unwrap();
    for tenths in 3..=12 {
        let ran = sandbox.in_namespace(&format!(
            r#"mount -t tmpfs -o size={}k none disk; "$0" {} --out disk/maps && cp disk/maps/maps.h5 ."#,
            whole_kb * tenths / 10,
            MAP.join(" ")
        ));
        if ran.code == Some(0) {
            assert!(stored(".") == whole, "with {tenths} tenths of the room");
        } else {
            assert_mentions(&ran.failed(), &["cannot write"]);
            failures += 1;
        }
    }
    assert!(whole.len() > 1000 && (5..10).contains(&failures), "{failures} failed");
}

#[test]
fn a_model_file_a_mask_and_a_continuum_image_are_obeyed() {
    let (sandbox, _) = simulated(6, |_, _| ());
    write_plane(&sandbox, "mask.fits", 6, &[], |at| f32::from(at % 6 >= 2));
    write_plane(&sandbox, "dust.fits", 6, &["BUNIT   = 'mK'"], |at| 10.0 * at as f32);
    sandbox
        .write("model.molfit", "CH3CN;v=0; 1\n n 0.1 9 0.8  y 20 400 100  y 1e12 1e19 1e15  y 1 10 4  y -8 8 0  c\n");
    let flags = ["--from", "model.molfit", "--v-lsr-kms", "5", "--mask", "mask.fits", "--continuum-file", "dust.fits"];
    sandbox.ok(&[&MAP[..4], &flags].concat());
    let (size, continuum) =
        (values(&sandbox, "results/maps/CH3CN/size_arcsec.fits"), values(&sandbox, "results/maps/continuum_k.fits"));
    assert!(size[3 * 6 + 1].is_nan() && size[3 * 6 + 2] == 0.8 && size[3 * 6 + 3] == 0.8, "{size:?}");
    assert!((continuum[21] - 0.21).abs() < 1e-6);
    assert!(!sandbox.path("results/maps/CH3CCH").exists());
}

#[test]
fn a_map_starts_from_a_runs_file_or_from_a_molecule_with_no_components() {
    let (sandbox, sky) = simulated(6, |_, _| ());
    sandbox.ok(&MAP);
    let from = |model: &'static str| [&MAP[..4], &["--from", model, "--out", "again", "--force"]].concat();
    assert_mentions(&sandbox.ok(&from("results/reference/results.h5")).stdout, &["CH3CN", "CH3CCH"]);

    let bare = "v_lsr_kms = 5\n[[molecule]]\nspecies = 'CH3CN'\n";
    sandbox.write("bare.toml", bare);
    assert_mentions(&sandbox.fails(&from("bare.toml")), &["--fwhm-kms"]);
    sandbox.ok(&[&from("bare.toml")[..], &["--fwhm-kms", "5"]].concat());
    let fitted_kms = f64::from(values(&sandbox, "again/maps/CH3CN/v_lsr_kms.fits")[2 * 6 + 3]);
    assert!((fitted_kms - V_LSR_KMS - sky.truth(3, 2)[0].components[0].offset_kms).abs() < 0.3, "{fitted_kms}");

    sandbox.write("bare.toml", format!("{bare}accept = false\n"));
    assert_mentions(&sandbox.fails(&from("bare.toml")), &["accept = true"]);
}

#[test]
fn cubes_that_do_not_belong_together_are_refused() {
    let (sandbox, sky) = simulated(4, |_, _| ());
    sky.write(&sandbox.path("moved.fits"), &["CRVAL1  = 84.0"], |_, _| ());
    sky.write(&sandbox.path("beamless.fits"), &["BMAJ    = 0.0"], |_, _| ());
    sky.write(&sandbox.path("blank.fits"), &[], |_, spectrum| spectrum.fill(f32::NAN));
    write_plane(&sandbox, "small.fits", 3, &[], |_| 1.0);
    sandbox.write("spectrum.dat", "100000 1\n100001 2\n");
    for (files, cause) in [
        (&["cube.fits", "moved.fits"][..], "another part of the sky"),
        (&["beamless.fits"], "no beam"),
        (&["blank.fits"], "every pixel is blank"),
        (&["cube.fits", "--mask", "small.fits"], "3 x 3 pixels"),
        (&["cube.fits", "--pixel", "4,0"], "outside"),
        (&["small.fits"], "no spectral axis"),
        (&["spectrum.dat"], "not a FITS file"),
    ] {
        assert_mentions(&sandbox.fails(&[&["map"], files, &MAP[2..]].concat()), &[cause]);
    }
    assert!(!sandbox.path("results/maps.h5").exists());
}

#[test]
fn the_two_cores_of_w3_h2o_stand_out() {
    let (Some(cube), Some(catalog)) = (shared("observed/w3h2o-noema/cube.fits"), shared("catalog/hot-cores.db.gz"))
    else {
        return;
    };
    let sandbox = Sandbox::new();
    sandbox.ok(&[
        "map",
        cube.to_str().unwrap(),
        "--catalog",
        catalog.to_str().unwrap(),
        "--species",
        "H2CO,CH3OH,HC3N,OCS",
    ]);
    let [column, velocity] =
        ["beam_column_cm2", "v_lsr_kms"].map(|name| values(&sandbox, &format!("results/maps/OCS/{name}.fits")));
    let (east, west, away) = (14 * 30 + 8, 16 * 30 + 20, 2 * 30 + 15);
    assert!(
        column[east].min(column[west]) > 3.0 * column[away].max(1e13),
        "{:?}",
        [east, west, away].map(|at| column[at])
    );
    assert!((velocity[east] - velocity[west]).abs() > 1.5);
    // One line measures no temperature, and none is given at a bound.
    assert!(values(&sandbox, "results/maps/OCS/t_ex_k.fits").iter().all(|k| k.is_nan()));
    assert!(!values(&sandbox, "results/maps/H2CO/t_ex_k.fits").iter().any(|&k| k > 595.0));
}
