//! Cubes with jumps, gradients, two sources, absorption and spikes, scored against their truth.

use super::{MAP, catalog, unwritten, values};
use crate::common::{Sandbox, assert_mentions};
use crate::sky::{BEAM_ARCSEC, NOISE_K, Sky, V_LSR_KMS};
use spectuner_mpi::source::{Component, Molecule};

const SIDE: usize = 18;

#[derive(Debug, Default)]
struct Score {
    /// Molecules in pixels, with a line over 5σ in one channel.
    bright: usize,
    /// Those of them with a limit, or a velocity that is half a line width off.
    wrong: Vec<(usize, [usize; 2])>,
    limits: usize,
    low_limits: usize,
    /// How far each value is from the truth, in its errors: velocities, widths, temperatures and columns.
    sigmas: [Vec<f64>; 4],
}

impl Score {
    fn of(sandbox: &Sandbox, sky: &Sky, formulas: &[&str]) -> Self {
        let mut score = Self::default();
        for (nth, formula) in formulas.iter().enumerate() {
            let map = |folder: &str, name: &str| {
                let file = format!("results/maps/{formula}{folder}/{name}.fits");
                if sandbox.path(&file).exists() { values(sandbox, &file) } else { vec![f32::NAN; SIDE * SIDE] }
            };
            let names = [("v_lsr", "kms"), ("fwhm", "kms"), ("t_ex", "k"), ("beam_column", "cm2")];
            let fits = ["", "_2"].map(|folder| {
                names.map(|(stem, unit)| ["", "_error"].map(|infix| map(folder, &format!("{stem}{infix}_{unit}"))))
            });
            for (at, limit) in map("", "beam_column_limit_cm2").into_iter().enumerate() {
                let pixel = [at % SIDE, at / SIDE];
                let molecule = sky.truth(pixel[0], pixel[1]).swap_remove(nth);
                score.limits += usize::from(limit > 0.0);
                score.low_limits += usize::from(f64::from(limit) < molecule.components[0].beam_column_cm2(BEAM_ARCSEC));
                for gas in &molecule.components {
                    let truth =
                        [V_LSR_KMS + gas.offset_kms, gas.fwhm_kms, gas.t_ex_k, gas.beam_column_cm2(BEAM_ARCSEC)];
                    let fit = fits.iter().find(|fit| (f64::from(fit[0][0][at]) - truth[0]).abs() < 0.5 * gas.fwhm_kms);
                    let alone = Molecule { components: vec![*gas], ..molecule.clone() };
                    if sky.lines_k(pixel, &[alone]).iter().any(|k| k.abs() > 5.0 * NOISE_K) {
                        score.bright += 1;
                        score.wrong.extend(fit.is_none().then_some((nth, pixel)));
                    }
                    for (([value, error], truth), sigmas) in fit.into_iter().flatten().zip(truth).zip(&mut score.sigmas)
                    {
                        let off = (f64::from(value[at]) - truth) / f64::from(error[at]);
                        sigmas.extend(Some(off).filter(|off| off.is_finite()));
                    }
                }
            }
        }
        score
    }

    /// The share of each kind of value whose error holds the truth.
    fn held(&self, errors: f64) -> [f64; 4] {
        self.sigmas.each_ref().map(|all| all.iter().filter(|off| off.abs() < errors).count() as f64 / all.len() as f64)
    }

    #[track_caller]
    fn assert_right(&self, least_bright: usize) {
        self.assert_right_up_to(least_bright, 0.8);
    }

    /// Errors may hold the truth in up to `most_held` of the values.
    #[track_caller]
    fn assert_right_up_to(&self, least_bright: usize, most_held: f64) {
        let Self { bright, wrong, limits, low_limits, .. } = self;
        let (once, thrice, counts) = (self.held(1.0), self.held(3.0), self.sigmas.each_ref().map(Vec::len));
        let figures = format!(
            "{bright} bright, wrong: {wrong:?}; {low_limits} of {limits} limits too low; of {counts:?}, errors hold \
             {once:.2?} and three times them {thrice:.2?}"
        );
        println!("{figures}");
        assert!(*bright >= least_bright && 200 * wrong.len() <= *bright && 100 * low_limits <= *limits, "{figures}");
        // Each kind alone has too few values to be judged as closely as all together.
        let all = once.iter().zip(counts).map(|(share, count)| share * count as f64).sum::<f64>()
            / counts.iter().sum::<usize>() as f64;
        assert!((0.6..=most_held).contains(&all), "{figures}");
        assert!(once.iter().all(|share| (0.55..most_held + 0.1).contains(share)), "{figures}");
        assert!(thrice.iter().all(|share| *share > 0.97), "{figures}");
    }
}

