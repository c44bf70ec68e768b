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
from triage.report import Failure, Report
from triage.store.fleet import file_key
from triage.store.reports import delete_report, load_report, replace_report, store_report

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


def error_file(failure: Failure) -> str | None:
    return file_key(failure.primary.file) if failure.primary.file else None


def file_report(db: Database, job: Known, task: Task, report: Report | None) -> int | None:
    """Returns the id of the job's report. `report` is None for a job that did not fail."""
    own = job.report if job.report and not db.execute(_SHARES, job._asdict()).fetchone() else None
    if report is None:
        if own:
            delete_report(db, own)
        return None
    same_log = job.stamp.split()[:1] == task.stamp.split()[:1]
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
    db.execute(_READ_AGAIN, [stored.id])
    return stored.id


def _report_under_another_name(db: Database, job: Known, failure: Failure) -> int | None:
    found = db.execute(_OTHER_NAMES, {"file": error_file(failure), **job._asdict()}).fetchone()
    return found[0] if found else None
