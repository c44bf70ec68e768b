"""The released database, filled as if nothing had been masked."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import triage
from tests.compatibility.release import RELEASE, run_triage
from tests.logs import steps, traceback
from tests.masking.samples import FORMS, HEX, MIXED, database_text, shows
from tests.server.support import client_for
from triage.engine import analyze_to_keep, load_knowledge
from triage.matching.secrets import Secrets
from triage.store import feedback, remasking, schema
from triage.store.database import connect, open_versioned
from triage.store.opening import open_database
from triage.store.reports import load_report, store_report

LINKS = "select key, fingerprint, seen from reports left join failures on report = reports.id order by 1, 2"
TALLIES = "select fingerprint, count, first_seen, last_seen from groups order by 1"


@pytest.fixture
def path(tmp_path):
    """With today's tables, so that today's code can fill it, and no masking recorded."""
    copy = shutil.copy(RELEASE / "triage.db", tmp_path / "triage.db")
    open_versioned(copy, schema.MIGRATIONS, schema.APPLICATION_ID).close()
    return copy


def store_unmasked(path, monkeypatch, forms):
    with closing(connect(path)) as db, monkeypatch.context() as patch:
        patch.setattr(Secrets, "find", lambda *_: {})
        db.execute("pragma secure_delete = off")
        for form in forms:
            text = form.replace("{}", HEX)
            report = triage.analyze(text=traceback(f"RuntimeError: refused {text}", source=text))
            stored = store_report(db, report, source="page", name=text)
            feedback.add_feedback(db, stored.id, report.failures[0], "right", f"Renewed it:\n{text}", text)
        return stored


def all_text(db, folder):
    reports = [load_report(db, row["id"]).report for row in db.table("reports").rows]
    return database_text(folder) + "".join(report.model_dump_json() for report in reports)


def test_no_old_secret_stays_and_links_do(path, tmp_path, monkeypatch):
    stored = store_unmasked(path, monkeypatch, FORMS)
    with closing(connect(path)) as db:
        db.execute("pragma secure_delete = off")
        db.execute("create table gone as select fix from feedback")
        db.execute("drop table gone")
        before = [db.execute(query).fetchall() for query in (LINKS, TALLIES)]
    assert HEX in database_text(tmp_path)
    with closing(open_database(path)) as db:
        assert not shows(HEX, all_text(db, tmp_path))
        assert [db.execute(query).fetchall() for query in (LINKS, TALLIES)] == before
    with client_for(tmp_path) as client:
        assert "Renewed it" in client.get(f"/r/{stored.key}").text


def test_reports_without_secrets_stay_as_they_are(path):
    tables = ["reports", "failures", "feedback", "scans", "scanned_jobs", "scanned_failures"]
    with closing(connect(path)) as db:
        before = [list(db.table(name).rows) for name in tables]
    with closing(open_database(path)) as db:
        assert all(before) and [list(db.table(name).rows) for name in tables] == before


def test_a_copy_without_its_name_goes_too(path, tmp_path, monkeypatch):
    stored = store_unmasked(path, monkeypatch, ["Invalid token: {}"])
    stored.report.failures[0].values["given"] = HEX
    stored.report.failures[0].title = f"refused {HEX[:11]}…"
    with closing(connect(path)) as db:
        store_report(db, stored.report, source="api")
    with closing(open_database(path)) as db:
        assert not shows(HEX, all_text(db, tmp_path))


def test_the_lines_kept_for_the_page_are_masked_and_stay(path, tmp_path, monkeypatch):
    log = f"PyTorch version: 2.7.1\nInvalid token: {HEX}\n{steps(60)}{traceback('ZorpError: bent')}"
    with closing(connect(path)) as db, monkeypatch.context() as patch:
        patch.setattr(Secrets, "find", lambda *_: {})
        stored = store_report(db, analyze_to_keep([log.encode()], load_knowledge(())), source="page")
    assert HEX in stored.report.quotes[0].text
    with closing(open_database(path)) as db:
        assert not shows(HEX, all_text(db, tmp_path))
        assert len(load_report(db, stored.id).report.quotes) == len(stored.report.quotes)


def test_a_run_that_was_cut_short_is_made_again_and_then_never(path, tmp_path, monkeypatch):
    def fail(*_):
        db = sqlite3.connect(":memory:")
        db.executescript("pragma max_page_count = 1; create table too_much (id)")

    store_unmasked(path, monkeypatch, FORMS[:1])
    with monkeypatch.context() as patch, pytest.raises(triage.InputError, match="disk is full"):
        patch.setattr(remasking, "_mask_notes", fail)
        open_database(path)
    with closing(open_database(path)) as db:
        assert not shows(HEX, all_text(db, tmp_path))
    monkeypatch.setattr(remasking, "_mask_notes", fail)
    open_database(path).close()


def test_a_scanned_job_keeps_its_place(tmp_path):
    logs, path = tmp_path / "key STAND-IN", tmp_path / "triage.db"
    logs.mkdir()
    (logs / "login STAND-IN.log").write_text(traceback("ValueError: Invalid token: STAND-IN"))
    run_triage("scan", logs, "--db", path)
    with closing(connect(path)) as db:
        for table, columns in {
            "reports": ["name"],
            "scans": ["root"],
            "scanned_jobs": ["root", "name", "title", "error"],
            "scanned_failures": ["root", "example", "title"],
        }.items():
            for column in columns:
                db.execute(f"update {table} set {column} = replace({column}, 'STAND-IN', ?)", [MIXED])
        db.execute("delete from maskings")
    with closing(open_database(path)) as db:
        assert not shows(MIXED, all_text(db, tmp_path))
    (logs / "login STAND-IN.log").rename(logs / f"login {MIXED}.log")
    run_triage("scan", logs.rename(tmp_path / f"key {MIXED}"), "--db", path)
    with closing(connect(path)) as db:
        assert [db.table(name).count for name in ("reports", "scanned_jobs", "scanned_failures")] == [1, 1, 1]
        assert not shows(MIXED, all_text(db, tmp_path))


def test_a_secret_that_begins_like_a_category_leaves_the_report_readable(path, tmp_path, monkeypatch):
    log = traceback("ZorpError: refused password=applicationQx81")
    with closing(connect(path)) as db, monkeypatch.context() as patch:
        patch.setattr(Secrets, "find", lambda *_: {})
        report = triage.analyze(text=log)
        report.failures[0].category = "application"
        stored = store_report(db, report, source="page")
    with closing(open_database(path)) as db:
        assert "Qx81" not in all_text(db, tmp_path)
        assert load_report(db, stored.id).report.failures[0].category == "application"


@pytest.mark.parametrize(
    "rule",
    [
        "[[secret]]\nid = 'badge'\npattern = 'badge (?P<secret>\\w+)'",
        "[[phrase]]\nname = 'secret-name'\npattern = 'badge'",
    ],
)
def test_a_teams_new_rule_masks_what_is_stored_and_only_once(tmp_path, monkeypatch, rule):
    (rules := tmp_path / "ours/signatures").mkdir(parents=True)
    path, log = tmp_path / "triage.db", f"badge {HEX} ok\n{steps(60)}{traceback(f'ZorpError: badge {HEX} is bent')}"
    with closing(open_database(path, rules.parent)) as db:
        stored = store_report(db, analyze_to_keep([log.encode()], load_knowledge(())), source="page")
        feedback.add_feedback(db, stored.id, stored.report.failures[0], None, f"Renew badge {HEX}", "")
        assert HEX in all_text(db, tmp_path)
    (rules / "masks.toml").write_text(f"{rule}\nmatch = 'badge 1'\nmiss = 'medal'\n")
    with closing(open_database(path, rules.parent)) as db:
        assert not shows(HEX, all_text(db, tmp_path))
    monkeypatch.setattr(remasking, "_mask_reports", lambda *_: pytest.fail("masked again"))
    for corpus in ((), rules.parent):
        open_database(path, corpus).close()
