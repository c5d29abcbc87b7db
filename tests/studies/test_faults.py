"""What real series bring, and eddy, topup and dwi once got wrong in silence."""

from pathlib import Path

import nibabel
import numpy
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from series import read, rms, write


@pytest.fixture
def pair(head):
    """Two runs of opposite polarity, with b=0 at volumes 0 and 13 of each."""
    return head("--both-polarities", field=50, directions=14, motion=0.3)


def stored(series, **second_sidecar):
    ap, pa = series.halves()
    return ap.store("ap", **second_sidecar.pop("first", {})), pa.store("pa", **second_sidecar)


def test_a_shortened_option_replaces_only_its_own_output(twinvox, pair):
    names = stored(pair)
    write("map.nii", pair.field, pair.affine)
    before = Path("map.nii").read_bytes()
    twinvox("dwi", *names, "--field", "own", "-o", "o")
    twinvox("dwi", *names, "--field", "own", "-o", "o")
    for words in ["--field", "map.nii"], ["--fie=map"], ["--field=map.nii.gz"]:
        for series in names, names[:1]:
            assert "give --field-in" in twinvox("dwi", *series, *words, "-o", "o", code=2)
    assert Path("map.nii").read_bytes() == before
    twinvox("dwi", *names, "--field-o", "map.nii", "-o", "o")
    assert Path("map.nii").read_bytes() != before

    Path("mine.txt").write_text('(Transform "EulerTransform")\n')
    register = "register", "--fixed=own.nii", "--moving=map.nii", "-o", "aligned.nii"
    for option in "--param", "--trans", "--rep", "--fl":
        assert "names an output" in twinvox(*register, option, "mine.txt", code=2)
    for _ in range(2):
        twinvox(*register, "--param=p.tsv", "--trans=t.tfm", "--rep=r.json", "--prev=p.png", "--fl=f.mat")


@pytest.mark.parametrize(("units", "factor"), [(None, 1), ("rad/s", 2 * numpy.pi)])
def test_a_measured_field_on_any_grid(twinvox, pair, units, factor):
    ap = pair.halves()[0]
    twinvox("dwi", ap.store("ap"), "--field-in", write("hz.nii", ap.field, ap.affine), "-o", "same")
    assert ap.error("same.nii") < ap.error(ap.values) / 2

    # Finer, turned, right-handed, and zero outside the head.
    to_series = numpy.eye(4)
    to_series[:3, :3] = Rotation.from_euler("xz", [10, 100], degrees=True).as_matrix() @ numpy.diag([-0.8, 0.7, 0.9])
    to_series[:3, 3] = (numpy.array(ap.mask.shape) - 1) / 2 - to_series[:3, :3] @ [22, 22, 15]
    inside = ndimage.affine_transform(ndimage.binary_dilation(ap.mask) * 1.0, to_series, None, (45, 45, 31), order=1)
    values = ndimage.affine_transform(ap.field, to_series, None, inside.shape, mode="nearest") * (inside > 0.5)
    write("map.nii", factor * values, ap.affine @ to_series)
    if units:
        Path("map.json").write_text(f'{{"Units": "{units}"}}')
    assert not twinvox("dwi", "ap.nii", "--field-in=map", "-o", "o").warnings
    assert ap.error("o.nii") < 1.05 * ap.error("same.nii")
    assert ap.field_error("o_field.nii") < 0.01


def test_a_map_with_noise_around_the_head(twinvox, pair):
    ap = pair.halves()[0]
    twinvox("dwi", ap.store("ap"), "--field-in", write("hz.nii", ap.field, ap.affine), "-o", "clean")
    noise = numpy.random.default_rng(1).uniform(-200, 200, ap.field.shape)
    noisy = numpy.where(ndimage.binary_dilation(ap.mask, iterations=2), ap.field, noise)
    assert not twinvox("dwi", "ap.nii", "--field-in", write("noisy.nii", noisy, ap.affine), "-o", "o").warnings
    assert ap.error("o.nii") < 1.15 * ap.error("clean.nii") < ap.error(ap.values) / 2


