"""`triage run --stall`, with real py-spy on small Python processes, and what `run` says of a command that exits 0."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.jobs.hanging_job import TIMEOUT
from tests.jobs.samples import HEALTHY, ROOT, USER_BUG, triage
from triage import analyze
from triage.jobs import postmortem, processes, spying
from triage.jobs.transcript import Transcript

JOB = [sys.executable, str(Path(__file__).with_name("hanging_job.py")), "4"]
SET_UP = "from triage.cli import main; from triage.jobs import stall_watch; {}; main.main()"
EARLY = "resuming from the snapshot of another tokenizer\n"
ODD_ONE = "3 ranks wait in `all_reduce`; {} is in `next_batch`, hanging_job.py:28"


@pytest.fixture(scope="module")
def py_spy():
    program = spying._program()
    with subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1) as target:
        target.stdout.readline()
        allowed = program and not subprocess.run([program, "dump", "-p", str(target.pid)], stdout=-1).returncode
        target.communicate(b"\n")
    if not allowed:
        pytest.skip("py-spy may not read other processes here")
    return program


def stalled(folder, mode, *options, setup="pass", env=None):
    code = SET_UP.format(setup)
    command = [sys.executable, "-c", code, "run", "--report", "r.json", *options, *JOB, mode]
    env = (env or os.environ) | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, env=env)
    pids = next(line for line in done.stdout.splitlines() if line.startswith("pids")).split()[1:]
    assert not [pid for pid in map(int, pids) if psutil.pid_exists(pid) and processes.is_alive(psutil.Process(pid))]
    return done, json.loads((folder / "r.json").read_text())


def test_a_silent_job_has_its_odd_rank_named_and_is_stopped_whole(py_spy, tmp_path):
    options = "--stall", "2", "--stacks", "stacks.json"
    done, report = stalled(tmp_path, "deaf", *options, setup="stall_watch._TERM_SECONDS = 0.2")
    [failure] = report["failures"]
    assert (done.returncode, report["outcome"], failure["origin"]["rank"]) == (124, "stopped", 2)
    assert ODD_ONE.format("rank 2") in done.stderr and "The job hung, and was stopped" in done.stderr
    assert (failure["cause"]["id"], failure["confidence"]) == ("rank-stuck-outside-collective", "known")
    assert failure["frames"][-1]["source"].startswith("time.sleep(FOR_EVER)")
    assert "hf_abc" not in json.dumps(report) + (tmp_path / "stacks.json").read_text()
    assert analyze(tmp_path / "stacks.json").failures[0].fingerprint == failure["fingerprint"]


def test_at_a_timeout_the_stacks_are_taken_before_the_launcher_kills_the_ranks(py_spy, tmp_path):
    done, report = stalled(tmp_path, "timeout-and-kill", "--stall", "100")
    failure = report["failures"][0]
    assert done.returncode == 1 and "Watchdog caught" in failure["primary"]["text"]
    assert (failure["origin"]["rank"], failure["origin"]["why"]) == (2, ODD_ONE.format("rank 2"))


def test_a_job_that_lingers_after_a_timeout_is_stopped(py_spy, tmp_path):
    setup = "stall_watch._QUIET_AFTER_TIMEOUT_SECONDS = 0.5"
    done, report = stalled(tmp_path, "timeout", "--stall", "100", "--exit-code", "--state", "s.json", setup=setup)
    assert (done.returncode, report["failures"][0]["frames"][-1]["function"]) == (13, "next_batch")
    assert "no output for 0.5 seconds" in done.stderr
    assert report["failures"][0]["fingerprint"] in (tmp_path / "s.json").read_text()


@pytest.mark.parametrize(
    ("setup", "words"),
    [("pass", "ptrace is denied"), ("stall_watch.spying._program = lambda: None", "pip install py-spy")],
)
def test_without_stacks_the_job_is_still_stopped(tmp_path, setup, words):
    (tmp_path / "py-spy").write_text("#!/bin/sh\necho 'Permission Denied: Try running again with elevated' >&2; exit 1")
    (tmp_path / "py-spy").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done, report = stalled(tmp_path, "plain", "--stall", "2", setup=setup, env=env)
    assert (done.returncode, report["failures"][0]["cause"]["id"]) == (124, "job-stalled")
    assert words in done.stderr and words in report["notes"][-1]["why"]


@pytest.mark.parametrize(("scope", "capable", "denied"), [(0, 0, False), (1, 0, True), (1, 1, False), (3, 1, True)])
def test_yama_is_foreseen(tmp_path, monkeypatch, scope, capable, denied):
    for name, text in {"_YAMA": f"{scope}\n", "_STATUS": f"Name:\tpython\nCapEff:\t{capable << 19:016x}\n"}.items():
        (tmp_path / name).write_text(text)
        monkeypatch.setattr(spying, name, tmp_path / name)
    assert (f"ptrace_scope is {scope}" in (spying.obstacle() or "")) == denied


FORKING_JOB = """
import multiprocessing, time
def barrier(ready): ready.release(); time.sleep(300)
def next_batch(ready): ready.release(); time.sleep(300)
def train(rank, ready, password):
    (next_batch if rank == 1 else barrier)(ready)
