//! All that a file states is used, or named in an error. Each input holds one known spectrum.

use super::writers::{Cell, Observation, class, image, table};
use crate::common::{Sandbox, assert_mentions};
use spectuner_mpi::settings::Settings;
use spectuner_mpi::survey::{self, Beam, Standard, Survey};
use std::io::Write;

const CHANNELS: usize = 100;
const C_KMS: f64 = 299_792.458;
const AXIS: &str = "CTYPE3=FREQ;CRVAL3=1E11;CDELT3=5E5;CRPIX3=1";
const SKY: &str = "CTYPE1=RA---SIN;CRVAL1=83.8;CDELT1=-1E-4;CRPIX1=1;CTYPE2=DEC--SIN;CRVAL2=-5.4;CDELT2=1E-4;CRPIX2=1";
const BEAM: &str = "beam_arcsec = 2";
/// 2kν²/c² at 100 GHz.
const JY_PER_SR_K: f64 = 3.072_36e8;
const ARCSEC2_PER_SR: f64 = 4.254_517e10;

fn freq_mhz(channel: usize) -> f64 {
    1e5 + 0.5 * channel as f64
}

/// A line of 10 K in channel 40, times a factor.
fn line(factor: f32) -> Vec<f32> {
    (0..CHANNELS).map(|at| factor * 10.0 * (-(at as f32 - 40.0).powi(2) / 18.0).exp()).collect()
}

/// The same, as the flux in Jy in a solid angle.
fn line_jy(arcsec2: f64) -> Vec<f32> {
    let jy_per_k = |at| JY_PER_SR_K * (freq_mhz(at) / 1e5).powi(2) * arcsec2 / ARCSEC2_PER_SR;
    line(1.0).iter().enumerate().map(|(at, temp)| temp * jy_per_k(at) as f32).collect()
}

fn read(bytes: impl AsRef<[u8]>, keys: &str) -> Result<Survey, String> {
    let sandbox = Sandbox::new();
    sandbox.write("input", bytes);
    let settings = Settings::parse(&format!("[[spectrum]]\nfile = 'input'\n{keys}"), sandbox.dir()).unwrap();
    survey::load(&settings).map_err(|fault| format!("{fault:#}"))
}

#[track_caller]
fn assert_line(bytes: impl AsRef<[u8]>, keys: &str, factor: f32) -> Survey {
    let survey = read(bytes, keys).unwrap();
    let window = &survey.windows[0];
    let (first, last) = (window.first_mhz, window.freq_mhz(CHANNELS as f64 - 1.0));
    assert!((first - 1e5).abs() < 1e-3 && (last - freq_mhz(CHANNELS - 1)).abs() < 1e-3, "{first} to {last}");
    assert!(
        window.temp_k.iter().zip(line(factor)).all(|(read, real)| (read - real).abs() < 0.01),
        "{}",
        window.temp_k[40]
    );
    survey
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, keys: &str, causes: &[&str]) {
    assert_mentions(&read(bytes, keys).unwrap_err(), causes);
}

/// 2 x 2 pixels, all with the same spectra, one for each polarisation. These cards prevail over the usual ones.
fn cube(is_primary: bool, cards: &str, planes: &[Vec<f32>]) -> Vec<u8> {
    let values: Vec<f32> = planes.concat().into_iter().flat_map(|value| [value; 4]).collect();
    image(is_primary, &[2, 2, CHANNELS, planes.len()], &format!("{cards};{AXIS};{SKY};BUNIT=K;CTYPE4=STOKES"), &values)
}

fn text(header: &str, axis: impl Fn(f64) -> f64, values: &[f32]) -> String {
    let rows = values.iter().enumerate().map(|(at, value)| format!("{}\t{value:e}\n", axis(freq_mhz(at))));
    format!("{header}\n{}", rows.collect::<String>())
}

fn carta(statistic: &str, axis: &str, unit: &str) -> String {
    format!("# Z-profile-Region_1-Statistic_{statistic} a.fits\n# xLabel: {axis}\n# yLabel: Value ({unit})\n# x\ty")
}

