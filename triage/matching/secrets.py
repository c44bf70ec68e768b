"""Finds secrets and masks them: by a known form, or by a telling name nearby and the look of the value.

Forms and names are in signatures/secrets.toml. The surer the name and the closer the value, the less the value has to
look like a secret.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from triage.matching.patterns import Haystack, Match, Ordered, Pattern

if TYPE_CHECKING:
    from triage.matching.signatures import Phrase

# Raise it when more is masked, so that databases mask what they hold again.
VERSION = 3
MASK = "***"
Span = tuple[int, int]
# From a pattern's matches in the line at an index, to each secret's line and span.
_Finder = Callable[[list[Match], Sequence[str], int], Iterator[tuple[int, Span]]]

# The phrases of which a further form masks more, and not less.
_WIDENING = ("secret-name", "sure-secret-name", "key-block", "key-block-end", "key-header")
_NEAR_WORDS, _NEAR_CHARS = 6, 200
# How much of the text before a name or a value may qualify it.
_QUALIFIER_CHARS = 40
_SHORTEST_VALUE, _SHORTEST_MIXED, _SHORTEST_RANDOM = 4, 8, 16
# A random value changes between digits, small letters and capitals at this share of its characters. Or it has a long
# piece without a mark in it, and this many characters, and this share, that are part of no word.
_CHANGE_SHARE = 0.3
_LONG_PIECE, _NOISE_CHARS, _NOISE_SHARE = 12, 10, 0.3
# An RSA key of 8,192 bits takes 100.
_KEY_LINES = 120

# Left to `re` to compile on first use: most logs need none of them.
_ASSIGNMENT = (
    r"""(?:\\*["'`]|&quot;|%22)?\]?(?!= )(?:[ \t]*(?::=|=>|[=:](?![=:])|%3[ADad])|[ \t]+\.{3,}|>)[ \t]*"""
    r"""|(?P<listed>\\*["'], ?(?=\\*["'])|[ \t]+(?!-))"""
)
_FLAG_OR_PAIR = r"""(?:(?<![\w-])--?|\(["'](?=[\w-]+["']))[\w-]+["']?$"""
_QUOTED = r"""[bfru]?(?P<quote>\\*["'`]|&quot;|%22)(?P<value>(?:\\.|[^\\]){0,4000}?)(?P=quote)"""
# It ends where the next field begins. A password may hold any of the marks that part two fields.
_BARE = r"""\\*["'`]?(?P<value>(?:(?![&,;][\w.-]{2,40}=|\\[nrt"']|</|["'`](?!\w))\S)*)"""
_WORD = r"\\[nrt]|%[0-9A-F]{2}|(?P<word>\w+://[^\s\"']*|[\w+/~][\w+/~.-]*(?<!\.)(?:={1,2}(?![\w\"']))?)"
_OPENING_WORD = r"""\\*["'`]?[\w+/~.-]+"""
_LONG_WORD = rf"[\w+/~.-]{{{_SHORTEST_RANDOM}}}"
_CHANGE_OF_KIND = r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])"
# Four to nineteen letters that can be spoken, and are no hex digits.
_SYLLABLES = (
    r"(?:[A-Z]|(?<![a-z\d])(?=[a-z]{4}))(?![a-f]+(?![a-z]))(?=[a-z]{0,3}[aeiouy])"
    r"(?![a-z]{0,18}[b-df-hj-np-tv-xz]{5})[a-z]{3,18}(?![a-z])"
)
_KEY_LINE = r"(?<![\w+/])(?P<part>[A-Za-z0-9+/]{8,}={0,2}|[A-Za-z0-9+/]+={1,2})(?:\\n)?[^\w+/]*$"
_LAST_KEY_LINE = r"^[^\w+/]*(?P<part>[A-Za-z0-9+/]+)[^\w+/]*$"
# Full lines of a key. Where a narrow log was taken for a wrapped one, several share a line, with spaces between.
_KEY_RUN = r"(?<![\w+/])[A-Za-z0-9+/]{40,}={0,2}(?: [A-Za-z0-9+/]+={0,2}(?![^\s-]))*"
_ONE_DIGIT = bytes.maketrans(b"0123456789", b"7" * 10)


