import pytest

import triage
from tests.logs import TIME_LIMIT, exited, on_rank, traceback
from triage.rendering import markdown, terminal


def run_to(last):
    return "".join(f"step {step}/1600 | loss: 2.1\n" for step in range(last - 4, last + 1))


@pytest.mark.parametrize(
    ("log", "headline", "tick"),
    [
        (run_to(1600), "Finished after 1,600 steps", True),
        (run_to(416) + TIME_LIMIT, "Stopped by the time limit at step 416 of 1,600", False),
        (run_to(1340), "Ends at step 1,340 of 1,600 with no error: still running, or killed without a word", False),
        (run_to(7) + traceback("KeyError: 'x'"), "Failed at step 7 of 1,600", False),
        (run_to(1600) + traceback("KeyError: 'x'"), "Failed after step 1,600 of 1,600", False),
        ("hello\n", "No failure found, and no sign of how the job ended", False),
    ],
)
def test_the_outcome_comes_first_and_only_a_finish_gets_a_tick(log, headline, tick):
    report = triage.analyze(text=log)
    screen, page = terminal.render(report, width=120), markdown.render(report)
    assert headline in screen.partition("\n")[0] and headline in page.partition("\n")[0]
    assert ("✓" in screen) == tick
    assert ("dmesg" in screen) == (report.status == "ok" and not tick)


def test_explain_shows_each_link_with_its_line():
    screen = terminal.render(triage.analyze(text=on_rank(2, traceback("KeyError: 'x'")) + exited(1, 0)), explain=True)
    assert "1. KeyError: 'x' (line 4)" in screen and "(line 5)" in screen and "wraps: " in screen
