"""An FTS5 index in memory, that tells how well each document holds some phrases."""

from __future__ import annotations

import math
import re
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

Phrase = tuple[str, ...]
_WORD = re.compile(r"[^\W_]+")
_INNER_CAPITAL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_CAMEL_CASE = re.compile(r"\b[A-Za-z]+[a-z][A-Z][a-z]\w*")
# BM25's k1: the weight at which a phrase has half of the most that it can score.
_SATURATION = 3.0


@dataclass(frozen=True)
class Field:
    weight: float
    # BM25's b: from 0 to 1, how much less a phrase counts in a text that is longer than most.
    length_matters: float


def words_of(text: str) -> Phrase:
    return tuple(_WORD.findall(text.lower()))


def _parts_of(name: str) -> Phrase:
    """`OutOfMemoryError` has four."""
    return words_of(_INNER_CAPITAL.sub(" ", name))


class WordIndex:
    """It scores by BM25F. FTS5's own `bm25` would weigh each of a word's synonyms by that synonym's rarity."""

    def __init__(self, fields: Mapping[str, Field], documents: Sequence[Mapping[str, str]]) -> None:
        self._size, self._lock = len(documents), threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(
            f"""create virtual table documents using fts5 ({", ".join(fields)}, tokenize = porter, content = '');
            create virtual table typed using fts5 (word, tokenize = porter);
            create virtual table stems using fts5vocab (typed, instance);"""
        )
        with self._db:
            self._db.executemany(
                f"insert into documents (rowid, {', '.join(fields)}) values (?{', ?' * len(fields)})",
                ([row, *(_with_parts(texts[name]) for name in fields)] for row, texts in enumerate(documents)),
            )
        self._weights = {name: _weights(field, [len(d[name]) for d in documents]) for name, field in fields.items()}

    def stems(self, words: Iterable[str]) -> dict[str, str]:
        """As the index has them. SQLite offers its stemmer only through a table."""
        distinct = list(dict.fromkeys(words))
        with self._lock:
            self._db.executemany("insert into typed (rowid, word) values (?, ?)", enumerate(distinct))
            stems = dict(self._db.execute("select doc, term from stems").fetchall())
            self._db.rollback()
        return {word: stems.get(row, word) for row, word in enumerate(distinct)}

    def presence(self, phrases: Iterable[Phrase], prefix: bool = False) -> dict[int, float]:
        """From 0 to 1, by the number of each document that holds any of them."""
        # Words are only letters and digits, and are quoted, so nothing typed is syntax.
        query = " OR ".join(f'"{" ".join(phrase)}"{"*" * prefix}' for phrase in phrases)
        totals: dict[int, float] = defaultdict(float)
        with self._lock:
            for name, weights in self._weights.items() if query else ():
                for (row,) in self._db.execute("select rowid from documents(?)", [f"{name}: ({query})"]):
                    totals[row] += weights[row]
        return {row: total / (total + _SATURATION) for row, total in totals.items()}

    def rarity(self, holders: int) -> float:
        return math.log(1 + (self._size - holders + 0.5) / (holders + 0.5))


def _with_parts(text: str) -> str:
    return " ".join([text, *(part for name in set(_CAMEL_CASE.findall(text)) for part in _parts_of(name))])


def _weights(field: Field, lengths: Sequence[int]) -> list[float]:
    usual = fmean(lengths or [0]) or 1
    return [field.weight / (1 + field.length_matters * (length / usual - 1)) for length in lengths]
