"""Which stored results have met the team's causes as they are now."""

from __future__ import annotations

import json
from collections.abc import Iterable

from sqlite_utils import Database

from triage.store.history import NEEDING_A_CAUSE


def reports_to_do(db: Database, folders: str) -> tuple[list[int], bool]:
    """Those that need a cause first, and whether the state of the `folders` is a new one."""
    done = db.execute("select last_report from rediagnosed where folders = ?", [folders]).fetchone()
    if done:
        rows = db.execute("select report from failures where report > ? union select report from rewritten", done)
    else:
        urgent = f"max(id in (select id from {NEEDING_A_CAUSE}))"
        rows = db.execute(f"select report from failures group by 1 order by {urgent} desc, 1 desc")
    return [report for (report,) in rows], not done


def mark_done(db: Database, folders: str, last_report: int) -> None:
    earlier = db.execute("select last_report from rediagnosed where folders = ?", [folders]).fetchone() or ()
    forget_progress(db)
    db.execute("insert into rediagnosed values (?, ?)", [folders, max([last_report, *earlier])])


def mark_rewritten(db: Database, report_id: int) -> None:
    db.execute("insert or ignore into rewritten values (?)", [report_id])


def take_up(db: Database, report_ids: list[int]) -> None:
    """Call it before they are loaded, so that one which a scan rewrites meanwhile is marked again."""
    db.execute("delete from rewritten where report in (select value from json_each(?))", [json.dumps(report_ids)])


def forget_progress(db: Database) -> None:
    db.execute("delete from rediagnosed")


def remember_team_causes(db: Database, present: Iterable[str]) -> frozenset[str]:
    """Gives these ids and those of earlier times."""
    db.conn.executemany("insert or ignore into team_causes values (?)", [[name] for name in present])
    return frozenset(name for (name,) in db.execute("select id from team_causes"))
