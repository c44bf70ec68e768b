"""Schema 6: the team's rules for secrets that all stored text has been through."""

from sqlite_utils import Database


def apply(db: Database) -> None:
    db.execute("create table team_masks (digest text primary key) without rowid")
