"""The CT functions give what the program gives."""

import pickle
import shutil

import numpy as np
import pytest
import twinvox as tv
from support import ROOT, difference, read_image, write_image, write_projections

ORBIT = "-n 50 --sid 200 --sdd 300"
SCAN = "-p . -r ^.*/?views.mha -g geometry.xml --like like.mha -o out.mha"


@pytest.fixture
def files(scene, program):
    program(f"geometry {ORBIT} -o geometry.xml")
    write_projections("views.mha", scene.projections)
    write_image("like.mha", scene.volume, scene.grid)


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, ""),
        ({"hann": 0.8, "hannY": 0.9, "pad": 0.5}, "--hann 0.8 --hannY 0.9 --pad 0.5"),
        (
            {"filter": ("cosine", 0.7), "fov_mask": True, "hounsfield": 0.02},
            "--filter cosine,0.7 --fov-mask --hounsfield 0.02",
        ),
        (
            {"binning": (3, 1), "lowercrop": [0, 2], "wpc": (0, 1, 0.1), "nodisplaced": False},
            "--binning 3,1 --lowercrop 0,2 --wpc 0,1,0.1",
        ),
    ],
)
def test_fdk(scene, files, program, backend, keywords, flags):
    assert program(f"fdk {SCAN} {flags} --backend {backend}") == []
    assert np.array_equal(
        tv.ct.fdk(scene.projections, scene.geometry, scene.grid, **keywords), read_image("out.mha").data
    )


@pytest.mark.parametrize(
    ("method", "keywords", "flags"),
    [
        ("cg", {"iterations": 4, "tv": 0.01}, "-n 4 --tv 0.01"),
        ("sart", {"iterations": 2, "lambda_": 0.5, "positivity": True}, "-n 2 --lambda 0.5 --positivity"),
        ("mbir", {"tolerance": 0.05}, "--tolerance 0.05"),
    ],
)
def test_solvers(scene, files, program, backend, method, keywords, flags):
    program(f"{method} {SCAN} {flags} --backend {backend}")
    volume = getattr(tv.ct, method)(scene.projector, scene.projections, **keywords)
    assert difference(volume, read_image("out.mha").data) < 1e-5
    assert difference(volume, scene.volume) < 0.4


def test_a_solver_takes_arrays_in_place_of_files(scene, files, program, backend):
    weights, mask = np.random.default_rng(0).random(scene.projections.shape, np.float32), np.float32(scene.volume > 0)
    write_projections("weights.mha", weights)
    write_image("mask.mha", mask, scene.grid)
    write_image("start.mha", scene.volume / 2, scene.grid)
    program(f"cg {SCAN} -n 3 --fp Footprint -w weights.mha -m mask.mha -i start.mha --backend {backend}")
    projector = tv.ct.Projector(scene.geometry, scene.grid, model="footprint")
    volume = tv.ct.cg(
        projector, scene.projections, iterations=3, weights=weights, mask=mask > 0, start=scene.volume / 2
    )
    assert difference(volume, read_image("out.mha").data) < 1e-5


@pytest.mark.parametrize("model", ["joseph", "footprint"])
@pytest.mark.parametrize(
    ("make", "orbit", "flags"),
    [
        (
            "circular",
            {"sid": 200, "sdd": 300, "proj_iso_x": 9, "in_angle": 3, "arc": 200},
            "--sid 200 --sdd 300 --proj_iso_x 9 --in_angle 3 --arc 200",
        ),
        ("circular", {"parallel": True, "arc": 180}, "--parallel --arc 180"),
        ("helical", {"sid": 200, "sdd": 300, "turns": 2, "feed": 10}, "--sid 200 --sdd 300 --arc 720 --feed 10"),
    ],
)
def test_projection(scene, files, program, backend, model, make, orbit, flags):
    program(f"geometry -n 50 {flags} -o other.xml")
    program(f"project -i like.mha -g other.xml --size 45,27 --spacing 2 --fp {model} -o out.mha --backend {backend}")
    for geometry in (
        getattr(tv.ct.Geometry, make)(50, (27, 45), 2, **orbit),
        tv.ct.Geometry.from_rtk("other.xml", (27, 45), 2),
    ):
        assert (
            difference(tv.ct.Projector(geometry, scene.grid, model=model)(scene.volume), read_image("out.mha").data)
            < 2e-6
        )


