"""Ends the calls of daemon threads before the interpreter ends, which would abort the process if one were in C++."""

import atexit
import os
import threading
import time

_PATIENCE = 10  # Seconds. A driver that hangs must not keep the process.
calls: set[object] = set()
"""A token for each call that is under way."""
_is_exiting = False


def leave_if_exiting() -> None:
    if _is_exiting and threading.current_thread().daemon:
        raise SystemExit


@atexit.register
def _wait_for_calls() -> None:
    global _is_exiting
    _is_exiting, deadline = True, time.monotonic() + _PATIENCE
    while calls and time.monotonic() < deadline:
        time.sleep(0.01)


os.register_at_fork(after_in_child=calls.clear)
