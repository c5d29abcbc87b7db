"""The rays of a CT scan."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._call import Call
from ._errors import InputError, public
from ._grid import Grid, core_grid, grid_from_core, numbers, sizes
from ._options import lists_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords


def _detector(views: int, shape: Sequence[int] | int, pixel: ArrayLike, origin: ArrayLike | None = None) -> _core.Grid:
    rows, columns = sizes(shape, "detector", 2)
    spacing = numbers(pixel, "pixel", 2)
    first = -0.5 * spacing * (columns - 1, rows - 1) if origin is None else numbers(origin, "origin", 2)
    return core_grid(Grid((*sizes(views, "views", 1), rows, columns), (*spacing, 1), (*first, 0)))


class Geometry:
    """A detector, and where it and the source are in each view. It never changes; its class methods make one.

    >>> geometry = Geometry.circular(views=720, detector=(768, 1024), pixel=0.4, sid=1000, sdd=1500)
    >>> geometry.shape, geometry[::10].shape
    ((720, 768, 1024), (72, 768, 1024))
    """

    def __init__(self, core: _core.Geometry, has_pixels: bool = True, has_vectors: bool = False) -> None:
        if not isinstance(core, _core.Geometry):
            raise TypeError("make a Geometry with circular(), helical(), from_vectors(), from_astra() or from_rtk()")
        self._rays, self._has_pixels, self._has_vectors = core, has_pixels, has_vectors

    @classmethod
    @lists_options("orbit")
    @public
    def circular(
        cls,
        views: int,
        detector: Sequence[int] | int,
        pixel: ArrayLike,
        *,
        angles: ArrayLike | None = None,
        **orbit: Unpack[_keywords.Orbit],
    ) -> Geometry:
        """A circle in RTK's frame, whose rotation axis is y. Give `sid` and `sdd` in mm, or `parallel=True`.

        `detector` is (rows, columns), and `pixel` their size in mm, or (width, height). The views evenly share `arc`,
        unless `angles` gives each its own, in degrees.

        >>> Geometry.circular(900, (1, 2048), 0.001, parallel=True, arc=180).is_parallel
        True
        """
        options = Call("circular").options(("orbit",), orbit)
        listed = [] if angles is None else numbers(angles, "angles", None).tolist()
        if angles is not None and len(listed) != views:
            raise InputError(f"there are {len(listed)} angles for {views} views; give one for each")
        return cls(_core.Geometry.circular(_detector(views, detector, pixel), options, listed))

    @classmethod
    def helical(
        cls,
        views: int,
        detector: Sequence[int] | int,
        pixel: ArrayLike,
        *,
        turns: float,
        **orbit: Unpack[_keywords.Orbit],
    ) -> Geometry:
        """As `circular`, over so many `turns`, in each of which it climbs `feed` mm. It is centred on the origin.

        >>> Geometry.helical(4608, (64, 512), 0.8, sid=1000, sdd=1500, turns=9, feed=33).shape
        (4608, 64, 512)
        """
        if "arc" in orbit or not orbit.get("feed"):
            raise InputError("a helix takes feed=, the mm that it climbs in a turn, and turns= in place of arc=")
        orbit["arc"] = 360 * float(numbers(turns, "turns"))
        return cls.circular(views, detector, pixel, **orbit)

    @classmethod
    @public
    def from_vectors(
        cls,
        source: ArrayLike,
        centre: ArrayLike,
        u: ArrayLike,
        v: ArrayLike,
        detector: Sequence[int] | int | None = None,
        *,
        parallel: bool = False,
    ) -> Geometry:
        """Any trajectory, in any frame. Each of the four has a row of (x, y, z) for each view.

        They are the source, or the direction of `parallel` rays; the detector's middle; and the steps to the next
        column and the next row. Without `detector`, which is (rows, columns), the projections give the size.
        """
        parts = [
            numbers(part, name, None, 3) for name, part in (("source", source), ("centre", centre), ("u", u), ("v", v))
        ]
        if len({len(part) for part in parts}) > 1:
            raise InputError(
                f"source, centre, u and v have {[len(part) for part in parts]} rows; give each one for each view"
            )
        rows, columns = sizes(_ANY_SIDE if detector is None else detector, "detector", 2)
        core = _core.Geometry.from_vectors(np.hstack(parts).tolist(), columns, rows, bool(parallel))
        return cls(core, detector is not None, True)

    @classmethod
    def from_astra(cls, projection_geometry: dict[str, Any]) -> Geometry:
        """From what `astra.create_proj_geom` returns for cone, cone_vec, parallel3d or parallel3d_vec.

        It keeps ASTRA's frame. For ASTRA's own order of the projections, pass `layout="astra"` with them.
        """
        given = projection_geometry
        kind = given.get("type")
        if kind not in ("cone", "cone_vec", "parallel3d", "parallel3d_vec"):
            raise InputError(
                f"ASTRA's geometry {kind!r} is not supported; give a cone, cone_vec, parallel3d or parallel3d_vec"
            )
        if given.get("option"):
            raise InputError(
                f"the options {list(given['option'])} of ASTRA's geometry are not supported; express them as vectors"
            )
        if kind.endswith("_vec"):
            source, centre, u, v = np.hsplit(numbers(given["Vectors"], "Vectors", None, 12), 4)
        else:
            angles = numbers(given["ProjectionAngles"], "ProjectionAngles", None)
            across = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
            outward = np.cross(across, (0, 0, 1))
            source = outward * (given["DistanceOriginSource"] if kind == "cone" else 1)
            centre = -outward * (given["DistanceOriginDetector"] if kind == "cone" else 0)
            u, v = across * given["DetectorSpacingX"], np.tile((0, 0, given["DetectorSpacingY"]), (len(angles), 1))
        return cls.from_vectors(
            source, centre, u, v, (given["DetectorRowCount"], given["DetectorColCount"]), parallel="parallel" in kind
        )

    @classmethod
    @public
    def from_rtk(
        cls,
        path: str | os.PathLike[str],
        detector: Sequence[int] | int | None = None,
        pixel: ArrayLike | None = None,
        *,
        origin: ArrayLike | None = None,
        patient_position: str | None = None,
    ) -> Geometry:
        """From RTK's XML, which says nothing of the pixels.

        Give `detector` and `pixel` as for `circular`, and `origin`, the centre (u, v) of the first pixel, unless they
        are centred. Or leave all three out, and give the projections as a SimpleITK image. With a `patient_position`,
        which is HFS, HFP, FFS or FFP, volumes are in the patient's frame.
        """
        if (detector is None) != (pixel is None) or (origin is not None and pixel is None):
            raise InputError("give both detector= and pixel=, or neither of them and no origin=")
        placed = (
            _detector(1, _ANY_SIDE, 1) if detector is None or pixel is None else _detector(1, detector, pixel, origin)
        )
        core = _core.Geometry.from_rtk(os.fsdecode(path), placed)
        if patient_position is not None:
            position = _core.PatientPosition.__members__.get(patient_position.upper())
            if position is None:
                raise InputError(f"patient_position is {patient_position!r}; give HFS, HFP, FFS or FFP")
            core = core.with_patient_position(position)
        return cls(core, detector is not None)

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the projections: (views, rows, columns)."""
        columns, rows, views = rays_of(self).detector.size
        return views, rows, columns

    @property
    def is_parallel(self) -> bool:
        return self._rays.is_parallel

    @public
    def vectors(self) -> NDArray[np.float64]:
        """The four arguments of `from_vectors` side by side, which is ASTRA's table of 12 numbers for each view."""
        return np.array((self._rays if self._has_vectors else rays_of(self)).vectors())

    @public
    def grid(self, shape: Sequence[int] | int | None = None, spacing: ArrayLike | None = None) -> Grid:
        """A volume about the origin whose slices `volume[k]` lie across the rotation axis.

        What is left out is chosen, and the grid is placed, so that it just holds the field of view.

        >>> Geometry.circular(360, (100, 200), 1.5, sid=1000, sdd=1500).grid(spacing=2).shape
        (50, 100, 100)
        """
        size = (0, 0, 0) if shape is None else sizes(shape, "shape", 3)[::-1]
        steps = (0, 0, 0) if spacing is None else Grid(1, spacing).spacing
        return grid_from_core(
            (rays_of(self) if shape is None or spacing is None else self._rays).volume_grid(size, steps)
        )

    def __len__(self) -> int:
        return self._rays.detector.size[2]

    @public
    def __getitem__(self, views: Any) -> Geometry:
        """Some of the views, chosen as from a NumPy array."""
        chosen = self._rays.subset(np.arange(len(self))[views].ravel().tolist())
        return Geometry(chosen, self._has_pixels, self._has_vectors)

    def __repr__(self) -> str:
        pixels = "{1} x {2}".format(*self.shape) if self._has_pixels else "an unknown number of"
        return f"<Geometry: {len(self)} {'parallel' if self.is_parallel else 'cone'}-beam views of {pixels} pixels>"

    def __deepcopy__(self, memo: object) -> Geometry:
        return self

    def __getstate__(self) -> tuple[bytes, bool, bool]:
        return np.array(self._rays.state(), "<f8").tobytes(), self._has_pixels, self._has_vectors

    @public
    def __setstate__(self, state: tuple[bytes, bool, bool]) -> None:
        stored, self._has_pixels, self._has_vectors = state
        self._rays = _core.Geometry.from_state(np.frombuffer(stored, "<f8").tolist())


