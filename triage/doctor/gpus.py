"""The GPUs as nvidia-smi lists them, and which of them a job would see."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

QUERY = (
    "nvidia-smi",
    "--query-gpu=index,uuid,name,memory.total,memory.used,compute_mode",
    "--format=csv,noheader,nounits",
)
_ROW = re.compile(r"(\d+), *([^,]+), *(.+), *([^,]+), *([^,]+), *([^,]+)")
_BRACKETED = re.compile(r"\[([^\]]+)\]")
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
# What a user, Slurm and the container toolkit write for "no GPU".
_NONE = ("", "-1", "nodevfiles", "none", "void")


@dataclass
class Gpu:
    index: str
    uuid: str
    name: str
    # None where nvidia-smi does not say, as with MIG or unified memory.
    total_mib: int | None
    used_mib: int | None
    # It admits one process at a time.
    exclusive: bool
    # What nvidia-smi prints in brackets in place of a value that it could not get.
    unanswered: str | None = None

    @property
    def free_mib(self) -> int | None:
        return None if self.total_mib is None or self.used_mib is None else self.total_mib - self.used_mib


def read(output: str) -> tuple[list[Gpu], str]:
    """The GPUs in the answer to QUERY, and its other lines."""
    gpus, others = [], []
    for line in output.splitlines():
        if row := _ROW.fullmatch(line.strip()):
            index, uuid, name, total, used, mode = row.groups()
            unanswered = ", ".join(dict.fromkeys(_BRACKETED.findall(line))) or None
            gpus.append(Gpu(index, uuid, name, _number(total), _number(used), mode.startswith("Exclusive"), unanswered))
        else:
            others.append(line)
    return gpus, "\n".join(others).strip()


def hidden_on_purpose() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip().lower() in _NONE


def visible(gpus: Sequence[Gpu]) -> list[Gpu]:
    """As CUDA reads CUDA_VISIBLE_DEVICES: up to the first entry that names no GPU."""
    if (setting := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or setting.startswith("MIG-"):
        return list(gpus)
    chosen = []
    for entry in map(str.strip, setting.split(",")):
        # CUDA ignores what follows a number, so "0 1" means the first GPU.
        index = number[1] if (number := re.match(r"\+?0*(\d+)", entry)) else None
        named = [gpu for gpu in gpus if gpu.index == index or entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        if not named:
            break
        chosen.append(named[0])
    return chosen


def has_card() -> bool:
    """Asks the PCI bus, which answers without a driver."""
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
