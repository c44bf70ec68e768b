"""What `triage doctor --json` prints: a report, with what was checked and what was not."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from triage.report import Failure, Report

Result = Literal["passed", "warning", "failed", "not checked", "not applicable"]


class Check(BaseModel):
    name: str
    result: Result
    detail: str = ""


class Checkup(Report):
    verdict: Literal["passed", "incomplete", "failed"] = Field(description="`passed` only if nothing went unchecked")
    checks: list[Check]
    warnings: list[Failure] = Field(default=[], description="What harms only some jobs. They leave `status` at `ok`")
