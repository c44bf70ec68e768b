"""Processes that end with their parent, can be stopped in mid-task, and can be replaced once one has died."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, TypeVar

Result = TypeVar("Result")


def granted_cores() -> int:
    """Those that the scheduler has granted, where the system tells."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerPool:
    """Once a worker has died, every task raises BrokenProcessPool until `revive` is called."""

    def __init__(self, size: int, prepare: Callable[[], object] | None = None) -> None:
        self._size, self._prepare = size, prepare
        self._start()

    def _start(self) -> None:
        self._context = _RecordingContext()
        self._executor = ProcessPoolExecutor(self._size, self._context, _start_worker, (self._prepare,))

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._executor.submit(function, *arguments)

    def revive(self) -> None:
        """Leaves a working pool alone, so each caller whose task was lost may ask."""
        try:
            self.submit(os.getpid)
        except BrokenProcessPool:
            self.close()
            self._start()

    def close(self) -> None:
        # A worker may be deep in a huge log, whose result nobody wants now.
        for worker in self._context.workers:
            if worker.is_alive():
                worker.kill()
        self._executor.shutdown(cancel_futures=True)


class _RecordingContext(SpawnContext):
    """Before Python 3.14, an executor has no public way to stop its processes."""

    def __init__(self) -> None:
        self.workers: list[SpawnProcess] = []

    def Process(self, **options: Any) -> SpawnProcess:  # type: ignore[override]
        self.workers.append(SpawnProcess(**options))
        return self.workers[-1]


def _start_worker(prepare: Callable[[], object] | None) -> None:
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if prepare:
        prepare()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
