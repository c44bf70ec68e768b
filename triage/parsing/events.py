"""What parsing hands on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from triage.matching.rules import EXCEPTION_STANDING, Rule, Standing, Tells
from triage.parsing.stacks import Stack
from triage.reading.lines import Line
from triage.report import Frame

EXCEPTION = Rule("python-exception", "error", specific=True)
CUT_TRACEBACK = Rule("cut-traceback", "fragment", "A traceback that is cut off before its error", generic=True)
UNCAUGHT_IN_CXX = Rule("uncaught-in-cxx", "error", fatal=True)
IGNORED = Rule("ignored-exception", "teardown")
STACK_DUMP = Rule("stack-dump", "status")
LOGGED_ERROR = Rule("logged-error", "weak")
# For a line that matches no rule, but does match a pattern of a built-in cause, or of a team's.
RECOGNISED = Rule("corpus-pattern", "suspect")
TEAM_RECOGNISED = Rule("team-pattern", "error", fatal=True)


@dataclass(eq=False)
class Event:
    """One error, with the lines that belong to it."""

    rule: Rule
    line: Line
    # Positions in the file's lines: of its first line (the traceback's header), and of its last.
    start: int
    end: int
    # The error and the lines that complete it; then further lines, which may or may not be part of it.
    message: list[str]
    loose: list[str] = field(default_factory=list)
    exception: str | None = None
    frames: list[Frame] = field(default_factory=list)
    # The traceback reaches the program's top, so nothing above could have caught it.
    uncaught: bool = False
    # The source line of the innermost frame.
    source: str = ""
    # Python printed it and went on, as it does for an error in __del__.
    ignored: bool = False
    # It was printed by something that goes on: a logger below the error level, or a thread's exception hook.
    in_passing: bool = False
    # The line before its traceback, where a logger says who caught it.
    heading: Line | None = None
    second_line: Line | None = None
    chained: list[Event] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    test: str | None = None
    # For an event that no line states, the name by which a cause claims it.
    finding: str | None = None
    stack: Stack | None = None

    @property
    def role(self) -> str:
        return self.rule.role

    @property
    def standing(self) -> Standing:
        return EXCEPTION_STANDING if self.exception and self.rule.role == "error" else self.rule.standing

    @property
    def tells(self) -> Tells:
        return self.standing.tells

    @property
    def deadly(self) -> bool:
        """By its form, it ends a process."""
        if self.in_passing or not self.tells:
            return False
        rule = self.rule
        return (
            self.uncaught
            or rule.fatal
            or rule.sticky
            or rule.ends_run
            or self.role in ("timeout", "interrupt", "verdict")
        )

    @property
    def text(self) -> str:
        return "\n".join(self.message)

    @property
    def body(self) -> str:
        return " ".join(" ".join(self.message + self.loose).split())

    @property
    def copies(self) -> int:
        return 1 + self.line.echoes

    @property
    def ranks(self) -> set[int]:
        return ranks_of([self])


def ranks_of(events: Iterable[Event]) -> set[int]:
    return ranks_of_lines([event.line for event in events])


def ranks_of_lines(lines: Sequence[Line]) -> set[int]:
    # The lines of one file share one mapping, which may hold thousands of ranks.
    echoed = {id(line.echo_ranks): line.echo_ranks for line in lines if line.echo_ranks}
    return {line.rank for line in lines if line.rank is not None}.union(*echoed.values())
