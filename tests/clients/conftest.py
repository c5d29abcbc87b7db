import os

import nibabel
import numpy
import pytest

# Or nipype would ask a server for its latest version.
os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")


class Head:
    """A simulated series in a folder. With a field, its second half repeats the first with the phase reversed."""

    half = 18

    def __init__(self, folder):
        self.folder = folder
        self.mask = self.image("mask.nii") > 0

    def image(self, name):
        """With the axes as the phantom stores them, however the file does."""
        return nibabel.as_closest_canonical(nibabel.load(self.folder / name)).get_fdata()[::-1]

    def error(self, name, volumes, truth="truth.nii"):
        """The relative RMS difference in the brain between an image and some volumes of the truth."""
        expected = self.image(truth)[..., volumes][self.mask]
        found = self.image(name)[self.mask]
        if name == "dwi.nii":
            found = found[..., volumes]
        return numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected)

    def gradient_error(self, name, volumes):
        """The RMS angle in degrees between the gradients in a file and those that the head saw."""
        from scipy.spatial.transform import Rotation

        turns = Rotation.from_euler("XYZ", -numpy.loadtxt(self.folder / "truth.eddy_parameters")[volumes, 3:6])
        expected = turns.inv().apply(numpy.loadtxt(self.folder / "dwi.bvec").T[volumes])
        found = numpy.loadtxt(self.folder / name).T[: len(expected)]
        weighted = numpy.linalg.norm(expected, axis=1) > 0
        return numpy.degrees(numpy.sqrt(numpy.mean(numpy.sum((found - expected)[weighted] ** 2, axis=1))))


@pytest.fixture
def make_head(build, succeed, tmp_path, monkeypatch):
    """Enters an empty folder, with the environment of a user who has no FSL and has run 'twinvox env'."""
    monkeypatch.chdir(tmp_path)
    for name in ["FSLDIR", "FSLOUTPUTTYPE"]:
        monkeypatch.delenv(name, raising=False)
    twinvox = build / "bin/twinvox"
    for entry in succeed("sh", "-c", 'eval "$("$0" env)"; env -0', twinvox).split("\0"):
        if entry.startswith(("FSL", "PATH=")):
            monkeypatch.setenv(*entry.split("=", 1))

    def make(with_field):
        options = "--size 36,44,30 --voxel 5 --shells 1000 --directions 16 --motion 4 --eddy 2 --snr 100 -o ."
        options += " --field 30 --both-polarities" if with_field else ""
        succeed("env", "FSLOUTPUTTYPE=NIFTI", twinvox, "phantom", "dwi", *options.split())
        return Head(tmp_path)

    return make
