"""Running a search, and what it finds."""

from __future__ import annotations

import html
import json
import shutil
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import _core
from ._arguments import PathLike, absolute, flags, names, plain
from ._jobs import Folder, execute, log, scratch, wait_for
from ._tables import table
from .errors import OutputError, ResultsError, SettingsError
from .follow_ups import Posterior, Stack
from .model import Model, as_file
from .spectra import files

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes


def example(folder: PathLike = "spectuner-example", *, force: bool = False) -> Path:
    """Writes a simulated spectrum and a small catalogue to a folder, and gives the path of their survey file."""
    wait_for(_core.write_example, absolute(folder), force)
    return absolute(folder) / "survey.toml"


def run(
    source: Any = "survey.toml",
    *,
    out: PathLike | None = None,
    start: Model | Results | PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Results:
    """Identifies the lines of a survey and measures its molecules, as ``spectuner-mpi run`` does.

    Parameters
    ----------
    source
        A survey file; or a spectrum, or a list of the spectra of one survey. A spectrum is a path, a `Spectrum`, an
        astropy Table or HDU, a specutils Spectrum, or a cube or a spectrum of spectral-cube.
    out
        The folder for the results. Without one they last as long as the object does. With one, a run that was stopped
        resumes, and ``force=True`` replaces an earlier run.
    start
        A model or a run to take as found, so that only further species are sought.
    progress
        Whether to show a bar. By default there is one on a terminal and in a notebook.
    **settings
        Any flag of the command or table of a survey file, such as ``catalog="cdms.db"``, ``species=["CH3OH"]``,
        ``dish_m=30`` or ``bounds={"t_ex_k": [10, 300]}``. They lie on top of a survey file's own.
    """
    folder = Folder(out)
    fit("run", source, folder, start, progress, settings)
    return Results(folder)


def fit(
    command: str,
    source: Any,
    folder: Folder,
    start: Model | Results | PathLike | None,
    progress: bool | None,
    settings: dict[str, Any],
) -> None:
    """Does ``run`` or ``map``."""
    with scratch() as inputs:
        args = [command, *files(source, inputs), *flags(settings | {"out": folder.path})]
        if start is None:
            execute(args, progress)
        else:
            with as_file(start._model() if isinstance(start, Results) else start, inputs) as path:
                execute([*args, f"--from={path}"], progress)


def read(path: PathLike = "results") -> Results:
    """Reads the folder that a run wrote, or its results.h5."""
    handle = wait_for(_core.read, absolute(path))
    results = Results(Folder(path))
    results._handle = handle
    return results


class Report:
    """A run's report.html. It shows in a notebook, and serves as a path."""

    def __init__(self, folder: Folder, path: Path) -> None:
        # A temporary folder must outlive its report.
        self._folder, self.path = folder, path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Report {self.path}>"

    def _repr_html_(self) -> str:
        page = html.escape(self.path.read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{page}" style="width: 100%; height: 700px; border: none"></iframe>'


class Stored:
    """What a job has written to a folder."""

    _MAIN_FILE: str

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._path = folder.path if folder.path.is_file() else folder.path / self._MAIN_FILE
        self._version = self._present_version()
        if self._version is None:
            raise ResultsError(f"{self._path} does not exist")

    def __reduce__(self) -> tuple[type[Self], tuple[Folder]]:
        return type(self), (self._folder,)

    @property
    def folder(self) -> Path:
        """The folder with all the files that the command writes."""
        return self._path.parent

    @property
    def report(self) -> Report:
        """The interactive report."""
        return Report(self._folder, self._file().with_name("report.html"))

    def save(self, folder: PathLike) -> Self:
        """Copies all the files to a folder that is new or empty, and gives the copy."""
        target = absolute(folder)
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise OutputError(f"{target} is not an empty folder: choose another")
        if target.resolve().is_relative_to(self.folder.resolve()):
            raise OutputError(f"{target} is inside the folder that would be copied: choose another")
        shutil.copytree(self._file().parent, target, dirs_exist_ok=True)
        return type(self)(Folder(target))

    def _present_version(self) -> tuple[int, int] | None:
        return (self._path.stat().st_size, self._path.stat().st_mtime_ns) if self._path.is_file() else None

    def _file(self) -> Path:
        """Files are read when they are first needed, and must then still be this run's."""
        if self._present_version() != self._version:
            raise ResultsError(f"{self._path} has been replaced or removed since it was opened: read it again")
        return self._path


class Results(Stored):
    """What a run found. The tables have the columns of its CSV files, at full precision and with NaN for no value."""

    _MAIN_FILE = "results.h5"

    @cached_property
    def _handle(self) -> _core.Results:
        return wait_for(_core.read, self._file())

    @cached_property
    def _facts(self) -> Any:
        return json.loads(_core.facts(self._handle))

    @cached_property
    def lines(self) -> Table:
        """A row for each line of the spectrum, with the species that made it."""
        return table(_core.table(self._handle, "lines"))

    @cached_property
    def species(self) -> Table:
        """A row for each component of each entry searched: its status, parameters, errors or upper limit."""
        return table(_core.table(self._handle, "species"))

    @cached_property
    def totals(self) -> Table:
        """A row for each accepted entry: its beam-averaged column, its abundance and its isotope ratio."""
        return table(_core.table(self._handle, "totals"))

    @cached_property
    def spectrum(self) -> Table:
        """A row for each channel as it was fitted: the data, the noise, the baseline, and the model without that."""
        padded = table(_core.table(self._handle, "spectrum"))
        return padded[padded["freq_mhz"] > 0]

    @cached_property
    def model(self) -> Model:
        """The fitted model. Edit it, and call `refit`."""
        return Model.read(self._file().with_name("model.toml"))

    @property
    def v_lsr_kms(self) -> float:
        """The source's velocity."""
        return float(self._facts["v_lsr_kms"])

    @property
    def fwhm_kms(self) -> float:
        """The source's typical line width."""
        return float(self._facts["fwhm_kms"])

    @property
    def notes(self) -> list[str]:
        """Each thing that was found, assumed or repaired."""
        return list(self._facts["notes"])

    @property
    def settings(self) -> dict[str, Any]:
        """The settings as they were given."""
        return dict(json.loads(self._facts["settings"]))

    def __repr__(self) -> str:
        return str(self._facts["summary"])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        details = f"<details><summary>What was found or assumed</summary><ul>{notes}</ul></details>"
        return f"<pre>{html.escape(repr(self))}</pre>{details}"

    def _model(self) -> Model | Path:
        """The object if it may have been edited, and otherwise the file."""
        return self.model if "model" in vars(self) else self._file().with_name("model.toml")

    def plot(self, range_mhz: Any = None, *, labels: bool = True, ax: Axes | None = None) -> Axes:
        """Draws the data and the model, or the part between two frequencies. U marks an unidentified line."""
        from . import _plots

        rows = self.spectrum
        curves = {"Data": rows["data_k"] - rows["baseline_k"], "Model": rows["model_k"]}
        ax = _plots.spectrum(rows["freq_mhz"], curves, plain("range_mhz", range_mhz), ax)
        if labels:
            _plots.label_lines(ax, self.lines)
        return ax

    def refit(
        self,
        model: Model | PathLike | None = None,
        *,
        accept: str | Iterable[str] = (),
        reject: str | Iterable[str] = (),
        out: PathLike | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> Results:
        """Fits a model to this run's data, as ``spectuner-mpi refit`` does, and gives new results.

        Parameters
        ----------
        model
            A `Model`, or the path of a model.toml or a molfit file. By default it is `model`, with your edits.
        accept, reject
            Species to add to the model, and to take out of it.
        """
        folder = Folder(out)
        edits = {"accept": names(accept), "reject": names(reject), "from": self._file(), "out": folder.path}
        with scratch() as inputs, as_file(self._model() if model is None else model, inputs) as path:
            execute(["refit", path, *flags(options | edits)], progress)
        return Results(folder)

    def what(self, freq_mhz: Any, *, rest: bool = False, **options: Any) -> Table:
        """Ranks the possible carriers of a line, as ``spectuner-mpi what`` does.

        The frequency is on the spectrum's own axis, unless ``rest`` is true. The options are ``within_kms``, ``top``
        and ``catalog``.
        """
        args = [*flags(options | {"rest": rest}), "--", str(plain("freq_mhz", freq_mhz)), str(self._file())]
        return table(wait_for(_core.ask, ["what", *args]))

    def stack(self, species: str | Iterable[str], *, save: bool = False, **options: Any) -> Stack:
        """Stacks the lines of faint species, as ``spectuner-mpi stack`` does.

        The options ``t_ex_k``, ``fwhm_kms`` and ``offset_kms`` describe the gas. With ``save``, the figures and tables
        are also written to the run's folder, and appear in its report.
        """
        summary, *spectra = map(table, wait_for(_core.stack, *self._follow_up(species, options, save)))
        return Stack(summary, dict(zip(map(str, summary["species"]), spectra, strict=True)))

    def posterior(self, species: str, *, save: bool = False, progress: bool | None = None, **options: Any) -> Posterior:
        """Samples a molecule's parameters, as ``spectuner-mpi posterior`` does.

        The options are ``chains``, ``draws`` and ``seed``, and ``save`` is as for `stack`.
        """
        args = self._follow_up(species, options, save)
        summary, samples, warnings = wait_for(_core.posterior, *args, progress=progress)
        for warning in warnings:
            log.warning("%s", warning)
        return Posterior(table(summary), table(samples), warnings)

    def _follow_up(self, species: str | Iterable[str], options: dict[str, Any], save: bool) -> tuple[Any, ...]:
        try:
            stated = json.dumps(plain("", options), allow_nan=False)
        except ValueError as error:
            raise SettingsError(f"cannot use {options}: {error}") from None
        return self._handle, ",".join(names(species)), stated, self._file() if save else None

    def export(self, out: PathLike, **options: Any) -> Path:
        """Writes LaTeX tables and figures for a paper to a folder, as ``spectuner-mpi export`` does."""
        wait_for(_core.execute, ["export", str(self._file()), *flags(options | {"out": absolute(out)})])
        return absolute(out)
