"""Plants failures in real four-rank NCCL jobs on one GPU, and checks what `triage run` says of each.

    python tests/jobs/gpu_failures.py [--cpu] [--ranks N] [--logs FOLDER] [FAULT...]

NCCL accepts several ranks on one GPU when each has its own NCCL_HOSTID. Needs Linux, `torchrun` and a GPU. With
`--cpu`, the hangs run on Gloo, one at a time.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

# The planted fault: the category and the rank that the report must give.
CRASHES = {
    "healthy": None,
    "out-of-memory": ("gpu-memory", 2),
    "bad-index": ("tensor-input", 1),
    "killed": ("host-resources", 3),
    "hang": ("collective-mismatch", 2),
    "preempted": ("interrupted", None),
}
# These run with --stall, and give the cause and the rank.
HANGS = {
    "watched-healthy": None,
    "stuck-rank": ("rank-stuck-outside-collective", 2),
    "stuck-rank-ddp": ("rank-stuck-outside-collective", 2),
    "stuck-until-timeout": ("rank-stuck-outside-collective", 2),
    "stuck-loader": ("rank-waits-for-its-data-loader", 1),
    "extra-barrier": ("ranks-wait-in-different-calls", 3),
    "all-stuck": ("job-stuck-in-one-place", None),
}
EXPECTED = CRASHES | HANGS
FAULTY_STEP, STALL_SECONDS, TIMEOUT_SECONDS, FOR_EVER = 3, 30, 25, 600


def next_batch(stuck):
    if stuck:
        time.sleep(FOR_EVER)
    return [1]


class Batches:
    def __init__(self, stuck):
        self.stuck = stuck

    def __len__(self):
        return 6

    def __getitem__(self, step):
        return next_batch(self.stuck and step == FAULTY_STEP)[0]


def train(fault, device):
    rank = int(os.environ["RANK"])
    os.environ["NCCL_HOSTID"] = f"host{rank}"
    print(f"rank {rank} starts", flush=True)
    import torch
    import torch.distributed as dist

    seconds = TIMEOUT_SECONDS if fault in CRASHES or fault == "stuck-until-timeout" else FOR_EVER
    dist.init_process_group("nccl" if device == "cuda" else "gloo", timeout=timedelta(seconds=seconds))
    print(f"rank {rank} has joined", flush=True)
    others = dist.new_group() if fault == "extra-barrier" else None
    table = torch.nn.Embedding(16, 8).to(device)
    table = torch.nn.parallel.DistributedDataParallel(table) if fault == "stuck-rank-ddp" else table
    faulty = bool(EXPECTED[fault]) and EXPECTED[fault][1] in (rank, None)
    loader = torch.utils.data.DataLoader(Batches(faulty and fault == "stuck-loader"), num_workers=int(fault in HANGS))
    for step, _ in enumerate(loader):
        here = faulty and step == FAULTY_STEP
        if here and fault == "out-of-memory":
            torch.empty(1 << 40, dtype=torch.uint8, device=device)
        if here and fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if here and fault == "preempted" and rank == 0:
            print("ready for the signal", flush=True)
        if here and fault == "extra-barrier":
            dist.barrier(group=others)
        batch = next_batch(here and (fault in ("hang", "preempted") or "stuck" in fault))
        loss = table(torch.tensor([99] if here and fault == "bad-index" else batch, device=device)).sum()
        loss.backward()
        dist.all_reduce(loss := loss.detach())
        print(f"step {step} loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


def check(fault, device, ranks, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    report, log, began = folder / f"{fault}.json", folder / f"{fault}.log", time.monotonic()
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "triage", "run", "--report", str(report)]
    if fault in HANGS:
        stall = FOR_EVER if fault == "stuck-until-timeout" else STALL_SECONDS
        command += ["--stall", str(stall), "--stacks", str(folder / f"{fault}.stacks.json")]
    command += ["--", "torchrun", f"--nproc_per_node={ranks}", "--master_addr=127.0.0.1", f"--master_port={port}"]
    command += [__file__, "--train", fault, device]
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    loopback |= {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000"} if fault in CRASHES else {}
    with log.open("w") as file:
        process = subprocess.Popen(command, env=os.environ | loopback, stdout=file, stderr=file)
        while fault == "preempted" and process.poll() is None and "ready for the signal" not in log.read_text():
            time.sleep(0.2)
        if fault == "preempted":
            process.terminate()
        status = process.wait()
    found = None
    if report.exists():
        failure = json.loads(report.read_text())["failures"][0]
        found = (failure["cause"] or {}).get("id") if fault in HANGS else failure["category"], failure["origin"]["rank"]
    passed = found == EXPECTED[fault] and bool(status) == bool(found)
    print("PASS" if passed else "FAIL", fault, f"exit {status}", found, f"{time.monotonic() - began:.0f} s", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--logs", type=Path)
    parser.add_argument("faults", nargs="*")
    options = parser.parse_args()
    logs = options.logs or Path(tempfile.mkdtemp())
    logs.mkdir(parents=True, exist_ok=True)
    faults = options.faults or list(HANGS if options.cpu else HANGS | CRASHES)
    device = "cpu" if options.cpu else "cuda"
    with ThreadPoolExecutor(1 if options.cpu else 5) as pool:
        return all(list(pool.map(lambda fault: check(fault, device, options.ranks, logs), faults)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        train(*sys.argv[2:])
    else:
        sys.exit(not main())
