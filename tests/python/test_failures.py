import logging
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import astropy.units as u
import h5py
import numpy as np
import pytest
import spectuner_mpi as sm

AXIS = np.linspace(1e5, 1.001e5, 200)
NOISE = np.random.default_rng(1).normal(size=200)
# It would take hours.
ENDLESS = {"method": "paper", "swarm": {"min_iterations": 10**5, "max_iterations": 10**5, "particles": 500}}


def read(frequency=AXIS, intensity=NOISE, **reading):
    return sm.read_survey(sm.Spectrum(frequency, intensity, **{"dish_m": 30} | reading))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"intensity": NOISE[1:]}, sm.SpectrumError, "200 channels, and intensity has 199"),
        ({"intensity": NOISE.reshape(2, -1)}, sm.SpectrumError, r"shape \(2, 100\)"),
        ({"frequency": [], "intensity": []}, sm.SpectrumError, "shape"),
        ({"intensity": None}, sm.SpectrumError, "shape"),
        ({"intensity": NOISE * 1j}, sm.SpectrumError, "complex"),
        ({"intensity": ["a"] * 200}, sm.SpectrumError, "real numbers"),
        ({"intensity": NOISE * np.nan}, sm.SpectrumError, "^cannot read spectrum1: 200 of its 200 channels are blank"),
        ({"frequency": np.append(AXIS[1:], np.nan)}, sm.SpectrumError, "not a number"),
        ({"frequency": AXIS * u.kg}, sm.SpectrumError, "kg"),
        ({"intensity": NOISE * u.m}, sm.SpectrumError, "its unit"),
        ({"dish_m": None}, sm.SpectrumError, "no beam"),
        ({"dish_m": 30 * u.K}, sm.SettingsError, "dish_m takes a unit like m"),
        ({"dish_m": np.nan}, sm.SettingsError, "out of range"),
        ({"dish_m": object()}, sm.SettingsError, "neither a number"),
        ({"dish": 30}, sm.SettingsError, "Did you mean `dish_m`"),
    ],
)
def test_bad_arrays(arguments, error, words):
    with pytest.raises(error, match=words):
        read(**arguments)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"specie": "CO"}, sm.SettingsError, "--species"),
        ({"species": []}, sm.SettingsError, "empty"),
        ({"species": "CH3CNN"}, sm.CatalogError, "CH3CN"),
        ({"v_lsr_kms": np.nan}, sm.SettingsError, "v_lsr_kms"),
        ({"seed": -1}, sm.SettingsError, "seed"),
        ({"threads": 0}, sm.SettingsError, "threads"),
        ({"help": True}, sm.SettingsError, "help"),
        ({"bounds": {"t_ex": [10, 20]}}, sm.SettingsError, "t_ex_k"),
        ({"catalog": __file__}, sm.CatalogError, "test_failures"),
        ({"out": Path(__file__, "inside")}, sm.OutputError, "cannot write"),
        ({"start": "none.toml"}, sm.ModelError, "none.toml"),
    ],
)
def test_bad_settings(survey_file, settings, error, words):
    with pytest.raises(error, match=words):
        sm.run(survey_file, **settings)


def test_closed_missing_and_damaged_files(survey_file, folder):
    spectrum = survey_file.with_name("example-spectrum.h5")
    with open(spectrum, "rb") as stream, h5py.File(spectrum) as file:
        axis, intensity = file["window0/frequency"], file["window0/intensity"]
        assert len(read(axis, intensity).frequency) == len(axis)
    for closed in (stream, file, AXIS):
        with pytest.raises(TypeError, match="give a path"):
            sm.run(closed)
    with pytest.raises(sm.SpectrumError):
        read(axis, intensity)
    Path("cut.h5").write_bytes((folder / "results.h5").read_bytes()[:5000])
    for path in ("none", "cut.h5", spectrum):
        with pytest.raises(sm.ResultsError):
            sm.read(path)
    with pytest.raises(sm.SpectrumError, match="damaged"):
        sm.run("cut.h5")


def test_a_message_is_the_command_lines():
    Path("bare.txt").write_text("\n".join(f"{x} {y}" for x, y in zip(AXIS, NOISE)))
    said = subprocess.run([os.environ["MPI_PROGRAM"], "bare.txt"], capture_output=True, text=True, check=False).stderr
    with pytest.raises(sm.SpectrumError) as raised:
        sm.run("bare.txt")
    assert said == f"error: {raised.value}\n"


def test_bad_models_and_values(cyanide, ladder, results):
    prepared = sm.prepare(cyanide, ladder)
    for call in (prepared, prepared.jacobian, prepared.chi_square, prepared.model):
        for values in ([], [prepared.values], prepared.values * np.nan, -prepared.values, prepared.values + np.inf):
            with pytest.raises(sm.ModelError):
                call(values)
    with pytest.raises(sm.ModelError, match="no free parameter"):
        sm.prepare(cyanide, ladder, vary="OCS")
    with pytest.raises(sm.SettingsError, match="evenly spaced"):
        sm.simulate(cyanide, np.delete(AXIS, 50), dish_m=30)
    cyanide["CH3CN"].components[0].column_cm2 = 16
    with pytest.raises(sm.ModelError, match="in linear units") as raised:
        results.refit(cyanide)
    assert "column_cm2 = 16" in raised.value.__notes__[0]
    for follow_up in (results.stack, results.posterior):
        with pytest.raises(sm.SettingsError, match="temperature"):
            follow_up("CH3CN", temperature=10)


def test_the_corners_of_the_bounds_can_be_evaluated(cyanide, ladder):
    prepared = sm.prepare(cyanide, ladder)
    for corner in np.ndindex(*[2] * 5):
        assert np.isfinite(prepared(np.choose(corner, prepared.bounds))).all()


def interrupted(work, is_under_way):
    """This thread can only send the signal if the work has released the GIL."""

    def interrupt():
        while not is_under_way():
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        work()
    signal.signal(signal.SIGINT, previous)
    for thread in threading.enumerate():
        if thread.name == "spectuner_mpi":
            thread.join(60)
            assert not thread.is_alive()


def test_ctrl_c_stops_a_run_that_then_resumes(survey_file, caplog, capsys):
    def run():
        sm.run(survey_file, out="long", checkpoint_s=0.1, progress=True, **ENDLESS)

    caplog.set_level(logging.INFO, "spectuner_mpi")
    shown = []

    def has_bar():
        shown.append(capsys.readouterr().err)
        return "0/" in "".join(shown)

    interrupted(run, has_bar)
    interrupted(run, lambda: "resuming" in caplog.text)
    assert not Path("long/results.h5").exists()


def test_ctrl_c_stops_a_posterior(results, capsys):
    interrupted(
        lambda: results.posterior("CH3CN", chains=2, draws=500_000, progress=True), lambda: capsys.readouterr().err
    )
