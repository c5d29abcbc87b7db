import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import twinvox as tv

PROGRAM = Path(tv.__file__).parent / "bin/twinvox"
ROOT = Path(__file__).resolve().parents[2]


class Scene(NamedTuple):
    geometry: Any
    grid: Any
    projector: Any
    volume: Any
    projections: Any


def difference(found, expected):
    assert np.shape(found) == np.shape(expected)
    return np.linalg.norm(np.subtract(found, expected, dtype=float)) / np.linalg.norm(np.asarray(expected, float))


def write_image(path, array, grid):
    """As MetaImage, whose header keeps every digit."""
    fields = {
        "NDims": [3],
        "DimSize": grid.shape[::-1],
        "ElementSpacing": grid.spacing,
        "Offset": grid.origin,
        "TransformMatrix": np.transpose(grid.direction).ravel().tolist(),
        "ElementType": [{"float32": "MET_FLOAT", "uint16": "MET_USHORT"}[array.dtype.name]],
        "ElementDataFile": ["LOCAL"],
    }
    header = "".join(f"{name} = {' '.join(map(str, values))}\n" for name, values in fields.items())
    Path(path).write_bytes(header.encode() + np.ascontiguousarray(array).tobytes())


def read_image(path):
    header, _, pixels = Path(path).read_bytes().partition(b"ElementDataFile = LOCAL\n")
    fields = {
        name: values.split() for name, _, values in (line.partition(" = ") for line in header.decode().splitlines())
    }
    shape = tuple(map(int, fields["DimSize"][::-1]))
    spacing, origin, axes = (np.array(fields[name], float) for name in ("ElementSpacing", "Offset", "TransformMatrix"))
    return tv.Image(
        np.frombuffer(pixels, np.float32).reshape(shape), tv.Grid(shape, spacing, origin, axes.reshape(3, 3).T)
    )


def write_projections(path, array, pixel=2):
    write_image(path, array, tv.Grid(array.shape, (pixel, pixel, 1)))


def python(source, *options, **variables):
    """Runs a script in an interpreter of its own, which has `np`, `tv` and a small scan. Returns what it prints."""
    start = """
        import warnings
        import numpy as np
        import twinvox as tv
        geometry = tv.ct.Geometry.circular(views=40, detector=(40, 48), pixel=2, sid=200, sdd=300)
        grid = geometry.grid(shape=(32, 24, 24), spacing=1.5)
        A = tv.ct.Projector(geometry, grid)
        with tv.running(backend="cpu"):
            projections = A(np.pad(np.random.default_rng(1).random((20, 14, 14)), [(6, 6), (5, 5), (5, 5)]))
            expected = tv.ct.fdk(projections, geometry, grid)
    """
    command = [sys.executable, *options, "-c", textwrap.dedent(start) + textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
