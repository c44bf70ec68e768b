"""A result's questions, evidence, drafts and comparison, by their routes."""

import gzip
import html
import re
import tomllib

import pytest

import triage
from tests import exports
from tests.logs import on_rank, steps, timeout, traceback
from tests.server.support import AMBIGUOUS, HANG, OUT_OF_MEMORY, SECRET, post, unknown_error
from triage.comparing import runs
from triage.engine import analyze_to_keep, load_knowledge
from triage.knowledge.answers import answers_of
from triage.store.reports import store_report

BROWSER = {"accept": "text/html"}
MXFP8 = "te-mxfp8-on-sm120"
DONE = "Training completed\n"


def report_at(client, link):
    return client.get(link.replace("/r/", "/api/reports/")).json()


def look_up(client, *files, form=None):
    sent = client.post("/lookup", files=[("files", file) for file in files], params={"form": form} if form else {})
    assert sent.is_success, sent.text
    return sent


def stored_count(client):
    with client.app.state.site.connection() as db:
        return db.table("reports").count


def stored_by_a_scan(client, log):
    report = triage.analyze(log)
    with client.app.state.site.writing() as db:
        return f"/r/{store_report(db, report, source='scan').key}", report


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def opened(page, after):
    """The text of the line that the first link after these words leads to."""
    anchor = re.search(r'href="#([^"]+)"', page[page.index(after) :])[1]
    (line,) = re.findall(rf'id="{anchor}"><a [^>]+>\d+</a><code>(.*?)</code>', page, re.DOTALL)
    return html.unescape(line)


@pytest.mark.parametrize(("answer", "chosen"), [("yes", True), ("true", True), ("No", False)])
def test_yes_is_yes_and_no_is_no(client, answer, chosen):
    link = post(client, AMBIGUOUS)
    assert '<select name="mxfp8"' in client.get(link).text
    client.post(f"{link}/facts", data={"gpu": "5090", "transformer_engine": "Version: 2.5.0", "mxfp8": answer})
    report = report_at(client, link)
    assert (report["failures"][0]["cause"]["id"] == MXFP8) == chosen
    assert (report["environment"]["gpu"], report["environment"]["transformer_engine"]) == ("RTX 5090", "2.5.0")


def test_an_answer_that_is_not_understood_is_said_so_and_changes_nothing(client):
    link = post(client, AMBIGUOUS)
    before, form = report_at(client, link), {"gpu": "5090", "transformer_engine": f"newest {SECRET}"}
    page = client.post(f"{link}/facts", data=form, headers=BROWSER)
    assert page.status_code == 400 and page.text.count("not understood") == 1 and "one exact version" in page.text
    assert 'value="5090"' in page.text and 'value="newest ' in page.text and SECRET not in page.text
    refused = client.post(f"{link}/facts", data=form, headers={"accept": "application/json"})
    assert refused.json()["detail"].startswith("transformer_engine: ")
    assert report_at(client, link) == before


def test_answers_are_withdrawn_singly_or_all_at_once(client):
    link = post(client, AMBIGUOUS)
    before = report_at(client, link)
    page = client.post(f"{link}/facts", data={"gpu": "5090", "mxfp8": "yes"}).text
    shown = dict.fromkeys(re.findall(r'name="(answered\.\w+)"', page), "yes")
    client.post(f"{link}/facts", data=shown | {"gpu": "RTX 5090", "mxfp8": ""})
    assert report_at(client, link)["environment"].keys() == {"gpu", "compute_capability"}
    client.post(f"{link}/facts", data={"gpu": "RTX 5090", "withdraw": "all"})
    assert report_at(client, link) == before


def test_a_compute_capability_answers_for_the_gpu_until_it_is_replaced_or_withdrawn(client):
    link = post(client, AMBIGUOUS)
    before = report_at(client, link)
    page = client.post(f"{link}/facts", data={"gpu": "sm_120", "transformer_engine": "2.5.0", "mxfp8": "yes"}).text
    assert report_at(client, link)["failures"][0]["cause"]["id"] == MXFP8 and page.count("Which GPU") == 1
    shown = re.search(r'name="gpu" value="([^"]+)', page)[1]
    for answer, capability in (shown, "12.0"), ("H100", "9.0"), ("sm_86", "8.6"):
        client.post(f"{link}/facts", data={"gpu": answer}).raise_for_status()
        assert report_at(client, link)["environment"]["compute_capability"] == capability
    client.post(f"{link}/facts", data={"withdraw": "all"})
    assert report_at(client, link) == before


def test_every_gpu_that_the_page_offers_is_understood(client):
    offered = re.findall(r'value="([^"]+)"', client.get(post(client, AMBIGUOUS)).text.partition("<datalist")[2])
    answers = answers_of(load_knowledge(()))
    assert offered and [gpu for gpu in offered if not answers.read("gpu", gpu)] == []


