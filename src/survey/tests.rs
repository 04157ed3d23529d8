//! Properties of the readers. `PROPTEST_CASES=200000 cargo test --release --lib survey::tests` makes them a fuzzer.

use super::fits::{Fits, Header};
use super::grid::Grid;
use super::{Beam, Window, load, overlap, text};
use crate::settings::{Settings, Spectrum};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

fn options() -> Spectrum {
    Spectrum { dish_m: Some(30.0), ..Spectrum::of("test.dat") }
}

fn windows_of(text: &str, options: &Spectrum) -> anyhow::Result<Vec<Window>> {
    Ok(load::assemble(vec![text::parse(text, options)], std::slice::from_ref(options))?.windows)
}

/// Noise of 0.1 K, and a 5 K line in every hundred channels.
fn sky_k(channels: usize, seed: u64) -> Vec<f32> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
    let line = |channel: usize| 5.0 * (-0.5 * ((channel % 100) as f32 - 50.0).powi(2) / 9.0).exp();
    (0..channels).map(|channel| line(channel) + 0.1 * rng.sample::<f32, _>(StandardNormal)).collect()
}

fn table(temp_k: &[f32]) -> String {
    temp_k.iter().enumerate().map(|(channel, temp)| format!("{} {temp}\n", 1e5 + 0.5 * channel as f64)).collect()
}

const CARDS: [&str; 11] = [
    "CTYPE1  = 'RA---SIN'",
    "CDELT1  = -1E-4",
    "CTYPE2  = 'DEC--SIN'",
    "CDELT2  = 1E-4",
    "CTYPE3  = 'VOPT-F2W'",
    "CRVAL3  = 3.0E6",
    "CDELT3  = 5000",
    "CRPIX3  = 10",
    "RESTFRQ = 2.3D11 / Hz",
    "BUNIT   = 'JY/BEAM '",
    "BMAJ    = 0.001",
];

/// A cube of 3 x 3 x 300 with these cards on top of [`CARDS`], where the pixel at (x, y) holds x + 10y times the sky.
fn cube_bytes(cards: &[&str]) -> Vec<u8> {
    let (folder, mut header) = (tempfile::tempdir().unwrap(), Header::default());
    let is_new = |card: &&&str| !cards.iter().any(|given| given[..8] == card[..8]);
    cards.iter().chain(CARDS.iter().filter(is_new)).for_each(|card| header.push_card(card.to_string()));
    let path = folder.path().join("cube.fits");
    let mut file = Fits::create(&path).unwrap();
    file.add_image(&[3, 3, 300], false, &header).unwrap();
    let planes = sky_k(300, 1).into_iter().flat_map(|temp| (0..9).map(move |at| temp * (at % 3 + at / 3 * 10) as f32));
    file.write_box(&[0..3, 0..3, 0..300], planes.collect()).unwrap();
    file.close().unwrap();
    std::fs::read(path).unwrap()
}

fn load_bytes(bytes: &[u8], options: Spectrum) -> anyhow::Result<Vec<Window>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("spectrum[1]");
    std::fs::write(&file, bytes)?;
    Ok(load::load(&Settings { spectra: vec![Spectrum { file, ..options }], ..Settings::default() })?.windows)
}

fn assert_sound(windows: &[Window]) {
    for window in windows {
        assert!(window.first_mhz > 0.0 && window.step_mhz > 0.0 && window.temp_k.len() >= 4, "{window:?}");
        assert!(window.continuum_k >= 0.0 && window.beam.arcsec(window.first_mhz) > 0.0);
    }
}

/// Overwrites, inserts and deletes.
fn mutated(mut bytes: Vec<u8>, edits: &[(Index, usize, &str)], keep_length: bool) -> Vec<u8> {
    for (place, cut, text) in edits {
        let start = place.index(bytes.len().clamp(1, 2880)).min(bytes.len());
        let end = bytes.len().min(start + if keep_length { text.len() } else { *cut });
        bytes.splice(start..end, text.bytes());
    }
    bytes
}

