"""The arrays of PyTorch, CuPy and JAX, on the host and on a GPU. scripts/test_torch.sh runs this."""

import copy
import gc
import pickle
import sys

import numpy as np
import pytest
import twinvox as tv
from support import ROOT, difference, python

torch = pytest.importorskip("torch")


def on_host(array):
    return (
        array.get() if hasattr(array, "get") else np.asarray(array.cpu() if isinstance(array, torch.Tensor) else array)
    )


@pytest.fixture
def convert(library, backend, monkeypatch):
    """Makes a library's array, on the backend's own device."""
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if library.__name__ == "torch":
        return lambda array: torch.tensor(array, device=backend)
    if library.__name__ == "jax":
        return lambda array: library.device_put(array, library.devices(backend)[0])
    return library.asarray


@pytest.fixture
def library(request):
    return pytest.importorskip(request.param)


def assert_alike(result, given, expected, limit=1e-5):
    assert type(result) is type(given) and result.device == given.device
    assert difference(on_host(result), expected) < limit


@pytest.mark.parametrize(
    ("library", "backend"),
    [("torch", "cpu"), ("torch", "cuda"), ("cupy", "cuda"), ("jax", "cpu"), ("jax", "cuda")],
    indirect=True,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
def test_the_kind_that_goes_in_comes_out(scene, convert, dtype):
    A = scene.projector
    views, volumes = (
        (100 * scene.projections).astype(dtype),
        np.stack([100 * scene.volume, 300 * scene.volume]).astype(dtype),
    )
    for given in (
        convert(views),
        convert(views.transpose(2, 0, 1).copy()).swapaxes(0, 1).swapaxes(1, 2),
        convert(views.repeat(2, 2))[..., ::2],
    ):
        assert_alike(tv.ct.fdk(given, scene.geometry, scene.grid), given, tv.ct.fdk(views, scene.geometry, scene.grid))
        assert_alike(A.T(given), given, A.T(views))
    assert_alike(A(convert(volumes)), given, A(volumes))
    assert_alike(tv.ct.cg(A, given, start=convert(volumes[0])), given, tv.ct.cg(A, views, start=volumes[0]))
    assert_alike(
        tv.ct.Projector(A.geometry, A.grid, layout="astra")(convert(volumes)), given, A(volumes).swapaxes(1, 2)
    )
    for interpolation in ("nearest", "spline"):
        keywords = {"like": tv.Grid((9, 9, 9), 1.7, 3), "interpolation": interpolation}
        result, expected = tv.resample(convert(volumes), **keywords), tv.resample(volumes, **keywords)
        assert_alike(result, given, expected)
        assert on_host(result).dtype == expected.dtype


@pytest.mark.parametrize(
    ("orbit", "keywords"),
    [
        ({}, {"hann": 0.8, "hannY": 0.7, "lowercrop": (1, 2, 0)}),
        ({"proj_iso_x": 25}, {"binning": (2, 2)}),
        ({"in_angle": 3}, {"fov_mask": True}),
        ({"in_angle": 90}, {}),
        ({"arc": 1080, "feed": 15}, {}),
        ({"arc": 400}, {"uppercrop": (0, 0, 3), "lowercrop": (0, 0, 12)}),
        ({}, {"i0": 1000, "rings": 2}),
    ],
)
@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1], [1, 0, 2]])
@pytest.mark.filterwarnings("ignore::twinvox.ResultWarning")
def test_fdk_of_any_scan_in_slabs_across_any_axis(scene, backend, orbit, keywords, order):
    geometry = tv.ct.Geometry.circular(150, (40, 46), 2, sid=200, sdd=300, **orbit)
    grid = tv.Grid((70, 71, 72), 0.45, direction=np.eye(3)[order])
    views = tv.ct.Projector(geometry, scene.grid)(scene.volume)
    views = 1000 * np.exp(-views) if "i0" in keywords else views
    expected, given = tv.ct.fdk(views, geometry, grid, **keywords), torch.tensor(views, device=backend)
    for limit in (None, "4M"):
        with tv.running(gpu_memory=limit):
            assert_alike(tv.ct.fdk(given, geometry, grid, **keywords), given, expected)