def test_counts_with_flats_and_darks(scene, files, program, backend):
    random = np.random.default_rng(0)
    flat, dark = (random.integers(level, level + 500, (3, 27, 45), np.uint16) for level in (30000, 100))
    counts = np.uint16(dark.mean(0) + (flat.mean(0) - dark.mean(0)) * np.exp(-scene.projections))
    for name, array in (("views", counts), ("flat", flat), ("dark", dark[:1])):
        write_projections(f"{name}.mha", array)
    program(f"fdk {SCAN} --flat flat.mha --dark dark.mha --rings 2 --backend {backend}")
    corrections = {"flat": flat, "dark": dark[0], "rings": 2}
    volume = tv.ct.fdk(counts, scene.geometry, scene.grid, **corrections)
    assert np.array_equal(volume, read_image("out.mha").data)
    assert (
        difference(
            tv.ct.fdk(tv.ct.line_integrals(counts, scene.geometry, **corrections), scene.geometry, scene.grid), volume
        )
        < 1e-5
    )
    program(f"fdk {SCAN} --i0 30500 --backend {backend}")
    assert np.array_equal(tv.ct.fdk(counts, scene.geometry, scene.grid, i0=30500), read_image("out.mha").data)


def test_warnings_are_the_programs_with_keywords(scene, files, program, backend):
    counts = 1000 * np.exp(-10 * scene.projections)
    write_projections("views.mha", counts)
    (said,) = program(f"fdk {SCAN} --backend {backend}")
    with pytest.warns(tv.ResultWarning) as caught:
        tv.ct.fdk(counts, scene.geometry, scene.grid)
    expected = (
        said.partition(" is taken as")[2]
        .replace("--i0", "i0=")
        .replace("--flat", "flat=")
        .replace("--nolineint", "nolineint=")
    )
    assert [str(warning.message).partition(" is taken as")[2] for warning in caught] == [expected]
    assert caught[0].filename == __file__


def test_calibration(program, backend):
    true = tv.ct.Geometry.circular(90, (32, 96), 2, sid=200, sdd=300, proj_iso_x=5)
    rough, grid = tv.ct.Geometry.circular(90, (32, 96), 2, sid=200, sdd=300), true.grid((24, 64, 64), 1.5)
    program("geometry -n 90 --sid 200 --sdd 300 --proj_iso_x 5 -o true.xml")
    program("phantom projections -g true.xml --size 96,32 --spacing 2 --phantomscale 45 -o views.mha")
    program("calibrate -p . -r views.mha --sid 200 --sdd 300 -o found.xml")
    views = read_image("views.mha").data
    with tv.running() as run:
        found = tv.ct.calibrate(views, rough)
    assert np.allclose(found.vectors(), tv.ct.Geometry.from_rtk("found.xml", (32, 96), 2).vectors(), atol=1e-9)
    assert np.allclose(found.vectors(), true.vectors(), atol=0.2) and run.reports[0].figures
    assert np.array_equal(tv.ct.fdk(views, rough, grid, calibrate=True), tv.ct.fdk(views, found, grid))


@pytest.mark.filterwarnings("ignore::twinvox.ResultWarning")
@pytest.mark.parametrize(
    ("name", "keywords", "flags"),
    [
        ("tooth/tooth.h5", {"binning": (4, 1), "rings": 2}, "--binning 4,1 --rings 2"),
        ("diamond-k11/k11-18014.nxs", {}, ""),
        ("zeiss-chip/chip.txrm", {"binning": (2, 2)}, "--binning 2,2"),
    ],
)
def test_real_scans(data, program, backend, name, keywords, flags):
    scan = tv.ct.read_scan(data / "ct" / name, **keywords)
    grid = scan.geometry.grid(shape=(1, 60, 60))
    said = program(f"fdk {flags} --fit --size 60,1,60 -o out.mha --backend {backend} -g", data / "ct" / name)
    expected = read_image("out.mha")
    assert np.allclose(grid.affine, expected.grid.affine)
    with tv.running() as run:
        assert difference(tv.ct.fdk(scan, None, grid), expected.data) < 1e-6
    assert len(run.reports[0].warnings) == len(said)
    assert difference(tv.ct.fdk(tv.ct.line_integrals(scan), scan.geometry, grid), expected.data) < 1e-4


