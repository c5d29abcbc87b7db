#!/usr/bin/env python3
"""Measure the accuracy and the speed of `twinvox register`, and print a table.

  registration.py --elastix 50 ct b0 philips prisma
  registration.py --backend cuda --repeats 5 cube-256 half-fan

cube-N          two noisy phantoms with N^3 voxels, timed from file to file
half-fan        a noisy half-fan reconstruction of a moved phantom against the drawn phantom
head-N          two noisy copies of a head CT with N^3 voxels, timed from file to file
ct, b0          the head CT, or a b=0 volume, against a moved and noisy copy
philips, prisma a b=0 volume against the moved mean of its weighted volumes (also sagittal)
simpleitk       SimpleITK resamples an oblique NIfTI image with our transform file; how far is it from ours?

A pose rotates by up to --turn about any axis and shifts by up to --shift in any direction. Its error is the root mean
square distance between the true and the found positions of the head's voxels, in voxels of the fixed image.
All need numpy and scipy. cube-N and half-fan make their own images; the others need nibabel and the data in
TWINVOX_TEST_DATA. Arguments after -- go to `twinvox register`.
"""

import argparse
import importlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ndimage = importlib.import_module("scipy.ndimage")
Rotation = importlib.import_module("scipy.spatial.transform").Rotation

Array = NDArray[Any]
ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("TWINVOX_TEST_DATA", ROOT / "../shared/data"))
SERIES = {"philips": "philips-mb2-rpe", "prisma": "prisma-mb3-appa", "sagittal": "prisma-sagittal"}

# elastix's default rigid set-up, with the pyramid and the last interpolation that are the fastest.
ELASTIX = """(Registration "MultiResolutionRegistration") (Transform "EulerTransform")
(Metric "AdvancedMattesMutualInformation") (Optimizer "AdaptiveStochasticGradientDescent")
(FixedImagePyramid "FixedRecursiveImagePyramid") (MovingImagePyramid "MovingRecursiveImagePyramid")
(NumberOfResolutions 4) (MaximumNumberOfIterations 256) (Interpolator "LinearInterpolator")
(ImageSampler "RandomCoordinate") (NumberOfSpatialSamples 2048) (NewSamplesEveryIteration "true")
(RequiredRatioOfValidSamples 0.05) (AutomaticParameterEstimation "true") (AutomaticScalesEstimation "true")
(AutomaticTransformInitialization "true") (AutomaticTransformInitializationMethod "CenterOfGravity")
(ResampleInterpolator "FinalBSplineInterpolator") (FinalBSplineInterpolationOrder 1) (Resampler "DefaultResampler")
(ResultImageFormat "mha") (ResultImagePixelType "float") (WriteResultImage "{write}")
""".replace(") (", ")\n(")


@dataclass
class Image:
    """Indexed x, y, z, and centred on the origin."""

    voxels: Array
    spacing: Array

    def placement(self) -> Array:
        return affine(np.diag(self.spacing), -self.spacing * (np.array(self.voxels.shape) - 1) / 2)

    def save(self, path: Path) -> None:
        header = (
            f"ObjectType = Image\nNDims = 3\nBinaryData = True\nOffset = {listed(self.placement()[:3, 3], ' ')}\n"
            f"ElementSpacing = {listed(self.spacing, ' ')}\nDimSize = {listed(self.voxels.shape, ' ')}\n"
            "ElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
        )
        path.write_bytes(header.encode() + self.voxels.astype("<f4").tobytes("F"))

    def moved(self, pose: Array, like: "Image", order: int = 3) -> "Image":
        """What was at x is now at pose x."""
        index = np.linalg.inv(pose @ self.placement()) @ like.placement()
        return Image(ndimage.affine_transform(self.voxels, index, None, like.voxels.shape, order=order), like.spacing)

    def noisy(self, random: np.random.Generator) -> "Image":
        sigma = float(0.02 * np.percentile(self.voxels[::2, ::2, ::2], 99))
        return Image(self.voxels + sigma * random.standard_normal(self.voxels.shape, np.float32), self.spacing)


def listed(values: Any, separator: str = ",") -> str:
    return separator.join(map(str, np.ravel(values).tolist()))


