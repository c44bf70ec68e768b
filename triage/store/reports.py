"""Stores, loads and deletes reports. Each write joins the caller's transaction, if one is open."""

from __future__ import annotations

import json
import secrets
import sqlite3
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass

from pydantic_core import from_json
from sqlite_utils import Database
from sqlite_utils.db import NotFoundError

from triage.report import Report
from triage.reporting.quotes import QuotedReport
from triage.store.database import transaction

DAY = 86400
_EXPIRED_AT_ONCE = 500
_KEY_BYTES = 10
_FAST_COMPRESSION = 3
_INDEXED = {"fingerprint", "generic", "title", "category", "confidence", "action"}


@dataclass
class Stored:
    id: int
    key: str
    created: int
    source: str
    name: str
    report: Report


def store_report(db: Database, report: Report, *, source: str, name: str = "", created: float | None = None) -> Stored:
    """`created` is when the job failed, if that is known to be other than now. `name` must be masked already."""
    key, when = secrets.token_hex(_KEY_BYTES), int(time.time() if created is None else created)
    row = {"key": key, "created": when, "source": source, "name": name, **_columns(report)}
    with transaction(db):
        report_id = db.table("reports").insert(row).last_rowid
        assert report_id is not None
        stored = Stored(report_id, key, when, source, name, report)
        _index_failures(db, stored, report)
    return stored


def replace_report(db: Database, stored: Stored, report: Report) -> None:
    """Gives a stored result a new answer, at the same link and counted once. One deleted meanwhile stays deleted."""
    with suppress(NotFoundError), transaction(db):
        db.table("reports").update(stored.id, _columns(report))
        db.table("failures").delete_where("report = ?", [stored.id])
        _index_failures(db, stored, report)


def load_report(db: Database, id_or_key: int | str) -> Stored | None:
    where = "id = ?" if isinstance(id_or_key, int) else "key = ?"
    for row in db.table("reports").rows_where(where, [id_or_key], select="id, key, created, source, name, body"):
        try:
            body = zlib.decompress(row.pop("body"))
        except zlib.error:  # SQLite keeps no checksums, so only this one shows it.
            raise sqlite3.DatabaseError("a stored report is unreadable") from None
        fields = from_json(body)
        return Stored(report=(QuotedReport if "quotes" in fields else Report).model_validate(fields), **row)
    return None


def delete_report(db: Database, report_id: int) -> None:
    """Takes it out of the history too. What people noted about its failures stays."""
    db.table("reports").delete_where("id = ?", [report_id])


def expire_reports(db: Database, days: float) -> int:
    """Deletes older reports a few at a time, so that other writers get their turn. Returns how many."""
    cutoff, total = time.time() - days * DAY, 0
    while count := db.execute(
        "delete from reports where id in (select id from reports where created < ? limit ?)", [cutoff, _EXPIRED_AT_ONCE]
    ).rowcount:
        total += count
    return total


def _columns(report: Report) -> dict[str, object]:
    body = report.model_dump_json(exclude_defaults=True).encode()
    return {"status": report.status, "body": zlib.compress(body, _FAST_COMPRESSION)}


def _index_failures(db: Database, stored: Stored, report: Report) -> None:
    """A report counts once for each fingerprint."""
    rows: dict[str, dict[str, object]] = {}
    for position, failure in enumerate(report.failures):
        row = failure.model_dump(include=_INDEXED)
        row.update(report=stored.id, position=position, seen=stored.created, host=failure.origin.host)
        if failure.cause:
            row.update(cause=failure.cause.id, cause_title=failure.cause.title)
        rows.setdefault(failure.fingerprint, row)
    db.table("failures").insert_all(rows.values())
    signatures = [(json.dumps(failure.signature), failure.fingerprint) for failure in report.failures]
    db.conn.executemany("update group_titles set signature = ? where fingerprint = ?", signatures)
