"""Replays what a real Slurm answered; record_slurm.py made the recording."""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from tests.jobs.record_slurm import NAMINGS, RECIPE, RECIPES, RECORDED
from tests.jobs.samples import HEALTHY, TRIAGE, USER_BUG
from triage import InputError, analyze
from triage.cli.main import dispatch
from triage.jobs import slurm
from triage.jobs.slurm_logs import find_logs


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Puts programs on PATH that give the recorded answers in order, and note each call in `asked`."""
    work, programs = tmp_path / "my work [1]", tmp_path / "bin"
    work.mkdir(), programs.mkdir()
    recording = json.loads(RECORDED.read_text().replace("@WORK@", str(work)))
    for name, text in recording["files"].items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(text)
        os.utime(work / name, (time.mktime(time.strptime(recording["written"][name])),) * 2)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.chdir(work)

    def install(name, script):
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)

    def load(kind, name, edit=str):
        job, asked = recording[kind][name], shlex.quote(str(work / "asked"))
        (work / "asked").unlink(missing_ok=True)
        cases = "".join(
            f"{shlex.quote(f'{number} {call}')}) printf %s {shlex.quote(edit(answer))}; exit {status};;\n"
            for number, (call, status, answer) in enumerate(job["calls"], 1)
        )
        for program in ("scontrol", "sacct"):
            install(program, f'echo "{program} $*" >>{asked}\ncase "$(grep -c . {asked}) {program} $*" in\n{cases}esac')
        install("srun", 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"')
        install("journalctl", "exit 1")
        install("triage", f'exec {shlex.join(TRIAGE)} "$@"')
        return job

    return load


def diagnose(job):
    return slurm.diagnose(job["id"], [], None, None, None)


@pytest.mark.parametrize(
    ("name", "cause", "file"),
    [
        ("error", "missing-key", ".err"),
        ("error-forgotten", "missing-key", ".err"),
        ("script", "missing-key", ".log"),
        ("script-forgotten", "missing-key", ".log"),
        ("array-task", "missing-key", "_1.out"),
        ("array-task-forgotten", "missing-key", "_1.out"),
        ("silent-kill", "killed-by-sigkill", "record"),
        ("silent-kill-forgotten", "killed-by-sigkill", "record"),
        ("silent-timeout", "slurm-time-limit", "record"),
        ("silent-timeout-forgotten", "slurm-time-limit", "record"),
        ("node-failure", "slurm-node-failure", "record"),
        ("cancelled", "slurm-cancelled", ".out"),
        ("exit-137", "killed-by-sigkill", "record"),
        ("exit-137-forgotten", "killed-by-sigkill", "record"),
        ("step-137-forgotten", "killed-by-sigkill", "record"),
        ("step-terminated", "terminated-from-outside", ""),
        ("no-folder", "slurm-output-not-opened", "record"),
        ("no-folder-forgotten", "slurm-output-not-opened", "record"),
        ("requeued", "slurm-node-failure", ""),
        ("heterogeneous", "missing-key", "first.log"),
    ],
)
def test_failed_jobs(replay, name, cause, file):
    [failure] = diagnose(replay("jobs", name)).failures
    assert failure.cause.id == cause and failure.primary.file.endswith(file)


@pytest.mark.parametrize("name", NAMINGS)
def test_the_log_of_a_forgotten_job_is_found(replay, name):
    job = replay("jobs", f"{name}-forgotten")
    report = diagnose(job)
    log = str(Path(NAMINGS[name][1].format(job["id"])).absolute())
    assert [failure.primary.file for failure in report.failures] == [log]
    guessed = name in ("deleted-script", "after-wrap", "environment")
    assert [note.text for note in report.notes if "log" in note.why] == [log] * guessed


def test_todays_environment_names_the_log(replay, monkeypatch):
    job = replay("jobs", "environment-forgotten")
    Path(f"logs/env-{job['id']}.log").rename("plain")
    monkeypatch.setenv("SBATCH_OUTPUT", "plain")
    assert diagnose(job).failures[0].primary.file.endswith("plain")


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_file_from_another_time_is_not_guessed(replay, hours):
    job = replay("jobs", "after-wrap-forgotten")
    os.utime("after.log", (os.path.getmtime("after.log") + hours * 3600,) * 2)
    assert diagnose(job).failures[0].primary.file == "Slurm's record"


TASK = {"JobID": "40_17", "JobIDRaw": "40", "User": "ann", "JobName": "train", "WorkDir": "/w"}


@pytest.mark.parametrize(
    ("pattern", "fields", "name"),
    [
        ("%A_%3a.%b", {}, "40_017.7"),
        ("%j.%2r", {"Restarts": "3"}, "40.03"),
        ("%S", {"SLUID": "sNEW"}, "sNEW"),
        ("%S", {"SLUID": "sNEW", "OriginalSLUID": "sOLD"}, "sOLD"),
        ("%4x-%%j-%q", {"JobName": "7"}, "7-%j-%q"),
        ("%A", {"JobID": "40+0"}, "40"),
    ],
)
def test_the_patterns_that_newer_accounting_keeps(pattern, fields, name):
    assert find_logs(TASK | fields | {"StdOut": pattern}, "node01").paths == [f"/w/{name}"]


def test_a_search_by_number_leaves_out_other_jobs_and_tasks(tmp_path):
    for name in ("a-40_17.out", "a-40_1.out", "a-40_170.out", "a-140_17.out", "a-40.out", "model-40_17.pt"):
        (tmp_path / name).touch()
    job = TASK | {"WorkDir": str(tmp_path), "Start": "2020-01-01T00:00:00"}
    assert find_logs(job, "node01").paths == [str(tmp_path / "a-40_17.out")]


def test_a_status_from_which_sacct_took_128(replay):
    known, guessed, proved = (
        diagnose(replay("jobs", name)).failures[0] for name in ("exit-137", "exit-137-forgotten", "step-137-forgotten")
    )
    assert known.fingerprint == guessed.fingerprint == proved.fingerprint
    assert "9 and 137" in guessed.doubt and guessed.confidence != "known" and not proved.doubt
    assert diagnose(replay("jobs", "step-9-forgotten")).failures[0].primary.text.endswith("status 9")
    newer = replay("jobs", "exit-137-forgotten", lambda answer: answer.replace("22.05.8", "25.11.0"))
    assert diagnose(newer).failures[0].primary.text.endswith("status 9")


@pytest.mark.parametrize("name", ["requeued", "requeued-then-cancelled", "requeued-then-cancelled-forgotten"])
def test_a_requeued_job_with_an_empty_log_names_the_node_that_it_lost(replay, name):
    job = replay("jobs", name)
    Path(f"slurm-{job['id']}.out").write_text("")
    report = diagnose(job)
    assert (report.failures[0].action, report.failures[0].origin.host) == ("exclude-node", "node02")
    assert any("back in the queue" in note.text for note in report.notes) == (name == "requeued")


def test_a_requeued_job_is_not_ok_without_accounting(replay):
    job = replay("jobs", "requeued", lambda answer: "" if "|~|" in answer else answer)
    Path(f"slurm-{job['id']}.out").write_text("")
    assert diagnose(job).failures[0].cause.id == "slurm-preempted"


def test_the_error_for_which_a_job_requeued_itself_leads(replay):
    job = replay("jobs", "requeued", lambda answer: answer.replace("NODE_FAIL", "REQUEUED"))
    Path(f"slurm-{job['id']}.out").write_text(HEALTHY + USER_BUG)
    assert diagnose(job).failures[0].cause.id == "missing-key"


@pytest.mark.parametrize("name", ["ran-again", "ran-again-forgotten"])
def test_an_attempt_before_a_good_one_is_a_note(replay, name):
    report = diagnose(replay("jobs", name))
    assert (report.status, report.outcome) == ("ok", "finished")
    assert [note.text for note in report.notes] == ["Attempt 1 ended as NODE_FAIL on node02"]


def test_an_older_job_of_the_same_number_is_no_attempt(replay):
    job = replay("jobs", "ran-again-forgotten", lambda answer: answer.replace("NODE_FAIL", "FAILED"))
    assert diagnose(job).notes == []


def test_a_failed_job_that_is_still_completing(replay):
    job = replay("jobs", "exit-137", lambda answer: answer.replace("JobState=FAILED", "JobState=COMPLETING"))
    assert diagnose(job).failures[0].cause.id == "killed-by-sigkill"


def test_a_terminated_task_is_a_failure_unless_another_came_first():
    line = "srun: error: node01: task 3: Terminated\n"
    report = analyze(text=HEALTHY + line)
    assert (report.outcome, report.failures[0].cause.id) == ("stopped", "terminated-from-outside")
    assert [failure.cause.id for failure in analyze(text=HEALTHY + USER_BUG + line).failures] == ["missing-key"]
    assert analyze(text=HEALTHY + line + "".join(f"step {step} loss 0.5\n" for step in range(5, 50))).status == "ok"
    killed = "srun: error: node02: task 5: Killed\n"
    for ending in (killed + line, line + killed):
        [failure] = analyze(text=HEALTHY + ending).failures
        assert (failure.cause.id, failure.origin.host) == ("killed-by-sigkill", "node02")
    exited = "srun: error: node02: task 5: Exited with exit code 1\n"
    for ending in (exited + line, line + exited):
        assert "exit code 1" in analyze(text=HEALTHY + ending).failures[0].primary.text


def test_nodes(replay):
    assert diagnose(replay("jobs", "cancelled")).hosts == ["node01", "node02"]
    failure = diagnose(replay("jobs", "node-failure")).failures[0]
    assert (failure.action, failure.origin.host) == ("exclude-node", "node02")


@pytest.mark.parametrize(("name", "status"), [("completed", 0), ("error", 10), ("silent-exit", 13)])
def test_the_command(replay, name, status):
    assert dispatch(["--job", replay("jobs", name)["id"], "--exit-code"]) == status


@pytest.mark.parametrize(
    ("state", "cause"), [("OUT_OF_MEMORY", "slurm-out-of-memory"), ("PREEMPTED", "slurm-preempted")]
)
def test_states_that_the_recording_lacks(replay, state, cause):
    job = replay("jobs", "silent-exit", lambda answer: answer.replace("FAILED", state))
    assert diagnose(job).failures[0].cause.id == cause


def test_a_missing_log_is_named(replay):
    job = replay("jobs", "silent-kill")
    Path(f"slurm-{job['id']}.out").unlink()
    report = diagnose(job)
    assert report.status == "failed" and report.notes[0].text == str(Path(f"slurm-{job['id']}.out").absolute())


@pytest.mark.parametrize(("name", "words"), [("array", "array"), ("pending", "not started"), ("unknown", "not know")])
def test_jobs_that_cannot_be_diagnosed(replay, name, words):
    with pytest.raises(InputError, match=words):
        diagnose(replay("jobs", name))


@pytest.mark.parametrize("job_id", ["", "--help", "1;id", "1,2"])
def test_only_a_number_reaches_slurm(replay, job_id):
    replay("jobs", "completed")
    assert dispatch([f"--job={job_id}"]) == 2 and not Path("asked").exists()


@pytest.mark.parametrize("name", RECIPES)
def test_the_requeue_recipe(replay, name):
    """It must make the very calls that made the real Slurm stop, requeue, or exclude the node."""
    job, (script, nodes) = replay("recipes", name), RECIPES[name]
    for restarts, node in enumerate(nodes):
        allocation = {"SLURM_JOB_ID": job["id"], "SLURM_JOB_NODELIST": node, "SLURMD_NODENAME": node}
        allocation |= {"SLURM_JOB_NUM_NODES": "1", "SLURM_RESTART_COUNT": str(restarts or "")}
        with open(f"slurm-{job['id']}.out", "w") as log:
            done = subprocess.run([RECIPE, "sh", "-c", script], env=os.environ | allocation, stdout=log, stderr=log)
    assert Path("asked").read_text().splitlines() == [call for call, _, _ in job["calls"]]
    assert done.returncode == (0 if name in ("retry", "exclude") else 1)
    assert "Traceback" in Path(f"triage-{job['id']}/attempt-0.log").read_text()


def test_a_brief_holds_the_telling_lines(replay, capsys):
    job = replay("jobs", "error")
    Path("more.txt").write_text("resuming from the snapshot of another tokenizer\n")
    dispatch(["--job", job["id"], "more.txt", "--format", "brief"])
    assert "another tokenizer" in capsys.readouterr().out