def affine(matrix: Array, shift: Array) -> Array:
    return np.block([[matrix, shift[:, None]], [np.zeros(3), 1]])


def last_voxels(path: Path, shape: tuple[int, ...], kind: str) -> Array:
    voxels = np.frombuffer(path.read_bytes()[-int(np.prod(shape)) * np.dtype(kind).itemsize :], kind)
    return voxels.reshape(shape, order="F").astype(np.float32)


def head_ct() -> Image:
    return Image(last_voxels(DATA / "ct/volumes/head_ct.mha", (64, 64, 93), "<u2"), np.array([3.2, 3.2, 1.5]))


def b0_and_mean(name: str) -> tuple[Image, Image]:
    folder = DATA / "dwi" / SERIES[name]
    series = importlib.import_module("nibabel").load(folder / "dwi.nii.gz")
    voxels, weighted = series.get_fdata(dtype=np.float32), np.loadtxt(folder / "dwi.bval") > 100
    spacing = np.array(series.header.get_zooms()[:3], float)
    return Image(voxels[..., ~weighted].mean(3), spacing), Image(voxels[..., weighted].mean(3), spacing)


def random_pose(random: np.random.Generator, turn: float, shift: float) -> Array:
    """Half of the poses lie beyond 0.8 of each limit."""
    axis, direction = (v / np.linalg.norm(v) * np.cbrt(random.random()) for v in random.standard_normal((2, 3)))
    return affine(Rotation.from_rotvec(turn * axis, degrees=True).as_matrix(), shift * direction)


def read_pose(path: Path) -> Array:
    """Of an Euler or affine transform, in ITK's format or elastix's."""
    rows = re.findall(r"^\(?(\w+):? ([-+.\de ]+)\)?$", path.read_text(), re.MULTILINE)
    fields = {name: np.array(text.split(), float) for name, text in rows}
    values = fields.get("Parameters", fields.get("TransformParameters", np.empty(0)))
    centre = fields.get("FixedParameters", fields.get("CenterOfRotationPoint", np.empty(0)))[:3]
    is_affine = len(values) == 12
    matrix = values[:9].reshape(3, 3) if is_affine else Rotation.from_euler("ZXY", values[[2, 0, 1]]).as_matrix()
    return affine(matrix, values[-3:] + centre - matrix @ centre)


def error_in_voxels(found: Array, truth: Array, fixed: Image) -> float:
    coarse = fixed.voxels[::3, ::3, ::3]
    head = 3 * np.argwhere(coarse > coarse.mean())
    difference = np.linalg.inv(truth @ fixed.placement()) @ found @ fixed.placement() - np.eye(4)
    return float(np.sqrt(((head @ difference[:3, :3].T + difference[:3, 3]) ** 2).sum(1).mean()))


@dataclass
class Result:
    error: float
    seconds: float
    cpu_seconds: float


