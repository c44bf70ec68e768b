"""Finds a stored failure by its fingerprint, for the command line."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from triage.engine import Folders
from triage.errors import InputError
from triage.report import Report
from triage.store import history
from triage.store.opening import open_database
from triage.store.reports import load_report


def latest_with_fingerprint(fingerprint: str, path: Path, corpus: Folders) -> Report:
    """With that one failure alone. A fingerprint is a hash, so only a database can say what it stands for."""
    if not path.is_file():
        raise InputError(f"{path}: no such database; name the one that `triage serve` or `triage scan` fills with --db")
    with closing(open_database(path, corpus)) as db:
        group = history.group(db, fingerprint)
        stored = group and load_report(db, group.report)
    if not stored:
        raise InputError(f"{path} holds no failure with the fingerprint {fingerprint}")
    failures = [failure for failure in stored.report.failures if failure.fingerprint == fingerprint]
    return stored.report.model_copy(update={"failures": failures[:1], "notes": []})
