"""Schema 3: one vote a person."""

from sqlite_utils import Database


def apply(db: Database) -> None:
    """Changes nothing yet."""
