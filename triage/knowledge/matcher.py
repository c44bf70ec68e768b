"""Finds the causes that a failure's symptoms call for, and weighs the conditions of each."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import get_args

from triage.knowledge.base import Knowledge
from triage.knowledge.causes import KnownCause
from triage.knowledge.conditions import holds
from triage.knowledge.fields import Sign
from triage.knowledge.filling import fill
from triage.knowledge.symptoms import Symptom
from triage.matching.patterns import Haystack, Match, first_match, groups
from triage.reading.lines import Line
from triage.report import Clue, Evidence, Fact, Observation, Scope

_WIDENING: tuple[Scope, ...] = get_args(Scope)
_QUOTED_CHARS = 80
# Where a value would be, it shows that the line is the source of a message, and not the message.
_FORMAT_FIELD = re.compile(r"\{[\w.!:]*\}|%[sdr]")
# A hint only leans towards a cause, so it counts for less than a condition, and a long list of them adds nothing.
_CONDITION, _HINT, _MOST_HINTS = 3, 2, 2


class Closeness(IntEnum):
    """Where a symptom shows."""

    AROUND = 0
    CHAINED = 1
    PRIMARY = 2


@dataclass
class Subject:
    """A failure as the matcher sees it."""

    seen: Observation
    frames: list[str]
    findings: list[str]
    facts: Mapping[str, Fact]
    # The facts' values, and those that were worked out.
    values: Mapping[str, str]
    lines: Sequence[Line]
    haystack: Haystack
    # The narrowest scope that holds the line at a position.
    scope_of: Callable[[int], Scope]
    # The lines that some cause asked for, by position.
    clues: dict[int, Clue] = field(default_factory=dict)

    @cached_property
    def message(self) -> str:
        return f"{self.seen.text} {self.seen.chained}".strip() + f" {self.seen.context}".rstrip()


@dataclass(eq=False)
class Candidate:
    cause: KnownCause
    symptoms: list[Symptom]
    # The words that its symptom matched, or the finding that called for it, and the values for its gaps.
    matched: str
    values: dict[str, str]
    closeness: Closeness
    because: list[Evidence] = field(default_factory=list)
    # What speaks for it: its true conditions, the findings that they asked for, and its signs.
    grounds: set[str] = field(default_factory=set)
    support: int = 0
    unknown: list[str] = field(default_factory=list)
    ruled_out: str | None = None
    settled: bool = False
    # It lists its variants, and this log shows none of them.
    unlisted: bool = False

    @property
    def certain(self) -> bool:
        return self.settled or (self.cause.confidence == "known" and not self.unknown and not self.unlisted)


def candidates(knowledge: Knowledge, subject: Subject) -> list[Candidate]:
    """Every cause that a symptom or a finding calls for, with those that are ruled out."""
    shown: dict[str, list[tuple[Closeness, Match, Symptom]]] = {}
    for closeness, found, symptom in _symptoms_shown(knowledge, subject):
        for name in symptom.causes:
            shown.setdefault(name, []).append((closeness, found, symptom))
    called = {}
    for name, matches in shown.items():
        closeness, found, _ = max(matches, key=lambda match: (match[0], len(groups(match[1])), len(match[1][0])))
        called[name] = Candidate(knowledge.causes[name], [m[2] for m in matches], found[0], groups(found), closeness)
    for finding in subject.findings:
        for name in knowledge.by_finding.get(finding, ()):
            called.setdefault(name, Candidate(knowledge.causes[name], [], finding, {}, Closeness.PRIMARY))
    for candidate in called.values():
        _Weighing(candidate, subject, knowledge.reference["advice"]["because"]).run()
    return list(called.values())


def _symptoms_shown(knowledge: Knowledge, subject: Subject) -> Iterator[tuple[Closeness, Match, Symptom]]:
    seen, whole = subject.seen, subject.message
    texts = {Closeness.PRIMARY: seen.text, Closeness.CHAINED: f"{seen.text} {seen.chained}".strip()}
    for pattern, symptom in knowledge.by_pattern.possible_in(whole):
        for closeness, text in (texts | {Closeness.AROUND: whole}).items():
            if found := pattern.search(text):
                yield closeness, found, symptom
                break


class _Weighing:
    def __init__(self, candidate: Candidate, subject: Subject, wording: Mapping[str, str]) -> None:
        self._candidate, self._subject, self._wording = candidate, subject, wording

    def run(self) -> None:
        candidate, cause = self._candidate, self._candidate.cause
        if cause.fallback and candidate.closeness is Closeness.AROUND and self._subject.seen.self_contained:
            candidate.ruled_out = "it is a general reading of another line, and the exception states its own reason"
            return
        for sign in cause.unless:
            if evidence := self._find(sign):
                candidate.ruled_out = evidence.text
                return
        for sign in cause.requires:
            if not self._count(sign, _CONDITION):
                candidate.ruled_out = f"nothing in this {sign.scope} matches {sign.pattern.source[:_QUOTED_CHARS]}"
                return
        candidate.settled = any(self._count(sign, _CONDITION) for sign in cause.settled_by)
        hints = sum(self._count(sign, 0) for sign in cause.hints)
        candidate.support += _HINT * min(hints, _MOST_HINTS)
        for name, condition in cause.when.items():
            self._weigh_condition(name, condition)
        self._weigh_versions()
        own, shared = candidate.values, dict(self._subject.values)
        # A finding's figures are worked out from the whole message, and a group's from one piece of it.
        candidate.values = own | shared if "finding" in cause.when else shared | own
        candidate.unlisted = bool(cause.variant) and cause.variant_for(candidate.values) is None

    def _weigh_versions(self) -> None:
        candidate, values = self._candidate, self._subject.values
        for name, wanted in candidate.cause.affected.items():
            if holds(wanted, values.get(name)) is False:
                candidate.ruled_out = f"{name} {values[name]} is not affected ({wanted} is)"
        for name, version in candidate.cause.fixed.items():
            if holds(f">={version}", values.get(name)):
                candidate.ruled_out = f"{name} {values[name]} already has the fix, made in {version}"

    def _weigh_condition(self, name: str, condition: str | bool) -> None:
        candidate, subject = self._candidate, self._subject
        value, evidence = candidate.values.get(name, subject.values.get(name)), None
        grounds = {f"{name} {condition}"}
        if name == "finding":
            grounds = {finding for finding in subject.findings if re.fullmatch(str(condition), finding)}
            met: bool | None = bool(grounds)
        elif name == "frames":
            frame = next((frame for frame in subject.frames if holds(condition, frame)), "")
            met = bool(frame) if subject.frames else None
            evidence = self._say_frame(frame)
        elif fact := subject.facts.get(name):
            value = fact.value
            met, evidence = holds(condition, value), self._say(name, value, fact)
        else:
            met = holds(condition, value)
            if met is None and any(name in symptom.pattern.compiled.groupindex for symptom in candidate.symptoms):
                met = False
        if met is None:
            candidate.unknown.append(name)
        elif met:
            candidate.support += _CONDITION
            candidate.grounds |= grounds
            candidate.because += [evidence] if evidence else []
        else:
            shown = f"{name} is {value}, not" if value else f"nothing in the failure's {name} matches"
            candidate.ruled_out = f"{shown} {str(condition).lower() if isinstance(condition, bool) else condition}"

    def _say(self, name: str, value: str, fact: Fact | None = None) -> Evidence:
        template = self._wording.get(f"{name}={value}") or self._wording.get(name) or self._wording["other"]
        text = fill(template, {"name": name.replace("_", " "), "value": value})
        return Evidence(text=text, file=fact.file, line=fact.line) if fact else Evidence(text=text)

    def _count(self, sign: Sign, weight: int) -> bool:
        if evidence := self._find(sign):
            # Quoting the error as evidence for itself tells nothing.
            self._candidate.because += [] if sign.pattern.search(self._subject.seen.text) else [evidence]
            self._candidate.support += weight
            self._candidate.grounds.add(sign.pattern.source)
        return evidence is not None

    def _find(self, sign: Sign) -> Evidence | None:
        subject, reach = self._subject, _WIDENING.index(sign.scope or "message")
        if sign.scope != "message":
            for index in subject.haystack.holding(sign.pattern.literals):
                scope, line = subject.scope_of(index), subject.lines[index]
                if _WIDENING.index(scope) <= reach and (found := sign.pattern.search(line.text)):
                    if any(map(_FORMAT_FIELD.fullmatch, groups(found).values())):
                        continue
                    subject.clues[index] = Clue(text=line.text, file=line.file, line=line.number, scope=scope)
                    quote = self._quote("line", found)
                    if scope == "failure" and (frame := self._frame_on(line)):
                        quote = self._say_frame(frame)
                    return quote.model_copy(update={"file": line.file, "line": line.number})
        if found := first_match([sign.pattern], subject.message):
            return self._quote("message", found)
        if sign.scope != "message" and (found := first_match([sign.pattern], " ".join(subject.frames))):
            return self._quote("frames", found)
        return None

    def _frame_on(self, line: Line) -> str | None:
        return next(
            (call for call in self._subject.frames if all(map(line.text.__contains__, call.rsplit(":", 1)))), None
        )

    def _say_frame(self, call: str) -> Evidence:
        path, _, function = call.rpartition(":")
        return self._say("frames", f"{function} in {path.rpartition('/')[2]}".removeprefix(" in "))

    def _quote(self, where: str, found: Match) -> Evidence:
        self._candidate.values = groups(found) | self._candidate.values
        return self._say(where, found[0].strip()[-_QUOTED_CHARS:])
