"""The steps around the correction, by themselves and in `dwi --full`."""

import json
import os
import re
from pathlib import Path

import nibabel
import numpy
import pytest
from series import read, rms, write


def turn(degrees, shift=(0, 0, 0)):
    cos, sin = numpy.cos(numpy.radians(degrees)), numpy.sin(numpy.radians(degrees))
    return numpy.array([[1, 0, 0, shift[0]], [0, cos, -sin, shift[1]], [0, sin, cos, shift[2]], [0, 0, 0, 1]])


def in_scanner(image, vectors):
    """From the axes of a .bvec file."""
    axes = nibabel.load(image).affine[:3, :3]
    axes = axes / numpy.linalg.norm(axes, axis=0) * [-numpy.sign(numpy.linalg.det(axes)), 1, 1]
    return axes @ vectors


def test_full_gives_a_truer_fa_than_the_correction_alone(twinvox, head):
    series = head(snr=12, directions=20, size="36,42,30", voxel=5)
    write("mask.nii", series.mask, series.affine)
    twinvox("tensor", "-i", series.changed(values=series.truth).store("truth"), "--mask=mask", "-o", "true")
    name = series.store("s")
    twinvox("dwi", name, "-o", "plain", "--eddy-options=--niter=2")
    twinvox("tensor", "-i", "plain", "--mask=plain_mask", "-o", "plain")
    assert not twinvox("dwi", name, "-o", "full", "--eddy-options=--niter=2", "--full", "--html=full.html").warnings
    inside = series.mask & (read("plain_mask.nii") > 0) & (read("full_mask.nii") > 0)
    plain, full = (rms((read(f"{base}_FA.nii") - read("true_FA.nii"))[inside]) for base in ("plain", "full"))
    assert full < 0.75 * plain

    twinvox("tensor", "-i", "full", "--mask=full_mask", "-o", "again")
    assert numpy.allclose(read("again_tensor.nii"), read("full_tensor.nii"), atol=1e-8)
    page, methods = Path("full.html").read_text(), Path("full_methods.txt").read_text()
    assert all(part in page for part in ("Denoising", "Gibbs ringing", "Bias field", "Colour FA", "Gavish"))
    assert "Susceptibility distortion was not corrected" in methods and "[6] Veraart" in methods
    assert {"outlier_percent", "mean_relative_movement_mm", "snr_b0", "cnr_b1000", "noise_median"} < json.loads(
        Path("full.json").read_text()
    ).keys()
    assert not {path.name for path in Path().glob("plain_*")} & {
        "plain_noise.nii",
        "plain_bias.nii",
        "plain_methods.txt",
    }


