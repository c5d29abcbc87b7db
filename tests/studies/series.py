"""Diffusion series in memory, which the tests change and then store as a converter would."""

import dataclasses
import json
from pathlib import Path

import nibabel
import numpy


def read(name):
    return nibabel.load(name, mmap=False).get_fdata()


def write(name, values, affine):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(numpy.asarray(values, "f4"), affine)
    image.set_qform(affine, 1)
    image.to_filename(name)
    return str(name)


def rms(values):
    return float(numpy.sqrt(numpy.mean(numpy.square(values))))


@dataclasses.dataclass
class Series:
    values: numpy.ndarray
    truth: numpy.ndarray
    bvals: numpy.ndarray
    bvecs: numpy.ndarray
    encodings: numpy.ndarray  # A row of acqp.txt for each volume.
    mask: numpy.ndarray
    field: numpy.ndarray
    affine: numpy.ndarray

    def changed(self, **members):
        return dataclasses.replace(self, **members)

    def __getitem__(self, volumes):
        volumes = numpy.atleast_1d(numpy.arange(len(self.bvals))[volumes])
        images = {"values": self.values[..., volumes], "truth": self.truth[..., volumes]}
        tables = {"bvals": self.bvals[volumes], "bvecs": self.bvecs[:, volumes], "encodings": self.encodings[volumes]}
        return self.changed(**images, **tables)

    def halves(self):
        half = len(self.bvals) // 2
        return self[:half], self[half:]

    def store(self, base, tables=True, **sidecar):
        """Returns the name of the image."""
        name = write(f"{base}.nii", self.values, self.affine)
        if tables:
            numpy.savetxt(f"{base}.bval", [self.bvals], "%g")
            numpy.savetxt(f"{base}.bvec", self.bvecs, "%.8f")
        *direction, readout = self.encodings[0]
        axis = numpy.abs(direction).argmax()
        # The tables are in FSL's frame, and a sidecar is along the stored axes.
        sign = direction[axis] * (-1 if axis == 0 and numpy.linalg.det(self.affine) > 0 else 1)
        fields = {"PhaseEncodingDirection": "ijk"[axis] + "-" * int(sign < 0), "TotalReadoutTime": readout}
        Path(f"{base}.json").write_text(json.dumps(fields | sidecar))
        return name

    def for_eddy(self):
        self.store("s")
        write("s_mask.nii", self.mask, self.affine)
        numpy.savetxt("s.acqp", self.encodings, "%g")
        numpy.savetxt("s.index", [numpy.arange(len(self.bvals)) + 1], "%d")
        files = {"imain": "s.nii", "mask": "s_mask.nii"} | {key: f"s.{key}" for key in ("acqp", "index")}
        return [f"--{key}={name}" for key, name in (files | {"bvals": "s.bval", "bvecs": "s.bvec"}).items()]

    def error(self, found):
        """The relative RMS difference from the flawless series in the brain."""
        found = read(found) if isinstance(found, str) else found
        return rms((found - self.truth)[self.mask]) / rms(self.truth[self.mask])

    def field_error(self, name):
        """In voxels, less the constant that looks like a shift."""
        return float(numpy.std((read(name) - self.field)[self.mask]) * self.encodings[0, 3])
