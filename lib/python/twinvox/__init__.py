"""Cone-beam CT, diffusion MRI and registration, on a GPU or the CPU.

    import twinvox as tv

    geometry = tv.ct.Geometry.circular(views=720, detector=(768, 1024), pixel=0.4, sid=1000, sdd=1500)
    volume = tv.ct.fdk(projections, geometry, geometry.grid(shape=(256, 512, 512), spacing=0.5))

Arrays are (z, y, x), and projections (view, row, column). Spacings, points and vectors are (x, y, z), in mm. The kind
of array or image that goes in comes out. See `ct`, `dwi`, `register`, `resample`, `running` and `torch`.
"""

import importlib
from typing import TYPE_CHECKING

from . import _core, ct, dwi
from ._errors import BackendError, FallbackWarning, InputError, ResultWarning
from ._grid import Grid
from ._images import Image
from ._registration import Registration, fill_contours, register, resample
from ._running import Fallback, Report, Run, running
from ._transforms import Transform

__version__ = _core.version()
__all__ = [
    "BackendError", "Fallback", "FallbackWarning", "Grid", "Image", "InputError", "Registration", "Report",
    "ResultWarning", "Run", "Transform", "ct", "dwi", "fill_contours", "register", "resample", "running",
]  # fmt: skip

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # PyTorch is optional, and takes seconds to load.
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