def test_out_mixes_the_host_and_the_device(scene, backend):
    expected = tv.ct.fdk(scene.projections, scene.geometry, scene.grid), scene.projector.T(scene.projections)
    for source, target in ((backend, backend), (backend, "cpu"), ("cpu", backend)):
        views, out = (
            torch.tensor(scene.projections, device=source),
            torch.full(scene.grid.shape, torch.nan, device=target),
        )
        assert (
            tv.ct.fdk(views, scene.geometry, scene.grid, out=out) is out
            and difference(on_host(out), expected[0]) < 1e-5
        )
        assert scene.projector.T(views, out=out) is out and difference(on_host(out), expected[1]) < 1e-5


def test_bad_tensors_are_named(scene, backend):
    views = torch.tensor(scene.projections, device=backend)
    spoiled = views.clone()
    spoiled[7, 8, 9] = torch.inf
    assert not scene.projector.T(spoiled).isfinite().all()
    for call, says in (
        (lambda: tv.ct.fdk(spoiled, scene.geometry, scene.grid), "view 7, row 8, column 9"),
        (lambda: tv.ct.fdk(views * 1e38, scene.geometry, scene.grid, wpc=(0, 1e3)), "overflow"),
        (lambda: tv.ct.fdk(views.clone().requires_grad_(), scene.geometry, scene.grid), "only a Projector"),
        (
            lambda: tv.ct.Geometry.circular(9, 9, 1, sid=torch.tensor(9.0, requires_grad=True), sdd=20),
            "no gradient with respect to sid",
        ),
        (lambda: scene.projector.T(views * 1j), "real numbers"),
        (lambda: scene.projector.T(views, out=views.ravel()[: scene.volume.size].view(scene.grid.shape)), "overlaps"),
        (lambda: scene.projector.T(views, out=views.new_zeros(scene.grid.shape).double()), "give float32"),
        (lambda: scene.projector.T(views.to("meta")), "meta"),
    ):
        with pytest.raises(tv.InputError, match=says):
            call()


@pytest.mark.filterwarnings("ignore::twinvox.ResultWarning")
def test_diffusion_and_registration_on_a_device(heads, backend):
    nib = pytest.importorskip("nibabel")
    image, gtab = (
        nib.load(heads / "ap/dwi.nii.gz"),
        (np.loadtxt(heads / "ap/dwi.bval"), np.loadtxt(heads / "ap/dwi.bvec")),
    )
    given = torch.tensor(image.get_fdata(), device=backend)
    results = [
        tv.dwi.correct(
            tv.dwi.Series(tv.Image.from_affine(data, image.affine), gtab, phase_encoding="j", readout=0.05),
            eddy={"iterations": 1},
        ).image
        for data in (given, image.get_fdata())
    ]
    assert_alike(results[0].data, given, results[1].data)
    fits = [
        tv.register(tv.Image(one.data[0], one.grid), tv.Image(one.data[0, 1:], tv.Grid((23, 32, 28), one.grid.spacing)))
        for one in results
    ]
    assert_alike(fits[0].image.data, given, fits[1].image.data)


@pytest.fixture(params=["joseph", "footprint"])
def small(request):
    geometry = tv.ct.Geometry.circular(5, (4, 6), 2, sid=30, sdd=50)
    return tv.ct.Projector(
        geometry,
        geometry.grid((3, 4, 5), 1.3),
        model=request.param,
        layout="astra" if request.param == "joseph" else "views",
    )


