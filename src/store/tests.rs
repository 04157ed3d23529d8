use super::*;
use crate::catalog::{Entry, Line, Partition};
use crate::identify::findings::{
    Carrier, Estimate, Feature, Flag, LineCounts, Measured, Ratio, Status, Total, Verdict,
};
use crate::source::{Component, Member, Molecule};
use crate::survey::band::Band;
use crate::survey::{AtRest, Beam, Frame, Standard, Window};
use std::collections::HashMap;

fn entry(name: &str, label: &str) -> Entry {
    let line = Line {
        rest_mhz: 115_271.202,
        uncertainty_mhz: 0.0005,
        einstein_a: 7.2e-8,
        e_low_k: 0.0,
        g_up: 3.0,
        label: label.into(),
    };
    let partition = Partition { ln_temp_k: vec![1.0, 5.0], ln_q: vec![0.3, 4.0] };
    Entry::new(name.into(), "CDMS".into(), vec![line], partition)
}

/// Every optional field is set in one place and left out in another.
fn sample() -> Results {
    let window = |first_mhz, beam, noise_k| Window {
        name: format!("{first_mhz}.dat"),
        first_mhz,
        step_mhz: 0.1,
        temp_k: (0..50).map(|at| if at == 7 { f32::NAN } else { (at as f32).sin() }).collect(),
        beam,
        noise_k,
        continuum_k: 3.0,
    };
    let dish = window(115_270.0, Beam::Dish { diameter_m: 30.0 }, Some(0.02));
    let array = window(220_398.0, Beam::Gaussian { major_arcsec: 0.6, minor_arcsec: 0.4 }, None);
    let frame = Frame::new(AtRest::Source, 12.5, Standard::Barycentre);
    let survey = Survey { windows: vec![dish, array], notes: vec!["Assumed MHz.".into()], frame };
    let band = Band::new(&survey, |_| 2);
    let core = Component::from_values([1.5, 123.456_789, 2e16, 5.0, -1.0], false);
    let cloud = Component::from_values([1.0, 2.725, 3e14, 9.0, -100.0], true);
    let estimate = |component, interval: Option<[f64; 2]>, flags| Estimate {
        component,
        intervals: [None, interval, interval, None, interval],
        extra_intervals: interval.map(|ends| (crate::source::Parameter::Density, ends)).into_iter().collect(),
        beam_column_cm2: 4e15,
        beam_column_interval: interval,
        flags,
    };
    let flags = vec![Flag::AtBound(1), Flag::ThickLines, Flag::LooseTemperature, Flag::SizeDegenerate];
    let accepted = Verdict {
        entry: 0,
        status: Status::Accepted,
        reason: "One line, \"clean\"".into(),
        components: vec![estimate(core, Some([100.0, 150.0]), flags), estimate(cloud, None, vec![])],
        score: 31.5,
        third_score: Some(0.9),
        false_probability: Some(0.001),
        counts: LineCounts { clean: 1, blended: 2, missing: 3 },
        ..Default::default()
    };
    let kin = Some(Ratio { parent: 0, value: 0.02, interval: Some([0.01, 0.03]) });
    let rejected = Verdict { entry: 1, kin, upper_limit: Some(core), ..Default::default() };
    let feature = |freq_mhz, entry: Option<usize>, others| {
        let carrier = entry.map(|entry| Carrier { entry, line: 0, share: 0.8, opacity: 1.5, score: 0.9 });
        Feature { freq_mhz, peak_k: 1.0, snr: 50.0, carrier, others }
    };
    let measured = |value| Some(Measured::log_normal(value, 0.1));
    let total = Total {
        entry: 0,
        beam_column_cm2: measured(4e15),
        least_beam_column_cm2: Some(1e15),
        t_ex_k: Some(Measured { value: 120.0, interval: None }),
        n_h2_cm3: measured(1e5),
        abundance: measured(1e-4),
        relative_to: "H2".into(),
        parent: Some(1),
        ratio: measured(0.02),
        isotopes: "12C/13C".into(),
        isotope_ratio: measured(50.0),
        t_vib_k: measured(300.0),
        rare: Some(2),
        assumed_ratio: Some(0.002),
        from_rare_cm2: measured(5e15),
        vibrational_factor: Some(1.3),
        most_opacity: Some(12.0),
        reason: "It is thick.".into(),
    };
    let findings = Findings {
        v_lsr_kms: 64.0,
        fwhm_kms: 5.0,
        bounds: [[0.1, 1.0], [2.0, 3.0], [1e12, 1e20], [1.0, 10.0], [-5.0, 5.0]],
        assumptions: vec!["σ was measured.".into()],
        baseline_k: vec![0.5; band.channels()],
        model_k: vec![0.25; band.channels()],
        band,
        entries: vec![entry("CO;v=0;", "1 - 0"), entry("=1+1;v=0;", ""), entry("Hα", "H41α")],
        molecules: vec![Molecule { members: vec![Member { entry: 0, ratio: 1.0 }], components: vec![core, cloud] }],
        verdicts: vec![accepted, rejected],
        totals: vec![total, Total { entry: 1, ..Total::default() }],
        lines: vec![
            feature(115_271.234_56, Some(0), vec![(1, 0.15), (2, 0.05)]),
            feature(115_272.0, Some(2), vec![]),
            feature(115_273.0, None, vec![(1, 0.2)]),
        ],
        false_discovery_rate: Some(0.01),
    };
    let settings = Settings { seed: u64::MAX, v_lsr_kms: Some(64.0), ..Default::default() };
    Results { settings, survey, catalog_identity: "made for this test".into(), findings, specs: Vec::new() }
}

