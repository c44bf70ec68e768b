"""The questions that a result's page asks, whose answers may settle the cause."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from triage.engine import Knowledge, diagnose_again, given_facts
from triage.knowledge import advice
from triage.knowledge.answers import answers_of
from triage.report import Failure, Report
from triage.server import team_causes

# A form drops its empty fields, so it names each answer that it showed. One that does not come back was withdrawn.
_SHOWED = "answered."
_ANSWER_CHARS = 2000


@dataclass
class Field:
    fact: str
    text: str
    choices: dict[str, str]
    # What the result rests on now, and what the field shows. They differ while a reply is being corrected.
    answer: str
    typed: str
    problem: str


@dataclass
class Reply:
    """What a form says. An empty value among those `understood` withdraws an answer."""

    position: int
    typed: dict[str, str] = field(default_factory=dict)
    understood: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def fields(report: Report, position: int, knowledge: Knowledge, refused: Reply | None = None) -> list[Field]:
    answers, given = answers_of(knowledge), _answered(report)
    reply = refused if refused and refused.position == position else Reply(position)
    found = []
    for fact, text in _questions(report, report.failures[position], knowledge, reply.problems).items():
        typed, choices = reply.typed.get(fact, given.get(fact, "")), answers.choices(fact)
        if choices and (typed := answers.read(fact, typed) or ""):
            choices.setdefault(typed, typed)
        found.append(Field(fact, text, choices, given.get(fact, ""), typed, reply.problems.get(fact, "")))
    return found


def _answered(report: Report) -> dict[str, str]:
    """A compute capability answers the question about the GPU, and stands in its field."""
    given = given_facts(report)
    if "gpu" not in given and "compute_capability" in given:
        given["gpu"] = f"compute capability {given.pop('compute_capability')}"
    return given


def _questions(report: Report, failure: Failure, knowledge: Knowledge, also: Iterable[str]) -> dict[str, str]:
    """The facts that would settle the cause, and those given before, which may have been mistyped."""
    asked = {question.fact: question.text for question in failure.questions}
    usual = [name for name in ("gpu", "torch") if failure.confidence == "open" and name not in report.environment]
    for name in [*usual, *_answered(report), *also]:
        asked.setdefault(name, advice.question(knowledge, name).text)
    # A traceback is no fact to type in: it calls for the whole log.
    asked.pop("frames", None)
    return asked


def read_reply(
    report: Report, position: int, form: Mapping[str, str], knowledge: Knowledge, mask: Callable[[str], str]
) -> Reply:
    answers, reply = answers_of(knowledge), Reply(position)
    # An example keeps no state, so its form may answer a question that only earlier answers raised.
    for fact in _questions(report, report.failures[position], knowledge, filter(answers.bears_on_a_cause, form)):
        typed = "" if "withdraw" in form else form.get(fact, "").strip()
        if not (typed or _SHOWED + fact in form or ("withdraw" in form and fact in _answered(report))):
            continue
        typed = reply.typed[fact] = mask(typed)[:_ANSWER_CHARS]
        if (value := typed and answers.read(fact, typed)) is None:
            reply.problems[fact] = f"This answer was not understood, and is not used. {answers.expected(fact, typed)}"
        else:
            reply.understood[fact] = value
    return reply


def answer_again(report: Report, position: int, given: Mapping[str, str], corpus: team_causes.Corpus) -> Report:
    replaced = {"compute_capability": ""} if "gpu" in given else {}
    return diagnose_again(report, position, {**replaced, **given}, team_causes.knowledge(corpus))
