"""Which spellings of a host's name mean one host."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from sqlite_utils import Database

from triage.reading.hosts import short

# More than the largest clusters have.
_HOSTS_REMEMBERED = 2**16
# Takes in the name alone and with any domain, as a range that an index finds: `/` sorts next after `.`.
_NAMESAKE = "host >= :short collate nocase and host < :short || '/' collate nocase"


@lru_cache(maxsize=_HOSTS_REMEMBERED)
def short_host(name: str) -> str:
    """In lower case and without its domain. An IP address stays whole."""
    return short(name)


def host_names(spellings: Iterable[str]) -> dict[str, str]:
    """The name that each spelling goes by: its short one, with as much domain as tells it from a namesake.

    `node07` and `node07.cluster.local` are `node07`. Beside both `node07.a` and `node07.b`, it is a host of its own.
    """
    names = {spelling: short_host(spelling) for spelling in spellings}
    shared = Counter(names.values())
    if len(shared) == len(names):
        return names
    labels = {one: tuple(one.lower().rstrip(".").split(".")) for one, name in names.items() if shared[name] > 1}
    following: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for own in labels.values():
        for count in range(1, len(own)):
            following[own[:count]].add(own[count])
    for spelling, own in labels.items():
        forks = [count for count in range(names[spelling].count(".") + 1, len(own)) if len(following[own[:count]]) > 1]
        if forks:
            names[spelling] = ".".join(own[: forks[-1] + 1])
    return names


class KnownHosts:
    """Names hosts by all that a database holds of their namesakes. Make one for each page."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._namesakes: dict[str, dict[str, str]] = {}

    def namesakes(self, host: str) -> dict[str, str]:
        """The stored spellings that have its short name, and the name that each goes by."""
        if (name := short_host(host)) not in self._namesakes:
            query = f"""select host from group_hosts where {_NAMESAKE}
                union select host from scanned_hosts where {_NAMESAKE}"""
            found = [one for (one,) in self._db.execute(query, {"short": name}) if short_host(one) == name]
            self._namesakes[name] = host_names(found)
        return self._namesakes[name]

    def name(self, host: str) -> str:
        known = self.namesakes(host)
        return known.get(host) or host_names([*known, host])[host]

    def commonest(self, counts: Mapping[str, int], limit: int, offset: int = 0) -> tuple[list[tuple[str, int]], int]:
        """Adds up the counts of each host's spellings. Gives a part of the ranking, and how many hosts it has."""
        totals: dict[str, int] = defaultdict(int)
        fullest: dict[str, str] = {}
        for spelling, name in host_names(counts).items():
            totals[name] += counts[spelling]
            if len(spelling) >= len(fullest.get(name, "")):
                fullest[name] = spelling
        ranking = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
        return [(self.name(fullest[name]), totals[name]) for name in ranking[offset : offset + limit]], len(ranking)
