"""Schema 5: each group's title and signature, so that a list tells its rows apart without loading reports."""

import json
import zlib
from contextlib import suppress

from sqlite_utils import Database

_TITLE = "iif(confidence = 'known', cause_title, title)"
# A table of its own, since the first schema's trigger fills `groups` by position.
_CHANGES = f"""
    create table group_titles (
        fingerprint text primary key,
        count integer not null,
        shown_title text,
        signature text not null default '[]'  -- JSON: the parts of its fingerprint
    ) without rowid;
    insert into group_titles select g.fingerprint, count, {_TITLE}, signature_in(body, position)
        from groups g join failures f on f.id = latest join reports r on r.id = report;
    create index groups_by_title on group_titles (shown_title, count);
    create trigger group_added after insert on groups begin
        insert into group_titles (fingerprint, count, shown_title)
            select new.fingerprint, new.count, {_TITLE} from failures where id = new.latest;
    end;
    create trigger group_changed after update on groups begin
        update group_titles set count = new.count, shown_title = (select {_TITLE} from failures where id = new.latest)
            where fingerprint = new.fingerprint;
    end;
    create trigger group_removed after delete on groups begin
        delete from group_titles where fingerprint = old.fingerprint;
    end;
"""


def apply(db: Database) -> None:
    db.conn.create_function("signature_in", 2, _signature_in)
    db.executescript(_CHANGES)


def _signature_in(body: bytes, position: int) -> str:
    """A damaged report is named when it is opened, and must not stop the upgrade."""
    with suppress(zlib.error, ValueError, LookupError):
        return json.dumps(json.loads(zlib.decompress(body))["failures"][position]["signature"])
    return "[]"
