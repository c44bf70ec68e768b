"""The failed jobs of a host: the results that began on it, and the scanned jobs that ran on it."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass

from sqlite_utils import Database

_SPELLINGS = "(select value from json_each(:spellings))"
_SCANNED = f"scanned_jobs j where id in (select job from scanned_hosts where host collate nocase in {_SPELLINGS})"
# A scanned job that has a result with this host is listed as that result.
_FAILED = f"""select id as failure, null as job, seen, true as began from failures where host in {_SPELLINGS}
    union all
    select null, id, modified, ifnull(origin_host in {_SPELLINGS}, false) from {_SCANNED} and fingerprint is not null
        and not exists (select 1 from failures where report = +j.report and +host in {_SPELLINGS})"""


@dataclass
class HostTotals:
    listed: int
    began: int
    # Those that did not fail too.
    scanned: int


@dataclass
class FailedJob:
    name: str
    # None once its result has expired.
    key: str | None
    source: str
    seen: float | None
    # Where it began.
    host: str | None
    fingerprint: str
    title: str


def totals(db: Database, spellings: Collection[str]) -> HostTotals:
    query = f"select count(*), ifnull(sum(began), 0), (select count(*) from {_SCANNED}) from ({_FAILED})"
    return HostTotals(*db.execute(query, {"spellings": json.dumps([*spellings])}).fetchone())


def failed_jobs(db: Database, spellings: Collection[str], limit: int, offset: int) -> list[FailedJob]:
    """Newest first."""
    rows = db.execute(
        f"""select ifnull(j.name, r.name), r.key, ifnull(r.source, 'scan'), page.seen, ifnull(f.host, j.origin_host),
                ifnull(f.fingerprint, j.fingerprint),
                coalesce(iif(f.confidence = 'known', f.cause_title, f.title),
                    iif(j.confidence = 'known', j.cause_title, null), j.title, g.title, j.fingerprint)
            from ({_FAILED} order by seen desc, failure desc, job desc limit :limit offset :offset) page
            left join scanned_jobs j on j.id = job
            left join scanned_failures g on (g.root, g.fingerprint) = (j.root, j.fingerprint)
            left join failures f
                on f.id = ifnull(failure, (select id from failures where report = +j.report and position = 0))
            left join reports r on r.id = f.report
            order by page.seen desc, failure desc, job desc""",
        {"spellings": json.dumps([*spellings]), "limit": limit, "offset": offset},
    )
    return [FailedJob(*row) for row in rows]
