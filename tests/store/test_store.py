import shutil
import sqlite3
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import triage
from tests.server.support import HANG, client_for, unknown_error
from triage.parsing import fingerprint
from triage.store import feedback, fleet, history, schema
from triage.store.database import open_versioned, transaction
from triage.store.opening import open_database
from triage.store.reports import DAY, delete_report, expire_reports, load_report, replace_report, store_report

# Written by the first schema, and never to be made again: a hang seen twice with a note, and one scanned job.
FIRST_RELEASE = Path(__file__).with_name("schema-1.sqlite")
REPORTS = [triage.analyze(log, corpus=()) for log in (HANG, unknown_error("lever").encode())]


@pytest.fixture
def old_file(tmp_path):
    return shutil.copy(FIRST_RELEASE, tmp_path / "triage.db")


def commonest(db):
    return history.groups(db, "count", False, 1)[0]


def layout(db):
    """What our migrations made. sqlite-utils adds its own record of them, which the first release lacks."""
    return sorted(db.execute("select name, ifnull(sql, '') from sqlite_master where tbl_name != '_sqlite_migrations'"))


def test_the_first_releases_file_still_works(old_file, tmp_path):
    db = open_database(old_file)
    assert layout(db) == layout(open_database(tmp_path / "new.db")), "a released migration was edited"
    assert fleet.totals(db).failed == 1
    page = client_for(tmp_path).get(f"/r/{load_report(db, commonest(db).report).key}").text
    assert "seen 2 times" in page and "Moved the data off NFS" in page


def test_migrations_run_once_and_all_or_nothing(old_file, monkeypatch):
    def add_table(db):
        db.execute("create table extra (id)")

    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, add_table, add_table])
    with pytest.raises(triage.InputError):
        open_database(old_file)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, add_table])
    open_database(old_file).close()
    db = open_database(old_file)
    assert "extra" in db.table_names() and commonest(db).count == 2


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("pragma user_version = 999", "newer release"),
        ("pragma journal_mode = delete; pragma user_version = 999", "newer release"),
        ("update feedback set fingerprint = 'v999:0'", "newer release"),
        ("pragma application_id = 7", "something else"),
    ],
)
def test_a_file_that_is_not_ours_to_read_is_left_untouched(old_file, change, said):
    open_database(old_file).close()
    other = sqlite3.connect(old_file)
    other.executescript(change)
    other.close()
    before = old_file.read_bytes()
    with pytest.raises(triage.InputError, match=said):
        open_database(old_file)
    assert old_file.read_bytes() == before and list(old_file.parent.iterdir()) == [old_file]


def test_another_programs_file_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "other.db").execute("create table mine (id)")
    with pytest.raises(triage.InputError, match="something else"):
        open_versioned(tmp_path / "other.db", [lambda db: None])


@pytest.mark.parametrize("expired", [False, True])
def test_a_new_fingerprint_version_keeps_history_notes_and_links(old_file, tmp_path, monkeypatch, expired):
    db = open_database(old_file)
    old = commonest(db).fingerprint
    if expired:
        assert expire_reports(db, days=-36500) == 3
    signature = fingerprint.parts_of
    monkeypatch.setattr(fingerprint, "VERSION", "v99")
    monkeypatch.setattr(fingerprint, "parts_of", lambda *given: [*signature(*given), "a new part"])
    db, report = open_database(old_file), triage.analyze(HANG)
    new = report.failures[0].fingerprint
    store_report(db, report, source="api")
    assert new[4:] != old[3:] and history.group(db, new).count == (1 if expired else 3)
    page = client_for(tmp_path).get(f"/history/{old}")
    assert page.url.path.endswith(new) and "Moved the data off NFS" in page.text
    assert expired or fleet.top_failures(db)[0].fingerprint.startswith("v99:")


def test_a_report_joins_the_callers_transaction(tmp_path):
    db, report = open_database(tmp_path / "db"), triage.analyze(HANG)
    with pytest.raises(KeyError), transaction(db):
        store_report(db, report, source="scan")
        raise KeyError
    assert history.totals(db).failures == 0
    assert load_report(db, store_report(db, report, source="scan").key).report == report


def test_a_transaction_holds_the_write_lock_before_it_writes(tmp_path):
    with transaction(open_database(tmp_path / "db")), pytest.raises(sqlite3.OperationalError, match="locked"):
        sqlite3.connect(tmp_path / "db", timeout=0).execute("begin immediate")


def test_a_new_answer_does_not_revive_a_deleted_report():
    db = open_database(":memory:")
    stored = store_report(db, REPORTS[0], source="api")
    delete_report(db, stored.id)
    replace_report(db, stored, REPORTS[1])
    assert load_report(db, stored.id) is None and history.totals(db).failures == 0


def test_notes_outlive_retention(tmp_path):
    db, report = open_database(tmp_path / "db"), triage.analyze(HANG)
    stored = store_report(db, report, source="page", created=time.time() - 9 * DAY)
    feedback.add_feedback(db, stored.id, report.failures[0], "right", "A fix", "")
    assert (expire_reports(db, 10), expire_reports(db, 8)) == (0, 1)
    assert feedback.feedback_on(db, report.failures[0].fingerprint, None).notes[0].fix == "A fix"


@given(
    st.lists(st.tuples(st.sampled_from("++-="), st.integers(0, 1), st.integers(0, 3), st.sampled_from([*"ab", None])))
)
def test_the_tallies_always_match_the_failures(changes):
    db, kept = open_database(":memory:"), []
    for change, kind, day, host in changes:
        report = REPORTS[kind].model_copy(deep=True)
        report.failures[0].origin.host = host
        if change == "+" or not kept:
            kept.append(store_report(db, report, source="api", created=day * DAY))
        elif change == "-":
            delete_report(db, kept.pop(day % len(kept)).id)
        else:
            replace_report(db, kept[day % len(kept)], report)
    for tally, recount in {
        "fingerprint, count, first_seen, last_seen, open from groups": "count(*), min(seen), max(seen), cause is null"
        " from failures group by 1",
        "g.fingerprint, seen from groups g left join failures on id = latest": "max(seen) from failures group by 1",
        "fingerprint, shown_title from group_titles": "iif(confidence = 'known', cause_title, title) from failures"
        " where id in (select latest from groups)",
        "fingerprint, count from group_titles": "count(*) from failures group by 1",
        "* from group_days": "seen / 86400, count(*) from failures group by 1, 2",
        "* from group_hosts": "host, count(*) from failures where host is not null group by 1, 2",
    }.items():
        assert sorted(db.execute(f"select {tally}")) == sorted(db.execute(f"select fingerprint, {recount}"))
