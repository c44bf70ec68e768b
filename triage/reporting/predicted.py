"""Writes a failure that no log shows: one that the facts foretell, or that triage saw for itself."""

from __future__ import annotations

from collections.abc import Mapping

from triage.knowledge.causes import KnownCause, Prediction
from triage.knowledge.filling import fill
from triage.parsing.fingerprint import fingerprint
from triage.report import Evidence, Failure, Origin


def foretold(cause: KnownCause, rule: Prediction, values: Mapping[str, str]) -> Failure:
    narrow, known, signature = cause.narrowed(values), rule.level == "known", [f"predicted: {cause.id}"]
    described = narrow.describe(values)
    return Failure(
        title=described.title,
        fingerprint=fingerprint(signature),
        signature=signature,
        primary=Evidence(text=fill(rule.says, values)),
        origin=Origin(),
        category=cause.category,
        confidence="known" if known else "likely",
        cause=described,
        values={name: values[name] for name in cause.gaps if name in values},
        remedy=narrow.steps(values) + ([] if known else [narrow.check(values)]),
        action=cause.action,
    )


def unexplained(text: str) -> Failure:
    signature = [f"error: {text}"]
    return Failure(
        title=text,
        fingerprint=fingerprint(signature),
        signature=signature,
        generic=True,
        primary=Evidence(text=text),
        origin=Origin(),
    )
