"""The checks that need no Python of the job's: the driver, GPU memory, /dev/shm, disk and the kernel's log."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from triage.doctor import gpus
from triage.doctor.chart import Chart
from triage.doctor.gpus import Gpu
from triage.doctor.processes import Run
from triage.rendering.wording import plural
from triage.report import Failure

SHARED_MEMORY = "/dev/shm"
# Without persistence mode, nvidia-smi first wakes every GPU. A shorter silence is no sign of a fault.
NVIDIA_SMI_SECONDS = 25
_MIB = 1 << 20
# A fault from before the last hour may have been cured by a reset, which the kernel's log does not show.
_FRESH_SECONDS, _RECENT_SECONDS = 3600, 24 * 3600
_FAULTS_DIAGNOSED = 20
_NO_TOOLS = "there is an NVIDIA card but no nvidia-smi: install the driver, or start the container with `--gpus all`"
Room = dict[str, os.statvfs_result]


def check_driver(chart: Chart, run: Run | None) -> tuple[list[Gpu], bool]:
    """The GPUs that nvidia-smi lists, and whether it shows a fault. `run` is None if there is no such program."""
    if run is None:
        chart.note("driver", "not checked", _NO_TOOLS if gpus.has_card() else "no GPU found: there is no nvidia-smi")
        return [], False
    if run.status is None and run.seconds < NVIDIA_SMI_SECONDS:
        chart.note("driver", "not checked", "nvidia-smi did not answer in time; raise --timeout")
        return [], False
    if run.status is None:
        chart.conclude("driver", "", *chart.foretell({"hung": "nvidia-smi"}))
        return [], True
    listed, complaint = gpus.read(run.output)
    if chart.shows("no-gpu-here", complaint) or chart.shows("no-driver-here", complaint) and not gpus.has_card():
        chart.note("driver", "not checked", f"no GPU found: nvidia-smi says “{complaint}”")
    elif (failure := chart.diagnose("nvidia-smi", complaint, run.status)) and failure.cause:
        chart.conclude("driver", "", [failure])
        return listed, True
    elif faults := list(_faults_in_rows(chart, listed)):
        chart.conclude("driver", "", faults)
        return listed, True
    elif listed:
        chart.conclude("driver", f"{chart.values.get('driver', 'it answers')}, with {_models(listed)}")
    else:
        chart.note("driver", "not checked", f"nvidia-smi lists no GPU, and says “{complaint}”")
    return listed, False


def _faults_in_rows(chart: Chart, listed: Sequence[Gpu]) -> Iterator[Failure]:
    """Only the hardware's count: a healthy GPU under MIG also leaves values out."""
    for gpu in (gpu for gpu in listed if gpu.unanswered):
        fault = chart.diagnose("nvidia-smi", f"GPU {gpu.index}: {gpu.unanswered}")
        if fault and fault.cause and fault.category == "hardware":
            yield fault


def _models(listed: Sequence[Gpu]) -> str:
    names = [gpu.name for gpu in listed]
    return ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names))


def check_gpu_memory(chart: Chart, seen: Sequence[Gpu]) -> None:
    used = {
        gpu.index: 100 * gpu.used_mib // gpu.total_mib for gpu in seen if gpu.total_mib and gpu.used_mib is not None
    }
    if not used:
        chart.note("gpu-memory", "not checked", "nvidia-smi does not state it" if seen else "no GPU is visible")
        return
    fullest = max((gpu for gpu in seen if gpu.index in used), key=lambda gpu: used[gpu.index])
    facts = {
        "emptiest_gpu_percent_used": str(min(used.values())),
        "fullest_gpu_percent_used": str(used[fullest.index]),
        "fullest_gpu": fullest.index,
        "others": _amount(fullest.used_mib or 0),
    }
    free = f"{_amount(fullest.free_mib or 0)} of {_amount(fullest.total_mib or 0)} free"
    chart.conclude("gpu-memory", free + " on the fullest GPU" * (len(used) > 1), *chart.foretell(facts))


