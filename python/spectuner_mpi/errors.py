"""The exceptions, whose messages are those of the command line. A flag such as ``--dish-m`` is the keyword ``dish_m``."""


class Error(Exception):
    """The base of all the others, and what is raised where none of them fits."""


class SettingsError(Error, ValueError):
    """A survey file, a setting or an argument cannot be meant."""


class SpectrumError(Error, ValueError):
    """A spectrum or a cube cannot be read."""


class CatalogError(Error):
    """A catalogue cannot be read, or lacks a species."""


class ModelError(Error, ValueError):
    """A model cannot be read, or has a value that cannot be meant."""


class ResultsError(Error):
    """Earlier results cannot be read."""


class OutputError(Error, OSError):
    """A file or a folder cannot be written, or would replace something."""


def of_kind(kind: str, message: str) -> Error:
    """The exception for one of the Rust library's kinds of error."""
    return next((own for own in Error.__subclasses__() if own.__name__ == f"{kind}Error"), Error)(message)
