"""One scan's bookkeeping: which jobs need reading, and the one writer of what the workers find."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator

from sqlite_utils import Database

from triage.fleet import filing
from triage.fleet.batches import Batch, JobResult, Task
from triage.fleet.listing import Part
from triage.limits import MB
from triage.reading.decoding import printable_line
from triage.report import Report
from triage.store import fleet
from triage.store.database import transaction

_BATCH_JOBS, _BATCH_BYTES = 32, 8 * MB
# In hex digits. A version must fit SQLite's signed 64 bits.
_VERSION_DIGITS = 15
# The listing is a temporary table, so that memory does not grow with the number of jobs.
_LISTING = """CREATE TEMP TABLE listed (
    name TEXT UNIQUE, paths TEXT, version INTEGER, size INTEGER, modified REAL, problem TEXT)"""
# A job's version is the XOR of its parts', so their order does not matter. SQLite has no operator for it.
_LIST_PART = """INSERT INTO listed VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
    paths = CASE WHEN paths = excluded.paths THEN paths ELSE paths || ',' || excluded.paths END,
    version = (version | excluded.version) - (version & excluded.version), size = size + excluded.size,
    modified = max(modified, excluded.modified), problem = coalesce(problem, excluded.problem)"""
_FIRST_SEEN = """INSERT OR IGNORE INTO scanned_failures (root, fingerprint, first_scan, title, generic, category,
    confidence, cause, action, example)
    VALUES (:root, :fingerprint, :scan, :title, :generic, :category, :confidence, :cause, :action, :name)"""
# A later release may give the same log another fingerprint, which makes it no new failure.
_AS_OLD_AS = """UPDATE scanned_failures SET first_scan = (
        SELECT min(first_scan) FROM scanned_failures WHERE root = :root AND fingerprint IN (:fingerprint, :former))
    WHERE root = :root AND fingerprint = :fingerprint"""
_KNOWN = "SELECT id, report, stamp, fingerprint FROM scanned_jobs WHERE root = ? AND name = ?"


class Ledger:
    def __init__(self, db: Database, root: str, release_digest: str, mask: Callable[[str], str]) -> None:
        self._db, self._digest, self._mask = db, release_digest, mask
        self.root = self.key(root)
        self._scan = 0

    def begin(self, parts: Iterable[Part]) -> int:
        """Returns how many jobs are new, changed, or could not be read before."""
        db, scope = self._db, {"root": self.root, "digest": self._digest}
        db.execute("DROP TABLE IF EXISTS temp.listed")
        db.execute(_LISTING)
        # Not `transaction`: a slow listing must not hold the write lock of the shared file.
        with db.atomic():
            db.conn.executemany(_LIST_PART, map(self._row, parts))
        with transaction(db):
            # A scan that was cut short goes on, so that what it found still counts as new.
            scans, begun = db.table("scans"), {"root": self.root, "started": time.time()}
            unfinished = list(scans.rows_where("root = :root AND finished IS NULL", scope, order_by="id DESC"))
            self._scan = unfinished[0]["id"] if unfinished else scans.insert(begun).last_rowid or 0
            db.execute(
                """UPDATE scanned_jobs SET present = NOT present
                   WHERE root = :root AND present != (name IN (SELECT name FROM listed))""",
                scope,
            )
        db.execute(
            """DELETE FROM listed WHERE EXISTS (SELECT 1 FROM scanned_jobs j WHERE root = :root AND j.name = listed.name
               AND stamp = version || ' ' || :digest AND j.problem IS NULL)""",
            scope,
        )
        return int(db.execute("SELECT count(*) FROM listed").fetchone()[0])

    def batches(self, most: int) -> Iterator[Batch]:
        after = ""
        query = "SELECT name, paths, version, modified, problem, size FROM listed WHERE name > ? ORDER BY name LIMIT ?"
        while rows := self._db.execute(query, [after, max(1, min(most, _BATCH_JOBS))]).fetchall():
            batch, total = [], 0
            for name, paths, version, modified, problem, size in rows:
                # Reversed, so that `.out` comes before `.err`.
                files = [path for part in sorted(json.loads(f"[{paths}]"), reverse=True) for path in part]
                batch.append(Task(name, files, f"{version} {self._digest}", modified, problem))
                after, total = name, total + size
                if total > _BATCH_BYTES:
                    break
            yield batch

    def record(self, results: list[JobResult]) -> None:
        """A report and the mark that its job is done are one write, so no kill or second scan counts it twice."""
        with transaction(self._db):
            for result in results:
                self._record(result)

    def jobs_by_fingerprint(self) -> dict[str, list[str]]:
        query = "SELECT fingerprint, name FROM scanned_jobs WHERE root = ? AND present AND fingerprint IS NOT NULL"
        jobs: dict[str, list[str]] = {}
        for fingerprint, name in self._db.execute(f"{query} ORDER BY name", [self.root]):
            jobs.setdefault(fingerprint, []).append(name)
        return jobs

    def finish(self) -> None:
        self._db.table("scans").update(self._scan, {"finished": time.time()})

    def _record(self, result: JobResult) -> None:
        db, task = self._db, result.task
        report = Report.model_validate_json(result.report) if result.report else None
        found = db.execute(_KNOWN, [self.root, task.name])
        job = filing.Known(self.root, *found.fetchone() or ())
        row: dict[str, object] = job._asdict() | result.run._asdict() | {"fingerprint": None}
        row.update(name=task.name, stamp=task.stamp + fleet.EMPTY_MARK * result.empty, modified=task.modified)
        if result.problem:
            row.update(problem=self._shown(result.problem))
        elif not result.empty:
            row.update(report=filing.file_report(db, job, task, report))
        if report:
            row.update(filing.answer_of(report.failures[0]), origin_host=result.origin_host)
            db.execute(_FIRST_SEEN, row | {"scan": self._scan, "generic": report.failures[0].generic})
            if job.fingerprint not in (None, row["fingerprint"]) and job.is_unchanged(task):
                db.execute(_AS_OLD_AS, row | {"former": job.fingerprint})
        # Plain SQL: sqlite-utils' writes would double the time a job takes in this one writer, which all workers feed.
        db.execute("DELETE FROM scanned_hosts WHERE job = ?", [job.id])
        save = f"INSERT OR REPLACE INTO scanned_jobs ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        saved = db.execute(save, row).lastrowid
        db.conn.executemany("INSERT INTO scanned_hosts VALUES (?, ?)", [(saved, host) for host in result.hosts])

    def _row(self, part: Part) -> tuple[object, ...]:
        version = int(_digest(" ".join([*part.paths, part.version]))[:_VERSION_DIGITS], 16)
        return self.key(part.job), json.dumps(part.paths), version, part.size, part.modified, part.problem

    def _shown(self, text: str) -> str:
        return self._mask(printable_line(text))

    def key(self, name: str) -> str:
        return fleet.key_of(name, self._shown(name))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
