"""Only what led to the ending is a failure."""

import io

import pytest

import triage
from tests.logs import OOM, SETTINGS, TIME_LIMIT, exited, first, on_rank, steps, traceback

SETUP = traceback("ModuleNotFoundError: No module named 'dataclasses'", script="probe.py")
WARNED = "".join(
    f"[rank3]:W0105 03:13:05.760000 24041 torch/_inductor/bundler.py:228] {line}\n"
    for line in traceback("RuntimeError: cubin file not found", top="load").splitlines()
)
PIP = (
    "ERROR: pip's dependency resolver does not currently take into account all the packages that are installed.\n"
    "vllm 0.17.2 requires setuptools<81.0.0, but you have setuptools 82.0.1 which is incompatible.\n"
)
STACK = (
    "/lib/dynamo.py:21: UserWarning: cannot trace\nThis call originates from:\n"
    '  File "/w/train.py", line 4, in <module>\n'
)


def labelled(text, task=0):
    return "".join(f"{task}: {line}\n" for line in text.splitlines())


def pair(err, out):
    return triage.analyze([("job.err", io.BytesIO(err.encode())), ("job.out", io.BytesIO(out.encode()))])


@pytest.mark.parametrize(
    ("ending", "primary"),
    [(TIME_LIMIT, "slurmstepd"), (labelled(traceback("StopIteration: no data")), "StopIteration")],
)
def test_a_setup_step_that_failed_does_not_hide_the_ending(ending, primary):
    report = triage.analyze(text=SETUP + labelled(SETTINGS) + ending)
    assert [failure.primary.text[: len(primary)] for failure in report.failures] == [primary]
    assert "dataclasses" in report.notes[0].text


def test_a_setup_step_that_failed_does_not_fail_a_healthy_job():
    assert triage.analyze(text=SETUP + steps(5)).status == "ok"
    assert pair(SETUP + labelled(SETTINGS), steps(50) + "Training completed\n").outcome == "finished"


def test_a_warnings_traceback_is_no_ending():
    assert first(SETTINGS + WARNED + TIME_LIMIT).cause.id == "slurm-time-limit"
    assert pair(SETTINGS + WARNED, steps(50)).outcome == "unfinished"


@pytest.mark.parametrize("noise", [PIP, STACK, "Using the cached copy since it couldn't be found\n"])
def test_a_notice_in_one_file_does_not_undo_a_finish_in_the_other(noise):
    assert pair(noise, "forward pass OK\nRESULT: it works\n").outcome == "finished"


def test_an_error_in_one_file_is_not_undone_by_a_scripts_last_word_in_the_other():
    assert pair("job.sh: line 3: torchrun: command not found\n", "START\nDone.\n").status == "failed"


def test_work_in_another_file_long_after_an_error_shows_that_it_was_survived():
    err = traceback("OSError: no tracker", script="probe.py") + "2026-01-05 10:00:00 starting\n"
    out = "".join(f"2026-01-05 11:0{n}:00 step {n} loss 2.1\n" for n in range(5))
    assert pair(err, out).status == "ok"


def test_lines_of_no_known_process_never_revive_a_rank():
    failure = first(steps(20) + on_rank(5, traceback("KeyError: 'x'")) + steps(200, 20))
    assert (failure.origin.rank, failure.doubt) == (5, None)


def test_a_helper_process_may_die_while_the_job_goes_on_to_finish():
    died = "(Worker pid=77) *** SIGABRT received at time=17 on cpu 1 ***\n"
    assert triage.analyze(text=steps(20) + died + steps(200, 20) + "Training completed\n").outcome == "finished"


def test_a_word_in_a_models_output_is_no_error():
    answers = "".join(f"answer {chr(103 + n)}: it cannot be known\nsource {chr(103 + n)}\n" for n in range(20))
    assert triage.analyze(text=answers + "answer z: it cannot be known\n").status == "ok"


@pytest.mark.parametrize(
    ("log", "primary"),
    [
        ("Assertion failed: /src/internode.cu:483, condition: queues >= channels\n", "Assertion failed"),
        ("No compatible code objects found for: gfx1152\nzsh: segmentation fault  server\n", "No compatible"),
        (
            "Cannot find primary config 'run'. Check that it's in your config search path.\n" + SETTINGS[:80],
            "Cannot find",
        ),
        (
            "FAILED tests/a.py::test_x - jax.errors.JaxRuntimeError: NOT_FOUND: no handler\n"
            "Error: Process completed with exit code 1.\n",
            "jax.errors.JaxRuntimeError",
        ),
        (
            "The actor <root> and all its descendants have failed:\n"
            + traceback("ModuleNotFoundError: No module named 'task'", top="handle")
            + SETTINGS
            + "thread 'worker' panicked at actor.rs:15:1:\n",
            "ModuleNotFoundError",
        ),
        (
            labelled(traceback("FileNotFoundError\n: \n[Errno 2] No such file")) + labelled(exited(1, 0)),
            "FileNotFoundError: [Errno 2]",
        ),
        (labelled(traceback("^^^\n" * 30 + "^^AssertionError^^: ^^no layers")), "AssertionError: no layers"),
        ("step:15 - time:0.120" + TIME_LIMIT, "slurmstepd"),
    ],
)
def test_a_crash_in_an_unusual_form_is_found(log, primary):
    assert first(log).primary.text.startswith(primary)


