"""Takes the stacks of a job's Python processes with py-spy, in the form that `py-spy dump --json` saves."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from triage.engine import Knowledge

# Each launcher's names for a process's rank and the number of ranks. torchrun's come first: it may run under srun.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_RANK_NAMES_IN_CODE = ("global_rank", "rank")
_DUMP_SECONDS, _AT_ONCE = 15, 8
# Native frames show a wait for the GPU, but take seconds. So many processes get them, launchers and ranks first.
_WITH_NATIVE_FRAMES = 20
_SOURCE_CHARS = 200
_YAMA, _STATUS = Path("/proc/sys/kernel/yama/ptrace_scope"), Path("/proc/self/status")
_CAP_SYS_PTRACE = 19
_WITHOUT_PTRACE = "Or have the job dump its own stacks, with `faulthandler.dump_traceback_later`."
_MISSING = "py-spy is not installed: run `pip install py-spy`"
Threads = list[dict[str, Any]]


@dataclass
class Snapshot:
    threads: Threads = field(default_factory=list)
    # What could not be taken, and why.
    gaps: list[tuple[str, str]] = field(default_factory=list)
    # The processes whose environment gives a rank.
    ranks: list[psutil.Process] = field(default_factory=list)

    def saved(self) -> bytes:
        return json.dumps(self.threads, indent=1).encode() if self.threads else b""


def obstacle() -> str | None:
    """What is known beforehand to keep py-spy from the job."""
    return _MISSING if _program() is None else _yama_denial()


def take(processes: Sequence[psutil.Process], knowledge: Knowledge, paused: bool) -> Snapshot:
    """py-spy cannot unwind the native frames of a process that is paused."""
    pythons = {process.pid: process for process in processes if _runs_python(process)}
    if not pythons:
        return Snapshot(gaps=[("no stacks", "the job has no Python process that descends from triage on this host")])
    parents = {pid: _ancestors(process, pythons) for pid, process in pythons.items()}
    places = {pid: _place(process) for pid, process in pythons.items()}
    snapshot = Snapshot(ranks=[pythons[pid] for pid, place in places.items() if place])
    if (program := _program()) is None:
        snapshot.gaps.append(("no stacks", _MISSING))
        return snapshot
    order = sorted(pythons, key=lambda pid: len(parents[pid]))
    native = [] if paused else order[:_WITH_NATIVE_FRAMES]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        dumps = dict(zip(order, pool.map(lambda pid: _best_dump(program, pid, pid in native), order), strict=True))
    failed: dict[str, list[int]] = {}
    source, mask = cache(_source), cache(knowledge.signatures.mask_secrets)
    for pid, dump in dumps.items():
        if isinstance(dump, str):
            denied = knowledge.signatures["ptrace-denied"].search(dump)
            failed.setdefault(_denial() if denied else f"py-spy failed: {dump}", []).append(pid)
            continue
        place, parent = places[pid], next(iter(parents[pid]), None)
        # Under srun, mp.spawn's ranks all inherit the rank of their launcher.
        if not place or parent and place == places[parent] and _is_launcher(dumps[parent], knowledge):
            place = _place_of_child(program, pid, dump, knowledge) or place
        for thread in dump:
            for frame in (frame for frame in thread["frames"] if frame["filename"].endswith(".py")):
                frame["source"] = mask(source(_path(pythons[pid], frame["filename"]), frame["line"]))[:_SOURCE_CHARS]
            snapshot.threads.append(thread | place | {"parent_pid": parent})
    for why, pids in failed.items():
        snapshot.gaps.append((f"no stack of process {pids[0]}" + f" and {len(pids) - 1} more" * (len(pids) > 1), why))
    return snapshot


def position_in_a_wider_job(processes: Sequence[psutil.Process]) -> list[tuple[str, int]] | None:
    """The main stack of one rank. None if all the job's ranks are among the processes, or it cannot be read."""
    places = {process: place for process in processes if _runs_python(process) and (place := _place(process))}
    if not places or (program := _program()) is None:
        return None
    # A launcher may have a rank among the launchers, from Slurm or Kubernetes. Workers come after their rank.
    rank = max(places, key=lambda process: (places[process].get("world_size", 0), "local_rank" in places[process]))
    size = places[rank].get("world_size", 0)
    if len({place["rank"] for place in places.values() if place.get("world_size") == size}) >= size:
        return None
    dump = _dump(program, rank.pid, "--nonblocking")
    if isinstance(dump, str):
        return None
    main = [thread for thread in dump if thread["thread_name"] == "MainThread"] or dump
    return [(frame["filename"], frame["line"]) for thread in main for frame in thread["frames"]]


def _program() -> str | None:
    """It is installed beside triage, whose environment need not be the active one."""
    beside = os.pathsep.join([sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0])])
    return shutil.which("py-spy") or shutil.which("py-spy", path=beside)


def _runs_python(process: psutil.Process) -> bool:
    try:
        known = process.as_dict(["exe", "name"])
    except psutil.Error:
        return False
    return any(os.path.basename(name or "").lower().startswith("python") for name in known.values())


def _ancestors(process: psutil.Process, among: Mapping[int, psutil.Process]) -> list[int]:
    """The nearest first."""
    try:
        return [parent.pid for parent in process.parents() if parent.pid in among]
    except psutil.Error:
        return []


