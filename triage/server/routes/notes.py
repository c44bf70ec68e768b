"""What people say about an answer: a vote, and what fixed it."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from triage.errors import InputError
from triage.server.site import Form, TheSite, failure_position, stored_result
from triage.store import feedback

router = APIRouter()
NOTE_CHARS, _NAME_CHARS = 4000, 80
# More than is kept, so that a secret is masked before the cut can split it.
_NAME_CHARS_MASKED = 800


@router.post("/r/{key}/feedback")
def give_feedback(request: Request, site: TheSite, key: str, form: Form) -> Response:
    verdict, fix = form.get("verdict"), form.get("fix", "").replace("\r\n", "\n").strip()
    if verdict not in (None, "right", "wrong") or not (verdict or fix):
        raise InputError("Mark the answer right or wrong, or say what fixed it.")
    if len(fix) > NOTE_CHARS:
        raise InputError(f"A note is limited to {NOTE_CHARS:,} characters, and this one has {len(fix):,}.")
    author = site.masked((request.state.user or form.get("author", ""))[:_NAME_CHARS_MASKED])[:_NAME_CHARS]
    with site.writing() as db:
        stored = stored_result(site, key)
        position = failure_position(stored.report, form)
        feedback.add_feedback(db, stored.id, stored.report.failures[position], verdict, site.masked(fix), author)
    return site.redirect(f"/r/{key}#team-{position + 1}")