fn in_table(names: &str, rows: &[Vec<Cell>], cards: &str) -> Vec<u8> {
    [image(true, &[], "", &[]), table(names, rows, cards)].concat()
}

#[test]
fn surface_brightness_becomes_kelvins() {
    let beam_arcsec2 = 4.0 * 1.133_09;
    for (unit, arcsec2) in [
        ("Jy/sr", ARCSEC2_PER_SR),
        ("MJy sr-1", 1e-6 * ARCSEC2_PER_SR),
        ("MJY/SR", 1e-6 * ARCSEC2_PER_SR),
        ("JY/PIXEL", 0.36 * 0.36),
        ("mJy arcsec-2", 1e3),
        ("beam-1 uJy", 1e6 * beam_arcsec2),
    ] {
        assert_line(cube(true, &format!("BUNIT={unit}"), &[line_jy(arcsec2)]), BEAM, 1.0);
    }
    for (unit, arcsec2) in [("Jy/arcsec^2", 1.0), ("µJy/beam", 1e6 * beam_arcsec2), ("Jy/pixel", 0.25)] {
        let profile = text(&carta("Mean", "Frequency (MHz)", unit), |mhz| mhz, &line_jy(arcsec2));
        assert_line(profile, "beam_arcsec = 2\nsolid_angle_arcsec2 = 0.25", 1.0);
    }
}

#[test]
fn wavelengths_become_frequencies() {
    assert_line(text(&carta("Mean", "Vacuum wavelength (mm)", "K"), |mhz| C_KMS / mhz, &line(1.0)), BEAM, 1.0);
    assert_line(text("lambda_um\tT_K", |mhz| 1e3 * C_KMS / mhz, &line(1.0)), BEAM, 1.0);
    assert_line(text("wavenumber (cm-1)\tT (K)", |mhz| 10.0 * mhz / C_KMS, &line(1.0)), BEAM, 1.0);
    assert_refused(text(&carta("Mean", "Air wavelength (mm)", "K"), |mhz| C_KMS / mhz, &line(1.0)), BEAM, &["air"]);
    let by_velocity = "CTYPE3=VRAD;CRVAL3=0;CDELT3=-1498.96229;RESTWAV=0.00299792458";
    for cards in [by_velocity, "CTYPE3=WAVE-F2W;CRVAL3=0.00299792458;CDELT3=-1.49896229E-8"] {
        assert_line(cube(true, cards, &[line(1.0)]), BEAM, 1.0);
    }
    // CLASS and MIRIAD mean the radio definition, where AIPS means the optical one.
    let fast = "CTYPE3=VELO-LSR;CRVAL3=59958491.6;CDELT3=-1199.169832;RESTFREQ=1.25E11;ORIGIN=CLASS-Grenoble";
    assert_line(cube(true, fast, &[line(1.0)]), BEAM, 1.0);
}

#[test]
fn a_regions_statistic_and_size_are_heeded() {
    let profile = |statistic, factor| text(&carta(statistic, "Frequency (MHz)", "K"), |mhz| mhz, &line(factor));
    assert_refused(profile("Sum", 78.0), BEAM, &["sum", "region_pixels"]);
    assert_line(profile("Sum", 78.0), "beam_arcsec = 2\nregion_pixels = 78", 1.0);
    assert_refused(profile("StdDev", 1.0), BEAM, &["StdDev", "mean"]);
    assert_refused(profile("Mean-Coordinate_Qz", 1.0), BEAM, &["Stokes Q"]);
    assert_refused(text("#xLabel: frequency [MHz]\n#yLabel: [K] RMSE", |mhz| mhz, &line(1.0)), BEAM, &["RMSE"]);
    let region = "# ellipse(wcs:ICRS)[[5:35:00.0, -5:20:00.0], [20.0\", 5.0\"], 0.0deg]\n";
    let beam = assert_line(region.to_owned() + &profile("Mean", 1.0), BEAM, 1.0).windows[0].beam;
    // A region far larger than the beam dilutes as a beam of its own area does.
    assert!((1.133_09 * beam.arcsec(1e5).powi(2) / (100.0 * std::f64::consts::PI) - 1.0).abs() < 1e-3, "{beam}");
}

