"""Watches growing logs until they show a failure whose fallout has settled, the job's finish, or a stall."""

from __future__ import annotations

import io
import os
import stat
import sys
import threading
import time
from collections.abc import Sequence
from functools import partial

from triage import InputError, Report, analyze
from triage.engine import Exit, Folders, Knowledge, load_knowledge
from triage.errors import Inconclusive
from triage.jobs.transcript import Transcript
from triage.limits import MB
from triage.reading.decoding import printable
from triage.rendering.wording import is_stall
from triage.report import Failure

_POLL_SECONDS = 0.2
# An error with no fallout may be one that the job handles, so it gets longer to show that it goes on.
_SETTLE_SECONDS, _SETTLE_ALONE_SECONDS = 3.0, 10.0
# A bare "Done" may end only a stage, and the next may be as slow to start as loading or compiling a model is.
_SETTLE_BARE_DONE_SECONDS = 180.0
# Fallout that never stops is waited for this many times as long.
_PATIENCE = 10
_REMEMBERED_BYTES = 256


class GrowingFile:
    """Reads a path as `tail -F` does. What came before a truncation or a rotation stays in the transcript."""

    ended = False

    def __init__(self, path: str) -> None:
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path}: --follow needs plain files, or piped input")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise InputError(f"{path}: no such folder")
        self.name, self.transcript = path, Transcript()
        self._file: io.FileIO | None = None
        self._last_read = b""

    def poll(self) -> bool:
        """Returns whether there was anything new."""
        try:
            grew = self._read()
            return self._reopen() and self._read() or grew
        except PermissionError:
            raise InputError(f"{self.name}: permission denied") from None
        except OSError:  # Not there yet, or between two steps of a rotation.
            return False

    def _reopen(self) -> bool:
        if not os.path.exists(self.name):
            return False
        status = os.stat(self.name)
        if not stat.S_ISREG(status.st_mode) or self._file and os.path.samestat(status, os.fstat(self._file.fileno())):
            return False
        # The writer stays with the old file until it is told to move.
        if self._file and not status.st_size:
            return False
        self.close()
        self._file, self._last_read = io.FileIO(self.name), b""
        self.transcript.new_file()
        return True

    def _read(self) -> bool:
        if not self._file:
            return False
        # Comparing content also notices a file that was emptied and has since grown past its old size.
        self._file.seek(-len(self._last_read), os.SEEK_CUR)
        if self._file.read(len(self._last_read)) != self._last_read:
            self._file.seek(0)
            self._last_read = b""
            self.transcript.new_file()
        start, end = self._file.tell(), os.fstat(self._file.fileno()).st_size
        while self._file.tell() < end and (data := self._file.read(MB)):
            self.transcript.add(data)
            self._last_read = (self._last_read + data[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        return self._file.tell() > start

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class _Pipe:
    def __init__(self) -> None:
        self.name, self.transcript, self.ended = "stdin", Transcript(), False
        self._grew = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while data := os.read(0, MB):
            self.transcript.add(data)
            self._grew.set()

    def poll(self) -> bool:
        self.ended = not self._reader.is_alive()
        if grew := self._grew.is_set():
            self._grew.clear()
        return grew

    def close(self) -> None:
        """Standard input is not ours to close."""


def first_failure(
    paths: Sequence[str],
    env: str | None,
    folders: Folders,
    settle: float | None,
    stall: float | None = None,
    digest: bool = False,
) -> Report:
    """Returns once there is a failure, the job has finished or been silent for `stall` seconds, or piped input ends."""
    corpus = load_knowledge(folders)
    # A mistake in either shows now, not hours later.
    analyze(text="-", env=env, corpus=corpus)
    logs = [_Pipe() if path == "-" else GrowingFile(path) for path in dict.fromkeys(paths)]
    for path in paths:
        if path != "-" and not os.path.exists(path):
            print(f"triage: waiting for {printable(path)} to appear", file=sys.stderr)
    diagnose = partial(_diagnose, logs, env, corpus)
    report = _nothing_yet()
    seen: tuple[str | None, int] = (None, 0)
    first_seen = last_changed = 0.0
    # A job that has printed nothing yet may still be in the queue.
    last_grew = float("inf")
    try:
        while True:
            started = time.monotonic()
            if any([log.poll() for log in logs]):
                report, last_grew = diagnose(), started
            if all(log.ended for log in logs):
                if not logs[0].transcript.text().strip():
                    return analyze(("stdin", io.BytesIO()))
                return diagnose(digest=digest)
            # A dump of stacks with nothing after it may be one that a healthy job prints by the clock.
            failure = next((found for found in report.failures if found.fallout or not is_stall(found)), None)
            state = (failure.fingerprint if failure else None, sum(map(_errors, report.failures)))
            first_seen = first_seen if state[0] == seen[0] else started
            last_changed, seen = last_changed if state == seen else started, state
            if failure:
                wait = (_SETTLE_SECONDS if failure.fallout else _SETTLE_ALONE_SECONDS) if settle is None else settle
                if started - last_changed >= wait or started - first_seen >= _PATIENCE * wait:
                    break
            elif quiet := _quiet_after_finish(report, corpus, stall):
                if started - last_grew >= (quiet if settle is None else settle):
                    break
            elif stall is not None and started - last_grew >= stall:
                return diagnose(Exit("--stall", silence=stall), digest)
            # However long the log, following it takes at most a fifth of a core.
            time.sleep(max(_POLL_SECONDS, 4 * (time.monotonic() - started)))
        return diagnose(digest=True) if digest else report
    finally:
        for log in logs:
            log.close()


def _quiet_after_finish(report: Report, knowledge: Knowledge, stall: float | None) -> float | None:
    """How long a silence confirms the finish. None if there is none: set-up too says "Done", and fills its bars."""
    if report.outcome != "finished" or report.ending is None:
        return None
    said, phrases = report.ending.text, knowledge.signatures
    if any(phrases[name].search(said) for name in ("finished", "clean-exit", "epoch-counter")):
        return _SETTLE_ALONE_SECONDS
    if not report.progress.step:
        return None
    return stall or _SETTLE_BARE_DONE_SECONDS if phrases["bare-done"].search(said) else _SETTLE_ALONE_SECONDS


def _diagnose(
    logs: Sequence[GrowingFile | _Pipe],
    env: str | None,
    corpus: Knowledge,
    ended: Exit | None = None,
    digest: bool = False,
) -> Report:
    sources = [(log.name, io.BytesIO(text)) for log in logs if (text := log.transcript.text()).strip(b"\0 \t\r\n")]
    if not (sources or ended):
        return _nothing_yet()
    if not (ended or all(log.ended for log in logs)):
        ended = Exit("--follow", running=True)
    try:
        report = analyze(sources, env=env, corpus=corpus, digest=digest, ended=ended)
    except Inconclusive:
        if all(log.ended for log in logs):
            raise
        return _nothing_yet()
    for log in logs:
        log.transcript.renumber(report, log.name)
    return report


def _nothing_yet() -> Report:
    return Report.model_validate({"status": "ok"})


def _errors(failure: Failure) -> int:
    return failure.count + sum(entry.count for entry in failure.fallout)
