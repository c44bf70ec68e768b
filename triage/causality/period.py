"""When the last run began and ended, by the log's own clock."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from triage.causality.activity import within
from triage.causality.history import History
from triage.causality.model import Account
from triage.matching.patterns import groups
from triage.reading.clock import Moment, moment_of, seconds_between
from triage.reading.lines import Line
from triage.report import Period

# A time outside a prefix is sought only so many lines from either end, which keeps a log with no times cheap.
_EDGE_LINES = 40
# A stamp so near the last line of a file is as good as one on it.
_CLOSING_LINES = 3
# So many lines in a row that come again show another start.
_START_UP_LINES = 4


class _Stamp(NamedTuple):
    log: History
    position: int
    written: str
    moment: Moment
    restarts: bool = False


def period_of(logs: Sequence[History], account: Account) -> Period | None:
    lasts = [stamp for log in logs if (stamp := _stamp_among(log, range(log.end - 1, log.start - 1, -1)))]
    if not lasts:
        return None
    failed_at = account.explanations[0].root.line if account.explanations else None
    firsts = [_opening(last) for last in lasts]
    dated = next((stamp.moment for stamp in (*lasts, *firsts) if stamp.moment.has_year), None)

    def clock(stamp: _Stamp) -> float:
        return seconds_between(dated or lasts[0].moment, stamp.moment) or 0

    first, last = min(firsts, key=clock), max(lasts, key=clock)
    reaches_end = any(_closes(stamp, failed_at or account.ending, logs) for stamp in lasts)
    from_start = any(_opens(stamp, failed_at) for stamp in firsts)
    seconds = clock(last) - clock(first) if from_start and reaches_end else 0
    return Period(
        first=_written(first, dated), last=_written(last, dated), reaches_end=reaches_end, seconds=seconds or None
    )


def _stamp_among(log: History, positions: Iterable[int]) -> _Stamp | None:
    stated = log.signatures["stated-time"]
    for tried, position in enumerate(positions):
        line = log.lines[position]
        written = line.time or line.received
        if not written and tried < _EDGE_LINES and line.text.count(":") > 1 and (found := stated.search(line.text)):
            written = groups(found)["time"]
        if written and (moment := moment_of(written)):
            return _Stamp(log, position, written, moment)
    return None


def _opening(last: _Stamp) -> _Stamp:
    """Runs that ended well are appended to one file too. The last begins where the first stamped line comes again."""
    log = last.log
    first = _stamp_among(log, range(log.start, log.end)) or last
    again = within(log.shapes.get(log.shape_at(first.position), []), first.position, last.position)
    restart = _stamp_among(log, again[-1:])
    # A step or a heartbeat comes again too, but not with the start-up lines after it.
    if restart and _start_up(log, restart.position) == _start_up(log, first.position):
        return restart._replace(restarts=True)
    return first


def _start_up(log: History, position: int) -> object:
    """The shapes of the lines from here on. Lines that hold a step, or repeat one another, equal no others."""
    span = range(position, min(position + _START_UP_LINES, log.end))
    shapes = set(map(log.shape_at, span))
    return shapes if len(shapes) > 1 and log.named_work.isdisjoint(span) else position


def _opens(stamp: _Stamp, failed_at: Line | None) -> bool:
    """It comes before the work and the errors of its file."""
    log = stamp.log
    began = min((at for at in log.named_work if at >= log.start), default=log.end)
    failed = min((error.start for error in log.errors if error.deadly), default=_position(failed_at, log, log.end))
    return (stamp.restarts or stamp.position <= began) and stamp.position < failed


def _closes(stamp: _Stamp, ending: Line | None, logs: Sequence[History]) -> bool:
    """It stands at the ending or after, or with the job's last step."""
    log = stamp.log
    if stamp.position >= _position(ending, log, log.end):
        return True
    if log.named_work:
        return stamp.position >= max(log.named_work)
    is_last = log.ordinary_between(stamp.position, log.end) < _CLOSING_LINES
    return is_last and stamp.position > log.start + _CLOSING_LINES and not any(other.named_work for other in logs)


def _position(line: Line | None, log: History, otherwise: int) -> int:
    if line is None or line.file != log.file:
        return otherwise
    return bisect_left(log.lines, line.number, key=lambda other: other.number)


def _written(stamp: _Stamp, dated: Moment | None) -> str:
    moment = stamp.moment.near(dated)
    return moment.at.isoformat() if moment.has_year else stamp.written
