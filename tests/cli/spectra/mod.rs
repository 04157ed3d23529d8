//! Spectra in every format: `import`, `init`, and the same answer from each.

mod formats;
mod redshift;
mod reference;
mod writers;

use crate::common::{BINARY, Ran, Sandbox, assert_mentions, shared};
use spectuner_mpi::settings::{Settings, Spectrum};
use spectuner_mpi::store;
use spectuner_mpi::survey::fits::{Fits, Header};
use spectuner_mpi::survey::{self, AtRest, Frame, Standard, Survey, Window};

fn windows(spectrum: Spectrum) -> Vec<Window> {
    survey::load(&Settings { spectra: vec![spectrum], ..Settings::default() }).unwrap().windows
}

#[test]
fn real_files_read_to_their_known_axes() {
    let Some(folder) = shared("formats/spectra") else { return };
    for (name, first_mhz, channels, step_mhz, unit) in [
        ("carta_profile.tsv", 216_969.137_1, 3838, 0.48828, "Jy/beam"),
        ("casa_viewer_profile.txt", 330_598.997_2, 625, -0.035_287, "Jy"),
        ("casa_specflux.txt", 330_598.997_2, 625, -0.035_287, "Jy"),
        ("class_export_int32.fits", 85_917.031_3, 921, 0.019_531, "K"),
        ("class_export_int16_bad_card.fits", 267_813.125, 512, -1.0, "K"),
        ("gbt_1d_vrad_altwcs.fits", 14_465.189_6, 4096, 0.012_205, "K"),
        ("vrad_1d_cd_matrix.fits", 110_203.190_7, 659, -0.078_127, "K"),
        ("gbt_sdfits.fits", 833.668_7, 16384, 0.000_763, "Jy"),
        ("miriad_cube_vopt.fits", 23_708.831, 57, -0.50003, "Jy/beam"),
        ("casa_cube_stokes.fits", 229_763.161_3, 41, -0.488_336, "Jy/beam"),
        ("../../observed/w3h2o-noema/cube.fits", 218_182.909_4, 400, 1.952_907, "Jy/beam"),
    ] {
        let spectrum =
            Spectrum { dish_m: Some(30.0), solid_angle_arcsec2: Some(80.0), ..Spectrum::of(folder.join(name)) };
        let window = windows(spectrum.clone()).remove(0);
        let read_first_mhz = window.freq_mhz(if step_mhz > 0.0 { 0.0 } else { channels as f64 - 1.0 });
        assert!((read_first_mhz - first_mhz).abs() < 2e-4, "{name}: {read_first_mhz}");
        assert!((window.step_mhz - f64::abs(step_mhz)).abs() < 2e-6, "{name}: {}", window.step_mhz);
        assert_eq!(window.temp_k.len(), channels, "{name}");
        let told = windows(Spectrum { unit: unit.parse().ok(), ..spectrum }).remove(0);
        assert_eq!(told.temp_k[channels / 2], window.temp_k[channels / 2], "{name} is in {unit}");
    }
}

#[test]
fn a_real_cube_gives_the_published_pixel() {
    let Some(folder) = shared("observed/w3h2o-noema") else { return };
    let cube = windows(Spectrum { pixel: Some([17, 16]), ..Spectrum::of(folder.join("cube.fits")) }).remove(0);
    let text = windows(Spectrum { dish_m: Some(1.0), ..Spectrum::of(folder.join("spectrum.dat")) }).remove(0);
    assert!(cube.temp_k.iter().zip(&text.temp_k).all(|(a, b)| (a - b).abs() < 0.01));
}

/// Writes a window as 1-D FITS, with these cards on top.
fn write_fits(sandbox: &Sandbox, name: &str, window: &Window, cards: &[&str]) {
    let mut header = Header::default();
    cards.iter().for_each(|card| header.push_card(card.to_string()));
    header.push_text("CTYPE1", "FREQ");
    header.push_text("BUNIT", "K");
    for (key, value) in [("CRVAL1", window.first_mhz * 1e6), ("CDELT1", window.step_mhz * 1e6), ("CRPIX1", 1.0)] {
        header.push_number(key, value);
    }
    let (mut file, all) = (Fits::create(&sandbox.path(name)).unwrap(), 0..window.temp_k.len());
    file.add_image(&[all.len()], false, &header.filtered(|_| true)).unwrap();
    file.write_box(&[all], window.temp_k.clone()).unwrap();
    file.close().unwrap();
}

