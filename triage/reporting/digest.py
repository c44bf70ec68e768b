"""Condenses a job to the lines that tell most, for a reader who will not see the log. docs/assistants.md has the order.

Each sort of line has a queue, its most telling line first. The queues take turns by their shares of the room, so
that a long traceback cannot crowd out the warning that came before it.
"""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest
from math import fsum
from typing import NamedTuple

from triage import limits
from triage.causality.activity import within
from triage.causality.history import History
from triage.causality.progress import counters_of, main_counter
from triage.matching.rules import Tells
from triage.matching.signatures import Signatures
from triage.parsing.events import Event, ranks_of_lines
from triage.reading.lines import Line
from triage.reading.ranks import as_ranges
from triage.reading.shapes import shape_of
from triage.report import Digest, DigestLine, Failure
from triage.reporting import rank_differences
from triage.reporting.failures import cite, clip

_ERROR_CHARS, _WARNING_CHARS, _LINE_CHARS = 700, 450, 260
# Lines of one shape differ in their numbers, which in an error may be the clue. Of any other, two show the trend.
_MANY_VARIANTS, _TREND_VARIANTS = 4, 2
# Of a traceback other than the primary error's: three frames with their source, and so much of a long message.
_LAST_LINES, _LOOSE_LINES = 8, 6
_FILES_SAMPLED = 8
# A launcher's summary of a failed process has fewer rows than this.
_TABLE_ROWS = 10
# Added to a line's count of words, so that a sentence outranks a lone word that is just as rare.
_WORDS_OF_A_SENTENCE = 8
_WORD, _NAME = re.compile(r"[A-Za-z]{3,}"), re.compile(r"\b[A-Za-z][A-Za-z\d]{0,40}_\w{1,60}")
# It tells a reader nothing, and may be one line of a key whose marks were not parsed.
_ENCODED = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/]{60,}={0,2}")
_PACKAGES = re.compile(r"[^\s\"'(]{1,300}/(?:site|dist)-packages/")

Place = tuple[History, int]


class _Queue(NamedTuple):
    share: int
    places: Iterator[Place]
    variants: int = 1
    chars: int = _LINE_CHARS
    # The lines of a traceback repeat one prefix, which tells nothing after the first.
    prefixed: bool = True


def condense(logs: Sequence[History], failures: Sequence[Failure], signatures: Signatures) -> Digest:
    logs = [log for log in logs if log.lines[0].number]
    errors = sorted(((log, event) for log in logs for event in log.errors), key=lambda found: -found[1].tells)
    stated = {(log.file, event.line.number): (log, event) for log, event in reversed(errors)}
    roots = [stated[at] for failure in failures if (at := (failure.primary.file, failure.primary.line)) in stated]
    began = {log: root.start for log, root in reversed(roots)}
    trouble = {log: began.get(log, next((e.start for e in log.errors if e.deadly), log.end)) for log in logs}
    sampled = sorted(logs, key=lambda log: (log not in began, -len(log.shapes)))[:_FILES_SAMPLED]
    told = {log: _outside_tables(log, signatures) for log in sampled}
    passed_over = [(log, e) for log in logs for e in (*reversed(log.earlier), *log.markers) if e.tells or e.exception]
    names = set(_NAME.findall(" ".join(f"{root.text} {root.source}" for _, root in roots)))

    def of_each_file(places: Callable[[History], Iterable[int]]) -> Iterator[Place]:
        return _in_turn([(log, index) for index in places(log)] for log in sampled)

    queues = [
        _Queue(4, _messages([*roots, *errors]), chars=_ERROR_CHARS),
        _Queue(1, _messages([*roots, *errors]), _MANY_VARIANTS, _ERROR_CHARS),
        _Queue(1, _messages(passed_over)),
        _Queue(3, _in_turn(_traceback(log, root) for log, root in roots), _MANY_VARIANTS, prefixed=False),
        _Queue(3, _dumped_stacks(logs, failures), _MANY_VARIANTS),
        _Queue(2, _last_frames(errors), prefixed=False),
        _Queue(3, of_each_file(lambda log: reversed(within(told[log], -1, trouble[log]))), _TREND_VARIANTS),
        _Queue(2, of_each_file(lambda log: reversed(told[log])), _TREND_VARIANTS),
        _Queue(2, of_each_file(_progress), _MANY_VARIANTS, _ERROR_CHARS),
        _Queue(2, of_each_file(lambda log: _warnings(log, trouble[log], signatures)), chars=_WARNING_CHARS),
        _Queue(2, of_each_file(lambda log: told[log]), chars=_ERROR_CHARS),
        _Queue(1, of_each_file(lambda log: _naming(log, names)), chars=_ERROR_CHARS),
        _Queue(2, of_each_file(lambda log: _rarest(log, told[log]))),
    ]
    counter = main_counter([counter for log in sampled for counter in counters_of(log)])
    copies = {log: _copies(log) for log in logs}
    return Digest(
        lines=_Picker(logs, signatures).pick(queues),
        last_step=cite(counter.line) if counter else None,
        first_errors=rank_differences.first_errors(logs, signatures),
        last_words=rank_differences.last_words(logs, trouble),
        files=sum(copies.values()),
        length=sum(log.lines[-1].number * copies[log] for log in logs),
    )


