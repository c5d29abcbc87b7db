"""Diffusion MRI: correction for movement, eddy currents and susceptibility.

    ap = tv.dwi.Series(nib.load("ap.nii.gz"), gtab, phase_encoding="j-", readout=0.05)
    pa = tv.dwi.Series(nib.load("pa.nii.gz"), phase_encoding="j", readout=0.05)
    result = tv.dwi.correct([ap, pa])
    nib.save(result.image, "corrected.nii.gz")

b-vectors are (n, 3), in the frame of .bvec files. b-values up to 100 s/mm² count as b=0.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._call import Call, Input
from ._errors import InputError, public
from ._grid import numbers
from ._images import grid_of
from ._options import lists_options
from ._running import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords

__all__ = ["Correction", "Field", "Series", "applytopup", "correct", "eddy", "topup"]


@dataclass(frozen=True, init=False, eq=False)
class Series:
    """An image with what its .bval, .bvec and .json say.

    image: of nibabel or SimpleITK, or a `twinvox.Image`. A bare array enters through `Image.from_affine`.
    gtab: DIPY's gradient table, or a pair (bvals, bvecs). Without one, all volumes count as b=0.
    phase_encoding: the image's axis "i", "j" or "k", with "-" if it is reversed, as in PhaseEncodingDirection.
    readout: TotalReadoutTime, in seconds.
    slice_times: SliceTiming, which lets movement within a volume be corrected.
    """

    image: Any
    bvals: NDArray[np.float64] | None
    bvecs: NDArray[np.float64] | None
    phase_encoding: str
    readout: float
    slice_times: NDArray[np.float64] | None

    def __init__(
        self, image: Any, gtab: Any = None, *, phase_encoding: str, readout: float, slice_times: ArrayLike | None = None
    ) -> None:
        if grid_of(image, "the series") is None:
            raise InputError(
                "a series needs its voxel size and axes; "
                "give a nibabel or SimpleITK image, or Image.from_affine(data, affine)"
            )
        bvals = bvecs = None
        if gtab is not None:
            table = (gtab.bvals, gtab.bvecs) if hasattr(gtab, "bvecs") else gtab
            if not isinstance(table, tuple | list) or len(table) != 2:
                raise InputError("gtab takes DIPY's gradient table, or a pair (bvals, bvecs)")
            bvals, bvecs = (
                numbers(np.ravel(table[0]), "bvals", None),
                numbers(np.atleast_2d(table[1]), "bvecs", None, None),
            )
            if bvecs.shape[1] != 3:
                bvecs = numbers(bvecs.T, "bvecs", None, 3)  # As a .bvec file has them.
        times = None if slice_times is None else numbers(slice_times, "slice_times", None)
        vars(self).update(
            image=image,
            bvals=bvals,
            bvecs=bvecs,
            phase_encoding=str(phase_encoding),
            readout=float(numbers(readout, "readout")),
            slice_times=times,
        )


@dataclass(frozen=True, eq=False)
class Field:
    """What `topup` found. The images are of the first series' kind."""

    image: Any
    """The susceptibility field in Hz, where the head lay in the first b=0 volume."""
    corrected: Any
    """The b=0 volumes."""
    movements: NDArray[np.float64]
    """For each of them three shifts in mm and three angles in degrees, with the signs of topup's _movpar.txt."""
    report: Report
    _core: _core.TopupResult = dataclasses.field(repr=False)


@dataclass(frozen=True, eq=False)
class Correction:
    """A corrected series. The images are of the first series' kind, and lie on its grid."""

    image: Any
    bvals: NDArray[np.float64]
    bvecs: NDArray[np.float64]
    """Unit vectors, turned with the head: a model of the corrected series needs these."""
    movements: NDArray[np.float64]
    """For each volume three shifts in mm and three angles in degrees, with the signs of .eddy_parameters."""
    outliers: NDArray[np.int64]
    """A row (volume, slice) for each slice that lost signal."""
    mask: Any
    field: Any
    """The susceptibility field in Hz, or None."""
    cnr_maps: Any
    residuals: Any
    """These two are None unless eddy's options of their names ask for them."""
    report: Report


def _opened(call: Call, series: Series | Sequence[Series]) -> tuple[list[Input], list[_core.Acquisition]]:
    listed = [series] if isinstance(series, Series) else series
    if not isinstance(listed, Sequence) or not listed or not all(isinstance(one, Series) for one in listed):
        raise InputError(f"{call.operation} takes a twinvox.dwi.Series, or a list of them")
    inputs, acquisitions = [], []
    for number, one in enumerate(listed):
        inputs.append(Input(one.image, getattr(one.image, "get_filename", lambda: None)() or f"series {number}"))
        acquisition = _core.Acquisition(call.image(inputs[-1]), one.phase_encoding, one.readout)
        if one.bvals is not None and one.bvecs is not None:
            acquisition = acquisition.with_gradients(one.bvals.tolist(), one.bvecs.tolist())
        acquisitions.append(
            acquisition if one.slice_times is None else acquisition.with_slice_times(one.slice_times.tolist())
        )
    return inputs, acquisitions


