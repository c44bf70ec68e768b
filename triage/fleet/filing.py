"""Keeps a scanned job's report in the history, once.

One log goes by different names with and without `--recursive`, and in a scan of the folder above. Those jobs share a
report, which is found by the file that holds the first failure.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import NamedTuple

from sqlite_utils import Database

from triage.fleet.batches import Task
from triage.rendering import wording
from triage.report import Failure, Report
from triage.store import rediagnosed
from triage.store.database import transaction
from triage.store.fleet import file_key
from triage.store.reports import Stored, delete_report, load_report, replace_report, store_report

_ERROR_CHARS = 200
_BEGINS_WITH = "report = :report AND fingerprint = :fingerprint AND error_file IS :error_file"
_COUNT_REVISION = f"""UPDATE scans SET revisions = revisions + 1 WHERE id IN (
    SELECT max(id) FROM scans WHERE root IN (SELECT root FROM scanned_jobs WHERE {_BEGINS_WITH}) GROUP BY root)"""
_OTHER_NAMES = """SELECT report FROM scanned_jobs j JOIN reports r ON r.id = j.report
    WHERE error_file = :file AND j.id IS NOT :id AND (NOT present OR root != :root)"""
_SHARES = "SELECT 1 FROM scanned_jobs WHERE report = :report AND id IS NOT :id"
# The version of the files stays, and the release's digest goes.
_READ_AGAIN = """UPDATE scanned_jobs SET stamp = substr(stamp, 1, instr(stamp, ' '))
    WHERE report = ? AND NOT present"""


class Known(NamedTuple):
    """What earlier scans stored of a job."""

    root: str
    id: int | None = None
    report: int | None = None
    stamp: str = ""
    fingerprint: str | None = None

    def is_unchanged(self, task: Task) -> bool:
        """Its files are the same, though triage may not be."""
        return self.stamp.split()[:1] == task.stamp.split()[:1]


def error_file(failure: Failure) -> str | None:
    return file_key(failure.primary.file) if failure.primary.file else None


def answer_of(failure: Failure) -> dict[str, object]:
    """Kept with each job, since advice holds that job's own values, and its report may expire."""
    step = next((step for step in failure.remedy if step.kind == "fix"), next(iter(failure.remedy), None))
    headline = failure.primary.text.partition("\n")[0]
    error = failure.primary.text if headline.rstrip().endswith(":") else headline
    return failure.model_dump(include={"fingerprint", "category", "confidence", "action"}) | {
        "title": wording.title(failure),
        "error": wording.clip(" ".join(error.split()), _ERROR_CHARS),
        "error_file": error_file(failure),
        "cause": failure.cause and failure.cause.id,
        "cause_title": failure.cause and failure.cause.title,
        "fix": step and step.text,
        "command": step and step.command,
    }


def answer_anew(db: Database, stored: Stored, report: Report) -> None:
    """Replaces a result's report, and the answer of each scanned job that it stands for."""
    with transaction(db):
        replace_report(db, stored, report)
        for failure in (failure for failure in report.failures if failure not in stored.report.failures):
            answer = answer_of(failure)
            row, columns = answer | {"report": stored.id}, ", ".join(f"{name} = :{name}" for name in answer)
            db.execute(f"UPDATE scanned_jobs SET {columns} WHERE {_BEGINS_WITH}", row)
            db.execute(_COUNT_REVISION, row)


def file_report(db: Database, job: Known, task: Task, report: Report | None) -> int | None:
    """Returns the id of the job's report. `report` is None for a job that did not fail."""
    own = job.report if job.report and not db.execute(_SHARES, job._asdict()).fetchone() else None
    if report is None:
        if own:
            delete_report(db, own)
        return None
    same_log = job.is_unchanged(task)
    if job.report and same_log and not db.table("reports").count_where("id = ?", [job.report]):
        return job.report  # A report that was deleted stays so.
    first, *others = report.failures
    shared = _report_under_another_name(db, job, first)
    if shared and own:
        delete_report(db, own)
    unfiled = [failure for failure in others if _report_under_another_name(db, job, failure) in (None, shared)]
    report = report.model_copy(update={"failures": [first, *unfiled]})
    written = min(task.modified or time.time(), time.time())
    if not ((report_id := shared or own) and (stored := load_report(db, report_id))):
        return store_report(db, report, source="scan", name=task.name, created=written).id
    # A rerun that overwrote the log must not expire with the run before it.
    created = stored.created if same_log and task.modified is None else int(written)
    db.table("reports").update(stored.id, {"created": created, "name": task.name})
    replace_report(db, replace(stored, created=created), report)
    rediagnosed.mark_rewritten(db, stored.id)
    db.execute(_READ_AGAIN, [stored.id])
    return stored.id


def _report_under_another_name(db: Database, job: Known, failure: Failure) -> int | None:
    found = db.execute(_OTHER_NAMES, {"file": error_file(failure), **job._asdict()}).fetchone()
    return found[0] if found else None
