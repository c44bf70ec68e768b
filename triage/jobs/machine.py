"""This machine's GPU, driver and versions, as text that `--env` reads. No framework is imported."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from triage.jobs.programs import output_of
from triage.reading.decoding import printable

_PACKAGES = re.compile(
    r"torch(vision|audio)?|triton|transformer-engine.*|flash-attn|deepspeed|vllm|sglang|transformers|accelerate|peft"
    r"|jax(lib)?|tensorflow|keras|numpy|bitsandbytes|xformers|megatron-core|datasets|huggingface-hub|protobuf|pydantic"
    r"|setuptools|nvidia-(nccl|cudnn|cublas|cuda-runtime)(-cu\d+)?"
)
_FRAMEWORKS = {"torch", "jax", "tensorflow"}


@dataclass
class Software:
    """What package_list.py prints."""

    python: str
    packages: dict[str, str]
    torch_build: dict[str, str]
    # Those of the sought modules that are installed.
    present: list[str]
    # The modules that hold compiled code, each with its binaries, and those of them whose package requires torch.
    compiled: dict[str, list[str]]
    need_torch: list[str]

    @classmethod
    def from_output(cls, output: str) -> Software | None:
        for line in reversed(output.splitlines()):
            with suppress(ValueError, TypeError):
                return cls(**json.loads(line))
        return None

    @property
    def has_framework(self) -> bool:
        return not _FRAMEWORKS.isdisjoint(self.packages)

    def lines(self) -> Iterator[str]:
        yield f"Python version: {self.python}"
        versions = self.packages | ({"torch": built} if (built := self.torch_build.get("__version__")) else {})
        yield from (f"{name}=={versions[name]}" for name in sorted(versions) if _PACKAGES.fullmatch(name))
        if "cuda" in self.torch_build:
            yield f"CUDA used to build PyTorch: {self.torch_build['cuda']}"


def describe(python: str | None = None, software: bool = True) -> str:
    """Names no host, user or path, so it can be pasted into an issue."""
    lines = [*_gpus(), f"Python platform: {platform.platform()}"]
    if software:
        lines += [*toolkit(), *_packages(interpreters(python))]
    return printable("\n".join(lines))


def interpreters(python: str | None) -> list[str]:
    """The job's is the first of these that has a framework, or else the first that answers."""
    return [python] if python else list(filter(None, dict.fromkeys([shutil.which("python3"), sys.executable])))


def listing_command(python: str, *sought: str) -> list[str]:
    return [python, "-c", Path(__file__).with_name("package_list.py").read_text("utf-8"), *sought]


def interpreter_of(program: str) -> str | None:
    """The Python that runs a command, if it is one or its first line names one."""
    if not (path := shutil.which(program)):
        return None
    if os.path.basename(path).startswith("python"):
        return path
    first_line = _read(Path(path)).partition("\n")[0]
    found = re.match(r"#!\s*(?:\S*/env\s+)?(\S*python[\d.]*)(?:\s|$)", first_line)
    return shutil.which(found[1]) if found else None


def _gpus() -> Iterator[str]:
    details = output_of("nvidia-smi", "--query") or ""
    names = re.findall(r"Product Name +: (.+)", details)
    driver = re.search(r"Driver Version +: ([\d.]+)", details)
    cuda = re.search(r"CUDA Version +: ([\d.]+)", details)
    # The driver's own files still answer when nvidia-smi does not.
    proc = Path("/proc/driver/nvidia")
    names = names or re.findall(r"Model:\s+(.+)", "".join(map(_read, sorted(proc.glob("gpus/*/information")))))
    driver = driver or re.search(r"Kernel Module.*?(\d{3}\.[\d.]+)", _read(proc / "version"))
    for name, count in Counter(names).items():
        yield f"GPU: {name.strip()}" + (f" (×{count})" if count > 1 else "")
    if not names:
        yield "GPU: none found"
    if driver:
        yield f"Driver Version: {driver[1]}" + (f"  CUDA Version: {cuda[1]}" if cuda else "")
    capability = details and output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    if found := re.match(r"\d+\.\d", capability or ""):
        yield f"Compute capability: {found[0]}"


def toolkit() -> Iterator[str]:
    nvcc = shutil.which("nvcc") or os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin", "nvcc")
    if found := re.search(r"Cuda compilation tools, release [\d.]+", output_of(nvcc, "--version") or ""):
        yield found[0]
    if re.fullmatch(r"\d\d\.\d\d", release := os.environ.get("NVIDIA_PYTORCH_VERSION", "")):
        yield f"NVIDIA Release {release}"


def _packages(pythons: list[str]) -> Iterable[str]:
    first = None
    for python in pythons:
        found = Software.from_output(output_of(*listing_command(python), seconds=30) or "")
        if found and found.has_framework:
            return found.lines()
        first = first or found
    return first.lines() if first else ()


def _read(path: Path) -> str:
    try:
        with path.open(errors="replace") as file:
            return file.read(4096)
    except OSError:
        return ""
