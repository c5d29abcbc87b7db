import os
from pathlib import Path

import nibabel
import numpy
import pytest
from series import Series, read


@pytest.fixture
def head(twinvox):
    def simulate(*switches, **options):
        options = {"size": "26,30,22", "voxel": 7, "shells": 1000, "directions": 12} | options
        twinvox("phantom", "dwi", *switches, *[f"--{key}={value}" for key, value in options.items()], "-o", "head")
        rows = numpy.loadtxt("head/acqp.txt", ndmin=2)[numpy.loadtxt("head/index.txt", dtype=int) - 1]
        tables = numpy.loadtxt("head/dwi.bval"), numpy.loadtxt("head/dwi.bvec"), rows
        known = read("head/mask.nii") > 0, read("head/field.nii"), nibabel.load("head/dwi.nii").affine
        return Series(read("head/dwi.nii"), read("head/truth.nii"), *tables, *known)

    return simulate


@pytest.fixture
def measured():
    folder = Path(os.environ.get("TWINVOX_TEST_DATA", Path(__file__).parents[3] / "shared/data")) / "dwi"
    if not folder.exists():
        pytest.skip("no data in TWINVOX_TEST_DATA")
    return folder.resolve()
