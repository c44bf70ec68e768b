"""Diagnoses batches of jobs in other processes. A worker stores nothing, so losing one loses only time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Protocol

from triage import InputError, analyze
from triage.engine import Knowledge, load_knowledge
from triage.errors import AllEmpty
from triage.fleet.runs import Run, hosts_of, run_of
from triage.workers.pool import WorkerPool, granted_cores

_QUEUED_PER_WORKER = 2
_TRIES_ALONE = 2


@dataclass(frozen=True)
class Task:
    name: str
    paths: list[str]
    # The version of the job's files, a space, and the digest of the release.
    stamp: str
    modified: float | None
    problem: str | None


@dataclass(frozen=True)
class JobResult:
    task: Task
    # The report as JSON, if the job failed.
    report: str | None = None
    hosts: list[str] = field(default_factory=list)
    origin_host: str | None = None
    problem: str | None = None
    empty: bool = False
    run: Run = Run()


Batch = list[Task]


class Pool(Protocol):
    size: int

    def submit(self, batch: Batch) -> Future[list[JobResult]]: ...

    def result(self, future: Future[list[JobResult]]) -> list[JobResult] | None:
        """None if the worker died."""

    def close(self) -> None: ...


def diagnose_batch(batch: Batch, corpus: Sequence[Path]) -> list[JobResult]:
    knowledge = load_knowledge(corpus)
    return [_diagnose(task, knowledge) for task in batch]


def _diagnose(task: Task, knowledge: Knowledge) -> JobResult:
    if task.problem:
        return JobResult(task, problem=task.problem)
    try:
        report = analyze(task.paths, corpus=knowledge)
        failed = report.model_dump_json() if report.failures else None
        return JobResult(task, failed, *hosts_of(report), run=run_of(report, task.modified))
    except AllEmpty:
        return JobResult(task, empty=True)
    except InputError as error:
        return JobResult(task, problem=str(error).removeprefix(f"{task.paths[0]}: "))
    except Exception as error:  # One job must not end a scan of a million.
        return JobResult(task, problem=f"triage failed on it ({type(error).__name__})")


def results(pool: Pool, batches: Iterator[Batch]) -> Iterator[list[JobResult]]:
    """Keeps every worker busy, with only a few batches in memory."""
    running: dict[Future[list[JobResult]], Batch] = {}
    lost: Batch = []
    most_running = _QUEUED_PER_WORKER * pool.size + 1
    while True:
        if not lost:
            running |= {pool.submit(batch): batch for batch in islice(batches, most_running - len(running))}
        if running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                batch = running.pop(future)
                if (found := pool.result(future)) is None:
                    lost += batch
                else:
                    yield found
        elif lost:
            # Alone, a job that kills its worker takes no other with it.
            task = lost.pop()
            attempts = (pool.result(pool.submit([task])) for _ in range(_TRIES_ALONE))
            yield next(filter(None, attempts), [JobResult(task, problem="its worker died each time that it was read")])
        else:
            return


class LocalPool:
    def __init__(self, corpus: Sequence[Path], size: int | None = None) -> None:
        self.size = size or granted_cores()
        self._corpus, self._workers = corpus, WorkerPool(self.size)

    def submit(self, batch: Batch) -> Future[list[JobResult]]:
        try:
            return self._workers.submit(diagnose_batch, batch, self._corpus)
        except BrokenProcessPool:
            self._workers.revive()
            return self.submit(batch)

    def result(self, future: Future[list[JobResult]]) -> list[JobResult] | None:
        return None if isinstance(future.exception(), BrokenProcessPool) else future.result()

    def close(self) -> None:
        self._workers.close()
