//! Both methods on small simulated spectra, whose truth is known.

use super::findings::{Findings, Status};
use crate::catalog::{Catalog, Entry, chemistry, kinship, recombination};
use crate::executor::Serial;
use crate::forward::ForwardModel;
use crate::inference::stream;
use crate::physics::{C_KMS, CMB_K};
use crate::settings::{Kinship, Loss, Method, Selection, Settings};
use crate::source::{Component, Layer};
use crate::survey::band::Band;
use crate::survey::{Beam, Survey, Window};
use proptest::prelude::{prop, prop_assert, proptest};
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

const NOISE_K: f64 = 0.02;
const V_LSR_KMS: f64 = -137.0;
const FWHM_KMS: f64 = 6.0;

pub static CATALOG: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let (path, cache) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/inputs/example-catalog.db.gz"), tempfile::tempdir().unwrap());
    Catalog::open_with_cache(&[path.into()], cache.path()).unwrap().entries(&Selection::All, &[[8e4, 1.2e5]]).unwrap()
});

/// A spectrum in the making.
struct Mock {
    survey: Survey,
    /// The catalogue's, then the recombination lines.
    entries: Vec<Entry>,
    layers: Vec<Layer>,
    random: Pcg64,
}

impl Mock {
    fn new(seed: u64, [low_mhz, high_mhz]: [f64; 2]) -> Self {
        let window = Window {
            name: String::new(),
            first_mhz: low_mhz,
            step_mhz: 0.6,
            temp_k: vec![0.0; ((high_mhz - low_mhz) / 0.6) as usize],
            beam: Beam::Dish { diameter_m: 30.0 },
            noise_k: None,
            continuum_k: 3.0,
        };
        let series = recombination::series(&[[low_mhz, high_mhz]]).into_iter().map(|(entry, _)| entry);
        let survey = Survey { windows: vec![window], ..Survey::default() };
        Self {
            survey,
            entries: CATALOG.iter().cloned().chain(series).collect(),
            layers: Vec::new(),
            random: stream(seed, "mock"),
        }
    }

    /// Most of the 3 mm window, with a hot core in an envelope.
    fn hot_core(seed: u64) -> Self {
        let mut mock = Self::new(seed, [84e3, 112e3]);
        mock.add("CH3CN", [4.0, 150.0, 3e16, FWHM_KMS, 0.0]);
        mock.add("C-13-H3CN", [4.0, 150.0, 1e15, FWHM_KMS, 0.0]);
        mock.add("HCCCN", [8.0, 100.0, 2e15, FWHM_KMS, 0.5]);
        mock.add("OCS", [6.0, 120.0, 1e17, FWHM_KMS, -0.5]);
        mock.add("CH3CCH", [30.0, 45.0, 4e15, FWHM_KMS, 0.0]);
        mock.add("CS", [60.0, 25.0, 1e14, FWHM_KMS, 0.0]);
        mock.add("HCO+", [60.0, 25.0, 2e13, FWHM_KMS, 0.0]);
        mock
    }

    fn add(&mut self, formula: &str, values: [f64; 5]) {
        let entry = self.entries.iter().position(|entry| entry.formula() == formula).unwrap();
        self.layers.push(Layer { entry, component: Component::from_values(values, values[1] == CMB_K) });
    }

    fn normal(&mut self) -> f64 {
        self.random.sample(StandardNormal)
    }

    /// Draws the layers with a scatter from LTE, and adds lines that are in no catalogue, a ripple and noise.
    fn observe(&mut self, unknown_lines: usize) {
        let mut entries = self.entries.clone();
        entries
            .iter_mut()
            .flat_map(|entry| &mut entry.lines)
            .for_each(|line| line.einstein_a *= (0.1 * self.normal()).exp());
        let mut band = Band::new(&self.survey, |_| 1);
        band.noise_k.fill(NOISE_K as f32);
        let mut temp_k = ForwardModel::new(band, &entries, V_LSR_KMS).spectrum(self.layers.iter().copied());
        temp_k.truncate(self.survey.windows[0].temp_k.len());
        let sigma = FWHM_KMS / 2.355 / C_KMS * self.survey.windows[0].first_mhz / 0.6;
        for _ in 0..unknown_lines {
            let (centre, peak_k) =
                (self.random.random_range(0..temp_k.len()), NOISE_K / self.random.random_range(0.01..0.5));
            for (channel, k) in temp_k.iter_mut().enumerate().skip(centre.saturating_sub(10)).take(21) {
                *k += (peak_k * (-0.5 * (channel.abs_diff(centre) as f64 / sigma).powi(2)).exp()) as f32;
            }
        }
        for (channel, k) in temp_k.iter_mut().enumerate() {
            *k += (NOISE_K * (self.normal() + 0.5 * (channel as f64 / 200.0).sin())) as f32;
        }
        self.survey.windows[0].temp_k = temp_k;
    }

