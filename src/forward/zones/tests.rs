use crate::catalog::Entry;
use crate::forward::tests::{
    carbon_monoxide, forward_of, misfit, own_slope_misfit, plain_opacity, slopes_k, stepped, window,
};
use crate::forward::{Behind, ForwardModel, ParameterIndices, Workspace};
use crate::inference::FixedModel;
use crate::physics::{C_KMS, CMB_K, radiation_k, radio_kms, redshift};
use crate::source::profile::tests::profile;
use crate::source::{Component, Continuum, Dust, Envelope, Layer, Parameter, Placement, Profile, Zone};
use proptest::prelude::*;

/// Gas or dust, for the plain ray tracer.
struct Disc<'a> {
    /// Its zone, and its place in that.
    depth: (u16, i32),
    size_arcsec: f64,
    t_k: f64,
    is_dust: bool,
    opacity: Box<dyn Fn(f64) -> f64 + 'a>,
}

/// As docs/models.md describes them, from the back to the front.
fn discs<'a>(entries: &'a [Entry], layers: &[Layer], stretch: f64) -> Vec<Disc<'a>> {
    let mut discs: Vec<Disc> = Vec::new();
    for &Layer { entry, component } in layers {
        let mut slabs = vec![(0, component)];
        if let Some(Envelope { t_power, density_power, infall_kms, radius_ratio: reach }) = component.envelope {
            let radii = [1.0, reach.powf(0.125), reach.powf(0.375), reach.powf(0.625), reach.powf(0.875)];
            let mut columns = radii.map(|radius| radius.powf(-density_power) * radius * reach.ln() / 4.0);
            columns[0] = 1.0;
            let slab = |shell: usize, side: i32| {
                let gas = Component {
                    size_arcsec: component.size_arcsec * radii[shell],
                    t_ex_k: (component.t_ex_k * radii[shell].powf(-t_power)).max(CMB_K),
                    column_cm2: component.column_cm2 * columns[shell] / columns.iter().sum::<f64>() / 2.0,
                    offset_kms: component.offset_kms + f64::from(side) * infall_kms / radii[shell].sqrt(),
                    ..component
                };
                (side * shell as i32, gas)
            };
            slabs = (0..5).flat_map(|shell| [slab(shell, -1), slab(shell, 1)]).collect();
        }
        let number = component.zone_number();
        for (step, gas) in slabs {
            let size_arcsec = if gas.foreground { 1e12 } else { gas.size_arcsec };
            let opacity = Box::new(plain_opacity(&entries[entry], gas, stretch));
            discs.push(Disc { depth: (number, step), size_arcsec, t_k: gas.t_ex_k, is_dust: false, opacity });
        }
        if let Some(Dust { size_arcsec, t_k, opacity, beta, lies }) = component.dust() {
            discs.retain(|disc| !(disc.is_dust && disc.depth.0 == number));
            let opacity = Box::new(move |mhz: f64| opacity * (mhz * stretch / 230e3).powf(beta));
            discs.push(Disc { depth: (number, [-99, 0, 99][lies as usize]), size_arcsec, t_k, is_dust: true, opacity });
        }
    }
    discs.sort_by_key(|disc| disc.depth);
    discs
}

/// Ring by ring and zone by zone, in f64, with many samples in each channel.
fn ray_traced(forward: &ForwardModel, entries: &[Entry], layers: &[Layer]) -> Vec<f64> {
    let (segment, stretch) = (&forward.band.segments[0], 1.0 + redshift(forward.v_lsr_kms));
    let discs = discs(entries, layers, stretch);
    let mut sizes: Vec<f64> = discs.iter().map(|disc| disc.size_arcsec).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.dedup();
    let brightness_k = |mhz: f64, behind_k: f64, with_gas: bool| {
        let state = |disc: &Disc| {
            let tau = if with_gas || disc.is_dust { (disc.opacity)(mhz) } else { 0.0 };
            (disc.depth, disc.size_arcsec, tau, radiation_k(mhz * stretch, disc.t_k) / stretch)
        };
        let states: Vec<_> = discs.iter().map(state).collect();
        let (mut mean_k, mut filled) = (behind_k, 0.0);
        for size in &sizes {
            let mut ray_k = behind_k;
            for zone in states.chunk_by(|a, b| a.0 == b.0) {
                let met = || zone.iter().filter(|disc| disc.1 >= *size);
                let tau: f64 = met().map(|disc| disc.2).sum();
                let source_k = met().map(|disc| disc.2 * disc.3).sum::<f64>() / tau.max(1e-300);
                ray_k += (source_k - ray_k) * -(-tau).exp_m1();
            }
            let filling = size * size / (size * size + segment.beam.arcsec(mhz).powi(2));
            mean_k += (filling - std::mem::replace(&mut filled, filling)) * (ray_k - behind_k);
        }
        mean_k
    };
    let per_width =
        |layer: &Layer| if layer.component.profile.is_gaussian() { 50.0 } else { 300.0 } / layer.component.fwhm_kms;
    let samples = (layers.iter().map(per_width).fold(0.0, f64::max) * segment.step_kms()).ceil().max(8.0);
    let of_channel = |channel: usize| {
        let mhz = segment.freq_mhz(channel as f64);
        let [unlit_k, lit_k] = [0.0, 1.0].map(|behind_k| brightness_k(mhz, behind_k, false));
        let cmb_k = radiation_k(mhz, CMB_K);
        let stated = layers.iter().rev().find_map(|layer| layer.component.continuum);
        let continuum_k = stated.map_or(segment.continuum_k, |stated| stated.brightness_k(mhz));
        let behind_k = ((continuum_k + cmb_k - unlit_k) / (lit_k - unlit_k)).max(cmb_k);
        let at = |sample: usize| segment.freq_mhz(channel as f64 + (sample as f64 + 0.5) / samples - 0.5);
        let lines_k = |sample| brightness_k(at(sample), behind_k, true) - brightness_k(at(sample), behind_k, false);
        (0..samples as usize).map(lines_k).sum::<f64>() / samples
    };
    segment.channels().map(of_channel).collect()
}

