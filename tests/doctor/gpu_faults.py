"""Runs `triage doctor` on a real GPU, healthy and with planted faults: `python -m tests.doctor.gpu_faults [NAME...]`.

It needs a Python with torch and Triton, and gcc. The faults lie in the environment and in a temporary
folder, so the machine is not changed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

# NCCL takes ranks with different host ids for ranks on different machines, and so lets them share a GPU.
OWN_HOST_ID = "import os\nos.environ['NCCL_HOSTID'] = str(os.getpid())\n"
TWO_RANKS = """
from triage.doctor import planning
plan = planning.on_gpu
planning.on_gpu = lambda devices, facts, *rest: plan([*devices, *devices], facts, *rest)
from triage.doctor.chart import Chart
learn = Chart.learn
Chart.learn = lambda chart, **facts: learn(chart, **facts | {"multi_gpu": "true"})
"""
RANK_1_SLEEPS = "import sys, time\nif sys.orig_argv[2:5] == ['rank', '0', '1']:\n    time.sleep(100)\n"
NO_COMPILER = """
import os, sys
if sys.orig_argv[2:3] == ["triton"]:
    os.environ["PATH"] = "/no/such/folder"
    os.environ.pop("CC", None)
"""
HOLD = """
import sys, torch
held = torch.empty(int(torch.cuda.mem_get_info()[0] * {share}), dtype=torch.uint8, device="cuda")
print(flush=True)
sys.stdin.read()
"""
OTHER_TORCH = """
void *_ZN3c104cuda9SetDeviceEi(void);
void *PyInit_flash_attn_2_cuda(void) { return _ZN3c104cuda9SetDeviceEi(); }
"""
EXTENSION = {"flash_attn/__init__.py": "import torch\nimport flash_attn_2_cuda\n", "flash_attn_2_cuda.c": OTHER_TORCH}


@dataclass
class Scenario:
    name: str
    # The cause of the one failure, or None if there must be none.
    cause: str | None
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    # Run in triage's own process, before it begins.
    prelude: str = ""
    # The share of the GPU's memory that another process holds meanwhile.
    held: float = 0


RANKS = {"sitecustomize.py": OWN_HOST_ID}
SCENARIOS = [
    Scenario("healthy", None),
    Scenario("prolog", None, prelude="import os\ndel os.environ['PATH']"),
    Scenario("short-of-time", None, options=("--timeout", "6")),
    Scenario("two-ranks", None, files=RANKS, prelude=TWO_RANKS),
    Scenario("half-held", None, held=0.5),
    Scenario("held", "gpu-held-by-another-process", held=0.99),
    Scenario("hidden", None, {"CUDA_VISIBLE_DEVICES": ""}),
    Scenario("no-such-gpu", "no-gpu-visible", {"CUDA_VISIBLE_DEVICES": "7"}),
    Scenario("extension-for-other-torch", "flash-attn-built-for-other-torch", files=EXTENSION),
    Scenario("no-compiler", "triton-no-c-compiler", files={"sitecustomize.py": NO_COMPILER}),
    Scenario("no-such-interface", "nccl-no-socket-interface", {"NCCL_SOCKET_IFNAME": "nosuch0"}),
    Scenario(
        "no-usable-kernels", "kernels-not-built-for-gpu", {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1"}
    ),
    Scenario(
        "all-reduce-hangs",
        "first-collective-carries-no-data",
        files={"sitecustomize.py": OWN_HOST_ID + RANK_1_SLEEPS},
        options=("--timeout", "42"),
        prelude=TWO_RANKS,
    ),
]


@contextmanager
def holding(share: float) -> Iterator[None]:
    if not share:
        yield
        return
    command = [sys.executable, "-c", HOLD.format(share=share)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield


def run(scenario: Scenario, folder: Path) -> tuple[dict, float]:
    for name, text in scenario.files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        if path.suffix == ".c":
            subprocess.run(["gcc", "-shared", "-fPIC", "-Wl,-z,now", "-o", path.with_suffix(".so"), path], check=True)
    search = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", ".")])
    env = os.environ | {"PYTHONPATH": search, "NCCL_SOCKET_IFNAME": "lo"} | scenario.env
    program = f"{scenario.prelude}\nfrom triage.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, "doctor", "--python", sys.executable, "--json", *scenario.options]
    with holding(scenario.held):
        began = time.monotonic()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout), time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--reports", type=Path, metavar="FILE")
    options, reports, wrong = parser.parse_args(), {}, 0
    for scenario in (one for one in SCENARIOS if one.name in options.names or not options.names):
        with tempfile.TemporaryDirectory() as folder:
            report, seconds = run(scenario, Path(folder))
        reports[scenario.name] = report
        failures, warnings = (
            [(one["cause"] or {"id": "open"})["id"] for one in report[key]] for key in ("failures", "warnings")
        )
        right = failures == ([scenario.cause] if scenario.cause else [])
        wrong += not right
        print(
            f"{'right' if right else 'WRONG'} {scenario.name}: {seconds:.0f} s, {report['verdict']}", failures, warnings
        )
        for check in report["checks"]:
            if check["result"] != "passed":
                print(f"    {check['name']}: {check['result']}: {check['detail'][:120]}", flush=True)
        if options.reports:
            options.reports.write_text(json.dumps(reports))
    return wrong


if __name__ == "__main__":
    sys.exit(main())
