"""Which probes fit this machine and these packages, and why the others do not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from triage.doctor.model import Check
from triage.doctor.probe import TORCH_LIBRARY, holds
from triage.jobs.machine import Software
from triage.parsing.versions import in_range
from triage.rendering.wording import plural

GPU_PROBES = ("fp32", "bf16", "fp8", "cudnn", "triton", "transformer_engine", "all-reduce")
# torch's FP8 product took its present form in 2.4. Triton supports GPUs from compute capability 8.0.
_TORCH_WITH_FP8, _TRITON_GPUS = "2.4", "8.0"


@dataclass
class Probe:
    name: str
    arguments: Sequence[str]
    # What its passing shows.
    shows: str = ""
    # Its failure is only a warning: nothing says that a GPU job would import this module.
    optional: bool = False

    @property
    def module(self) -> str | None:
        """The one that it imports, if that is all that it does."""
        return self.arguments[1] if self.name.startswith("import ") else None


def on_gpu(
    devices: Sequence[str], facts: Mapping[str, str], software: Software, reference: Mapping[str, Any]
) -> Iterator[Probe | Check]:
    """Each device multiplies and takes part in the all-reduce. The rest depends on the model, so the first will do."""
    first, count = devices[0], plural(len(devices), "GPU")
    least = {row["name"]: row["compute_capability"] for row in reference["features"]["features"]}
    least["Triton"] = _TRITON_GPUS

    def if_supported(probe: Probe, feature: str) -> Probe | Check:
        if not (capability := facts.get("compute_capability")):
            return Check(name=probe.name, result="not checked", detail="the probe is for NVIDIA GPUs")
        if in_range(capability, f">={least[feature]}"):
            return probe
        lack = f"{feature} needs compute capability {least[feature]}, and this GPU has {capability}"
        return Check(name=probe.name, result="not applicable", detail=lack)

    product = "matrix product, forward and backward"
    yield Probe("fp32", ["multiply", "float32", *devices], f"{product}, on {count}")
    alone = "; there is no second one to exchange data with" * (len(devices) == 1)
    yield Probe("all-reduce", ["all-reduce", *devices], f"NCCL over {count}{alone}")
    yield if_supported(Probe("bf16", ["multiply", "bfloat16", first], product), "BF16")
    fp8 = if_supported(Probe("fp8", ["fp8", first], product), "FP8")
    if isinstance(fp8, Probe) and in_range(facts.get("torch", ""), f"<{_TORCH_WITH_FP8}"):
        fp8 = Check(name="fp8", result="not applicable", detail=f"the probe needs torch {_TORCH_WITH_FP8}")
    yield fp8
    yield Probe("cudnn", ["cudnn", first], "convolution, forward and backward")
    if "triton" in software.present:
        yield if_supported(Probe("triton", ["triton", first], "a kernel compiles and runs"), "Triton")
    else:
        yield Check(name="triton", result="not applicable", detail="Triton is not installed")
    if "transformer_engine" in software.present and not _engine_is_for_jax(software):
        layer = Probe("transformer_engine", ["transformer_engine", first], "FP8 layer, forward and backward")
        yield if_supported(layer, "FP8")


def imports(software: Software, reference: Mapping[str, Any]) -> list[Probe]:
    """Those that a GPU job is likely to need come first, in case time runs out."""
    submodules: dict[str, list[str]] = dict(reference["doctor"]["gpu_modules"])
    has_torch = "torch" in software.present
    if has_torch and not _engine_is_for_jax(software):
        # Importing the package alone lets its binding fail in silence.
        submodules["transformer_engine"] = ["pytorch"]
    probes = []
    for module in dict.fromkeys([*software.present, *software.compiled]):
        # torch has a probe of its own, and NVIDIA's wheels hold only the libraries that others load.
        if module.partition(".")[0] not in ("torch", "nvidia"):
            needs_torch = module in software.need_torch
            kind = "import-after-torch" if needs_torch and has_torch else "import"
            optional = not (needs_torch or module in submodules)
            probes.append(Probe(f"import {module}", [kind, module, *submodules.get(module, [])], optional=optional))
    return sorted(probes, key=lambda probe: probe.optional)


def retry_after_torch(probe: Probe, software: Software) -> Probe | None:
    """For an import that failed, if it is an extension of torch that does not declare so, as home-built ones do not."""
    if probe.arguments[0] != "import" or "torch" not in software.present:
        return None
    if any(holds(path, TORCH_LIBRARY) for path in software.compiled.get(probe.arguments[1], ())):
        return Probe(probe.name, ["import-after-torch", *probe.arguments[1:]])
    return None


def _engine_is_for_jax(software: Software) -> bool:
    return "transformer-engine-jax" in software.packages and "transformer-engine-torch" not in software.packages
