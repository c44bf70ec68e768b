"""The search for causes: what the engine recognises comes first, and then what the words fit best."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from triage.engine import Knowledge
from triage.knowledge.causes import KnownCause
from triage.parsing.versions import in_range
from triage.searching.ranking import Ranking
from triage.searching.recognising import Recognised

# A cause that lacks some of the words is listed only if it has this share of the best score.
_LEAST_SHARE = 0.5
# A factor and not a place, since some patterns match almost any error.
_MATCHING_PATTERN = 2


@dataclass
class Hit:
    cause: KnownCause
    # Of its example messages, the one most like the search.
    message: str | None
    # The engine's answer to the search, read as a log.
    diagnosed: bool = False
    # It is that answer, or has every word.
    complete: bool = True
    for_this_gpu: bool = False


@dataclass
class Found:
    hits: list[Hit]
    # How many cannot happen on the chosen GPU.
    ruled_out: int = 0
    # The best match, if the filters leave out everything, or the engine's answer.
    hidden: KnownCause | None = None


class CauseSearch:
    def __init__(self, knowledge: Knowledge) -> None:
        self._causes = sorted(knowledge.causes.values(), key=lambda c: (not c.team, not c.verified, c.library, c.id))
        self.libraries = sorted(Counter(cause.library for cause in self._causes).items())
        self.categories = sorted(Counter(cause.category for cause in self._causes).items())
        self.gpus: dict[str, dict[str, Any]] = {gpu["name"]: gpu for gpu in knowledge.reference["gpus"]["gpus"]}
        self._ranking = Ranking(self._causes, knowledge)

    def find(
        self, text: str = "", library: str = "", category: str = "", gpu: str = "", known: Recognised | None = None
    ) -> Found:
        """Filters only leave causes out. The exception is a list with no words, where a GPU's own causes lead."""
        row = self.gpus.get(gpu)
        ranked = self._ranked(text, known or Recognised()) if text.strip() else self._all()
        chosen = [hit for hit in ranked if library in ("", hit.cause.library) and category in ("", hit.cause.category)]
        hits = chosen
        if row:
            hits = [replace(h, for_this_gpu=_is_about(h.cause, row)) for h in chosen if _can_happen_on(h.cause, row)]
        if not text.strip():
            return Found(sorted(hits, key=lambda hit: not hit.for_this_gpu), len(chosen) - len(hits))
        missed = ranked and (not hits or (ranked[0].diagnosed and not hits[0].diagnosed))
        return Found(hits, len(chosen) - len(hits), ranked[0].cause if missed else None)

    def _all(self) -> list[Hit]:
        return [Hit(cause, next(iter(self._ranking.messages[cause.id]), None)) for cause in self._causes]

    def _ranked(self, text: str, known: Recognised) -> list[Hit]:
        scores, messages = self._ranking.scores(text), self._ranking.messages
        merits = {
            name: score.value * (_MATCHING_PATTERN if name in known.matching else 1)
            for name, score in scores.causes.items()
        }
        least = _LEAST_SHARE * max((score.value for score in scores.causes.values()), default=0)
        complete = {name for name, score in scores.causes.items() if score.has_every_term} | {known.cause}
        listed = {name for name, merit in merits.items() if merit >= least} | complete | known.alternatives
        hits = [
            Hit(
                cause,
                max(messages[cause.id], key=scores.likeness, default=None),
                cause.id == known.cause,
                cause.id in complete,
            )
            for cause in self._causes
            if cause.id in listed
        ]
        return sorted(hits, key=lambda hit: (hit.diagnosed, merits.get(hit.cause.id, 0)), reverse=True)


@lru_cache(maxsize=1)
def cause_search_of(knowledge: Knowledge) -> CauseSearch:
    return CauseSearch(knowledge)


def _can_happen_on(cause: KnownCause, gpu: dict[str, Any]) -> bool:
    name, capability = cause.when.get("gpu"), cause.when.get("compute_capability")
    if name and not re.search(str(name), gpu["name"], re.IGNORECASE):
        return False
    return not capability or in_range(gpu["compute_capability"], str(capability)) is not False


def _is_about(cause: KnownCause, gpu: dict[str, Any]) -> bool:
    named = rf"\b(?:{gpu['pattern']}|sm_?{gpu['compute_capability'].replace('.', '')}a?)\b"
    conditional = "gpu" in cause.when or "compute_capability" in cause.when
    return conditional or bool(re.search(named, f"{cause.title} {cause.explanation}"))
