"""The arrays of each library: how they are read, and how a result of the same kind is made.

An optional library is never imported here: if the caller has one of its arrays, it is loaded already.
"""

import functools
import sys
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError

LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
_ON_HOST, _ON_GPU = (1, 3), (2, 13)  # DLPack's CPU and pinned memory; CUDA and managed memory.


def is_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def is_differentiated(tensor: Any) -> bool:
    """Whether PyTorch follows it for a derivative, in either mode, or for `torch.vmap`."""
    torch = sys.modules["torch"]
    return bool(
        (tensor.requires_grad and torch.is_grad_enabled())
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
    )


def is_recorded(value: object) -> bool:
    """Whether it is a tensor of which PyTorch has to see every use."""
    if not is_instance(value, "torch", "Tensor"):
        return False
    torch = sys.modules["torch"]
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._len_torch_dispatch_stack()
    return bool(is_traced) or is_differentiated(value)


class Memory(Protocol):
    """Of an array on a GPU. It stays valid while this lives."""

    @property
    def address(self) -> int: ...
    @property
    def holds_consecutive_floats(self) -> bool: ...


class _TorchMemory(NamedTuple):
    tensor: Any
    address: int
    holds_consecutive_floats: bool


class Library:
    """NumPy, and what others share with it. `device` is the card, or None on the host."""

    device: int | None = None

    def to_host(self, array: Any) -> Any:
        """A NumPy array, or something that gives those when it is sliced."""
        return array

    def from_host(self, array: NDArray[Any]) -> Any:
        return array

    def type_of(self, array: Any) -> np.dtype[Any]:
        found: np.dtype[Any] = np.dtype(array.dtype)
        return found

    def permuted(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.transpose(axes)

    def prepare_output(self, array: Any) -> None:
        """Before the caller's own array is written."""

    # The rest is for a GPU.

    def stream(self) -> int:
        return LEGACY_STREAM

    def tensor(self, array: Any, stream: int) -> Memory:
        """What is queued on the stream from now on finds the array complete."""
        return _core.Tensor(array.__dlpack__(stream=stream))

    def as_floats(self, array: Any) -> Any:
        """Contiguous float32."""
        raise NotImplementedError

    def empty(self, shape: tuple[int, ...]) -> Any:
        raise NotImplementedError


class _Torch(Library):
    def __init__(self, tensor: Any) -> None:
        self.torch, self.place = sys.modules["torch"], tensor.device
        self.device = tensor.device.index if tensor.is_cuda else None

    def to_host(self, array: Any) -> Any:
        return (array.float() if self._lacks_numpy_type(array) else array).numpy(force=True)

    def from_host(self, array: NDArray[Any]) -> Any:
        return self.torch.from_numpy(array).to(self.place)

    def _lacks_numpy_type(self, array: Any) -> bool:
        return not hasattr(np, str(array.dtype).removeprefix("torch.").replace("bool", "bool_"))

    def type_of(self, array: Any) -> np.dtype[Any]:
        if self._lacks_numpy_type(array):
            return np.dtype(np.complex64 if array.is_complex() else np.float32)
        return np.dtype(str(array.dtype).removeprefix("torch."))

    def permuted(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.permute(axes)

    def prepare_output(self, array: Any) -> None:
        if array.is_neg():
            raise InputError("out is a negated view; give a plain tensor")
        if not array.is_inference():  # A gradient that needs the old values is then refused.
            self.torch.autograd.graph.increment_version(array)

    def stream(self) -> int:
        return self._stream

    @functools.cached_property
    def _stream(self) -> int:
        return self.torch.cuda.current_stream(self.device).cuda_stream or LEGACY_STREAM

    def tensor(self, array: Any, stream: int) -> Memory:
        if stream == self._stream:  # Nothing has to wait, and DLPack would take a tenth of a millisecond.
            return _TorchMemory(
                array,
                array.data_ptr(),
                array.dtype == self.torch.float32 and array.is_contiguous() and not array.is_neg(),
            )
        with self.torch.cuda.device(self.place):
            return super().tensor(array, stream)

    def as_floats(self, array: Any) -> Any:
        return array.resolve_neg().to(self.torch.float32).contiguous()

    def empty(self, shape: tuple[int, ...]) -> Any:
        return self.torch.empty(shape, dtype=self.torch.float32, device=self.place)


class _CuPy(Library):
    def __init__(self, array: Any) -> None:
        self.cupy, self.place, self.device = sys.modules["cupy"], array.device, array.device.id

    def to_host(self, array: Any) -> Any:
        return array.get()

    def from_host(self, array: NDArray[Any]) -> Any:
        with self.place:
            return self.cupy.asarray(array)

    def stream(self) -> int:
        with self.place:
            stream: int = self.cupy.cuda.get_current_stream().ptr
        # The library's own thread would take that for another stream.
        return stream if stream > _PER_THREAD_STREAM else LEGACY_STREAM

    def tensor(self, array: Any, stream: int) -> Memory:
        with self.place:
            return super().tensor(array, stream)

    def as_floats(self, array: Any) -> Any:
        with self.place:
            return self.cupy.ascontiguousarray(array, dtype=np.float32)

    def empty(self, shape: tuple[int, ...]) -> Any:
        with self.place:
            return self.cupy.empty(shape, np.float32)


class _Standard(Library):
    """A library that follows the array API standard, as JAX does."""

    def __init__(self, array: Any, device: int | None) -> None:
        self.names, self.place, self.device = array.__array_namespace__(), array.device, device

    def _usual(self, array: Any) -> Any:
        """NumPy lacks some of the narrow floats."""
        is_narrow = self.names.isdtype(array.dtype, "real floating") and array.dtype != self.names.float64
        return self.names.astype(array, self.names.float32, copy=False) if is_narrow else array

    def to_host(self, array: Any) -> Any:
        return np.from_dlpack(self._usual(array)) if self.device is None else np.asarray(self._usual(array))

    def from_host(self, array: NDArray[Any]) -> Any:
        return self.names.asarray(array, device=self.place)

    def type_of(self, array: Any) -> np.dtype[Any]:
        names = [
            name
            for name in [*_core.SampleType.__members__, "bool", "complex64", "complex128"]
            if array.dtype == getattr(self.names, name)
        ]
        return np.dtype(names[0] if names else np.float32)

    def permuted(self, array: Any, axes: tuple[int, ...]) -> Any:
        return self.names.permute_dims(array, axes)

    def as_floats(self, array: Any) -> Any:
        return self.names.reshape(self.names.reshape(self.names.astype(array, self.names.float32), (-1,)), array.shape)

    def empty(self, shape: tuple[int, ...]) -> Any:
        return self.names.empty(shape, dtype=self.names.float32, device=self.place)


class _Sliceable(Library):
    """An array of h5py, Zarr or Dask. Results are NumPy's."""

    def type_of(self, array: Any) -> np.dtype[Any]:
        """nibabel and netCDF4 name the integers that they store, but give floats if those are scaled."""
        named = super().type_of(array)
        return _computed(array[(slice(0, 1),) * len(array.shape)]).dtype if named.kind in "iu" else named

    def permuted(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.transpose(axes) if isinstance(array, np.ndarray) else _Permuted(array, axes)


class _Permuted:
    """Another order of the axes of an array that is only sliced, and by slices alone."""

    def __init__(self, array: Any, axes: tuple[int, ...]) -> None:
        self.array, self.axes, self.dtype = array, axes, array.dtype
        self.shape = tuple(array.shape[axis] for axis in axes)
        chunks = chunks_of(array)
        self.chunks = chunks and tuple(chunks[axis] for axis in axes)

    def _stored(self, key: tuple[slice, ...]) -> tuple[slice, ...]:
        return tuple(key[self.axes.index(axis)] for axis in range(len(key)))

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        return _computed(self.array[self._stored(key)]).transpose(self.axes)

    def __setitem__(self, key: tuple[slice, ...], values: NDArray[Any]) -> None:
        self.array[self._stored(key)] = values.transpose(np.argsort(self.axes))


def _computed(part: Any) -> NDArray[Any]:
    """With its mask, which Dask would drop."""
    values: NDArray[Any] = np.asanyarray(part.compute() if is_instance(part, "dask.array", "Array") else part)
    return values


def _unmasked(array: NDArray[Any], name: str) -> NDArray[Any]:
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise InputError(f"{name} has masked values, which twinvox would read like the others; fill them")
    return np.asarray(array)


def sliced(array: Any, key: tuple[slice, ...], name: str) -> NDArray[Any]:
    return _unmasked(_computed(array[key]), name)


def overlap(one: Any, other: Any) -> bool:
    """Of arrays on the host. Each look-up in a file gives a new object for the same data."""
    one, other = (array.array if isinstance(array, _Permuted) else array for array in (one, other))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return bool(np.may_share_memory(one, other))
    if is_instance(one, "h5py", "Dataset") and is_instance(other, "h5py", "Dataset"):
        return bool(one.id == other.id)
    if hasattr(one, "store_path") and hasattr(other, "store_path"):  # Zarr's.
        return str(one.store_path) == str(other.store_path)
    return one is other


def chunks_of(array: Any) -> tuple[int, ...] | None:
    chunks = getattr(array, "chunks", None)
    # Dask lists the length of every chunk.
    return tuple(int(np.max(sizes)) for sizes in chunks) if isinstance(chunks, tuple) else None


NUMPY, _SLICEABLE = Library(), _Sliceable()


def recognised(array: Any, name: str) -> tuple[Any, Library]:
    """The array as its library handles it, and that library."""
    array, library = _with_library(array, name)
    if library.type_of(array).kind not in "biuf":
        raise InputError(f"{name} holds values of the type {array.dtype}; give real numbers")
    return array, library


def _with_library(array: Any, name: str) -> tuple[Any, Library]:
    if isinstance(array, np.ndarray):
        return _unmasked(array, name), NUMPY
    if is_instance(array, "torch", "Tensor"):
        if is_differentiated(array):
            raise InputError(f"{name} is part of a gradient or a vmap, which only a Projector can be; detach it")
        if not (array.is_cuda or array.is_cpu):
            raise InputError(f"{name} lies on the device {array.device}; move it to the CPU or a CUDA card")
        if array.layout != sys.modules["torch"].strided or array.is_quantized:
            raise InputError(f"{name} is sparse or quantised; give a plain tensor")
        return (array.detach() if array.requires_grad else array), _Torch(array)
    if is_instance(array, "cupy", "ndarray"):
        return array, _CuPy(array)
    if hasattr(array, "__dlpack_device__"):
        kind, index = array.__dlpack_device__()
        if kind not in _ON_HOST + _ON_GPU:
            raise InputError(f"{name} lies on a device that is no CUDA card; move it to the CPU")
        if hasattr(array, "__array_namespace__"):
            return array, _Standard(array, int(index) if kind in _ON_GPU else None)
        if kind in _ON_HOST:
            return np.from_dlpack(array), NUMPY
        for module in ("cupy", "torch"):
            if module in sys.modules:
                return _with_library(sys.modules[module].from_dlpack(array), name)
        raise InputError(f"{name} is a GPU array whose library cannot make the result; import CuPy or PyTorch first")
    if all(hasattr(array, member) for member in ("shape", "dtype", "__getitem__")):
        return array, _SLICEABLE
    try:
        has_mask = isinstance(array, list | tuple) and any(isinstance(part, np.ma.MaskedArray) for part in array)
        values = np.ma.asarray(array) if has_mask else np.asarray(array)
    except ValueError as error:
        raise InputError(f"{name} is no array: {error}") from None
    return _unmasked(values, name), NUMPY
