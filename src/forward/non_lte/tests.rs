use crate::catalog::Entry;
use crate::collisions::tests::rotor_text;
use crate::collisions::{Cloud, Geometry, Rates};
use crate::forward::tests::{carbon_monoxide, forward_of, misfit, slopes_k, window};
use crate::forward::{Behind, ForwardModel, ParameterIndices, line_opacity};
use crate::physics::{CMB_K, radio_kms};
use crate::source::{Component, Layer, NonLte};
use std::sync::Arc;

/// CO with made-up rates under some names. Each of its first three lines has a window, with the line on channel 32.
fn scene(names: &[&str], redshift: f64) -> (ForwardModel, Entry) {
    let rates =
        |name: &&str| Arc::new(Rates::parse("x.dat".as_ref(), rotor_text(name, 57_635.6, 0.110_1, 25)).unwrap());
    let entry = Entry { rates: names.iter().map(rates).collect(), ..carbon_monoxide() };
    let centres_mhz = entry.lines[..3].iter().map(|line| line.rest_mhz / (1.0 + redshift));
    let windows = centres_mhz.map(|mhz| window(mhz * (1.0 - 32.0 * 2e-7), 2e-7 * mhz, 64, 30.0, 0.0)).collect();
    (forward_of(windows, 1e-6, std::slice::from_ref(&entry), radio_kms(redshift)), entry)
}

/// It fills the beam.
fn gas(t_kin_k: f64, n_h2_cm3: f64, column_cm2: f64) -> Component {
    Component {
        non_lte: Some(NonLte::new(n_h2_cm3)),
        ..Component::from_values([1e5, t_kin_k, column_cm2, 1.5, 0.0], false)
    }
}

fn spectrum_k(forward: &ForwardModel, component: Component) -> Vec<f32> {
    forward.spectrum([Layer { entry: 0, component }])
}

#[test]
fn dense_gas_gives_the_spectrum_of_lte_however_its_column_is_shared_between_forms() {
    for names in [&["CO"][..], &["o-CO", "p-CO"]] {
        let (forward, dense) = (scene(names, 0.0).0, gas(37.5, 1e14, 3e16));
        let thermal_k: Vec<f64> =
            spectrum_k(&forward, Component { non_lte: None, ..dense }).into_iter().map(f64::from).collect();
        assert!(misfit(&spectrum_k(&forward, dense), &thermal_k) < 3e-3, "{names:?}");
    }
}

#[test]
fn each_line_peaks_at_the_brightness_of_its_equilibrium() {
    let mut has_inversion = false;
    for (t_kin_k, n_h2_cm3, column_cm2, redshift) in
        [(20.0, 300.0, 1e17, 0.0), (150.0, 3e3, 5e16, 0.0), (40.0, 1e3, 1e16, 2.0)]
    {
        // Three quarters of the column are ortho.
        let (forward, entry) = scene(&["o-CO"], redshift);
        let cloud = Cloud { t_bg_k: CMB_K * (1.0 + redshift), ..Cloud::new(t_kin_k, n_h2_cm3, 0.75 * column_cm2, 1.5) };
        let (solved, component) = (entry.rates[0].solve(&cloud).unwrap(), gas(t_kin_k, n_h2_cm3, column_cm2));
        let spectrum_k = spectrum_k(&forward, component);
        for (at, segment) in forward.band.segments.iter().enumerate() {
            let (line, peak_k) = (solved.line(at), f64::from(spectrum_k[segment.start + 32]));
            assert!((peak_k * (1.0 + redshift) / line.t_r_k - 1.0).abs() < 2e-3, "{peak_k} {line:?}");
            assert!(
                redshift > 0.0 || (line_opacity(&entry, &entry.lines[at], &component) / line.tau - 1.0).abs() < 1e-6
            );
            has_inversion |= line.tau < 0.0;
        }
    }
    assert!(has_inversion);
}

#[test]
fn kin_without_rates_take_the_excitation_of_the_brightest_line() {
    let (entry, thin_gas) = (scene(&["CO"], 0.0).1, gas(30.0, 200.0, 1e15));
    let solved = entry.rates[0].solve(&Cloud::new(30.0, 200.0, 1e15, 1.5)).unwrap();
    let likeness = crate::forward::thermal_likeness(&entry, &thin_gas);
    assert!((likeness.t_ex_k / solved.line(0).t_ex_k - 1.0).abs() < 1e-3 && likeness.t_ex_k < 10.0, "{likeness:?}");
}

#[test]
fn slopes_agree_with_differences() {
    let forward = scene(&["p-CO"], 0.0).0;
    for (geometry, t_kin_k) in Geometry::ALL.into_iter().zip([150.0, 12.0, 40.0]) {
        let non_lte = Some(NonLte { n_h2_cm3: 2e3, geometry, form_ratio: Some(2.0) });
        let component = Component { non_lte, size_arcsec: 20.0, ..gas(t_kin_k, 0.0, 1e17) };
        for (parameter, value) in component.numbers().filter(|(parameter, _)| parameter.describe().is_log) {
            let [below_k, above_k] = [-0.01f64, 0.01].map(|step| {
                let mut moved = component;
                moved.set(parameter, value * step.exp());
                spectrum_k(&forward, moved)
            });
            let true_k: Vec<f64> =
                above_k.iter().zip(below_k).map(|(above, below)| f64::from(above - below) / 0.02).collect();
            let mut indices = ParameterIndices::default();
            indices[parameter] = Some(0);
            let found_k = slopes_k(&forward, Behind::NOTHING, &[Layer { entry: 0, component }], &[indices]);
            assert!(misfit(&found_k, &true_k) < 0.01, "{geometry:?} {parameter:?}");
        }
    }
}
