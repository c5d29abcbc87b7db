"""Corrects diffusion series as dcm2niix left them, and writes corrected.nii.gz, .bval and .bvec.

Usage: diffusion.py SERIES.nii.gz [REVERSED.nii.gz ...]    (needs nibabel)
"""

import json
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import twinvox as tv


def load(path: str) -> tv.dwi.Series:
    stem = path.removesuffix(".gz").removesuffix(".nii")
    sidecar = json.loads(Path(stem + ".json").read_text())
    return tv.dwi.Series(
        nib.load(path),
        (np.loadtxt(stem + ".bval"), np.loadtxt(stem + ".bvec")),
        phase_encoding=sidecar["PhaseEncodingDirection"],
        readout=sidecar["TotalReadoutTime"],
        slice_times=sidecar.get("SliceTiming"),
    )


result = tv.dwi.correct([load(path) for path in sys.argv[1:]])
nib.save(result.image, "corrected.nii.gz")
np.savetxt("corrected.bval", result.bvals[None], "%g")
np.savetxt("corrected.bvec", result.bvecs.T, "%.8f")
print(f"The head turned by up to {np.abs(result.movements[:, 3:]).max():.1f} degrees")
print(f"{len(result.outliers)} slices were replaced")
