"""A diffusion series with its tables, as the library takes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._call import Call, Input
from ._errors import InputError
from ._grid import numbers
from ._images import grid_of


def tables_of(gtab: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    table = (gtab.bvals, gtab.bvecs) if hasattr(gtab, "bvecs") else gtab
    if not isinstance(table, tuple | list) or len(table) != 2:
        raise InputError("gtab takes DIPY's gradient table, or a pair (bvals, bvecs)")
    bvals, bvecs = numbers(np.ravel(table[0]), "bvals", None), numbers(np.atleast_2d(table[1]), "bvecs", None, None)
    # The other way round is that of a .bvec file.
    return bvals, bvecs if bvecs.shape[1] == 3 else numbers(bvecs.T, "bvecs", None, 3)


def require_grid(image: Any, name: str) -> None:
    if grid_of(image, name) is None:
        raise InputError(
            f"{name} needs its grid, with its voxel size and axes; "
            "give a nibabel or SimpleITK image, or Image.from_affine(data, affine)"
        )


def stated_slice_axis(image: Any) -> str:
    """That of a NIfTI header, or else the third."""
    dim_info = 0
    if hasattr(getattr(image, "header", None), "get_dim_info"):
        dim_info = int(image.header["dim_info"])
    elif hasattr(image, "HasMetaDataKey") and image.HasMetaDataKey("dim_info"):
        dim_info = int(image.GetMetaData("dim_info"))
    return "kijk"[dim_info >> 4 & 3]


@dataclass(frozen=True, init=False, eq=False)
class Series:
    """An image with what its .bval, .bvec and .json say.

    image: of nibabel or SimpleITK, or a `twinvox.Image`. A bare array enters through `Image.from_affine`.
    gtab: DIPY's gradient table, or a pair (bvals, bvecs). Without one, all volumes count as b=0.
    phase_encoding: the image's axis "i", "j" or "k", with "-" if it is reversed, as in PhaseEncodingDirection.
    readout: TotalReadoutTime, in seconds.
    slice_times: SliceTiming, which lets movement within a volume be corrected.
    slice_axis: "i", "j" or "k", across the slices. By default it is that of a NIfTI header, or else "k".
    """

    image: Any
    bvals: NDArray[np.float64] | None
    bvecs: NDArray[np.float64] | None
    phase_encoding: str
    readout: float
    slice_times: NDArray[np.float64] | None
    slice_axis: str

    def __init__(
        self,
        image: Any,
        gtab: Any = None,
        *,
        phase_encoding: str,
        readout: float,
        slice_times: ArrayLike | None = None,
        slice_axis: str | None = None,
    ) -> None:
        require_grid(image, "the series")
        bvals, bvecs = (None, None) if gtab is None else tables_of(gtab)
        times = None if slice_times is None else numbers(slice_times, "slice_times", None)
        vars(self).update(
            image=image,
            bvals=bvals,
            bvecs=bvecs,
            phase_encoding=str(phase_encoding),
            readout=float(numbers(readout, "readout")),
            slice_times=times,
            slice_axis=stated_slice_axis(image) if slice_axis is None else str(slice_axis),
        )


def opened(call: Call, series: Series | Sequence[Series]) -> tuple[list[Input], list[_core.Acquisition]]:
    listed = [series] if isinstance(series, Series) else series
    if not isinstance(listed, Sequence) or not listed or not all(isinstance(one, Series) for one in listed):
        raise InputError(f"{call.operation} takes a twinvox.dwi.Series, or a list of them")
    inputs, acquisitions = [], []
    for number, one in enumerate(listed):
        inputs.append(Input(one.image, getattr(one.image, "get_filename", lambda: None)() or f"series {number}"))
        acquisition = _core.Acquisition(call.image(inputs[-1]), one.phase_encoding, one.readout).with_slice_axis(
            one.slice_axis
        )
        if one.bvals is not None and one.bvecs is not None:
            acquisition = acquisition.with_gradients(one.bvals.tolist(), one.bvecs.tolist())
        acquisitions.append(
            acquisition if one.slice_times is None else acquisition.with_slice_times(one.slice_times.tolist())
        )
    return inputs, acquisitions


def images_for(call: Call) -> Callable[[str, Any], _core.Image]:
    def image(keyword: str, value: Any) -> _core.Image:
        if isinstance(getattr(value, "_core", None), _core.TopupResult):
            raise InputError(f"{call.operation} takes an image as {keyword}=; give the Field's .image, or use eddy")
        require_grid(value, keyword)
        return call.image(Input(value, keyword))

    return image
