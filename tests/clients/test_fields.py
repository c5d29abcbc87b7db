"""Displacement fields mean what they mean to SimpleITK, and lists of points keep their programs' formats."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation


def image_of(values, spacing, turn, mirrored=False):
    """Oblique, and centred near zero."""
    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    axes = Rotation.from_rotvec(turn).as_matrix() * [-1 if mirrored else 1, 1, 1]
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel().tolist())
    image.SetOrigin((1 - axes @ (np.multiply(image.GetSize(), spacing) / 2)).tolist())
    return image


def smooth(shape, seed, sigma=2):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma, axes=(0, 1, 2))
    return np.float32(values / values.std())


def read(name):
    return sitk.GetArrayFromImage(sitk.ReadImage(name))


def transform_in(name):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(name, sitk.sitkVectorFloat64))


def difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def resampled(transform, like="like.nii", image="in.nii", interpolator=sitk.sitkLinear):
    return sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(image), sitk.ReadImage(like), transform, interpolator))


@pytest.fixture
def field(twinvox):
    """SimpleITK's field.nii.gz, on a coarse grid around like.nii, and in.nii on a third grid."""
    sitk.WriteImage(image_of(smooth((30, 34, 32), 0), (3, 3, 3.5), (0.2, 0, -0.4)), "in.nii")
    sitk.WriteImage(image_of(smooth((18, 20, 22), 1), (2.5, 3, 2.8), (0, 0.3, 0.1), mirrored=True), "like.nii")
    shifts = image_of(2 * smooth((24, 25, 26, 3), 2, 3) + np.float32([3, -2, 1]), (5, 5, 5), (-0.3, 0.1, 0), True)
    sitk.WriteImage(shifts, "field.nii.gz")
    return transform_in("field.nii.gz")


@pytest.mark.parametrize("name", ["f.nii", "f.mha", "f.mhd", "f.nrrd", "f.nhdr", "packed.nrrd", "ras.nii"])
def test_a_field_is_applied_as_simpleitk_does(twinvox, field, name):
    sitk.WriteImage(field.GetDisplacementField(), name, useCompression="packed" in name)
    if name == "ras.nii":
        stored = nibabel.load("field.nii.gz")
        stored.header.set_intent("displacement vector")
        nibabel.save(nibabel.Nifti1Image(stored.get_fdata() * [-1, -1, 1], stored.affine, stored.header), name)
    assert not twinvox("resample", "-i", "in.nii", "--like", "like.nii", "-t", name, "-o", "out.nii").warnings
    assert difference(read("out.nii"), resampled(field)) < 1e-5


def test_a_chain_has_the_order_of_ants(twinvox, field):
    affine = sitk.AffineTransform((1.1, 0.2, 0, -0.1, 0.9, 0.1, 0, 0, 1), (3, 0, -2), (5, 5, 0))
    sitk.WriteTransform(affine, "0GenericAffine.mat")
    sitk.WriteImage(sitk.Cast(9 * sitk.Abs(sitk.ReadImage("in.nii")), sitk.sitkUInt8), "labels.nii")
    usual = "resample", "--like", "like.nii", "-o", "out.nii"
    twinvox(*usual, "-i", "labels.nii", "--chain", "field.nii.gz,0GenericAffine.mat", "--interpolation", "nearest")
    expected = resampled(
        sitk.CompositeTransform([affine, field]), image="labels.nii", interpolator=sitk.sitkNearestNeighbor
    )
    assert read("out.nii").dtype == np.uint8 and np.array_equal(read("out.nii"), expected)
    twinvox(*usual, "-i", "in.nii", "--chain", "0GenericAffine.mat", "--chain", "field.nii.gz", "--inverted", 1)
    assert difference(read("out.nii"), resampled(sitk.CompositeTransform([field, affine.GetInverse()]))) < 1e-5
    twinvox(*usual, "-i", "in.nii", "--chain", "field.nii.gz,field.nii.gz", "--inverted", 2)
    assert difference(read("out.nii"), resampled(sitk.Transform())) < 3e-4
    assert "give --chain field.nii.gz,0Gen" in twinvox(
        *usual, "-i", "in.nii", "-t", "field.nii.gz", "-t", "0GenericAffine.mat", code=2
    )


