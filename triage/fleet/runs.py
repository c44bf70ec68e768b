"""What the work list keeps of a job's last run, failed or not."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from triage.reading.clock import Moment, moment_of
from triage.report import Report
from triage.store.hosts import host_names
from triage.store.reports import DAY

_HOUR = 3600
_LARGEST_STORED = 2**63 - 1
_COUNT_DIGITS = 7
# 29 February comes at least once in so many years.
_YEARS_TRIED = 8


class Run(NamedTuple):
    """Its fields are columns of `scanned_jobs`."""

    outcome: str | None = None
    step: int | None = None
    total: int | None = None
    logged: float | None = None
    logged_end: bool = False
    logged_year: bool = False
    gpu_hours: float | None = None


def run_of(report: Report, modified: float | None) -> Run:
    step, total = (count and min(count, _LARGEST_STORED) for count in (report.progress.step, report.progress.total))
    period, gpus = report.period, _gpus(report.environment)
    if not (period and (last := moment_of(period.last)) and (logged := _timestamp(last, modified))):
        return Run(report.outcome, step, total)
    gpu_hours = gpus * period.seconds / _HOUR if gpus and period.seconds else None
    return Run(report.outcome, step, total, logged, period.reaches_end, last.has_year, gpu_hours)


def hosts_of(report: Report) -> tuple[list[str], str | None]:
    """Each host once, by its fullest spelling, and the one where the first failure began."""
    origin = report.failures[0].origin.host if report.failures else None
    names = host_names({*report.hosts, *filter(None, [origin])})
    fullest = {names[spelling]: spelling for spelling in sorted(sorted(names), key=len)}
    return sorted(fullest.values()), fullest[names[origin]] if origin else None


def _gpus(environment: Mapping[str, str]) -> int | None:
    """Only as the log states it. The highest rank that printed a line may not be the last."""
    world, nodes, each = (
        int(value) if (value := environment.get(name, "")).isdecimal() and len(value) <= _COUNT_DIGITS else 0
        for name in ("world_size", "nodes", "gpus_per_node")
    )
    return world or nodes * each or None


def _timestamp(moment: Moment, modified: float | None) -> float | None:
    """With no year, the last such date before the file was written. With no zone, this machine's."""
    now = time.time()
    latest = now if moment.has_year else min(modified or now, now)
    last_year = datetime.fromtimestamp(max(latest, 0) + DAY).year
    for year in [moment.at.year] if moment.has_year else range(last_year, last_year - _YEARS_TRIED, -1):
        with suppress(ValueError, OverflowError, OSError):
            # No zone is more than a day ahead.
            if DAY < (at := moment.at.replace(year=year).timestamp()) <= latest + DAY:
                return at
    return None
