"""The launchers and 'twinvox env', from an installation."""

import json
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def compat(prefix):
    return prefix / "share/twinvox/compat"


@pytest.fixture
def switched(succeed):
    """Runs a script in a shell that has read 'twinvox env'."""
    return lambda script, options="": succeed("sh", "-ec", f'eval "$(twinvox env {options})"; {script}')


@pytest.fixture
def fsl(tmp_path, monkeypatch):
    """A stand-in for a full FSL, whose programs say their names."""
    folder = tmp_path / "fsl"
    for programs in [folder / "bin", folder / "share/fsl/bin"]:
        programs.mkdir(parents=True)
        for name in ["flirt", "eddy_openmp", "eddy_cuda7.5", "eddy_squad", "topup"]:
            (programs / name).write_text(f"#!/bin/sh\necho FSL {name}\n")
            (programs / name).chmod(0o755)
    (folder / "etc").mkdir()
    (folder / "etc/fslversion").write_text("6.0.5\n")
    monkeypatch.setenv("FSLDIR", str(folder))
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    return folder


def test_every_launcher_is_its_own_file_and_works_through_a_link(compat, succeed):
    launchers = list((compat / "bin").iterdir())
    assert len({launcher.read_text() for launcher in launchers}) == len(launchers) == 23
    for launcher in launchers:
        Path(launcher.name).symlink_to(launcher)
        assert "Usage: twinvox " in succeed(f"./{launcher.name}", "--help", env={"PATH": ""})
    assert (compat / "etc/fslversion").read_text() == "6.0.7\n"
    assert len(list(compat.glob("etc/flirtsch/b02b0*.cnf"))) == 4


def test_rtk_names_do_what_the_commands_do(compat, succeed, switched):
    scan = "-p . -r '^p 1.mha' -g g.xml"
    switched(f"""
        rtksimulatedgeometry -n 30 -a 230 --proj_iso_x 80 -o g.xml
        rtkprojectshepploganphantom -g g.xml --dimension 32 --spacing 12 -o 'p 1.mha'
        rtkdrawshepploganphantom --dimension 16 --spacing 16 -o like.mha
        rtkfdk {scan} --like like.mha --hardware cuda --lowmem -o a.mha
        twinvox fdk {scan} --like like.mha -o b.mha && cmp a.mha b.mha
        rtkwangdisplaceddetectorweighting {scan} -o a.mha
        twinvox weight {scan} -o b.mha && cmp a.mha b.mha
        rtkparkershortscanweighting {scan} -o a.mha
        twinvox weight --parker {scan} -o b.mha && cmp a.mha b.mha""")
    assert "unknown option" in succeed(compat / "bin/rtkfdk", "--nonsense", code=2)


@pytest.mark.parametrize(
    ("name", "fault", "backend", "fallbacks"),
    [
        ("eddy", "", "cuda", []),
        ("eddy_cuda", "", "cuda", []),
        ("eddy_cuda10.2", "kill@0:1", "cpu", ["crash"]),
        ("eddy_cpu", "", "cpu", []),
        ("eddy_openmp", "", "cpu", []),
    ],
)
def test_eddy_names_choose_the_backend(build, switched, monkeypatch, name, fault, backend, fallbacks):
    monkeypatch.setenv("TWINVOX_PLUGIN_PATH", str(build / "lib/twinvox-test/libpretend-gpu.so"))
    monkeypatch.setenv("TWINVOX_TEST_FAULT", fault)
    switched(f"""
        twinvox phantom dwi -o . --size 12 --voxel 14 --shells 1000 --directions 8
        {name} --imain=dwi --mask=mask --acqp=acqp.txt --index=index.txt --bvecs=dwi.bvec --bvals=dwi.bval \\
            --niter=1 --out=o --report=r.json""")
    report = json.loads(Path("r.json").read_text())
    assert report["backend"] == backend
    assert [fallback["kind"] for fallback in report["fallbacks"]] == fallbacks


@pytest.mark.parametrize(
    ("shell", "switch"),
    [
        ("sh", 'eval "$(twinvox env)"'),
        ("zsh", 'eval "$(twinvox env --shell zsh)"'),
        ("tcsh", 'eval "`twinvox env --shell tcsh`"'),
        ("fish", "twinvox env --shell fish | source"),
    ],
)
def test_env_switches_a_shell_once(compat, need, succeed, tmp_path, monkeypatch, shell, switch):
    need(shell)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("script").write_text(
        f"{switch}\n{switch}\nprintenv FSLDIR FSLOUTPUTTYPE PATH\n".replace("printenv", "env printenv")
    )
    assert succeed(shell, "script").splitlines() == [str(compat), "NIFTI_GZ", f"{compat}/bin:{os.environ['PATH']}"]


def test_env_leaves_the_rest_of_fsl_working(fsl, switched, monkeypatch):
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI")
    lines = switched('echo "$FSLDIR $FSLOUTPUTTYPE"; flirt; eddy_openmp --version').splitlines()
    assert lines[:2] == [f"{fsl} NIFTI", "FSL flirt"] and lines[2].startswith("twinvox ")


def test_an_overlay_serves_callers_that_use_fsldir(fsl, switched):
    before = {path: path.read_bytes() for path in fsl.rglob("*") if path.is_file()}
    lines = switched(
        """
        touch fsl/bin/bet
        eval "$(twinvox env --overlay 'my fsl/')"
        test -L 'my fsl/bin/bet' && rm fsl/bin/bet
        cd "$FSLDIR"; pwd; cat etc/fslversion; bin/flirt; bin/eddy_squad
        for name in bin/eddy_openmp bin/eddy_cuda7.5 bin/eddy_cuda share/fsl/bin/eddy_openmp; do $name -V; done""",
        "--overlay 'my fsl'",
    ).splitlines()
    assert lines[:4] == [str(fsl.parent / "my fsl"), "6.0.5", "FSL flirt", "FSL eddy_squad"]
    assert [line.split()[0] for line in lines[4:]] == 4 * ["twinvox"]
    assert before == {path: path.read_bytes() for path in fsl.rglob("*") if path.is_file()}


def test_an_overlay_replaces_nothing_of_the_users(fsl, succeed, monkeypatch):
    def refusal(folder):
        done = subprocess.run(["twinvox", "env", "--overlay", folder], check=False, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    assert "is inside FSL" in refusal(fsl)
    assert "is inside FSL" in refusal(fsl / "new")
    assert not (fsl / "new").exists()
    Path("full").mkdir()
    Path("full/file").touch()
    assert "is not empty and is no overlay" in refusal("full")
    assert "cannot make the folder" in refusal("full/file")
    succeed("twinvox", "env", "--overlay", "overlay")
    Path("overlay/bin/flirt").unlink()
    Path("overlay/bin/flirt").write_text("mine")
    assert "overlay/bin/flirt" in refusal("overlay")
    Path("other/bin").mkdir(parents=True)
    monkeypatch.setenv("FSLDIR", "other")
    assert f"is an overlay of {fsl}" in refusal("overlay")
    monkeypatch.delenv("FSLDIR")
    assert "needs FSLDIR" in refusal("new")
