"""What a job printed, in bounded memory."""

from __future__ import annotations

import signal
import threading
from collections import deque

from triage.limits import MB
from triage.report import Note, Report
from triage.reporting.quotes import citations

HEAD_BYTES, TAIL_BYTES = 4 * MB, 64 * MB


class Transcript:
    """Keeps the start, which states the versions, and the end. Channels are merged by whole lines."""

    def __init__(self, head_bytes: int = HEAD_BYTES, tail_bytes: int = TAIL_BYTES) -> None:
        self._head_bytes, self._tail_bytes = head_bytes, tail_bytes
        self._head, self._tail = bytearray(), deque([bytearray()])
        self._tail_size = 0
        self._unfinished: dict[int, bytearray] = {}
        self._lock = threading.Lock()
        self._lines = self._dropped_lines = self._earlier_lines = 0
        self._stop: tuple[int, int] | None = None
        self._closed = False

    def close(self) -> None:
        """Nothing more is kept."""
        self._closed = True

    def note_signal(self, number: int) -> None:
        if self._stop is None and not self._closed and number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            self._stop = number, self._lines

    @property
    def stop(self) -> tuple[int, int] | None:
        """The first signal that asked the job to stop, and how many lines of `text()` came before it."""
        return self._stop and (self._stop[0], self._stop[1] - self._dropped_lines)

    def add(self, data: bytes, channel: int = 0) -> None:
        if self._closed:
            return
        with self._lock:
            pending = self._unfinished.setdefault(channel, bytearray())
            pending += data
            if b"\n" in data or len(pending) > MB:
                end = pending.rfind(b"\n") + 1 or len(pending)
                self._keep(pending[:end])
                del pending[:end]

    @property
    def is_empty(self) -> bool:
        return not (self._head or any(self._unfinished.values()))

    def text(self) -> bytes:
        with self._lock:
            return b"".join([self._head, *self._tail, *(rest + b"\n" for rest in self._unfinished.values() if rest)])

    def new_file(self) -> None:
        """What is added from here on has line numbers of its own."""
        self._earlier_lines = self._lines

    def renumber(self, report: Report, name: str) -> None:
        """Turns line numbers in `text()`, which the report calls `name`, into those of the output itself."""
        cited = [*citations(report), *(line for failure in report.failures for line in failure.excerpt)]
        if digest := report.digest:
            cited += [*digest.lines, *digest.first_errors, *digest.last_words, *filter(None, [digest.last_step])]
        head_lines = self._head.count(b"\n")
        for place in {id(place): place for place in cited}.values():
            if place.file == name and place.line:
                place.line += self._dropped_lines if place.line > head_lines else 0
                if place.line > self._earlier_lines:
                    place.line -= self._earlier_lines
                else:
                    place.file, place.line = f"{name} (before it was replaced)", None
        if self._dropped_lines:
            why = "not read: only the start and the end of so long an output are kept"
            report.notes.append(Note(text=f"{self._dropped_lines:,} lines of {name}", why=why))

    def _keep(self, lines: bytearray) -> None:
        self._lines += lines.count(b"\n")
        if len(self._head) < self._head_bytes:
            self._head += lines
            return
        if len(self._tail[-1]) > self._tail_bytes // 64:
            self._tail.append(bytearray())
        self._tail[-1] += lines
        self._tail_size += len(lines)
        while self._tail_size - len(self._tail[0]) > self._tail_bytes:
            dropped = self._tail.popleft()
            self._tail_size -= len(dropped)
            self._dropped_lines += dropped.count(b"\n")
