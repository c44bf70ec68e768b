import csv
import gzip
import io
import json
import os
import shutil
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.jobs.samples import (
    ECC,
    HEALTHY,
    NETWORK,
    TRIAGE,
    USER_BUG,
    count,
    on_host,
    traceback,
    triage,
    write_fleet,
)
from triage import InputError
from triage.data import locations
from triage.fleet import release, summaries, table
from triage.store import fleet
from triage.store.opening import open_database


def test_the_contract(logs):
    for name, text in {"1.out": HEALTHY, "1.err": ECC, "2.out": HEALTHY, "2.err": "", "empty.log": ""}.items():
        (logs / name).write_text(text)
    (logs / "three").mkdir()
    (logs / "three/rank0.log").write_text(ECC)
    (logs / "4.log.gz").write_bytes(gzip.compress(USER_BUG.encode()))
    (logs / "core").write_bytes(b"\x7fELF" + bytes(range(256)))
    (logs / "dangling.log").symlink_to("nowhere")
    (logs / ".hidden").write_text(ECC)
    os.mkfifo(logs / "pipe")
    for _ in range(2):
        summary = json.loads(triage("scan", logs, "--db", logs / "triage.db", "--json").stdout)
        assert (summary["jobs"], summary["failed"], summary["unreadable"]) == (8, 3, 3)
        assert [group["count"] for group in summary["groups"]] == [2, 1] and summary["groups"][0]["fix"]
        assert [problem["job"] for problem in summary["problems"]] == ["core", "dangling.log", "pipe"]
        assert [group["jobs"] for group in summary["groups"]] == [["1.out", "three/"], ["4.log"]]
        assert summary["empty"] == 1
        assert count(logs / "triage.db", "reports") == 3


def test_a_rescan_reads_only_what_changed(scan, logs, tmp_path):
    for name, text in {"a.log": ECC, "b.out": HEALTHY, "c.log": USER_BUG, "d.log": USER_BUG}.items():
        (logs / name).write_text(text)
    assert scan().read == 4
    again = scan()
    assert (again.read, again.jobs, again.failed) == (0, 4, 3) and not any(group.new for group in again.groups)
    (logs / "b.err").write_text(NETWORK)
    (logs / "c.log").write_text(HEALTHY)
    (logs / "a.log").rename(tmp_path / "a.log")
    later = scan()
    assert (later.read, later.jobs, later.failed) == (2, 3, 2)
    assert {group.example: group.new for group in later.groups if group.category == "network"} == {"b.out": True}
    assert "New since the last scan\n" in table.as_table(later, 10, 100, False)
    (tmp_path / "a.log").rename(logs / "a.log")
    assert (scan().failed, count(tmp_path / "triage.db", "reports")) == (3, 3)


NESTED = {
    "team/a/slurm-1.out": HEALTHY,
    "team/a/slurm-1.err": ECC,
    "team/a/slurm-2.out": HEALTHY,
    "team/b/run/rank0.log": HEALTHY,
    "team/b/run/rank1.log": USER_BUG,
    "team/b/run/config.json": "{}",
    "team/train.py": USER_BUG,
    "team/train.py.orig": USER_BUG,
    "team/.git/logs/HEAD": USER_BUG,
    "tools/venv/lib/site-packages/x/build.log": USER_BUG,
    "tools/launch": "#!/bin/sh\n" + USER_BUG,
    "weights/step_10/shard0": "\x01\0\0\x02",
}


def assert_is_the_nested_tree(summary):
    assert (summary.jobs, summary.failed, summary.unreadable, summary.crowded_folders) == (3, 2, 0, {})
    assert sorted(summary.jobs_by_fingerprint.values()) == [["team/a/slurm-1.out"], ["team/b/run/"]]


@pytest.fixture
def nested(logs):
    for name, text in NESTED.items():
        (logs / name).parent.mkdir(parents=True, exist_ok=True)
        (logs / name).write_text(text)
    return logs


def test_a_recursive_scan_finds_jobs_at_any_depth_and_then_what_changed(scan, nested):
    assert_is_the_nested_tree(scan(recursive=True))
    assert scan(recursive=True).read == 0
    (nested / "team/b/run/rank1.log").unlink()
    later = scan(recursive=True)
    assert (later.read, later.jobs, later.failed) == (1, 3, 1)


