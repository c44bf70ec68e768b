"""Saved dumps of stacks as input."""

import json

import pytest

from triage import InputError, analyze, limits
from triage.engine import Exit

C10D = "torch/distributed/distributed_c10d.py"
ALL_REDUCE = [
    ("all_reduce", C10D, 3007),
    ("wrapper", "torch/distributed/c10d_logger.py", 83),
    ("train", "train.py", 60),
]
BARRIER = [("barrier", C10D, 5021), ("train", "train.py", 71)]
BATCH = [("next_batch", "train.py", 52), ("train", "train.py", 58)]
LOGGING = [("train", "train.py", 61)]
FORKED = [("run", "multiprocessing/process.py", 108), ("_bootstrap", "multiprocessing/process.py", 314), *BATCH]
LAUNCHER = [("_invoke_run", "torch/distributed/elastic/agent/server/api.py", 923)]
STEPS = "".join(f"step {step} loss 0.{900 - step}\n" for step in range(5))
WATCHDOG = (
    "[rank{0}]:[E1225 05:08:01.683652842 ProcessGroupNCCL.cpp:689] [Rank {0}] Watchdog caught collective operation"
    " timeout: WorkNCCL(SeqNum=13, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600023 ms\n"
)


def py_spy(frames, pid, parent=None, rank=None, program="train.py"):
    lines = [f"=== rank {rank} ==="] * (rank is not None) + [f"Process {pid}: python {program}", "Python v3.12.3 (/p)"]
    lines += [f"Parent Process {parent}: python"] * bool(parent) + ["", f'Thread {pid} (idle): "MainThread"']
    lines += [f"    {function} ({file}:{line})" for function, file, line in [*frames, ("<module>", program, 99)]]
    return "\n".join(lines) + "\n"


def ranks(*stacks):
    return "".join(py_spy(frames, 4100 + rank, rank=rank) for rank, frames in enumerate(stacks) if frames)


def faulthandler(frames, rank, head="Timeout (0:05:00)!"):
    lines = [head, "Thread 0x7f01 (most recent call first):", '  File "/lib/python3.12/threading.py", line 3 in wait']
    lines += [
        '  File "/lib/python3.12/threading.py", line 9 in _bootstrap',
        "",
        "Thread 0x7f00 (most recent call first):",
    ]
    lines += [f'  File "/srv/{file}", line {line} in {name}' for name, file, line in [*frames, ("<module>", "t.py", 9)]]
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)


def timer(*stacks):
    return "".join(faulthandler(frames, rank) for rank, frames in enumerate(stacks))


def answer(text):
    failure = analyze(text=text).failures[0]
    return failure.cause.id, failure.confidence, failure.origin.rank, failure.primary.text.split("\n")[1]


@pytest.mark.parametrize("form", [ranks, timer])
@pytest.mark.parametrize(
    ("stacks", "expected"),
    [
        (
            [ALL_REDUCE] * 2 + [BATCH] + [ALL_REDUCE] * 5,
            ("rank-stuck-outside-collective", "known", 2, "7 ranks wait in `all_reduce`; rank 2 is in `next_batch`"),
        ),
        ([BATCH, BARRIER], ("rank-stuck-outside-collective", "known", 0, "rank 1 waits in `barrier`; rank 0 is in")),
        ([ALL_REDUCE] * 3, ("ranks-all-wait-in-one-call", "likely", None, "all 3 ranks wait in `all_reduce`, train")),
        (
            [ALL_REDUCE, BARRIER, ALL_REDUCE],
            ("ranks-wait-in-different-calls", "likely", 1, "`all_reduce`, train.py:60; rank 1 waits in `barrier`"),
        ),
        ([ALL_REDUCE, BARRIER] * 2, ("ranks-wait-in-different-calls", "likely", None, "ranks 1, 3 wait in `barrier`")),
        ([LOGGING, LOGGING, BATCH], ("rank-stuck-outside-collective", "likely", 2, "2 ranks are in `train`")),
        ([LOGGING, LOGGING, BARRIER], ("job-stuck-in-one-place", "likely", 2, "rank 2 waits in `barrier`")),
        ([BATCH] * 2, ("job-stuck-in-one-place", "likely", None, "all 2 ranks are in `next_batch`, train.py:52")),
    ],
)
def test_stacks_that_agree_are_grouped(form, stacks, expected):
    found = answer(form(*stacks))
    assert found[:3] == expected[:3] and expected[3] in found[3]


def test_a_rank_with_no_stack_is_named():
    cause, _, rank, summary = answer("world size 4\n" + ranks(ALL_REDUCE, None, ALL_REDUCE, ALL_REDUCE))
    assert (cause, rank) == ("awaited-rank-has-no-stack", 1) and "1 of the 4 ranks has no stack" in summary