#[test]
fn polarisations_make_the_total_intensity_or_are_refused() {
    let stokes = |first: i32, step: i32, planes: &[f32]| {
        let planes: Vec<_> = planes.iter().map(|&factor| line(factor)).collect();
        cube(true, &format!("CRVAL4={first};CDELT4={step};CRPIX4=1"), &planes)
    };
    assert_line(stokes(1, 1, &[1.0, 0.1, 0.2]), BEAM, 1.0);
    assert_line(stokes(-5, -1, &[0.8, 1.2, 0.1, 0.1]), BEAM, 1.0);
    assert_line(stokes(-1, -1, &[1.5, 0.5]), BEAM, 1.0);
    assert_line(stokes(-6, 1, &[1.0]), BEAM, 1.0);
    assert_refused(stokes(2, 1, &[1.0]), BEAM, &["Stokes Q"]);
    assert_refused(stokes(-7, -1, &[1.0, 1.0]), BEAM, &["XY, YX"]);
    let rows = line(1.0).into_iter().enumerate().map(|(at, k)| format!("{},{},{}\n", freq_mhz(at), 0.5 * k, 1.5 * k));
    assert_line(format!("freq_MHz,XX,YY\n{}", rows.collect::<String>()), BEAM, 1.0);
}

#[test]
fn beams_that_cannot_be_right_are_named() {
    assert_refused(cube(true, "BMAJ=2;BMIN=2", &[line(1.0)]), "", &["beam", "20000.00 pixels"]);
    assert_refused(cube(true, "BMAJ=1E-7", &[line(1.0)]), "", &["beam", "pixels"]);
    let flat =
        |cards: &str| image(true, &[CHANNELS], &format!("{};BUNIT=K;{cards}", AXIS.replace("3=", "1=")), &line(1.0));
    assert_refused(flat("BMAJ=2"), "", &["beam", "degrees"]);
    assert_line(flat("BMAJ=2"), BEAM, 1.0);
    assert_eq!(assert_line(flat("TELESCOP=AP-N301-X201"), "", 1.0).windows[0].beam, Beam::Dish { diameter_m: 12.0 });
    let with_beams = |rows: usize| {
        let beams = table("BMAJ:arcsec BMIN:arcsec", &vec![vec![Cell::Number(2.0); 2]; rows], "EXTNAME=BEAMS");
        [cube(true, "BUNIT=Jy/beam", &[line_jy(4.0 * 1.133_09)]), beams].concat()
    };
    assert_line(with_beams(1), "", 1.0);
    assert_line(with_beams(CHANNELS), "", 1.0);
    assert_refused(with_beams(3), "", &["BEAMS", "97 of its 100"]);
    let mut blank = vec![f32::NAN; CHANNELS];
    blank[..3].fill(1.0);
    assert_refused(cube(true, "", &[blank]), BEAM, &["97 of its 100 channels are blank"]);
}

