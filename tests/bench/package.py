#!/usr/bin/env python3
"""Time the Python package on arrays, warm, and see whether many calls leak memory.

  package.py --backend cuda cube-512 cube-128 slice-512 rolled-512 parallel-512 half-fan helix-512
  package.py --backend cpu cube-128

On a GPU it needs PyTorch. Each time is the median of several calls, from the call until its result is complete.
"""

import argparse
import gc
import importlib
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import twinvox as tv


def projector_for(name: str) -> tv.ct.Projector:
    circular, cone = tv.ct.Geometry.circular, dict[str, Any](sid=1000, sdd=1500)
    if name == "half-fan":
        geometry = circular(895, (768, 1024), 0.388, proj_iso_x=-160, **cone)
        return tv.ct.Projector(geometry, geometry.grid((192, 512, 512), 0.9))
    kind, n = name.partition("-")[0], int(name.partition("-")[2])
    geometry = {
        "cube": lambda: circular(n, n, 400 / n, **cone),
        "rolled": lambda: circular(n, n, 400 / n, in_angle=1, **cone),
        "parallel": lambda: circular(n, n, 400 / n / 1.5, parallel=True),
        "helix": lambda: tv.ct.Geometry.helical(9 * n, (n // 8, n), 400 / n, turns=9, feed=300 / 9, **cone),
        "slice": lambda: circular(720, (1, 3 * n // 2), 400 / n / 1.5, **cone),
    }[kind]()
    return tv.ct.Projector(geometry, geometry.grid((1 if kind == "slice" else n, n, n), 256 / n))


def milliseconds(call: Callable[[], object]) -> str:
    call()
    times: list[float] = []
    while len(times) < 5 or (sum(times) < 0.5 and len(times) < 200):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        del result
    return f"{1000 * statistics.median(times):.2f}"


def noise(shape: tuple[int, int, int]) -> Any:
    """It has no zeros, which the transpose would skip."""
    return np.random.default_rng(0).random(shape, np.float32) / 50


def growth(calls: dict[str, Callable[[], object]], free_on_gpu: Callable[[], int]) -> None:
    def used() -> Any:
        gc.collect()
        return np.array([4096 * int(Path("/proc/self/statm").read_text().split()[1]), -free_on_gpu()]) / 2**20

    for name, call in calls.items():
        marks = []
        for count in (100, 1000, 1000):
            for _ in range(count):
                call()
            marks.append(used())
        (host, gpu), (more_host, more_gpu) = np.diff(marks, axis=0)
        print(f"1000 calls of {name}, twice: MiB on the host {host:+.1f} and {more_host:+.1f},", end=" ")
        print(f"on the GPU {gpu:+.1f} and {more_gpu:+.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--backend", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--leaks", action="store_true", help="make thousands of small calls")
    given = parser.parse_args()
    torch: Any = importlib.import_module("torch") if given.backend == "cuda" else None
    on_device = (lambda array: torch.from_numpy(array).cuda()) if torch else np.asarray
    warnings.simplefilter("ignore", tv.ResultWarning)
    with tv.running(backend=given.backend) as run:
        print("workload | fdk, NumPy | fdk, on the device | A(x) | A.T(y) | A(x), NumPy | A.T(y), NumPy, all in ms")
        for name in given.workloads:
            A = projector_for(name)
            x = noise(A.domain_shape)
            y, fdk = A(x), partial(tv.ct.fdk, geometry=A.geometry, grid=A.grid)
            there, views = on_device(x), on_device(y)
            calls = [
                partial(fdk, y),
                partial(fdk, views),
                partial(A, there),
                partial(A.T, views),
                partial(A, x),
                partial(A.T, y),
            ]
            print(name, *map(milliseconds, calls), sep=" | ", flush=True)
        print("On", run.reports[-1].device) if run.reports else None
    if given.leaks:
        A = projector_for("cube-32")
        x = noise(A.domain_shape)
        y, there = A(x), on_device(x)
        views = A(there)
        growth(
            {
                "A and A.T on the device": lambda: A.T(A(there)),
                "a new Projector": lambda: A[::2](there),
                "A and A.T on NumPy": lambda: A.T(A(x)),
                "fdk on the device": lambda: tv.ct.fdk(views, A.geometry, A.grid),
                "fdk on NumPy": lambda: tv.ct.fdk(y, A.geometry, A.grid),
            },
            (lambda: torch.cuda.mem_get_info()[0]) if torch else int,
        )


if __name__ == "__main__":
    main()
