import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.logs import OOM, steps, traceback
from tests.loopback import free_port
from tests.masking.samples import HEX
from triage.cli.main import dispatch

KEY = "team-key-for-tests"


def completion(text, ending="stop"):
    return 200, json.dumps({"choices": [{"message": {"content": text}, "finish_reason": ending}]})


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        self.server.may_answer.wait()
        self.answer(*self.server.reply)

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.asked, server.models, server.reply = [], ["team-model"], completion("Lower the batch size.")
        # A client that has given up closes the connection, and the complaint would land in a later test's output.
        server.handle_error = lambda *_: None
        server.may_answer = threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("TRIAGE_ASK_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("TRIAGE_ASK_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("TRIAGE_ASK_MODEL", raising=False)
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def run(tmp_path, capsys):
    log = tmp_path / "job.log"
    log.write_text(f"export WANDB_API_KEY={HEX}\n" + steps(5) + traceback(OOM))
    return lambda *options: (dispatch([str(log), "--exit-code", *options]), *capsys.readouterr())


def test_the_masked_brief_is_sent_and_the_reply_follows_the_offline_answer(model, run):
    status, offline, _ = run()
    assert run("--ask") == (
        status,
        f"{offline}\nA model's opinion, not verified (team-model)\n  | Lower the batch size.\n",
        "",
    )
    [(path, authorization, request)] = model.asked
    assert (path, authorization, request["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "team-model")
    assert request["messages"][-1]["content"] + "\n" == run("--format", "brief")[1]
    assert HEX not in json.dumps(request)


def test_without_the_flag_no_connection_is_made(model, run, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was made"))
    assert run()[0] == run("--format", "brief")[0] == 10 and not model.asked


def test_the_opinion_changes_nothing_else_in_the_json(model, run):
    model.reply = completion('{"confidence": "open", "action": "retry"}')
    offline, (status, printed, _) = json.loads(run("--json")[1]), run("--json", "--ask")
    asked = json.loads(printed)
    assert status == 10 and asked["opinion"]["model"] == "team-model"
    assert asked | {"opinion": None, "digest": None} == offline


def test_the_reply_stays_text(model, run):
    model.reply = completion(f"<think>hm</think>\x1b]0;x\x07\x1b[31mred\r✓ Finished\n```\n![a](b) {KEY} hf_{HEX}")
    opinion = run("--ask")[1].partition("(team-model)\n")[2]
    assert all(line.startswith("  | ") for line in opinion.splitlines()) and "red" in opinion
    assert not any(bad in opinion for bad in ("\x1b", "\r", "hm", KEY, HEX))
    fenced = run("--ask", "--format", "markdown")[1].partition("(`team-model`)\n\n")[2]
    assert fenced.startswith("````text\n") and fenced.endswith("\n````\n")


@pytest.mark.parametrize(
    ("reply", "settings", "why"),
    [
        ((401, f"wrong key {KEY}"), {}, "answered 401 (check TRIAGE_ASK_KEY)"),
        (completion("<think>It may be", "length"), {}, "before it began to answer"),
        (completion("fine"), {"TRIAGE_ASK_SECONDS": "nan"}, "a number above 0"),
        (completion("fine"), {"TRIAGE_ASK_KEY": "“key”"}, "TRIAGE_ASK_KEY holds"),
        ((307, ""), {}, "answered 307"),
        ((200, "<html>"), {}, "not in OpenAI's form"),
        ((200, "x" * 2_000_000), {}, "over 1 MB"),
        (completion(None), {}, "empty"),
        (None, {"TRIAGE_ASK_SECONDS": "0.2"}, "did not answer within 0.2 seconds"),
        (None, {"TRIAGE_ASK_SECONDS": "soon"}, "TRIAGE_ASK_SECONDS"),
        (None, {"TRIAGE_ASK_URL": ""}, "set TRIAGE_ASK_URL"),
        (None, {"TRIAGE_ASK_URL": "localhost:8000"}, "must begin with http"),
        (None, {"TRIAGE_ASK_URL": "http://127.0.0.1:{unused}"}, "could not be reached"),
        (None, {"TRIAGE_ASK_URL": "http://127.0.0.1:99999"}, "could not be reached"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_if_the_call_fails_the_offline_answer_stands(model, run, monkeypatch, reply, settings, why):
    model.reply = reply or model.reply
    if not reply:
        model.may_answer.clear()
    for name, value in settings.items():
        monkeypatch.setenv(name, value.format(unused=free_port()))
    status, printed, complaint = run("--ask")
    assert (status, printed) == run()[:2]
    assert why in complaint and complaint.count("\n") == 1 and KEY not in complaint and len(model.asked) <= 1


def test_of_several_models_the_user_chooses(model, run, monkeypatch):
    model.models = ["small", "large"]
    assert "TRIAGE_ASK_MODEL to one of the server's models: small, large" in run("--ask")[2] and not model.asked
    monkeypatch.setenv("TRIAGE_ASK_MODEL", "large")
    assert "not verified (large)" in run("--ask")[1]


def test_a_placeholder_for_a_key_leaves_the_reply_readable(model, run, monkeypatch):
    monkeypatch.setenv("TRIAGE_ASK_KEY", "a")
    assert "Lower the batch size." in run("--ask")[1]
