"""The fleet page follows a scanned job's result when that gets another answer."""

import re

import pytest

from tests.fleet.test_page import PAGE, section
from tests.fleet.test_work_list import write
from tests.server.support import AMBIGUOUS, client_for, unknown_error
from tests.server.test_need_a_cause import write_cause
from triage.server import rediagnosis


@pytest.fixture
def causes(tmp_path):
    (tmp_path / "causes").mkdir()
    return tmp_path / "causes"


@pytest.fixture
def client(tmp_path, causes, monkeypatch):
    monkeypatch.setattr(rediagnosis, "_PAGES_WAIT_SECONDS", 600)
    with client_for(tmp_path, corpus=(causes,)) as running:
        yield running


def test_the_work_list_takes_a_teams_cause_and_gives_it_up(client, scan, logs, causes):
    write(logs, {"a.log": unknown_error("piston"), "b.log": unknown_error("piston")})
    scan()
    assert "Delete the cache." not in client.get(PAGE).text
    write_cause(causes, "piston", "the piston is bent")
    page = client.get(PAGE).text
    assert "/causes/piston" in section(page, "top") and "Delete the cache." in section(page, "top")
    assert "configuration" in section(page, "categories")
    (causes / "piston.toml").unlink()
    assert "Delete the cache." not in client.get(PAGE).text


def test_a_rerun_that_is_scanned_without_the_teams_causes_meets_them(client, scan, logs, causes):
    write_cause(causes, "valve", "the valve is bent")
    write(logs, {"a.log": unknown_error("piston")}, days_ago=1)
    scan()
    assert "piston" in client.get("/history/unknown").text
    write(logs, {"a.log": unknown_error("valve")})
    scan()
    # A pass that began before the scan may answer the first view.
    client.get(PAGE)
    assert "Every stored failure has a cause" in client.get("/history/unknown").text
    assert "Delete the cache." in client.get(PAGE).text


def test_the_work_list_takes_an_answer_to_a_question(client, scan, logs):
    write(logs, {"a.log": AMBIGUOUS.decode()})
    scan()
    before, cause = section(client.get(PAGE).text, "top"), "/causes/te-mxfp8-on-sm120"
    link = re.search(r'href="(/r/\w+)"', before)[1]
    client.post(f"{link}/facts", data={"gpu": "5090", "transformer_engine": "2.5.0", "mxfp8": "yes"})
    assert cause not in before and cause in section(client.get(PAGE).text, "top")
