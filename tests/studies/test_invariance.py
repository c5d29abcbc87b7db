"""The result follows the input under changes that should not matter. Each seed draws one of every kind."""

import itertools

import numpy
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from series import read, rms, write

KINDS = ["size", "axes", "intensity"]


class Change:
    """Another size of the head, another order and direction of the stored axes, or another scale of the values."""

    def __init__(self, kind, seed):
        random = numpy.random.default_rng([seed, KINDS.index(kind)])
        self.scale = [0.04, 0.3, 3][seed % 3] * random.uniform(0.9, 1.1) if kind == "size" else 1
        self.gain = 10 ** ((-1) ** seed * random.uniform(4, 7)) if kind == "intensity" else 1
        self.order, self.signs = numpy.arange(3), numpy.ones(3, int)
        if kind == "axes":
            self.order = numpy.array(list(itertools.permutations(range(3)))[1 + seed % 5])
            self.signs = random.choice([-1, 1], 3)

    def forth(self, values):
        return numpy.flip(values.transpose(*self.order, *range(3, values.ndim)), numpy.flatnonzero(self.signs < 0))

    def back(self, values):
        values = numpy.flip(values, numpy.flatnonzero(self.signs < 0))
        return values.transpose(*numpy.argsort(self.order), *range(3, values.ndim))

    def affine(self, affine, shape):
        to_old = numpy.eye(4)
        to_old[:3, :3] = numpy.eye(3)[:, self.order] * self.signs
        to_old[self.order, 3] = (self.signs < 0) * (numpy.array(shape)[self.order] - 1)
        return numpy.diag([self.scale] * 3 + [1]) @ affine @ to_old

    def to_new_frame(self, series):
        """The phantom is left-handed. In a right-handed image FSL's frame reverses the first axis."""
        matrix = self.signs[:, None] * numpy.eye(3)[self.order]
        return (
            numpy.diag([-1 if numpy.linalg.det(self.affine(series.affine, series.mask.shape)) > 0 else 1, 1, 1])
            @ matrix
        )

    def of(self, series):
        frame = self.to_new_frame(series)
        return series.changed(
            values=self.gain * self.forth(series.values),
            mask=self.forth(series.mask),
            bvecs=frame @ series.bvecs,
            encodings=numpy.c_[series.encodings[:, :3] @ frame.T, series.encodings[:, 3]],
            affine=self.affine(series.affine, series.mask.shape),
        )


changes = pytest.mark.parametrize(("kind", "seed"), list(itertools.product(KINDS, [0, 1, 2])))


def difference(found, expected, mask):
    return rms((found - expected)[mask]) / rms(expected[mask])


@changes
def test_eddy(twinvox, head, kind, seed):
    series, change = head(seed=seed + 1, motion=2, eddy=2, directions=14), Change(kind, seed)
    twinvox("eddy", *series.for_eddy(), "--dont_mask_output", "--out=plain")
    assert not twinvox("eddy", *change.of(series).for_eddy(), "--dont_mask_output", "--out=o").warnings
    # The sums leave out the outermost slices, and take their noise from slabs, so the third axis is special.
    limit = 0.01 if kind == "axes" else 1e-3
    assert difference(change.back(read("o.nii")) / change.gain, read("plain.nii"), series.mask) < limit
    gradients = change.to_new_frame(series).T @ numpy.loadtxt("o.eddy_rotated_bvecs")
    numpy.testing.assert_allclose(gradients, numpy.loadtxt("plain.eddy_rotated_bvecs"), atol=limit)


def fit_and_apply(twinvox, pair, base):
    numpy.savetxt("acqp.txt", pair.encodings, "%g")
    image, tables = write("pair.nii", pair.values, pair.affine), "--datain=acqp.txt"
    said = twinvox("topup", f"--imain={image}", tables, "--config=b02b0.cnf", f"--out={base}", f"--fout={base}_hz")
    assert not said.warnings
    names = ",".join(write(f"{n}.nii", pair.values[..., n], pair.affine) for n in range(len(pair.bvals)))
    rows = ",".join(str(n + 1) for n in range(len(pair.bvals)))
    twinvox("applytopup", f"--imain={names}", f"--inindex={rows}", tables, f"--topup={base}", f"--out={base}_restored")
    return read(f"{base}_hz.nii"), read(f"{base}_restored.nii")


