"""One run, reduced to what can be compared: its stated values, its hosts and its kinds of line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

from triage.causality.history import History
from triage.comparing.mending import mended
from triage.comparing.model import Kind
from triage.knowledge.base import Knowledge
from triage.matching.rules import Tells
from triage.matching.signatures import Signatures
from triage.parsing import settings
from triage.parsing.fingerprint import normalize
from triage.reading.hosts import short
from triage.report import Evidence, Fact, Report

Words = tuple[str, ...]
# A shape with more wordings than this reports on work, and lists no settings.
_WORDINGS_OF_A_LISTING = 8
# As much of a line as decides its kind and is shown.
_LINE_CHARS = 300
_LINES_OF_A_BUSY_HOST = 100
# Megatron's table of arguments, among the longest, has about 60,000.
_KEPT_SETTINGS_CHARS = 500_000
# What holds a digit is a number or an id.
_WORD = re.compile(r"\b[^\W\d]{3,}\b")
_JOB_ID = re.compile(r"\d{4,}")
_HARDWARE = {"gpu", "compute_capability", "driver", "driver_cuda"}


@dataclass(eq=False)
class Listing:
    """The keys of one line, or of one table."""

    keys: list[str] = field(default_factory=list)
    # Each of its keys asks about each run, and there may be thousands.
    _answers: dict[Run, bool] = field(default_factory=dict)

    def is_mostly_in(self, run: Run) -> bool:
        if run not in self._answers:
            self._answers[run] = 2 * sum(key in run.values for key in self.keys) > len(self.keys)
        return self._answers[run]


class Value(NamedTuple):
    text: str
    kind: Kind
    # Equal for the spellings of one setting.
    subject: str
    listing: Listing | None = None


class Weight(IntEnum):
    """How much a line tells, least first."""

    AFTERMATH = 0
    LISTING = 1
    ORDINARY = 2
    ALARMING = 3
    PRIMARY = 4


class Printed(NamedTuple):
    """The first line of a kind."""

    line: Evidence
    weight: Weight
    # The last line of its shape before the failure.
    last: Evidence


@dataclass(eq=False)
class Run:
    name: str
    report: Report
    hosts: set[str]
    # Whether stretches of a large file went unparsed.
    sampled: bool
    values: dict[str, Value] = field(default_factory=dict)
    # Keys with several values in this run, such as a rank or a loss.
    varying: set[str] = field(default_factory=set)
    # By their words, in the order of the log.
    printed: dict[Words, Printed] = field(default_factory=dict)
    vocabulary: set[str] = field(default_factory=set)
    # The facts that the diagnosed cause goes by.
    deciding: set[str] = field(default_factory=set)

    @property
    def went_wrong(self) -> bool:
        return bool(self.report.failures) or self.report.outcome == "unfinished"


def describe(name: str, report: Report, logs: Sequence[History], knowledge: Knowledge) -> Run:
    signatures = knowledge.signatures
    run = Run(name, report, _hosts(report, logs), any(log.lines[-1].offset for log in logs))
    for log in logs:
        failure_at, whole = _failure_at(log, report), mended(log.lines, signatures)
        listings = _read_settings(run, _may_list_settings(log, whole, failure_at), log.file, signatures)
        _read_lines(run, log, whole, failure_at, listings, signatures)
    _read_report(run, knowledge)
    return run


def setting_tables(report: Report, logs: Sequence[History], signatures: Signatures) -> list[list[str]] | None:
    """Each stretch of lines that list settings, for a comparison after the log is gone. None if too many to keep."""
    tables: dict[tuple[str, ...], None] = {}
    room = _KEPT_SETTINGS_CHARS
    for log in logs:
        texts = _may_list_settings(log, mended(log.lines, signatures), _failure_at(log, report)).values()
        for lists_settings, lines in groupby(texts, lambda text: any(_settings(text, set(), signatures))):
            if lists_settings and (table := tuple(lines)) not in tables:
                tables[table] = None
                if (room := room - sum(map(len, table))) < 0:
                    return None
    return [*map(list, tables)]


def describe_report(name: str, report: Report, tables: Sequence[Sequence[str]], knowledge: Knowledge) -> Run:
    """Of a run whose log is gone, but for its `setting_tables`."""
    run = Run(name, report, _hosts(report, []), sampled=False)
    for table in tables:
        _read_settings(run, dict(enumerate(table)), name, knowledge.signatures)
    _read_report(run, knowledge)
    for quoted in [*(failure.primary for failure in report.failures), *report.notes]:
        text = quoted.text.partition("\n")[0][:_LINE_CHARS]
        # A message may be only part of its line, so it counts as new only if it has a word of its own.
        if quoted.line and (words := _words(text, knowledge.signatures)):
            line = Evidence(text=text, file=quoted.file, line=quoted.line)
            run.printed.setdefault(words, Printed(line, Weight.ORDINARY, line))
    return run


def _read_report(run: Run, knowledge: Knowledge) -> None:
    report, signatures = run.report, knowledge.signatures
    for fact in report.facts:
        if not (fact.implied_by or signatures["differs-anyway"].search(fact.name)):
            run.values[fact.name] = Value(fact.value, _kind_of(fact, signatures), fact.name)
            run.varying.discard(fact.name)
    if report.failures and (found := report.failures[0].cause) and (cause := knowledge.cause(found.id)):
        names = {*cause.gaps, *cause.affected, *cause.fixed} - {"framework"}
        run.deciding = names | {fact.implied_by for fact in report.facts if fact.implied_by and fact.name in names}


def _hosts(report: Report, logs: Sequence[History]) -> set[str]:
    """Ranks that write at once tear each other's prefixes, and so make up hosts."""
    lines = Counter(line.host for log in logs for line in log.lines if line.host)
    busiest = max(lines.values(), default=0)
    torn = {host for host, count in lines.items() if count == 1 and busiest > _LINES_OF_A_BUSY_HOST}
    return set(map(short, set(report.hosts) - (torn - {failure.origin.host for failure in report.failures})))


