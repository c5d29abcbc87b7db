#!/usr/bin/env python3
"""Errors of twinvox calibrate on seeded, simulated scans, and on a measured cylinder.

A simulated scan has 240 views of 256 x 192 pixels, distances of 1000 and 1500 mm, a roll of up to 2 degrees, and a
Shepp-Logan head of random proportions and place. The guess has no roll, and is 10 pixels out.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CYLINDER = Path(os.environ.get("TWINVOX_TEST_DATA", ROOT / "../shared/data")) / "ct/printed-cylinder/projections"


@dataclass
class Kind:
    offsets: tuple[float, float]  # As shares of the detector's width.
    pixels: tuple[float, float] = (1, 1.5)
    arcs: tuple[float, float] = (360, 360)
    sdd: float = 1500
    is_round: bool = False


KINDS = {
    "any-offset": Kind((0, 0.4)),
    "half-fan": Kind((0.4, 0.4)),
    "round": Kind((0.4, 0.4), is_round=True),
    "truncated": Kind((0, 0.1), pixels=(0.5, 0.7)),
    "short": Kind((0, 0.02), pixels=(1.7, 1.7), arcs=(195, 240)),
    "parallel": Kind((0, 0.05), pixels=(1.1, 1.1), arcs=(180, 180), sdd=0),
}


def run(args: argparse.Namespace, folder: Path, command: str, *more: str | Path) -> None:
    subprocess.run([args.program.resolve(), *command.split(), *more], cwd=folder, check=True, capture_output=True)


def calibrate(args: argparse.Namespace, folder: Path, options: str, images: Path) -> Any:
    run(args, folder, f"calibrate {options} -o found.xml --report report.json --backend cpu -p", images)
    return json.loads((folder / "report.json").read_text())["details"]


def simulated(args: argparse.Namespace, folder: Path, name: str, seed: int) -> tuple[float, float, Any]:
    kind, draw = KINDS[name], random.Random(f"{name} {seed}")
    pixel, roll, guess = draw.uniform(*kind.pixels), draw.uniform(-2, 2), draw.choice((-10, 10))
    offset = pixel * (draw.choice((-256, 256)) * draw.uniform(*kind.offsets) + draw.uniform(-0.5, 0.5))
    orbit = f"-n 240 --sid 1000 --sdd {kind.sdd} --arc {draw.uniform(*kind.arcs)}"
    run(args, folder, f"geometry {orbit} --proj_iso_x={offset} --in_angle={roll} -o true.xml")
    run(args, folder, f"geometry {orbit} --proj_iso_x={offset + guess * pixel} -o rough.xml")
    scale = f"{draw.uniform(80, 130)},{draw.uniform(50, 160)},{draw.uniform(80, 130)}"
    shift = ",".join(str(draw.uniform(-0.2, 0.2)) for _ in range(3))
    head = "" if kind.is_round else f"--phantomscale {scale} --offset={shift}"
    views = f"--size 256,192 --spacing {pixel} --poisson {args.photons} --seed {seed}"
    run(args, folder, f"phantom projections -g true.xml {head} {views} -o views.mha --backend cpu")
    found = calibrate(args, folder, "-r views.mha -g rough.xml", folder)
    return guess + found["offset_change_pixels"], found["roll_change_degrees"] - roll, found


def measure(args: argparse.Namespace, folder: Path, name: str) -> None:
    results = [simulated(args, folder, name, seed) for seed in range(args.first_seed, args.first_seed + args.scans)]
    misses = [found for offset, roll, found in results if abs(offset) > 0.2 or abs(roll) > 0.1]
    print(
        f"{name:11} worst {max(abs(result[0]) for result in results):.3f} pixels and "
        f"{max(abs(result[1]) for result in results):.3f} degrees, "
        f"RMS {(sum(result[1] ** 2 for result in results) / args.scans) ** 0.5:.3f} degrees; "
        f"{len(misses)} of {args.scans} past 0.2 pixels or 0.1 degrees, "
        f"{sum(found['confidence'] == 'low' for found in misses)} of them with low confidence; "
        f"{sum(result[2]['confidence'] == 'low' for result in results)} low in all, "
        f"{sum(result[2]['looks_reversed'] for result in results)} taken for reversed",
        flush=True,
    )


def measure_cylinder(args: argparse.Namespace, folder: Path) -> None:
    """Against the fit that comes with the scan: an offset of -1.04 pixels and a roll of -0.84 degrees."""
    scan = "-r tif$ --newspacing 0.74052 --sid 308.7 --sdd 457.7 --arc=-360 --i0 51000"
    for crop in ("", "--lowercrop 35", "--uppercrop 35", "--lowercrop 60", "--uppercrop 60"):
        found = calibrate(args, folder, f"{scan} {crop}", CYLINDER.resolve())
        offset, roll = found["offset_change_pixels"] + 1.04, found["roll_change_degrees"] + 0.84
        print(f"cylinder {crop:14} {offset:+.3f} pixels, {roll:+.3f} degrees, {found['confidence']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=[*KINDS, "cylinder"])
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/twinvox")
    parser.add_argument("--scans", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--photons", type=float, default=1e4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.kinds:
            if name == "cylinder":
                measure_cylinder(args, Path(scratch))
            else:
                measure(args, Path(scratch), name)


if __name__ == "__main__":
    main()
