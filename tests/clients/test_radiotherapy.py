"""DICOM RT doses and structure sets: the two files that pydicom ships, and variations on them."""

import copy
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.data import get_testdata_file
from scipy.interpolate import RegularGridInterpolator

DOSE, STRUCTURES = (get_testdata_file(name, download=False) for name in ("rtdose.dcm", "rtstruct.dcm"))


def grid_file(size, spacing, origin):
    """Writes like.nii, and returns the x, y and z of its voxels."""
    image = sitk.Image(size, sitk.sitkUInt8)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    sitk.WriteImage(image, "like.nii")
    return np.moveaxis(np.moveaxis(np.indices(size[::-1])[::-1], 0, -1) * spacing + origin, -1, 0)


def stretch_file(centre, factor, shift):
    """A field on like.nii that stretches x about a centre, and shifts it."""
    stretch = sitk.AffineTransform((factor, 0, 0, 0, 1, 0, 0, 0, 1), (shift, 0, 0), (centre, 0, 0))
    maker = sitk.TransformToDisplacementFieldFilter()
    maker.SetReferenceImage(sitk.ReadImage("like.nii"))
    sitk.WriteImage(maker.Execute(stretch), "warp.nii")


def read(name):
    return sitk.GetArrayFromImage(sitk.ReadImage(name))


@pytest.mark.parametrize("frames", ["shipped", "absolute", "descending", "uneven", "uneven and descending"])
def test_a_dose_is_carried_without_its_change_of_volume(twinvox, frames):
    dose = pydicom.dcmread(DOSE)
    left, front, first = dose.ImagePositionPatient
    offsets = np.array(dose.GridFrameOffsetVector, float)
    if "uneven" in frames:
        offsets = np.cumsum([0, 5, 5, 5, 2, 2, 3, 3, 3, 5, 7.5, 7.5, 10, 5, 5])
    offsets *= -1 if "descending" in frames else 1
    dose.GridFrameOffsetVector = [f"{value:.2f}" for value in offsets + (first if frames == "absolute" else 0)]
    dose.PixelSpacing = [10, 8]
    dose.save_as("dose.dcm")

    x, y, z = grid_file((9, 12, 14), (5, 6, 4.1), (left + 15, front + 4, first + offsets.min() + 2))
    stretch_file(left + 35, 1.3, 2)
    said = twinvox("resample", "-i", "dose.dcm", "--like", "like.nii", "-t", "warp.nii", "-o", "out.nii")
    axes = first + offsets, front + 10 * np.arange(10), left + 8 * np.arange(10)
    expected = RegularGridInterpolator(axes, dose.pixel_array * float(dose.DoseGridScaling))
    assert read("out.nii") == pytest.approx(expected((z, y, left + 35 + 1.3 * (x - left - 35) + 2)), rel=1e-5)
    assert "A dose in RELATIVE" in said and not said.warnings


def test_the_shipped_structure_set(twinvox):
    x, y, z = grid_file((110, 80, 7), (4, 4, 10), (-217, -159, -220))
    said = twinvox("resample", "-i", STRUCTURES, "--like", "like.nii", "-o", "mask.nii.gz")
    assert "Left out, as points, lines or empty: Isocenter 1 (2), Isocenter 2 (3)" in said
    assert [path.name for path in Path().glob("mask*")] == ["mask_patient.nii.gz"]
    mask = read("mask_patient.nii.gz")
    assert mask.dtype == np.uint8
    assert np.array_equal(mask, (np.abs(x) < 200) & (np.abs(y) < 150) & (np.abs(z + 190) < 15))


def circle(radius, z, middle=0, points=200):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return np.stack([middle + radius * np.cos(angles), radius * np.sin(angles), np.full(points, z)], 1)


