"""Runs the probes with the job's Python, and tells what each one's ending means."""

from __future__ import annotations

import os
import shlex
import signal
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import dropwhile
from pathlib import Path

from triage.doctor import gpus, planning
from triage.doctor.chart import Chart
from triage.doctor.gpus import Gpu
from triage.doctor.model import Check
from triage.doctor.planning import Probe
from triage.doctor.processes import Processes, Run, in_background
from triage.engine import SHELL_OFFSET
from triage.jobs.machine import Software
from triage.rendering.wording import plural
from triage.report import Failure, Step
from triage.reporting import predicted
from triage.workers.pool import granted_cores

SCRIPT = str(Path(__file__).resolve().with_name("probe.py"))
# Each probe that imports torch takes about half a GiB of host memory, and as much of the GPU's if it uses one.
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 3, 8
# An idle probe gives its turn to the next, but keeps its memory.
_MOST_IDLE = 8
_MIB_FOR_ONE_PROBE, _MIB_FOR_ALL_PROBES = 2048, 8192
# An idle GPU shows a few MiB in use, and one with a process hundreds.
_IDLE_MIB = 100
# Starting NCCL or compiling a kernel can take a good part of this, so a shorter wait is no sign of a hang.
HANG_SECONDS = 25
# The second is how the all-reduce probe passes on a rank's death.
_KILLED = (-signal.SIGKILL, SHELL_OFFSET + signal.SIGKILL)
_PROGRESS_SECONDS = 0.5


