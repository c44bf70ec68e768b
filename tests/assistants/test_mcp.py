"""Through the SDK's own client: over standard input and output once, and otherwise in this process."""

import asyncio
import gzip
import os
import sys
import tarfile

import pytest
from mcp import Client, StdioServerParameters

from tests.logs import ILLEGAL, steps, traceback
from tests.masking.samples import BASE64, HEX
from triage.assistants import mcp_server
from triage.assistants.folders import AllowedFolders
from triage.cli.main import dispatch
from triage.data import locations
from triage.limits import BRIEF_CHARS

FAILED = f"torch 2.11.0\nexport WANDB_API_KEY={HEX}\n" + steps(8) + traceback(ILLEGAL)
PRIVATE = "ValueError: words from outside"


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    (folder / "bad.log").write_text(FAILED)
    (folder / "good.log").write_text("torch 2.10.0\n" + steps(20) + "Training completed\n")
    (tmp_path / "logs-private").mkdir()
    (tmp_path / "logs-private" / "x.log").write_text(traceback(PRIVATE))
    return folder


@pytest.fixture
def call(logs):
    server = mcp_server.build(AllowedFolders([logs]), None)

    async def once(tool, arguments):
        async with Client(server) as client:
            return await client.call_tool(tool, arguments)

    def call(tool, refused=False, **arguments):
        result = asyncio.run(once(tool, arguments))
        assert result.is_error == refused, result.content
        return result.content[0].text

    return call


def test_the_command_serves_four_read_only_tools_and_writes_nothing(logs):
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "triage", "mcp"],
        cwd=logs,
        env={"PYTHONPATH": str(locations.PACKAGE.parent)},
    )

    async def talk():
        async with Client(command) as client:
            return (await client.list_tools()).tools, await asyncio.gather(
                client.call_tool("diagnose", {"paths": ["bad.log"]}),
                client.call_tool("compare_runs", {"good": "good.log", "bad": "bad.log"}),
                client.call_tool("look_up_cause", {"query": "Xid 79"}),
                client.call_tool("read_lines", {"path": "bad.log", "line": 2, "before": 0, "after": 1}),
            )

    tools, results = asyncio.run(talk())
    assert {tool.name for tool in tools} == {"diagnose", "read_lines", "compare_runs", "look_up_cause"}
    assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
    brief, compared, code, lines = (result.content[0].text for result in results)
    assert f"14| {ILLEGAL}" in brief and "2.10.0" in compared and "bus" in code
    assert lines.startswith("2| export WANDB_API_KEY=") and lines.count("\n") == 1
    assert HEX not in brief + compared + lines
    assert sorted(os.listdir(logs)) == ["bad.log", "good.log"]


@pytest.mark.parametrize("name", ["plain.log", "packed.log.gz", "wide.log", "job.tar/plain.log"])
def test_the_cited_line_of_a_large_log_is_the_one_that_is_read(call, logs, name):
    text = steps(30_000) + FAILED + "cleaning up\n"
    (logs / "plain.log").write_text(text)
    (logs / "packed.log.gz").write_bytes(gzip.compress(text.encode(), 1))
    (logs / "wide.log").write_text(text, "utf-16")
    with tarfile.open(logs / "job.tar", "w") as archive:
        archive.add(logs / "plain.log", "plain.log")
    brief = call("diagnose", paths=[name.partition("/")[0]])
    cited = next(line.removeprefix("## ") for line in brief.splitlines() if line.startswith("## "))
    assert f"30014| {ILLEGAL}" in brief
    assert call("read_lines", path=cited, line=30_014, before=0, after=0) == f"30014| {ILLEGAL}"
    assert call("read_lines", path=name, line=15_001, before=0, after=0).startswith("15001| step 15000 ")
    assert "ends before line 99,999" in call("read_lines", refused=True, path=name, line=99_999)


def test_the_middle_of_a_private_key_is_masked(call, logs):
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + f"{BASE64}\n" * 30 + "-----END RSA PRIVATE KEY-----\n"
    (logs / "key.log").write_text(steps(30_000) + key)
    shown = call("read_lines", path="key.log", line=30_020, before=2, after=2)
    assert shown.startswith("30018| ") and BASE64 not in shown


