"""The clock is the test's own: each of the follower's pauses takes one second, and lets the job write once."""

import io
import json
from types import SimpleNamespace

import pytest

from tests.jobs.samples import ECC, HEALTHY, ROOT, traceback, triage
from triage import analyze, limits
from triage.jobs import following
from triage.jobs.transcript import Transcript


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "job.log"
    path.write_text(HEALTHY)
    return path


@pytest.fixture
def follow_to_the_end(monkeypatch, log):
    """Gives the report, and the second at which it came."""

    def run(*steps, stall=None):
        pending, clock = list(steps), SimpleNamespace(now=0)

        def sleep(_):
            clock.now += 1
            assert clock.now < 200, "no failure was reported"
            step = pending.pop(0) if pending else ""
            if callable(step):
                step()
            elif step:
                with log.open("a") as file:
                    file.write(step)

        monkeypatch.setattr(following, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
        return following.first_failure([str(log)], None, None, None, stall), clock.now

    return run


@pytest.fixture
def follow(follow_to_the_end):
    return lambda *steps: follow_to_the_end(*steps)[0].failures[0]


def test_it_waits_for_the_fallout(follow, log):
    lines = (ROOT / "examples/illegal-access.log").read_text().splitlines(keepends=True)
    failure = follow(*("".join(lines[start : start + 25]) for start in range(0, len(lines), 25)))
    whole = analyze(log).failures[0]
    assert log.read_text().endswith(lines[-1])
    assert (failure.primary, failure.origin, failure.fallout) == (whole.primary, whole.origin, whole.fallout)


def test_more_handled_errors_than_are_parsed_do_not_end_the_watch(follow, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 0)
    monkeypatch.setattr(limits, "DISTINCT_LINES", 2)
    handled = "".join(f"KeyError: '{letter}'\n{HEALTHY}" for letter in "ghijklmnop")
    assert "ECC" in follow(handled + HEALTHY * 8, *[""] * 20, ECC).primary.text


def test_a_handled_error_is_passed_over(follow):
    handled = traceback("OSError: could not upload the metrics").replace("<module>", "upload")
    assert "ECC" in follow(handled, "", "", "", "", HEALTHY * 8, *[""] * 20, ECC).primary.text


def test_a_setup_step_that_failed_before_the_work_is_passed_over(follow, log):
    log.write_text(traceback("ModuleNotFoundError: No module named 'pynvml'"))
    assert "ECC" in follow("", "", HEALTHY, *[""] * 20, ECC).primary.text


def test_the_traceback_of_a_warning_is_passed_over(follow):
    warning = "".join(f"WARNING {line}\n" for line in traceback("OSError: could not list the cache").splitlines())
    assert "ECC" in follow(HEALTHY * 6 + warning, *[""] * 20, ECC).primary.text


@pytest.mark.parametrize("padding", [0, 20])
def test_truncation(follow, log, padding):
    failure = follow(lambda: log.write_text(ECC + "\n" * padding * 10))
    assert "ECC" in failure.primary.text and failure.primary.line == ECC.count("\n")


def test_rotation_in_the_middle_of_a_traceback(follow, log):
    *start, last = ECC.splitlines(keepends=True)

    def rotate():
        with log.open("a") as old:
            log.rename(log.with_suffix(".1"))
            old.write("".join(start))

    failure = follow(rotate, log.touch, last)
    assert failure.primary.line == 1 and len(failure.frames) == 2


def test_a_brief_gives_no_number_to_a_line_of_a_replaced_file():
    transcript = Transcript()
    transcript.add(b"loading the data\n")
    transcript.new_file()
    transcript.add(ECC.encode())
    report = analyze(("job.log", io.BytesIO(transcript.text())), digest=True)
    transcript.renumber(report, "job.log")
    assert "\n?| loading the data" in report.to_brief()


def test_a_log_that_does_not_exist_yet(follow, log):
    log.unlink()
    assert follow("", log.touch, ECC).category == "hardware"


def test_endless_fallout_does_not_hold_the_report_back(follow):
    lost = "[rank{0}]: RuntimeError: Connection closed by peer\n"
    assert "ECC" in follow(ECC, *map(lost.format, range(1, 300))).primary.text


def test_the_command(log):
    log.write_text(ECC)
    assert triage("--follow", "--settle", "0.1", "--exit-code", log).returncode == 12
    assert json.loads(triage("--follow", "--json", input=HEALTHY).stdout)["status"] == "ok"
    assert triage("--follow", input="").returncode == 2
    assert triage("--follow", log.parent).returncode == 2
    assert triage("--follow", log.parent / "no/such.log").returncode == 2


def test_a_brief_holds_the_telling_lines(log):
    early = "resuming from the snapshot of another tokenizer\n"
    log.write_text(early + HEALTHY * 20 + ECC)
    assert early in triage("--follow", "--settle", "0", "--format", "brief", log).stdout


@pytest.mark.parametrize(
    "lines",
    [
        (HEALTHY, "training finished\n"),
        ("Epoch 1/2, BCE 4.1\n", "Epoch 2/2, BCE 3.3\n"),
        ("", "node1:7:7 [0] NCCL INFO comm 0x1f83 rank 0 nranks 1 cudaDev 0 busId 2000 - Destroy COMPLETE\n"),
    ],
)
def test_it_ends_when_the_job_finishes(follow_to_the_end, log, lines):
    log.write_text("starting\n")
    report, when = follow_to_the_end(*lines, stall=5)
    assert (report.status, report.outcome, when) == ("ok", "finished", 12)


@pytest.mark.parametrize(
    "set_up",
    ["Successfully installed torch-2.11.0\n", "Done.\n", "Loading shards: 100%|####| 4/4 [00:09<00:00, 2s/it]\n"],
)
def test_the_end_of_the_set_up_is_not_the_jobs(follow, log, set_up):
    log.write_text(set_up)
    assert "ECC" in follow(*[""] * 30, HEALTHY, ECC).primary.text


STEPS = "".join(f"step {step} loss 1.{9 - step}\n" for step in range(1, 6))
FIRST_EPOCH = "Epoch 1/3\n" + "".join(f"step {step}/5 loss 1.{9 - step}\n" for step in range(1, 6))


@pytest.mark.parametrize(
    "stage",
    [
        STEPS + "Evaluation done\n",
        STEPS + "Stage 1 training complete\n",
        STEPS + "Eval metrics saved to out/metrics.json\n",
        FIRST_EPOCH + "Epoch 1 done\n",
        FIRST_EPOCH + "done\n",
    ],
)
def test_silence_after_a_stage_is_a_stall_and_no_finish(follow_to_the_end, log, stage):
    log.write_text(stage)
    report, when = follow_to_the_end(stall=60)
    assert (report.failures[0].cause.id, when) == ("job-stalled", 60)


@pytest.mark.parametrize(
    ("text", "stall", "seconds"),
    [
        (STEPS + "Done.\n", None, 180),
        (STEPS + "Done.\n", 60, 60),
        (STEPS + "Job finished at 05:17\n", None, 10),
        (STEPS + "training finished\nresults saved to out.json\n", None, 10),
        (FIRST_EPOCH.removeprefix("Epoch 1/3\n") + "metrics saved\n", None, 10),
    ],
)
def test_a_vaguer_finish_needs_a_longer_silence(follow_to_the_end, log, text, stall, seconds):
    log.write_text(text)
    report, when = follow_to_the_end(stall=stall)
    assert (report.outcome, when) == ("finished", seconds)


def test_a_crash_just_after_the_finish_is_reported(follow):
    assert "ECC" in follow("training finished\n", "", "", ECC).primary.text


def test_divergence_is_reported_while_the_job_goes_on(follow):
    assert follow(*(f"step {step} loss nan\n" for step in range(5, 300))).cause.id == "loss-not-finite"


def test_a_stall_is_counted_from_the_last_line(follow_to_the_end, log):
    log.write_text("")
    report, when = follow_to_the_end(*[""] * 40, HEALTHY, *[""] * 20, HEALTHY, stall=30)
    assert (report.failures[0].cause.id, when) == ("job-stalled", 92)


def test_a_dump_of_stacks_waits_for_the_stall(follow_to_the_end):
    dump = (
        'Timeout (0:05:00)!\nThread 0x7f00 (most recent call first):\n  File "/srv/train.py", line 52 in next_batch\n'
    )
    report, when = follow_to_the_end(dump, stall=60)
    assert "`next_batch`, train.py:52" in report.failures[0].primary.text and when == 61
