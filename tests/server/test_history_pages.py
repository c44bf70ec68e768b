"""Hosts, rows that look alike, long lists, and what is left after expiry."""

import html
import re
import time

import pytest

import triage
from tests.compatibility.release import run_triage
from tests.server.support import OUT_OF_MEMORY, client_for, unknown_error
from triage.store import feedback
from triage.store.reports import DAY, expire_reports, store_report

XID = "Dec 20 10:00:00 {} kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n"


@pytest.fixture
def client(tmp_path):
    return client_for(tmp_path, corpus=())


def store(client, log, host=None, name="job.log", fingerprint=None, days_ago=0):
    report = triage.analyze(log if isinstance(log, bytes) else log.encode(), corpus=())
    failure = report.failures[0]
    failure.origin.host, failure.fingerprint = host, fingerprint or failure.fingerprint
    with client.app.state.site.writing() as db:
        return store_report(db, report, source="api", name=name, created=time.time() - days_ago * DAY)


def group_of(stored):
    return f"/history/{stored.report.failures[0].fingerprint}"


def links(page, start):
    return re.findall(rf'href="({start}[^"]*)"', page.text)


def whole_list(client, path, start):
    """The links of every page, by way of Next."""
    page = client.get(path)
    following = re.search(r'rel="next" href="([^"]+)', page.text)
    return links(page, start) + (whole_list(client, following[1].replace("&amp;", "&"), start) if following else [])


def test_a_host_with_and_without_its_domain_is_one_and_leads_to_its_jobs(client):
    stored = [store(client, unknown_error("fan"), host) for host in ("node07", "Node07.cluster.local", "node070")]
    for path in ("/", "/history", group_of(stored[0]), "/hosts"):
        assert set(links(client.get(path), "/hosts/")) == {"/hosts/node07", "/hosts/node070"}
    assert "Began on 2 hosts" in client.get(group_of(stored[0])).text
    for path in ("/hosts/node07", "/hosts/node07.cluster.local", "/hosts/NODE07"):
        assert set(links(client.get(path), "/r/")) == {f"/r/{one.key}" for one in stored[:2]}
    assert [client.get(f"/hosts/{name}").status_code for name in ("node0", "node07.other", "", "%25")] == [404] * 4


def test_addresses_and_hosts_of_two_domains_stay_apart(client):
    hosts = {"10.0.0.7": "10.0.0.7", "10.0.0.8": "10.0.0.8", "fe80::1": "fe80%3A%3A1"}
    hosts |= {"node07.a.org": "node07.a", "node07.b.org": "node07.b"}
    words = ("one", "two", "three", "four", "five")
    keys = [store(client, unknown_error(word), host).key for word, host in zip(words, hosts, strict=True)]
    assert set(links(client.get("/history"), "/hosts/")) == {f"/hosts/{name}" for name in hosts.values()}
    for key, name in zip(keys, hosts.values(), strict=True):
        assert links(client.get(f"/hosts/{name}"), "/r/") == [f"/r/{key}"]
    assert set(links(client.get("/hosts/node07"), "/hosts/")) == {"/hosts/node07.a", "/hosts/node07.b"}
    assert client.get("/hosts/10").status_code == 404


def test_a_host_lists_its_scanned_jobs_once_and_no_link_dies_with_their_results(client, tmp_path):
    (jobs := tmp_path / "jobs").mkdir()
    ran_on = "{}:1:1 [0] NCCL INFO Init COMPLETE\n".format
    (jobs / "began.out").write_text(XID.format("node07.cluster.local"))
    (jobs / "ran.out").write_text(ran_on("node07") + ran_on("node08") + unknown_error("hinge"))
    (jobs / "healthy.out").write_text(ran_on("node07") + ran_on("node09"))
    run_triage("scan", jobs, "--db", tmp_path / "triage.db", "--workers", "1")
    title = triage.analyze(jobs / "began.out").failures[0].cause.title
    for results in (2, 0):
        page = client.get("/hosts/node07")
        assert title in html.unescape(page.text)
        assert [page.text.count(name) for name in ("began.out", "ran.out", "healthy.out")] == [1, 1, 0]
        assert re.findall(r"<dd>(\d+)", page.text) == ["1", "1", "3"]
        assert len(links(page, "/r/")) == results and "the hinge is bent" in page.text
        assert all(client.get(link).is_success for link in links(page, "/(?:r|history|hosts)/"))
        with client.app.state.site.connection() as db:
            expire_reports(db, -1)
    assert "No job failed on this host" in client.get("/hosts/node09").text


