"""How often stored failures were given one cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlite_utils import Database


@dataclass
class CauseCount:
    """The failures of one fingerprint that had the cause. The title is that of the last."""

    fingerprint: str
    count: int
    last_seen: int
    title: str
    # One error can have several causes: this many of the fingerprint's failures had another, or none.
    otherwise: int


def failures_with_cause(db: Database, ids: Sequence[str], limit: int) -> list[CauseCount]:
    """Most frequent first. `ids` are the cause's id and its former ones."""
    # Beside max(), SQLite takes a bare column from the row that has the maximum.
    rows = db.execute(
        f"""select fingerprint, times, last, title, groups.count - times from groups join (
                select fingerprint, count(*) as times, max(seen) as last, title from failures
                where cause in ({", ".join("?" * len(ids))}) group by fingerprint
            ) using (fingerprint) order by times desc, last desc limit ?""",
        [*ids, limit],
    )
    return [CauseCount(*row) for row in rows]
