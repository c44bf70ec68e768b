"""What people say about an answer: a vote, and what fixed it."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request, Response
from sqlite_utils import Database

from triage.errors import InputError
from triage.report import Failure
from triage.server import note_text, people
from triage.server.site import Form, StoredResult, TheSite, failure_position, stored_result
from triage.store import feedback, history

router = APIRouter()
NOTE_CHARS, _NAME_CHARS = 4000, 80
# More than is kept, so that a secret is masked before the cut can split it.
_NAME_CHARS_MASKED = 800
# SQLite's integers have 64 bits.
NoteId = Annotated[int, Path(ge=1, lt=2**63)]


@router.post("/r/{key}/feedback")
def give_feedback(request: Request, site: TheSite, key: str, form: Form) -> Response:
    verdict, typed = form.get("verdict"), form.get("fix", "").replace("\r\n", "\n").rstrip()
    if len(typed) > NOTE_CHARS:
        raise InputError(f"A note is limited to {NOTE_CHARS:,} characters, and this one has {len(typed):,}.")
    fix = note_text.kept(typed, site.knowledge.signatures.mask_secrets)
    if verdict not in (None, "right", "wrong") or not (verdict or fix):
        raise InputError("Mark the answer right or wrong, or say what fixed it.")
    author = site.masked((request.state.user or form.get("author", ""))[:_NAME_CHARS_MASKED])[:_NAME_CHARS]
    people.know_by_name(request, form.get("author", ""))
    with site.writing() as db:
        stored = stored_result(site, key)
        position = failure_position(stored.report, form)
        failure = stored.report.failures[position]
        feedback.add_feedback(db, stored.id, failure, verdict, fix, author, people.person(request))
    return people.remembered(request, site.redirect(f"/r/{key}#team-{position + 1}"))


@router.post("/r/{key}/feedback/withdraw")
def withdraw_vote(request: Request, site: TheSite, stored: StoredResult, form: Form) -> Response:
    position = failure_position(stored.report, form)
    people.know_by_name(request, form.get("author", ""))
    with site.writing() as db:
        feedback.withdraw_vote(db, stored.report.failures[position], people.person(request))
    return site.redirect(f"/r/{stored.key}#team-{position + 1}")


@router.post("/notes/{note}/delete")
def delete_note(site: TheSite, note: NoteId) -> Response:
    with site.writing() as db:
        fingerprint = noted(db, note)[0].fingerprint
        feedback.delete_note(db, note)
        has_a_page = history.group(db, fingerprint) or history.last_known_title(db, fingerprint)
        return site.redirect(f"/history/{fingerprint}" if has_a_page else "/history")


def noted(db: Database, note: int) -> tuple[Failure, str, int | None]:
    if found := feedback.noted_failure(db, note):
        return found
    raise HTTPException(404, "There is no such note. It may have been deleted.")
