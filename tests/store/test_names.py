"""Hosts and failures that look alike."""

import shutil
from contextlib import closing

import pytest

import triage
from tests.compatibility.release import RELEASE
from triage.server.template_filters import clip_name
from triage.store import history
from triage.store.hosts import host_names, short_host
from triage.store.namesakes import differences
from triage.store.opening import open_database
from triage.store.reports import store_report


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("node07.cluster.local", "node07"),
        ("NODE07.", "node07"),
        ("..", ".."),
        ("8gpu-a.cluster", "8gpu-a"),
        ("10.0.0.7", "10.0.0.7"),
        ("10.0.0.7.nip.io", "10.0.0.7.nip.io"),
        ("::ffff:10.0.0.7", "::ffff:10.0.0.7"),
    ],
)
def test_a_short_name_has_no_domain_and_an_address_stays_whole(name, short):
    assert short_host(name) == short


@pytest.mark.parametrize(
    "names",
    [
        {"node07": "node07", "Node07.cluster": "node07", "node07.cluster.local": "node07", "node08.b": "node08"},
        {"node07": "node07", "node07.a": "node07.a", "node07.a.example.com": "node07.a", "node07.b.org": "node07.b"},
        {"n.gpu.east.org": "n.gpu.east", "n.gpu.west.org": "n.gpu.west", "n.cpu.east.org": "n.cpu"},
        {"10.0.0.7": "10.0.0.7", "10.0.0.8": "10.0.0.8"},
    ],
)
def test_spellings_are_one_host_unless_their_domains_disagree(names):
    assert host_names(names) == names


def test_a_long_name_keeps_what_tells_it_apart():
    assert clip_name("training-pool-a100-worker-0017", 14) == "…0-worker-0017"
    names = [f"experiments/run-{number}/attempt_0/logs/of/the/first/rank/stderr.log" for number in (17, 18, 27)]
    clipped = [clip_name(name, 30, names) for name in names]
    assert all(len(name) <= 30 and name.endswith("stderr.log") for name in clipped)
    assert [f"run-{number}" in name for number, name in zip((17, 18, 27), clipped, strict=True)] == [True] * 3


def test_failures_with_one_title_say_how_they_differ(tmp_path):
    def crash(function, error):
        return f'Traceback (most recent call last):\n  File "train.py", line 3, in {function}\nZorpError: {error}\n'

    logs = [crash("load", "it is bent"), crash("save", "it is bent"), crash("load", "it is torn"), crash("x", "alone")]
    with closing(open_database(tmp_path / "triage.db")) as db:
        stored = [store_report(db, triage.analyze(text=log), source="api") for log in logs]
        load, save, torn, alone = (entry.report.failures[0].fingerprint for entry in stored)
        assert differences(db, {load: "A", save: "A", alone: "B"}) == {
            load: "raised in train.py:load",
            save: "raised in train.py:save",
        }
        assert differences(db, {load: "A", torn: "A", "v1:expired": "A"}) == {
            load: "“ZorpError: it is bent”",
            torn: "“ZorpError: it is torn”",
        }


def test_the_released_groups_get_their_titles_and_signatures(tmp_path):
    with closing(open_database(shutil.copy(RELEASE / "triage.db", tmp_path))) as db:
        groups = history.groups(db, "count", False, 100)
        signatures = {group.fingerprint: history.latest_failure(db, group).signature for group in groups}
        titles = {group.fingerprint: group.shown_title for group in groups}
        assert groups and all(signatures.values()) and history.signatures(db, [*signatures]) == signatures
        assert history.commonest_titled(db, [*titles.values()], 100) == titles
