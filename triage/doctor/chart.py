"""Gathers the checks' results into a report. Causes and fixes come from the engine and the corpus."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection, Iterable, Mapping

from triage.doctor.model import Check, Checkup, Result
from triage.engine import Exit, Knowledge, analyze
from triage.errors import InputError
from triage.knowledge.prediction import Forecast
from triage.reading.decoding import printable, printable_line
from triage.report import Fact, Failure, Fallout, Note
from triage.reporting import predicted

_DETAIL_CHARS = 300


class Chart:
    def __init__(self, knowledge: Knowledge, progress: Callable[[str], None] = lambda text: None) -> None:
        self.knowledge, self.progress = knowledge, progress
        self.facts: dict[str, Fact] = {}
        self._checks: list[Check] = []
        self._failures: list[Failure] = []
        self._warnings: list[Failure] = []

    @property
    def values(self) -> dict[str, str]:
        return {name: fact.value for name, fact in self.facts.items()}

    def learn(self, **facts: str | None) -> None:
        self.facts |= {name: Fact(name=name, value=self.clean(value)) for name, value in facts.items() if value}

    def forget(self, *names: str) -> None:
        self.facts = {name: fact for name, fact in self.facts.items() if name not in names}

    def clean(self, text: str) -> str:
        return self.knowledge.signatures.secrets.mask(printable_line(text))[:_DETAIL_CHARS]

    def shows(self, phrase: str, text: str) -> bool:
        return bool(self.knowledge.signatures[phrase].search(text))

    def diagnose(self, name: str, output: str, status: int = 0) -> Failure | None:
        """What broke first in a program's output. With a status other than 0 there is always something."""
        log = [(name, io.BytesIO(printable(output).encode()))] if output.strip() else []
        stated = {fact.name: fact.value for fact in self.facts.values() if not fact.implied_by}
        try:
            ended = Exit("exit status", status) if status else None
            report = analyze(log, facts=stated, corpus=self.knowledge, ended=ended)
        except InputError:
            return self.diagnose(name, "", status) if log else None
        if status and not report.failures:
            return predicted.unexplained(f"The probe exited with status {status}")
        return next(iter(report.failures), None)

    def foretell(self, facts: Mapping[str, str] | None = None) -> tuple[list[Failure], list[Failure]]:
        """The failures and the warnings that these further facts foretell, or with none, those known so far."""
        forecast = Forecast(self.knowledge, self.values | dict(facts or {}))
        failures, warnings = list[Failure](), list[Failure]()
        for cause, rule in forecast.causes(about=facts):
            (warnings if rule.level == "warning" else failures).append(predicted.foretold(cause, rule, forecast.values))
        return failures, warnings

    def note(self, name: str, result: Result, detail: str = "") -> None:
        self._checks.append(Check(name=self.clean(name), result=result, detail=self.clean(detail)))

    def conclude(
        self, name: str, detail: str, failures: Iterable[Failure] = (), warnings: Iterable[Failure] = ()
    ) -> None:
        """`detail` is for a check that passed."""
        failures, warnings = list(failures), list(warnings)
        for found, kept in ((failures, self._failures), (warnings, self._warnings)):
            for failure in found:
                failure.primary.file = failure.primary.file if failure.primary.line else self.clean(name)
                _keep(failure, kept)
        if worst := next(iter(failures + warnings), None):
            detail = worst.primary.text.partition("\n")[0]
        self.note(name, "failed" if failures else "warning" if warnings else "passed", detail)

    def has_failed(self, name: str) -> bool:
        return any(check.name == name and check.result == "failed" for check in self._checks)

    def take_as_one(self, names: Collection[str]) -> None:
        """Of these checks' failures the most telling stays, and the others become its fallout."""
        for failure in (alike := sorted((f for f in self._failures if f.primary.file in names), key=_urgency))[1:]:
            alike[0].fallout.append(Fallout(**dict(failure.primary), count=failure.count))
            alike[0].circumstances += [said for said in failure.circumstances if said not in alike[0].circumstances]
            self._failures.remove(failure)

    def report(self, host: str | None) -> Checkup:
        failures = sorted(self._failures, key=_urgency)
        for failure in failures:
            failure.origin.host = host if failure.action == "exclude-node" else None
        warnings = [warning for warning in self._warnings if not any(_repeats(warning, one) for one in failures)]
        unchecked = [check for check in self._checks if check.result == "not checked"]
        return Checkup(
            status="failed" if failures else "ok",
            verdict="failed" if failures else "incomplete" if unchecked else "passed",
            environment=self.values,
            facts=list(self.facts.values()),
            hosts=[host] if host else [],
            failures=failures,
            warnings=warnings,
            checks=self._checks,
            notes=[Note(text=check.name, why=f"not checked: {check.detail}") for check in unchecked],
        )


def _urgency(failure: Failure) -> tuple[bool, bool]:
    """The first failure gives the exit status, and a bad node matters more to a scheduler than a bad package."""
    return failure.action != "exclude-node", failure.confidence != "known"


def _keep(failure: Failure, kept: list[Failure]) -> None:
    """One fault often fails several checks."""
    for other in kept:
        if (other.fingerprint == failure.fingerprint or _same_answer(other, failure)) and not _apart(other, failure):
            other.count += 1
            return
    kept.append(failure)


def _repeats(warning: Failure, failure: Failure) -> bool:
    """As where a package fails only because it imports one that is broken."""
    same_cause = bool(warning.cause and failure.cause and warning.cause.id == failure.cause.id)
    return (same_cause or warning.fingerprint == failure.fingerprint) and not _apart(warning, failure)


def _apart(one: Failure, other: Failure) -> bool:
    """Every crash by one signal reads alike, but two imports may crash in different packages."""
    imports = all((failure.primary.file or "").startswith("import ") for failure in (one, other))
    return imports and one.circumstances != other.circumstances


def _same_answer(one: Failure, other: Failure) -> bool:
    if not (one.cause and other.cause and one.cause.id == other.cause.id):
        return False
    # A general cause can fit two packages, each of which needs its own fix.
    foretold = not (one.observation and other.observation)
    return foretold or not (one.primary.file or "").startswith("import ") or one.primary.text == other.primary.text
