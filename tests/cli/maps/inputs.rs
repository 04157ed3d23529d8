//! What the user says, and what is made of it: bounds, models, other grids, and the maps that are derived.

use super::{MAP, catalog, simulated, unwritten, values};
use crate::common::{Ran, Sandbox, assert_mentions};
use crate::rotor::rotor_text;
use crate::sky::{BEAM_ARCSEC, Sky, V_LSR_KMS};
use spectuner_mpi::catalog::rates::RateFiles;
use spectuner_mpi::forward::ForwardModel;
use spectuner_mpi::source::{Component, Dust, NonLte, Placement, Profile, Zone};
use spectuner_mpi::survey::fits::Image;

#[test]
fn bounds_hold_for_a_molecule_that_the_reference_pixel_lacks() {
    let sandbox = Sandbox::with_example();
    let mut sky = Sky::new(&catalog(&sandbox), &[("CH3CN", 5e14), ("C-13-O", 5e16)], (220_300.0, 1000), 6, 0.0);
    sky.change = |[x, _], all| {
        for (molecule, is_here) in all.iter_mut().zip([x < 3, x >= 3]) {
            let gas = &mut molecule.components[0];
            *gas = gas.with_values([100.0, 25.0, if is_here { gas.column_cm2 } else { 1e8 }, 4.0, 0.0]);
        }
    };
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    sandbox.write(
        "cube.toml",
        "[[spectrum]]\nfile = 'cube.fits'\n[bounds]\nsize_arcsec = [100, 100]\nt_ex_k = [25, 25]\n",
    );
    sandbox.ok(&[&["map", "cube.toml", "--pixel", "1,1"], &MAP[2..5], &["CH3CN,13CO"]].concat());
    for (formula, at, column_cm2) in [("CH3CN", 13, 5e14), ("C-13-O", 16, 5e16)] {
        let value = |name: &str| values(&sandbox, &format!("results/maps/{formula}/{name}.fits"))[at];
        assert_eq!([value("size_arcsec"), value("t_ex_k"), value("t_ex_error_k")], [100.0, 25.0, 0.0], "{formula}");
        assert!((value("column_cm2") / column_cm2 - 1.0).abs() < 0.1, "{formula}: {}", value("column_cm2"));
    }
}

#[test]
fn a_run_on_a_pixel_agrees_with_the_map_there() {
    let (sandbox, _) = simulated(10, |_, _| ());
    sandbox.ok(&MAP);
    let from = ["--from", "results/reference/model.toml", "--out"];
    sandbox.ok(&[&MAP[..4], &from, &["again"]].concat());
    for [x, y] in [[5, 5], [3, 5], [6, 7]] {
        let (out, pixel) = (format!("run{x}"), format!("{x},{y}"));
        sandbox.ok(&[&["run", "--pixel", &pixel], &MAP[1..], &from, &[&out]].concat());
        let totals = sandbox.rows(&format!("{out}/totals.csv"));
        assert_eq!(totals.len(), 2);
        for total in totals {
            let formula = total["species"].split(';').next().unwrap();
            let [own, low, high] =
                ["", "_low", "_high"].map(|end| total[&format!("beam_column{end}_cm2")].parse::<f32>().unwrap());
            let [mapped, error] = ["", "_error"].map(|infix| {
                values(&sandbox, &format!("again/maps/{formula}/total_beam_column{infix}_cm2.fits"))[10 * y + x]
            });
            assert!(
                low - error < mapped && mapped < high + error,
                "{formula} at {pixel}: {own:e}, {mapped:e} ± {error:e}"
            );
        }
    }
}

#[test]
fn a_models_profile_and_zones_are_fitted_in_each_pixel() {
    let (sandbox, mut sky) = unwritten(5, 0.0);
    sky.change = |[x, _], all| {
        let gas = all[0].components[0];
        all[0].components[0] =
            Component { profile: Profile::shell(0.3 * x as f64).unwrap(), fwhm_kms: 12.0, column_cm2: 1e16, ..gas };
    };
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    sandbox.write("model.toml", MODEL);
    sandbox.ok(&[&MAP[..4], &["--from", "model.toml"]].concat());
    let [horn, error, chi2] = ["CH3CN/horn", "CH3CN/horn_error", "reduced_chi2"]
        .map(|name| values(&sandbox, &format!("results/maps/{name}.fits")));
    for at in 0..25 {
        assert!((horn[at] - 0.3 * (at % 5) as f32).abs() < 4.0 * error[at] && error[at] < 0.2, "{horn:?} {error:?}");
    }
    assert!(chi2.iter().all(|&chi2| chi2 < 1.4), "{chi2:?}");
}

