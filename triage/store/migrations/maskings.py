"""Schema 2: the versions of the masking rules that all stored text has been through."""

from sqlite_utils import Database


def apply(db: Database) -> None:
    db.execute("create table maskings (version integer primary key)")
