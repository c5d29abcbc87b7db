"""Other programs read reconstructions with their values and positions, and slices appear whole or not at all."""

import json
import os
import re
import shutil
from pathlib import Path

import h5py
import nibabel
import nrrd
import numpy
import pydicom
import pytest
import tifffile

SCAN = "-p .. -r ^p.mha$ --sid 500 --sdd 750 --spacing 11,9,10"
FDK = f"fdk {SCAN} --size 20,12,22"
SLICES = "slices/s_%04d.tif"


@pytest.fixture(scope="module")
def scan(build, succeed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    for words in (
        "geometry -n 40 --sid 500 --sdd 750 -o g.xml",
        "phantom projections -g g.xml --size 40 --spacing 10 -o p.mha --backend cpu",
    ):
        succeed(build / "bin/twinvox", *words.split(), cwd=folder)
    return folder


@pytest.fixture
def twinvox(build, succeed, scan, monkeypatch):
    """Runs in a new folder, on a GPU that is really the CPU."""
    folder = scan / str(len(list(scan.iterdir())))
    folder.mkdir()
    monkeypatch.chdir(folder)

    def run(words, code=0, fault=None):
        variables = {"TWINVOX_PLUGIN_PATH": str(build / "lib/twinvox-test/libpretend-gpu.so")}
        variables["TWINVOX_TEST_FAULT"] = fault or ""
        return succeed(build / "bin/twinvox", *words.split(), code=code, env=os.environ | variables)

    return run


def values_of(name):
    """As another program reads them, with the first axis last."""
    if name.endswith(".tif"):
        with tifffile.TiffFile(name) as file:
            stored, notes = file.asarray(), file.imagej_metadata
        return (stored + (32768.0 if stored.dtype == "i2" else 0)) * notes["c1"] + notes["c0"]
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            return file["volume"][:] * file["volume"].attrs["scale_factor"] + file["volume"].attrs["add_offset"]
    if name.endswith(".nrrd"):
        stored, header = nrrd.read(name)
        return stored.T * float(header["rescale_slope"]) + float(header["rescale_intercept"])
    return nibabel.load(name).get_fdata().T


def contents(folder="slices"):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("v.tif", "uint16"),
        ("v.tif", "int16"),
        ("v.nii.gz", "uint8"),
        ("v.nrrd", "int16"),
        ("v.h5", "uint16"),
    ],
)
def test_integers_are_read_back_as_values(twinvox, name, kind):
    twinvox(f"{FDK} -o true.nii")
    truth = values_of("true.nii")
    said = twinvox(f"{FDK} --type {kind} -o {name} --report r.json")
    low, high = json.loads(Path("r.json").read_text())["details"]["range"]
    step = (high - low) / (255 if kind == "uint8" else 65535)
    assert "warning" not in said
    assert high - low < 1.2 * numpy.ptp(truth)
    assert 0.4 * step < numpy.abs(values_of(name) - truth).max() < 0.52 * step
    twinvox(f"compare true.nii {name} --max-abs {0.52 * step}")


def test_clipped_voxels_are_counted_once(twinvox):
    twinvox(f"{FDK} -o true.nii")
    truth = values_of("true.nii")
    said = twinvox(
        f"{FDK} --type uint8 --range 0,1.275 -d 4 -o v.mha --preview p.png --report r.json",
        fault="kernel_fault@0:6",
    )
    assert "Using the CPU" in said
    assert "wider --range" in said
    outside = numpy.count_nonzero((truth < -0.0025) | (truth > 1.2775))
    assert json.loads(Path("r.json").read_text())["details"]["clipped_voxels"] == outside
    twinvox("resample -i v.mha -o back.nii")
    numpy.testing.assert_allclose(values_of("back.nii"), truth.clip(0, 1.275), atol=0.00251)


def test_slices_are_axial_and_read_back(twinvox):
    twinvox(f"{FDK} --axial -o true.nii")
    twinvox(f"{FDK} -o {SLICES} --html p.html")
    assert sorted(contents()) == [f"s_{n:04}.tif" for n in range(12)]
    with tifffile.TiffFile("slices/s_0005.tif") as file:
        assert file.imagej_metadata["unit"] == "mm"
        assert file.pages.first.get_resolution() == pytest.approx((1 / 11, 1 / 10))
        numpy.testing.assert_array_equal(file.asarray(), values_of("true.nii")[5])
    tifffile.imwrite("slices/picture.tif", numpy.zeros((3, 5), "u1"))
    twinvox("resample -i slices -o back.h5")
    assert "20 x 22 x 12" in twinvox("info back.h5")
    for name in "slices", SLICES, "back.h5":
        twinvox(f"compare true.nii {name} --max-abs 0")