def test_links_neither_loop_nor_count_a_job_twice(scan, nested, tmp_path):
    (tmp_path / "beside.log").write_text(ECC)
    links = {"team/a/up": "..", "above": "..", "self": "self", "a-link": "team/b", "latest.log": "team/a/slurm-1.err"}
    for name, target in links.items():
        (nested / name).symlink_to(target)
    (tmp_path / "other-disk").mkdir()
    (tmp_path / "other-disk/job.log").write_text(HEALTHY)
    (tmp_path / "other-disk/back").symlink_to(nested)
    (nested / "more").symlink_to(tmp_path / "other-disk")
    summary = scan(recursive=True)
    assert (summary.jobs, summary.failed, [problem["job"] for problem in summary.problems]) == (5, 2, ["self"])
    assert sorted(summary.jobs_by_fingerprint.values()) == [["team/a/slurm-1.out"], ["team/b/run/"]]


def test_a_subfolder_of_many_jobs_is_pointed_out(nested, tmp_path):
    command = ["scan", nested, "--db", tmp_path / "triage.db", "--json", "--workers", 1]
    flat, deep = triage(*command), triage(*command, "--recursive")
    assert "team/ was read as one job but looks like 3; --recursive" in flat.stderr
    assert (deep.stderr, json.loads(deep.stdout)["jobs"]) == ("", 3)


def test_an_empty_job_is_not_unreadable_unless_a_file_of_it_is(scan, logs):
    (logs / "quiet").mkdir()
    for name, text in {"a.log": "", "b.log": "\n", "quiet/rank0.log": "", "c.out": ""}.items():
        (logs / name).write_text(text)
    (logs / "c.err").write_bytes(b"\x7fELF" + bytes(range(256)))
    assert "4 jobs: 0 failed, 1 unreadable, 3 empty" in table.as_table(scan(), 10, 100, False)
    (logs / "a.log").write_text(ECC)
    later = scan()
    assert (later.failed, later.empty) == (1, 2)


def test_a_change_deep_in_a_folder_is_seen(scan, logs):
    (logs / "job/node").mkdir(parents=True)
    (logs / "job/node/x.log").write_text(HEALTHY)
    assert scan().failed == 0
    (logs / "job/node/x.log").write_text(HEALTHY + ECC)
    assert scan().failed == 1


def test_a_changed_corpus_answers_again_without_reviving_deleted_reports(scan, logs, tmp_path):
    (logs / "a.log").write_text(ECC)
    (logs / "b.log").write_text(ECC)
    scan()
    with closing(open_database(tmp_path / "triage.db")) as db:
        db.execute("delete from reports where name = 'a.log'")
        db.execute("update scanned_jobs set stamp = stamp || '-older-corpus'")
    assert (scan().read, scan().failed, count(tmp_path / "triage.db", "reports")) == (2, 2, 1)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A copy of the package's code and data, which the digest takes for the real one."""
    names = ("PACKAGE", "SIGNATURES", "CORPUS")
    copy = SimpleNamespace(**{name: shutil.copytree(getattr(locations, name), tmp_path / name) for name in names})
    monkeypatch.setattr(release, "locations", copy)
    # Each scan is a new process in real use.
    monkeypatch.setattr(release, "_package_digest", release._package_digest.__wrapped__)
    return copy


def test_a_rescan_notices_a_new_release(scan, logs, tmp_path, installed):
    (logs / "a.log").write_text(ECC)
    assert scan().read == 1
    code = [installed.PACKAGE / name for name in ("engine.py", "knowledge/classifier.py", "authoring/training.py")]
    for file in (*code, next(installed.SIGNATURES.rglob("*.toml")), next(installed.CORPUS.rglob("*.toml"))):
        file.write_bytes(file.read_bytes() + b"# A fix.\n")
        assert (scan().read, scan().read) == (1, 0), file
    assert count(tmp_path / "triage.db", "reports") == 1


def test_the_digest_ignores_built_files_and_where_the_package_lies(installed, monkeypatch):
    for built in ("generated/index.json", "__pycache__/engine.pyc"):
        (installed.PACKAGE / built).parent.mkdir(exist_ok=True)
        (installed.PACKAGE / built).write_text("built")
    of_the_copy = release.digest([])
    monkeypatch.setattr(release, "locations", locations)
    assert release.digest([]) == of_the_copy


def test_the_digest_covers_the_name_and_text_of_a_teams_cause(tmp_path):
    digests = {release.digest([tmp_path])}
    for text in ("title = 'A'", "title = 'B'"):
        (tmp_path / "old.toml").write_text(text)
        digests.add(release.digest([tmp_path]))
    (tmp_path / "old.toml").rename(tmp_path / "new.toml")
    assert len(digests | {release.digest([tmp_path])}) == 4


def test_a_job_that_kills_its_worker_is_named_and_takes_no_other_with_it(scan, logs):
    write_fleet(logs, 40)
    (logs / "job-0007-poison.log").write_text(ECC)
    summary = scan()
    assert (summary.jobs, [problem["job"] for problem in summary.problems]) == (41, ["job-0007-poison.log"])


