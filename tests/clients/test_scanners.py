"""A scanner's files give the volume of the line integrals and the geometry that they stand for, or are refused."""

import os
import subprocess
from pathlib import Path

import h5py
import nibabel
import numpy
import pytest
import scanner_files as write
import tifffile
from scanner_files import COLUMNS, COUNTS, DARKS, FLATS, HALF_TURN, ROWS, TURN, VIEWS
from test_formats import dataset, plane_of, save_dicom

CONE = {"sid": 100, "sdd": 200}
FDK = ["fdk", "--backend=cpu", "--threads=3", "--size=10", "--spacing=0.4", "-o", "v.nii"]


@pytest.fixture
def twinvox(build, succeed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(tmp_path))
    return lambda *words, code=0: succeed(build / "bin/twinvox", *map(str, words), code=code)


@pytest.fixture
def volume(twinvox):
    def reconstruct(*words):
        twinvox(*FDK, *words)
        return nibabel.as_closest_canonical(nibabel.load("v.nii", mmap=False)).get_fdata()

    return reconstruct


@pytest.fixture
def meant(volume):
    """The volume of some transmissions with pixels of 0.5 mm. Offsets are in pixels."""

    def reconstruct(through, angles, sid=50, sdd=0, right=0.0, down=0.0):
        tifffile.imwrite("meant.tif", -numpy.log(through).astype("f4"), photometric="minisblack")
        views = "".join(
            f"<Projection><GantryAngle>{angle % 360}</GantryAngle><ProjectionOffsetX>{x / 2}</ProjectionOffsetX>"
            f"<ProjectionOffsetY>{y / 2}</ProjectionOffsetY></Projection>"
            for angle, x, y in numpy.broadcast(angles, right, down)
        )
        Path("meant.xml").write_text(
            f'<RTKThreeDCircularGeometry version="3"><SourceToIsocenterDistance>{sid}</SourceToIsocenterDistance>'
            f"<SourceToDetectorDistance>{sdd}</SourceToDetectorDistance>{views}</RTKThreeDCircularGeometry>"
        )
        origin = f"--neworigin={(1 - COLUMNS) / 4},{(1 - through.shape[1]) / 4},0"
        return volume("-g", "meant.xml", "-p.", "-r", "^meant.tif", "--newspacing=0.5", origin)

    return reconstruct


def same(found, expected):
    assert numpy.linalg.norm(found - expected) < 2e-5 * numpy.linalg.norm(expected)


def corrected(flat):
    return (COUNTS - DARKS.mean(0)) / (flat - DARKS.mean(0))


def between(before, after, first, last):
    share = ((numpy.arange(VIEWS) - first) / (last - first))[:, None, None]
    return (1 - share) * before + share * after


def edit(name, old, new):
    content = Path(name).read_bytes()
    assert old.encode() in content
    Path(name).write_bytes(content.replace(old.encode(), new.encode()))


def test_data_exchange_in_any_storage(volume, meant):
    expected = meant(corrected(FLATS.mean(0)), HALF_TURN)
    for storage in [
        {"dtype": ">i4", "user": 512},
        {"chunks": (5, ROWS, COLUMNS), "libver": "latest"},
        {"chunks": (1, ROWS, COLUMNS), "user": 512},
        {"chunks": (1, ROWS, COLUMNS), "compression": "gzip", "shuffle": True},
        {"chunks": (5, 7, 9), "compression": "gzip", "shuffle": True, "dtype": "f8"},
        {"chunks": (VIEWS, 1, COLUMNS), "fletcher32": True, "compression": "gzip"},
    ]:
        same(volume("-g", write.exchange(**storage)), expected)
    with h5py.File("a.h5", "a") as file:
        file.move("exchange/data", "source")
        halves = h5py.VirtualLayout(COUNTS.shape, "f4")
        for side in slice(9), slice(9, None):
            halves[:, :, side] = h5py.VirtualSource(file["source"])[:, :, side]
        file.create_virtual_dataset("exchange/data", halves)
    same(volume("-g", "a.h5"), expected)
    same(volume("-g", "meant.xml", "-p.", "-r", "a.h5"), expected)


