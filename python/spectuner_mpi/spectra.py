"""Spectra in memory, and how they reach the library's readers."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from . import _core
from ._arguments import absolute, flags, plain, toml
from ._jobs import scratch, wait_for
from .errors import SpectrumError

if TYPE_CHECKING:
    from astropy.units import Quantity
    from matplotlib.axes import Axes


class Spectrum:
    """One window of a spectrum, held in arrays.

    Parameters
    ----------
    frequency
        The spectral axis, in any order. A Quantity may be a frequency, a wavelength or a velocity.
        Bare numbers are in MHz, or in ``axis_unit``.
    intensity
        A value for each channel, in K, Jy/beam or the like. Bare numbers are in K, or in ``unit``.
        Channels that are NaN or masked are blank.
    **reading
        Any key of a ``[[spectrum]]`` table, such as ``dish_m``, ``beam_arcsec``, ``noise_k`` or ``rest_mhz``.
    """

    def __init__(self, frequency: Any, intensity: Any, **reading: Any) -> None:
        self.frequency = frequency
        self.intensity = intensity
        self.reading = reading
        # What a file would state about itself, which settings override.
        self._stated: dict[str, str] = {}
        self._frame: str | None = None
        self._contents()

    def __repr__(self) -> str:
        return f"<Spectrum of {len(self.frequency)} channels, {self.reading}>"

    @classmethod
    def _of_specutils(cls, spectrum: Any) -> Spectrum:
        import numpy as np

        axis, header = spectrum.spectral_axis, spectrum.meta.get("header", {})
        if axis.unit.is_equivalent("km/s") and axis.doppler_rest is not None:
            axis = axis.to("MHz")
        is_blank = False if spectrum.mask is None else spectrum.mask
        made = cls(axis.quantity, np.where(is_blank, np.nan, spectrum.flux.value) * spectrum.flux.unit)
        if "SPECSYS" in header:
            made._stated["specsys"] = str(header["SPECSYS"])
        if "BMAJ" in header:
            made.reading["beam_arcsec"] = [3600 * header["BMAJ"], 3600 * header.get("BMIN", header["BMAJ"])]
        return made

    def _contents(self) -> tuple[bytes, bytes, dict[str, str]]:
        """The two arrays as doubles, and what a file of them would state."""
        axis, intensity = _doubles("frequency", self.frequency), _doubles("intensity", self.intensity)
        if len(axis) != len(intensity):
            raise SpectrumError(f"frequency has {len(axis) // 8} channels, and intensity has {len(intensity) // 8}")
        arrays = {"axis_unit": self.frequency, "unit": self.intensity}
        units = {key: str(getattr(array, "unit", None) or "") for key, array in arrays.items()}
        return axis, intensity, {key: unit for key, unit in units.items() if unit} | self._stated


def _doubles(name: str, array: Any) -> bytes:
    import numpy as np

    try:
        if np.iscomplexobj(array):
            raise TypeError("it is complex")
        values = np.array(getattr(array, "unmasked", array), dtype=float)
    except (TypeError, ValueError) as error:
        raise SpectrumError(f"{name} is no array of real numbers: {error}") from None
    if values.ndim != 1 or values.size == 0:
        raise SpectrumError(f"{name} has the shape {values.shape}: give one value for each channel")
    if isinstance(getattr(array, "mask", None), np.ndarray):
        values[array.mask] = np.nan
    return bytes(values)


class Survey(Sequence[Spectrum]):
    """Windows in MHz and K, in ascending order, as `read_survey` and `simulate` give them.

    Attributes
    ----------
    notes
        What the readers found, assumed or repaired.
    """

    def __init__(self, description: str, brightness: list[bytes]) -> None:
        import numpy as np
        from astropy import units

        survey = json.loads(description)
        self.notes: list[str] = survey["notes"]
        self._windows = []
        for window, temp_k in zip(survey["windows"], brightness, strict=True):
            intensity = np.frombuffer(temp_k, dtype=np.float32) * units.K
            frequency = (window["first_mhz"] + window["step_mhz"] * np.arange(len(intensity))) * units.MHz
            beam = window["beam"]
            reading = {
                "dish_m": beam["Dish"]["diameter_m"] if "Dish" in beam else None,
                "beam_arcsec": list(beam["Gaussian"].values()) if "Gaussian" in beam else None,
                "noise_k": window["noise_k"],
                "continuum_k": window["continuum_k"],
            }
            # They have been cleaned once, and a second pass would change them.
            cleaned = {"repair": False, "subtract_continuum": False, "trim_channels": 0}
            self._windows.append(Spectrum(frequency, intensity, **plain("", reading), **cleaned))
            self._windows[-1]._frame = json.dumps(survey["frame"])

    @overload
    def __getitem__(self, index: int) -> Spectrum: ...
    @overload
    def __getitem__(self, index: slice) -> list[Spectrum]: ...
    def __getitem__(self, index: int | slice) -> Spectrum | list[Spectrum]:
        return self._windows[index]

    def __len__(self) -> int:
        return len(self._windows)

    def __repr__(self) -> str:
        return f"<Survey of {len(self)} windows and {len(self.frequency)} channels>"

    @property
    def frequency(self) -> Quantity:
        """The frequencies of all windows, end to end."""
        import numpy as np

        return np.concatenate([window.frequency for window in self])

    @property
    def intensity(self) -> Quantity:
        """A copy of the brightness of all windows, end to end."""
        import numpy as np

        return np.concatenate([window.intensity for window in self])

    def plot(self, range_mhz: Any = None, ax: Axes | None = None) -> Axes:
        """Draws the spectrum, or the part between two frequencies."""
        from . import _plots

        curves = {"Data": self.intensity.to_value("K")}
        return _plots.spectrum(self.frequency.to_value("MHz"), curves, plain("range_mhz", range_mhz), ax)


def read_survey(source: Any, **settings: Any) -> Survey:
    """Reads spectra as `run` would, and gives them in MHz and K, less their continuum."""
    with scratch() as folder:
        return Survey(*wait_for(_core.survey, files(source, folder) + flags(settings)))


def files(source: Any, folder: Path) -> list[str]:
    """The paths that name a source to a command. What is only in memory is written to the folder."""
    items = list(source) if isinstance(source, Sequence) and not isinstance(source, str | bytes) else [source]
    if hasattr(source, "writeto"):
        # astropy's HDUList is a list, but one file.
        items = [source]
    if not items:
        raise SpectrumError("there is no spectrum: the list is empty")
    tables = [_table(item, folder, number) for number, item in enumerate(items, 1)]
    paths = [table["file"] for table in tables]
    if len(paths) > 1 and any(path.lower().endswith(".toml") or os.path.isdir(path) for path in paths):
        raise SpectrumError("give one survey file, or the spectra of one survey")
    if all(len(table) == 1 for table in tables):
        return paths
    (folder / "survey.toml").write_text(toml({"spectrum": tables}), encoding="utf-8")
    return [str(folder / "survey.toml")]


def _table(item: Any, folder: Path, number: int) -> dict[str, Any]:
    """A ``[[spectrum]]`` table."""
    if isinstance(item, str | os.PathLike):
        return {"file": str(absolute(item))}
    if hasattr(item, "spectral_axis") and hasattr(item, "flux"):
        item = Spectrum._of_specutils(item)
    if isinstance(item, Spectrum):
        path = folder / f"spectrum{number}"
        _core.write_spectrum(path, *item._contents(), item._frame)
        return {"file": str(path), **plain("", item.reading)}
    if hasattr(item, "colnames"):
        path = folder / f"table{number}.ecsv"
        item.write(path, format="ascii.ecsv")
    elif hasattr(item, "writeto"):
        path = folder / f"input{number}.fits"
        item.writeto(path, output_verify="ignore")
    elif hasattr(item, "spectral_axis"):
        path = folder / f"input{number}.fits"
        item.write(str(path), format="fits")
    else:
        raise TypeError(
            f"a spectrum cannot be a {type(item).__name__}: give a path, a Spectrum(frequency, intensity), an astropy "
            "Table or HDU, or an object of specutils or spectral-cube"
        )
    return {"file": str(path)}
