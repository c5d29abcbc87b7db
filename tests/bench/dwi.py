#!/usr/bin/env python3
"""Measures twinvox eddy, and prints each figure beside its target.

  accuracy  position error and outliers on phantoms
  models    what a varying field and least-squares restoration gain on phantoms
  measured  agreement with FSL, with the reversed series and with known rotations, on scanner data
  pairs     AP against PA after `twinvox dwi`, on three scanners
  growth    CPU time for 50 and for 500 directions
  cpu       CPU time against DIPY's motion_correction, on one thread each
  speed     file to file on a phantom of the size of the biobank series
  large     a 145 x 174 x 145 x 288 series with 2 GiB of GPU memory

`measured`, `pairs` and `cpu` need scanner data in TWINVOX_TEST_DATA. The others make their series with `twinvox phantom
dwi`. With --simulator, `accuracy` takes series with real anatomy from the simulator in TWINVOX_TEST_DATA/../tools,
which is no part of this project. All need numpy, and all but `growth`, `speed` and `large` need nibabel.
"""

import argparse
import functools
import importlib
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

# Imported by name, so that the linters need neither package.
np = importlib.import_module("numpy")
Array = Any

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("TWINVOX_TEST_DATA", ROOT.parent / "shared/data"))
APPA = DATA / "dwi/prisma-mb3-appa"
FILES = {
    "imain": "dwi",
    "mask": "mask",
    "acqp": "acqp.txt",
    "index": "index.txt",
    "bvecs": "dwi.bvec",
    "bvals": "dwi.bval",
}

BY_SLICE = "--mporder=6 --slspec={folder}/slspec.txt"

# Options of the phantom or the simulator, those of eddy, and the largest position error in mm.
WORKLOADS = {
    "plain": ("--seed 1", "", 0.55),
    "moving": ("--seed 2 --motion 2.5", "", 0.55),
    "dropouts": ("--seed 3 --dropouts 0.03", "--repol", 0.55),
    "half": ("--seed 4 --half-sphere --shells 1000 --directions 30", "--slm=linear", 0.55),
    "within": ("--seed 5 --within 1.5 --dropouts 0.02", f"--repol {BY_SLICE}", 0.6),
    "still": ("--seed 1", BY_SLICE, 0.55),
    "unshelled": ("--seed 7 --unshelled --shells 3000 --directions 48", "", 0.75),
    "biobank": ("--seed 8 --size 104,104,72 --voxel 2 --directions 48 --multiband 3 --dropouts 0.01", "--repol", 0.4),
}


def run(*words: object, **environment: str) -> str:
    command = [str(word) for word in words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | environment).stdout


def load(path: Path | str) -> Any:
    return importlib.import_module("nibabel").load(path)


def voxels(path: Path | str) -> Array:
    return np.asarray(load(path).dataobj, dtype=np.float32)


