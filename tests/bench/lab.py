#!/usr/bin/env python3
"""Time a laboratory's jobs from file to file: raw TIFFs with a flat and a dark image, to the volume.

  lab.py --backend cuda full full-uint16 slice binned fourier parallel-slice
  lab.py --backend cpu --size 256 plain full

It simulates the scans, which needs numpy and tifffile, unless --cone or --parallel names a folder that holds one. That
has the flags that read it in args.txt. At the default size a scan takes 15 GB, and a volume up to 34 GB.
Arguments after -- go to `twinvox fdk`.
"""

import argparse
import importlib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ct import parser_for

FULL = "--calibrate --rings 2 --bad-pixels --fov-mask --hann 1"
# The beam and the flags of each workload.
WORKLOADS = {
    "plain": ("cone", "-o v.mha"),
    "full": ("cone", f"{FULL} -o v.tif"),
    "full-uint16": ("cone", f"{FULL} --type uint16 -o s/%04d.tif"),
    "slice": ("cone", "--slices {middle}:{next} -o v.tif"),
    "full-slice": ("cone", FULL + " --slices {middle}:{next} -o v.tif"),
    "binned": ("cone", "--binning 2,2 --size {middle} --spacing {coarse} -o v.nii.gz"),
    "parallel": ("parallel", "--type uint16 -o s/%04d.tif"),
    "fourier": ("parallel", "--method fourier --type uint16 -o s/%04d.tif"),
    "parallel-slice": ("parallel", "--slices {middle}:{next} -o v.tif"),
    "parallel-8": ("parallel", "--slices {middle}:{eighth} -o v.tif"),
}


def simulate(program: Path, beam: str, size: int, views: int, folder: Path) -> None:
    np, tifffile = importlib.import_module("numpy"), importlib.import_module("tifffile")
    pitch = (400 if beam == "cone" else 800 / 3) / size
    orbit = "--sid 1000 --sdd 1500" if beam == "cone" else "--sid 1000 --sdd 0 --arc 180"
    folder.mkdir()
    for command in (
        f"geometry {orbit} -n {views} --proj_iso_x {3.4 * pitch} -o g.xml",
        f"phantom projections -g g.xml --size {size} --spacing {pitch} --phantomscale 110 --quiet -o p.mha",
    ):
        subprocess.run([program, *command.split()], cwd=folder, check=True)
    start = (folder / "p.mha").stat().st_size - 4 * views * size**2
    integrals = np.memmap(folder / "p.mha", "f4", "r", start, (views, size, size))
    gains = 40000 * (1 + 0.002 * np.random.default_rng(1).standard_normal((size, size), "f4"))

    def write(view: int) -> None:
        counts = gains * np.exp(-0.01 * integrals[view])
        counts += np.sqrt(counts) * np.random.default_rng(view).standard_normal(counts.shape, "f4")
        tifffile.imwrite(folder / f"proj_{view:05}.tif", (counts + 300).astype("u2"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(views)))
    (folder / "p.mha").unlink()
    for name, count in ("flat", 40300), ("dark", 300):
        tifffile.imwrite(folder / f"{name}.tif", np.full((size, size), count, "u2"))
    images = f"-p {folder} -r proj_ --flat {folder}/flat.tif --dark {folder}/dark.tif"
    (folder / "args.txt").write_text(f"{images} --newspacing {pitch} {orbit}\n")


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(name: str, scan: Path, args: argparse.Namespace, options: list[str], folder: Path) -> str:
    size, middle = args.size, args.size // 2
    flags = WORKLOADS[name][1].format(middle=middle, next=middle + 1, eighth=middle + 8, coarse=512 / size)
    grid = "" if "--size" in flags else f"--size {size} --spacing {256 / size}"
    command = f"fdk {(scan / 'args.txt').read_text()} {grid} {flags} --backend {args.backend} --quiet --report r.json"
    runs = []
    for _ in range(args.repeats):
        folder.mkdir()
        start, used = time.perf_counter(), processor_seconds()
        subprocess.run([args.program, *command.split(), *options], cwd=folder, check=True)
        report = json.loads((folder / "r.json").read_text())
        runs.append((time.perf_counter() - start, processor_seconds() - used, report))
        shutil.rmtree(folder)
    runs.sort(key=lambda run: run[0])
    seconds, used, report = runs[len(runs) // 2]
    stages = " ".join(f"{stage} {spent:.2f}" for stage, spent in report["stages"].items())
    spread = f"({runs[0][0]:.2f} to {runs[-1][0]:.2f})"
    return f"{name:14} {seconds:6.2f} s {spread}  {used:.2f} s of processors  [{stages}]  {report['device']}"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--size", type=int, default=2048, help="pixels and voxels a side")
    parser.add_argument("--views", type=int, default=1800)
    parser.add_argument("--cone", type=Path)
    parser.add_argument("--parallel", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the median run is shown")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    args.program = args.program.resolve()
    if unknown := set(args.workloads) - set(WORKLOADS):
        sys.exit(f"unknown workload {unknown.pop()}; there are {', '.join(WORKLOADS)}")
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        for name in args.workloads:
            beam = WORKLOADS[name][0]
            scan = getattr(args, beam) or Path(scratch, beam)
            if not scan.exists():
                simulate(args.program, beam, args.size, args.views, scan)
            print(measure(name, scan, args, sys.argv[split + 1 :], Path(scratch, "out")), flush=True)


if __name__ == "__main__":
    main()
