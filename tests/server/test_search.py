"""The search for causes, and a cause's own page."""

import html
import re
import tomllib

import pytest

from tests.server.support import ROOT, SECRET, client_for, post
from triage.knowledge.messages import messages_of, plain_conditions
from triage.knowledge.prebuilt import generated

TEAM_CAUSE = """
title = "The shard cache is stale"
library = "loader"
category = "application"
explanation = "Its entries outlived their shards."
confirm = "List the cache."
signatures = ['E\\d{4}: \\w+ is wedged']
examples = ['[rank3]: ZorpError: E4711: <b>flange</b> or E4711: flange is wedged']
near_misses = ['RuntimeError: another failure']

[[remedy]]
text = "Delete the cache."
"""
FULL_CARD = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} GiB. GPU 0 has a total capacity of 79.18 GiB of"
    " which {} GiB is free. Including non-PyTorch memory, this process has {} GiB memory in use. Of the allocated"
    " memory {} GiB is allocated by PyTorch, and {} GiB is reserved by PyTorch but unallocated."
)
HUGE = FULL_CARD.format("232.83", "78.64", "0.51", "0.01", "0.01")
FRAGMENTED = FULL_CARD.format("2.00", "1.00", "78.10", "50.00", "27.50")


def search(client, q="", **filters):
    page = client.get("/causes", params={"q": q, **filters})
    assert page.status_code == 200
    return page.text


def found(client, q="", **filters):
    return re.findall(r'<li>\s*<a href="/causes/([\w.-]+)"', search(client, q, **filters))


def messages_in(page):
    return [html.unescape(message) for message in re.findall(r"<samp[^>]*>(.*?)</samp>", page, re.DOTALL)]


@pytest.fixture(scope="module")
def team_client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    (corpus := folder / "corpus").mkdir()
    (corpus / "stale-cache.toml").write_text(TEAM_CAUSE)
    with client_for(folder, corpus=(corpus,)) as running:
        yield running


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RuntimeError: CUDA error: out of memory", "cuda-allocation-failed"),
        ("GPU has fallen off the bus", "gpu-fell-off-the-bus"),
        ("segfault", "killed-by-sigsegv"),
        ("training hangs at start", "first-collective-carries-no-data"),
        ("OOM", "gpu-out-of-memory"),
        ("job hit the wall time", "slurm-time-limit"),
        ("torch can't see my gpu", "no-gpu-visible"),
        ("vllm says context doesn't fit in kv cache", "vllm-kv-cache-too-small"),
        ("spot instance got reclaimed", "slurm-preempted"),
        ("the card is overheating", "gpu-thermal-or-power-slowdown"),
        ("wsl2 has no access", "wsl-sees-no-gpu"),
        ("safetens", "safetensors-file-damaged"),
    ],
)
def test_the_right_cause_is_in_the_first_three(client, text, cause):
    assert cause in found(client, text)[:3]


def test_the_engine_tells_apart_errors_that_have_the_same_words(client):
    assert found(client, HUGE)[0] == "allocation-larger-than-gpu"
    assert found(client, FRAGMENTED)[0] == "gpu-memory-fragmented"
    assert search(client, HUGE).count("Matches this error") == 1
    assert "Matches this error" not in search(client, "segfault")


def test_a_gpu_only_leaves_causes_out(client):
    for text in ("GPU has fallen off the bus", "fp8 out of memory", "nccl timeout"):
        everywhere, on_h100 = found(client, text), found(client, text, gpu="H100")
        kept = [cause for cause in everywhere if cause in on_h100]
        assert kept[0] == everywhere[0] and on_h100[: len(kept)] == kept


def test_a_best_match_that_a_filter_leaves_out_is_named(client):
    page = search(client, "GPU has fallen off the bus", library="nccl")
    assert re.search(r'leave out the best match: <a href="/causes/gpu-fell-off-the-bus"', page)
    assert "leave out" not in search(client, "GPU has fallen off the bus", category="hardware")


def test_a_pattern_that_matches_any_error_does_not_make_a_hit(client):
    assert not found(client, "ZorpError: the gasket is bent")


def test_a_secret_is_masked_even_where_a_long_search_is_cut(client):
    for padding in (0, 990):
        assert SECRET[:12] not in search(client, "x " * padding + SECRET)


def test_a_hit_shows_the_message_most_like_the_search(client):
    assert "Segmentation fault" in messages_in(search(client, "segfault"))[0]
    assert "fallen off the bus" in messages_in(search(client, "fallen off the bus"))[0]


def test_a_causes_page_shows_messages_and_no_pattern(client):
    page = client.get("/causes/transformers-name-removed").text
    assert any(message.startswith("ImportError: cannot import name") for message in messages_in(page))
    assert "(?" not in page


def test_every_cause_can_be_shown(client):
    site = client.app.state.site
    knowledge = site.knowledge
    for cause in knowledge.causes.values():
        shown = {"described": cause.describe(), "conditions": plain_conditions(cause), "messages": []}
        shown |= {"rows": [], "differences": {}, "kinds": 0}
        assert b"{{" not in site.page("cause", cause=cause, **shown).body, cause.id
        assert messages_of(cause, knowledge), cause.id


def test_the_index_that_every_command_loads_has_no_examples():
    assert not any("examples" in entry or '"examples"' in entry["rest"] for entry in generated("index")["causes"])


def test_the_vocabulary_and_the_benchmark_name_what_exists(client):
    knowledge = client.app.state.site.knowledge
    common = generated("search")["vocabulary"]["libraries"]["common"]
    assert set(common) <= {cause.library for cause in knowledge.causes.values()}
    sets = tomllib.loads((ROOT / "benchmarks/search_descriptions.toml").read_text())
    labels = {name for queries in sets.values() for right in queries.values() for name in right}
    assert generated("search")["complaints"].keys() <= knowledge.causes.keys()
    assert not [name for name in labels if not knowledge.cause(name)]


def test_a_teams_pattern_is_tried_on_a_search(team_client):
    assert found(team_client, "E0042: sprocket is wedged")[0] == "stale-cache"


def test_a_cause_counts_only_its_own_results(team_client):
    links = [post(team_client, log) for log in (HUGE, FRAGMENTED, FRAGMENTED, FRAGMENTED)]
    reports = [team_client.get(link.replace("/r/", "/api/reports/")).json() for link in links]
    assert len({report["failures"][0]["fingerprint"] for report in reports}) == 1
    huge, fragmented = (
        team_client.get(f"/causes/{name}").text for name in ("allocation-larger-than-gpu", "gpu-memory-fragmented")
    )
    assert "1 time, last" in huge and "another answer 3 times" in huge
    assert "3 times, last" in fragmented and "another answer 1 time." in fragmented
