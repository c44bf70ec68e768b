"""The questions that a result's page asks, whose answers may settle the cause."""

from __future__ import annotations

from collections.abc import Mapping

from triage.engine import Knowledge, diagnose_again
from triage.report import Fact, Failure, Question, Report
from triage.server import team_causes


def questions(report: Report, failure: Failure, knowledge: Knowledge) -> list[Question]:
    """The facts that would settle the cause, and those given before, which may have been mistyped."""
    wording = knowledge.reference["advice"]["questions"]
    # A traceback is no fact to type in: it calls for the whole log.
    asked = {question.fact: question for question in failure.questions if question.fact != "frames"}
    usual = [name for name in ("gpu", "torch") if failure.confidence == "open" and name not in report.environment]
    for name in [*usual, *(fact.name for fact in report.facts if was_given(fact))]:
        text = wording.get(name, f"Which version of {name.replace('_', '-')}?")
        asked.setdefault(name, Question(fact=name, text=text))
    return list(asked.values())


def was_given(fact: Fact) -> bool:
    return fact.file is None and fact.implied_by is None


def answer_again(report: Report, position: int, given: Mapping[str, str], corpus: team_causes.Corpus) -> Report:
    return diagnose_again(report, position, given, team_causes.knowledge(corpus))