def test_ranks_that_wait_for_the_gpu_in_two_places_do_not_disagree():
    sync = ("synchronize", "torch/cuda/__init__.py", 9)
    log = ranks([sync, *LOGGING], [sync, *BATCH], [sync, *BATCH])
    assert answer("world size 3\n" + log)[::2] == ("ranks-all-wait-in-one-call", None)
    assert answer("world size 4\n" + log)[::2] == ("awaited-rank-has-no-stack", 3)


def test_a_thread_without_frames_does_not_split_a_dump():
    head = "Timeout (0:05:00)!\nThread 0x7f02 (most recent call first):\n  <no Python frame>\n\n"
    main = 'Thread 0x7f00 (most recent call first):\n  File "/srv/train.py", line 9 in <module>\n'
    assert analyze(text=head + main).failures[0].primary.line == 1


def test_a_brief_holds_each_distinct_stack_once():
    lines = analyze(text=ranks(*[ALL_REDUCE] * 3, BATCH), digest=True).digest.lines
    assert [line.count for line in lines if line.text.startswith(("all_reduce", "next_batch"))] == [3, 1]


def test_the_fingerprint_follows_the_place_and_not_the_rank():
    same = [ranks(ALL_REDUCE, ALL_REDUCE, BATCH), timer(BATCH, *[ALL_REDUCE] * 4)]
    other = ranks(ALL_REDUCE, ALL_REDUCE, [("save", "train.py", 31)])
    first, second, third = (analyze(text=text).failures[0].fingerprint for text in (*same, other))
    assert first == second != third


@pytest.mark.parametrize("with_parents", [True, False])
def test_launchers_and_workers_are_no_ranks(with_parents):
    family = [
        (LAUNCHER, 10, None),
        *((frames, 11 + rank, 10) for rank, frames in enumerate([ALL_REDUCE, ALL_REDUCE, BATCH])),
        ([("_worker_loop", "torch/utils/data/_utils/worker.py", 3), *FORKED], 21, 11),
        ([("prefetch", "train.py", 20), *FORKED], 22, 11),
        ([("main", "torch/_inductor/compile_worker/__main__.py", 7)], 23, 12),
    ]
    text = "".join(py_spy(frames, pid, parent if with_parents else None) for frames, pid, parent in family)
    assert answer(text)[2:] == (None, "2 ranks wait in `all_reduce`; process 13 is in `next_batch`, train.py:52")


def test_the_worker_that_holds_up_a_data_loader_is_shown():
    loop = [("_worker_loop", "torch/utils/data/_utils/worker.py", 3), *FORKED]
    waits = [("_try_get_data", "torch/utils/data/dataloader.py", 1310), ("train", "train.py", 57)]
    text = py_spy(ALL_REDUCE, 10) + py_spy(waits, 11) + py_spy([("get", "multiprocessing/queues.py", 9), *loop], 21, 11)
    [failure] = analyze(text=text + py_spy([("__getitem__", "data.py", 8), *loop], 22, 11)).failures
    assert failure.cause.id == "rank-waits-for-its-data-loader"
    assert "its worker, process 22, is in `__getitem__`, data.py:8" in [clue.text for clue in failure.because]


def test_a_first_rank_that_started_the_others_is_a_rank():
    text = py_spy(BATCH, 10) + py_spy(ALL_REDUCE, 11, 10) + py_spy(ALL_REDUCE, 12, 10)
    assert "process 10 is in `next_batch`" in answer(text)[3]


def test_a_file_named_after_a_pid_gives_no_rank(tmp_path):
    for pid, frames in enumerate([ALL_REDUCE, ALL_REDUCE, BATCH], 4100):
        (tmp_path / f"{pid}.txt").write_text(py_spy(frames, pid))
    assert analyze(tmp_path).failures[0].origin.rank is None


def test_files_that_are_only_counted_still_count(tmp_path):
    for rank in range(64):
        (tmp_path / f"rank{rank}.txt").write_text(py_spy(BATCH if rank == 50 else ALL_REDUCE, 4100 + rank))
    [failure] = analyze(tmp_path).failures
    assert (failure.origin.rank, failure.confidence) == (50, "known") and "63 ranks wait" in failure.primary.text


def test_the_odd_rank_is_found_in_a_scanned_log(monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 0)
    assert answer(STEPS * 900 + timer(*(BATCH if rank == 100 else ALL_REDUCE for rank in range(400))))[2] == 100


@pytest.mark.parametrize(
    "log",
    [
        STEPS + timer(ALL_REDUCE, ALL_REDUCE, BATCH) + "step 5 loss 0.4\n",
        STEPS + timer(ALL_REDUCE, ALL_REDUCE, BATCH) + "training finished\n",
        timer(BATCH) + timer(LOGGING),
        (STEPS + timer(BATCH)) * 3,
    ],
    ids=["worked on", "finished", "moves", "by the clock"],
)
def test_a_periodic_dump_is_no_failure(log):
    report = analyze(text=log)
    assert report.status == "ok" and "went on" in report.notes[0].why


