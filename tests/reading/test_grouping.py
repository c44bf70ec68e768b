import pytest

from triage.reading import grouping, sifting

LAUNCH = "attempt_0/0/stderr.log"


@pytest.mark.parametrize(
    ("paths", "jobs"),
    [
        ("a/1.out a/1.err.gz a/2.err b/1.out", {"a/1.out": 2, "a/2.out": 1, "b/1.out": 1}),
        ("a/x.log a/x.err a/y_stdout.txt a/y_stderr.txt", {"a/x.log": 2, "a/y_stdout.txt": 2}),
        (
            "a/1.output a/1.err a/2.output.gz a/2.error.gz a/3.output",
            {"a/1.output": 2, "a/2.output": 2, "a/3.output": 1},
        ),
        ("a/x.log a/x.out a/x.err", {"a/x.log": 1, "a/x.out": 2}),
        (f"logs/slurm-471100.out logs/slurm-471100.err d/471100/none_abcdefgh/{LAUNCH}", {"logs/slurm-471100.out": 3}),
        (
            f"a/471100.out b/471100.out 471100/none_abcdefgh/{LAUNCH}",
            {"a/471100.out": 1, "b/471100.out": 1, "471100/": 1},
        ),
        (f"a/20250301.out 20250301/none_abcdefgh/{LAUNCH}", {"a/20250301.out": 1, "20250301/": 1}),
        ("a/eval_100000.out b/100000/rank0.log", {"a/eval_100000.out": 1, "b/100000/": 1}),
        ("a/stdout.log a/stderr.log b/stdout b/stderr", {"a/": 2, "b/": 2}),
        ("a/with_aws.log a/without_aws.log", {"a/with_aws.log": 1, "a/without_aws.log": 1}),
        ("a/slurm-7_0.out a/slurm-7_1.out", {"a/slurm-7_0.out": 1, "a/slurm-7_1.out": 1}),
        ("a/rank0.out a/rank0.err a/rank1.out a/nccl_trace_rank_0 a/launcher.log", {"a/": 5}),
        ("a/rank_0/train.log a/rank_1/train.log a/old/x.log", {"a/": 2, "a/old/x.log": 1}),
        ("a/node01/rank0.log a/node02/rank1.log", {"a/": 2}),
        ("a/node0/train_rank0.log a/node1/train_rank1.log", {"a/": 2}),
        ("a/slurm-1.out a/logs/rank0.log a/logs/rank1.log", {"a/": 3}),
        ("a/job.log a/dmesg.txt", {"a/": 2}),
        ("rank0.log rank1.log other.log", {"rank*": 2, "other.log": 1}),
        ("a/7_rank0.log a/7_rank1.log a/8_rank0.log", {"a/7_rank*": 2, "a/8_rank*": 1}),
        ("a/rank0_7.log a/rank1_7.log a/rank0_8.log", {"a/rank*_7": 2, "a/rank*_8": 1}),
        ("a/rank0_pid71.log a/rank1_pid72.log", {"a/": 2}),
        ("a/rank0.log a/1.out a/2.out", {"a/rank*": 1, "a/1.out": 1, "a/2.out": 1}),
        ("a/rank8.log a/rank16.log", {"a/rank8.log": 1, "a/rank16.log": 1}),
        ("a/lora_rank1.log a/lora_rank2.log", {"a/lora_rank1.log": 1, "a/lora_rank2.log": 1}),
        ("node1/7.out node2/8.out", {"node1/7.out": 1, "node2/8.out": 1}),
        ("a/2node_1.log a/2node_2.log", {"a/2node_1.log": 1, "a/2node_2.log": 1}),
        (f"a/none_abcdefgh/{LAUNCH} a/none_abcdefgh/attempt_1/0/stderr.log a/launcher.log", {"a/": 3}),
        (f"a/none_abcdefgh/{LAUNCH} a/none_ijklmnop/{LAUNCH}", {"a/none_abcdefgh/": 1, "a/none_ijklmnop/": 1}),
        (f"471100/none_abcdefgh/{LAUNCH} 471100/none_ijklmnop/{LAUNCH}", {"471100/": 2}),
        (
            f"471100_abcdefgh/{LAUNCH} 471100_ijklmnop/{LAUNCH} 471101_abcdefgh/{LAUNCH}",
            {"471100_*/": 2, "471101_*/": 1},
        ),
    ],
)
def test_which_files_are_one_job(paths, jobs):
    found = grouping.jobs_in(paths.split())
    assert {job.name: len(job.files) for job in found} == jobs
    assert sorted(path for job in found for path in job.files) == sorted(paths.split())


def test_a_very_deep_tree():
    path = "a/" * 2000 + "x.log"
    assert [job.files for job in grouping.jobs_in([path])] == [[path]]


def test_names_of_logs_and_of_the_rest():
    logs = "a/x.log checkpoints/env.log output_10.txt nohup.ans all_reduce.dat.1 abc-json.log logs.tar.gz trace_0.json"
    rest = "a/x.py .git/HEAD a/.cache/x.log model.pth.tar config.json LICENSE requirements.txt wandb/r/logs/debug.log"
    rest += " checkpoints/progress.txt"
    assert list(filter(sifting.named_like_log, f"{logs} {rest}".split())) == logs.split()