def test_fields_of_other_conventions_are_refused(twinvox, field):
    stored = nibabel.load("field.nii.gz")
    shifts = stored.get_fdata()
    nibabel.save(nibabel.Nifti1Image(shifts[:, :, :, 0], stored.affine), "fsl.nii")
    nibabel.save(nibabel.Nifti1Image(shifts, stored.affine), "unmarked.nii")
    nibabel.save(nibabel.Nifti1Image(np.where(shifts > 6, np.nan, shifts), stored.affine, stored.header), "nan.nii")
    stored.header.set_intent("vector", name="NREG_TRANS")
    nibabel.save(stored, "niftyreg.nii")
    sitk.WriteImage(field.GetDisplacementField(), "f.nrrd")
    Path("ras.nrrd").write_bytes(Path("f.nrrd").read_bytes().replace(b"left-posterior", b"right-anterior"))
    causes = {
        "fsl.nii": "not marked",
        "unmarked.nii": "not marked",
        "niftyreg.nii": "ambiguous",
        "ras.nrrd": "ambiguous",
    }
    for name, cause in (causes | {"nan.nii": "NaN", "in.nii": "1 value for each"}).items():
        said = twinvox("resample", "-i", "in.nii", "-t", name, "-o", "out.nii", code=2)
        assert name in said and cause in said
    assert not Path("out.nii").exists()


def test_what_a_field_does_not_say_is_warned_of(twinvox, field):
    sitk.WriteImage(field.GetDisplacementField()[8:18, 8:18, 8:18], "small.nii")
    assert (
        "beyond the field small.nii" in twinvox("resample", "-i", "in.nii", "-t", "small.nii", "-o", "out.nii").warnings
    )
    assert difference(read("out.nii"), resampled(transform_in("small.nii"), like="in.nii")) < 1e-5
    sitk.WriteImage(image_of(12 * smooth((24, 25, 26, 3), 2, 1), (5, 5, 5), (0, 0, 0)), "folded.nii")
    assert "folds" in twinvox("resample", "-i", "in.nii", "-t", "folded.nii", "--invert", "-o", "out.nii").warnings
    np.savetxt("p.csv", np.random.default_rng(0).uniform(-40, 40, (200, 3)), delimiter=",", header="x,y,z", comments="")
    assert "folds at point" in twinvox("resample", "-i", "p.csv", "-t", "folded.nii", "-o", "q.csv", code=2)
    assert (
        "does not reach points"
        in twinvox("resample", "-i", "p.csv", "-t", "small.nii", "--invert", "-o", "q.csv").warnings
    )


@pytest.mark.parametrize("ending", ["nii.gz", "mha", "nrrd"])
def test_simpleitk_reproduces_a_registration(twinvox, field, ending):
    sitk.WriteImage(sitk.Resample(sitk.ReadImage("in.nii"), sitk.ReadImage("like.nii"), field), "fixed.nii")
    outputs = "-o", "out.nii", "--warp", f"w.{ending}", "--inverse-warp", f"i.{ending}", "--jacobian", "j.nii"
    usual = "register", "--model=deformable", "--search=0", "-f", "fixed.nii", "-m", "in.nii"
    twinvox(*usual, *outputs, "--html=p.html")
    warp, back, fixed = transform_in(f"w.{ending}"), transform_in(f"i.{ending}"), sitk.ReadImage("fixed.nii")
    assert difference(read("out.nii"), resampled(warp)) < 1e-5
    # The true field bends within a few voxels, which the default smoothness follows only in part.
    twinvox(*usual, "-o", "supple.nii", "--smoothness=0.3")
    before = difference(resampled(sitk.Transform()), read("fixed.nii"))
    assert difference(read("out.nii"), read("fixed.nii")) < 0.2 * before
    assert difference(read("supple.nii"), read("fixed.nii")) < 0.1 * before

    points = [fixed.TransformIndexToPhysicalPoint(index) for index in np.ndindex(fixed.GetSize())]
    returned = np.array([back.TransformPoint(warp.TransformPoint(point)) for point in points])
    assert np.linalg.norm(returned - points, axis=1).mean() < 0.01 * 2.5

    moved = np.reshape([warp.TransformPoint(point) for point in points], (*fixed.GetSize(), 3))
    steps = np.reshape(fixed.GetDirection(), (3, 3)) * fixed.GetSpacing()
    expected = np.linalg.det(np.stack(np.gradient(moved, axis=(0, 1, 2)), -1)) / np.linalg.det(steps)
    assert np.abs(read("j.nii").T - expected).max() < 1e-4
    assert "Deformed grid" in Path("p.html").read_text()