def test_large_chunks_are_read_in_bands(volume, meant):
    integrals = numpy.random.default_rng(3).random((VIEWS, 700, COLUMNS))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("exchange/data", data=integrals, chunks=(8, 25, 10), compression=1)
    expected = meant(numpy.exp(-integrals), numpy.linspace(0, 180, VIEWS))
    same(volume("-g", "a.h5", "--newspacing=0.5"), expected)


def test_nxtomo_and_bare_nexus(twinvox, volume, meant):
    through = corrected(between(FLATS[:2].mean(0), FLATS[2:].mean(0), -0.5, VIEWS - 0.5))
    expected = meant(through, HALF_TURN, right=-0.75)
    same(volume("-g", write.nxtomo()), expected)
    with h5py.File(write.nxtomo("moved.h5"), "a") as file:
        file.move("entry0000/sample", "entry0000/data")
        for name in "data", "image_key":
            file.move(f"entry0000/instrument/detector/{name}", f"entry0000/data/{name}")
    same(volume("-g", "moved.h5"), expected)
    assert "Energy: 19 keV" in twinvox("info", ".")
    with h5py.File("b.nxs", "w") as file:
        file["entry/instrument/camera/image_key"] = file["entry/instrument/absent/image_key"] = write.KEYS
        file["entry/instrument/camera/data"] = h5py.ExternalLink("a.nx", "entry0000/instrument/detector/data")
        file["entry/instrument/absent/data"] = file["entry/camera/theta_set"] = h5py.ExternalLink("gone.h5", "x")
        file["entry/camera/current"], file["entry/camera/theta"] = numpy.arange(20) * 9.0, write.FRAME_ANGLES
    same(volume("-g", "b.nxs", "--newspacing=0.5", "--axis-column=12.25"), expected)
    assert "--entry: /entry0000, /other" in twinvox("info", write.nxtomo(entry="other"), code=2)
    twinvox("info", "a.nx", "--entry=other")
    with h5py.File("raw/0.h5", "w") as file:
        file["frames"] = COUNTS[:3]
    assert "takes other frames than /frames in raw/0.h5" in twinvox("info", "b.nxs", code=2)
    os.remove("raw/0.h5")
    assert "missing file raw/0.h5" in twinvox("info", "b.nxs", code=2)


def test_hdf5_that_does_not_add_up_is_named(twinvox):
    def changed(name, **new):
        with h5py.File(write.exchange(), "a") as file:
            del file["exchange"][name]
            made = file["exchange"].create_dataset(name, **new)
            if "shape" in new:
                made[:7] = COUNTS[:7]
        return twinvox("info", "a.h5", code=2)

    assert "frame 7 of /exchange/data in a.h5" in changed("data", shape=COUNTS.shape, chunks=(1, 5, 5), dtype="u2")
    assert "filter LZF (32000)" in changed("data", data=COUNTS, compression="lzf")
    assert "11 angles for 12 views" in changed("theta", data=HALF_TURN[1:])
    assert "the angle nan" in changed("theta", data=HALF_TURN * numpy.nan)
    assert "has 23 x 20 pixels" in changed("data_white", data=FLATS[..., 1:])


def test_zeiss(twinvox, volume, meant):
    through, (right, down) = write.tall(COUNTS / FLATS.mean(0)), write.SHIFTS.astype(float)
    same(volume("-g", write.zeiss()), meant(through, -TURN, **CONE, right=right + 1.5, down=down))
    assert "no ImageData1/Image13" in twinvox("info", write.zeiss(NoOfImages=13), code=2)
    assert "AcquisitionMode 2" in twinvox("info", write.zeiss(AcquisitionMode=2), code=2)
    assert "Image1 has 4800 bytes" in twinvox("info", write.zeiss(DataType=10), code=2)