fn gases(molecules: &mut [Molecule]) -> impl Iterator<Item = &mut Component> {
    molecules.iter_mut().flat_map(|molecule| &mut molecule.components)
}

fn mapped(sandbox: &Sandbox, sky: &Sky) -> Score {
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    sandbox.ok(&MAP);
    Score::of(sandbox, sky, &["CH3CN", "CH3CCH"])
}

#[test]
fn a_third_of_the_pixels_lie_far_from_the_rest() {
    let (sandbox, mut sky) = unwritten(SIDE, 0.2);
    sky.change = |[x, _], all| gases(all).filter(|_| x >= 12).for_each(|gas| gas.offset_kms += 25.0);
    mapped(&sandbox, &sky).assert_right(2 * SIDE * SIDE);
    assert!(!sandbox.path("results/maps/CH3CN_2").exists());
}

#[test]
fn velocities_and_widths_change_steeply_out_to_where_the_lines_fade() {
    let (sandbox, mut sky) = unwritten(SIDE, 2.6);
    sky.change = |[x, y], all| {
        for gas in gases(all) {
            gas.offset_kms += 4.0 * (x as f64 - 9.0);
            gas.fwhm_kms *= 1.1f64.powi(y as i32 - 9);
        }
    };
    let score = mapped(&sandbox, &sky);
    score.assert_right(100);
    assert!(score.limits > 50);
}

#[test]
fn a_pixel_with_two_velocities_gets_both() {
    let (sandbox, mut sky) = unwritten(SIDE, 0.8);
    sky.change = |[x, y], all| {
        for molecule in all.iter_mut().filter(|_| y < 8) {
            let gas = molecule.components[0];
            let offset_kms = gas.offset_kms + 7.0 + x as f64;
            molecule.components.push(Component { offset_kms, column_cm2: 0.5 * gas.column_cm2, t_ex_k: 90.0, ..gas });
        }
    };
    mapped(&sandbox, &sky).assert_right(2 * SIDE * SIDE);
    let map = |name: &str| values(&sandbox, &format!("results/maps/{name}.fits"));
    let (flags, second) = (map("CH3CN/flags"), map("CH3CN_2/beam_column_cm2"));
    assert!(second[8 * SIDE..].iter().all(|column| column.is_nan()));
    let at = 6 * SIDE + 9;
    let sum = map("CH3CN/beam_column_cm2")[at] + second[at];
    assert!(flags[at] as u16 & 128 > 0 && (map("CH3CN/total_beam_column_cm2")[at] / sum - 1.0).abs() < 1e-3);
}

#[test]
fn cold_gas_absorbs_a_continuum_source() {
    let (sandbox, mut sky) = unwritten(SIDE, 1.0);
    sky.continuum_k = |[x, y]| if x < 7 && y < 7 { 60.0 } else { 0.0 };
    sky.change = |[x, y], all| {
        for gas in gases(all).filter(|_| x < 7 && y < 7) {
            *gas = Component { t_ex_k: 25.0, offset_kms: -12.0, ..*gas };
        }
    };
    mapped(&sandbox, &sky).assert_right(500);

    // With the continuum subtracted and not stated, the troughs cannot be fitted, but they are no limits either.
    sky.write(&sandbox.path("cube.fits"), &[], |pixel, all| {
        all.iter_mut().for_each(|k| *k -= (sky.continuum_k)(pixel) as f32)
    });
    sandbox.ok(&[&MAP[..], &["--force"]].concat());
    assert!(values(&sandbox, "results/maps/CH3CN/beam_column_limit_cm2.fits")[5 * SIDE + 5].is_nan());
}

