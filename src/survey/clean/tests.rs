//! Known defects are put on drawn skies, and must come off again; skies without any must stay as they are.

use super::{blank_spikes, flatten_baselines, ripple, subtract_continuum};
use crate::survey::{Beam, Window};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use std::f32::consts::TAU;

/// Channels of 0.3 km/s.
fn window(temp_k: Vec<f32>) -> Window {
    let beam = Beam::Dish { diameter_m: 30.0 };
    Window { name: "a".into(), first_mhz: 1e5, step_mhz: 0.1, temp_k, beam, noise_k: None, continuum_k: 0.0 }
}

/// Gaussian lines at random places, 3 to 100 high, with this FWHM in channels.
fn lines(channels: usize, count: usize, fwhm: f32, seed: u64) -> Vec<f32> {
    let (mut rng, mut sum) = (Pcg64::seed_from_u64(seed), vec![0.0; channels]);
    for _ in 0..count {
        let (centre, height) = (rng.random_range(0..channels), 3.0 * 33f32.powf(rng.random::<f32>().powi(2)));
        let reach = 3 * fwhm as usize + 1;
        for (at, sum) in sum.iter_mut().enumerate().take(centre + reach).skip(centre.saturating_sub(reach)) {
            *sum += height * (-2.773 * (at.abs_diff(centre) as f32 / fwhm).powi(2)).exp();
        }
    }
    sum
}

/// With noise of 1.
fn noisy(sky: impl IntoIterator<Item = f32>, seed: u64) -> Vec<f32> {
    let mut rng = Pcg64::seed_from_u64(seed + 1000);
    sky.into_iter().map(|temp| temp + rng.sample::<f32, _>(StandardNormal)).collect()
}

fn plus(temp_k: &[f32], defect: impl Fn(usize) -> f32) -> Vec<f32> {
    temp_k.iter().enumerate().map(|(at, temp)| temp + defect(at)).collect()
}

/// What is left, and the notes.
fn mended(temp_k: Vec<f32>) -> (Vec<f32>, String) {
    let mut window = window(temp_k);
    let mut remarks = flatten_baselines(&mut [&mut window]);
    remarks.extend(blank_spikes(&mut [&mut window]));
    (window.temp_k, remarks.into_iter().map(|remark| remark.0).collect())
}

fn mean_error(read: &[f32], real: &[f32]) -> f32 {
    read.iter().zip(real).map(|(a, b)| (a - b).abs()).sum::<f32>() / real.len() as f32
}

#[test]
fn sound_skies_are_left_alone() {
    for seed in 0..8 {
        let flat = vec![0.0; 6000];
        let skies = [
            ("noise", flat.clone()),
            ("a forest", lines(6000, 400, 8.0, seed)),
            ("unresolved lines", lines(6000, 60, 0.3, seed)),
            (
                "unresolved lines and a few wide ones",
                plus(&lines(6000, 80, 0.3, seed), |at| (at % 2000 / 1990) as f32 * 30.0),
            ),
            ("broad lines", lines(6000, 4, 400.0, seed)),
            ("a galaxy with steep sides", plus(&flat, |at| if (2000..3500).contains(&at) { 4.0 } else { 0.0 })),
            ("a comb", plus(&flat, |at| 20.0 * (-((at % 200) as f32 - 100.0).powi(2) / 400.0).exp())),
        ];
        for (name, sky) in skies {
            let temp_k = noisy(sky, seed);
            let (read, notes) = mended(temp_k.clone());
            assert!(read == temp_k && notes.is_empty(), "{name}, seed {seed}: {notes}");
        }
    }
}

#[test]
fn spikes_of_both_signs_are_blanked_among_resolved_lines() {
    let spike = |at: usize| if at % 450 == 7 { [25.0, -40.0][at / 450 % 2] } else { 0.0 };
    let (read, notes) = mended(plus(&noisy(lines(6000, 40, 10.0, 1), 1), spike));
    assert!((0..6000).all(|at| read[at].is_nan() == (spike(at) != 0.0)));
    assert!(notes.contains("100000.70, 100045.70, 100090.70 MHz and 11 more"), "{notes}");
}

