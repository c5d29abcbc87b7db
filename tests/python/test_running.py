"""Fallback, progress, interruption and checkpoints. A test that breaks a GPU has an interpreter of its own."""

import os
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import twinvox as tv
from support import ROOT, difference, python


@pytest.fixture(scope="module")
def modules(build):
    folder = build / "lib/twinvox-test"
    return folder if folder.is_dir() else pytest.skip("the tests' plug-ins are not built")


FALLS_BACK = """
    with warnings.catch_warnings(record=True) as caught, tv.running(gpu_timeout={timeout}) as run:
        assert np.allclose(tv.ct.fdk(projections, geometry, grid), expected, atol=1e-5)
    print(run.reports[0].backend, [(one.kind, one.action) for one in run.reports[0].fallbacks])
    print(*(f"{{one.category.__name__}}: {{one.message}}" for one in caught))
    try:
        with tv.running(backend="cuda"):
            tv.ct.fdk(projections, geometry, grid)
    except tv.BackendError as error:
        print("refused:", error)
"""


@pytest.mark.parametrize(
    ("fault", "kind", "says"),
    [
        ("wrong_architecture@0:open", "wrong_architecture", "injected"),
        ("wrong@0:check", "wrong_answer", "differs from the CPU's"),
        (
            "kernel_fault@0:1",
            "kernel_fault",
            "spoiled the card's context, which all CUDA code in this process shares, PyTorch",
        ),
        ("abort@0:open", "crash", "crashed as it started (status -6)"),
        ("exit@0:check", "crash", "crashed as it started"),
        ("hang@0:open", "hang", "did not start within 1 s"),
    ],
)
def test_the_cpu_finishes(modules, fault, kind, says):
    script = FALLS_BACK.format(timeout=1 if kind == "hang" else 20)
    lines = python(
        script, TWINVOX_PLUGIN_PATH=str(modules / "libpretend-gpu.so"), TWINVOX_TEST_FAULT=fault
    ).splitlines()
    assert lines[0] == f"cpu [('{kind}', 'cpu')]"
    assert lines[1].startswith("FallbackWarning: Using the CPU") and says in lines[1]
    assert lines[2].startswith("refused:") and says in lines[2]


def test_the_real_plug_in_survives_a_driver_that_crashes(modules):
    if not (modules / "driver").is_dir():
        pytest.skip("built without CUDA")
    said = python(FALLS_BACK.format(timeout=20), LD_LIBRARY_PATH=str(modules / "driver"), TWINVOX_TEST_DRIVER="abort")
    assert said.startswith("cpu [('crash', 'cpu')]") and "fake driver: giving up" in said


def test_a_small_card_gets_smaller_pieces(modules):
    said = python(
        FALLS_BACK.format(timeout=20),
        TWINVOX_PLUGIN_PATH=str(modules / "libpretend-gpu.so"),
        TWINVOX_TEST_FREE_MEMORY="1M",
    )
    assert said.startswith("cuda [('out_of_memory', 'smaller_pieces')]\nFallbackWarning") and "refused" not in said


def test_no_gpu_is_in_the_report_and_no_warning_and_import_touches_no_driver():
    script = """
        assert "libtwinvox-cuda" not in open("/proc/self/maps").read()
    """
    lines = python(
        script + FALLS_BACK.format(timeout=20).replace("\n    ", "\n        "), CUDA_VISIBLE_DEVICES=""
    ).splitlines()
    assert lines[0].startswith("cpu [('no_") and lines[1] == "" and lines[2].startswith("refused:")


@pytest.mark.parametrize("card", ["pretended", "real"])
def test_a_forked_child_uses_the_cpu(request, card):
    variables = (
        {"TWINVOX_PLUGIN_PATH": str(request.getfixturevalue("modules") / "libpretend-gpu.so")}
        if card == "pretended"
        else request.getfixturevalue("gpu") or {}
    )
    script = """
        import multiprocessing
        def work(_):
            with tv.running() as run:
                assert np.allclose(tv.ct.fdk(projections, geometry, grid), expected, atol=1e-4)
            return run.reports[0].backend
        print(work(0), *multiprocessing.get_context("fork").Pool(2).map(work, range(2)), work(0))
    """
    said = python(script, **variables)
    assert said.startswith("cuda cpu cpu cuda") and "forked after its parent had started CUDA" in said


def test_progress_is_shown_on_the_callers_thread(scene, backend, capsys):
    class Bar:
        steps, is_closed = [], False

        def __init__(self, total, desc, unit):
            assert (total, desc) == (100, "cg")

        def update(self, step):
            Bar.steps.append(step)

        def close(self):
            Bar.is_closed = True

    seen = []
    for progress in (Bar, True, lambda share: seen.append((threading.current_thread(), share))):
        with tv.running(progress=progress):
            tv.ct.cg(scene.projector, scene.projections, iterations=2)
    assert sum(Bar.steps) == 100 and Bar.is_closed and "cg: [####" in capsys.readouterr().err
    assert seen[-1][1] == 1 and {thread for thread, _ in seen} == {threading.current_thread()}


