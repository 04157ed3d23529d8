use super::*;
use crate::catalog::{Entry, Line, Partition};
use crate::physics::{C_KMS, CMB_K, FWHM_PER_SIGMA, K_PER_MHZ, radiation_k, redshift, shifted_mhz};
use crate::source::profile::tests::profile;
use crate::source::{Continuum, Parameter, Profile};
use crate::survey::band::{BLOCK, Band};
use crate::survey::{Beam, Survey, Window};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use std::f64::consts::{PI, TAU};

/// At a velocity in units of the width over [`FWHM_PER_SIGMA`], and with the area of a Gaussian that peaks at 1.
fn shape(profile: &Profile, sigmas: f64) -> f64 {
    if profile.is_gaussian() {
        (-0.5 * sigmas * sigmas).exp()
    } else {
        profile.peak() * profile.height(sigmas / FWHM_PER_SIGMA)
    }
}

/// Against the observed frequency, for a source whose 1 + z is `stretch`.
pub(super) fn plain_opacity(entry: &Entry, gas: Component, stretch: f64) -> impl Fn(f64) -> f64 {
    let q = entry.partition.at(gas.t_ex_k.ln()).0.exp();
    move |observed_mhz| {
        // In the frame of the gas.
        let freq_mhz = observed_mhz * stretch / shifted_mhz(1.0, gas.offset_kms);
        let of_line = |line: &Line| {
            let centre_hz = 1e6 * line.rest_mhz;
            let sigma_hz = centre_hz * gas.fwhm_kms / FWHM_PER_SIGMA / C_KMS;
            let distance = (1e6 * freq_mhz - centre_hz) / sigma_hz;
            if distance.abs() > 12.0 {
                return 0.0;
            }
            (C_KMS * 1e5 / (1e6 * freq_mhz)).powi(2) / (8.0 * PI) * gas.column_cm2 * line.einstein_a * line.g_up / q
                * (-line.e_low_k / gas.t_ex_k).exp()
                * (1.0 - (-K_PER_MHZ * line.rest_mhz / gas.t_ex_k).exp())
                * shape(&gas.profile, -distance)
                / (TAU.sqrt() * sigma_hz)
        };
        entry.lines.iter().map(of_line).sum()
    }
}

/// The model as the equations state it, in f64, by brute force.
fn plain_spectrum(forward: &ForwardModel, entries: &[Entry], layers: &[Layer]) -> Vec<f64> {
    let mut spectrum_k = vec![0.0; forward.band.channels()];
    let in_order = [false, true].into_iter().flat_map(|f| layers.iter().filter(move |l| l.component.foreground == f));
    for Layer { entry, component: gas } in in_order {
        let entry = &entries[*entry];
        let stretch = 1.0 + redshift(forward.v_lsr_kms);
        let tau = plain_opacity(entry, *gas, stretch);
        for segment in &forward.band.segments {
            let samples = (if gas.profile.is_gaussian() { 60.0 } else { 400.0 } * segment.step_kms() / gas.fwhm_kms)
                .ceil()
                .max(16.0);
            for channel in segment.channels() {
                let at = |sample: usize| segment.freq_mhz(channel as f64 + (sample as f64 + 0.5) / samples - 0.5);
                let absorbed = (0..samples as usize).map(|sample| -(-tau(at(sample))).exp_m1()).sum::<f64>() / samples;
                let freq_mhz = segment.freq_mhz(channel as f64);
                let behind_k = if gas.foreground { spectrum_k[channel] } else { 0.0 };
                let contrast_k = radiation_k(freq_mhz * stretch, gas.t_ex_k) / stretch
                    - radiation_k(freq_mhz, CMB_K)
                    - gas.continuum.map_or(segment.continuum_k, |stated| stated.brightness_k(freq_mhz));
                spectrum_k[channel] += gas.filling(segment.beam.arcsec(freq_mhz)) * (contrast_k - behind_k) * absorbed;
            }
        }
    }
    spectrum_k
}

pub fn window(first_mhz: f64, step_mhz: f64, channels: usize, diameter_m: f64, continuum_k: f64) -> Window {
    let (name, temp_k, beam) = (String::new(), vec![0.0; channels], Beam::Dish { diameter_m });
    Window { name, first_mhz, step_mhz, temp_k, beam, noise_k: None, continuum_k }
}

