"""Runs programs that may hang, crash or leave children, each with a time limit, and all against one deadline."""

from __future__ import annotations

import json
import math
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import psutil

from triage.doctor import probe

_OUTPUT_BYTES = 4 << 20
_POLL_SECONDS = 0.05
# A process is idle while it uses less than this share of a core, which is enough to poll a lock.
_IDLE_SHARE, _IDLE_WINDOW_SECONDS = 0.02, 1
_DYING_SECONDS = 1
Answer = TypeVar("Answer")


@dataclass
class Run:
    command: Sequence[str]
    # None if it was stopped at its time limit, or never began.
    status: int | None = None
    output: str = ""
    # What a probe told on its marked lines.
    said: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0
    # Of those, since it told that its imports were done.
    seconds_working: float = 0
    # For how long it has been asleep, or waiting for a file or a lock.
    seconds_idle: float = 0


class Processes:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._deadline = seconds, time.monotonic() + seconds
        self._running: dict[int, Run] = {}
        self._starting = threading.Lock()

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def idle(self) -> int:
        return sum(run.seconds_idle > 0 for run in list(self._running.values()))

    def run(
        self,
        command: Sequence[str],
        seconds: float = math.inf,
        env: Mapping[str, str] | None = None,
        gpu_seconds: float = math.inf,
    ) -> Run:
        """In a process group of its own, which is killed afterwards. Raises OSError if it cannot be started.

        A probe has `seconds` for its imports, and `gpu_seconds` from each time that it turns to a GPU.
        """
        run = Run(command)
        with self._starting:
            if not (at_most := self.seconds_left):
                return run
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {}), probe.SECONDS_VARIABLE: str(math.ceil(at_most) + 1)},
                start_new_session=True,
            )
            self._running[process.pid] = run
        try:
            _watch(process, run, seconds, gpu_seconds, at_most)
        finally:
            _kill(process.pid)
            del self._running[process.pid]
        # The next probe may need its GPU, but a process that waits for a failed one can sleep through SIGKILL.
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(_DYING_SECONDS, self.seconds_left))
        return run

    def stop(self) -> None:
        """Kills what still runs, and lets nothing else begin."""
        with self._starting:
            self._deadline = 0
        for group in list(self._running):
            _kill(group)


def in_background(work: Callable[[], Answer]) -> Future[Answer]:
    """Unlike an executor's thread, one that hangs on a dead mount does not keep triage from ending."""
    future: Future[Answer] = Future()

    def settle() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future


class _Activity:
    """Of a process and its children, such as a compiler."""

    def __init__(self, pid: int) -> None:
        self._pid, self._cpu_seconds = pid, 0.0
        self._measured = self._active = time.monotonic()

    def seconds_idle(self) -> float:
        if (window := time.monotonic() - self._measured) >= _IDLE_WINDOW_SECONDS:
            self._measured += window
            before, self._cpu_seconds = self._cpu_seconds, self._cpu_seconds_now()
            if abs(self._cpu_seconds - before) > window * _IDLE_SHARE:
                self._active = self._measured
        return self._measured - self._active

    def _cpu_seconds_now(self) -> float:
        try:
            leader = psutil.Process(self._pid)
            times = [process.cpu_times() for process in (leader, *leader.children(recursive=True))]
        except psutil.Error:
            return 0
        return float(sum(spent.user + spent.system for spent in times))


def _watch(process: subprocess.Popen[bytes], run: Run, seconds: float, gpu_seconds: float, at_most: float) -> None:
    assert process.stdout
    output, began, working_since, activity = bytearray(), time.monotonic(), math.inf, _Activity(process.pid)
    limit = began + seconds
    with process.stdout as pipe, selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < min(limit, began + at_most):
            run.status, run.seconds_idle = process.poll(), activity.seconds_idle()
            if selector.select(_POLL_SECONDS) and (data := os.read(pipe.fileno(), _OUTPUT_BYTES)):
                output += data
                del output[:-_OUTPUT_BYTES]
                if f'{probe.MARK}{{"working"'.encode() in data:
                    working_since = time.monotonic()
                    limit = working_since + gpu_seconds
            elif run.status is not None:
                # The pipe may stay open: a child can hold it.
                break
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
    run.seconds, run.seconds_working = time.monotonic() - began, max(0, time.monotonic() - working_since)
    lines = output.decode(errors="replace").split("\n")
    for line in (line for line in lines if line.startswith(probe.MARK)):
        with suppress(ValueError, TypeError):
            run.said |= json.loads(line.removeprefix(probe.MARK))
    run.output = "\n".join(line for line in lines if not line.startswith(probe.MARK)).strip()


def _kill(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
