"""Changes to a log that must not change its answer."""

import functools
import json
import random
import re

import pytest

import triage
from tests.logs import LAB, OOM, on_rank, steps, traceback

LOGS = {path.stem: path for folder in ("lab", "mesh") for path in sorted((LAB.parent / folder).glob("*.log"))}
FAILED = [name for name, path in LOGS.items() if json.loads(path.with_suffix(".json").read_text())["crash"]]
CAUGHT = "WARNING the cache is stale, rebuilding it\n" + traceback("ValueError: bad header", top="load_cache")
SETUP = traceback("ModuleNotFoundError: No module named 'pynvml'", script="probe.py")
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "juniper"]
WORK = ["processed shard {} of the mixture", "Schritt {} erledigt, weiter geht es", "tick={} queue drained again"]


def work(count, start=0, form=WORK[0]):
    return "".join(form.format(number) + "\n" for number in range(start, start + count))


def noise(seed, count):
    rng = random.Random(seed)
    return "".join(f"WARNING error decoding {'_'.join(rng.sample(WORDS, 4))}.jpg, skipping\n" for _ in range(count))


def answer(text):
    report = triage.analyze(text=text)
    return report.outcome, [(f.fingerprint, f.origin.rank, f.category, f.confidence, f.action) for f in report.failures]


@functools.cache
def plain(name):
    text = "".join(line.split("\r")[-1] + "\n" for line in LOGS[name].read_bytes().decode().split("\n"))
    return text, answer(text)


HISTORIES = {
    "an_error_that_was_caught_earlier_is_no_cause": lambda log: work(30) + CAUGHT + work(300, 30) + log,
    "a_failed_setup_step_is_no_cause": lambda log: SETUP + work(300) + log,
    "warnings_are_no_cause": lambda log: work(300) + noise(0, 300) + log,
    "output_that_is_flushed_late_revives_nothing": lambda log: work(30) + log + work(400, 30),
    "a_script_that_goes_on_finishes_nothing": lambda log: log + "copying results to storage\nDone.\n",
    "an_earlier_run_is_no_cause": lambda log: (
        "nohup: ignoring input\n" + traceback(OOM) + "nohup: ignoring input\n" + log
    ),
}


@pytest.mark.parametrize("rule", HISTORIES)
def test_history(rule):
    assert [name for name in FAILED if answer(HISTORIES[rule](plain(name)[0])) != plain(name)[1]] == []


@pytest.mark.parametrize("form", WORK)
def test_work_is_structure_and_not_vocabulary(form):
    assert triage.analyze(text=work(30, form=form) + CAUGHT + work(30, 30, form)).outcome == "unfinished"
    assert triage.analyze(text=work(30, form=form) + CAUGHT).status == "failed"


@pytest.mark.parametrize("seed", range(3))
def test_noise_between_the_lines_changes_nothing(seed):
    rng = random.Random(seed)

    def noisy(text):
        return re.sub(
            r"(?m)^(?=.* INFO .*(?:step|iteration) \d)", lambda _: noise(rng.random(), rng.randrange(4)), text
        )

    assert [name for name in FAILED if answer(noisy(plain(name)[0])) != plain(name)[1]] == []


@pytest.mark.parametrize("name", [name for name in FAILED if "[default" in LOGS[name].read_text()])
def test_a_launchers_prefix_adds_nothing_where_ranks_name_themselves(name):
    text, (outcome, failures) = plain(name)
    bare_outcome, bare = answer(re.sub(r"\[default\d+\]:", "", text))
    assert (bare_outcome, bare[0][0]) == (outcome, failures[0][0])
    assert bare[0][1] in (None, failures[0][1])


@pytest.mark.parametrize("seed", range(5))
def test_renumbering_the_ranks_renumbers_the_culprit(seed):
    order = random.Random(seed).sample(range(4), 4)
    number = re.compile(
        r"(?<=\[rank)\d|(?<=\[default)\d|(?<=Rank )\d|(?<=local_rank: )\d|(?<=rank      : )\d|(?<=\brank )\d"
    )
    for name in ("lab-b3b2", "lab-c584", "lab-d718", "lab-7fb9"):
        text, (_, failures) = plain(name)
        renumbered = triage.analyze(text=number.sub(lambda found: str(order[int(found[0])]), text)).failures[0]
        assert renumbered.origin.rank == order[failures[0][1]]


@pytest.mark.parametrize("seed", range(5))
def test_interleaving_other_ranks_work_never_revives_a_dead_one(seed):
    rng = random.Random(seed)
    dead, others = (
        on_rank(5, traceback("KeyError: 'x'")).splitlines(True),
        steps(400, prefix="[rank0]: ").splitlines(True),
    )
    places = sorted(rng.randrange(40) for _ in dead)
    for shift, (place, line) in enumerate(zip(places, dead, strict=True)):
        others.insert(place + shift, line)
    assert triage.analyze(text="".join(others)).failures[0].origin.rank == 5


def test_a_host_with_a_long_domain_is_the_origin_and_no_part_of_the_fingerprint():
    hosts = [f"{name}.hsn.cm.site.lab.example.org" for name in ("x3103c0s7b0n0", "x3006c0s19b1n0")]
    one, other = (triage.analyze(text=f"{host}: rank 3 died from signal 11\n").failures[0] for host in hosts)
    assert one.fingerprint == other.fingerprint
    assert (one.origin.rank, one.origin.host) == (3, hosts[0])