def _place(process: psutil.Process) -> dict[str, int]:
    try:
        numbers = {
            name: int(value) for name, value in process.environ().items() if value.isdecimal() and len(value) < 8
        }
    except psutil.Error:
        return {}
    if "LOCAL_RANK" in numbers and not (numbers.get("NODE_RANK") or numbers.get("GROUP_RANK")):
        # Lightning gives its processes no RANK, and on the first node the two are the same.
        numbers = numbers if numbers.keys() & dict(_RANK_VARIABLES) else numbers | {"RANK": numbers["LOCAL_RANK"]}
    for rank, size in _RANK_VARIABLES:
        if rank in numbers:
            names = {"rank": rank, "world_size": size, "local_rank": "LOCAL_RANK"}
            return {key: numbers[name] for key, name in names.items() if name in numbers}
    return {}


def _place_of_child(program: str, pid: int, dump: Threads, knowledge: Knowledge) -> dict[str, int]:
    """mp.spawn's ranks start with no rank in their environment. The function that they run has it in a variable."""
    if _entry(dump, knowledge) is None:
        return {}
    # Variables may hold secrets, so this dump is not kept.
    with_variables = _dump(program, pid, "--nonblocking", "--locals")
    entry = None if isinstance(with_variables, str) else _entry(with_variables, knowledge)
    values = {variable["name"]: variable["repr"] or "" for variable in (entry or {}).get("locals") or ()}
    named = (values.get(name, "") for name in _RANK_NAMES_IN_CODE)
    return next(({"rank": int(value)} for value in named if value.isdecimal()), {})


def _entry(dump: Threads, knowledge: Knowledge) -> dict[str, Any] | None:
    """The frame of the function that multiprocessing started the process to run, unless that is a worker's."""
    phrases = knowledge.signatures
    for thread in dump:
        frames = [frame for frame in thread["frames"] if frame["filename"].endswith(".py")]
        calls = list(map(_call, frames))
        if start := next((at for at, call in enumerate(calls) if phrases["child-start-frame"].search(call)), 0):
            return None if phrases["helper-frame"].search(calls[start - 1]) else dict(frames[start - 1])
    return None


def _is_launcher(dump: Threads | str, knowledge: Knowledge) -> bool:
    calls = () if isinstance(dump, str) else (_call(frame) for thread in dump for frame in thread["frames"])
    return any(map(knowledge.signatures["helper-frame"].search, calls))


def _call(frame: Mapping[str, Any]) -> str:
    """As the phrases see it."""
    return f"{frame['filename']}:{frame['name'].rpartition('.')[2]}"


def _best_dump(program: str, pid: int, native: bool) -> Threads | str:
    """The threads, or py-spy's complaint. Without blocking, it can also read a process that is stuck in the kernel."""
    dump = _dump(program, pid, "--native") if native and sys.platform == "linux" else ""
    return _dump(program, pid, "--nonblocking") if isinstance(dump, str) else dump


def _dump(program: str, pid: int, *options: str) -> Threads | str:
    command = [program, "dump", "--json", *options, "--pid", str(pid)]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_DUMP_SECONDS)
        complaint = " ".join(done.stderr.decode(errors="replace").partition("Stack backtrace")[0].split())
        return (complaint or f"exit status {done.returncode}") if done.returncode else list(json.loads(done.stdout))
    except subprocess.TimeoutExpired:
        return f"no answer in {_DUMP_SECONDS} seconds"
    except (OSError, ValueError) as error:
        return f"it cannot be run, or its answer cannot be read ({type(error).__name__})"


def _path(process: psutil.Process, name: str) -> str:
    with suppress(psutil.Error):
        return name if os.path.isabs(name) else os.path.join(process.cwd(), name)
    return ""


def _source(path: str, line: int) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return next(islice(file, line - 1, None), "").strip()
    except (OSError, ValueError):
        return ""


def _denial() -> str:
    if sys.platform == "darwin":
        return f"macOS lets only root read another process: run triage with sudo. {_WITHOUT_PTRACE}"
    return _yama_denial() or (
        "ptrace is denied. In a container, add the capability SYS_PTRACE (Docker: `--cap-add SYS_PTRACE`; Kubernetes:"
        f" `securityContext.capabilities.add`); a job of another user's needs root. {_WITHOUT_PTRACE}"
    )


def _yama_denial() -> str | None:
    """Scope 1 admits only a process's ancestors, and py-spy is none, though triage is."""
    try:
        scope = int(_YAMA.read_text())
        status = dict(line.split(":", 1) for line in _STATUS.read_text().splitlines())
        capable = int(status["CapEff"], 16) >> _CAP_SYS_PTRACE & 1
    except (OSError, ValueError, KeyError):
        return None
    if scope == 0 or capable and scope < 3:
        return None
    cure = "Run `sudo sysctl kernel.yama.ptrace_scope=0`, or in a container add the capability SYS_PTRACE."
    return f"ptrace is denied, as kernel.yama.ptrace_scope is {scope}. " + (
        f"{cure} {_WITHOUT_PTRACE}" if scope < 3 else _WITHOUT_PTRACE.replace("Or have", "Have")
    )
