#!/usr/bin/env python3
"""Measures twinvox topup, applytopup and dwi, and prints each figure beside its target.

  accuracy  error of the field on pairs of phantoms; with --simulator, also of eddy with that field
  measured  agreement with FSL and with the reversed series, on scanner data
  growth    CPU time for 12 and for 120 volumes
  cpu       CPU time against DIPY's motion_correction, on one thread each
  speed     file to file on a pair of 104 x 104 x 72 voxels
  backends  the field of the CPU against that of the GPU

`measured` and `cpu` need scanner data in TWINVOX_TEST_DATA, which `backends` uses too if it is there. The others make
their pairs with `twinvox phantom dwi`, or with --simulator by the simulator in TWINVOX_TEST_DATA/../tools, which is no
part of this project. All need numpy and nibabel.
"""

import functools
import json
import time
from pathlib import Path

from dwi import APPA, Bench, cpu_seconds, load, main, np, rms, run, save, simulator_score, voxels

# Options of the phantom or the simulator, and the largest error of the field in mm.
PAIRS = {
    "field": ("--seed 6 --field 120", 0.09),
    "biobank-field": ("--seed 9 --size 104,104,72 --voxel 2 --directions 1 --field 120", 0.034),
}


def mm_per_hz(folder: Path) -> float:
    return float(np.loadtxt(folder / "acqp.txt")[0, 3] * load(folder / "mask.nii.gz").header.get_zooms()[1])


class TopupBench(Bench):
    def twinvox(self, *words: object) -> None:
        run(
            self.options.twinvox,
            words[0],
            "--quiet",
            f"--backend={self.options.backend}",
            *words[1:],
            FSLOUTPUTTYPE="NIFTI_GZ",
        )

    def topup(self, folder: Path, name: str, *options: str) -> Path:
        base = self.work / name
        files = f"--imain={folder}/b0_pair", f"--datain={folder}/acqp.txt", f"--logout={base}.log"
        self.twinvox("topup", *files, "--config=b02b0.cnf", f"--out={base}", f"--fout={base}_hz", *options)
        return base

    def pair(self, name: str) -> Path:
        if self.options.simulator:
            return self.simulated(name, PAIRS[name][0])
        # The head keeps still, since a shift along the phase-encoding axis would count as an error of the field.
        opposed = "--shells 1000 --both-polarities --motion 0 --no-truth-image"
        folder = self.phantom(name, f"{PAIRS[name][0]} {opposed}", "NIFTI_GZ")
        if not (folder / "b0_pair.nii.gz").exists():
            series = folder / "dwi.nii.gz"
            pair = np.stack([half[..., 0] for half in np.split(voxels(series), 2, axis=3)], axis=3)
            save(pair, load(series).affine, folder / "b0_pair.nii.gz")
        return folder

    def field_error(self, folder: Path, field: str) -> float:
        if self.options.simulator:
            return simulator_score(folder, "--field", field)["field_mm"]
        difference = voxels(field) - voxels(folder / "field.nii.gz")
        return mm_per_hz(folder) * rms(difference[voxels(folder / "mask.nii.gz") > 0])

    def accuracy(self) -> None:
        for name, (_, most) in PAIRS.items():
            field = f"{self.topup(self.pair(name), name)}_hz.nii.gz"
            self.show(f"{name}: error of the field, mm", self.field_error(self.pair(name), field), most=most)
        if self.options.simulator:
            corrected = self.eddy(self.pair("field"), "field-corrected", f"--topup={self.work}/field")
            error = simulator_score(self.pair("field"), corrected)["displacement_mm"]
            self.show("field: error of eddy with it, mm", error, most=0.55)

    def measured(self) -> None:
        mask = voxels(APPA / "mask.nii.gz") > 0
        base = self.topup(APPA, "appa", f"--iout={self.work}/unwarped")
        pair = voxels(self.work / "unwarped.nii.gz")[mask]
        self.show("correlation of the corrected pair", np.corrcoef(pair.T)[0, 1], least=0.998)
        inputs = f"--imain={APPA}/dwi", "--inindex=1", f"--datain={APPA}/acqp.txt", f"--topup={APPA}/fsl/topup"
        self.twinvox("applytopup", *inputs, "--method=jac", f"--out={self.work}/applied")
        ours = voxels(self.work / "applied.nii.gz")[mask][:, [0, 7]]
        theirs = voxels(APPA / "fsl/applytopup_jac_volumes_0_7.nii.gz")[mask]
        worst = max(rms(ours[:, k] - theirs[:, k]) / rms(theirs[:, k]) for k in range(2))
        self.show("applytopup against FSL's, worst volume, %", 100 * worst, most=0.5)
        self.joined(base, {"with that field": ""})
        self.twinvox("dwi", APPA / "dwi", APPA / "rpe", f"--out={self.work}/whole")
        self.show_reversed_difference("twinvox dwi: AP against PA", self.work / "whole")

    def growth(self) -> None:
        folder = self.phantom("opposed-pair", "--size=48,56,40 --voxel=3.7 --directions=1 --both-polarities --field=60")
        pair, seconds = np.split(voxels(folder / "dwi.nii"), 2, axis=3), []
        for count in 12, 120:
            sides = 2 * np.arange(count) // count
            volumes = np.stack([pair[side][..., 0] for side in sides], axis=3)
            noise = np.random.default_rng(1).normal(0, 25, volumes.shape).astype(np.float32)
            save(np.abs(volumes + noise), load(folder / "dwi.nii").affine, folder / "b0_pair.nii")
            np.savetxt(folder / "acqp.txt", [[0, 1 - 2 * side, 0, 0.05] for side in sides])
            seconds.append(cpu_seconds(functools.partial(self.topup, folder, "timed", "--threads=1")))
        self.show("120 volumes, CPU seconds", seconds[1])
        self.show("120 volumes over 12, CPU time", seconds[1] / seconds[0], most=15)

    def cpu(self) -> None:
        self.options.backend = "cpu"
        self.against_dipy(cpu_seconds(lambda: self.topup(APPA, "timed", "--threads=1")))

    def speed(self) -> None:
        def seconds(folder: Path) -> float:
            start = time.perf_counter()
            self.topup(folder, "timed", f"--report={self.work}/timed.json")
            return time.perf_counter() - start

        self.show(
            "biobank-field, median seconds of 5",
            sorted(seconds(self.pair("biobank-field")) for _ in range(5))[2],
            most=2,
        )
        print(json.dumps(json.loads((self.work / "timed.json").read_text())["stages"]))

    def backends(self) -> None:
        for folder in filter(Path.exists, (APPA, *map(self.pair, PAIRS))):
            fields = []
            for self.options.backend in ("cpu", "cuda"):
                fields.append(voxels(f"{self.topup(folder, 'either')}_hz.nii.gz"))
            difference = mm_per_hz(folder) * (fields[0] - fields[1])
            self.show(f"{folder.name}: CPU against CUDA, RMS mm", rms(difference), most=0.01)
            self.show("  at the worst voxel", np.abs(difference).max())


if __name__ == "__main__":
    main(TopupBench, ("accuracy", "measured", "growth", "cpu", "speed", "backends"), __doc__)
