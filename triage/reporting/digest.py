"""Condenses a job to the lines that tell most, for a reader who will not see the log. docs/assistants.md has the order.

Each sort of line has a queue, its most telling line first. The queues take turns by their shares of the room, so
that a long traceback cannot crowd out the warning that came before it.
"""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from triage import limits
from triage.causality.history import History
from triage.matching.rules import Tells
from triage.matching.signatures import Signatures
from triage.parsing.events import Event
from triage.reading.lines import Line
from triage.reading.ranks import as_ranges
from triage.reading.shapes import shape_of
from triage.report import Digest, DigestLine, Failure, Fallout
from triage.reporting.failures import cite, clip

_ERROR_CHARS, _LINE_CHARS = 700, 260
# Lines of one shape differ in their numbers, which in an error may be the clue. Of any other, two show the trend.
_ERROR_VARIANTS, _VARIANTS, _PROGRESS_VARIANTS = 4, 2, 4
# Of a traceback other than the primary error's: three frames with their source, and so much of a long message.
_LAST_LINES, _LOOSE_LINES = 8, 6
_FILES_SAMPLED, _GROUPS_OF_RANKS = 8, 6
# Added to a line's count of words, so that a sentence outranks a lone word that is just as rare.
_WORDS_OF_A_SENTENCE = 8
_PACKAGES = re.compile(r"[^\s\"'(]{1,300}/(?:site|dist)-packages/")

Place = tuple[History, int]


class _Queue(NamedTuple):
    share: int
    places: Iterator[Place]
    variants: int = _VARIANTS
    chars: int = _LINE_CHARS
    # The lines of a traceback repeat one prefix, which tells nothing after the first.
    prefixed: bool = True


def condense(logs: Sequence[History], failures: Sequence[Failure], signatures: Signatures) -> Digest:
    logs = [log for log in logs if log.lines[0].number]
    errors = sorted(((log, event) for log in logs for event in log.errors), key=lambda found: -found[1].tells)
    stated = {(log.file, event.line.number): (log, event) for log, event in reversed(errors)}
    roots = [stated[at] for failure in failures if (at := (failure.primary.file, failure.primary.line)) in stated]
    began = {log: root.start for log, root in reversed(roots)}
    sampled = sorted(logs, key=lambda log: (log not in began, -len(log.shapes)))[:_FILES_SAMPLED]
    trouble = {log: began.get(log, next((e.start for e in log.errors if e.deadly), log.end)) for log in logs}
    errors += [(log, event) for log in logs for event in reversed(log.earlier)]
    queues = [
        _Queue(4, _messages([*roots, *errors]), 1, _ERROR_CHARS),
        _Queue(1, _messages([*roots, *errors]), _ERROR_VARIANTS, _ERROR_CHARS),
        _Queue(3, _in_turn(_traceback(log, root) for log, root in roots), _ERROR_VARIANTS, prefixed=False),
        _Queue(2, _last_frames(errors), variants=1, prefixed=False),
        _Queue(3, _in_turn(_back_from(log, trouble[log]) for log in sampled)),
        _Queue(2, _in_turn(_back_from(log, log.end) for log in sampled)),
        _Queue(1, _in_turn(_progress(log) for log in sampled), _PROGRESS_VARIANTS),
        _Queue(2, _in_turn(_warnings(log, trouble[log], signatures) for log in sampled), variants=1),
        _Queue(2, _in_turn(_onward_from(log, log.start) for log in sampled), variants=1),
        _Queue(2, _in_turn(_rarest(log) for log in sampled), variants=1),
    ]
    return Digest(
        lines=_Picker(logs, signatures).pick(queues),
        last_step=next((cite(log.lines[max(log.named_work)]) for log in sampled if log.named_work), None),
        last_words=_last_words(logs, trouble),
        files=len(logs),
        length=sum(log.lines[-1].number for log in logs),
    )


class _Picker:
    def __init__(self, logs: Sequence[History], signatures: Signatures) -> None:
        self._logs, self._signatures = logs, signatures
        self._alike: dict[bytes, list[Line]] = defaultdict(list)
        for line in chain.from_iterable(log.lines for log in logs):
            self._alike[shape_of(line.text.encode())].append(line)
        self._picked: dict[Place, DigestLine] = {}
        self._texts: set[str] = set()
        self._variants: Counter[bytes] = Counter()
        self._package_folders: set[str] = set()

    def pick(self, queues: Sequence[_Queue]) -> list[DigestLine]:
        turns, room = [(0.0, number) for number in range(len(queues))], limits.BRIEF_CHARS
        while turns and room > 0:
            spent, number = heapq.heappop(turns)
            queue = queues[number]
            if place := next((place for place in queue.places if self._is_new(place, queue)), None):
                self._picked[place] = line = self._take(place, queue)
                room -= len(line.text)
                heapq.heappush(turns, (spent + len(line.text) / queue.share, number))
        order = {log: number for number, log in enumerate(self._logs)}
        return [self._picked[place] for place in sorted(self._picked, key=lambda place: (order[place[0]], place[1]))]

    def _is_new(self, place: Place, queue: _Queue) -> bool:
        log, index = place
        text = log.lines[index].text.strip()
        if text in self._texts or self._variants[log.shape_at(index)] >= queue.variants:
            return False
        if queue.prefixed and self._signatures["native-frame"].search(text):
            return False
        return any(map(str.isalnum, text))

    def _take(self, place: Place, queue: _Queue) -> DigestLine:
        log, index = place
        line, shape = log.lines[index], log.shape_at(index)
        alike = [line] if self._variants[shape] else self._alike[shape]
        self._texts.add(line.text.strip())
        self._variants[shape] += 1
        text = " ".join((line.raw if queue.prefixed else line.text).split())
        ranks = {other.rank for other in alike if other.rank is not None}.union(line.echo_ranks or ())
        return DigestLine(
            text=clip(_PACKAGES.sub(self._package_folder, clip(text, 2 * queue.chars)), queue.chars),
            file=line.file,
            line=line.number,
            priority=len(self._picked),
            count=len(alike) + sum(other.echoes for other in alike),
            ranks=as_ranges(ranks) if len(alike) > 1 or line.echoes else "",
        )

    def _package_folder(self, found: re.Match[str]) -> str:
        """Each is written out once, since two of them in one job can be the fault."""
        seen = found[0] in self._package_folders
        self._package_folders.add(found[0])
        return ".../" if seen else found[0]