class Prober:
    def __init__(
        self, chart: Chart, processes: Processes, python: str, software: Software, skip: Collection[str], scratch: str
    ) -> None:
        """`scratch` is a folder that is removed afterwards, or empty if none could be made."""
        self._chart, self._processes, self._python, self._software = chart, processes, python, software
        self._skip, self._scratch = skip, scratch
        self._torch_imports = True
        # Whether an import can count on finding a GPU.
        self._gpu_at_hand = False
        self._devices: list[str] = []
        self._one_at_a_time = False
        self._gpu_hangs = False
        # A probe's own time limits, so that one that hangs leaves time for the others.
        self._import_seconds = processes.seconds / 2
        self._gpu_seconds = max(HANG_SECONDS, processes.seconds / 2)

    def examine(self, seen: Sequence[Gpu], obstacle: str | None) -> None:
        """`seen` are the GPUs that a job would see. With an `obstacle`, none is touched."""
        chart = self._chart
        obstacle = self._find_devices(seen, obstacle)
        reference = chart.knowledge.reference
        planned = [] if obstacle else list(planning.on_gpu(self._devices, chart.values, self._software, reference))
        if obstacle:
            chart.note("gpu-probes", "not checked", obstacle)
        for check in (entry for entry in planned if isinstance(entry, Check)):
            chart.note(check.name, check.result, check.detail)
        on_gpu = [entry for entry in planned if isinstance(entry, Probe)]
        self._gpu_at_hand = not (obstacle or self._one_at_a_time)
        if self._one_at_a_time:
            self._run_all(on_gpu, at_once=1)
            on_gpu = []
        at_once = min(max(granted_cores(), _FEWEST_AT_ONCE), _MOST_AT_ONCE)
        self._run_all([*on_gpu, *planning.imports(self._software, reference)], at_once)
        if chart.has_failed("fp32"):
            # Where the plainest product fails, each library has its own words for the same fault.
            chart.take_as_one(planning.GPU_PROBES)

    def _find_devices(self, seen: Sequence[Gpu], obstacle: str | None) -> str | None:
        """Gives the reason why no probe can run on a GPU, if there is one."""
        chart = self._chart
        if "torch" not in self._software.present:
            chart.note("torch", "not checked", f"{self._python} has no torch")
            return obstacle or "they need torch"
        probe = Probe("torch", ["import", "torch"] if obstacle else ["devices"])
        chart.progress("importing torch")
        run = self._run(probe)
        said = run.said
        self._torch_imports = "version" in said or run.status == 0
        if "version" in said:
            gpu_build = bool(said["cuda"] or said["rocm"])
            chart.learn(torch=said["version"], torch_cuda=said["cuda"], torch_gpu_build=str(gpu_build).lower())
            chart.learn(torch_architectures=" ".join(said.get("architectures", ())))
            none_here = not seen and (chart.shows("wants-a-gpu", run.output) or not gpus.has_card())
            if not gpu_build or run.status and none_here:
                obstacle = "this torch is built for the CPU alone" if seen else "no GPU found"
                run = Run(run.command, 0, said={"done": True})
        count = len(said.get("devices", ()))
        probe.shows = f"{chart.values.get('torch', 'it')} imports" + f", and sees {plural(count, 'GPU')}" * bool(count)
        self._judge(probe, run)
        if obstacle or not count:
            return obstacle or "torch did not reach a GPU"
        return self._choose(said["devices"], seen, said["rocm"])

    def _choose(self, devices: Sequence[Sequence[str]], seen: Sequence[Gpu], rocm: bool) -> str | None:
        """Leaves alone a GPU of another model than the first, such as a display's, and one that a running job needs."""
        model, capability, _ = devices[0]
        self._chart.learn(gpu=model, compute_capability=None if rocm else capability)
        left_out = []
        for number, (name, _, uuid) in enumerate(devices):
            in_order = seen[number] if number < len(seen) else None
            gpu = next((gpu for gpu in seen if uuid and uuid in gpu.uuid), in_order)
            free = _MIB_FOR_ALL_PROBES if gpu is None or gpu.free_mib is None else gpu.free_mib
            label = f"GPU {gpu.index if gpu else number}"
            if name != model:
                left_out.append(f"{label} is of another model, {name}; choose it with CUDA_VISIBLE_DEVICES")
            elif free < _MIB_FOR_ONE_PROBE:
                left_out.append(f"{label} has too little free memory to share")
            elif gpu and gpu.exclusive and (gpu.used_mib or 0) > _IDLE_MIB:
                left_out.append(f"{label} is another process's, in exclusive mode")
            else:
                self._devices.append(str(number))
                self._one_at_a_time |= free < _MIB_FOR_ALL_PROBES or bool(gpu and gpu.exclusive)
        if left_out and self._devices:
            self._chart.note("other-gpus", "not checked", "; ".join(left_out))
        self._chart.learn(multi_gpu="true" if len(self._devices) > 1 else None)
        return None if self._devices else "; ".join(left_out)

    def _run_all(self, probes: Iterable[Probe], at_once: int) -> None:
        chart, wanted = self._chart, []
        for probe in probes:
            if (probe.module or probe.name) in self._skip:
                chart.note(probe.name, "not checked", "skipped, as asked")
            elif not self._torch_imports and probe.arguments[0] == "import-after-torch":
                chart.note(probe.name, "not checked", "torch itself did not import")
            else:
                wanted.append(probe)
        # In the planned order, so that the report does not depend on which probe was quickest.
        for probe, run in self._without_bystanders(self._attempt_all(wanted, at_once)):
            # Together the probes may have outgrown a memory limit that each of them fits in.
            self._judge(probe, self._run(probe) if run.status in _KILLED and at_once > 1 else run)

    def _attempt_all(self, probes: Sequence[Probe], at_once: int) -> list[tuple[Probe, Run]]:
        waiting, attempts = deque(probes), dict[Future[tuple[Probe, Run]], str]()
        while (running := [attempt for attempt in attempts if not attempt.done()]) or waiting:
            idle = min(self._processes.idle, _MOST_IDLE) if at_once > 1 else 0
            if waiting and len(running) - idle < at_once:
                probe = waiting.popleft()
                attempts[in_background(partial(self._attempt, probe))] = probe.name
                continue
            done, names = len(attempts) - len(running), ", ".join(attempts[attempt] for attempt in running)
            self._chart.progress(self._chart.clean(f"{done} of {len(probes)} probes done; now {names}"))
            wait(running, _PROGRESS_SECONDS, FIRST_COMPLETED)
        return [attempt.result() for attempt in attempts]

    def _without_bystanders(self, attempts: list[tuple[Probe, Run]]) -> list[tuple[Probe, Run]]:
        """One hang can block the GPU for all. So each tries again alone, and only the first that still hangs fails."""
        hung = [place for place, (_, run) in enumerate(attempts) if self._hangs(run)]
        if len(hung) < 2:
            return attempts
        culprit, seconds = None, self._processes.seconds_left / (len(hung) + 1)
        for place in hung:
            probe, _ = attempts[place]
            self._chart.progress(f"trying {probe.name} alone")
            if seconds and (alone := self._run(probe, seconds)).status is not None:
                attempts[place] = probe, alone
            elif culprit:
                attempts[place] = probe, _left_out(f"it did not finish beside {culprit}, which hangs")
            else:
                culprit = probe.name
        return attempts

    def _attempt(self, probe: Probe) -> tuple[Probe, Run]:
        if self._gpu_hangs and not probe.module:
            return probe, _left_out("a plain matrix product hung on the GPU")
        run = self._run(probe)
        if probe.name == "fp32":
            self._gpu_hangs = self._hangs(run)
        if run.status and (again := planning.retry_after_torch(probe, self._software)):
            return again, self._run(again)
        return probe, run

    def _hangs(self, run: Run) -> bool:
        """An import may merely be slow, as on a network file system. A GPU that is silent this long is not."""
        return run.status is None and run.seconds_working >= self._gpu_seconds

    def _run(self, probe: Probe, seconds: float | None = None) -> Run:
        # With the job's own cache, Triton would compile only once.
        folders = {"TMPDIR": self._scratch, "TRITON_CACHE_DIR": self._scratch} if self._scratch else {}
        env = folders | {"NCCL_DEBUG": os.environ.get("NCCL_DEBUG", "WARN")}
        # A Slurm prolog has no PATH, and without one Triton's compiler finds no linker.
        env["PATH"] = os.environ.get("PATH") or os.defpath
        command = [self._python, SCRIPT, *probe.arguments]
        try:
            return self._processes.run(command, seconds or self._import_seconds, env, seconds or self._gpu_seconds)
        except OSError as error:
            return _left_out(f"it could not be started: {error.strerror}")

    def _judge(self, probe: Probe, run: Run) -> None:
        chart, name = self._chart, probe.name
        if run.status is None:
            self._judge_unfinished(probe, run)
        elif run.status and (failure := chart.diagnose(name, run.output, run.status)):
            if probe.module and not self._gpu_at_hand and self._wants_a_gpu(failure):
                chart.note(name, "not checked", "importing it needs a free GPU")
                return
            _drop_what_is_of_jobs(failure)
            failure.remedy += [] if failure.confidence == "known" else [_by_hand(run)]
            if name == "fp32" and len(self._devices) > 1 and "device" in run.said:
                failure.circumstances.append(chart.clean(f"It failed on cuda:{run.said['device']}."))
            if probe.module and (place := self._place_of_crash(run)):
                failure.circumstances.append(chart.clean(f"It crashed at {place}."))
            only_warns = probe.optional and "extension" not in run.said
            chart.conclude(name, "", *(([], [failure]) if only_warns else ([failure], [])))
        elif "unfit" in run.said or "done" not in run.said:
            chart.note(name, "not checked", run.said.get("unfit", "the probe was ended before it was done"))
        else:
            chart.learn(torch_runs_on_gpu="true" if name == "fp32" else None)
            chart.learn(**{f"{probe.module}_imports": "true" if probe.module in chart.facts else None})
            # Some packages only warn that their compiled part did not load.
            warned = chart.diagnose(name, run.output) if probe.module and not probe.optional else None
            telling = warned and warned.confidence == "known" and not self._wants_a_gpu(warned)
            chart.conclude(name, probe.shows, warnings=[warned] if warned and telling else [])

    def _place_of_crash(self, run: Run) -> str | None:
        """The innermost frame in a package, which may be another than the one that the probe imports."""
        signatures = self._chart.knowledge.signatures
        dump = dropwhile(lambda line: not signatures["stack-of-crash"].search(line), run.output.splitlines())
        frames = filter(None, (signatures["stack-frame"].search(line.strip()) for line in dump))
        inner = next((frame for frame in frames if not frame["path"].startswith("<")), None)
        return f"{inner['path']}:{inner['line']}" if inner and inner["path"] != SCRIPT else None

    def _wants_a_gpu(self, failure: Failure) -> bool:
        seen = failure.observation
        return self._chart.shows("wants-a-gpu", f"{seen.text} {seen.chained}" if seen else "")

    def _judge_unfinished(self, probe: Probe, run: Run) -> None:
        chart = self._chart
        if not self._hangs(run):
            reason = f"not finished after {run.seconds:.0f} s" if run.seconds >= 1 else "no time was left"
            advice = "raise --timeout"
            if run.seconds_idle > run.seconds / 2:
                advice = "it is idle, so it hangs or waits for a slow file system"
            chart.note(probe.name, "not checked", f"{reason}; {advice}")
            return
        failures, _ = chart.foretell({"hung": probe.name})
        failures = failures or [predicted.unexplained(f"The {probe.name} probe hangs on the GPU")]
        for failure in failures:
            failure.circumstances.append(f"It was stopped after waiting {run.seconds_working:.0f} s.")
            failure.remedy.append(_by_hand(run))
        chart.conclude(probe.name, "", failures)


def _left_out(reason: str) -> Run:
    return Run((), 0, said={"unfit": reason})


def _drop_what_is_of_jobs(failure: Failure) -> None:
    """A probe runs none of the user's code, and its exit status is no job's."""
    failure.frames = [frame.model_copy(update={"user": False}) for frame in failure.frames if frame.file != SCRIPT]
    failure.chain = [link for link in failure.chain if link.line]


def _by_hand(run: Run) -> Step:
    return Step(
        text="Run the probe by itself, to see all that it prints.", command=shlex.join(run.command), kind="check"
    )