#[test]
fn molecules_that_share_a_dusty_zone_keep_columns_of_their_own() {
    let (sandbox, mut sky) = unwritten(5, 0.0);
    sky.change = |[x, y], all| {
        let dust = Dust { size_arcsec: 1.0, t_k: 150.0, opacity: 0.7, beta: 1.5, lies: Placement::Mixed };
        let columns_cm2 = [2e14 * 3f64.powi(x as i32), 1e17 / 2f64.powi(x as i32)];
        for (molecule, column_cm2) in all.iter_mut().zip(columns_cm2) {
            let gas = molecule.components[0].with_values([1.0, 150.0, column_cm2, 5.0, 6.0 * y as f64 - 12.0]);
            molecule.components[0] = Component { zone: Some(Zone { number: 1, dust: Some(dust) }), ..gas };
        }
    };
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    sandbox.write(
        "model.toml",
        r#"
        v_lsr_kms = 5
        [[zone]]
        number = 1
        size_arcsec = "fixed 1"
        t_ex_k = 130
        fwhm_kms = 4
        offset_kms = 0
        dust_opacity = "fixed 0.7"
        [[molecule]]
        species = "CH3CN"
        components = [{ zone = 1, column_cm2 = 1e15 }]
        [[molecule]]
        species = "CH3CCH"
        components = [{ zone = 1, column_cm2 = 1e17 }]
        "#,
    );
    sandbox.ok(&[&MAP[..4], &["--from", "model.toml"]].concat());
    for (nth, formula) in ["CH3CN", "CH3CCH"].into_iter().enumerate() {
        let [columns, errors, velocities] = ["column_cm2", "column_error_cm2", "v_lsr_kms"]
            .map(|name| values(&sandbox, &format!("results/maps/{formula}/{name}.fits")));
        for at in 0..25 {
            let truth = sky.truth(at % 5, at / 5)[nth].components[0];
            let is_near = (f64::from(columns[at]) - truth.column_cm2).abs() < 4.0 * f64::from(errors[at]);
            assert!(is_near && errors[at] < 0.3 * columns[at], "{formula} at {at}: {columns:?} {errors:?}");
            assert!((f64::from(velocities[at]) - V_LSR_KMS - truth.offset_kms).abs() < 0.3, "{velocities:?}");
        }
    }
}

#[test]
fn a_density_is_mapped_for_gas_out_of_lte() {
    let sandbox = Sandbox::with_example();
    sandbox.write("hc3n.dat", rotor_text("HC3N", 4549.0, 3.73, 25));
    let mut sky = Sky::new(&catalog(&sandbox), &[("HCCCN", 3e14)], (145_450.0, 400), 4, 0.0);
    let rates = RateFiles::open(&[sandbox.path("hc3n.dat")]).unwrap();
    sky.entries.iter_mut().for_each(|entry| rates.attach(entry).unwrap());
    sky.forward = ForwardModel::new(sky.forward.band.clone(), &sky.entries, V_LSR_KMS);
    sky.change = |[x, y], all| {
        let gas = all[0].components[0].with_values([100.0, 40.0, 3e14, 4.0, 5.0 * y as f64]);
        all[0].components[0] = Component { non_lte: Some(NonLte::new(9e4 * 1.3f64.powi(x as i32))), ..gas };
        all[0].members.truncate(1);
    };
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    let gas = "size_arcsec = 'fixed 100', t_kin_k = 'fixed 40', column_cm2 = 'fixed 3e14', fwhm_kms = 3, offset_kms = 0, \
               n_h2_cm3 = 3e5";
    sandbox.write("model.toml", format!("v_lsr_kms = 5\n[[molecule]]\nspecies = 'HC3N'\ncomponents = [{{ {gas} }}]"));
    Ran::of(&mut sandbox.mpirun(2, &[&MAP[..4], &["--from", "model.toml", "--rates", "hc3n.dat"]].concat()))
        .succeeded();
    let [densities, errors, temperatures] = ["n_h2_cm3", "n_h2_error_cm3", "t_kin_k"]
        .map(|name| values(&sandbox, &format!("results/maps/HCCCN/{name}.fits")));
    for at in 0..16 {
        let off = (densities[at] - 9e4 * 1.3f32.powi(at as i32 % 4)).abs();
        assert!(off < 4.0 * errors[at] && errors[at] < 0.3 * densities[at], "{densities:?} {errors:?}");
    }
    assert_eq!(temperatures, [40.0; 16]);
}

#[test]
fn limits_assume_the_gas_that_the_user_states() {
    let (sandbox, _) = simulated(6, |_, _| ());
    let limit = |flags: &[&str]| {
        sandbox.ok(&[&MAP[..], flags, &["--force"]].concat());
        ["column", "beam_column"].map(|stem| values(&sandbox, &format!("results/maps/CH3CN/{stem}_limit_cm2.fits"))[0])
    };
    let ([column, in_beam], [_, wide]) = (limit(&["--limit-size-arcsec=0.5"]), limit(&["--limit-fwhm-kms=20"]));
    assert!((column / in_beam - 2.0).abs() < 1e-3 && wide > 1.3 * in_beam, "{column:e}, {in_beam:e}, {wide:e}");
}

