"""From Python's values to the command line's flags."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w

from . import _core
from .errors import SettingsError

PathLike: TypeAlias = str | os.PathLike[str]

# What a name may end in, and astropy's spelling of it.
UNITS = {
    "arcsec": "arcsec",
    "arcsec2": "arcsec2",
    "cm2": "cm-2",
    "cm3": "cm-3",
    "deg": "deg",
    "k": "K",
    "kms": "km/s",
    "m": "m",
    "mhz": "MHz",
    "s": "s",
}
# Flags that take no value, and keywords whose flags have no unit in their names.
SWITCHES = {"force", "rest", "trace"}
FLAGS = {"range_mhz": "range", "strip_mhz": "strip", "windows_mhz": "window"}
# Keys of a survey file that, like its tables, have no flags of their own.
WITHOUT_FLAGS = {"ignore_mhz", "name"}


def absolute(path: PathLike) -> Path:
    return Path(path).expanduser().absolute()


def plain(key: str, value: Any) -> Any:
    """The value in Python's own types, and in the unit that its key ends in."""
    if isinstance(value, Mapping):
        return {name: plain(name, item) for name, item in value.items() if item is not None}
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.startswith("~/")):
        return str(absolute(value))
    if hasattr(value, "major") and hasattr(value, "minor"):
        # A beam of radio_beam is also a Quantity, of its area.
        return plain(key, [value.major, value.minor])
    if getattr(value, "unit", None) is not None:
        value = _in_unit(key, value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | set | range):
        return [plain(key, item) for item in value]
    return value


def _in_unit(key: str, value: Any) -> Any:
    from astropy import units

    unit = UNITS.get(key.rpartition("_")[2], "")
    try:
        return units.Quantity(value).to_value(unit)
    except units.UnitsError:
        wanted = f"a unit like {unit}" if unit else "no unit"
        raise SettingsError(f"{key} takes {wanted}, and was given {value.unit}") from None


def flags(options: Mapping[str, Any]) -> list[str]:
    """Numbers in a list are joined by commas. Names, paths and lists in a list each repeat the flag."""
    words = []
    for key, value in plain("", options).items():
        flag = "--" + FLAGS.get(key, key).replace("_", "-")
        if key in SWITCHES:
            words += [flag] if value else []
        elif key == "species" and value == []:
            raise SettingsError("species is empty: name some, or leave it out for all")
        elif isinstance(value, dict) or key in WITHOUT_FLAGS:
            words.append("--set=" + toml({key: value}))
        elif isinstance(value, list) and all(isinstance(item, str | list) for item in value):
            words += [f"{flag}={_word(item)}" for item in value]
        else:
            words.append(f"{flag}={_word(value)}")
    return words


def _word(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_word, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def toml(table: Mapping[str, Any]) -> str:
    try:
        return str(tomli_w.dumps(table))
    except TypeError as error:
        raise SettingsError(f"a value is neither a number, a name nor a list of them: {error}") from None


def names(species: str | Iterable[str]) -> list[str]:
    return [species] if isinstance(species, str) else list(species)


def place_of(species: str, among: list[str]) -> int:
    place = _core.find_species(among, species)
    if place is None:
        raise KeyError(f"there is no {species} among {', '.join(among)}")
    return place