def _in_turn(queues: Iterable[Iterable[Place]]) -> Iterator[Place]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _own_lines(log: History, event: Event) -> list[int]:
    span = range(max(event.start, event.end - 2 * limits.FRAMES_KEPT), event.end + 1)
    return [index for index in span if log.lines[index].process in (event.line.process, None)]


def _messages(errors: Iterable[tuple[History, Event]]) -> Iterator[Place]:
    for log, event in errors:
        for error in (event, *event.chained):
            own = _own_lines(log, error)
            at = next((index for index in own if log.lines[index] is error.line), error.end)
            yield from [(log, index) for index in own if index >= at][:_LOOSE_LINES]


def _traceback(log: History, event: Event) -> Iterator[Place]:
    """The lines after the error, which may be the rest of its message, and its frames from the innermost."""
    after = range(event.end + 1, min(log.end, event.end + 1 + min(len(event.loose), _LOOSE_LINES)))
    return ((log, index) for index in chain(after, reversed(_own_lines(log, event))))


def _last_frames(errors: Iterable[tuple[History, Event]]) -> Iterator[Place]:
    for log, event in errors:
        if event.frames and event.tells > Tells.WEAK:
            yield from ((log, index) for index in reversed(_own_lines(log, event)[-_LAST_LINES:]))


def _ordinary(log: History) -> list[int]:
    return sorted(chain.from_iterable(log.shapes.values()))


def _back_from(log: History, end: int) -> Iterator[Place]:
    return ((log, index) for index in reversed(_ordinary(log)) if index < end)


def _onward_from(log: History, start: int) -> Iterator[Place]:
    return ((log, index) for index in _ordinary(log) if index >= start)


def _progress(log: History) -> Iterator[Place]:
    """The last steps, then the first and the middle one, which show where the loss and the speed were heading."""
    steps = sorted(log.named_work) or log.work
    telling = [*steps[:-3:-1], *steps[:1], *steps[len(steps) // 2 :][:1], *log.finishes[-1:]]
    return ((log, index) for index in telling)


def _warnings(log: History, trouble: int, signatures: Signatures) -> Iterator[Place]:
    lasts = (indexes[-1] for indexes in log.shapes.values())
    warns = signatures["warns"].search
    found = [index for index in lasts if warns(f"{log.lines[index].level or ''} {log.lines[index].text}")]
    return ((log, index) for index in sorted(found, key=lambda index: (index > trouble, abs(trouble - index))))


def _rarest(log: History) -> Iterator[Place]:
    """First the lines whose words the rest of the file lacks."""
    words = {
        indexes[-1]: set(re.findall(r"[A-Za-z]{3,}", log.lines[indexes[-1]].text)) for indexes in log.shapes.values()
    }
    used = Counter(chain.from_iterable(words.values()))
    rarity = {
        index: sum(1 / used[word] for word in own) / (len(own) + _WORDS_OF_A_SENTENCE) for index, own in words.items()
    }
    yield from ((log, index) for index in sorted(rarity, key=rarity.__getitem__, reverse=True))


def _last_words(logs: Sequence[History], trouble: dict[History, int]) -> list[Fallout]:
    """What each rank printed last before the trouble, with like ranks as one entry, the fewest first."""
    last: dict[int, Line] = {}
    for log in logs:
        lines = (log.lines[index] for index in log.plain if log.start <= index < trouble[log])
        last |= {line.rank: line for line in lines if line.rank is not None}
    groups: dict[bytes, list[int]] = defaultdict(list)
    for rank, line in sorted(last.items()):
        groups[shape_of(line.text.encode())].append(rank)
    ordered = sorted(groups.values(), key=len)
    if len(ordered) > _GROUPS_OF_RANKS:
        ordered[_GROUPS_OF_RANKS - 1 : -1] = []
    return [
        Fallout(
            text=clip(" ".join(line.text.split()), _LINE_CHARS),
            file=line.file,
            line=line.number,
            count=len(ranks),
            ranks=as_ranges(ranks),
            time=line.time,
        )
        for ranks in ordered
        for line in [last[ranks[0]]]
        if len(last) > 1
    ]