@pytest.mark.parametrize("lowest_b", [0, 80])
def test_the_maps_of_a_known_tensor(twinvox, head, lowest_b):
    series = head(directions=8)
    series = series.changed(
        bvals=numpy.maximum(series.bvals, lowest_b), bvecs=numpy.where(series.bvals > 0, series.bvecs, [[0], [1], [0]])
    )
    first = numpy.array([2, -1, 2]) / 3
    tensor = 0.3e-3 * numpy.eye(3) + 1.4e-3 * numpy.outer(first, first)
    signal = 900 * numpy.exp(-series.bvals * numpy.einsum("in,ij,jn->n", series.bvecs, tensor, series.bvecs))
    sagittal = numpy.array([[0, 0, 2, 0], [2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1.0]])
    twinvox(
        "tensor", "-i", series.changed(values=numpy.tile(signal, (3, 2, 2, 1)), affine=sagittal).store("s"), "-o", "t"
    )
    fa = 1.4 / numpy.sqrt(1.7**2 + 2 * 0.3**2)
    expected = {
        "tensor": tensor[numpy.triu_indices(3)],
        "FA": fa,
        "MD": 2.3e-3 / 3,
        "AD": 1.7e-3,
        "RD": 0.3e-3,
        "V1": first,
    }
    for name, value in (expected | {"colour": fa * numpy.abs(first)[[2, 0, 1]]}).items():
        assert numpy.allclose(read(f"t_{name}.nii"), value, rtol=1e-4, atol=0), name


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_result_lies_in_the_anatomical_frame_with_its_gradients(twinvox, head, mirrored):
    series = head(size="32,38,28", voxel=5.5, motion=0, directions=8)
    # The same head in another contrast, lying elsewhere in the scanner, and stored in another order.
    moved = turn(14, (6, -9, 4))
    contrast = series.truth[..., 1:].mean(3) + 0.1 * series.truth[..., 0]
    stored = nibabel.Nifti1Image(contrast, moved @ series.affine).as_reoriented(
        [[2, 1], [0, -1 if mirrored else 1], [1, 1]]
    )
    write("t1.nii", stored.get_fdata(), stored.affine)
    assert not twinvox(
        "dwi", series.store("s"), "--anat=t1", "-o", "o", "--eddy-options=--niter=2", "--html=o.html"
    ).warnings
    assert numpy.allclose(nibabel.load("o.nii").affine, stored.affine, atol=1e-4)
    back = nibabel.load("o.nii").as_reoriented(
        nibabel.orientations.ornt_transform(*map(nibabel.io_orientation, (stored.affine, series.affine)))
    )
    assert series.error(back.get_fdata()) < 0.07
    found, expected = (
        in_scanner("o.nii", numpy.loadtxt("o.bvec")),
        moved[:3, :3] @ in_scanner("s.nii", series.bvecs),
    )
    assert numpy.abs(found - expected).max() < 0.02
    assert Path("o.eddy_rotated_bvecs").read_text() == Path("o.bvec").read_text()
    assert json.loads(Path("o.json").read_text())["anatomy_turn_degrees"] == pytest.approx(14, abs=0.5)
    twinvox("resample", "-i", "s.nii", "--like=t1.nii", "-t", "o_to_anat.tfm", "-o", "again.nii")
    inside = read("o_mask.nii") > 0
    assert numpy.corrcoef(read("again.nii")[inside, 0], read("o.nii")[inside, 0])[0, 1] > 0.98


def test_voxel_alone_keeps_the_axes_and_the_middle(twinvox, head):
    series = head(directions=6)
    twinvox("dwi", series.store("s"), "-o", "plain", "--eddy-options=--niter=1")
    twinvox("dwi", "s", "--voxel", 7 / 3, "-o", "fine", "--eddy-options=--niter=1")
    assert numpy.allclose(read("fine.nii")[1::3, 1::3, 1::3], read("plain.nii"), atol=0.05)
    assert numpy.allclose(nibabel.load("fine.nii").slicer[1::3, 1::3, 1::3].affine, series.affine, atol=1e-4)


