"""A finished draft matches its own failure on another run, and no other."""

import re
import tomllib
from pathlib import Path

import pytest

import triage
from tests.logs import first, traceback
from triage.authoring import examples
from triage.authoring.drafting import draft, suggest_id
from triage.knowledge.base import load, load_sound_files
from triage.knowledge.loading import read_folder

HANG = (Path(__file__).parents[2] / "examples/hung-rank.log").read_text()


def sealed(what):
    return f"ZorpError: the ledger of {what} is sealed by its keeper"


def finish(text, folder):
    """As a person would: the prose is written, and the patterns are left alone."""
    text = re.sub(r'category = ".*"', 'category = "hardware"', text).replace('"TODO', '"Now')
    (folder / "ours.toml").write_text(text.replace('confidence = "likely"', 'confidence = "known"'))


def is_taken(log, folder):
    failures = triage.analyze(text=log, corpus=folder).failures
    return any(failure.cause and failure.cause.id == "ours" for failure in failures)


def pattern_for(error):
    return re.compile(tomllib.loads(draft(first(traceback(error))))["signatures"][0], re.IGNORECASE)


def mistakes_in(folder):
    (cause,) = read_folder(folder).causes.values()
    return list(examples.mistakes(cause, load(folder), {}))


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ("run k3j9x2ab", "run zz81hq0c"),
        ("run qwhzkplm", "run aeiouaei"),
        ("run 'brisk-sunset'", "run 'calm-river-7'"),
        ("run_id=abcdefgh", "run_id=hgfedcba"),
        ("job llama_ft", "job 4411"),
        ("exp-20250101_120000-ab12cd", "sweep7"),
        ("3f2a9c1e-77b4-4c0d-9e21-aa10bc44de0f", "deadbeef-0000-4c0d-9e21-ffffffffffff"),
        ("'/data/my runs/a'", "'s3://bucket/b'"),
        (r"C:\Users\ann\data", "/home/bo/data"),
        ("weights.safetensors", "last.ckpt"),
        ("store.example.com:443", "10.0.0.7:8443"),
        ("ann@example.org", "bo@example.net"),
        ("Xid (PCI:0000:61:00): 13", "Xid (PCI:0000:b1:00): 13"),
        ("(7,)", "(2, 3, 4)"),
        ("2.5 GiB", "300 MiB"),
        ("-1", "12"),
        ("Tue Mar 4 10:00:01 2025", "Fri Dec 25 09:12:44 2026"),
    ],
)
def test_what_varies_is_left_open(one, another):
    pattern = pattern_for(sealed(one))
    assert pattern.search(sealed(another)) and not pattern.search(sealed(one).replace("sealed", "opened"))


def test_a_telling_message_is_known_wherever_it_is_raised(tmp_path):
    failure = first(traceback(sealed("run qwhzkplm")))
    assert suggest_id(failure) == "the-ledger-of-run-is-sealed"
    finish(draft(failure), tmp_path)
    assert mistakes_in(tmp_path) == [] and is_taken(sealed("run 7"), tmp_path)


@pytest.mark.parametrize(
    ("one", "another"), [("float16", "float32"), ("Conv2d", "Conv3d"), ("HTTP 403", "HTTP 503"), ("'lr'", "'lr_min'")]
)
def test_what_tells_failures_apart_is_kept(one, another):
    message = "ZorpError: the keeper of the ledger refuses "
    pattern = pattern_for(message + one)
    assert pattern.search(message + one) and not pattern.search(message + another)


@pytest.mark.parametrize(
    "error",
    [
        "ZorpTimeout: the request to the server timed out after 30 seconds",
        "TypeError: tuple indices must be integers or slices, not tuple",
        "ZorpError: Cmd('zorp') failed due to: exit code(128)",
        "KeyError: 'text'",
        "AssertionError",
    ],
)
def test_a_general_message_is_tied_to_its_place(tmp_path, error):
    here = traceback(error, "ledger/client.py:seal")
    finish(draft(first(here)), tmp_path)
    assert mistakes_in(tmp_path) == []
    assert is_taken(here.replace("/workspace", "/mnt/other").replace("line 57", "line 9"), tmp_path)
    assert not is_taken(traceback(error, "hub/download.py:fetch"), tmp_path)
    assert not is_taken(error, tmp_path)


def test_a_generated_file_may_have_another_name(tmp_path):
    def log(name):
        return traceback("KeyError: 'text'", f"cache/{name}.py:call")

    finish(draft(first(log("citgu5z5erg4ufqxhkvihbln3n6rvr3x"))), tmp_path)
    assert is_taken(log("cq7mzw2hhk3ypsnto6vxjurwq4ltzzyk"), tmp_path)


def test_a_watchdog_timeout_is_not_used_until_it_is_told_from_the_others(tmp_path):
    text, sign = draft(first(HANG)), "waiting for the ledger lock"
    finish(text, tmp_path)
    assert [mistake.what for mistake in load_sound_files(tmp_path).mistakes] == ["requires[1]: is still to be written"]
    assert not is_taken(HANG, tmp_path)
    text = re.sub(r"TODO: a line[^']*", sign, text).replace("examples = ['''\n", f"examples = ['''\n{sign}\n")
    finish(text, tmp_path)
    assert mistakes_in(tmp_path) == []
    assert is_taken(f"{sign}\n{HANG}", tmp_path) and not is_taken(HANG, tmp_path)


def test_a_timeout_with_a_cause_needs_more_than_its_place():
    error = "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 3/4 clients joined."
    failure = triage.analyze(text=traceback(error, "torch/distributed/rendezvous.py:_create_c10d_store")).failures[0]
    assert tomllib.loads(draft(failure))["requires"][-1]["pattern"].startswith("TODO")