#[test]
fn spikes_choose_no_reference_and_a_second_source_brings_its_own_molecule() {
    let (sandbox, mut sky) = unwritten(SIDE, 0.0);
    sky.change = |[x, y], all| {
        for (molecule, ([at_x, at_y], share, kms)) in all.iter_mut().zip([([4, 4], 1.0, 0.0), ([13, 12], 0.3, -18.0)]) {
            let gas = &mut molecule.components[0];
            gas.column_cm2 *= share * (-((x.abs_diff(at_x).pow(2) + y.abs_diff(at_y).pow(2)) as f64) / 9.0).exp();
            gas.offset_kms += kms;
        }
    };
    sky.write(&sandbox.path("cube.fits"), &[], |[x, y], spectrum| {
        spectrum[(37 * x + 101 * y) % 1000] += if (x + y) % 3 == 0 { 40.0 } else { 0.0 };
        if [x, y] == [15, 2] {
            spectrum.chunks_mut(50).for_each(|some| some[..3].fill(3000.0));
        }
    });
    assert_mentions(&sandbox.ok(&[&MAP[..4], &["--v-lsr-kms", "5"]].concat()).stdout, &["CH3CN", "CH3CCH"]);
    let file = hdf5::File::open(sandbox.path("results/maps.h5")).unwrap();
    let [x, y]: [u64; 2] = file.attr("reference_pixel").unwrap().read_scalar().unwrap();
    assert!(x.abs_diff(4) <= 1 && y.abs_diff(4) <= 1, "[{x}, {y}]");
    assert!(sandbox.path("results/positions").exists());
    // A spike on a bright line of the reference pixel passes for the scatter of a real source, which widens all errors.
    Score::of(&sandbox, &sky, &["CH3CN", "CH3CCH"]).assert_right_up_to(100, 0.85);
}

#[test]
fn a_molecule_with_one_line_keeps_off_the_lines_of_others() {
    let sandbox = Sandbox::with_example();
    let mut sky = Sky::new(&catalog(&sandbox), &[("C-13-O", 1e18), ("CH3CN", 2e16)], (220_300.0, 1000), SIDE, 0.3);
    sky.change = |[x, y], all| {
        gases(all).filter(|_| x >= 12).for_each(|gas| gas.offset_kms -= 25.0);
        all[0].components[0].column_cm2 *= if y < 5 { 1e-5 } else { 1.0 };
    };
    sky.write(&sandbox.path("cube.fits"), &[], |_, _| ());
    sandbox.ok(&[&MAP[..5], &["13CO", "--v-lsr-kms", "5"]].concat());
    let score = Score::of(&sandbox, &sky, &["C-13-O"]);
    assert!(score.bright == 13 * SIDE && score.wrong.is_empty(), "{:?}", score.wrong);
    let flags = values(&sandbox, "results/maps/C-13-O/flags.fits");
    assert!(flags[..5 * SIDE].iter().all(|&flags| flags as u16 & 2 > 0), "{flags:?}");
    // A dip of 3σ in the noise under the only line leaves no limit.
    assert!(
        score.limits >= 5 * SIDE - 2 && score.low_limits == 0,
        "{} limits, {} too low",
        score.limits,
        score.low_limits
    );
    // One line gives a temperature only by its brightness, in the odd pixel where its shape shows it to be thick.
    let temperatures = &score.sigmas[2];
    assert!(
        50 * temperatures.len() < score.bright && temperatures.iter().all(|off| off.abs() < 3.0),
        "{temperatures:?}"
    );
    assert!(!sandbox.path("results/maps/C-13-O_2").exists() && !sandbox.path("results/maps/CH3CN").exists());
    assert_mentions(&sandbox.read("results/report.html"), &["Fitted too, but not mapped: CH3CN"]);
}

#[test]
fn a_pixel_does_not_depend_on_its_neighbours() {
    let (sandbox, sky) = unwritten(8, 2.0);
    let columns = |is_kept: fn([usize; 2]) -> bool| {
        sky.write(&sandbox.path("cube.fits"), &[], |at, spectrum| {
            spectrum.iter_mut().filter(|_| !is_kept(at)).for_each(|k| *k = f32::NAN)
        });
        sandbox.ok(&[&MAP[..], &["--pixel", "4,4", "--force"]].concat());
        values(&sandbox, "results/maps/CH3CN/beam_column_cm2.fits")
    };
    let (all, some) = (columns(|_| true), columns(|[x, y]| (x + y) % 2 == 0));
    let both: Vec<_> = all.iter().zip(some).filter(|(_, some)| !some.is_nan()).collect();
    assert!(both.len() > 20 && both.iter().all(|(all, some)| *all == some));
}
