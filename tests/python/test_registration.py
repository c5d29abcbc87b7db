"""Registration and resampling give what the program gives, and what SimpleITK means by a transform."""

import pickle

import numpy as np
import pytest
import twinvox as tv
from support import difference, read_image, write_image

nib = pytest.importorskip("nibabel")


def turned(degrees, shift):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return tv.Transform([[cos, -sin, 0, shift[0]], [sin, cos, 0, shift[1]], [0, 0, 1, shift[2]], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def pair():
    """A fixed image, and a moving one on an oblique grid that `true` leads to."""
    true, oblique = turned(7, (3, -4, 2)), turned(20, (0, 0, 0)).matrix[:3, :3]

    def blobs(grid, transform):
        indices = np.moveaxis(np.indices(grid.shape)[::-1], 0, -1)
        points = transform(indices * grid.spacing @ np.transpose(grid.direction) + grid.origin)
        centres = np.random.default_rng(0).uniform(-22, 22, (12, 3))
        return tv.Image(np.float32(sum(np.exp(-np.sum((points - centre) ** 2, -1) / 90) for centre in centres)), grid)

    return (
        blobs(tv.Grid((24, 28, 32), 3), tv.Transform()),
        blobs(tv.Grid((26, 30, 31), (3, 3.2, 2.8), direction=oblique), true.inverse()),
        true,
    )


def test_register(pair, program, backend):
    fixed, moving, true = pair
    write_image("fixed.mha", fixed.data, fixed.grid)
    write_image("moving.mha", moving.data, moving.grid)
    program(
        "register -f fixed.mha -m moving.mha --metric correlation --search 10 --interpolation spline "
        f"-o out.mha --backend {backend}"
    )
    fit = tv.register(fixed, moving, model="rigid", metric="correlation", search=10, interpolation="spline")
    assert np.allclose(fit.transform.matrix, true.matrix, atol=0.05)
    assert fit.image.grid == fixed.grid and difference(fit.image.data, read_image("out.mha").data) < 1e-6
    assert np.array_equal(
        tv.resample(moving, like=fixed, transform=fit.transform, interpolation="spline").data, fit.image.data
    )


def test_a_series_with_a_mask_and_a_start(pair, backend):
    fixed, moving, true = pair
    far = tv.Grid(
        moving.grid.shape, moving.grid.spacing, np.add(moving.grid.origin, (500, 0, 0)), moving.grid.direction
    )
    both, shift = tv.Image(np.stack([moving.data, 2 * moving.data]), far), turned(0, (500, 0, 0))
    with pytest.raises(tv.InputError, match='initial="centres"'):
        tv.register(fixed, both)
    for initial in (shift, "centres"):
        fit = tv.register(
            fixed,
            both,
            initial=initial,
            search=0,
            metric="correlation",
            fixed_mask=tv.Image(fixed.data > 0.05, fixed.grid),
        )
        assert np.allclose([one.matrix for one in fit.transforms], (shift @ true).matrix, atol=0.1)
    assert np.array_equal(tv.resample(both, like=fixed, transform=fit.transforms).data, fit.image.data)


def test_simpleitk_and_nibabel_mean_the_same(pair, backend):
    sitk = pytest.importorskip("SimpleITK")
    for name, image in zip(("fixed", "moving"), pair[:2], strict=True):
        nib.save(nib.Nifti1Image(*image.to_affine()), f"{name}.nii")
    fixed, moving, true = sitk.ReadImage("fixed.nii"), sitk.ReadImage("moving.nii"), pair[2]
    expected = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, true.to_sitk()))
    euler = sitk.Euler3DTransform((5, 6, 7), 0, 0, np.radians(7), true((5, 6, 7)) - (5, 6, 7))
    result = tv.resample(moving, like=fixed, transform=euler)
    assert difference(sitk.GetArrayFromImage(result), expected) < 1e-5 and result.GetOrigin() == fixed.GetOrigin()
    result = tv.resample(nib.load("moving.nii"), like=nib.load("fixed.nii"), transform=true)
    assert difference(result.get_fdata().T, expected) < 1e-5
    nib.save(tv.resample(nib.load("fixed.nii"), like=moving), "back.nii")
    assert np.allclose(sitk.ReadImage("back.nii").GetDirection(), moving.GetDirection(), atol=1e-6)