def test_an_error_that_srun_cut_in_two_is_joined():
    head, tail = OOM.split("is allocat")
    log = labelled(on_rank(2, traceback(f"{head}is allocat")) + f"{tail}\n" + exited(1, 2))
    assert first(log).primary.text == OOM


def test_doubt_reaches_the_confidence_and_the_action():
    sure = first(traceback(OOM, top="step") + exited(1, 0))
    unsure = first(traceback(OOM, top="step") + steps(9) + exited(1, 0))
    assert (sure.confidence, sure.action, sure.doubt) == ("known", "fix", None)
    assert (unsure.cause.id, unsure.confidence, unsure.action) == (sure.cause.id, "likely", "investigate")
    assert unsure.doubt and not unsure.chain[0].sure


def test_one_failures_phase_is_not_anothers():
    backward = on_rank(0, traceback("KeyError: 'x'", "torch/_tensor.py:backward"))
    gemm = traceback("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`")
    _, second = triage.analyze(text=backward + on_rank(1, gemm)).failures
    assert "phase" not in " ".join(evidence.text for evidence in second.because)
    assert second.considered == first(on_rank(1, gemm)).considered


def test_nohups_banner_does_not_say_that_the_error_after_it_was_ignored():
    report = triage.analyze(text="nohup: ignoring input\n" + traceback("KeyError: 'x'") + "flushed\n" * 70)
    assert (report.outcome, report.failures[0].doubt) == ("crashed", None)


def streams(tmp_path, err, out):
    (tmp_path / "job.err").write_text(err)
    (tmp_path / "job.out").write_text(out)
    return triage.analyze(tmp_path)


def test_another_files_clock_never_undoes_the_schedulers_stop(tmp_path):
    stop = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2025-03-04T02:00:00 DUE TO TIME LIMIT ***\n"
    in_another_zone = "".join(f"2025-03-04 09:5{step}:00 INFO step {step} loss 2.5\n" for step in range(9))
    assert streams(tmp_path, stop, in_another_zone).outcome == "stopped"


def test_a_shells_complaint_before_the_program_started_ended_nothing(tmp_path):
    complaint = "job.sh: line 3: setup_env: No such file or directory\n"
    warning = "/lib/torch/nn/functional.py:31: UserWarning: upsample is deprecated\n"
    assert streams(tmp_path, complaint + warning, steps(50)).outcome == "unfinished"
    assert streams(tmp_path, warning + complaint, steps(50)).status == "failed"


def test_a_module_that_did_not_load_is_the_cause_only_if_no_work_followed(tmp_path):
    unknown = 'Lmod has detected the following error: The following module(s) are unknown: "cuda/11.8"\n'
    assert streams(tmp_path, unknown, steps(50)).status == "ok"
    assert streams(tmp_path, unknown, "starting\n").failures[0].cause.id == "environment-module-unknown"


def test_a_pipe_that_closed_under_a_thread_is_fallout_of_the_programs_error():
    closed = traceback("OSError: handle is closed", top="_bootstrap_inner")
    assert "KeyError" in triage.analyze(text=steps(9) + closed + traceback("KeyError: 'x'")).failures[0].primary.text


def test_no_note_says_that_a_crashed_job_finished(tmp_path):
    lost = "[W521 23:27:20.1 TCPStore.cpp:106] [c10d] sendBytes failed on SocketImpl(fd=69): Broken pipe\n"
    (tmp_path / "7.out").write_text(steps(40) + "END TIME: Thu May 21 23:27:24 CEST 2026\n")
    (tmp_path / "7.err").write_text(on_rank(0, traceback(OOM)) + exited(1, 0) + lost)
    report = triage.analyze(tmp_path)
    assert report.outcome == "crashed" and not any("finished" in note.why for note in report.notes)


def test_a_rank_that_the_next_process_mentions_is_not_the_errors():
    other = "\n[Generator pid=63 rank=1] the engine lives on rank 0 only\n"
    assert first(traceback("ModuleNotFoundError: No module named 'task'") + other).origin.rank is None