#[test]
fn every_extension_and_profile_is_read_or_chosen() {
    let columns = |shift_mhz: f64| {
        let row = |(at, temp): (usize, f32)| [freq_mhz(at) + shift_mhz, temp as f64].map(Cell::Number).to_vec();
        table("wave:MHz flux:K", &line(1.0).into_iter().enumerate().map(row).collect::<Vec<_>>(), "")
    };
    let first = cube(true, "", &[line(1.0)]);
    let errors = cube(false, "EXTNAME=ERROR", &[line(0.1)]);
    let all = [first.clone(), errors, cube(false, "CRVAL3=2E11", &[line(1.0)]), columns(500.0), columns(900.0)];
    let survey = assert_line([all.concat(), b"rubbish".into()].concat(), BEAM, 1.0);
    assert_eq!(
        survey.windows.iter().map(|window| window.first_mhz).collect::<Vec<_>>(),
        [1e5, 100_500.0, 100_900.0, 2e5]
    );
    assert_mentions(&survey.notes.concat(), &["ext1 ERROR"]);
    let twins = [first, cube(false, "EXTNAME=NORTH", &[line(2.0)])].concat();
    assert_refused(&twins, BEAM, &["one axis", "ext0", "ext1", "select"]);
    assert_line(&twins, "beam_arcsec = 2\nselect = 'north'", 2.0);
    assert_refused(&twins, "select = 'south'", &["fits none", "NORTH"]);

    let profile = |header: &str, factor| text(header, |mhz| mhz, &line(factor));
    let viewer = profile("#xLabel: frequency [MHz]\n#yLabel: [K] Mean\n# a", 1.0) + &profile("\n# b", 2.0);
    let joined =
        profile(&carta("Max", "Frequency (MHz)", "K"), 1.0) + &profile(&carta("Mean", "Frequency (MHz)", "mK"), 2e3);
    assert_refused(&viewer, BEAM, &["one axis", "select = \"profile1\""]);
    for file in [viewer, joined] {
        assert_line(file, "beam_arcsec = 2\nselect = 'profile2'", 2.0);
    }
}

#[test]
fn a_dataset_can_be_chosen() {
    let sandbox = Sandbox::new();
    let file = hdf5::File::create(sandbox.path("a.h5")).unwrap();
    for (name, factor) in [("north", 1.0), ("south", 3.0)] {
        let (group, axis) = (file.create_group(name).unwrap(), (0..CHANNELS).map(freq_mhz).collect::<Vec<_>>());
        group.new_dataset_builder().with_data(&axis).create("freq").unwrap();
        for (name, more) in [("flux_a", 1.0), ("flux_b", 2.0), ("model", 5.0)] {
            group.new_dataset_builder().with_data(&line(factor * more)).create(name).unwrap();
        }
    }
    file.close().unwrap();
    let bytes = std::fs::read(sandbox.path("a.h5")).unwrap();
    assert_refused(&bytes, BEAM, &["flux_a", "flux_b", "select"]);
    assert_refused(&bytes, "dish_m = 30\nselect = 'flux_a'", &["one axis", "/north"]);
    assert_line(&bytes, "dish_m = 30\nselect = '/south/flux_b'", 6.0);
    assert_line(&bytes, "dish_m = 30\nselect = ['nor*', 'model']", 5.0);
}

#[test]
fn the_headers_of_gbtidl_and_cassis_are_read() {
    let gbtidl = |units: &str, names: &str, axis: fn(f64) -> f64| {
        text(&format!("Scan:     12     W3 2020-01-01 +03 00 00.0\n    {units}\n   {names}"), axis, &line(1.0))
    };
    let optical = gbtidl("OPTICAL   Ta", "km/s-HEL   YY", |mhz| C_KMS * (1.01e5 / mhz - 1.0));
    assert_eq!(assert_line(optical, "rest_mhz = 101000", 1.0).frame.velocity_name(), "v_bary");
    assert_eq!(assert_line(gbtidl("Ta*", "GHz-LSR  I", |mhz| mhz / 1e3), "", 1.0).frame.velocity_name(), "v_LSR");
    assert_refused(gbtidl("Counts", "MHz-TOPO  XX", |mhz| mhz), "", &["Counts"]);
    assert_refused(gbtidl("Ta", "MHz-TOPO  V", |mhz| mhz), "", &["polarisation V"]);
    let row = |(at, temp)| format!("{}\t{at}\t{}\t-{at}\t{temp}\t0.5\t1.5\n", freq_mhz(at), 2.1e5 - freq_mhz(at));
    let head =
        "// number of line : 100\n// vlsr : 7.0\nFreqLsb\tVeloLsb\tFreqUsb\tVeloUsb\tIntensity\tDeltaF\tDeltaV\n";
    let survey =
        assert_line(head.to_owned() + &line(1.0).into_iter().enumerate().map(row).collect::<String>(), BEAM, 1.0);
    assert_mentions(&survey.notes.concat(), &["vlsr = 7"]);
}