pub fn forward_of(windows: Vec<Window>, noise_k: f32, entries: &[Entry], v_lsr_kms: f64) -> ForwardModel {
    let mut band = Band::new(&Survey { windows, ..Survey::default() }, |_| 1);
    band.noise_k.fill(noise_k);
    ForwardModel::new(band, entries, v_lsr_kms)
}

pub(super) fn entry_of(mut lines: Vec<Line>, q: impl Fn(f64) -> f64) -> Entry {
    lines.sort_by(|a, b| a.rest_mhz.total_cmp(&b.rest_mhz));
    let partition = Partition::new([2.725, 9.375, 37.5, 75.0, 150.0, 300.0].into_iter().map(|t| (t, q(t)))).unwrap();
    Entry::new("X;v=0;".into(), String::new(), lines, partition)
}

/// CO from its rotational constants and its dipole moment, which rotation lessens.
pub fn carbon_monoxide() -> Entry {
    let energy_mhz = |j: f64| 57_635.968 * j * (j + 1.0) - 0.183_505 * (j * (j + 1.0)).powi(2);
    let line = |j: f64| {
        let rest_mhz = energy_mhz(j) - energy_mhz(j - 1.0);
        let einstein_a =
            1.163_95e-20 * rest_mhz.powi(3) * (0.110_11 * (1.0 - 1.023e-4 * j * j)).powi(2) * j / (2.0 * j + 1.0);
        Line {
            rest_mhz,
            uncertainty_mhz: 0.0,
            einstein_a,
            e_low_k: K_PER_MHZ * energy_mhz(j - 1.0),
            g_up: 2.0 * j + 1.0,
            label: String::new(),
        }
    };
    let q = |t: f64| (0..90).map(f64::from).map(|j| (2.0 * j + 1.0) * (-K_PER_MHZ * energy_mhz(j) / t).exp()).sum();
    entry_of((1..=12).map(f64::from).map(line).collect(), q)
}

#[test]
fn the_twelve_sums_of_xclass_for_co() {
    let sums_k = [
        202.33428, 1234.94028, 2896.49106, 4610.68894, 6004.02934, 6880.04831, 7120.55014, 6673.88968, 5620.60886,
        4213.12647, 2799.62885, 1653.44839,
    ];
    let entries = [carbon_monoxide()];
    let component = Component::from_values([4335.0, 79.842254347, 2.1061155735e17, 4.2101396644, -1.1], false);
    let layers = [Layer { entry: 0, component }];
    for (line, expected_k) in entries[0].lines.iter().zip(sums_k) {
        let channels = (line.rest_mhz * 30.0 / 3e5 / 0.1) as usize + 1;
        let windows = vec![window(line.rest_mhz * (1.0 - 16.0 / 3e5), 0.1, channels, 1000.0, 0.0)];
        let forward = forward_of(windows, 1e-3, &entries, 0.0);
        let fast_k: f64 = forward.spectrum(layers)[..channels].iter().map(|&k| f64::from(k)).sum();
        for sum_k in [fast_k, plain_spectrum(&forward, &entries, &layers).iter().sum()] {
            assert!((sum_k / expected_k - 1.0).abs() < 1e-3, "{sum_k} K at {} MHz", line.rest_mhz);
        }
    }
}

