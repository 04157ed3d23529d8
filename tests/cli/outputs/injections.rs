//! Known molecules put into spectra, to see how often stacks find them and posteriors hold them.

use crate::common::{Sandbox, project, shared};
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use spectuner_mpi::catalog::{Catalog, Entry, Line};
use spectuner_mpi::executor::Serial;
use spectuner_mpi::forward::ForwardModel;
use spectuner_mpi::identify::findings::{Findings, Status, Verdict};
use spectuner_mpi::inference::least_squares::{Residual, Scatter};
use spectuner_mpi::inference::stream;
use spectuner_mpi::physics::shifted_mhz;
use spectuner_mpi::settings::Selection;
use spectuner_mpi::source::{Component, Layer, Member, Molecule};
use spectuner_mpi::survey::band::Band;
use spectuner_mpi::survey::{Beam, Survey, Window};
use spectuner_mpi::{Results, measure, posterior, stack, store};

fn normal(random: &mut Pcg64) -> f64 {
    random.sample(StandardNormal)
}

fn log_uniform(random: &mut Pcg64, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.random())
}

/// An entry's spectrum with its strongest channel at so many times the noise, and the gas that gives it.
fn at_height(findings: &Findings, entry: &Entry, mut gas: Component, sigmas: f64) -> (Vec<f32>, Component) {
    let forward = ForwardModel::new(findings.band.clone(), std::slice::from_ref(entry), findings.v_lsr_kms);
    for _ in 0..5 {
        let model_k = forward.spectrum([Layer { entry: 0, component: gas }]);
        let highest = model_k.iter().zip(&findings.band.noise_k).map(|(k, noise_k)| k / noise_k).fold(0.0, f32::max);
        gas.column_cm2 *= (sigmas / f64::from(highest)).min(100.0);
    }
    (forward.spectrum([Layer { entry: 0, component: gas }]), gas)
}

fn add(findings: &mut Findings, model_k: &[f32]) {
    findings.band.data_k.iter_mut().zip(model_k).for_each(|(data_k, model_k)| *data_k += model_k);
}

/// Correlated noise with unknown lines, and one of the example catalogue's entries, which is not in it.
fn simulated(entries: &[Entry], random: &mut Pcg64) -> Findings {
    let window = |(first_mhz, step_mhz)| Window {
        name: String::new(),
        first_mhz,
        step_mhz,
        temp_k: vec![0.0; 20_000],
        beam: Beam::Dish { diameter_m: 30.0 },
        noise_k: Some(0.02),
        continuum_k: 0.0,
    };
    let survey = Survey { windows: [(85e3, 0.5), (203e3, 1.0)].map(window).into(), ..Survey::default() };
    let mut band = Band::new(&survey, |_| 1);
    band.noise_k.fill(0.02);
    let white: Vec<f64> = (0..=band.channels()).map(|_| normal(random)).collect();
    band.data_k = white.windows(2).map(|pair| (0.02 * (0.95 * pair[0] + 0.31 * pair[1])) as f32).collect();
    for _ in 0..200 {
        let (at, peak_k) = (random.random_range(0..band.channels() - 13), log_uniform(random, 0.02, 1.0) as f32);
        (0..13).for_each(|step| band.data_k[at + step] += peak_k * (-(step as f32 - 6.0).powi(2) / 5.0).exp());
    }
    Findings {
        fwhm_kms: 5.0,
        bounds: [[1.0, 100.0], [10.0, 500.0], [1e11, 1e21], [1.0, 15.0], [-5.0, 5.0]],
        baseline_k: vec![0.0; band.channels()],
        model_k: vec![0.0; band.channels()],
        band,
        entries: vec![entries[random.random_range(0..entries.len())].clone()],
        verdicts: vec![Verdict::default()],
        ..Findings::default()
    }
}

fn example_entries(names: &str) -> Vec<Entry> {
    let cache = tempfile::tempdir().unwrap();
    let catalog = Catalog::open_with_cache(&[project("inputs/example-catalog.db.gz")], cache.path()).unwrap();
    catalog.entries(&Selection::parse(&[names]), &[[84e3, 96e3], [202e3, 224e3]]).unwrap()
}

