"""The diffusion functions give what the program gives."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import twinvox as tv
from support import difference

nib = pytest.importorskip("nibabel")
pytestmark = pytest.mark.filterwarnings("ignore::twinvox.ResultWarning")


def series(path, phase_encoding, **more):
    stem = str(path).removesuffix(".nii.gz")
    gtab = SimpleNamespace(bvals=np.loadtxt(stem + ".bval"), bvecs=np.loadtxt(stem + ".bvec").T)
    return tv.dwi.Series(nib.load(path), gtab, **({"phase_encoding": phase_encoding, "readout": 0.05} | more))


def assert_same_image(image, path, limit=1e-6):
    expected = nib.load(path)
    assert type(image) is nib.Nifti1Image and np.array_equal(image.affine, expected.affine)
    assert difference(image.get_fdata(), expected.get_fdata()) < limit


def assert_same_correction(result, base, limit=1e-6):
    assert_same_image(result.image, f"{base}.nii.gz", limit)
    assert np.allclose(result.bvecs, np.loadtxt(f"{base}.eddy_rotated_bvecs").T, atol=100 * limit)
    parameters = np.loadtxt(f"{base}.eddy_parameters")
    assert np.allclose(
        result.movements, np.hstack([parameters[:, :3], np.degrees(parameters[:, 3:6])]), atol=100 * limit
    )
    assert np.array_equal(result.outliers, np.argwhere(np.loadtxt(f"{base}.eddy_outlier_map", skiprows=1)))


@pytest.mark.parametrize("mirrored", [False, True])
def test_correct(heads, program, backend, mirrored):
    """A mirrored image is stored in another order than FSL's frame has, and is encoded along that axis here."""
    times = (np.arange(24) % 12 * 0.1).tolist()
    directions = ["i", "i-"] if mirrored else ["j", "j-"]
    for name in ("ap", "pa"):
        image = nib.load(heads / name / "dwi.nii.gz")
        nib.save(image.as_reoriented([[1, 1], [0, 1], [2, 1]]) if mirrored else image, f"{name}.nii.gz")
        Path(f"{name}.json").write_text(json.dumps({"SliceTiming": times}))
        Path(f"{name}.bval").write_text((heads / name / "dwi.bval").read_text())
        np.savetxt(f"{name}.bvec", np.loadtxt(heads / name / "dwi.bvec")[[1, 0, 2] if mirrored else [0, 1, 2]])
    assert (np.linalg.det(nib.load("ap.nii.gz").affine) > 0) == mirrored
    said = program(
        f"dwi pa.nii.gz ap.nii.gz --pe {directions[1]},{directions[0]} --readout 0.05 -o out --backend {backend}",
        "--eddy-options=--niter=2 --s2v_niter=1 --ol_nvox=50", "--topup-options=--miter=2",
    )  # fmt: skip
    both = [
        series("pa.nii.gz", directions[1], slice_times=times),
        series("ap.nii.gz", directions[0], slice_times=times),
    ]
    result = tv.dwi.correct(
        both, eddy={"iterations": 2, "s2v_niter": 1, "ol_nvox": 50, "cnr_maps": True}, topup={"miter": 2}
    )
    assert_same_correction(result, "out")
    for image, name in ((result.mask, "_mask"), (result.field, "_field"), (result.cnr_maps, ".eddy_cnr_maps")):
        assert_same_image(image, f"out{name}.nii.gz")
    assert np.array_equal(result.bvals, np.loadtxt("out.bval")) and result.residuals is None
    assert len(result.outliers) > 0 and len(result.report.warnings) == len(said)


