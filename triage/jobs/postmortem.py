"""Diagnoses a command that `triage run` saw fail, with what only this machine knows."""

from __future__ import annotations

import io
import os
import socket
from collections.abc import Sequence
from datetime import datetime

from triage import Report, analyze
from triage.engine import Exit, Folders, Source
from triage.jobs import machine
from triage.jobs.transcript import Transcript
from triage.reading.decoding import printable
from triage.reading.hosts import short
from triage.report import Failure

_OUTPUT, _EXIT_STATUS = "job output", "exit status"
# Under these, the job has software of its own, or runs on other hosts.
_CONTAINERS = {"docker", "podman", "apptainer", "singularity", "enroot", "ssh", "kubectl"}
_LAUNCHERS = {"srun", "mpirun", "mpiexec", "pdsh", "ray", "ssh", "kubectl"}


def hides_a_failure(command: Sequence[str], transcript: Transcript, corpus: Folders) -> bool:
    """For a command that exited 0. It asks nothing of the machine, which would slow every healthy job."""
    ended = Exit(_EXIT_STATUS, claims_success=True)
    report = analyze((_OUTPUT, io.BytesIO(transcript.text())), corpus=corpus, ended=ended)
    return not all(_is_the_commands_own(failure, command) for failure in report.failures)


def _is_the_commands_own(failure: Failure, command: Sequence[str]) -> bool:
    """A script that is run directly and exits 0 has handled its exception. Its copies, as ranks, may not have."""
    if not failure.frames or failure.ranks or failure.fallout or not machine.interpreter_of(command[0]):
        return False
    is_python = os.path.basename(command[0]).startswith("python")
    script = next((word for word in command[is_python:] if not word.startswith("-")), "")
    return os.path.realpath(failure.frames[0].file) == os.path.realpath(script)


def diagnose(
    command: Sequence[str],
    status: int,
    transcript: Transcript,
    kernel: str,
    corpus: Folders,
    stacks: bytes = b"",
    silence: float | None = None,
    digest: bool = False,
) -> Report:
    """With `silence`, triage stopped the job, so its status says nothing. `stacks` is py-spy's JSON."""
    program, python = os.path.basename(command[0]), machine.interpreter_of(command[0])
    described = ("triage env", io.BytesIO(machine.describe(python, software=program not in _CONTAINERS).encode()))
    sources: list[Source] = [(_OUTPUT, io.BytesIO(transcript.text())), ("kernel log", io.BytesIO(kernel.encode()))]
    sources += [("stacks", io.BytesIO(stacks))] if stacks else []
    ended = Exit(_EXIT_STATUS, status, at=datetime.now(), stop=transcript.stop, claims_success=status == 0)
    if silence is not None:
        ended = Exit(_EXIT_STATUS, at=ended.at, stop=ended.stop, silence=silence, stopped=True)
    # Where the job's Python is only a guess, a version that the log states counts for more.
    sources += [] if python else [described]
    report = analyze(sources, env=described if python else None, corpus=corpus, digest=digest, ended=ended)
    transcript.renumber(report, _OUTPUT)
    for failure in report.failures if silence is not None else ():
        # A silence is placed at the last line, and a job that printed nothing has none.
        if failure.primary.file == described[0]:
            failure.primary.file, failure.primary.line, failure.excerpt = _OUTPUT, None, []
    _name_this_host(report, runs_here=program not in _LAUNCHERS)
    return report


def _name_this_host(report: Report, runs_here: bool) -> None:
    """In a container the host's name is the container's, and TRIAGE_NODE gives the machine's."""
    own = socket.gethostname()
    node = printable(os.environ.get("TRIAGE_NODE") or own)
    report.hosts = [node if short(host) == short(own) else host for host in report.hosts] or [node] * runs_here
    alone = runs_here and report.hosts == [node] and _is_only_node(report)
    for failure in report.failures:
        origin = failure.origin
        # A rank of which there is no stack may run on any node.
        unseen = failure.observation and "rank-unseen" in failure.observation.findings
        if short(origin.host) == short(own) if origin.host else alone and not unseen:
            origin.host = node


def _is_only_node(report: Report) -> bool:
    counts = (os.environ.get(name, "1") for name in ("SLURM_JOB_NUM_NODES", "PET_NNODES"))
    return report.environment.get("multi_node") != "true" and all(count == "1" for count in counts)
