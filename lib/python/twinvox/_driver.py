"""Lets another process meet the GPU's driver first, since one that crashes or hangs would take this one with it."""

import subprocess
import sys
import threading

from . import _core

# Without the package and NumPy it starts in milliseconds.
_SCRIPT = """
import importlib.machinery, os, sys
loader = importlib.machinery.ExtensionFileLoader("_core", sys.argv[1])
core = loader.create_module(importlib.machinery.ModuleSpec("_core", loader, origin=sys.argv[1]))
loader.exec_module(core)
options = core.RunOptions().with_threads(1)
os.write(1, b"started ")
try:
    core.start_gpu(options.with_device(int(sys.argv[2])) if sys.argv[2:] else options)
finally:
    os.write(1, b"survived")
    os._exit(0)
"""
_REMEDY = "Check nvidia-smi; after a driver update, restart the machine"

_lock = threading.Lock()
_faults: dict[int | None, tuple[str, str] | None] = {}


def fault_at_start(device: int | None, timeout: float) -> tuple[str, str] | None:
    """The kind of fault and its reason, if the driver cannot be survived. Errors that it reports are the library's."""
    if device not in _faults:
        with _lock:
            if device not in _faults:
                _faults[device] = _try_driver(device, timeout)
    return _faults[device]


def _try_driver(device: int | None, timeout: float) -> tuple[str, str] | None:
    if not sys.executable or getattr(sys, "frozen", False):
        return None  # There is no interpreter to start.
    command = [sys.executable, "-I", "-S", "-c", _SCRIPT, _core.__file__, *([] if device is None else [str(device)])]
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        said = child.communicate(timeout=timeout)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        return "hang", f"the NVIDIA driver did not start within {timeout:g} s. {_REMEDY}; or raise gpu_timeout="
    finally:
        child.kill()  # One that hangs in the driver may never end, so nothing waits for it.
    if "started " not in said or "survived" in said:
        return None
    last_words = said.partition("started ")[2].strip().splitlines()[-1:]
    cause = ": ".join([f"status {child.returncode}", *last_words])
    return "crash", f"the NVIDIA driver crashed as it started ({cause}). {_REMEDY}"