/// CO, its isotopologues and some CH3CN lines, as a 30 m dish might see them at 5 km/s.
fn drawn_window() -> Window {
    let lines_mhz = [109_782.173, 110_201.354, 110_383.5, 110_381.372, 110_374.989, 110_364.354, 110_349.47];
    let temp_k = (0..3000).map(|channel| {
        let mhz = 109_700.0 + 0.25 * channel as f64;
        let lines = lines_mhz.map(|rest| (-0.5 * ((mhz - rest * (1.0 - 5.0 / 299_792.458)) / 0.6).powi(2)).exp());
        let noise = (channel as f64 * channel as f64 * 0.618).sin() * 0.03;
        (lines.iter().sum::<f64>() + noise) as f32
    });
    let beam = survey::Beam::Dish { diameter_m: 30.0 };
    let (first_mhz, step_mhz) = (109_700.0, 0.25);
    Window { name: String::new(), first_mhz, step_mhz, temp_k: temp_k.collect(), beam, noise_k: None, continuum_k: 0.0 }
}

fn rows(window: &Window, row: impl Fn(f64, f64) -> String) -> Vec<String> {
    window.temp_k.iter().enumerate().map(|(at, &temp)| row(window.freq_mhz(at as f64), temp as f64) + "\n").collect()
}

#[test]
fn every_format_gives_the_same_identifications() {
    let (sandbox, window) = (Sandbox::with_example(), drawn_window());
    let plain = rows(&window, |mhz, temp| format!("{mhz} {temp}"));
    sandbox.write("plain.dat", plain.concat());
    sandbox.write("descending.dat", plain.into_iter().rev().collect::<String>());
    let jansky = rows(&window, |mhz, temp| format!("{};{}", mhz / 1e3, temp * (mhz / 1e3 * 22.0).powi(2) / 1.22212e6));
    sandbox.write(
        "jansky.csv",
        format!("\u{feff}Frequency (GHz);Flux (Jy/beam)\r\n{}", jansky.concat().replace('.', ",")),
    );
    write_fits(&sandbox, "image.fits", &window, &[]);
    sandbox.ok(&["import", "plain.dat", "--beam-arcsec", "22", "--out", "new/imported.h5"]);
    let identified = |name: &str| {
        let flags = ["--beam-arcsec", "22", "--v-lsr-kms", "5", "--catalog", "example-catalog.db.gz", "--force"];
        sandbox.ok(&[&[name][..], &flags].concat());
        let lines = sandbox.rows("results/lines.csv").into_iter();
        lines.map(|row| (row["freq_mhz"].parse::<f64>().unwrap().round(), row["species"].clone())).collect::<Vec<_>>()
    };
    let expected = identified("plain.dat");
    assert!(expected.iter().any(|(_, species)| species.starts_with("CH3CN")), "{expected:?}");
    for name in ["descending.dat", "jansky.csv", "image.fits", "new/imported.h5"] {
        assert_eq!(identified(name), expected, "{name}");
    }
}

#[test]
fn a_class_export_is_not_shifted_twice() {
    let sandbox = Sandbox::with_example();
    let cards =
        ["ORIGIN  = 'CLASS-Grenoble'", "CRVAL1  = 0.0", "RESTFREQ= 1.097E11", "VELO-LSR= 64000.", "TELESCOP= '30ME0'"];
    write_fits(&sandbox, "class.fits", &drawn_window(), &cards);
    sandbox.ok(&["import", "class.fits"]);
    for (file, stated) in [("class.fits", "64"), ("class.fits", "0"), ("spectra.h5", "64")] {
        let plan = sandbox.ok(&[file, "--dry-run", "--v-lsr-kms", stated, "--catalog", "example-catalog.db.gz"]).stdout;
        assert_mentions(&plan, &["109700.0000 to", "30 m dish", "v_LSR        64 km/s", "source's frame"]);
    }
    let text = "catalog = 'example-catalog.db.gz'\nspecies = '13CO'\nv_lsr_kms = 69\n[[spectrum]]\nfile = 'class.fits'";
    let by_library = spectuner_mpi::run(Settings::parse(text, sandbox.dir()).unwrap()).unwrap();
    assert_eq!(by_library.settings.v_lsr_kms, Some(69.0));
    assert!((by_library.findings.v_lsr_kms - 5.0).abs() < 0.01);
}

#[test]
fn a_results_settings_repeat_a_run_in_the_telescopes_frame() {
    let sandbox = Sandbox::with_example();
    let frame = Frame::new(AtRest::Telescope, 20.0, Standard::Lsr);
    let survey = Survey { windows: vec![drawn_window()], notes: Vec::new(), frame };
    let save = |file: &_| survey::hdf5::save(file, &survey);
    store::write_hdf5(&sandbox.path("a.h5"), save).unwrap();
    sandbox.ok(&["a.h5", "--v-lsr-kms", "64", "--catalog", "example-catalog.db.gz", "--species", "13CO"]);
    let first = store::read(&sandbox.path("results")).unwrap();
    let second = spectuner_mpi::run(first.settings).unwrap();
    assert!((first.findings.v_lsr_kms - 44.0).abs() < 0.01 && second.findings.v_lsr_kms == first.findings.v_lsr_kms);
}

