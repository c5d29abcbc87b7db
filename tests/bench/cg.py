#!/usr/bin/env python3
"""Times twinvox cg, or with --sart twinvox sart, on the workloads of ct.py. --rtk also times the same in itk-rtk."""

import importlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

from ct import Workload, parser_for, scan_and_volume, simulate, workload_named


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
    parser.add_argument("--bp", default="Joseph")
    parser.add_argument("--iterations", type=int, default=5)
    args = parser.parse_args()
    method = ["sart" if args.sart else "cg", "--bp", args.bp]
    for name in args.workloads:
        work = workload_named(name)
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            folder = Path(scratch)
            simulate(args.program.resolve(), name, work, folder)
            options = ["-n", str(args.iterations), "--backend", args.backend, "--report", "report.json", "--quiet"]
            start = time.perf_counter()
            subprocess.run([args.program.resolve(), *method, *scan_and_volume(work), *options], cwd=folder, check=True)
            seconds = time.perf_counter() - start
            report = json.loads((folder / "report.json").read_text())
            each = report["stages"]["iterate"] / args.iterations
            line = f"{name:12} {each:.3f} s an iteration, {seconds:.2f} s in all"
            if args.rtk:
                peer = time_rtk(work, folder, args.iterations, args.sart)
                line += f"  RTK {peer:.1f} s, {peer / seconds:.1f} times as long"
            print(f"{line}  {report['device']}", flush=True)


if __name__ == "__main__":
    main()