#[test]
fn a_barycentric_axis_is_moved_to_the_lsr_or_keeps_its_name() {
    // For 83.8°, −5.4°, astropy's LSRK gives v_LSR − v_bary = −18.05 km/s.
    let assert_moved = |survey: Survey| {
        let gain_kms = C_KMS * (1.0 - survey.windows[0].first_mhz / 1e5);
        assert!((gain_kms + 18.05).abs() < 0.02 && survey.frame.standard == Standard::Lsr, "{gain_kms}");
    };
    assert_moved(read(cube(true, "SPECSYS=BARYCENT", &[line(1.0)]), BEAM).unwrap());
    let profile = text(&carta("Mean", "[BARYCENT] Frequency (MHz)", "K"), |mhz| mhz, &line(1.0));
    assert_eq!(assert_line(&profile, BEAM, 1.0).frame.velocity_name(), "v_bary");
    assert_moved(read(format!("# point(wcs:ICRS)[5:35:12.0, -5:24:00.0]\n{profile}"), BEAM).unwrap());
    let keys = "dish_m = 30\nframe = 'heliocentric'\nposition_deg = [83.8, -5.4]";
    assert_moved(read(text("", |mhz| mhz, &line(1.0)), keys).unwrap());
}

#[test]
fn the_columns_of_a_row_prevail_over_the_header() {
    let cards = "ORIGIN=CLASS;CTYPE1=FREQ;CRVAL1=0;CDELT1=5E5;CRPIX1=1;RESTFREQ=1E11;VELO-LSR=0;TELESCOP=30M";
    let row = |time_s, east_deg, factor| {
        [[time_s, 6e4, east_deg].map(Cell::Number).to_vec(), vec![Cell::Floats(line(factor))]].concat()
    };
    let file = |rows: &[Vec<Cell>]| in_table("OBSTIME VELO-LSR CDELT2 SPECTRUM:K", rows, cards);
    assert_eq!(assert_line(file(&[row(300.0, 0.0, 1.0), row(100.0, 1e-4, 5.0)]), "", 2.0).frame.rest_kms, 60.0);
    let two_places = file(&[row(1.0, 0.0, 1.0), row(1.0, 0.01, 3.0)]);
    assert_refused(&two_places, "", &["36.0\" apart", "rows"]);
    assert_line(&two_places, "rows = 2", 3.0);
    assert_line(&two_places, "rows = [1, 2]", 2.0);

    // Two dates, on which the telescope moved at 15 km/s one way and the other.
    let dated = |kms: f64| {
        let to_sky = 1.0 / (1.0 + kms / C_KMS);
        let numbers = [1e11 * to_sky, 5e5 * to_sky, 1e3 * kms].map(Cell::Number).to_vec();
        [numbers, vec![Cell::Text("OPTI-HEL"), Cell::Floats(line(1.0))]].concat()
    };
    let rows = [0.0, 1.5, -3.0].map(dated);
    let survey =
        assert_line(in_table("CRVAL1 CDELT1 VFRAME VELDEF DATA:Ta", &rows, "CTYPE1=FREQ-OBS;CRPIX1=1"), BEAM, 1.0);
    assert_eq!((survey.windows.len(), survey.frame.velocity_name()), (1, "v_bary"));
}