def test_topup_applytopup_and_eddy(heads, program, backend):
    ap, pa = series(heads / "ap/dwi.nii.gz", "j"), series(heads / "pa/dwi.nii.gz", "j-")
    unweighted = [one.image.get_fdata()[..., one.bvals <= 100] for one in (ap, pa)]
    nib.save(nib.Nifti1Image(np.concatenate(unweighted, 3, dtype=np.float32), ap.image.affine), "b0.nii.gz")
    np.savetxt(
        "acqp.txt", [[0, sign, 0, 0.05] for sign, some in zip((1, -1), unweighted, strict=True) for _ in some.T], "%g"
    )
    np.savetxt("index.txt", np.ones(len(ap.bvals)), "%d")
    program(
        "topup --imain=b0 --datain=acqp.txt --config=b02b0.cnf --miter=3 --regrid=0 "
        f"--out=f --fout=hz --iout=i --backend={backend}"
    )
    field = tv.dwi.topup([ap, pa], miter=3, regrid=False)
    assert_same_image(field.image, "hz.nii.gz")
    assert_same_image(field.corrected, "i.nii.gz")
    assert np.allclose(field.movements * [1, 1, 1, *[np.pi / 180] * 3], np.loadtxt("f_movpar.txt"))

    program(
        f"applytopup -a acqp.txt -x {len(unweighted[0].T) + 1} -t f -m jac -o applied --backend={backend} -i",
        heads / "pa/dwi",
    )
    assert_same_image(tv.dwi.applytopup(pa, field, method="jac"), "applied.nii.gz")

    files = [
        f"--{option}={heads}/ap/{name}"
        for option, name in {"imain": "dwi", "mask": "mask", "bvals": "dwi.bval", "bvecs": "dwi.bvec"}.items()
    ]
    mask = nib.load(heads / "ap/mask.nii.gz")
    for given, flag in ((field, "--topup=f"), (field.image, "--field=hz")):
        program(
            f"eddy --acqp=acqp.txt --index=index.txt {flag} --niter=2 --flm=linear --repol --residuals "
            f"--out=e --backend={backend}",
            *files,
        )
        result = tv.dwi.eddy(ap, mask=mask, field=given, iterations=2, flm="linear", repol=True, residuals=True)
        assert_same_correction(result, "e")
        assert_same_image(result.residuals, "e.eddy_residuals.nii.gz")


def test_each_kind_of_image_comes_out_as_it_went_in(heads, backend):
    sitk = pytest.importorskip("SimpleITK")
    ap, mask = series(heads / "ap/dwi.nii.gz", "j"), nib.load(heads / "ap/mask.nii.gz")
    expected = tv.dwi.eddy(ap, mask=mask, iterations=1).image.get_fdata()

    def corrected(image):
        return tv.dwi.eddy(
            tv.dwi.Series(image, (ap.bvals, ap.bvecs.T), phase_encoding="j", readout=0.05), mask=mask, iterations=1
        ).image

    data, affine = corrected(
        tv.Image.from_affine(np.ascontiguousarray(ap.image.get_fdata()), ap.image.affine)
    ).to_affine()
    assert np.array_equal(data, expected) and np.allclose(affine, ap.image.affine)
    given = sitk.ReadImage(heads / "ap/dwi.nii.gz")
    result = corrected(given)
    assert np.array_equal(sitk.GetArrayViewFromImage(result).T, expected)
    assert all(
        getattr(result, part)() == getattr(given, part)() for part in ("GetOrigin", "GetSpacing", "GetDirection")
    )


def test_bad_input_is_named(heads):
    ap, mask = series(heads / "ap/dwi.nii.gz", "j"), nib.load(heads / "ap/mask.nii.gz")
    usual = {"phase_encoding": "j", "readout": 0.05}
    spoiled = nib.Nifti1Image(np.where(ap.image.get_fdata() > 100, np.nan, 1), ap.image.affine)
    for call, says in (
        (lambda: tv.dwi.Series(ap.image.get_fdata(), **usual), "from_affine"),
        (lambda: tv.dwi.correct(series(heads / "ap/dwi.nii.gz", "AP")), "no image axis"),
        (lambda: tv.dwi.correct(series(heads / "ap/dwi.nii.gz", "j", readout=50)), "readout time in seconds is 50"),
        (
            lambda: tv.dwi.correct(tv.dwi.Series(ap.image, (ap.bvals[1:], ap.bvecs[1:]), **usual)),
            "one of each for each volume",
        ),
        (lambda: tv.dwi.correct(tv.dwi.Series(ap.image, **usual)), "no series has b-values"),
        (lambda: tv.dwi.correct(tv.dwi.Series(spoiled, (ap.bvals, ap.bvecs), **usual)), "series 0 holds NaN at voxel"),
        (lambda: tv.dwi.correct(ap, eddy={"mb": 2}), "settles mb="),
        (lambda: tv.dwi.correct(ap, eddy={"repol": False}), "keep_outliers"),
        (lambda: tv.dwi.correct(ap.image), "twinvox.dwi.Series"),
        (lambda: tv.dwi.eddy(ap), "needs mask="),
        (lambda: tv.dwi.eddy(ap, mask=mask.get_fdata()), "needs its grid"),
        (lambda: tv.dwi.eddy(ap, mask=mask.slicer[1:]), "not on the grid of .*dwi.nii.gz"),
        (lambda: tv.dwi.eddy(ap, mask=mask, mporder=2), "slice times"),
        (lambda: tv.dwi.topup([ap, ap]), "same phase encoding"),
    ):
        with pytest.raises(tv.InputError, match=says):
            call()


