"""Finds the events in one file. Each process's lines are followed on their own, since ranks interleave."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from triage import limits
from triage.matching.patterns import Haystack, Ordered, groups
from triage.matching.rules import Rule
from triage.matching.signatures import Signatures
from triage.parsing import chains, messages, stacks
from triage.parsing.events import CUT_TRACEBACK, EXCEPTION, IGNORED, RECOGNISED, STACK_DUMP, Event
from triage.parsing.hits import QUIET_LEVELS, counts, find_hits
from triage.reading.lines import Line
from triage.report import Frame

_SOURCE_LINES = 14
_SOURCE_CHARS = 200
# The line that raised is often a library's general complaint, and the one before it says about what.
_INNER_SOURCES = 2
_EXCERPT_LINES = 20
_MARKERS = re.compile(r"[\^~]+")
_HEADER_CHARS = len("Traceback (most recent call last):")


@dataclass
class _Traceback:
    start: int
    last: int
    frames: deque[Frame] = field(default_factory=lambda: deque(maxlen=limits.FRAMES_KEPT))
    uncaught: bool = False
    other_lines: int = 0
    source: str = ""


@dataclass
class _Stream:
    """Where one process's output stands."""

    traceback: _Traceback | None = None
    # The event whose message may still go on, and the last exception, to which a next one may be chained.
    writing: Event | None = None
    exception: Event | None = None
    link: str | None = None
    ignored: bool = False


