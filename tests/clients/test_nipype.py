"""nipype's interfaces to FSL, unmodified, finding the launchers."""

import nibabel
import numpy
from nipype.interfaces import fsl

# Noise and the resampling of 5 mm voxels leave this much.
LIMIT = 0.05


def save_as_ras(source, target, volumes=slice(None)):
    """MRtrix3 always sends left-handed images, so these tests send right-handed ones."""
    image = nibabel.as_closest_canonical(nibabel.load(source))
    nibabel.Nifti1Image(image.get_fdata(dtype=numpy.float32)[..., volumes], image.affine).to_filename(target)
    return target


def run_eddy(**inputs):
    eddy = fsl.Eddy(
        in_file=save_as_ras("dwi.nii", "series.nii"),
        in_mask=save_as_ras("mask.nii", "brain.nii"),
        in_acqp="acqp.txt",
        in_index="index.txt",
        in_bvec="dwi.bvec",
        in_bval="dwi.bval",
        **inputs,
    )
    return eddy.cmd, eddy.run().outputs


def test_eddy_with_qsipreps_options(make_head):
    head = make_head(with_field=False)
    command, outputs = run_eddy(slm="linear", repol=True, is_shelled=True, cnr_maps=True, residuals=True)
    assert command == "eddy_openmp"
    every = slice(None)
    assert head.error(outputs.out_corrected, every) < LIMIT < head.error("dwi.nii", every) / 2
    assert head.gradient_error(outputs.out_rotated_bvecs, every) < head.gradient_error("dwi.bvec", every) / 2
    assert head.image(outputs.out_cnr_maps).shape[3] == 2
    assert head.image(outputs.out_residuals).shape[3] == head.half
    assert numpy.loadtxt(outputs.out_movement_rms).shape == (head.half, 2)


def test_topup_feeds_applytopup_and_eddy(make_head):
    head = make_head(with_field=True)
    pair = [0, head.half]
    field = fsl.TOPUP(in_file=save_as_ras("dwi.nii", "pair.nii", pair), encoding_file="acqp.txt").run().outputs
    true_hz = head.image("field.nii")[head.mask]
    # No pair can tell a constant field from a shift of the head along the phase-encoding axis.
    assert numpy.std(head.image(field.out_field)[head.mask] - true_hz) < 0.1 * numpy.std(true_hz)
    assert head.error(field.out_corrected, pair) < LIMIT < head.error("dwi.nii", pair) / 2
    assert len(field.out_warps) == len(field.out_jacs) == len(field.out_mats) == 2

    topup = {"in_topup_fieldcoef": field.out_fieldcoef, "in_topup_movpar": field.out_movpar}
    halves = [save_as_ras("dwi.nii", f"b0_{volume}.nii", volume) for volume in pair]
    for method in ["jac", "lsr"]:
        applied = fsl.ApplyTOPUP(in_files=halves, encoding_file="acqp.txt", method=method, **topup).run().outputs
        assert head.error(applied.out_corrected, 0) < LIMIT, method

    command, outputs = run_eddy(use_cuda=True, **topup)
    assert command == "eddy_cuda"
    assert head.error(outputs.out_corrected, slice(None)) < LIMIT


def test_eddy_correct(make_head):
    make_head(with_field=False)
    series = save_as_ras("dwi.nii", "series.nii", slice(0, 2))
    corrected = nibabel.load(fsl.EddyCorrect(in_file=series, ref_num=0).run().outputs.eddy_corrected).get_fdata()
    given = nibabel.load(series).get_fdata()
    assert numpy.corrcoef(corrected[..., 0].ravel(), given[..., 0].ravel())[0, 1] > 0.999
    assert corrected.shape == given.shape