def test_notes_can_be_read_and_deleted_after_their_results_expire(client):
    stored = store(client, unknown_error("spring"), days_ago=9)
    with client.app.state.site.writing() as db:
        feedback.add_feedback(db, stored.id, stored.report.failures[0], None, "Wind it up", "")
        expire_reports(db, 8)
    page = client.get(group_of(stored))
    assert page.is_success and "the spring is bent" in page.text and "Wind it up" in page.text
    assert client.get(links(page, "/notes/")[0]).is_success
    assert client.post("/notes/1/delete").url.path == "/history"
    assert client.get(group_of(stored)).status_code == 404


def test_no_list_ends_without_a_way_on(client):
    stored = [store(client, unknown_error("link"), f"node{number}") for number in range(30)]
    on_one_host = [store(client, OUT_OF_MEMORY, "big", fingerprint=f"v1:{number:012}") for number in range(30)]
    noted = on_one_host[0]
    with client.app.state.site.writing() as db:
        for number in range(60):
            feedback.add_feedback(db, noted.id, noted.report.failures[0], None, f"Note {number}", "")
    assert len(set(whole_list(client, group_of(noted), "/notes/"))) == 60
    (all_hosts,) = links(client.get(group_of(stored[0])), r"/hosts\?")
    assert len(whole_list(client, all_hosts, "/hosts/")) == 30
    assert len(whole_list(client, "/hosts/big", "/r/")) == 30
    cause = on_one_host[0].report.failures[0].cause.id
    (all_kinds,) = links(client.get(f"/causes/{cause}"), r"/history\?")
    assert set(whole_list(client, all_kinds, "/history/v1")) == set(map(group_of, on_one_host))


def test_rows_with_one_title_say_how_they_differ(client):
    log = unknown_error("{0}").replace("ZorpError: the {0} is bent", "ModuleNotFoundError: No module named 'beam'")
    for function in ("load", "save"):
        stored = store(client, log.format(function), "node07")
    for path in ("/history", "/hosts/node07", f"/causes/{stored.report.failures[0].cause.id}"):
        page = client.get(path).text
        assert "raised in train.py:load" in page and "raised in train.py:save" in page


def test_a_row_says_how_it_differs_from_one_on_another_page(client):
    for function, days_ago in ("load", 0), ("save", 2):
        store(client, unknown_error("beam").replace("in beam", f"in {function}"), days_ago=days_ago)
    for number in range(30):
        store(client, unknown_error("strut"), fingerprint=f"v1:{number:012}", days_ago=1)
    first, second = (client.get(f"/history?sort=last&page={page}").text for page in (1, 2))
    assert "raised in train.py:load" in first and "raised in train.py:save" in second


def test_long_names_keep_what_tells_them_apart(client):
    for number in (17, 18):
        name = f"sweep/run-{number}/{'deep/' * 20}stderr.log"
        stored = store(client, unknown_error("rope"), f"a100-training-pool-worker-00{number}", name)
    shown = [re.sub(r"<[^>]*>", "", client.get(path).text) for path in ("/", "/history", group_of(stored))]
    for number in (17, 18):
        assert all(f"worker-00{number}" in page for page in shown) and f"run-{number}" in shown[-1]
