"""The figures."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np

from .errors import SettingsError

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DATA = {"color": "0.35", "linewidth": 0.7, "drawstyle": "steps-mid"}
MODEL = {"color": "tab:red", "linewidth": 0.9}
# So many upright labels fit side by side.
LABELS_ACROSS = 70


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    return ax or plt.figure(figsize=size, layout="constrained").add_subplot()


def spectrum(freq_mhz: Any, curves: dict[str, Any], range_mhz: list[float] | None, ax: Axes | None) -> Axes:
    """The first curve is drawn as data, and a second as the model."""
    freq_mhz = np.asarray(freq_mhz)
    low, high = sorted(range_mhz or [freq_mhz.min(), freq_mhz.max()])
    shown = (freq_mhz >= low) & (freq_mhz <= high)
    if shown.sum() < 2:
        raise SettingsError(f"there are no channels from {low} to {high} MHz")
    steps = np.abs(np.diff(freq_mhz[shown]))
    gaps = 1 + np.flatnonzero(steps > 2 * np.minimum(np.roll(steps, 1), np.roll(steps, -1)))
    ax = _axes(ax, (11, 3.6))
    freq_ghz = freq_mhz[shown] / 1e3
    for (label, values), style in zip(curves.items(), [DATA, MODEL], strict=False):
        broken = np.insert(np.asarray(values, dtype=float)[shown], gaps, np.nan)
        ax.plot(np.insert(freq_ghz, gaps, np.nan), broken, label=label, **style)
    ax.set(xlim=(low / 1e3, high / 1e3), xlabel="Frequency (GHz)", ylabel="Brightness (K)")
    ax.ticklabel_format(axis="x", useOffset=False)
    return ax


def label_lines(ax: Axes, lines: Table) -> None:
    """Names the lines in view. Where labels would overlap, the strongest line keeps its own."""
    low, high = ax.get_xlim()
    taken: list[float] = []
    in_view = lines[(lines["freq_mhz"] >= 1e3 * low) & (lines["freq_mhz"] <= 1e3 * high)]
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.35 * (top - bottom))
    for line in in_view[np.argsort(-np.abs(in_view["peak_k"]))]:
        freq_ghz = line["freq_mhz"] / 1e3
        if all(abs(freq_ghz - other) > (high - low) / LABELS_ACROSS for other in taken):
            taken.append(freq_ghz)
            name = str(line["species"]).replace(";v=0;", " ").replace(";", " ").strip() or "U"
            # The table's heights are of smoothed data, and so lower than the peaks that are drawn.
            place = (freq_ghz, 1.2 * max(line["peak_k"], 0))
            ax.annotate(
                name, place, (0, 8), textcoords="offset points", rotation=90, ha="center", size=7, parse_math=False
            )


def stack(rows: Table, title: str, ax: Axes | None) -> Axes:
    ax = _axes(ax, (6, 3.6))
    ax.step(rows["offset_kms"], rows["stacked_sigmas"], where="mid", color="0.35", label="Stacked data")
    ax.plot(rows["offset_kms"], rows["model_sigmas"], color="tab:red", label="Model")
    ax.plot(rows["offset_kms"], rows["filter_sigmas"], color="tab:blue", linewidth=0.7, label="Matched filter")
    ax.set(xlabel="Offset (km/s)", ylabel="Signal to noise", title=title)
    ax.legend(frameon=False)
    return ax


def corner(samples: Table) -> Figure:
    names = samples.colnames
    figure = plt.figure(figsize=(1.0 + 1.5 * len(names),) * 2, layout="constrained")
    grid = figure.add_gridspec(len(names), len(names))
    is_log = ["_cm" in name for name in names]
    values = [
        np.log10(samples[name].data) if log else samples[name].data for name, log in zip(names, is_log, strict=True)
    ]
    labels = [f"log10\n{name}" if log else name for name, log in zip(names, is_log, strict=True)]
    for column, row in combinations_with_replacement(range(len(names)), 2):
        ax = figure.add_subplot(grid[row, column])
        if row == column:
            ax.hist(values[row], bins=30, histtype="step", color="0.2")
            ax.set_yticks([])
        else:
            ax.hist2d(values[column], values[row], bins=25, cmap="Greys")
            ax.set_ylabel(labels[row], size=8)
        ax.set_xlabel(labels[column], size=8)
        ax.tick_params(labelsize=7)
        ax.label_outer()
    return figure


def sky_map(image: Any, title: str, is_log: bool, ax: Axes | None) -> Axes:
    """`image` is a FITS HDU."""
    from astropy.wcs import WCS

    if ax is None:
        wcs = WCS(image.header, fix=False)
        ax = plt.figure(layout="constrained").add_subplot(projection=wcs if wcs.has_celestial else None)
    is_log = is_log and bool((image.data > 0).any())
    drawn = ax.imshow(image.data, origin="lower", norm="log" if is_log else None)
    ax.figure.colorbar(drawn, ax=ax, label=image.header.get("BUNIT", ""))
    ax.set_title(title)
    return ax
