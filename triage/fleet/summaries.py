"""A scan's summary as JSON and as CSV."""

from __future__ import annotations

import csv
import io
import json
from dataclasses import asdict
from datetime import datetime

from triage.fleet.dating import Date
from triage.fleet.scanning import Summary
from triage.fleet.work_list import Item, Job, Kind, Tally
from triage.rendering.wording import plural

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_HOUR_DECIMALS = 3
# New columns go last, for scripts that count them.
_CSV_COLUMNS = [
    "kind", "fingerprint", "count", "new", "title", "generic", "category", "confidence", "cause", "action", "fix",
    "command", "example", "host", "jobs", "failures", "expected", "p_value", "job", "problem", "stands_out",
    "first_crash", "first_crash_by", "last_crash", "last_crash_by", "still_happens", "jobs_since", "gpu_hours",
    "gpu_hours_jobs", "step", "total", "last_seen", "last_seen_by",
]  # fmt: skip


def as_json(summary: Summary) -> str:
    document = vars(summary).copy()
    work, jobs = document.pop("work"), document.pop("jobs_by_fingerprint")
    document["groups"] = [asdict(group) | {"jobs": jobs.get(group.fingerprint, [])} for group in summary.groups]
    document["suspect_hosts"] = list(map(asdict, summary.suspect_hosts))
    document["work_list"] = [
        _item_fields(item) | {"jobs": _names(item), "fingerprints": list(map(_kind_fields, item.kinds))}
        for item in work.items
    ]
    document["unfinished"] = list(map(_unfinished_fields, work.unfinished))
    document.update(newest_job=_iso(work.newest), gpu_hours=_hours(work.gpu_hours), gpu_hours_jobs=work.gpu_hours_jobs)
    return json.dumps(document, indent=2)


def _item_fields(item: Item) -> dict[str, object]:
    answer = {name: getattr(item.answer, name) for name in ("category", "action", "fix", "command", "example")}
    return {"cause": item.cause, "title": item.title, **answer, **_tally_fields(item)}


def _kind_fields(kind: Kind) -> dict[str, object]:
    answer = {name: getattr(kind.answer, name) for name in ("error", "confidence", "fix", "command", "example")}
    return {"fingerprint": kind.fingerprint, **answer, **_tally_fields(kind), "jobs": _names(kind)}


def _tally_fields(tally: Tally) -> dict[str, object]:
    return {
        "count": len(tally.jobs),
        **_date_fields("first_crash", tally.first),
        **_date_fields("last_crash", tally.last),
        "still_happens": tally.still_happens,
        "jobs_since": tally.jobs_since,
        "gpu_hours": _hours(tally.gpu_hours),
        "gpu_hours_jobs": tally.gpu_hours_jobs,
    }


def _unfinished_fields(job: Job) -> dict[str, object]:
    return {"job": job.name, "step": job.step, "total": job.total, **_date_fields("last_seen", job.date)}


def _date_fields(name: str, date: Date | None) -> dict[str, object]:
    return {name: date and _iso(date.at), f"{name}_by": date and date.source}


def _iso(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at).astimezone().isoformat(timespec="seconds")


def _hours(hours: float | None) -> float | None:
    return hours and round(hours, _HOUR_DECIMALS)


def _names(tally: Tally) -> list[str]:
    return [job.name for job in tally.jobs]


def crowding_advice(summary: Summary) -> str | None:
    if not summary.crowded_folders:
        return None
    (name, jobs), *others = summary.crowded_folders.items()
    likewise = f", and so on for {plural(len(others), 'more subfolder')}" if others else ""
    return f"{name} was read as one job but looks like {jobs:,}{likewise}; --recursive finds jobs at any depth"


def as_csv(summary: Summary) -> str:
    """One sheet: `kind` tells what a row is about."""
    rows = [{"kind": "failure", **asdict(group)} for group in summary.groups]
    rows += [{"kind": "suspect-host", **asdict(host)} for host in summary.suspect_hosts]
    rows += [{"kind": "unreadable", **problem} for problem in summary.problems]
    rows += [{"kind": "work", **_item_fields(item)} for item in summary.work.items]
    rows += [{"kind": "unfinished", **_unfinished_fields(job)} for job in summary.work.unfinished]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, _CSV_COLUMNS, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return sheet.getvalue().removesuffix("\n")


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a log's text as a formula."""
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, a cell also begins after one, quoted or not.
    pieces = " ".join(value.split()).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(_FORMULA_STARTS) else piece for piece in pieces)