fn written(results: &Results) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), results).unwrap();
    dir
}

fn rows(path: &Path) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn results_come_back_whole() {
    let mut wordy = sample();
    wordy.findings.entries[0].lines[0].label = "Ω=1/2, ".repeat(9);
    for results in [sample(), wordy, Results::default()] {
        let dir = written(&results);
        // As text, because blank channels are NaN.
        assert_eq!(format!("{:?}", read(dir.path()).unwrap()), format!("{results:?}"));
        let names = fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().file_name());
        assert_eq!(names.filter(|name| !name.as_encoded_bytes().starts_with(b".")).count(), 4);
    }
}

#[test]
fn tables_name_carriers_and_keep_formulas_as_text() {
    let dir = written(&sample());
    let lines = rows(&dir.path().join(LINES_FILE));
    assert_eq!(lines.iter().map(|row| &row["species"]).collect::<Vec<_>>(), ["CO;v=0;", "H41α", ""]);
    assert_eq!([&lines[0]["freq_mhz"], &lines[0]["e_up_k"], &lines[1]["e_up_k"]], ["115271.2346", "5.5321", ""]);
    assert_eq!(lines[0]["rest_uncertainty_mhz"].parse(), Ok(0.0005));
    assert_eq!([&lines[0]["others"], &lines[0]["format_version"]], ["'=1+1;v=0; 0.15 | Hα 0.05", "1"]);
    let species = rows(&dir.path().join(SPECIES_FILE));
    let cells = |name: &str| species.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(cells("species"), ["CO;v=0;", "CO;v=0;", "'=1+1;v=0;"]);
    assert_eq!(cells("column_cm2"), ["2.0000e16", "3.0000e14", ""]);
    assert_eq!(cells("offset_kms"), ["-1.0000", "-100.00", ""]);
    assert_eq!(cells("limit_column_cm2"), ["", "", "2.0000e16"]);
}

#[test]
fn settings_that_a_file_lacks_keep_their_defaults() {
    let dir = written(&sample());
    let file = without_locks().open_rw(dir.path().join(RESULTS_FILE)).unwrap();
    file.delete_attr("settings").unwrap();
    group::put_text_attribute(&file, "settings", r#"{"swarm": {"particles": 9}}"#).unwrap();
    drop(file);
    let mut expected = Settings::default();
    expected.swarm.particles = 9;
    assert_eq!(read(dir.path()).unwrap().settings, expected);
}

#[test]
fn damaged_and_newer_files_are_refused_with_the_cause() {
    let error = |damage: &dyn Fn(&hdf5::File) -> hdf5::Result<()>| {
        let dir = written(&sample());
        damage(&without_locks().open_rw(dir.path().join(RESULTS_FILE)).unwrap()).unwrap();
        format!("{:#}", read(dir.path()).unwrap_err())
    };
    assert!(error(&|file| file.attr("format_version")?.write_scalar(&99)).contains("needs a newer"));
    assert!(error(&|file| file.dataset("lines/entry")?.write_raw(&[0, 9, 0])).contains("/lines/entry points past"));
    assert!(error(&|file| file.dataset("windows/start")?.write_raw(&[0, 9])).contains("does not fit"));
    assert!(error(&|file| file.unlink("species/score")).contains("/species/score"));
    let dir = written(&sample());
    assert!(format!("{:#}", read(&dir.path().join(LINES_FILE)).unwrap_err()).contains("not an HDF5 file"));
}

#[test]
fn a_model_that_is_too_long_is_refused_and_not_cut_short() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (comment_bytes, is_read) in [(10, true), (5 << 20, false)] {
        let text = format!("\u{feff}[[molecule]]\nspecies = 'CO'\n#{}\naccept = false", " ".repeat(comment_bytes));
        for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
            fs::write(&file, bytes).unwrap();
            assert_eq!(model_file::ModelFile::read(file.path()).is_ok(), is_read);
        }
    }
}
