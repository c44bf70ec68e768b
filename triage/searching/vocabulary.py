"""Reads a search as terms, each with the other phrases that people and causes use for it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from triage.searching.word_index import Phrase, words_of

Stemmer = Callable[[Iterable[str]], Mapping[str, str]]
_NAME_AND_VERSION = re.compile(r"(?P<name>[a-z]{3,})(?P<version>\d+)")


@dataclass(frozen=True)
class Term:
    typed: Phrase
    same: frozenset[Phrase]
    related: frozenset[Phrase] = frozenset()


class Vocabulary:
    def __init__(self, data: Mapping[str, Any], stemmer: Stemmer) -> None:
        """`data` is corpus/reference/search/vocabulary.toml."""
        self._stemmer = stemmer
        groups = [frozenset(map(words_of, group)) for group in data["same"]]
        related = {words_of(seen): list(map(words_of, sources)) for seen, sources in data["related"].items()}
        phrases = [*(phrase for group in (*groups, *related.values()) for phrase in group), *related]
        stems = stemmer(word for phrase in phrases for word in phrase)

        def key(phrase: Phrase) -> Phrase:
            return tuple(stems[word] for word in phrase)

        same: dict[Phrase, set[Phrase]] = defaultdict(set)
        for group in groups:
            for phrase in group:
                same[key(phrase)] |= group
        self._related: dict[Phrase, set[Phrase]] = defaultdict(set)
        for seen, sources in related.items():
            for phrase in same.setdefault(key(seen), {seen}):
                self._related[key(phrase)].update(*(same.get(key(source), {source}) for source in sources))
        self._same = dict(same)
        self._longest = max(map(len, same), default=1)
        self._ignored = set(words_of(data["ignored"]))

    def terms(self, words: Phrase) -> list[Term]:
        """The longest phrase that the vocabulary has at a word is one term."""
        stems = self._stemmer(words)
        keys, terms, start = tuple(stems[word] for word in words), [], 0
        while start < len(words):
            ends = range(min(len(words), start + self._longest), start, -1)
            end = next((end for end in ends if keys[start:end] in self._same), start + 1)
            typed, key = words[start:end], keys[start:end]
            if key in self._same:
                terms.append(Term(typed, frozenset(self._same[key]), frozenset(self._related.get(key, ()))))
            else:
                terms.append(_unlisted(words[start]))
            start = end
        distinct = list(dict.fromkeys(terms))
        return [term for term in distinct if self.telling(term.typed)] or distinct

    def telling(self, phrase: Phrase) -> bool:
        return len(phrase) > 1 or phrase[0] not in self._ignored


def _unlisted(word: str) -> Term:
    """`wsl2` also finds "WSL 2", and with less weight "WSL"."""
    if found := _NAME_AND_VERSION.fullmatch(word):
        return Term((word,), frozenset({(word,), found.groups()}), frozenset({(found["name"],)}))
    return Term((word,), frozenset({(word,)}))
