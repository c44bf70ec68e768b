"""A result at its permanent link, and what can be done to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from triage.engine import given_facts
from triage.errors import InputError
from triage.fleet import filing
from triage.knowledge.answers import answers_of
from triage.rendering import markdown
from triage.report import Failure, Report
from triage.server import answering, people, spread
from triage.server.cited import CitedLines
from triage.server.examples import example_log
from triage.server.excerpt import Excerpt
from triage.server.routes.notes import NOTE_CHARS
from triage.server.site import Form, Site, StoredResult, TheSite, failure_position, wants_json
from triage.store import feedback, history, reports

router = APIRouter()
TREND_DAYS = 30


@dataclass
class FailureView:
    failure: Failure
    position: int
    excerpt: Excerpt
    spread: spread.Spread | None
    questions: list[answering.Field]
    group: history.Group | None
    trend: list[int]
    feedback: feedback.Feedback


@router.get("/r/{key}")
def result(request: Request, site: TheSite, stored: StoredResult) -> Response:
    return people.remembered(request, _result_page(request, site, stored.report, stored))


@router.get("/examples/{name}")
async def example(request: Request, site: TheSite, name: str) -> Response:
    report, refused = await site.lanes.analyze_text(f"{name}.log", example_log(name)), None
    if "failure" in request.query_params:
        reply = await run_in_threadpool(_reply, site, report, request.query_params)
        # Nothing of an example is kept, so the answers that were understood count even beside one that was not.
        report, refused = await _answered(site, report, reply), reply if reply.problems else None
    return await run_in_threadpool(_result_page, request, site, report, name, refused)


def _result_page(
    request: Request, site: Site, report: Report, kept: reports.Stored | str, refused: answering.Reply | None = None
) -> Response:
    """`kept` is the stored result, or the name of an example."""
    knowledge, lines, person = site.knowledge, CitedLines(report), people.person(request)
    stored = None if isinstance(kept, str) else kept
    with site.connection() as db:
        views = [
            FailureView(
                failure,
                position,
                lines.excerpts[position],
                spread.lay_out(failure, report.environment.get("world_size", "")),
                answering.fields(report, position, knowledge, refused),
                history.group(db, failure.fingerprint) if stored else None,
                history.daily_counts(db, TREND_DAYS, failure.fingerprint),
                feedback.feedback_on(db, failure.fingerprint, failure.cause.id if failure.cause else None, person),
            )
            for position, failure in enumerate(report.failures)
        ]
    return site.page(
        "result",
        400 if refused else 200,
        report=report,
        name=stored.name if stored else f"{kept}.log",
        path=f"/r/{stored.key}" if stored else f"/examples/{kept}",
        stored=stored,
        views=views,
        lines=lines,
        markdown=markdown.render(report),
        given=given_facts(report),
        gpus=answers_of(knowledge).gpus,
        user=request.state.user,
        note_chars=NOTE_CHARS,
    )


@router.post("/r/{key}/facts")
async def answer_again(request: Request, site: TheSite, stored: StoredResult, form: Form) -> Response:
    def save(report: Report) -> None:
        with site.writing() as db:
            filing.answer_anew(db, stored, report)

    reply = await run_in_threadpool(_reply, site, stored.report, form)
    if reply.problems and wants_json(request):
        raise InputError(" ".join(f"{fact}: {problem}" for fact, problem in reply.problems.items()))
    if reply.problems:
        return await run_in_threadpool(_result_page, request, site, stored.report, stored, reply)
    await run_in_threadpool(save, await _answered(site, stored.report, reply))
    return site.redirect(f"/r/{stored.key}#failure-{reply.position + 1}")


@router.get("/r/{key}/facts")
def back_to_result(site: TheSite, stored: StoredResult) -> Response:
    """A refused answer leaves this address in the browser, from where it may be copied."""
    return site.redirect(f"/r/{stored.key}")


def _reply(site: Site, report: Report, form: Mapping[str, str]) -> answering.Reply:
    reply = answering.read_reply(report, failure_position(report, form), form, site.knowledge, site.masked)
    if not reply.typed:
        raise InputError("Answer at least one of the questions.")
    return reply


async def _answered(site: Site, report: Report, reply: answering.Reply) -> Report:
    with site.lanes.admitted:
        arguments = report, reply.position, reply.understood, site.settings.corpus
        return await site.lanes.call(answering.answer_again, *arguments)


@router.post("/r/{key}/delete")
def delete(site: TheSite, stored: StoredResult) -> Response:
    with site.writing() as db:
        feedback.delete_feedback_of(db, stored.id)
        reports.delete_report(db, stored.id)
    return site.redirect("/history")
