"""Where calls run, and what they report."""

import contextlib
import contextvars
import dataclasses
import functools
import operator
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import _core, _exit
from ._errors import InputError, public


@dataclass(frozen=True)
class Fallback:
    """A setback on the GPU. `kind` and `action` are those of the program's report."""

    kind: str
    action: str
    reason: str


@dataclass(frozen=True)
class Report:
    """What happened in one call."""

    operation: str
    backend: str
    """Where the work was finished: "cpu" or "cuda"."""
    device: str
    fallbacks: list[Fallback]
    warnings: list[str]
    notes: list[str]
    """What the program would print about what it found and chose."""
    figures: dict[str, float]
    """The numbers among the details of the program's report."""


@dataclass(frozen=True)
class Run:
    """What `running` gives: `reports` gains one for each call within it."""

    reports: list[Report] = field(default_factory=list)


@dataclass(frozen=True)
class Settings:
    options: _core.RunOptions = field(default_factory=_core.RunOptions)
    backend: str = "auto"
    device: int | None = None
    gpu_timeout: float = 20
    progress: Any = None
    runs: tuple[Run, ...] = ()


_USUAL = Settings()
settings = contextvars.ContextVar("twinvox", default=_USUAL)


def _bytes(size: int | str, name: str) -> int:
    if not isinstance(size, str):
        return int(size)
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT]?)(?:i?B)?\s*", size, re.IGNORECASE)
    if not found:
        raise InputError(f'{name} is {size!r}; give bytes, or a size such as "512M" or "2G"')
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2].upper() or " "))


@public
def running(
    *,
    backend: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    gpu_memory: int | str | None = None,
    gpu_timeout: float | None = None,
    progress: bool | type | Callable[[float], object] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
) -> contextlib.AbstractContextManager[Run]:
    """Says how the calls of this thread run within a `with` block. What is left out stays as it is around the block.

    backend: "auto" prefers a GPU, and finishes on the CPU if it must. "cpu" never computes on one, and "cuda" or
        "cuda:N" insist on one.
    threads: by default OMP_NUM_THREADS, or all that are allowed.
    memory, gpu_memory: limits for the whole process, in bytes or like "2G".
    gpu_timeout: the seconds that the driver may take to start; 20 by default.
    progress: True for a plain bar, a class like tqdm, or a function that takes the share that is done.
    checkpoints: a folder for finished work, from which the same call continues after an interruption.

    >>> import twinvox as tv
    >>> with tv.running(backend="cpu", threads=2) as run:
    ...     _ = tv.resample([[[1.0]]], like=tv.Grid((1, 1, 1), origin=0))
    >>> run.reports[-1].backend
    'cpu'
    """
    run, around = Run(), settings.get()
    options, changes = around.options, dict[str, Any](runs=(*around.runs, run))
    if backend is not None:
        found = re.fullmatch(r"auto|cpu|cuda(?::(\d{1,4}))?", str(backend).lower())
        if not found:
            raise InputError(f'backend is {backend!r}; give "auto", "cpu", "cuda" or "cuda:N"')
        changes.update(backend=found[0].partition(":")[0], device=found[1] and int(found[1]))
    if threads is not None:
        options = options.with_threads(operator.index(threads))
    if memory is not None:
        options = options.with_memory(_bytes(memory, "memory"))
    if gpu_memory is not None:
        options = options.with_gpu_memory(_bytes(gpu_memory, "gpu_memory"))
    if checkpoints is not None:
        options = options.with_checkpoints(os.path.abspath(checkpoints))
    if gpu_timeout is not None:
        if not gpu_timeout > 0:
            raise InputError(f"gpu_timeout is {gpu_timeout}; give seconds above zero")
        changes.update(gpu_timeout=gpu_timeout)
    if progress is not None:
        if not isinstance(progress, bool) and not callable(progress):
            raise InputError("progress takes True, a class like tqdm, or a function of the share that is done")
        changes.update(progress=_PlainBar if progress is True else progress or None)
    return _within(dataclasses.replace(around, options=options, **changes), run)


@contextlib.contextmanager
def _within(inner: Settings, run: Run) -> Iterator[Run]:
    token = settings.set(inner)
    try:
        yield run
    finally:
        settings.reset(token)


class _PlainBar:
    def __init__(self, total: int, desc: str, unit: str) -> None:
        self.total, self.name, self.done = total, desc, 0

    def update(self, steps: int) -> None:
        self.done += steps
        print(
            f"\r{self.name}: [{'#' * (40 * self.done // self.total):<40}] {self.done}%",
            end="",
            file=sys.stderr,
            flush=True,
        )

    def close(self) -> None:
        print(file=sys.stderr)


@contextlib.contextmanager
def progress_of(operation: str, shown: Any) -> Iterator[Callable[[float], object]]:
    """The function that the library is to call."""
    is_class = isinstance(shown.func if isinstance(shown, functools.partial) else shown, type)
    bar, done = shown(total=100, desc=operation, unit="%") if is_class else None, 0

    def advance(share: float) -> None:
        nonlocal done
        _exit.leave_if_exiting()
        if bar is None and shown is not None:
            shown(share)
        elif bar is not None and (steps := int(100 * share) - done) > 0:
            bar.update(steps)
            done += steps

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