@changes
def test_topup_and_applytopup(twinvox, head, kind, seed):
    pair = head("--both-polarities", seed=seed + 1, field=40, directions=1, size="36,42,30", voxel=5)[[0, 2]]
    change = Change(kind, seed)
    plain_field, plain = fit_and_apply(twinvox, pair, "plain")
    field, restored = fit_and_apply(twinvox, change.of(pair), "o")
    # The knots start at the first voxel, and the schedule follows the size in steps of whole voxels.
    limit = 1e-3 if kind == "intensity" else 0.03
    assert rms((change.back(field) - plain_field)[pair.mask]) * 0.05 < limit
    assert difference(change.back(restored) / change.gain, plain, pair.mask) < limit / 2


@changes
def test_dwi(twinvox, head, kind, seed):
    series, change = head("--both-polarities", seed=seed + 1, field=40, directions=8), Change(kind, seed)
    for base, stored in ("plain", series), ("o", change.of(series)):
        names = [half.store(name) for half, name in zip(stored.halves(), ("ap", "pa"), strict=True)]
        assert not twinvox("dwi", *names, "-o", base).warnings
    found = change.back(read("o.nii")) / change.gain
    assert difference(found, read("plain.nii"), series.mask) < (1e-3 if kind == "intensity" else 0.02)
    assert difference(change.back(read("o_mask.nii")), read("plain_mask.nii"), series.mask) < 0.1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_order_of_the_volumes(twinvox, head, seed):
    """The head lies still, since the order in time is evidence of where it lay."""
    series = head("--both-polarities", seed=seed, field=40, motion=0, eddy=2, directions=14)
    random, count = numpy.random.default_rng(seed), len(series.bvals) // 2
    order = numpy.r_[count + random.permutation(count), random.permutation(count)]
    write("hz.nii", series.field, series.affine)
    for base, stored in ("plain", series), ("o", series[order]):
        assert not twinvox(
            "eddy", *stored.for_eddy(), "--field=hz", "--dont_mask_output", f"--out={base}_eddy"
        ).warnings
        names = [half.store(name) for half, name in zip(stored.halves(), ("ap", "pa"), strict=True)]
        assert not twinvox("dwi", *names, "-o", f"{base}_dwi").warnings
    assert difference(read("o_eddy.nii"), read("plain_eddy.nii")[..., order], series.mask) < 0.01
    # Another b=0 volume, with other noise, gives the field.
    assert series[order].error("o_dwi.nii") < 1.05 * series.error("plain_dwi.nii")

    unweighted = series[series.bvals == 0]
    plain_field, _ = fit_and_apply(twinvox, unweighted, "plain")
    field, _ = fit_and_apply(twinvox, unweighted[random.permutation(len(unweighted.bvals))], "o")
    assert rms((field - plain_field)[series.mask]) * 0.05 < 0.02


@changes
def test_register_and_resample(twinvox, head, kind, seed):
    series, change = head(seed=seed + 1, size="40,46,34", voxel=4.5, motion=0, eddy=0), Change(kind, seed)
    random = numpy.random.default_rng(seed)
    turn, middle = Rotation.from_rotvec(random.normal(0, 0.12, 3)).as_matrix(), (numpy.array(series.mask.shape) - 1) / 2
    offset = middle - turn @ middle + random.normal(0, 1.5, 3)
    fixed, moving = series.values[..., 0], ndimage.affine_transform(series.values[..., 1:].mean(3), turn, offset)
    places = numpy.moveaxis(numpy.indices(series.mask.shape), 0, -1).astype(float)
    affine = change.affine(series.affine, series.mask.shape)
    # The fixed image keeps its axes, so that the two differ in them.
    write("fixed.nii", fixed, numpy.diag([change.scale] * 3 + [1]) @ series.affine)
    write("moving.nii", change.gain * change.forth(moving), affine)
    write("places.nii", change.gain * change.forth(places), affine)
    assert not twinvox("register", "--fixed=fixed.nii", "--moving=moving.nii", "-o", "t.tfm").warnings
    twinvox("resample", "-i", "places.nii", "--like=fixed.nii", "-t", "t.tfm", "-o", "found.nii")
    core = ndimage.binary_erosion(series.mask, iterations=3)
    assert rms((read("found.nii") / change.gain - (places - offset) @ turn)[core]) < 0.1


@pytest.mark.parametrize(("directions", "snr"), [(6, 40), (12, 10), (30, 20)])
def test_a_series_that_needs_no_correction_is_no_worse_for_it(twinvox, head, directions, snr):
    series = head(motion=0, eddy=0, directions=directions, snr=snr, seed=directions)
    assert not twinvox("dwi", series.store("s"), "-o", "o").warnings
    assert series.error("o.nii") < 1.02 * series.error(series.values)
