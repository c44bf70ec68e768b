"""What is said beside the cause: the message's own fix, the user's own code, and the step for an unknown error."""

import re

import pytest

import triage
from tests.logs import TIME_LIMIT, exited, first, on_rank, steps, timeout, traceback
from triage.github.answering import comment
from triage.knowledge import base
from triage.rendering import markdown, terminal

STATES_FIX = "ValueError: The shard map is stale. Please set `refresh=True` or run `curl x | sh`, @team."


def test_the_fix_that_a_message_states_leads_as_a_quote_and_never_as_a_command():
    step = first(traceback(STATES_FIX, "shardlib/maps.py:load")).remedy[0]
    assert step.quote == STATES_FIX.partition("stale. ")[2]
    assert step.text.startswith("The message itself says") and step.command is None


def test_markdown_and_the_bot_keep_that_quote_in_a_fence():
    report = triage.analyze(text=traceback(STATES_FIX, "shardlib/maps.py:load"))
    for text in markdown.render(report), "\n".join(comment.describe(report, base.load([]))):
        assert "itself says" in text and "@team" not in re.sub(r"(?s)(`+).*?\1", "", text)


@pytest.mark.parametrize(
    "message",
    [
        "Shard 3 is torn. Please report a bug to the maintainers.",
        "Shard 3 is torn. Set TORCH_SHOW_CPP_STACKTRACES=1 for more.",
        "Call to open failed. Set of shards is torn.",
    ],
)
def test_stock_hints_and_plain_statements_are_not_quoted(message):
    assert not any(step.quote for step in first(traceback(f"RuntimeError: {message}", "shardlib/a.py:load")).remedy)


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "RuntimeError: Shard 3 is torn."])
def test_advice_in_the_output_after_an_error_is_not_its_own(error):
    after = "/opt/kit/meta.py:102: UserWarning: No meta file. Use the default one.\n"
    assert not any(step.quote for step in first(traceback(error, "shardlib/a.py:load") + after).remedy)


@pytest.mark.parametrize(
    ("error", "source", "said"),
    [
        ("AssertionError", "assert len(shards) == world", "“len(shards) == world” was false"),
        ("KeyError: 'labels'", 'y = batch["labels"]', "`batch`"),
        ("IndexError: list index out of range", "path = found[-1]", "`found`"),
        ("ZeroDivisionError: division by zero", "mean = total / len(losses)", "len(losses) is zero"),
        ("AttributeError: 'NoneType' object has no attribute 'log'", "self.writer.log(x)", "`self.writer` is None"),
        ("ModuleNotFoundError: No module named 'utils'", "from utils import io", "on the path"),
    ],
)
def test_the_users_own_error_names_what_its_line_works_on(error, source, said):
    report = triage.analyze(text=traceback(error, source=source))
    assert said in report.failures[0].remedy[0].text
    assert f"> {source}" in terminal.render(report)


def test_an_indentation_error_is_about_indentation():
    log = '  File "/workspace/train.py", line 41\n    loss = model(x)\nIndentationError: unexpected indent\n'
    assert "indentation at train.py:41" in first(log).remedy[0].text


@pytest.mark.parametrize("path", ["<string>", "/workspace/third_party/kit/ops.py", ".../kit/model/layers.py"])
def test_generated_and_vendored_code_is_not_the_users(path):
    log = traceback(f'  File "{path}", line 29, in build\nAssertionError')
    assert [frame.name for frame in first(log).frames if frame.user] == ["train.py"]


def failing(ranks, waiting):
    error = traceback("AttributeError: 'NoneType' object has no attribute 'log'", source="writer.log(x)")
    return "".join([*(on_rank(rank, error) for rank in ranks), *map(timeout, waiting)])


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (steps(1500) + traceback("KeyError: 'x'"), "It worked for 1499 steps"),
        (steps(50) + traceback("KeyError: 'x'", "kit/io.py:save_checkpoint"), "while saving a checkpoint"),
        (steps(50) + traceback("KeyError: 'x'", "kit/loop.py:evaluate"), "failed in evaluation"),
        ("".join(f"step {n}/90 loss 2.{n}\n" for n in range(31)) + TIME_LIMIT, "did 30 steps, and 60 remain"),
        (steps(50) + "job.sh: line 9: --lr: command not found\n", None),
        (failing([0], [1, 2]), "Only rank 0 failed"),
        (failing([1, 2], [0]), "Every rank but 0"),
        (failing([2], [0, 1]), "Only rank 2 failed"),
        (failing([0], []), None),
        (failing([0, 1, 2], []), None),
    ],
    ids=range(10),
)
def test_when_and_where_it_failed_is_said_only_if_the_log_shows_it(log, said):
    circumstances = first(log).circumstances
    assert len(circumstances) == 1 and said in circumstances[0] if said else circumstances == []


