"""Where the samples of an array lie."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._errors import InputError, public

Triple = tuple[float, float, float]
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def numbers(values: Any, name: str, *shape: int | None) -> NDArray[np.float64]:
    """An array of this shape, in which None stands for any length. One number fills a short list."""
    if getattr(values, "requires_grad", False):
        raise InputError(f"twinvox has no gradient with respect to {name}; detach it")
    try:
        array = np.array(np.asarray(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.ndim == 0 and len(shape) == 1 and shape[0] is not None:
        array = np.full(shape[0], array)
    if array.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    ):
        wanted = " x ".join("n" if size is None else str(size) for size in shape) or "one"
        raise InputError(f"{name} has the shape {array.shape}; give {wanted} number{'s' * bool(shape)}")
    return array


def sizes(values: Sequence[SupportsIndex] | SupportsIndex, name: str, count: int) -> tuple[int, ...]:
    """One size fills the list."""
    given: Any = values if np.ndim(values) else [values] * count  # type: ignore[arg-type]
    try:
        whole = tuple(operator.index(value) for value in given)
    except TypeError:
        whole = ()
    if len(whole) != count or not all(0 < size < 2**62 for size in whole):
        raise InputError(f"{name} is {values!r}; give {count} whole number{'s' * (count > 1)} above zero")
    return whole


@dataclass(frozen=True, init=False)
class Grid:
    """Where the voxels of a volume lie, in mm, as in ITK.

    `shape` is that of the array, (z, y, x). `spacing` is along its axes in the other order, (x, y, z), and each column
    of `direction` is one of those axes in the world. `origin` is the centre of the first voxel; by default the grid is
    centred on zero. For CT, `Geometry.grid` makes one whose slices lie across the rotation axis.

    >>> Grid((2, 3, 5), spacing=(1, 1, 2)).origin
    (-2.0, -1.0, -1.0)
    """

    shape: tuple[int, int, int]
    spacing: Triple
    origin: Triple
    direction: tuple[Triple, Triple, Triple]

    def __init__(
        self,
        shape: Sequence[int] | int,
        spacing: ArrayLike = 1.0,
        origin: ArrayLike | None = None,
        direction: ArrayLike | None = None,
    ) -> None:
        size = sizes(shape, "shape", 3)
        steps = numbers(spacing, "spacing", 3)
        axes = (
            np.eye(3)
            if direction is None
            else numbers(
                np.reshape(direction, (-1, 3)) if np.shape(direction) == (9,) else direction, "direction", 3, 3
            )
        )
        first = -0.5 * (axes * steps) @ np.subtract(size[::-1], 1) if origin is None else numbers(origin, "origin", 3)
        vars(self).update(
            shape=size,
            spacing=tuple(steps.tolist()),
            origin=tuple((first + 0.0).tolist()),
            direction=tuple(map(tuple, (axes + 0.0).tolist())),
        )
        public(_core.Image.on_host)(
            core_grid(self), 1, 1, _core.SampleType.float32, (0, 0, 0, 0)
        )  # The library's checks.

    @classmethod
    def from_affine(cls, shape: Sequence[int], affine: ArrayLike) -> "Grid":
        """From nibabel's matrix, which leads from (x, y, z) indices to RAS. `shape` is still (z, y, x)."""
        matrix = RAS_TO_LPS @ numbers(affine, "the affine", 4, 4)
        spacing = np.linalg.norm(matrix[:3, :3], axis=0)
        return cls(shape, spacing, matrix[:3, 3], matrix[:3, :3] / np.where(spacing > 0, spacing, 1))

    @classmethod
    def from_astra(cls, volume_geometry: dict[str, Any]) -> "Grid":
        """From what `astra.create_vol_geom` returns for a volume."""
        if "GridSliceCount" not in volume_geometry:
            raise InputError("ASTRA's two-dimensional geometries are not supported; describe a volume of one slice")
        size = np.array([volume_geometry[f"Grid{axis}Count"] for axis in ("Col", "Row", "Slice")])
        window = volume_geometry.get("option", {})
        low, high = (
            np.array(
                [window.get(f"Window{end}{axis}", side * count / 2) for axis, count in zip("XYZ", size, strict=True)]
            )
            for end, side in (("Min", -1), ("Max", 1))
        )
        spacing = (high - low) / size
        return cls(size[::-1].tolist(), spacing, low + spacing / 2)

    @property
    def affine(self) -> NDArray[np.float64]:
        """nibabel's matrix, from (x, y, z) indices to RAS."""
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([np.multiply(self.direction, self.spacing), self.origin])
        return RAS_TO_LPS @ matrix + 0.0


def core_grid(grid: Grid) -> _core.Grid:
    return _core.Grid(grid.shape[::-1], grid.spacing, grid.origin, sum(grid.direction, ()))


def grid_from_core(grid: _core.Grid) -> Grid:
    return Grid(grid.size[::-1], grid.spacing, grid.origin, grid.direction)
