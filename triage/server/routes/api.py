"""The routes for programs."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from triage.report import Report
from triage.server.site import StoredResult, TheSite
from triage.server.uploads import receive_upload, while_wanted


class Problem(BaseModel):
    detail: str


def _problems(descriptions: dict[int | str, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": text} for status, text in descriptions.items()}


router = APIRouter()
# Only for the OpenAPI description: the guard checks the token.
_TOKEN = [Depends(HTTPBearer(auto_error=False, description="TRIAGE_TOKEN, if the server has one."))]
WithDigest = Annotated[bool, Query(description="Fill `digest` with the log's telling lines.")]
_BINARY = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "description": "A log, a compressed log or an archive, with any content type. Or several files as a form.",
    "content": {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"files": {"type": "array", "items": _BINARY}}}
        },
    },
}


@router.post(
    "/api/triage",
    operation_id="triage",
    summary="Diagnose one job",
    response_model=Report,
    dependencies=_TOKEN,
    openapi_extra={"requestBody": _BODY},
    responses=_problems(
        {
            400: "The input is empty or not text.",
            401: "The token is missing or wrong.",
            413: "The upload is over the server's limit.",
            429: "Too many large uploads at once. See Retry-After.",
            503: "The server is overloaded. See Retry-After.",
            "4XX": "The request is refused for another reason.",
        }
    ),
)
async def triage(
    request: Request,
    site: TheSite,
    name: Annotated[str, Query(description="What to call the log.")] = "log",
    digest: WithDigest = False,
) -> Response:
    """The report is stored before it is returned. The `Location` header holds the link to its page."""
    with site.lanes.upload() as upload:
        await receive_upload(request, upload, site.settings.upload_mb, name or "log")
        report = await while_wanted(request, site.lanes.analyze(upload))
        stored = await run_in_threadpool(site.store, report, upload, "api")
    return _as_json(stored.report, digest, {"Location": site.url(f"/r/{stored.key}")})


@router.get(
    "/api/reports/{key}",
    operation_id="report",
    summary="Get a stored report",
    response_model=Report,
    dependencies=_TOKEN,
    responses=_problems({"4XX": "There is no such report, or the token is missing or wrong."}),
)
def report(stored: StoredResult, digest: WithDigest = False) -> Response:
    """`key` is the last part of a result's link."""
    return _as_json(stored.report, digest)


@router.get("/healthz", operation_id="health", summary="Check that the server and its database answer")
def health(site: TheSite) -> dict[str, str]:
    with site.connection() as db:
        db.execute("select max(id) from reports").fetchone()
    return {"status": "ok"}


def _as_json(report: Report, digest: bool, headers: dict[str, str] | None = None) -> Response:
    report = report if digest else report.model_copy(update={"digest": None})
    public = report.model_dump_json(include=set(Report.model_fields))
    return Response(public, headers=headers, media_type="application/json")