    fn identify(&self, settings: &Settings) -> Findings {
        super::run(settings, &self.survey, CATALOG.clone(), Vec::new(), &mut Serial::default()).unwrap()
    }

    fn truth(&self) -> BTreeSet<&str> {
        let entries = self.layers.iter().map(|layer| &self.entries[layer.entry]);
        entries.filter(|entry| entry.is_molecule()).map(Entry::formula).collect()
    }
}

fn accepted(findings: &Findings) -> BTreeSet<&str> {
    let verdicts = findings.verdicts.iter().filter(|verdict| verdict.status == Status::Accepted);
    verdicts.map(|verdict| findings.entries[verdict.entry].formula()).collect()
}

fn components(findings: &Findings, formula: &str) -> Vec<Component> {
    let layers = findings.molecules.iter().flat_map(|molecule| molecule.layers());
    let mut found: Vec<Component> =
        layers.filter(|l| findings.entries[l.entry].formula() == formula).map(|l| l.component).collect();
    found.sort_by(|a, b| a.offset_kms.total_cmp(&b.offset_kms));
    found
}

fn velocities_kms(findings: &Findings, formula: &str, foreground: bool) -> Vec<f64> {
    let chosen = components(findings, formula).into_iter().filter(|component| component.foreground == foreground);
    chosen.map(|component| (findings.v_lsr_kms + component.offset_kms - V_LSR_KMS).round()).collect()
}

#[test]
fn with_nothing_stated_the_joint_method_recovers_a_source() {
    let mut mock = Mock::hot_core(1);
    mock.add("CH3CN", [3.0, 120.0, 1e16, FWHM_KMS, 9.0]);
    mock.add("C-13-H3CN", [3.0, 120.0, 1e16 / 30.0, FWHM_KMS, 9.0]);
    mock.add("HCO+", [1.0, CMB_K, 5e12, 7.0, -140.0]);
    mock.add("HCO+", [1.0, CMB_K, 3e12, 5.0, -60.0]);
    mock.add("Hα", [10.0, recombination::ELECTRON_TEMP_K, 2e16, 28.0, 0.0]);
    mock.observe(30);
    let findings = mock.identify(&Settings::default());

    assert_eq!(accepted(&findings), mock.truth());
    assert_eq!(velocities_kms(&findings, "CH3CN", false), [0.0, 9.0]);
    assert_eq!(velocities_kms(&findings, "HCO+", true), [-140.0, -60.0]);
    let ratio = components(&findings, "CH3CN")[0].column_cm2 / components(&findings, "C-13-H3CN")[0].column_cm2;
    assert!((ratio / 30.0 - 1.0).abs() < 0.3, "{ratio}");
    let label = |entry: usize, line: usize| findings.entries[entry].lines[line].label.as_str();
    assert!(findings.lines.iter().filter_map(|line| line.carrier.as_ref()).any(|c| label(c.entry, c.line) == "H41α"));
    let unnamed = findings.lines.iter().filter(|line| line.carrier.is_none() && line.snr > 5.0).count();
    assert!((10..=30).contains(&unnamed), "{unnamed} of the 30 unknown lines");
    assert!(findings.band.noise_k.iter().all(|&noise_k| (f64::from(noise_k) / NOISE_K - 1.0).abs() < 0.25));
}

#[test]
fn nothing_is_accepted_in_a_mirrored_spectrum_or_in_noise() {
    (0..24).into_par_iter().for_each(|seed| {
        let is_noise = seed % 2 == 0;
        let mut mock = if is_noise { Mock::new(seed, [84e3, 100e3]) } else { Mock::hot_core(seed) };
        mock.observe(if is_noise { 0 } else { 200 });
        mock.survey.windows[0].temp_k.reverse();
        let settings = Settings { v_lsr_kms: (seed % 4 < 2).then_some(V_LSR_KMS), ..Settings::default() };
        assert_eq!(accepted(&mock.identify(&settings)), BTreeSet::new(), "seed {seed}");
    });
}