def test_suspect_hosts_allow_for_their_share_of_jobs(scan, logs, tmp_path):
    # Jobs, and failures among them.
    hosts = {"busy1": (200, ECC, 10), "bad1": (10, ECC, 6), "buggy1": (10, USER_BUG, 10), "unlucky1": (2, NETWORK, 1)}
    for host, (jobs, text, failures) in hosts.items():
        for job in range(jobs):
            (logs / f"{host}-{job}.log").write_text(on_host(host, text if job < failures else HEALTHY))
    summary = scan()
    [suspect] = summary.suspect_hosts
    assert (suspect.host, suspect.jobs, suspect.failures, suspect.expected) == ("bad1", 10, 6, 0.77)
    assert suspect.p_value == pytest.approx(6.7e-05, rel=0.02)
    assert "bad1: 6 hardware" in table.as_table(summary, 10, 100, False)
    with closing(open_database(tmp_path / "triage.db")) as db:
        assert (fleet.suspect_hosts(db), fleet.top_failures(db)) == ([suspect], summary.groups)


def test_hostile_names_stay_text(scan, logs, tmp_path):
    secret = "ghp_" + "a1B2" * 9
    for name in ("=cmd|' calc'!A0", "x;@SUM(1)", "\x1b[2Ja\n", "a", f"{secret}.log", os.fsdecode(b"\xff.log")):
        (logs / name).write_text("")
    (logs / "+1.log").write_text(traceback(f"ValueError: {secret}"))
    summary = scan()
    assert summary.jobs == 7
    sheet = summaries.as_csv(summary)
    cells = [cell for delimiter in ",;" for row in csv.reader(io.StringIO(sheet), delimiter=delimiter) for cell in row]
    assert "'+1.log" in cells and not any(cell.startswith(tuple("=+-@")) for cell in cells)
    for text in (sheet, table.as_table(summary, 10, 100, False), summaries.as_json(summary)):
        assert secret not in text and "\x1b" not in text
    assert secret.encode() not in (tmp_path / "triage.db").read_bytes()


def test_object_storage(scan):
    class Bucket(MemoryFileSystem):
        store, pseudo_dirs = {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("s3://"))

    fsspec.register_implementation("s3", Bucket, clobber=True)
    try:
        for name, text in {"1.out": HEALTHY, "1.err": ECC, "2/a.log": HEALTHY, "2/b.log": USER_BUG}.items():
            Bucket().pipe(f"/bucket/logs/{name}", text.encode())
        first = scan("s3://bucket/logs/")
        assert (first.jobs, first.failed, first.unreadable, scan("s3://bucket/logs").read) == (2, 2, 0, 0)
        Bucket().pipe("/bucket/logs/2/b.log", HEALTHY.encode())
        assert scan("s3://bucket/logs").failed == 1
        for name, text in NESTED.items():
            Bucket().pipe(f"/bucket/tree/{name}", text.encode())
        assert scan("s3://bucket/tree").crowded_folders == {"team/": 3}
        assert_is_the_nested_tree(scan("s3://bucket/tree", recursive=True))
        assert scan("s3://bucket/tree", recursive=True).read == 0
    finally:
        from fsspec.registry import _registry

        del _registry["s3"]


@pytest.mark.parametrize("victim", ["scan", "worker"])
def test_a_kill_loses_nothing_and_counts_nothing_twice(victim, logs, tmp_path):
    failed, database = write_fleet(logs, 480), tmp_path / "triage.db"
    open_database(database).close()
    command = [*TRIAGE, "scan", logs, "--db", database, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not count(database, "scanned_jobs"):
            assert process.poll() is None
            time.sleep(0.005)
        worker = subprocess.check_output(["pgrep", "--parent", str(process.pid), "--full", "spawn_main"]).split()[0]
        os.kill(process.pid if victim == "scan" else int(worker), 9)
        # The pipe closes only once every worker has gone too.
        output = process.stdout.read()
    summary = json.loads(subprocess.check_output(command) if victim == "scan" else output)
    assert (summary["jobs"], summary["failed"], summary["unreadable"]) == (480, failed, 0)
    assert count(database, "reports") == failed and all(group["new"] for group in summary["groups"])
    assert victim == "worker" or 0 < summary["read"] < 480


def test_bad_input(scan, logs, tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        scan(logs / "missing")
    (tmp_path / "triage.db").write_text("notes")
    with pytest.raises(InputError):
        scan()
    assert (tmp_path / "triage.db").read_text() == "notes"
