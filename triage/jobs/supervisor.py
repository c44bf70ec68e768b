"""Runs a command as if triage were not there, and keeps a transcript of its output."""

from __future__ import annotations

import errno
import os
import select
import shutil
import signal
import subprocess
import termios
import threading
import time
import tty
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from triage.jobs.transcript import Transcript
from triage.limits import MB

if TYPE_CHECKING:
    from triage.jobs.stall_watch import StallWatch

_FORWARDED = {signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU")}
_AWAITED = _FORWARDED | {signal.SIGCHLD, signal.SIGWINCH}
_LINGER_SECONDS = 1.0


class _Channel(threading.Thread):
    """Copies one of the command's outputs to ours. The command sees a terminal if ours is one."""

    def __init__(self, target: int, transcript: Transcript, watch: StallWatch | None) -> None:
        super().__init__(daemon=True)
        self._to, self._transcript, self._watch = target, transcript, watch
        self._from, self.inlet = os.pipe()
        self.deadline = float("inf")
        self.name = "standard output" if target == 1 else "standard error"
        self.lost_bytes, self.why_lost = 0, ""
        if os.isatty(target):
            with suppress(OSError):
                self._from, self.inlet, pipe = *os.openpty(), (self._from, self.inlet)
                os.close(pipe[0])
                os.close(pipe[1])
                tty.setraw(self.inlet)
                self.resize()

    def resize(self) -> None:
        with suppress(OSError, termios.error):
            termios.tcsetwinsize(self._from, termios.tcgetwinsize(self._to))

    def run(self) -> None:
        # Reading a terminal whose other side has closed raises. If our own reader has left, closing tells the command.
        with suppress(OSError):
            if not self._copy():
                # Something that the command left running still writes here, and must outlive triage.
                quiet = subprocess.DEVNULL
                subprocess.Popen(["cat"], stdin=self._from, stdout=self._to, stderr=quiet)
        os.close(self._from)

    def _copy(self) -> bool:
        """Returns whether the output came to its end."""
        late_bytes = 0
        while late_bytes < MB:
            if select.select([self._from], [], [], 0.1)[0]:
                if not (data := os.read(self._from, 1 << 16)):
                    return True
                self._pass_on(data)
                late_bytes += len(data) if time.monotonic() > self.deadline else 0
            if time.monotonic() > self.deadline and not select.select([self._from], [], [], 0)[0]:
                break
        return False

    def _pass_on(self, data: bytes) -> None:
        with suppress(Exception):
            self._transcript.add(data, self._to)
            if self._watch:
                self._watch.output_began(data, self._to)
        try:
            self._write(data)
        finally:
            if self._watch:
                self._watch.output_ended(self._to)

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._to, data) :]
            except BlockingIOError:
                select.select([], [self._to], [])
            except BrokenPipeError:
                raise
            except OSError as error:  # A full disk loses this output, but does not stop the job.
                self.why_lost = error.strerror or ""
                if not self.lost_bytes:
                    warning = f"triage: {self.name} cannot be written ({self.why_lost}); the command goes on\n"
                    with suppress(OSError):
                        os.write(2, warning.encode())
                self.lost_bytes += len(data)
                return


class Supervisor:
    """Once one is made, this process takes signals only to pass them on."""

    def __init__(self) -> None:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.transcript = Transcript()
        self._channels: list[_Channel] = []

    def run(self, command: Sequence[str], watch: StallWatch | None = None) -> int:
        """The exit status, or minus the signal that ended the command. Raises OSError if it cannot be started."""
        # With an output closed or no descriptor to spare, the command still runs, without a transcript.
        with suppress(OSError):
            # One channel for `2>&1` keeps the two outputs in their exact order.
            targets = [1] if os.path.sameopenfile(1, 2) else [1, 2]
            self._channels = [_Channel(target, self.transcript, watch) for target in targets]
        channels = zip(self._channels[:1] + self._channels[-1:], (1, 2), strict=False)
        outputs = [(os.POSIX_SPAWN_DUP2, channel.inlet, descriptor) for channel, descriptor in channels]
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        spawn = partial(os.posix_spawnp, file_actions=outputs, setsigmask=self._mask, setsigdef=ignored_by_python)
        try:
            pid = spawn(command[0], list(command), os.environ)
        except OSError as error:
            if error.errno != errno.ENOEXEC or not (script := _shell_script(command[0])):
                raise
            pid = spawn("/bin/sh", ["sh", "--", script, *command[1:]], os.environ)
        for channel in self._channels:
            os.close(channel.inlet)
            channel.start()
        # With no channel, nothing would be heard of a healthy job either.
        watch = watch if self._channels else None
        if watch:
            watch.begin(pid)
        status = self._wait(pid)
        if watch:
            watch.end()
        for channel in self._channels:
            channel.deadline = time.monotonic() + _LINGER_SECONDS
        for channel in self._channels:
            channel.join()
        return status

    def losses(self) -> list[tuple[str, str]]:
        """What could not be passed on, and why."""
        lossy = (channel for channel in self._channels if channel.lost_bytes)
        return [(f"{channel.lost_bytes:,} bytes of {channel.name} were lost", channel.why_lost) for channel in lossy]

    def in_isolation(self, work: Callable[[], int], seconds: int) -> int | None:
        """Runs `work` in a process of its own, and gives its result (0 to 254). None if it raises, crashes or hangs."""
        try:
            pid = os.fork()
        except OSError:
            return None
        if pid == 0:
            result = 255
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
                signal.alarm(seconds)
                result = work()
            finally:
                os._exit(result)
        result = self._wait(pid)
        return result if 0 <= result < 255 else None

    def _wait(self, pid: int) -> int:
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            number, from_keyboard = _next_signal()
            if number == signal.SIGWINCH:
                for channel in self._channels:
                    channel.resize()
            elif number in _FORWARDED:
                with suppress(Exception):
                    self.transcript.note_signal(number)
                # The terminal has already sent it to the command, which is in our process group.
                if not from_keyboard:
                    with suppress(OSError):
                        os.kill(pid, number)
        return os.waitstatus_to_exitcode(ended[1])


def _shell_script(program: str) -> str | None:
    """A shell runs a file without `#!` as a script, unless its first line is binary."""
    if not (path := shutil.which(program)):
        return None
    with open(path, "rb") as file:
        return None if b"\0" in file.readline(MB) else path


def _next_signal() -> tuple[int, bool]:
    if hasattr(signal, "sigwaitinfo"):
        received = signal.sigwaitinfo(_AWAITED)
        # A code above zero marks a signal from the kernel, not from kill().
        return received.si_signo, received.si_code > 0 and received.si_signo in (signal.SIGINT, signal.SIGQUIT)
    number = signal.sigwait(_AWAITED)
    return number, number in (signal.SIGINT, signal.SIGQUIT) and os.isatty(0)
