import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import twinvox as tv
from support import PROGRAM, Scene


def pytest_configure(config):
    for category in ("ResultWarning", "FallbackWarning"):
        config.addinivalue_line("filterwarnings", f"error::twinvox.{category}")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gpu():
    try:
        with tv.running(backend="cuda"):
            tv.resample([[[1]]])
    except tv.BackendError as error:
        (pytest.fail if os.environ.get("TWINVOX_REQUIRE_GPU") else pytest.skip)(str(error))


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    """Runs the test's calls on one backend, and checks that they ran there."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    with tv.running(backend=request.param) as run:
        yield request.param
    on_host = ("calibrate", "line_integrals", "biasfield", "fieldmap", "points")
    assert {report.backend for report in run.reports if report.operation not in on_host} <= {request.param}


@pytest.fixture(scope="session")
def program():
    """Runs the program of the same package, and returns its warnings."""
    if not PROGRAM.exists():
        pytest.skip("the package was built without the program")

    def run(command, *paths, cwd=None):
        done = subprocess.run([PROGRAM, *command.split(), *paths], capture_output=True, text=True, cwd=cwd, check=False)
        assert done.returncode == 0, done.stderr
        return [line.removeprefix("twinvox: warning: ") for line in done.stderr.splitlines() if "warning: " in line]

    return run


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("TWINVOX_TEST_DATA", Path(__file__).parents[3] / "shared/data"))
    return folder.resolve() if folder.is_dir() else pytest.skip("there is no TWINVOX_TEST_DATA")


@pytest.fixture(scope="session")
def scene():
    """Two ellipsoids, with sizes that differ along every axis."""
    geometry = tv.ct.Geometry.circular(views=50, detector=(27, 45), pixel=2, sid=200, sdd=300)
    grid = geometry.grid(shape=(17, 23, 29), spacing=1.5)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in grid.shape), indexing="ij")
    volume = np.float32(0.02) * (x**2 + y**2 + z**2 < 0.6) + np.float32(0.01) * (
        (x - 0.3) ** 2 + (y + 0.2) ** 2 + (z - 0.2) ** 2 < 0.08
    )
    projector = tv.ct.Projector(geometry, grid)
    with tv.running(backend="cpu"):
        return Scene(geometry, grid, projector, volume, projector(volume))


@pytest.fixture(scope="session")
def heads(program, tmp_path_factory):
    """A folder with a small simulated series, ap/dwi.nii.gz, and its reversed one in pa."""
    folder = tmp_path_factory.mktemp("heads")
    common = "phantom dwi --size 28,32,24 --voxel 6.5 --shells 1000"
    program(f"{common} --directions 8 --field 60 --motion 2 --dropouts 0.03 -o ap", cwd=folder)
    program(f"{common} --directions 1 --field=-60 --seed 2 -o pa", cwd=folder)
    return folder
