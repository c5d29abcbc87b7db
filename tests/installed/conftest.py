import os

import pytest


@pytest.fixture(scope="session")
def prefix(build, succeed, tmp_path_factory):
    """An installation that has since been moved, to a folder whose name needs quoting in every shell."""
    folder = tmp_path_factory.mktemp("prefix")
    succeed("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "it's a $HOME! (é)")


@pytest.fixture(autouse=True)
def plain_shell(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    for name in ["FSLDIR", "FSLOUTPUTTYPE", "TWINVOX_PLUGIN_PATH"]:
        monkeypatch.delenv(name, raising=False)