#[test]
fn a_stack_reads_the_column_of_a_molecule_in_the_noise_and_nothing_where_there_is_none() {
    let (entries, mut pulls, mut blanks) = (example_entries("CH3C3N;v=0;"), Vec::new(), Vec::new());
    for trial in 0..30 {
        let mut findings = simulated(&entries, &mut stream(trial, "stack"));
        let gas = Component::from_values([20.0, 150.0, 1e14, 5.0, 0.0], false);
        let (model_k, gas) = at_height(&findings, &findings.entries[0], gas, 1.5);
        findings.verdicts[0].upper_limit = Some(Component { column_cm2: 1.5 * gas.column_cm2, ..gas });
        let stacked = |findings: &Findings| {
            let results = Results { findings: findings.clone(), ..Results::default() };
            stack::run(&results, &["CH3C3N".into()], &Default::default()).unwrap().remove(0)
        };
        blanks.push(stacked(&findings).sigmas);
        add(&mut findings, &model_k);
        let found = stacked(&findings);
        pulls.push((found.column_cm2 - gas.column_cm2) / found.column_error_cm2);
        stack::add_candidates(&mut findings);
        assert_eq!(findings.verdicts[0].status == Status::Candidate, found.sigmas >= stack::SIGNIFICANT);
    }
    let moments = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / 30.0;
        [mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 29.0).sqrt()]
    };
    let (pulls, blanks) = (moments(&pulls), moments(&blanks));
    println!("mean and scatter: of the columns' errors {pulls:.2?}, of blank stacks {blanks:.2?}");
    assert!(blanks[0].abs() < 0.5 && (0.7..1.3).contains(&blanks[1]), "{blanks:?}");
    assert!(pulls[0].abs() < 1.0 && (0.7..1.3).contains(&pulls[1]), "{pulls:?}");
}

/// Each guest's lines are moved, so that every trial meets other parts of the real residual.
#[test]
fn stacks_find_faint_molecules_in_iras_16293b() {
    let Some(survey) = shared("observed/iras16293b-alma/survey.toml") else { return };
    let sandbox = Sandbox::new();
    sandbox.ok(&["run", survey.to_str().unwrap(), "--species", "all"]);
    let real = store::read(&sandbox.path("results")).unwrap().findings;
    let guests: Vec<&Verdict> = real.verdicts.iter().filter(|verdict| verdict.upper_limit.is_some()).collect();
    let guests: Vec<&Verdict> =
        guests.into_iter().filter(|verdict| real.entries[verdict.entry].lines.len() > 150).collect();
    // The white noise that would disturb a line as much as the real, correlated residual does.
    let data_k: Vec<f32> = real.band.data_k.iter().zip(&real.baseline_k).map(|(data, base)| data - base).collect();
    let scatter = Scatter { strength: 0.15, shape: 0.1 };
    let correlated_k = Residual::new(&real.band, &data_k, &real.model_k, real.fwhm_kms, scatter).noise_k;
    let (random, mut decoys) = (&mut stream(1, "guests"), Vec::new());
    let mut trials = |noise_k: &[f32]| {
        let valid = || (0..data_k.len()).filter(|&at| data_k[at].is_finite());
        let expected = |model_k: &[f32]| valid().map(|at| (model_k[at] / noise_k[at]).powi(2)).sum::<f32>().sqrt();
        let mut found = Vec::new();
        for _ in 0..40 {
            let guest = guests[random.random_range(0..guests.len())];
            let (mut entry, assumed) = (real.entries[guest.entry].clone(), guest.upper_limit.unwrap());
            // The stack is not told the temperature.
            let gas = Component { t_ex_k: assumed.t_ex_k * log_uniform(random, 0.67, 1.5), ..assumed };
            // Few molecules have lines enough to reach 7 sigma, so a guest gets copies of them at other velocities.
            let (own, mut model_k) = (std::mem::take(&mut entry.lines), vec![0.0; data_k.len()]);
            for _ in 0..30 {
                for _ in 0..(entry.lines.len() / own.len() / 3).max(1) {
                    let kms = random.random_range(10.0..300.0);
                    let moved = |line: &Line| Line { rest_mhz: shifted_mhz(line.rest_mhz, kms), ..line.clone() };
                    entry.lines.extend(own.iter().map(moved));
                }
                entry.lines.sort_by(|a, b| a.rest_mhz.total_cmp(&b.rest_mhz));
                model_k = at_height(&real, &entry, gas, 1.5).0;
                if expected(&model_k) >= 7.0 || entry.lines.len() > 50_000 {
                    break;
                }
            }
            let excess = (expected(&model_k) / 7.0).max(1.0);
            model_k.iter_mut().for_each(|k| *k /= excess);
            let mut findings = Findings { verdicts: vec![guest.clone()], ..real.clone() };
            add(&mut findings, &model_k);
            let name = [entry.name.clone()];
            findings.entries[guest.entry] = entry;
            let results = Results { findings, ..Results::default() };
            let stack = stack::run(&results, &name, &Default::default()).unwrap().remove(0);
            found.push(stack.sigmas);
            decoys.extend(stack.decoy_sigmas);
        }
        found.sort_by(f64::total_cmp);
        found
    };
    let [found, if_white] = [&correlated_k, &real.band.noise_k].map(|noise_k| trials(noise_k));
    let passed = decoys.iter().filter(|&&sigmas| f64::from(sigmas) >= stack::SIGNIFICANT).count();
    println!("expected at 7 sigma of the correlated noise, found at {found:.1?}");
    println!("expected at 7 sigma were the noise white, found at {if_white:.1?}");
    println!("{passed} of {} decoys pass", decoys.len());
    assert!(found[4] >= stack::SIGNIFICANT && passed * 100 < decoys.len());
}

