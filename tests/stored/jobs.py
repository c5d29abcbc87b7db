"""The small jobs whose files are stored here, and their inputs. A change to either needs the files made again."""

import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy

SCAN = "--path . --regexp ^p.mha$ --geometry g.xml"
VOLUME = "--size 12 --spacing 24"
SERIES = "--imain=dwi --mask=mask --acqp=acqp.txt --index=index.txt --bvecs=dwi.bvec --bvals=dwi.bval --field=field"
MOMENTUM = "--nprojpersubset 1 --reset_nesterov 5 --lambda 0.05"
WITHIN_VOLUMES = "--mporder=2 --slspec=slspec.txt --s2v_niter=1"
FIELD_CHANGES = "--estimate_move_by_susceptibility --mbs_niter=2 --mbs_ksp=40"
DWI = "dwi ap.nii pa.nii --topup-options=--config=levels.cnf --eddy-options=--niter=3"

# The command of each job, without its output, and the call of the GPU that fails. Momentum runs only on the CPU.
JOBS = {
    "fdk": (f"fdk {SCAN} {VOLUME} --hann 0.8 --divisions 4", 6),
    "weight": (f"weight {SCAN} --binning 1,4", 3),
    "project": ("project --input volume.mha --geometry g.xml --size 6 --spacing 50", 3),
    "cg": (f"cg {SCAN} {VOLUME} --niterations 5", 8),
    "cg-tv": (f"cg {SCAN} {VOLUME} --niterations 5 --tv 10", 8),
    "cg-linear": (f"cg {SCAN} --size 12 --spacing 24,26,24 --niterations 5 --gamma 9e5", 8),
    "sart": (f"sart {SCAN} {VOLUME} --niterations 4 --nprojpersubset 6", 24),
    "sart-momentum": (f"sart {SCAN} {VOLUME} --niterations 12 {MOMENTUM}", None),
    "eddy": (f"eddy {SERIES} --niter=3 --repol --ol_nvox=20", 11),
    "eddy-full": (f"eddy {SERIES} --niter=1 {WITHIN_VOLUMES} {FIELD_CHANGES}", 14),
    "topup": ("topup --imain=pair --datain=acqp.txt --config=levels.cnf --fout=hz", 8),
    "dwi-in-field": (DWI, 8),
    "dwi-in-eddy": (DWI, 21),
    "register": ("register --fixed ap0.nii --moving moved.nii --search 0 --parameters moved.tsv", 4),
    "resample": ("resample --input moved.nii --like volume.mha --interpolation spline", 1),
}


def words_of(job):
    words = JOBS[job][0].split()
    return [*words, f"--out={job}"] if words[0] in ("eddy", "topup", "dwi") else [*words, "--output", f"{job}.nii"]


def make_inputs(twinvox):
    """Writes into the current folder."""
    twinvox("geometry", "--nproj=24", "--sdd=1500", "--proj_iso_x=40", "--output=g.xml")
    for line in "projections -g g.xml --size 14,12 --spacing 24,36 -o p.mha", f"volume {VOLUME} -o volume.mha":
        twinvox("phantom", *line.split(), "--backend=cpu")
    flaws = "--both-polarities --field 20 --motion 2 --within 1 --field-change 1 --dropouts 0.03 --snr 100"
    twinvox("phantom", "dwi", *f"--size 14,16,12 --voxel 12 --shells 1000 --directions 10 {flaws} -o .".split())
    Path("levels.cnf").write_text("--warpres=48,24\n--fwhm=16,0\n--miter=4\n--lambda=1e-4\n")

    series, half = nibabel.load("dwi.nii"), 11
    parts = {"ap": range(half), "pa": range(half, 2 * half), "pair": [0, half], "ap0": 0}
    for name, volumes in parts.items():
        nibabel.Nifti1Image(series.get_fdata(dtype="f4")[..., volumes], series.affine).to_filename(f"{name}.nii")
    for name, direction in ("ap", "j"), ("pa", "j-"):
        for table in "bval", "bvec":
            numpy.savetxt(f"{name}.{table}", numpy.loadtxt(f"dwi.{table}", ndmin=2)[:, parts[name]], "%g")
        Path(f"{name}.json").write_text(json.dumps({"PhaseEncodingDirection": direction, "TotalReadoutTime": 0.05}))
    moved = numpy.stack([numpy.roll(series.get_fdata(dtype="f4")[..., 0], 1, axis) for axis in (0, 1)], -1)
    nibabel.Nifti1Image(moved, series.affine).to_filename("moved.nii")


def stamp_of(path):
    """What a checkpoint and a receipt note of an input."""
    status = os.stat(path)
    modified, changed = (f"{time // 10**9}.{time % 10**9:09}" for time in (status.st_mtime_ns, status.st_ctime_ns))
    return f"{status.st_size} bytes, modified {modified}, changed {changed}"


def digest_of(*words):
    """The 64-bit FNV-1a hash of the words, with a zero byte between them."""
    digest = 0xCBF29CE484222325
    for byte in "\0".join(words).encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"{digest:016x}"


def signature_of(signed):
    """The fields of a receipt that depend on where and when its files were written."""
    settings = [f"{name}={value}" for name, value in sorted(signed["settings"].items())]
    return {
        "request": digest_of(*signed["args"], *settings, *signed["outputs"], ""),
        "inputs": digest_of(*(word for path in signed["inputs"] for word in (path, stamp_of(path))), ""),
        "outputs": {
            digest_of(path): f"{os.stat(path).st_size} {os.stat(path).st_mtime_ns}" for path in signed["outputs"]
        },
    }


def copy_replacing(source, target, replacements):
    """Copies a file or a folder. The replacements apply to JSON and to shell scripts."""

    def copy(old, new):
        content = Path(old).read_bytes()
        if content.startswith((b'{"', b"{\n", b"#!")):
            for before, after in replacements.items():
                content = content.replace(os.fsencode(before), os.fsencode(after))
        Path(new).parent.mkdir(parents=True, exist_ok=True)
        Path(new).write_bytes(content)

    if Path(source).is_dir():
        shutil.copytree(source, target, copy_function=copy, dirs_exist_ok=True)
    else:
        copy(source, target)


def write_documents(twinvox, pretended_gpu):
    """Runs the commands that write for other programs, and returns the names of those files."""
    fdk, on_gpu = words_of("fdk"), {"TWINVOX_PLUGIN_PATH": str(pretended_gpu)}
    twinvox(*fdk, "--report=report.json", **on_gpu, TWINVOX_TEST_FAULT="kernel_fault@0:4")
    for job in "dwi-in-eddy", "register":
        twinvox(*words_of(job), "--backend=cpu")
    Path("compare.json").write_text(twinvox("compare", "fdk.nii", "fdk.nii", "--json"))
    Path("verify.json").write_text(twinvox("verify", "--json", "--", *fdk, "--quiet", **on_gpu))
    Path("devices.json").write_text(twinvox("devices", "--json", **on_gpu))
    return ["report.json", "compare.json", "verify.json", "devices.json", "dwi-in-eddy.json", "dwi-in-eddy.eddy.json"]
