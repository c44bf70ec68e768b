"""When each scanned job ended: by its log where that tells, or else by its file."""

from __future__ import annotations

import time
from typing import Literal, NamedTuple

from sqlite_utils import Database

from triage.store.fleet import IN_SCOPE
from triage.store.reports import DAY

# `copy`: by a file that was copied or checked out later, so the job ended at some time before.
Source = Literal["log", "file", "copy"]
# Files that are written within about so many seconds may be of one copying.
_COPYING_SECONDS = 600
# Longer than a difference of zones explains.
_LATE_SECONDS = 2 * DAY


class Date(NamedTuple):
    at: float
    source: Source


class Calendar:
    def __init__(self, db: Database, root: str | None) -> None:
        """A moment is one of copying if most of the logs written in it had ended days before."""
        self._now = time.time()
        copyings = db.execute(
            f"""SELECT root, CAST(modified / {_COPYING_SECONDS} AS INTEGER) FROM scanned_jobs j
                WHERE {IN_SCOPE} AND logged_end AND modified IS NOT NULL
                GROUP BY 1, 2 HAVING avg(modified - logged > {_LATE_SECONDS}) > 0.5""",
            {"root": root},
        )
        self._copyings = {(folder, moment + beside) for folder, moment in copyings for beside in (-1, 0, 1)}

    def date(
        self, root: str, modified: float | None, logged: float | None, is_end: bool, has_year: bool
    ) -> Date | None:
        copied = modified is not None and (root, int(modified / _COPYING_SECONDS)) in self._copyings
        if logged is not None and (is_end or copied or modified is None):
            return Date(logged, "copy" if copied and not has_year else "log")
        return None if modified is None else Date(min(max(modified, 0), self._now), "copy" if copied else "file")
