"""The program's options as keywords. The library holds their defaults, bounds and meanings."""

import difflib
import functools
import os
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._errors import InputError, keyword_for, spelled
from ._grid import numbers

# The Projector says which pair a solver uses, and `initial` is an argument of its own.
_NO_KEYWORDS = {"fp", "bp", "step", "initial"}


@dataclass(frozen=True)
class Option:
    name: str
    form: str
    meaning: str

    @property
    def names_file(self) -> bool:
        return self.form.startswith(("FILE", "IMAGE", "FOLDER")) and self.name != "config"


@functools.cache
def options_of(kinds: tuple[str, ...]) -> dict[str, Option]:
    rows = [Option(*row) for kind in kinds for row in _core.Options.help(kind)]
    return {keyword_for(row.name): row for row in rows if row.name not in _NO_KEYWORDS}


def option_named(keyword: str, kinds: tuple[str, ...], function: str) -> Option:
    known = options_of(kinds)
    if keyword in known:
        return known[keyword]
    close = difflib.get_close_matches(keyword_for(keyword), known, 1)
    raise TypeError(
        f"{function}() has no option {keyword!r}; " + (f"did you mean {close[0]!r}?" if close else "help() lists them")
    )


def text_of(option: Option, keyword: str, value: Any) -> str | None:
    """As on the command line; None for a switch that is off."""
    if not option.form:
        if value not in (True, False):
            raise InputError(f"{keyword} is a switch; give True or False")
        return "" if value else None
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple) and any(isinstance(item, str | os.PathLike) for item in value):
        return ",".join(os.fsdecode(item) if isinstance(item, os.PathLike) else str(item) for item in value)
    if option.names_file:
        raise InputError(f"{keyword} takes the name of a file here, since the scan is in files")
    if isinstance(value, bool | np.bool_) and option.form != "0|1" and option.name not in ("estmov", "minmet"):
        raise InputError(f"{keyword} is no switch; give it a value. {spelled(option.meaning)}")
    listed = numbers(value, keyword, *[None] * np.ndim(getattr(value, "detach", lambda: value)()))
    return ",".join(repr(number).removesuffix(".0") for number in listed.ravel().tolist())


Function = TypeVar("Function", bound=Callable[..., Any])


def lists_options(*kinds: str) -> Callable[[Function], Function]:
    """Ends a docstring with the keywords that the function takes."""

    def add(function: Function) -> Function:
        lines = [
            textwrap.fill(
                f"{keyword}: {spelled(option.meaning)}", 116, initial_indent="    ", subsequent_indent=" " * 8
            )
            for keyword, option in options_of(kinds).items()
        ]
        function.__doc__ = "\n".join([_dedented(function.__doc__ or ""), "", "Options, as in the program:", *lines])
        return function

    return add


def _dedented(text: str) -> str:
    first, _, rest = text.partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".rstrip()
