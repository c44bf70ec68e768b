"""Diagnoses every job in a folder."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from triage.engine import OnRead, configured_folders, load_knowledge
from triage.errors import InputError
from triage.fleet import batches, listing, release
from triage.fleet.ledger import Ledger
from triage.fleet.work_list import WorkList, work_list
from triage.store import damage, fleet
from triage.store.opening import open_database

# Where there are few jobs, batches shrink so that every worker gets some.
_BATCHES_PER_WORKER = 4


@dataclass(frozen=True)
class Summary(fleet.JobTotals):
    # How many of the jobs this run had to read.
    read: int
    first_scan: bool
    groups: list[fleet.JobGroup]
    suspect_hosts: list[fleet.SuspectHost]
    problems: list[dict[str, Any]]
    jobs_by_fingerprint: dict[str, list[str]]
    work: WorkList
    # Files that a recursive scan took for no logs.
    passed_over: int
    # Subfolders that count as one job each, and how many each seems to hold, most first.
    crowded_folders: dict[str, int]


def scan(
    folder: str,
    database: Path,
    corpus: Sequence[Path] | None = None,
    ray: str | None = None,
    worker_count: int | None = None,
    progress: OnRead | None = None,
    recursive: bool = False,
) -> Summary:
    root, folders = listing.locate(folder), [path.resolve() for path in corpus or configured_folders()]
    knowledge = load_knowledge(folders)
    with (
        closing(_pool(ray, folders, root, worker_count)) as pool,
        closing(open_database(database, folders)) as db,
        damage.as_input_error(database),
    ):
        try:
            ledger = Ledger(db, root, release.digest(folders), knowledge.signatures.mask_secrets)
            remarks = listing.Remarks()
            total, done = ledger.begin(listing.parts(root, os.fspath(database), recursive, remarks, knowledge)), 0
            for results in batches.results(pool, ledger.batches(total // (_BATCHES_PER_WORKER * pool.size))):
                ledger.record(results)
                done += len(results)
                if progress:
                    progress(done, total)
            summary = Summary(
                **asdict(fleet.totals(db, ledger.root)),
                read=total,
                first_scan=db.table("scans").count_where("root = ?", [ledger.root]) == 1,
                groups=fleet.top_failures(db, ledger.root),
                suspect_hosts=fleet.suspect_hosts(db, ledger.root),
                problems=fleet.unreadable_jobs(db, ledger.root),
                jobs_by_fingerprint=ledger.jobs_by_fingerprint(),
                work=work_list(db, ledger.root),
                passed_over=remarks.passed_over,
                crowded_folders={ledger.key(name): jobs for name, jobs in remarks.crowded.most_common()},
            )
            ledger.finish()
        except sqlite3.OperationalError as error:
            if damage.is_damage(error):
                raise
            raise InputError(f"{database}: {error}; what was stored is kept, and another scan goes on") from None
    return summary


def _pool(ray: str | None, corpus: list[Path], root: str, size: int | None) -> batches.Pool:
    if ray is None:
        return batches.LocalPool(corpus, size)
    from triage.fleet.ray_pool import RayPool

    return RayPool(ray, corpus, root, size)
