import json
from pathlib import Path

import pytest

from triage import engine, limits
from triage.cli.main import dispatch
from triage.comparing.folders import runs_in

STEPS = "".join(f"step {step} loss: {3.14159 - step / 7:.5f}\n" for step in range(1, 13))
DONE = STEPS + "Training completed\n"
CRASH = (
    "Traceback (most recent call last):\n  File \"/w/train.py\", line 9, in <module>\n    main()\nKeyError: 'labels'\n"
)
NCCL = "{host}:41:41 [0] NCCL INFO {text}\n"
PLUGIN = ("NET/OFI Using aws-ofi-nccl {version}", "Using network AWS Libfabric")


def write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return str(path)


def nccl(*texts, host="node1", version="1.6.0"):
    return "".join(NCCL.format(host=host, text=text.format(version=version)) for text in texts)


def changed(comparison):
    return [(change.name, change.good, change.bad) for change in comparison.changes]


@pytest.fixture
def pair(tmp_path):
    return lambda good, bad: (write(tmp_path / "good.log", good), write(tmp_path / "bad.log", bad))


def test_json_holds_the_contract_with_the_most_telling_first(pair, capsys):
    def start(host, network, rate, gpu, torch):
        return nccl(f"Using network {network}", host=host) + f"Namespace(lr={rate})\nGPU 0: {gpu}\ntorch=={torch}\n"

    good = start("node1", "IB", 0.1, "NVIDIA A100", "2.7.1") + DONE
    bad = start("node2", "Socket", 0.2, "NVIDIA H100", "2.8.0") + "Falling back to slow kernels\n" + CRASH
    assert dispatch(["diff", *pair(good, bad), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [(change["name"], change["good"], change["bad"]) for change in printed["changes"]] == [
        ("torch", "2.7.1", "2.8.0"),
        ("gpu", "NVIDIA A100", "NVIDIA H100"),
        ("lr", "0.1", "0.2"),
        ("nccl_network", "IB", "Socket"),
        ("hosts", "node1", "node2"),
    ]
    lines = [(line["text"], line["line"]) for line in printed["new_lines"]]
    assert lines[0] == ("KeyError: 'labels'", 9)
    assert lines[-1] == ("Falling back to slow kernels", 5)


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        ("  warp_mode ........ {}", "fast", "None"),
        ("  warp_mode ........ {}", "1.25", "2000000000"),
        ("Namespace(a_size=1, warp_mode='{}')", "fast", "slow"),
        ("{{'warp_mode': {}, 'other': 1}}", "[1, 2]", "[1, 4]"),
        ("+ python train.py --warp-mode {} --bf16", "fast", "slow"),
        ("+ python train.py warp_mode={} other=1", "/models/a-7B", "org/b-32B"),
        ("  warp_mode: {}", "1e-4", "0.999"),
        ("Warp mode: {}", "16", "32"),
    ],
)
def test_any_key_is_read_in_each_form(pair, form, good, bad):
    found = engine.compare(*pair(f"{form.format(good)}\n{DONE}", f"{form.format(bad)}\n{CRASH}"))
    assert changed(found) == [("warp_mode", good, bad)]


def test_what_always_differs_is_left_out(pair):
    def log(n, day, run):
        return (
            f"START TIME: {day} Jul  {n} 16:14:2{n} CEST 2026\nSLURM_JOB_ID=4{n}\nwandb: setting up run {run}\n"
            f"Namespace(master_port=2950{n}, output_dir='/out/{run}', run_name='{run}', lr=0.1)\n"
            f"shard={n}\nshard={n + 1}\nSaving to /out/{run}/last\nscore=0.{n}2345\n{DONE.replace('3.', f'{n}.')}"
        )

    found = engine.compare(*pair(log(1, "Mon", "misty"), log(2, "Tue", "sunny")))
    assert (found.changes, found.new_lines) == ([], [])


def test_silence_is_a_change_only_where_the_run_got_that_far(pair):
    command = "+ python train.py --lr 0.1 --layers 2 --heads 4"
    good = f"{command}\nNamespace(beta=1, gamma=2)\ntorch==2.7.1\n" + nccl("Using network IB") + DONE
    assert changed(engine.compare(*pair(good, f"{command} --compile\n{CRASH}"))) == [("compile", None, "true")]


