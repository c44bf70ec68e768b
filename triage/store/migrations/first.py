"""Schema 1."""

from sqlite_utils import Database

# Times are Unix seconds, and a day is a count of UTC days since 1970.
_TABLES = """
    create table reports (
        id integer primary key autoincrement,
        key text not null unique,  -- random: the permanent link is /r/KEY
        created integer not null,
        source text not null,  -- page, api or scan
        name text not null,
        status text not null,
        body blob not null  -- the report as JSON, deflated
    );
    create index reports_by_time on reports (created);
    create table failures (
        id integer primary key,
        report integer not null references reports on delete cascade,
        position integer not null,  -- 0 is the one to fix first
        seen integer not null,
        fingerprint text not null,
        generic integer not null,
        title text not null,
        host text,
        category text,
        confidence text not null,
        cause text,
        cause_title text,
        action text not null
    );
    create index failures_by_report on failures (report, position);
    create index failures_by_fingerprint on failures (fingerprint, seen);
    create index failures_by_cause on failures (cause, fingerprint) where cause is not null;
    -- Triggers keep these three tallies, so that history costs the same however many reports there are.
    create table groups (
        fingerprint text primary key,
        count integer not null,
        first_seen integer not null,
        last_seen integer not null,
        latest integer not null,  -- the id of the failure seen last
        open integer not null  -- whether that one has no cause
    ) without rowid;
    create index groups_by_count on groups (count, last_seen);
    create index groups_by_last_seen on groups (last_seen);
    create index groups_by_first_seen on groups (first_seen);
    create index groups_without_cause on groups (count, last_seen) where open;
    create table group_days (
        fingerprint text, day integer, count integer not null, primary key (fingerprint, day)
    ) without rowid;
    create index group_days_by_day on group_days (day, count);
    create table group_hosts (
        fingerprint text, host text, count integer not null, primary key (fingerprint, host)
    ) without rowid;
    create trigger failure_added after insert on failures begin
        insert into groups values (new.fingerprint, 1, new.seen, new.seen, new.id, new.cause is null)
            on conflict (fingerprint) do update set
                count = count + 1,
                first_seen = min(first_seen, new.seen),
                last_seen = max(last_seen, new.seen),
                latest = iif(new.seen >= last_seen, new.id, latest),
                open = iif(new.seen >= last_seen, new.cause is null, open);
        insert into group_days values (new.fingerprint, new.seen / 86400, 1)
            on conflict (fingerprint, day) do update set count = count + 1;
        insert into group_hosts select new.fingerprint, new.host, 1 where new.host is not null
            on conflict (fingerprint, host) do update set count = count + 1;
    end;
    create trigger failure_removed after delete on failures begin
        delete from groups where fingerprint = old.fingerprint and count = 1;
        update groups set
            count = count - 1,
            first_seen = (select min(seen) from failures where fingerprint = old.fingerprint),
            (last_seen, latest, open) = (
                select seen, id, cause is null from failures where fingerprint = old.fingerprint
                order by seen desc, id desc limit 1
            )
            where fingerprint = old.fingerprint;
        delete from group_days where fingerprint = old.fingerprint and day = old.seen / 86400 and count = 1;
        update group_days set count = count - 1 where fingerprint = old.fingerprint and day = old.seen / 86400;
        delete from group_hosts where fingerprint = old.fingerprint and host = old.host and count = 1;
        update group_hosts set count = count - 1 where fingerprint = old.fingerprint and host = old.host;
    end;
    create table feedback (
        id integer primary key autoincrement,
        fingerprint text not null,
        report integer references reports on delete set null,
        created integer not null,
        verdict text,  -- right or wrong
        cause text,  -- the answer that the verdict is about
        fix text not null,
        author text not null,
        failure text not null  -- JSON: enough to fingerprint it again once its report has expired
    );
    create index feedback_by_fingerprint on feedback (fingerprint, id);
    create index feedback_by_report on feedback (report);
    create table renamed_fingerprints (old text primary key, new text not null) without rowid;
    CREATE TABLE scans (id INTEGER PRIMARY KEY, root TEXT NOT NULL, started REAL NOT NULL, finished REAL);
    -- `report` is no foreign key: a job whose report was deleted must not be counted again.
    CREATE TABLE scanned_jobs (
        id INTEGER PRIMARY KEY, root TEXT NOT NULL, name TEXT NOT NULL, stamp TEXT NOT NULL,
        present INTEGER NOT NULL DEFAULT 1, modified REAL, report, problem TEXT,
        fingerprint TEXT, category TEXT, origin_host TEXT, UNIQUE (root, name));
    CREATE INDEX scanned_jobs_by_failure ON scanned_jobs (root, fingerprint) WHERE present;
    CREATE TABLE scanned_hosts (
        job INTEGER NOT NULL, host TEXT NOT NULL, PRIMARY KEY (job, host)) WITHOUT ROWID;
    CREATE TABLE scanned_failures (
        root TEXT NOT NULL, fingerprint TEXT NOT NULL, first_scan INTEGER NOT NULL, title TEXT NOT NULL,
        generic INTEGER NOT NULL, category TEXT, confidence TEXT NOT NULL, cause TEXT, action TEXT NOT NULL,
        fix TEXT, command TEXT, example TEXT NOT NULL, PRIMARY KEY (root, fingerprint));
"""


def apply(db: Database) -> None:
    db.executescript(_TABLES)
