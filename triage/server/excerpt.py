"""Arranges lines of a log for the page: what is shown, what is folded, and each line's anchor."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, pairwise

from triage.report import Evidence, ExcerptLine, Fact

_CONTEXT_SHOWN, _TRACE_SHOWN = 5, 24
# A fold takes room itself, so up to this many lines are shown instead.
_TOO_FEW_TO_FOLD = 3
_NARROW_DIGITS = 4


@dataclass
class Block:
    lines: list[ExcerptLine]
    # What to call one of the lines, if they are folded.
    folded: str = ""


class Excerpt:
    def __init__(self, lines: list[ExcerptLine], prefix: str) -> None:
        """An anchor is the `prefix` and the line's number."""
        self._prefix = prefix
        # A line that held several ranks' output comes in parts, and the anchor goes to the error or the first.
        self._anchored: dict[tuple[str | None, int | None], ExcerptLine] = {}
        for line in sorted(lines, key=lambda line: line.role != "primary"):
            self._anchored.setdefault((line.file, line.line), line)
        # An excerpt leaves blank lines out, so one missing line is no gap.
        self._after_gap = {id(b) for a, b in pairwise(lines) if (b.line or 0) > (a.line or 0) + 2}
        self.wide_numbers = any(len(str(line.line)) > _NARROW_DIGITS for line in lines)
        self.blocks: list[Block] = []
        past_primary = False
        for role, group in groupby(lines, lambda line: line.role):
            self._add(role, list(group), past_primary)
            past_primary |= role == "primary"

    def _add(self, role: str, lines: list[ExcerptLine], past_primary: bool) -> None:
        if role == "fallout":
            self.blocks.append(Block(lines, "fallout line"))
        elif role == "trace" and not past_primary and len(lines) > _TRACE_SHOWN + _TOO_FEW_TO_FOLD:
            self.blocks += [Block(lines[:-_TRACE_SHOWN], "earlier traceback line"), Block(lines[-_TRACE_SHOWN:])]
        elif past_primary and len(lines) > _CONTEXT_SHOWN + _TOO_FEW_TO_FOLD:
            self.blocks += [Block(lines[:_CONTEXT_SHOWN]), Block(lines[_CONTEXT_SHOWN:], "more line")]
        else:
            self.blocks.append(Block(lines))

    def anchor(self, evidence: Evidence | Fact) -> str | None:
        """None if the excerpt does not hold that line."""
        return f"{self._prefix}{evidence.line}" if (evidence.file, evidence.line) in self._anchored else None

    def follows_gap(self, line: ExcerptLine) -> bool:
        return id(line) in self._after_gap

    def holds_anchor(self, line: ExcerptLine) -> bool:
        return self._anchored[line.file, line.line] is line
