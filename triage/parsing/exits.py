"""How a job ended by the word of its scheduler or its parent process, as opposed to its log."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from triage.matching.signatures import Signatures
from triage.parsing.events import Event
from triage.reading.lines import Line

# A shell reports a child's signal as this plus its number.
SHELL_OFFSET = 128


@dataclass(frozen=True)
class Exit:
    # Who says so. The report names it in place of a file.
    source: str
    # The exit status, or minus the signal.
    status: int = 0
    # Slurm's state of the job, and the job's id.
    state: str | None = None
    job: str = ""
    at: datetime | None = None
    # A signal that asked the job to stop, and how many lines it had printed by then.
    stop: tuple[int, int] | None = None
    # For how many seconds a job that hangs has printed nothing, and whether triage then stopped it.
    silence: float | None = None
    stopped: bool = False
    # The command exited 0, which may hide the crash of a program that it ran.
    claims_success: bool = False
    # It has not ended, and its log may grow.
    running: bool = False


def exit_event(ended: Exit, table: Mapping[str, Any], signatures: Signatures) -> Event | None:
    """None for a job that ended well. `table` is corpus/reference/exits.toml."""
    number = -ended.status if ended.status < 0 else ended.status - SHELL_OFFSET
    if ended.state in table["states"]:
        return _event(table["states"][ended.state], ended, signatures)
    if row := _signal_row(number, table):
        return _event(row, ended, signatures, number)
    if ended.status < 0:
        return _event(table["other_signal"], ended, signatures, number)
    return _event(table["status"], ended, signatures) if ended.status else None


def stop_event(ended: Exit, lines: list[Line], table: Mapping[str, Any], signatures: Signatures) -> Event | None:
    """The request to stop, at its place among the lines, so that the errors after it read as its fallout."""
    row = ended.stop and _signal_row(ended.stop[0], table)
    if not (ended.stop and row):
        return None
    event = _event(row, ended, signatures, ended.stop[0])
    event.line.file = lines[0].file
    event.start = event.end = max(0, sum(line.number <= ended.stop[1] for line in lines) - 1)
    return event


def _signal_row(number: int, table: Mapping[str, Any]) -> dict[str, str] | None:
    name = next((known.name for known in signal.Signals if known == number), "")
    return {"name": name, **table["signals"][name]} if name in table["signals"] else None


def _event(row: Mapping[str, str], ended: Exit, signatures: Signatures, number: int = 0) -> Event:
    text = row["text"].format(
        name=row.get("name"),
        number=number,
        meaning=signal.strsignal(number) if number in signal.valid_signals() else "",
        status=ended.status if ended.status > 0 else SHELL_OFFSET + number,
        job=ended.job,
        at=ended.at.isoformat(timespec="seconds") if ended.at else "Unknown",
    )
    line = Line(ended.source, 0, text, text)
    return Event(signatures.rule(row["rule"]), line, 0, 0, [text], finding=row.get("finding"))
