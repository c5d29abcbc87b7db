"""Reads and writes an array that can only be sliced, such as a file's, a piece at a time."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import chunks_of, sliced

_BLOCK_BYTES = 256 << 20


def _key(array: Any, plane: int, planes: int, rows: slice, columns: slice) -> tuple[slice, ...]:
    """Planes run on through the leading axes, and these stay within one volume."""
    *volume, first = map(int, np.unravel_index(plane, array.shape[:-2]))
    return (*(slice(index, index + 1) for index in volume), slice(first, first + planes), rows, columns)


def _block(array: Any, name: str, plane: int, planes: int, rows: slice) -> NDArray[np.float32]:
    values = np.ascontiguousarray(sliced(array, _key(array, plane, planes, rows, slice(None)), name), np.float32)
    return values.reshape(values.shape[-3:])


class Reader:
    """A chunk of several planes would be decoded again for each of them, so the last such planes are kept whole."""

    def __init__(self, array: Any, name: str) -> None:
        self.array, self.name, self.lock = array, name, threading.Lock()
        rows, self.columns = array.shape[-2:]
        self.planes = max(1, min((chunks_of(array) or (1, 1, 1))[-3], _BLOCK_BYTES // (4 * rows * self.columns)))
        self.block = functools.lru_cache(2)(
            functools.partial(_block, array, name, planes=self.planes, rows=slice(None))
        )

    def __call__(self, plane: int, first_row: int, samples: int) -> NDArray[np.float32]:
        rows = slice(first_row, first_row + samples // self.columns)
        with self.lock:
            if self.planes == 1:
                return _block(self.array, self.name, plane, 1, rows)
            within = plane % self.array.shape[-3] % self.planes
            return self.block(plane - within)[within, rows]


def write(array: Any, first: Sequence[int], size: Sequence[int], samples: NDArray[np.float32]) -> None:
    (x, y, z, volume), (columns, rows, planes) = first, size
    key = _key(array, volume * array.shape[-3] + z, planes, slice(y, y + rows), slice(x, x + columns))
    array[key] = samples.reshape((1,) * (len(key) - 3) + (planes, rows, columns))
