#!/usr/bin/env python3
"""Runs the manual's first examples, and redraws their pictures. Needs twinvox on the PATH, nibabel and matplotlib."""

import importlib
import itertools
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

# Imported by name, so that the linters need none of them.
np, nibabel, pyplot, Image = map(importlib.import_module, ("numpy", "nibabel", "matplotlib.pyplot", "PIL.Image"))

HERE = Path(__file__).resolve().parent
Panel = tuple[str, Any, float, float]  # A title, the pixels by rows, and the values of black and white.


def save(source: Path, name: str) -> None:
    """A palette keeps the file small."""
    Image.open(source).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / name, optimize=True)


def draw(folder: Path, name: str, rows: list[list[Panel]]) -> None:
    size = (2.2 * len(rows[0]), 2.3 * len(rows))
    figure, axes = pyplot.subplots(len(rows), len(rows[0]), figsize=size, facecolor="black", layout="constrained")
    for axis, (title, pixels, black, white) in zip(axes.flat, itertools.chain(*rows), strict=True):
        axis.imshow(pixels, cmap="gray", vmin=black, vmax=white, origin="lower", interpolation="nearest")
        axis.set_title(title, color="white", fontsize=11)
        axis.set_adjustable("datalim")  # Panels of one size, whose titles line up.
        axis.axis("off")
    figure.savefig(folder / name)
    save(folder / name, name)


def meta_image(path: Path, *shape: int) -> Any:
    return np.frombuffer(path.read_bytes()[-4 * np.prod(shape) :], "<f4").reshape(shape)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    for page in ("ct.md", "dwi.md", "registration.md"):
        example = re.findall(r"```sh\n(.*?)```", (HERE.parent / page).read_text(), re.DOTALL)[0]
        subprocess.run(["bash", "-ec", example], cwd=folder, check=True)
    save(folder / "volume.png", "ct.png")
    save(folder / "overlay.png", "registration.png")

    files = {"as acquired": "ap/dwi", "corrected": "corrected", "the truth": "ap/truth"}
    series = {label: nibabel.load(folder / f"{name}.nii.gz").get_fdata() for label, name in files.items()}
    worst = np.loadtxt(folder / "corrected.eddy_outlier_map", skiprows=1).sum(axis=1).argmax()
    axial = [(f"b=0, {label}", voxels[:, :, 23, 0].T, 0.0, 2200.0) for label, voxels in series.items()]
    sagittal = [(f"b=1000, {label}", voxels[27, :, :, worst].T, 0.0, 800.0) for label, voxels in series.items()]
    draw(folder, "dwi.png", [axial, sagittal])

    view = ("CT, one view", meta_image(folder / "projections.mha", 180, 256, 192)[0], 0, 260)
    middle = ("CT, reconstructed", meta_image(folder / "volume.mha", 128, 128, 128)[:, 48], 0.95, 1.08)
    before, after = ((panel[0].replace("b=1000", "Diffusion"), *panel[1:]) for panel in sagittal[:2])
    draw(folder, "overview.png", [[view, middle, before, after]])
