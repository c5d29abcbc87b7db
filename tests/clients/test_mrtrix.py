"""MRtrix3's dwifslpreproc, unmodified, finding the launchers."""

import numpy
import pytest

# Noise and the resampling of 5 mm voxels leave this much.
LIMIT = 0.05


@pytest.fixture
def preprocess(need, succeed):
    need("dwifslpreproc", "-version")  # Ubuntu 24.04's does not run with that system's Python.

    def run(head, volumes, *options):
        succeed("mrconvert", "dwi.nii", "-fslgrad", "dwi.bvec", "dwi.bval", "-coord", "3", f"0:{volumes - 1}", "in.mif")
        command = "dwifslpreproc in.mif out.nii -pe_dir j -readout_time 0.05 -nthreads 1"
        command += " -export_grad_fsl out.bvec out.bval -eddyqc_text qc"
        log = succeed(*command.split(), *options)
        # It would try a CPU name, had the first failed.
        assert "eddy_cuda " in log and "eddy_openmp" not in log
        first = slice(head.half)
        before, after = head.error("dwi.nii", first), head.error("out.nii", first)
        print(f"error {before:.4f} before, {after:.4f} after")
        assert after < LIMIT < before / 2
        assert len(numpy.loadtxt("qc/eddy_parameters")) == volumes

    return run


def test_without_reversed_phase(make_head, preprocess):
    head = make_head(with_field=False)
    preprocess(head, head.half, "-rpe_none", "-eddy_options", " --repol --slm=linear")
    first = slice(head.half)
    assert head.gradient_error("out.bvec", first) < head.gradient_error("dwi.bvec", first) / 2


def test_with_a_reversed_pair(make_head, preprocess, succeed):
    head = make_head(with_field=True)
    succeed("mrconvert", "dwi.nii", "-coord", "3", f"0,{head.half}", "pair.mif")
    preprocess(head, head.half, "-rpe_pair", "-se_epi", "pair.mif")


def test_with_every_volume_reversed(make_head, preprocess):
    head = make_head(with_field=True)
    preprocess(head, 2 * head.half, "-rpe_all")
