"""The package's types, docstrings and examples."""

import doctest
import importlib
import json
import pkgutil
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import twinvox as tv
from support import ROOT
from twinvox import _keywords, _options

EXAMPLES = ROOT / "lib/python/examples"


@pytest.mark.parametrize(
    ("types", "kinds"),
    [("Orbit", "orbit"), ("Corrections", "corrections"), ("Reading", "reading corrections")]
    + [(name, f"{name.lower()} corrections") for name in ("Fdk", "Sart", "Cg", "Mbir")]
    + [(name, name.lower()) for name in ("Topup", "ApplyTopup", "Eddy", "Dwi", "Register", "Resample")]
    + [(name, name.lower()) for name in ("Denoise", "Degibbs", "BiasField", "Tensor", "FieldMap")],
)
def test_every_option_has_a_type(types, kinds):
    assert getattr(_keywords, types).__optional_keys__ == _options.options_of(tuple(kinds.split())).keys()


def test_docstrings_are_true():
    modules = [
        importlib.import_module(f"twinvox.{one.name}")
        for one in pkgutil.iter_modules(tv.__path__)
        if one.name != "torch"
    ]
    failed, attempted = np.sum([doctest.testmod(module)[:2] for module in modules], axis=0)
    assert failed == 0 < attempted
    assert "hann: Hann window along rows" in tv.ct.fdk.__doc__


def test_only_numpy_is_imported(succeed):
    script = "import sys; before = set(sys.modules); import twinvox; print(*set(sys.modules) - before)"
    names = {name.partition(".")[0] for name in succeed(sys.executable, "-c", script).split() if name[0] != "_"}
    assert names - sys.stdlib_module_names - {"cython_runtime"} == {"numpy", "twinvox"}


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_first_example_of_a_page_prints_what_it_says(succeed, page):
    source = re.search(r"(?ms)^```python\n(.*?)^```", (ROOT / page).read_text())[1]
    assert (
        succeed(sys.executable, "-W", "error", "-c", source).split() == re.search(r"print\(.*# (.*)", source)[1].split()
    )


def measured(request):
    try:
        return request.getfixturevalue("data")
    except pytest.skip.Exception:
        return None


def test_a_scan_becomes_a_picture(succeed, request):
    sitk, h5py = pytest.importorskip("SimpleITK"), pytest.importorskip("h5py")
    if data := measured(request):
        scan = data / "ct/tooth/tooth.h5"
    else:
        geometry = tv.ct.Geometry.circular(181, (2, 128), 1, parallel=True, arc=181, proj_iso_x=3)
        y, x = np.ogrid[-40:40, -40:40]
        discs = 0.01 * (np.hypot(x, y) < 35) + 0.02 * (np.hypot(x - 9, y - 14) < 8)
        views = tv.ct.Projector(geometry, geometry.grid((2, 80, 80), 1))(np.stack([discs] * 2))
        with h5py.File(scan := "scan.h5", "w") as file:
            file["exchange/data"], file["exchange/theta"] = 1000 * np.exp(-views), np.arange(181.0)
            file["exchange/data_white"] = np.full((1, 2, 128), 1000, np.float32)
    assert "Reconstructed (2, " in succeed(sys.executable, EXAMPLES / "picture.py", scan, "slice.png")
    picture = sitk.GetArrayFromImage(sitk.ReadImage("slice.png"))
    middle = len(picture) // 2
    assert picture[middle - 20 : middle + 20, middle - 20 : middle + 20].mean() > picture[:10].mean() + 20


def test_a_series_from_nibabel_is_corrected(succeed, request):
    nib = pytest.importorskip("nibabel")
    if data := measured(request):
        series = [data / "dwi/philips-mb2-rpe" / name for name in ("dwi.nii.gz", "rpe.nii.gz")]
    else:
        series = [request.getfixturevalue("heads") / name / "dwi.nii.gz" for name in ("ap", "pa")]
        for path, direction in zip(series, ("j", "j-"), strict=True):
            path.with_name("dwi.json").write_text(
                json.dumps({"PhaseEncodingDirection": direction, "TotalReadoutTime": 0.05})
            )
    assert "slices were replaced" in succeed(sys.executable, EXAMPLES / "diffusion.py", *series)
    corrected, b_values = nib.load("corrected.nii.gz"), np.loadtxt("corrected.bval")
    assert corrected.shape == (*nib.load(series[0]).shape[:3], len(b_values))
    assert np.allclose(np.linalg.norm(np.loadtxt("corrected.bvec"), axis=0)[b_values > 100], 1)


def test_labels_reach_a_cone_beam_scan_as_the_manual_says(succeed, data):
    pytest.importorskip("SimpleITK")
    printed = succeed(sys.executable, "-W", "error", EXAMPLES / "cone_beam.py", data / "ct/volumes/lung_ct.mha")
    quoted = re.search(r"(?ms)^```text\n(air: .*?)^```", (ROOT / "docs/deformable.md").read_text())[1]
    found, expected = (list(map(float, re.findall(r"\d\.\d+", text))) for text in (printed, quoted))
    assert len(found) == 6 and found == pytest.approx(expected, abs=0.021)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the NumPy and nibabel of Python 3.10 have looser stubs")
def test_types(succeed, build):
    pytest.importorskip("mypy")
    Path("use.py").write_text("import twinvox as tv\ntv.resample(0, interpolation='cubic')  # type: ignore[arg-type]\n")
    sources = [Path(tv.__file__).parent, "use.py", *EXAMPLES.glob("*.py"), ROOT / "tests/bench/package.py"]
    succeed(
        sys.executable, "-m", "mypy", "--config-file", ROOT / "pyproject.toml", "--cache-dir", build / "mypy", *sources
    )
