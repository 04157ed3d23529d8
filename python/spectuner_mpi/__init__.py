"""Says which molecule made each line of a radio spectrum, and how much of it there is.

>>> import spectuner_mpi as sm
>>> results = sm.run(sm.example())
>>> results.totals["species", "beam_column_cm2", "abundance"]

A keyword that ends in a unit, such as ``dish_m``, takes a number in that unit or an astropy Quantity.
"""

# NumPy, astropy and matplotlib are imported where they are used: together they take longer to load than a run takes.

from . import catalog
from ._core import VERSION as __version__
from ._jobs import set_threads
from .errors import CatalogError, Error, ModelError, OutputError, ResultsError, SettingsError, SpectrumError
from .follow_ups import Posterior, Stack
from .maps import Maps, map
from .model import Component, Fixed, Model, Molecule, Tied, Within
from .prepared import PreparedModel, prepare, simulate
from .results import Report, Results, example, read, run
from .spectra import Spectrum, Survey, read_survey

__all__ = [
    "CatalogError",
    "Component",
    "Error",
    "Fixed",
    "Maps",
    "Model",
    "ModelError",
    "Molecule",
    "OutputError",
    "Posterior",
    "PreparedModel",
    "Report",
    "Results",
    "ResultsError",
    "SettingsError",
    "Spectrum",
    "SpectrumError",
    "Stack",
    "Survey",
    "Tied",
    "Within",
    "__version__",
    "catalog",
    "example",
    "map",
    "prepare",
    "read",
    "read_survey",
    "run",
    "set_threads",
    "simulate",
]