#[test]
fn a_long_window_is_drawn_the_same_in_stretches_and_has_no_seams() {
    let (first_mhz, step_mhz, channels) = (2e5, 1.5, 13_000);
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    let line = |_| Line {
        rest_mhz: first_mhz + random.random_range(-20.0..channels as f64 + 20.0) * step_mhz,
        uncertainty_mhz: 0.0,
        einstein_a: 10f64.powf(random.random_range(-7.0..-4.0)),
        e_low_k: random.random_range(0.0..500.0),
        g_up: 11.0,
        label: String::new(),
    };
    let entries = [entry_of((0..6000).map(line).collect(), |t| 0.3 * t.powf(1.5))];
    let forward = forward_of(vec![window(first_mhz, step_mhz, channels, 30.0, 3.0)], 1e-3, &entries, 0.0);
    let layers = [([5.0, 150.0, 1e16, 6.0, 1.0], false), ([1.0, 20.0, 1e12, 4.0, -300.0], true)]
        .map(|(values, foreground)| Layer { entry: 0, component: Component::from_values(values, foreground) });
    assert!(forward.stretches(&layers, false).len() > 1);

    let shared_k = forward.spectrum(layers);
    Workspace::with(&forward, |workspace| {
        workspace.accumulate(*crate::simd::LEVEL, &forward, Behind::NOTHING, &layers);
        assert_eq!(workspace.values_k(), shared_k);
    });
    // The plain way is slow, so it draws only the channels on either side of each seam.
    assert_eq!(forward.strips.len(), 4);
    for seam in forward.strips[1..].iter().map(|strip| strip.start) {
        let short = window(first_mhz + (seam - 16) as f64 * step_mhz, step_mhz, 32, 30.0, 3.0);
        let plain_k = plain_spectrum(&forward_of(vec![short], 1e-3, &entries, 0.0), &entries, &layers);
        let peak_k = plain_k.iter().fold(0f64, |most, k| most.max(k.abs()));
        assert!(peak_k > 0.01);
        for (&fast_k, plain_k) in shared_k[seam - 16..].iter().zip(plain_k) {
            assert!((f64::from(fast_k) - plain_k).abs() < 0.01 * peak_k, "{fast_k} K, not {plain_k}, near {seam}");
        }
    }
}

prop_compose! {
    /// Two short windows, with lines in them, between them and just outside.
    fn scene()(
        step_kms in (-1.3..1.3f64).prop_map(|x| 10f64.powf(x)),
        first_mhz in 3e4..8e5f64,
        v_lsr_kms in -500.0..500.0f64,
        noise_k in (-3.0..0.0f32).prop_map(|x| 10f32.powf(x)),
        continuum_k in 0.0..20.0f64,
        lines in prop::collection::vec((-10.0..110.0f64, -8.0..-3.0f64, 0.0..500.0f64), 1..24),
    ) -> (ForwardModel, Vec<Entry>) {
        let step_mhz = first_mhz * step_kms / C_KMS;
        let line = |(channel, log_a, e_low_k): (f64, f64, f64)| Line {
            rest_mhz: (first_mhz + channel * step_mhz) / shifted_mhz(1.0, v_lsr_kms),
uncertainty_mhz: 0.0,
            einstein_a: 10f64.powf(log_a),
            e_low_k,
            g_up: 11.0,
            label: String::new(),
        };
        let entries = vec![entry_of(lines.into_iter().map(line).collect(), |t| 0.3 * t.powf(1.5))];
        let second_mhz = first_mhz + 60.0 * step_mhz;
        let windows = vec![window(first_mhz, step_mhz, 48, 30.0, continuum_k), window(second_mhz, step_mhz, 37, 12.0, 0.0)];
        (forward_of(windows, noise_k, &entries, v_lsr_kms), entries)
    }
}

/// ln size, ln T, ln N, ln FWHM and the offset, over the bounds of both methods.
fn point() -> impl Strategy<Value = [f64; 5]> {
    [-2.0..6.0, 1.6..6.4, 25.0..48.5, -1.2..4.1, -20.0..20.0]
}

/// The greatest difference, as a share of the greatest true value.
pub(super) fn misfit(fast_k: &[f32], true_k: &[f64]) -> f64 {
    let errors_k = fast_k.iter().zip(true_k).map(|(&fast_k, true_k)| (f64::from(fast_k) - true_k).abs());
    errors_k.fold(0.0, f64::max) / true_k.iter().fold(0f64, |most, k| most.max(k.abs()))
}

/// Against the one variable that `indices` name.
pub(super) fn slopes_k(
    forward: &ForwardModel,
    behind: Behind,
    layers: &[Layer],
    indices: &[ParameterIndices],
) -> Vec<f32> {
    let mut slopes_k = vec![0.0; forward.band.channels()];
    Workspace::with(forward, |workspace| {
        workspace.evaluate_with_slopes(forward, behind, layers, indices, 1);
        for &block in workspace.blocks() {
            workspace.slopes_k(block).for_each(|(_, row)| slopes_k[block * BLOCK..][..BLOCK].copy_from_slice(&row.0));
        }
    });
    slopes_k
}

