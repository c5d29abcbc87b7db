"""make.py BUILD COMMIT: stores in COMMIT.tar.xz the files that one release writes, for later releases to read.

BUILD is that release's build folder, with the targets twinvox and pretend-gpu.
An archive stays as it is: add another before a format changes.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from jobs import JOBS, copy_replacing, digest_of, make_inputs, signature_of, words_of, write_documents

BUILD, ARCHIVE = Path(sys.argv[1]).resolve(), Path(__file__).resolve().with_name(f"{sys.argv[2]}.tar.xz")
STORE = Path("store")
PROGRAM, PRETENDED_GPU = BUILD / "bin/twinvox", BUILD / "lib/twinvox-test/libpretend-gpu.so"


def twinvox(*words, check=True, **variables):
    done = subprocess.run([PROGRAM, *words], env=os.environ | variables, check=check, capture_output=True, text=True)
    return done.stdout


def store(source, name):
    copy_replacing(source, STORE / name, {Path.cwd(): "@FOLDER@", BUILD: "@BUILD@"})


def checkpoint():
    return next(Path().glob("*.checkpoint/checkpoint.json"), None)


def stop_part_way(job):
    """Leaves a checkpoint, and returns what it says."""
    command, call = [*words_of(job), "--resume"], JOBS[job][1]
    if call is None:
        with subprocess.Popen([PROGRAM, *command, "--backend=cpu", "--quiet"]) as process:
            while process.poll() is None and not checkpoint():
                time.sleep(1e-4)
            process.kill()
    else:
        fault = {"TWINVOX_PLUGIN_PATH": str(PRETENDED_GPU), "TWINVOX_TEST_FAULT": f"kernel_fault@0:{call}"}
        twinvox(*command, "--backend=cuda", check=False, **fault)
    state = json.loads(checkpoint().read_text()) if checkpoint() else None
    assert state and state["finished"] != [[0, state["units"]]], f"{job} did not stop part-way"
    return state


def store_checkpoints():
    """Returns the settings of each job."""
    settings = {}
    for job in JOBS:
        settings[job] = stop_part_way(job)["settings"]
        folder = checkpoint().parent
        for claim in folder.glob(".claim*"):  # It names this machine.
            claim.unlink()
        store(folder, f"checkpoints/{job}/{folder.name}")
        shutil.rmtree(folder)
    return settings


def store_batch(settings):
    """A receipt holds digests of paths and times, so what went into them is stored beside it."""
    manifest = {"version": 1, "jobs": [{"name": job, "args": words_of(job)} for job in JOBS]}
    Path("jobs.json").write_text(json.dumps(manifest))
    twinvox("batch", "jobs.json", "--backend=cpu")
    receipts = {}
    for job in JOBS:
        found = json.loads(twinvox("--batch-step", "{}", "jobs.batch", *words_of(job)))
        signed = {"args": words_of(job), "settings": settings[job]} | {key: found[key] for key in ("inputs", "outputs")}
        receipt = json.loads(Path(f"jobs.batch/receipts/{digest_of(found['outputs'][0])}.json").read_text())
        assert receipt == receipt | signature_of(signed), job
        receipts[job] = {"signed": signed, "receipt": receipt}
    Path("receipts.json").write_text(json.dumps(receipts, indent=1))
    for name in "jobs.json", "receipts.json", "jobs.batch/summary.json":
        store(name, f"batch/{Path(name).name}")


def store_submission():
    """The scripts that wait in Slurm's queue. This sbatch only gives them a number."""
    Path("mock").mkdir()
    Path("mock/sbatch").write_text("#!/bin/sh\necho 1\n")
    Path("mock/sbatch").chmod(0o755)
    command = *words_of("fdk")[:-1], "joined.nii"
    twinvox("batch", "--slurm", "--split=2", "--backend=cpu", "--", *command, PATH=str(Path("mock").resolve()))
    store("twinvox.batch/slurm/submission.json", "slurm/submission.json")
    for script in Path("twinvox.batch/slurm").glob("*.sh"):
        store(script, f"slurm/{script.name}")


def pack():
    def without_owner(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    for path in filter(Path.is_file, STORE.rglob("*")):
        assert not any(os.fsencode(folder) in path.read_bytes() for folder in (Path.cwd(), BUILD)), path
    with tarfile.open(ARCHIVE, "x:xz") as archive:
        archive.add(STORE, ".", filter=without_owner)


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ |= {"FSLOUTPUTTYPE": "NIFTI", "OMP_NUM_THREADS": "1"}
    make_inputs(twinvox)
    store_batch(store_checkpoints())
    store_submission()
    grid = "--size=3,2,2", "--spacing=2,3,4", "--origin=5,6,7", "--direction=0,1,0,0,0,1,1,0,0"
    twinvox("phantom", "volume", *grid, "--output=grid.tif")
    for name in *write_documents(twinvox, PRETENDED_GPU), "moved.tsv", "grid.tif":
        store(name, f"documents/{name}")
    pack()
