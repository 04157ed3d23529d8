"""Line catalogues. Where ``catalog`` names no path, they use the one that `fetch` has downloaded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _core
from ._arguments import flags, names, plain
from ._jobs import wait_for
from ._tables import table

if TYPE_CHECKING:
    from astropy.table import Table


def fetch(tags: Iterable[int] = (), *, rates: str | Iterable[str] = (), url: str | None = None) -> None:
    """Downloads the CDMS database, or single CDMS and JPL entries by their tags, or LAMDA's collision rates."""
    wait_for(_core.execute, ["catalog", "fetch", *map(str, tags), *flags({"rates": names(rates), "url": url})])


def entries(species: str | Iterable[str] = (), *, range_mhz: Any = None, catalog: Any = None) -> Table:
    """A row for each entry, with the number of its lines and its origin."""
    options = flags({"range_mhz": range_mhz, "catalog": catalog})
    return table(wait_for(_core.ask, ["catalog", "list", *options, "--", *names(species)]))


def lines(
    species: str | Iterable[str] = (),
    *,
    range_mhz: Any = None,
    max_e_up_k: Any = None,
    min_einstein_a: float | None = None,
    catalog: Any = None,
) -> Table:
    """A row for each line of some species, or between two rest frequencies, in ascending order."""
    limits = {"range_mhz": range_mhz, "max_e_up_k": max_e_up_k, "min_einstein_a": min_einstein_a, "catalog": catalog}
    return table(wait_for(_core.ask, ["catalog", "lines", *flags(limits), "--", *names(species)]))


def what(freq_mhz: Any, *, within_kms: Any = None, top: int | None = None, catalog: Any = None) -> Table:
    """The lines near a rest frequency, the likeliest first. `Results.what` weighs them against a spectrum."""
    options = flags({"within_kms": within_kms, "top": top, "catalog": catalog})
    return table(wait_for(_core.ask, ["what", *options, "--", str(plain("freq_mhz", freq_mhz))]))
