"""Checks the GPU, driver, toolkit, host compiler and features against each other."""

from __future__ import annotations

import re
from typing import Any

from triage.knowledge.computed.context import FindingContext
from triage.parsing.versions import capability_of, in_range, release

# These GPUs run code built for 8.0, so a CUDA older than they are still serves them.
_RUN_SM_80_CODE = ((8, 6), (8, 9))


def work_out(context: FindingContext) -> None:
    stated = context.read("compatibility-figure")
    if "+cpu" in (context.fact("torch") or ""):
        context.conclude("torch-cpu-build", f"torch is {context.fact('torch')}, a build without CUDA")
    _gpu_against_build(context, stated)
    _architecture_against_toolkit(context, stated)
    _driver_against_runtime(context, stated)
    _choose_torch_index(context)
    _find_own_torch_index(context)
    _compiler_against_toolkit(context, stated)
    _feature_against_gpu(context)


def _row(context: FindingContext, table: str, version: str | None) -> dict[str, Any]:
    row: dict[str, Any] = context.reference["cuda"][table].get(".".join(map(str, release(version or "")[:2])), {})
    return row


def _gpu_against_build(context: FindingContext, stated: dict[str, str]) -> None:
    if not (capability := context.fact("compute_capability")):
        return
    row = _row(context, "architectures", capability)
    first_cuda = row.get("first_cuda")
    values = {"needed_cuda": first_cuda, "needed_torch": row.get("first_torch")}
    context.values |= {name: value for name, value in values.items() if value}
    listed = stated.get("architectures") or context.fact("torch_architectures") or ""
    built = sorted(release(capability_of(sm)) for sm in re.findall(r"sm_(\d{2,3})", listed))
    gpu, build_cuda = release(capability), context.fact("torch_cuda")
    if built and gpu[0] > built[-1][0]:
        context.conclude("gpu-newer-than-build", f"the build's newest architecture is {built[-1][0]}.{built[-1][1]}")
    elif built and gpu < built[0]:
        context.conclude("gpu-older-than-build", f"the build's oldest architecture is {built[0][0]}.{built[0][1]}")
    elif build_cuda and first_cuda and release(build_cuda)[:2] < release(first_cuda) and gpu not in _RUN_SM_80_CODE:
        context.conclude("gpu-newer-than-build", f"torch is built for CUDA {build_cuda}; the GPU needs {first_cuda}")


def _architecture_against_toolkit(context: FindingContext, stated: dict[str, str]) -> None:
    if not (sm := stated.get("rejected_sm")):
        return
    row, toolkit = _row(context, "architectures", capability_of(sm)), release(context.fact("cuda") or "")[:2]
    last = row.get("last_cuda")
    if last and not (toolkit and toolkit <= release(last)):
        context.conclude("architecture-dropped", f"CUDA {last} was the last with sm_{sm}", sm=sm, last_cuda=last)
    else:
        first = row.get("first_cuda")
        context.conclude("architecture-too-new", first and f"sm_{sm} came with CUDA {first}", sm=sm, needed_cuda=first)


def _driver_against_runtime(context: FindingContext, stated: dict[str, str]) -> None:
    built = context.fact("torch_cuda") or context.fact("cuda")
    if driver := _row(context, "toolkits", built).get("driver"):
        context.values["needed_driver"] = driver
    if not (supported := _cuda_of_driver(context, stated)):
        return
    context.values["driver_cuda"] = supported
    if not built:
        return
    reason = f"the driver supports CUDA up to {supported}, and the build is for {built}"
    # Within a major version, an older driver still runs a build's machine code, though not its PTX.
    if release(supported)[:1] < release(built)[:1]:
        context.conclude("driver-older-than-build", reason)
    elif release(supported) < release(built)[:2]:
        context.conclude("driver-older-than-ptx", reason)


def _cuda_of_driver(context: FindingContext, stated: dict[str, str]) -> str | None:
    if found := stated.get("driver_api"):
        # CUDA writes 11.4 as 11040.
        return f"{int(found) // 1000}.{int(found) % 1000 // 10}"
    if shown := context.fact("driver_cuda"):
        return shown
    # Only the branch counts: Windows numbers a branch's releases differently.
    branch, toolkits = release(context.fact("driver") or "")[:1], context.reference["cuda"]["toolkits"]
    served = [cuda for cuda, row in toolkits.items() if release(row["driver"])[:1] <= branch]
    return max(served, key=release, default=None)


def _choose_torch_index(context: FindingContext) -> None:
    supported, capability = context.values.get("driver_cuda"), context.fact("compute_capability")
    if not capability and (not supported or in_range(supported, context.reference["cuda"]["drives_newest_gpus"])):
        return
    fitting = [
        row["name"]
        for row in context.reference["cuda"]["torch_indexes"]
        if (not supported or in_range(supported, row["driver_cuda"]))
        and (in_range(capability, row["compute_capability"]) if capability else row.get("has_old_gpus"))
    ]
    # Staying with the installed build's index keeps the extensions that were compiled for it.
    installed = "cu" + "".join(map(str, release(context.fact("torch_cuda") or "")[:2]))
    if fitting:
        context.values["torch_index"] = installed if installed in fitting else fitting[0]


def _find_own_torch_index(context: FindingContext) -> None:
    """A version such as 2.8.0+cu126 is on one index only, so a command that pins it must name that one."""
    build = re.search(r"\+(cpu|cu\d+|rocm[\d.]+)$", context.fact("torch") or "")
    if index := build[1] if build else context.values.get("torch_index"):
        context.values["own_torch_index"] = index


def _compiler_against_toolkit(context: FindingContext, stated: dict[str, str]) -> None:
    if newest := stated.get("max_gcc") or _row(context, "toolkits", context.fact("cuda")).get("max_gcc"):
        context.values["max_gcc"] = newest


def _feature_against_gpu(context: FindingContext) -> None:
    if not (capability := context.fact("compute_capability")):
        return
    used = " ".join([context.text, *(frame.file for frame in context.frames[-3:])])
    for feature in context.reference["features"]["features"]:
        needed = feature["compute_capability"]
        if release(capability) < release(needed) and re.search(feature["pattern"], used):
            reason = f"{feature['name']} needs compute capability {needed}; the GPU has {capability}"
            context.conclude(
                "feature-beyond-gpu",
                reason,
                feature=feature["name"],
                needed_capability=needed,
                instead=feature["instead"],
            )
            return
