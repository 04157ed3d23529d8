import astropy.units as u
import h5py
import numpy as np
import pytest
import spectuner_mpi as sm
import specutils
from astropy.io import fits
from astropy.table import QTable
from astropy.utils.masked import Masked
from radio_beam import Beam
from spectral_cube import SpectralCube

BEAM = 2 * u.arcsec


def test_arrays_give_the_same_results_as_their_file(survey_file, catalog, results):
    again = sm.run(sm.read_survey(survey_file), catalog=catalog, v_lsr_kms=8000 * u.m / u.s)
    assert list(again.totals["species"]) == list(results.totals["species"])
    np.testing.assert_allclose(again.totals["beam_column_cm2"], results.totals["beam_column_cm2"], rtol=1e-3)


def in_jansky(frequency, temp):
    return temp.to(u.mJy / u.beam, u.brightness_temperature(frequency, Beam(BEAM).sr))


def in_velocity(frequency):
    return frequency.to(u.km / u.s, u.doppler_radio(220.5 * u.GHz))


FORMS = {
    "bare": lambda f, t: sm.Spectrum(f.value, t.value),
    "lists": lambda f, t: sm.Spectrum(f.value.tolist(), t.value.tolist()),
    "stated units": lambda f, t: sm.Spectrum(f.value / 1e3, t.value * 1e3, axis_unit="GHz", unit="mK"),
    "descending": lambda f, t: sm.Spectrum(f.to(u.Hz)[::-1], t.to(u.mK)[::-1]),
    "big-endian": lambda f, t: sm.Spectrum(f.value.astype(">f8"), t.value.astype(">f4")),
    "wavelength": lambda f, t: sm.Spectrum(f.to(u.mm, u.spectral()), t),
    "velocity": lambda f, t: sm.Spectrum(in_velocity(f), t, rest_mhz=220.5 * u.GHz),
    "jansky": lambda f, t: sm.Spectrum(f, in_jansky(f, t)),
    "table": lambda f, t: QTable({"frequency": f.to(u.GHz), "intensity": t}),
    "specutils": lambda f, t: specutils.Spectrum(flux=in_jansky(f, t), spectral_axis=f.to(u.GHz)),
    "specutils in velocity": lambda f, t: specutils.Spectrum(
        flux=t, spectral_axis=in_velocity(f), rest_value=220.5 * u.GHz, velocity_convention="radio"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_spectrum_reads_the_same(ladder, form):
    read = sm.read_survey(FORMS[form](ladder.frequency, ladder.intensity), beam_arcsec=Beam(BEAM))
    assert u.allclose(read.frequency, ladder.frequency, rtol=1e-9)
    assert u.allclose(read.intensity, ladder.intensity, rtol=1e-3, atol=1e-4 * u.K)
    assert read[0].reading["beam_arcsec"] == pytest.approx([2, 2])


def test_masked_channels_are_blank(ladder):
    frequency, temp = ladder.frequency, ladder.intensity
    mask = np.arange(len(temp)) // 10 == 30
    for spectrum in [
        sm.Spectrum(frequency, np.ma.array(temp.value, mask=mask)),
        sm.Spectrum(frequency, Masked(temp, mask=mask)),
        sm.Spectrum(frequency, np.where(mask, np.nan, temp.value)),
        specutils.Spectrum(flux=temp, spectral_axis=frequency, mask=mask),
    ]:
        np.testing.assert_array_equal(np.isnan(sm.read_survey(spectrum, dish_m=30).intensity), mask)


def test_a_survey_keeps_its_frame_through_arrays(ladder, catalog):
    with h5py.File("shifted.h5", "w") as file:
        file["frequency"], file["intensity"] = ladder.frequency.value, ladder.intensity.value
        file.attrs.update(dish_m=30, source_frame_kms=20)
    results = sm.run(sm.read_survey("shifted.h5"), catalog=catalog, species="CH3CN")
    assert results.v_lsr_kms + results.model["CH3CN"].components[0].offset_kms == pytest.approx(20 + 8.2, abs=0.2)


def test_a_spectral_cube_is_mapped(cyanide, catalog):
    scales = np.array([[1.0, 0.5, 0.3], [0.8, 0.4, 0.2]])
    planes = []
    for seed, scale in enumerate(scales.flat):
        cyanide["CH3CN"].components[0].column_cm2 = 1e15 * scale
        window = [(220_450, 220_800, 0.5)]
        planes.append(sm.simulate(cyanide, windows_mhz=window, beam_arcsec=2, noise_k=0.02, seed=seed).intensity.value)
    image = fits.PrimaryHDU(np.array(planes).T.reshape(-1, 2, 3))
    image.header.update(CTYPE1="RA---SIN", CRVAL1=83.8, CDELT1=-1e-4, CRPIX1=1, CUNIT1="deg", BUNIT="K")
    image.header.update(CTYPE2="DEC--SIN", CRVAL2=-5.4, CDELT2=1e-4, CRPIX2=1, CUNIT2="deg", SPECSYS="LSRK")
    image.header.update(CTYPE3="FREQ", CRVAL3=220.45e9, CDELT3=5e5, CRPIX3=1, CUNIT3="Hz", RESTFRQ=220.6e9)
    image.header.update(Beam(BEAM).to_header_keywords())
    cube = SpectralCube.read(image).with_spectral_unit(u.km / u.s, velocity_convention="radio")
    assert u.allclose(sm.read_survey(cube[:, 0, 1]).intensity, planes[1] * u.K, atol=0.01 * u.K)

    maps = sm.map(cube, catalog=catalog, species="CH3CN", v_lsr_kms=8)
    assert maps.molecules == ["CH3CN"]
    filling = 4**2 / (4**2 + 2**2)
    assert u.allclose(maps["CH3CN", "beam_column_cm2"], 1e15 * filling * scales / u.cm**2, rtol=0.15)
    assert u.allclose(maps["noise_k"], 20 * u.mK, rtol=0.3)
    assert maps["CH3CN", "flags"].dtype.kind in "iu"
    assert maps.plot("CH3CN").images[0].get_array().shape == (2, 3)
    assert "CH3CN" in maps.reference.model
    assert sm.Maps.read(maps.save("kept").folder).quantities("CH3CN") == maps.quantities("CH3CN")
    assert sm.map(cube, start=cyanide).molecules == ["CH3CN"]
