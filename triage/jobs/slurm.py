"""Diagnoses a Slurm job from its logs and from Slurm's own word on how it ended."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from triage import Report, analyze
from triage.engine import SHELL_OFFSET, Exit, Folders, OnRead, load_knowledge
from triage.jobs.slurm_records import Attempt, SlurmJob, look_up
from triage.reading.decoding import printable
from triage.report import Failure, Note, Step

_RECORD = "Slurm's record"
# slurmstepd gives its error number, ESLURMD_IO_ERROR (4021), as the status, and the low bits read as a signal.
_OUTPUT_NOT_OPENED = -53
_ATTEMPTS_NOTED = 5


def diagnose(
    job_id: str, paths: Sequence[str], env: str | None, corpus: Folders, progress: OnRead | None, digest: bool = False
) -> Report:
    """`paths` are further logs of the job."""
    job = look_up(job_id)
    last, nodes = job.last, job.last.nodes
    readable = [path for path in job.logs.paths if os.path.isfile(path) and os.access(path, os.R_OK)]
    given = {os.path.realpath(path) for path in paths}
    logs = [path for path in readable if os.path.realpath(path) not in given] + list(paths)
    facts = {"slurm_job": job.id, "slurm_state": last.state} | ({"nodes": str(len(nodes))} if nodes else {})

    ended = Exit(_RECORD, _failed_status(last), _state(last), re.sub("[_+]", ".", job.id), last.ended)
    report = analyze(logs, env=env, facts=facts, corpus=corpus, progress=progress, digest=digest, ended=ended)
    mask = load_knowledge(corpus).signatures.mask_secrets
    report.notes[:0] = [Note(text=mask(printable(text)), why=why) for text, why in _remarks(job, readable)]
    report.hosts = nodes or report.hosts
    for failure in report.failures:
        failure.origin.host = last.failed_node or failure.origin.host or (nodes[0] if len(nodes) == 1 else None)
        if last.status_guessed and ended.status == last.status and failure.primary.file == _RECORD:
            _doubt_the_signal(failure, last.status)
    return report


def _remarks(job: SlurmJob, readable: list[str]) -> Iterator[tuple[str, str]]:
    for path in job.logs.paths:
        if path not in readable and path != os.devnull:
            yield path, "the job's log is missing or cannot be read from here"
        elif path in job.logs.guessed:
            yield path, "taken for the job's log by its name and time: Slurm no longer knows the path"
    if job.waiting:
        yield f"Job {job.id} is back in the queue", "this is how its last attempt ended"
    elif job.last.state == "RUNNING" and os.environ.get("SLURM_JOB_ID") != job.id:
        yield f"Job {job.id} is running", "this is its log so far"
    for number, (state, nodes) in list(enumerate(job.earlier, 1))[-_ATTEMPTS_NOTED:]:
        yield f"Attempt {number} ended as {state} on {nodes}", "Slurm started the job again"


def _doubt_the_signal(failure: Failure, status: int) -> None:
    printed = status - SHELL_OFFSET
    failure.doubt = f"this release of sacct prints {printed} for both exit status {printed} and {status}"
    failure.confidence = "likely" if failure.confidence == "known" else failure.confidence
    check = f"Check that the job does not itself exit with status {printed}: {failure.doubt}."
    failure.remedy.append(Step(text=check, kind="check"))


def _state(attempt: Attempt) -> str:
    if _failed_status(attempt) == _OUTPUT_NOT_OPENED:
        return "OUTPUT_NOT_OPENED"
    # A step that ran out of memory leaves its job merely FAILED.
    starved = attempt.state != "COMPLETED" and attempt.steps[-1:] and attempt.steps[-1][0] == "OUT_OF_MEMORY"
    return "OUT_OF_MEMORY" if starved else attempt.state


def _failed_status(attempt: Attempt) -> int:
    """The last step's signal says more than the status with which the script then left."""
    if not (attempt.state == "FAILED" or attempt.state == "COMPLETING" and attempt.status):
        return 0
    return next((status for _, status in attempt.steps[-1:] if status < 0), attempt.status or 1)
