import pytest

import triage
from tests.logs import OOM, on_rank, steps, traceback


def environment(text):
    return triage.analyze(text=f"{text}\n{traceback(OOM)}").environment


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (
            "  eval_micro_batch_size ... 8\n  micro_batch_size ........ 2\n  recompute_granularity ... None\n"
            "  attention_backend ........... AttnBackend.unfused\n  tensor_model_parallel_size .. 4",
            {"micro_batch_size": "2", "recompute": "off", "attention": "unfused", "tensor_parallel": "4"},
        ),
        (
            "gradient_checkpointing=True,\nper_device_eval_batch_size=8,\nper_device_train_batch_size=4,",
            {"micro_batch_size": "4", "eval_batch_size": "8", "recompute": "full", "framework": "transformers"},
        ),
        (
            'DeepSpeedEngine configuration:\n  zero_optimization_stage ... 3\n  "train_micro_batch_size_per_gpu": 6,',
            {"micro_batch_size": "6", "zero_stage": "3", "framework": "deepspeed"},
        ),
        (
            "+ python3 -m verl.trainer.main_ppo actor_rollout_ref.rollout.gpu_memory_utilization=0.6 trainer.nnodes=1",
            {"gpu_memory_utilization": "0.6", "framework": "verl"},
        ),
        ("model:\n  seq_len: 512\ndata:\n  batch_size: 24", {"sequence_length": "512", "batch_size": "24"}),
        (
            "Trainer is initialized with local batch size 8, global batch size 64, sequence length 2048, total steps 9",
            {"micro_batch_size": "8", "global_batch_size": "64", "sequence_length": "2048", "framework": "torchtitan"},
        ),
        (
            "Initializing a V1 LLM engine (v0.11.0) with config: max_seq_len=4096, tensor_parallel_size=2",
            {"sequence_length": "4096", "tensor_parallel": "2", "framework": "vllm"},
        ),
        (
            "server_args=ServerArgs(model_path='m', mem_fraction_static=0.88, pp_max_micro_batch_size=None, tp_size=8)",
            {"gpu_memory_utilization": "0.88", "tensor_parallel": "8", "framework": "sglang"},
        ),
        ("Namespace(batch_size=32, lr=0.1, num_workers=4)", {"batch_size": "32", "num_workers": "4"}),
        (
            "cmd = ['python', 'train.py', '--micro-batch-size', '3', '--use-distributed-optimizer', '--bf16']",
            {"micro_batch_size": "3", "distributed_optimizer": "true"},
        ),
        (
            "n1:7:7 [0] NCCL INFO NCCL_SOCKET_IFNAME set by environment to hsn0\n"
            "n1:7:9 [0] NCCL INFO Using network AWS Libfabric\n+ export NCCL_IB_DISABLE=1",
            {"nccl_socket_ifname": "hsn0", "nccl_network": "AWS Libfabric", "nccl_ib_disable": "1"},
        ),
        ("| NVIDIA-SMI 610.43.02   KMD Version: 610.43.02   CUDA UMD Version: 13.3 |", {"driver_cuda": "13.3"}),
    ],
)
def test_settings_are_read_in_each_form(text, facts):
    assert facts.items() <= environment(text).items()


@pytest.mark.parametrize(
    "text",
    [
        "If it runs out of memory, try setting micro_batch_size=1",
        "usage: train.py [--micro-batch-size 4]",
        "micro_batch_size = int(args.size)",
        "the micro_batch_size is too large",
        "unhandled system error (run with NCCL_DEBUG=INFO for details)",
    ],
)
def test_advice_and_code_set_nothing(text):
    assert not {"micro_batch_size", "nccl_debug"} & environment(text).keys()


def test_the_setting_nearest_before_the_error_counts_and_is_cited():
    log = f"Namespace(batch_size=8)\n{steps(5)}Namespace(batch_size=64)\n{traceback(OOM)}"
    (fact,) = (fact for fact in triage.analyze(text=log).facts if fact.name == "batch_size")
    assert (fact.value, fact.line) == ("64", 7)


def test_a_large_log_gives_the_same_settings():
    log = steps(60_000) + "  micro_batch_size ...... 2\n" + steps(60_000, 60_000) + traceback(OOM)
    assert triage.analyze(text=log).environment["micro_batch_size"] == "2"


@pytest.mark.parametrize("others", ["world size 8\n", on_rank(3, "loading\n"), "torchrun --nproc_per_node=4 t.py\n"])
def test_an_engines_world_of_one_is_not_the_jobs(others):
    alone = "engine started with world_size=1\n" + traceback("KeyError: 'x'")
    assert triage.analyze(text=alone).failures[0].origin.why == "the job has one rank"
    report = triage.analyze(text=alone.replace("\n", "\n" + others, 1))
    assert report.failures[0].origin.why != "the job has one rank"


def test_a_figure_is_not_cut_at_its_comma_nor_taken_from_a_comparison():
    said = (
        "vocab_size: 65,536\nThe current --gpu-memory-utilization=0.89 is equivalent to --gpu-memory-utilization=0.86\n"
    )
    facts = triage.analyze(text=said).environment
    assert "vocab_size" not in facts and facts["gpu_memory_utilization"] == "0.89"
