#!/usr/bin/env python3
"""Time CT reconstruction from file to file on simulated scans, and print a table.

  ct.py --backend cuda cube-512 cube-1024 half-fan rolled-1024
  ct.py --backend cpu --rtk cube-256 rolled-256

A workload is cube-N, rolled-N (its detector rolled by 1 degree), tilted-N (its orbit tilted by 1 degree), half-fan,
half-fan-rolled (by 0.4 degrees) or half-fan-recorded. Only the last needs a file: a Varian scanner's geometry, from
TWINVOX_TEST_DATA.
--rtk also times RTK's FDK on the same files and compares the volumes; it needs `pip install itk-rtk`.
--verify also compares the GPU's volume with the CPU's.
Arguments after -- go to `twinvox fdk`.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
VARIAN = Path(os.environ.get("TWINVOX_TEST_DATA", ROOT / "../shared/data")) / "ct/geometry-rtk/geometry_varian.xml"


@dataclass
class Workload:
    geometry: list[str]
    detector: tuple[int, int]
    pitch: float
    volume: tuple[int, int, int]
    spacing: float


def workload_named(name: str) -> Workload:
    if name in ("half-fan", "half-fan-rolled", "half-fan-recorded"):
        roll = ["--in_angle", "0.4"] if name.endswith("rolled") else []
        return Workload(["-n", "895", "--proj_iso_x", "-160", *roll], (1024, 768), 0.388, (512, 192, 512), 0.9)
    kind, _, size = name.partition("-")
    poses = {"cube": [], "rolled": ["--in_angle", "1"], "tilted": ["--out_angle", "1"]}
    if kind not in poses or not size.isdigit():
        sys.exit(f"unknown workload {name}; see --help")
    n = int(size)
    return Workload(["-n", size, *poses[kind]], (n, n), 400 / n, (n, n, n), 256 / n)


def listed(values: tuple[int, ...]) -> str:
    return ",".join(map(str, values))


def simulate(program: Path, name: str, work: Workload, folder: Path, noise: Sequence[str] = ()) -> None:
    geometry = folder / "geometry.xml"
    if name == "half-fan-recorded":
        if not VARIAN.exists():
            sys.exit(f"{name} needs {VARIAN}; half-fan needs no data")
        geometry.write_bytes(VARIAN.read_bytes())
    else:
        subprocess.run([program, "geometry", "--sdd", "1500", *work.geometry, "-o", geometry], check=True)
    detector = ["--size", listed(work.detector), "--spacing", str(work.pitch)]
    command = [str(program), "phantom", "projections", "-g", str(geometry), *detector, *noise, "--quiet"]
    subprocess.run([*command, "-o", "projections.mha"], cwd=folder, check=True)


def scan_and_volume(work: Workload, output: str = "volume.mha") -> list[str]:
    scan = ["-p", ".", "-r", "projections.mha", "-g", "geometry.xml"]
    return [*scan, "--size", listed(work.volume), "--spacing", str(work.spacing), "-o", output]


def time_twinvox(program: Path, work: Workload, folder: Path, options: list[str]) -> tuple[float, Any]:
    (folder / "volume.mha").unlink(missing_ok=True)
    options = ["--report", "report.json", "--quiet", *options]
    start = time.perf_counter()
    subprocess.run([program, "fdk", *scan_and_volume(work), *options], cwd=folder, check=True)
    return time.perf_counter() - start, json.loads((folder / "report.json").read_text())


def backend_difference(program: Path, work: Workload, folder: Path, options: list[str]) -> float:
    command = [str(program), "verify", "--json", "--", "fdk", *scan_and_volume(work), "--quiet", *options]
    result = json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
    return float(result["outputs"][0]["relative_l2"])


def rtk_difference(work: Workload, folder: Path) -> float:
    """Relative L2 within the ball that the volume holds, since its corners lie outside the field of view."""
    itk, np = importlib.import_module("itk"), importlib.import_module("numpy")
    x, y, z = np.ix_(*(np.arange(size) - (size - 1) / 2 for size in work.volume[::-1]))
    ball = x**2 + y**2 + z**2 < (min(work.volume) / 2) ** 2
    ours, theirs = (itk.array_from_image(itk.imread(folder / name))[ball] for name in ("volume.mha", "rtk.mha"))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def time_rtk(work: Workload, folder: Path) -> float:
    """The pipeline of rtkfdk. Loading ITK's Python modules is slow, and is not counted."""
    itk = importlib.import_module("itk")
    image = itk.Image[itk.F, 3]
    origin = [-work.spacing * (size - 1) / 2 for size in work.volume]
    empty = itk.ConstantImageSource[image].New(Size=work.volume, Spacing=[work.spacing] * 3, Origin=origin)
    reader = itk.ProjectionsReader[image].New(FileNames=[str(folder / "projections.mha")])
    displaced = itk.DisplacedDetectorForOffsetFieldOfViewImageFilter[image].New(Input=reader.GetOutput())
    parker = itk.ParkerShortScanImageFilter[image].New(Input=displaced.GetOutput())
    fdk = itk.FDKConeBeamReconstructionFilter[image].New()
    fdk.SetInput(0, empty.GetOutput())
    fdk.SetInput(1, parker.GetOutput())
    writer = itk.ImageFileWriter[image].New(Input=fdk.GetOutput(), FileName=str(folder / "rtk.mha"))
    geometry_reader = itk.ThreeDCircularProjectionGeometryXMLFileReader.New(Filename=str(folder / "geometry.xml"))
    start = time.perf_counter()
    geometry_reader.GenerateOutputInformation()
    for stage in (displaced, parker, fdk):
        stage.SetGeometry(geometry_reader.GetOutputObject())
    writer.Update()
    return time.perf_counter() - start


def measure(name: str, args: argparse.Namespace, options: list[str]) -> str:
    work = workload_named(name)
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder = Path(scratch)
        simulate(args.program, name, work, folder, ["--poisson", args.poisson] if args.poisson else [])
        timed = ["--backend", args.backend, *options]
        runs = [time_twinvox(args.program, work, folder, timed) for _ in range(args.repeats)]
        runs.sort(key=lambda run: run[0])
        seconds, report = runs[len(runs) // 2]
        gups = report["details"]["voxels"] * report["details"]["views"] / report["stages"]["backproject"] / 1e9
        stages = " ".join(f"{stage} {spent:.2f}" for stage, spent in report["stages"].items())
        line = f"{name:12} {seconds:6.3f} s ({runs[0][0]:.2f} to {runs[-1][0]:.2f})  {gups:7.1f} GUPS  [{stages}]"
        if args.rtk:
            peer = time_rtk(work, folder)
            line += f"  RTK {peer:.1f} s, {peer / seconds:.1f} times as long, {rtk_difference(work, folder):.1e} apart"
        if args.verify:
            line += f"  backends {backend_difference(args.program, work, folder, options):.1e} apart"
        return f"{line}  {report['device']}"


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = ROOT / "build/bin/twinvox"
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--program", type=Path, default=built if built.exists() else ROOT / "bin/twinvox")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--scratch", default="/dev/shm", help="where the files go")
    return parser


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rtk", action="store_true")
    parser.add_argument("--verify", action="store_true")
    parser.add_argument("--poisson", metavar="PHOTONS", help="adds noise to the scan")
    parser.add_argument("--repeats", type=int, default=3, help="the median run is shown")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    args.program = args.program.resolve()
    for name in args.workloads:
        print(measure(name, args, sys.argv[split + 1 :]), flush=True)


if __name__ == "__main__":
    main()
