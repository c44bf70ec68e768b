"""The words of an error that another run would print too, and a pattern for them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from triage.matching.signatures import Signatures

_MOST_WORDS = 12
# A first sentence with fewer words says too little, so the next one counts too.
_SENTENCE_WORDS = 5
_WORD = re.compile(r"[^\W\d]\w*")
_SENTENCE_END = re.compile(r"[.!] ")
_OPENING, _CLOSING = "'\"`([<", "'\"`)]>"
_ONE_WORD, _ANY_TEXT = r"\S+", ".+?"


@dataclass
class _Gap:
    start: int
    end: int
    pattern: str


class Outline:
    """From the first lasting word of a line to the end of its first sentence or so."""

    def __init__(self, line: str, signatures: Signatures, host: str | None = None) -> None:
        self._line = line
        self._gaps = _merged(line, _gaps(line, signatures, host))
        self._words: list[re.Match[str]] = []
        for word in _WORD.finditer(line):
            if any(gap.start < word.end() and word.start() < gap.end for gap in self._gaps):
                continue
            enough = len(self._words) >= _SENTENCE_WORDS
            if len(self._words) == _MOST_WORDS or (
                enough and _SENTENCE_END.search(line, self._words[-1].end(), word.start())
            ):
                break
            self._words.append(word)

    @property
    def words(self) -> list[str]:
        return [word[0] for word in self._words]

    @property
    def pattern(self) -> str:
        if not self._words:
            return escaped(self._line)
        at, end = len(self._line[: self._words[0].start()].rstrip(_OPENING)), self._end
        pattern = ""
        for gap in self._gaps:
            if at <= gap.start < end:
                pattern += escaped(self._line[at : gap.start]) + gap.pattern
                at = gap.end
        rest = self._line[end:]
        closing = rest.removesuffix(rest.lstrip(_CLOSING))
        return pattern + escaped(self._line[at:end]) + (escaped(closing) or r"\b")

    @property
    def _end(self) -> int:
        """After the last word, or after a lasting number that follows it, as in `exit code 3`."""
        end = self._words[-1].end()
        number = re.match(r"[ :=(]+-?\d+\b", self._line[end:])
        lasts = number and not any(end <= gap.start < end + number.end() for gap in self._gaps)
        return end + number.end() if number and lasts else end

    @property
    def all_but_the_last_word(self) -> str:
        return self._line[: self._words[-1].start()].strip() if self._words else ""


def escaped(text: str) -> str:
    """`re.escape` would also escape each space, and a person is to read this."""
    return re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", text)


def _gaps(line: str, signatures: Signatures, host: str | None) -> list[_Gap]:
    def spans(name: str) -> list[tuple[int, int]]:
        matches = (found for pattern in signatures[name].patterns for found in pattern.find_all(line))
        return [found.span(found.lastindex or 0) for found in matches]

    lasting, varying = spans("lasts") + spans("code"), spans("varies")
    varying += [found.span() for found in re.finditer(rf"\b{re.escape(host)}\b", line)] if host else []
    gaps = [_Gap(start, end, _ANY_TEXT if " " in line[start:end] else _ONE_WORD) for start, end in varying]
    gaps += [_Gap(start, end, _ANY_TEXT) for start, end in spans("varying-list")]
    # `c10::BFloat16` is two lasting parts, so a gap goes if both its ends lie in one.
    return [gap for gap in gaps if not all(any(a <= at < b for a, b in lasting) for at in (gap.start, gap.end - 1))]


def _merged(line: str, gaps: Iterable[_Gap]) -> list[_Gap]:
    """Gaps with no word between them become one."""
    merged: list[_Gap] = []
    for gap in sorted(gaps, key=lambda gap: gap.start):
        if not merged or re.search(r"\w", line[merged[-1].end : gap.start]):
            merged.append(gap)
            continue
        last = merged[-1]
        last.end = max(last.end, gap.end)
        if gap.pattern == _ANY_TEXT or " " in line[last.start : last.end]:
            last.pattern = _ANY_TEXT
    return merged