def save(samples: Array, affine: Array, path: Path) -> None:
    nibabel = importlib.import_module("nibabel")
    nibabel.save(nibabel.Nifti1Image(samples, affine), path)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def cpu_seconds(action: Callable[[], object]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    action()
    return spent() - before


def rotation(a: float, b: float, c: float) -> Array:
    """Of a row of .eddy_parameters: Rx(-a) Ry(-b) Rz(-c)."""
    matrix = np.eye(3)
    for axis, angle in enumerate((a, b, c)):
        plane, about = [(axis + 1) % 3, (axis + 2) % 3], np.eye(3)
        about[np.ix_(plane, plane)] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        matrix = matrix @ about
    return matrix


def recorded_positions(folder: Path, base: Path) -> Iterator[Array]:
    """Where the tables of `base` say that the phantom's brain was recorded, in mm, excitation by excitation."""
    image = load(folder / "mask.nii.gz")
    spacing, brain = np.array(image.header.get_zooms()[:3]), np.argwhere(np.asarray(image.dataobj) > 0)
    points = (brain - (np.array(image.shape) - 1) / 2) * spacing
    points[:, 0] *= -np.sign(np.linalg.det(image.affine))  # FSL's frame.
    groups = [points[np.isin(brain[:, 2], slices)].T for slices in np.loadtxt(folder / "slspec.txt", ndmin=2)]
    encoding = np.loadtxt(folder / "acqp.txt")[0]
    mm_per_hz = encoding[:3] * encoding[3] * spacing

    rows, over_time = np.loadtxt(f"{base}.eddy_parameters"), Path(f"{base}.eddy_movement_over_time")
    poses = np.loadtxt(over_time) if over_time.exists() else rows[:, :6].repeat(len(groups), axis=0)
    for pose, (row, group) in zip(poses, itertools.product(rows, groups), strict=True):
        x, y, z = moved = rotation(*pose[3:]) @ group + pose[:3, None]
        hz = row[6:15] @ np.array([x, y, z, x * x, y * y, z * z, x * y, x * z, y * z]) + row[15]
        yield moved + np.outer(mm_per_hz, hz)


def phantom_score(folder: Path, base: Path) -> dict[str, float]:
    pairs = zip(recorded_positions(folder, base), recorded_positions(folder, folder / "truth"), strict=True)
    score = {"displacement_mm": rms(np.concatenate([np.linalg.norm(ours - true, axis=0) for ours, true in pairs]))}
    tested = (voxels(folder / "mask.nii.gz") > 0).sum(axis=(0, 1)) >= 250  # The default of --ol_nvox.
    found, lost = (np.loadtxt(f"{of}.eddy_outlier_map", skiprows=1)[:, tested] > 0 for of in (base, folder / "truth"))
    if lost.any():
        score |= {"recall": found[lost].mean(), "precision": (found & lost).sum() / max(found.sum(), 1)}
    return score


def simulator_score(*words: object) -> dict[str, float]:
    return dict(json.loads(run(sys.executable, "-B", DATA.parent / "tools/score_dwi.py", *words)))


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.work: Path = options.work
        self.missed = 0

    def show(self, name: str, value: float, most: float | None = None, least: float | None = None) -> None:
        met = (most is None or value <= most) and (least is None or value >= least)
        target = f"at most {most:g}" if most is not None else f"at least {least:g}" if least is not None else ""
        print(f"{name:<58}{value:>10.4g}  {target:<16}{'' if met else 'MISSED'}", flush=True)
        self.missed += not met

    def eddy(self, folder: Path, name: str, *options: str, **files: Path) -> Path:
        """Corrects the series in `folder`, some of whose files may be replaced, and returns the outputs' base."""
        base = self.work / name
        paths = {option: folder / file for option, file in FILES.items()} | files | {"out": base}
        words = [f"--{option}={path}" for option, path in paths.items()]
        common = ["--quiet", f"--backend={self.options.backend}", f"--report={base}.json"]
        run(self.options.twinvox, "eddy", *words, *common, *options, FSLOUTPUTTYPE="NIFTI_GZ")
        return base

    def seeded(self, name: str, options: str) -> tuple[Path, list[str]]:
        """The folder of a series, and its options with the seed offset. They may start with a --seed other than 1."""
        words = options.split() if options.startswith("--seed ") else ["--seed", "1", *options.split()]
        words[1] = str(int(words[1]) + self.options.seed_offset)
        return self.work / f"{name}-{words[1]}", words

    def phantom(self, name: str, options: str, image_type: str = "NIFTI") -> Path:
        folder, words = self.seeded(name, options)
        if not (folder / "dwi.bval").exists():
            run(self.options.twinvox, "phantom", "dwi", *words, f"--output={folder}", FSLOUTPUTTYPE=image_type)
        return folder

    def simulated(self, name: str, options: str) -> Path:
        folder, words = self.seeded(f"simulated-{name}", options)
        if not (folder / "truth.npz").exists():
            run(sys.executable, DATA.parent / "tools/simulate_dwi.py", folder, *words)
        return folder

    def series(self, name: str) -> Path:
        return self.phantom(name, f"{WORKLOADS[name][0]} --no-truth-image", "NIFTI_GZ")

    def accuracy(self) -> None:
        for name in self.options.workloads:
            shape, options, most = WORKLOADS[name]
            folder = self.simulated(name, shape) if self.options.simulator else self.series(name)
            base = self.eddy(folder, f"{name}-corrected", *options.format(folder=folder).split())
            score = simulator_score(folder, base) if self.options.simulator else phantom_score(folder, base)
            self.show(f"{name}: position error, mm", score["displacement_mm"], most=most)
            for measure in ("recall", "precision"):
                if measure in score:
                    self.show(f"{name}: outlier {measure}", score[measure], least=0.95)

    def models(self) -> None:
        def corrected(folder: Path, *options: str) -> Array:
            return voxels(f"{self.eddy(folder, 'model', f'--field={folder}/field', *options)}.nii.gz")

        def error(folder: Path, series: Array) -> float:
            mask = voxels(folder / "mask.nii") > 0
            truth = voxels(folder / "truth.nii")[mask][:, : series.shape[3]]
            return 100 * rms(series[mask] - truth) / rms(truth)

        folder = self.phantom("tilting", "--motion=3 --field=60 --field-change=4")
        fixed = error(folder, corrected(folder, "--dont_mask_output"))
        self.show("one field: image error, %", fixed)
        varying = corrected(folder, "--dont_mask_output", "--estimate_move_by_susceptibility")
        self.show("a varying field: image error, %", error(folder, varying), most=fixed)

        folder = self.phantom("opposed", "--shells=1000 --both-polarities --field=220 --oversample=4")
        averaged = error(folder, sum(np.split(corrected(folder, "--dont_mask_output"), 2, axis=3)) / 2)
        self.show("mean of opposite volumes: image error, %", averaged)
        restored = corrected(folder, "--dont_mask_output", "--resamp=lsr")
        self.show("restored from them: image error, %", error(folder, restored), most=averaged)

    def against_fsl(self) -> None:
        mask = voxels(APPA / "mask.nii.gz") > 0
        theirs = voxels(APPA / "fsl/eddy_topup_volumes_0_7_14.nii.gz")[mask]
        topup = f"--topup={APPA}/fsl/topup"

        def chosen(base: Path) -> Array:
            return voxels(f"{base}.nii.gz")[mask][:, [0, 7, 14]]

        replay = f"--init={APPA}/fsl/eddy_topup.eddy_parameters --niter=0 --dont_peas --dont_sep_offs_move".split()
        ours = chosen(self.eddy(APPA, "replayed", topup, *replay))
        worst = max(rms(ours[:, k] - theirs[:, k]) / rms(theirs[:, k]) for k in range(3))
        self.show("FSL's parameters: RMS difference, worst volume, %", 100 * worst, most=0.5)
        for label, series in (("uncorrected", APPA / "dwi"), ("own parameters", self.eddy(APPA, "appa", topup))):
            ours = chosen(series)
            pooled = np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]
            self.show(f"{label}: correlation with FSL", pooled, least=None if label == "uncorrected" else 0.97)
            for k, volume in enumerate((0, 7, 14)):
                self.show(f"  volume {volume} alone", np.corrcoef(ours[:, k], theirs[:, k])[0, 1])

    def show_reversed_difference(self, label: str, base: Path) -> None:
        series = voxels(f"{base}.nii.gz")
        inside = series[(voxels(APPA / "mask.nii.gz") > 0) & (series != 0).all(axis=3)]
        forward, backward = inside[:, 1:21], inside[:, 22:]
        self.show(label, rms(forward - backward) / rms((forward + backward) / 2), most=0.141)

    def joined(self, field: Path, models: dict[str, str]) -> None:
        both = np.concatenate([voxels(APPA / f"{name}.nii.gz") for name in ("dwi", "rpe")], axis=3)
        files = {"imain": self.work / "both.nii", "bvals": self.work / "both.bval", "bvecs": self.work / "both.bvec"}
        save(both, load(APPA / "dwi.nii.gz").affine, files["imain"])
        for kind in ("bval", "bvec"):
            tables = [np.loadtxt(APPA / f"{name}.{kind}", ndmin=2) for name in ("dwi", "rpe")]
            np.savetxt(files[kind + "s"], np.hstack(tables))
        for label, model in models.items():
            options = f"--topup={field}", "--repol", *model.split()
            base = self.eddy(APPA, "joined", *options, index=APPA / "index_dwi_rpe.txt", **files)
            self.show_reversed_difference(f"AP against PA, {label}", base)

    def reversed_storage(self) -> None:
        folder = DATA / "dwi/prisma-sagittal"
        files = {"imain": self.work / "reversed_dwi.nii", "mask": self.work / "reversed_mask.nii"}
        for source, target in zip(("dwi", "mask"), files.values(), strict=True):
            image = load(folder / f"{source}.nii.gz")
            mirror = np.diag([-1.0, 1, 1, 1])
            mirror[0, 3] = image.shape[0] - 1
            save(np.asarray(image.dataobj)[::-1], image.affine @ mirror, target)
        first = voxels(f"{self.eddy(folder, 'sagittal')}.nii.gz")
        second = voxels(f"{self.eddy(folder, 'sagittal-reversed', **files)}.nii.gz")[::-1]
        self.show("sagittal, stored with x reversed: relative difference", rms(first - second) / rms(first), most=1e-6)

    def rotated(self) -> None:
        folder = DATA / "dwi/prisma-rotated"
        found = np.loadtxt(f"{self.eddy(folder, 'rotated')}.eddy_parameters")
        axes = load(folder / "dwi.nii.gz").affine[:3, :3]
        axes = axes / np.linalg.norm(axes, axis=0)

        def degrees(matrix: Array) -> float:
            return float(np.degrees(np.arccos(np.clip((np.trace(matrix) - 1) / 2, -1, 1))))

        for block, row in enumerate(np.loadtxt(folder / "pose.txt")):
            known = axes.T @ row.reshape(4, 4)[:3, :3] @ axes
            errors = [degrees(rotation(*p[3:6]) @ known.T) for p in found[21 * block : 21 * block + 21]]
            self.show(f"rotation of {degrees(known):.1f} degrees: error of b=0, degrees", errors[0])
            self.show("  median of the weighted volumes", float(np.median(errors[1:])))

    def measured(self) -> None:
        self.against_fsl()
        by_slice, varying = f"--mporder=4 --json={APPA}/dwi.json", "--estimate_move_by_susceptibility"
        self.joined(APPA / "fsl/topup", {"by volume": "", "by slice": by_slice, "varying field": varying})
        self.reversed_storage()
        self.rotated()

    def pairs(self) -> None:
        # Canon's converter leaves the reversed table wrong, and two of the scanners record no sign.
        mended = self.work / "canon-appa"
        shutil.copytree(DATA / "dwi/canon-appa", mended, dirs_exist_ok=True, copy_function=shutil.copyfile)
        np.savetxt(mended / "rpe.bvec", np.loadtxt(mended / "rpe.bvec") * [[1], [1], [-1]])
        for folder, signs in ((APPA, "j-,j"), (mended, "j,j-"), (DATA / "dwi/uih-appa", "j,j-")):
            names, base = [folder / f"{name}.nii.gz" for name in ("dwi", "rpe")], self.work / "pair"
            options = f"--pe={signs}", "--quiet", f"--backend={self.options.backend}", f"--out={base}"
            run(self.options.twinvox, "dwi", *names, *options, FSLOUTPUTTYPE="NIFTI_GZ")
            mask, corrected = voxels(f"{base}_mask.nii.gz") > 0, np.split(voxels(f"{base}.nii.gz"), 2, axis=3)
            for label, runs in (("before", [voxels(name) for name in names]), ("after", corrected)):
                forward, backward = (series[mask][:, 1:] for series in runs)
                self.show(
                    f"{folder.name}: AP against PA, {label}", 2 * rms(forward - backward) / rms(forward + backward)
                )

    def growth(self) -> None:
        seconds = []
        for count in 50, 500:
            folder = self.phantom(
                f"{count}-directions", f"--size=32,38,28 --voxel=5.5 --shells=1000 --directions={count}"
            )
            seconds.append(cpu_seconds(functools.partial(self.eddy, folder, "timed", "--threads=1")))
        self.show("500 directions, CPU seconds", seconds[1])
        self.show("500 directions over 50, CPU time", seconds[1] / seconds[0], most=15)

    def cpu(self) -> None:
        self.options.backend = "cpu"
        self.against_dipy(cpu_seconds(lambda: self.eddy(APPA, "timed", "--threads=1")))

    def against_dipy(self, ours: float) -> None:
        script = (
            "import sys, nibabel; from dipy.align import motion_correction; from dipy.core.gradients import "
            "gradient_table; from dipy.io import read_bvals_bvecs; base, out = sys.argv[1:]; "
            "b, g = read_bvals_bvecs(base + '.bval', base + '.bvec'); image = nibabel.load(base + '.nii.gz'); "
            "nibabel.save(motion_correction(image, gradient_table(b, bvecs=g), affine=image.affine)[0], out)"
        )
        one = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        theirs = cpu_seconds(lambda: run(sys.executable, "-c", script, APPA / "dwi", self.work / "dipy.nii.gz", **one))
        self.show("twinvox, CPU seconds", ours)
        self.show("DIPY, CPU seconds", theirs)
        self.show("ratio", theirs / ours, least=20)

    def timed(self, folder: Path, name: str, *options: str) -> tuple[float, Any]:
        start = time.perf_counter()
        base = self.eddy(folder, name, *options)
        return time.perf_counter() - start, json.loads(Path(f"{base}.json").read_text())

    def speed(self) -> None:
        folder = self.series("biobank")
        for label, model, most in (("--repol", "", 1.5), ("--mporder=6 too", BY_SLICE, 15)):
            options = "--repol", *model.format(folder=folder).split()
            runs = sorted((self.timed(folder, "timed", *options) for _ in range(3)), key=lambda result: result[0])
            self.show(f"biobank with {label}, median seconds of 3", runs[1][0], most=most)
            print(json.dumps(runs[1][1]["stages"]))

    def large(self) -> None:
        shape = "--size=145,174,145 --voxel=1.25 --shells=1000,2000,3000,4000,5000 --directions=53 --multiband=5"
        folder = self.phantom("large", f"{shape} --motion=0.5 --no-truth-image")
        volumes = len(np.loadtxt(folder / "dwi.bval"))
        seconds, report = self.timed(folder, "large-corrected", "--gpu-memory=2G")
        self.show(f"{volumes} volumes, seconds", seconds)
        self.show("GPU buffers, GiB", report["peak_memory"]["gpu_bytes"] / 2**30, most=2)
        host = report["peak_memory"]["host_bytes"]
        self.show("host memory over the series", host / (4 * 145 * 174 * 145 * volumes), most=2.5)


def main(kind: type[Bench], parts: Sequence[str], description: str) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    built = ROOT / "build/bin/twinvox"
    parser.add_argument("--twinvox", type=Path, default=built if built.exists() else ROOT / "bin/twinvox")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--work", type=Path, required=True, help="a folder for inputs and results; tmpfs for timings")
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--seed-offset", type=int, default=0, help="added to the seed of each workload")
    parser.add_argument("--simulator", action="store_true", help="takes series from it, in place of phantoms")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    bench = kind(options)
    for part in options.parts:
        getattr(bench, part)()
    sys.exit(1 if bench.missed else 0)


if __name__ == "__main__":
    main(Bench, ("accuracy", "models", "measured", "pairs", "growth", "cpu", "speed", "large"), __doc__)