#[test]
fn madcubas_archive_is_read() {
    let row = |ghz: f64, values| vec![Cell::Text("FREQ"), Cell::Number(ghz), Cell::Text("K"), Cell::Heaped(values)];
    let rows = [row(100.0, line(1.0)), row(101.0, line(1.0)[..60].into())];
    let fits = in_table("CTYPE3 CRVAL3:GHz BUNIT DATA", &rows, "CTYPE1=RA---GLS;CRVAL1=83;CDELT3=0.0005;CRPIX3=1");
    let mut bytes = Vec::new();
    let mut archive = rawzip::ZipArchiveWriter::new(&mut bytes);
    for (name, content) in [("a_hist.csv", &b"Index,Macro"[..]), ("a.fits", &fits)] {
        let (mut entry, config) =
            archive.new_file(name).compression_method(rawzip::CompressionMethod::DEFLATE).start().unwrap();
        let mut writer = config.wrap(flate2::write::DeflateEncoder::new(&mut entry, flate2::Compression::fast()));
        writer.write_all(content).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    let second = assert_line(&bytes, BEAM, 1.0).windows.remove(1);
    assert_eq!((second.first_mhz, second.temp_k.len()), (101_000.0, 60));
    assert_refused(&bytes[..bytes.len() / 2], BEAM, &["zip", "cut short"]);
}

fn observation(number: usize, time_s: f32, factor: f32) -> Observation {
    let values = line(factor);
    Observation { source: "ORION", number, version: 1, rest_mhz: 1e5, doppler: 0.0, time_s, offset_rad: 0.0, values }
}

#[test]
fn class_files_are_chosen_from_and_averaged() {
    for code in ["1A", "9A", "1B", "2A", "2B"] {
        let mut blanked = observation(3, 100.0, 2.0);
        blanked.values[40] = -77.0;
        let old = Observation { version: -1, ..observation(2, 100.0, 50.0) };
        let spectra = [observation(1, 300.0, 1.0), old, observation(2, 100.0, 5.0), blanked];
        let survey = assert_line(class(code, &spectra), "", 2.0);
        assert_eq!((survey.frame.rest_kms, survey.windows[0].beam), (30.0, Beam::Dish { diameter_m: 30.0 }), "{code}");
        assert_line(class(code, &spectra), "rows = 2", 50.0);

        let two =
            class(code, &[observation(1, 1.0, 1.0), Observation { source: "SGR B2", ..observation(2, 1.0, 3.0) }]);
        assert_refused(&two, "", &["ORION", "SGR B2", "select"]);
        assert_line(&two, "select = ['sgr b2', '30ME0*']", 3.0);
        assert_refused(&two[..two.len() - 8], "rows = 2", &["cut short"]);
        let map =
            class(code, &[observation(1, 1.0, 1.0), Observation { offset_rad: 1e-4, ..observation(2, 1.0, 1.0) }]);
        assert_refused(map, "", &["20.6\" apart"]);
        let moving = class(code, &[Observation { doppler: -0.2, ..observation(1, 1.0, 1.0) }]);
        assert!((read(moving, "").unwrap().windows[0].step_mhz - 0.625).abs() < 1e-9);
    }
}

#[test]
fn damaged_binary_files_give_a_message_or_a_spectrum() {
    let sandbox = Sandbox::new();
    let survey = read(cube(true, "", &[line(1.0)]), BEAM).unwrap();
    survey::hdf5::create(&sandbox.path("a.h5"), |file| survey::hdf5::save(file, &survey)).unwrap();
    let spectra = [observation(1, 1.0, 1.0), observation(2, 1.0, 1.0)];
    let hdf5 = std::fs::read(sandbox.path("a.h5")).unwrap();
    for (whole, reach) in [(class("1A", &spectra), 1800), (class("2A", &spectra), 1800), (hdf5, 2500)] {
        let mut refused = 0;
        for at in (0..reach).step_by(if whole[0] == 0x89 { 23 } else { 5 }) {
            let mut bytes = whole.clone();
            bytes[at] ^= [0xff, 0x40, 0x07][at % 3];
            refused += read(bytes, "").is_err() as usize;
        }
        assert!(refused > 3, "{refused}");
    }
    // SAFETY: it ends only the copy of this process that reads.
    let crashed = survey::hdf5::guarded(&sandbox.path("a.h5"), || Ok(unsafe { libc::raise(libc::SIGSEGV) }));
    assert_mentions(&crashed.unwrap_err().to_string(), &["damaged"]);
}

#[test]
fn an_axis_called_frequency_keeps_the_wavelength_unit_in_its_brackets() {
    assert_line(text("frequency [mm]\tintensity [K]", |mhz| 299_792.458 / mhz, &line(1.0)), "dish_m = 30", 1.0);
}