def test_ctrl_c_stops_work_that_runs_without_the_gil(scene, backend):
    """The signal comes from another Python thread, which runs only if the GIL is free."""
    has_started = threading.Event()
    sender = threading.Thread(target=lambda: has_started.wait() and os.kill(os.getpid(), signal.SIGINT))
    sender.start()
    with pytest.raises(KeyboardInterrupt), tv.running(progress=lambda share: has_started.set()):
        tv.ct.sart(scene.projector, scene.projections, iterations=100_000)
    sender.join()
    assert difference(scene.projector(scene.volume), scene.projections) < 1e-5


class Interrupting:
    """An output that fails once it has taken some slabs."""

    def __init__(self, shape, slabs):
        self.shape, self.dtype, self.slabs = shape, np.dtype(np.float32), slabs

    def __getitem__(self, key):
        raise NotImplementedError

    def __setitem__(self, key, values):
        self.slabs -= 1
        if self.slabs < 0:
            raise KeyboardInterrupt


@pytest.mark.parametrize("change", [None, "option", "pixel", "damage"])
def test_checkpoints_keep_slabs_of_the_same_call(scene, backend, change):
    grid, views, hann = scene.geometry.grid((40, 20, 20), (1.5, 1.5, 0.6)), scene.projections.copy(), 0.9
    with tv.running(checkpoints="work") as run:
        with pytest.raises(KeyboardInterrupt):
            tv.ct.fdk(views, scene.geometry, grid, hann=hann, out=Interrupting(grid.shape, 1))
        hann, views[9, 13, 22] = 0.8 if change == "option" else hann, 0 if change == "pixel" else views[9, 13, 22]
        if change == "damage":
            next(Path("work").glob("*/scratch/band-0.record")).write_text("twinvox")
        with pytest.warns(tv.ResultWarning, match="starting over") if change == "damage" else tv.running():
            volume = tv.ct.fdk(views, scene.geometry, grid, hann=hann)
    assert any(note.startswith("Resuming with") for note in run.reports[0].notes) == (change is None)
    assert difference(volume, tv.ct.fdk(views, scene.geometry, grid, hann=hann)) < 1e-5
    assert len(os.listdir("work")) == (change in ("option", "pixel"))


def stored_call(**keywords):
    """library-1.tar.xz holds the folder "work" as this left it with out=Interrupting(shape, 2)."""
    geometry = tv.ct.Geometry.circular(24, (40, 16), 1, sid=100, sdd=150)
    views = np.pad(np.arange(24 * 40 * 8).reshape(24, 40, 8) % 7 / 8, [(0, 0), (0, 0), (4, 4)])
    with tv.running(backend="cpu", checkpoints="work") as run:
        return tv.ct.fdk(views, geometry, geometry.grid((40, 6, 6), 0.5), hann=0.9, **keywords), run.reports[0].notes


def test_a_stored_checkpoint_resumes():
    expected, _ = stored_call()
    shutil.unpack_archive(ROOT / "tests/stored/library-1.tar.xz")
    volume, notes = stored_call()
    assert any(note.startswith("Resuming with") for note in notes)
    assert difference(volume, expected) < 1e-4


def test_checkpoints_outlast_a_driver_that_crashes_later(modules):
    script = """
        import os
        with tv.running(checkpoints="work") as run:
            volume = tv.ct.cg(A, projections, iterations=12)
        with tv.running(backend="cpu"):
            assert np.allclose(volume, tv.ct.cg(A, projections, iterations=12), atol=1e-4)
        print(*run.reports[0].notes)
    """
    slow = " ".join(f"slow@0:{call}" for call in range(8, 11))
    with pytest.raises(AssertionError):
        python(script, TWINVOX_PLUGIN_PATH=str(modules / "libpretend-gpu.so"), TWINVOX_TEST_FAULT=f"{slow} abort@0:20")
    assert "Resuming with" in python(script, TWINVOX_PLUGIN_PATH="")


def test_blocks_nest(scene):
    with tv.running(backend="cpu", threads=1) as outer:
        with tv.running(threads=3, memory="4G") as inner:
            scene.projector(scene.volume)
        scene.projector(scene.volume)
    assert [report.notes[-1].rpartition(", ")[2] for report in outer.reports] == ["3 threads)", "1 thread)"]
    assert inner.reports == outer.reports[:1]


@pytest.mark.parametrize(
    "keywords",
    [{"backend": "gpu"}, {"threads": 0}, {"memory": "much"}, {"gpu_memory": -1}, {"progress": 5}, {"gpu_timeout": 0}],
)
def test_bad_settings_are_refused(keywords):
    with pytest.raises(tv.InputError):
        tv.running(**keywords)


def test_reading_a_scan_leaves_the_signal_handlers_alone(data):
    script = f"""
        import ctypes, signal
        def handler():
            action = ctypes.create_string_buffer(256)
            ctypes.CDLL(None).sigaction(signal.SIGSEGV, None, action)
            return action.raw[:8]
        before = handler()
        tv.ct.read_scan({str(data / "ct/tooth/tooth.h5")!r})
        print(handler() == before != bytes(8))
    """
    assert python(script, "-X", "faulthandler") == "True\n"


@pytest.mark.parametrize("call", ["tv.ct.cg(A, projections, iterations=9999)", "geometry.grid()"])
def test_the_interpreter_ends_cleanly_while_a_daemon_thread_computes(call):
    python(f"""
        import threading, time
        threading.Thread(target=lambda: [{call} for _ in range(10**9)], daemon=True).start()
        time.sleep(0.3)
    """)
