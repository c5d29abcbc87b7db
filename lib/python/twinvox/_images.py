"""Images, which are arrays with a grid: the package's own, nibabel's and SimpleITK's."""

import os
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Library, is_instance, recognised
from ._errors import InputError, ResultWarning, warn
from ._grid import Grid


def _reversed(array: Any, library: Library) -> Any:
    return library.permuted(array, tuple(reversed(range(len(array.shape)))))


@dataclass(frozen=True, eq=False)
class Image:
    """An array of any library with its grid. `data` is (z, y, x), or (volume, z, y, x) for a series.

    >>> image = Image.from_affine(np.zeros((96, 96, 60, 7)), np.diag([2, 2, 2.5, 1]))
    >>> image.data.shape, image.grid.spacing
    ((7, 60, 96, 96), (2.0, 2.0, 2.5))
    """

    data: Any
    grid: Grid

    def __post_init__(self) -> None:
        shape = tuple(np.shape(self.data))
        if len(shape) not in (3, 4) or shape[-3:] != self.grid.shape:
            raise InputError(
                f"the data have the shape {shape}, and the grid {self.grid.shape}; "
                "give (z, y, x) or (volume, z, y, x). Image.from_affine takes nibabel's order"
            )

    @classmethod
    def from_affine(cls, data: Any, affine: ArrayLike) -> "Image":
        """From an array in the order of nibabel and DIPY, (x, y, z) or (x, y, z, volume), and its matrix to RAS."""
        data = _reversed(*recognised(data, "the data"))
        return cls(data, Grid.from_affine(data.shape[-3:], affine))

    def to_affine(self) -> tuple[Any, np.ndarray[Any, np.dtype[np.float64]]]:
        """The array and the matrix that `from_affine` takes."""
        return _reversed(*recognised(self.data, "the data")), self.grid.affine


def _is_nibabel(value: object) -> bool:
    return is_instance(value, "nibabel.spatialimages", "SpatialImage")


def _is_sitk(value: object) -> bool:
    return is_instance(value, "SimpleITK", "Image")


def _millimetres_in_unit(image: Any) -> float:
    unit = image.header.get_xyzt_units()[0] if hasattr(image.header, "get_xyzt_units") else "mm"
    return {"meter": 1e3, "micron": 1e-3}.get(unit, 1.0)


def _has_forms(image: Any) -> bool:
    return is_instance(image, "nibabel", "Nifti1Pair")


def _nibabel_grid(image: Any) -> Grid:
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    return Grid.from_affine(image.shape[2::-1], np.diag([_millimetres_in_unit(image)] * 3 + [1]) @ affine)


def grid_of(value: Any, name: str) -> Grid | None:
    """None for a bare array. It reads no samples."""
    if isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is the name of a file; read it first, as with nibabel, SimpleITK or ct.read_scan")
    if isinstance(value, Image):
        return value.grid
    if _is_nibabel(value):
        if len(value.shape) < 3 or np.prod(value.shape[4:]) != 1:
            raise InputError(f"{name} has the shape {value.shape}; give a volume or a series of volumes")
        if _has_forms(value) and not value.header["qform_code"] and not value.header["sform_code"]:
            warn(
                f"{name} has neither a qform nor an sform, so it is placed as nibabel guesses, and not as the program "
                "and ITK do; give it one, with set_sform",
                ResultWarning,
            )
        return _nibabel_grid(value)
    if _is_sitk(value):
        axes = value.GetDimension()
        if axes not in (3, 4) or value.GetNumberOfComponentsPerPixel() != 1:
            raise InputError(
                f"{name} has {axes} axes and pixels of the type {value.GetPixelIDTypeAsString()}; "
                "give a grey volume or a series"
            )
        direction = np.reshape(value.GetDirection(), (axes, axes))[:3, :3]
        return Grid(value.GetSize()[2::-1], value.GetSpacing()[:3], value.GetOrigin()[:3], direction)
    return None


def grid_like(value: Any, name: str) -> Grid:
    """A grid, or that of an image."""
    grid = value if isinstance(value, Grid) else grid_of(value, name)
    if grid is None:
        raise InputError(
            f"{name} is a {type(value).__name__}; give a twinvox.Grid, as geometry.grid() makes one, or an image"
        )
    return grid


def array_of(value: Any) -> Any:
    """In the package's order. It may refer to the memory of `value`."""
    if isinstance(value, Image):
        return value.data
    if _is_nibabel(value):
        return np.asanyarray(value.dataobj).reshape(value.shape[:4], order="A").T
    return sys.modules["SimpleITK"].GetArrayViewFromImage(value) if _is_sitk(value) else value


def _nibabel_image(array: Any, grid: Grid, source: Any, like: Any) -> Any:
    kind = type(source)
    if _nibabel_grid(source) == grid:
        result = kind(array.T, source.affine, source.header)
    elif not is_instance(source, "nibabel", "AnalyzeImage"):
        result = kind(array.T, grid.affine)
    elif _has_forms(like) and _has_forms(source) and _nibabel_grid(like) == grid:
        # Only the geometry is that image's: its qform, its sform and what they refer to.
        result = kind(array.T, like.affine, dtype=array.dtype)
        result.header.set_qform(*like.header.get_qform(coded=True))
        result.header.set_sform(*like.header.get_sform(coded=True))
        result.header.set_xyzt_units(like.header.get_xyzt_units()[0])
    else:
        # An Analyze header cannot place a grid, and its subclass for NIfTI can.
        result = (kind if _has_forms(source) else sys.modules["nibabel"].Nifti1Pair)(
            array.T, grid.affine, dtype=array.dtype
        )
        result.header.set_xyzt_units("mm")
    result.set_data_dtype(array.dtype)
    if _has_forms(source):
        result.header.set_xyzt_units(result.header.get_xyzt_units()[0], source.header.get_xyzt_units()[1])
        result.header["cal_min"] = result.header["cal_max"] = 0
    if array.ndim == 4 and len(source.shape) > 3:
        result.header.set_zooms(result.header.get_zooms()[:3] + source.header.get_zooms()[3:4])
    return result


def _sitk_image(array: Any, grid: Grid, source: Any) -> Any:
    result = sys.modules["SimpleITK"].GetImageFromArray(array, isVector=False)
    extra = slice(3, array.ndim)
    direction = np.eye(array.ndim)
    direction[:3, :3] = grid.direction
    result.SetSpacing(grid.spacing + (*source.GetSpacing(), 1.0)[extra])
    result.SetOrigin(grid.origin + (*source.GetOrigin(), 0.0)[extra])
    result.SetDirection(direction.ravel().tolist())
    return result


def of_same_kind(array: Any, grid: Grid, source: Any, like: Any = None) -> Any:
    """An image of the kind of `source`, or just the array if that is one. The grid may be that of the image `like`."""
    if isinstance(source, Image):
        return Image(array, grid)
    if _is_nibabel(source):
        return _nibabel_image(array, grid, source, like)
    return _sitk_image(array, grid, source) if _is_sitk(source) else array
