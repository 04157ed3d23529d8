#[path = "../../tests/cli/rotor.rs"]
mod rotor;

pub use rotor::rotor_text;

use super::*;
use crate::physics::{C_KMS, K_PER_MHZ, K_PER_WAVENUMBER};
use proptest::prelude::*;
use std::f64::consts::PI;

fn parse(text: &str) -> anyhow::Result<Rates> {
    Rates::parse("test.dat".as_ref(), text.into())
}

fn rotor(levels: usize) -> Rates {
    parse(&rotor_text("CS", 24_495.0, 1.96, levels)).unwrap()
}

#[test]
fn a_sphere_lets_out_what_its_rays_do() {
    for tau in [-0.8, -0.02, 1e-5, 0.029, 0.031, 1.0, 30.0] {
        // What leaves along all chords, over what the volume emits.
        let chords = (0..20_000).map(|step| (f64::from(step) + 0.5) / 20_000.0);
        let escaped: f64 = chords.map(|mu| -(-tau * mu).exp_m1() * 2.0 * mu / 20_000.0).sum();
        assert!((Geometry::Sphere.escape(tau)[0] / (1.5 * escaped / tau) - 1.0).abs() < 1e-7, "{tau}");
    }
}

#[test]
fn escape_probabilities_have_no_steps_and_their_slopes_are_right() {
    for geometry in Geometry::ALL {
        let taus = (0..1500).map(|step| 1e-4 * 1.01f64.powi(step));
        let taus: Vec<f64> = taus.clone().filter(|tau| *tau < 3.0).map(|tau| -tau).rev().chain(taus).collect();
        for pair in taus.windows(2) {
            let [low, high] = [pair[0], pair[1]].map(|tau| geometry.escape(tau));
            let slope = (high[0] - low[0]) / (pair[1] - pair[0]);
            assert!(low[1].min(high[1]) * 1.01 < slope && slope < low[1].max(high[1]) * 0.99, "{geometry:?} {pair:?}");
        }
    }
}

#[test]
fn two_thin_levels_have_the_textbook_ratio() {
    let (rates, photon_k) = (rotor(2), 48_990.0 * K_PER_MHZ);
    let (a, down) = (rates.transitions[0].einstein_a, 1e4 * 3e-11 * (1.0 + 15.0 / 300.0));
    let photons = 1.0 / (photon_k / CMB_K).exp_m1();
    let ratio = 3.0 * (down * (-photon_k / 20.0).exp() + a * photons) / (down + a * (1.0 + photons));
    let solved = rates.solve(&Cloud::new(20.0, 1e4, 1e5, 1.0)).unwrap();
    assert!((solved.populations[1] / solved.populations[0] / ratio - 1.0).abs() < 1e-6);
}

#[test]
fn dense_gas_is_in_lte_and_empty_space_at_the_backgrounds_temperature() {
    let rates = rotor(25);
    for (n_h2_cm3, t_ex_k) in [(1e16, 12.0), (0.0, 30.0)] {
        let solved = rates.solve(&Cloud { t_bg_k: 30.0, ..Cloud::new(12.0, n_h2_cm3, 1e15, 1.0) }).unwrap();
        (0..24).for_each(|line| assert!((solved.line(line).t_ex_k / t_ex_k - 1.0).abs() < 1e-5, "{line}"));
    }
}

#[test]
fn levels_that_nothing_joins_keep_their_thermal_shares() {
    let text = "!\nX\n!\n1\n!\n4\n!\n1 0 1\n2 1 3\n3 5 2\n4 6 6\n!\n2\n!\n1 2 1 1e-4 30 0\n2 4 3 1e-4 30 0\n\
                !\n1\n!\n1 H2\n!\n2\n!\n1\n!\n10\n!\n1 2 1 1e-10\n2 4 3 1e-10\n";
    let rates = parse(text).unwrap();
    let solved = rates.solve(&Cloud::new(10.0, 1e4, 1e14, 1.0)).unwrap();
    let ratio = (solved.populations[2] + solved.populations[3]) / (solved.populations[0] + solved.populations[1]);
    assert!((ratio / (2.0 * (-0.5 * K_PER_WAVENUMBER).exp()) - 1.0).abs() < 1e-9);
}

