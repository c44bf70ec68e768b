"""Scores the causes by the words of a search. benchmarks/search.py measures the effect of each weight here."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from triage.engine import Knowledge
from triage.knowledge.causes import KnownCause
from triage.knowledge.filling import fill
from triage.knowledge.messages import messages_of
from triage.knowledge.prebuilt import generated
from triage.searching.vocabulary import Term, Vocabulary
from triage.searching.word_index import Field, WordIndex, words_of

_FIELDS = {
    "title": Field(5, 0.6),
    "complaints": Field(3, 0),
    "topic": Field(3, 0),
    "names": Field(3, 0.3),
    "messages": Field(3, 0.3),
    "explanation": Field(2, 0.3),
    "steps": Field(1, 0.3),
}
_MOST_WORDS = 40
# Shorter than this, the start of a word is the start of too many.
_SHORTEST_PREFIX = 3
# Beside a term itself, what a related phrase is worth, and the very wording: a phrase's own words, or two in a row.
_RELATED, _WORDING = 0.7, 0.15
# A score is multiplied by the share of the terms that the cause holds, to this power: one rare word should not decide.
_COVERAGE = 0.4
# The share of its score that a cause keeps if the search does not name its library, and few people use that.
_UNNAMED_LIBRARY = 0.7
# The causes that people meet most were reproduced, and have gathered many examples.
_REPRODUCED, _PER_DOUBLING_OF_EXAMPLES = 1.15, 0.07


@dataclass
class Score:
    value: float
    has_every_term: bool


@dataclass
class Scores:
    # Of each cause that holds any of the terms, by id.
    causes: dict[str, Score]
    typed: set[str]
    # The words of the terms' synonyms.
    meant: set[str]

    def likeness(self, message: str) -> tuple[int, int]:
        words = set(words_of(message))
        return len(words & self.typed), len(words & self.meant)


class Ranking:
    def __init__(self, causes: Sequence[KnownCause], knowledge: Knowledge) -> None:
        vocabulary = generated("search")["vocabulary"]
        self._causes, self._common = causes, set(vocabulary["libraries"]["common"])
        self._example_counts: dict[str, int] = generated("search")["example_counts"]
        self.messages = {cause.id: messages_of(cause, knowledge) for cause in causes}
        self._index = WordIndex(_FIELDS, [_document(c, self.messages[c.id], knowledge) for c in causes])
        self._vocabulary = Vocabulary(vocabulary, self._index.stems)

    def scores(self, text: str) -> Scores:
        words = words_of(text)[:_MOST_WORDS]
        terms = self._vocabulary.terms(words)
        by_term = [self._term_scores(term) for term in terms]
        parts = [(word,) for term in terms if len(term.typed) > 1 for word in term.typed]
        lesser = [*filter(self._vocabulary.telling, parts), *pairwise(words)]
        totals: dict[int, float] = defaultdict(float)
        for scores in [*by_term, *(self._weighed(self._index.presence([p]), _WORDING) for p in dict.fromkeys(lesser))]:
            for row, score in scores.items():
                totals[row] += score
        named = {word for term in terms for phrase in term.same for word in (*phrase, "".join(phrase))}
        found = {}
        for row, held in Counter(row for scores in by_term for row in scores).items():
            cause, coverage = self._causes[row], (held / len(terms)) ** _COVERAGE
            found[cause.id] = Score(totals[row] * coverage * self._standing(cause, named), held == len(terms))
        return Scores(found, set(words), named)

    def _term_scores(self, term: Term) -> dict[int, float]:
        direct = self._index.presence(term.same)
        if not direct and len(term.typed[-1]) >= _SHORTEST_PREFIX:
            direct = self._index.presence([term.typed], prefix=True)
        scores, related = self._weighed(direct), self._index.presence(term.related)
        rarity = self._index.rarity(len(direct.keys() | related.keys()))
        for row, presence in related.items():
            scores[row] = max(scores.get(row, 0), _RELATED * rarity * presence)
        return scores

    def _weighed(self, presence: dict[int, float], weight: float = 1) -> dict[int, float]:
        rarity = self._index.rarity(len(presence))
        return {row: weight * rarity * value for row, value in presence.items()}

    def _standing(self, cause: KnownCause, named: set[str]) -> float:
        expected = cause.team or cause.library in self._common or "".join(words_of(cause.library)) in named
        examples = 1 + _PER_DOUBLING_OF_EXAMPLES * math.log2(self._example_counts.get(cause.id, 1))
        return (1 if expected else _UNNAMED_LIBRARY) * (_REPRODUCED if cause.verified else 1) * examples


def _document(cause: KnownCause, messages: Sequence[str], knowledge: Knowledge) -> dict[str, str]:
    symptoms = [symptom.title or "" for symptom in knowledge.symptoms_of(cause)]
    return {
        "title": fill(cause.title, None),
        "complaints": generated("search")["complaints"].get(cause.id, ""),
        "topic": generated("search")["topics"].get(cause.id, ""),
        "names": " ".join([cause.id, *cause.aliases, cause.library, cause.category]),
        "messages": " ".join([*symptoms, *messages]),
        "explanation": fill(cause.explanation, None),
        "steps": " ".join(f"{step.text} {step.command or ''}" for step in (*cause.steps(), cause.check())),
    }