@dataclass
class Bench:
    args: argparse.Namespace
    options: list[str]
    folder: Path

    def twinvox(self, *words: str) -> None:
        command = [self.args.program, *words, "--quiet"]
        subprocess.run(
            command + ["--backend", self.args.backend] * (words[0] != "geometry"), cwd=self.folder, check=True
        )

    def register(self, is_peer: bool, writes_image: bool) -> Array:
        if not is_peer:
            output = "out.mha" if writes_image else "out.tfm"
            self.twinvox("register", "--fixed", "fixed.mha", "--moving", "moving.mha", "-o", output, *self.options)
            return read_pose(self.folder / "out.tfm")
        (self.folder / "rigid.txt").write_text(ELASTIX.format(write=str(writes_image).lower()))
        command = ["elastix", "-f", "fixed.mha", "-m", "moving.mha", "-p", "rigid.txt", "-out", "."]
        threads = ["-threads", os.environ.get("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))]
        run = subprocess.run(command + threads, cwd=self.folder, capture_output=True, text=True, check=False)
        if "Too many samples map outside" in run.stdout:
            return np.eye(4)  # It lost the image, which counts as a miss.
        run.check_returncode()
        return read_pose(self.folder / "TransformParameters.0.txt")

    def score(self, fixed: Image, truth: Array, is_peer: bool, writes_image: bool = False) -> Result:
        start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        found = self.register(is_peer, writes_image)
        seconds, cpu = time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
        return Result(error_in_voxels(found, truth, fixed), seconds, cpu)

    def pair(self, key: str, seed: int, fixed: Image, source: Image, noisy: bool) -> tuple[Array, str]:
        """Saves a moving image, or links to the one that an earlier run left in the cache."""
        random = np.random.default_rng(seed)
        truth = random_pose(random, self.args.turn, self.args.shift)
        key = f"{key}-{self.args.turn:g}-{self.args.shift:g}-{seed}"
        saved = (self.args.cache or self.folder) / f"{key}.mha"
        if not saved.exists():
            moving = source.moved(truth, fixed, order=3 if fixed.voxels.size < 1e7 else 1)
            (moving.noisy(random) if noisy else moving).save(saved)
        (self.folder / "moving.mha").unlink(missing_ok=True)
        (self.folder / "moving.mha").symlink_to(saved)
        return truth, key

    def accuracy(self, name: str) -> None:
        fixed, source = (head_ct(),) * 2 if name == "ct" else b0_and_mean("prisma" if name == "b0" else name)
        fixed.save(self.folder / "fixed.mha")
        is_within = name in ("ct", "b0")
        ours, peers = [], []
        for seed in range(max(self.args.poses, self.args.elastix)):
            truth, key = self.pair(name, seed, fixed, fixed if is_within else source, noisy=is_within)
            if seed < self.args.poses:
                ours.append(self.score(fixed, truth, is_peer=False))
            if seed < self.args.elastix:
                saved = (self.args.cache or self.folder) / f"{key}.json"
                if not saved.exists():
                    saved.write_text(json.dumps(vars(self.score(fixed, truth, is_peer=True))))
                peers.append(Result(**json.loads(saved.read_text())))
        show(name, ours, peers)

    def drawn(self, phantom: list[str], size: int, pose: Array) -> Image:
        """The phantom is drawn on a rotated and shifted grid, whose header then forgets that. It is 256 mm wide."""
        image = Image(np.empty((size,) * 3, np.float32), np.full(3, 256 / size))
        grid = ["--size", str(size), "--spacing", listed(image.spacing)]
        placed = ["--direction", listed(pose[:3, :3]), "--origin", listed((pose @ image.placement())[:3, 3])]
        self.twinvox("phantom", "volume", *phantom, *grid, *placed, "-o", "drawn.mha")
        return Image(last_voxels(self.folder / "drawn.mha", image.voxels.shape, "<f4"), image.spacing)

    def speed(self, name: str) -> None:
        kind, size = name.split("-")[0], int(name.split("-")[1])
        if kind == "cube":
            random = np.random.default_rng(0)
            truth = random_pose(random, self.args.turn, self.args.shift)
            phantom = ["--phantomscale", "90,75,110"]  # Three unlike axes, so that its outline shows every rotation.
            fixed = self.drawn(phantom, size, np.eye(4))
            self.drawn(phantom, size, np.linalg.inv(truth)).noisy(random).save(self.folder / "moving.mha")
        else:
            grid = Image(np.empty((size,) * 3, np.float32), np.array([205, 205, 140]) / size)
            fixed = head_ct().moved(np.eye(4), grid, order=1)
            truth, _ = self.pair(name, 0, fixed, head_ct(), noisy=True)
        fixed.noisy(np.random.default_rng(99)).save(self.folder / "fixed.mha")
        ours = [self.score(fixed, truth, False, writes_image=True) for _ in range(self.args.repeats)]
        peers = [self.score(fixed, truth, True, True) for _ in range(min(self.args.repeats, self.args.elastix))]
        show(name, ours, peers)

    def half_fan(self) -> None:
        phantom = ["--phantomscale", "110", "--offset", "0.06,-0.04,0.08"]
        self.twinvox("geometry", "-n", "360", "--sdd", "1500", "--proj_iso_x", "-120", "-o", "g.xml")
        detector = ["--size", "160,200", "--spacing", "2", "--poisson", "10000"]
        self.twinvox("phantom", "projections", "-g", "g.xml", *phantom, *detector, "-o", "p.mha")
        grid = ["--size", "128", "--spacing", "2"]
        self.twinvox("fdk", "-p", ".", "-r", "^p.mha$", "-g", "g.xml", *grid, "-o", "moving.mha")
        ours, peers = [], []
        for seed in range(self.args.repeats):
            truth = random_pose(np.random.default_rng(seed), self.args.turn, self.args.shift)
            fixed = self.drawn(phantom, 128, truth)
            fixed.save(self.folder / "fixed.mha")
            ours.append(self.score(fixed, truth, is_peer=False))
            peers += [self.score(fixed, truth, is_peer=True)] if seed < self.args.elastix else []
        show("half-fan", ours, peers)

    def simpleitk(self) -> None:
        sitk = importlib.import_module("SimpleITK")
        fixed = head_ct()
        fixed.save(self.folder / "fixed.mha")
        self.pair("ct", 0, fixed, fixed, noisy=True)
        moving = sitk.DICOMOrient(sitk.ReadImage(self.folder / "moving.mha"), "ASL")
        turn = Rotation.from_rotvec([0.05, -0.1, 0.08]).as_matrix()
        moving.SetDirection((turn @ np.reshape(moving.GetDirection(), (3, 3))).ravel())
        sitk.WriteImage(moving, self.folder / "oblique.nii.gz")
        moving, like = (sitk.ReadImage(self.folder / name) for name in ("oblique.nii.gz", "fixed.mha"))
        kinds = {"nearest": sitk.sitkNearestNeighbor, "linear": sitk.sitkLinear, "spline": sitk.sitkBSpline}
        for model in ("rigid", "affine"):
            for kind, interpolator in kinds.items():
                options = ["--model", model, "--interpolation", kind]
                self.twinvox("register", "-f", "fixed.mha", "-m", "oblique.nii.gz", "-o", "out.nii", *options)
                theirs = sitk.Resample(moving, like, sitk.ReadTransform(self.folder / "out.tfm"), interpolator)
                ours, expected = map(sitk.GetArrayFromImage, (sitk.ReadImage(self.folder / "out.nii"), theirs))
                difference = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
                apart = (np.abs(ours - expected) > 1e-4 * expected.max()).sum()
                print(
                    f"simpleitk {model:6} {kind:7}  relative L2 {difference:.1e}, {apart} of {ours.size} voxels apart"
                )


def show(name: str, ours: list[Result], peers: list[Result]) -> None:
    for program, results in (("twinvox", ours), ("elastix", peers)):
        if results:
            errors, seconds, cpu_seconds = np.array([list(vars(result).values()) for result in results]).T
            print(
                f"{name:9} {program}  error: median {np.median(errors):.3f}, worst {errors.max():.3f}, "
                f"{(errors < 1).sum()} of {len(errors)} under a voxel;  "
                f"median {np.median(seconds):.2f} s, {np.median(cpu_seconds):.2f} s of CPU",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = ROOT / "build/bin/twinvox"
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--program", type=Path, default=built if built.exists() else ROOT / "bin/twinvox")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--poses", type=int, default=50)
    parser.add_argument("--turn", type=float, default=30, help="degrees")
    parser.add_argument("--shift", type=float, default=40, help="mm")
    parser.add_argument("--elastix", type=int, default=0, metavar="N", help="also run elastix, on the first N pairs")
    parser.add_argument("--repeats", type=int, default=3, help="runs of cube-N or head-N, and poses of half-fan")
    parser.add_argument("--cache", type=lambda text: Path(text).resolve(), help="keeps pairs and elastix's errors")
    parser.add_argument("--scratch", default="/dev/shm", help="where the files go")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    args.program = args.program.resolve()
    for name in args.workloads:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            bench = Bench(args, sys.argv[split + 1 :], Path(scratch))
            if name in ("ct", "b0", *SERIES):
                bench.accuracy(name)
            elif re.fullmatch(r"(cube|head)-\d+", name):
                bench.speed(name)
            elif name == "half-fan":
                bench.half_fan()
            elif name == "simpleitk":
                bench.simpleitk()
            else:
                sys.exit(f"unknown workload {name}; see --help")


if __name__ == "__main__":
    main()
