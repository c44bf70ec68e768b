"""Compares a good run with a stored result, whose log is gone unless it is given again."""

from __future__ import annotations

from triage.comparing import differences
from triage.comparing.model import Comparison
from triage.comparing.runs import Run, describe_report
from triage.knowledge.base import Knowledge
from triage.report import Report

_ONLY_THE_REPORT = (
    "Only this result's report was compared, as its log is not kept: the versions, GPU, known settings, network and"
    " hosts that it lists, and the errors that it quotes. Other settings, other lines and where the runs part are left"
    " out. Add this result's log for those."
)
_ANOTHER_LOG = "The log that you added does not show what this result does, so it may be another run's."
_NOT_GOOD = "The good log shows a failure too, so what both runs get wrong does not show here."


def compare(good: Run, name: str, report: Report, again: Run | None, knowledge: Knowledge) -> Comparison:
    """`again` is the result's own run, if its log was given."""
    notes = [_NOT_GOOD] if good.report.failures else []
    if again is None:
        notes.append(_ONLY_THE_REPORT)
        # The report is silent on all other keys, which is not to say that its run lacked them.
        facts = {fact.name for fact in good.report.facts}
        good.values = {key: value for key, value in good.values.items() if key in facts and not value.listing}
    elif _gist(again.report) != _gist(report):
        notes.append(_ANOTHER_LOG)
    bad = again or describe_report(name, report, knowledge)
    comparison = differences.compare([good.name, bad.name], [good], [bad], notes, knowledge.signatures)
    return comparison if again else comparison.model_copy(update={"parting": None})


def _gist(report: Report) -> object:
    return report.failures[0].fingerprint if report.failures else (report.outcome, report.progress)
