"""eddy_combine, eddy_correct and eddy_quad, called as the HCP Pipelines and nipype call them."""

import json
from pathlib import Path

import numpy
import pytest
from series import read


@pytest.fixture
def launch(build, succeed, twinvox):
    return lambda name, *words, code=0: succeed(build / "compat/bin" / name, *map(str, words), code=code)


@pytest.mark.parametrize("only_pairs", [1, 0])
def test_combine(head, launch, only_pairs):
    series = head(directions=8, size="12,12,10", voxel=16)
    # Two runs. The first lacks its last volume in one polarity, and the second in the other.
    positive, negative = series[[0, 1, 2, 3, 4, 5, 6]], series[[0, 1, 2, 4, 5, 6, 7]]
    positive.store("Pos"), negative.changed(values=3 * negative.values, bvecs=-negative.bvecs).store("Neg")
    Path("Pos.txt").write_text("3 4\n3 3\n"), Path("Neg.txt").write_text("3 3\r\n3 4\r\n")
    words = [f"{side}{suffix}" for side in ("Pos", "Neg") for suffix in ("", ".bval", ".bvec", ".txt")]
    launch("eddy_combine", *words, ".", only_pairs)
    volumes, gains = ([0, 1, 2, 4, 5, 6], 2) if only_pairs else (list(range(8)), [2, 2, 2, 1, 2, 2, 2, 3])
    assert numpy.allclose(read("data.nii"), series.values[..., volumes] * gains)
    assert numpy.array_equal(numpy.loadtxt("bvals"), series.bvals[volumes])
    assert numpy.allclose(numpy.abs((numpy.loadtxt("bvecs") * series.bvecs[:, volumes]).sum(0))[1:], 1)

    Path("Neg.txt").write_text("3 4\n3 3\n")
    assert "are no pair" in launch("eddy_combine", *words, ".", only_pairs, code=2)
    Path("Neg.txt").write_text("3 3\n3 3\n")
    assert "does not describe the 7 volumes" in launch("eddy_combine", *words, ".", only_pairs, code=2)


def test_correct(head, launch):
    series = head(directions=2, motion=0, eddy=0, size="32,38,28", voxel=5.5)
    moved = series.values.copy()
    moved[..., 2] = numpy.roll(moved[..., 2], 2, axis=1)
    series.changed(values=moved).store("s")
    launch("eddy_correct", "s.nii", "o", 0)
    assert series[2].error(read("o.nii")[..., 2:]) < 0.5 * series[2].error(moved[..., 2:])
    matrices = [
        numpy.array(part.split()[:16], float).reshape(4, 4)
        for part in Path("o.ecclog").read_text().split("Final result:")[1:]
    ]
    middle = [*(5.5 * (numpy.array(moved.shape[:3]) - 1) / 2), 1]
    assert numpy.allclose(matrices[2] @ middle - middle, [0, -11, 0, 0], atol=1) and len(matrices) == 3
    assert "reference" in launch("eddy_correct", "s.nii", "o", 3, code=2)


def test_quad_gives_the_figures_that_the_correction_gave(twinvox, head, launch):
    series = head(dropouts=0.05, size="32,38,28", voxel=5.5)
    files = series.for_eddy()
    twinvox("eddy", *files, "--repol", "--cnr_maps", "--niter=2", "--out=e")
    twinvox("dwi", "s", "--mask=s_mask", "-o", "d", "--eddy-options=--niter=2")
    tables = "-idx", "s.index", "-par", "s.acqp", "-m", "s_mask.nii", "-b", "s.bval"
    assert "not FSL's" in launch(
        "eddy_quad", "e", *tables, "-g", "e.eddy_rotated_bvecs", "-o", "QC", "-f", "head/field.nii", "-v"
    )
    assert all(part in Path("QC/qc.html").read_text() for part in ("Outlier map", "CNR of b=1000", "Susceptibility"))
    launch("eddy_quad", "d", *tables)
    figures, expected = (json.loads(Path(name).read_text()) for name in ("d.qc/qc.json", "d.json"))
    for name in "outlier_percent", "cnr_b1000", "mean_relative_movement_mm":
        assert figures[name] == pytest.approx(expected[name], rel=1e-4) and figures[name] > 0
    assert "missing.eddy" in launch("eddy_quad", "missing.eddy", *tables, code=2)
