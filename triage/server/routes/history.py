"""The team's failures, grouped by fingerprint."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from sqlite_utils import Database

from triage.server import team_causes
from triage.server.rediagnosis import Waiting
from triage.server.routes.results import TREND_DAYS
from triage.server.site import PageNumber, Paging, Site, TheSite
from triage.store import feedback, history, namesakes
from triage.store.hosts import KnownHosts

router = APIRouter()
_PER_PAGE, _PLOT_DAYS, _HOSTS, _HOSTS_IN_A_ROW = 25, 90, 10, 2
# Of each title.
_NAMESAKES_ON_OTHER_PAGES = 4
NO_SUCH_FAILURE = "No stored result has this fingerprint. Its results may have been deleted, or have expired."


@dataclass
class Row:
    group: history.Group
    # The rest is of the whole fingerprint, of which the list may count only a part.
    in_all: int
    trend: list[int]
    hosts: list[tuple[str, int]]
    host_count: int


@router.get("/history")
def all_failures(
    site: TheSite, waiting: Waiting, sort: history.Order = "count", page: PageNumber = 1, cause: str = ""
) -> Response:
    return _listing(site, sort, page, waiting, cause=cause and site.masked(cause))


@router.get("/history/unknown")
def need_a_cause(site: TheSite, waiting: Waiting, sort: history.Order = "count", page: PageNumber = 1) -> Response:
    return _listing(site, sort, page, waiting, need_cause=True)


def _listing(
    site: Site, sort: history.Order, page: int, waiting: int, need_cause: bool = False, cause: str = ""
) -> Response:
    with site.connection() as db:
        totals, known = history.totals(db), KnownHosts(db)
        if cause:
            ids = [found.id, *found.aliases] if (found := site.knowledge.cause(cause)) else [cause]
            paging = Paging(page, _PER_PAGE, history.count_groups_with_cause(db, ids))
            groups = history.groups_with_cause(db, ids, sort, paging.size, paging.offset)
        else:
            paging = Paging(page, _PER_PAGE, totals.need_cause if need_cause else totals.groups)
            groups = history.groups(db, sort, need_cause, paging.size, paging.offset)
        titles = {group.fingerprint: group.shown_title for group in groups}
        if paging.last > 1:
            titles = history.commonest_titled(db, [*titles.values()], _NAMESAKES_ON_OTHER_PAGES) | titles
        return site.page(
            "history",
            totals=totals,
            rows=[_row(db, group, known) for group in groups],
            differences=namesakes.differences(db, titles),
            daily=[] if need_cause or cause else history.daily_counts(db, _PLOT_DAYS),
            sort=sort,
            paging=paging,
            need_cause=need_cause,
            cause=cause,
            waiting=waiting,
            has_team_folder=bool(team_causes.folders(site.settings.corpus)),
        )


def _row(db: Database, group: history.Group, known: KnownHosts) -> Row:
    began_on = known.commonest(history.host_counts(db, group.fingerprint), _HOSTS_IN_A_ROW)
    trend = history.daily_counts(db, TREND_DAYS, group.fingerprint)
    return Row(group, history.count_in_all(db, group), trend, *began_on)


@router.get("/history/{fingerprint}")
def one_group(site: TheSite, fingerprint: str, page: PageNumber = 1, notes: PageNumber = 1) -> Response:
    with site.connection() as db:
        if (current := history.current_fingerprint(db, fingerprint)) != fingerprint:
            return site.redirect(f"/history/{current}")
        group = history.group(db, fingerprint)
        noted = _notes(db, fingerprint, group.cause if group else None, notes)
        if not (group and (failure := history.latest_failure(db, group))):
            if (title := history.last_known_title(db, fingerprint)) is None:
                raise HTTPException(404, NO_SUCH_FAILURE)
            return site.page("expired", title=title, **noted)
        paging, known = Paging(page, _PER_PAGE, group.count), KnownHosts(db)
        began_on, host_count = known.commonest(history.host_counts(db, fingerprint), _HOSTS)
        return site.page(
            "group",
            group=group,
            failure=failure,
            needing=history.part_needing_a_cause(db, fingerprint),
            cause_exists=group.cause and site.knowledge.cause(group.cause),
            daily=history.daily_counts(db, _PLOT_DAYS, fingerprint),
            hosts=began_on,
            host_count=host_count,
            host_name=known.name,
            sightings=history.sightings(db, fingerprint, paging.size, paging.offset),
            paging=paging,
            **noted,
        )


def _notes(db: Database, fingerprint: str, cause: str | None, page: int) -> dict[str, Any]:
    paging = Paging(page, feedback.NOTES_AT_ONCE, feedback.count_notes(db, fingerprint))
    said = feedback.feedback_on(db, fingerprint, cause, skipped_notes=paging.offset)
    return {"fingerprint": fingerprint, "feedback": said, "note_paging": paging}
