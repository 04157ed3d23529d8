//! Injections of known molecules, to see how often the intervals and the limits hold the truth.

use super::limits::{Assumed, noise_column_cm2};
use crate::catalog::{Catalog, Entry};
use crate::executor::Serial;
use crate::forward::ForwardModel;
use crate::identify::conditions::GUESSED_CONTINUUM;
use crate::identify::findings::{Estimate, Findings, Flag, Status, Verdict};
use crate::inference::{Descent, FixedModel, Likelihood, Objective, stream};
use crate::settings::{Numbers, Selection, Settings};
use crate::source::{Component, Layer, Member, Molecule};
use crate::survey::band::Band;
use crate::survey::{Beam, Survey, Window};
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rayon::prelude::*;
use std::path::Path;

const INJECTIONS: usize = 300;
/// The range of the scatter from LTE.
const SCATTER: [f64; 2] = [0.08, 0.25];

/// A spectrum to inject into, and entries that it does not hold.
struct Field {
    findings: Findings,
    guests: Vec<usize>,
    /// Gives the data of one trial.
    data: fn(&Findings, &mut Pcg64) -> Vec<f32>,
}

fn normal(random: &mut Pcg64) -> f64 {
    random.sample(StandardNormal)
}

fn log_uniform(random: &mut Pcg64, [low, high]: [f64; 2]) -> f64 {
    low * (high / low).powf(random.random())
}