def test_nibabels_units_and_scaling_count(pair, backend):
    data, affine = pair[0].to_affine()
    in_metres = nib.Nifti1Image(data, np.diag([1e-3] * 3 + [1]) @ affine, dtype=np.int16)
    in_metres.header.set_xyzt_units("meter")
    nib.save(in_metres, "scaled.nii")
    nib.save(tv.resample(nib.load("scaled.nii"), like=pair[1].grid), "out.nii")
    result = nib.load("out.nii")
    assert result.get_data_dtype() == np.float32 and np.allclose(result.affine, pair[1].grid.affine, atol=1e-4)
    assert difference(result.get_fdata().T, tv.resample(pair[0], like=pair[1]).data) < 2e-4


@pytest.mark.parametrize(
    ("dtype", "label"), [("?", 1), ("u1", 255), (">i2", -7), ("i4", 2**31 - 1), ("u4", 2**32 - 1), ("i8", -(2**24) - 1)]
)
def test_labels_keep_their_type_and_values(pair, backend, dtype, label):
    fixed, moving, true = pair
    inside = moving.data > 0.5
    result = tv.resample(
        tv.Image(np.where(inside, label, 0).astype(dtype), moving.grid),
        like=fixed,
        transform=true,
        interpolation="nearest",
    )
    expected = tv.resample(
        tv.Image(np.float32(inside), moving.grid), like=fixed, transform=true, interpolation="nearest"
    ).data
    assert result.data.dtype.name == np.dtype(dtype).name and np.array_equal(result.data, np.where(expected, label, 0))


def test_bad_input_is_named(pair):
    fixed, moving, true = pair
    for call, says in (
        (lambda: tv.register(fixed, moving.data), "bare array"),
        (lambda: tv.register(fixed, moving, fixed_mask=fixed.data > 0), "bare array"),
        (lambda: tv.register(fixed, moving, model="elastic"), "rigid or affine"),
        (lambda: tv.register(fixed, moving, initial="start.tfm"), "or else a transform"),
        (lambda: tv.resample(moving, transform=[true, true]), "2 transforms for 1 volumes"),
        (lambda: tv.resample(moving, transform=true.matrix), "twinvox.Transform"),
        (lambda: tv.resample(np.full((2, 2, 2), 2**40), interpolation="nearest"), "32 bits"),
        (lambda: tv.resample(np.ones((2, 2, 2), "u1"), interpolation="nearest", fill=-1), "no value of the type"),
        (lambda: tv.Transform(true.matrix.T), "transposed"),
        (lambda: tv.Transform(np.diag([1, 0, 1, 1])), "singular"),
        (lambda: tv.Image(fixed.data.T, fixed.grid), "from_affine"),
    ):
        with pytest.raises(tv.InputError, match=says):
            call()


def test_a_nibabel_result_takes_only_its_geometry_from_like():
    nib = pytest.importorskip("nibabel")
    labels = np.arange(60).reshape(3, 4, 5) + 614454277
    atlas = nib.Nifti1Image(np.zeros((3, 4, 4), np.uint8), None)
    atlas.set_sform(nib.affines.from_matvec(np.eye(3), (0, 0, 1)), "mni")
    atlas.header.set_intent("label")
    result = tv.resample(nib.Nifti1Image(labels, np.eye(4), dtype="i8"), like=atlas, interpolation="nearest")
    assert np.array_equal(result.dataobj, labels[..., 1:]) and np.array_equal(result.affine, atlas.affine)
    assert (result.header["sform_code"], result.header["intent_code"]) == (4, 0)
    nib.save(tv.resample(nib.AnalyzeImage(np.ones((3, 4, 5), np.float32), np.eye(4)), like=atlas), "old.img")
    assert np.array_equal(nib.load("old.img").affine, atlas.affine)
    with pytest.warns(tv.ResultWarning, match="if they are labels"):
        tv.resample(labels.astype(float), interpolation="nearest")
    with pytest.warns(tv.ResultWarning, match="neither a qform nor an sform"):
        tv.resample(nib.Nifti1Image(np.ones((3, 4, 5)), None))


