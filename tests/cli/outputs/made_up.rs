//! Results that are put together here, so that every answer is known and some names are hostile.

use crate::common::Sandbox;
use spectuner_mpi::catalog::{Entry, Line, Partition};
use spectuner_mpi::forward::ForwardModel;
use spectuner_mpi::identify::findings::*;
use spectuner_mpi::physics::shifted_mhz;
use spectuner_mpi::source::{Component, Layer, Member, Molecule};
use spectuner_mpi::store::{self, Results};
use spectuner_mpi::survey::band::Band;
use spectuner_mpi::survey::{Beam, Survey, Window};

pub const HOSTILE: &str = r"=1+1 </script><script>window.ran=true</script> \input{nowhere} 50% & $_^#~[水";
pub const V_LSR_KMS: f64 = 60.0;
const NOISE_K: f64 = 0.002;

/// Line n lies at `first_mhz` + 100 n, and starts from 40 n K.
fn entry(name: &str, first_mhz: f64) -> Entry {
    let line = |n: i32| Line {
        rest_mhz: first_mhz + 100.0 * f64::from(n),
        uncertainty_mhz: 0.0,
        einstein_a: 1e-5,
        e_low_k: 40.0 * f64::from(n),
        g_up: 10.0,
        label: format!("{} - {n}", n + 1),
    };
    let partition = Partition { ln_temp_k: vec![1.0, 6.0], ln_q: vec![4.0, 9.0] };
    Entry::new(name.into(), HOSTILE.into(), (0..5).map(line).collect(), partition)
}

/// Three accepted entries with five lines each, of which the data lacks methanol's last; a candidate; an entry that
/// is not detected; H40α at 90 090 MHz; and an unidentified line at 90 190 MHz.
pub fn results(channels: usize) -> Results {
    let window = Window {
        name: format!("{HOSTILE}.dat"),
        first_mhz: 89_950.0,
        step_mhz: 0.4,
        temp_k: vec![0.0; channels],
        beam: Beam::Dish { diameter_m: 30.0 },
        noise_k: Some(NOISE_K),
        continuum_k: 0.0,
    };
    let survey = Survey { windows: vec![window], notes: vec![HOSTILE.into()], ..Survey::default() };
    let mut band = Band::new(&survey, |_| 1);
    band.noise_k.fill(NOISE_K as f32);
    let hostile = format!("{HOSTILE};v=0;");
    let names = ["CH3OH;v=0;", "C-13-H3OH;v=0;", &hostile, "HCCCN;v7=1;", "SiO;v=0;", "Hα"];
    let firsts_mhz = [90_000.0, 90_020.0, 90_040.0, 90_060.0, 90_075.0, 90_090.0];
    let mut entries: Vec<Entry> = names.into_iter().zip(firsts_mhz).map(|(name, mhz)| entry(name, mhz)).collect();
    entries[5].lines[0].label = "H40α".into();

    let gas = |entry: usize| {
        let (t_ex_k, column_cm2) = ([150.0, 90.0, 120.0, 100.0, 100.0][entry], [2e16, 4e15, 9e15, 1e14, 5e13][entry]);
        Component::from_values([20.0, t_ex_k, column_cm2, 6.0, 0.0], false)
    };
    let forward = ForwardModel::new(band.clone(), &entries, V_LSR_KMS);
    let model_k = forward.spectrum((0..3).map(|entry| Layer { entry, component: gas(entry) }));
    let observed_mhz = |rest_mhz| shifted_mhz(rest_mhz, V_LSR_KMS);
    let segment = band.segments[0].clone();
    for at in segment.channels().filter(|&at| (segment.freq_mhz(at as f64) - observed_mhz(90_400.0)).abs() > 8.0) {
        band.data_k[at] = model_k[at] + NOISE_K as f32 * (at as f32 * 2.4).sin();
    }

    let feature = |rest_mhz, carrier: Option<(usize, usize)>| Feature {
        freq_mhz: observed_mhz(rest_mhz),
        peak_k: f64::from(model_k[segment.channel(observed_mhz(rest_mhz)).round() as usize]),
        snr: 20.0,
        carrier: carrier.map(|(entry, line)| Carrier { entry, line, share: 1.0, opacity: 0.1, score: 1.0 }),
        others: Vec::new(),
    };
    let seen = (0..3).flat_map(|entry| (0..5).map(move |line| (entry, line))).filter(|&seen| seen != (0, 4));
    let mut lines: Vec<Feature> =
        seen.chain([(5, 0)]).map(|at| feature(entries[at.0].lines[at.1].rest_mhz, Some(at))).collect();
    lines.push(feature(90_190.0, None));
    lines.sort_by(|a, b| a.freq_mhz.total_cmp(&b.freq_mhz));

    let verdict = |entry: usize| {
        let status = [Status::Accepted, Status::Candidate, Status::Rejected][entry.saturating_sub(2)];
        let component = gas(entry);
        let estimate = Estimate {
            component,
            intervals: component.values().map(|value| Some([0.9 * value - 0.1, 1.2 * value + 0.1])),
            extra_intervals: Default::default(),
            beam_column_cm2: 0.3 * component.column_cm2,
            beam_column_interval: None,
            flags: vec![Flag::SizeDegenerate],
        };
        Verdict {
            entry,
            status,
            reason: HOSTILE.into(),
            components: (status != Status::Rejected).then_some(estimate).into_iter().collect(),
            kin: (entry == 1).then_some(Ratio { parent: 0, value: 0.2, interval: Some([0.18, 0.23]) }),
            upper_limit: (status != Status::Accepted).then_some(component),
            ..Verdict::default()
        }
    };
    let molecule = |entry| Molecule { members: vec![Member { entry, ratio: 1.0 }], components: vec![gas(entry)] };
    let total = |entry: usize| {
        let share = |of: usize| Measured::log_normal(gas(entry).column_cm2 / gas(of).column_cm2, 0.1);
        Total {
            entry,
            beam_column_cm2: Some(Measured::log_normal(0.3 * gas(entry).column_cm2, 0.1)),
            t_ex_k: (entry != 1).then(|| Measured::log_normal(gas(entry).t_ex_k, 0.1)),
            abundance: Some(share(0)),
            relative_to: names[0].into(),
            parent: (entry == 1).then_some(0),
            ratio: (entry == 1).then(|| share(0)),
            isotopes: if entry == 1 { "12C/13C" } else { "" }.into(),
            isotope_ratio: (entry == 1).then(|| share(0).recip()),
            reason: if entry == 1 { "Its lines do not fix a temperature." } else { "" }.into(),
            ..Total::default()
        }
    };
    let findings = Findings {
        v_lsr_kms: V_LSR_KMS,
        fwhm_kms: 6.0,
        bounds: [[1.0, 100.0], [10.0, 400.0], [1e12, 1e20], [1.0, 20.0], [-10.0, 10.0]],
        baseline_k: vec![0.0; band.channels()],
        band,
        model_k,
        entries,
        molecules: (0..3).map(molecule).collect(),
        verdicts: (0..5).map(verdict).collect(),
        totals: (0..3).map(total).collect(),
        lines,
        ..Findings::default()
    };
    Results { survey, catalog_identity: HOSTILE.into(), findings, ..Results::default() }
}

