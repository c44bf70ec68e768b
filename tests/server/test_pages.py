import html
import re
import subprocess
import sys
import time
import tomllib

import pytest

import triage
from tests.server.support import AMBIGUOUS, HANG, OUT_OF_MEMORY, client_for, post, unknown_error
from triage.data import locations
from triage.server import answering, template_filters
from triage.server.examples import EXAMPLES
from triage.store.history import Group
from triage.store.reports import store_report

TEAM_CAUSE = """
title = "The frobnicator's cache is stale"
library = "team"
category = "configuration"
explanation = "It outlives an upgrade."
confirm = "Look at its date."
sources = []
signatures = ['the frobnicator is bent']
examples = ['ZorpError: the frobnicator is bent']
near_misses = ['RuntimeError: another failure']

[[remedy]]
text = "Delete the cache."
"""


def paste(client, text):
    return client.post("/lookup", files={"text": (None, text)})


def causes_in(page):
    return re.findall(r'<li>\s*<a href="/causes/([\w-]+)"', page.text)


def report_at(client, link):
    return client.get(link.replace("/r/", "/api/reports/")).json()


def test_a_code_a_line_and_a_few_words_all_get_an_answer(client):
    assert "Fallen off the bus" in paste(client, "Xid 79").text
    assert paste(client, "torch.OutOfMemoryError: CUDA out of memory.").url.path.startswith("/r/")
    assert causes_in(paste(client, "infiniband memory lock"))
    assert paste(client, "allocation-larger-than-gpu").url.path == "/causes/allocation-larger-than-gpu"
    assert "Ends at step 2 with no error" in paste(client, "step 1 loss 2.5\nstep 2 loss 2.4\n").text


def test_a_result_begins_with_the_outcome_and_shows_the_chain_to_the_ending(client):
    page = client.get("/examples/hung-rank").text
    assert page.index("Failed at step 8 of 12") < page.index("Known cause")
    chain = page[page.index("From this error to the ending") : page.index("How it spread")]
    assert "line 34" in chain and "terminate called" in chain


def test_examples_leave_the_history_alone(client):
    before = re.findall(r"<dd>(\d+)", client.get("/history").text)
    for name in EXAMPLES:
        assert "What to do" in client.get(f"/examples/{name}").text
    assert before == re.findall(r"<dd>(\d+)", client.get("/history").text)
    assert client.get("/examples/nothing").status_code == 404


def test_a_missing_fact_changes_the_answer_and_can_be_corrected(client):
    link = post(client, AMBIGUOUS)
    first = report_at(client, link)["failures"][0]
    for given in ({"gpu": "RTX 5090", "transformer_engine": "2.1"}, {"gpu": "H100", "transformer_engine": "2.4"}):
        assert client.post(f"{link}/facts", data=given).is_success
        report, direct = report_at(client, link), triage.analyze(AMBIGUOUS, facts=given, corpus=())
        again = report["failures"][0]
        assert (again["cause"]["id"] == "te-sm120-fp8-gemm-layout") == (given["gpu"] == "RTX 5090")
        assert again["confidence"] == direct.failures[0].confidence
        assert report["environment"] == direct.environment
        assert (again["fingerprint"], again["primary"]) == (first["fingerprint"], first["primary"])
    assert client.post(f"{link}/facts", data={"gpu": " "}).status_code == 400


def test_an_answer_that_the_excerpt_cannot_support_is_not_replaced():
    report = triage.analyze(HANG)
    report.failures[0].excerpt = report.failures[0].because = []
    again = answering.answer_again(report, 0, {"gpu": "H100"}, ())
    assert again.failures[0].cause == report.failures[0].cause
    # The first release stored no observation.
    report.failures[0].observation = None
    with pytest.raises(triage.InputError, match="more of the log than was kept"):
        answering.answer_again(report, 0, {"gpu": "H100"}, ())


def test_a_note_reaches_the_next_person_and_exports_as_a_draft(client):
    link = post(client, unknown_error("flange"))
    assert "the flange is bent" in client.get("/history/unknown").text
    client.post(f"{link}/feedback", data={"verdict": "wrong", "fix": 'Straighten "it"\r\nfirst'})
    later = html.unescape(client.get(post(client, unknown_error("flange"))).text)
    assert "Seen 2 times" in later and 'Straighten "it"\nfirst' in later
    note = re.search(r"/notes/\d+", later)[0]
    draft = tomllib.loads(client.get(f"{note}/draft").text)
    assert draft["remedy"][0]["text"] == 'Straighten "it"\nfirst'
    assert re.search(draft["signatures"][0], unknown_error("flange"))
    group = client.post(f"{note}/delete")
    assert "Straighten" not in group.text
    assert "TODO" in tomllib.loads(client.get(f"{group.url.path}/draft").text)["remedy"][0]["text"]


def test_each_of_several_failures_has_its_own_anchors_and_notes(client):
    report = triage.analyze(text=unknown_error("axle"))
    report.failures += triage.analyze(text=unknown_error("spoke")).failures
    with client.app.state.site.writing() as db:
        link = f"/r/{store_report(db, report, source='api').key}"
    page = client.post(f"{link}/feedback", data={"failure": "1", "fix": "True the wheel"}).text
    first, _, second = page.partition('id="failure-2"')
    assert 'id="L3"' in first and 'id="f2-L3"' in second
    assert "True the wheel" in second and "True the wheel" not in first


