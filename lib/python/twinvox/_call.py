"""One call of the library: hands it the caller's arrays, runs it, and passes on what it reports."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from . import _core, _driver, _slices
from ._arrays import LEGACY_STREAM, Library, Memory, overlap, recognised
from ._caller_thread import CallerThread
from ._errors import BackendError, FallbackWarning, InputError, ResultWarning, spelled, warn
from ._grid import Grid, core_grid, grid_from_core
from ._images import array_of, grid_of, of_same_kind
from ._options import option_named, text_of
from ._running import Fallback, Report, progress_of, settings

Result = TypeVar("Result")
Axes = tuple[int, ...] | None


def _in_order(array: Any, library: Library, axes: Axes) -> Any:
    """Exchanges some of the last three axes."""
    leading = len(array.shape) - 3
    if axes is None or leading < 0:
        return array
    return library.permuted(array, (*range(leading), *(leading + axis for axis in axes)))


class Input:
    """An array or an image that the caller gave. `axes` lead from its last three to the package's, and back."""

    def __init__(self, given: Any, name: str, axes: Axes = None) -> None:
        self.given, self.name, self.grid = given, name, grid_of(given, name)
        array, self.library = recognised(array_of(given), name)
        self.array = _in_order(array, self.library, axes)
        self.shape: tuple[int, ...] = tuple(self.array.shape)
        self.type = self.library.type_of(array)
        if len(self.shape) < 3 or 0 in self.shape:
            raise InputError(f"{name} has the shape {tuple(array.shape)}; give three axes, none of them empty")

    def own_grid(self) -> Grid:
        """A bare array has voxels of 1 mm from zero on, as in SimpleITK."""
        return self.grid or Grid(self.shape[-3:], origin=0)

    def wrap(self, array: Any, grid: Grid, like: Any = None) -> Any:
        return of_same_kind(array, grid, self.given, like)

    def adopt(self, image: _core.Image, dtype: Any = np.float32, is_series: bool = False, like: Any = None) -> Any:
        """A result that the library holds, as an image of this kind; None if there is none."""
        if image.volumes == 0:
            return None
        grid = grid_from_core(image.grid)
        shape = (image.volumes,) * (is_series or image.volumes > 1) + grid.shape
        return self.wrap(self.library.from_host(image.samples().reshape(shape).astype(dtype, copy=False)), grid, like)


@dataclass
class Output:
    core: _core.Output
    array: Callable[[], Any]
    """Once the call has run."""


