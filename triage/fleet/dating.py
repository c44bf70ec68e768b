"""When each scanned job ended: by its log where that tells, or else by its file or its name."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from sqlite_utils import Database

from triage.store.fleet import IN_SCOPE
from triage.store.reports import DAY

# `copy`: by a file that was copied or checked out later, so the job ended at some time before.
Source = Literal["log", "name", "file", "copy"]
# Files that are written within about so many seconds may be of one copying.
_COPYING_SECONDS = 600
# Longer than a difference of zones explains.
_LATE_SECONDS = 2 * DAY
# How long after the start that its name states a job may still write, and how far from the others a job may lie.
_LONGEST_JOB_SECONDS = 30 * DAY
# So many jobs of a folder do not all end within a minute, unless they are one array, which has no history to tell.
_BURST_JOBS, _BURST_SECONDS = 10, 60
_WRITTEN_AT_ONCE = f"""SELECT root, min(modified) FROM scanned_jobs j WHERE {IN_SCOPE} GROUP BY 1
    HAVING count(modified) >= {_BURST_JOBS} AND max(modified) - min(modified) < {_BURST_SECONDS}"""
# As Hydra, W&B and `date` put it in a path: `2025-01-15/10-27-37`, `run-20250115_102737`.
_NAMED = re.compile(
    r"(?<!\d)(20\d\d)([-_.]?)(\d\d)\2(\d\d)[-_./T](\d\d)[-_:.]?(\d\d)(?:[-_:.]?(\d\d))?(?!\d)", re.ASCII
)


class Date(NamedTuple):
    at: float
    source: Source


class Calendar:
    def __init__(self, db: Database, root: str | None) -> None:
        """A moment is one of copying if most of the dated logs written in it had ended days before.

        With no such logs, it is one if the whole folder was written in it.
        """
        self._now = time.time()
        votes: dict[tuple[str, int], int] = defaultdict(int)
        # For each folder, the earliest and the latest of the times that come with a year.
        self._spans: dict[str, tuple[float, float]] = {}
        jobs = f"SELECT name, root, modified, logged, logged_end, logged_year FROM scanned_jobs j WHERE {IN_SCOPE}"
        for name, folder, modified, logged, is_end, has_year in db.execute(jobs, {"root": root}):
            named = None if is_end and has_year else self._named(name)
            if stated := logged if has_year else named:
                first, last = self._spans.get(folder, (stated, stated))
                self._spans[folder] = min(first, stated), max(last, stated)
            if modified is not None and (is_end or named):
                is_late = modified - logged > _LATE_SECONDS if is_end else modified - named > _LONGEST_JOB_SECONDS
                votes[folder, _moment(modified)] += 1 if is_late else -1
        for folder, modified in db.execute(_WRITTEN_AT_ONCE, {"root": root}):
            votes.setdefault((folder, _moment(modified)), 1)
        copyings = (place for place, balance in votes.items() if balance > 0)
        self._copyings = {(folder, moment + beside) for folder, moment in copyings for beside in (-1, 0, 1)}

    def date(
        self, name: str, root: str, modified: float | None, logged: float | None, is_end: bool, has_year: bool
    ) -> Date | None:
        copied = modified is not None and (root, _moment(modified)) in self._copyings
        if logged is not None and (is_end or copied or modified is None):
            return self._in_its_year(root, logged) if copied and not has_year else Date(logged, "log")
        if (copied or modified is None) and (named := self._named(name)):
            return Date(named, "name")
        return None if modified is None else Date(min(max(modified, 0), self._now), "copy" if copied else "file")

    def _in_its_year(self, root: str, latest: float) -> Date:
        """A copied file says nothing of the year. It is known if only one puts the job among the dated ones."""
        fitting = []
        if root in self._spans:
            first, last = self._spans[root]
            first, last, at = first - _LONGEST_JOB_SECONDS, last + _LONGEST_JOB_SECONDS, datetime.fromtimestamp(latest)
            for year in range(datetime.fromtimestamp(max(first, DAY)).year, at.year + 1):
                with suppress(ValueError):  # 29 February.
                    if first <= (then := at.replace(year=year).timestamp()) <= last:
                        fitting.append(then)
        return Date(fitting[0], "log") if len(fitting) == 1 else Date(latest, "copy")

    def _named(self, name: str) -> float | None:
        for year, _, *rest in reversed(_NAMED.findall(name)):
            month, day, hour, minute, second = (int(part or 0) for part in rest)
            with suppress(ValueError):
                if (at := datetime(int(year), month, day, hour, minute, second).timestamp()) <= self._now + DAY:
                    return at
        return None


def _moment(modified: float) -> int:
    return int(modified / _COPYING_SECONDS)
