"""Cone-beam and parallel-beam CT. Projections are (view, row, column), and volumes (z, y, x).

>>> import numpy as np
>>> geometry = Geometry.circular(views=90, detector=(24, 48), pixel=1.5, sid=200, sdd=300)
>>> grid = geometry.grid(shape=(16, 32, 32), spacing=1)
>>> A = Projector(geometry, grid)
>>> projections = A(np.pad(np.ones((8, 16, 16)), [(4, 4), (8, 8), (8, 8)]))
>>> round(float(fdk(projections, geometry, grid)[8, 16, 16]), 1)
1.0
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from . import _core
from ._arrays import NUMPY, recognised
from ._call import Call, Input
from ._errors import InputError, public
from ._geometry import Geometry, rays_for, rays_of
from ._grid import Grid, core_grid, grid_from_core
from ._images import array_of, grid_like
from ._options import lists_options, options_of
from ._projector import Layout, Projector, axes_of, check_placement

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords

__all__ = ["Geometry", "Projector", "Scan", "calibrate", "cg", "fdk", "line_integrals", "mbir", "read_scan", "sart"]

_FRAMES = ("flat", "flat_after", "dark")


class Scan:
    """A scan in a scanner's files, as `read_scan` gives it. It stands in for the projections of any function here.

    It holds no pixels: each call reads and corrects those that it needs.
    """

    def __init__(self, core: _core.Scan, path: str, switched_on: frozenset[str]) -> None:
        self._core, self._path, self._switched_on = core, path, switched_on
        self.geometry = Geometry(core.geometry())
        """That of its line integrals, after any cropping and binning."""

    def __repr__(self) -> str:
        return f"<Scan of {self._path!r}: {self.geometry.shape}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Scan cannot be pickled; pass its path, and call read_scan in the other process")


@lists_options("reading", "corrections")
@public
def read_scan(path: str | os.PathLike[str], /, **options: Unpack[_keywords.Reading]) -> Scan:
    """Opens a scan: HDF5, or the file of a Zeiss, Bruker, Waygate, Nikon, Varian or Elekta scanner.

    It also takes a stack of TIFFs, or a folder of images with `regexp`, together with a `geometry` file or a
    description of the orbit.

        scan = tv.ct.read_scan("tooth.h5", rings=2)
        geometry = tv.ct.calibrate(scan)
        volume = tv.ct.fdk(scan, geometry, geometry.grid())
    """
    core = _core.Scan.read(os.fsdecode(path), Call("read_scan").options(("reading", "corrections"), options))
    switches = {keyword for keyword, option in options_of(("corrections",)).items() if not option.form}
    return Scan(core, os.fsdecode(path), frozenset(key for key, value in options.items() if key in switches and value))


class _Opened:
    """The projections of a call, with the options that go with them."""

    def __init__(self, call: Call, projections: Any, geometry: Geometry | None, layout: Layout) -> None:
        self.call, self.axes = call, axes_of(layout)
        self.input = None if isinstance(projections, Scan) else Input(projections, "the projections", self.axes)
        self.switched_on = projections._switched_on if self.input is None else frozenset()
        if self.input is None:
            self.scan = projections._core
            if geometry is not None and geometry is not projections.geometry:
                self.scan = self.scan.with_geometry(rays_of(geometry))
            self.library = NUMPY
            return
        if geometry is None:
            raise InputError("projections in an array need their geometry; give it")
        if len(self.input.shape) != 3:
            raise InputError(f"the projections have the shape {self.input.shape}; give one scan, with three axes")
        self.scan = _core.Scan(
            call.image(self.input), rays_for(geometry, self.input.shape, self.input.grid), _core.Options()
        )
        self.library = self.input.library

    def options(self, kinds: tuple[str, ...], keywords: Mapping[str, Any], grid: Grid | None = None) -> _core.Options:
        def image(keyword: str, value: Any) -> _core.Image:
            if keyword in _FRAMES:
                frames = recognised(array_of(value), keyword)[0]
                is_single = len(frames.shape) == 2
                return self.call.image(
                    Input(frames[:][None] if is_single else value, keyword, None if is_single else self.axes)
                )
            given = Input(value, keyword, self.axes if keyword == "weights" else None)
            if keyword == "weights" or grid is None or given.shape[-3:] != grid.shape:
                return self.call.image(given)
            if given.grid is not None:
                check_placement(given, grid)
            return self.call.image(given, core_grid(grid))

        for keyword in self.switched_on:
            if keywords.get(keyword) is not None and not keywords[keyword]:
                raise InputError(f"the scan was read with {keyword}=True, which stays on; read it again without that")
        # A scan in files takes its flats and darks from files.
        named = {key: value for key, value in keywords.items() if self.input is None and key in _FRAMES}
        rest = {key: value for key, value in keywords.items() if key not in named}
        return self.call.options((*kinds, "corrections"), rest, image, self.call.options(("corrections",), named))

    def reconstruct(self, compute: Callable[..., _core.Report], grid: Any, out: Any, options: _core.Options) -> Any:
        voxels = grid_like(grid, "the grid")
        volume = self.call.output(voxels.shape, self.library, out)
        self.call.run(lambda run: compute(self.scan, core_grid(voxels), volume.core, options, run))
        return (
            volume.array() if self.input is None or out is not None else self.input.wrap(volume.array(), voxels, grid)
        )


@lists_options("corrections")
@public
def line_integrals(
    projections: Any,
    geometry: Geometry | None = None,
    *,
    out: Any = None,
    layout: Layout = "views",
    **options: Unpack[_keywords.Corrections],
) -> Any:
    """The corrected projections of a scan, or of an array or image of counts.

    >>> geometry = Geometry.circular(views=1, detector=(1, 2), pixel=1, parallel=True)
    >>> line_integrals([[[1000, 368]]], geometry, i0=1000).round(2)
    array([[[0., 1.]]], dtype=float32)
    """
    call = Call("line_integrals", uses_gpu=False)
    opened = _Opened(call, projections, geometry, layout)
    scan = opened.scan.with_corrections(opened.options((), options))
    detector = grid_from_core(scan.geometry().detector)
    result = call.output(detector.shape, opened.library, out, opened.axes)
    call.run(lambda run: scan.line_integrals(result.core, run))
    if opened.input is None or out is not None or opened.axes:
        return result.array()
    return opened.input.wrap(result.array(), detector)


@lists_options("corrections")
@public
def calibrate(
    projections: Any,
    geometry: Geometry | None = None,
    *,
    layout: Layout = "views",
    **options: Unpack[_keywords.Corrections],
) -> Geometry:
    """Finds the offset of the rotation axis and the roll of the detector, and returns the corrected geometry.

    The `figures` of its report say what changed, and how sure that is.

        geometry = tv.ct.calibrate(projections, rough_geometry)
    """
    call = Call("calibrate", uses_gpu=False)
    opened = _Opened(call, projections, geometry, layout)
    given = opened.options((), options)
    return Geometry(call.run(lambda run: _core.calibrate(opened.scan, given, run)).geometry)


@lists_options("fdk", "corrections")
@public
def fdk(
    projections: Any,
    geometry: Geometry | None,
    grid: Grid | Any,
    *,
    out: Any = None,
    layout: Layout = "views",
    **options: Unpack[_keywords.Fdk],
) -> Any:
    """Filtered backprojection of a circle, a helix or laminography, as `twinvox fdk` does it.

    The projections are line integrals, unless `i0` or `flat` is given. They may be an array on the host or a GPU, an
    image, a `Scan`, or anything that can be sliced, such as a data set of h5py. So may `out`, and neither then has to
    fit in memory. For a `Scan`, a geometry of None stands for its own. An image as `grid` stands for its grid.

        volume = tv.ct.fdk(projections, geometry, grid, hann=0.8)
        tv.ct.fdk(h5["data"], geometry, grid, flat=h5["flat"], dark=h5["dark"], out=zarr_array)
    """
    opened = _Opened(Call("fdk"), projections, geometry, layout)
    return opened.reconstruct(_core.fdk, grid, out, opened.options(("fdk",), options))


def _solve(method: str, projector: Projector, projections: Any, out: Any, keywords: Mapping[str, Any]) -> Any:
    if not isinstance(projector, Projector) or projector._is_transposed:
        raise InputError(f"{method} takes a Projector, not its transpose, and then the projections")
    opened = _Opened(Call(method), projections, projector.geometry, projector._pair.layout)
    options = opened.options((method,), keywords, projector.grid).with_text("fp", projector.model)
    return opened.reconstruct(getattr(_core, method), projector.grid, out, options)


@lists_options("cg", "corrections")
@public
def cg(A: Projector, projections: Any, *, out: Any = None, **options: Unpack[_keywords.Cg]) -> Any:
    """Solves A x = projections by conjugate gradients, as `twinvox cg` does. The projections are as for `fdk`.

    volume = tv.ct.cg(A, projections, iterations=30, tv=300)
    """
    return _solve("cg", A, projections, out, options)


@lists_options("sart", "corrections")
@public
def sart(A: Projector, projections: Any, *, out: Any = None, **options: Unpack[_keywords.Sart]) -> Any:
    """Solves A x = projections by SART, as `twinvox sart` does. The projections are as for `fdk`.

    volume = tv.ct.sart(A, projections, iterations=3, positivity=True)
    """
    return _solve("sart", A, projections, out, options)


@lists_options("mbir", "corrections")
@public
def mbir(A: Projector, projections: Any, *, out: Any = None, **options: Unpack[_keywords.Mbir]) -> Any:
    """Reconstructs a noisy or sparse scan with nothing to tune, as `twinvox mbir` does.

    volume = tv.ct.mbir(A, projections)
    """
    return _solve("mbir", A, projections, out, options)