#[test]
fn a_beam_efficiency_scales_the_noise_and_continuum_that_a_file_states() {
    let sandbox = Sandbox::new();
    write_fits(&sandbox, "a.fits", &drawn_window(), &[]);
    sandbox.ok(&["import", "a.fits", "--dish-m", "30", "--noise-k", "0.02", "--continuum-k", "3"]);
    let halved = Spectrum { beam_efficiency: Some(0.5), ..Spectrum::of(sandbox.path("spectra.h5")) };
    let window = windows(halved.clone()).remove(0);
    assert_eq!((window.noise_k, window.continuum_k), (Some(0.04), 6.0));
    assert_eq!(windows(Spectrum { noise_k: Some(0.03), ..halved })[0].noise_k, Some(0.03));
}

#[test]
fn flags_override_the_file_and_an_idle_mask_is_noted() {
    let sandbox = Sandbox::new();
    write_fits(&sandbox, "a.fits", &drawn_window(), &[]);
    sandbox.write("survey.toml", "[[spectrum]]\nfile = 'a.fits'\ndish_m = 30\ncontinuum_file = 'a.fits'");
    let flags =
        ["--continuum-k", "2", "--doppler", "Radio", "--mask-mhz", "110.1,110.2", "--mask-mhz", "110100,110200"];
    let read = sandbox.ok(&[&["import", "--dry-run"][..], &flags].concat()).stdout;
    assert_mentions(&read, &["continuum 2.000 K", "[110.1, 110.2] is outside"]);
    assert_eq!(read.matches("is outside").count(), 1, "{read}");
}

#[test]
fn init_writes_a_survey_that_runs_or_says_what_to_add() {
    let sandbox = Sandbox::with_example();
    sandbox.write("data/a \"b\".dat", rows(&drawn_window(), |mhz, temp| format!("{} {temp}", mhz / 1e3)).concat());
    assert_mentions(&sandbox.fails(&["init", "data/a \"b\".dat", "--out", "x.dat"]), &[".toml"]);
    sandbox.ok(&["init", "data/a \"b\".dat", "--out", "new.toml"]);
    assert_mentions(&sandbox.read("new.toml"), &["TO DO", "axis_unit = \"GHz\"", "dish_m"]);
    let again = ["init", "data/a \"b\".dat", "--out", "new.toml", "--axis-unit", "ghz", "--dish-m", "30"];
    assert_mentions(&sandbox.fails(&again), &["--force"]);
    sandbox.ok(&[&again[..], &["--force", "--catalog", "example-catalog.db.gz"]].concat());
    assert_mentions(&sandbox.ok(&["new.toml", "--dry-run"]).stdout, &["3000 channels of 0.250000 MHz", "CH3CN"]);
}

#[test]
fn broken_files_are_refused_within_a_gigabyte() {
    let sandbox = Sandbox::new();
    write_fits(&sandbox, "whole.fits", &drawn_window(), &[]);
    sandbox.ok(&["import", "whole.fits", "--dish-m", "30", "--out", "whole.h5"]);
    let [fits, hdf5] = ["whole.fits", "whole.h5"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
    let mut absurd = fits.clone();
    absurd[240..270].copy_from_slice(format!("NAXIS1  = {:>20}", 1u64 << 40).as_bytes());
    let vast = hdf5::File::create(sandbox.path("vast.h5")).unwrap();
    for name in ["frequency", "intensity"] {
        vast.new_dataset::<f64>().chunk(1000).shape(1usize << 40).create(name).unwrap();
    }
    vast.close().unwrap();
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (&fits[..100], "cut short"),
        (&fits[..8000], "cut short"),
        (&absurd, "promises"),
        (&hdf5[..hdf5.len() / 2], "cut short"),
        (&std::fs::read(sandbox.path("vast.h5")).unwrap(), "limit"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (b"Dear colleague,\nthe data will follow.\n", "no row with two numbers"),
    ] {
        sandbox.write("bad.fits", bytes);
        let script = "ulimit -v 1000000 && exec \"$0\" import bad.fits --dish-m 30";
        let message = Ran::of(sandbox.program("sh").args(["-c", script, BINARY])).failed();
        assert_mentions(&message, &["bad.fits", cause]);
    }
}
