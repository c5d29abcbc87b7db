"""What earlier releases stored still serves. Each archive here holds the files of one commit, from make.py."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy
import pytest
from jobs import JOBS, copy_replacing, digest_of, make_inputs, signature_of, stamp_of, words_of, write_documents

# Limits on the relative L2 difference from an uninterrupted run. Fits amplify rounding more than reconstructions do.
ROUNDING, ROUNDING_OF_FITS = 1e-4, 1e-3
# The fits have changed since 7032337, by up to about half of these limits. An uncorrected series differs by 0.12.
CHANGED_FITS = {"7032337": {"eddy": 0.02, "eddy-full": 0.04, "dwi-in-eddy": 0.03, "topup": 2e-3}}


@pytest.fixture(scope="module")
def twinvox(build):
    def run(*words, **variables):
        command, variables = [build / "bin/twinvox", *words], os.environ | {"FSLOUTPUTTYPE": "NIFTI"} | variables
        done = subprocess.run(command, check=False, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def inputs(twinvox, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("inputs"))
        make_inputs(twinvox)
        return Path.cwd()


@pytest.fixture(scope="module")
def uninterrupted(twinvox, inputs, tmp_path_factory):
    """The folder with the outputs of every job."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shutil.copytree(inputs, tmp_path_factory.mktemp("uninterrupted"), dirs_exist_ok=True))
        for job in JOBS:
            twinvox(*words_of(job), "--backend=cpu")
        return Path.cwd()


@pytest.fixture(scope="module", params=["7032337", "039aee3"])
def release(request, tmp_path_factory):
    """The folder with the files of one commit, which it is named after."""
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.tar.xz"), folder)
    return folder


@pytest.fixture
def restore(release, build, inputs, tmp_path, monkeypatch):
    """Copies stored files to the current folder, which holds the inputs."""
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path, dirs_exist_ok=True))

    def copy(name, target="."):
        copy_replacing(release / name, target, {"@FOLDER@": Path.cwd(), "@BUILD@": build})

    return copy


def json_in(path):
    return json.loads(Path(path).read_text())


def difference(name, expected_name):
    found, expected = (nibabel.load(path).get_fdata() for path in (name, expected_name))
    return numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected)


def resume(twinvox, job):
    """Makes the checkpoint take the present inputs for its own. Returns what it said."""
    [path] = Path().glob("*.checkpoint/checkpoint.json")
    state = json_in(path)
    path.write_text(json.dumps(state | {"inputs": {name: stamp_of(name) for name in state["inputs"]}}))
    twinvox(*words_of(job), "--resume", "--backend=cpu", "--report=report.json")
    return state


@pytest.mark.parametrize("job", JOBS)
def test_a_checkpoint_is_continued(twinvox, release, restore, uninterrupted, job):
    restore(f"checkpoints/{job}")
    state = resume(twinvox, job)
    report = json_in("report.json")
    kept = [[p["first"], p["first"] + p["count"]] for p in report["pieces"] if p["backend"] == "checkpoint"]
    assert kept == state["finished"], report["warnings"]
    assert set(state.get("warnings", [])) <= set(report["warnings"])
    image, is_fit = report["outputs"][0], job.startswith(("eddy", "topup", "dwi", "register"))
    limit = CHANGED_FITS.get(release.name, {}).get(job, ROUNDING_OF_FITS if is_fit else ROUNDING)
    assert difference(image, uninterrupted / image) < limit


@pytest.mark.parametrize("job", [job for job in JOBS if job.startswith(("cg", "sart"))])
def test_iterations_go_on_from_the_stored_volume(twinvox, restore, job):
    """A solver that started again would end as the stored one does, unless the views are now empty."""
    restore(f"checkpoints/{job}")
    header, mark, pixels = Path("p.mha").read_bytes().partition(b"LOCAL\n")
    Path("p.mha").write_bytes(header + mark + bytes(len(pixels)))
    resume(twinvox, job)
    assert nibabel.load(f"{job}.nii").get_fdata().any()


def test_receipts_spare_a_batch_its_finished_jobs(twinvox, restore):
    restore("batch")
    Path("jobs.batch/receipts").mkdir(parents=True)
    for stored in json_in("receipts.json").values():
        outputs = stored["signed"]["outputs"]
        for output in outputs:
            Path(output).write_text("finished")
        receipt = stored["receipt"] | signature_of(stored["signed"])
        Path(f"jobs.batch/receipts/{digest_of(outputs[0])}.json").write_text(json.dumps(receipt))
    Path("volume.mha").touch()
    twinvox("batch", "jobs.json", "--backend=cpu")

    summary, earlier = json_in("jobs.batch/summary.json"), json_in("summary.json")
    assert [job["name"] for job in summary["jobs"] if job["status"] != "skipped"] == ["project", "resample"]
    assert not lost_fields(earlier, summary)
    for job, before in zip(summary["jobs"], earlier["jobs"], strict=True):
        if job["status"] == "skipped":
            assert all(job[field] == before[field] for field in ("seconds", "device", "figures", "output"))


def test_scripts_that_wait_for_slurm_still_run(succeed, restore, uninterrupted):
    restore("slurm", "twinvox.batch/slurm")
    for name in "logs", "outcomes", "receipts":
        Path("twinvox.batch", name).mkdir()
    for step, task in (1, "0"), (1, "1"), (2, "0"), (3, ""):
        variables = os.environ | {"SLURM_ARRAY_TASK_ID": task, "SLURM_CPUS_ON_NODE": "2"}
        succeed("sh", f"twinvox.batch/slurm/step-{step}.sh", env=variables)
    assert [job["status"] for job in json_in("twinvox.batch/summary.json")["jobs"]] == 3 * ["done"]
    assert difference("joined.nii", uninterrupted / "fdk.nii") < ROUNDING


def lost_fields(earlier, now, place=""):
    """The places in a JSON document that are gone, or hold another kind of value."""
    if type(earlier) is not type(now) and {type(earlier), type(now)} != {int, float}:
        return [place]
    if isinstance(earlier, dict):
        return [lost for key in earlier for lost in lost_fields(earlier[key], now.get(key, ...), f"{place}/{key}")]
    if isinstance(earlier, list) and earlier:
        return lost_fields(earlier[0], now[0] if now else ..., f"{place}/0")
    return [place] if place.endswith("format_version") and earlier != now else []


def test_documents_for_other_programs_keep_their_fields(twinvox, build, restore):
    restore("documents", "earlier")
    for name in write_documents(twinvox, build / "lib/twinvox-test/libpretend-gpu.so"):
        assert not lost_fields(json_in(f"earlier/{name}"), json_in(name)), name
    details, earlier = (json_in(name)["details"] for name in ("report.json", "earlier/report.json"))
    assert {field: details[field] for field in earlier} == pytest.approx(earlier)
    table, earlier = (Path(folder, "moved.tsv").read_text().splitlines() for folder in (".", "earlier"))
    assert table[0] == earlier[0]
    numpy.testing.assert_allclose(numpy.loadtxt(table[1:]), numpy.loadtxt(earlier[1:]), atol=0.01)


def test_a_tiff_keeps_its_grid(twinvox, restore):
    restore("documents")
    twinvox("resample", "--input=grid.tif", "--output=grid.nii", "--backend=cpu")
    # NIfTI's first two axes point the other way.
    numpy.testing.assert_allclose(nibabel.load("grid.nii").affine[:3], [[0, -3, 0, -5], [0, 0, -4, -6], [2, 0, 0, 7]])
