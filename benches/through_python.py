"""Times the Python package: one model evaluation beside the original Spectuner's, and a run beside the command's.

usage: through_python.py PROGRAM [PYTHON_WITH_THE_ORIGINAL]

The evaluations are set up as in kernel.rs: eight formulas, at points drawn evenly within the paper's bounds.
"""

import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spectuner_mpi as sm

SHARED = Path(__file__).absolute().parents[2] / "shared"
SURVEY = SHARED / "surveys/sgrb2n-iram/survey.toml"
CATALOG = SHARED / "catalog/hot-cores.db.gz"
FORMULAS = ["OCS", "SO2", "CH3CN", "CH3OH", "HCCCN", "C2H5CN", "CH3OCHO", "CH3COCH3"]
POINTS = 2000
ROUNDS = 5
# The paper's bounds, and whether points are even in the logarithm.
BOUNDS = {
    "size_arcsec": (0.7, 2.3, True),
    "t_ex_k": (10, 400, False),
    "log10_column_cm2": (12, 20, False),
    "fwhm_kms": (0, 1.5, True),
    "offset_kms": (-10, 10, False),
}


def prepared(formula: str, survey: sm.Survey) -> sm.PreparedModel:
    """Each state has its own temperature and column, as in the paper."""
    states = sm.catalog.entries(formula, catalog=CATALOG)["species"]
    molecules = [sm.Molecule(str(state), [sm.Component(t_ex_k=100, column_cm2=1e15)]) for state in states]
    shared = {"size_arcsec": 10, "fwhm_kms": 5, "offset_kms": 0}
    return sm.prepare(sm.Model(molecules, v_lsr_kms=0, catalog=CATALOG, source=shared), survey, bin=8)


def quickest_us(function: Callable[[Any], object], points: list[Any]) -> float:
    times_s = []
    for _ in range(ROUNDS):
        start = time.process_time()
        for point in points:
            function(point)
        times_s.append(time.process_time() - start)
    return 1e6 * min(times_s) / len(points)


def evaluations(peer_python: str | None) -> None:
    theirs_us = {}
    if peer_python:
        # The original too is timed by its thread's CPU time, which other work on the machine does not lengthen.
        script = "import runpy, sys, time; time.perf_counter = time.thread_time; runpy.run_path(sys.argv.pop(1), {}, '__main__')"
        command = [peer_python, "-c", script, str(SHARED / "tools/peer.py"), "speed", str(SURVEY)]
        printed = subprocess.check_output(command, text=True)
        theirs_us = json.loads(printed.splitlines()[-1])["microseconds_per_evaluation"]
    survey, random, ratios = sm.read_survey(SURVEY), np.random.default_rng(1), []
    print("One evaluation from Python on sgrb2n-iram, in µs of CPU time on one thread.")
    print(f"{'':10}{'spectrum':>10}{'chi-square':>12}{'original':>10}{'ratio':>8}")
    sm.set_threads(1)
    for formula in FORMULAS:
        model = prepared(formula, survey)
        low, high, is_log = np.array([BOUNDS[name.rpartition(".")[2]] for name in model.names]).T
        drawn = random.uniform(low, high, (POINTS, len(low)))
        points = list(np.power(10, drawn, out=drawn, where=is_log > 0))
        spectrum_us, chi_square_us = quickest_us(model, points), quickest_us(model.chi_square, points)
        original_us = theirs_us.get(formula, math.nan)
        ratios.append(original_us / spectrum_us)
        print(f"{formula:10}{spectrum_us:10.2f}{chi_square_us:12.2f}{original_us:10.0f}{ratios[-1]:8.0f}")
    sm.set_threads(None)
    print(
        f"The geometric mean of the ratios, for the whole spectrum, is {math.prod(ratios) ** (1 / len(ratios)):.0f}.\n"
    )


def cost_s(work: Callable[[], object]) -> tuple[float, float]:
    """The wall time and the CPU time, with that of other processes."""

    def cpu_s() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    start, before = time.perf_counter(), cpu_s()
    work()
    return time.perf_counter() - start, cpu_s() - before


def runs(program: str) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [program, "run", SURVEY, "--species=all", f"--out={out}", "--force", "--quiet"]
        script = f"import spectuner_mpi as sm; sm.run({str(SURVEY)!r}, species='all', out={out!r}, force=True)"
        ways: dict[str, Callable[[], object]] = {
            "the command": partial(subprocess.check_output, command),
            "run()": partial(sm.run, SURVEY, species="all", out=out, force=True, progress=False),
            "a new Python": partial(subprocess.check_output, [sys.executable, "-c", script]),
        }
        # They take turns, so that a slow spell of the machine hits them all.
        best_s = np.min([[cost_s(work) for work in ways.values()] for _ in range(ROUNDS)], axis=0)
    print(f"A blind run on sgrb2n-iram.\n{'':14}{'wall s':>8}{'CPU s':>8}  CPU time over the command's")
    for name, (wall_s, cpu_s) in zip(ways, best_s, strict=True):
        print(f"{name:14}{wall_s:8.3f}{cpu_s:8.3f}{cpu_s / best_s[0, 1]:8.3f}")


if __name__ == "__main__":
    if not SURVEY.exists():
        print("The benchmark through Python needs the reference surveys in ../shared.")
    else:
        evaluations(sys.argv[2] if len(sys.argv) > 2 else None)
        runs(sys.argv[1])