context = multiprocessing.get_context("fork")
ready = context.Semaphore(0)
ranks = [context.Process(target=train, args=(rank, ready, "hunter" * 2)) for rank in range(3)]
for rank in ranks: rank.start()
for rank in ranks:
    while not ready.acquire(timeout=0.1): print("starting")
# As mp.spawn waits.
exec(compile("def join(): ranks[0].join()", "/lib/torch/multiprocessing/spawn.py", "exec"))
join()
"""


@pytest.mark.parametrize("inherited", [[], ["SLURM_PROCID=0"]])
def test_ranks_that_multiprocessing_started_are_named_by_their_variable(py_spy, tmp_path, inherited):
    (tmp_path / "job.py").write_text(FORKING_JOB)
    job = "env", *inherited, sys.executable, tmp_path / "job.py"
    done = triage("run", "--stall", "3", "--stacks", tmp_path / "s.json", *job)
    assert "2 ranks wait in `barrier`; rank 1 is in `next_batch`" in done.stderr
    assert "hunterhunter" not in (tmp_path / "s.json").read_text()


def test_a_job_that_never_printed_is_not_placed_in_the_machines_description():
    primary = postmortem.diagnose(["sleep"], 0, Transcript(), "", None, silence=60).failures[0].primary
    assert (primary.file, primary.line) == ("job output", None)


def test_an_orphan_is_stopped_too(tmp_path):
    done = triage("run", "--stall", "1", "sh", "-c", "(setsid sleep 300 & echo $!); sleep 300")
    pid = int(done.stdout)
    assert done.returncode == 124 and "no Python process" in done.stderr
    assert not (psutil.pid_exists(pid) and processes.is_alive(psutil.Process(pid)))


def started(*arguments, setup="pass"):
    command = [sys.executable, "-c", SET_UP.format(setup), "run", *arguments]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_ranks_do_not_outlive_a_launcher_that_was_told_to_stop():
    with started("--stall", "100", "sh", "-c", "sleep 100 & echo $!; wait") as run:
        rank = psutil.Process(int(run.stdout.readline()))
        run.terminate()
        assert run.wait(60) == 128 + signal.SIGTERM and not processes.is_alive(rank)


def test_a_signal_while_a_hung_job_is_stopped_does_not_replace_the_report():
    # The job answers triage's SIGTERM with one of its own, as an impatient user would.
    job = "trap 'trap \"exit 1\" TERM; kill $PPID' TERM; echo up; while :; do sleep 0.1; done"
    done = triage("run", "--stall", "2", "sh", "-c", job)
    assert done.returncode == 124 and "The job hung, and was stopped" in done.stderr


def test_a_paused_job_goes_on_if_triage_is_killed(tmp_path):
    setup = "import os; stall_watch.spying.take = lambda *_: os.kill(os.getpid(), 9)"
    job = 'echo $$ > "$1"; echo "$0"; exec sleep 100'
    with started("--stall", "100", "sh", "-c", job, TIMEOUT.format(0), tmp_path / "pid", setup=setup) as run:
        assert run.wait(60) == -signal.SIGKILL
    process = psutil.Process(int((tmp_path / "pid").read_text()))
    try:
        deadline = time.monotonic() + 60
        while process.status() == psutil.STATUS_STOPPED:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        process.kill()


SILENT_RANK = """
import time
began = time.monotonic()
while time.monotonic() - began < 5:
    time.sleep(0.13)
    time.sleep(0.17)
    time.sleep(0.19)
