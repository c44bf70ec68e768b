"""The scanned jobs as a list of work: failures by cause and then by fingerprint, and the jobs that never ended."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlite_utils import Database

from triage.fleet.dating import Calendar, Date, Source
from triage.store import fleet, namesakes
from triage.store.reports import DAY

# A failure has stopped once a day and ten jobs have passed without it, and three times its usual gap in jobs. One that
# goes on at its old rate stays away for three gaps with odds of 5%.
_QUIET_SECONDS, _QUIET_JOBS, _QUIET_GAPS = DAY, 10, 3
# Where few jobs run, a month and three times its usual gap in time do instead of those three gaps in jobs.
_LONG_QUIET_SECONDS = 30 * DAY
# As many of a cause as are ever shown, and so need telling apart.
KINDS_TOLD_APART = 10
_JOBS = f"""SELECT id, name, report, gpu_hours, step, total, fingerprint, cause, outcome,
    root, modified, logged, logged_end, logged_year FROM scanned_jobs j WHERE {fleet.IN_SCOPE} AND problem IS NULL"""


class Job(NamedTuple):
    id: int
    name: str
    report: int | None
    gpu_hours: float | None
    step: int | None
    total: int | None
    date: Date | None


@dataclass(frozen=True)
class Tally:
    # The latest first.
    jobs: list[Job]
    first: Date | None
    last: Date | None
    # Both None if only copied files date the jobs.
    still_happens: bool | None
    jobs_since: int | None
    # Of the `gpu_hours_jobs` jobs whose logs tell.
    gpu_hours: float | None
    gpu_hours_jobs: int


@dataclass(frozen=True)
class Kind(Tally):
    """The jobs of one cause and one fingerprint. The latest speaks for them."""

    fingerprint: str
    answer: fleet.Answer
    # How it differs from another of its cause whose error reads the same.
    difference: str = ""


@dataclass(frozen=True)
class Item(Tally):
    """The jobs of one cause, or of one fingerprint that has no cause."""

    cause: str | None
    title: str
    # The most pressing first.
    kinds: list[Kind]

    @property
    def key(self) -> str:
        return self.cause or self.kinds[0].fingerprint

    @property
    def answer(self) -> fleet.Answer:
        return self.kinds[0].answer

    @property
    def has_variants(self) -> bool:
        """Where a job happened to be when it was stopped makes fingerprints differ, but not the work to do."""
        return len(self.kinds) > 1 and self.answer.category != "interrupted"

    @property
    def shows_error(self) -> bool:
        """Whether the log's own words add to the title."""
        return self.answer.category != "interrupted" and self.answer.error != self.title


@dataclass(frozen=True)
class WorkList:
    items: list[Item]
    unfinished: list[Job]
    # When the newest job ended. "Still happens" is said as of then.
    newest: float | None
    gpu_hours: float | None
    gpu_hours_jobs: int
    date_sources: set[Source]


def work_list(db: Database, root: str | None) -> WorkList:
    # One view of the database, which a scan may be writing.
    with db.atomic():
        by_cause, unfinished, timeline = _read(db, root)
        items = [_item(db, cause, kinds, timeline) for (cause, _), kinds in by_cause.items()]
    failed = [job for item in items for job in item.jobs]
    return WorkList(
        sorted(items, key=lambda item: (*_urgency(item), item.title)),
        sorted(_latest_first(unfinished), key=lambda job: job.step is None),
        timeline[-1] if timeline else None,
        *_gpu_hours(failed),
        {job.date.source for job in (*failed, *unfinished) if job.date},
    )


_ByCause = dict[tuple[str | None, str | None], dict[str, list[Job]]]


