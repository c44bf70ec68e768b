"""Gives an observed failure its cause, confidence and remedy."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from triage.knowledge import advice, classifier, computed, matcher
from triage.knowledge.base import Knowledge
from triage.knowledge.causes import KnownCause
from triage.knowledge.choosing import Choice, choose
from triage.knowledge.computed.context import FindingContext
from triage.knowledge.matcher import Candidate, Closeness, Subject
from triage.matching.patterns import Haystack
from triage.parsing.calls import calls_of
from triage.parsing.facts import Facts
from triage.reading.lines import Line
from triage.report import (
    Action,
    Category,
    Cause,
    Confidence,
    Considered,
    Evidence,
    Frame,
    Observation,
    Question,
    Scope,
    Step,
)

_ALTERNATIVES, _CONSIDERED = 4, 30
# A host can be at fault for any error of the GPU's libraries, unless the job's own data or sizes caused it.
_FAULTS_OF_A_HOST = ("hardware", "network")
_FAULTS_OF_THE_JOB = ("application", "tensor-input", "gpu-memory", "device-placement", "collective-mismatch")


@dataclass
class Diagnosis:
    """The fields of a `Failure` that depend on the corpus."""

    category: Category | None = None
    category_probability: float | None = None
    confidence: Confidence = "open"
    cause: Cause | None = None
    values: dict[str, str] = field(default_factory=dict)
    general_check: str | None = None
    symptom: str | None = None
    circumstances: list[str] = field(default_factory=list)
    because: list[Evidence] = field(default_factory=list)
    alternatives: list[Cause] = field(default_factory=list)
    remedy: list[Step] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    action: Action = "investigate"
    blames_host: bool = False
    considered: list[Considered] = field(default_factory=list)
    observation: Observation | None = None


class Diagnoser:
    def __init__(self, knowledge: Knowledge, lines: Sequence[Line]) -> None:
        """Causes may look for further evidence in the `lines`."""
        self._knowledge, self.lines = knowledge, lines

    @cached_property
    def _haystack(self) -> Haystack:
        return Haystack([line.text for line in self.lines])

    def diagnose(
        self, seen: Observation, frames: list[Frame], facts: Facts, place: Evidence, scope_of: Callable[[int], Scope]
    ) -> Diagnosis:
        knowledge, text = self._knowledge, f"{seen.text} {seen.chained} {seen.context}"
        calls = calls_of(frames)
        worked_out = computed.work_out(
            FindingContext(text, seen.exception, frames, calls, facts, knowledge.signatures, knowledge.reference)
        )
        findings = seen.findings + worked_out.findings
        values = {name: fact.value for name, fact in facts.items()} | seen.values | worked_out.values
        subject = Subject(seen, calls, findings, facts, values, self.lines, self._haystack, scope_of)
        candidates, choice = matcher.candidates(knowledge, subject), None
        if possible := [candidate for candidate in candidates if not candidate.ruled_out]:
            choice = choose(possible, knowledge.ancestors)
            diagnosis = self._matched(seen, choice)
            reasons = _reasons(choice.best.cause, worked_out.reasons, knowledge)
            diagnosis.because += [Evidence(text=reason, file=place.file, line=place.line) for reason in reasons]
        else:
            diagnosis = self._unmatched(seen, frames, values)
        # A cause that was written for this very message has weighed the message's advice already.
        if not (choice and _knows_better(choice.best)) and (stated := advice.stated_fix(knowledge, seen)):
            diagnosis.remedy.insert(0, stated)
        diagnosis.circumstances = advice.circumstances(knowledge, values | {"category": diagnosis.category or "none"})
        if _blames_the_host(seen, diagnosis.category):
            diagnosis.remedy.insert(0, advice.one_host_step(knowledge, values))
            diagnosis.action, diagnosis.blames_host = "exclude-node", True
        if not seen.sure:
            diagnosis.action = "investigate"
        ordered = [*(choice.ordered if choice else ()), *(c for c in candidates if c.ruled_out)]
        diagnosis.considered = [_considered(candidate, choice) for candidate in ordered[:_CONSIDERED]]
        diagnosis.observation = seen.model_copy(update={"clues": [clue for _, clue in sorted(subject.clues.items())]})
        return diagnosis

    def _matched(self, seen: Observation, choice: Choice) -> Diagnosis:
        best, own = choice.best, choice.best.values
        cause = best.cause.narrowed(own)
        indirect = best.closeness is Closeness.AROUND and seen.self_contained
        # One failing host speaks against a wrong setting, which would fail on every host.
        local = _blames_the_host(seen, cause.category) and cause.category != "hardware"
        known = best.certain and seen.sure and not (choice.rivals or indirect or local)
        steps = cause.steps(own)
        if not known:
            steps.insert(1 if best.unknown or local else 2, cause.check(own))
        alternatives = [] if known else choice.alternatives[:_ALTERNATIVES]
        open_facts = dict.fromkeys(name for candidate in [best, *alternatives] for name in candidate.unknown)
        return Diagnosis(
            category=cause.category,
            confidence="known" if known else "likely",
            cause=cause.describe(own),
            values={name: own[name] for name in best.cause.gaps if name in own},
            symptom=next((symptom.title for symptom in best.symptoms if symptom.title), None),
            because=list({evidence.text: evidence for evidence in seen.evidence + best.because}.values()),
            alternatives=[other.cause.narrowed(other.values).describe(other.values) for other in alternatives],
            remedy=steps,
            questions=[] if known else [advice.question(self._knowledge, name) for name in open_facts],
            action=cause.action,
        )

    def _unmatched(self, seen: Observation, frames: list[Frame], values: dict[str, str]) -> Diagnosis:
        from triage.knowledge.tables import row_in

        knowledge, diagnosis = self._knowledge, Diagnosis(because=list(seen.evidence))
        if row := row_in(seen.text, knowledge.signatures):
            diagnosis.category, diagnosis.action = row.category, row.action
            diagnosis.because.append(Evidence(text=f"{row.name}: {row.meaning}"))
            diagnosis.remedy.append(Step(text=row.advice))
        else:
            tokens = classifier.features(f"{seen.text} {seen.chained}", frames, values.get("raised_by"))
            if guess := classifier.guess(knowledge.classifier, tokens):
                diagnosis.category, diagnosis.category_probability = guess.category, guess.probability
        shown = values | {"message": f"{seen.text} {seen.context}", "from_gpu": str(seen.from_gpu).lower()}
        diagnosis.general_check = advice.next_step_for(knowledge, shown)
        diagnosis.remedy.append(advice.next_step(knowledge, diagnosis.general_check, values))
        return diagnosis


def _knows_better(candidate: Candidate) -> bool:
    return not candidate.cause.fallback or candidate.certain and candidate.cause.category != "application"


def _reasons(cause: KnownCause, reasons: dict[str, str], knowledge: Knowledge) -> list[str]:
    """Of the findings that the cause rests on, or a cause that it refines."""
    line = [cause, *(knowledge.causes[name] for name in knowledge.ancestors(cause))]
    used = [str(one.when["finding"]) for one in line if "finding" in one.when]
    return [reason for finding, reason in reasons.items() if any(re.fullmatch(name, finding) for name in used)]


def _blames_the_host(seen: Observation, category: Category | None) -> bool:
    return seen.host_stands_out and (
        category in _FAULTS_OF_A_HOST or seen.from_gpu and category not in _FAULTS_OF_THE_JOB
    )


def _considered(candidate: Candidate, choice: Choice | None) -> Considered:
    name = candidate.cause.id
    if candidate.ruled_out or not choice:
        return Considered(id=name, verdict="ruled out", why=candidate.ruled_out or "")
    reasons = [f"matches '{candidate.matched[:80]}'", *(evidence.text for evidence in candidate.because)]
    reasons += [f"{fact} is not known" for fact in candidate.unknown]
    reasons += ["it is none of the variants that the cause lists"] * candidate.unlisted
    reasons += ["it is supported as well, and has another fix"] * (candidate in choice.rivals)
    verdict: Literal["chosen", "possible"] = "chosen" if candidate is choice.best else "possible"
    return Considered(id=name, verdict=verdict, why="; ".join(reasons), tied=candidate in choice.tied)