def _kind_of(fact: Fact, signatures: Signatures) -> Kind:
    if fact.name in _HARDWARE:
        return "hardware"
    is_setting = any(setting["id"] == fact.name for _, setting in signatures.settings.entries)
    if not is_setting and signatures["version-number"].search(fact.value):
        return "version"
    return _kind_of_key(fact.name, signatures)


def _kind_of_key(key: str, signatures: Signatures) -> Kind:
    if signatures["names-a-host"].search(key):
        return "host"
    return "network" if signatures["of-the-network"].search(key) else "setting"


def _may_list_settings(log: History, whole: Mapping[int, str], failure_at: int) -> dict[int, str]:
    """Texts by their index, in the order of the log."""
    candidates: set[int] = set()
    for indexes in log.shapes.values():
        wordings = {log.lines[index].text: index for index in reversed(indexes) if log.start <= index < failure_at}
        candidates.update(wordings.values() if len(wordings) <= _WORDINGS_OF_A_LISTING else ())
    candidates -= {index for index, text in whole.items() if not text}
    return {index: whole.get(index, log.lines[index].text) for index in sorted(candidates)}


def _read_settings(run: Run, texts: Mapping[int, str], file: str, signatures: Signatures) -> set[int]:
    """Gives the indexes of the lines that list them."""
    candidates, table, job_ids = set(texts), Listing(), set(_JOB_ID.findall(file.rpartition("/")[2]))
    for index, line in texts.items():
        if not (stated := list(_settings(line, job_ids, signatures))):
            candidates.remove(index)
            table = Listing()
        listing = table if len(stated) == 1 else Listing()
        for key, text in stated:
            listing.keys.append(key)
            value = text and Value(text, _kind_of_key(key, signatures), _subject(key, signatures), listing)
            if not value or run.values.setdefault(key, value).text != text:
                run.varying.add(key)
    return candidates


def _read_lines(
    run: Run, log: History, whole: Mapping[int, str], failure_at: int, listings: set[int], signatures: Signatures
) -> None:
    errors = {event.end: event for event in log.errors}
    # For the first line of each shape, the last one before the failure.
    lasts: dict[int, int] = {}
    for indexes in log.shapes.values():
        if own := [index for index in indexes if index >= log.start]:
            lasts[own[0]] = max((index for index in own if index < failure_at), default=own[0])

    def cited(index: int) -> Evidence:
        line = errors[index].line if index in errors else log.lines[index]
        text = line.text if index in errors else whole.get(index, line.text)
        return Evidence(text=text.strip()[:_LINE_CHARS], file=line.file, line=line.number)

    primaries = [(failure.primary.file, failure.primary.line) for failure in run.report.failures[:1]]
    for index in sorted({*errors, *lasts}):
        event, first = errors.get(index), cited(index)
        line, text = event.line if event else log.lines[index], first.text
        if event and (line.file, line.number) in primaries:
            weight = Weight.PRIMARY
        elif signatures["line-differs-anyway"].search(text) or signatures["frame"].search(text):
            continue
        elif not event and line.text.startswith(" ") and signatures["frame"].search(cited(max(0, index - 1)).text):
            continue  # A frame's source line.
        elif index > failure_at:
            weight = Weight.AFTERMATH
        elif (event and event.tells > Tells.WEAK) or signatures["warns"].search(f"{line.level or ''} {text}"):
            weight = Weight.ALARMING
        else:
            weight = Weight.LISTING if index in listings else Weight.ORDINARY
        run.vocabulary.update(_WORD.findall(text))
        words = _words(text, signatures)
        if words and (words not in run.printed or weight > run.printed[words].weight):
            run.printed[words] = Printed(first, weight, cited(lasts.get(index, index)))


def _words(text: str, signatures: Signatures) -> Words:
    return tuple(_WORD.findall(normalize(text, signatures)))


def _failure_at(log: History, report: Report) -> int:
    """The primary error's index, or in another file that of the first deadly error."""
    if not report.failures:
        return log.end
    primary = report.failures[0].primary
    if primary.file == log.file:
        return max((index for index, line in enumerate(log.lines) if line.number == primary.line), default=log.end)
    return next((event.start - 1 for event in log.errors if event.deadly), log.end)


def _settings(text: str, job_ids: set[str], signatures: Signatures) -> Iterator[tuple[str, str | None]]:
    """Keys and their values. A value is None if it belongs to this run alone."""
    for pattern in signatures["any-key"].patterns:
        for found in pattern.compiled.finditer(text):
            key = re.sub("[- ]", "_", found["key"].lower())
            if signatures["differs-anyway"].search(key):
                continue
            before, after = settings.around(text, *found.span("key"))
            if (value := settings.value_between(before, after, ("any-value", "setting-value"), signatures)) is not None:
                is_argument = before.endswith("--") or after.startswith(" ..")
                measured = not is_argument and signatures["measured-figure"].search(value)
                of_this_job = "/" in value and not job_ids.isdisjoint(_JOB_ID.findall(value))
                yield (
                    key,
                    None if measured or of_this_job or signatures["value-differs-anyway"].search(value) else value,
                )


def _subject(key: str, signatures: Signatures) -> str:
    last = key.rpartition(".")[2]
    known = (
        setting["id"] for pattern, setting in signatures.settings.possible_in(last) if pattern.compiled.fullmatch(last)
    )
    return next(known, last)
