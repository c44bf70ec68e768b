"""The work list's figures in words, for both the terminal and the page."""

from __future__ import annotations

from datetime import datetime

from triage.fleet.dating import Date
from triage.fleet.work_list import Job, Tally, WorkList
from triage.rendering.wording import plural

_MARKS = {"log": "", "name": "~", "file": "*", "copy": "?"}
_FEW_HOURS, _NEXT_TO_NO_HOURS = 10, 0.05


def date(when: Date | None) -> str:
    """In this machine's zone, which is also the one that a log's own times are read in."""
    return f"{datetime.fromtimestamp(when.at):%F %R}{_MARKS[when.source]}" if when else "no date"


def dates(tally: Tally) -> str:
    return " to ".join(dict.fromkeys([date(tally.first), date(tally.last)]))


def state(tally: Tally) -> str:
    if tally.still_happens is None:
        return "may still happen"
    since = plural(tally.jobs_since or 0, "job")
    if not tally.still_happens:
        return f"not in the last {since}"
    return f"still happens, last {since} ago" if tally.jobs_since else "still happens"


def hours(amount: float) -> str:
    return "under 0.1" if amount < _NEXT_TO_NO_HOURS else f"{amount:,.{int(round(amount, 1) < _FEW_HOURS)}f}"


def cost(tally: Tally) -> str:
    if tally.gpu_hours is None:
        return "GPU-hours not known"
    return _lost(tally.gpu_hours, tally.gpu_hours_jobs, len(tally.jobs))


def total_cost(work: WorkList, failed: int) -> str:
    if work.gpu_hours is None:
        return "GPU-hours lost are not known: no failed job's log states its start, its end and its number of GPUs."
    return f"In all, {_lost(work.gpu_hours, work.gpu_hours_jobs, failed)}."


def _lost(amount: float, known: int, jobs: int) -> str:
    part = f" (known for {known:,} of {plural(jobs, 'job')})" if known < jobs else ""
    return f"{hours(amount)} GPU-hours lost{part}"


def progress(job: Job) -> str:
    return "" if job.step is None else f"step {job.step:,}" + (f" of {job.total:,}" if job.total else "")


def left_off(job: Job) -> str:
    """For an unfinished job."""
    return progress(job) or "no steps: may have finished"


def legend(work: WorkList) -> str:
    """What the dates rest on."""
    said = [f"As of the newest job, {datetime.fromtimestamp(work.newest):%F}."] if work.newest else []
    if "name" in work.date_sources:
        said.append("A time with ~ is from the job's name, and most often that of its start.")
    if "file" in work.date_sources:
        said.append("A time with * is the file's, since the log does not tell.")
    if "copy" in work.date_sources:
        said.append("A time with ? rests on a copied file, so the job may be much older.")
    return " ".join(said)
