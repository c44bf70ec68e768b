"""What `triage diff --json` prints. docs/diff.md describes it."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from triage.report import Evidence

# The most telling first.
Kind = Literal["version", "hardware", "setting", "network", "host"]


class Side(BaseModel):
    name: str
    runs: int
    failed: int
    summary: str = Field(description="How the one run ended, or the commonest failure of several")


class Change(BaseModel):
    name: str
    good: str | None = Field(description="None where the logs do not state it")
    bad: str | None
    kind: Kind
    bears_on_cause: bool = False
    good_runs: int = Field(description="How many good runs have the bad value")
    bad_runs: int


class NewLine(Evidence):
    good_runs: int
    bad_runs: int


class Parting(BaseModel):
    shared: Evidence = Field(description="The bad run's last line of the last kind that the good one has too")
    good: Evidence | None = Field(description="The next line that only the good run has")
    bad: Evidence | None


class Comparison(BaseModel):
    good: Side
    bad: Side
    changes: list[Change]
    new_lines: list[NewLine]
    parting: Parting | None
    notes: list[str]
