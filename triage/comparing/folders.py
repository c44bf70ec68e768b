"""The runs that a path holds."""

from __future__ import annotations

import os
from pathlib import Path

from triage import limits
from triage.errors import InputError
from triage.reading import sifting
from triage.reading.grouping import jobs_in
from triage.reading.sources import entries


def runs_in(path: str) -> dict[str, list[str]]:
    """The files of each run at any depth, by the run's name."""
    if not os.path.isdir(path):
        return {path: [path]}
    # Only a folder below the top can be one job as a whole.
    top = "top/"

    def located(name: str) -> str:
        return os.path.join(path, name.removeprefix(top))

    def is_log(name: str) -> bool:
        return sifting.named_like_log(name) and not sifting.is_program_or_data(located(name))

    jobs = jobs_in(top + Path(entry.name).relative_to(path).as_posix() for entry in entries(path))
    # A stray file among the logs shows no failure, and would count as a good run.
    jobs = [job for job in jobs if job.has_ranks or any(map(is_log, job.files))] or jobs
    if len(jobs) > limits.COMPARED_RUNS:
        raise InputError(f"{path}: {len(jobs):,} runs are over the limit of {limits.COMPARED_RUNS:,} for one side")

    return {located(job.name): [*map(located, job.files)] for job in jobs} if len(jobs) > 1 else {path: [path]}
