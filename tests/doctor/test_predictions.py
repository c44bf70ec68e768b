"""What facts alone foretell, through `--env`."""

import pytest

from triage.authoring.checking import check_corpus
from triage.data import locations

DRIVER_13 = "Driver Version: 580.65.06  CUDA Version: 13.0"
DRIVER_12 = "Driver Version: 535.161.08  CUDA Version: 12.2"
RTX_5090, H100 = f"GPU: NVIDIA GeForce RTX 5090\n{DRIVER_13}", "GPU: NVIDIA H100 80GB HBM3"
TEAM_CAUSE = """
format = 2
title = "Our fused kernels need torch 2.8"
library = "cluster"
category = "version-mismatch"
explanation = "They were built for it."
confirm = "Run `pip show torch`."
signatures = ['our kernels refuse']
examples = ["RuntimeError: our kernels refuse this torch"]
near_misses = ["RuntimeError: our kernels crash"]
remedy = [{ text = "Load the module torch/2.8." }]

[[predicted]]
when = { torch = "<2.8" }
says = "torch is {{torch|older}}."
match = { torch = "2.7.1" }
miss = { torch = "2.8.0" }
"""


@pytest.mark.parametrize(
    ("described", "causes"),
    [
        (f"{RTX_5090}\ntorch==2.5.1+cu124", ["torch-build-older-than-gpu"]),
        (f"{RTX_5090}\ntorch==2.7.0+cu128\ntransformer-engine==2.1.0", ["te-sm120-fp8-gemm-layout"]),
        (f"{RTX_5090}\ntorch==2.7.0+cu128\ndeepspeed==0.14.5", ["deepspeed-misreads-two-digit-arch"]),
        (f"{H100}\n{DRIVER_12}\ntorch==2.9.0+cu130", ["driver-older-than-runtime"]),
        (f"GPU: Tesla V100\n{DRIVER_13}\ntorch==2.9.0+cu130", ["torch-build-dropped-gpu"]),
        ("torch==2.8.0+cu128\ntorchvision==0.20.1", ["torchvision-does-not-match-torch"]),
        ("torch==2.1.2\nnumpy==2.0.2", ["numpy-2-with-module-built-for-1"]),
        # Oddities that do no harm.
        (f"{H100}\n{DRIVER_12}\ntorch==2.8.0+cu128\ntorchvision==0.23.0", []),
        (f"{H100}\n{DRIVER_12}\nCuda compilation tools, release 13.0\ntorch==2.8.0+cu128", []),
        (f"{H100}\n{DRIVER_12}\nCuda compilation tools, release 13.0\njax==0.6.2\ntorch==2.8.0+cpu", []),
        (f"{H100}\n{DRIVER_12}\nNVIDIA Release 25.09\ntorch==2.9.0a0+50eac81\nCUDA used to build PyTorch: 13.0", []),
        (f"{H100}\ntorch==2.8.0a0+5228986\ntorchvision==0.22.0a0\ntransformer-engine==2.1.0\ndeepspeed==0.14.5", []),
        (f"GPU: NVIDIA GB10\n{DRIVER_13}\ntorch==2.8.0+cu128", []),
        ("GPU: NVIDIA GeForce RTX 4090\ntorch==2.0.1+cu117", []),
        (f"{H100}\ntorch==2.6.0\ntorchaudio==2.5.1", []),
        ("GPU: none found\ntorch==2.8.0+cpu", []),
    ],
)
def test_facts_foretell(machine, described, causes):
    report = machine.doctor("--env", machine.write("env.txt", described))
    assert report["causes"] == causes
    assert (report["verdict"], report["exit"]) == (("failed", 10) if causes else ("incomplete", 0))


@pytest.mark.parametrize("name", ["collect_env.txt", "nvidia-smi.txt"])
def test_a_healthy_machines_own_listings_foretell_nothing(machine, name):
    report = machine.doctor("--env", locations.PACKAGE.parent / "tests/cases/env" / name)
    assert report["causes"] == report["warned"] == [] and "H100" in report["environment"]["gpu"]


def test_versions_pass_only_if_they_could_be_compared(machine):
    report = machine.doctor("--env", machine.write("env.txt", f"{RTX_5090}\ntorch==2.5.1"))
    assert report["results"]["versions"] == "not checked" and "CUDA build of torch" in report["details"]["versions"]


def test_a_file_without_facts_is_refused(machine):
    status, _, errors = machine.call("--env", machine.write("env.txt", "hello\n"))
    assert status == 2 and "names no GPU" in errors


def test_a_team_foretells_its_own_causes(machine):
    folder = machine.write("causes/our-kernels.toml", TEAM_CAUSE).parent
    _, printed, _ = machine.call("--env", machine.write("env.txt", "torch==2.7.1"), "--corpus", folder)
    assert "torch is 2.7.1." in printed and "Load the module torch/2.8." in printed


def test_corpus_check_tries_predictions(machine):
    cause = machine.write("causes/our-kernels.toml", TEAM_CAUSE.replace("<2.8", ">=2.8"))
    mistakes, _ = check_corpus([cause.parent], lambda path: path == cause)
    assert [mistake.split(": ")[1] for mistake in mistakes] == ["predicted[1].match", "predicted[1].miss"]