class Secrets:
    def __init__(self, forms: Sequence[Pattern], phrase: Callable[[str], Phrase]) -> None:
        self._forms, self._phrase = forms, phrase
        finders: list[tuple[Pattern, _Finder]] = [(pattern, self._of_form) for pattern in forms]
        finders += [(pattern, self._near_name) for pattern in phrase("secret-name").patterns]
        self._finders = Ordered(finders)

    def team_rules(self) -> list[tuple[str, str]]:
        """The kind and the pattern of each rule by which a team masks more."""
        rules = {"secret": self._forms} | {name: self._phrase(name).patterns for name in _WIDENING}
        return [(kind, one.source) for kind, patterns in rules.items() for one in patterns if one.slow is not None]

    def mask(self, text: str) -> str:
        return "\n".join(self.mask_lines(text.split("\n")))

    def mask_value(self, name: str, value: str) -> str:
        """For a value that is kept apart from its name."""
        lead = f"{name}="
        spans = self.find([lead + value]).get(0, [])
        return without(value, [(max(0, start - len(lead)), end - len(lead)) for start, end in spans if end > len(lead)])

    def mask_lines(self, lines: Sequence[str]) -> list[str]:
        masked = list(lines)
        for index, spans in self.find(lines).items():
            masked[index] = without(lines[index], spans)
        return masked

    def find(self, lines: Sequence[str]) -> dict[int, list[Span]]:
        """Where the secrets of consecutive lines are, by the line's index."""
        haystack = Haystack(lines)
        found: dict[int, list[Span]] = {}
        for pattern, finder, indexes in self._finders.candidates(haystack):
            harmless: set[bytes] = set()
            for index in indexes:
                # "tokens/s" brings every line of a training log here, so lines that differ in digits are tried once.
                if (form := lines[index].encode(errors="replace").translate(_ONE_DIGIT)) in harmless:
                    continue
                if not (matches := pattern.find_all(lines[index])):
                    harmless.add(form)
                for line, span in finder(matches, lines, index):
                    found.setdefault(line, []).append(span)
        begins, ends = (
            {index for pattern in self._phrase(name).patterns for index, _ in haystack.matches(pattern)}
            for name in ("key-block", "key-block-end")
        )
        for first in begins | {top for end in ends if (top := _top_of_key(lines, end)) is not None}:
            for line, span in self._key_block(lines, first):
                found.setdefault(line, []).append(span)
        return found

    def _of_form(self, matches: list[Match], lines: Sequence[str], index: int) -> Iterator[tuple[int, Span]]:
        return ((index, found.span("secret")) for found in matches if found["secret"])

    def _near_name(self, names: list[Match], lines: Sequence[str], index: int) -> Iterator[tuple[int, Span]]:
        text, done = lines[index], 0
        for name in names:
            if name.end() < done:
                continue
            if spans := self._assigned(name) or self._nearby(text, name.end()):
                done = spans[-1][1]
                yield from ((index, span) for span in spans)
            elif index + 1 < len(lines) and re.compile(r"\W*$").match(text, name.end()):
                # YAML and indented JSON put the value on the next line, after whatever prefix the log adds.
                last = list(_words(lines[index + 1], 0))[-1:]
                yield from ((index + 1, word.span()) for word in last if self._is_random_value(word))

    def _assigned(self, name: Match) -> list[Span]:
        """The value that the name is given outright, if there is one."""
        text = name.string
        if not (link := re.compile(_ASSIGNMENT).match(text, name.end())):
            return []
        whole_name, start = _before(text, name.end()), link.end()
        if link["listed"] and not re.search(_FLAG_OR_PAIR, whole_name + link["listed"][0].strip()):
            return []
        if not (self._phrase("sure-secret-name").search(whole_name) or self._begins_mixed_value(text, start)):
            return []
        sentence = text[name.start() : start + _QUALIFIER_CHARS]
        if self._is_plain(text, start) or self._phrase("secret-name-in-prose").search(sentence):
            return []
        if value := re.compile(_QUOTED).match(text, start):
            start, end = value.span("value")
        elif value := re.compile(_BARE).match(text, start):
            start, end = value.start("value"), value.start("value") + len(value["value"].rstrip(",;.)]}>"))
        return [(start, end)] if value and end - start >= _SHORTEST_VALUE else []

    def _nearby(self, text: str, start: int) -> list[Span]:
        """The random values among the next few words, whatever stands between."""
        if not re.compile(_LONG_WORD).search(text, start, start + _NEAR_CHARS):
            return []
        return [word.span() for word in islice(_words(text, start), _NEAR_WORDS) if self._is_random_value(word)]

    def _begins_mixed_value(self, text: str, start: int) -> bool:
        word = re.compile(_OPENING_WORD).match(text, start)
        return bool(word and _is_mixed(word[0]) and not self._is_labelled(word))

    def _is_random_value(self, word: Match) -> bool:
        return _is_random(word[0]) and not self._is_plain(word.string, word.start()) and not self._is_labelled(word)

    def _is_plain(self, text: str, start: int) -> bool:
        return bool(self._phrase("plain-value").search(text[start : start + _NEAR_CHARS]))

    def _is_labelled(self, word: Match) -> bool:
        return bool(self._phrase("harmless-label").search(_before(word.string, word.start())))

    def _key_block(self, lines: Sequence[str], first: int) -> Iterator[tuple[int, Span]]:
        """A key that was pasted without its last line ends where the words begin again."""
        for index in range(first, min(first + _KEY_LINES, len(lines))):
            text = lines[index]
            runs = [run.span() for run in re.finditer(_KEY_RUN, text.partition("-----END")[0])]
            yield from ((index, span) for span in runs)
            if "-----END" in text:
                return
            if runs or index == first or not text.strip("> \t") or self._phrase("key-header").search(text):
                continue
            if not (found := re.search(_KEY_LINE, text) or re.search(_LAST_KEY_LINE, text)):
                return
            yield index, found.span("part")


