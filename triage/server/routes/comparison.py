"""A result beside the log of a run that worked. Neither that log nor the comparison is stored."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from triage.errors import InputError
from triage.report import Report
from triage.server import analysis
from triage.server.cited import CitedLines
from triage.server.examples import example_log
from triage.server.site import Site, StoredResult, TheSite, wants_json
from triage.server.uploads import name_of, receive_upload, while_wanted

router = APIRouter()


@router.get("/r/{key}/compare")
def form(site: TheSite, stored: StoredResult) -> Response:
    return _page(site, f"/r/{stored.key}", stored.name, stored.report)


@router.post("/r/{key}/compare")
async def compare(request: Request, site: TheSite, stored: StoredResult) -> Response:
    return await _compared(request, site, f"/r/{stored.key}", stored.name, stored.report)


@router.api_route("/examples/{name}/compare", methods=["GET", "POST"])
async def compare_example(request: Request, site: TheSite, name: str) -> Response:
    path, report = f"/examples/{name}", await site.lanes.analyze_text(f"{name}.log", example_log(name))
    if request.method == "GET":
        return await run_in_threadpool(_page, site, path, f"{name}.log", report)
    return await _compared(request, site, path, f"{name}.log", report)


async def _compared(request: Request, site: Site, path: str, name: str, report: Report) -> Response:
    """The files of the form's field `bad` are the result's own log, and all else is the good run's."""
    try:
        with site.lanes.upload() as upload:
            await receive_upload(request, upload, site.settings.upload_mb, "good log")
            if not (good := [span for span in upload.spans if span.field != analysis.OWN_LOG]):
                raise InputError("Choose the log of a run that worked. An empty file cannot be compared.")
            work = site.lanes.read(upload, analysis.compare_upload, name_of(good, site.masked), name, report)
            comparison = await while_wanted(request, work)
    except InputError as error:
        if wants_json(request):
            raise
        return await run_in_threadpool(_page, site, path, name, report, 400, problem=str(error))
    if wants_json(request):
        return Response(comparison.model_dump_json(), media_type="application/json")
    # A log that was added may not be the result's after all, so its lines do not link there.
    from_report = len(good) == len(upload.spans)
    return await run_in_threadpool(_page, site, path, name, report, comparison=comparison, from_report=from_report)


def _page(site: Site, path: str, name: str, report: Report, status: int = 200, **outcome: object) -> Response:
    shown = {"comparison": None, "problem": "", **outcome}
    return site.page("comparison", status, path=path, name=name, report=report, lines=CitedLines(report), **shown)
