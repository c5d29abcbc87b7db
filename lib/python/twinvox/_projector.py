"""The projector and its transpose as a linear operator."""

from __future__ import annotations

import hashlib
import importlib
import itertools
import math
import weakref
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import is_recorded
from ._call import Axes, Call, Input
from ._errors import InputError, public
from ._geometry import Geometry, rays_for, rays_of
from ._grid import Grid, core_grid, grid_from_core
from ._images import grid_like

Layout = Literal["views", "astra"]


def axes_of(layout: str) -> Axes:
    if layout not in ("views", "astra"):
        raise InputError(
            f'layout is {layout!r}; give "views" for (view, row, column), or "astra" for (row, view, column)'
        )
    return (1, 0, 2) if layout == "astra" else None


class Pair:
    """What a Projector and its transpose share. PyTorch's operator knows it by its key.

    The key is a digest of what it does, since graphs that hold one are cached and exported for other processes.
    It is text, since the compiler would turn a number into a variable.
    """

    by_key: ClassVar[weakref.WeakValueDictionary[str, Pair]] = weakref.WeakValueDictionary()

    def __init__(self, geometry: Geometry, grid: Grid, model: str, layout: Layout) -> None:
        if model not in _core.ProjectorModel.__members__:
            raise InputError(f'model is {model!r}; give "joseph" or "footprint", which have exact transposes')
        self.geometry, self.grid, self.model, self.layout, self.axes = geometry, grid, model, layout, axes_of(layout)
        self.detector, self.voxels = rays_of(geometry).detector, core_grid(grid)
        self.core = _core.Projector(rays_of(geometry), self.voxels, _core.ProjectorModel[model])
        views, rows, columns = self.stack = geometry.shape
        self.stored_stack = (rows, views, columns) if self.axes else self.stack
        described = repr((grid, model, layout, geometry._has_vectors)).encode() + geometry.__getstate__()[0]
        self.key = hashlib.sha256(described).hexdigest()[:16]

    @classmethod
    def of(cls, geometry: Geometry, grid: Grid, model: str, layout: Layout) -> Pair:
        """Equal ones are one, so that a key lasts as long as any Projector that has it."""
        pair = cls(geometry, grid, model, layout)
        return cls.by_key.setdefault(pair.key, pair)

    def shapes(self, is_transposed: bool) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        """Of the input and the output."""
        return (self.stored_stack, self.grid.shape) if is_transposed else (self.grid.shape, self.stored_stack)

    def check(self, shape: tuple[int, ...], is_transposed: bool) -> None:
        wanted = self.shapes(is_transposed)[0]
        if tuple(shape[-3:]) != wanted:
            kind = "projections" if is_transposed else "a volume"
            raise InputError(
                f"the input has the shape {tuple(shape)}; give {kind} of the shape {wanted}, after any axes of a batch"
            )

    @public
    def apply(self, values: Any, is_transposed: bool, out: Any = None, waits: bool = True) -> Any:
        call = Call("backproject" if is_transposed else "project")
        given = Input(values, "the input", self.axes if is_transposed else None)
        leading = given.shape[:-3]
        self.check(
            (*leading, *(given.shape[axis - 3] for axis in is_transposed and self.axes or range(3))), is_transposed
        )
        if given.grid is not None and not is_transposed:
            check_placement(given, self.grid)
        if given.grid is not None and is_transposed:
            rays_for(self.geometry, given.shape, given.grid)  # Refuses pixels that lie elsewhere.
        image = call.image(given, self.detector if is_transposed else self.voxels)
        shape = leading + (self.grid.shape if is_transposed else self.stack)
        result = call.output(shape, given.library, out, None if is_transposed else self.axes)
        compute = self.core.backproject if is_transposed else self.core.project
        call.run(lambda run: compute(image, result.core, run), waits)
        if out is not None or given.grid is None or (self.axes and not is_transposed):
            return result.array()
        return given.wrap(result.array(), self.grid if is_transposed else grid_from_core(self.detector))


def check_placement(given: Input, grid: Grid) -> None:
    corners = np.array([[*corner, 1] for corner in itertools.product(*((0, size) for size in grid.shape[::-1]))])
    if np.abs((given.own_grid().affine - grid.affine) @ corners.T).max() > 0.1 * min(grid.spacing):
        raise InputError(
            f"{given.name} is an image that lies on another grid than the Projector's; "
            "make that with the image's grid, or give the bare array"
        )


