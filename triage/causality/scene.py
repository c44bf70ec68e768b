"""All the errors of a job's last run, with the questions that link rules ask about any two of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from triage.causality.history import History
from triage.causality.model import Fate, Result
from triage.matching.rules import Tells
from triage.matching.signatures import Signatures
from triage.parsing.events import Event
from triage.parsing.fingerprint import normalize
from triage.reading.clock import moment_of, seconds_between

# One process's account of one failure spans no more lines than this.
_NEAR_LINES = 150


class Scene:
    def __init__(self, logs: Sequence[History], fates: Mapping[Event, Fate], signatures: Signatures) -> None:
        self.logs, self.fates, self.signatures = {log.file: log for log in logs}, fates, signatures
        self.errors = [event for log in logs for event in log.errors if event in fates]
        # Those that the job did not survive, in the order of the files and their lines.
        self.standing = [event for event in self.errors if fates[event].result is not Result.SURVIVED]

    def log_of(self, event: Event) -> History:
        return self.logs[event.line.file]

    def ended(self, event: Event) -> bool:
        return self.fates[event].result is Result.ENDED

    def gist(self, event: Event) -> str:
        return normalize(event.text, self.signatures)

    def before(self, event: Event, other: Event) -> bool:
        """False if the log cannot tell."""
        if event.line.file == other.line.file:
            return event.start < other.start
        if not (event.line.number and other.line.number):
            # An exit status, which is on no line, comes last.
            return bool(event.line.number)
        gap = seconds_between(self.log_of(event).time_near(event.end), self.log_of(other).time_near(other.end))
        if gap is None:
            gap = seconds_between(moment_of(event.line.received), moment_of(other.line.received))
        return gap is not None and gap > 0

    def apart(self, one: Event, other: Event) -> bool:
        """They are in separate pastes."""
        earlier, later = (one, other) if one.start < other.start else (other, one)
        return one.line.file == other.line.file and self.log_of(one).prose_between(earlier.end, later.start)

    def is_further_member(self, event: Event) -> bool:
        """Of an exception group, whose members are printed in a row but were raised side by side."""
        above = self.log_of(event).lines[event.start - 1].text if event.start else ""
        return bool(self.signatures["further-member"].search(above))

    def near(self, one: Event, other: Event) -> bool:
        """They may be one process's words about one failure."""
        ours, theirs = one.line.process, other.line.process
        if one.line.file != other.line.file or ours and theirs and ours != theirs and len(ours) == len(theirs):
            return False
        return max(one.start - other.end, other.start - one.end) <= _NEAR_LINES and not self.apart(one, other)

    def most_telling(self, events: Iterable[Event]) -> Event | None:
        """Of equals, the first."""
        best = None
        for event in events:
            if (
                best is None
                or event.standing > best.standing
                or event.standing == best.standing
                and event.line.file != best.line.file
                and self.before(event, best)
            ):
                best = event
        return best

    def best_cause(self, effect: Event, fits: Callable[[Event], bool]) -> Event | None:
        """Among the errors that are nobody's after-effect, the most telling one that fits."""
        return self.most_telling(event for event in self._first_hand if event is not effect and fits(event))

    @cached_property
    def _first_hand(self) -> list[Event]:
        second_hand = self.doomed_by.keys() | self.stopped_by.keys()
        return [event for event in self.standing if not (event in second_hand or self.in_later_stage(event))]

    def in_later_stage(self, event: Event) -> bool:
        return event.start >= self.log_of(event).later_stages

    @cached_property
    def doomed_by(self) -> dict[Event, Event]:
        """For an error of a process that was already dying, the error that it was dying of."""
        first: dict[object, Event] = {}
        timeouts: dict[str, Event] = {}
        doomed = {}
        for event in self.standing:
            process = event.line.file, event.line.process
            # What is printed without a prefix after a timeout is the watchdog's abort, however garbled.
            earlier = first.get(process) or (None if event.line.process else timeouts.get(event.line.file))
            timeouts |= {event.line.file: event} if event.role == "timeout" and event.line.file not in timeouts else {}
            if earlier and not (event.role == "verdict" or event.rule.explains or self.apart(earlier, event)):
                doomed[event] = earlier
            # Lines that name no process may be any rank's. Only after a sticky error does that not matter.
            elif (event.line.process or event.rule.sticky) and self.ended(event) and _dooms(event):
                first[process] = event
        return doomed

    @cached_property
    def stopped_by(self) -> dict[Event, Event]:
        """For an error that comes after a request to stop, that request."""
        stops: dict[str, Event] = {}
        stopped = {}
        for event in self.standing:
            stop = stops.get(event.line.file)
            if event.role == "interrupt":
                stops.setdefault(event.line.file, event)
            elif stop and not (event.role == "verdict" or event.rule.sticky or self.apart(stop, event)):
                stopped[event] = stop
        return stopped


def _dooms(event: Event) -> bool:
    return event.tells >= Tells.SYMPTOM and event.role != "interrupt"
