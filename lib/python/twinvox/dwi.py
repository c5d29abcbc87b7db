"""Diffusion MRI: correction for movement, eddy currents and susceptibility, and the steps around it.

    ap = tv.dwi.Series(nib.load("ap.nii.gz"), gtab, phase_encoding="j-", readout=0.05)
    pa = tv.dwi.Series(nib.load("pa.nii.gz"), phase_encoding="j", readout=0.05)
    result = tv.dwi.correct([ap, pa])
    nib.save(result.image, "corrected.nii.gz")

b-vectors are (n, 3), in the frame of .bvec files. b-values up to 100 s/mm² count as b=0.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._call import Call, Input
from ._dwi_series import Series, images_for, opened
from ._dwi_steps import Denoised, Tensors, Unbiased, biasfield, degibbs, denoise, fieldmap, tensor, tensors_from
from ._errors import InputError, public
from ._options import lists_options
from ._running import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords

__all__ = [
    "Correction", "Denoised", "Field", "Series", "Tensors", "Unbiased",
    "applytopup", "bias", "biasfield", "correct", "degibbs", "denoise", "eddy", "fieldmap", "tensor", "topup",
]  # fmt: skip

bias = biasfield

for _class in (Denoised, Series, Tensors, Unbiased):
    _class.__module__ = __name__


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
    """A corrected series. The images are of the first series' kind.

    They lie on its grid. With `anat` or `voxel`, the image, the mask and the tensors lie on the new grid.
    """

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
    noise: Any = None
    bias: Any = None
    tensors: Tensors | None = None
    """These three are None without `full`."""


def _in_degrees(movements: list[list[float]]) -> NDArray[np.float64]:
    return np.multiply(movements, (1, 1, 1, *[180 / np.pi] * 3), dtype=np.float64)


def _correction(call: Call, inputs: list[Input], found: _core.EddyResult, anatomy: Any = None) -> Correction:
    grid = found.corrected.grid
    # A series that only serves the field may come first, and lie elsewhere.
    same = (one for one in inputs if (list(one.own_grid().origin), list(one.shape[:-4:-1])) == (grid.origin, grid.size))
    first = next(same, max(inputs, key=lambda one: one.shape[:-3]))
    maps = {name: first.adopt(image, like=anatomy) for name, image in found.maps.items()}
    return Correction(
        image=first.adopt(found.corrected, is_series=True, like=anatomy),
        bvals=np.array(found.b_values),
        bvecs=np.array(found.rotated_gradients),
        movements=_in_degrees(found.movements),
        outliers=np.array([(one.volume, one.slice) for one in found.outliers], np.int64).reshape(-1, 2),
        mask=first.adopt(found.mask, np.uint8, like=anatomy),
        field=first.adopt(found.field),
        cnr_maps=first.adopt(found.contrast_maps, is_series=True),
        residuals=first.adopt(found.residuals, is_series=True),
        report=call.report,
        noise=maps.get("noise"),
        bias=maps.get("bias"),
        tensors=tensors_from(maps),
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
        fa = tv.dwi.correct([ap, pa], full=True, anat=t1).tensors.fa
    """
    call = Call("correct")
    inputs, acquisitions = opened(call, series)
    if eddy and eddy.get("repol") is not None and not eddy["repol"]:
        raise InputError("repol is inferred, and cannot be turned off among eddy's options; give keep_outliers=True")
    own, for_eddy, for_topup = (
        call.options((kind,), keywords or {}, images_for(call))
        for kind, keywords in (("dwi", options), ("eddy", eddy), ("topup", topup))
    )
    found = call.run(lambda run: _core.dwi(acquisitions, own, for_eddy, for_topup, run))
    return _correction(call, inputs, found, options.get("anat"))


@lists_options("topup")
@public
def topup(series: Series | Sequence[Series], **options: Unpack[_keywords.Topup]) -> Field:
    """Fits the susceptibility field to the b=0 volumes of series with unlike phase encodings, as `twinvox topup` does.

    `config` is b02b0.cnf unless it names another.

        field = tv.dwi.topup([ap, pa])
    """
    call = Call("topup")
    inputs, acquisitions = opened(call, series)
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
    (first, *_), acquisitions = opened(call, series)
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
    inputs, acquisitions = opened(call, series)
    fitted = options.pop("field")._core if isinstance(options.get("field"), Field) else _core.TopupResult()
    given = call.options(("eddy",), options, images_for(call))
    return _correction(call, inputs, call.run(lambda run: _core.eddy(acquisitions, given, fitted, run)))