@pytest.mark.parametrize("notes", [{}, {"notes.txt": b"mine", "s_1.tif": b"mine too"}])
def test_a_run_replaces_all_earlier_slices_and_nothing_else(twinvox, notes):
    twinvox(f"{FDK} -o {SLICES} --backend cuda", code=3, fault="kernel_fault@0:1")
    assert not os.listdir()
    twinvox(f"{FDK} -o {SLICES}")
    for name, content in notes.items():
        Path("slices", name).write_bytes(content)
    earlier = contents()
    shorter = f"fdk {SCAN} --size 20,5,22 -o {SLICES}"
    twinvox(f"{shorter} --backend cuda", code=3, fault="kernel_fault@0:1")
    assert contents() == earlier
    twinvox(shorter)
    assert set(contents()) == {f"s_{n:04}.tif" for n in range(5)} | set(notes)
    assert notes.items() <= contents().items()
    assert os.listdir() == ["slices"]
    for name in "s_0007.tif", "s_0002.tif":
        Path("slices", name).write_text("mine")
        assert f"{name} has the name of a slice" in twinvox(shorter, code=2)


def test_every_way_to_run_gives_the_same_slices(twinvox):
    command = f"{FDK} --type uint16 -o {SLICES}"
    twinvox(command)
    Path("slices").rename("expected")
    twinvox(f"{command} -d 4 --resume --backend cuda", code=3, fault="kernel_fault@0:6")
    assert "Resuming" in twinvox(f"{command} --resume")
    twinvox("compare expected slices")
    shutil.rmtree("slices")
    twinvox(f"verify --keep both -- {command}")
    assert contents("both/cpu") == contents("expected")
    shutil.rmtree("slices")
    jobs = [
        {"name": "a", "args": command.split()},
        {"name": "b", "args": ["compare", "expected", "slices"]},
    ]
    Path("jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs[:1]}))
    twinvox("batch jobs.json --split 2")
    Path("jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
    written = Path("slices/s_0003.tif").stat().st_mtime_ns
    twinvox("batch jobs.json")
    assert Path("slices/s_0003.tif").stat().st_mtime_ns == written
    Path("slices/s_0003.tif").unlink()
    twinvox("batch jobs.json")
    assert len(contents()) == 12


def test_names_and_options_that_mean_no_slices(twinvox):
    for name in "50%dose.tif", "my%20data.tif", "v%04d.mha":
        twinvox(f"{FDK} -o {name}")
        assert Path(name).is_file()
    for words, cause in {
        "-o v.dcm": "needs a number",
        "-o ct/%04d.dcm --type uint8": "16 bits",
        "-o v.mha --range 0,1": "--range is for integers",
        "-o v.mha --type uint8 --range 1,1": "higher value",
        "-o v.mha --like-dicom ..": "for a DICOM output",
        "-o ct/%04d.dcm --like-dicom ..": "no DICOM image",
    }.items():
        assert cause in twinvox(f"{FDK} {words}", code=2)


def test_a_dicom_series_is_valid_and_in_place(twinvox, succeed, need):
    plan = Path(pydicom.__file__).parent / "data/test_files/CT_small.dcm"
    command = f"mbir -n 1 {SCAN} --size 20,22,12 --origin -90,-100,-40 --patient-position FFP --hounsfield 1"
    twinvox(f"{command} -o true.nii")
    twinvox(f"{command} -o ct/%04d.dcm --like-dicom {plan}")
    slices, earlier = (
        [pydicom.dcmread(file) for file in sorted(Path("ct").iterdir())],
        pydicom.dcmread(plan),
    )
    assert len({one.SOPInstanceUID for one in slices}) == 12
    for number, one in enumerate(slices):
        assert one.ImagePositionPatient == [-90, -100, -40 + 10 * number]
        assert (one.ImageOrientationPatient, one.PixelSpacing) == (
            [1, 0, 0, 0, 1, 0],
            [9, 11],
        )
        assert (
            one.PatientPosition,
            one.RescaleType,
            one.RescaleSlope,
            one.RescaleIntercept,
        ) == ("FFP", "HU", 1, 0)
        assert (one.PatientName, one.StudyInstanceUID) == (
            earlier.PatientName,
            earlier.StudyInstanceUID,
        )
        assert one.FrameOfReferenceUID != earlier.FrameOfReferenceUID
        numpy.testing.assert_allclose(one.pixel_array, values_of("true.nii")[number], atol=0.51)
    need("dciodvfy")
    need("dcm2niix")
    twinvox(f"{FDK} -o bare/%d.dcm")
    for name in "ct/0003.dcm", "bare/10.dcm":
        assert not re.search("^Error", succeed("dciodvfy", name), re.MULTILINE)
    succeed("dcm2niix", "-f", "converted", "-o", ".", "ct")
    found, truth = (nibabel.as_closest_canonical(nibabel.load(name)) for name in ("converted.nii", "true.nii"))
    numpy.testing.assert_allclose(found.affine, truth.affine, atol=1e-3)
    numpy.testing.assert_allclose(found.get_fdata(), truth.get_fdata(), atol=0.51)