def test_a_change_that_the_cause_depends_on_is_marked_and_first(pair, capsys):
    error = (
        "RuntimeError: /w/common/gemm/cublaslt_gemm.cu:412 in function cublas_gemm: Assertion failed: status != "
        "CUBLAS_STATUS_NOT_SUPPORTED. Unable to find suitable cuBLAS GEMM algorithm"
    )
    start = "numpy=={}\ntransformer_engine==2.1.0\nGPU 0: NVIDIA {}\nwith te.fp8_autocast(enabled=True):\n"
    bad = start.format("2.0.0", "GeForce RTX 5090") + CRASH.replace("KeyError: 'labels'", error)
    assert dispatch(["diff", *pair(start.format("1.26.4", "H100") + DONE, bad)]) == 0
    shown = capsys.readouterr().out
    assert shown.index("gpu: NVIDIA H100 → NVIDIA GeForce RTX 5090  ← bears on the cause") < shown.index("numpy")
    assert shown.count("bears on") == 1


def test_where_the_two_part(pair):
    start = "Loading the model\nBuilding the optimizer\n"
    parting = engine.compare(*pair(f"{start}Restored the checkpoint\n{DONE}", f"{start}{CRASH}Cleaning up\n")).parting
    assert (parting.shared.line, parting.good.text, parting.bad.text) == (
        2,
        "Restored the checkpoint",
        "KeyError: 'labels'",
    )


def test_a_folder_ranks_what_separates_its_failures_from_the_rest(tmp_path):
    for n in range(12):
        failed = n < 4
        start = f"Namespace(seed={n}, layers={n % 2})\n" + nccl("Bootstrap : Using eth0", host=f"node{n}")
        plugin = nccl(*PLUGIN, host=f"node{n}", version=f"1.{n % 2}.0") if failed or n == 4 else ""
        write(tmp_path / f"day{n % 3}" / f"{n + 100}.log", start + plugin + (CRASH if failed else DONE))
    write(tmp_path / "empty.log", "")
    found = engine.compare(str(tmp_path), str(tmp_path))
    assert changed(found) == [("aws_ofi_nccl", None, "1.0.0, 1.1.0"), ("nccl_network", None, "AWS Libfabric")]
    assert (found.good.runs, found.bad.runs, found.changes[0].good_runs, found.changes[0].bad_runs) == (8, 4, 1, 4)
    assert ["1 of 13 runs could not be read" in note for note in found.notes] == [True]
    one = engine.compare(str(tmp_path), str(tmp_path / "day1" / "101.log"))
    assert (one.good.runs, one.changes[0].name) == (8, "aws_ofi_nccl")
    assert "seed" not in [change.name for change in one.changes]
    assert engine.compare(str(tmp_path / "day0"), str(tmp_path / "day1"), one_job=True).good.runs == 1


@pytest.mark.parametrize(
    ("files", "sizes"),
    [
        ("1.out 1.err 2.out 2.err.gz env.dat", [2, 2]),
        ("1.output 1.err 2.output requirements.txt", [1, 2]),
        ("job.o17 job.e17 job.o18", [1, 2]),
        ("a/rank0.log a/rank1.log b/stdout.log b/stderr.log c/lora_rank8.log c/lora_rank16.log", [1, 1, 2, 2]),
        ("stdout.log stderr.log dmesg.txt", [1]),
        ("rank2.log rank3.log train.log", [1]),
    ],
)
def test_the_files_of_one_run_stay_together(tmp_path, files, sizes):
    for name in files.split():
        write(tmp_path / name, "text\n")
    assert sorted(map(len, runs_in(str(tmp_path)).values())) == sizes


@pytest.mark.parametrize("options", [["--json"], ["--verbose"]])
def test_secrets_stay_masked_and_text_inert(pair, capsys, options):
    token = "hf_" + "Zq" * 15
    start = "Namespace(lr=0.1, wd=0.1, heads=2, hub={0}, signing_key={1})\n"
    bad = start.format(token, "hunter2") + f"Fetching \x1b]0;title\x07\x1b[2Jweights with {token}\n" + CRASH
    assert dispatch(["diff", *pair(start.format("none", "hunter1") + DONE, bad), *options]) == 0
    shown = capsys.readouterr().out
    assert "weights with ***" in shown
    assert not any(text in shown for text in (token, "hunter", "\x1b", "\\u001b", "\x07"))