def test_a_field_that_cannot_be_used_is_refused(twinvox, pair):
    ap, pa = stored(pair)
    elsewhere = pair.affine.copy()
    elsewhere[2, 3] += 110
    assert "covers only" in twinvox("dwi", ap, "--field-in", write("far.nii", pair.field, elsewhere), "-o", "o", code=2)
    write("map.nii", -pair.field, pair.affine)
    assert "field's sign" in twinvox("dwi", ap, pa, "--field-in=map", "-o", "o").warnings
    lone = pair.halves()[1][0].store("lone")
    assert "field's sign" in twinvox("dwi", ap, lone, "--field-in=map", "-o", "o").warnings
    assert "would fold" in twinvox(
        "dwi", ap, "--field-in", write("b0.nii", pair.values[..., 0], pair.affine), "-o", "o", code=2
    )
    for sidecar, cause in ('{"PhaseEncodingAxis": "j"}', "its sign"), ('{"PhaseEncodingDirection": "j"}', "--readout"):
        Path("ap.json").write_text(sidecar)
        assert cause in twinvox("dwi", ap, "--field-in=map", "-o", "o", code=2)
    Path("map.json").write_text('{"Units": "rad"}')
    assert "is no field" in twinvox("dwi", pa, "--field-in=map", "-o", "o", code=2)


@pytest.mark.parametrize(("directions", "seed"), [(6, 1), (7, 4), (8, 1), (10, 2)])
def test_eddy_settles_with_few_directions(twinvox, head, directions, seed):
    series = head(directions=directions, seed=seed)
    for count in 5, 12, 13:
        said = twinvox("eddy", *series.for_eddy(), f"--niter={count}", "--dont_mask_output", f"--out=o{count}")
        assert not said.warnings
    assert rms(read("o12.nii") - read("o13.nii")) < 1e-3 * rms(series.values)
    assert series.error("o5.nii") < 1.01 * series.error("o13.nii")


def test_ff_does_not_smooth_what_is_written(twinvox, head):
    series = head(directions=30, snr=20, motion=0, eddy=0)
    series.values[:, :, 11, 1:12:3] *= 0.4
    for factor in 1, 10:
        options = "--repol", "--cnr_maps", "--residuals", f"--ff={factor}", f"--out=o{factor}"
        twinvox("eddy", *series.for_eddy(), *options)
    for suffix in "cnr_maps", "residuals":
        expected, found = (read(f"o{factor}.eddy_{suffix}.nii")[series.mask][:, 1:] for factor in (1, 10))
        assert rms(found - expected) < 0.1 * rms(expected)
    mean = series.truth[..., series.bvals > 0].mean(3, keepdims=True)
    true, replaced = (
        (v - mean)[:, :, 11, 1:12:3].ravel() for v in (series.truth, read("o10.eddy_outlier_free_data.nii"))
    )
    assert true @ replaced / (true @ true) > 0.72


@pytest.mark.parametrize("shift", [0, 0.8])
def test_a_shell_is_moved_only_if_it_is_out_of_place(twinvox, head, shift):
    """The head jumps after the only b=0 volume, so that the order in time cannot tell."""
    series = head(motion=0, eddy=0, size="40,46,34", voxel=4.5)
    series.values[..., 1:] = ndimage.shift(series.values[..., 1:], [shift, 0, -shift, 0])
    twinvox("eddy", *series.for_eddy(), "--out=o")
    found = numpy.loadtxt("o.eddy_parameters")[1:, :3].mean(0)
    numpy.testing.assert_allclose(found, [4.5 * shift, 0, -4.5 * shift], atol=0.35)


