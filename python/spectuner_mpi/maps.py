"""A fit in every pixel of a cube."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._arguments import PathLike
from ._jobs import Folder
from .model import Model
from .results import Results, Stored, fit

if TYPE_CHECKING:
    from astropy.io.fits import PrimaryHDU
    from astropy.units import Quantity
    from matplotlib.axes import Axes


def map(
    source: Any,
    *,
    out: PathLike | None = None,
    start: Model | Results | PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Maps:
    """Identifies the molecules in cubes and fits them in every pixel, as ``spectuner-mpi map`` does.

    The arguments are those of `run`. A cube is the path of a FITS file, an astropy HDU, or a SpectralCube. With
    ``start``, nothing is identified, and the molecules of that model or run are mapped.
    """
    folder = Folder(out)
    fit("map", source, folder, start, progress, settings)
    return Maps(folder)


class Maps(Stored):
    """The maps of a cube. ``maps["CH3CN", "t_ex_k"]`` is an image, and ``maps["noise_k"]`` one of no molecule."""

    _MAIN_FILE = "maps.h5"

    @classmethod
    def read(cls, folder: PathLike) -> Maps:
        """Opens the folder that ``map`` wrote."""
        return cls(Folder(folder))

    @property
    def molecules(self) -> list[str]:
        """Those that have maps, and their further components."""
        return sorted(path.name for path in self._file().with_name("maps").iterdir() if path.is_dir())

    def quantities(self, molecule: str = "") -> list[str]:
        """The names of a molecule's maps, or of those that belong to no molecule."""
        return sorted(path.stem for path in (self._file().with_name("maps") / molecule).glob("*.fits"))

    @property
    def reference(self) -> Results:
        """The identification at the reference pixel. There is none if the maps started from a model."""
        results = Results(Folder(self._file().with_name("reference")))
        # A temporary folder must outlive what is read from it.
        results._folder = self._folder if self._folder.is_temporary else results._folder
        return results

    def hdu(self, molecule: str, quantity: str) -> PrimaryHDU:
        """A map with its FITS header, which has the sky coordinates."""
        from astropy.io import fits

        if quantity not in self.quantities(molecule):
            known = self.quantities(molecule) or self.molecules
            raise KeyError(f"there is no map of {quantity} for {molecule or 'the cube'}; try {', '.join(known)}")
        path = self.folder / "maps" / molecule / f"{quantity}.fits"
        return fits.PrimaryHDU(*fits.getdata(path, header=True, memmap=False))

    def __getitem__(self, key: tuple[str, str] | str) -> Quantity:
        """An image ``[y, x]``, which is NaN where nothing was measured. Flags are plain integers."""
        from astropy import units

        image = self.hdu(*(("", key) if isinstance(key, str) else key))
        values = image.data.astype(image.data.dtype.newbyteorder("="))
        return values * units.Unit(image.header.get("BUNIT", "")) if values.dtype.kind == "f" else values

    def plot(self, molecule: str, quantity: str = "beam_column_cm2", ax: Axes | None = None) -> Axes:
        """Draws a map."""
        from . import _plots

        return _plots.sky_map(self.hdu(molecule, quantity), f"{molecule} {quantity}", quantity.endswith("_cm2"), ax)

    def __repr__(self) -> str:
        return f"<Maps of {', '.join(self.molecules)}>"