#[test]
fn a_posteriors_intervals_hold_the_truth() {
    let entries = example_entries("CH3CN;v=0;,CH3CCH;v=0;,CH3NC;v=0;,HC5N;v=0;");
    let mut held = [("t_ex_k", 0), ("beam_column_cm2", 0), ("fwhm_kms", 0), ("offset_kms", 0)];
    for trial in 0..100 {
        let random = &mut stream(trial, "posterior");
        let mut findings = simulated(&entries, random);
        let values = [
            log_uniform(random, 3.0, 30.0),
            log_uniform(random, 40.0, 250.0),
            1e14,
            log_uniform(random, 4.0, 6.0),
            normal(random),
        ];
        let (mut scattered, scatter) = (findings.entries[0].clone(), log_uniform(random, 0.08, 0.25));
        scattered
            .lines
            .iter_mut()
            .for_each(|line| line.einstein_a *= (scatter * (normal(random) - 0.5 * scatter)).exp());
        let (model_k, gas) =
            at_height(&findings, &scattered, Component::from_values(values, false), log_uniform(random, 8.0, 60.0));
        add(&mut findings, &model_k);
        let errors = [0.3, 0.15, 0.0, 0.05].map(|e_folds| (e_folds * normal(random)).exp());
        let mut guess = gas.with_values(std::array::from_fn(|at| gas.values()[at] * errors.get(at).unwrap_or(&1.0)));
        guess.column_cm2 *= gas.filling(findings.band.beam_arcsec()) / guess.filling(findings.band.beam_arcsec());
        findings.molecules = vec![Molecule { members: vec![Member { entry: 0, ratio: 1.0 }], components: vec![guess] }];
        findings.verdicts[0].status = Status::Accepted;
        let mut results = Results { findings, ..Results::default() };
        measure::run(&results.settings, &mut results.findings, &[], &mut Serial::default()).unwrap();
        let options = posterior::Options { chains: 1, draws: 200, seed: Some(trial) };
        let sampled = posterior::run(&results, &scattered.name, &options, &mut Serial::default()).unwrap();
        let truths =
            [gas.t_ex_k, gas.beam_column_cm2(results.findings.band.beam_arcsec()), gas.fwhm_kms, gas.offset_kms];
        for ((name, count), truth) in held.iter_mut().zip(truths) {
            let quantity = sampled.quantities.iter().find(|quantity| quantity.name == *name).unwrap();
            *count += usize::from((quantity.low..=quantity.high).contains(&truth));
        }
    }
    println!("of 100 intervals, these hold the truth: {held:?}");
    assert!((240..=304).contains(&held.iter().map(|pair| pair.1).sum::<usize>()), "{held:?}");
    assert!(held.iter().all(|pair| (55..=82).contains(&pair.1)), "{held:?}");
}
