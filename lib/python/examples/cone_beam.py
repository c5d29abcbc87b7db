"""Carries a plan's labels onto a simulated cone-beam scan of the same chest after a breath.

Usage: cone_beam.py CT    (a chest in Hounsfield units, with axial slices; needs SimpleITK)
"""

import sys
from typing import Any

import numpy as np
import SimpleITK as sitk
import twinvox as tv

WATER = 0.02  # Per mm.

ct: Any = sitk.ReadImage(sys.argv[1])
hounsfield = np.maximum(sitk.GetArrayFromImage(ct), -1000).astype(np.float32)
geometry = tv.ct.Geometry.circular(360, (180, 100), 2, sid=1000, sdd=1500, proj_iso_x=70)
grid = geometry.grid(hounsfield.shape, ct.GetSpacing())
plan = tv.Image(hounsfield, grid)

# Labels from thresholds, and a ball as the target.
x, y, z = ((np.indices(grid.shape)[2 - k] - (grid.shape[2 - k] - 1) / 2) * grid.spacing[k] for k in range(3))
masks = {"air": hounsfield < -500, "bone": hounsfield > 200, "target": np.hypot(np.hypot(x, y - 20), z + 30) < 15}

# The breath moves the base of the lung by 20 mm, and the couch is 6 mm off.
along_axes = np.stack([6 + 4 * np.sin(z / 50), 6 * np.cos(x / 40), 20 * np.exp(-((z + 60) ** 2 + y**2) / 100**2)])
breath = tv.Transform.from_field(tv.Image(np.tensordot(grid.direction, along_axes, 1), grid))
today = tv.resample(plan, transform=breath, fill=-1000)

views = tv.ct.Projector(geometry, grid)(WATER * (1 + today.data / 1000))
counts = np.random.default_rng(0).poisson(1e4 * np.exp(-views))
scanned = geometry.grid(spacing=2.5)
cone_beam = tv.Image(tv.ct.fdk(-np.log(counts / 1e4), geometry, scanned, hann=1, fov_mask=True), scanned)

fit = tv.register(cone_beam, plan, model="deformable")


def carried(mask: Any, transform: tv.Transform) -> Any:
    return tv.resample(tv.Image(np.float32(mask), grid), like=scanned, transform=transform).data > 0.5


for name, mask in masks.items():
    true, *found = (carried(mask, way) & (cone_beam.data != 0) for way in (breath, tv.Transform(), fit.transform))
    before, after = (2 * np.sum(true & one) / (true.sum() + one.sum()) for one in found)
    print(f"{name}: Dice {before:.2f} before, {after:.2f} after")
