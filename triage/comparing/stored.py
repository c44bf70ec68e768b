"""Compares a good run with a stored result, whose log is gone unless it is given again."""

from __future__ import annotations

from triage.comparing import differences
from triage.comparing.model import Comparison
from triage.comparing.runs import Run, describe_report
from triage.knowledge.base import Knowledge
from triage.report import Report
from triage.reporting.quotes import QuotedReport

_FEW_LINES = (
    "This result's log is not kept, so of its lines only the errors are compared, and where the runs part is left out."
    " Add its log for the rest."
)
_FEW_SETTINGS = "It was stored without its list of settings, so only those in its environment are compared."
_ANOTHER_LOG = "The log that you added does not show what this result does, so it may be another run's."
_NOT_GOOD = "The good log shows a failure too, so what both runs get wrong does not show here."


def compare(good: Run, name: str, report: Report, again: Run | None, knowledge: Knowledge) -> Comparison:
    """`again` is the result's own run, if its log was given."""
    notes = [_NOT_GOOD] if good.report.failures else []
    tables = report.setting_tables if isinstance(report, QuotedReport) else None
    if again is None:
        notes.append(_FEW_LINES)
    elif _gist(again.report) != _gist(report):
        notes.append(_ANOTHER_LOG)
    if again is None and tables is None:
        notes.append(_FEW_SETTINGS)
        # The report is silent on all other keys, which is not to say that its run lacked them.
        facts = {fact.name for fact in good.report.facts}
        good.values = {key: value for key, value in good.values.items() if key in facts and not value.listing}
    bad = again or describe_report(name, report, tables or [], knowledge)
    comparison = differences.compare([good.name, bad.name], [good], [bad], notes, knowledge.signatures)
    return comparison if again else comparison.model_copy(update={"parting": None})


def _gist(report: Report) -> object:
    return report.failures[0].fingerprint if report.failures else (report.outcome, report.progress)