def test_the_steps(heads, program, backend):
    path, mask = heads / "ap/dwi.nii.gz", heads / "ap/mask.nii.gz"
    ap, brain = series(path, "j"), nib.load(mask)
    for command in ("denoise --noise-out noise", "biasfield --bias-out bias", "tensor"):
        program(f"{command} -i {path} --mask {mask} -o {command.split()[0]} --backend {backend}")
    program(f"degibbs -i {path} --partial-fourier j -o degibbs --backend {backend}")
    denoised, even = tv.dwi.denoise(ap, mask=brain), tv.dwi.biasfield(ap.image, (ap.bvals, ap.bvecs), mask=brain)
    found = {"denoise": denoised.image, "noise": denoised.noise, "biasfield": even.image, "bias": even.bias}
    found["degibbs"] = tv.dwi.degibbs(ap.image, partial_fourier="j")
    tensors = tv.dwi.tensor(ap, mask=brain)
    found |= {
        f"tensor_{name}": getattr(tensors, name.lower()) for name in ("tensor", "FA", "MD", "AD", "RD", "V1", "colour")
    }
    for name, image in found.items():
        assert_same_image(image, f"{name}.nii.gz")
    with pytest.raises(tv.InputError, match="give its gtab"):
        tv.dwi.tensor(ap.image)


def test_the_slices_lie_where_the_header_says(heads, program):
    given = nib.load(heads / "ap/dwi.nii.gz")
    turned = nib.Nifti1Image(np.transpose(given.dataobj, (2, 1, 0, 3)), given.affine[:, [2, 1, 0, 3]])
    turned.header.set_dim_info(slice=0)
    nib.save(turned, "turned.nii.gz")
    np.savetxt("turned.bval", np.loadtxt(heads / "ap/dwi.bval")[None])
    np.savetxt("turned.bvec", np.loadtxt(heads / "ap/dwi.bvec")[::-1])
    program("dwi turned --pe j --readout 0.05 --full --skip denoise -o out --eddy-options=--niter=1 --backend cpu")
    with tv.running(backend="cpu"):
        found, other = (
            tv.dwi.correct(series("turned.nii.gz", "j", **more), full=True, skip="denoise", eddy={"iterations": 1})
            for more in ({}, {"slice_axis": "k"})
        )
    assert_same_image(found.image, "out.nii.gz")
    assert difference(other.image.get_fdata(), found.image.get_fdata()) > 1e-3
    read = pytest.importorskip("SimpleITK").ReadImage("turned.nii.gz")
    assert tv.dwi.Series(read, phase_encoding="j", readout=0.05).slice_axis == "i"
    with pytest.raises(tv.InputError, match="no slices across its third axis"):
        tv.dwi.correct(series("turned.nii.gz", "j", slice_times=np.arange(turned.shape[2])))


def test_the_full_correction_with_a_field_map(heads, program, backend):
    ap, hz = series(heads / "ap/dwi.nii.gz", "j"), nib.load(heads / "ap/field.nii.gz")
    magnitude = nib.load(heads / "ap/truth.nii.gz").slicer[..., 0]
    phase = nib.Nifti1Image(np.angle(np.exp(2j * np.pi * 0.01 * hz.get_fdata())).astype("f4"), hz.affine)
    anatomy = magnitude.as_reoriented([[1, 1], [0, 1], [2, 1]])
    for name, image in {"phase": phase, "magnitude": magnitude, "t1": anatomy}.items():
        nib.save(image, f"{name}.nii")
    words = f"--magnitude magnitude --echo-times 0.005,0.015 --pe j --readout 0.05 --backend {backend}"
    program(f"fieldmap -i phase --series {heads}/ap/dwi {words} -o hz")
    steps = "--full --skip degibbs --anat t1 --voxel 6"
    program(f"dwi {heads}/ap/dwi --fieldmap phase {words} {steps} -o out --eddy-options=--niter=1")
    given = {"magnitude": nib.load("magnitude.nii"), "echo_times": (0.005, 0.015)}
    assert_same_image(tv.dwi.fieldmap(phase, series=ap, **given), "hz.nii.gz")
    result = tv.dwi.correct(
        ap,
        fieldmap=phase,
        **given,
        full=True,
        skip=["degibbs"],
        anat=nib.load("t1.nii"),
        voxel=6,
        eddy={"iterations": 1},
    )
    for name, image in {
        "": result.image,
        "_mask": result.mask,
        "_FA": result.tensors.fa,
        "_bias": result.bias,
        "_noise": result.noise,
    }.items():
        expected = nib.load(f"out{name}.nii.gz")
        assert (
            np.allclose(image.affine, expected.affine, atol=1e-4)
            and difference(image.get_fdata(), expected.get_fdata()) < 1e-6
        )
    assert np.allclose(result.bvecs, np.loadtxt("out.bvec").T)
