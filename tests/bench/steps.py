#!/usr/bin/env python3
"""Measures the steps around the correction, and prints each figure beside its target.

  accuracy  the error that each step leaves, on inputs with a known truth
  cpu       CPU time against DIPY, MRtrix3 and SimpleITK, on one thread each
  fa        the error of FA with and without `dwi --full`, on a noisy phantom
  speed     file to file on a phantom of the size of the biobank series
  large     `dwi --full` on 145 x 174 x 145 x 288, with and without a limit of 2 GiB on the GPU's memory

`accuracy` and `cpu` need the scanner data in TWINVOX_TEST_DATA, and the scoring tools in TWINVOX_TEST_DATA/../tools,
which are no part of this project. All need numpy, and the first three nibabel.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from dwi import APPA, DATA, Bench, cpu_seconds, main, rms, run, voxels

SCORER = DATA.parent / "tools/score_steps.py"
# The words of each case's command, what it writes, and the most of each score.
CASES = {
    "denoise": ("denoise --mask {case}_mask -o {out}", "", {"error": 0.45}),
    "denoise_68": ("denoise --mask {case}_mask -o {out}", "", {"error": 0.45}),
    "denoise_real": ("denoise --mask {case}_mask -o {out}", "", {"error": 0.69}),
    "gibbs": ("degibbs -o {out}", "", {"ringing": 0.57, "edges": 0.85}),
    "gibbs_68": ("degibbs --partial-fourier j -o {out}", "", {}),
    "bias": ("biasfield --mask {case}_mask --bias-out {out}", "", {"error": 0.012}),
    "tensor": ("tensor --mask {case}_mask -o {out}", "_tensor", {"fa": 0.07}),
    "unwrap": (
        "fieldmap --mask {case}_mask --magnitude {case}_magnitude --echo-times 0,0.00492 -o {out}_hz --phase-out {out}",
        "",
        {"wrong": 0.002},
    ),
}
MPPCA = """
import sys, nibabel
from dipy.denoise.localpca import mppca
image, mask = nibabel.load(sys.argv[1] + '.nii.gz'), nibabel.load(sys.argv[1] + '_mask.nii.gz').get_fdata() > 0
nibabel.save(nibabel.Nifti1Image(mppca(image.get_fdata(dtype='f4'), mask=mask), image.affine), sys.argv[2])
"""
N4 = """
import sys, SimpleITK as sitk
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
image, mask = sitk.ReadImage(sys.argv[1] + '.nii.gz'), sitk.ReadImage(sys.argv[1] + '_mask.nii.gz', sitk.sitkUInt8)
n4 = sitk.N4BiasFieldCorrectionImageFilter()
n4.Execute(sitk.Shrink(image, [2] * 3), sitk.Shrink(mask, [2] * 3))
sitk.WriteImage(sitk.Exp(n4.GetLogBiasFieldAsImage(image)), sys.argv[2])
"""


class StepsBench(Bench):
    def twinvox(self, *words: object) -> None:
        run(self.options.twinvox, *words, "--quiet", f"--backend={self.options.backend}", FSLOUTPUTTYPE="NIFTI_GZ")

    def case(self, name: str) -> Path:
        folder = self.work / f"cases-{self.options.seed_offset}"
        if not (folder / "unwrap.nii.gz").exists():
            run(sys.executable, "-B", SCORER, "make", self.simulated("still", "--motion 0"), APPA, folder)
        return folder / name

    def solve(self, name: str, *more: str) -> None:
        words = [word.format(case=self.case(name), out=self.work / "out") for word in CASES[name][0].split()]
        self.twinvox(*words, "-i", self.case(name), *more)

    def accuracy(self) -> None:
        for name, (_, suffix, limits) in CASES.items():
            self.solve(name)
            scores = run(sys.executable, "-B", SCORER, name, self.case(name).parent, self.work / f"out{suffix}.nii.gz")
            for key, value in json.loads(scores).items():
                self.show(f"{name}: {key}", value, most=limits.get(key))

    def compare(self, name: str, ours: Any, peer: list[object], least: float) -> None:
        own = cpu_seconds(ours)
        theirs = cpu_seconds(
            lambda: run(*peer, self.work / "peer.nii.gz", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        )
        self.show(f"{name}: {theirs:.2f} over {own:.2f} CPU seconds", theirs / own, least=least)

    def cpu(self) -> None:
        for name, script, least in (("denoise", MPPCA, 20), ("denoise_real", MPPCA, 20), ("bias", N4, 3)):
            peer = [sys.executable, "-c", script, self.case(name)]
            self.compare(name, lambda name=name: self.solve(name, "--threads=1"), peer, least)
        words = "degibbs", "-i", APPA / "dwi", "-o", self.work / "out", "--threads=1"
        peer = ["mrdegibbs", "-quiet", "-force", "-nthreads", 0, APPA / "dwi.nii.gz"]
        self.compare("degibbs", lambda: self.twinvox(*words), peer, 3)

    def fa(self) -> None:
        folder, out = self.phantom("noisy", "--snr 15 --dropouts 0.02"), self.work
        tables = f"--bvals={folder}/dwi.bval", f"--bvecs={folder}/dwi.bvec"
        self.twinvox("tensor", "-i", folder / "truth", *tables, "-o", out / "true")
        self.twinvox("dwi", folder / "dwi", "--pe=j", "-o", out / "plain")
        self.twinvox("tensor", "-i", out / "plain", "-o", out / "plain")
        self.twinvox("dwi", folder / "dwi", "--pe=j", "-o", out / "full", "--full")
        brain = voxels(folder / "mask.nii") * voxels(out / "plain_mask.nii.gz") * voxels(out / "full_mask.nii.gz") > 0
        plain, full = (
            rms((voxels(out / f"{name}_FA.nii.gz") - voxels(out / "true_FA.nii.gz"))[brain])
            for name in ("plain", "full")
        )
        self.show("dwi and tensor, RMS error of FA", plain)
        self.show("dwi --full", full, most=plain)

    def time(self, label: str, *words: object, repeats: int = 3, most: float | None = None) -> Any:
        runs = []
        for _ in range(repeats):
            start = time.perf_counter()
            self.twinvox(*words, "-o", self.work / "timed", f"--report={self.work}/report.json")
            runs.append((time.perf_counter() - start, (self.work / "report.json").read_text()))
        seconds, report = sorted(runs)[repeats // 2]
        self.show(f"{label}, seconds", seconds, most=most)
        print(json.dumps({stage: round(spent, 2) for stage, spent in json.loads(report)["stages"].items()}))
        return json.loads(report)

    def session(self, name: str, shape: str, series: str, image_type: str) -> list[object]:
        """A series with the timing of its slices, and a reversed one."""
        folder = self.phantom(name, f"{shape} {series} --field 100 --no-truth-image", image_type)
        reverse = self.phantom(f"{name}-reversed", f"{shape} --shells 1000 --directions 1 --field=-100", image_type)
        groups = [line.split() for line in (folder / "slspec.txt").read_text().splitlines()]
        times = {int(one): 0.1 * place for place, group in enumerate(groups) for one in group}
        (folder / "dwi.json").write_text(json.dumps({"SliceTiming": [times[one] for one in sorted(times)]}))
        return ["dwi", folder / "dwi", reverse / "dwi", "--pe=j,j-", "--readout=0.05"]

    def speed(self) -> None:
        words = self.session(
            "visit", "--size 104,104,72 --voxel 2 --multiband 3", "--directions 48 --dropouts 0.01", "NIFTI_GZ"
        )
        for command in "denoise", "degibbs", "biasfield", "tensor":
            self.time(command, command, "-i", words[1], repeats=1)
        self.time("dwi", *words)
        self.time("dwi --full", *words, "--full", most=6)
        self.time("dwi --full --voxel=1.5", *words, "--full", "--voxel=1.5", repeats=1)

    def large(self) -> None:
        shape, series = (
            "--size=145,174,145 --voxel=1.25 --multiband=5",
            "--shells=1000,2000,3000 --directions=89 --motion=0.5",
        )
        words = self.session("long-visit", shape, series, "NIFTI")
        self.time("dwi --full", *words, "--full", repeats=1)
        peaks = self.time("the same with --gpu-memory=2G", *words, "--full", "--gpu-memory=2G", repeats=1)[
            "peak_memory"
        ]
        self.show("GPU buffers, GiB", peaks["gpu_bytes"] / 2**30, most=2)
        self.show("host memory, GiB", peaks["host_bytes"] / 2**30)


if __name__ == "__main__":
    main(StepsBench, ("accuracy", "cpu", "fa", "speed", "large"), __doc__)
