"""Arrays of any type and layout give what their float32 copies give."""

import threading

import numpy as np
import pytest
import twinvox as tv
from support import difference, python

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "g", ">f4", ">i2", ">f8"]


def scrambled(array, dtype, random):
    """The same values, with axes in any order, steps of either sign, and perhaps an odd address."""
    order, steps = random.permutation(array.ndim), random.choice([-2, -1, 1, 1, 3], array.ndim)
    shape = [array.shape[axis] * abs(steps[axis]) for axis in order]
    offset = random.choice([0, 0, 1])
    memory = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + offset, np.uint8)[offset:]
    view = (
        memory.view(dtype).reshape(shape).transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    )
    view[...] = array
    view.flags.writeable = bool(random.integers(2))
    return view


@pytest.mark.parametrize("dtype", TYPES)
def test_any_type_and_strides(scene, backend, dtype):
    random = np.random.default_rng(TYPES.index(dtype))
    views = np.round(scene.projections * 100).astype(dtype).astype(np.float32)
    volumes = random.integers(0, 100, (2, 1, *scene.grid.shape)).astype(dtype).astype(np.float32)
    expected = tv.ct.fdk(views, scene.geometry, scene.grid), scene.projector(volumes)
    for _ in range(3):
        assert np.array_equal(tv.ct.fdk(scrambled(views, dtype, random), scene.geometry, scene.grid), expected[0])
        assert difference(scene.projector(scrambled(volumes, dtype, random)), expected[1]) < 1e-6


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_other_holders_of_values(scene, backend):
    expected = scene.projector(scene.volume)
    scene.volume.tofile("volume.raw")
    for holder in (
        OnlyDlpack(scene.volume),
        scene.volume.tolist(),
        memoryview(scene.volume),
        np.memmap("volume.raw", np.float32, "r", shape=scene.grid.shape),
    ):
        assert difference(scene.projector(holder), expected) < 1e-6
    assert (
        difference(
            scene.projector(np.broadcast_to(np.float32(2), scene.grid.shape)),
            2 * scene.projector(np.ones(scene.grid.shape)),
        )
        < 1e-6
    )


@pytest.mark.parametrize("chunks", [None, (1, 9, 9), (16, 1, 17)])
@pytest.mark.parametrize("layout", ["views", "astra"])
def test_files_stream_in_and_out(scene, backend, chunks, layout):
    h5py = pytest.importorskip("h5py")
    stored = scene.projections.transpose(1, 0, 2) if layout == "astra" else scene.projections
    with h5py.File("scan.h5", "w") as file:
        views, out = (
            file.create_dataset("views", data=stored, chunks=chunks),
            file.create_dataset("out", scene.grid.shape, "f4"),
        )
        assert tv.ct.fdk(views, scene.geometry, scene.grid, out=out, layout=layout) is out
        assert np.array_equal(out, tv.ct.fdk(scene.projections, scene.geometry, scene.grid))
        batch = file.create_dataset("batch", (2, 1, *stored.shape), "f4", chunks=chunks and (1, 1, *chunks))
        projector = tv.ct.Projector(scene.geometry, scene.grid, layout=layout)
        projector(np.stack([[scene.volume], [2 * scene.volume]]), out=batch)
        assert difference(batch[:], np.stack([[stored], [2 * stored]])) < 1e-5
        assert difference(projector.T(batch)[1, 0], scene.projector.T(2 * scene.projections)) < 1e-5


def test_files_stream_while_the_caller_holds_their_lock():
    """h5py keeps its lock within these loops. In a process of its own, a deadlock ends in a timeout."""
    pytest.importorskip("h5py")
    python("""
        import h5py
        with h5py.File("scan.h5", "w") as file, tv.running(backend="cpu"):
            file["scans/first"], file["volumes/first"] = projections, np.zeros_like(expected)
            for views in file["scans"].values():
                for out in file["volumes"].values():
                    tv.ct.fdk(views, geometry, grid, out=out)
            assert np.array_equal(file["volumes/first"], expected)
    """)


class OnlySliced:
    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def __getitem__(self, key):
        return self.values[key]


def test_ctrl_c_in_a_slice_ends_the_call(scene):
    class Interrupted(OnlySliced):
        def __getitem__(self, key):
            raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        tv.ct.fdk(Interrupted(scene.projections), scene.geometry, scene.grid)
    assert threading.active_count() == before


@pytest.mark.parametrize("interpolation", ["nearest", "linear"])
def test_scaled_integers_in_a_file_are_their_values(interpolation):
    nib = pytest.importorskip("nibabel")
    nib.save(nib.Nifti1Image(np.random.default_rng(0).random((5, 6, 7)), np.eye(4), dtype="i2"), "scaled.nii")
    image = nib.load("scaled.nii")
    result = tv.resample(tv.Image.from_affine(image.dataobj, image.affine), interpolation=interpolation)
    assert difference(result.data.T, image.get_fdata()) < 1e-6


@pytest.mark.parametrize("direction", [np.eye(3), np.eye(3)[[1, 0, 2]]])
def test_slabs_across_any_axis_reach_a_strided_output(scene, backend, direction):
    grid = tv.Grid((20, 19, 21), 1.5, direction=direction)
    out = np.full((21, 19, 40), np.nan, np.float32)[..., ::2].T
    with tv.running(checkpoints="work"):  # That asks for small slabs.
        tv.ct.fdk(scene.projections, scene.geometry, grid, out=out)
    assert difference(out, tv.ct.fdk(scene.projections, scene.geometry, grid)) < 1e-5


def test_an_error_in_the_callers_array_comes_out(scene):
    class Broken:
        shape, dtype = scene.projections.shape, np.float32

        def __getitem__(self, key):
            raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        tv.ct.fdk(Broken(), scene.geometry, scene.grid)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda s: np.zeros(s.grid.shape), "float64.*give float32"),
        (lambda s: np.zeros(s.grid.shape, ">f4"), "give float32"),
        (lambda s: np.zeros(s.grid.shape[::-1], np.float32), r"shape \(17, 23, 29\)"),
        (lambda s: np.broadcast_to(np.float32(0), s.grid.shape), "read-only"),
        (lambda s: s.volume.tolist(), "can be written"),
        (lambda s: s.projections.ravel()[: s.volume.size].reshape(s.grid.shape), "overlaps"),
        (lambda s: s.projections[:17, :23, :29], "overlaps"),
    ],
)
def test_out_is_never_converted(scene, make, says):
    with pytest.raises(tv.InputError, match=says):
        tv.ct.fdk(scene.projections, scene.geometry, scene.grid, out=make(scene))


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda views: views * 1j, "real numbers"),
        (lambda views: views.astype(str), "real numbers"),
        (lambda views: np.ma.masked_greater(views, 0.1), "masked"),
        (lambda views: list(np.ma.masked_greater(views, 0.1)), "masked"),
        (lambda views: OnlySliced(np.ma.masked_greater(views, 0.1)), "masked"),
        (lambda views: views[0], "three axes"),
        (lambda views: views[:0], "empty"),
        (lambda views: "views.tif", "name of a file"),
        (lambda views: None, "real numbers"),
    ],
)
def test_what_cannot_be_read_is_refused(scene, change, says):
    with pytest.raises(tv.InputError, match=says):
        tv.ct.fdk(change(scene.projections), scene.geometry, scene.grid)