class Call:
    def __init__(self, operation: str, uses_gpu: bool = True) -> None:
        self.operation, self.uses_gpu = operation, uses_gpu
        self.stream: int | None = None
        self.held: list[object] = []  # The library has only their addresses.
        self.caller: CallerThread | None = None

    def _slicing(self, array: Any, function: Callable[..., Result]) -> Callable[..., Result]:
        """What the library's threads are to call in place of a function that slices the array."""
        if not isinstance(array, np.ndarray):
            self.caller = self.caller or CallerThread()
            function = self.caller.bound(function)
        self.held.append(function)
        return function

    def _tensor(self, array: Any, library: Library) -> Memory:
        self.stream = self.stream or library.stream()
        self.held.append(tensor := library.tensor(array, self.stream))
        return tensor

    def image(self, given: Input, grid: _core.Grid | None = None) -> _core.Image:
        """By default on its own grid. Another must have its size."""
        self.held.append(given)
        grid = grid or core_grid(given.own_grid())
        device = given.library.device
        if device is None:
            return self._host_image(given, grid).named(given.name)
        tensor = self._tensor(given.array, given.library) if given.type == np.float32 else None
        if tensor is None or not tensor.holds_consecutive_floats:
            tensor = self._tensor(given.library.as_floats(given.array), given.library)
        if not tensor.holds_consecutive_floats:
            raise InputError(f"{given.name} is not contiguous on the GPU, and its library does not make it so; copy it")
        return _core.Image.on_gpu(grid, tensor.address, math.prod(given.shape), device).named(given.name)

    def _host_image(self, given: Input, grid: _core.Grid) -> _core.Image:
        array = given.library.to_host(given.array)
        volumes, dtype = math.prod(array.shape[:-3]), array.dtype if isinstance(array, np.ndarray) else given.type
        kind = _core.SampleType.__members__.get("uint8" if dtype.kind == "b" else dtype.name)
        if isinstance(array, np.ndarray):
            array = array.reshape(volumes, *array.shape[-3:])
            if kind is not None and dtype.isnative and array.flags.aligned:
                self.held.append(array)
                strides = [stride // array.itemsize for stride in reversed(array.strides)]
                return _core.Image.on_host(grid, volumes, array.ctypes.data, kind, strides)
        read = self._slicing(array, _slices.Reader(array, given.name))
        return _core.Image.of_reader(grid, volumes, read, kind or _core.SampleType.float32)

    def output(self, shape: tuple[int, ...], library: Library, out: Any = None, axes: Axes = None) -> Output:
        """A new array of the library, or else `out`, which is never converted. `shape` is in the package's order."""
        count = math.prod(shape)
        if out is None and library.device is None:
            made = np.empty(shape, np.float32)
            return Output(
                _core.Output.on_host(made.ctypes.data, count), lambda: _in_order(library.from_host(made), library, axes)
            )
        if out is None:
            assert library.device is not None
            core = _core.Output.on_gpu(
                self._tensor(new := library.empty(shape), library).address, count, library.device
            )
            return Output(core, lambda: _in_order(new, library, axes))
        return Output(self._given_output(shape, out, axes), lambda: out)

    def _given_output(self, shape: tuple[int, ...], out: Any, axes: Axes) -> _core.Output:
        if not hasattr(out, "__setitem__") or not hasattr(out, "shape") or "jax" in type(out).__module__:
            raise InputError(f"out is a {type(out).__name__}; give an array that can be written")
        stored, library = recognised(out, "out")
        array = _in_order(stored, library, axes)
        if tuple(array.shape) != shape or str(stored.dtype).removeprefix("torch.") != "float32":
            wanted = shape if axes is None else (*shape[:-3], *(shape[axis - 3] for axis in axes))
            raise InputError(
                f"out is {stored.dtype} of the shape {tuple(stored.shape)}; give float32 of the shape {wanted}"
            )
        library.prepare_output(out)
        if library.device is not None:
            tensor = self._tensor(array, library)
            if not tensor.holds_consecutive_floats:
                raise InputError("out is not contiguous in the order (z, y, x) or (view, row, column); leave it out")
            return _core.Output.on_gpu(tensor.address, math.prod(shape), library.device)
        self.held.append(array := library.to_host(array))
        if isinstance(array, np.ndarray):
            if not array.flags.writeable or any(
                n > 1 and step == 0 for n, step in zip(shape, array.strides, strict=True)
            ):
                raise InputError("out is read-only or broadcast; give an array that can be written")
            if array.flags.c_contiguous and array.flags.aligned:
                return _core.Output.on_host(array.ctypes.data, array.size)
        # The library compares only the addresses that it knows.
        if any(
            overlap(array, given.library.to_host(given.array))
            for given in self.held
            if isinstance(given, Input) and given.library.device is None
        ):
            raise InputError("the output overlaps the input; give it an array of its own")
        return _core.Output.of_writer(self._slicing(array, functools.partial(_slices.write, array)))

    def options(
        self,
        kinds: tuple[str, ...],
        keywords: Mapping[str, Any],
        image: Callable[[str, Any], _core.Image] | None = None,
        start: _core.Options | None = None,
    ) -> _core.Options:
        """`image` makes what an option takes in place of a file; without it, options take the names of files."""
        options = start or _core.Options()
        for keyword, value in keywords.items():
            option = option_named(keyword, kinds, self.operation)
            if value is None or (isinstance(value, list | tuple) and not value and option.name == "skip"):
                continue
            if option.names_file and image is not None and not isinstance(value, str | os.PathLike):
                options = options.with_image(option.name, image(keyword, value))
            elif (text := text_of(option, keyword, value)) is not None:
                options = options.with_text(option.name, text)
        return options

    def _computed(
        self, compute: Callable[[_core.RunOptions], Result], options: _core.RunOptions, show: Callable[[float], object]
    ) -> Result:
        if self.caller is None:
            return compute(options.with_progress(show))
        self.held.append(show := self.caller.bound(show))
        return self.caller.serve(lambda: compute(options.with_progress(show)))

    def run(self, compute: Callable[[_core.RunOptions], Result], waits: bool = True) -> Result:
        """`compute` returns a report, or something that has one."""
        wanted = settings.get()
        options, backend, fallbacks = wanted.options, wanted.backend, []
        # With arrays on the GPU, their library has met the driver already.
        is_first = self.uses_gpu and backend != "cpu" and self.stream is None
        if is_first and (fault := _driver.fault_at_start(wanted.device, wanted.gpu_timeout)):
            if backend == "cuda":
                raise BackendError(fault[1])
            warn(f"Using the CPU: {fault[1]}", FallbackWarning)
            backend, fallbacks = "cpu", [Fallback(fault[0], "cpu", fault[1])]
        options = options.with_backend(_core.Backend[backend]).with_stream(self.stream or LEGACY_STREAM, waits)
        if wanted.device is not None:
            options = options.with_device(wanted.device)
        with progress_of(self.operation, wanted.progress) as show:
            result = self._computed(compute, options, show)
        said = cast(_core.Report, getattr(result, "report", result))
        self.report = Report(
            self.operation,
            said.backend.name,
            said.device,
            fallbacks + [Fallback(one.kind, one.action, spelled(one.reason)) for one in said.fallbacks],
            list(map(spelled, said.warnings)),
            said.notes,
            said.figures,
        )
        for run in wanted.runs:
            run.reports.append(self.report)
        for message in said.fallback_warnings:
            warn(spelled(message), FallbackWarning)
        for message in self.report.warnings:
            warn(message, ResultWarning)
        return result