def store_field_map(series, kind, folder=".", **sidecar):
    """On a grid of its own, with the head 5 mm from where the headers say."""
    gap, rng = 0.012, numpy.random.default_rng(1)
    affine = series.affine @ numpy.array(
        [[-1, 0, 0, series.mask.shape[0] - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    )
    affine[0, 3] += 5
    magnitude, hz = series.truth[::-1, :, :, 1:].mean(3), series.field[::-1]

    def phase(seconds, offset=0):
        noise = rng.normal(0, 4, (2, *hz.shape))
        return (
            numpy.angle(magnitude * numpy.exp(2j * numpy.pi * (hz * seconds + offset)) + noise[0] + 1j * noise[1])
            / numpy.pi
        )

    times = {"EchoTime1": 0.005, "EchoTime2": 0.005 + gap}
    coil = numpy.linspace(0, 3, hz.shape[2])
    images = {
        "signed": {"phasediff": (numpy.floor(2048 * phase(gap)) * 2, times)},
        "unsigned": {"phasediff": (numpy.floor(2048 * phase(gap)) + 2048, times)},
        "radians": {"phasediff": (numpy.pi * phase(gap), times)},
        "two": {
            f"phase{k}": (numpy.floor(2048 * phase(t, coil)) + 2048, {"EchoTime": t})
            for k, t in enumerate(times.values(), 1)
        },
        "wrapped": {"fieldmap": (phase(gap) / (2 * gap), {"Units": "Hz"})},
        "rad/s": {"fieldmap": (2 * numpy.pi * hz, {"Units": "rad/s"})},
    }[kind]
    for name, (values, fields) in images.items():
        write(f"{folder}/sub-01_{name}.nii", values, affine)
        Path(f"{folder}/sub-01_{name}.json").write_text(json.dumps(fields | sidecar))
    write(f"{folder}/sub-01_magnitude{'' if 'fieldmap' in images else 1}.nii", magnitude, affine)
    return f"{folder}/sub-01_{next(iter(images))}.nii"


@pytest.fixture
def distorted(head):
    series = head(field=70, size="32,38,28", voxel=5.5, motion=0, directions=7)
    assert numpy.abs(series.field[series.mask]).max() > 1 / (2 * 0.012)  # So that the maps wrap.
    return series


@pytest.mark.parametrize("kind", ["signed", "unsigned", "radians", "two", "wrapped", "rad/s"])
def test_every_kind_of_field_map(twinvox, distorted, kind):
    name = store_field_map(distorted, kind)
    assert not twinvox("fieldmap", "-i", name, "-o", "own").warnings
    assert rms((read("own.nii")[::-1] - distorted.field)[distorted.mask]) < 0.6
    assert json.loads(Path("own.json").read_text())["Units"] == "Hz"

    Path("raw").mkdir()
    Path("raw/dataset_description.json").write_text("{}")
    distorted.store("raw/sub-01/dwi/sub-01_dwi", B0FieldSource="map")
    store_field_map(distorted, kind, "raw/sub-01/fmap", B0FieldIdentifier="map")
    assert not twinvox("dwi", "--bids", "raw", "out", "--eddy-options=--niter=1").warnings
    assert not json.loads(Path("out/batch/summary.json").read_text())["jobs"][0]["warnings"]
    assert distorted.field_error("out/sub-01/dwi/sub-01_desc-preproc_fieldmap.nii") < 0.1


@pytest.mark.parametrize("suffix", ["magnitude2", "magnitude"])
def test_a_phase_difference_takes_any_magnitude(twinvox, distorted, suffix):
    name = store_field_map(distorted, "signed")
    twinvox("fieldmap", "-i", name, "-o", "first")
    Path("sub-01_magnitude1.nii").rename(f"sub-01_{suffix}.nii")
    twinvox("fieldmap", "-i", name, "-o", "other")
    assert numpy.array_equal(read("other.nii"), read("first.nii"))


def test_a_map_is_aligned_and_its_sign_is_checked(twinvox, distorted):
    name, series = store_field_map(distorted, "signed"), distorted.store("s")
    said = twinvox("fieldmap", "-i", name, "--series", series, "-o", "hz")
    assert 4 < float(re.search(r"moved by (\S+) mm", said)[1]) < 6 and not said.warnings
    assert distorted.field_error("hz.nii") < 0.1
    assert (
        "opposite sign"
        in twinvox("fieldmap", "-i", name, "--series", series, "-o", "hz", "--phase-range=4096,-4096").warnings
    )


def test_a_map_is_not_misread(twinvox, distorted):
    name = store_field_map(distorted, "unsigned")
    assert "more than the one turn" in twinvox("fieldmap", "-i", name, "--phase-range=0,2048", "-o", "o", code=2)
    assert "no field of a head" in twinvox("fieldmap", "-i", name, "--units=Hz", "-o", "o", code=2)
    assert "half a turn" in twinvox("fieldmap", "-i", name, "--phase-range=2048,6144", "-o", "o").warnings
    store_field_map(distorted, "two")
    assert "second of two" in twinvox("fieldmap", "-i", "sub-01_phase2", "--echo-times=0.005,0.017", "-o", "o", code=2)


def test_bids_takes_the_further_steps_and_each_subjects_anatomy(twinvox, head):
    series = head(directions=8)
    Path("raw").mkdir()
    Path("raw/dataset_description.json").write_text("{}")
    for subject in "01", "02":
        series.store(f"raw/sub-{subject}/ses-2/dwi/sub-{subject}_ses-2_dwi")
    write("raw/sub-01/ses-1/anat/sub-01_ses-1_T1w.nii", series.truth[..., 1:].mean(3), series.affine)
    twinvox(
        "dwi",
        "--bids",
        "raw",
        "out",
        "--full",
        "--skip=degibbs",
        "--anat=T1w",
        "--voxel=9",
        "--eddy-options=--niter=1",
        code=2,
    )
    start = "out/sub-01/ses-2/dwi/sub-01_ses-2_space-T1w_desc-preproc_dwi"
    assert nibabel.load(f"{start}_FA.nii").header.get_zooms() == (9, 9, 9)
    assert "Gibbs" not in Path(f"{start}_methods.txt").read_text()
    done, failed = json.loads(Path("out/batch/summary.json").read_text())["jobs"]
    assert {"outlier_percent", "cnr_b1000", "mean_relative_movement_mm"} < done["figures"].keys()
    assert "has no anat/*_T1w" in failed["message"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("denoise -i bare -o o", "without its gradients"),
        ("denoise -i six -o o", "no shell has over six directions"),
        ("denoise -i s --noise s -o o", "a map of the noise has one"),
        ("denoise -i s --noise negative -o o", "negative values"),
        ("denoise -i s -o s.nii", "both an input and an output"),
        ("denoise -i s -o o.mif", "no name for a NIfTI image"),
        ("degibbs -i s --partial-fourier k -o o", "across the slices"),
        ("degibbs -i s --slice-axis 3 -o o", "give i, j or k"),
        ("biasfield -i bare -o o", "which are at b=0 is unknown"),
        ("biasfield -i negative -o o", "above zero"),
        ("biasfield -i s", "name an output"),
        ("tensor -i five -o o", "do not determine a tensor"),
        ("tensor -i s --max-b 500 -o o", "raise --max-b"),
        ("fieldmap -i one -o o --echo-times 0.005,0.007", "needs its magnitude"),
        ("fieldmap -i one -o o --magnitude one", "echo times"),
        ("fieldmap -i one -o o --magnitude one --echo-times 0.007,0.005", "the shorter first"),
        ("fieldmap -i one -o o --magnitude one --echo-times 0.005,0.007", "no usual scale"),
        ("dwi six --full -o o", "--skip denoise"),
        ("dwi s --skip denoise -o o", "--full"),
        ("dwi s --full --skip noise -o o", "denoise"),
        ("dwi s --anat s -o o", "single one"),
        ("dwi s --voxel 0.01 -o o", "raise --voxel"),
        ("dwi s --magnitude one -o o", "--fieldmap"),
    ],
)
def test_refusals_name_their_cause(twinvox, head, command, cause):
    series = head(directions=8, size="12,12,10", voxel=16)
    series.store("s"), series.store("bare", tables=False), series[:7].store("six"), series[:6].store("five")
    write("one.nii", series.values[..., 0], series.affine), write("negative.nii", -series.values[..., 0], series.affine)
    before = sorted(os.listdir())
    assert cause in twinvox(*command.split(), code=2)
    assert sorted(os.listdir()) == before


def test_a_sidecar_gives_the_slice_axis_and_tells_of_zero_filling(twinvox, head):
    series = head(directions=6)
    twinvox("degibbs", "-i", series.store("s"), "-o", "usual.nii.gz")
    turned = series.changed(values=series.values.transpose(2, 1, 0, 3))
    said = twinvox(
        "degibbs",
        "-i",
        turned.store("t", SliceEncodingDirection="i-", ReconMatrixPE=256, AcquisitionMatrixPE=128),
        "-o",
        "o",
    )
    assert "2 times its acquired matrix" in said.warnings
    image = nibabel.load("t.nii")
    image.header.set_dim_info(slice=0)
    image.to_filename("by_header.nii")
    twinvox("degibbs", "-i", "by_header", "-o", "same")
    assert numpy.array_equal(read("same.nii"), read("o.nii"))
    assert rms(read("o.nii").transpose(2, 1, 0, 3) - read("usual.nii.gz")) < 0.05 * rms(
        read("usual.nii.gz") - series.values
    )


@pytest.mark.parametrize(
    ("command", "call"),
    [("denoise -i s", 4), ("degibbs -i s", 0), ("tensor -i s", 0)]
    + [("dwi s --full --voxel=9 --eddy-options=--niter=1", call) for call in (5, 40)],
)
def test_a_gpu_that_fails_midway_costs_nothing(twinvox, head, build, succeed, command, call):
    head(directions=8).store("s")
    twinvox(*command.split(), "-o", "cpu")
    pretending = os.environ | {"TWINVOX_PLUGIN_PATH": str(build / "lib/twinvox-test/libpretend-gpu.so")}
    program, suffix = build / "bin/twinvox", "_tensor.nii" if command.startswith("tensor") else ".nii"
    fault = {"TWINVOX_TEST_FAULT": f"kernel_fault@0:{call}"}
    succeed(program, *command.split(), "-o", "gpu", "--unsupervised", "--report=report.json", env=pretending | fault)
    assert json.loads(Path("report.json").read_text())["fallbacks"]
    assert rms(read(f"gpu{suffix}") - read(f"cpu{suffix}")) < 1e-4 * rms(read(f"cpu{suffix}"))


@pytest.mark.parametrize(
    ("rows", "signs", "mend"),
    [([0, 1, 2], [1, 1, 1], ""), ([0, 1, 2], [1, -1, 1], "x, -y, z"), ([1, 2, 0], [1, 1, 1], "z, x, y")],
)
@pytest.mark.parametrize("name", ["prisma-mb3-appa", "prisma-sagittal", "canon-appa"])
def test_wrong_axes_of_a_measured_table_are_named(twinvox, measured, name, rows, signs, mend):
    numpy.savetxt("wrong.bvec", numpy.loadtxt(measured / name / "dwi.bvec")[rows] * numpy.c_[signs])
    warnings = twinvox("tensor", "-i", measured / name / "dwi.nii.gz", "--bvecs=wrong.bvec", "-o", "t").warnings
    assert f"become {mend}." in warnings if mend else not warnings


def test_the_measured_field_map_corrects_as_the_reversed_pair_does(twinvox, measured):
    pair = measured / "prisma-mb3-appa"
    nibabel.load(pair / "dwi.nii.gz").slicer[..., :10].to_filename("s.nii")
    numpy.savetxt("s.bval", numpy.loadtxt(pair / "dwi.bval", ndmin=2)[:, :10])
    numpy.savetxt("s.bvec", numpy.loadtxt(pair / "dwi.bvec")[:, :10] * numpy.c_[[-1, 1, 1]])
    said = twinvox(
        "dwi",
        "s",
        "--pe=j-",
        "--readout=0.04757",
        "--fieldmap",
        measured / "prisma-phasediff/phasediff",
        "-o",
        "o",
        "--eddy-options=--niter=1",
    )
    assert "become -x, y, z." in said.warnings and len(said.warnings.splitlines()) == 1
    brain = read(pair / "mask.nii.gz")[:, :, 2:-2] > 0
    expected = read(pair / "fsl/topup_iout.nii.gz").mean(3)[:, :, 2:-2][brain]
    assert numpy.corrcoef(read("o.nii")[:, :, 2:-2, 0][brain], expected)[0, 1] > 0.96


@pytest.mark.parametrize(("first", "must_fit"), [(8, True), (18, False)])
def test_a_measured_slab_finds_its_place_in_the_anatomy_or_warns(twinvox, measured, first, must_fit):
    pair = measured / "prisma-mb3-appa"
    nibabel.load(pair / "dwi.nii.gz").slicer[:, :, first:26, :7].to_filename("s.nii")
    for table in "bval", "bvec":
        numpy.savetxt(f"s.{table}", numpy.loadtxt(pair / f"dwi.{table}", ndmin=2)[:, :7])
    anatomy = measured / "prisma-phasediff/t1"
    said = twinvox("dwi", "s", "--pe=j-", "--anat", anatomy, "-o", "o", "--eddy-options=--niter=1")
    figures = json.loads(Path("o.json").read_text())
    fits = figures["anatomy_shift_mm"] < 5 and figures["anatomy_turn_degrees"] < 3  # Both are from one visit.
    assert fits or not must_fit
    assert ("thin or coarse" in said.warnings) != fits


def test_repeated_gradients_do_not_amplify_each_others_replaced_slices(twinvox, head):
    coarse = {"size": "20,24,20", "voxel": 8, "multiband": 5}
    reverse = head(**coarse, directions=1, field=-100)
    once = head(**coarse, shells="1000,2000", directions=14, motion=0.3, field=100)
    series = once[numpy.tile(numpy.arange(len(once.bvals)), 5)]
    values = abs(series.values + numpy.random.default_rng(0).normal(0, 25, series.values.shape))
    names = (
        series.changed(values=values).store("ap", SliceTiming=[z % 4 * 0.1 for z in range(20)]),
        reverse.store("pa", PhaseEncodingDirection="j-"),
    )
    said = twinvox("dwi", *names, "--full", "--skip=biasfield,degibbs", "-o", "o")
    assert ", replaced" in said
    assert abs(read("o.nii")).max() < 1.5 * values.max()
    assert read("o_mask.nii")[series.mask].mean() > 0.9
