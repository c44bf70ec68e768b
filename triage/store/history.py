"""Stored failures, grouped by fingerprint."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlite_utils import Database

from triage.report import Failure
from triage.store.hosts import KnownHosts
from triage.store.reports import DAY, load_report

Order = Literal["count", "last", "first"]
_ORDERS = {"count": "count desc, last_seen desc", "last": "last_seen desc", "first": "first_seen desc"}
_DISPUTED = """select cause, fingerprint from votes where cause is not null
    group by 1, 2 having total(verdict = 'wrong') > total(verdict = 'right')"""
# Each failure is judged by its own answer: another with its fingerprint may have had more to go on.
NEEDING_A_CAUSE = f"""(select id, fingerprint, seen from failures where cause is null
    union all select id, fingerprint, seen from ({_DISPUTED}) cross join failures using (cause, fingerprint))"""
_SHOWN_TITLE = "iif(confidence = 'known', cause_title, title)"
_WITH_CAUSE = "(select id, fingerprint, seen from failures where cause in (select value from json_each(:ids)))"


@dataclass
class Group:
    """Its title and cause are those of the failure seen last."""

    fingerprint: str
    count: int
    first_seen: int
    last_seen: int
    report: int
    generic: bool
    title: str
    host: str | None
    category: str | None
    confidence: str
    cause: str | None
    cause_title: str | None
    notes: int

    @property
    def shown_title(self) -> str:
        return self.cause_title if self.cause_title and self.confidence == "known" else self.title


@dataclass
class Totals:
    failures: int
    groups: int
    need_cause: int


def groups(db: Database, order: Order, need_cause: bool, limit: int, offset: int = 0) -> list[Group]:
    """With `need_cause`, only of the failures that have no cause, or one that most people marked wrong."""
    return _select_groups(db, _tally(NEEDING_A_CAUSE) if need_cause else "groups", {}, order, limit, offset)


def group(db: Database, fingerprint: str) -> Group | None:
    found = _one_group(db, "groups", fingerprint)
    if found and found.host:
        found.host = KnownHosts(db).name(found.host)
    return found


def part_needing_a_cause(db: Database, fingerprint: str) -> Group | None:
    return _one_group(db, _tally(NEEDING_A_CAUSE), fingerprint)


def groups_with_cause(db: Database, ids: list[str], order: Order, limit: int, offset: int = 0) -> list[Group]:
    """Of the failures that got one cause, and not of others with their fingerprints. `ids` include its former ones."""
    return _select_groups(db, _tally(_WITH_CAUSE), {"ids": json.dumps(ids)}, order, limit, offset)


def count_groups_with_cause(db: Database, ids: list[str]) -> int:
    query = f"select count(distinct fingerprint) from {_WITH_CAUSE}"
    return int(db.execute(query, {"ids": json.dumps(ids)}).fetchone()[0])


def count_in_all(db: Database, part: Group) -> int:
    """The failures with its fingerprint, whatever their answer."""
    row = db.execute("select count from groups where fingerprint = ?", [part.fingerprint]).fetchone()
    return int(row[0]) if row else part.count


def commonest_titled(db: Database, titles: list[str], each: int) -> dict[str, str]:
    """The title of each fingerprint that the history shows under one of these, for the commonest few of each."""
    query = "select fingerprint from group_titles where shown_title = ? order by count desc limit ?"
    return {found: title for title in dict.fromkeys(titles) for (found,) in db.execute(query, [title, each])}


def signatures(db: Database, fingerprints: list[str]) -> dict[str, list[str]]:
    """Of those that still have a report."""
    query = "select fingerprint, signature from group_titles where fingerprint in (select value from json_each(?))"
    return {found: json.loads(parts) for found, parts in db.execute(query, [json.dumps(fingerprints)])}


def _tally(failures: str) -> str:
    """What the table `groups` would hold of just these failures. The one stored last stands for each."""
    return f"""(select fingerprint, count(*) as count, min(seen) as first_seen, max(seen) as last_seen,
        max(id) as latest from {failures} group by fingerprint)"""


def _one_group(db: Database, tally: str, fingerprint: str) -> Group | None:
    only = f"(select * from {tally} where fingerprint = :fingerprint)"
    return next(iter(_select_groups(db, only, {"fingerprint": fingerprint}, "count", 1, 0)), None)


def _select_groups(
    db: Database, tally: str, values: dict[str, str], order: Order, limit: int, offset: int
) -> list[Group]:
    rows = db.execute(
        f"""select g.fingerprint, count, first_seen, last_seen, report, generic, title, host, category, confidence,
                cause, cause_title, (select count(*) from feedback where fingerprint = g.fingerprint and fix != '')
            from (select * from {tally} order by {_ORDERS[order]} limit :limit offset :offset) g
            join failures on id = latest order by {_ORDERS[order]}""",
        {**values, "limit": limit, "offset": offset},
    )
    return [Group(*row) for row in rows]


def latest_failure(db: Database, group: Group) -> Failure | None:
    return failure_in(db, group.report, group.fingerprint)


def failure_in(db: Database, report_id: int, fingerprint: str) -> Failure | None:
    stored = load_report(db, report_id)
    return next((f for f in stored.report.failures if f.fingerprint == fingerprint), None) if stored else None


def current_fingerprint(db: Database, fingerprint: str) -> str:
    """Follows the renamings that new fingerprint versions made. Each leads to a later version, so they end."""
    while row := db.execute("select new from renamed_fingerprints where old = ?", [fingerprint]).fetchone():
        fingerprint = row[0]
    return fingerprint


def totals(db: Database) -> Totals:
    need_cause = f"select count(distinct fingerprint) from {NEEDING_A_CAUSE}"
    return Totals(*db.execute(f"select ifnull(sum(count), 0), count(*), ({need_cause}) from groups").fetchone())


def daily_counts(db: Database, days: int, fingerprint: str | None = None) -> list[int]:
    """For each of the last UTC days, today last."""
    first = int(time.time()) // DAY - days + 1
    if fingerprint is None:
        rows = db.execute("select day, sum(count) from group_days where day >= ? group by day", [first])
    else:
        rows = db.execute("select day, count from group_days where fingerprint = ? and day >= ?", [fingerprint, first])
    counts = dict(rows.fetchall())
    return [counts.get(first + day, 0) for day in range(days)]


def host_counts(db: Database, fingerprint: str | None = None) -> dict[str, int]:
    """How many failures began on each host, as the logs spell it."""
    if fingerprint is None:
        return dict(db.execute("select host, sum(count) from group_hosts group by host"))
    return dict(db.execute("select host, count from group_hosts where fingerprint = ?", [fingerprint]))


def sightings(db: Database, fingerprint: str, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    query = """select key, name, source, seen, host, cause, cause_title from failures join reports r on r.id = report
        where fingerprint = ? order by seen desc, failures.id desc limit ? offset ?"""
    return list(db.query(query, [fingerprint, limit, offset]))


def last_known_title(db: Database, fingerprint: str) -> str | None:
    """For a failure whose results are gone, from what a scan or a note keeps of it."""
    query = """select title from scanned_failures where fingerprint = :fingerprint
        union all select json_extract(failure, '$.title') from feedback where fingerprint = :fingerprint"""
    row = db.execute(query, {"fingerprint": fingerprint}).fetchone()
    return row[0] if row else None


def recent_failures(db: Database, limit: int) -> list[dict[str, Any]]:
    query = f"""select key, name, seen, host, confidence, {_SHOWN_TITLE} as title
        from reports r cross join failures on r.id = report and position = 0
        order by created desc, r.id desc limit ?"""
    hosts = KnownHosts(db)
    return [row | {"host": row["host"] and hosts.name(row["host"])} for row in db.query(query, [limit])]
