"""Runs a cause's examples and near misses, and finds what they get wrong or leave untried."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from triage import engine
from triage.errors import InputError
from triage.knowledge.base import Knowledge
from triage.knowledge.causes import PATTERNS_KEY, SIGN_FIELDS, KnownCause
from triage.knowledge.observing import FAILURE_VALUES
from triage.matching.patterns import field_of, first_match
from triage.parsing.calls import calls_of
from triage.report import Failure

_WORD = re.compile(r"[A-Z]{3,}(?![a-z])|[A-Z]?[a-z]{3,}")


@dataclass
class _Trial:
    where: str
    log: str
    failure: Failure | None = None
    refusal: str | None = None

    @property
    def chosen(self) -> str | None:
        return self.failure.cause.id if self.failure and self.failure.cause else None

    @property
    def message(self) -> str:
        seen = self.failure and self.failure.observation
        return f"{seen.text} {seen.chained} {seen.context}".strip() if seen else ""

    def verdict_on(self, cause: KnownCause) -> str | None:
        """None if the cause was not even weighed."""
        return next((e.why for e in (self.failure.considered if self.failure else ()) if e.id == cause.id), None)


def mistakes(cause: KnownCause, knowledge: Knowledge, team: Mapping[str, Path]) -> Iterator[str]:
    examples, near_misses = _tried(cause, "examples", knowledge), _tried(cause, "near_misses", knowledge)
    yield from _wrong_answers(cause, examples, near_misses, team)
    # A file that passed under format 1 keeps passing.
    if cause.format > 1:
        answered = [trial.failure for trial in examples if trial.failure and trial.chosen == cause.id]
        yield from _ties(cause, examples)
        yield from _untried_patterns(cause, knowledge, examples, near_misses)
        yield from _distant_near_misses(cause, knowledge, examples, near_misses)
        yield from _untried_wording(cause, knowledge, answered)
        yield from _never_known(cause, answered)


def taken_over(built_in: KnownCause, knowledge: Knowledge, team: Mapping[str, Path]) -> Iterator[str]:
    """The examples of a built-in cause that a team's files give another answer."""
    return _wrong_answers(built_in, _tried(built_in, "examples", knowledge), [], team)


def _tried(cause: KnownCause, field: str, knowledge: Knowledge) -> list[_Trial]:
    trials = []
    for number, log in enumerate(getattr(cause, field), 1):
        trial = _Trial(f"{field}[{number}]", log)
        try:
            trial.failure = next(iter(engine.analyze(log.encode(), corpus=knowledge).failures), None)
        except InputError as error:
            trial.refusal = str(error)
        trials.append(trial)
    return trials


def _wrong_answers(
    cause: KnownCause, examples: Sequence[_Trial], near_misses: Sequence[_Trial], team: Mapping[str, Path]
) -> Iterator[str]:
    for trial in examples:
        if not trial.failure:
            yield f"{trial.where}: {trial.refusal or 'no failure is found in it'}"
        elif (chosen := trial.chosen) != cause.id:
            rival = f"{chosen} ({team[chosen]})" if chosen and chosen in team else chosen or "no known cause"
            verdict = trial.verdict_on(cause) or "no pattern matches"
            yield f"{trial.where}: is diagnosed as {rival}; of this one: {verdict}"
    for trial in near_misses:
        if trial.refusal:
            yield f"{trial.where}: {trial.refusal}"
        elif trial.chosen == cause.id:
            yield f"{trial.where}: is diagnosed as this cause; narrow the pattern, or add `unless`"


def _ties(cause: KnownCause, examples: Sequence[_Trial]) -> Iterator[str]:
    for trial in examples:
        if trial.failure and (tied := [entry.id for entry in trial.failure.considered if entry.tied]):
            others = ", ".join(name for name in (trial.chosen or "", *tied) if name != cause.id)
            yield f"{trial.where}: ties with {others}; say which `refines` which, or add a condition"