def test_a_switch_that_a_scan_was_read_with_is_not_ignored(data):
    scan = tv.ct.read_scan(data / "ct/tooth/tooth.h5", drift=True)
    with pytest.raises(tv.InputError, match="read with drift=True"):
        tv.ct.line_integrals(scan, drift=False)


@pytest.mark.filterwarnings("ignore::twinvox.ResultWarning")
def test_a_real_folder_of_tiffs_is_read_from_anywhere(data, program, backend, monkeypatch, tmp_path):
    folder = data / "ct/printed-cylinder"
    shutil.copy(folder / "geometry.xml", ".")
    program(
        "fdk -g geometry.xml -r tif --newspacing 0.7 --neworigin=-60,-60 --i0 50000 "
        f"--size 40 --spacing 2 --axial -o out.mha --backend {backend} -p",
        folder / "projections",
    )
    scan = tv.ct.read_scan(
        folder / "projections", regexp="tif", geometry="geometry.xml", newspacing=0.7, neworigin=(-60, -60), i0=50000
    )
    monkeypatch.chdir("/")
    assert np.array_equal(
        tv.ct.fdk(scan, scan.geometry, scan.geometry.grid(40, 2)), read_image(tmp_path / "out.mha").data
    )


def test_one_file_of_views_and_one_that_takes_itk(scene, files, backend):
    pytest.importorskip("tifffile").imwrite("views (1).tif", scene.projections)
    scan = tv.ct.read_scan("views (1).tif", sid=200, sdd=300, newspacing=2)
    assert np.array_equal(tv.ct.fdk(scan, None, scene.grid), tv.ct.fdk(scene.projections, scene.geometry, scene.grid))
    with pytest.raises(tv.InputError, match="views.mha.*SimpleITK"):
        tv.ct.read_scan("views.mha", geometry="geometry.xml")


def test_an_image_places_the_pixels_of_rtks_geometry(scene, files, program, backend):
    sitk = pytest.importorskip("SimpleITK")
    write_image("views.mha", scene.projections, tv.Grid(scene.projections.shape, (2, 2.1, 1), (-43, -28, 0)))
    program(f"fdk {SCAN} --patient-position FFP --backend {backend}")
    geometry = tv.ct.Geometry.from_rtk("geometry.xml", patient_position="ffp")
    volume = tv.ct.fdk(sitk.ReadImage("views.mha"), geometry, sitk.ReadImage("like.mha"))
    assert np.array_equal(sitk.GetArrayViewFromImage(volume), read_image("out.mha").data)
    assert (volume.GetOrigin(), volume.GetDirection()) == (scene.grid.origin, sum(scene.grid.direction, ()))
    with pytest.raises(tv.InputError, match="does not know its pixels"):
        tv.ct.fdk(scene.projections, geometry, scene.grid)
    with pytest.raises(tv.InputError, match="spacing"):
        tv.ct.fdk(sitk.ReadImage("views.mha"), scene.geometry, scene.grid)


