"""The messages that the kernel logs before and while a job runs, where this user may read them."""

from __future__ import annotations

import os
import re
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from triage.jobs.programs import output_of

_RECORD = re.compile(r"\d+,\d+,(?P<microseconds>\d+),[^;]*;(?P<text>.*)")
_MESSAGES_KEPT = 5000


class KernelLog:
    def __init__(self, device: str = "/dev/kmsg") -> None:
        self._started = time.time()
        self._device: int | None
        try:
            self._device = os.open(device, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._device, 0, os.SEEK_END)
        except OSError:
            self._device = None

    def new_messages(self) -> str:
        """In syslog form, whose host and time the engine weighs."""
        if self._device is not None:
            return "".join(deque((f"{line}\n" for _, line in _records(self._device)), _MESSAGES_KEPT))
        # Members of the journal's group may read it where the device is restricted.
        return _journal(f"--since=@{int(self._started)}")


def past_messages(device: str = "/dev/kmsg") -> list[tuple[float, str]] | None:
    """Those that the kernel still holds, each with its time. None if this user may not read them."""
    try:
        with open(device, "rb", buffering=0, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            return list(_records(file.fileno())) or None
    except OSError:
        pass
    messages = []
    for line in _journal().splitlines():
        with suppress(ValueError):
            messages.append((datetime.fromisoformat(line.partition(" ")[0]).timestamp(), line))
    # The journal shows nothing, and no error, to a user outside its group.
    return messages or None


def _journal(*options: str) -> str:
    form = ("--quiet", "--no-pager", "--output=short-iso", f"--lines={_MESSAGES_KEPT}")
    return output_of("journalctl", "--dmesg", *form, *options) or ""


def _records(device: int) -> Iterator[tuple[float, str]]:
    booted, host = time.time() - time.monotonic(), socket.gethostname()
    while True:
        try:
            data = os.read(device, 1 << 16)
        except BrokenPipeError:  # The ring has overwritten the next message; reading goes on at the oldest.
            continue
        except OSError:
            return
        if not data:
            return
        for record in _RECORD.finditer(data.decode(errors="replace")):
            when = booted + int(record["microseconds"]) / 1e6
            yield when, f"{time.strftime('%Y-%m-%dT%H:%M:%S%z', time.localtime(when))} {host} kernel: {record['text']}"
