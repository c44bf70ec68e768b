"""Servers to test against, and logs to send them."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from triage.server.app import create_app
from triage.server.settings import Settings

ROOT = Path(__file__).parents[2]
HANG = (ROOT / "examples/hung-rank.log").read_bytes()
OUT_OF_MEMORY = (ROOT / "examples/out-of-memory.log").read_bytes()
AMBIGUOUS = (ROOT / "web/examples/one-line.log").read_bytes()
TOKEN = "a-token-for-these-tests"
SECRET = "hf_" + "aB3" * 12


def program(name, *folders):
    """Its path. Without it a test is skipped, but fails in CI."""
    if path := shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]])):
        return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {name}: run .ci/install-browser")


def unknown_error(word):
    return f'Traceback (most recent call last):\n  File "train.py", line 3, in {word}\nZorpError: the {word} is bent\n'


def client_for(folder, peer="127.0.0.1", **settings):
    """In this process, with no socket. The worker starts when it is first needed."""
    app = create_app(Settings(folder / "triage.db", workers=1, **settings))
    return TestClient(app, base_url="http://127.0.0.1:8000", client=(peer, 50000))


def post(client, log, **options):
    """Returns the result's link."""
    response = client.post("/api/triage", content=log, **options)
    assert response.status_code == 200, response.text
    return response.headers["location"]


@contextmanager
def serving(folder, *options, **environment):
    """The real command, on a free loopback port. Gives its address and its process, with what that `said_first`."""
    command = [sys.executable, "-m", "triage", "serve", "--port", "0", "--workers", "1", "--db", folder / "triage.db"]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRIAGE_")}
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True, env=inherited | environment) as run:
        try:
            run.said_first = ""
            while not (address := re.search(r"http://\S+(?=/ \(Ctrl)", said := run.stderr.readline())):
                assert said, run.said_first
                run.said_first += said
            yield address[0], run
        finally:
            run.terminate()
