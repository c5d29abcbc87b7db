"""Lets the library's threads have work done on the thread that called it."""

import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from typing import Any, TypeVar

Result = TypeVar("Result")
_POLL_SECONDS = 0.05


def _fulfil(reply: Future[Any], work: Callable[[], object]) -> None:
    try:
        reply.set_result(work())
    except Exception as error:  # noqa: BLE001  # Whoever waits for the reply raises it.
        reply.set_exception(error)


class CallerThread:
    """Only the caller may be able to slice an array: within `items()`, for one, it holds the lock of h5py."""

    def __init__(self) -> None:
        self.requests: queue.SimpleQueue[tuple[Future[Any], Callable[[], object]] | None] = queue.SimpleQueue()
        self.has_left = False

    def bound(self, function: Callable[..., Result]) -> Callable[..., Result]:
        """For other threads, during `serve`."""

        def request(*arguments: object) -> Result:
            reply: Future[Result] = Future()
            self.requests.put((reply, functools.partial(function, *arguments)))
            while not self.has_left:
                if wait([reply], _POLL_SECONDS).done:
                    return reply.result()
            raise CancelledError

        return request

    def serve(self, compute: Callable[[], Result]) -> Result:
        """Has another thread compute. After Ctrl-C its next request fails, and so ends it."""
        outcome: Future[Result] = Future()
        outcome.add_done_callback(lambda _: self.requests.put(None))
        computing = threading.Thread(target=_fulfil, args=(outcome, compute), name="twinvox")
        computing.start()
        try:
            while request := self.requests.get():
                _fulfil(*request)
        finally:
            self.has_left = True
            computing.join()
        return outcome.result()
