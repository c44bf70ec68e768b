"""Schema 3: one vote a person, failures by cause and by host, and how far the team's causes have been applied."""

from sqlite_utils import Database

_CHANGES = """
    -- A hash of who it was. An earlier row has none, and counts as a person of its own.
    alter table feedback add column person text;
    -- Beside max(), SQLite takes the other columns from the row that it picks.
    create view votes as select fingerprint, cause, person, verdict, max(id) as id from feedback
        where verdict is not null group by fingerprint, cause, ifnull(person, id);
    drop index failures_by_cause;
    drop index groups_without_cause;
    create index failures_by_cause on failures (cause, fingerprint, seen);
    create index failures_by_host on failures (host, seen) where host is not null;
    create index group_hosts_by_host on group_hosts (host collate nocase, count);
    create index scanned_hosts_by_host on scanned_hosts (host collate nocase);
    -- Each of the team's causes that this file has met, so that one since deleted is told from a built-in one.
    create table team_causes (id text primary key) without rowid;
    -- One row: the state of the team's folders, and the last report that was diagnosed with it.
    create table rediagnosed (folders text not null, last_report integer not null);
    -- Earlier reports that a scan has written anew since, perhaps without the team's causes.
    create table rewritten (report integer primary key references reports on delete cascade);
"""


def apply(db: Database) -> None:
    db.executescript(_CHANGES)