def test_a_large_log_is_compared_by_its_parsed_parts(pair):
    work = STEPS * (limits.WHOLE_FILE_BYTES // len(STEPS) + 1)
    found = engine.compare(*pair(f"Namespace(lr=0.1)\n{work}{DONE}", f"Namespace(lr=0.2)\n{work}{CRASH}"))
    assert changed(found) == [("lr", "0.1", "0.2")]
    assert [line.text for line in found.new_lines] == ["KeyError: 'labels'"]
    assert "large log" in found.notes[0]


def test_a_side_that_cannot_be_read_gets_one_line(pair, capsys, tmp_path, monkeypatch):
    good, empty = pair(DONE, "")
    monkeypatch.setattr(limits, "COMPARED_RUNS", 1)
    for bad, why in (empty, "is empty"), (good + ".gone", "no such file"), (str(tmp_path), "over the limit"):
        assert dispatch(["diff", good, bad]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert why in line


def test_a_line_that_srun_tore_is_no_change(pair):
    rows = [f"[default0]:  {key} ........ transient" for key in ("first_mode", "warp_mode", "last_mode", "end_mode")]

    def log(parts, ending):
        return "".join(f"0: {part}\n" for part in parts) + ending

    for cut in range(1, len(rows[1])):
        torn = [rows[0], rows[1][:cut], rows[1][cut:], *rows[2:]]
        assert changed(engine.compare(*pair(log(torn, DONE), log(rows, CRASH)))) == [], cut
        found = engine.compare(*pair(log(rows, DONE), log(torn, CRASH)))
        assert [line.text for line in found.new_lines] == ["KeyError: 'labels'"], cut
    other = [row.replace("transient", "transient_error") if "warp" in row else row for row in rows]
    assert [name for name, *_ in changed(engine.compare(*pair(log(rows, DONE), log(other, CRASH))))] == ["warp_mode"]


def test_a_path_with_the_jobs_id_is_left_out_and_a_node_is_a_host(tmp_path):
    def log(job, ending):
        start = f"TRACES=/runs/{job}/traces\nRESUME=/runs/iter_{job + 5000}\nSLURMD_NODENAME=node{job}\n"
        return write(tmp_path / f"{job}.out", start + ending)

    found = engine.compare(log(4711, DONE), log(4712, CRASH))
    assert [(change.name, change.kind) for change in found.changes] == [
        ("resume", "setting"),
        ("slurmd_nodename", "host"),
    ]


def test_the_runs_part_at_the_last_step_and_go_on_in_another_file(tmp_path):
    write(tmp_path / "bad" / "1.out", STEPS)
    write(tmp_path / "bad" / "1.err", CRASH)
    parting = engine.compare(write(tmp_path / "good.log", DONE), str(tmp_path / "bad")).parting
    assert (parting.shared.line, parting.bad.text) == (12, "KeyError: 'labels'")


def test_frames_are_no_new_lines(pair):
    frames = 'Stack of the loader:\n  File "/w/loader.py", line 3, in fetch\n    queue.receive()\n'
    found = engine.compare(*pair(DONE, frames + STEPS + CRASH))
    assert [line.text for line in found.new_lines] == ["KeyError: 'labels'", "Stack of the loader:"]


def test_a_value_that_silent_runs_may_share_does_not_separate(tmp_path):
    for n, start in enumerate(["layers=8\n"] * 2 + ["layers=4\n"] + [""] * 6):
        write(tmp_path / f"{n + 100}.log", start + DONE)
    write(tmp_path / "200.log", "layers=8\n" + CRASH)
    assert changed(engine.compare(str(tmp_path), str(tmp_path))) == []


def test_sides_that_are_swapped_or_the_same_are_pointed_out(pair):
    good, bad = pair(DONE, CRASH)
    assert "wrong way round" in engine.compare(bad, good).notes[0] and "same run" in engine.compare(bad, bad).notes[0]
    assert engine.compare(good, bad).notes == []
