"""Schema 4: what the fleet's work list needs of each job."""

import json
import zlib
from contextlib import suppress

from sqlite_utils import Database

from triage.store.fleet import file_key

# The texts stay null until a scan reads the job again, and those of `scanned_failures` stand in for them.
_COLUMNS = """
    alter table scanned_jobs add column cause text;
    alter table scanned_jobs add column confidence text;
    alter table scanned_jobs add column action text;
    alter table scanned_jobs add column title text;
    alter table scanned_jobs add column cause_title text;
    alter table scanned_jobs add column error text;
    alter table scanned_jobs add column fix text;
    alter table scanned_jobs add column command text;
    alter table scanned_jobs add column error_file text;  -- a digest of the name of the file with the first failure
    alter table scanned_jobs add column outcome text;
    alter table scanned_jobs add column step integer;
    alter table scanned_jobs add column total integer;
    alter table scanned_jobs add column logged real;  -- the last time that the log states
    alter table scanned_jobs add column logged_end integer;  -- whether that is the time of its ending
    alter table scanned_jobs add column logged_year integer;  -- whether the log names the year
    alter table scanned_jobs add column gpu_hours real;
    alter table scans add column revisions integer not null default 0;  -- answers that have changed since
    create index scanned_jobs_by_report on scanned_jobs (report) where report is not null;
    create index scanned_jobs_by_error_file on scanned_jobs (error_file) where error_file is not null;
    update scanned_jobs set (cause, confidence, action) = (
        select cause, confidence, action from scanned_failures f
        where f.root = scanned_jobs.root and f.fingerprint = scanned_jobs.fingerprint
    ) where fingerprint is not null;
    update scanned_jobs set cause = f.cause, confidence = f.confidence, action = f.action from failures f
        where f.report = scanned_jobs.report and f.position = 0 and scanned_jobs.fingerprint is not null;
"""


def apply(db: Database) -> None:
    db.executescript(_COLUMNS)
    db.conn.create_function("error_file_of", 1, _error_file_of)
    db.execute(
        "update scanned_jobs set error_file = (select error_file_of(body) from reports where id = scanned_jobs.report)"
        " where report is not null"
    )


def _error_file_of(body: bytes) -> str | None:
    """A damaged report is named when it is opened, and must not stop the upgrade."""
    with suppress(zlib.error, ValueError, LookupError):
        return file_key(json.loads(zlib.decompress(body))["failures"][0]["primary"]["file"])
    return None
