"""The causes that facts alone foretell. A cause's `[[predicted]]` entries say from which."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from triage.knowledge.base import Knowledge
from triage.knowledge.causes import KnownCause, Prediction
from triage.knowledge.computed import compatibility
from triage.knowledge.computed.context import FindingContext
from triage.knowledge.conditions import holds
from triage.parsing.versions import in_range, release
from triage.report import Fact

# A build from source or a nightly, whose number says nothing of what it was built with.
_UNRELEASED = re.compile(r"\d(?:a|b|rc|\.dev)\d")


class Forecast:
    def __init__(self, knowledge: Knowledge, stated: Mapping[str, str]) -> None:
        self._knowledge = knowledge
        facts = knowledge.facts.completed({name: Fact(name=name, value=value) for name, value in stated.items()}, [])
        context = FindingContext("", None, [], [], facts, knowledge.signatures, knowledge.reference)
        compatibility.work_out(context)
        _pair_with_torch(context)
        self._findings = context.findings
        self.values = {name: fact.value for name, fact in facts.items()} | context.values

    def causes(self, about: Collection[str] | None = None) -> Iterator[tuple[KnownCause, Prediction]]:
        """With `about`, only those that rest on one of these facts."""
        for cause in self._knowledge.causes.values():
            if (rule := self.rule_for(cause)) and (about is None or any(name in rule.when for name in about)):
                yield cause, rule

    def rule_for(self, cause: KnownCause) -> Prediction | None:
        """The first whose conditions are all true. A missing fact foretells nothing."""
        for rule in cause.predicted:
            if all(map(self._holds, rule.when.items())) and not any(map(self._holds, rule.unless.items())):
                return rule
        return None

    def _holds(self, entry: tuple[str, str | bool]) -> bool:
        name, condition = entry
        if name == "finding":
            return any(re.fullmatch(str(condition), finding) for finding in self._findings)
        return bool(holds(condition, self.values.get(name)))


def _pair_with_torch(context: FindingContext) -> None:
    torch = context.fact("torch") or ""
    for package, pairing in context.reference["doctor"]["built_for_torch"].items():
        version = context.fact(package) or ""
        comparable = min(len(release(torch)), len(release(version))) > 1 and not _UNRELEASED.search(
            f"{torch} {version}"
        )
        if comparable and in_range(version, pairing["releases"]):
            minor = release(version)[1] - pairing["ahead"]
            if release(torch)[:2] != (2, minor):
                context.conclude(f"{package}-for-other-torch", **{f"{package}_torch": f"2.{minor}"})
