"""Which spellings of a host's name mean one host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from triage.reading.hosts import short as short_host

__all__ = ["host_names", "short_host"]


def host_names(spellings: Iterable[str]) -> dict[str, str]:
    """The name that each spelling goes by: its short one, with as much domain as tells it from a namesake.

    `node07` and `node07.cluster.local` are `node07`. Beside both `node07.a` and `node07.b`, it is a host of its own.
    """
    namesakes: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for spelling in spellings:
        short = short_host(spelling)
        namesakes[short][spelling] = spelling.lower().rstrip(".").removeprefix(short).split(".")[1:]
    return {
        spelling: ".".join([short, *domain[: _telling_labels(domain, domains.values())]])
        for short, domains in namesakes.items()
        for spelling, domain in domains.items()
    }


def _telling_labels(domain: list[str], others: Iterable[list[str]]) -> int:
    partings = (
        next((count for count, (mine, theirs) in enumerate(zip(domain, other, strict=False), 1) if mine != theirs), 0)
        for other in others
    )
    return max(partings)