def test_bruker(twinvox, volume, meant):
    same(volume("-g", write.bruker()), meant(COUNTS / 9500, -18.5 * numpy.arange(VIEWS), **CONE))
    numpy.savetxt("angles.txt", TURN)
    edit("b2.log", "Camera Pixel", "Camera\u00a0Pixel")
    expected = meant(COUNTS / 9500, -TURN, **CONE, right=1.5)
    same(volume("-g", "b2.log", "--angles=angles.txt", "--axis-column=10"), expected)
    os.remove("b20011.tif")
    assert "12 or 13 images" in twinvox("info", "b2.log", code=2)
    os.remove("b20004.tif")
    assert "skip from b20003.tif to b20005.tif" in twinvox("info", "b2.log", code=2)
    edit("b2.log", "ROUND", "SPIRAL")
    assert "SPIRAL" in twinvox("info", "b2.log", code=2)


def test_waygate(twinvox, volume, meant):
    pose = CONE | {"right": 1.25, "down": -1}
    same(volume("-g", write.waygate()), meant(COUNTS / 9500, TURN, **pose))
    twinvox("info", write.waygate("20200131100000123.pca"))
    os.truncate("w 1.pcp", os.path.getsize("w 1.pcp") - 58)
    assert "w 1.pcp: the line" in twinvox("info", "w 1.pca", code=2)
    os.remove("w 1.pcp")
    edit("w 1.pca", ".", ",")
    same(volume("-g", "w 1.pca"), meant(COUNTS / 9500, 30 * numpy.arange(VIEWS), **pose))
    edit("w 1.pca", "DimX=24", "DimX=48")
    assert "DimX" in twinvox("info", "w 1.pca", code=2)
    edit("w 1.pca", "Active=0", "Active=1")
    assert "helical" in twinvox("info", "w 1.pca", code=2)


def test_nikons_polynomial(volume, meant):
    text = "SrcToObject=100; SrcToDetector=200; DetectorPixelSizeX=0.5; DetectorPixelSizeY=0.5; WhiteLevel=9500; "
    text += f"Projections={VIEWS}; AngularStep=30; CoefX1=0.5; CoefX2=0.25; Scale=2"
    integrals = -numpy.log(COUNTS / 9500)
    expected = meant(numpy.exp(-integrals - integrals**2 / 2), -30 * numpy.arange(VIEWS), **CONE)
    same(volume("-g", write.ini("n.xtekct", text, "n_%04d.tif", COUNTS, 1)), expected)


def test_an_edf_series_with_its_angles(twinvox, volume, meant):
    for number, view in enumerate(COUNTS):
        write.edf(f"s1{number:04}.edf", view.astype(">u2" if number % 2 else "<u2"))
    write.edf("dark.edf", *DARKS.astype("i4"))
    write.edf("refHST0000.edf", FLATS[0].astype("f4"))
    write.edf(f"refHST{VIEWS:04}.edf", FLATS[1].astype("f4"))
    expected = meant(corrected(between(FLATS[0], FLATS[1], 0, VIEWS)), HALF_TURN, right=-1.5)
    options = ["-p.", "-r", "edf$", "--parallel", "--newspacing=0.5", "--axis-column=13", "--angles=a.txt"]
    for text in [
        "\ufeffangle (deg)\r\n" + "\r\n".join(map(str, HALF_TURN)),
        ", ".join(map(str, numpy.radians(HALF_TURN))),
        "".join(f"{number}\t{angle}\n" for number, angle in enumerate(HALF_TURN, 1)),
        "theta;ring\n" + "".join(f"{angle};200\n" for angle in HALF_TURN),
    ]:
        Path("a.txt").write_text(text)
        same(volume(*options), expected)
    for text, cause in [
        ("0\n90\n", "2 angles"),
        ("".join(f"{k},{k}5\n" for k in range(VIEWS)), "decimal"),
        ("view,angle\n" + "".join(f"{k},\n" for k in range(VIEWS)), "no list"),
    ]:
        Path("a.txt").write_text(text)
        assert cause in twinvox("info", *options, code=2)
    assert "--axis-column" in twinvox("info", "-g", "meant.xml", "-p.", "-r", "edf$", "--axis-column=3", code=2)


