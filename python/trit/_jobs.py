"""Runs the library's calls on threads of their own.

Python raises KeyboardInterrupt only on its main thread, and ctypes drops an exception that is raised
in a callback. So the caller waits in Python, where Ctrl-C reaches it, and then cancels the call."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable
from ctypes import c_void_p
from typing import Any, Generic, TypeVar

from . import _library as c
from ._types import Piece

T = TypeVar("T")


class Job(Generic[T]):
    """One call. `work` gets the job, to pass on its `progress` and to add to its `pieces`."""

    def __init__(self, work: Callable[[Job[T]], T], ended: Callable[[Job[T]], None]) -> None:
        self.cancelled = cancelled = threading.Event()
        self.done = threading.Event()
        self.pieces: queue.SimpleQueue[Piece | None] = queue.SimpleQueue()
        self.progress = c.trit_progress(c.Report(lambda user, done, total: not cancelled.is_set()))
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(work, ended), daemon=True).start()

    def _run(self, work: Callable[[Job[T]], T], ended: Callable[[Job[T]], None]) -> None:
        try:
            self._result = work(self)
        except BaseException as error:
            self._error = error
        self.done.set()
        self.pieces.put(None)
        ended(self)

    def cancel(self) -> None:
        """Returns once the call has ended."""
        self.cancelled.set()
        self.done.wait()

    def next_piece(self) -> Piece | None:
        """None once the call has ended. On Windows, Ctrl-C does not end a wait that has no limit."""
        try:
            while not (self.done.is_set() and self.pieces.empty()):
                with contextlib.suppress(queue.Empty):
                    return self.pieces.get(timeout=0.1)
        except BaseException:
            self.cancel()
            raise
        return None

    def result(self) -> T:
        while self.next_piece():
            pass
        if self._error:
            raise self._error
        return self._result


class Handle:
    """A model's pointer and the calls that use it. Closing ends those first."""

    def __init__(self) -> None:
        self.model = c_void_p()
        self.log = c.trit_log()  # The library calls it for as long as the model is open.
        self._jobs: set[Job[Any]] = set()
        self._lock = threading.RLock()
        self._closed = False

    def start(self, work: Callable[[Job[T]], T]) -> Job[T]:
        with self._lock:
            if self._closed:
                raise ValueError("the model is closed")
            job = Job(work, self._forget)
            self._jobs.add(job)
            return job

    def _forget(self, job: Job[T]) -> None:
        with self._lock:
            self._jobs.discard(job)

    def running(self) -> list[Job[Any]]:
        with self._lock:
            return list(self._jobs)

    def close(self) -> None:
        self._closed = True
        for job in self.running():
            job.cancel()
        c.lib.trit_model_close(self.model)
