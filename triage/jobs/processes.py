"""All the processes of the job that this one runs, whatever their session or process group."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.05
# A process that is stuck in a driver can outlive SIGKILL.
_KILL_SECONDS = 5.0


def adopt_orphans() -> None:
    """A rank whose launcher has died then still descends from this process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap_orphans(command: int) -> None:
    """The command's own status is left for whoever waits for it."""
    if sys.platform == "linux":
        with suppress(OSError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != command:
                os.waitpid(ended.si_pid, 0)


def of_the_job() -> list[psutil.Process]:
    """Parents come before their children."""
    return [process for process in psutil.Process().children(recursive=True) if is_alive(process)]


def is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


@contextmanager
def paused() -> Iterator[None]:
    """Meanwhile no rank exits, and no launcher kills one."""
    processes = of_the_job()
    # If triage is killed meanwhile, this shell's input ends, and it lets the job go on.
    command = ["/bin/sh", "-c", 'read _; kill -CONT "$@"', "sh", *(str(process.pid) for process in processes)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as guard:
        try:
            _send(processes, signal.SIGSTOP)
            yield
        finally:
            _send(processes[::-1], signal.SIGCONT)
            guard.kill()


def stop(grace_seconds: float) -> list[int]:
    """Asks each process to end, then kills those that have not. Returns the ids of any that outlive that."""
    asked = of_the_job()
    _send(asked, signal.SIGTERM)
    _send(asked, signal.SIGCONT)
    deadline = time.monotonic() + grace_seconds
    while time.monotonic() < deadline and any(map(is_alive, asked)):
        time.sleep(_POLL_SECONDS)
    deadline = time.monotonic() + _KILL_SECONDS
    # Listed anew each time, since a script may answer a death by starting the next program.
    while (left := list({*filter(is_alive, asked), *of_the_job()})) and time.monotonic() < deadline:
        _send(left, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)
    return sorted(process.pid for process in left)


def _send(processes: Sequence[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