POINTS = np.array([[10.5, -7.25, 3], [-12, 4.5, -9.75]])
LISTS = {
    "ants.csv": 'x,y,z,t,label\n{0},{1},{2},0,a\n{3},{4},{5},0,"b, c"\n',
    "sheet.csv": "\ufeffMy points;;;\r\nName;Z;Y;X\r\na;{2};{1};{0}\r\n;;;\r\nb;{5};{4};{3}\r\n",
    "comma.csv": "x;y;z\n{0};{1};{2}\n{3};{4};{5}",
    "tabs.tsv": "x\ty\tz\r{0}\t{1}\t{2}\r{3}\t{4}\t{5}\r",
    "ras.csv": "label,r,a,s\na,{0},{1},{2}\nb,{3},{4},{5}\n",
    "titled-ras.csv": "# CoordinateSystem = RAS\nx,y,z\n{0},{1},{2}\n{3},{4},{5}\n",
    "numpy.txt": "# x y z label\n{0} {1} {2} 7\n{3} {4} {5} 8\n",
    "hash.csv": "label,x,y,z\n# 1,{0},{1},{2}\n# 2,{3},{4},{5}\n",
    "elastix.txt": "point\n2\n{0} {1}\t{2}\n  {3}  {4} {5} \n\n",
    "lps.fcsv": "# CoordinateSystem = LPS\n# columns = id,x,y,z,label\n1,{0},{1},{2},a\n2,{3},{4},{5},b\n",
    "ras.fcsv": "# Markups fiducial file version = 4.10\n# CoordinateSystem = 0\n1,{0},{1},{2},,\n2,{3},{4},{5},,\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_points_keep_their_format_and_go_with_the_anatomy(twinvox, field, name):
    def text(points):
        numbers = [f"{value:.6f}" for value in (points * ([-1, -1, 1] if "ras" in name else 1)).ravel()]
        return LISTS[name].format(*(number.replace(".", ",") if "comma" in name else number for number in numbers))

    def cells(content):
        words = content.replace(",", "." if "comma" in name else " ").replace(";", " ").lstrip("\ufeff").split()
        return [pytest.approx(float(word), abs=1e-3) if word[-1].isdigit() else word for word in words]

    moved = np.array([field.TransformPoint(point) for point in POINTS])
    for given, expected, way in ((POINTS, moved, ["--invert"]), (moved, POINTS, [])):
        Path(name).write_bytes(text(given).encode())
        said = twinvox("resample", "-i", name, "-t", "field.nii.gz", *way, "-o", f"out-{name}")
        found = [getattr(cell, "expected", cell) for cell in cells(Path(f"out-{name}").read_text())]
        assert found == cells(text(expected))
        assert not said.warnings and ("Inverting the field left at most" in said) == (not way)


def test_markups_and_indices(twinvox, field):
    usual = "resample", "-t", "field.nii.gz", "--invert"
    points = [{"label": "a", "position": [-10.5, 7.25, 3]}, {"positionStatus": "undefined", "position": ""}]
    markups = {"markups": [{"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}]}
    Path("p.mrk.json").write_text(json.dumps(markups))
    twinvox(*usual, "-i", "p.mrk.json", "-o", "q.mrk.json")
    points[0]["position"] = pytest.approx(np.multiply(field.TransformPoint(POINTS[0]), [-1, -1, 1]), abs=1e-4)
    assert json.loads(Path("q.mrk.json").read_text()) == markups

    expected = field.TransformPoint(sitk.ReadImage("like.nii").TransformIndexToPhysicalPoint((3, 9, 5)))
    for content, head in (("index\n1\n3 9 5\n", "point\n1\n"), ("4\t10\t6\t\r\n", "x y z\n")):
        Path("p.txt").write_text(content)
        assert "--voxels-of" in twinvox(*usual, "-i", "p.txt", "-o", "q.txt", code=2)
        twinvox(*usual, "-i", "p.txt", "-o", "q.txt", "--voxels-of", "like.nii")
        assert np.array(Path("q.txt").read_text().removeprefix(head).split(), float) == pytest.approx(
            expected, abs=1e-4
        )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.csv", "x,y,z\n1,5,2,5,3,5\n", "line 2: it has more cells"),
        ("p.csv", "x,y,z\n1,2,3\n\n1,,3\n", "line 4: '' is not a coordinate"),
        ("p.txt", '"x" "y" "z"\n"1" 10 20 30\n', "line 2: it has more cells"),
        ("p.txt", "n x y z t\n10 20 30 0\n", "line 2: it has fewer cells"),
        ("p.csv", "x,y,z\n1,nan,3\n", "point 1 of p.csv is NaN"),
        ("p.csv", "x,y,z\n", "no points"),
        ("p.csv", "Landmarks (RAS)\nx,y,z\n1,2,3\n", "speaks of RAS"),
        ("p.csv", "i,j,k\n1,2,3\n", "no columns named x, y and z"),
        ("p.txt", "point\n3\n1 2 3\n", "announces '3' points"),
        ("p.fcsv", "# CoordinateSystem = IJK\n1,1,2,3\n", "'IJK'"),
        ("p.json", '{"markups": [{"type": "ROI"}]}', "ROI"),
        ("p.json", "[" * 1000, "nested"),
        ("p.json", '{"markups": [', "no markups file"),
    ],
)
def test_a_doubtful_list_is_refused(twinvox, name, content, cause):
    Path(name).write_text(content)
    assert cause in twinvox("resample", "-i", name, "-o", f"out-{name}", code=2)