def test_an_answer_marked_wrong_needs_a_cause(client):
    link = post(client, OUT_OF_MEMORY)
    fingerprint = report_at(client, link)["failures"][0]["fingerprint"]
    for verdict, listed in (("wrong", True), ("right", False)):
        client.post(f"{link}/feedback", data={"verdict": verdict})
        assert (fingerprint in client.get("/history/unknown").text) == listed
    assert fingerprint in client.get("/causes/allocation-larger-than-gpu").text


@pytest.mark.parametrize("form", [{}, {"verdict": "maybe"}, {"fix": "x" * 4001}, {"fix": "x", "failure": "7"}])
def test_bad_feedback_is_refused(client, form):
    assert client.post(f"{post(client, HANG)}/feedback", data=form).status_code == 400


def test_a_deleted_result_is_gone_with_its_notes(client):
    link = post(client, unknown_error("gasket"))
    client.post(f"{link}/feedback", data={"fix": "A private remark"})
    assert "gasket" not in client.post(f"{link}/delete").text
    assert client.get(link).status_code == 404
    assert "private remark" not in client.get(post(client, unknown_error("gasket"))).text


@pytest.mark.parametrize("text", ['"', "nccl AND", "NEAR(a b", "title:x OR", "*", "a' --", "\0", "^é", "x " * 900])
def test_search_text_is_never_syntax(client, text):
    assert client.get("/causes", params={"q": text}).status_code == 200


def test_search_and_filters(client):
    def found(**query):
        return causes_in(client.get("/causes", params=query))

    wanted, words = "te-sm120-fp8-gemm-layout", "suitable cuBLAS algorithms"
    assert wanted in found(q=words, library="transformer-engine", category="gpu-compatibility")
    assert wanted not in found(q=words, library="nccl") + found(q=words, category="network")
    assert wanted in found(gpu="RTX 5090") and wanted not in found(q=words, gpu="H100")
    assert not set(found(page=1)) & set(found(page=2))
    assert client.get("/causes?page=0").status_code == client.get("/history?sort=x").status_code == 400


def test_a_teams_cause_appears_without_a_restart_and_outlives_a_typo(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    with client_for(tmp_path, corpus=(corpus,)) as client:
        assert not causes_in(client.get("/causes?q=frobnicator"))
        for name, text in (("stale-cache", TEAM_CAUSE), ("typo", "title =")):
            (corpus / f"{name}.toml").write_text(text)
            assert causes_in(client.get("/causes?q=frobnicator")) == ["stale-cache"]
            assert "Delete the cache." in client.get(post(client, unknown_error("frobnicator"))).text


def test_seen_before_is_worded_by_what_the_fingerprint_proves():
    march = time.mktime((2020, 3, 15, 0, 0, 0, 0, 0, 0))
    group = Group("v1:0", 14, march, march, 1, False, "", "node07", None, "open", None, None, 0)
    assert template_filters.seen(group) == "Seen 14 times since March 2020, last on node07"
    group.generic = True
    assert template_filters.seen(group).startswith("Same symptom seen 14 times")


def test_the_fleet_page_follows_each_scan(tmp_path):
    def scan():
        command = [sys.executable, "-m", "triage", "scan", jobs, "--db", tmp_path / "triage.db"]
        subprocess.run(command, check=True, capture_output=True)
        return client.get("/history/fleet").text

    client = client_for(tmp_path)
    assert "No fleet has been scanned" in client.get("/history/fleet").text
    (jobs := tmp_path / "jobs").mkdir()
    xid = "Dec 20 10:00:00 node07 kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.\n"
    for job in range(48):
        (jobs / f"{job}.out").write_text(xid if job < 8 else f"node{job}:1:1 [0] NCCL INFO Init COMPLETE\n")
    page = scan()
    assert 'href="/hosts/node07"' in page and "This is the first scan" in page
    (jobs / "late.out").write_text(unknown_error("widget"))
    new = scan().partition('id="new"')[2].partition("</section>")[0]
    assert "the widget is bent" in new and "PCIe" not in new
    assert "late.out" in client.get(re.search(r'href="([^"]+)', new)[1]).text


@pytest.mark.parametrize("margin", ["", "    ", "> "])
@pytest.mark.parametrize("headers", [[], ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0123456789ABCDEF", ""]])
@pytest.mark.parametrize("end", [[], ["-----END RSA PRIVATE KEY-----"]])
def test_a_private_key_in_a_note_is_not_stored(client, margin, headers, end):
    key = ["-----BEGIN RSA PRIVATE KEY-----", *headers, "Zq9/" * 16, "+Zq9" * 16, "Zq9=", *end]
    note = "\r\n".join(["Replace this:", *(margin + line for line in key), "Then run it again.", "Reinstalling"])
    client.post(f"{post(client, unknown_error('lock'))}/feedback", data={"fix": note})
    with client.app.state.site.connection() as db:
        (stored,) = db.execute("select fix from feedback order by id desc").fetchone()
    assert "Zq9" not in stored
    assert stored.startswith("Replace this:\n") and stored.endswith("\nThen run it again.\nReinstalling")


@pytest.mark.parametrize(("name", "log"), [("hung-rank", HANG), ("out-of-memory", OUT_OF_MEMORY)], ids=["hang", "oom"])
def test_the_pages_examples_are_those_of_the_readme(name, log):
    """They are copies because a wheel carries web/ and not examples/."""
    assert (locations.WEB / "examples" / f"{name}.log").read_bytes() == log