@pytest.mark.parametrize("shells", ["500", "400,800", "500,700,1000,2000"])
def test_a_shell_with_little_contrast_stays_in_place(twinvox, head, shells):
    """Near b=500 fluid and tissue are equally bright."""
    series = head(motion=0, eddy=0, shells=shells)
    assert not twinvox("dwi", series.store("s"), "-o", "o").warnings
    assert series.error("o.nii") < 1.01 * series.error(series.values)


@pytest.mark.parametrize("volumes", [0, slice(None)])
def test_wild_values_in_a_lone_b0_volume_or_in_all(twinvox, head, volumes):
    series = head()
    twinvox("dwi", series.store("s"), "-o", "plain")
    series.values[12:15, 14:17, 11, volumes] = 1e7
    assert "wild values" in twinvox("dwi", series.store("s"), "-o", "o").warnings
    assert series.error("o.nii") < 1.1 * series.error("plain.nii")


def test_a_bright_slice_does_not_replace_a_sound_one(twinvox, head):
    series = head(directions=14)
    series.values[:, :, 10, 0] *= 4
    assert "a slice of b=0 volume 0 is far brighter" in twinvox("eddy", *series.for_eddy(), "--repol", "--out=o")
    assert series[13].error(read("o.nii")[..., 13:14]) < 0.05


def test_a_run_without_b0_is_scaled_by_its_shell(twinvox, head):
    series = head(motion=0)
    second = series[1:].changed(values=1.25 * series.values[..., 1:])
    assert not twinvox("dwi", series.store("a"), second.store("b"), "-o", "o").warnings
    means = read("o.nii")[series.mask].mean(0)
    assert means[13:].mean() == pytest.approx(means[1:13].mean(), rel=0.005)


@pytest.mark.parametrize(("volume", "value"), [(5, 1e6), (0, 1e9), (16, -1e5)])
def test_a_wild_value_spoils_nothing(twinvox, pair, volume, value):
    assert not twinvox("dwi", *stored(pair), "-o", "plain").warnings
    pair.values[12:14, 15, 11, volume] = value
    assert f"2 wild values of up to {abs(value):g}, in volume {volume % 16};" in twinvox(
        "dwi", *stored(pair), "-o", "o"
    )
    assert pair.error("o.nii") < 1.02 * pair.error("plain.nii")
    assert f"in volume {volume};" in twinvox("eddy", *pair.for_eddy(), "--out=e").warnings


@pytest.mark.parametrize("volume", [0, 13, 16])
def test_a_spoiled_b0_volume_is_passed_over_and_mended(twinvox, pair, volume):
    small_slices = "--eddy-options=--ol_nvox=50"
    twinvox("dwi", *stored(pair), small_slices, "-o", "plain")
    pair.values[:, :, 4:19:2, volume] *= 0.4
    assert f"b=0 volume {volume} lost signal" in twinvox("eddy", *pair.for_eddy(), "--out=e").warnings
    pair.values[..., 16:] *= 1.3
    assert not twinvox("dwi", *stored(pair), small_slices, "-o", "o").warnings
    assert pair.error("o.nii") < 1.1 * pair.error("plain.nii")
    assert pair.field_error("o_field.nii") < 1.3 * pair.field_error("plain_field.nii")


def test_a_spoiled_b0_volume_without_a_stand_in_is_named(twinvox, pair):
    pair.values[:, :, 4:19:3, 16] *= 0.4
    ap, pa = pair.halves()
    assert "some slices of pa.nii lost signal" in twinvox("dwi", ap.store("ap"), pa[0].store("pa"), "-o", "o").warnings
    assert "add a sound b=0 volume" in twinvox("dwi", pa[:13].store("pa"), "-o", "o").warnings
    pair[[0, 16]].for_eddy()
    said = twinvox("topup", "--imain=s", "--datain=s.acqp", "--config=b02b0.cnf").warnings
    assert "volume 1 of s.nii lost signal" in said
    assert "Check their rows" not in said


