"""The front page, and what it sends."""

from __future__ import annotations

import secrets

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.concurrency import run_in_threadpool

from triage import Report, limits
from triage.knowledge import tables
from triage.reading import sources
from triage.searching.causes import cause_search_of
from triage.server.examples import EXAMPLES
from triage.server.site import Site, TheSite, wants_json
from triage.server.uploads import PASTED, Upload, receive_upload, while_wanted
from triage.store import history, reports

router = APIRouter()
_LINE_BYTES = 300
_RECENT = 6


@router.get("/")
def front_page(site: TheSite) -> Response:
    with site.connection() as db:
        recent = history.recent_failures(db, _RECENT)
    return site.page(
        "lookup",
        recent=recent,
        examples=EXAMPLES,
        causes=len(site.knowledge.causes),
        form=secrets.token_urlsafe(),
        # The browser leaves a folder's code and checkpoints out by the rule that the command line uses.
        not_logs=sources.NOT_LOGS.pattern,
        export_mb=limits.EXPORT_BYTES // limits.MB,
    )


@router.post("/lookup")
async def look_up(request: Request, site: TheSite) -> Response:
    with site.lanes.upload() as upload:
        await receive_upload(request, upload, site.settings.upload_mb, PASTED)
        target = await _answer(request, site, upload)
    return JSONResponse({"url": target}) if wants_json(request) else RedirectResponse(target, 303)


async def _answer(request: Request, site: Site, upload: Upload) -> str:
    line = site.masked(_single_line(upload))
    if cause := site.knowledge.cause(line):
        return site.url(f"/causes/{cause.id}")
    if tables.look_up(line):
        return site.url("/causes", q=line)
    report = await while_wanted(request, site.lanes.analyze(upload))
    # A few words that are no error are a question for the search.
    if line and not report.failures and cause_search_of(site.knowledge).find(line).hits:
        return site.url("/causes", q=line)
    key = await run_in_threadpool(_store_once, site, report, upload, request.query_params.get("form"))
    return site.url(f"/r/{key}")


def _store_once(site: Site, report: Report, upload: Upload, form: str | None) -> str:
    def store() -> str:
        return site.store(report, upload, "page").key

    def exists(key: str) -> bool:
        with site.connection() as db:
            return reports.load_report(db, key) is not None

    return site.repeats.key_for(form, report, store, exists) if form else store()


def _single_line(upload: Upload) -> str:
    if [span.name for span in upload.spans] != [PASTED] or upload.spans[0].size > _LINE_BYTES:
        return ""
    text = upload.head(upload.spans[0], _LINE_BYTES).decode(errors="replace").strip()
    return "" if "\n" in text else text