def test_a_series_is_chosen_from_a_dicom_folder(twinvox):
    for number, name, planes, kind in (7, "Soft", 3, "AXIAL"), (12, "Bone", 4, "AXIAL"), (1, "Scout", 1, "LOCALIZER"):
        for plane in range(planes):
            fields = dataset(**plane_of(numpy.eye(4), plane), SeriesNumber=number, SeriesDescription=name)
            fields.ImageType = ["ORIGINAL", "PRIMARY", kind]
            save_dicom(f"ct/{name}{plane}", numpy.full((4, 5), number, "u2"), fields, series=f"1.{number}")
    resample = ["resample", "--backend=cpu", "-i", "ct", "-o", "v.nii"]
    assert twinvox(*resample, code=2).endswith("--series: 7 ('Soft', 3 slices), 12 ('Bone', 4 slices)\n")
    assert "no series 1" in twinvox(*resample, "--series=1", code=2)
    twinvox(*resample, "--like=ct", "--series=12,1.7")
    numpy.testing.assert_array_equal(nibabel.load("v.nii").get_fdata(), numpy.full((4, 5, 3), 12))
    assert "Series 12 ('Bone', 4 slices)" in twinvox("info", "ct")


def test_real_scans(twinvox):
    data = Path(os.environ.get("TWINVOX_TEST_DATA", "/nonexistent")) / "ct"
    if not data.exists():
        pytest.skip("no data in TWINVOX_TEST_DATA")
    assert "181 views from 0 to 179.006 degrees" in twinvox("info", data / "tooth")
    assert "Flats: 100, in 2 groups; darks: 100" in twinvox("info", data / "diamond-k11")
    twinvox("weight", "--backend=cpu", "-g", data / "zeiss-chip/chip.txrm", "--nolineint", "-o", "v.nii")
    sums = nibabel.load("v.nii").get_fdata().sum((0, 1))
    assert sums.tolist() == [4280467, 5708686, 6420958, 6923329, 6523982, 5553009, 4079730]


def damaged_scans():
    """The file to damage, and the options that read it."""
    yield write.exchange(chunks=(2, 9, COLUMNS), compression="gzip", shuffle=True), ["-g", "a.h5"]
    yield write.nxtomo(), ["-g", "a.nx"]
    yield write.zeiss(), ["-g", "a.txrm"]
    yield write.bruker(), ["-g", "b2.log"]
    yield write.waygate(), ["-g", "w 1.pca"]
    yield "w 1.pcp", ["-g", "w 1.pca"]
    yield write.edf("a.edf", *COUNTS[:3]), ["-p.", "-r", "a.edf", "--parallel"]


@pytest.mark.usefixtures("twinvox")
def test_damage_is_refused_or_harmless_to_the_program(build):
    """TWINVOX_FUZZ gives more rounds, and TWINVOX_FUZZ_PROGRAM a program built with sanitizers."""
    program = os.environ.get("TWINVOX_FUZZ_PROGRAM", build / "bin/twinvox")
    for name, options in damaged_scans():
        whole = numpy.fromfile(name, "u1")
        # Damage to pixels shows nothing, and most of a header is zeros.
        places = numpy.flatnonzero(numpy.isin(numpy.convolve(whole == 0, numpy.ones(5), "same"), [2, 3, 4]))
        places = places if len(places) > 100 else numpy.flatnonzero(whole != 32)[:600]
        for seed in range(int(os.environ.get("TWINVOX_FUZZ", "4"))):
            random, content = numpy.random.default_rng(seed), whole.copy()
            hit = random.choice(places, 1 + seed % 8)
            content[hit] = random.choice([0, 1, 127, 255, *b"-9e=\n", *random.integers(256, size=6)], len(hit))
            is_cut = seed % 20 == 0
            (whole[: random.integers(len(whole) // 2)] if is_cut else content).tofile(name)
            done = subprocess.run([program, *FDK, *options], capture_output=True, timeout=100, check=False)
            said = done.stderr.decode(errors="replace")
            assert done.returncode in (0, 2) and "runtime error" not in said, (name, seed, said)
            assert not is_cut or (done.returncode == 2 and name in said), (name, seed, said)
        whole.tofile(name)