def test_lengths_of_the_vectors(twinvox, head):
    series = head(shells="700,2000", directions=8)
    lengths = numpy.sqrt(series.bvals / 2000)
    twinvox("dwi", series.store("s"), "-o", "plain")
    for bvals in 2000 * (series.bvals > 0), numpy.full_like(lengths, 2000):
        scaled = series.changed(bvals=bvals, bvecs=series.bvecs * lengths)
        assert "squared length" in twinvox("dwi", scaled.store("s"), "-o", "o").warnings
        assert numpy.array_equal(numpy.loadtxt("o.bval"), series.bvals)
        numpy.testing.assert_allclose(numpy.loadtxt("o.bvec"), numpy.loadtxt("plain.bvec"), atol=1e-4)
        twinvox("eddy", *scaled.for_eddy(), "--out=e")
        numpy.testing.assert_allclose(
            numpy.linalg.norm(numpy.loadtxt("e.eddy_rotated_bvecs"), axis=0), lengths, atol=1e-6
        )
    for bvecs in series.bvecs.round(2), series.bvecs * lengths, 2 * series.bvecs:
        assert not twinvox("dwi", series.changed(bvecs=bvecs).store("s"), "-o", "o").warnings
        assert numpy.array_equal(numpy.loadtxt("o.bval"), series.bvals)


def test_tables_that_do_not_fit_the_images(twinvox, head):
    series = head(shells="1000,2500", directions=16)
    assert not twinvox("eddy", *series.for_eddy(), "--out=o").warnings
    shifted = series.changed(bvals=numpy.roll(series.bvals, 1), bvecs=numpy.roll(series.bvecs, 1, 1))
    swapped = series.changed(bvals=numpy.where(series.bvals > 0, 3500 - series.bvals, 0))
    for wrong in shifted, swapped:
        assert "b-values do not fit the images" in twinvox("eddy", *wrong.for_eddy(), "--out=o").warnings
    as_one = series.changed(bvals=1000 * (series.bvals > 0))
    assert "as if they had other b-values" in twinvox("eddy", *as_one.for_eddy(), "--out=o").warnings
    weighted = numpy.flatnonzero(series.bvals)
    series.bvecs[:, weighted] = series.bvecs[:, numpy.random.default_rng(1).permutation(weighted)]
    assert "does not follow its gradient directions" in twinvox("eddy", *series.for_eddy(), "--out=o").warnings


@pytest.mark.parametrize(("rows", "mend"), [([0, 1, 2], "-x, y, z"), ([1, 0, 2], "y, -x, z")])
def test_runs_whose_tables_contradict_each_other(twinvox, pair, rows, mend):
    pair.bvecs[:, 16:] = pair.bvecs[rows, 16:] * [[-1], [1], [1]]
    assert f"the bvecs of pa.nii become {mend}." in twinvox("dwi", *stored(pair), "-o", "o").warnings
    assert f"starts at volume 16 become {mend}." in twinvox("eddy", *pair.for_eddy(), "--out=e").warnings


def test_another_shim_or_frequency_is_named(twinvox, pair):
    first = {"ShimSetting": [1200, -7400, 6400], "ImagingFrequency": 123.25}
    said = {
        name: twinvox("dwi", *stored(pair, first=first, **first | change), "-o", "o").warnings
        for name, change in {
            "drift": {"ImagingFrequency": 123.250003},
            "rounding": {"ImagingFrequency": 123.251},
            "frequency": {"ImagingFrequency": "123.25004"},
            "shim": {"ShimSetting": [1200, -7350, 6400]},
        }.items()
    }
    assert not said["drift"] + said["rounding"]
    assert "ImagingFrequency 40 Hz from" in said["frequency"]
    assert "another ShimSetting" in said["shim"]


def test_low_b_values_are_no_step_in_gain(twinvox, head):
    series = head(motion=0, eddy=0)[[0, 0, 0, *range(1, 13), 0]]
    series.bvals[1:3] = 30, 100
    series.values[..., 1:3] *= [0.92, 0.82]
    said = twinvox("eddy", *series.for_eddy(), "--repol", "--out=o")
    assert not said.warnings
    assert "Outlier slices: 0" in said
    series.values[..., -1] *= 1.15
    assert "volume 15 is over 8% brighter" in twinvox("eddy", *series.for_eddy(), "--out=o").warnings


