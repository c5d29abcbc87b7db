"""Exceptions and warnings, and the program's messages in Python's words."""

import functools
import os
import re
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec, TypeVar, cast

from . import _core, _exit


class InputError(ValueError):
    """An argument or a file is wrong. The message names the cause and the remedy."""


class BackendError(RuntimeError):
    """The GPU is unusable or failed, and the call insisted on it or had arrays on it."""


class ResultWarning(UserWarning):
    """A doubt about a result."""


class FallbackWarning(UserWarning):
    """A GPU failed or was too small, and the work went on in smaller pieces or elsewhere."""


for _public in (InputError, BackendError, ResultWarning, FallbackWarning):
    _public.__module__ = "twinvox"

_KEYWORDS = {
    "niterations": "iterations",
    "niter": "iterations",
    "lambda": "lambda_",
    "input": "start",
    "field-in": "field",
}
_PHRASES = {
    "leave out --fp and --bp": 'make the Projector with model="footprint"',
    "a larger --spacing": "a grid of larger spacing",
    "add SliceEncodingDirection to its sidecar": "give the Series its slice_axis",
    "add --skip degibbs": 'give skip="degibbs"',
    "--size": "the grid's shape",
    "--spacing": "the grid's spacing",
    "--origin": "the grid's origin",
    " (--neworigin)": "",
    "whether the transform needs --invert": "whether the transform needs inverse()",
    "--initial centres": 'initial="centres"',
    ": TIFF and PNG files start at 0 and need --neworigin": ", which an image may give as 0",
    "--slspec and --json do": "slice_times does",
    "--mb, --slspec or --json": "--mb or slice_times",
    "use --slspec": "give slice_times",
    "has no .bval": "has no gtab",
    "put its .bval and .bvec beside it": "give it one",
    "--backend cpu": 'running(backend="cpu")',
    "Check --regexp for missing or extra files": "Check for missing or extra views",
    "; --help shows an example": "",
    "the rows of the phase encodings that --inindex names": "these",
    "'twinvox fdk'": "fdk",
    "'twinvox cg'": "cg",
    "'twinvox sart'": "sart",
    "'twinvox mbir'": "mbir",
}


def keyword_for(option: str) -> str:
    return _KEYWORDS.get(option, option.replace("-", "_"))


def spelled(message: str) -> str:
    """Names options as keywords, but for those of the commands that a message quotes."""
    for phrase, own in _PHRASES.items():
        message = message.replace(phrase, own)
    message = message.replace("put its .bval and .bvec beside the image", "give its gtab")
    message = re.sub(r"put .*\.bval and \.bvec beside the image", "give each Series a gtab", message)
    if re.search(r"\d x \d+ x \d", message):
        message += " (sizes are x by y by z, which is an array's shape reversed)"
    option = r"('twinvox [^']*'|pass --gpus all or --nv)|(?<![^\s(])--([A-Za-z][\w-]*)(?:=| (?=-?\d))?"
    return re.sub(option, lambda found: found[1] or keyword_for(found[2]) + "=", message)


Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Raises the package's exceptions in place of the library's."""

    @functools.wraps(function)
    def wrapped(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
            return cast(Result, torch.compiler.disable(wrapped)(*args, **kwargs))
        _exit.calls.add(token := object())
        try:
            _exit.leave_if_exiting()
            return function(*args, **kwargs)
        except _core.InputError as error:
            raise InputError(spelled(str(error))) from None
        except _core.BackendError as error:
            raise BackendError(spelled(str(error))) from None
        finally:
            _exit.calls.discard(token)

    return wrapped


def warn(message: str, category: type[Warning]) -> None:
    """Points at the caller's line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
