"""What takes a failure off the list of those that need a cause, and what does not."""

import asyncio
import shutil
import threading
import tomllib
from functools import partial

import pytest

import triage
from tests.compatibility.release import RELEASE
from tests.server.support import OUT_OF_MEMORY, client_for, post, unknown_error
from triage.server import new_answers, rediagnosis
from triage.store.reports import load_report, store_report

CAUSE = """
format = 2
title = "The team knows why"
library = "team"
category = "configuration"
confidence = "known"
explanation = "It outlives an upgrade."
confirm = "Look at its date."
signatures = ['{pattern}']
examples = ['ZorpError: {pattern}']
near_misses = ['RuntimeError: another failure']
{more}
[[remedy]]
text = "Delete the cache."
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("causes")


@pytest.fixture(scope="module")
def client(tmp_path_factory, folder):
    with client_for(tmp_path_factory.mktemp("site"), corpus=(folder,)) as running:
        yield running


def write_cause(folder, name, pattern, more=""):
    (folder / f"{name}.toml").write_text(CAUSE.format(pattern=pattern, more=more))


def failure_at(client, link):
    return client.get(link.replace("/r/", "/api/reports/")).json()["failures"][0]


@pytest.fixture(autouse=True)
def patient_pages(monkeypatch):
    monkeypatch.setattr(rediagnosis, "_PAGES_WAIT_SECONDS", 600)


def is_listed(client, link):
    return failure_at(client, link)["fingerprint"] in client.get("/history/unknown").text


def store(client, report):
    with client.app.state.site.writing() as db:
        return f"/r/{store_report(db, report, source='api').key}"


def test_a_failure_leaves_when_its_cause_is_written_and_returns_when_that_is_deleted(client, folder):
    link, other = post(client, unknown_error("piston")), post(client, unknown_error("valve"))
    assert is_listed(client, link)
    write_cause(folder, "piston", "the piston is bent")
    assert not is_listed(client, link) and is_listed(client, other)
    assert "Delete the cache." in client.get(link).text
    (folder / "piston.toml").unlink()
    assert is_listed(client, link) and failure_at(client, link)["cause"] is None


def test_a_new_cause_may_ask_for_a_line_beside_the_error(client, folder):
    with_sign = post(client, "the oil ran out\n" + unknown_error("crank"))
    without = post(client, unknown_error("crank"))
    write_cause(folder, "crank", "the crank is bent", "requires = [{ pattern = 'oil ran out', scope = 'process' }]")
    assert is_listed(client, without)
    assert failure_at(client, with_sign)["cause"]["id"] == "crank" and failure_at(client, without)["cause"] is None


def test_a_new_cause_may_ask_for_a_distant_line_that_the_result_quotes(client, folder):
    steps = "".join(f"step {number} loss 2.5\n" for number in range(300))
    link = post(client, "NCCL version 2.21.5+cuda12.4\nthe belt is worn\n" + steps + unknown_error("pulley"))
    assert is_listed(client, link) and "the belt is worn" not in str(failure_at(client, link)["excerpt"])
    write_cause(folder, "pulley", "the pulley is bent", "requires = [{ pattern = 'belt is worn', scope = 'run' }]")
    assert not is_listed(client, link)


def test_a_later_log_with_a_cause_leaves_the_unexplained_one_listed(client):
    link = post(client, unknown_error("camshaft"))
    explained = triage.analyze(OUT_OF_MEMORY, corpus=())
    fingerprint = explained.failures[0].fingerprint = failure_at(client, link)["fingerprint"]
    store(client, explained)
    assert is_listed(client, link) and "the camshaft is bent" in client.get("/history/unknown").text
    assert "1 of 2 results still needs a cause" in client.get(f"/history/{fingerprint}").text
    assert "camshaft" in tomllib.loads(client.get(f"/history/{fingerprint}/draft").text)["signatures"][0]


def test_an_answer_marked_wrong_stays_listed_until_its_own_cause_is_written(client, folder):
    link = post(client, "RuntimeError: CUDA error: an illegal memory access was encountered in our gearbox\n")
    client.post(f"{link}/feedback", data={"verdict": "wrong"})
    wrong, explained = failure_at(client, link), triage.analyze(OUT_OF_MEMORY, corpus=())
    explained.failures[0].fingerprint = wrong["fingerprint"]
    store(client, explained)
    assert is_listed(client, link)
    write_cause(folder, "gearbox", "was encountered in our gearbox", f"refines = ['{wrong['cause']['id']}']")
    assert not is_listed(client, link)


def test_a_page_says_so_while_results_wait(tmp_path, monkeypatch):
    reached = threading.Event()

    async def never_done(*_):
        reached.set()
        await asyncio.Future()

    client = client_for(tmp_path, corpus=(tmp_path,))
    store(client, triage.analyze(text=unknown_error("clutch")))
    monkeypatch.setattr(client.app.state.site.lanes, "start", partial(asyncio.sleep, 0))
    monkeypatch.setattr(client.app.state.site.lanes, "call", never_done)
    monkeypatch.setattr(rediagnosis, "_PAGES_WAIT_SECONDS", 0)
    with client:
        assert reached.wait(60), "the server begins by itself"
        assert "1 stored result may still get another answer" in client.get("/history/unknown").text


def test_released_results_take_a_new_cause_and_keep_the_others(tmp_path):
    (folder := tmp_path / "causes").mkdir()
    shutil.copy(RELEASE / "triage.db", tmp_path)
    site = client_for(tmp_path, corpus=(folder,)).app.state.site
    old = triage.analyze(text=unknown_error("lever"))
    old.failures[0].observation = None
    with site.writing() as db:
        added = store_report(db, old, source="api")
        before = [load_report(db, row["id"]) for row in db.table("reports").rows if row["id"] != added.id]
    write_cause(folder, "lever", "the lever is bent")
    new_answers.renew_reports(site.settings.database, [added.id, *(stored.id for stored in before)], (folder,))
    with site.connection() as db:
        assert load_report(db, added.id).report.failures[0].cause.id == "lever"
        assert [load_report(db, stored.id) for stored in before] == before
