"""Registration and resampling."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import sliced
from ._call import Call, Input, Output
from ._errors import InputError, ResultWarning, public, warn
from ._grid import Grid, core_grid, grid_from_core, numbers
from ._images import Image, grid_of
from ._options import lists_options
from ._running import Report
from ._transforms import Transform, core_transform, on_grid

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords


@dataclass(frozen=True, eq=False)
class Registration:
    """What `register` found."""

    transforms: list[Transform]
    """One for each volume of the moving image."""
    image: Any
    """The moving image on the fixed grid."""
    report: Report

    @property
    def transform(self) -> Transform:
        """The only one."""
        if len(self.transforms) > 1:
            raise InputError(
                f"the moving image has {len(self.transforms)} volumes, each with a transform; use .transforms"
            )
        return self.transforms[0]


def _volumes(value: Any, name: str) -> Input:
    given = Input(value, name)
    if len(given.shape) > 4:
        raise InputError(f"{name} has the shape {given.shape}; give (z, y, x) or (volume, z, y, x)")
    return given


def _resampling(
    call: Call, given: Input, grid: Grid, options: Mapping[str, Any], out: Any = None
) -> tuple[_core.Image, Output]:
    """The nearest neighbours of integers keep their type, and go through the host."""
    shape = given.shape[:-3] + grid.shape
    is_nearest = str(options.get("interpolation")).lower() == "nearest"
    if not is_nearest or given.type.name in ("float16", "float32"):
        return call.image(given), call.output(shape, given.library, out)
    stored = given.library.to_host(given.array)
    if not isinstance(stored, np.ndarray):
        stored = sliced(stored, (slice(None),) * len(given.shape), given.name)
    if given.type.kind == "f" or out is not None or options.get("moving_padding") is not None:
        if max(float(stored.max()), -float(stored.min())) > 2**24:
            warn(
                f"{given.name} has values above 16777216, which the float32 of the result rounds; if they are labels, "
                "give them as integers, without out= or moving_padding=",
                ResultWarning,
            )
        return call.image(given), call.output(shape, given.library, out)
    native = given.type.newbyteorder("=")
    labels = np.empty(shape, np.int32 if native.kind == "i" else np.uint32)
    image = call.image(Input(np.require(stored, native, "A"), given.name), core_grid(given.own_grid()))
    return image, Output(
        _core.Output.of_labels(labels.ctypes.data, math.prod(shape)),
        lambda: given.library.from_host(labels.astype(native, copy=False)),
    )


@lists_options("register")
@public
def register(
    fixed: Any,
    moving: Any,
    *,
    initial: Transform | Literal["centres"] | Any = None,
    **options: Unpack[_keywords.Register],
) -> Registration:
    """Aligns `moving` with `fixed`, whatever their contrasts, as `twinvox register` does.

    They are images of nibabel or SimpleITK, or `twinvox.Image`s. A bare array has voxels of 1 mm from zero on.
    A series is registered volume by volume. It starts where the images lie, from an `initial` transform, or with their
    "centres" together.

        fit = tv.register(fixed, moving, model="deformable")
        labels = tv.resample(labels, like=fixed, transform=fit.transform, interpolation="nearest")
    """
    call = Call("register")
    stays, moves = _volumes(fixed, "the fixed image"), _volumes(moving, "the moving image")
    if (stays.grid is None) != (moves.grid is None):
        raise InputError("one of the two is an image and one a bare array; give that its grid, with twinvox.Image")

    def mask(keyword: str, value: Any) -> _core.Image:
        given, masked = _volumes(value, keyword), stays if keyword == "fixed_mask" else moves
        if given.grid is None and masked.grid is not None:
            raise InputError(f"{keyword} is a bare array, whose axes could lie either way; give it as an image")
        return call.image(given)

    given = call.options(("register",), options, mask)
    if isinstance(initial, str):
        given = given.with_text("initial", initial)
    start = _core.Transform() if initial is None or isinstance(initial, str) else core_transform(initial)
    target = call.image(stays)
    image, aligned = _resampling(call, moves, stays.own_grid(), options)
    found = call.run(lambda run: _core.register_images(target, image, aligned.core, given, start, run))
    if found.field.volumes:
        grid = grid_from_core(found.field.grid)
        transforms = [Transform.from_field(Image(found.field.samples().reshape(3, *grid.shape), grid))]
    else:
        transforms = [Transform(np.reshape([*one.matrix, 0, 0, 0, 1], (4, 4))) for one in found.transforms]
    return Registration(transforms, moves.wrap(aligned.array(), stays.own_grid(), fixed), call.report)


@lists_options("resample")
@public
def resample(
    image: Any,
    *,
    like: Any = None,
    transform: Transform | Sequence[Transform] | Any = None,
    out: Any = None,
    **options: Unpack[_keywords.Resample],
) -> Any:
    """Puts an image on the grid of `like`, which is an image or a `Grid`, as `twinvox resample` does.

    The transform leads from the result to the image, as `register` gives it; a series may have one for each volume.

    >>> resample([[[0, 10]]], like=Grid((1, 1, 3), spacing=0.5, origin=0))
    array([[[ 0.,  5., 10.]]], dtype=float32)
    """
    call = Call("resample")
    given = _volumes(image, "the image")
    grid = given.own_grid() if like is None else like if isinstance(like, Grid) else grid_of(like, "like")
    if not isinstance(like, Grid) and like is not None and (grid is None) != (given.grid is None):
        raise InputError(
            "one of the image and like= is a bare array, and the other has a grid; give both one, with twinvox.Image"
        )
    grid = grid or Grid(np.shape(like)[-3:], origin=0)
    transforms = [
        core_transform(one)
        for one in (transform if isinstance(transform, list | tuple) else [] if transform is None else [transform])
    ]
    chosen = call.options(("resample",), options)
    source, result = _resampling(call, given, grid, options, out)
    call.run(lambda run: _core.resample(source, core_grid(grid), transforms, result.core, chosen, run))
    return result.array() if out is not None else given.wrap(result.array(), grid, like)


@public
def fill_contours(contours: Sequence[ArrayLike], *, like: Any, transform: Transform | Any = None) -> Any:
    """The mask of a structure on the grid of `like`, as `twinvox resample` makes it of a DICOM RT structure set.

    Each contour is a closed polygon of points (x, y, z) on one of some parallel slices, and one within another is a
    hole. The transform leads from the result to the contours.

    >>> square = [(0.6, 0.6, 0), (2.4, 0.6, 0), (2.4, 1.4, 0), (0.6, 1.4, 0)]
    >>> fill_contours([square], like=Grid((1, 3, 4), origin=0)).data[0].tolist()
    [[0, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0]]
    """
    polygons = [numbers(contour, "a contour", None, 3).tolist() for contour in contours]
    moved = _core.Transform() if transform is None else core_transform(transform)
    return on_grid(
        "fill_contours", like, lambda grid, out, run: _core.fill_contours(polygons, grid, moved, out, run), np.uint8
    )
