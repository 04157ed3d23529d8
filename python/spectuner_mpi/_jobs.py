"""Runs the library on another thread, while this one shows its progress and listens for Ctrl-C."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from . import _core
from ._arguments import PathLike, absolute
from .errors import Error, SettingsError

T = TypeVar("T")

TICK_S = 0.05
# A shorter job shows no bar.
BAR_AFTER_S = 0.5
# After Ctrl-C, a job gets this long to save its work. A download or an import takes no notice, and is left behind.
STOPPING_S = 5.0
MOST_THREADS = 4096

log = logging.getLogger("spectuner_mpi")
threads: int | None = None


def set_threads(count: int | None) -> None:
    """Sets how many threads compute from now on. None, the default, gives one for each CPU."""
    global threads
    if count is not None and not 1 <= count <= MOST_THREADS:
        raise SettingsError(f"give a number of threads from 1 to {MOST_THREADS}, or None")
    _core.set_threads(count)
    threads = count


def wait_for(function: Callable[..., T], *args: Any, progress: bool | None = None) -> T:
    """Calls one of the library's functions. By default there is a bar on a terminal and in a notebook."""
    watcher, done = _core.watcher(), threading.Event()
    answers: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            answers.append(_core.watch(watcher, lambda: function(*args)))
        except BaseException as error:  # noqa: BLE001 (the caller's thread raises it)
            errors.append(error)
        done.set()

    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    bar, start = None, time.monotonic()
    try:
        threading.Thread(target=work, name="spectuner_mpi", daemon=True).start()
        while not done.wait(TICK_S):
            _pass_on_messages()
            phase, finished, total = _core.progress(watcher)
            if progress and total > 0 and time.monotonic() - start > BAR_AFTER_S:
                bar = _new_bar() if bar is None else bar
                bar.n, bar.total = finished, total
                bar.set_description_str(phase)
    except BaseException:
        _core.stop(watcher)
        done.wait(STOPPING_S)
        raise
    finally:
        if bar is not None:
            bar.close()
        _pass_on_messages()
    if errors:
        raise errors.pop()
    return answers[0]


def execute(args: list[str], progress: bool | None = None) -> None:
    """Runs a command that fits."""
    if threads and not any(arg.startswith("--threads=") for arg in args):
        args = [*args, f"--threads={threads}"]
    try:
        wait_for(_core.execute, args, progress=progress)
    finally:
        # A job's own number of threads would otherwise hold for later calls.
        _core.set_threads(threads)


def _pass_on_messages() -> None:
    for level, text in _core.messages():
        log.log(level, "%s", text)


def _new_bar() -> Any:
    with warnings.catch_warnings():
        # Without ipywidgets, a notebook gets a bar of text, which serves as well.
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    return tqdm(leave=False, bar_format="{elapsed} {bar} {n}/{total} {desc}")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for inputs that are in memory. Its path would mean nothing in a message, so it is left out."""
    with tempfile.TemporaryDirectory(prefix="spectuner-") as folder:
        try:
            yield Path(folder)
        except Error as error:
            error.args = (str(error).replace(f"in {folder}/survey.toml: ", "").replace(f"{folder}/", ""),)
            raise


class Folder:
    """Where a job writes: the user's folder, or a temporary one that goes when this object does."""

    def __init__(self, path: PathLike | None) -> None:
        self.is_temporary = path is None
        self.path = absolute(tempfile.mkdtemp(prefix="spectuner-") if path is None else path)
        if self.is_temporary:
            weakref.finalize(self, _remove, self.path, os.getpid())

    def __reduce__(self) -> tuple[type[Folder], tuple[Path]]:
        if self.is_temporary:
            raise TypeError("these results are in a temporary folder: give out=, or save() them, to pickle them")
        return Folder, (self.path,)


def _remove(path: Path, owner: int) -> None:
    # A forked child must leave its parent's results alone.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
