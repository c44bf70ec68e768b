"""What `triage scan` found: the work list that it prints, with plots and links."""

from __future__ import annotations

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from fastapi import APIRouter, Response
from sqlite_utils import Database

from triage.fleet import phrases
from triage.fleet.work_list import KINDS_TOLD_APART, Job, WorkList, work_list
from triage.server.rediagnosis import Waiting
from triage.server.site import PageNumber, Paging, Site, TheSite
from triage.store import fleet, history, namesakes

router = APIRouter()
_PER_PAGE, _JOBS_SHOWN = 25, 3
_CACHED_FOLDERS = 4
REFRESH_SECONDS = 10


@dataclass(frozen=True)
class Figures:
    totals: fleet.JobTotals
    work: WorkList
    kinds: int
    new: list[fleet.JobGroup]
    categories: list[tuple[str, int]]
    suspects: list[fleet.SuspectHost]
    without_host: int
    unreadable: list[dict[str, Any]]


@router.get("/history/fleet")
def fleet_page(
    site: TheSite, waiting: Waiting, root: str = "", show: str = "", jobs_of: str = "", page: PageNumber = 1
) -> Response:
    """The start of every list, or a page of one: that which `show` names, or the jobs of a row of the work list."""
    if not (scans := _latest_scans(site)):
        return site.page("fleet", roots=[], command=f"triage scan DIR --db {_quoted_database(site)}")
    root = root if any(scan["root"] == root for scan in scans) else ""
    chosen = [scan for scan in scans if root in ("", scan["root"])]
    figures = _figures(site, root or None, _cache_key(chosen))
    lists: dict[str, Sequence[Any]] = {
        "work": figures.work.items,
        "new": figures.new,
        "unfinished": figures.work.unfinished,
        "unreadable": figures.unreadable,
    }
    if item := next((item for item in figures.work.items if item.key == jobs_of), None):
        show, lists = "jobs", {"jobs": item.jobs}
    show = show if show in lists else ""
    paging = Paging(page if show else 1, _PER_PAGE, len(lists.get(show, ())))
    # Reports expire between scans, so what can be linked to is asked anew for each page.
    with site.connection() as db:
        return site.page(
            "fleet",
            roots=[scan["root"] for scan in scans],
            root=root,
            waiting=waiting,
            running=_running(chosen),
            first_scan=all(scan["count"] == 1 for scan in chosen),
            scanned=max(scan["finished"] or scan["started"] for scan in chosen),
            figures=figures,
            show=show,
            item=item,
            paging=paging,
            lists=lists,
            new_fingerprints={group.fingerprint for group in figures.new},
            kinds_shown=KINDS_TOLD_APART,
            jobs_shown=_JOBS_SHOWN,
            phrases=phrases,
            result_key=partial(_result_key, db),
            error_of=partial(_error_of, db),
            in_history=partial(history.group, db),
            title_differences=partial(_title_differences, db),
            is_cause=site.knowledge.cause,
        )


def prepare(site: Site) -> None:
    """Works the figures out after a scan, before anyone waits for them."""
    if not _running(scans := _latest_scans(site)):
        _figures(site, None, _cache_key(scans))


def _quoted_database(site: Site) -> str:
    return shlex.quote(str(site.settings.database.absolute()))


def _result_key(db: Database, job: Job) -> str | None:
    found = db.execute("select key from reports where id = ?", [job.report]).fetchone()
    return found[0] if found else None


def _error_of(db: Database, job: Job) -> str:
    return str(db.execute("select coalesce(max(error), '') from scanned_jobs where id = ?", [job.id]).fetchone()[0])


def _title_differences(db: Database, groups: list[fleet.JobGroup]) -> dict[str, str]:
    return namesakes.differences(db, {group.fingerprint: group.title for group in groups})


def _latest_scans(site: Site) -> list[dict[str, Any]]:
    with site.connection() as db:
        # SQLite takes the other columns from the row that max() picks.
        columns = "root, max(id) as id, count(*) as count, started, finished, revisions"
        return list(db.query(f"select {columns} from scans group by root order by root"))


def _running(scans: list[dict[str, Any]]) -> bool:
    return any(scan["finished"] is None for scan in scans)


def _cache_key(scans: list[dict[str, Any]]) -> object:
    """Changes when a scan ends or a job gets a new answer, and now and then while a scan runs."""
    return tuple((scan["id"], scan["revisions"], scan["finished"] or time.time() // REFRESH_SECONDS) for scan in scans)


@lru_cache(maxsize=_CACHED_FOLDERS)
def _figures(site: Site, root: str | None, _key: object) -> Figures:
    """Cached, since these read every job."""
    with site.connection() as db:
        groups = fleet.top_failures(db, root)
        return Figures(
            totals=fleet.totals(db, root),
            work=work_list(db, root),
            kinds=len(groups),
            new=[group for group in groups if group.new],
            categories=fleet.failed_by_category(db, root),
            suspects=fleet.suspect_hosts(db, root),
            without_host=fleet.jobs_without_host(db, root),
            unreadable=fleet.unreadable_jobs(db, root),
        )