const MODEL: &str = r#"
v_lsr_kms = 5
[[molecule]]
species = "CH3CN"
components = [{ size_arcsec = 0.8, t_ex_k = 150, column_cm2 = 5e15, fwhm_kms = 11, offset_kms = 0, profile = "shell", horn = 0.5 }]
[[molecule]]
species = "CH3CCH"
components = [{ size_arcsec = 0.8, t_ex_k = 150, column_cm2 = 1e17, fwhm_kms = 5, offset_kms = 0, zone = 1 }]
"#;

#[test]
fn a_cube_on_another_grid_is_brought_to_the_first() {
    let (sandbox, mut sky) = unwritten(8, 3.2);
    // CH3CN has lines in the second cube too.
    sky.change = |_, all| all[0].components[0].column_cm2 = 1.0;
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    // The second has pixels half as large, and is turned by a right angle, about the same point.
    let mut fine = Sky::new(&catalog(&sandbox), &[("C-13-O", 3e17)], (220_300.0, 400), 12, 0.0);
    fine.change = |[x, y], all| {
        let gas = &mut all[0].components[0];
        *gas = gas.with_values([1.0, 100.0, 3e17, 5.0, 0.2 * x as f64 - 0.3 * y as f64]);
    };
    let cards = ["CDELT1  = -1.5e-5", "CDELT2  = 1.5e-5", "CROTA2  = 90.0", "CRPIX1  = 6.5", "CRPIX2  = 5.5"];
    fine.write(&sandbox.path("fine.fits"), &cards, |_, _| ());
    let ran =
        sandbox.ok(&[&["map", "cube.fits", "fine.fits"], &MAP[2..5], &["CH3CCH,13CO", "--v-lsr-kms", "5"]].concat());
    assert_mentions(&ran.stderr, &["fine.fits", "interpolated"]);
    let [velocities, flags] =
        ["v_lsr_kms", "flags"].map(|name| values(&sandbox, &format!("results/maps/C-13-O/{name}.fits")));
    for at in 0..64 {
        // With CROTA2 = 90°, the fine cube's y runs to the west and its x to the south.
        let [x, y] = [5.5 - 2.0 * ((at / 8) as f64 - 3.0), 4.5 + 2.0 * ((at % 8) as f64 - 2.0)];
        if (0.0..11.0).contains(&x) && (0.0..11.0).contains(&y) {
            assert!((f64::from(velocities[at]) - V_LSR_KMS - 0.2 * x + 0.3 * y).abs() < 0.1, "{at}: {velocities:?}");
        } else if !(-1.0..12.0).contains(&x) || !(-1.0..12.0).contains(&y) {
            assert!(velocities[at].is_nan() && flags[at] as u16 & 3 > 0, "{at}: {velocities:?}");
        }
    }
    let model = Image::open(&sandbox.path("results/fine.model.fits")).unwrap().unwrap();
    assert_eq!((model.size(), model.channels()), ([8, 8], 400));
    assert_eq!(["CDELT1", "CROTA2", "CRVAL3"].map(|key| model.header.number(key)), [Some(-3e-5), None, Some(220.3e9)]);
}

#[test]
fn abundances_and_intensities_are_mapped_with_blends_taken_out() {
    let (sandbox, mut sky) = unwritten(6, 0.3);
    // This puts a line of CH3CCH on the strongest ones of CH3CN.
    sky.change = |_, all| all[1].components[0].offset_kms += 52.0;
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    let model = MODEL.replace("fwhm_kms = 11", "fwhm_kms = 5").replace(", profile = \"shell\", horn = 0.5", "");
    sandbox.write("model.toml", model.replace("0, zone = 1", "52"));
    sandbox.ok(&[&MAP[..4], &["--from", "model.toml", "--relative-to", "CH3CCH"]].concat());
    let (at, truth) = (2 * 6 + 3, sky.truth(3, 2));
    let value = |name: &str| f64::from(values(&sandbox, &format!("results/maps/CH3CN/{name}.fits"))[at]);
    let [own, other] = [0, 1].map(|nth| truth[nth].components[0].beam_column_cm2(BEAM_ARCSEC));
    assert!(
        (value("abundance") - own / other).abs() < 3.0 * value("abundance_error")
            && value("abundance_error") < 0.2 * own / other
    );

    let header = Image::open(&sandbox.path("results/maps/CH3CN/integrated_k_kms.fits")).unwrap().unwrap().header;
    let centre =
        sky.forward.channel_of(header.number("RESTFRQ").unwrap() / 1e6, truth[0].components[0].offset_kms).unwrap();
    let (step_kms, alone_k) = (sky.forward.band.segments[0].step_kms(), sky.lines_k([3, 2], &truth[..1]));
    let reach = 1.25 * truth[0].components[0].fwhm_kms / step_kms;
    let line = (centre - reach).round() as usize..=(centre + reach).round() as usize;
    let [expected, blended] =
        [alone_k, sky.lines_k([3, 2], &truth)].map(|k| step_kms * f64::from(k[line.clone()].iter().sum::<f32>()));
    let found = value("integrated_k_kms");
    assert!(blended > 1.1 * expected && (found / expected - 1.0).abs() < 0.03, "{found}, {expected}, {blended}");
}
