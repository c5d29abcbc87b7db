#!/usr/bin/env python3
"""Accuracy of project, sart, cg and mbir. Usage: iterative.py TWINVOX BACKEND. Needs numpy."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

VOLUME = "--size 48 --spacing 5"
DETECTOR = "--size 64 --spacing 6.5"


def run(folder: Path, command: str) -> None:
    subprocess.run([Path(sys.argv[1]).resolve(), *command.split()], cwd=folder, check=True)


def compute(folder: Path, command: str, name: str, backend: str = "") -> NDArray[np.float32]:
    run(folder, f"{command} -o {name}.mhd --quiet --backend {backend or sys.argv[2]}")
    return np.fromfile(folder / f"{name}.raw", np.float32)


def rms(values: NDArray[np.float32]) -> float:
    return float(np.sqrt(np.mean(values.astype(np.float64) ** 2)))


def few_views(folder: Path) -> None:
    run(folder, "geometry -n 60 --sid 1000 --sdd 1500 -o g.xml")
    phantom = "--phantomscale 110"
    fine = compute(folder, f"phantom volume {phantom} --size 192 --spacing 1.25", "fine")
    truth = fine.reshape(48, 4, 48, 4, 48, 4).mean(axis=(1, 3, 5)).ravel()
    exact = compute(folder, f"phantom projections {phantom} -g g.xml {DETECTOR}", "exact")
    projected = compute(folder, f"project -i fine.mhd -g g.xml {DETECTOR}", "projected")
    print(f"project against the analytic phantom: {rms(projected - exact) / rms(exact):.4f}", flush=True)
    compute(folder, f"phantom projections {phantom} -g g.xml {DETECTOR} --noise 10", "noisy")
    scan = f"-p . -r noisy.mhd -g g.xml {VOLUME}"
    penalised = ("sart -n 10 --positivity --tv 0.03", "cg -n 25 --tv 300 --tv-smoothing 0.01")
    for method in ("fdk", "sart -n 2 --positivity", *penalised, "mbir"):
        print(f"{method}: RMS error {rms(compute(folder, f'{method} {scan}', 'v') - truth):.4f}", flush=True)
    if sys.argv[2] == "cpu":
        return
    for method in ("sart", "cg", "cg --tv 300 --tv-smoothing 0.01"):
        ours, cpu = (compute(folder, f"{method} -n 10 {scan}", "v", backend) for backend in (sys.argv[2], "cpu"))
        print(f"{method}: {rms(ours - cpu) / rms(cpu):.1e} from the CPU after 10 iterations", flush=True)


def orbits(folder: Path) -> None:
    """Exact views of the phantom without noise, from tables of vectors."""
    fine = compute(folder, "phantom volume --phantomscale 100 --size 192 --spacing 1.25", "fine")
    truth = fine.reshape(48, 4, 48, 4, 48, 4).mean(axis=(1, 3, 5)).ravel()
    shapes = {
        "circle": ("-n 96", 80),
        "helix": ("-n 576 --arc 2160 --feed 50", 20),
        "laminography": ("-n 96 --out_angle 30", 80),
    }
    for name, (orbit, rows) in shapes.items():
        run(folder, f"geometry {orbit} --sid 500 --sdd 800 --axis z --pixel 5.5 -o vectors.txt")
        compute(folder, f"phantom projections --phantomscale 100 -g vectors.txt --size 80,{rows}", "views")
        scan = f"-p . -r views.mhd -g vectors.txt {VOLUME}"
        for method in ("fdk", "cg -n 20", "mbir"):
            print(
                f"{name}, {method}: RMS error {rms(compute(folder, f'{method} {scan}', 'v') - truth):.4f}", flush=True
            )


def flatness(folder: Path, views: int, is_displaced: bool, methods: list[str]) -> None:
    detector, offset, columns = ("40% offset", 102.4, 64) if is_displaced else ("centred", 0, 116)
    run(folder, f"geometry -n {views} --sid 1000 --sdd 1500 --proj_iso_x {offset} -o d.xml")
    compute(folder, f"project -i cylinder.mhd -g d.xml --size {columns},8 --spacing 4", "views")
    for method in methods:
        volume = compute(folder, f"{method} -p . -r views.mhd -g d.xml --size 96,8,96 --spacing 2.5,5,2.5", "v")
        middle = volume.reshape(96, 8, 96)[36:60, 3, 36:60]  # The overlap's radius is 17 mm, and this reaches 30.
        rings = np.hypot(*np.meshgrid(*[np.arange(24) - 11.5] * 2)).astype(int)
        means = [middle[rings == ring].mean() for ring in range(12)]
        print(
            f"{views} views, {detector}, {method}: voxels {middle.min():.4f} to {middle.max():.4f}, "
            f"rings one voxel wide {min(means):.4f} to {max(means):.4f}",
            flush=True,
        )


def uniform_cylinder(folder: Path) -> None:
    """The centred detector shows how much of the ripple is owed to the displacement, and not to few views."""
    cylinder = compute(folder, "phantom volume --size 192,32,192 --spacing 1.25", "cylinder").reshape(192, 32, 192)
    axis = (np.arange(192) - 95.5) * 1.25
    cylinder[:] = np.hypot(axis[:, None, None], axis) < 100
    cylinder.tofile(folder / "cylinder.raw")
    plain = ["cg -n 40", "sart -n 5"]
    penalised = ["cg -n 60 --tv 30 --tv-smoothing 0.01", "sart -n 10 --tv 0.02"]
    flatness(folder, 120, True, plain + penalised)
    flatness(folder, 120, False, plain)
    flatness(folder, 720, True, plain)


with tempfile.TemporaryDirectory() as scratch:
    few_views(Path(scratch))
    orbits(Path(scratch))
    uniform_cylinder(Path(scratch))