def test_a_users_own_lengths_are_kept_and_checked(twinvox, pair):
    pair[[0, 16]].changed(affine=numpy.diag([0.03, 0.03, 0.03, 1]) @ pair.affine).for_eddy()
    topup = "topup", "--imain=s", "--datain=s.acqp"
    assert "too coarse for a field of view" in twinvox(*topup, "--warpres=10", "--fwhm=0.2").warnings
    Path("b02b0_rat.cnf").write_text("--warpres=0.6,0.3\n--fwhm=0.3,0\n--lambda=1e-7\n")
    assert "scaled by" not in twinvox(*topup, "--config=b02b0_rat.cnf")


def test_a_pair_of_another_contrast_and_position_gives_the_field(twinvox, head):
    """The head moved after the pair, and the field with it."""
    series = head("--both-polarities", field=70, directions=8, motion=0, size="32,38,28", voxel=5.5)
    ap, pa = series.halves()
    names = []
    for run, name in (ap, "first"), (pa, "second"):
        values = numpy.roll(run.values[..., :1] + 2 * run.values[..., 1:].mean(3, keepdims=True), (1, -1), (0, 2))
        names.append(run[0].changed(values=values).store(name, EchoTime=0.05))
    assert not twinvox("dwi", ap.store("ap", EchoTime=0.09), *names, "-o", "o").warnings
    assert series.field_error("o_field.nii") < 0.04
    assert "agree worse" in twinvox("dwi", "ap.nii", *names, "--pe=j-,j,j-", "-o", "o").warnings


def test_a_reversed_series_on_another_grid_serves_the_field(twinvox, pair):
    ap, pa = pair.halves()
    twinvox("dwi", ap.store("ap"), pa.store("pa"), "--field-only=1", "-o", "plain")
    # Stored with x and y swapped, and without its lowest slice.
    swap = numpy.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]])
    other = pa.changed(values=pa.values.swapaxes(0, 1)[:, :, 1:], affine=pa.affine @ swap)
    other.store("pa", PhaseEncodingDirection="i-")
    assert "add --field-only 1" in twinvox("dwi", "ap.nii", "pa.nii", "-o", "o", code=2)
    assert not twinvox("dwi", "ap.nii", "pa.nii", "--field-only=1", "-o", "o").warnings
    assert ap.error("o.nii") < 1.02 * ap.error("plain.nii")
    turn = nibabel.affines.from_matvec(Rotation.from_euler("z", 15, degrees=True).as_matrix())
    pa[0].changed(affine=turn @ pa.affine).store("pa")
    assert "15 degrees" in twinvox("dwi", "ap.nii", "pa.nii", "-o", "o", code=2)


def test_resample_says_that_it_does_not_turn_gradients(twinvox, head):
    series = head(directions=6)
    for degrees in 0, 5:
        turn = nibabel.affines.from_matvec(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), [3, 0, 0])
        like = write("like.nii", series.mask, turn @ series.affine)
        said = twinvox("resample", "-i", series.store("s"), "--like", like, "-o", "o.nii")
        assert ("s.bvec does not fit" in said.warnings) == (degrees > 0)


@pytest.mark.parametrize("place", [numpy.s_[:, 20:26], numpy.s_[:, :, 14:20]])
def test_register_places_a_thin_slab_of_another_contrast(twinvox, head, place):
    series = head(size="40,46,34", voxel=4.5, motion=0, eddy=0, directions=6)
    whole = nibabel.load(write("whole.nii", series.values[..., 0], series.affine))
    write("slab.nii", ndimage.shift(series.values[..., 1:].mean(3), [1, 0.5, -0.5])[place], whole.slicer[place].affine)
    twinvox("register", "--fixed=slab.nii", "--moving=whole.nii", "-o", "t.tfm", "--parameters=p.tsv")
    found = numpy.loadtxt("p.tsv", skiprows=1, usecols=range(1, 7))
    # Across the slab it may be off by half a voxel.
    assert numpy.linalg.norm(found[:3] - [-4.5, 2.25, 2.25]) < 3
    assert numpy.linalg.norm(found[3:]) < 3