def test_a_number_that_several_gpus_share_gets_their_names(client):
    page = client.post(f"{post(client, AMBIGUOUS)}/facts", data={"gpu": "NVIDIA RTX 6000"}, headers=BROWSER)
    assert page.status_code == 400 and "Quadro RTX 6000, RTX A6000, RTX 6000 Ada, RTX PRO 6000" in page.text


def test_an_example_takes_answers_too(client):
    answers = {"failure": 0, "gpu": "5090", "transformer_engine": "v2.1"}
    assert "Transformer Engine before 2.3" in client.get("/examples/one-line", params=answers).text.split("</title>")[0]
    assert "not understood" in client.get("/examples/one-line", params=answers | {"gpu": "banana"}).text


def test_evidence_opens_its_line_in_whichever_file(client):
    start = "PyTorch version: 2.7.1\n" + steps(40)
    handled = traceback("OSError: the mirror is down", top="fetch") + steps(60, 40)
    failed = on_rank(0, start + handled + traceback("ZorpError: the crank is bent"))
    waiting = on_rank(1, f"GPU 0: NVIDIA H100 {SECRET}\n" + steps(100)) + timeout(1)
    page = look_up(client, ("job/a.log", failed), ("job/b.log", waiting)).text
    assert opened(page, "<dt>torch") == "[rank0]: PyTorch version: 2.7.1"
    assert "NVIDIA H100" in opened(page, "<dt>GPU") and SECRET not in page
    assert "Watchdog caught" in opened(page, '<span class="text" title="Watchdog')
    assert "the mirror is down" in opened(page, "<h2>Also seen")
    anchors = re.findall(r' id="([^"]+)"', page)
    assert len(anchors) == len(set(anchors)) and set(re.findall(r'href="#([^"]+)"', page)) <= set(anchors)
    assert "was not kept" not in page and "step 20 " not in words(page)


def test_a_result_with_no_failure_opens_its_ending_and_its_facts(client):
    link = post(client, f"PyTorch version: 2.6.0\n{steps(30)}{DONE}")
    page = client.get(link).text
    assert (opened(page, "<h1>"), opened(page, "<dt>torch")) == (DONE.strip(), "PyTorch version: 2.6.0")
    assert report_at(client, link).keys() == triage.analyze(text=DONE).model_dump().keys()


def test_a_report_stored_without_quotes_opens_the_errors_that_it_holds(client):
    link, report = stored_by_a_scan(client, b"PyTorch version: 2.5.0\n" + b"\n" * 50 + HANG)
    page = client.get(link).text
    for error in report.failures[0].fallout:
        assert f'id="L{error.line}"' in page
    assert "<dd>2.5.0</dd>" in page


def test_quotes_outlast_an_answer(client):
    link = post(client, b"PyTorch version: 2.7.1\n" + steps(40).encode() + AMBIGUOUS)
    assert opened(client.post(f"{link}/facts", data={"gpu": "5090"}).text, "<dt>torch") == "PyTorch version: 2.7.1"


def brief_on(page):
    return html.unescape(re.search(r'data-copy="([^"]*)"[^>]*>Copy for an assistant', page)[1])


def test_the_page_has_the_whole_brief_also_after_an_answer(client):
    log = f"Warning: the <b>scratch</b> disk is slow {SECRET}\n{steps(200)}".encode() + AMBIGUOUS
    link = post(client, log)
    brief = brief_on(client.get(link).text)
    assert brief == triage.analyze(log, digest=True).to_brief() and SECRET not in brief
    assert "1| Warning: the <b>scratch</b>" in brief
    assert report_at(client, link)["digest"] is None and report_at(client, f"{link}?digest=true")["digest"]["lines"]
    answered = brief_on(client.post(f"{link}/facts", data={"gpu": "5090", "transformer_engine": "2.1"}).text)
    assert "known, " in answered and "gpu RTX 5090" in answered and "1| Warning: the <b>scratch</b>" in answered


@pytest.mark.parametrize(("log", "said"), [(HANG, "| [rank"), (steps(3).encode() + DONE.encode(), DONE.strip())])
def test_a_report_stored_without_a_digest_has_a_shorter_brief(client, log, said):
    page = client.get(stored_by_a_scan(client, log)[0]).text
    assert said in brief_on(page) and "only the lines around the error" in page


def test_a_form_that_is_sent_twice_is_stored_once(client):
    form = re.search(r'/lookup\?form=([^"]+)', client.get("/").text)[1]
    log = "a.log", unknown_error("ratchet")
    first, second = (look_up(client, log, form=form).url.path for _ in range(2))
    assert first == second != look_up(client, log, form="another").url.path
    assert look_up(client, ("a.log", unknown_error("pawl")), form=form).url.path != first
    client.post(f"{first}/delete")
    assert "ratchet" in look_up(client, log, form=form).text