def _copies(log: History) -> int:
    """How many files it stands for. Those that were only counted echo each of its lines."""
    return 1 + min(line.echoes for line in log.lines)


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
        if _ENCODED.fullmatch(text):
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
        ranks = ranks_of_lines(alike)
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


def _dumped_stacks(logs: Sequence[History], failures: Sequence[Failure]) -> Iterator[Place]:
    """The one that a failure cites, then the latest. Of ranks that agree, the picker keeps one."""
    cited = {(failure.primary.file, failure.primary.line) for failure in failures}
    stacks = [(log, event.stack) for log in logs for event in reversed(log.markers) if event.stack]
    for log, stack in sorted(stacks, key=lambda found: (found[0].file, found[1].line.number) not in cited):
        yield from ((log, index) for index in stack.span)


def _outside_tables(log: History, signatures: Signatures) -> list[int]:
    """The last run's ordinary lines, less long lists of settings or layers. The facts hold the settings that matter."""
    row = signatures["table-row"].search
    rows = {index for indexes in log.shapes.values() if row(log.lines[indexes[0]].text) for index in indexes}
    ordinary = sorted(index for indexes in log.shapes.values() for index in indexes if index >= log.start)
    runs = ((is_row, list(run)) for is_row, run in groupby(ordinary, rows.__contains__))
    return [index for is_row, run in runs if not is_row or len(run) < _TABLE_ROWS for index in run]


def _progress(log: History) -> list[int]:
    """The last steps, then the first and the middle one, which show where the loss and the speed were heading."""
    steps = sorted(log.named_work) or log.work
    return [*steps[:-3:-1], *steps[:1], *steps[len(steps) // 2 :][:1], *log.finishes[-1:]]


def _warnings(log: History, trouble: int, signatures: Signatures) -> list[int]:
    lasts = (indexes[-1] for indexes in log.shapes.values())
    warns = signatures["warns"].search
    found = [index for index in lasts if warns(f"{log.lines[index].level or ''} {log.lines[index].text}")]
    return sorted(found, key=lambda index: (index > trouble, abs(trouble - index)))


def _naming(log: History, names: set[str]) -> list[int]:
    """Lines with a setting, a variable or a file that the error names, the rarest name first."""
    holding = defaultdict(list)
    for indexes in log.shapes.values() if names else ():
        for name in sorted(names.intersection(_NAME.findall(log.lines[indexes[-1]].text))):
            holding[name].append(indexes[-1])
    return [index for indexes in sorted(holding.values(), key=len) for index in indexes]


def _rarest(log: History, indexes: list[int]) -> list[int]:
    """First the lines whose words the others lack."""
    lasts = {log.shape_at(index): index for index in indexes}.values()
    words = {index: set(_WORD.findall(log.lines[index].text)) for index in lasts}
    used = Counter(chain.from_iterable(words.values()))
    rarity = {at: fsum(1 / used[word] for word in own) / (len(own) + _WORDS_OF_A_SENTENCE) for at, own in words.items()}
    return sorted(rarity, key=rarity.__getitem__, reverse=True)
