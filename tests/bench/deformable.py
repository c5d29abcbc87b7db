#!/usr/bin/env python3
"""Measures deformable registration, and prints each figure beside its target.

  accuracy   the error on measured and simulated pairs, the folds, and how well the inverse returns
  cpu        CPU time against elastix's default B-spline registration, on one thread each
  speed      file to file on a simulated breath of 256 x 256 x 256 voxels
  agreement  how far the GPU's field lies from the CPU's

All need the data in TWINVOX_TEST_DATA, the scoring tool in TWINVOX_TEST_DATA/../tools, which are no part of this
project, and numpy, scipy and SimpleITK. `cpu` needs itk-elastix.
"""

import importlib
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from dwi import DATA, Array, Bench, cpu_seconds, main, run

sitk: Any = importlib.import_module("SimpleITK")
SCORER = DATA.parent / "tools/score_warp.py"
# The volume, the seed and the other options of each simulated pair.
SIMULATED = {
    "sim-lung": ("lung_ct", 1, "--peak=40"),
    "sim-cbct": ("head_ct", 1, "--peak=20 --cbct"),
    "sim-mri": ("head_ct", 1, "--peak=20 --contrast"),
    "deep-breath": ("lung_ct", 2, "--peak=70"),
}
MOST_MM = {"lung-followup": 1.45, "sim-lung": 0.85, "sim-cbct": 0.6, "sim-mri": 0.85, "deep-breath": None}
ELASTIX = """
import sys, time, itk
fixed, moving = (itk.imread(f'{sys.argv[1]}/{name}.nii.gz', itk.F) for name in ('fixed', 'moving'))
mask, maps = itk.imread(f'{sys.argv[1]}/fixed_mask.nii.gz', itk.UC), itk.ParameterObject.New()
settings = maps.GetDefaultParameterMap('bspline')
settings['ImageSampler'] = ['RandomSparseMask']
maps.AddParameterMap(settings)
start = time.process_time()
itk.elastix_registration_method(fixed, moving, parameter_object=maps, fixed_mask=mask, number_of_threads=1)
print(time.process_time() - start)
"""


def mean_voxels(shifts: Array, pair: Path) -> float:
    """Their mean length within the pair's mask or labels. NaN marks those that leave the moving image."""
    region = sitk.ReadImage(next(pair.glob("fixed_[ml]a*.nii.gz")))
    lengths = np.linalg.norm(shifts, axis=-1)[sitk.GetArrayFromImage(region) > 0]
    return float(np.nanmean(lengths) / np.prod(region.GetSpacing()) ** (1 / 3))


class DeformableBench(Bench):
    def pair(self, name: str) -> Path:
        if name not in SIMULATED:
            return DATA / "registration" / name
        volume, seed, options = SIMULATED[name]
        seed += self.options.seed_offset
        folder, source = self.work / f"{name}-{seed}", DATA / f"ct/volumes/{volume}.mha"
        if not (folder / "moving_points.csv").exists():
            run(sys.executable, "-B", SCORER, "simulate", source, folder, f"--seed={seed}", *options.split())
        return folder

    def register(self, pair: Path, *options: str, ending: str = ".nii.gz") -> Path:
        """Returns the field."""
        mask = pair / f"fixed_mask{ending}"
        words = [f"--fixed={pair}/fixed{ending}", f"--moving={pair}/moving{ending}", f"--output={self.work}/out.nii"]
        words += [f"--fixed-mask={mask}" if mask.exists() else "--smoothness=0.3", f"--backend={self.options.backend}"]
        run(self.options.twinvox, "register", "--model=deformable", "--quiet", *words, *options)
        return self.work / "out_warp.nii"

    def score(self, pair: Path, warp: Path) -> dict[str, float]:
        return dict(json.loads(run(sys.executable, "-B", SCORER, pair, warp)))

    def accuracy(self) -> None:
        for name in [*MOST_MM, "brain-mirror"]:
            pair, inverse = self.pair(name), self.work / "inverse.nii"
            score = self.score(pair, warp := self.register(pair, f"--inverse-warp={inverse}"))
            if name in MOST_MM:
                self.show(f"{name}: mean error, mm", score["error_mm"], most=MOST_MM[name])
                self.show("  worst point, mm", score["error_max_mm"], most=15 if name == "deep-breath" else None)
            else:
                self.show(f"{name}: Dice", score["dice"], least=0.83)
            self.show("  share of folded voxels", score["folded_strict"], most=0)
            there, back = (sitk.ReadImage(path, sitk.sitkVectorFloat64) for path in (warp, inverse))
            moved = sitk.DisplacementFieldTransform(sitk.Image(there))
            returns = sitk.Resample(back, there, moved, defaultPixelValue=np.nan)
            trip = sitk.GetArrayFromImage(there) + sitk.GetArrayFromImage(returns)
            self.show("  there and back, voxels", mean_voxels(trip, pair), most=0.1)

    def cpu(self) -> None:
        pair, self.options.backend = self.pair("lung-followup"), "cpu"
        ours = statistics.median(cpu_seconds(lambda: self.register(pair, "--threads=1")) for _ in range(3))
        theirs = float(run(sys.executable, "-c", ELASTIX, pair, ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1"))
        self.show("twinvox, CPU seconds, median of three", ours)
        self.show("elastix, CPU seconds", theirs)
        self.show("ratio", theirs / ours, least=5)

    def speed(self) -> None:
        pair, large = self.pair("sim-lung"), self.work / "large"
        large.mkdir(exist_ok=True)
        for name in ("fixed", "moving", "fixed_mask"):
            image = sitk.ReadImage(pair / f"{name}.nii.gz")
            shares = np.divide(image.GetSize(), 256)
            grid = [256] * 3, sitk.Transform(), sitk.sitkNearestNeighbor if "mask" in name else sitk.sitkLinear
            origin = image.TransformContinuousIndexToPhysicalPoint((shares - 1) / 2)
            kind = sitk.sitkUInt8 if "mask" in name else sitk.sitkFloat32
            finer = sitk.Resample(image, *grid, origin, shares * image.GetSpacing(), image.GetDirection(), 0, kind)
            sitk.WriteImage(finer, large / f"{name}.nii")
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            warp = self.register(large, f"--report={self.work}/report.json", ending=".nii")
            seconds.append(time.perf_counter() - start)
        report = json.loads((self.work / "report.json").read_text())
        self.show(f"seconds on {report['backend']}, median of five", statistics.median(seconds), most=1.5)
        for stage, spent in report["stages"].items():
            self.show(f"  {stage}", spent)
        self.show("mean error, mm", self.score(pair, warp)["error_mm"], most=0.85)

    def agreement(self) -> None:
        for name in [*MOST_MM, "brain-mirror"]:
            pair, fields = self.pair(name), []
            for backend in ("cpu", "cuda", "cuda"):
                self.options.backend = backend
                fields.append(sitk.GetArrayFromImage(sitk.ReadImage(self.register(pair))))
            self.show(f"{name}: CPU against GPU, voxels", mean_voxels(fields[0] - fields[1], pair), most=0.05)
            self.show("  GPU against itself", float(np.abs(fields[1] - fields[2]).max()), most=0)


if __name__ == "__main__":
    main(DeformableBench, ("accuracy", "cpu", "speed", "agreement"), __doc__)
