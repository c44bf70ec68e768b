"""Runs programs that may hang, crash or leave children, all against one deadline."""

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

from triage.doctor import probe

_OUTPUT_BYTES = 4 << 20
_POLL_SECONDS = 0.05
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


class Processes:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._deadline = seconds, time.monotonic() + seconds
        self._groups: set[int] = set()
        self._starting = threading.Lock()

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def run(self, command: Sequence[str], seconds: float = math.inf, env: Mapping[str, str] | None = None) -> Run:
        """In a process group of its own, which is killed afterwards. Raises OSError if it cannot be started."""
        with self._starting:
            if not (seconds := min(seconds, self.seconds_left)):
                return Run(command)
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {}), probe.SECONDS_VARIABLE: str(math.ceil(seconds) + 1)},
                start_new_session=True,
            )
            self._groups.add(process.pid)
        try:
            return _watch(process, command, seconds)
        finally:
            # Not waited for: a process that waits for a failed GPU can sleep through SIGKILL.
            _kill(process.pid)
            self._groups.discard(process.pid)

    def stop(self) -> None:
        """Kills what still runs, and lets nothing else begin."""
        with self._starting:
            self._deadline = 0
        for group in list(self._groups):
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


def _watch(process: subprocess.Popen[bytes], command: Sequence[str], seconds: float) -> Run:
    assert process.stdout
    run, output, began, working_since = Run(command), bytearray(), time.monotonic(), math.inf
    with process.stdout as pipe, selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() - began < seconds:
            run.status = process.poll()
            if selector.select(_POLL_SECONDS) and (data := os.read(pipe.fileno(), _OUTPUT_BYTES)):
                output += data
                del output[:-_OUTPUT_BYTES]
                if f'{probe.MARK}{{"working"'.encode() in data:
                    working_since = time.monotonic()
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
    return run


def _kill(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