def test_opcheck_and_gradcheck(small, backend):
    torch.manual_seed(0)
    for A in (small, small.T):
        x = torch.rand(2, *A.domain_shape, device=backend, requires_grad=True)
        tv.torch.Projector(A)
        for given in (
            x,
            x.detach()[0],
            x.detach().double().transpose(0, 1).contiguous().transpose(0, 1).requires_grad_(),
        ):
            torch.library.opcheck(torch.ops.twinvox.project.default, (given, A._pair.key, A._is_transposed))
        # The map is linear, so a long step is exact, and rises above the rounding of float32.
        limits = {"eps": 0.5, "atol": 1e-5, "rtol": 1e-4, "nondet_tol": 1e-6}
        one = x[0].detach().double().requires_grad_()
        assert torch.autograd.gradcheck(A, one, **limits) and torch.autograd.gradgradcheck(A, one, **limits)


def test_a_layer_in_a_model(scene, backend):
    A = tv.ct.Projector(scene.geometry, scene.grid)
    x = torch.tensor(np.stack([scene.volume, -scene.volume])[:, None], device=backend, requires_grad=True)
    expected = 2 * A.T(A(on_host(x.detach())))
    layer = tv.torch.Projector(A)
    for model in (
        layer,
        copy.deepcopy(layer),
        pickle.loads(pickle.dumps(layer)),
        torch.vmap(layer),
        torch.compile(layer, backend="aot_eager", fullgraph=True),
    ):
        assert difference(on_host(torch.autograd.grad(model(x).square().sum(), x)[0]), expected) < 1e-5
    loss = tv.ct.Projector(scene.geometry, scene.grid)(x).square().sum()
    gc.collect()  # The graph alone keeps that projector.
    loss.backward()
    assert difference(on_host(x.grad), expected) < 1e-5
    assert layer(x.bfloat16()).dtype == torch.float32 and layer(x[:0]).shape == (0, 1, *A.range_shape)


def test_compiled_functions_take_any_projector_and_leave_other_calls_out(scene, backend):
    A, x = scene.projector, torch.tensor(scene.volume, device=backend)
    normal = torch.compile(lambda B, volume: B.T(B(volume)), backend="aot_eager", dynamic=True)
    for B in (A[0::2], A[1::2]):
        assert difference(on_host(normal(B, x)), B.T(B(scene.volume))) < 1e-5
    doubled = torch.compile(lambda views: 2 * tv.ct.fdk(views, A.geometry, A.grid), backend="aot_eager")
    assert difference(on_host(doubled(A(x))), 2 * tv.ct.fdk(scene.projections, A.geometry, A.grid)) < 1e-5


@pytest.mark.parametrize("way", ["operator", "layer", "fdk"])
def test_an_input_that_is_still_being_written(scene, gpu, way):
    """A kernel holds the stream up for a third of a second, and then the input is written."""
    A, source = scene.projector, torch.tensor(scene.projections, device="cuda")
    compute = {
        "operator": A.T,
        "layer": tv.torch.Projector(A.T),
        "fdk": lambda views: tv.ct.fdk(views, A.geometry, A.grid),
    }[way]
    expected = on_host(compute(source))
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
        views = torch.zeros_like(source)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream), tv.running() as run:
            torch.cuda._sleep(600_000_000)
            views.copy_(source)
            assert not stream.query()
            result = compute(views).clone()
            assert way != "layer" or not stream.query()  # That one does not wait.
            views.zero_()
            assert difference(on_host(result), expected) < 1e-6 and run.reports[0].backend == "cuda"


def test_a_cupy_input_that_is_still_being_written(scene, gpu):
    cupy = pytest.importorskip("cupy")
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay() { for (long long t = clock64(); clock64() - t < 600000000;) {} }', "delay"
    )
    source, expected = cupy.asarray(scene.projections), scene.projector.T(scene.projections)
    for stream in (cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.ptds):
        views = cupy.zeros_like(source)
        cupy.cuda.Device().synchronize()
        with stream:
            delay((1,), (1,), ())
            views[...] = source
            assert not stream.done
            assert difference(scene.projector.T(views).get(), expected) < 1e-5