def test_measured_runs_keep_their_shells_in_place(twinvox, measured):
    """The b=0 volume between the runs shows that this head lay still."""
    names = [measured / f"uih-appa/{name}.nii.gz" for name in ("dwi", "rpe")]
    assert not twinvox("dwi", *names, "--pe=j,j-", "--eddy-options=--mporder=0", "-o", "o").warnings
    along = numpy.loadtxt("o.eddy_parameters")[:, 1]
    assert abs(along[numpy.loadtxt("o.bval") > 100].mean()) < 0.25


def test_a_measured_table_that_the_converter_got_wrong(twinvox, measured):
    names = [measured / f"canon-appa/{name}.nii.gz" for name in ("dwi", "rpe")]
    assert "become x, y, -z." in twinvox("dwi", *names, "--pe=j,j-", "--eddy-options=--niter=1", "-o", "o").warnings


def test_a_measured_map_with_noise_around_the_head(twinvox, measured):
    phases, folder = measured / "prisma-phasediff/phasediff.nii.gz", measured / "prisma-mb3-appa"
    dwi = "dwi", folder / "dwi.nii.gz", "--eddy-options=--niter=1 --mporder=0", "-o", "o"
    assert "is no field" in twinvox(*dwi, "--field-in", phases, code=2)
    hz = write("hz.nii", read(phases) / 8192 / 0.00246, nibabel.load(phases).affine)
    assert not twinvox(*dwi, "--field-in", hz).warnings
    mask, expected = read("o_mask.nii") > 0, read(folder / "fsl/topup_iout.nii.gz").mean(3)
    assert numpy.corrcoef(read("o.nii")[..., 0][mask], expected[mask])[0, 1] > 0.95


def test_the_mask_of_a_measured_head(twinvox, measured):
    folder = measured / "prisma-mb3-appa"
    twinvox("dwi", folder / "dwi.nii.gz", folder / "rpe.nii.gz", "--eddy-options=--niter=1 --mporder=0", "-o", "o")
    mask, series = read("o_mask.nii") > 0, read("o.nii")
    assert series[mask].any(1).all()
    assert mask[[33, 36], [35, 38], [3, 8]].all()  # The brain stem, which lies far from the coils.
    # The skull is dark, so a mask that reaches the scalp has many dark voxels.
    level = ndimage.gaussian_filter(series[..., 0] * mask, 3) / (ndimage.gaussian_filter(1.0 * mask, 3) + 1e-9)
    assert numpy.mean(series[..., 0][mask] < 0.35 * level[mask]) < 0.02


@pytest.mark.parametrize("place", [numpy.s_[:, 98:106], numpy.s_[:, :, 70:76]])
def test_register_keeps_the_good_start_of_a_thin_slab(twinvox, measured, place):
    image = nibabel.load(measured / "philips-mb2-rpe/dwi.nii.gz")
    values, slab = read(image.get_filename()), image.slicer[place]
    write("whole.nii", values[..., 0], image.affine)
    write("slab.nii", ndimage.shift(values[..., 1:].mean(3), [1, 0.5, -0.5])[place], slab.affine)
    twinvox("register", "--fixed=slab.nii", "--moving=whole.nii", "-o", "t.tfm", "--parameters=p.tsv")
    found = numpy.loadtxt("p.tsv", skiprows=1, usecols=range(1, 7))
    assert abs(numpy.linalg.norm(found[:3]) - 2 * 1.5**0.5) < 1
    assert numpy.linalg.norm(found[3:]) < 2