@pytest.mark.parametrize("path", ["/lookup", "/api/triage"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["small", "large"])
def test_an_upload_that_is_cancelled_once_sent_is_not_stored(client, path, pack):
    messages = [{"type": "http.request", "body": pack(HANG)}]
    statuses = []

    async def receive():
        return messages.pop() if messages else {"type": "http.disconnect"}

    async def send(message):
        statuses.append(message.get("status"))

    before = stored_count(client)
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": [(b"host", b"localhost")]}
    client.portal.call(client.app, scope, receive, send)
    assert statuses[0] == 400 and stored_count(client) == before


def test_a_folders_export_is_read_and_its_other_tables_are_not(client):
    export = exports.kibana(exports.rows_of(steps(3) + unknown_error("sprocket")))
    samples = "id,answer\n" + '1,"ValueError: a sample of the data set"\n' * 3
    page = look_up(client, ("job/export.csv", export), ("job/samples.csv", samples))
    assert "the sprocket is bent" in page.text and "sample of the data" not in page.text
    healthy = look_up(client, ("job/a.out", steps(3) + DONE), ("job/samples.csv", samples))
    assert "No failure found" in healthy.text and "sample of the data" not in healthy.text


def test_any_result_whose_cause_is_not_known_offers_a_draft(client):
    for link in post(client, unknown_error("tappet")), post(client, AMBIGUOUS), "/examples/one-line":
        (offered,) = re.findall(r'href="([^"]+)">Export a draft cause', client.get(link).text)
        draft = client.get(offered)
        assert "attachment" in draft.headers["content-disposition"]
        assert re.search("tappet|cuBLAS", tomllib.loads(draft.text)["examples"][0])
    assert "Export a draft" not in client.get("/examples/out-of-memory").text
    assert client.get("/examples/one-line/draft?failure=3").status_code == 400


def run(torch, rate, *lines):
    return f"PyTorch version: {torch}\nNamespace(lr={rate}, epochs=3)\nLoading the shards\n" + "".join(lines)


GOOD = run("2.7.1", 0.1, steps(12), DONE)
BAD = run("2.8.0", 0.2, f"Falling back to slow kernels {SECRET}\n", steps(3), unknown_error("idler"))


def compare(client, link, **logs):
    files = {side: (f"{side}.log", log) for side, log in logs.items()}
    return client.post(f"{link}/compare", files=files, headers=BROWSER)


def test_a_comparison_with_the_report_alone_says_what_it_leaves_out(client):
    link = post(client, BAD)
    before = stored_count(client)
    page = words(compare(client, link, good=GOOD).text)
    assert "torch Version 2.7.1 → 2.8.0" in page and "Only in this run ZorpError: the idler is bent" in page
    assert "lr Setting 0.1 → 0.2" in page and "is left out" in page and stored_count(client) == before
    assert not re.search("not stated|Both reach|without its list", page)


def test_a_result_stored_without_its_settings_is_not_said_to_lack_them(client):
    page = words(compare(client, stored_by_a_scan(client, BAD.encode())[0], good=GOOD).text)
    assert "torch Version 2.7.1 → 2.8.0" in page and "without its list of settings" in page
    assert not re.search(r"not stated|\blr\b", page)


def test_settings_are_kept_masked_and_only_up_to_a_limit(monkeypatch):
    log = f"Namespace(lr=0.1, hf_token={SECRET})\n{steps(50)}".encode()
    assert analyze_to_keep([log], load_knowledge(())).setting_tables == [["Namespace(lr=0.1, hf_token=***)"]]
    monkeypatch.setattr(runs, "_KEPT_SETTINGS_CHARS", 20)
    assert analyze_to_keep([log], load_knowledge(())).setting_tables is None


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["small", "large"])
def test_with_its_log_again_a_comparison_is_whole(client, pack):
    page = words(compare(client, post(client, BAD), good=pack(GOOD.encode()), bad=BAD).text)
    assert "lr Setting 0.1 → 0.2" in page and "Falling back to slow kernels" in page and "Both reach" in page
    assert "left out" not in page and "another run" not in page and SECRET not in page


def test_a_comparison_says_when_a_log_is_not_what_it_was_given_as(client):
    link = post(client, BAD)
    assert "may be another run" in compare(client, link, good=GOOD, bad=OUT_OF_MEMORY).text
    assert "The good log shows a failure too" in compare(client, "/examples/hung-rank", good=BAD).text


@pytest.mark.parametrize(
    ("logs", "status", "said"),
    [
        ({"good": "", "bad": BAD}, 400, "Choose the log of a run that worked"),
        ({"good": bytes(range(256))}, 400, "The good log could not be used. good.log: is not text"),
        ({"good": GOOD, "bad": bytes(range(256))}, 400, "This result's log could not be used"),
        ({"good": "x\n" * 3_000_000}, 413, "limit of 4 MB"),
    ],
    ids=["empty", "binary", "binary own log", "too large"],
)
def test_a_log_that_cannot_be_compared_is_refused(client, logs, status, said):
    page = compare(client, post(client, BAD), **logs)
    assert page.status_code == status and said in words(page.text)
