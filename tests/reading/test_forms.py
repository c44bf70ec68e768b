"""The same failure gives the same fingerprint, rank and category in every form."""

import functools
import json

import pytest

import triage
from tests.forms import LOSSLESS, LOSSY
from tests.logs import ILLEGAL, LAB, first, identity, on_rank, traceback
from triage.knowledge.loading import read_built_in

LAB_LOGS = {path.stem: path.read_bytes().decode() for path in sorted(LAB.glob("*.log"))}


@functools.cache
def plain(text):
    return identity(triage.analyze(text.encode()))


@functools.cache
def corpus_examples():
    return [(path.stem, cause.examples[0]) for path, cause in read_built_in().causes.items()]


def changed_by(form, logs):
    return [name for name, text in logs if identity(triage.analyze(form(text))) != plain(text)]


@pytest.mark.parametrize("name", [*LOSSLESS, *LOSSY])
def test_lab_logs(name):
    assert changed_by({**LOSSLESS, **LOSSY}[name], LAB_LOGS.items()) == []


@pytest.mark.parametrize(("offset", "name"), list(enumerate(LOSSLESS)))
def test_corpus_examples(offset, name):
    assert changed_by(LOSSLESS[name], corpus_examples()[offset % 6 :: 6]) == []


@pytest.mark.parametrize("name", LOSSY)
def test_corpus_examples_keep_their_category_where_line_ends_are_lost(name):
    examples = corpus_examples()[::3]
    same = [
        [entry[1:] for entry in identity(triage.analyze(LOSSY[name](text)))] == [plain(text)[0][1:]]
        for _, text in examples
    ]
    assert sum(same) >= 0.93 * len(same)


def test_fingerprint_ignores_rank_host_day_and_install_path():
    log = traceback("RuntimeError: bad tile 12 at 0x7f52f997305d in /data/run7/a.bin", "ops/gemm.py:launch")
    other = log.replace("/opt/venv", "/home/ci/env").replace("12 at 0x7f52f997305d", "7 at 0x55aa").replace("run7", "x")
    stamped = "".join(f"node07: 2027-03-01 10:00:00 {line}\n" for line in on_rank(3, other).splitlines())
    assert first(log).fingerprint == first(stamped).fingerprint


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (traceback("KeyError: 'labels'"), traceback("KeyError: 'mask'")),
        (traceback(ILLEGAL, "ops/gemm.py:launch"), traceback(ILLEGAL, "ops/norm.py:launch")),
        ("failed (exitcode: -9) local_rank: 1", "failed (exitcode: -11) local_rank: 1"),
        ("NVRM: Xid (PCI:0000:3b:00): 79, pid=7, x", "NVRM: Xid (PCI:0000:3b:00): 48, pid=7, x"),
    ],
)
def test_different_failures_have_different_fingerprints(one, other):
    assert first(one).fingerprint != first(other).fingerprint


def test_fingerprints_are_pinned():
    """Stored histories rest on these. To change them, raise the fingerprint's version."""
    assert first(traceback(ILLEGAL, "ops/gemm.py:launch")).fingerprint == "v1:6f50f88a6063"
    assert first(LAB_LOGS["lab-b3b2"]).fingerprint == "v1:da58230abf74"


def test_generic_only_without_frames():
    assert first(LAB_LOGS["lab-b3b2"]).generic
    assert not first(traceback(ILLEGAL, "ops/gemm.py:launch")).generic


@pytest.mark.parametrize(
    "prose",
    [
        "I sometimes get a CUDA error: out of memory when I raise the batch size. Is that expected?",
        "Does the new release avoid the illegal memory access was encountered problem?",
        "Add a hint when users hit `RuntimeError: CUDA error: invalid device ordinal` at start-up.",
    ],
)
def test_prose_that_mentions_an_error_is_no_failure(prose):
    assert triage.analyze(text=prose).status == "ok"


def test_a_bare_error_line_is_a_failure():
    assert first(f"It stops with\n\n{ILLEGAL}\n").primary.line == 3


@pytest.mark.parametrize(("prefix", "rank"), [("", 3), ("[rank5]: ", 5)])
def test_a_records_fields_count_unless_its_message_has_its_own(prefix, rank):
    lines = traceback("KeyError: 'x'").splitlines()
    failure = first("".join(json.dumps({"message": prefix + line, "rank": 3, "host": "n1"}) + "\n" for line in lines))
    assert (failure.origin.rank, failure.origin.host) == (rank, "n1")
    assert failure.excerpt[0].text.startswith("[host=n1] [rank3]: ")


@pytest.mark.parametrize("name", ["ansi", "docker-json"])
def test_an_error_that_ends_in_a_json_body(name):
    log = traceback('RuntimeError: the shard server said 404, {"detail":"no such shard"}')
    assert changed_by(LOSSLESS[name], [("json body", log)]) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("details", 'Traceback (most recent call last):\n  File "a.py", line 3, in f\nOSError: {"detail":"gone"}\n'),
        ("cut-off-last-line", "TypeError: only integer tensors of a single element can be converted to an index\n"),
    ],
)
def test_a_short_log_survives_its_form(name, text):
    assert changed_by(LOSSLESS[name], [(name, text)]) == []
