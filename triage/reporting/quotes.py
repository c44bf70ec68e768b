"""The lines that a report cites, kept with it where the log itself is not."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from triage.reading.lines import Line
from triage.report import Evidence, ExcerptLine, Fact, Report
from triage.reporting.failures import LINE_CHARS, clip

_CONTEXT_LINES = 2
# Settings come in one long line, of which any part may be the one that is cited.
_CITED_CHARS = 4000
# This much of an error's text tells it from other ranks' output on the same line.
_TELLING_CHARS = 30
_MOST_CITED = 400
_number = attrgetter("number")


class QuotedReport(Report):
    """As it is stored for the page. These fields are no part of the public report."""

    quotes: list[ExcerptLine]
    setting_tables: list[list[str]] | None = None


def citations(report: Report) -> Iterator[Evidence | Fact]:
    """The most telling first."""
    yield from filter(None, [report.ending])
    for failure in report.failures:
        yield from (failure.primary, *failure.because, *failure.chain, *failure.fallout)
    yield from report.notes
    yield from report.facts


def with_quotes(report: Report, lines_of: Mapping[str, Sequence[Line]]) -> QuotedReport:
    """Adds each cited line that no excerpt holds, with its neighbours."""
    held = {(line.file, line.line) for failure in report.failures for line in failure.excerpt}
    sought: dict[tuple[str, int], list[str]] = defaultdict(list)
    for cited in citations(report):
        if cited.file and cited.line and (cited.file, cited.line) not in held:
            sought[cited.file, cited.line].append(cited.value if isinstance(cited, Fact) else cited.text)
    quotes: dict[tuple[str, int], ExcerptLine] = {}
    for (file, number), texts in list(sought.items())[:_MOST_CITED]:
        lines = lines_of.get(file, ())
        start, end = bisect_left(lines, number, key=_number), bisect_right(lines, number, key=_number)
        for line in (*lines[max(0, start - _CONTEXT_LINES) : start], *lines[end : end + _CONTEXT_LINES]):
            if abs(line.number - number) <= _CONTEXT_LINES and line.raw.strip() and (file, line.number) not in held:
                near = ExcerptLine(text=clip(line.raw, LINE_CHARS), file=file, line=line.number)
                quotes.setdefault((file, line.number), near)
        if parts := lines[start:end]:
            quotes[file, number] = ExcerptLine(text=_cited_text(parts, texts), file=file, line=number)
    return QuotedReport(**dict(report), quotes=list(quotes.values()))


def _cited_text(parts: Sequence[Line], texts: Sequence[str]) -> str:
    """A line that held several ranks' output, or a redrawn progress bar, comes in parts."""
    found = (next((part for part in parts if text[:_TELLING_CHARS] in part.raw), None) for text in texts)
    telling = [*filter(None, found)] or parts
    return clip("\n".join(dict.fromkeys(part.raw for part in telling)), _CITED_CHARS)
