"""The hosts where failures began, and each one's failed jobs."""

from __future__ import annotations

from fastapi import APIRouter, HTTPException, Response

from triage.server.site import PageNumber, Paging, TheSite
from triage.store import history, host_jobs, namesakes
from triage.store.hosts import KnownHosts

router = APIRouter()
_PER_PAGE = 25


@router.get("/hosts")
def all_hosts(site: TheSite, fingerprint: str = "", page: PageNumber = 1) -> Response:
    with site.connection() as db:
        group = history.group(db, history.current_fingerprint(db, fingerprint))
        if fingerprint and not group:
            raise HTTPException(404, "No stored result has this fingerprint.")
        paging, counts = Paging(page, _PER_PAGE, 0), history.host_counts(db, group.fingerprint if group else None)
        hosts, paging.total = KnownHosts(db).commonest(counts, paging.size, paging.offset)
    return site.page("hosts", group=group, hosts=hosts, paging=paging)


@router.get("/hosts/{host:path}")
def one_host(site: TheSite, host: str, page: PageNumber = 1) -> Response:
    with site.connection() as db:
        known = KnownHosts(db)
        name = known.name(host)
        # A scan keeps short names, so the page of one has to cover every domain that it may stand for.
        names = {spelling: its for spelling, its in known.namesakes(host).items() if f"{its}.".startswith(f"{name}.")}
        if not names:
            raise HTTPException(404, "No stored result or scanned job names this host. Its results may have expired.")
        totals = host_jobs.totals(db, names)
        paging = Paging(page, _PER_PAGE, totals.listed)
        jobs = host_jobs.failed_jobs(db, names, paging.size, paging.offset)
        return site.page(
            "host",
            name=name,
            spellings=sorted(names.keys() - {name}),
            namesakes=sorted(set(names.values())),
            totals=totals,
            jobs=jobs,
            differences=namesakes.differences(db, {job.fingerprint: job.title for job in jobs}),
            host_name=known.name,
            paging=paging,
        )
