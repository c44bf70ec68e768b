"""The order of the checks, on this machine or from another's description."""

from __future__ import annotations

import io
import os
import shutil
import socket
import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TypeVar

from triage.doctor import gpus, host, planning
from triage.doctor.chart import Chart
from triage.doctor.model import Checkup
from triage.doctor.probing import Prober
from triage.doctor.processes import Processes, Run, in_background
from triage.engine import Source, analyze
from triage.errors import InputError
from triage.jobs import kernel_log, machine
from triage.jobs.machine import Software

Answer = TypeVar("Answer")
# What must be known for the versions to pass, and the facts that may state each.
_COMPARED = {
    "the GPU": ("gpu", "compute_capability"),
    "the driver": ("driver",),
    "the CUDA build of torch": ("torch_cuda", "jax", "tensorflow"),
}
# Of the time limit, what a slow file system or driver may not take from the probes.
_SHARE_FOR_PROBES = 0.6


def of_description(chart: Chart, env: str) -> Checkup:
    _read_facts(chart, env)
    if not chart.facts.keys() - {"os", "python"}:
        raise InputError(f"{env}: names no GPU, driver or package; give the output of `triage env` or collect_env")
    _check_versions(chart)
    chart.note("probes", "not checked", "--env gives only facts: run `triage doctor` on that machine")
    return chart.report(None)


def of_this_machine(chart: Chart, python: str | None, seconds: float, skip: Collection[str]) -> Checkup:
    processes = Processes(seconds)
    with _scratch_folder() as scratch:
        try:
            _examine(chart, processes, python, skip, scratch)
        finally:
            processes.stop()
    return chart.report(chart.clean(os.environ.get("TRIAGE_NODE") or socket.gethostname()))


def _examine(chart: Chart, processes: Processes, python: str | None, skip: Collection[str], scratch: str) -> None:
    hardware = in_background(partial(machine.describe, software=False))
    toolkit = in_background(lambda: list(machine.toolkit()))
    nvidia_smi = in_background(partial(_ask_nvidia_smi, processes))
    room, messages = in_background(host.measure_room), in_background(kernel_log.past_messages)
    gpu_modules = chart.knowledge.reference["doctor"]["gpu_modules"]
    python, software = _find_python(processes, python, ["torch", *gpu_modules])
    if unknown := set(skip) - {*planning.GPU_PROBES, "xids", *gpu_modules, *software.compiled}.difference(["torch"]):
        raise InputError(f"--skip {min(unknown)}: that is no probe or module that can be left out")

    chart.progress("reading the GPUs and the driver")
    wait = partial(_answer_of, processes)
    described = [wait(hardware) or "", *(wait(toolkit) or ()), *software.lines()]
    _read_facts(chart, ("triage env", io.BytesIO("\n".join(described).encode(errors="replace"))))
    chart.forget(*skip)
    listed, faulty = host.check_driver(chart, nvidia_smi.result())
    seen = gpus.visible(listed)
    obstacle = "the driver has a fault" if faulty else _why_none_is_visible(chart, bool(listed) and not seen)
    # The description is of the machine's first GPU, which need not be the job's.
    if listed and not (seen and seen[0].name == listed[0].name):
        chart.forget("gpu", "compute_capability")
    if seen and "gpu" not in chart.facts:
        chart.learn(gpu=seen[0].name)

    host.check_gpu_memory(chart, seen)
    host.check_room(chart, wait(room))
    if "xids" in skip:
        chart.note("xids", "not checked", "skipped, as asked")
    elif listed or faulty or gpus.has_card():
        host.check_kernel_log(chart, wait(messages))
    Prober(chart, processes, python, software, skip, scratch).examine(seen, obstacle)
    # Last, since a probe that passes can refute what the versions suggest.
    _check_versions(chart)


def _find_python(processes: Processes, python: str | None, sought: list[str]) -> tuple[str, Software]:
    if python is not None and not shutil.which(python):
        raise InputError(_why_no_program(python))
    answers, complaint = [], ""
    for candidate in machine.interpreters(python):
        try:
            run = processes.run(machine.listing_command(candidate, *sought))
        except OSError as error:
            complaint = f"{candidate}: cannot be run ({error.strerror})"
            continue
        if not (software := Software.from_output(run.output)):
            fault = "did not answer in time" if run.status is None else "is not a working Python 3.6 or later"
            complaint = f"{candidate}: {fault}"
        elif software.has_framework:
            return candidate, software
        else:
            answers.append((candidate, software))
    if not answers:
        raise InputError(complaint)
    return answers[0]


def _why_no_program(path: str) -> str:
    if not path:
        return "--python is empty"
    if os.path.isdir(path):
        return f"{path}: is a folder; name its bin/python"
    return f"{path}: {'is not executable' if os.path.exists(path) else 'no such program'}"


def _ask_nvidia_smi(processes: Processes) -> Run | None:
    try:
        return processes.run(gpus.QUERY, host.NVIDIA_SMI_SECONDS)
    except OSError:
        return None


def _why_none_is_visible(chart: Chart, all_are_hidden: bool) -> str | None:
    if gpus.hidden_on_purpose():
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not all_are_hidden:
        return None
    chart.conclude("visible-gpus", "", *chart.foretell({"visible_devices": "unknown"}))
    return "CUDA_VISIBLE_DEVICES names no GPU of this machine"


def _read_facts(chart: Chart, description: Source) -> None:
    chart.facts |= {fact.name: fact for fact in analyze(description, corpus=chart.knowledge).facts}


def _check_versions(chart: Chart) -> None:
    failures, warnings = chart.foretell()
    missing = [what for what, names in _COMPARED.items() if chart.facts.keys().isdisjoint(names)]
    if failures or warnings or not missing:
        chart.conclude("versions", "no known conflict between the GPU, the driver and the packages", failures, warnings)
    else:
        chart.note("versions", "not checked", f"no known conflict, but unknown: {', '.join(missing)}")


def _answer_of(processes: Processes, future: Future[Answer]) -> Answer | None:
    """None if it does not come while most of the time is left for the probes."""
    with suppress(TimeoutError):
        return future.result(max(0, processes.seconds_left - processes.seconds * _SHARE_FOR_PROBES))
    return None


@contextmanager
def _scratch_folder() -> Iterator[str]:
    with ExitStack() as stack:
        folder = ""
        # A full disk is for the checks to report.
        with suppress(OSError):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="triage-", ignore_cleanup_errors=True))
        yield folder
