"""The Python interface: exceptions as input, and reports that show themselves."""

import io
import traceback

import pytest
from IPython.core.formatters import DisplayFormatter

import triage
from tests import logs
from tests.masking.samples import HEX
from triage.cli.main import dispatch


class Stalled(Exception):
    pass


def caught(error):
    try:
        raise error
    except BaseException as same:
        return same


def test_an_exception_gets_the_answer_of_its_printed_traceback():
    error = caught(RuntimeError(logs.OOM.partition(": ")[2]))
    [failure] = triage.analyze(error).failures
    [printed] = triage.analyze(text="".join(traceback.format_exception(error))).failures
    assert failure.category == "gpu-memory" and failure.frames[-1].source == "raise error"
    assert (failure.fingerprint, failure.cause) == (printed.fingerprint, printed.cause)


def test_the_cause_behind_a_wrapping_exception_is_found():
    wrapper = RuntimeError("the training step failed")
    wrapper.__cause__ = caught(RuntimeError(logs.ILLEGAL.partition(": ")[2]))
    assert "illegal memory access" in triage.analyze(caught(wrapper)).failures[0].primary.text


@pytest.mark.parametrize(
    "error",
    [Stalled(), Stalled("no data"), KeyboardInterrupt(), ValueError("\ud800"), ExceptionGroup("two", [KeyError(1)])],
)
def test_any_raised_exception_is_a_failure(error):
    assert triage.analyze(caught(error)).status == "failed"


@pytest.mark.parametrize("raised", [caught, lambda error: error])
def test_unrelated_members_of_a_group_are_failures_of_their_own(raised):
    members = [KeyError("mask"), ValueError("bad rate"), KeyError("mask"), RuntimeError("Connection closed by peer")]
    failures = triage.analyze(caught(ExceptionGroup("tasks", [*map(raised, members)]))).failures
    assert [failure.primary.text for failure in failures] == ["KeyError: 'mask'", "ValueError: bad rate"]
    assert [entry.text for entry in failures[0].fallout] == ["RuntimeError: Connection closed by peer"]


def test_an_exception_that_was_never_raised_is_never_ok():
    assert triage.analyze(RuntimeError("CUDA error: out of memory")).failures[0].category == "gpu-memory"
    assert triage.analyze(MemoryError()).failures[0].category == "host-resources"
    assert triage.analyze(KeyboardInterrupt()).outcome == "stopped"
    with pytest.raises(triage.InputError, match="once it is raised"):
        triage.analyze(type("stalled", (Exception,), {})("no data"))


@pytest.mark.parametrize("raised", [caught, lambda error: error])
@pytest.mark.parametrize(("module", "place"), [("__main__", ""), ("train", "main.<locals>.")])
def test_the_message_of_ones_own_exception_is_the_error(module, place, raised):
    kind = type("Stalled", (Exception,), {"__module__": module, "__qualname__": f"{place}Stalled"})
    error = kind("no data" + "\0\1\2" * 99)
    error.add_note("while reading shard 7")
    report = triage.analyze(raised(error))
    assert report.failures[0].primary.text.startswith(f"{module}.Stalled: no data") and "shard 7" in report.to_brief()


def test_only_an_exit_with_a_status_is_a_failure():
    assert [triage.analyze(caught(SystemExit(code))).status for code in (0, None, 3)] == ["ok", "ok", "failed"]


@pytest.mark.parametrize("source", [None, ValueError, (None, None, None), ("a.log", "b.log"), io.StringIO("text")])
def test_what_is_no_source_gets_an_error_that_says_what_is(source):
    with pytest.raises(triage.InputError, match="binary"):
        triage.analyze(source)


def test_a_secret_in_an_exception_is_masked():
    assert HEX not in triage.analyze(caught(ValueError(f"bad token hf_{HEX}"))).model_dump_json()


def test_a_report_renders_itself_as_the_command_does(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    (log := tmp_path / "job.log").write_text(logs.traceback(logs.OOM))
    report = triage.analyze(log)
    for options, text in ([], str(report)), (["--format", "markdown"], report.to_markdown()):
        dispatch([str(log), *options])
        assert capsys.readouterr().out == f"{text}\n"


def test_a_notebook_shows_markdown_and_a_console_text():
    report = triage.analyze(text=logs.traceback("ValueError: <img src=x> costs $1 or $2"))
    shown, _ = DisplayFormatter().format(report)
    assert shown == {"text/plain": report.to_text(), "text/markdown": report.to_markdown()}
