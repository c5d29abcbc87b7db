"""Deformable registration of measured pairs, and of pairs that it should doubt."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage


@pytest.fixture
def pairs(measured):
    return measured.parent / "registration"


def register(twinvox, fixed, moving, *options):
    said = twinvox("register", "--model=deformable", "-f", fixed, "-m", moving, "-o", "out.nii", *options)
    field = sitk.ReadImage("out_warp.nii", sitk.sitkVectorFloat64)
    steps = (np.reshape(field.GetDirection(), (3, 3)) * field.GetSpacing())[:, ::-1]
    moved = sitk.GetArrayFromImage(field) + np.moveaxis(np.indices(field.GetSize()[::-1]), 0, -1) @ steps.T
    for corner in (slice(1, None), slice(-1)):
        ahead = [
            np.diff(moved, axis=axis)[tuple(slice(None) if k == axis else corner for k in range(3))]
            for axis in range(3)
        ]
        assert np.min(np.sum(ahead[0] * np.cross(ahead[1], ahead[2]), -1) / np.linalg.det(steps)) > 0
    return said, sitk.DisplacementFieldTransform(field)


def test_two_scans_of_a_lung(twinvox, pairs):
    lung = pairs / "lung-followup"
    said, _ = register(
        twinvox, lung / "fixed.nii.gz", lung / "moving.nii.gz", "--fixed-mask", lung / "fixed_mask.nii.gz"
    )
    twinvox("resample", "-i", lung / "moving_points.csv", "-t", "out_warp.nii", "-o", "found.csv")
    found, expected = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("found.csv", lung / "fixed_points.csv"))
    assert np.linalg.norm(found - expected, axis=1).mean() < 1.45 and not said.warnings


def test_two_brains(twinvox, pairs):
    brain = pairs / "brain-mirror"
    said, warp = register(twinvox, brain / "fixed.nii.gz", brain / "moving.nii.gz", "--smoothness=0.3")
    fixed, moving = (sitk.ReadImage(brain / f"{name}_labels.nii.gz") for name in ("fixed", "moving"))
    ours, true = (
        sitk.GetArrayFromImage(one) for one in (sitk.Resample(moving, fixed, warp, sitk.sitkNearestNeighbor), fixed)
    )
    dice = [
        2 * np.sum((ours == n) & (true == n)) / (np.sum(ours == n) + np.sum(true == n)) for n in np.unique(true)[1:]
    ]
    assert np.mean(dice) > 0.83 and not said.warnings


def test_measured_contrasts_are_told_apart(twinvox, measured):
    folder = measured / "prisma-mb3-appa"
    series = nibabel.load(folder / "dwi.nii.gz")
    nibabel.save(nibabel.Nifti1Image(series.get_fdata()[..., 1:].mean(-1), series.affine), "weighted.nii")
    nibabel.save(nibabel.load(folder / "b0_pair.nii.gz").slicer[..., 1], "reversed.nii")
    assert "by self-similarity" in register(twinvox, folder / "dwi.nii.gz", "weighted.nii")[0]
    assert "by local correlation" in register(twinvox, folder / "dwi.nii.gz", "reversed.nii")[0]
    assert "by self-similarity" in register(twinvox, folder / "dwi.nii.gz", "reversed.nii", "--contrast=different")[0]
    assert "takes one" in twinvox(
        "register", "--model=deformable", "-f", "weighted.nii", "-m", folder / "dwi.nii.gz", "-o", "x.nii", code=2
    )


def test_unrelated_anatomy_is_warned_of(twinvox, pairs):
    lung = pairs.parent / "ct/volumes/lung_ct.mha"
    assert (
        "implausible" in register(twinvox, lung, pairs / "brain-mirror/fixed.nii.gz", "--initial=centres")[0].warnings
    )


def blobs(name, seed, sigma=2.0, affine=None):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(36, 32, 30)), sigma)
    nibabel.save(nibabel.Nifti1Image(np.float32(values), np.diag([3.0, 3, 3, 1]) if affine is None else affine), name)


@pytest.mark.parametrize("options", [[], ["--smoothness=0.01", "--contrast=same"]])
def test_images_with_nothing_in_common_get_a_warning_and_no_fold(twinvox, options):
    blobs("fixed.nii", 1), blobs("moving.nii", 2)
    assert register(twinvox, "fixed.nii", "moving.nii", *options)[0].warnings


def test_the_result_depends_on_no_unit_and_no_order_of_axes(twinvox):
    blobs("moving.nii", 1)
    image = nibabel.load("moving.nii")
    at = np.indices(image.shape)
    bent = ndimage.map_coordinates(image.get_fdata(), at + np.sin(np.roll(at, 1, axis=0) / 7), mode="nearest")

    def shifts(millimetres=1.0, gain=1.0, order=((0, 1), (1, 1), (2, 1))):
        affine = np.diag([3.0 * millimetres] * 3 + [1])
        nibabel.save(nibabel.Nifti1Image(np.float32(gain * bent), affine).as_reoriented(np.array(order)), "f.nii")
        nibabel.save(nibabel.Nifti1Image(np.float32(image.get_fdata()), affine), "m.nii")
        said, warp = register(twinvox, "f.nii", "m.nii", "--search=0")
        assert not said.warnings
        points = np.random.default_rng(0).uniform(15, 70, (200, 3)) * [-1, -1, 1] * millimetres
        return (np.array([warp.TransformPoint(point) for point in points]) - points) / (3 * millimetres)

    plain = shifts()
    assert np.linalg.norm(plain, axis=1).mean() > 1
    for changed in (shifts(millimetres=0.01), shifts(gain=1e6), shifts(order=((2, -1), (0, 1), (1, -1)))):
        assert np.linalg.norm(changed - plain, axis=1).mean() < 0.02