print("worked")
time.sleep(300)
"""


def test_a_silent_node_of_a_wider_job_is_stopped_only_once_its_rank_stands_still(py_spy):
    code = (
        "from triage.cli import main; from triage.jobs import stall_watch as w; w._OTHER_NODES_SECONDS = 0; main.main()"
    )
    command = [sys.executable, "-c", code, "run", "--stall", "3", sys.executable, "-c", SILENT_RANK]
    env = os.environ | {"RANK": "1", "WORLD_SIZE": "2"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (124, "worked\n")
    assert "1 of the 2 ranks has no stack" in done.stderr


def test_a_rank_with_no_stack_is_not_placed_on_this_host():
    frames = [{"name": "all_reduce", "filename": "/srv/train.py", "line": 4}]
    stacks = json.dumps([{"pid": 7, "thread_id": 1, "rank": 0, "world_size": 2, "frames": frames}]).encode()
    origin = postmortem.diagnose(["true"], 0, Transcript(), "", None, stacks, silence=60).failures[0].origin
    assert (origin.rank, origin.host) == (1, None)


def test_a_brief_holds_the_telling_lines():
    done = triage("run", "--format", "brief", "sh", "-c", "cat; exit 1", input=EARLY + HEALTHY * 20 + USER_BUG)
    assert done.returncode == 1 and EARLY in done.stderr


def test_a_job_that_keeps_printing_is_left_alone():
    code = "import time\nfor step in range(40): print('step', step); time.sleep(0.1)"
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = triage("run", "--stall", "3", sys.executable, "-c", code, env=buffered)
    assert (done.returncode, done.stdout.count("step")) == (0, 40) and "stopping" not in done.stderr


@pytest.mark.parametrize("options", [["--stall", "0"], ["--stall", "nan"], ["--stacks", "s.json"]])
def test_wrong_options(options):
    done = triage("run", *options, "true")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@pytest.fixture(scope="module")
def hanging(py_spy, tmp_path_factory):
    """The launcher's pid, its ranks' pids, and their standard error."""
    errors = tmp_path_factory.mktemp("hanging") / "job.err"
    with errors.open("w") as file, subprocess.Popen([*JOB, "plain"], stdout=subprocess.PIPE, stderr=file) as job:
        pids = [int(pid) for pid in next(line for line in job.stdout if b"pids" in line).split()[1:]]
        try:
            yield job.pid, pids, errors
        finally:
            for pid in pids:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)


def dump(py_spy, pid, *options):
    return subprocess.run([py_spy, "dump", "--pid", str(pid), *options], capture_output=True, check=True).stdout


def test_every_saved_form_gives_the_same_answer(py_spy, hanging, tmp_path):
    launcher, pids, _ = hanging
    found = []
    for options in ([], ["--native"], ["--locals", "--full-filenames"]):
        found += analyze(dump(py_spy, launcher, "--subprocesses", *options)).failures
        assert ODD_ONE.format(f"process {pids[2]}") in found[-1].primary.text, options
    # With --json, py-spy ignores --subprocesses.
    for options in ([], ["--json"], ["--native", "--json"]):
        dumps = [dump(py_spy, pid, *options) for pid in pids]
        found += analyze(b"".join(dumps)).failures
        for rank, data in enumerate(dumps):
            (tmp_path / f"rank{rank}.txt").write_bytes(data)
        found += analyze(tmp_path).failures
        assert ODD_ONE.format("rank 2") in found[-1].primary.text and found[-1].origin.rank == 2
    assert len(found) == 9 and len({failure.fingerprint for failure in found}) == 1


def test_faulthandler_and_py_spy_agree(py_spy, hanging):
    launcher, pids, errors = hanging
    for count, pid in enumerate(pids, 1):
        os.kill(pid, signal.SIGUSR1)
        while errors.read_text().count("in <module>\n") < count:
            assert psutil.pid_exists(pid)
    [failure] = analyze(errors).failures
    assert ODD_ONE.format("one process") in failure.primary.text
    assert failure.fingerprint == analyze(dump(py_spy, launcher, "--subprocesses")).failures[0].fingerprint


SUMMARY = "".join(f"wandb: {name}_loss 0.5\n" for name in ("train", "val", "test", "best"))
LAUNCHER_FAILED = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"


@pytest.mark.parametrize(
    "log",
    [
        HEALTHY + USER_BUG,
        USER_BUG + SUMMARY,
        USER_BUG + USER_BUG.rsplit("\n", 2)[0] + "\n" + LAUNCHER_FAILED + HEALTHY,
        (ROOT / "examples/illegal-access.log").read_text(),
    ],
    ids=["last", "a tracker's summary follows", "a next stage follows", "many ranks"],
)
def test_a_crash_that_a_script_hid_is_reported_and_the_status_kept(tmp_path, log):
    script = "cat; echo training finished"
    done = triage("run", "--exit-code", "--report", tmp_path / "r.json", "sh", "-c", script, input=log)
    assert done.returncode == 0 and "exited 0, but" in done.stderr
    [hidden, *_], alone = json.loads((tmp_path / "r.json").read_text())["failures"], analyze(text=log).failures[0]
    assert hidden["fingerprint"] == alone.fingerprint


@pytest.mark.parametrize(
    "log",
    [USER_BUG + HEALTHY, HEALTHY + USER_BUG.replace("<module>", "upload"), "ERROR: no such bucket\n", "KeyError: 3\n"],
    ids=["worked on", "caught", "logged", "quoted"],
)
def test_a_handled_error_is_no_hidden_crash(log):
    done = triage("run", "cat", input=log)
    assert (done.returncode, done.stdout, done.stderr) == (0, log, "")


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_script_that_exits_0_itself_has_handled_its_exception(tmp_path, wrapped):
    script, wrapper = tmp_path / "job.py", tmp_path / "wrapper.py"
    script.write_text("import traceback\ntry:\n    import no_such\nexcept ImportError:\n    traceback.print_exc()\n")
    wrapper.write_text("import subprocess, sys\nsubprocess.run([sys.executable, sys.argv[1]])\n")
    if wrapped:
        script.write_text("import no_such\n")
    done = triage("run", sys.executable, "-u", *[wrapper] * wrapped, script)
    assert done.returncode == 0 and ("exited 0, but" in done.stderr) == wrapped
