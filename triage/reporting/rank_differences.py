"""Groups a job's ranks by what they printed, so that the odd one stands out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from triage.causality.history import History
from triage.matching.rules import Tells
from triage.matching.signatures import Signatures
from triage.reading.lines import Line
from triage.reading.ranks import as_ranges
from triage.reading.shapes import Numbers, shape_of
from triage.report import Fallout
from triage.reporting.failures import cite

_GROUPS = 6


def first_errors(logs: Sequence[History], signatures: Signatures) -> list[Fallout]:
    """Alike are those that also agree in the numbers that decide something, such as a collective's."""
    first: dict[int, Line] = {}
    for event in (event for log in logs for event in log.errors if event.tells > Tells.WEAK):
        first |= dict.fromkeys(event.ranks - first.keys(), event.line)
    deciding = Numbers(signatures).all_deciding
    return _grouped(first, lambda text: (shape_of(text), deciding(text)))


def last_words(logs: Sequence[History], trouble: Mapping[History, int]) -> list[Fallout]:
    """What each printed last before its file's trouble began."""
    lines = (log.lines[index] for log in logs for index in log.plain if log.start <= index < trouble[log])
    last = {line.rank: line for line in lines if line.rank is not None}
    for line in list(last.values()):
        # The ranks of files that were counted as copies of this one.
        last |= dict.fromkeys((line.echo_ranks or {}).keys() - last.keys(), line)
    return _grouped(last, shape_of) if len(last) > 1 else []


def _grouped(lines: Mapping[int, Line], kind_of: Callable[[bytes], Hashable]) -> list[Fallout]:
    """The smallest groups, and the largest."""
    groups = defaultdict(list)
    for rank, line in sorted(lines.items()):
        groups[kind_of(line.text.encode())].append(rank)
    ordered = sorted(groups.values(), key=len)
    del ordered[_GROUPS - 1 : -1]
    return [Fallout(**dict(cite(lines[ranks[0]])), count=len(ranks), ranks=as_ranges(ranks)) for ranks in ordered]
