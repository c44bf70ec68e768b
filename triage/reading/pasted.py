"""Undoes what pasting does to a log: Markdown, HTML, double spacing and hard wraps."""

from __future__ import annotations

import html
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

from triage.matching.signatures import Signatures
from triage.reading.decoding import printable
from triage.reading.lines import RawLine
from triage.reading.wraps import rejoin

_ENTITY = re.compile(r"&(?:quot|lt|gt|amp|apos|nbsp|#\d{2,4}|#x[0-9a-fA-F]{2,4});")
_TAG = re.compile(r"<summary>.{0,300}?</summary>|<(/?)(details|summary|pre|code|p|blockquote)(?: [^<>]{0,80})?>")
_BREAK = re.compile(r"<br ?/?>")
_FENCE = re.compile(r"^\s*(?:```+|~~~+)[\w+-]{0,20}\s*$|^\s*```+|```+\s*$")
_INLINE_CODE = re.compile(r"`(?:[^`]{40,}|[^`]*(?:Error|Traceback|File \"))")
_QUOTE = re.compile(r"^(?:> ?)+")


def tidy(lines: list[RawLine], signatures: Signatures) -> list[RawLine]:
    # A wrapped line can happen to begin with >, so one alone is no quote.
    quoted = sum(line.text.startswith(">") for line in lines) >= min(2, len(lines))
    for line in lines if quoted else ():
        line.text = _QUOTE.sub("", line.text)
    _remove_tags([line for line in lines if "<" in line.text])
    if any("<br" in line.text for line in lines):
        lines = [replace(line, text=part) for line in lines for part in _at_breaks(line.text)]
    for line in lines:
        line.text = _without_markup(line.text)
    return rejoin(_single_spaced(lines), signatures)


def _remove_tags(lines: list[RawLine]) -> None:
    """Markup begins a line, or encloses several. Any other tag is part of what the program said."""
    last_closed = {tag[2]: index for index, line in enumerate(lines) for tag in _TAG.finditer(line.text) if tag[1]}
    unclosed: Counter[str] = Counter()
    for index, line in enumerate(lines):
        kept, end, leading = [], 0, True
        last_here = {tag[2]: tag.start() for tag in _TAG.finditer(line.text) if tag[1]}
        for tag in _TAG.finditer(line.text):
            before, closes, name = line.text[end : tag.start()], tag[1], tag[2]
            leading &= not before.strip()
            closed_later = last_here.get(name, -1) > tag.start()
            if closes:
                markup = leading or (unclosed[name] > 0 and not closed_later)
            else:
                markup = leading or name is None or (last_closed.get(name, 0) > index and not closed_later)
            if markup:
                unclosed[name] = max(0, unclosed[name] + (-1 if closes else 1))
            kept += [before] if markup else [before, tag[0]]
            end = tag.end()
        line.text = "".join(kept) + line.text[end:]


def _at_breaks(text: str) -> list[str]:
    """One in mid-line is more likely quoted by an error than the only break of a pasted log."""
    parts = _BREAK.split(text)
    return [text] if len(parts) == 2 and all(part.strip() for part in parts) else parts


def _without_markup(text: str) -> str:
    if "&" in text:
        text = _ENTITY.sub(lambda found: printable(html.unescape(found[0])), text)
    if "`" in text or "~~~" in text:
        text = _FENCE.sub("", text)
        if _INLINE_CODE.match(text):
            text = text.rstrip()[1:-1] if text.rstrip().endswith("`") and text.count("`") % 2 == 0 else text[1:]
    return text


def _single_spaced(lines: list[RawLine]) -> list[RawLine]:
    filled = [index for index, line in enumerate(lines) if line.text.strip()]
    gaps = Counter(later - earlier for earlier, later in pairwise(filled))
    # One blank line is no habit.
    if gaps[2] <= max(1, 4 * gaps[1]):
        return lines
    after_text = {index + 1 for index in filled}
    return [line for index, line in enumerate(lines) if line.text.strip() or index not in after_text]
