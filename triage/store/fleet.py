"""What `triage scan` remembers about each job, and the figures that a fleet's owner asks for.

Every query covers the jobs that the latest scan of `root` found, or of all the scanned folders if `root` is None.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from triage.store.hosts import host_names

IN_SCOPE = "j.present AND (:root IS NULL OR j.root = :root)"
# Ends the stamp of a job that has printed nothing, which is therefore looked at again by each scan.
EMPTY_MARK = " empty"
IS_EMPTY = f"j.stamp LIKE '%{EMPTY_MARK}'"
# A job that an earlier release read has no texts of its own, and advice only if it was its fingerprint's example.
_ANSWER = """j.name AS example, coalesce(j.title, f.title) AS title, j.category, j.cause, f.generic,
    coalesce(j.confidence, f.confidence) AS confidence, coalesce(j.action, f.action) AS action,
    iif(j.title IS NULL AND f.example = j.name, f.fix, j.fix) AS fix,
    iif(j.title IS NULL AND f.example = j.name, f.command, j.command) AS command"""
_MAY_BE_THE_HOST = "j.category IN ('hardware', 'network') AND j.origin_host IS NOT NULL"
_NAMES_A_HOST = "EXISTS (SELECT 1 FROM scanned_hosts WHERE job = j.id)"
# Where no share of jobs is known, a host is suspect from so many hardware failures on.
_REPEATED = 2
# The odds of naming even one innocent host, however many hosts there are.
_FALSE_ALARM = 0.05
_RELATIVE_PRECISION = 1e-9
_NAME_DIGITS, _FILE_DIGITS = 8, 20


@dataclass(frozen=True)
class JobTotals:
    jobs: int
    failed: int
    unreadable: int
    empty: int


@dataclass(frozen=True)
class Answer:
    """What the scan said of one failed job, the example."""

    example: str
    title: str
    error: str
    generic: bool
    category: str | None
    confidence: str
    cause: str | None
    cause_title: str | None
    action: str
    fix: str | None
    command: str | None


@dataclass(frozen=True)
class JobGroup:
    """The jobs whose first failure has one fingerprint."""

    fingerprint: str
    count: int
    # No scan before the latest found it. After a folder's first scan, every group is new.
    new: bool
    title: str
    generic: bool
    category: str | None
    confidence: str
    cause: str | None
    action: str
    fix: str | None
    command: str | None
    example: str


@dataclass(frozen=True)
class SuspectHost:
    host: str
    jobs: int
    # Hardware and network failures that began here, and how many its share of the jobs explains.
    failures: int
    expected: float
    p_value: float
    # If not, it is suspect only because hardware failed here repeatedly: too few logs name a host to compare it.
    stands_out: bool


def key_of(name: str, shown: str) -> str:
    """What is stored for a job or a folder: safe to show, and still different for different names."""
    if shown == name:
        return name
    return f"{shown}#{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:_NAME_DIGITS]}"


def masked_key(key: str, mask: Callable[[str], str]) -> str:
    """The key that a scan gives the same name today."""
    if found := re.fullmatch(rf"(.*)(#[0-9a-f]{{{_NAME_DIGITS}}})", key):
        return mask(found[1]) + found[2]
    return key_of(key, mask(key))


def file_key(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogatepass")).hexdigest()[:_FILE_DIGITS]


def totals(db: Database, root: str | None = None) -> JobTotals:
    counts = f"count(*), count(fingerprint), count(problem), count(*) FILTER (WHERE {IS_EMPTY})"
    return JobTotals(*db.execute(f"SELECT {counts} FROM scanned_jobs j WHERE {IN_SCOPE}", {"root": root}).fetchone())


def top_failures(db: Database, root: str | None = None) -> list[JobGroup]:
    """Commonest first. The example is the job whose name sorts first."""
    # SQLite takes the other columns from the row that min() picks.
    rows = db.query(
        f"""SELECT j.fingerprint, count, new, {_ANSWER}
            FROM (SELECT j.id, min(name), count(*) AS count, sum(first_scan < latest) = 0 AS new
                  FROM scanned_jobs j JOIN scanned_failures USING (root, fingerprint)
                  JOIN (SELECT root, max(id) AS latest FROM scans GROUP BY root) USING (root)
                  WHERE {IN_SCOPE} GROUP BY fingerprint)
            JOIN scanned_jobs j USING (id) JOIN scanned_failures f USING (root, fingerprint)
            ORDER BY count DESC, j.fingerprint""",
        {"root": root},
    )
    return [JobGroup(new=bool(row.pop("new")), generic=bool(row.pop("generic")), **row) for row in rows]


def answer_for(db: Database, job: int) -> Answer:
    [row] = db.query(
        f"""SELECT {_ANSWER}, coalesce(j.error, f.title) AS error, j.cause_title
            FROM scanned_jobs j JOIN scanned_failures f USING (root, fingerprint) WHERE j.id = ?""",
        [job],
    )
    return Answer(generic=bool(row.pop("generic")), **row)


def failed_by_category(db: Database, root: str | None = None) -> list[tuple[str, int]]:
    """Commonest first. Jobs of one fingerprint can differ in their category."""
    counts = _count_by(db, root, "coalesce(category, 'unknown')", "scanned_jobs j WHERE fingerprint IS NOT NULL")
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def jobs_without_host(db: Database, root: str | None = None) -> int:
    where = f"{IN_SCOPE} AND problem IS NULL AND NOT {IS_EMPTY} AND NOT {_NAMES_A_HOST}"
    return int(db.execute(f"SELECT count(*) FROM scanned_jobs j WHERE {where}", {"root": root}).fetchone()[0])


def unreadable_jobs(db: Database, root: str | None = None) -> list[dict[str, Any]]:
    query = f"SELECT name AS job, problem FROM scanned_jobs j WHERE {IN_SCOPE} AND problem IS NOT NULL ORDER BY name"
    return list(db.query(query, {"root": root}))


def suspect_hosts(db: Database, root: str | None = None) -> list[SuspectHost]:
    """Hosts where hardware or network failures begin more often than their share of jobs explains, worst first.

    If the shares are not known, also those where hardware failed repeatedly.
    """
    began = _count_by(db, root, "origin_host", f"scanned_jobs j WHERE {_MAY_BE_THE_HOST}")
    if not began:
        return []
    broke = _count_by(db, root, "origin_host", f"scanned_jobs j WHERE {_MAY_BE_THE_HOST} AND category = 'hardware'")
    # Each host of a job runs the same risk, so a host's share is its part of all (job, host) pairs.
    jobs = _count_by(db, root, "host", "scanned_hosts, scanned_jobs j WHERE j.id = job")
    names = host_names(jobs)
    began, broke, jobs = (_by_host(counts, names) for counts in (began, broke, jobs))
    failures, pairs = sum(began.values()), sum(jobs.values())
    share_known = len(jobs) > 1 and _most_healthy_jobs_name_a_host(db, root)
    suspects = []
    for host, count in began.items():
        share = jobs[host] / pairs
        odds = _odds_of_at_least(count, failures, share) if count > failures * share else 1
        if (stands_out := odds * len(jobs) < _FALSE_ALARM) or not share_known and broke.get(host, 0) >= _REPEATED:
            expected = round(failures * share, 2)
            suspects.append(SuspectHost(host, jobs[host], count, expected, odds, stands_out))
    return sorted(suspects, key=lambda suspect: (suspect.p_value, -suspect.failures, suspect.host))


def _by_host(counts: dict[str, int], names: dict[str, str]) -> Counter[str]:
    """Adds up the counts of each host's spellings."""
    totals: Counter[str] = Counter()
    for spelling, count in counts.items():
        totals[names[spelling]] += count
    return totals


def _most_healthy_jobs_name_a_host(db: Database, root: str | None) -> bool:
    healthy = f"{IN_SCOPE} AND fingerprint IS NULL AND problem IS NULL AND NOT {IS_EMPTY}"
    query = f"SELECT avg({_NAMES_A_HOST}) > 0.5 FROM scanned_jobs j WHERE {healthy}"
    return bool(db.execute(query, {"root": root}).fetchone()[0])


def _count_by(db: Database, root: str | None, column: str, rows: str) -> dict[str, int]:
    return dict(db.execute(f"SELECT {column}, count(*) FROM {rows} AND {IN_SCOPE} GROUP BY 1", {"root": root}))


def _odds_of_at_least(hits: int, trials: int, share: float) -> float:
    """The binomial distribution's upper tail, for `hits` above the mean."""
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    term = total = math.exp(ways + hits * math.log(share) + (trials - hits) * math.log1p(-share))
    while hits < trials and term > total * _RELATIVE_PRECISION:
        term *= (trials - hits) / (hits + 1) * share / (1 - share)
        total += term
        hits += 1
    return total
