"""Rigid, affine and deformable transforms."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arrays import is_instance
from ._call import Call, Input
from ._errors import InputError, public
from ._grid import Grid, core_grid, numbers
from ._images import Image, grid_like, of_same_kind


@dataclass(frozen=True, init=False, eq=False)
class Transform:
    """Leads from a position in the fixed image to the one in the moving image that shows the same, as in ITK.

    `matrix` is 4 x 4, in mm and LPS. `second @ first` chains two, and calling one moves points (x, y, z). A
    deformable one has no matrix: see `from_field` and `field`.

    >>> shift = Transform([[1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    >>> shift.inverse()([5, 1, 2]).tolist()
    [0.0, 1.0, 2.0]
    """

    matrix: NDArray[np.float64]

    def __init__(self, matrix: ArrayLike | None = None) -> None:
        rows = np.eye(4) if matrix is None else numbers(matrix, "the matrix", 4, 4)
        if not np.allclose(rows[3], (0, 0, 0, 1), atol=1e-9):
            raise InputError(f"the last row of the matrix is {rows[3].tolist()}, not 0 0 0 1; is it transposed?")
        public(_core.Transform)(rows[:3].ravel().tolist())  # The library's checks.
        rows.flags.writeable = False
        vars(self).update(matrix=rows)

    @classmethod
    def from_sitk(cls, transform: Any) -> Transform:
        """From any linear transform of SimpleITK, a displacement field transform, or a composite of those."""
        kind = transform.Downcast()
        if transform.GetDimension() == 3 and hasattr(kind, "GetDisplacementField"):
            return cls.from_field(kind.GetDisplacementField())
        if not transform.IsLinear() and hasattr(kind, "GetNthTransform"):
            parts = [cls.from_sitk(kind.GetNthTransform(n)) for n in range(kind.GetNumberOfTransforms())]
            return functools.reduce(operator.matmul, parts)
        if not transform.IsLinear() or transform.GetDimension() != 3:
            raise InputError(
                f"a {transform.GetName()} is no linear transform of volumes; give a rigid or an affine one, or a field"
            )
        offset = np.array(transform.TransformPoint((0, 0, 0)))
        columns = [transform.TransformVector(axis, (0, 0, 0)) for axis in np.eye(3).tolist()]
        return cls(np.vstack([np.column_stack([*columns, offset]), (0, 0, 0, 1)]))

    @staticmethod
    def from_field(field: Any) -> Transform:
        """From shifts in mm and LPS: a vector image of SimpleITK, a NIfTI image as ANTs and `twinvox register` write
        it, or a `twinvox.Image` of the shape (3, z, y, x).
        """
        shifts = _shifts_in(field)
        data = np.array(shifts.data, np.float32, order="C")
        data.flags.writeable = False
        return _Chain([(Image(data, shifts.grid), False)])

    @property
    def is_linear(self) -> bool:
        """Whether it holds no field."""
        return True

    @public
    def field(self, like: Any) -> Image:
        """Its shifts at the voxels of an image or a `Grid`, as `from_field` takes them."""
        grid = grid_like(like, "like")
        compute = functools.partial(_core.displacement_field, core_transform(self))
        shifts: Image = on_grid("field", grid, compute, shape=(3, *grid.shape))
        return shifts

    @public
    def jacobian(self, like: Any) -> Any:
        """The volume that each voxel of an image or a `Grid` leads to, over its own."""
        return on_grid("jacobian", like, functools.partial(_core.jacobian, core_transform(self)))

    def to_sitk(self) -> Any:
        """A `SimpleITK.AffineTransform`, or else a `CompositeTransform`."""
        return importlib.import_module("SimpleITK").AffineTransform(
            self.matrix[:3, :3].ravel().tolist(), self.matrix[:3, 3].tolist()
        )

    def inverse(self) -> Transform:
        return Transform(np.linalg.inv(self.matrix))

    def __matmul__(self, first: Transform) -> Transform:
        if not isinstance(first, Transform):
            raise InputError(f"a Transform chains with no {type(first).__name__}; use Transform.from_sitk or a matrix")
        if self.is_linear and first.is_linear:
            return Transform(self.matrix @ first.matrix)
        return _Chain(_links_of(first) + _links_of(self))

    def __call__(self, points: ArrayLike) -> NDArray[np.float64]:
        moved: NDArray[np.float64] = np.asarray(points, np.float64) @ self.matrix[:3, :3].T + self.matrix[:3, 3]
        return moved


Link = tuple[Transform | Image, bool]
"""A linear transform or a field, and whether its inverse is meant."""


class _Chain(Transform):
    """A position goes through the links in their order."""

    links: list[Link]

    def __init__(self, links: list[Link]) -> None:
        vars(self).update(links=links)
        core_transform(self)  # The library's checks.

    def __repr__(self) -> str:
        return f"<deformable Transform of {len(self.links)} part{'s' * (len(self.links) > 1)}>"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a deformable transform has no {name}" + "; see its field()" * (name == "matrix"))

    @property
    def is_linear(self) -> bool:
        return False

    def to_sitk(self) -> Any:
        sitk = importlib.import_module("SimpleITK")
        whole = sitk.CompositeTransform(3)
        for link, is_inverted in reversed(self.links):
            if isinstance(link, Transform):
                whole.AddTransform((link.inverse() if is_inverted else link).to_sitk())
                continue
            if is_inverted:
                raise InputError("SimpleITK cannot invert a field; convert Transform.from_field(transform.field(like))")
            vectors = sitk.GetImageFromArray(np.moveaxis(link.data, 0, -1).astype(np.float64), isVector=True)
            vectors.SetSpacing(link.grid.spacing)
            vectors.SetOrigin(link.grid.origin)
            vectors.SetDirection(sum(link.grid.direction, ()))
            whole.AddTransform(sitk.DisplacementFieldTransform(vectors))
        return whole

    def inverse(self) -> Transform:
        return _Chain([(link, not is_inverted) for link, is_inverted in reversed(self.links)])

    @public
    def __call__(self, points: ArrayLike) -> NDArray[np.float64]:
        moved, whole = np.array(points, np.float64, order="C"), core_transform(self)
        if moved.shape[-1:] != (3,):
            raise InputError(f"the points have the shape {moved.shape}; give (x, y, z) along the last axis")
        Call("points", uses_gpu=False).run(
            lambda run: _core.move_points(whole, moved.ctypes.data, moved.size // 3, run)
        )
        return moved


def _links_of(transform: Transform) -> list[Link]:
    return transform.links if isinstance(transform, _Chain) else [(transform, False)]


def _shifts_in(field: Any) -> Image:
    if is_instance(field, "SimpleITK", "Image") and field.GetDimension() == field.GetNumberOfComponentsPerPixel() == 3:
        vectors = importlib.import_module("SimpleITK").GetArrayViewFromImage(field)
        grid = Grid(vectors.shape[:3], field.GetSpacing(), field.GetOrigin(), field.GetDirection())
        return Image(np.moveaxis(vectors, -1, 0), grid)
    if is_instance(field, "nibabel", "Nifti1Pair") and field.shape[3:] == (1, 3):
        kind, _, name = field.header.get_intent()
        signs = {"vector": (1, 1, 1), "displacement vector": (-1, -1, 1)}.get(kind)
        if signs and name not in ("NREG_TRANS", "Mapping") and field.header.get_xyzt_units()[0] in ("mm", "unknown"):
            return Image.from_affine(
                np.asarray(field.dataobj, np.float32)[:, :, :, 0] * np.array(signs, np.float32), field.affine
            )
    if isinstance(field, Image) and np.shape(field.data)[:-3] == (3,):
        given = Input(field, "the field")
        return Image(given.library.to_host(given.array), field.grid)
    raise InputError(
        "that is no displacement field as ITK has them; give a vector image of SimpleITK, a NIfTI image of the shape "
        "(x, y, z, 1, 3) with the intent 'vector', or a twinvox.Image of the shape (3, z, y, x)"
    )


@public
def core_transform(transform: Any) -> _core.Transform:
    if is_instance(transform, "SimpleITK", "Transform"):
        transform = Transform.from_sitk(transform)
    if not isinstance(transform, Transform):
        raise InputError(f"a transform is a {type(transform).__name__}; give a twinvox.Transform or one of SimpleITK's")
    if transform.is_linear:
        return _core.Transform(transform.matrix[:3].ravel().tolist())
    parts, call = [], Call("field", uses_gpu=False)
    for link, is_inverted in _links_of(transform):
        part = (
            core_transform(link)
            if isinstance(link, Transform)
            else _core.Transform.from_field(call.image(Input(link, "the field")))
        )
        parts.append(part.inverse() if is_inverted else part)
    return functools.reduce(_core.Transform.then, parts)


def on_grid(
    operation: str,
    like: Any,
    compute: Callable[[_core.Grid, _core.Output, _core.RunOptions], _core.Report],
    dtype: DTypeLike = np.float32,
    shape: tuple[int, ...] | None = None,
) -> Any:
    """What the library computes for the grid of `like`, as an image of that kind, or an `Image` for a `Grid`."""
    grid = grid_like(like, "like")
    values = np.empty(shape or grid.shape, np.float32)
    out = _core.Output.on_host(values.ctypes.data, values.size)
    Call(operation).run(lambda run: compute(core_grid(grid), out, run))
    result = values.astype(dtype, copy=False)
    return Image(result, grid) if isinstance(like, Grid) else of_same_kind(result, grid, like)
