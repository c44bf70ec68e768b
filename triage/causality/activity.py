"""What a file's ordinary lines show: work, finishes, prose and time. Positions are indexes into `lines`."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from triage.matching.signatures import Signatures
from triage.parsing.events import Event
from triage.reading.clock import Moment, moment_of, seconds_between
from triage.reading.lines import Line, Process
from triage.reading.shapes import shape_of

# What Python had buffered is printed after its traceback, so up to this much output proves no life.
BUFFER_CHARS = 8192
# Lines that make a stretch of work: fewer if they use the words of training or serving.
_NAMED_WORK_LINES, _WORK_LINES = 3, 10
_RECURRING = 3
# How far to look for a time stamp, in lines.
_STAMP_REACH = 200
_LONGEST_EVENT_LINES = 1000
_NUMBER = re.compile(r"\d{1,18}")
_DATE = re.compile(r"\b20\d\d-\d\d-\d\d[T _]\d\d:\d\d:\d\d")


def within(indexes: Sequence[int], start: int, end: int) -> Sequence[int]:
    """Of sorted indexes, those strictly between the two."""
    return indexes[bisect_right(indexes, start) : bisect_left(indexes, end)]


class Activity:
    def __init__(self, lines: list[Line], events: list[Event], signatures: Signatures) -> None:
        self.lines, self.events, self.signatures = lines, events, signatures
        self.file, self.end = lines[0].file, len(lines)

    @cached_property
    def shapes(self) -> dict[bytes, list[int]]:
        """The lines that are no part of an error, by shape. A phrase is then tried once a shape."""
        taken: set[int] = set()
        # A hint is an ordinary line until the ending shows otherwise.
        for event in (e for e in self.events if (e.tells or e.frames) and e.role != "hint"):
            span = range(max(event.start, event.end - _LONGEST_EVENT_LINES), event.end)
            taken.update([event.end], (i for i in span if self.lines[i].process in (event.line.process, None)))
        taken.update(index for event in self.events if event.stack for index in event.stack.span)
        shapes = defaultdict(list)
        for index, line in enumerate(self.lines):
            if line.text and index not in taken:
                shapes[shape_of(line.text.encode())].append(index)
        return shapes

    def shape_at(self, index: int) -> bytes:
        return shape_of(self.lines[index].text.encode())

    def saying(self, phrase: str) -> list[int]:
        search = self.signatures[phrase].search
        found = (indexes for indexes in self.shapes.values() if search(self.lines[indexes[-1]].text))
        return sorted(index for indexes in found for index in indexes)

    @cached_property
    def plain(self) -> list[int]:
        """Lines that are neither an error's, nor such as a dying job prints too."""
        lifeless = {*self.saying("aftermath"), *(event.end for event in self.events if event.role == "teardown")}
        return sorted(index for indexes in self.shapes.values() for index in indexes if index not in lifeless)

    @cached_property
    def ordinary(self) -> list[int]:
        """Plain lines that show life: those right after an error may be the rest of its message."""
        loose = {index for e in self.events if e.loose for index in range(e.end, e.end + len(e.loose) + 1)}
        return [index for index in self.plain if index not in loose]

    def ordinary_between(self, start: int, end: int) -> int:
        """Lines that the scan skipped count too."""
        first, last = max(start, 0), min(end, self.end - 1)
        skipped = self._skipped[last] - self._skipped[first] if first < last else 0
        return bisect_left(self.ordinary, end) - bisect_right(self.ordinary, start) + skipped

    @cached_property
    def _skipped(self) -> list[int]:
        return [0, *accumulate(max(0, b.number - a.number - 1) for a, b in pairwise(self.lines))]

    @cached_property
    def named_work(self) -> set[int]:
        return set(self.saying("progress"))

    @cached_property
    def work(self) -> list[int]:
        """Lines of a shape that one process repeats while a counter or the clock advances, and those of `progress`."""
        work, ordinary = set(self.named_work), set(self.ordinary)
        for indexes in self.shapes.values():
            if len(indexes) >= _RECURRING and indexes[-1] not in work and indexes[-1] in ordinary:
                for series in self._by_process(indexes).values():
                    work.update(series if self._advances(series) else ())
        return sorted(work)

    @cached_property
    def work_of(self) -> dict[Process | None, list[int]]:
        return self._by_process(self.work)

    def _by_process(self, indexes: list[int]) -> dict[Process | None, list[int]]:
        by_process = defaultdict(list)
        for index in indexes:
            by_process[self.lines[index].process].append(index)
        return by_process

    def _advances(self, series: list[int]) -> bool:
        if len(series) < _RECURRING:
            return False
        first, middle, last = (self.lines[series[place]] for place in (0, len(series) // 2, -1))
        if first.time and middle.time and last.time and first.time < middle.time < last.time:
            return True
        columns = zip(*(self.numbers_at(series[place]) for place in (0, len(series) // 2, -1)), strict=False)
        return any(low < between < high for low, between, high in columns)

    def numbers_at(self, index: int) -> list[int]:
        return [int(number) for number in _NUMBER.findall(self.lines[index].text)]

    def amounts_to_work(self, work: Sequence[int]) -> bool:
        return len(work) >= _WORK_LINES or sum(index in self.named_work for index in work) >= _NAMED_WORK_LINES

    def exceeds_buffer(self, work: Sequence[int]) -> bool:
        sizes = accumulate(len(self.lines[index].raw) + 1 for index in work)
        return any(size > BUFFER_CHARS for size in sizes) or bool(work) and self._spans_a_gap(work[0], work[-1])

    def is_real_work(self, work: Sequence[int]) -> bool:
        """A stretch in the words of training or serving, or more of any series than a buffer holds."""
        return self.amounts_to_work([index for index in work if index in self.named_work]) or self.exceeds_buffer(work)

    def _spans_a_gap(self, start: int, end: int) -> bool:
        return self._skipped[end] > self._skipped[start]

    @cached_property
    def finishes(self) -> list[int]:
        return self.saying("finished")

    @cached_property
    def milestones(self) -> list[int]:
        """Lines that say that a step of the job succeeded, its finish included."""
        return sorted(self.saying("milestone") + self.finishes)

    @cached_property
    def prose(self) -> list[int]:
        search = self.signatures["prose"].search
        bare = (i for i, line in enumerate(self.lines) if line.process is None and line.time is None)
        return [index for index in bare if search(self.lines[index].text)]

    def prose_between(self, start: int, end: int) -> bool:
        """If so, the two are separate pastes, perhaps by two people."""
        return bisect_left(self.prose, end) > bisect_right(self.prose, start)

    def time_before(self, index: int) -> Moment | None:
        return self._first_time(range(min(index, self.end - 1), max(-1, index - _STAMP_REACH), -1))

    def time_after(self, index: int) -> Moment | None:
        return self._first_time(range(index, min(self.end, index + _STAMP_REACH)))

    def time_near(self, index: int) -> Moment | None:
        return self.time_after(index) or self.time_before(index)

    def seconds_from(self, start: int, end: int) -> float:
        """Between the last stamps up to the two lines; 0 if the log does not tell."""
        return seconds_between(self.time_before(start), self.time_before(end)) or 0

    def _first_time(self, indexes: range) -> Moment | None:
        return next(filter(None, (moment_of(self.lines[index].time) for index in indexes)), None)

    @cached_property
    def dated(self) -> Moment | None:
        """The last time that is written with its year, to place those that lack one."""
        dates = (found[0] for line in reversed(self.lines) if (found := _DATE.search(line.raw)))
        return moment_of(next(dates, None))
