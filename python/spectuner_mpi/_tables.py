"""From the library's tables to astropy's."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from astropy.table import Table

    from ._core import Columns


def table(columns: Columns) -> Table:
    import numpy as np
    from astropy.table import Column, Table

    made = Table()
    for name, unit, kind, numbers, text in columns:
        cells = np.array(text, dtype=str) if kind == "str" else np.frombuffer(numbers, dtype=kind).copy()
        shown = (".4f" if unit == "MHz" else ".4g") if kind.startswith("float") else None
        made.add_column(Column(cells, name=name, unit=unit, format=shown), copy=False)
    return made
