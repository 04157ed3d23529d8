"""The spectrum of a model: once, or again and again for a fit of your own."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._arguments import PathLike, flags, names, plain
from ._jobs import scratch, wait_for
from ._tables import table
from .errors import ModelError, SettingsError
from .model import Model, as_file
from .results import Results
from .spectra import Survey, files

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


def simulate(model: Model | PathLike, like: Any = None, **options: Any) -> Survey:
    """Computes a model's spectrum, as ``spectuner-mpi model`` does.

    Parameters
    ----------
    model
        A `Model`, or the path of a model.toml, a molfit file or a run's folder.
    like
        What gives the channels and the beams: `Results`, any source that `run` takes, or an array of evenly spaced,
        ascending frequencies.
    **options
        The command's flags, such as ``dish_m``, ``beam_arcsec``, ``catalog``, ``noise_k`` and ``seed``.
        In the place of ``like``, ``windows_mhz`` is a list of ``(first, last, step)``.
    """
    with _arguments(model, like, options) as args:
        return Survey(*wait_for(_core.simulate, args))


def prepare(
    model: Model | PathLike, like: Any = None, *, vary: str | Iterable[str] = (), bin: int = 1, **options: Any
) -> PreparedModel:
    """Lays a model out on some channels, so that it can be evaluated in microseconds.

    ``model``, ``like`` and the options are as for `simulate`. With `Results` as ``like``, the channels, the data and
    the noise are those that the run fitted: binned, and less the baseline.

    Parameters
    ----------
    vary
        Species, or names of parameters. By default all numbers vary that the model does not fix. The other molecules
        are computed once, and are part of every spectrum.
    bin
        How many channels to average into one, unless ``like`` is a run.
    """
    if bin < 1:
        raise SettingsError("bin must be 1 or more")
    with _arguments(model, like, options) as args:
        handle = wait_for(_core.prepare, args, names(vary), bin)
    paths = {key: options.get(key, getattr(model, key, None)) for key in ("catalog", "rates")}
    return PreparedModel(handle, paths)


@contextmanager
def _arguments(model: Model | PathLike, like: Any, options: dict[str, Any]) -> Iterator[list[str]]:
    with scratch() as folder, as_file(model, folder) as path:
        if isinstance(like, Results):
            channels = {"like": like._file()}
        elif hasattr(like, "dtype") and not hasattr(like, "colnames") and not hasattr(like, "spectral_axis"):
            channels = {"windows_mhz": [_window_mhz(like)]}  # type: ignore[dict-item]
        else:
            channels = {} if like is None else {"like": _one_file(like, folder)}
        yield [path, *flags(channels), *flags(options)]


def _one_file(source: Any, folder: Path) -> Path:
    paths = files(source, folder)
    if len(paths) > 1:
        raise SettingsError("like takes one file: read several with read_survey() first")
    return Path(paths[0])


def _window_mhz(frequency: Any) -> list[float]:
    import numpy as np

    freq_mhz = np.array(plain("freq_mhz", frequency), dtype=float)
    if freq_mhz.ndim == 1 and freq_mhz.size > 1:
        even, step_mhz = np.linspace(freq_mhz[0], freq_mhz[-1], freq_mhz.size, retstep=True)
        if step_mhz > 0 and np.all(np.abs(freq_mhz - even) < 0.01 * step_mhz):
            return [float(freq_mhz[0]), float(freq_mhz[-1]), float(step_mhz)]
    raise SettingsError("the frequencies must be evenly spaced and ascending; for several windows, give windows_mhz")


class PreparedModel:
    """A function from a vector of parameters to a spectrum, which `prepare` makes.

    It releases the GIL, can be called from several threads at once, and can be pickled for a pool of processes.

    Attributes
    ----------
    names
        Those of the free parameters. Columns and densities are logarithms to base 10, and their names say so.
    values
        Their values in the model.
    bounds
        A row of the lowest values and a row of the highest: the model's own, or else all that is plausible.
    freq_mhz, data_k, noise_k
        For each channel. The data is NaN where it is blank, and both it and the noise are NaN if there is none.
    """

    def __init__(self, handle: _core.Prepared | bytes, paths: dict[str, Any]) -> None:
        import numpy as np

        self._handle = _core.unpack(handle) if isinstance(handle, bytes) else handle
        self._paths, self._np = paths, np
        description, columns = _core.describe(self._handle)
        parameters, channels = json.loads(description), table(columns)
        self.names: list[str] = [parameter["name"] for parameter in parameters]
        self.values: NDArray[np.float64] = np.array([parameter["value"] for parameter in parameters])
        self.bounds: NDArray[np.float64] = np.array([parameter["bounds"] for parameter in parameters]).T
        self.freq_mhz: NDArray[np.float64] = channels["freq_mhz"].data
        self.data_k: NDArray[np.float64] = channels["data_k"].data
        self.noise_k: NDArray[np.float64] = channels["noise_k"].data

    def __reduce__(self) -> tuple[type[PreparedModel], tuple[bytes, dict[str, Any]]]:
        return PreparedModel, (_core.pack(self._handle), self._paths)

    def __repr__(self) -> str:
        return f"<PreparedModel of {', '.join(self.names)}, on {len(self.freq_mhz)} channels>"

    def __call__(self, values: ArrayLike) -> NDArray[np.float32]:
        """The brightness in each channel, in K and in single precision."""
        return self._np.frombuffer(_core.spectrum(self._handle, self._bytes(values)), self._np.float32)

    def jacobian(self, values: ArrayLike) -> NDArray[np.float32]:
        """The analytic slopes of the spectrum, with a row for each channel and a column for each parameter.

        Give them to an optimiser: the steps of its finite differences are too small for single precision.
        """
        slopes = self._np.frombuffer(_core.jacobian(self._handle, self._bytes(values)), self._np.float32)
        return slopes.reshape(len(self.names), -1).T

    def chi_square(self, values: ArrayLike) -> float:
        """The sum of ((data - model) / noise)**2 over the channels that are not blank."""
        return _core.chi_square(self._handle, self._bytes(values))

    def model(self, values: ArrayLike) -> Model:
        """The accepted molecules with these values, to six digits."""
        model = Model._parse(_core.model_toml(self._handle, self._bytes(values)), Path())
        model.catalog, model.rates = self._paths["catalog"], self._paths["rates"]
        return model

    def _bytes(self, values: ArrayLike) -> Any:
        array = self._np.asarray(values, float)
        if array.ndim != 1:
            raise ModelError(f"the values have the shape {array.shape}: give one for each of {', '.join(self.names)}")
        return array.tobytes()