def _read(db: Database, root: str | None) -> tuple[_ByCause, list[Job], Sequence[float]]:
    """The failed jobs, the unfinished ones, and when each job that has a true date ended, in order."""
    by_cause: _ByCause = defaultdict(lambda: defaultdict(list))
    calendar, unfinished, ends = Calendar(db, root), [], array("d")
    rows = db.execute(f"{_JOBS} AND NOT {fleet.IS_EMPTY}", {"root": root})
    for number, name, report, gpu_hours, step, total, fingerprint, cause, outcome, *times in rows:
        date = calendar.date(name, *times)
        job = Job(number, name, report, gpu_hours, step, total, date)
        if fingerprint:
            by_cause[cause, None if cause else fingerprint][fingerprint].append(job)
        elif outcome == "unfinished":
            unfinished.append(job)
        if date and date.source != "copy":
            ends.append(date.at)
    return by_cause, unfinished, sorted(ends)


def _item(db: Database, cause: str | None, by_fingerprint: dict[str, list[Job]], timeline: Sequence[float]) -> Item:
    kinds = []
    for fingerprint, jobs in by_fingerprint.items():
        tally = _tally(jobs, timeline)
        kinds.append(Kind(**vars(tally), fingerprint=fingerprint, answer=fleet.answer_for(db, tally.jobs[0].id)))
    kinds.sort(key=lambda kind: (*_urgency(kind), kind.fingerprint))
    differences = namesakes.differences(db, {kind.fingerprint: kind.answer.error for kind in kinds[:KINDS_TOLD_APART]})
    kinds = [replace(kind, difference=differences.get(kind.fingerprint, "")) for kind in kinds]
    tally = _tally([job for kind in kinds for job in kind.jobs], timeline)
    item = Item(**vars(tally), cause=cause, title=_title([kind.answer for kind in kinds]), kinds=kinds)
    if item.has_variants and item.still_happens is not None:
        # Separate bugs of one cause, each long fixed, are not one that keeps coming back.
        return replace(item, still_happens=any(kind.still_happens for kind in kinds))
    return item


def _title(answers: list[fleet.Answer]) -> str:
    """A cause's title may hold one job's own values, such as the name of a module."""
    if not (title := answers[0].cause_title):
        return answers[0].title
    is_known = all(answer.confidence == "known" for answer in answers)
    fits_all = all(answer.cause_title in (title, None) for answer in answers)
    return f"{'' if is_known else 'Likely: '}{title}{'' if fits_all else ', and the like'}"


def _tally(jobs: list[Job], timeline: Sequence[float]) -> Tally:
    jobs = _latest_first(jobs)
    dates = [job.date for job in jobs if job.date]
    true = [date for date in dates if date.source != "copy"]
    if not true:
        return Tally(jobs, min(dates, default=None), max(dates, default=None), None, None, *_gpu_hours(jobs))
    first, last = true[-1], true[0]
    until = bisect_right(timeline, last.at)
    since, usual_gap = len(timeline) - until, (until - bisect_left(timeline, first.at)) / len(true)
    quiet, usual_wait = timeline[-1] - last.at, (last.at - first.at) / max(1, len(true) - 1)
    is_overdue = since >= _QUIET_GAPS * usual_gap or quiet >= max(_LONG_QUIET_SECONDS, _QUIET_GAPS * usual_wait)
    stopped = quiet >= _QUIET_SECONDS and since >= _QUIET_JOBS and is_overdue
    return Tally(jobs, first, last, not stopped, since, *_gpu_hours(jobs))


def _gpu_hours(jobs: list[Job]) -> tuple[float | None, int]:
    known = [job.gpu_hours for job in jobs if job.gpu_hours is not None]
    return sum(known) if known else None, len(known)


def _latest_first(jobs: list[Job]) -> list[Job]:
    """Those with no true date come last."""

    def order(job: Job) -> tuple[bool, float, str]:
        return (job.date.source == "copy", -job.date.at, job.name) if job.date else (True, 0, job.name)

    return sorted(jobs, key=order)


def _urgency(tally: Tally) -> tuple[int, int, float]:
    return (True, None, False).index(tally.still_happens), -len(tally.jobs), -(tally.gpu_hours or 0)