def test_astras_conventions(backend):
    """A ball at (x, y, z) falls where ASTRA's manual puts the source and the detector."""
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    geometry = tv.ct.Geometry.from_astra(
        {"type": "cone", "DetectorSpacingX": 2, "DetectorSpacingY": 1.5, "DetectorRowCount": 41, "DetectorColCount": 51,
         "ProjectionAngles": angles, "DistanceOriginSource": 200, "DistanceOriginDetector": 100}
    )  # fmt: skip
    grid = tv.Grid.from_astra({"GridColCount": 41, "GridRowCount": 37, "GridSliceCount": 25, "option": {}})
    assert grid == geometry.grid((25, 37, 41), 1)
    z, y, x = np.ogrid[-12:13, -18:19, -20:21]
    ball = np.exp(-((x - 8) ** 2 + (y + 6) ** 2 + (z - 4) ** 2) / 18)
    projections = tv.ct.Projector(geometry, grid, layout="astra")(ball)
    assert projections.shape == (41, 60, 51)
    # In the first view the source lies at -y, and in the sixteenth at +x.
    for view, across, depth in ((0, 8, 194), (15, -6, 192)):
        seen = projections[:, view]
        middle = [np.sum(seen * index) / seen.sum() for index in np.indices(seen.shape)]
        assert middle == pytest.approx([20 + 4 * 300 / depth / 1.5, 25 + across * 300 / depth / 2], abs=0.03)
    assert difference(tv.ct.fdk(projections, geometry, grid, layout="astra"), ball) < 0.06


def test_vectors_describe_the_same_rays(scene, backend):
    expected = tv.ct.fdk(scene.projections, scene.geometry, scene.grid)
    source, centre, u, v = np.hsplit(scene.geometry.vectors(), 4)
    for geometry, views in (
        (tv.ct.Geometry.from_vectors(source, centre, u, v), scene.projections),
        (tv.ct.Geometry.from_vectors(source, centre, u, -v, (27, 45)), scene.projections[:, ::-1]),
        (pickle.loads(pickle.dumps(scene.geometry)), scene.projections),
        (
            tv.ct.Geometry.circular(50, (27, 45), 2, sid=200, sdd=300, angles=np.arange(50)[::-1] * 7.2),
            scene.projections[::-1],
        ),
    ):
        assert difference(tv.ct.fdk(views, geometry, scene.grid), expected) < 1e-5


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (
            lambda s: tv.ct.fdk(s.projections.transpose(1, 0, 2), s.geometry, s.grid),
            tv.InputError,
            "27 views of 50 rows.*order",
        ),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid, han=1), TypeError, "did you mean 'hann'"),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid, hann=-1), ValueError, "hann= must be at least 0"),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid, hann=True), tv.InputError, "no switch"),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid, fov_mask="no"), tv.InputError, "True or False"),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid, hann=1, filter="hann"), tv.InputError, "not both"),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid, flat="flat.tif"), tv.InputError, "name of a file"),
        (lambda s: tv.ct.fdk(s.projections, s.geometry, s.grid.shape), tv.InputError, "twinvox.Grid"),
        (
            lambda s: tv.ct.fdk(s.projections * np.where(np.arange(45) == 7, np.nan, 1), s.geometry, s.grid),
            tv.InputError,
            "NaN in view .*column 7",
        ),
        (lambda s: tv.ct.fdk(s.projections * 1e38, s.geometry, s.grid, wpc=(0, 1e3)), tv.InputError, "overflow"),
        (lambda s: tv.ct.cg(s.projector.T, s.projections), tv.InputError, "not its transpose"),
        (lambda s: tv.ct.cg(s.projector, s.projections, mask=s.volume.T), tv.InputError, "give an image of that size"),
        (lambda s: tv.ct.Projector(s.geometry, s.grid, model="CudaRayCast"), tv.InputError, "exact transposes"),
        (lambda s: tv.ct.Geometry.circular(9, (4, 4), 1, sid=100), tv.InputError, "give sid= and sdd=, or parallel="),
        (lambda s: tv.ct.Geometry.circular(9, (4, 4), -1, parallel=True), tv.InputError, "positive spacing"),
        (lambda s: tv.ct.Geometry.circular(10**7, (4, 4), 1, parallel=True), tv.InputError, "too large"),
        (lambda s: tv.ct.Geometry.from_astra({"type": "fanflat"}), tv.InputError, "'fanflat' is not supported"),
        (lambda s: tv.ct.read_scan("none.h5"), tv.InputError, "none.h5 does not exist"),
        (lambda s: s.geometry[5:5], tv.InputError, "number of views is 0"),
        (lambda s: tv.Grid((4, 4.5, 4)), tv.InputError, "whole numbers"),
    ],
)
def test_bad_input_is_named(scene, call, error, says):
    with pytest.raises(error, match=says):
        call(scene)


