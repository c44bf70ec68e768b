"""Votes and notes: one a person, once however often they are sent, and as they were typed."""

import html
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

import triage
from tests.compatibility.release import RELEASE
from tests.server.support import SECRET, client_for, post, unknown_error
from triage.parsing import fingerprint
from triage.server.note_text import as_typed
from triage.store import feedback
from triage.store.database import connect
from triage.store.opening import open_database
from triage.store.reports import store_report


def another_browser(client):
    return TestClient(client.app, base_url=client.base_url, client=("127.0.0.1", 50001))


def votes(page):
    found = re.search(r"(\d+) marked it right, (\d+) wrong", page.text)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def stored_notes(client, link):
    query = "select fix from feedback join reports r on r.id = report where key = ? order by feedback.id"
    with client.app.state.site.connection() as db:
        return [fix for (fix,) in db.execute(query, [link.removeprefix("/r/")])]


def test_a_browsers_vote_counts_once_and_can_be_changed_or_withdrawn(client):
    first, second = (post(client, unknown_error("ballot")) for _ in range(2))
    ann, bob = another_browser(client), another_browser(client)
    assert votes(ann.get(first)) == votes(bob.get(first)) == (0, 0)
    for link in (first, first, second):
        assert votes(ann.post(f"{link}/feedback", data={"verdict": "right"})) == (1, 0)
    assert votes(bob.post(f"{first}/feedback", data={"verdict": "right"})) == (2, 0)
    assert votes(ann.post(f"{second}/feedback", data={"verdict": "wrong", "fix": "Recount"})) == (1, 1)
    assert votes(ann.post(f"{second}/feedback", data={"fix": "Twice"})) == (1, 1)
    page = ann.post(f"{first}/feedback/withdraw")
    assert votes(page) == (1, 0) and "Recount" in page.text and "marked the answer wrong" not in page.text


def test_another_server_on_the_host_does_not_make_a_browser_someone_else(client, tmp_path):
    with client_for(tmp_path, prefix="/team", corpus=()) as ann:
        link = post(ann, unknown_error("ballot"))
        ann.get(link)
        assert votes(ann.post(f"{link}/feedback", data={"verdict": "right"})) == (1, 0)
        neighbour = another_browser(client)
        neighbour.get(post(client, unknown_error("poll")))
        ann.cookies.update(neighbour.cookies)
        assert votes(ann.post(f"{link}/feedback", data={"verdict": "wrong"})) == (0, 1)


def test_without_a_cookie_a_person_is_an_address_and_a_name(client):
    link = post(client, unknown_error("lottery"))
    for author, verdict, counts in ("", "right", (1, 0)), ("", "wrong", (0, 1)), ("bob", "wrong", (0, 2)):
        page = another_browser(client).post(f"{link}/feedback", data={"verdict": verdict, "author": author})
        assert votes(page) == counts
    assert votes(another_browser(client).post(f"{link}/feedback/withdraw", data={"author": "bob"})) == (0, 1)


def test_behind_a_proxy_a_person_is_its_user_in_any_browser(tmp_path):
    with client_for(tmp_path, identity_header="X-User", proxies=("127.0.0.1",)) as client:
        link = post(client, unknown_error("ballot"), headers={"X-User": "ann"})
        for browser, user, count in ((client, "ann", 1), (another_browser(client), "ann", 1), (client, "bob", 2)):
            page = browser.post(f"{link}/feedback", data={"verdict": "right"}, headers={"X-User": user})
            assert votes(page) == (count, 0)


def test_a_form_that_is_sent_again_is_stored_once(client):
    link, ann = post(client, unknown_error("echo")), another_browser(client)
    ann.post(f"{post(client, unknown_error('cookie'))}/feedback", data={"verdict": "right"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ann.post(f"{link}/feedback", data={"verdict": "wrong", "fix": "Once"}), range(4)))
    assert stored_notes(client, link) == ["Once"]
    # A program keeps no cookie.
    for _ in range(2):
        another_browser(client).post(f"{link}/feedback", data={"fix": "Again", "author": "bot"})
    assert stored_notes(client, link) == ["Once", "Again"]


@pytest.mark.parametrize(
    "note",
    [
        "export HOST=`hostname` and ``a ` b``, then one ` more",
        "    indented = first\n\tthen a tab",
        "Run:\n```sh\nif x; then\n  echo -e '\\033[1m<b>`id`</b>\\033[0m'\nfi\n```\nand `retry`",
        "```\nnever closed <script>",
    ],
)
def test_a_note_is_kept_and_shown_as_typed(client, note):
    link = post(client, unknown_error("quill"))
    page = client.post(f"{link}/feedback", data={"fix": "\r\n" + note.replace("\n", "\r\n")}).text
    assert stored_notes(client, link) == [note]
    shown = re.search(r'<div class="said">(.*?)</div>', page, re.DOTALL)[1]
    text = re.sub(r"</?(?:p|pre|code|span)\b[^>]*>", "", re.sub(r"</p(?:re)?>(?=<)", "\n", shown))
    assert "<" not in text and html.unescape(text) == note


def test_code_in_a_note_is_set_as_code():
    shown = as_typed("Set `A=1`:\n```sh\n  b\n```\n    c")
    assert [re.sub("<.*?>", "", code) for code in re.findall("<code>(.*?)</code>", shown, re.DOTALL)] == [
        "`A=1`",
        "  b\n",
        "    c",
    ]


def test_an_escape_in_a_note_hides_no_secret(client):
    link = post(client, unknown_error("cipher"))
    client.post(f"{link}/feedback", data={"fix": f"{SECRET[:9]}\\033[0m{SECRET[9:]}"})
    assert SECRET[9:] not in stored_notes(client, link)[0]


def test_released_votes_all_survive_and_each_counts(tmp_path):
    path = shutil.copy(RELEASE / "triage.db", tmp_path)
    columns = "fingerprint, report, created, verdict, cause, fix, author, failure"
    with closing(connect(path)) as db:
        db.execute("update feedback set verdict = 'wrong'")
        db.execute(f"insert into feedback ({columns}) select {columns} from feedback")
        before = list(db.query(f"select id, {columns} from feedback"))
    with closing(open_database(path)) as db:
        assert list(db.query(f"select id, {columns} from feedback")) == before
        about = [(row["fingerprint"], row["cause"]) for row in before]
        assert feedback.feedback_on(db, *about[0]).wrong == about.count(about[0]) > 1


def test_a_person_keeps_one_vote_when_new_fingerprints_merge_and_masking_is_renewed(tmp_path, monkeypatch):
    with closing(open_database(tmp_path / "triage.db")) as db:
        for word, verdict in (("left", "right"), ("other", "wrong")):
            stored = store_report(db, triage.analyze(text=unknown_error(word)), source="api")
            feedback.add_feedback(db, stored.id, stored.report.failures[0], verdict, "", "", "ann")
        db.execute("delete from maskings")
    monkeypatch.setattr(fingerprint, "VERSION", "v99")
    monkeypatch.setattr(fingerprint, "parts_of", lambda *_: ["all alike"])
    with closing(open_database(tmp_path / "triage.db")) as db:
        said = feedback.feedback_on(db, fingerprint.fingerprint(["all alike"]), None, "ann")
    assert (said.right, said.wrong, said.mine) == (0, 1, "wrong")