_ANY_SIDE = 1024  # Stands for a size that the projections will give.


def rays_of(geometry: Geometry) -> _core.Geometry:
    if not isinstance(geometry, Geometry):
        raise InputError(f"the geometry is a {type(geometry).__name__}; give a twinvox.ct.Geometry")
    if not geometry._has_pixels:
        missing = "detector=" if geometry._has_vectors else "detector= and pixel="
        raise InputError(f"this geometry does not know its pixels; make it with {missing}")
    return geometry._rays


def rays_for(geometry: Geometry, shape: tuple[int, ...], grid: Grid | None) -> _core.Geometry:
    """For projections of this shape, whose image may place the pixels."""
    if isinstance(geometry, Geometry) and not geometry._has_pixels:
        if geometry._has_vectors:
            return _core.Geometry.from_vectors(geometry._rays.vectors(), shape[-1], shape[-2], geometry.is_parallel)
        if grid is not None:
            return geometry._rays.with_detector(core_grid(grid))
    rays = rays_of(geometry)
    if grid is not None and not geometry._has_vectors:
        own = rays.detector
        axes = grid.direction[0][:2] + grid.direction[1][:2]
        # An image that was made from a bare array says nothing by its spacing of 1, its origin of 0 and its axes.
        for name, given, wanted, blank, unit in (
            ("spacing", grid.spacing[:2], own.spacing[:2], (1, 1), own.spacing[0]),
            ("origin", grid.origin[:2], own.origin[:2], (0, 0), own.spacing[0]),
            ("direction", axes, [own.direction[k] for k in (0, 1, 3, 4)], (1, 0, 0, 1), 1e-3),
        ):
            if given != blank and not np.allclose(given, wanted, rtol=1e-5, atol=1e-3 * unit):
                raise InputError(
                    f"the projections have the {name} {given}, and the geometry {tuple(wanted)}; correct the "
                    "geometry, or give the projections as an array"
                )
    return rays
