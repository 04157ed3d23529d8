import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import spectuner_mpi as sm

COMMAND = Path(sysconfig.get_path("scripts")) / "spectuner-mpi"
# What the manylinux standard lets a wheel take from the system.
SYSTEM = re.compile(r"(ld-linux|linux-vdso|lib(c|m|dl|rt|z|pthread|resolv|gcc_s|stdc\+\+)\.so)")


def test_the_wheel_carries_every_library_that_it_needs():
    libraries = subprocess.check_output(["ldd", sm._core.__file__], text=True).splitlines()
    carried = [line for line in libraries if "spectuner_mpi.libs" in line]
    assert [line for line in libraries if line not in carried and not SYSTEM.search(line)] == []
    assert [any(name in line for line in carried) for name in ("libhdf5", "libcfitsio", "libmpi")] == [
        True,
        True,
        False,
    ]


def test_the_tables_are_those_of_the_mpi_build(survey_file, folder, mpirun):
    subprocess.run([*mpirun, os.environ["MPI_PROGRAM"], "run", survey_file, "--out", "theirs"], check=True)
    for name in ("lines.csv", "species.csv", "totals.csv", "model.toml"):
        assert (folder / name).read_text() == Path("theirs", name).read_text()


def test_under_a_launcher_the_command_says_how_to_get_mpi(survey_file, mpirun):
    ran = subprocess.run([*mpirun, COMMAND, survey_file], capture_output=True, text=True, check=False)
    assert ran.returncode != 0
    assert ran.stderr.count("make install") == 1
    assert not Path("results").exists()


def test_the_command_has_the_programs_exit_statuses():
    def status(*args):
        return subprocess.run([COMMAND, *args], capture_output=True, check=False).returncode

    assert [status("--version"), status("run", "none.toml"), status("--nonsense")] == [0, 1, 2]


@pytest.mark.parametrize("order", ["spectuner_mpi, h5py, astropy.io.fits", "astropy.io.fits, h5py, spectuner_mpi"])
def test_it_works_beside_h5py_and_astropy(folder, order):
    script = f"""
import {order}
with h5py.File({str(folder / "results.h5")!r}) as file:
    ours = spectuner_mpi.read({str(folder)!r}).species
    assert list(file["species/species"].asstr()[:]) == list(ours["species"])
image = astropy.io.fits.PrimaryHDU([0.1, 0.3, -0.2, 0.05] * 50)
image.header.update(CTYPE1="FREQ", CRVAL1=1e11, CDELT1=1e6, CRPIX1=1, BUNIT="K")
assert len(spectuner_mpi.read_survey(image, dish_m=30).frequency) == 200
"""
    subprocess.run([sys.executable, "-c", script], check=True)