def test_a_card_without_room_for_a_working_copy(scene, gpu):
    with tv.running(gpu_memory=1000) as run, pytest.warns(tv.FallbackWarning, match="working copy"):
        views = scene.projector(torch.tensor(scene.volume, device="cuda"))
    assert difference(on_host(views), scene.projections) < 1e-5 and run.reports[0].backend == "cuda"
    with tv.running(gpu_memory=1000), pytest.raises(tv.BackendError, match="too little memory"):
        tv.ct.fdk(views, scene.geometry, scene.grid)
    with tv.running(backend="cpu") as run:
        assert_alike(scene.projector.T(views), views, scene.projector.T(scene.projections))


@pytest.mark.parametrize(
    ("variables", "says"),
    [
        ({"TWINVOX_PLUGIN_PATH": ""}, "no CUDA plug-in"),
        ({"TWINVOX_TEST_FAULT": "illegal_address@0:1"}, "Arrays on the card are lost"),
    ],
)
def test_arrays_on_a_gpu_do_not_fall_back(gpu, build, variables, says):
    provoked = build / "lib/twinvox-test/libprovoked-gpu.so"
    if "TWINVOX_TEST_FAULT" in variables and not provoked.exists():
        pytest.skip("the tests' plug-ins are not built")
    script = """
        import os, torch
        try:
            tv.ct.fdk(torch.tensor(projections, device="cuda"), geometry, grid)
        except tv.BackendError as error:
            print(error, flush=True)
        os._exit(0)
    """
    assert says in python(script, **({"TWINVOX_PLUGIN_PATH": str(provoked)} | variables))


def test_the_learned_example(succeed, backend):
    assert "times the error of fdk" in succeed(sys.executable, ROOT / "lib/python/examples/learned.py", backend)


def test_forward_mode_and_the_transforms_of_torch_func(small, backend):
    x, tangent = torch.rand(2, *small.domain_shape, device=backend)
    moved, ones = on_host(small(tangent)), torch.ones(small.range_shape, device=backend)
    for A in (small, tv.torch.Projector(small)):
        assert difference(on_host(torch.func.jvp(A, (x,), (tangent,))[1]), moved) < 1e-6
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x, tangent)
            assert difference(on_host(torch.autograd.forward_ad.unpack_dual(A(dual)).tangent), moved) < 1e-6
            with pytest.raises(tv.InputError, match="only a Projector"):
                tv.resample(dual)
        assert difference(on_host(torch.func.vjp(A, x)[1](ones)[0]), on_host(small.T(ones))) < 1e-6
        assert difference(on_host(torch.vmap(A)(tangent[None])[0]), moved) < 1e-6
        curvature = torch.func.hessian(lambda scale, A=A: A(scale * tangent).square().sum())(x.new_ones(()))
        assert float(curvature) == pytest.approx(2 * np.square(moved).sum(), rel=1e-5)
    traced = torch.fx.experimental.proxy_tensor.make_fx(lambda volume: small(volume))(x)
    assert difference(on_host(traced(tangent)), moved) < 1e-6


def test_an_exported_graph_finds_only_its_own_projector():
    python("""
        import torch
        torch.export.save(torch.export.export(tv.torch.Projector(A[::2]), (torch.ones(grid.shape),)), "model.pt2")
    """)
    script = """
        import torch, twinvox.torch
        model, other, x = torch.export.load("model.pt2").module(), A[1::2], torch.rand(grid.shape)
        try:
            model(x)
        except tv.InputError as error:
            print(error)
        same = A[::2]
        assert torch.allclose(model(x), same(x))
    """
    assert "make an equal one first" in python(script)


def test_out_tells_autograd_that_it_was_written(small, backend):
    y, out = torch.rand(small.range_shape, device=backend), torch.ones(small.domain_shape, device=backend)
    loss = (torch.ones_like(out, requires_grad=True) * out).sum()
    small.T(y, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    for unfit in (out[:1].expand(out.shape), torch.complex(out, out).conj().imag):
        with pytest.raises(tv.InputError, match="out is"):
            small.T(y, out=unfit)
