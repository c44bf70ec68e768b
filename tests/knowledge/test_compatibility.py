import pytest

from triage.knowledge import base
from triage.knowledge.computed import compatibility
from triage.knowledge.computed.context import FindingContext
from triage.report import Fact


def worked_out(text: str = "", **facts: str) -> FindingContext:
    knowledge = base.load(None)
    stated = {name: Fact.model_construct(name=name, value=value) for name, value in facts.items()}
    context = FindingContext(text, None, [], [], stated, knowledge.signatures, knowledge.reference)
    compatibility.work_out(context)
    return context


@pytest.mark.parametrize(
    ("facts", "index"),
    [
        ({}, None),
        ({"torch_cuda": "12.8"}, None),
        ({"driver": "580.65.06"}, None),
        ({"driver": "535.104.05"}, "cu126"),
        ({"driver": "470.82.01"}, "cu118"),
        ({"compute_capability": "12.0", "torch_cuda": "12.6"}, "cu128"),
        ({"compute_capability": "6.1", "torch_cuda": "12.8", "driver_cuda": "13.0"}, "cu126"),
        ({"compute_capability": "7.0", "torch_cuda": "13.0"}, "cu126"),
        ({"compute_capability": "9.0", "torch_cuda": "13.0", "driver_cuda": "13.0"}, "cu130"),
        ({"compute_capability": "9.0", "torch_cuda": "13.0", "driver_cuda": "12.4"}, "cu126"),
        ({"compute_capability": "12.1"}, "cu130"),
        ({"compute_capability": "3.7"}, None),
        ({"compute_capability": "8.0", "driver": "440.33"}, None),
    ],
)
def test_wheel_index_fits_the_gpu_and_the_driver(facts, index):
    assert worked_out(**facts).values.get("torch_index") == index


@pytest.mark.parametrize(("torch", "index"), [("2.8.0+cpu", "cpu"), ("2.5.1+cu121", "cu121"), ("2.8.0", "cu128")])
def test_a_pinned_torch_is_sought_on_its_own_index(torch, index):
    assert worked_out(torch=torch, compute_capability="12.0").values["own_torch_index"] == index


@pytest.mark.parametrize(
    ("facts", "findings"),
    [
        ({"driver": "570.86.15", "torch_cuda": "13.0"}, ["driver-older-than-build"]),
        ({"driver": "535.54.03", "torch_cuda": "12.8"}, ["driver-older-than-ptx"]),
        ({"driver": "570.86.15", "torch_cuda": "12.8"}, []),
        ({"driver": "570.86.15"}, []),
        ({"torch_cuda": "13.0"}, []),
    ],
)
def test_driver_is_compared_with_the_build(facts, findings):
    assert worked_out(**facts).findings == findings


def test_the_figure_in_the_error_outranks_a_banner():
    context = worked_out("The NVIDIA driver on your system is too old (found version 11040).", driver_cuda="12.4")
    assert context.values["driver_cuda"] == "11.4"


@pytest.mark.parametrize(("torch", "findings"), [("2.3.0+cpu", ["torch-cpu-build"]), ("2.3.0", [])])
def test_only_the_version_tag_proves_a_cpu_build(torch, findings):
    assert worked_out(torch=torch).findings == findings
