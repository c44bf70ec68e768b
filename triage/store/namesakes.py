"""Says how failures differ that a list shows under one title."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from sqlite_utils import Database

from triage.store import history

# Words kept on each side of the first one that differs.
_WORDS_BEFORE, _WORDS_AFTER = 3, 9
# The parts of a signature beside its error, and what to say of a failure that lacks one.
_PLACES = {"raised in": "with no traceback", "called from": "with no caller shown"}


def differences(db: Database, titles: Mapping[str, str]) -> dict[str, str]:
    """Takes the title of each fingerprint. Gives a phrase for those that share theirs and still have a report."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for fingerprint, title in titles.items():
        sharing[title].append(fingerprint)
    phrases: dict[str, str] = {}
    for fingerprints in sharing.values():
        if len(fingerprints) > 1:
            phrases |= _tell_apart(history.signatures(db, fingerprints))
    return phrases


def _tell_apart(signatures: Mapping[str, list[str]]) -> dict[str, str]:
    """By fingerprint, those of its parts that not all of them share."""
    errors = [_part(signature, "error").split() for signature in signatures.values()]
    phrases = {}
    for (fingerprint, signature), words in zip(signatures.items(), errors, strict=True):
        said = [_differing_words(words, errors)] if any(other != words for other in errors) else []
        rivals = [other for other, theirs in zip(signatures.values(), errors, strict=True) if theirs == words]
        for name, lacking in _PLACES.items():
            place = _part(signature, name)
            if any(_part(other, name) != place for other in rivals):
                said.append(f"{name} {place.rstrip(':')}" if place else lacking)
                rivals = [other for other in rivals if _part(other, name) == place]
        phrases[fingerprint] = ", ".join(said)
    return phrases


def _part(signature: list[str], name: str) -> str:
    return next((part.removeprefix(f"{name}: ") for part in signature if part.startswith(f"{name}: ")), "")


def _differing_words(words: list[str], errors: list[list[str]]) -> str:
    shared = max(_common_start(words, other) for other in errors if other != words)
    start, end = max(0, shared - _WORDS_BEFORE), shared + _WORDS_AFTER
    return f"“{'…' * (start > 0)}{' '.join(words[start:end])}{'…' * (end < len(words))}”"


def _common_start(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))
