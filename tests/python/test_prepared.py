import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import astropy.units as u
import emcee
import numpy as np
import pytest
import spectuner_mpi as sm
from astropy.constants import c, h, k_B
from scipy.optimize import least_squares


def test_a_thick_line_is_as_bright_as_its_gas(catalog):
    gas = sm.Component(size_arcsec=10, t_ex_k=50, column_cm2=10**20, fwhm_kms=5 * u.km / u.s, offset_kms=0)
    model = sm.Model([sm.Molecule("CO", [gas])], catalog=catalog)
    frequency = np.linspace(230.5, 230.6, 501) * u.GHz
    spectrum = sm.simulate(model, frequency, beam_arcsec=10)
    photon_k = (h * 230.538 * u.GHz / k_B).to_value(u.K)
    contrast_k = photon_k / np.expm1(photon_k / 50) - photon_k / np.expm1(photon_k / 2.725)
    assert u.allclose(spectrum.frequency, frequency)
    assert spectrum.intensity.max().value == pytest.approx(0.5 * contrast_k, rel=1e-3)

    prepared = sm.prepare(model, frequency, beam_arcsec=10, vary="CO.offset_kms")
    centre_mhz = np.average(prepared.freq_mhz, weights=prepared([12]))
    assert centre_mhz == pytest.approx(230538 * (1 - 12 / c.to_value("km/s")), abs=0.05)
    with pytest.raises(sm.Error, match="no data"):
        prepared.chi_square([12])


def elaborate(truth):
    model = sm.Model.read(truth)
    model.parameters["width"] = 5.0
    model.zones.append({"number": 1, "size_arcsec": 5, "t_ex_k": 130, "dust_opacity": 0.3})
    model["CH3CN"].components[0] = sm.Component(zone=1, column_cm2=1e16, fwhm_kms="width", offset_kms=0.0)
    model["OCS"].components[0] = sm.Component(zone=1, column_cm2=1e17, fwhm_kms="width", offset_kms=sm.Fixed(1))
    model["HC3N"].components[0].t_ex_k = sm.Tied("HC5N")
    cloud = sm.Component(foreground=True, t_ex_k=4, column_cm2=3e12, fwhm_kms=2, offset_kms=1)
    model["HCN"].components.append(cloud)
    return model


@pytest.mark.parametrize("vary", [(), "HC3N", ["OCS", "HCN.2.log10_column_cm2"]])
def test_any_values_give_the_spectrum_and_the_slopes_of_that_model(truth, vary):
    channels = {"windows_mhz": [(88_500, 92_100, 0.5), (218_200, 220_800, 1)], "dish_m": 30}
    prepared, random = sm.prepare(elaborate(truth), vary=vary, **channels), np.random.default_rng(1)
    steps = np.array([0.004 if "log10" in name else 0.01 for name in prepared.names])
    steps *= [
        1 if "log10" in name or "offset" in name else value for name, value in zip(prepared.names, prepared.values)
    ]
    values = prepared.values + steps * random.uniform(-10, 10, len(steps))
    afresh = sm.simulate(prepared.model(values), **channels).intensity.value
    np.testing.assert_allclose(prepared(values), afresh, atol=2e-3, rtol=1e-3)
    # Where the kernel changes its sampling, a spectrum steps by about 0.5 %. That can spoil one difference of the two.
    for at, (name, step) in enumerate(zip(prepared.names, np.diag(steps))):
        errors = []
        for point in (values - step, values + step):
            change = (prepared(point + step) - prepared(point - step)) / 2
            expected = prepared.jacobian(point)[:, at] * steps[at]
            errors.append(np.abs(change - expected).max() / (np.abs(change).max() + 5e-4))
        assert min(errors) < 0.02, name


def test_only_free_numbers_are_parameters(truth, results):
    prepared = sm.prepare(elaborate(truth), results, vary="OCS")
    assert {"width", "zone1.t_ex_k", "OCS.log10_column_cm2", "OC-13-S.ratio"} <= set(prepared.names)
    assert not any("offset" in name or "CH3CN" in name for name in prepared.names)


def test_a_runs_own_model_gives_its_spectrum_and_chi_square(results):
    prepared = sm.prepare(results.model, results, vary="CH3CN")
    np.testing.assert_allclose(prepared(prepared.values), results.spectrum["model_k"], atol=2e-3, rtol=1e-3)
    values = 1.01 * prepared.values
    expected = np.nansum(((prepared.data_k - prepared(values)) / prepared.noise_k) ** 2)
    assert prepared.chi_square(values) == pytest.approx(expected, rel=1e-5)


def test_scipy_and_emcee_recover_the_truth(cyanide, ladder):
    prepared = sm.prepare(cyanide, ladder)
    fit = least_squares(
        lambda x: (prepared(x) - prepared.data_k) / prepared.noise_k,
        [6, 100, 15.7, 4, 1],
        jac=lambda x: prepared.jacobian(x) / prepared.noise_k[:, None],
        bounds=prepared.bounds,
        x_scale="jac",
    )
    sigmas = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    assert np.all(np.abs(fit.x - prepared.values) < 4 * sigmas)
    assert sigmas[1] < 10

    sampler = emcee.EnsembleSampler(12, 5, lambda x: -0.5 * prepared.chi_square(x))
    start = fit.x + 0.1 * sigmas * np.random.default_rng(1).normal(size=(12, 5))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(1).get_state()), 600)
    np.testing.assert_allclose(sampler.get_chain(discard=200, flat=True).std(axis=0), sigmas, rtol=0.5)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_processes_agree(results):
    prepared = sm.prepare(results.model, results)
    points = [prepared.values * (1 + 0.001 * step) for step in range(8)]
    expected = [prepared.chi_square(point) for point in points]
    with ThreadPoolExecutor(4) as threads, multiprocessing.get_context("fork").Pool(2) as processes:
        assert list(threads.map(prepared.chi_square, points)) == expected
        assert processes.map(prepared.chi_square, points) == expected