fn edits() -> impl Strategy<Value = Vec<(Index, usize, &'static str)>> {
    let scraps = "| |\n|\r|\t|,|;|.|-|e|E99|e-300|0|9|99999999999|nan|inf|#|\"|'|(|)|[|]|=|/|é|−|GHz|km/s|Jy|xLabel:|\
                  - {name:|FREQ|VELO|STOKES|T|[[spectrum]]|{|}";
    prop::collection::vec((any::<Index>(), 0..12usize, select(scraps.split('|').collect::<Vec<_>>())), 1..12)
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn every_dialect_gives_the_same_numbers(
        (separator, comma) in select(vec![
            (" ", false), ("   ", true), ("\t", false), ("\t", true), (",", false), (", ", false), (";", true),
            (";", false), (" | ", false),
        ]),
        title in select(vec!["", "Orion KL, 2024-01-05\n\n", "# 230 GHz\n", "! CLASS\n"]),
        (header, mhz, kelvin) in select(vec![
            ("", 1.0, 1.0), ("freq~T", 1.0, 1.0), ("Frequency (GHz)~T_mb [mK]", 1e3, 1e-3), ("FREQ_HZ~flux_K", 1e-6, 1.0),
            ("# nu/GHz~T/K", 1e3, 1.0), ("\"Rest frequency [kHz]\"~\"Ta* (K)\"", 1e-3, 1.0),
        ]),
        end in select(vec!["\n", "\r\n", "\n\n"]),
        is_descending: bool,
        seed: u64,
    ) {
        let temp_k = sky_k(80, seed);
        let row = |(channel, temp): (usize, &f32)| {
            let cells = [(230_000.1 + 0.4883 * channel as f64) / mhz, *temp as f64 / kelvin].map(|n| format!("{n:.9}"));
            cells.map(|cell| if comma { cell.replace('.', ",") } else { cell }).join(separator)
        };
        let mut rows: Vec<String> = temp_k.iter().enumerate().map(row).collect();
        if is_descending {
            rows.reverse();
        }
        let text = format!("{title}{}{end}{}", header.replace('~', separator), rows.join(end));
        let windows = windows_of(&text, &options()).unwrap();
        prop_assert_eq!(windows.len(), 1);
        prop_assert!((windows[0].first_mhz - 230_000.1).abs() < 1e-5 && (windows[0].step_mhz - 0.4883).abs() < 1e-6);
        prop_assert!(windows[0].temp_k.iter().zip(&temp_k).all(|(read, real)| (read - real).abs() < 1e-5));
    }

    #[test]
    fn missing_and_repeated_channels_keep_their_places(
        step in 0.01..5.0f64,
        mut counts in prop::collection::vec(select(vec![0, 2, 1, 1, 1, 1, 1, 1, 1, 1]), 40..200),
    ) {
        counts.insert(0, 1);
        counts.push(1);
        let channels: Vec<usize> = counts.iter().enumerate().flat_map(|(at, &count)| vec![at; count]).collect();
        let grids = Grid::all(&channels.iter().map(|&at| 9e4 + step * at as f64).collect::<Vec<_>>());
        prop_assert_eq!(grids.len(), 1);
        let read = grids[0].apply(|input| channels[input] as f32);
        prop_assert_eq!(read.len(), counts.len());
        prop_assert!(counts.iter().zip(read).enumerate().all(|(at, (&n, v))| (n == 0 && v.is_nan()) || (n > 0 && v == at as f32)));
    }

    #[test]
    fn rounded_frequencies_give_back_their_axis(step in 0.2..3.0f64, first in 9e4..9.1e4f64) {
        let freq_mhz: Vec<f64> = (0..2000).map(|at| ((first + step * at as f64) * 10.0).round() / 10.0).collect();
        let grids = Grid::all(&freq_mhz);
        prop_assert!(grids.len() == 1 && !grids[0].is_resampled && grids[0].len == 2000);
        prop_assert!((grids[0].first_mhz - first).abs() < 0.06 && (grids[0].step_mhz - step).abs() < 5e-5);
    }

    #[test]
    fn uneven_channels_keep_a_line_and_its_flux(widths in prop::collection::vec(0.6..1.4f64, 200)) {
        let freq_mhz: Vec<f64> = widths.iter().scan(9e4, |mhz, width| { *mhz += width; Some(*mhz) }).collect();
        let grid = &Grid::all(&freq_mhz)[0];
        let temp_k = grid.apply(|at| (-0.5 * ((freq_mhz[at] - 90_100.0) / 4.0).powi(2)).exp() as f32);
        let moment = |n: i32| temp_k.iter().enumerate().map(|(at, &t)| t as f64 * (at as f64).powi(n)).sum::<f64>();
        prop_assert!((moment(0) * grid.step_mhz / (4.0 * std::f64::consts::TAU.sqrt()) - 1.0).abs() < 0.01);
        prop_assert!((grid.first_mhz + grid.step_mhz * moment(1) / moment(0) - 90_100.0).abs() < 0.05);
    }

    #[test]
    fn each_frequency_goes_to_one_window(shapes in prop::collection::vec((0.0..900.0, 0.2..1.0, 50..600usize, 0.1..1.0), 1..8)) {
        let window = |&(first, step_mhz, len, noise): &(f64, f64, usize, f64)| Window {
            name: String::new(),
            first_mhz: 1e5 + first,
            step_mhz,
            temp_k: vec![0.0; len],
            beam: Beam::Dish { diameter_m: 30.0 },
            noise_k: Some(noise),
            continuum_k: 0.0,
        };
        let windows: Vec<Window> = shapes.iter().map(window).collect();
        let kept: Vec<_> = overlap::share_out(&windows).into_iter().map(|(at, range)| windows[at].part(range)).collect();
        prop_assert!(kept.windows(2).all(|pair| pair[0].range_mhz()[1] <= pair[1].first_mhz + 1e-9));
        // Only scraps of a few channels are lost.
        let distance = |mhz: f64, [low, high]: [f64; 2]| (low - mhz).max(mhz - high);
        for mhz in windows.iter().flat_map(|window| (0..window.temp_k.len()).map(|at| window.freq_mhz(at as f64))) {
            prop_assert!(kept.iter().any(|window| distance(mhz, window.range_mhz()) < 5.0), "{} is lost", mhz);
        }
    }

    #[test]
    fn clean_data_is_left_alone(seed: u64, channels in 64..1500usize) {
        let temp_k = sky_k(channels, seed);
        prop_assert_eq!(&windows_of(&table(&temp_k), &options()).unwrap()[0].temp_k, &temp_k);
    }

    #[test]
    fn damaged_text_never_panics(edits in edits(), rows in 0..40usize) {
        let text = format!("# freq (MHz) T (K)\n{}", table(&sky_k(rows, 1)));
        let bytes = mutated(text.into_bytes(), &edits, false);
        assert_sound(&windows_of(&String::from_utf8_lossy(&bytes), &options()).unwrap_or_default());
    }

    #[test]
    fn any_axis_and_values_never_panic(
        rows in prop::collection::vec((prop_oneof![9e4..9.001e4f64, select(vec![9e4, 1e5]), 1e4..1e6], any::<f32>()), 0..300),
        is_sorted: bool,
    ) {
        let mut rows = rows;
        if is_sorted {
            rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let text: String = rows.iter().map(|(mhz, temp)| format!("{mhz} {temp:e}\n")).collect();
        assert_sound(&load_bytes(text.as_bytes(), options()).unwrap_or_default());
    }

    #[test]
    fn damaged_fits_never_panics(edits in edits()) {
        assert_sound(&load_bytes(&mutated(cube_bytes(&[]), &edits, true), Spectrum::default()).unwrap_or_default());
    }

    #[test]
    fn damaged_survey_files_never_panic(edits in edits()) {
        let text = "species = [\"CO\"]\nv_lsr_kms = 6.0\n[[spectrum]]\nfile = \"/\"\nmask_mhz = [1, 2]\n[bounds]\nt_ex_k = [1, 2]";
        let bytes = mutated(text.into(), &edits, false);
        let read = Settings::parse(&String::from_utf8_lossy(&bytes), "/".as_ref()).and_then(|settings| settings.check());
        prop_assert!(read.err().is_none_or(|fault| !fault.to_string().is_empty()));
    }
}

#[test]
fn velocity_axes_agree_with_wcslib() {
    // The ends of each axis in MHz, from astropy's `WCS.sptr("FREQ-???")`.
    for (cards, [low, high]) in [
        (&["CTYPE3  = 'VOPT-F2W'"][..], [226_630.709_49, 227_755.054_57]),
        (&["CTYPE3  = 'FELO-HEL'"], [226_630.709_49, 227_755.054_57]),
        (&["CTYPE3  = 'VELO-LSR'"], [226_635.906_75, 227_755.059_60]),
        (&["CTYPE3  = 'VELO-LSR'", "VELREF  = 257"], [226_585.971_49, 227_732.931_63]),
        (&["CTYPE3  = 'VELO'"], [226_610.937_74, 227_743.995_34]),
        (&["CTYPE3  = 'VELO-F2V'"], [226_608.339_65, 227_743.992_83]),
    ] {
        let window = load_bytes(&cube_bytes(cards), Spectrum::default()).unwrap().remove(0);
        let last_mhz = window.freq_mhz(window.temp_k.len() as f64 - 1.0);
        assert!((window.first_mhz - low).abs() < 1e-3 && (last_mhz - high).abs() < 1e-3, "{cards:?}");
    }
}

#[test]
fn a_cube_gives_a_pixel_a_circle_or_its_brightest_place() {
    let bytes = cube_bytes(&["CTYPE3  = 'FREQ'", "CRVAL3  = 1E11", "BUNIT   = 'K (Tmb)'"]);
    let factor = |pixel, radius_arcsec| {
        let window = load_bytes(&bytes, Spectrum { pixel, radius_arcsec, ..Spectrum::default() }).unwrap().remove(0);
        window.temp_k[50] / sky_k(300, 1)[50]
    };
    assert!((factor(Some([2, 1]), None) - 12.0).abs() < 1e-4);
    assert!((factor(None, None) - 22.0).abs() < 1e-4);
    // Pixels are 0.36" wide, so this circle holds (2, 1), (1, 1), (2, 0) and (2, 2).
    assert!((factor(Some([2, 1]), Some(0.4)) - (12.0 + 11.0 + 2.0 + 22.0) / 4.0).abs() < 1e-4);
}

#[test]
fn janskys_become_kelvins_at_each_frequency() {
    let text = "GHz Jy/beam\n100 1\n150 1\n200 1\n250 1\n";
    let per_beam = Spectrum { beam_arcsec: vec![2.0, 0.5], beam_efficiency: Some(0.5), ..Spectrum::default() };
    let temp_k = &windows_of(text, &per_beam).unwrap()[0].temp_k;
    assert!((temp_k[0] - 244.424).abs() < 0.01 && (temp_k[2] - 61.106).abs() < 0.01);
    // S c² / (2 k ν² Ω) is 13.848 K for 1 Jy in 10 square arcseconds at 100 GHz.
    let flux = Spectrum { solid_angle_arcsec2: Some(10.0), ..Spectrum::default() };
    assert!((windows_of(&text.replace("/beam", ""), &flux).unwrap()[0].temp_k[0] - 13.848).abs() < 0.002);
}

#[test]
fn units_are_found_in_astropy_blocks_and_above_rows_with_an_empty_end() {
    let yaml = "# %ECSV 1.0\n# datatype:\n# - name: frequency\n#   unit: GHz\n#   meta: !!omap\n#   - {a: 1}\n\
                # - {name: flux,\n#   unit: mK, datatype: float64}\nfrequency flux\n";
    for (header, separator, end) in [(yaml, " ", ""), ("freq (GHz),T (mK)\n", ",", ","), ("GHz;mK\n", ";", ";;")] {
        let rows: String = (0..5).map(|at| format!("230.{at}{separator}500.0{end}\n")).collect();
        let window = windows_of(&format!("{header}{rows}"), &options()).unwrap().remove(0);
        assert_eq!((window.first_mhz, window.temp_k), (230_000.0, vec![0.5; 5]), "{header}");
    }
}

#[test]
fn hdf5_attributes_may_be_lists_or_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pairs.h5");
    let file = hdf5::File::create(&path).unwrap();
    let pairs = ndarray::arr2(&[230.0, 230.1, 230.2, 230.3].map(|ghz| [ghz, 500.0]));
    let dataset = file.new_dataset_builder().with_data(&pairs).create("spectrum").unwrap();
    for (name, texts) in [("units", &["GHz", "mK"][..]), ("noise_k", &["0.1"])] {
        let texts: Vec<hdf5::types::VarLenUnicode> = texts.iter().map(|text| text.parse().unwrap()).collect();
        dataset.new_attr_builder().with_data(&texts).create(name).unwrap();
    }
    dataset.new_attr_builder().with_data(&[2.0, 1.0, 45.0]).create("beam_arcsec").unwrap();
    drop(dataset);
    file.close().unwrap();
    let window = load_bytes(&std::fs::read(path).unwrap(), Spectrum::default()).unwrap().remove(0);
    assert_eq!((window.first_mhz, window.temp_k[0], window.noise_k), (230_000.0, 0.5, Some(0.1)));
    assert_eq!(window.beam, Beam::Gaussian { major_arcsec: 2.0, minor_arcsec: 1.0 });
}

