#!/usr/bin/env python3
"""Times twinvox cg, with --sart twinvox sart, or with --mbir twinvox mbir until it has converged.

--rtk also times the same in itk-rtk.

The workloads are those of ct.py, and these that differ from its cube-N: parallel-N; laminography-N, tilted by 30
degrees; helix-N, nine turns of N / 8 rows over 300 mm; robot-N, in random poses; and fine-N, whose rays are two voxels
apart. --fp, --bp, --nprojpersubset, --direction, --gpu-memory, --threads and --overhang go to twinvox.
"""

import importlib
import json
import random
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from ct import Workload, listed, parser_for, scan_and_volume, simulate, workload_named


def iterative_workload(name: str) -> Workload:
    kind, _, size = name.partition("-")
    if kind not in ("parallel", "laminography", "helix", "robot", "fine"):
        return workload_named(name)
    cube = workload_named(f"cube-{size}")
    n = int(size)
    if kind == "helix":
        orbit = ["-n", str(9 * n), "--arc", str(9 * 360), "--feed", str(300 / 9)]
        return replace(cube, geometry=orbit, detector=(n, n // 8))
    if kind == "fine":
        return replace(cube, detector=(n // 2, n // 2), pitch=2 * cube.pitch)
    if kind == "parallel":
        return replace(cube, geometry=[*cube.geometry, "--sdd", "0"], pitch=cube.pitch / 1.5)
    return replace(cube, geometry=[*cube.geometry, "--out_angle", "30" if kind == "laminography" else "0"])


def simulate_robot(program: Path, work: Workload, folder: Path) -> None:
    poses = random.Random(1)
    angles = ("GantryAngle", "OutOfPlaneAngle", "InPlaneAngle")
    views = ["".join(f"<{tag}>{poses.uniform(0, 360)}</{tag}>" for tag in angles) for _ in range(work.volume[0])]
    (folder / "geometry.xml").write_text(
        '<RTKThreeDCircularGeometry version="3"><SourceToIsocenterDistance>1000</SourceToIsocenterDistance>'
        "<SourceToDetectorDistance>1500</SourceToDetectorDistance>"
        + "".join(f"<Projection>{view}</Projection>" for view in views)
        + "</RTKThreeDCircularGeometry>"
    )
    detector = ["--size", listed(work.detector), "--spacing", str(work.pitch)]
    command = [str(program), "phantom", "projections", "-g", "geometry.xml", *detector, "--quiet"]
    subprocess.run([*command, "-o", "projections.mha"], cwd=folder, check=True)


def time_rtk(work: Workload, folder: Path, iterations: int, sart: bool) -> float:
    """With the defaults of rtkconjugategradient or rtksart. Loading ITK and the files is not counted."""
    itk = importlib.import_module("itk")
    image = itk.Image[itk.F, 3]
    origin = [-work.spacing * (size - 1) / 2 for size in work.volume]
    empty = itk.ConstantImageSource[image].New(Size=work.volume, Spacing=[work.spacing] * 3, Origin=origin)
    projections = itk.imread(str(folder / "projections.mha"))
    ones = itk.ConstantImageSource[image].New(Constant=1.0)
    ones.SetInformationFromImage(projections)
    reader = itk.ThreeDCircularProjectionGeometryXMLFileReader.New(Filename=str(folder / "geometry.xml"))
    reader.GenerateOutputInformation()
    if sart:
        solver = itk.SARTConeBeamReconstructionFilter[image, image].New(NumberOfIterations=iterations, Lambda=0.3)
    else:
        solver = itk.ConjugateGradientConeBeamReconstructionFilter[image].New(NumberOfIterations=iterations)
    for place, source in enumerate([empty.GetOutput(), projections, *([] if sart else [ones.GetOutput()])]):
        solver.SetInput(place, source)
    solver.SetGeometry(reader.GetOutputObject())
    start = time.perf_counter()
    solver.Update()
    return time.perf_counter() - start


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rtk", action="store_true")
    parser.add_argument("--sart", action="store_true")
    parser.add_argument("--mbir", action="store_true")
    passed_on = ("fp", "bp", "nprojpersubset", "direction", "gpu-memory", "threads", "overhang")
    for option in passed_on:
        parser.add_argument(f"--{option}", dest=option)
    parser.add_argument("--iterations", type=int, default=5)
    args = parser.parse_args()
    method = ["mbir"] if args.mbir else ["sart" if args.sart else "cg", "-n", str(args.iterations)]
    method += [f"--{option}={vars(args)[option]}" for option in passed_on if vars(args)[option]]
    for name in args.workloads:
        work = iterative_workload(name)
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            folder = Path(scratch)
            if name.startswith("robot"):
                simulate_robot(args.program.resolve(), work, folder)
            else:
                simulate(args.program.resolve(), name, work, folder)
            options = ["--backend", args.backend, "--report", "report.json", "--quiet"]
            start = time.perf_counter()
            subprocess.run([args.program.resolve(), *method, *scan_and_volume(work), *options], cwd=folder, check=True)
            seconds = time.perf_counter() - start
            report = json.loads((folder / "report.json").read_text())
            each = report["stages"]["iterate"] / report["details"].get("iterations", args.iterations)
            line = f"{name:16} {each:.3f} s an iteration, {seconds:.2f} s in all"
            if args.rtk:
                peer = time_rtk(work, folder, args.iterations, args.sart)
                line += f"  RTK {peer:.1f} s, {peer / seconds:.1f} times as long"
            print(f"{line}  {report['device']}", flush=True)


if __name__ == "__main__":
    main()