def test_a_periodic_dump_that_stops_changing_is_a_hang():
    log = (STEPS + timer(BATCH, LOGGING, BATCH)) * 3 + STEPS + timer(ALL_REDUCE, BATCH, ALL_REDUCE) * 2
    assert answer(log)[2:] == (1, "2 ranks wait in `all_reduce`; rank 1 is in `next_batch`, train.py:52")


def test_a_dump_that_ends_the_process_leads_its_launchers_report():
    ending = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
    [failure] = analyze(text=STEPS + timer(ALL_REDUCE, BATCH, ALL_REDUCE) + ending).failures
    assert failure.origin.rank == 1 and "ChildFailedError" in failure.fallout[0].text


def test_a_real_error_leads_the_hang_that_it_left():
    crash = 'Traceback (most recent call last):\n  File "/srv/train.py", line 9, in <module>\nKeyError: 3\n'
    report = analyze(text=STEPS + crash + timer(ALL_REDUCE, ALL_REDUCE), ended=Exit("run", silence=60))
    assert [failure.primary.text for failure in report.failures] == ["KeyError: 3"]
    assert any("all_reduce" in note.text for note in report.notes)


def test_the_dump_of_a_crash_is_no_hang():
    failure = analyze(text=faulthandler(BATCH, 0, "Fatal Python error: Segmentation fault")).failures[0]
    assert "Segmentation fault" in failure.primary.text and "stalled" not in failure.observation.findings


def test_a_rank_that_timed_out_is_not_odd_for_unwinding():
    leaving = [("_exitfunc", "weakref.py", 666)]
    log = "".join(map(WATCHDOG.format, (0, 1, 3))) + ranks(leaving, None, BATCH, ALL_REDUCE)
    [failure] = analyze(text=log).failures
    assert (failure.origin.rank, failure.frames[-1].function) == (2, "next_batch")
    assert failure.origin.why.startswith("ranks 0, 1 timed out; rank 3 waits in `all_reduce`")


def test_dumps_that_ran_into_each_other_blame_nobody():
    garbled = (
        "Timeout (0:05:00)!\nTimeout (0:05:00)!\nThread 0xThread 0x7f007f10 (most recent call first):\n"
        ' (most recent call first):\n  File   File ""/srv/train.py/srv/train.py"", line , line 5260 in  in next_batch\n'
    )
    [failure] = analyze(text=STEPS + garbled).failures
    assert (failure.cause.id, failure.origin.rank) == ("job-stalled", None)


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```\n"])
def test_json_is_read_with_sorted_keys_and_in_a_fence(form):
    frame = {"name": "load", "filename": "/srv/a.py", "short_filename": "a.py", "line": 4}
    saved = json.dumps([{"pid": 7, "thread_id": 1, "owns_gil": False, "frames": [frame]}], sort_keys=True, indent=1)
    assert "a.py:4" in analyze(text=form.format(saved)).failures[0].primary.text


def test_damaged_json_is_refused_or_read_as_far_as_it_makes_sense():
    thread = {"pid": 7, "thread_id": 1, "rank": -4, "parent_pid": 7, "thread_name": []}
    thread["frames"] = [3, {"name": {}, "line": "x"}, {"name": "load\x1b[2J", "filename": "/srv/a.py", "line": 4}]
    text = json.dumps([thread, None, {"frames": 4}])
    failure = analyze(text=text).failures[0]
    assert "a.py:4" in failure.primary.text and "\x1b" not in failure.primary.text
    with pytest.raises(InputError, match="cut off"):
        analyze(text=text[:-20])


@pytest.mark.parametrize(("heading", "rank"), [("", 1), ("WORLD_SIZE=16\n", None)])
def test_torchruns_prefix_gives_the_rank_on_a_single_node(heading, rank):
    dumps = timer(ALL_REDUCE, BATCH, ALL_REDUCE).replace("[rank", "[default")
    assert answer(heading + dumps)[::2] == ("rank-stuck-outside-collective", rank)


def test_a_torn_word_after_a_crashs_dump_is_no_exception():
    dump = (
        "Fatal Python error: Aborted\n\nThread 0x00004000cef847a0 (most recent call first):\n"
        '  File "/srv/train.py", line 52 in next_batch\n\nExtension modules: numpy.core.umath, \nnumpy._tests\n'
    )
    assert [failure.primary.text for failure in analyze(text=dump).failures] == ["Fatal Python error: Aborted"]


def test_a_garbled_dump_is_no_sign_that_the_job_moved():
    head = "Stack (most recent call first):\n"
    garbled = f'{head}  File "/srv/pool.py"{head}<string>", line 1 in <module>\n'
    dumps = garbled + head + '  File "/srv/train.py", line 9 in <module>\n'
    report = analyze(text="".join(f"[rank1]: {line}\n" for line in dumps.splitlines()))
    assert [failure.cause.id for failure in report.failures] == ["job-stuck-in-one-place"]