class Projector:
    """The linear map A from volumes to projections: `A(x)` or `A @ x`, and `A.T(y)` for its exact transpose.

    It takes arrays of NumPy, CuPy, PyTorch and others, and leading axes are a batch. PyTorch differentiates through it,
    and SciPy's solvers accept it. `A[::10]` has only some of the views. It never changes, and needs no freeing.

    `grid` may be an image, which stands for its grid. `model` is "joseph", or "footprint" for voxels that are finer
    than the rays are apart. With `layout="astra"`, projections are (row, view, column).

    >>> geometry = Geometry.circular(views=30, detector=(16, 24), pixel=2, sid=100, sdd=150)
    >>> A = Projector(geometry, geometry.grid(shape=(12, 16, 16), spacing=1.5))
    >>> x, y = np.random.rand(*A.domain_shape), np.random.rand(*A.range_shape)
    >>> bool(np.isclose(np.vdot(A(x), y), np.vdot(x, A.T(y)), rtol=1e-5))
    True
    """

    __slots__ = ("__weakref__", "_is_transposed", "_pair")
    __array_ufunc__ = None  # NumPy then leaves `x @ A` alone.
    dtype = np.dtype(np.float32)

    @public
    def __init__(
        self,
        geometry: Geometry,
        grid: Grid | Any,
        *,
        model: Literal["joseph", "footprint"] = "joseph",
        layout: Layout = "views",
    ) -> None:
        self._pair, self._is_transposed = Pair.of(geometry, grid_like(grid, "the grid"), model, layout), False

    @property
    def geometry(self) -> Geometry:
        return self._pair.geometry

    @property
    def grid(self) -> Grid:
        return self._pair.grid

    @property
    def model(self) -> str:
        return self._pair.model

    @property
    def domain_shape(self) -> tuple[int, int, int]:
        """Of an input."""
        return self._pair.shapes(self._is_transposed)[0]

    @property
    def range_shape(self) -> tuple[int, int, int]:
        """Of an output."""
        return self._pair.shapes(self._is_transposed)[1]

    @property
    def shape(self) -> tuple[int, int]:
        """As a matrix."""
        return math.prod(self.range_shape), math.prod(self.domain_shape)

    @property
    def T(self) -> Projector:
        """The transpose."""
        return _made(self._pair, not self._is_transposed)

    def __call__(self, x: Any, *, out: Any = None) -> Any:
        if is_recorded(x):
            if out is not None:
                raise InputError("out= would hide the result from PyTorch's gradients and graphs; leave it out")
            return importlib.import_module(".torch", __package__).apply(self, x)
        return self._pair.apply(x, self._is_transposed, out)

    def __matmul__(self, x: Any) -> Any:
        """Also takes a flat vector, and then gives one."""
        return self(x.reshape(self.domain_shape)).reshape(-1) if np.shape(x) == self.shape[1:] else self(x)

    def __getitem__(self, views: Any) -> Projector:
        return _made(Pair.of(self.geometry[views], self.grid, self.model, self._pair.layout), self._is_transposed)

    def matvec(self, x: NDArray[Any]) -> NDArray[Any]:
        """On flat vectors, as SciPy has them."""
        return np.ravel(self(np.reshape(x, self.domain_shape)))

    def rmatvec(self, y: NDArray[Any]) -> NDArray[Any]:
        return self.T.matvec(y)

    def as_scipy(self) -> Any:
        """A `scipy.sparse.linalg.LinearOperator` on flat vectors."""
        return importlib.import_module("scipy.sparse.linalg").aslinearoperator(self)

    def __repr__(self) -> str:
        return f"<Projector{'.T' * self._is_transposed}: {self.domain_shape} to {self.range_shape}, {self.model}>"

    def __deepcopy__(self, memo: object) -> Projector:
        return self

    def __getstate__(self) -> tuple[Geometry, Grid, str, Layout, bool]:
        return self.geometry, self.grid, self.model, self._pair.layout, self._is_transposed

    def __setstate__(self, state: tuple[Geometry, Grid, str, Layout, bool]) -> None:
        self._pair, self._is_transposed = Pair.of(*state[:4]), state[4]


def _made(pair: Pair, is_transposed: bool) -> Projector:
    projector = object.__new__(Projector)
    projector._pair, projector._is_transposed = pair, is_transposed
    return projector
