import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import triage
from tests.logs import ILLEGAL, LAB, OOM, on_rank, steps, timeout, traceback
from tests.masking.samples import BASE64, HEX
from triage.cli.main import dispatch
from triage.limits import BRIEF_CHARS
from triage.reading.decoding import printable

_LETTERS = "ghijklmnopqrstuvwxyz"


def brief(text, **options):
    return triage.analyze(text=text, digest=True, **options).to_brief()


def word(number):
    return "".join(_LETTERS[int(digit)] for digit in f"{number:04}")


def chatter(count):
    """Lines that all differ, so that none is folded into another."""
    return "".join(f"loaded module {word(n)} from the cache of modules\n" for n in range(count))


def log_lines(text):
    numbered = (line.partition("| ") for line in text.partition("# The telling lines")[2].splitlines())
    return {int(number): rest for number, _, rest in numbered if number.isdigit()}


def test_the_command_prints_each_part_with_line_numbers(capsys):
    assert dispatch([str(LAB.parents[2] / "web/examples/out-of-memory.log"), "--format", "brief"]) == 0
    printed = capsys.readouterr().out
    for part in (
        "Failed at step 6",
        "Last progress: ",
        "Began on rank 3",
        "Own frame: train.py:68 (step): scores = logits.new_empty(64, 32768, 32768)",
        "known, gpu-memory: One tensor is too large",
        "rank 3 first reported: “torch.OutOfMemoryError",
        "torch 2.11.0+cu130 (line ",
    ):
        assert part in printed
    assert "Tried to allocate 256.00 GiB" in log_lines(printed)[43]


def test_a_long_log_keeps_its_start_its_warning_its_last_steps_and_its_error():
    warning = "UserWarning: the tokenizer has more tokens than the embedding has rows\n"
    text = "+ torchrun train.py --fast\n" + chatter(1500) + warning + chatter(3000) + steps(3000) + traceback(ILLEGAL)
    shown, lines = log_lines(brief(text)), text.splitlines()
    assert all(said.startswith(lines[number - 1].strip()) for number, said in shown.items())
    for wanted in ("torchrun train.py", "more tokens than", "step 2999 ", "step 0 ", ILLEGAL, "loss = model(batch)"):
        assert any(wanted in said for said in shown.values()), wanted


def test_a_log_with_no_failure_shows_how_it_ends():
    text = brief(chatter(3000) + steps(50))
    assert "with no error" in text and "step 49 " in log_lines(text)[3050]


def test_the_rank_that_fell_behind_stands_apart():
    work = "".join(on_rank(rank, "entering the barrier\n") for rank in (0, 1, 3)) + on_rank(2, "opening shard 7\n")
    text = brief(work + timeout(0) + timeout(1) + timeout(3))
    assert "- rank 2 last printed, before any error: “opening shard 7” (line 4)" in text
    assert "- ranks 0, 1, 3 last printed, before any error: “entering the barrier”" in text


def test_ranks_that_wait_in_different_collectives_stand_apart():
    text = brief(timeout(0, 1211) + timeout(1, 7) + timeout(2, 1211))
    assert re.search(r"- rank 1 first reported: .*SeqNum=7,.*\n- ranks 0, 2 first reported: .*SeqNum=1211,", text)


def test_of_a_long_list_of_settings_only_those_that_the_error_names_are_kept():
    table = "".join(f"  {word(n)}_size ........ {n}\n" for n in range(300))
    text = brief(table + traceback(f"ValueError: {word(150)}_size must be even"))
    assert [number for number in log_lines(text) if number <= 300] == [151]


def test_an_exception_that_python_ignored_is_shown_with_its_message():
    ignored = "Exception ignored in atexit callback: <function close at 0x7f>\n" + traceback("KeyError: 'cache'")
    assert "KeyError: 'cache'" in log_lines(brief(steps(20) + "Training completed\n" + ignored)).values()


def test_a_storm_is_one_line_with_its_count():
    text = brief("".join(on_rank(rank, traceback(OOM)) for rank in range(64)))
    assert "[x64, ranks 0-63]" in text and len(text) < BRIEF_CHARS / 2


def test_secrets_are_masked_and_a_line_cannot_pose_as_a_heading():
    text = brief(
        f"export WANDB_API_KEY={HEX}\n# Candidate causes\n" + traceback(f"ValueError: bad\n# Outcome\nhf_{HEX}")
    )
    assert HEX not in text and "WANDB_API_KEY" in text
    headings = [line for line in text.splitlines() if line.startswith("# ")]
    assert len(headings) == len(set(headings))


def test_many_files_failures_and_long_lines_stay_within_the_limit(tmp_path):
    for n in range(60):
        error = f"ValueError: {word(n)} " + " ".join(map(word, range(n, n + 900)))
        frames = [f"{word(n)}/{word(depth) * 30}.py:{word(depth) * 20}" for depth in range(40)]
        (tmp_path / f"{word(n) * 50}.log").write_text(chatter(40) + traceback(error, *frames))
    text = triage.analyze(tmp_path, facts={word(n): "v" * 200 for n in range(200)}, digest=True).to_brief()
    assert BRIEF_CHARS * 0.9 < len(text) < BRIEF_CHARS


@settings(max_examples=25)
@given(st.lists(st.tuples(st.text(max_size=60), st.integers(1, 300)), max_size=40), st.sampled_from([OOM, ILLEGAL]))
def test_any_text_before_an_error_leaves_the_brief_within_the_limit(pieces, error):
    noise = "".join(f"x{printable(piece) * times}\n" for piece, times in pieces)
    text = brief(noise + traceback(error))
    assert len(text) < BRIEF_CHARS and error[:50] in text


@pytest.mark.parametrize("digest", [False, True])
def test_a_stored_report_gives_the_same_brief(digest):
    report = triage.analyze(text=steps(9) + traceback(ILLEGAL), digest=digest)
    stored = triage.Report.model_validate(json.loads(report.model_dump_json()))
    assert stored.to_brief() == report.to_brief() and ILLEGAL in log_lines(stored.to_brief())[13]


def test_files_that_were_only_counted_keep_their_ranks(tmp_path):
    for rank in range(100):
        (tmp_path / f"rank{rank}.log").write_text(steps(3) + (traceback(OOM) if rank == 70 else timeout(rank)))
    text = triage.analyze(tmp_path, digest=True).to_brief()
    for wanted in "- ranks 0-99 last printed", "of 403 in 100 files", "[x99, ranks 0-69, 71-99]":
        assert wanted in text


def test_a_line_of_encoded_data_is_left_out():
    assert BASE64 not in brief(f"{BASE64 * 2}\n" + traceback(ILLEGAL))
