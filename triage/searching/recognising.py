"""Runs a search through the engine, as if it were a log. The server does this in a worker: patterns can be slow."""

from __future__ import annotations

from dataclasses import dataclass, field

from triage import InputError, analyze
from triage.engine import Knowledge


@dataclass
class Recognised:
    """Ids of causes."""

    cause: str | None = None
    alternatives: set[str] = field(default_factory=set)
    # Each cause with a pattern that matches. One line seldom holds the evidence that tells these apart.
    matching: set[str] = field(default_factory=set)


def recognise(text: str, gpu: str, knowledge: Knowledge) -> Recognised:
    shown = [symptom for pattern, symptom in knowledge.by_pattern.possible_in(text) if pattern.search(text)]
    matching = {name for symptom in shown for name in symptom.causes}
    try:
        failures = analyze(text=text, facts={"gpu": gpu}, corpus=knowledge).failures
    except InputError:  # It is no log, and may still be words.
        failures = []
    if not (failures and failures[0].cause):
        return Recognised(matching=matching)
    alternatives = {cause.id for cause in failures[0].alternatives}
    return Recognised(failures[0].cause.id, alternatives, matching | alternatives)
