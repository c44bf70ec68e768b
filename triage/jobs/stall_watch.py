"""Watches a running job for silence and for collective timeouts, takes its stacks, and stops it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress

from triage.engine import Knowledge
from triage.jobs import processes, spying
from triage.jobs.spying import Snapshot
from triage.jobs.transcript import Transcript

_TICK_SECONDS = 0.1
# A longer tick means that triage was suspended, and the job with it.
_LONGEST_TICK_SECONDS = 1.0
# After a timeout, the other ranks' reports and the flight recorder's dumps get so long to come.
_QUIET_AFTER_TIMEOUT_SECONDS = 10.0
# A job that still prints so long after a timeout has survived it.
_AFTERMATH_SECONDS = 120.0
_TERM_SECONDS = 10.0
# Only one node of a job may print, so a silent node's rank is looked at so often in a silence, to see if it moves.
_LOOKS, _LEAST_SECONDS_BETWEEN_LOOKS = 100, 0.25
# The other nodes get so long to take their stacks, before this one's end brings their ranks down.
_OTHER_NODES_SECONDS = 10.0
# Enough of a chunk's end to hold the start of a line that the next one completes.
_OVERLAP_BYTES = 512


class StallWatch(threading.Thread):
    def __init__(self, seconds: float, knowledge: Knowledge, transcript: Transcript, say: Callable[[str], object]):
        super().__init__(daemon=True)
        self._seconds, self._transcript, self._say = seconds, transcript, say
        self._timeouts = [pattern for pattern, rule in knowledge.signatures.rules.entries if rule.role == "timeout"]
        self._knowledge = knowledge
        self._command = 0
        self._wake = threading.Event()
        self._ended = self._heard = self._timed_out = False
        self._writing: set[int] = set()
        self._unfinished: dict[int, bytes] = {}
        self._between_looks = max(seconds / _LOOKS, _LEAST_SECONDS_BETWEEN_LOOKS)
        self._next_look = 0.0
        self._position: object = None
        self.snapshot = Snapshot()
        # For how long the job had printed nothing, if it was stopped.
        self.silence: float | None = None
        processes.adopt_orphans()
        # Into a pipe, Python would hold a healthy job's output back for minutes.
        os.environ.setdefault("PYTHONUNBUFFERED", "1")
        if obstacle := spying.obstacle():
            say(f"a stall will be stopped, but its stacks may be out of reach: {obstacle}")

    def begin(self, command: int) -> None:
        self._command = command
        self.start()

    def end(self) -> None:
        """The command has ended. If it is being stopped, by us or from outside, the rest of its processes end too."""
        self._ended = True
        self._wake.set()
        self.join()
        if self.silence is None and (stop := self._transcript.stop) and stop[0] != signal.SIGHUP:
            # On a scheduler's SIGTERM ranks may save, which takes as long as any healthy silence.
            self._stop_processes(max(_TERM_SECONDS, self._seconds if stop[0] == signal.SIGTERM else 0))

    def output_began(self, data: bytes, channel: int) -> None:
        """Until it is passed on, the job may be silent only because our reader is slow."""
        self._writing.add(channel)
        data = self._unfinished.get(channel, b"") + data
        self._unfinished[channel] = data[-_OVERLAP_BYTES:].rpartition(b"\n")[2]
        text = data.decode(errors="replace")
        lowered = text.lower()
        possible = [pattern for pattern in self._timeouts if pattern.possible_in(lowered)]
        if any(pattern.search(line) for pattern in possible for line in text.splitlines()):
            self._timed_out = True
            self._wake.set()

    def output_ended(self, channel: int) -> None:
        self._heard = True
        self._writing.discard(channel)

    def run(self) -> None:
        quiet, aftermath_ends, now = 0.0, 0.0, time.monotonic()
        while not self._ended:
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()
            before, now = now, time.monotonic()
            heard, timed_out, self._heard, self._timed_out = self._heard, self._timed_out, False, False
            quiet = 0.0 if heard or self._writing else quiet + min(now - before, _LONGEST_TICK_SECONDS)
            processes.reap_orphans(self._command)
            ranks = self.snapshot.ranks
            # Once the ranks are gone, the launcher is ending or has started new ones.
            aftermath = now < aftermath_ends and (not ranks or any(map(processes.is_alive, ranks)))
            limit = min(self._seconds, _QUIET_AFTER_TIMEOUT_SECONDS) if aftermath else self._seconds
            if timed_out and not aftermath and not self._ended:
                snapshot = self._stacks(paused=True)
                # A launcher quotes the timeout again after its ranks have gone, and its own stack is of no use.
                self.snapshot = snapshot if snapshot.ranks or not ranks else self.snapshot
                aftermath_ends = time.monotonic() + _AFTERMATH_SECONDS
            elif not aftermath and quiet >= self._between_looks and now >= self._next_look and self._rank_moved():
                quiet = 0.0
            elif quiet >= limit and not self._ended:
                self._stop_job(limit, has_stacks=aftermath)
                return

    def _rank_moved(self) -> bool:
        before, self._position = self._position, None
        with suppress(Exception):
            self._position = spying.position_in_a_wider_job(processes.of_the_job())
        self._next_look = time.monotonic() + self._between_looks
        return None not in (before, self._position) and before != self._position

    def _stacks(self, paused: bool) -> Snapshot:
        try:
            with processes.paused() if paused else nullcontext():
                return spying.take(processes.of_the_job(), self._knowledge, paused)
        except Exception as error:  # Whatever goes wrong here, a hung job must still be stopped.
            return Snapshot(gaps=[("no stacks", f"triage failed to take them, with {type(error).__name__}")])

    def _stop_job(self, silence: float, has_stacks: bool) -> None:
        self.silence = silence
        # What the job prints as it is stopped is triage's doing.
        self._transcript.close()
        self._say(f"no output for {silence:g} seconds: {'' if has_stacks else 'taking stacks, then '}stopping the job")
        if not has_stacks:
            self.snapshot = self._stacks(paused=False)
            if self._position is not None:
                self._wake.wait(_OTHER_NODES_SECONDS + self._between_looks)
        self._stop_processes(_TERM_SECONDS)

    def _stop_processes(self, grace_seconds: float) -> None:
        if left := processes.stop(grace_seconds):
            self.snapshot.gaps.append((f"process {', '.join(map(str, left))}", "still there after SIGKILL"))