def _top_of_key(lines: Sequence[str], end: int) -> int | None:
    """The part of a log that is read may begin within a key. Its last line may be a short one."""
    top = None
    for index in range(end, max(-1, end - _KEY_LINES), -1):
        if re.search(_KEY_RUN, lines[index]):
            top = index
        elif index < end - 1:
            break
        if "-----BEGIN" in lines[index]:
            return None
    return top


def without(text: str, spans: Sequence[Span]) -> str:
    """Spans that overlap share one mask."""
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]


def _before(text: str, end: int) -> str:
    return text[max(0, end - _QUALIFIER_CHARS) : end]


def _words(text: str, start: int) -> Iterator[Match]:
    return (found for found in re.compile(_WORD).finditer(text, start) if found["word"])


def _pieces(word: str) -> list[str]:
    return re.findall(r"[A-Za-z0-9]+", word)


def _is_mixed(word: str) -> bool:
    """Letters and digits run together, and not as in `resnet50`."""
    return any(
        len(piece) >= _SHORTEST_MIXED and not re.fullmatch(r"\d+|[A-Za-z]+(?:\d{1,3}[A-Za-z]?[a-z]*)?", piece)
        for piece in _pieces(word)
    )


def _is_random(word: str) -> bool:
    """Entropy cannot tell: `Qwen2ForCausalLM` has more of it than as many hex digits."""
    pieces = _pieces(word)
    length = sum(map(len, pieces))
    if length < _SHORTEST_RANDOM:
        return False
    if len(re.findall(_CHANGE_OF_KIND, word)) >= _CHANGE_SHARE * length:
        return True
    if not any(len(piece) >= _LONG_PIECE and not piece.isdigit() for piece in pieces):
        return False
    noise = sum(len(re.sub(_SYLLABLES, "", piece)) for piece in pieces)
    return noise >= max(_NOISE_CHARS, _NOISE_SHARE * length)
