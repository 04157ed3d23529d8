"""The tests of the installed wheel. scripts/test-python runs them, and names the MPI build to compare with."""

import os

import matplotlib
import pytest
import spectuner_mpi as sm

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def survey_file(tmp_path_factory):
    return sm.example(tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="session")
def catalog(survey_file):
    return survey_file.with_name("example-catalog.db.gz")


@pytest.fixture(scope="session")
def truth(survey_file):
    return survey_file.with_name("example-model.toml")


@pytest.fixture(scope="session")
def folder(survey_file):
    return sm.run(survey_file, out=survey_file.with_name("results")).folder


@pytest.fixture
def results(folder):
    return sm.read(folder)


@pytest.fixture(scope="session")
def mpirun():
    return [os.environ["MPIRUN_LOCAL"], "-n", "2"]


@pytest.fixture
def cyanide(catalog):
    gas = sm.Component(size_arcsec=4, t_ex_k=160, column_cm2=1.5e16, fwhm_kms=5.5, offset_kms=0.2)
    return sm.Model([sm.Molecule("CH3CN", [gas])], v_lsr_kms=8, catalog=catalog)


@pytest.fixture
def ladder(cyanide):
    """One noisy window on the J = 12-11 lines."""
    return sm.simulate(cyanide, windows_mhz=[(220_200, 220_900, 0.5)], dish_m=30, noise_k=0.02)[0]
