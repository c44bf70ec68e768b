"""Which stored results have met the team's causes as they are now."""

from __future__ import annotations

from collections.abc import Iterable

from sqlite_utils import Database

from triage.store.history import NEEDING_A_CAUSE


def reports_to_do(db: Database, folders: str) -> tuple[list[int], bool]:
    """Those that need a cause first, and whether the state of the `folders` is a new one."""
    done = db.execute("select last_report from rediagnosed where folders = ?", [folders]).fetchone()
    if done:
        rows = db.execute("select distinct report from failures where report > ?", done)
    else:
        urgent = f"max(id in (select id from {NEEDING_A_CAUSE}))"
        rows = db.execute(f"select report from failures group by 1 order by {urgent} desc, 1 desc")
    return [report for (report,) in rows], not done


def mark_done(db: Database, folders: str, last_report: int) -> None:
    forget_progress(db)
    db.execute("insert into rediagnosed values (?, ?)", [folders, last_report])


def forget_progress(db: Database) -> None:
    db.execute("delete from rediagnosed")


def remember_team_causes(db: Database, present: Iterable[str]) -> frozenset[str]:
    """Gives these ids and those of earlier times."""
    db.conn.executemany("insert or ignore into team_causes values (?)", [[name] for name in present])
    return frozenset(name for (name,) in db.execute("select id from team_causes"))
