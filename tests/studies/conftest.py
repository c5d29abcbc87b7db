import os
from pathlib import Path

import nibabel
import numpy
import pytest
from series import Series, read


class Said(str):
    @property
    def warnings(self):
        return "\n".join(line for line in self.splitlines() if "warning:" in line)


@pytest.fixture
def twinvox(build, succeed, tmp_path, monkeypatch):
    """Runs a command on the CPU in an empty folder, and returns what it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI")

    def run(*words, code=0):
        backend = [] if words[0] == "phantom" else ["--backend=cpu"]
        return Said(succeed(build / "bin/twinvox", *map(str, words), *backend, code=code))

    return run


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