#[test]
fn untidy_files_give_the_same_rates() {
    let text = rotor_text("CS", 24_495.0, 1.96, 4);
    let numbers = |rates: Rates| (rates.levels, rates.transitions, rates.tables);
    for untidy in [
        text.replace('\n', "\r\n"),
        text.replace(' ', "\t"),
        text.replace('!', ""),
        text.replace("!LINES\n", "\n ! The lines\n! follow\n\n") + "Notes: 1 2 3\n",
        text.replace("e-11", "D-11").replace("e-6", "-6"),
        text.replace("e-11 ", "e-11\n   ").replace("5.0 305.0", "5.0,\n305.0"),
        text.replace("1 with H2", "1CS-H2").replace(" 3.0 1", " 3.0 \" 1 \""),
    ] {
        assert_eq!(numbers(parse(&untidy).unwrap()), numbers(parse(&text).unwrap()), "{untidy}");
    }
    for (broken, cause) in [
        (text[..text.len() - 30].into(), "ends before a row of collision rates"),
        (text.replace("!LEVELS\n4", "!LEVELS\n3"), "line 11: expected the number of radiative transitions"),
        (text.replace("!LEVELS\n4", "!LEVELS\n4000"), "from 1 to 2000"),
        (text.replace("\n3 4 3 ", "\n3 5 3 "), "no level 5"),
        (text.replace("\n3 4 3 ", "\n3 3 4 "), "lead down"),
        (text.replace("1 with H2", "9 with H2"), "from 1 to 7"),
        (text.replace("5.0 305.0", "305.0 5.0"), "must rise"),
        (text.replace("6.0000e-11", "nan"), "no number"),
        ("<html>\n<body>\nNot found\n</body>\n".into(), "expected the molecular weight"),
    ] {
        let message = format!("{:#}", parse(&broken).unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
}

/// The largest share by which the flows into a level and out of it differ, from the equations as van der Tak et al. write them.
fn imbalance(rates: &Rates, cloud: &Cloud, x: &[f64]) -> f64 {
    let (mut gains, mut losses) = (vec![0.0; x.len()], vec![0.0; x.len()]);
    let mut flow = |from: usize, to: usize, per_s: f64| {
        losses[from] += per_s * x[from];
        gains[to] += per_s * x[from];
    };
    let weights = |upper: usize, lower: usize| (2 * upper + 1) as f64 / (2 * lower + 1) as f64;
    for (upper, lower) in (1..x.len()).flat_map(|upper| (0..upper).map(move |lower| (upper, lower))) {
        let rate = if upper - lower == 2 { 6e-11 } else { 3e-11 / (upper - lower) as f64 };
        let down = cloud.n_h2_cm3 * rate * (1.0 + (cloud.t_kin_k.clamp(5.0, 305.0) - 5.0) / 300.0);
        let gap_k = rates.levels[upper].energy_k - rates.levels[lower].energy_k;
        flow(upper, lower, down);
        flow(lower, upper, down * weights(upper, lower) * (-gap_k / cloud.t_kin_k).exp());
    }
    for &Transition { upper, lower, einstein_a, rest_mhz, .. } in &rates.transitions {
        let per_cm2 = (C_KMS / (10.0 * rest_mhz)).powi(3) * einstein_a / (8.0 * PI * 1.064_467 * cloud.fwhm_kms * 1e5);
        let [beta, _] =
            cloud.geometry.escape(per_cm2 * cloud.column_cm2 * (x[lower] * weights(upper, lower) - x[upper]));
        let photons = 1.0 / (K_PER_MHZ * rest_mhz / cloud.t_bg_k).exp_m1();
        flow(upper, lower, einstein_a * beta * (1.0 + photons));
        flow(lower, upper, einstein_a * beta * photons * weights(upper, lower));
    }
    (0..x.len()).filter(|&at| x[at] > 1e-60).map(|at| (gains[at] / losses[at] - 1.0).abs()).fold(0.0, f64::max)
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn every_cloud_is_solved_and_its_levels_balance(
        logs in [0.5..3.0f64, 0.0..10.0, 10.0..19.0, 0.0..2.0], geometry in 0..3usize,
    ) {
        let [t_kin_k, n_h2_cm3, column_cm2, t_bg_k] = logs.map(|log| 10f64.powf(log));
        let cloud = Cloud { geometry: Geometry::ALL[geometry], t_bg_k, ..Cloud::new(t_kin_k, n_h2_cm3, column_cm2, 1.0) };
        let rates = rotor(21);
        let populations = rates.solve(&cloud).unwrap().populations;
        prop_assert!((populations.iter().sum::<f64>() - 1.0).abs() < 1e-9 && populations.iter().all(|x| *x >= 0.0));
        // The file's rates have five digits.
        prop_assert!(imbalance(&rates, &cloud, &populations) < 2e-4);
    }
}