/// A layer with a parameter, or its logarithm, moved by a step.
pub(super) fn stepped(mut layer: Layer, parameter: Parameter, step: f64) -> Layer {
    let value = layer.component.get(parameter).unwrap();
    layer.component.set(parameter, if parameter.describe().is_log { value * step.exp() } else { value + step });
    layer
}

/// How far a slope is from the differences of the kernel's own spectra, as a share of the greatest difference.
///
/// Those are in f32, so a slope counts as no less than a tenth of the spectrum, or than 0.2 K.
pub(super) fn own_slope_misfit(forward: &ForwardModel, behind: Behind, layer: Layer, parameter: Parameter) -> f32 {
    let mut indices = ParameterIndices::default();
    indices[parameter] = Some(0);
    let slopes_k = slopes_k(forward, behind, &[layer], &[indices]);
    let spectrum_k = |step: f64| {
        Workspace::with(forward, |workspace| {
            workspace.evaluate(forward, behind, &[stepped(layer, parameter, step)]);
            workspace.values_k().to_vec()
        })
    };
    let most = |values: &mut dyn Iterator<Item = f32>| values.fold(0f32, |most, value| most.max(value.abs()));
    let scale_k = most(&mut slopes_k.iter().copied())
        .max(0.1 * most(&mut spectrum_k(0.0).iter().chain(behind.model_k).copied()))
        .max(0.2);
    // Sharp edges need a short step, and rounding a long one.
    let misfit_at = |step: f64| {
        let differences_k =
            spectrum_k(step).into_iter().zip(spectrum_k(-step)).map(|(a, b)| (a - b) / (2.0 * step) as f32);
        most(&mut differences_k.zip(&slopes_k).map(|(difference_k, slope_k)| difference_k - slope_k)) / scale_k
    };
    [3e-4, 2e-3, 1e-2].map(misfit_at).into_iter().fold(f32::MAX, f32::min)
}