#[test]
fn a_sloping_continuum_is_found_under_lines() {
    let lines = sky_k(4000, 2);
    let raised: Vec<f32> = lines.iter().enumerate().map(|(at, temp)| temp + 2.0 + at as f32 / 2000.0).collect();
    let window = windows_of(&table(&raised), &options()).unwrap().remove(0);
    assert!((window.continuum_k - 3.0).abs() < 0.02);
    assert!(window.temp_k.iter().zip(&lines).all(|(read, real)| (read - real).abs() < 0.06));
    let kept = windows_of(&table(&raised), &Spectrum { subtract_continuum: Some(false), ..options() }).unwrap();
    assert_eq!(kept[0].temp_k, raised);
}

#[test]
fn bad_edges_padding_marks_and_masks_are_blank() {
    let mut temp_k = sky_k(1000, 3);
    temp_k[..20].iter_mut().enumerate().for_each(|(at, temp)| *temp += [4.0, -3.0, 1.0, -5.0][at % 4]);
    temp_k[970..].fill(0.0);
    temp_k[400] = -1000.0;
    let options = Spectrum { mask_mhz: vec![[100_250.0, 100_251.0]], ..options() };
    let read = windows_of(&table(&temp_k), &options).unwrap().remove(0).temp_k;
    let blank: Vec<usize> = (0..1000).filter(|&at| read[at].is_nan()).collect();
    assert_eq!(blank, (0..20).chain([400, 500, 501, 502]).chain(970..1000).collect::<Vec<_>>());
}

