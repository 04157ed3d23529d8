"""What `Results.stack` and `Results.posterior` give."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._arguments import place_of

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Stack:
    """The stacked lines of a species.

    Attributes
    ----------
    summary
        A row for each of its entries, with the significance in ``sigmas`` and the column that fits best.
    spectra
        For each entry's name, a table with a row for each velocity.
    """

    summary: Table
    spectra: dict[str, Table] = field(repr=False)

    def plot(self, species: str | None = None, ax: Axes | None = None) -> Axes:
        """Draws the stack of an entry: by default, the most significant."""
        from . import _plots

        row = self.summary[place_of(species, list(self.spectra)) if species else self.summary["sigmas"].argmax()]
        return _plots.stack(self.spectra[row["species"]], f"{row['species']}  {row['sigmas']:.1f} sigma", ax)

    def _repr_html_(self) -> str:
        return str(self.summary._repr_html_())


@dataclass(frozen=True, eq=False)
class Posterior:
    """Samples of one molecule's parameters.

    Attributes
    ----------
    summary
        A row for each quantity, with its median, its 68 % interval and its R-hat.
    samples
        A row for each sample.
    warnings
        Why the samples cannot be trusted yet, if so.
    """

    summary: Table
    samples: Table = field(repr=False)
    warnings: list[str]

    def plot(self) -> Figure:
        """Draws a corner plot."""
        from . import _plots

        return _plots.corner(
            self.samples[[name for name in self.samples.colnames if self.samples[name].dtype.kind == "f"]]
        )

    def _repr_html_(self) -> str:
        return str(self.summary._repr_html_())