fn layer_at(x: [f64; 5], foreground: bool) -> Layer {
    let values = [x[0].exp(), x[1].exp(), x[2].exp(), x[3].exp(), x[4]];
    Layer { entry: 0, component: Component::from_values(values, foreground) }
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn the_fast_path_agrees_with_the_plain_one((forward, entries) in scene(), x in point(), foreground: bool) {
        let layers = [layer_at(x, foreground)];
        let (fast_k, plain_k) = (forward.spectrum(layers), plain_spectrum(&forward, &entries, &layers));
        // A line just outside a window has its peak there.
        let mut wide = forward.band.segments.iter().map(|s| {
            let margin = (4.0 * layers[0].component.fwhm_kms / s.step_kms()).min(200.0) as usize + 1;
            let mut window = window(s.first_mhz - margin as f64 * s.step_mhz, s.step_mhz, s.len + 2 * margin, 1.0, s.continuum_k);
            window.beam = s.beam;
            (margin, forward_of(vec![window], 1e-6, &entries, forward.v_lsr_kms).spectrum(layers))
        });
        for segment in &forward.band.segments {
            let (margin, wide_k) = wide.next().unwrap();
            for channel in segment.channels() {
                let around_k = &wide_k[channel - segment.start..][..=2 * margin];
                let peak_k = around_k.iter().fold(0f32, |most, k| most.max(k.abs()));
                let allowed_k = f64::from((0.01 * peak_k).max(0.05 * forward.band.noise_k[channel]));
                let error_k = (f64::from(fast_k[channel]) - plain_k[channel]).abs();
                prop_assert!(error_k <= allowed_k, "{} times too far in channel {channel}", error_k / allowed_k);
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn every_profile_agrees_with_the_plain_way_and_its_slopes_with_differences(
        profile in profile(), step_mhz in 0.1..3.0, ln_column in 35.0..41.0, offset_kms in -5.0..5.0,
        continuum in prop::option::of((1.0..30.0, -1.0..2.0)), pick: prop::sample::Index,
    ) {
        let entries = [carbon_monoxide()];
        let forward = forward_of(vec![window(115_271.2 - 40.0 * step_mhz, step_mhz, 80, 30.0, 0.0)], 1e-6, &entries, 0.0);
        let continuum = continuum.map(|(level_k, index)| Continuum { level_k, index, at_mhz: 200e3 });
        let gas = layer_at([3.0, 4.8, ln_column, 2.0, offset_kms], false).component;
        let layer = Layer { entry: 0, component: Component { profile, continuum, ..gas } };
        prop_assert!(misfit(&forward.spectrum([layer]), &plain_spectrum(&forward, &entries, &[layer])) < 0.01);
        let (parameter, _) = *pick.get(&layer.component.numbers().collect::<Vec<_>>());
        let misfit = own_slope_misfit(&forward, Behind::NOTHING, layer, parameter);
        prop_assert!(misfit < 0.01, "{parameter:?}: {misfit}");
    }

    #[test]
    fn a_cloud_absorbs_the_emission_behind_it((forward, entries) in scene(), core in point(), cloud in point()) {
        let layers = [layer_at(cloud, true), layer_at(core, false)];
        let mut band = forward.band.clone();
        band.data_k = forward.spectrum([layers[1]]);
        let forward = forward.with_band(band);
        let (fast_k, plain_k) = (forward.spectrum(layers), plain_spectrum(&forward, &entries, &layers));
        for channel in forward.band.segments.iter().flat_map(|segment| segment.channels()) {
            let allowed_k = 0.01 * (cloud[1].exp() + core[1].exp() + 23.0) + 0.1 * f64::from(forward.band.noise_k[0]);
            prop_assert!((f64::from(fast_k[channel]) - plain_k[channel]).abs() < allowed_k);
        }
    }

    #[test]
    fn slopes_agree_with_differences((forward, entries) in scene(), core in point(), cloud in point(), variable in 0..10usize) {
        let mut band = forward.band.clone();
        band.noise_k.fill(1e-9);
        let forward = forward.with_band(band);
        let layers_at = |step: f64| {
            let mut x = [core, cloud];
            x[variable / 5][variable % 5] += step;
            [layer_at(x[0], false), layer_at(x[1], true)]
        };
        let indices = [0, 5].map(|first| std::array::from_fn(|slot| (slot < 5).then_some(first + slot as u16)));
        let mut slopes_k = vec![0.0; forward.band.channels()];
        Workspace::with(&forward, |workspace| {
            workspace.evaluate_with_slopes(&forward, Behind::NOTHING, &layers_at(0.0), &indices, 10);
            for &block in workspace.blocks() {
                for (_, row) in workspace.slopes_k(block).filter(|(index, _)| *index == variable) {
                    slopes_k[block * BLOCK..][..BLOCK].copy_from_slice(&row.0);
                }
            }
        });
        let [below_k, here_k, above_k] = [-1e-4, 0.0, 1e-4].map(|step| plain_spectrum(&forward, &entries, &layers_at(step)));
        let differences_k: Vec<f64> = above_k.iter().zip(&below_k).map(|(a, b)| (a - b) / 2e-4).collect();
        let most = |values: &[f64]| values.iter().fold(0f64, |most, k| most.max(k.abs()));
        let channels = forward.band.segments.iter().flat_map(|segment| segment.channels());
        let errors_k: Vec<f64> = channels.map(|at| f64::from(slopes_k[at]) - differences_k[at]).collect();
        // The other two terms are for slopes that are lost in the rounding of f32, or in wings that are cut off.
        prop_assert!(most(&errors_k) <= 0.01 * most(&differences_k) + 1e-4 * most(&here_k) + 1e-4);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn avx2_gives_the_same_bits_as_the_widest_instructions((forward, _) in scene(), core in point(), cloud in point()) {
        let best = fearless_simd::Level::new();
        if best.as_avx512().is_none() {
            static SAID: std::sync::Once = std::sync::Once::new();
            // The test harness hides what `eprintln!` prints.
            let say = || _ = std::io::Write::write_all(&mut std::io::stderr(), b"skipped: this processor has no AVX-512\n");
            SAID.call_once(say);
            return Ok(());
        }
        let [narrow, wide] = [best.as_avx2().map_or(best, fearless_simd::Level::Avx2), best].map(|level| {
            Workspace::with(&forward, |workspace| {
                workspace.accumulate(level, &forward, Behind::NOTHING, &[layer_at(core, false), layer_at(cloud, true)]);
                workspace.values_k().to_vec()
            })
        });
        prop_assert_eq!(narrow, wide);
    }
}
