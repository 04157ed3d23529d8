"""A model file as objects. The library checks its keys and values when the model is used."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tomli_w

from . import _core
from ._arguments import PathLike, absolute, names, place_of, plain
from .errors import ModelError

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Fixed:
    """A number that a fit must not change."""

    value: Any


@dataclass(frozen=True)
class Within:
    """A number that a fit must keep between two others."""

    value: Any
    low: Any
    high: Any


@dataclass(frozen=True)
class Tied:
    """Equal to the same parameter of a species' component, counted from 1."""

    species: str
    component: int = 1


class Component(SimpleNamespace):
    """A body of gas. Its attributes are the keys of a component in the model file.

    Every component needs ``size_arcsec``, ``t_ex_k``, ``column_cm2``, ``fwhm_kms`` and ``offset_kms``, unless its zone
    or the source gives them. Each is a number, a Quantity, `Fixed`, `Within`, `Tied`, or the name of one of the model's
    ``parameters``. docs/models.md has the others, such as ``foreground``, ``zone``, ``profile`` and ``n_h2_cm3``.
    """


@dataclass(slots=True)
class Molecule:
    """A species and its gas.

    Attributes
    ----------
    ratios
        Isotopologues and states that share the components, each with its column as a multiple of theirs.
    accept
        False for a candidate, which is no part of the spectrum.
    """

    species: str
    components: list[Component] = field(default_factory=list)
    ratios: dict[str, Any] = field(default_factory=dict)
    accept: bool = True


@dataclass(slots=True)
class Model:
    """All that a model file holds. ``model["CH3CN"]`` is a molecule, and ``str(model)`` is the file's text.

    Attributes
    ----------
    v_lsr_kms
        The velocity that the components' offsets are from.
    catalog, rates
        Paths of the line catalogue and of collision rates, where those of the run will not do.
    parameters, source, zones
        The file's ``[parameters]``, ``[source]`` and ``[[zone]]`` tables.
    """

    molecules: list[Molecule] = field(default_factory=list)
    v_lsr_kms: Any = None
    catalog: PathLike | list[PathLike] | None = None
    rates: PathLike | list[PathLike] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    source: dict[str, Any] = field(default_factory=dict)
    zones: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def read(cls, path: PathLike) -> Model:
        """Reads a model.toml."""
        file = absolute(path)
        try:
            return cls._parse(file.read_text(encoding="utf-8-sig"), file.parent)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"cannot read the model {file}: {error}") from None

    @classmethod
    def _parse(cls, text: str, folder: Path) -> Model:
        file = tomllib.loads(text)
        if (version := file.pop("format_version", 1)) > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, and this release reads 1 to {FORMAT_VERSION}")
        molecules = []
        for table in file.pop("molecule", []):
            components = [Component(**_read_keys(keys)) for keys in table.get("components", [])]
            molecules.append(
                Molecule(**table | {"components": components, "ratios": _read_keys(table.get("ratios", {}))})
            )
        file |= {key: [folder / path for path in names(file[key])] for key in ("catalog", "rates") if key in file}
        file |= {key: _read_keys(file[key]) for key in ("parameters", "source") if key in file}
        zones = [_read_keys(keys) for keys in file.pop("zone", [])]
        return cls(molecules, zones=zones, **file)

    def write(self, path: PathLike) -> None:
        """Writes a model.toml, in the place of any that is there."""
        absolute(path).write_text(str(self), encoding="utf-8")

    def __iter__(self) -> Iterator[Molecule]:
        return iter(self.molecules)

    def __contains__(self, species: str) -> bool:
        return _core.find_species([molecule.species for molecule in self], species) is not None

    def __getitem__(self, species: str) -> Molecule:
        """The first molecule of a species, by any name that the command takes."""
        return self.molecules[place_of(species, [molecule.species for molecule in self])]

    def __str__(self) -> str:
        molecules = [
            {
                "species": molecule.species,
                "accept": bool(molecule.accept),
                "components": [_written_keys(vars(component)) for component in molecule.components],
                "ratios": _written_keys(molecule.ratios),
            }
            for molecule in self.molecules
        ]
        file = {
            "format_version": FORMAT_VERSION,
            "v_lsr_kms": plain("v_lsr_kms", self.v_lsr_kms),
            "catalog": _paths(self.catalog),
            "rates": _paths(self.rates),
            "parameters": _written_keys(self.parameters),
            "source": _written_keys(self.source),
            "zone": [_written_keys(zone) for zone in self.zones],
            "molecule": [_stated(molecule) for molecule in molecules],
        }
        return str(tomli_w.dumps(_stated(file)))


def _stated(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, [], {})}


def _paths(paths: PathLike | Iterable[PathLike] | None) -> list[str]:
    return [str(absolute(path)) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or [])]


def _read_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {key: _read_value(value) for key, value in table.items()}


def _read_value(value: Any) -> Any:
    """Any other text stays as it is, for the library to read."""
    match value.split() if isinstance(value, str) else None:
        case ["fixed", number]:
            return Fixed(float(number))
        case [number, "within", low, high]:
            return Within(float(number), float(low), float(high))
        case ["as", species, component] if component.isdigit():
            return Tied(species, int(component))
    return value


def _written_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {key: _written_value(key, value) for key, value in table.items() if value is not None}


def _written_value(key: str, value: Any) -> Any:
    match value:
        case Fixed():
            return f"fixed {plain(key, value.value)}"
        case Within():
            return "{} within {} {}".format(*plain(key, [value.value, value.low, value.high]))
        case Tied():
            return f"as {value.species} {value.component}"
    number = plain(key, value)
    # A column such as 10**20 is too large for one of TOML's integers.
    return float(number) if type(number) is int and abs(number) > 2**53 else number


@contextmanager
def as_file(model: Model | PathLike, folder: Path) -> Iterator[str]:
    """The path that names a model to a command. An error about one of a `Model`'s lines gets that line as a note."""
    if not isinstance(model, Model):
        yield str(absolute(model))
        return
    model.write(folder / "model.toml")
    try:
        yield str(folder / "model.toml")
    except ModelError as error:
        for number, line in enumerate(str(model).splitlines(), 1):
            if f"line {number}:" in str(error):
                error.add_note(f"Line {number} of str(model) is: {line.strip()}")
        raise