#[test]
fn standing_waves_come_off_even_if_they_drift_or_are_two() {
    let sine = |at: usize, period: f32| (TAU * at as f32 / period).sin();
    let waves: [&dyn Fn(usize) -> f32; 4] = [
        &|at| 2.0 * sine(at, 37.0),
        &|at| 50.0 * sine(at, 1300.0),
        &|at| (2.0 + at as f32 / 3000.0) * sine(at, 250.0 + at as f32 / 2000.0),
        &|at| 6.0 * sine(at, 410.0) + 2.5 * sine(at, 95.0),
    ];
    for (seed, wave) in (0..).zip(waves) {
        let real = noisy(lines(8000, 100, 8.0, seed), seed);
        let (read, notes) = mended(plus(&real, wave));
        assert!(
            mean_error(&read, &real) < 0.3 && notes.contains("standing wave"),
            "{seed}: {}",
            mean_error(&read, &real)
        );
    }
}

#[test]
fn steps_are_levelled_and_a_continuum_under_them_stays() {
    for continuum in [0.0, 200.0] {
        let real = plus(&noisy(lines(8000, 60, 8.0, 2), 2), |_| continuum);
        let (read, notes) = mended(plus(&real, |at| [0.0, 6.0, -3.0, 40.0, -8.0][at / 1700]));
        assert!(mean_error(&read, &real) < 0.25, "{}", mean_error(&read, &real));
        assert!(notes.contains("levelled at 100170.00, 100340.00"), "{notes}");
    }
}

#[test]
fn a_continuum_is_found_under_troughs_without_noise_and_on_a_slope() {
    for seed in 0..8 {
        let absorbed = |count, fwhm| lines(2000, count, fwhm, seed).into_iter().map(|tau| 50.0 * (-0.1 * tau).exp());
        let saturated = (0..2000).map(|at| if (600..1200).contains(&at) { 0.0 } else { 50.0 });
        let broad = lines(2000, 4, 120.0, seed).into_iter().map(|depth| -depth).collect::<Vec<_>>();
        for (name, temp_k, real_k, error_k) in [
            ("dense troughs", noisy(absorbed(50, 20.0), seed), 50.0, 1.0),
            ("no noise", plus(&lines(2000, 20, 10.0, seed), |_| 50.0), 50.0, 0.01),
            ("troughs and no noise", absorbed(20, 10.0).collect(), 50.0, 0.01),
            ("a black trough", noisy(saturated, seed), 50.0, 0.2),
            ("bright and sloping", noisy(plus(&broad, |at| 2000.0 - 0.1 * at as f32), seed), 1900.0, 1.0),
        ] {
            let mut window = window(temp_k);
            assert!(subtract_continuum(&mut window, None), "{name}, seed {seed}");
            assert!((window.continuum_k - real_k).abs() < error_k, "{name}, seed {seed}: {}", window.continuum_k);
        }
    }
}

#[test]
fn lines_are_not_taken_for_a_continuum() {
    let flat_top = (0..200).map(|at| if (25..175).contains(&at) { 30.0 } else { 0.0 });
    let filling = (0..200).map(|at| 30.0 * (-(at as f32 - 100.0).powi(2) / 2500.0).exp());
    for temp_k in [noisy(flat_top, 1), filling.collect(), lines(3000, 400, 8.0, 1), noisy(lines(3000, 200, 8.0, 1), 1)]
    {
        assert!(!subtract_continuum(&mut window(temp_k), None));
    }
}

#[test]
fn the_fast_transform_agrees_with_the_sum() {
    let values: Vec<f64> = noisy([0.0; 64], 1).into_iter().map(f64::from).collect();
    for (k, fast) in ripple::fourier(&values).into_iter().enumerate() {
        let turn = |at: usize| -std::f64::consts::TAU * (k * at) as f64 / 64.0;
        let sum = |part: fn(f64) -> f64| values.iter().enumerate().map(|(at, x)| x * part(turn(at))).sum::<f64>();
        assert!((fast.re - sum(f64::cos)).abs() < 1e-9 && (fast.im - sum(f64::sin)).abs() < 1e-9);
    }
}

#[test]
fn a_band_pass_is_trimmed_but_the_troughs_beside_it_are_kept() {
    let trough = |at: usize, centre: f32| -40.0 * (-((at as f32 - centre) / 8.0).powi(2)).exp();
    let fall = |at: usize| -0.02 * (50.0 - at as f32).max(0.0).powi(2);
    let mut temp_k = noisy((0..1000).map(|at| fall(at) + trough(at, 972.0) + trough(at, 990.0)), 1);
    assert!(super::blank_bad_edges(&mut temp_k, true));
    assert!(temp_k[..30].iter().all(|temp| temp.is_nan()) && temp_k[50..997].iter().all(|temp| temp.is_finite()));
}
