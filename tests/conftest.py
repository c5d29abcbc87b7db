"""What the tests of whole installations and of other projects' programs share."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("TWINVOX_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def succeed():
    """Runs a command that must exit with 0, or with `code`, and returns all that it printed."""

    def run(*command, code=0, **options):
        done = subprocess.run(
            command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def need():
    """Skips a test whose program is missing or fails its trial; CI sets a variable that makes that a failure."""

    def check(program, *trial):
        stop = pytest.fail if "TWINVOX_REQUIRE_TOOLS" in os.environ else pytest.skip
        if shutil.which(program) is None:
            stop(f"{program} is not installed")
        if trial and subprocess.run([program, *trial], check=False, capture_output=True).returncode:
            stop(f"{program} does not start on this system")

    return check


class Said(str):
    @property
    def warnings(self):
        return "\n".join(line for line in self.splitlines() if "warning:" in line)


@pytest.fixture
def twinvox(build, succeed, tmp_path, monkeypatch):
    """Runs a command on the CPU in an empty folder, and returns what it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI")

    def run(*words, code=0):
        backend = [] if words[0] == "phantom" else ["--backend=cpu"]
        return Said(succeed(build / "bin/twinvox", *map(str, words), *backend, code=code))

    return run
