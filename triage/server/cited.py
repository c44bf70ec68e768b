"""Gives each line that a result cites a place on its page: in a failure's excerpt, or among the other lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triage.report import Evidence, ExcerptLine, Fact, Report
from triage.reporting.failures import LINE_CHARS, clip
from triage.reporting.quotes import QuotedReport, citations
from triage.server.excerpt import Excerpt


@dataclass
class QuotedFile:
    name: str
    excerpt: Excerpt


class CitedLines:
    def __init__(self, report: Report) -> None:
        self.excerpts = [
            Excerpt(failure.excerpt, f"f{position + 1}-L" if position else "L")
            for position, failure in enumerate(report.failures)
        ]
        by_file: dict[str, dict[int, ExcerptLine]] = defaultdict(dict)
        for line in _quotable(report):
            if line.file and line.line and not any(excerpt.anchor(line) for excerpt in self.excerpts):
                by_file[line.file].setdefault(line.line, ExcerptLine(text=line.text, file=line.file, line=line.line))
        # The file whose lines need no name: `#L35` is its line 35, wherever on the page that stands.
        self.home = report.failures[0].primary.file if report.failures else next(iter(by_file), None)
        self.files = [
            QuotedFile(name, Excerpt([lines[at] for at in sorted(lines)], "L" if name == self.home else f"file{n}-L"))
            for n, (name, lines) in enumerate(by_file.items(), 1)
        ]
        self.cited = {(cited.file, cited.line) for cited in citations(report)}

    def anchor(self, evidence: Evidence | Fact, nearest: Sequence[Excerpt] = ()) -> str | None:
        """None if the line was not kept."""
        excerpts = (*nearest, *self.excerpts, *(file.excerpt for file in self.files))
        return next(filter(None, (excerpt.anchor(evidence) for excerpt in excerpts)), None)


def _quotable(report: Report) -> Iterator[Evidence]:
    """Without quotes, as from a scan or an earlier release, a report still has the words of the errors it cites."""
    yield from report.quotes if isinstance(report, QuotedReport) else ()
    yield from filter(None, [report.ending])
    yield from report.notes
    for failure in report.failures:
        yield from (failure.primary, *failure.chain, *failure.fallout)
        reasons = {(reason.file, reason.line) for reason in failure.because}
        for clue in failure.observation.clues if failure.observation else ():
            if (clue.file, clue.line) in reasons:
                yield clue.model_copy(update={"text": clip(clue.text, LINE_CHARS)})