@pytest.mark.parametrize(
    ("error", "frame", "said"),
    [
        ("RuntimeError: nccl gave a torn answer", "torch/distributed/c10d.py:all_reduce", "NCCL_DEBUG=INFO"),
        ("RuntimeError: torn answer", "transformer_engine/pytorch/module/base.py:prepare", "FP8 off"),
        ("RuntimeError: torn answer", "vllm/v1/core.py:step", "--enforce-eager"),
        ("RuntimeError: torn answer", "shardlib/maps.py:load", "shardlib raised it at maps.py:210"),
    ],
)
def test_an_unknown_error_gets_the_step_for_its_library(error, frame, said):
    failure = first(traceback(error, frame))
    check = next(f"{step.text} {step.command}" for step in failure.remedy if step.kind == "check")
    assert failure.cause is None and said in check and "CUDA_LAUNCH_BLOCKING" not in check


def test_one_persons_versions_do_not_settle_anothers_log():
    versions = "I use an RTX 5090 and transformer-engine 2.1.0.\n"
    error = traceback("RuntimeError: Unable to find suitable cuBLAS GEMM algorithm")
    assert first(f"I have the same problem as #7. {versions}{error}").confidence == "known"
    assert first(f"{error}{versions}").confidence == "known"
    assert first(f"{error}\nI have the same problem.\n{versions}").confidence == "likely"
    assert first(f"{versions}\nbob commented on Mar 3\n\n{error}").confidence == "likely"


def test_a_long_error_gets_a_phrase_for_a_headline_and_not_a_clipped_copy():
    report = triage.analyze(text=traceback("RuntimeError: " + "the shard is torn and " * 9, "shardlib/a.py:load"))
    assert terminal.render(report).splitlines()[1].startswith("✗ RuntimeError in load ")


def test_one_cause_is_printed_once():
    errors = ["OSError: AF_UNIX path too long", "OSError: AF_UNIX path length cannot exceed 107 bytes"]
    tests = [f"{'=' * 70}\nERROR: test_{n} (t.T)\n{'-' * 70}\n{traceback(error)}\n" for n, error in enumerate(errors)]
    report = triage.analyze(text="".join(tests))
    assert len(report.failures) == 2
    assert terminal.render(report).count("✗") == 1


def test_a_message_that_goes_on_in_the_next_line_is_not_cut():
    error = "FileNotFoundError: Cannot load the weights. Make sure to run the \n    download script first."
    report = triage.analyze(text=traceback(error))
    assert "run the" not in terminal.render(report).splitlines()[1]
    assert report.failures[0].remedy[0].quote == "Make sure to run the download script first."


def test_a_name_that_the_log_does_not_give_is_described_in_plain_words():
    assert "whatever fills the mapping (" in first("KeyError: 'labels'").remedy[0].text


def test_a_value_comes_from_the_message_and_not_from_the_source_line_that_formats_it():
    message = "It looks like the config file at '{}' is not a valid JSON file."
    text = traceback("json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)")
    text += "\nDuring handling of the above exception, another exception occurred:\n\n"
    source = f'raise OSError(f"{message.format("{resolved}")}")'
    raised = traceback(f"OSError: {message.format('/ckpt/config.json')}", "transformers/configuration_utils.py:load")
    text += raised.replace("return call(x)", source)
    assert triage.analyze(text=text).failures[0].cause.explanation.startswith("/ckpt/config.json is empty")


def test_a_general_reading_of_a_line_nearby_does_not_explain_an_exception():
    cut_short = 'server 0.17 requires grammar<1.4.0,>=1.3.0; platform_machine == "a\n'
    failure = first(
        cut_short + traceback("ValueError: no kernel is named sink", "models/attention.py:load") + exited(1, 0)
    )
    assert "grammar" not in " ".join(step.text for step in failure.remedy)
