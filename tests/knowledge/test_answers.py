import pytest

import triage
from tests.knowledge import team
from triage.engine import diagnose_again, load_knowledge
from triage.knowledge.answers import answers_of

LOST = "RuntimeError: lease a was lost"
PIP_SHOW = "Name: transformer_engine Version: 2.1.0+8eb1712 Summary: Transformer acceleration library"
NVCC = "nvcc: NVIDIA (R) Cuda compiler driver Cuda compilation tools, release 12.4, V12.4.131"


@pytest.mark.parametrize(
    ("fact", "answer", "value"),
    [
        *(("mxfp8", answer, "true") for answer in ("yes", "Yes.", "Y", "true", "on")),
        *(("gpu_shared", answer, "false") for answer in ("no", "False")),
        *(("mxfp8", answer, None) for answer in ("maybe", "yes and no", "I don't know")),
        ("os", "WSL2", "wsl"),
        ("os", "not windows", None),
        ("framework", "vLLM", "vllm"),
        *(("gpu", answer, "RTX 5090") for answer in ("5090", "8x5090", "GeForce 5090", "RTX 5090")),
        ("gpu", "l4", "NVIDIA l4"),
        ("gpu", "GPU 0: NVIDIA H100 80GB HBM3", "GPU 0: NVIDIA H100 80GB HBM3"),
        *(("gpu", answer, None) for answer in ("banana", "6000", "Radeon 8000", "sm_999", "4.2")),
        ("transformer_engine", "v2.1", "2.1"),
        *(("transformer_engine", answer, "2.1.0") for answer in ("Version: 2.1.0", "transformer-engine==2.1.0")),
        ("transformer_engine", PIP_SHOW, "2.1.0+8eb1712"),
        *(("transformer_engine", answer, None) for answer in ("latest", "<2.3", "2.1 or 2.4", "2.1-2.4", "5090")),
        ("torch", "2.7.0a0+7c8ec84", "2.7.0a0+7c8ec84"),
        ("torch_cuda", "cu128", "12.8"),
        ("torch_cuda", NVCC, "12.4"),
        ("driver", "NVIDIA-SMI 550.54.15 Driver Version: 550.54.15 CUDA Version: 12.4", "550.54.15"),
        ("nccl", "22105", "2.21.5"),
        ("nccl", "NCCL version 2.21.5+cuda12.4", "2.21.5+cuda12.4"),
        ("steps_run", "1,200 steps", "1200"),
        *(("steps_run", answer, None) for answer in ("a few", "10k", "1,5")),
    ],
)
def test_an_answer_is_read_or_refused_but_never_guessed(fact, answer, value):
    assert answers_of(load_knowledge(())).read(fact, answer) == value


@pytest.mark.parametrize(("answer", "confidence"), [("yes", "known"), ("no", "open"), ("perhaps", "likely")])
def test_a_teams_own_flag_takes_yes_and_no_and_nothing_else(tmp_path, answer, confidence):
    corpus = team.cause(tmp_path, "spot", when={"spot_node": True}, confidence="known")
    assert triage.analyze(text=LOST, facts={"spot_node": answer}, corpus=corpus).failures[0].confidence == confidence


@pytest.mark.parametrize("answer", ["sm_120", "SM120a", "12.0", "compute capability 12.0", "RTX 50 series"])
def test_a_gpu_given_without_its_model_rules_no_model_out(tmp_path, answer):
    corpus = team.cause(tmp_path, "consumer", when={"gpu": "5090"}, confidence="known")
    report = triage.analyze(text=LOST, facts={"gpu": answer}, corpus=corpus)
    assert (report.environment, report.failures[0].confidence) == ({"compute_capability": "12.0"}, "likely")


def test_a_gpu_that_only_a_teams_cause_names_is_understood(tmp_path):
    knowledge = load_knowledge(team.cause(tmp_path, "amd", when={"gpu": "MI300"}))
    assert answers_of(knowledge).read("gpu", "MI300X") == "MI300X"


def test_withdrawing_an_answer_restores_the_logs_own_word_in_every_failure(tmp_path):
    knowledge = load_knowledge(team.cause(tmp_path, "old", when={"torch": "<2.7.1"}, confidence="known"))
    report = triage.analyze(text=f"torch==2.7\n{LOST}", corpus=knowledge)
    report.failures *= 2
    answered = diagnose_again(report, 0, {"torch": "v2.7.0"}, knowledge)
    assert [failure.confidence for failure in answered.failures] == ["known", "known"]
    withdrawn = diagnose_again(answered, 1, {"torch": ""}, knowledge)
    assert (withdrawn.facts, withdrawn.failures) == (report.facts, report.failures)
