"""The steps before and after the correction of a diffusion series."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _core
from ._call import Call, Input
from ._dwi_series import Series, images_for, opened, require_grid, stated_slice_axis, tables_of
from ._errors import InputError, public
from ._options import lists_options
from ._running import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords


@dataclass(frozen=True, eq=False)
class Denoised:
    image: Any
    noise: Any
    """The standard deviation of the noise in each voxel."""
    report: Report


@dataclass(frozen=True, eq=False)
class Unbiased:
    image: Any
    bias: Any
    """What the image was divided by. Its geometric mean within the mask is 1."""
    report: Report


@dataclass(frozen=True, eq=False)
class Tensors:
    """Diffusivities are in mm²/s. All are zero where nothing was fitted."""

    tensor: Any
    """Six volumes in FSL's order, xx xy xz yy yz zz, along the axes of the b-vectors."""
    fa: Any
    md: Any
    ad: Any
    rd: Any
    v1: Any
    """The principal direction, as three volumes along the same axes."""
    colour: Any
    """FA times the size of that direction from left to right, from front to back, and upwards."""


def tensors_from(images: Mapping[str, Any]) -> Tensors | None:
    maps = {name.lower(): image for name, image in images.items() if name not in ("noise", "bias")}
    return Tensors(**maps) if maps else None


def _step(
    call: Call, image: Any, gtab: Any, options: Mapping[str, Any], compute: Callable[..., _core.StepResult]
) -> dict[str, Any]:
    """`compute` takes the image, its b-values and vectors, the options, and how to run."""
    if isinstance(image, Series):
        if gtab is not None:
            raise InputError("a Series has its gtab already; leave the other out")
        image, gtab = image.image, None if image.bvals is None else (image.bvals, image.bvecs)
    require_grid(image, "the image")
    given = Input(image, getattr(image, "get_filename", lambda: None)() or "the image")
    tables = ([], []) if gtab is None else [table.tolist() for table in tables_of(gtab)]
    samples, keywords = call.image(given), call.options((call.operation,), options, images_for(call))
    found = call.run(lambda run: compute(samples, *tables, keywords, run))
    is_series = len(given.shape) > 3
    return {name: given.adopt(one, is_series=is_series and name == "image") for name, one in found.images.items()}


@lists_options("denoise")
@public
def denoise(image: Any, gtab: Any = None, **options: Unpack[_keywords.Denoise]) -> Denoised:
    """Reduces the noise of a series, as `twinvox denoise` does. It takes an image with its `gtab`, or a Series.

    clean = tv.dwi.denoise(nib.load("dwi.nii.gz"), gtab).image
    """
    call = Call("denoise")
    if options.get("pe") is None and isinstance(image, Series):
        options["pe"] = image.phase_encoding
    return Denoised(**_step(call, image, gtab, options, _core.denoise), report=call.report)


@lists_options("degibbs")
@public
def degibbs(image: Any, **options: Unpack[_keywords.Degibbs]) -> Any:
    """Removes Gibbs ringing from the slices of a volume or a series, as `twinvox degibbs` does.

    clean = tv.dwi.degibbs(nib.load("dwi.nii.gz"))
    """
    if options.get("slice_axis") is None:
        stated: Any = image.slice_axis if isinstance(image, Series) else stated_slice_axis(image)
        options["slice_axis"] = stated
        if isinstance(image, Series) and image.phase_encoding.startswith(options["slice_axis"]):
            raise InputError(
                "the series is phase-encoded along the axis that its slices are taken to lie across; give slice_axis="
            )
    images = _step(Call("degibbs"), image, None, options, lambda samples, _b, _v, *rest: _core.degibbs(samples, *rest))
    return images["image"]


@lists_options("biasfield")
@public
def biasfield(image: Any, gtab: Any = None, **options: Unpack[_keywords.BiasField]) -> Unbiased:
    """Divides out the smooth shading of a volume, or of a series' b=0 volumes, as `twinvox biasfield` does.

    even = tv.dwi.biasfield(result.image, (result.bvals, result.bvecs), mask=result.mask).image
    """
    call = Call("biasfield", uses_gpu=False)
    images = _step(call, image, gtab, options, lambda samples, b, _v, *rest: _core.biasfield(samples, b, *rest))
    return Unbiased(**images, report=call.report)


@lists_options("tensor")
@public
def tensor(image: Any, gtab: Any = None, **options: Unpack[_keywords.Tensor]) -> Tensors:
    """Fits diffusion tensors, as `twinvox tensor` does. It takes an image with its `gtab`, or a Series.

    fa = tv.dwi.tensor(result.image, (result.bvals, result.bvecs), mask=result.mask).fa
    """
    fitted = tensors_from(_step(Call("tensor"), image, gtab, options, _core.tensor))
    assert fitted is not None
    return fitted


@lists_options("fieldmap")
@public
def fieldmap(image: Any, *, series: Series | None = None, **options: Unpack[_keywords.FieldMap]) -> Any:
    """The field in Hz from a phase difference, from the first of two phases, or from a map in other units.

    It needs the `magnitude`, and `echo_times` or `units`. With a `series` the field lies on that grid, and where its
    head lay. `correct` takes the same keywords with `fieldmap=`.

        hz = tv.dwi.fieldmap(phase, magnitude=magnitude, echo_times=(0.00492, 0.00738), series=ap)
    """
    call = Call("fieldmap", uses_gpu=False)
    require_grid(image, "the field map")
    if series is not None and not isinstance(series, Series):
        raise InputError("series= takes one twinvox.dwi.Series")
    given = Input(image, getattr(image, "get_filename", lambda: None)() or "the field map")
    inputs, acquisitions = ([given], []) if series is None else opened(call, series)
    samples, keywords = call.image(given), call.options(("fieldmap",), options, images_for(call))
    return inputs[0].adopt(call.run(lambda run: _core.fieldmap(samples, keywords, acquisitions, run)).images["image"])