def measure_room() -> Room:
    """For /dev/shm, and for one folder on each file system where jobs write: outputs, temporary files and caches."""
    home = os.path.expanduser("~")
    caches = [os.environ.get("HF_HOME"), os.environ.get("XDG_CACHE_HOME") or os.path.join(home, ".cache"), home]
    # tempfile passes over a full folder, as a job's other programs do not.
    folders = [os.path.abspath(os.curdir) if os.path.exists(os.curdir) else None, os.environ.get("TMPDIR", "/tmp")]
    folders += [next((folder for folder in caches if folder and os.path.isdir(folder)), None)]
    room: Room = {}
    devices = set()
    for folder in filter(None, [SHARED_MEMORY, *folders]):
        with suppress(OSError):
            if (device := os.stat(folder).st_dev) not in devices and os.access(folder, os.W_OK):
                devices |= {device} if folder != SHARED_MEMORY else set()
                room[folder] = os.statvfs(folder)
    # Some network and virtual file systems state no size.
    return {folder: figures for folder, figures in room.items() if figures.f_blocks}


def check_room(chart: Chart, room: Room | None) -> None:
    """`room` is None if a file system did not answer."""
    free = {folder: figures.f_bavail * figures.f_frsize // _MIB for folder, figures in (room or {}).items()}
    unknown = "a file system did not answer" if room is None else "no writable folder states its size"
    if (shared := free.pop(SHARED_MEMORY, None)) is None:
        chart.note("shm", "not checked", unknown)
    else:
        chart.conclude("shm", f"{_amount(shared)} free", *chart.foretell({"shm_free_mib": str(shared)}))
    if not (room and free):
        chart.note("disk", "not checked", unknown)
        return
    failures, warnings = list[Failure](), list[Failure]()
    for folder in sorted(free, key=free.__getitem__):
        facts = {"disk_free_mib": str(free[folder]), "path": chart.clean(folder)}
        facts |= {"disk_free_inodes": str(room[folder].f_favail)} if room[folder].f_files else {}
        failed, warned = chart.foretell(facts)
        failures, warnings = failures + failed, warnings + warned
    chart.conclude(
        "disk", ", ".join(f"{_amount(mib)} free in {path}" for path, mib in free.items()), failures, warnings
    )


def check_kernel_log(chart: Chart, messages: Sequence[tuple[float, str]] | None) -> None:
    if messages is None:
        chart.note("xids", "not checked", "the kernel's log cannot be read; `sudo dmesg -T | triage` does it")
        return
    now, phrase = time.time(), chart.knowledge.signatures["gpu-kernel-message"]
    latest = {
        found["kind"]: (now - when, line)
        for when, line in messages
        if now - when < _RECENT_SECONDS and (found := phrase.search(line))
    }
    failures, warnings = list[Failure](), list[Failure]()
    for age, line in sorted(latest.values())[:_FAULTS_DIAGNOSED]:
        # Other Xids record what an earlier job's own kernels did.
        if (fault := chart.diagnose("kernel log", line)) and fault.category == "hardware":
            (failures if fault.action == "exclude-node" and age < _FRESH_SECONDS else warnings).append(fault)
    harmless = "none that points to the hardware" if latest else "none"
    # The kernel keeps only so many messages, and none from before the last boot.
    covered = min(now - min((when for when, _ in messages), default=now), _RECENT_SECONDS)
    chart.conclude("xids", f"{harmless} in the last {_duration(covered)}", failures, warnings)


def _duration(seconds: float) -> str:
    hours, minutes = divmod(int(seconds) // 60, 60)
    return plural(hours, "hour") if hours else plural(max(minutes, 1), "minute")


def _amount(mib: int) -> str:
    return f"{mib} MiB" if mib < 1024 else f"{mib / 1024:,.1f} GiB"
