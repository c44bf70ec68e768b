"""Masks stored text again when a release or a team has come to mask more. Fingerprints and links stay."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from sqlite_utils import Database

from triage.engine import Folders, load_knowledge
from triage.matching.secrets import MASK, VERSION, Secrets, Span, without
from triage.report import Report
from triage.store.database import transaction
from triage.store.fleet import masked_key
from triage.store.reports import load_report, replace_report

# Few enough that another writer gets its turn.
_REPORTS_AT_ONCE = 200
# This much of a secret marks a copy of it.
_TELLING_CHARS = 8
_NEVER_MASKED = {"fingerprint", "id", "sources"}
_FLEET_TEXTS = {
    "scanned_jobs": ["title", "cause_title", "error", "fix", "command"],
    "scanned_failures": ["title", "fix", "command"],
}
_FLEET_KEYS = {"scans": ["root"], "scanned_jobs": ["root", "name"], "scanned_failures": ["root", "example"]}


def renew_masking(db: Database, corpus: Folders) -> None:
    """The rules are recorded last, so a run that was cut short is made again."""
    secrets = load_knowledge(corpus).signatures.secrets
    # Only digests are stored, since a pattern may spell a secret out.
    new_rules = {hashlib.sha256(ascii(rule).encode()).hexdigest() for rule in secrets.team_rules()}
    new_rules -= {digest for (digest,) in db.execute("select digest from team_masks")}
    if not new_rules and db.table("maskings").count_where("version >= ?", [VERSION]):
        return
    by_fingerprint = _mask_reports(db, secrets)
    with transaction(db):
        _mask_notes(db, secrets, by_fingerprint)
        _mask_fleet(db, secrets, by_fingerprint)
    # The old text is still in free pages and in the write-ahead log.
    db.execute("vacuum")
    busy, _, _ = db.execute("pragma wal_checkpoint(truncate)").fetchone()
    if not busy:
        db.table("maskings").insert({"version": VERSION}, ignore=True)
        db.table("team_masks").insert_all(({"digest": digest} for digest in new_rules), ignore=True)


def _mask_reports(db: Database, secrets: Secrets) -> dict[str, set[str]]:
    """Returns the secrets that were found beside each fingerprint."""
    by_fingerprint: dict[str, set[str]] = defaultdict(set)
    query, last = "select id from reports where id > ? order by id limit ?", 0
    while batch := db.execute(query, [last, _REPORTS_AT_ONCE]).fetchall():
        with transaction(db):
            for (last,) in batch:
                if not (stored := load_report(db, last)):
                    continue
                before = [stored.name, stored.report.model_dump(exclude_defaults=True)]
                (name, body), found = _masked(before, secrets)
                if name != stored.name:
                    name = masked_key(stored.name, secrets.mask) if stored.source == "scan" else name
                    db.table("reports").update(stored.id, {"name": name})
                if body != before[1]:
                    replace_report(db, stored, stored.report.model_validate(body))
                    for failure in stored.report.failures:
                        by_fingerprint[failure.fingerprint] |= found
    return by_fingerprint


def _mask_notes(db: Database, secrets: Secrets, by_fingerprint: dict[str, set[str]]) -> None:
    for row in list(db.query("select id, fingerprint, fix, author, failure from feedback")):
        before = row | {"failure": json.loads(row["failure"])}
        after, _ = _masked(before, secrets, by_fingerprint[row["fingerprint"]])
        if after != before:
            db.table("feedback").update(after.pop("id"), after | {"failure": json.dumps(after["failure"])})


def _mask_fleet(db: Database, secrets: Secrets, by_fingerprint: dict[str, set[str]]) -> None:
    for table, texts in _FLEET_TEXTS.items():
        query = f"select rowid as place, fingerprint, {', '.join(texts)} from {table} where fingerprint is not null"
        changed = []
        for row in db.query(query):
            if (after := _masked(row, secrets, by_fingerprint[row["fingerprint"]])[0]) != row:
                changed.append(after)
        settings = ", ".join(f"{text} = :{text}" for text in texts)
        db.conn.executemany(f"update {table} set {settings} where rowid = :place", changed)
    _rewrite(db, "scanned_jobs", "problem", secrets.mask)
    for table, columns in _FLEET_KEYS.items():
        for column in columns:
            _rewrite(db, table, column, lambda key: masked_key(key, secrets.mask))


def _rewrite(db: Database, table: str, column: str, change: Callable[[str], str]) -> None:
    rows = db.execute(f"select rowid, {column} from {table} where {column} is not null")
    changed = [(new, row) for row, old in rows if (new := change(old)) != old]
    db.conn.executemany(f"update or replace {table} set {column} = ? where rowid = ?", changed)


def _masked(document: Any, secrets: Secrets, known: Iterable[str] = ()) -> tuple[Any, set[str]]:
    """A JSON value with its texts masked, and the secrets that were in them.

    A title or a remedy may hold a secret cut short, or without the name that gave it away, so copies are masked too.
    """
    lines: list[str] = []

    def collect(text: str) -> str:
        lines.extend(text.split("\n"))
        return text

    _map_texts(document, collect)
    spans = secrets.find(lines)
    found = {lines[index][start:end] for index in spans for start, end in spans[index]}
    copied = [secret for secret in {*found, *known} if len(secret) >= _TELLING_CHARS and MASK not in secret]
    if not (spans or copied):
        return document, found
    masked = (without(line, [*spans.get(index, []), *_copies(line, copied)]) for index, line in enumerate(lines))
    return _map_texts(document, lambda text: "\n".join(next(masked) for _ in text.split("\n"))), found


def _copies(line: str, secrets: list[str]) -> Iterator[Span]:
    """A text that was cut in the middle keeps the start of a secret, or its end."""
    for secret in secrets:
        yield from _starts_of(secret, line)
        yield from ((len(line) - end, len(line) - start) for start, end in _starts_of(secret[::-1], line[::-1]))


def _starts_of(secret: str, line: str) -> Iterator[Span]:
    end = 0
    while (start := line.find(secret[:_TELLING_CHARS], end)) >= 0:
        end = start + len(os.path.commonprefix([secret, line[start:]]))
        yield start, end


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: inner if key in _NEVER_MASKED else _map_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_map_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) and value not in _fixed_words() else value


@cache
def _fixed_words() -> set[str]:
    """Such as the categories. A report with one of them masked could not be loaded."""
    schema = Report.model_json_schema()
    fields = (field for model in (schema, *schema["$defs"].values()) for field in model["properties"].values())
    return {word for field in fields for option in field.get("anyOf", [field]) for word in option.get("enum", ())}
