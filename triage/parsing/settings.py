"""The job's settings as facts, however the log lists them. signatures/settings.toml has the keys and forms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from triage.matching.patterns import Haystack, Match
from triage.matching.signatures import Signatures
from triage.reading.lines import Line
from triage.report import Fact

# A key that a training loop prints on every step has the same value each time.
_LINES_PER_KEY = 50
# As much of a line as can bear on a key, before and after it.
_AROUND_CHARS = 160
_FITS = {
    "number": re.compile(r"\d{1,9}(?:\.\d{1,9})?"),
    "flag": re.compile("true|false"),
    "word": re.compile(r"[a-z]\w*"),
}
_INSIDE_A_LONGER_KEY = re.compile(r"\w-?$")


def read(lines: Sequence[Line], haystack: Haystack, error_at: float, signatures: Signatures) -> dict[str, Fact]:
    facts: dict[str, Fact] = {}
    for pattern, setting, indexes in signatures.settings.candidates(haystack):
        if setting["id"] in facts:
            continue
        # Standard error may be read before the output that lists the settings, so later lines are the second choice.
        nearest_first = sorted(indexes, key=lambda index: (index > error_at, abs(index - error_at)))
        # A traceback quotes code, which may say anything about a key, so that is the last choice.
        for index in sorted(nearest_first[:_LINES_PER_KEY], key=lambda index: _is_code(lines, index, signatures)):
            line = lines[index]
            if value := next(_values(pattern.compiled.finditer(line.text), setting, signatures), None):
                facts[setting["id"]] = Fact(name=setting["id"], value=value, file=line.file, line=line.number)
                break
    return facts


def _is_code(lines: Sequence[Line], index: int, signatures: Signatures) -> bool:
    return index > 0 and bool(signatures["precedes-code"].search(lines[index - 1].text))


def _values(keys: Iterator[Match], setting: Mapping[str, Any], signatures: Signatures) -> Iterator[str]:
    for key in keys:
        before, after = around(key.string, *key.span())
        if _INSIDE_A_LONGER_KEY.search(before):
            continue
        value = (value_between(before, after, ("setting-value",), signatures) or "").lower()
        if _FITS[setting["value"]].fullmatch(value):
            yield setting["means"].get(value, value)


def around(text: str, start: int, end: int) -> tuple[str, str]:
    """What stands before a key, and after it."""
    return text[max(0, start - _AROUND_CHARS) : start], text[end : end + _AROUND_CHARS].rstrip()


def value_between(before: str, after: str, forms: Sequence[str], signatures: Signatures) -> str | None:
    """What a key is set to, in the first of the `forms` that fits. None if the line only speaks of the key."""
    if signatures["not-a-setting"].search(before):
        return None
    if before.endswith("--") and signatures["setting-alone"].search(after):
        return "true"
    return next((found["value"].rstrip(".") for form in forms if (found := signatures[form].search(after))), None)