def _images_for(call: Call) -> Callable[[str, Any], _core.Image]:
    def image(keyword: str, value: Any) -> _core.Image:
        if isinstance(value, Field):
            raise InputError(f"{call.operation} takes an image as {keyword}=; give the Field's .image, or use eddy")
        if grid_of(value, keyword) is None:
            raise InputError(
                f"{keyword} needs its grid; give a nibabel or SimpleITK image, or Image.from_affine(data, affine)"
            )
        return call.image(Input(value, keyword))

    return image


def _in_degrees(movements: list[list[float]]) -> NDArray[np.float64]:
    return np.multiply(movements, (1, 1, 1, *[180 / np.pi] * 3), dtype=np.float64)


def _correction(call: Call, inputs: list[Input], found: _core.EddyResult) -> Correction:
    grid = found.corrected.grid
    # A series that only serves the field may come first, and lie elsewhere.
    first = next(
        one for one in inputs if (list(one.own_grid().origin), list(one.shape[:-4:-1])) == (grid.origin, grid.size)
    )
    return Correction(
        image=first.adopt(found.corrected, is_series=True),
        bvals=np.array(found.b_values),
        bvecs=np.array(found.rotated_gradients),
        movements=_in_degrees(found.movements),
        outliers=np.array([(one.volume, one.slice) for one in found.outliers], np.int64).reshape(-1, 2),
        mask=first.adopt(found.mask, np.uint8),
        field=first.adopt(found.field),
        cnr_maps=first.adopt(found.contrast_maps, is_series=True),
        residuals=first.adopt(found.residuals, is_series=True),
        report=call.report,
    )


@lists_options("dwi")
@public
def correct(
    series: Series | Sequence[Series],
    *,
    eddy: _keywords.Eddy | None = None,
    topup: _keywords.Topup | None = None,
    **options: Unpack[_keywords.Dwi],
) -> Correction:
    """The whole correction, as `twinvox dwi` does it: it finds the brain and the field, and joins the series.

    A reversed series with few or no weighted volumes only serves the field. `eddy` and `topup` take the options of
    those functions, to change what is inferred.

        result = tv.dwi.correct([ap, pa], eddy={"cnr_maps": True})
        gtab = gradient_table(result.bvals, bvecs=result.bvecs)
    """
    call = Call("correct")
    inputs, acquisitions = _opened(call, series)
    if eddy and eddy.get("repol") is not None and not eddy["repol"]:
        raise InputError("repol is inferred, and cannot be turned off among eddy's options; give keep_outliers=True")
    own, for_eddy, for_topup = (
        call.options((kind,), keywords or {}, _images_for(call))
        for kind, keywords in (("dwi", options), ("eddy", eddy), ("topup", topup))
    )
    return _correction(call, inputs, call.run(lambda run: _core.dwi(acquisitions, own, for_eddy, for_topup, run)))


@lists_options("topup")
@public
def topup(series: Series | Sequence[Series], **options: Unpack[_keywords.Topup]) -> Field:
    """Fits the susceptibility field to the b=0 volumes of series with unlike phase encodings, as `twinvox topup` does.

    `config` is b02b0.cnf unless it names another.

        field = tv.dwi.topup([ap, pa])
    """
    call = Call("topup")
    inputs, acquisitions = _opened(call, series)
    given = call.options(("topup",), options)
    found = call.run(lambda run: _core.topup(acquisitions, given, run))
    return Field(
        inputs[0].adopt(found.field), inputs[0].adopt(found.corrected), _in_degrees(found.movements), call.report, found
    )


@lists_options("applytopup")
@public
def applytopup(series: Series | Sequence[Series], field: Field, **options: Unpack[_keywords.ApplyTopup]) -> Any:
    """Undoes the field's distortion, and merges the series volume by volume, as `twinvox applytopup` does.

    image = tv.dwi.applytopup(ap, field, method="jac")
    """
    if not isinstance(field, Field):
        raise InputError("applytopup takes the Field that topup returned")
    call = Call("applytopup")
    (first, *_), acquisitions = _opened(call, series)
    given, result = call.options(("applytopup",), options), call.output(first.shape, first.library)
    call.run(lambda run: _core.applytopup(acquisitions, field._core, result.core, given, run))
    return first.wrap(result.array(), first.own_grid())


@lists_options("eddy")
@public
def eddy(series: Series | Sequence[Series], **options: Unpack[_keywords.Eddy]) -> Correction:
    """Joins the series, and corrects them for movement and eddy currents, as `twinvox eddy` does.

    It needs a `mask`. `field` is what `topup` returned, or an image in Hz.

        result = tv.dwi.eddy(ap, mask=brain, field=tv.dwi.topup([ap, pa]), repol=True)
    """
    call = Call("eddy")
    inputs, acquisitions = _opened(call, series)
    fitted = options.pop("field")._core if isinstance(options.get("field"), Field) else _core.TopupResult()
    given = call.options(("eddy",), options, _images_for(call))
    return _correction(call, inputs, call.run(lambda run: _core.eddy(acquisitions, given, fitted, run)))
