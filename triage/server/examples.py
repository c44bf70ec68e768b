"""The logs that the page offers to try. They are diagnosed afresh and never stored, so the history is left alone."""

from __future__ import annotations

from fastapi import HTTPException

from triage.data import locations

EXAMPLES = {
    "hung-rank": "A hang, blamed on the wrong rank",
    "out-of-memory": "One rank out of memory",
    "one-line": "One line, several causes",
}


def example_log(name: str) -> bytes:
    if name not in EXAMPLES:
        raise HTTPException(404, "There is no such example.")
    return (locations.WEB / "examples" / f"{name}.log").read_bytes()
