"""What people said about an answer: right or wrong, and what fixed it. It belongs to the fingerprint."""

from __future__ import annotations

import time
from dataclasses import dataclass

from sqlite_utils import Database

from triage.report import Failure

_KEPT_WITH_A_NOTE = {"title", "fingerprint", "primary", "frames", "origin", "category"}
NOTES_AT_ONCE = 25
_OWN = "fingerprint = :fingerprint and cause is :cause and person = :person"
_SAME_NOTE = "fingerprint = :fingerprint and fix = :fix and author = :author and (report = :report or person = :person)"


@dataclass
class TeamNote:
    id: int
    created: int
    verdict: str | None
    fix: str
    author: str


@dataclass
class Feedback:
    right: int
    wrong: int
    notes: list[TeamNote]
    # The vote of the person who is looking.
    mine: str | None


def add_feedback(
    db: Database,
    report_id: int,
    failure: Failure,
    verdict: str | None,
    fix: str,
    author: str,
    person: str | None = None,
) -> None:
    """A vote replaces the person's last one, and a note that is sent again is kept once.

    The report must exist, and `fix` and `author` must be masked already.
    """
    row = _about(failure, person) | {"report": report_id, "verdict": verdict, "fix": fix, "author": author}
    if db.table("feedback").count_where(_SAME_NOTE, row):
        row["fix"] = ""
    first_vote = verdict and not db.execute(f"update feedback set verdict = :verdict where {_OWN}", row).rowcount
    if first_vote or row["fix"]:
        noted = failure.model_dump_json(include=_KEPT_WITH_A_NOTE, exclude_defaults=True)
        db.table("feedback").insert(row | {"created": int(time.time()), "failure": noted})


def withdraw_vote(db: Database, failure: Failure, person: str) -> None:
    """The person's notes stay."""
    db.execute(f"delete from feedback where {_OWN} and fix = ''", _about(failure, person))
    db.execute(f"update feedback set verdict = null where {_OWN}", _about(failure, person))


def _about(failure: Failure, person: str | None) -> dict[str, object]:
    return {"fingerprint": failure.fingerprint, "cause": failure.cause and failure.cause.id, "person": person}


def feedback_on(
    db: Database, fingerprint: str, cause: str | None, person: str | None = None, skipped_notes: int = 0
) -> Feedback:
    """Verdicts count only for the answer that they were about. Notes hold for any answer, newest first."""
    right, wrong, mine = db.execute(
        "select total(verdict = 'right'), total(verdict = 'wrong'), max(iif(person = ?, verdict, null))"
        " from votes where fingerprint = ? and cause is ?",
        [person, fingerprint, cause],
    ).fetchone()
    notes = db.execute(
        "select id, created, iif(cause is ?, verdict, null), fix, author from feedback"
        " where fingerprint = ? and fix != '' order by id desc limit ? offset ?",
        [cause, fingerprint, NOTES_AT_ONCE, skipped_notes],
    )
    return Feedback(int(right), int(wrong), [TeamNote(*row) for row in notes], mine)


def count_notes(db: Database, fingerprint: str) -> int:
    return db.table("feedback").count_where("fingerprint = ? and fix != ''", [fingerprint])


def noted_failure(db: Database, note_id: int) -> tuple[Failure, str, int | None] | None:
    """The failure that a note is about, the note, and the report if that is still kept."""
    for row in db.table("feedback").rows_where("id = ?", [note_id]):
        return Failure.model_validate_json(row["failure"]), row["fix"], row["report"]
    return None


def delete_note(db: Database, note_id: int) -> None:
    db.table("feedback").delete_where("id = ?", [note_id])


def delete_feedback_of(db: Database, report_id: int) -> None:
    db.table("feedback").delete_where("report = ?", [report_id])
