"""Schema 4: what the fleet's work list needs of each job."""

from sqlite_utils import Database


def apply(db: Database) -> None:
    """Changes nothing yet."""
