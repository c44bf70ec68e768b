"""What is wrong with a cause, symptom or signature file."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Mistake(NamedTuple):
    path: Path
    what: str
    # The file is a draft: some part of it is still marked as to be written.
    in_draft: bool = False

    def __str__(self) -> str:
        return f"{self.path}: {self.what}"

    @property
    def summary(self) -> str:
        return "it is an unfinished draft" if self.in_draft else self.what
