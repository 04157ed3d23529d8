//! Other people's files, where the reference data is at hand.

use crate::common::{assert_mentions, shared};
use spectuner_mpi::settings::Settings;
use spectuner_mpi::survey::{self, Survey, Window};
use std::path::Path;

const BEAM: &str = "beam_arcsec = 1";

fn read(folder: &Path, name: &str, keys: &str) -> Result<Survey, String> {
    let settings = Settings::parse(&format!("[[spectrum]]\nfile = '{name}'\n{keys}"), folder).unwrap();
    survey::load(&settings).map_err(|fault| format!("{fault:#}"))
}

fn channels(windows: &[Window]) -> Vec<(f64, f32)> {
    let of =
        |window: &Window| (0..).map(|at| window.freq_mhz(at as f64)).zip(window.temp_k.clone()).collect::<Vec<_>>();
    windows.iter().flat_map(of).collect()
}

fn peak(windows: &[Window]) -> (f64, f32) {
    channels(windows).into_iter().filter(|one| one.1.is_finite()).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

#[test]
fn each_form_of_the_ladder_reads_the_same() {
    let Some(folder) = shared("cases/spectra") else { return };
    let with_beam = "two_ext.fits cassis2.fus cassis.fits jysr.fits c_jyas.tsv c_ujy.tsv c_wave.tsv".split(' ');
    let alone = "beams_onerow.fits xxyy.fits jypix.fits vrad_restwav.fits core.spec core.30m apex.fits".split(' ');
    let others = [("gbtidl_opt.txt", "rest_mhz = 227369.679036"), ("c_sum.tsv", "beam_arcsec = 1\nregion_pixels = 78")];
    for (name, keys) in with_beam.map(|name| (name, BEAM)).chain(alone.map(|name| (name, ""))).chain(others) {
        let windows = read(&folder, name, keys).unwrap().windows;
        let (all, (peak_mhz, peak_k)) = (channels(&windows), peak(&windows));
        assert!(all.len() == 600 && all.iter().all(|one| one.1.is_finite()), "{name}");
        assert!((all[0].0 - 220_500.0).abs() < 0.01 && (all[599].0 - 220_799.5).abs() < 0.01, "{name}: {}", all[0].0);
        assert!((peak_mhz - 220_704.0).abs() < 0.01 && (peak_k - 55.25).abs() < 0.05, "{name}: {peak_k}");
    }
}

#[test]
fn what_cannot_be_read_names_its_cause() {
    let Some(folder) = shared("cases/spectra") else { return };
    for (name, keys, cause) in [
        ("c_sum.tsv", BEAM, "sum"),
        ("c_std.tsv", BEAM, "StdDev"),
        ("v_two.txt", BEAM, "select"),
        ("bmaj_arcsec.fits", "", "beam"),
        ("stokesQ.fits", "", "Stokes Q"),
        ("gbtidl_counts.txt", BEAM, "Counts"),
        ("class_offsets.fits", "", "rows"),
    ] {
        assert_mentions(&read(&folder, name, keys).unwrap_err(), &[cause]);
    }
}

#[test]
fn rows_are_weighted_and_aligned() {
    let Some(folder) = shared("cases/spectra") else { return };
    for (name, keys, line_mhz, line_k) in [
        ("class_obstime.fits", "", 218_903.36, 2.0),
        ("class_velocity.fits", "", 218_903.36, 2.0),
        ("class_offsets.fits", "rows = 1", 218_903.36, 2.0),
        ("sdfits_opti_hel.fits", "", 23_695.68, 1.0),
    ] {
        let survey = read(&folder, name, keys).unwrap();
        let (mhz, temp_k) = peak(&survey.windows);
        assert!((mhz - line_mhz).abs() < 0.03 && (temp_k - line_k).abs() < 0.06, "{name}: {temp_k} K at {mhz}");
        assert!(!name.starts_with("class") || survey.frame.on_axis_kms(Some(60.0)) == Some(0.0), "{name}");
    }
    let quiet = &read(&folder, "class_obstime.fits", "").unwrap().windows[0].temp_k[..800];
    assert!(((quiet.iter().map(|k| k * k).sum::<f32>() / 800.0).sqrt() - 0.02).abs() < 0.002);
    assert!((peak(&read(&folder, "class_velo.fits", "").unwrap().windows).0 - 231_321.8).abs() < 0.4);
}

#[test]
fn real_class_and_gbtidl_files_read_to_their_known_values() {
    let Some(folder) = shared("formats/spectra") else { return };
    for (name, keys, ends_mhz, peak_k) in [
        ("class_type1.apex", "rows = 1", [218_076.605, 218_367.770], Some(0.673)),
        ("class_type2.30m", "rows = 1\ndish_m = 30", [57_000.0, 67_000.0], Some(0.5319)),
        ("gbtidl_optical.ascii.gz", "rest_mhz = 1420.4057517", [1_390.897_7, 1_414.335_7], None),
    ] {
        let survey = read(&folder, name, &format!("{keys}\nsubtract_continuum = false")).unwrap();
        let all = channels(&survey.windows);
        assert!((all[0].0 - ends_mhz[0]).abs() < 2e-3 && (all[all.len() - 1].0 - ends_mhz[1]).abs() < 2e-3, "{name}");
        assert!(peak_k.is_none_or(|real_k| (peak(&survey.windows).1 - real_k).abs() < 1e-3), "{name}");
    }
    assert_eq!(read(&folder, "class_type1.apex", "").unwrap().windows.len(), 3);
}

#[test]
fn continua_are_found() {
    let Some(folder) = shared("") else { return };
    for name in ["cases/spectra/absorbed.txt", "cases/spectra/cont0.txt"] {
        assert!((read(&folder, name, BEAM).unwrap().windows[0].continuum_k - 50.0).abs() < 2.5, "{name}");
    }
    let galaxy =
        survey::load(&Settings::read(&folder.join("sources/ngc1052-submm-alma/survey.toml")).unwrap()).unwrap();
    assert!(galaxy.windows.len() >= 12 && galaxy.windows.iter().all(|window| window.continuum_k > 60.0));
}
