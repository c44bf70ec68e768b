"""A result at its permanent link, and what can be done to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from triage.data import locations
from triage.errors import InputError
from triage.rendering import markdown
from triage.report import Failure, Question, Report
from triage.searching.causes import cause_search_of
from triage.server import analysis, answering, people, spread
from triage.server.excerpt import Excerpt
from triage.server.routes.notes import NOTE_CHARS
from triage.server.site import Form, Site, StoredResult, TheSite, failure_position
from triage.store import feedback, history, reports

router = APIRouter()
EXAMPLES = {
    "hung-rank": "A hang, blamed on the wrong rank",
    "out-of-memory": "One rank out of memory",
    "one-line": "One line, several causes",
}
TREND_DAYS = 30


@dataclass
class FailureView:
    failure: Failure
    position: int
    excerpt: Excerpt
    spread: spread.Spread | None
    questions: list[Question]
    group: history.Group | None
    trend: list[int]
    feedback: feedback.Feedback


@router.get("/r/{key}")
def result(request: Request, site: TheSite, stored: StoredResult) -> Response:
    return people.remembered(request, _result_page(request, site, stored.report, stored.name, stored))


@router.get("/examples/{name}")
async def example(request: Request, site: TheSite, name: str) -> Response:
    """Diagnosed afresh and never stored, so that trying one leaves the team's history alone."""
    if name not in EXAMPLES:
        raise HTTPException(404, "There is no such example.")
    log = (locations.WEB / "examples" / f"{name}.log").read_bytes()
    spans = [analysis.Span(f"{name}.log", 0, len(log))]
    with site.lanes.admitted:
        report = await site.lanes.call(analysis.analyze_upload, log, spans, site.settings.corpus)
    if "failure" in request.query_params:
        report = await _answered(site, report, request.query_params)
    return await run_in_threadpool(_result_page, request, site, report, f"{name}.log", None)


def _result_page(request: Request, site: Site, report: Report, name: str, stored: reports.Stored | None) -> Response:
    knowledge, person = site.knowledge, people.person(request)
    with site.connection() as db:
        views = [
            FailureView(
                failure,
                position,
                Excerpt(failure, position),
                spread.lay_out(failure, report.environment.get("world_size", "")),
                answering.questions(report, failure, knowledge),
                history.group(db, failure.fingerprint) if stored else None,
                history.daily_counts(db, TREND_DAYS, failure.fingerprint),
                feedback.feedback_on(db, failure.fingerprint, failure.cause.id if failure.cause else None, person),
            )
            for position, failure in enumerate(report.failures)
        ]
    return site.page(
        "result",
        report=report,
        name=name,
        stored=stored,
        views=views,
        markdown=markdown.render(report),
        given={fact.name: fact.value for fact in report.facts if answering.was_given(fact)},
        gpus=cause_search_of(knowledge).gpus,
        user=request.state.user,
        note_chars=NOTE_CHARS,
    )


@router.post("/r/{key}/facts")
async def answer_again(site: TheSite, stored: StoredResult, form: Form) -> Response:
    def save(report: Report) -> None:
        with site.writing() as db:
            reports.replace_report(db, stored, report)

    await run_in_threadpool(save, await _answered(site, stored.report, form))
    return site.redirect(f"/r/{stored.key}#failure-{failure_position(stored.report, form) + 1}")


async def _answered(site: Site, report: Report, form: Mapping[str, str]) -> Report:
    position = failure_position(report, form)
    asked = answering.questions(report, report.failures[position], site.knowledge)
    given = {question.fact: value for question in asked if (value := form.get(question.fact, "").strip())}
    if not given:
        raise InputError("Answer at least one of the questions.")
    with site.lanes.admitted:
        return await site.lanes.call(answering.answer_again, report, position, given, site.settings.corpus)


@router.post("/r/{key}/delete")
def delete(site: TheSite, stored: StoredResult) -> Response:
    with site.writing() as db:
        feedback.delete_feedback_of(db, stored.id)
        reports.delete_report(db, stored.id)
    return site.redirect("/history")