/// A folder that holds these results in `results`.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    store::write(&sandbox.path("results"), &results(1400)).unwrap();
    sandbox
}

/// The same with all that is awkward to show.
///
/// There is a second window, after a gap. Methanol has a second component, whose size is loose and whose temperature is
/// on a bound. Its isotopologue is optically thick, and the third entry's lines are five times too bright. HC₃N's lines
/// are in the data, unidentified, and so is a trough at 90 290 MHz. Glycine takes the place of the third entry's name.
pub fn awkward() -> Results {
    let mut results = results(1400);
    let Results { survey, findings, settings, .. } = &mut results;
    settings.spectra.push(spectuner_mpi::settings::Spectrum::of("/data/Orion KL/spectrum.dat"));
    survey.windows.push(Window { first_mhz: 234_600.0, temp_k: vec![0.0; 600], ..survey.windows[0].clone() });
    findings.band = Band::new(survey, |_| 1);
    findings.band.noise_k.fill(NOISE_K as f32);
    findings.baseline_k = vec![0.0; findings.band.channels()];
    findings.entries[2].name = "H2NCH2COOH;v=0;".into();
    findings.verdicts[3].reason = "It fits, but by chance perhaps.".into();

    let second = Component::from_values([6.0, 400.0, 1e16, 5.0, 1.0], false);
    findings.molecules[0].components.push(second);
    let mut estimate = Estimate { flags: vec![Flag::AtBound(1)], ..Estimate::new(second, &findings.band) };
    (estimate.intervals[0], estimate.intervals[1]) = (Some([2.42, 438.0]), Some([350.0, 400.0]));
    findings.verdicts[0].components.push(estimate);
    findings.molecules[1].components[0] = Component::from_values([2.0, 90.0, 1e19, 6.0, 0.0], false);

    let forward = ForwardModel::new(findings.band.clone(), &findings.entries, V_LSR_KMS);
    let layers = || findings.molecules.iter().flat_map(Molecule::layers);
    findings.model_k = forward.spectrum(layers());
    let stray = |entry, t_ex_k, column_cm2| Layer {
        entry,
        component: Component::from_values([20.0, t_ex_k, column_cm2, 6.0, 0.0], false),
    };
    let truth_k = forward.spectrum(layers().chain([stray(2, 120.0, 4e16), stray(3, 120.0, 5e15)]));
    let observed_mhz = |rest_mhz| shifted_mhz(rest_mhz, V_LSR_KMS);
    for segment in &findings.band.segments {
        for at in segment.channels() {
            let trough_k = 0.5 * (-(segment.freq_mhz(at as f64) - observed_mhz(90_290.0)).powi(2)).exp();
            findings.band.data_k[at] = truth_k[at] - trough_k as f32 + NOISE_K as f32 * (at as f32 * 2.4).sin();
        }
    }
    for (rest_mhz, peak_k) in [(90_060.0, 0.3), (90_290.0, -0.4)] {
        findings.lines.push(Feature {
            freq_mhz: observed_mhz(rest_mhz),
            peak_k,
            snr: 100.0 * peak_k,
            ..Feature::default()
        });
    }
    findings.lines.sort_by(|a, b| a.freq_mhz.total_cmp(&b.freq_mhz));
    results
}