fn log_uniform(low: f64, high: f64) -> impl Strategy<Value = f64> {
    (low.ln()..high.ln()).prop_map(f64::exp)
}

prop_compose! {
    /// CO 2-1 and a made-up species with three lines around it, at rest or at z = 2.
    fn scene()(step_kms in log_uniform(0.3, 4.0), redshift in prop_oneof![Just(0.0), Just(2.0)], continuum_k in 0.0..30.0) -> (ForwardModel, Vec<Entry>) {
        let mut other = carbon_monoxide();
        other.lines.truncate(3);
        other.lines.iter_mut().zip([-7.0, 1.0, 4.0]).for_each(|(line, mhz)| line.rest_mhz = 230_538.0 + mhz);
        let (entries, centre_mhz) = (vec![carbon_monoxide(), other], 230_538.0 / (1.0 + redshift));
        let step_mhz = centre_mhz * step_kms / C_KMS;
        let windows = vec![window(centre_mhz - 24.0 * step_mhz, step_mhz, 48, 30.0 * (1.0 + redshift), continuum_k)];
        (forward_of(windows, 1e-5, &entries, radio_kms(redshift)), entries)
    }
}

prop_compose! {
    fn dust()(size_arcsec in log_uniform(3.0, 30.0), t_k in 10.0..200.0, opacity in log_uniform(0.01, 2.0), beta in 0.0..2.0, lies in 0..3usize) -> Dust {
        Dust { size_arcsec, t_k, opacity, beta, lies: Placement::ALL[lies] }
    }
}

prop_compose! {
    fn envelope()(t_power in 0.0..0.8, density_power in 0.5..2.5, infall_kms in -3.0..3.0, reach in 2.0..30.0) -> Envelope {
        Envelope { t_power, density_power, infall_kms, radius_ratio: reach }
    }
}

prop_compose! {
    fn layer()(
        values in (log_uniform(2.0, 50.0), log_uniform(8.0, 300.0), log_uniform(1e15, 1e19), 2.0..9.0, -4.0..4.0),
        (entry, number, foreground) in (0..2usize, 1..4u16, prop::bool::weighted(0.15)),
        profile in prop_oneof![3 => Just(Profile::Gaussian), 1 => profile()],
        dust in prop::option::weighted(0.3, dust()),
        envelope in prop::option::weighted(0.25, envelope()),
        continuum in prop::option::weighted(0.2, (1.0..30.0, -1.0..2.0)),
    ) -> Layer {
        let (gas, zone) = (Component::from_values(values.into(), foreground), Some(Zone { number, dust }));
        let continuum = continuum.map(|(level_k, index)| Continuum { level_k, index, at_mhz: 150e3 });
        Layer { entry, component: Component { profile, zone, envelope, continuum, ..gas } }
    }
}