def _untried_patterns(
    cause: KnownCause, knowledge: Knowledge, examples: Sequence[_Trial], near_misses: Sequence[_Trial]
) -> Iterator[str]:
    for symptom in knowledge.symptoms_of(cause):
        if not any(symptom.pattern.search(trial.message) for trial in examples):
            own = symptom.id.partition("/")[2]
            yield f"{f'{PATTERNS_KEY}[{own}]' if own else f'symptoms: {symptom.id}'}: matches none of the examples"
    for field in SIGN_FIELDS:
        trials, kind = (near_misses, "near misses") if field == "unless" else (examples, "examples")
        texts = [text for t in trials for text in (t.message, *t.log.splitlines(), *_calls(t))]
        for number, sign in enumerate(getattr(cause, field), 1):
            if not any(map(sign.pattern.search, texts)):
                yield f"{field}[{number}]: matches none of the {kind}"


def _calls(trial: _Trial) -> list[str]:
    return calls_of(trial.failure.frames) if trial.failure else []


def _distant_near_misses(
    cause: KnownCause, knowledge: Knowledge, examples: Sequence[_Trial], near_misses: Sequence[_Trial]
) -> Iterator[str]:
    """A near miss shows the symptom and is turned away, or else has half the words that a pattern rests on."""
    patterns = [symptom.pattern for symptom in knowledge.symptoms_of(cause)]
    matches = [found for trial in examples for p in patterns if (found := first_match([p], trial.message))]
    wordings = [words for found in matches if (words := _words(found[0]) & _words(found.re.pattern, lower_too=True))]
    for trial in near_misses:
        held = _words(trial.message or trial.log)
        if not (trial.verdict_on(cause) or any(2 * len(words & held) >= len(words) for words in wordings)):
            yield f"{trial.where}: is not near: its error has less than half the words of any pattern"
    conditional = cause.when or cause.requires or cause.unless or cause.affected or cause.fixed
    if conditional and not any(trial.verdict_on(cause) for trial in near_misses):
        yield "near_misses: none shows the symptom, so none tries the conditions"


def _words(text: str, lower_too: bool = False) -> set[str]:
    """In lower case. A pattern may spell in lower case what a log does not, so its whole runs of letters count too."""
    plain = re.sub(r"\\[a-zA-Z]|\(\?P<\w+>", " ", text) if lower_too else text
    return {word.lower() for word in _WORD.findall(plain)} | set(re.findall(r"[a-z]{3,}", plain.lower()))


def _untried_wording(cause: KnownCause, knowledge: Knowledge, answered: Sequence[Failure]) -> Iterator[str]:
    chosen = [cause.variant_for(failure.values) for failure in answered]
    for number, variant in enumerate(cause.variant, 1):
        if variant not in chosen:
            yield f"variant[{number}]: no example is of this variant"
    if all(step.when or step.unless for step in cause.remedy):
        yield "remedy: needs one step with no condition, for a log that does not say"
    patterns = [s.pattern for s in knowledge.symptoms_of(cause)] + [sign.pattern for sign in cause.signs]
    given = {*FAILURE_VALUES, *(field_of(group) for pattern in patterns for group in pattern.compiled.groupindex)}
    given |= {name for failure in answered for name in failure.values}
    given |= {name for wording in knowledge.reference["frameworks"].values() for name in wording}
    given |= {name for variant in cause.variant for name in variant.values}
    for name in sorted({*cause.gaps, *cause.when, *cause.affected, *cause.fixed} - given):
        if not knowledge.facts.can_state(name):
            yield f"{name}: is no fact or group, and no example gives it a value"


def _never_known(cause: KnownCause, answered: Sequence[Failure]) -> Iterator[str]:
    if cause.confidence == "known" and answered and all(failure.confidence != "known" for failure in answered):
        weighed = (f"{entry.id} ({entry.why})" for entry in answered[0].considered if entry.verdict != "ruled out")
        yield f"confidence: no example is answered as known; the first weighs {', '.join(weighed)}"
