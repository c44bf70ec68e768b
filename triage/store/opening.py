"""Opens the database of reports, with its schema, its fingerprints and its masking up to date."""

import os

from sqlite_utils import Database

from triage.engine import Folders
from triage.store import damage, schema
from triage.store.database import open_versioned
from triage.store.refingerprinting import renew_fingerprints
from triage.store.remasking import renew_masking


def open_database(path: str | os.PathLike[str], corpus: Folders = None) -> Database:
    """The file is made if it is missing. What it holds is masked by any rule in `corpus` that is new to it."""
    db = open_versioned(path, schema.MIGRATIONS, schema.APPLICATION_ID)
    try:
        with damage.as_input_error(path):
            renew_fingerprints(db, os.fspath(path), corpus)
            renew_masking(db, corpus)
    except BaseException:
        db.close()
        raise
    return db