def structure_file(structures, kind="CLOSED_PLANAR"):
    """Its contours are stored in the other order than its names."""
    stored = pydicom.dcmread(STRUCTURES, force=True)
    region, drawing = stored.StructureSetROISequence[0], stored.ROIContourSequence[0]
    stored.StructureSetROISequence, stored.ROIContourSequence = [], []
    for number, (name, contours) in enumerate(structures, 11):
        stored.StructureSetROISequence.append(named := copy.deepcopy(region))
        stored.ROIContourSequence.insert(0, drawn := copy.deepcopy(drawing))
        named.ROINumber, named.ROIName, drawn.ReferencedROINumber, drawn.ContourSequence = number, name, number, []
        for points in contours:
            drawn.ContourSequence.append(contour := pydicom.Dataset())
            contour.ContourGeometricType, contour.NumberOfContourPoints = kind, len(points)
            contour.ContourData = [f"{value:.2f}" for value in points.ravel()]
    stored.save_as("rs.dcm")
    return stored


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "CLOSEDPLANAR_XOR"])
def test_holes_gaps_and_overlaps_through_a_field(twinvox, kind):
    # The outer wall has more than the 65,534 bytes of an explicit element.
    wall = [circle(radius, z, points=points) for z in range(0, 15, 3) for radius, points in ((20, 5000), (9, 200))]
    keyhole = [
        np.concatenate([circle(20, z), circle(20, z)[:1], circle(9, z), circle(9, z)[:1]]) for z in range(0, 15, 3)
    ]
    nodes = [circle(10, z, 12) for z in (3, 6, 24, 27)]
    structure_file([("Wall", wall), ("../wall", keyhole), ("Nodes L/R", nodes), ("WALL", nodes), ("Empty", [])], kind)
    x, y, z = grid_file((60, 50, 40), (0.9, 1, 1), (-30, -24.5, -6))
    stretch_file(0, 1.2, 3)
    assert not twinvox("resample", "-i", "rs.dcm", "--like", "like.nii", "-t", "warp.nii", "-o", "m.nrrd").warnings
    radius = np.hypot(1.2 * x + 3, y)
    ring = (radius < 20) & (radius > 9) & (np.abs(z - 6) < 7.5)
    both = (np.hypot(1.2 * x - 9, y) < 10) & ((np.abs(z - 4.5) < 3) | (np.abs(z - 25.5) < 3))
    expected = {"m_Wall.11.nrrd": ring, "m____wall.nrrd": ring, "m_Nodes_L_R.nrrd": both, "m_WALL.14.nrrd": both}
    assert {path.name for path in Path().glob("m_*")} == set(expected)
    for name, mask in expected.items():
        assert np.sum(read(name) != mask) < 0.05 * mask.sum()
        assert np.array_equal(read(name).any(axis=(1, 2)), mask.any(axis=(1, 2)))

    twinvox("resample", "-i", "rs.dcm", "--like", "like.nii", "--structures", "nodes l/r,11", "-o", "some.nii")
    assert {path.name for path in Path().glob("some*")} == {"some_Nodes_L_R.nii", "some_Wall.11.nii"}
    usual = "resample", "-i", "rs.dcm", "--like", "like.nii", "-o", "out.nii"
    assert "no structure 'Empty'" in twinvox(*usual, "--structures", "Empty", code=2)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 100", "Rückenmark"), ("ISO_IR 192", "Rückenmark"), ("ISO_IR 144", "Лёгкое"), ("GB18030", "脊髓")],
)
def test_names_in_other_alphabets(twinvox, character_set, name):
    structure_file([("body", [circle(8, z) for z in (0, 2)])] * 2)
    stored = pydicom.dcmread("rs.dcm", force=True)
    stored.decode()
    stored.SpecificCharacterSet, stored.StructureSetROISequence[0].ROIName = character_set, name
    stored.save_as("rs.dcm")
    grid_file((20, 20, 9), (1, 1, 1), (-10, -10, -4))
    twinvox("resample", "-i", "rs.dcm", "--like", "like.nii", "--structures", name, "-o", "m.nii")
    assert [path.name for path in Path().glob("m_*")] == [f"m_{name}.nii"]


def test_slices_of_two_thicknesses(twinvox):
    heights = [0, 5, 10, 15, 17, 19, 21, 23, 25, 27, 29]
    structure_file([("body", [circle(20, z) for z in heights]), ("spot", [circle(8, z) for z in (5, 19)])])
    z = grid_file((50, 50, 160), (1, 1, 0.25), (-24.5, -24.5, -5.125))[2][:, 25, 25]
    twinvox("resample", "-i", "rs.dcm", "--like", "like.nii", "-o", "m.nii")
    for name, expected in (("body", (z > -2.5) & (z < 30)), ("spot", (np.abs(z - 5) < 2.5) | (np.abs(z - 19) < 1))):
        found = read(f"m_{name}.nii")[:, 25, 25] > 0
        assert np.array_equal(np.diff(found).sum(), np.diff(expected).sum()) and np.sum(found != expected) <= 8


def test_what_cannot_be_trusted_is_refused_or_warned_of(twinvox):
    def said(*options, code=2, source="rs.dcm"):
        return twinvox("resample", "-i", source, "-o", "out.nii", *options, code=code)

    grid_file((20, 20, 9), (1, 1, 1), (-10, -10, -4))
    stored = structure_file([("body", [circle(20, z) for z in (0, 2, 2)])])
    assert "give an image as --like" in said()
    assert "different frames of reference" in said("--like", DOSE)
    assert "are cut: body" in said("--like", "like.nii", code=0).warnings
    assert np.array_equal(read("out_body.nii").any(axis=(1, 2)), [0, 0, 0, 0, 1, 1, 1, 0, 0])
    whole = Path("rs.dcm").read_bytes()
    for share in (0.3, 0.6, 0.8):
        Path("cut.dcm").write_bytes(whole[: int(share * len(whole))])
        assert "cut.dcm" in said("--like", "like.nii", source="cut.dcm")
    stored.ROIContourSequence[0].ContourSequence[0].NumberOfContourPoints = 7
    stored.save_as("rs.dcm")
    assert "three numbers for each" in said("--like", "like.nii")
    structure_file([("body", [circle(20, 0), circle(20, 0)[:, ::-1]])])
    assert "not parallel" in said("--like", "like.nii")
    structure_file([("seed", [circle(0.3, 0, 0.5)])])
    assert "the mask of 'seed' is empty" in said("--like", "like.nii", code=0).warnings
    structure_file([("body", [circle(20, 500)])])
    assert "no overlap" in said("--like", "like.nii")

    other = pydicom.dcmread(DOSE)
    other.FrameOfReferenceUID = "1.2.3"
    other.save_as("other.dcm")
    assert "different frames of reference" in said("--like", "other.dcm", source=DOSE, code=0).warnings