#[test]
fn what_is_ambiguous_names_its_cause() {
    let rows = |row: fn(f64) -> String| (0..20).map(|at| row(at as f64) + "\n").collect::<String>();
    let clean = table(&sky_k(20, 1));
    for (text, cause) in [
        (rows(|at| format!("{} 0.1", 230.0 + 0.001 * at)), "axis_unit = \"GHz\""),
        (rows(|at| format!("{} 0.1", 2.3e11 + 1e6 * at)), "axis_unit = \"Hz\""),
        (rows(|at| format!("{} 0.1", at - 10.5)), "axis_unit = \"km/s\""),
        (rows(|at| format!("{},25,0,17", 1e5 + at)), "commas"),
        (format!("velocity (km/s), T (K)\n{}", rows(|at| format!("{at}, 0.1"))), "rest_mhz"),
        (format!("# all in Jy/beam\n{clean}"), "mentions Jy/beam"),
        (format!("freq (MHz)  flux (Jy / pixel)\n{clean}"), "area of a pixel"),
        (format!("freq (MHz)  I (MJy/beam)\n{clean}"), "MJy/beam"),
        (format!("freq (MHz)  T (counts)\n{clean}"), "counts"),
        (format!("MHz Jy\n{clean}"), "solid_angle_arcsec2"),
        (format!("{clean}100010 O.5\n"), "line 21"),
        (format!("100000.5 O.5\n{clean}"), "line 1 "),
        (format!("{clean}1000"), "cut short"),
    ] {
        let message = format!("{:#}", windows_of(&text, &options()).unwrap_err());
        assert!(message.contains(cause), "{cause:?} is not in {message:?}");
    }
}
