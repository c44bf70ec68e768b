"""A draft cause to download, made from a result, a failure of the history, or a note."""

from __future__ import annotations

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.concurrency import run_in_threadpool

from triage.authoring import drafting
from triage.report import Failure, Report
from triage.server.examples import example_log
from triage.server.routes.history import NO_SUCH_FAILURE
from triage.server.routes.notes import NoteId, noted
from triage.server.site import Site, StoredResult, TheSite, failure_position
from triage.store import feedback, history

router = APIRouter()
_FILE_NAME_CHARS = 100


@router.get("/r/{key}/draft")
def draft_of_result(request: Request, site: TheSite, stored: StoredResult) -> Response:
    """Of this very failure: the latest one with its fingerprint may share only the symptom."""
    return _with_newest_note(site, _chosen(request, stored.report))


@router.get("/examples/{name}/draft")
async def draft_of_example(request: Request, site: TheSite, name: str) -> Response:
    report = await site.lanes.analyze_text(f"{name}.log", example_log(name))
    return await run_in_threadpool(_with_newest_note, site, _chosen(request, report))


@router.get("/history/{fingerprint}/draft")
def draft_of_group(site: TheSite, fingerprint: str) -> Response:
    with site.connection() as db:
        fingerprint = history.current_fingerprint(db, fingerprint)
        group = history.part_needing_a_cause(db, fingerprint) or history.group(db, fingerprint)
        if not (group and (failure := history.latest_failure(db, group))):
            raise HTTPException(404, NO_SUCH_FAILURE)
    return _with_newest_note(site, failure)


@router.get("/notes/{note}/draft")
def draft_of_note(site: TheSite, note: NoteId) -> Response:
    with site.connection() as db:
        failure, fix, report_id = noted(db, note)
        return _file(report_id and history.failure_in(db, report_id, failure.fingerprint) or failure, fix)


def _chosen(request: Request, report: Report) -> Failure:
    return report.failures[failure_position(report, request.query_params)]


def _with_newest_note(site: Site, failure: Failure) -> Response:
    with site.connection() as db:
        notes = feedback.feedback_on(db, failure.fingerprint, failure.cause.id if failure.cause else None).notes
    return _file(failure, notes[0].fix if notes else None)


def _file(failure: Failure, fix: str | None) -> Response:
    disposition = f'attachment; filename="{drafting.suggest_id(failure)[:_FILE_NAME_CHARS]}.toml"'
    return PlainTextResponse(drafting.draft(failure, fix), headers={"Content-Disposition": disposition})
