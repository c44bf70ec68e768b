"""Looks up a code, a state, a cause, a symptom, a pasted message or a fingerprint, for `explain` and for agents."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from triage.engine import Knowledge, analyze
from triage.errors import InputError
from triage.knowledge import tables
from triage.knowledge.causes import KnownCause
from triage.rendering.terminal import Screen, render
from triage.report import Cause, Report, Step
from triage.searching.causes import cause_search_of
from triage.searching.recognising import recognise

_FINGERPRINT = re.compile(r"v\d+:[0-9a-f]{12}")
_NEAREST = 5


@dataclass
class Explained:
    """Either entries of the corpus, or a report."""

    causes: list[KnownCause] = field(default_factory=list)
    rows: list[tables.Row] = field(default_factory=list)
    report: Report | None = None

    def to_data(self) -> list[dict[str, Any]]:
        if self.report:
            return [_as_data(failure.cause, failure.remedy) for failure in self.report.failures]
        described = [_as_data(cause.describe(), [*cause.steps(), cause.check()]) for cause in self.causes]
        return described + [row.model_dump() for row in self.rows]

    def to_text(self, width: int, colour: bool = False) -> str:
        if self.report:
            return render(self.report.model_copy(update={"outcome": "unknown"}), width=width, colour=colour)
        screen = Screen(width, colour)
        for cause in self.causes:
            _cause(screen, cause)
            screen.lines.append("")
        for row in self.rows:
            _row(screen, row)
            screen.lines.append("")
        return str(screen)


@dataclass
class Nearest:
    """What a search found, where nothing was recognised."""

    causes: list[KnownCause]

    def to_text(self, width: int) -> str:
        screen = Screen(width, False)
        screen.lines += ["The nearest causes, best first. None is confirmed; look up an id for its fix.", ""]
        for cause in self.causes:
            described = cause.describe()
            screen.heading("●", described.title, "yellow", cause.id)
            screen.field("Why", [described.explanation])
            screen.steps("To confirm", [cause.check()])
            screen.lines.append("")
        return str(screen)


def look_up_or_search(query: str, knowledge: Knowledge) -> Explained | Nearest:
    try:
        found = look_up(query, knowledge)
    except InputError:
        if nearest := _nearest(query, knowledge):
            return nearest
        raise
    unexplained = found.report and not any(failure.cause for failure in found.report.failures)
    return (_nearest(query, knowledge) or found) if unexplained else found


def _nearest(query: str, knowledge: Knowledge) -> Nearest | None:
    hits = cause_search_of(knowledge).find(query, known=recognise(query, "", knowledge)).hits
    return Nearest([hit.cause for hit in hits[:_NEAREST]]) if hits else None


def look_up(query: str, knowledge: Knowledge, database: Path | None = None) -> Explained:
    causes, rows = _causes_named(query, knowledge), tables.look_up(query)
    if causes or rows:
        return Explained(causes, rows)
    if database and _FINGERPRINT.fullmatch(query):
        from triage.store.lookup import latest_with_fingerprint

        return Explained(report=latest_with_fingerprint(query, database, knowledge))
    return Explained(report=_diagnosis_of(query, knowledge))


def _causes_named(query: str, knowledge: Knowledge) -> list[KnownCause]:
    if cause := knowledge.cause(query):
        return [cause]
    symptom = knowledge.symptoms.get(query)
    return [knowledge.causes[name] for name in symptom.causes] if symptom else []


def _diagnosis_of(query: str, knowledge: Knowledge) -> Report:
    report = analyze(text=query, corpus=knowledge) if query.strip() else None
    if report and not report.failures and " " in query:
        # People paste a message without the exception's name, which is what makes a line an error.
        report = analyze(text=f"Error: {query}", corpus=knowledge)
        report = report if any(failure.cause for failure in report.failures) else None
    if report and report.failures:
        return report
    close = difflib.get_close_matches(query, knowledge.causes, 3, 0.7)
    hint = f"; try {', '.join(close)}" if close else ""
    raise InputError(f"'{knowledge.signatures.mask_secrets(query)}' is no code or cause that triage knows{hint}")


def _as_data(cause: Cause | None, steps: list[Step]) -> dict[str, Any]:
    return (cause.model_dump() if cause else {}) | {"remedy": [step.model_dump() for step in steps]}


def _cause(screen: Screen, cause: KnownCause) -> None:
    described = cause.describe()
    screen.heading("●", described.title, "yellow", cause.id)
    screen.field("Why", [described.explanation])
    screen.steps("Fix", cause.steps())
    screen.steps("To confirm", [cause.check()])
    screen.field("Applies if", [f"{name} {value}" for name, value in {**cause.affected, **cause.when}.items()])
    screen.field("Fixed in", [f"{name} {version}" for name, version in cause.fixed.items()])
    screen.field("Category", [f"{cause.category}; action: {cause.action}"])
    screen.field("Verified", [cause.verified or ""])
    screen.field("Sources", described.sources, "dim")


def _row(screen: Screen, row: tables.Row) -> None:
    screen.heading("●", row.name if row.code is None else f"{row.code}: {row.name}", "yellow", row.table_title)
    screen.field("Message", [row.message or ""])
    screen.field("Meaning", [row.meaning])
    screen.field("What to do", [row.advice])
    screen.field("Category", [f"{row.category}; action: {row.action}"] if row.category else [])
    screen.field("Source", row.sources[:1], "dim")