def test_a_pickled_geometry_is_the_same_to_the_last_digit(scene):
    cylinder = tv.ct.Geometry.circular(20, (27, 45), 2, sid=200, sdd=300, rad_cyl=300, proj_iso_y=3, out_angle=2)
    for geometry in (cylinder, tv.ct.Geometry.from_vectors(*np.hsplit(scene.geometry.vectors(), 4), (27, 45))):
        copies = geometry, pickle.loads(pickle.dumps(geometry))
        assert np.array_equal(*(tv.ct.fdk(scene.projections[: len(one)], one, scene.grid) for one in copies))


def test_a_stored_projector_loads():
    """It was pickled with version 1 of the geometry's state."""
    geometry = tv.ct.Geometry.circular(3, (4, 6), 2, sid=30, sdd=50, proj_iso_x=1, in_angle=3)
    A = tv.ct.Projector(geometry, geometry.grid((3, 4, 5), 1.3), layout="astra").T
    stored, views = (ROOT / "tests/stored/projector-1.pickle").read_bytes(), np.arange(72).reshape(A.domain_shape)
    assert difference(pickle.loads(stored)(views), A(views)) < 1e-6
    version, newer = (np.array([number, 6, 4], "<f8").tobytes() for number in (1, 2))
    with pytest.raises(tv.InputError, match="newer twinvox"):
        pickle.loads(stored.replace(version, newer))


def test_projections_that_lie_elsewhere_are_refused(scene):
    placed = tv.Grid(scene.geometry.shape, (2, 2, 1))
    assert (
        difference(scene.projector.T(tv.Image(scene.projections, placed)).data, scene.projector.T(scene.projections))
        == 0
    )
    for grid, says in (
        (tv.Grid(placed.shape, (4, 4, 1), placed.origin), "spacing"),
        (tv.Grid(placed.shape, placed.spacing, (-40, -26, 0)), "origin"),
        (tv.Grid(placed.shape, placed.spacing, placed.origin, np.diag([1, -1, 1])), "direction"),
    ):
        with pytest.raises(tv.InputError, match=says):
            scene.projector.T(tv.Image(scene.projections, grid))
        with pytest.raises(tv.InputError, match=says):
            tv.ct.fdk(tv.Image(scene.projections, grid), pickle.loads(pickle.dumps(scene.geometry)), scene.grid)


def test_a_file_is_not_written_while_it_is_read(scene):
    with pytest.importorskip("h5py").File("scan.h5", "w") as file:
        file["views"] = scene.projections
        with pytest.raises(tv.InputError, match="overlaps"):
            tv.ct.line_integrals(file["views"], scene.geometry, out=file["views"])


@pytest.mark.filterwarnings("ignore::twinvox.ResultWarning")
def test_a_calibration_of_binned_pixels_serves_the_stored_ones(scene):
    geometry = tv.ct.Geometry.circular(120, (40, 96), 1, sid=200, sdd=300)
    shifted = tv.ct.Geometry.circular(120, (40, 96), 1, sid=200, sdd=300, proj_iso_x=3)
    views, binning = tv.ct.Projector(shifted, scene.grid)(scene.volume), (2, 2, 1)
    for given in (geometry, tv.ct.Geometry.from_vectors(*np.hsplit(geometry.vectors(), 4), (40, 96))):
        found = tv.ct.calibrate(views, given, binning=binning)
        assert difference(*(tv.ct.fdk(views, one, scene.grid) for one in (found, shifted))) < 0.03
    binned = tv.ct.line_integrals(tv.Image(views, tv.Grid(views.shape, origin=0)), geometry, binning=binning)
    assert binned.grid.spacing[:2] == (2, 2)