fn layers() -> impl Strategy<Value = Vec<Layer>> {
    prop::collection::vec(layer(), 1..5)
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn zones_dust_and_envelopes_agree_with_a_plain_ray_tracer((forward, entries) in scene(), layers in layers()) {
        let misfit = misfit(&forward.spectrum(layers.clone()), &ray_traced(&forward, &entries, &layers));
        prop_assert!(misfit < 0.01, "{misfit}");
    }

    #[test]
    fn no_spectrum_is_brighter_than_its_hottest_zone((forward, _) in scene(), mut layers in prop::collection::vec(layer(), 1..12)) {
        let mut band = forward.band.clone();
        band.segments[0].continuum_k = 0.0;
        let (mhz, stretch) = (band.segments[0].first_mhz, 1.0 + redshift(forward.v_lsr_kms));
        for Layer { component, .. } in &mut layers {
            (component.size_arcsec, component.continuum) = (100.0 * component.size_arcsec, None);
        }
        let t_k = |layer: &Layer| layer.component.t_ex_k.max(layer.component.dust().map_or(0.0, |dust| dust.t_k));
        let most_k = radiation_k(mhz * stretch, layers.iter().map(t_k).fold(0.0, f64::max)) / stretch - radiation_k(mhz, CMB_K);
        prop_assert!(forward.with_band(band).spectrum(layers).iter().all(|&k| f64::from(k) <= 1.0001 * most_k));
    }

    #[test]
    fn layers_on_a_fixed_model_give_the_spectrum_of_all((forward, _) in scene(), held in layers(), gone in layer(), own in layers()) {
        let mut fixed = FixedModel::new(forward.band.data_k.clone(), forward.band.noise_k.clone());
        let gone = Layer { component: Component { zone: Some(Zone::new(2)), continuum: None, ..gone.component }, ..gone };
        fixed.exchange(&forward, &[], &[&held[..], &[gone]].concat());
        let fixed = fixed.without(&forward, &[gone]);
        let sum_k: Vec<f32> = Workspace::with(&forward, |workspace| {
            workspace.evaluate(&forward, fixed.behind(), &own);
            workspace.values_k().iter().zip(fixed.model_k()).map(|(own_k, held_k)| own_k + held_k).collect()
        });
        let all_k = forward.spectrum([held, own].concat());
        prop_assert!(sum_k.iter().zip(all_k).all(|(sum_k, all_k)| (sum_k - all_k).abs() < 1e-3));
    }

    #[test]
    fn every_slope_agrees_with_differences((forward, entries) in scene(), held in prop::collection::vec(layer(), 0..3), own in layer(), pick: prop::sample::Index) {
        let (parameter, _) = *pick.get(&own.component.numbers().collect::<Vec<_>>());
        let mut fixed = FixedModel::new(forward.band.data_k.clone(), forward.band.noise_k.clone());
        fixed.exchange(&forward, &[], &held);
        let own_misfit = own_slope_misfit(&forward, fixed.behind(), own, parameter);
        prop_assert!(own_misfit < 0.01, "{parameter:?}: {own_misfit}");
        // The plain way takes the heights of other profiles in f32, which is too coarse for its differences.
        if !held.iter().chain([&own]).all(|layer| layer.component.profile.is_gaussian()) {
            return Ok(());
        }
        let [below_k, here_k, above_k] = [-2e-4, 0.0, 2e-4]
            .map(|step| ray_traced(&forward, &entries, &[&held[..], &[stepped(own, parameter, step)]].concat()));
        let differences_k: Vec<f64> = above_k.iter().zip(&below_k).map(|(a, b)| (a - b) / 4e-4).collect();
        let mut indices = ParameterIndices::default();
        indices[parameter] = Some(0);
        let most = |values_k: &[f64]| values_k.iter().fold(0f64, |most, k| most.max(k.abs()));
        prop_assume!(most(&differences_k) > 0.01 * most(&here_k));
        let misfit = misfit(&slopes_k(&forward, fixed.behind(), &[own], &[indices]), &differences_k);
        prop_assert!(misfit < 0.01, "{parameter:?}: {misfit}");
    }
}

#[test]
fn one_layer_is_the_same_in_a_zone_and_in_none() {
    let entries = [carbon_monoxide()];
    let forward = forward_of(vec![window(115_250.0, 0.3, 160, 30.0, 4.0)], 1e-4, &entries, 0.0);
    let gas = Component {
        profile: Profile::shell(1.0).unwrap(),
        ..Component::from_values([20.0, 60.0, 3e17, 20.0, 1.0], false)
    };
    let mut indices = ParameterIndices::default();
    indices[Parameter::Horn] = Some(0);
    let [plain, zoned] = [None, Some(Zone::new(1))].map(|zone| {
        let layers = [Layer { entry: 0, component: Component { zone, ..gas } }];
        [forward.spectrum(layers), slopes_k(&forward, Behind::NOTHING, &layers, &[indices])]
    });
    for (plain_k, zoned_k) in plain.iter().zip(zoned) {
        assert!(misfit(plain_k, &zoned_k.into_iter().map(f64::from).collect::<Vec<_>>()) < 0.01);
    }
}

#[test]
fn a_thick_line_at_redshift_two_is_a_third_as_bright() {
    let forward = forward_of(vec![window(76_840.0, 0.2, 64, 1e4, 0.0)], 1e-4, &[carbon_monoxide()], radio_kms(2.0));
    for zone in [None, Some(Zone::new(1))] {
        let component = Component { zone, ..Component::from_values([1e3, 60.0, 1e20, 10.0, 0.0], false) };
        // J(60 K) at 230.538 GHz is 54.638 K, and the cosmic background at 76.846 GHz is 1.285 K.
        assert!((forward.spectrum([Layer { entry: 0, component }])[30] - (54.638 / 3.0 - 1.285)).abs() < 0.01);
    }
}