/// A third of the molecules are left out, which is far more than the priors expect.
#[test]
fn the_false_discovery_rate_is_no_higher_than_it_says() {
    let trial = |seed: u64| {
        let low_mhz = stream(seed, "band").random_range(84e3..106e3);
        let mut mock = Mock::new(seed, [low_mhz, low_mhz + 8e3]);
        let mut families: BTreeMap<String, Option<Component>> = BTreeMap::new();
        for (entry, formula) in CATALOG.iter().map(Entry::formula).enumerate() {
            let gas = families.entry(kinship(formula).family).or_insert_with(|| {
                let column_cm2 = chemistry::ceiling(formula).warm * 10f64.powf(mock.random.random_range(20.0..22.5));
                let values = [10.0, mock.random.random_range(30.0..150.0), column_cm2, FWHM_KMS, 0.7 * mock.normal()];
                mock.random.random_bool(0.67).then(|| Component::from_values(values, false))
            });
            let ratio = chemistry::expectation(formula, true).ratio * (0.3 * mock.normal()).exp();
            mock.layers.extend(
                gas.map(|gas| Layer { entry, component: Component { column_cm2: ratio * gas.column_cm2, ..gas } }),
            );
        }
        mock.observe(60);
        let findings = mock.identify(&Settings { v_lsr_kms: Some(V_LSR_KMS), seed, ..Settings::default() });
        let found = accepted(&findings);
        let [all, wrong] = [found.len(), found.difference(&mock.truth()).count()].map(|count| count as f64);
        [all, wrong, all * findings.false_discovery_rate.unwrap()]
    };
    let trials: Vec<[f64; 3]> = (0..300).into_par_iter().map(trial).collect();
    let [all, wrong, stated] = [0, 1, 2].map(|index| trials.iter().map(|trial| trial[index]).sum::<f64>());
    println!("{all} accepted, of which {wrong} are false and {stated:.1} were said to be");
    assert!(all > 1000.0 && wrong <= stated && stated < 0.03 * all);
}

#[test]
fn the_users_kinship_components_and_ignored_lines_are_obeyed() {
    let mut mock = Mock::hot_core(2);
    mock.observe(0);
    let alone = Kinship { parent: "C-13-H3CN".into(), ratio: None };
    let settings = Settings {
        kinship: [("C-13-H3CN".into(), alone)].into(),
        components: [("CH3CCH".into(), 2)].into(),
        ignore_mhz: vec![97_980.95],
        ..Settings::default()
    };
    let findings = mock.identify(&settings);
    assert_eq!(accepted(&findings), &mock.truth() - &["CS"].into());
    assert!(findings.molecules.iter().all(|molecule| molecule.members.len() == 1));
    assert_eq!(components(&findings, "CH3CCH").len(), 2);
}

#[test]
fn the_papers_method_accepts_what_has_three_good_lines() {
    let mut mock = Mock::hot_core(3);
    mock.observe(10);
    for loss in [Loss::Peaks, Loss::Chi2] {
        let findings = mock.identify(&Settings { method: Method::Paper, loss, ..Settings::default() });
        let found = accepted(&findings);
        assert!(found.is_subset(&mock.truth()) && found.is_superset(&["CH3CCH", "CH3CN"].into()), "{found:?}");
        assert!(!found.contains("CS"));
        let t_ex_k = components(&findings, "CH3CCH")[0].t_ex_k;
        assert!((t_ex_k / 45.0 - 1.0).abs() < 0.3, "{t_ex_k} K");
    }
}

/// As in the paper's Figure 7.
#[test]
fn the_papers_method_fits_two_components_when_asked() {
    let mut mock = Mock::new(4, [84e3, 112e3]);
    mock.add("HCCCCCN", [30.0, 50.0, 2e14, 4.0, -6.0]);
    mock.add("HCCCCCN", [30.0, 50.0, 2e14, 4.0, 6.0]);
    mock.observe(0);
    let components = [("HCCCCCN".into(), 2)].into();
    let settings =
        Settings { method: Method::Paper, v_lsr_kms: Some(V_LSR_KMS), bin: Some(1), components, ..Settings::default() };
    for seed in 1..=8 {
        let findings = mock.identify(&Settings { seed, ..settings.clone() });
        assert_eq!(velocities_kms(&findings, "HCCCCCN", false), [-6.0, 6.0], "seed {seed}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn any_short_spectrum_gives_finite_findings(
        temp_k in prop::collection::vec(prop::sample::select(vec![0.0, 0.0, 1e-20, 0.01, -0.02, 3.0, -40.0, 1e6, f32::NAN]), 1..200),
        log_step in -3.0..2.0f64,
        is_paper: bool,
    ) {
        let mut mock = Mock::new(0, [91_950.0, 92e3]);
        (mock.survey.windows[0].temp_k, mock.survey.windows[0].step_mhz) = (temp_k, 10f64.powf(log_step));
        let method = if is_paper { Method::Paper } else { Method::Joint };
        let findings = mock.identify(&Settings { method, ..Settings::default() });
        prop_assert!(findings.model_k.iter().chain(&findings.baseline_k).all(|k| k.is_finite()));
        prop_assert!(findings.lines.iter().all(|line| line.freq_mhz.is_finite() && line.snr.is_finite()));
    }
}