@pytest.fixture(scope="module")
def bend():
    grid = tv.Grid((30, 32, 34), 4, direction=turned(-10, (0, 0, 0)).matrix[:3, :3])
    z, y, x = np.indices(grid.shape)
    return tv.Transform.from_field(tv.Image(3 * np.stack([np.sin(y / 5), np.cos(z / 6), np.sin(x / 5)]), grid))


def test_a_deformation_is_the_programs(pair, bend, program, backend):
    sitk = pytest.importorskip("SimpleITK")
    moving = pair[1]
    fixed = tv.resample(moving, like=pair[0], transform=bend, interpolation="spline")
    write_image("fixed.mha", fixed.data, fixed.grid)
    write_image("moving.mha", moving.data, moving.grid)
    program(
        "register -f fixed.mha -m moving.mha --model deformable --smoothness 2 --search 0 -o out.mha --warp w.nii "
        f"--inverse-warp i.mha --jacobian j.mha --backend {backend}"
    )
    fit = tv.register(fixed, moving, model="deformable", smoothness=2, search=0)
    assert not fit.transform.is_linear and fit.report.figures["mean_deformation_mm"] > 0.5
    assert difference(fit.image.data, read_image("out.mha").data) < 1e-6
    assert difference(fit.transform.jacobian(fixed).data, read_image("j.mha").data) < 1e-6
    stored = tv.Transform.from_field(nib.load("w.nii")), tv.Transform.from_field(sitk.ReadImage("i.mha"))
    assert difference(fit.transform.field(fixed).data, stored[0].field(fixed).data) < 1e-5
    assert difference(fit.transform.inverse().field(moving).data, stored[1].field(moving).data) < 1e-5
    assert np.array_equal(tv.resample(moving, like=fixed, transform=fit.transform).data, fit.image.data)
    with pytest.raises(tv.InputError, match="smoothness.* needs"):
        tv.register(fixed, moving, smoothness=2)
    with pytest.raises(tv.InputError, match="holds a field"):
        tv.register(fixed, moving, initial=bend)


def test_deformable_transforms_chain_as_simpleitks_do(bend):
    pytest.importorskip("SimpleITK")
    points, turn = np.random.default_rng(0).uniform(-30, 30, (5, 4, 3)), turned(20, (1, 2, 3))
    chain = pickle.loads(pickle.dumps(turn @ bend @ turn.inverse()))
    assert np.allclose(chain(points), turn(bend(turn.inverse()(points))))
    assert np.allclose(chain.inverse()(chain(points)), points, atol=1e-3)
    assert np.allclose([chain.to_sitk().TransformPoint(point) for point in points[0]], chain(points[0]))
    assert np.allclose(tv.Transform.from_sitk(chain.to_sitk())(points), chain(points))
    with pytest.warns(tv.ResultWarning, match="does not reach point 2"):
        bend([[0, 0, 0], [500, 0, 0]])
    with pytest.raises(tv.InputError, match="no displacement field"):
        tv.Transform.from_field(nib.Nifti1Image(np.zeros((4, 4, 4, 3)), np.eye(4)))


def test_contours_become_a_mask(bend, backend):
    angles, grid = np.linspace(0, 2 * np.pi, 100), tv.Grid((40, 40, 40), 1.5)
    rings = [np.stack([15 * np.cos(angles), 15 * np.sin(angles), 0 * angles + z], 1) for z in range(-10, 11, 2)]
    x, y, z = np.moveaxis(bend(np.moveaxis(np.indices(grid.shape)[::-1], 0, -1) * 1.5 + grid.origin), -1, 0)
    expected = (np.hypot(x, y) < 15) & (np.abs(z) < 11)
    assert np.sum(tv.fill_contours(rings, like=grid, transform=bend).data != expected) < 0.02 * expected.sum()