class Parser:
    def __init__(self, lines: list[Line], signatures: Signatures, known: Ordered[Rule], team: Ordered[Rule]) -> None:
        self._lines, self._signatures = lines, signatures
        haystack = Haystack([line.text for line in lines])
        self._hits = find_hits(lines, haystack, signatures, known, team)
        # Outside an error, only these lines can begin one.
        self._notable = {
            *self._hits,
            *haystack.holding([w for p in signatures["notable"].patterns for w in p.literals]),
        }
        self._stacks = stacks.from_lines(lines, haystack, signatures)
        self._streams: dict[Any, _Stream] = {}
        self._latest: dict[Any, _Stream] = {}
        self._events: list[Event] = []
        self._links: list[tuple[Event, Event, str]] = []
        self._test: str | None = None

    def events(self) -> list[Event]:
        dumped = {index for stack in self._stacks for index in stack.span}
        for index, line in enumerate(self._lines):
            if index not in dumped:
                self._read(index, line, self._stream_of(line))
        for stream in self._streams.values():
            self._close_traceback(stream)
        for event in self._events:
            messages.classify(event, self._signatures)
        if self._is_bare_excerpt() and not any(event.tells for event in self._events):
            # Someone who pastes nothing but an exception from clean-up code is asking about that.
            for event in self._events:
                event.rule = EXCEPTION if event.rule is IGNORED else event.rule
        dumps = [Event(STACK_DUMP, s.line, s.span[0], s.span[-1], [s.line.text], stack=s) for s in self._stacks]
        return sorted([*self._chained(), *dumps], key=lambda event: event.start)

    def _is_bare_excerpt(self) -> bool:
        work = self._signatures["progress"], self._signatures["finished"]
        return len(self._lines) <= _EXCERPT_LINES and not any(p.search(line.text) for line in self._lines for p in work)

    def _stream_of(self, line: Line) -> _Stream:
        outer = line.label
        key = line.process or ("shared", outer, line.host)
        stream = self._streams.get(key) or self._streams.setdefault(key, _Stream())
        latest = self._latest.get(outer)
        # Only the first line of a native message carries the rank.
        if line.process is None and line.time is None and latest and latest.writing:
            free = stream.traceback is None or messages.is_cut_off_part(latest.writing, line, self._signatures)
            if free and not self._signatures["traceback"].search(line.text):
                return latest
        self._latest[outer] = stream
        return stream

    def _read(self, index: int, line: Line, stream: _Stream) -> None:
        text, signatures = line.text.strip(), self._signatures
        if not text:
            self._blank_line(stream)
        elif line.marked and stream.writing is None and self._signatures["deliberate"].search(text):
            # pytest shows a failed assert without the exception's name.
            self._emit(index, EXCEPTION, text, stream).exception = "AssertionError"
        elif index not in self._notable and not (stream.traceback or stream.writing or stream.exception):
            return
        elif link := signatures["chain"].search(text):
            self._close_traceback(stream)
            stream.link, stream.writing = link.lastgroup, None
        elif signatures["traceback"].search(text):
            self._open_traceback(index, stream)
        elif frame := signatures["frame"].search(text):
            self._add_frame(index, groups(frame), stream)
        elif not (stream.traceback and self._within_traceback(index, line, stream, stream.traceback)):
            self._plain_line(index, line, stream)

    def _blank_line(self, stream: _Stream) -> None:
        if stream.writing and not self._signatures["unfinished"].search(stream.writing.message[-1]):
            if stream.writing.exception and "" not in stream.writing.loose:
                stream.writing.loose.append("")
            else:
                stream.writing = None

    def _open_traceback(self, index: int, stream: _Stream) -> _Traceback:
        if stream.traceback and not stream.traceback.frames:
            return stream.traceback
        self._close_traceback(stream)
        outer = stream.exception
        if outer and not stream.link and index - outer.end <= 4 and self._signatures["re-raise"].search(outer.body):
            stream.link = "inner"
        stream.traceback, stream.writing = _Traceback(index, index), None
        return stream.traceback

    def _add_frame(self, index: int, frame: dict[str, str], stream: _Stream) -> None:
        traceback = stream.traceback or self._open_traceback(index, stream)
        path, function = frame.get("path", "notebook cell"), frame.get("function", "")
        if not traceback.frames:
            heading = self._lines[traceback.start - 1].text if traceback.start else ""
            top = self._signatures["top-frame"].search(f"{path}:{function}")
            fatal = top or self._signatures["top-heading"].search(heading)
            traceback.uncaught = bool(fatal) and not self._signatures["tolerated"].search(heading)
        traceback.frames.append(self._frame(path, int(frame["line"]) if "line" in frame else None, function))
        traceback.last, traceback.other_lines, traceback.source = index, 0, ""

    def _within_traceback(self, index: int, line: Line, stream: _Stream, traceback: _Traceback) -> bool:
        """Takes the line as the traceback's source or its exception. False if it is neither."""
        signatures = self._signatures
        # Where ranks share a stream, one's error lands among the ^^^ markers under another's source line.
        text = (_MARKERS.sub("", line.text) if line.text[:1] in "^~" else line.text).strip()
        if not text:
            return True
        flush = _indent(line.text) <= _indent(self._lines[traceback.start].text) and traceback.other_lines <= 3
        found = signatures["exception"].search(text)
        # faulthandler's frames end in no exception, so a bare word after them is a piece of some other line.
        if not found and flush and not signatures["stack-frame"].search(self._lines[traceback.last].text.strip()):
            found = signatures["any-exception"].search(text)
        if found is None and not signatures["source-line"].search(text):
            found = signatures["glued-exception"].search(text)
        if found:
            event = self._emit(index, EXCEPTION, text[found.start("type") :], stream)
            event.exception = found["type"]
            return True
        rule = self._hits[index][0] if index in self._hits else None
        if rule and rule.role not in ("weak", "hint", "noise") and not signatures["source-line"].search(text):
            # Interleaved output often parts an exception's message from its type.
            real = rule.role in ("error", "vague", "suspect") and (flush or rule is not RECOGNISED)
            if real and traceback.frames and counts(line, self._hits[index], signatures):
                self._emit(index, rule, text, stream, with_traceback=not rule.explains)
                return True
            return rule is RECOGNISED
        traceback.other_lines, traceback.source = traceback.other_lines + 1, traceback.source or text
        if traceback.frames and not self._signatures["not-source"].search(traceback.source):
            traceback.frames[-1].source = traceback.source[:_SOURCE_CHARS]
        if traceback.other_lines > _SOURCE_LINES:
            self._close_traceback(stream)
        return True

    def _close_traceback(self, stream: _Stream) -> None:
        if traceback := stream.traceback:
            last = self._lines[traceback.last].text.strip()
            if traceback.frames or stream.link:
                event = self._emit(traceback.last, CUT_TRACEBACK, last, stream)
                event.message += [traceback.source] if traceback.source else []
                # With no header either, it is a stack that a warning printed.
                event.uncaught &= bool(self._signatures["traceback"].search(self._lines[traceback.start].text))
            stream.traceback = stream.writing = None

    def _plain_line(self, index: int, line: Line, stream: _Stream) -> None:
        text, signatures, hit = line.text.strip(), self._signatures, self._hits.get(index)
        if stream.writing and messages.extend(stream.writing, index, line, hit, signatures):
            return
        stream.writing = None
        found = signatures["exception"].search(text)
        if found and line.level not in QUIET_LEVELS and not (hit and hit[0].role in ("noise", "harmless")):
            if found.end("type") < len(text) and not signatures["prose"].search(text):
                self._emit(index, EXCEPTION, text, stream).exception = found["type"]
        elif hit and counts(line, hit, signatures):
            rule = hit[0]
            if rule.role == "test":
                self._close_traceback(stream)
                self._test = groups(hit[1]).get("name")
            elif self._test is None and (summary := signatures["failed-test"].search(text)):
                # Only pytest's short summary is here, with one line for each test.
                event = self._emit(index, EXCEPTION, text[summary.start("type") :], stream, with_traceback=False)
                event.exception, event.test, stream.writing = summary["type"], summary["name"], None
            elif signatures["ignored-exception"].search(text):
                stream.ignored = True
            else:
                self._emit(index, rule, text, stream, with_traceback=False).values = groups(hit[1])
        elif stream.exception and index - stream.exception.end > 40:
            stream.exception = stream.link = None

    def _emit(self, index: int, rule: Rule, text: str, stream: _Stream, with_traceback: bool = True) -> Event:
        event = Event(rule, self._lines[index], index, index, [text], test=self._test)
        event.in_passing = rule.role == "error" and not rule.sticky and event.line.level in QUIET_LEVELS
        if with_traceback:
            if traceback := stream.traceback:
                event.start, event.uncaught, event.source = traceback.start, traceback.uncaught, traceback.source
                event.frames = _with_telling_sources(list(traceback.frames))
                event.heading = self._lines[traceback.start - 1] if traceback.start else None
                event.in_passing = self._is_in_passing(self._lines[traceback.start], event.heading)
            elif stream.exception and stream.writing is None and not stream.link:
                near = index - stream.exception.end <= 2
                stream.link = "inner" if near and self._signatures["re-raise"].search(stream.exception.body) else None
            if stream.link and stream.exception:
                self._links.append((stream.exception, event, stream.link))
            event.ignored = stream.ignored
            stream.traceback, stream.exception, stream.link, stream.ignored = None, event, None, False
        # What follows a launcher's report is never part of it.
        ends_run = index in self._hits and self._hits[index][0].ends_run
        stream.writing = event if event.tells and stream.traceback is None and not ends_run else None
        self._events.append(event)
        return event

    def _is_in_passing(self, header: Line, heading: Line | None) -> bool:
        if header.level in QUIET_LEVELS and self._signatures["traceback"].search(header.text[:_HEADER_CHARS]):
            return True
        return bool(heading and self._signatures["thread-heading"].search(heading.text))

    def _frame(self, path: str, line: int | None, function: str) -> Frame:
        library = self._signatures["library-path"].search(path.replace("\\", "/"))
        return Frame.model_construct(file=path, line=line, function=function, user=library is None)

    def _chained(self) -> list[Event]:
        merged_into: dict[Event, Event] = {}
        dropped: set[Event] = set()
        for earlier, later, link in self._links:
            earlier = merged_into.get(earlier, earlier)
            real = merged_into[later] = chains.merge(earlier, later, link, self._signatures)
            dropped.add(later if real is earlier else earlier)
        return [event for event in self._events if event not in dropped]


def _with_telling_sources(frames: list[Frame]) -> list[Frame]:
    own = next((frame for frame in reversed(frames) if frame.user), None)
    for frame in frames[:-_INNER_SOURCES]:
        frame.source = frame.source if frame is own else None
    return frames


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())
