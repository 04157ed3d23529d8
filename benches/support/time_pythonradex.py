"""Prints the CPU time in µs that a warm pythonradex takes for each case of radex.csv, as a JSON list."""

import csv
import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

from pythonradex import helpers, radiative_transfer

GEOMETRIES = {"sphere": "static sphere RADEX", "lvg": "LVG sphere RADEX", "slab": "LVG slab"}
ROUNDS = 5


def microseconds(case: dict[str, str], folder: Path) -> float:
    """The best of several solves. As in a fit or a grid, each is at a new temperature and density."""
    with tempfile.NamedTemporaryFile("w") as copy:
        # It cannot read a heading that lacks its "!".
        copy.write((folder / case["molecule"]).read_text().replace("\nNUMBER OF", "\n!NUMBER OF"))
        copy.flush()
        source = radiative_transfer.Source(
            datafilepath=copy.name,
            geometry=GEOMETRIES[case["geometry"]],
            line_profile_type="rectangular",
            # A box of this width has the area and the height of RADEX's Gaussian.
            width_v=1064.5 * float(case["fwhm_kms"]),
            warn_negative_tau=False,
        )
    split = {"para-H2": float(case["n_ph2_cm3"]), "ortho-H2": float(case["n_oh2_cm3"])}
    densities = {name: n for name, n in split.items() if n > 0} or {"H2": float(case["n_h2_cm3"])}
    # It refuses a temperature outside the file's table.
    low_k, high_k = source.emitting_molecule.Tkin_data_limits[next(iter(densities))]
    t_kin_k = min(max(float(case["t_kin_k"]), low_k), 0.999 * high_k)
    t_bg_k = float(case["t_bg_k"])
    source.update_parameters(
        N=1e4 * float(case["column_cm2"]),
        Tkin=t_kin_k,
        collider_densities={name: 1e6 * n for name, n in densities.items()},
        ext_background=lambda nu: helpers.B_nu(nu=nu, T=t_bg_k),
        T_dust=0,
        tau_dust=0,
    )
    source.solve_radiative_transfer()
    times = []
    for step in range(1, ROUNDS + 1):
        nudge = 1 + 1e-6 * step
        start = time.process_time()
        source.update_parameters(
            Tkin=t_kin_k * nudge, collider_densities={name: 1e6 * n * nudge for name, n in densities.items()}
        )
        source.solve_radiative_transfer()
        times.append(time.process_time() - start)
    return 1e6 * min(times)


def main() -> None:
    warnings.simplefilter("ignore")
    table = Path(sys.argv[1])
    with table.open() as file:
        cases = {row["case"]: row for row in csv.DictReader(file)}
    print(json.dumps([microseconds(case, table.parent / "lamda") for case in cases.values()]))


if __name__ == "__main__":
    main()
