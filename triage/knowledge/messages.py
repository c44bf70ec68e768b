"""What people read in place of a cause's patterns: the messages of its examples, and its plain conditions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from triage.knowledge.prebuilt import generated
from triage.parsing.versions import is_range

if TYPE_CHECKING:
    from triage.knowledge.base import Knowledge
    from triage.knowledge.causes import KnownCause
    from triage.matching.patterns import Pattern

_MESSAGE_CHARS = 300
# Of a line too long to show whole, this much before the words that matched is kept.
_LEAD_CHARS = 80
_PLAIN_WORDS = re.compile(r"\w[\w -]*")


def messages_of(cause: KnownCause, knowledge: Knowledge) -> list[str]:
    """The index has no built-in examples, since every start would pay for them. Their messages are a file apart."""
    if cause.team:
        return [knowledge.signatures.mask_secrets(message) for message in from_examples(cause, knowledge)]
    messages: list[str] = generated("search")["messages"].get(cause.id, [])
    return messages


def plain_conditions(cause: KnownCause) -> dict[str, str]:
    """Flags, ranges and plain words. Patterns and findings are the engine's business."""
    conditions = {name: condition for name, condition in (cause.affected | cause.when).items() if name != "finding"}
    return {
        name: str(condition).lower() if isinstance(condition, bool) else condition
        for name, condition in conditions.items()
        if isinstance(condition, bool) or is_range(condition) or _PLAIN_WORDS.fullmatch(condition)
    }


def from_examples(cause: KnownCause, knowledge: Knowledge) -> list[str]:
    """One for each wording that its patterns match."""
    patterns = [symptom.pattern for symptom in knowledge.symptoms_of(cause)]
    logs = [_lines(example, knowledge) for example in cause.examples]
    by_wording: dict[str, str] = {}
    for lines in logs:
        for matched, message in _matches(patterns, lines):
            by_wording.setdefault("".join(filter(str.isalpha, matched.lower())), message)
    # A pattern may match words that triage adds, such as a signal's name. The log's last line then stands for it.
    return list(dict.fromkeys(by_wording.values())) or [_clipped(line) for log in logs[:1] for line in log[-1:]]


def _lines(log: str, knowledge: Knowledge) -> list[str]:
    """Without their prefixes, and without those that are blank or only underline another."""
    bare = (line[knowledge.signatures.prefixes.end(line) :] for line in log.splitlines())
    return [" ".join(line.split()) for line in bare if any(map(str.isalnum, line))]


def _matches(patterns: Sequence[Pattern], lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The words that each pattern matches, and the last line with them: a traceback first quotes the `raise`."""
    whole = " ".join(lines)
    lowered = whole.lower()
    for pattern in (pattern for pattern in patterns if pattern.possible_in(lowered)):
        for before, line in reversed(list(pairwise(["", *lines]))):
            if found := pattern.search(line):
                # A bare `AssertionError` says nothing without the statement that failed.
                context = f"{_clipped(before)}\n" if before and " " not in line else ""
                yield found[0], context + _clipped(line, found.start())
                break
        else:
            if found := pattern.search(whole):
                yield found[0], _clipped(found[0])


def _clipped(line: str, matched_at: int = 0) -> str:
    if len(line) > _MESSAGE_CHARS and matched_at > 2 * _LEAD_CHARS:
        line = "… " + line[matched_at - _LEAD_CHARS :].partition(" ")[2]
    return line if len(line) <= _MESSAGE_CHARS else line[:_MESSAGE_CHARS].rsplit(" ", 1)[0] + " …"