def test_long_lines_are_cut_around_the_one_asked_for(call, logs):
    (logs / "wide.log").write_text(("word " * 300 + "\n") * 300)
    shown = call("read_lines", path="wide.log", line=150, before=100, after=100)
    assert "\n150| " in shown and "left out" in shown and len(shown) <= BRIEF_CHARS


def test_the_line_asked_for_is_shown_further_than_its_neighbours(call, logs):
    (logs / "config.log").write_text("".join("word " * 1000 + f"end{n}\n" for n in (1, 2)))
    shown = call("read_lines", path="config.log", line=2)
    assert "end2" in shown and "end1" not in shown


def test_redraws_do_not_crowd_out_the_error_that_ends_their_line(call, logs):
    (logs / "bar.log").write_text(
        "start\n" + "".join(f"\rbatch {n} of 3000" for n in range(3000)) + f"\r{ILLEGAL}\nend\n"
    )
    assert call("read_lines", path="bar.log", line=2) == f"1| start\n2| batch 2999 of 3000\n2| {ILLEGAL}\n3| end"


def test_a_name_without_its_folder_is_told_where_it_was_sought(call, logs):
    assert f"in {logs}; give its whole path" in call("read_lines", refused=True, path="rank1.log", line=1)


@pytest.mark.parametrize("path", ["../logs-private/x.log", "{outside}/x.log", "link.log", "linked/x.log", "job", "hop"])
def test_nothing_outside_the_folders_is_read(call, logs, path):
    outside = logs.parent / "logs-private"
    (logs / "link.log").symlink_to(outside / "x.log")
    (logs / "linked").symlink_to(outside)
    for folder, target in ("job", outside), ("hop", logs / "job"):
        (logs / folder).mkdir()
        (logs / folder / "more").symlink_to(target)
    path = path.format(outside=outside)
    said = call("diagnose", refused=True, paths=[path]) + call("compare_runs", refused=True, good="good.log", bad=path)
    assert said.count("folders that this server may read") == 2
    assert PRIVATE not in said + call("read_lines", refused=True, path=path, line=1)


def test_a_link_within_the_folders_is_followed(call, logs):
    (logs / "job").mkdir()
    (logs / "job" / "latest.log").symlink_to(logs / "bad.log")
    (logs / "job" / "again").symlink_to(logs / "job")
    assert ILLEGAL in call("diagnose", paths=["job"])


@pytest.mark.parametrize("path", ["-", "http://127.0.0.1:1/job.log", "missing.log", "pipe"])
def test_only_files_and_folders_are_sources(call, logs, path):
    os.mkfifo(logs / "pipe")
    assert "no such file" in call("diagnose", refused=True, paths=[path])
    assert "no such file" in call("read_lines", refused=True, path=path, line=1)


def test_a_cause_is_found_by_its_id_or_its_message(call):
    assert "Sources" in call("look_up_cause", query="allocation-larger-than-gpu")
    assert "CUDA_LAUNCH_BLOCKING" in call("look_up_cause", query=ILLEGAL)
    assert "no code or cause" in call("look_up_cause", refused=True, query="zzyzx")


def test_a_description_gives_the_nearest_causes(call):
    assert "first-collective-carries-no-data" in call("look_up_cause", query="training hangs at start")
    unrecognised = call("look_up_cause", query="ZorpError: the tokenizer lacks any padding")
    assert "None is confirmed" in unrecognised and "transformers-no-pad-token" in unrecognised
    assert "None is confirmed" not in call("look_up_cause", query=ILLEGAL)
    assert "the gasket is bent" in call("look_up_cause", query="ZorpError: the gasket is bent")


def test_a_missing_folder_is_a_wrong_call(tmp_path, capsys):
    assert dispatch(["mcp", str(tmp_path / "gone")]) == 2
    assert "no such folder" in capsys.readouterr().err