fn project(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Noise whose neighbouring channels are correlated, with lines that are in no catalogue.
fn simulated() -> Field {
    let window = |first_mhz: f64, step_mhz: f64| Window {
        name: String::new(),
        first_mhz,
        step_mhz,
        temp_k: vec![0.0; 20_000],
        beam: Beam::Dish { diameter_m: 30.0 },
        noise_k: Some(0.02),
        continuum_k: 0.0,
    };
    let survey = Survey { windows: vec![window(85e3, 0.5), window(203e3, 1.0)], ..Survey::default() };
    let mut band = Band::new(&survey, |_| 1);
    band.noise_k.fill(0.02);
    let species = Selection::parse(&["CH3CN,CH3CCH,CH3NC,CH3C3N,HC3N,HC5N,OCS,CCCS"]);
    let catalog = Catalog::open(&[project("inputs/example-catalog.db.gz")]).unwrap();
    let entries = catalog.entries(&species, &[[84e3, 96e3], [202e3, 224e3]]).unwrap();
    let data = |findings: &Findings, random: &mut Pcg64| {
        let white: Vec<f64> = (0..findings.band.channels() + 2).map(|_| normal(random)).collect();
        let mut data_k: Vec<f32> =
            white.windows(3).map(|w| (0.02 * (w[0] + 2.0 * w[1] + w[2]) / 6f64.sqrt()) as f32).collect();
        for _ in 0..100 {
            let (at, peak_k) = (random.random_range(0..data_k.len() - 13), log_uniform(random, [0.02, 1.0]) as f32);
            (0..13).for_each(|step| data_k[at + step] += peak_k * (-(step as f32 - 6.0).powi(2) / 5.0).exp());
        }
        data_k
    };
    let bounds = [[1.0, 100.0], [10.0, 500.0], [1e11, 1e21], [1.0, 15.0], [-5.0, 5.0]];
    let (guests, baseline_k) = ((0..entries.len()).collect(), vec![0.0; band.channels()]);
    Field {
        findings: Findings { fwhm_kms: 5.0, bounds, baseline_k, band, entries, ..Findings::default() },
        guests,
        data,
    }
}

/// What a whole run leaves of a real spectrum.
fn observed() -> Option<Field> {
    let mut settings = Settings::read(&project("../shared/observed/iras16293b-alma/survey.toml")).ok()?;
    settings.species = Selection::All;
    let (survey, cache) = (crate::survey::load(&settings).unwrap(), tempfile::tempdir().unwrap());
    let catalog = Catalog::open_with_cache(&settings.catalog, cache.path()).unwrap();
    let entries = catalog.select(&settings, &crate::identify::rest_ranges_mhz(&settings, &survey)).unwrap();
    let mut findings = crate::identify::run(&settings, &survey, entries, Vec::new(), &mut Serial::default()).unwrap();
    measure(&mut findings);
    // The survey's own bound would exclude the smallest of the injected sizes.
    findings.bounds[0][0] = 0.1 * findings.band.beam_arcsec();
    let has_many_lines = |entry: &Entry| entry.lines.iter().filter(|line| line.e_up_k() < 400.0).count() >= 50;
    let guests = (0..findings.entries.len()).filter(|&at| has_many_lines(&findings.entries[at])).collect();
    let data = |findings: &Findings, _: &mut Pcg64| {
        (0..findings.band.channels())
            .map(|at| findings.band.data_k[at] - findings.baseline_k[at] - findings.model_k[at])
            .collect()
    };
    Some(Field { findings, guests, data })
}

impl Field {
    /// Findings with one guest as their only entry and no model.
    fn trial(&self, random: &mut Pcg64) -> Findings {
        let entry = self.findings.entries[self.guests[random.random_range(0..self.guests.len())]].clone();
        let band = Band { data_k: (self.data)(&self.findings, random), ..self.findings.band.clone() };
        let Findings { fwhm_kms, bounds, .. } = self.findings;
        // So that each trial meets other parts of a fixed spectrum.
        let v_lsr_kms = random.random_range(-300.0..300.0);
        let baseline_k = vec![0.0; band.channels()];
        Findings {
            v_lsr_kms,
            fwhm_kms,
            bounds,
            baseline_k,
            band,
            entries: vec![entry],
            verdicts: vec![Verdict::default()],
            ..Findings::default()
        }
    }
}

/// Adds a component of the only entry to the data, with each line scattered from LTE.
fn inject(findings: &mut Findings, component: Component, random: &mut Pcg64) {
    let mut entry: Entry = findings.entries[0].clone();
    let scatter = log_uniform(random, SCATTER);
    entry.lines.iter_mut().for_each(|line| line.einstein_a *= (scatter * (normal(random) - 0.5 * scatter)).exp());
    let forward = ForwardModel::new(findings.band.clone(), &[entry], findings.v_lsr_kms);
    findings
        .band
        .data_k
        .iter_mut()
        .zip(forward.spectrum([Layer { entry: 0, component }]))
        .for_each(|(data, k)| *data += k);
}

fn noise_column(findings: &Findings, component: &Component) -> f64 {
    noise_column_cm2(findings, 0, component).unwrap()
}

fn measure(findings: &mut Findings) {
    // An injection has no error of calibration.
    let numbers = Numbers { calibration_error: Some(0.0), window_calibration_error: Some(0.0), ..Numbers::default() };
    super::run(&Settings { numbers, ..Settings::default() }, findings, &[], &mut Serial::default()).unwrap();
}

/// The errors of ln T and of the logarithm of the beam-averaged column, and whether their intervals hold the truth.
fn interval_trial(field: &Field, number: usize) -> [(f64, bool); 2] {
    let random = &mut stream(number as u64, "intervals");
    let mut findings = field.trial(random);
    let beam_arcsec = findings.band.beam_arcsec();
    let mut truth = Component {
        size_arcsec: beam_arcsec * log_uniform(random, [0.2, 2.0]),
        t_ex_k: log_uniform(random, [40.0, 250.0]),
        column_cm2: 1.0,
        fwhm_kms: findings.fwhm_kms * log_uniform(random, [0.8, 1.25]),
        offset_kms: 0.1 * findings.fwhm_kms * normal(random),
        ..Component::from_values([1.0; 5], false)
    };
    truth.column_cm2 = noise_column(&findings, &truth) * log_uniform(random, [5.0, 100.0]);
    inject(&mut findings, truth, random);
    // The start is as a detection leaves it: a asymmetric fit, from a guess that knows only how bright the best line is.
    let sigmas = truth.column_cm2 / noise_column(&findings, &truth);
    let mut guess = Component::from_values([beam_arcsec, 100.0, 1.0, findings.fwhm_kms, 0.0], false);
    guess.column_cm2 = sigmas * noise_column(&findings, &guess);
    let guess = Molecule { members: vec![Member { entry: 0, ratio: 1.0 }], components: vec![guess] };
    let parameters = super::groups::of(&[guess.into()], &findings).remove(0).parameters;
    let forward = ForwardModel::new(findings.band.clone(), &findings.entries, findings.v_lsr_kms);
    let fixed = FixedModel::new(findings.band.data_k.clone(), findings.band.noise_k.clone());
    let objective = Objective { forward: &forward, fixed: &fixed, likelihood: Likelihood::ASYMMETRIC };
    let descent = Descent { most_steps: 30, tolerance: 0.05, relative: 0.0 };
    findings.molecules = parameters.molecules(&objective.descend(&parameters, parameters.start(), descent).0);
    let beam_column_cm2 = truth.beam_column_cm2(beam_arcsec);
    measure(&mut findings);
    let estimate = &findings.verdicts[0].components[0];
    let judge = |value: f64, interval: Option<[f64; 2]>, truth: f64| {
        ((value / truth).ln(), interval.is_some_and(|[low, high]| (low..=high).contains(&truth)))
    };
    [
        judge(estimate.component.t_ex_k, estimate.intervals[1], truth.t_ex_k),
        judge(estimate.beam_column_cm2, estimate.beam_column_interval, beam_column_cm2),
    ]
}

/// The limit with a molecule injected near the noise, over its true column, and over the limit without it.
fn limit_trial(field: &Field, number: usize) -> [f64; 2] {
    let random = &mut stream(number as u64, "limits");
    let mut findings = field.trial(random);
    let mut truth = Assumed::new(&Settings::default(), &findings).typical;
    measure(&mut findings);
    let empty_cm2 = findings.verdicts[0].upper_limit.unwrap().column_cm2;
    truth.column_cm2 = empty_cm2 * log_uniform(random, [0.5, 3.0]);
    inject(&mut findings, truth, random);
    measure(&mut findings);
    [
        findings.verdicts[0].upper_limit.unwrap().column_cm2 / truth.column_cm2,
        empty_cm2 / noise_column(&findings, &truth),
    ]
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn check_coverage(field: &Field) {
    let trials: Vec<_> = (0..INJECTIONS).into_par_iter().map(|number| interval_trial(field, number)).collect();
    let limits: Vec<_> = (0..INJECTIONS).into_par_iter().map(|number| limit_trial(field, number)).collect();
    let share = |count: usize| count as f64 / INJECTIONS as f64;
    let covered = [0, 1].map(|at| share(trials.iter().filter(|trial| trial[at].1).count()));
    let bias = [0, 1].map(|at| median(trials.iter().map(|trial| trial[at].0).collect()));
    let held = share(limits.iter().filter(|limit| limit[0] >= 1.0).count());
    let [excess, height] = [0, 1].map(|at| median(limits.iter().map(|limit| limit[at]).collect()));
    println!(
        "T and column: covered {covered:.3?}, median error {bias:.3?}; limits held {held:.3}, {excess:.2} times the truth, {height:.1} times the noise"
    );
    // A column's interval also allows for structure, of which an injection has none.
    assert!((0.6..=0.8).contains(&covered[0]) && (0.6..=0.88).contains(&covered[1]), "{covered:?}");
    assert!(bias.iter().all(|bias| bias.abs() < 0.03), "{bias:?}");
    assert!(held >= 0.99 && excess < 2.5 && height < 6.0, "{held} {excess} {height}");
}

#[test]
fn intervals_and_limits_hold_in_simulated_spectra() {
    check_coverage(&simulated());
}

#[test]
fn intervals_and_limits_hold_in_a_real_residual() {
    observed().iter().for_each(check_coverage);
}

#[test]
fn flags_and_ratios_say_what_the_lines_fix() {
    let Field { mut findings, .. } = simulated();
    let catalog = Catalog::open(&[project("inputs/example-catalog.db.gz")]).unwrap();
    findings.entries =
        catalog.entries(&Selection::parse(&["13CH3CN,CH3CN,HNC"]), &[[84e3, 96e3], [202e3, 224e3]]).unwrap();
    let gas = |size_arcsec, t_ex_k, column_cm2| {
        vec![Component::from_values([size_arcsec, t_ex_k, column_cm2, 5.0, 0.0], false)]
    };
    let members = |ratios: &[(usize, f64)]| ratios.iter().map(|&(entry, ratio)| Member { entry, ratio }).collect();
    let model = |ratio| {
        let thick = Molecule { members: members(&[(1, 1.0), (0, ratio)]), components: gas(3.0, 150.0, 1e17) };
        vec![thick, Molecule { members: members(&[(2, 1.0)]), components: gas(30.0, 50.0, 1e13) }]
    };
    findings.band.data_k = ForwardModel::new(findings.band.clone(), &findings.entries, 0.0)
        .spectrum(model(0.02).iter().flat_map(Molecule::layers));
    findings.molecules = model(0.026);
    findings.verdicts = (0..3).map(|entry| Verdict { entry, status: Status::Accepted, ..Verdict::default() }).collect();
    measure(&mut findings);
    let flags: Vec<&[Flag]> = findings.verdicts.iter().map(|verdict| &verdict.components[0].flags[..]).collect();
    assert_eq!(flags, [&[][..], &[Flag::ThickLines], &[Flag::LooseTemperature, Flag::SizeDegenerate]]);
    let kin = findings.verdicts[0].kin.clone().unwrap();
    assert!(
        kin.parent == 1 && kin.interval.is_some_and(|[low, high]| low < 0.02 && 0.02 < high && high < 1.4 * low),
        "{kin:?}"
    );

    findings.bounds[1] = [10.0, 120.0];
    findings.molecules[0].components[0].t_ex_k = 118.0;
    measure(&mut findings);
    assert!(findings.verdicts[1].components[0].flags.contains(&Flag::AtBound(1)));
}

/// Findings for an exact spectrum of one molecule, whose members are all accepted and start from `start_ratios`.
fn observing(
    entries: Vec<Entry>,
    gas: Component,
    [true_ratios, start_ratios]: [&[f64]; 2],
    continuum_k: f64,
) -> Findings {
    let Field { mut findings, .. } = simulated();
    findings.band.segments.iter_mut().for_each(|segment| segment.continuum_k = continuum_k);
    let molecule = |ratios: &[f64]| Molecule {
        members: ratios.iter().enumerate().map(|(entry, &ratio)| Member { entry, ratio }).collect(),
        components: vec![gas],
    };
    findings.band.data_k =
        ForwardModel::new(findings.band.clone(), &entries, 0.0).spectrum(molecule(true_ratios).layers());
    let verdicts = (0..entries.len()).map(|entry| Verdict { entry, status: Status::Accepted, ..Verdict::default() });
    Findings { verdicts: verdicts.collect(), entries, molecules: vec![molecule(start_ratios)], ..findings }
}

fn entry_of(species: &str) -> Entry {
    simulated().findings.entries.into_iter().find(|entry| entry.formula() == species).unwrap()
}

#[test]
fn a_state_has_its_ground_states_column_unless_it_demands_a_vibrational_temperature() {
    let (ground, energy_k) = (entry_of("CH3CN"), 500.0);
    let mut state = Entry { name: "CH3CN;v8=1;".into(), ..ground.clone() };
    for line in &mut state.lines {
        (line.rest_mhz, line.e_low_k) = (1.003 * line.rest_mhz, line.e_low_k + energy_k);
    }
    let gas = Component::from_values([10.0, 150.0, 1e16, 5.0, 0.0], false);
    let of_state = |true_ratio: f64| {
        let mut findings =
            observing(vec![ground.clone(), state.clone()], gas, [&[1.0, true_ratio], &[1.0, 1.3 * true_ratio]], 0.0);
        measure(&mut findings);
        findings.totals.remove(1)
    };
    let tied = of_state(1.0);
    assert!((tied.ratio.unwrap().value - 1.0).abs() < 1e-9 && tied.t_vib_k.is_none(), "{tied:?}");
    let pumped = of_state((energy_k / 150.0 - energy_k / 250.0f64).exp());
    assert!((pumped.t_vib_k.unwrap().value - 250.0).abs() < 15.0, "{pumped:?}");
}

#[test]
fn a_column_owns_up_to_a_guessed_continuum() {
    let cloud = Component::from_values([1.0, 8.0, 1e14, 5.0, 0.0], true);
    let mut stated = observing(vec![entry_of("CH3CCH")], cloud, [&[1.0]; 2], 20.0);
    let mut guessed = Findings { assumptions: vec![GUESSED_CONTINUUM.into()], ..stated.clone() };
    measure(&mut stated);
    measure(&mut guessed);
    let [sure, unsure] = [&stated, &guessed].map(|findings| findings.totals[0].beam_column_cm2.unwrap());
    assert!(
        (sure.value / 1e14 - 1.0).abs() < 0.1 && sure.e_folds() < 0.5 && unsure.e_folds() > 1.0,
        "{sure:?} {unsure:?}"
    );
    assert!(guessed.totals[0].reason.contains("continuum_k"));
}

#[test]
fn a_candidate_has_no_upper_limit_if_it_fits_a_bright_line() {
    for (column_cm2, has_limit) in [(1e16, false), (1e13, true)] {
        let gas = Component::from_values([20.0, 100.0, column_cm2, 5.0, 0.0], false);
        let mut findings =
            Findings { molecules: Vec::new(), ..observing(vec![entry_of("OCS")], gas, [&[1.0]; 2], 0.0) };
        let components = vec![Estimate::new(gas, &findings.band)];
        findings.verdicts[0] = Verdict { status: Status::Candidate, components, ..Verdict::default() };
        measure(&mut findings);
        let Verdict { upper_limit, reason, .. } = &findings.verdicts[0];
        assert_eq!([upper_limit.is_some(), !reason.contains("no upper limit")], [has_limit; 2]);
    }
}
