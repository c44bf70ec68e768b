"""A launcher and its ranks, with no torch: `python hanging_job.py RANKS MODE`. Rank 2 never gets its batch."""

import faulthandler
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import time

FOR_EVER = 300
TIMEOUT = (
    "[rank{0}]:[E1225 05:08:01.683652842 ProcessGroupNCCL.cpp:689] [Rank {0}] Watchdog caught collective operation"
    " timeout: WorkNCCL(SeqNum=13, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600023"
    " milliseconds before timing out."
)


def all_reduce(ready):
    os.close(ready)
    time.sleep(FOR_EVER)


def next_batch(ready):
    os.close(ready)
    time.sleep(FOR_EVER)  # HF_TOKEN=hf_abcdefghijklmnopqrstuvwxyzABCDEFGH


def prefetch(ready):
    os.close(ready)
    time.sleep(FOR_EVER)


def train(mode, ready):
    if mode == "deaf":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    faulthandler.register(signal.SIGUSR1)
    multiprocessing.get_context("fork").Process(target=prefetch, args=[ready], daemon=True).start()
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    if os.environ["RANK"] == "2":
        next_batch(ready)
    all_reduce(ready)


def launch(size, mode):
    wait, ready = os.pipe()
    command = [sys.executable, __file__, "--rank-of", mode, str(ready)]
    places = ({"RANK": str(rank), "WORLD_SIZE": str(size)} for rank in range(size))
    ranks = [subprocess.Popen(command, env=os.environ | p, pass_fds=[ready], start_new_session=True) for p in places]
    os.close(ready)
    # The silence begins once the ranks are in place, however slowly they start.
    while not select.select([wait], [], [], 0.1)[0]:
        print("starting", flush=True)
    print("pids", *(rank.pid for rank in ranks), flush=True)
    if mode.startswith("timeout"):
        print(*(TIMEOUT.format(rank) for rank in range(size) if rank != 2), sep="\n", flush=True)
    if mode == "timeout-and-kill":
        # Sleep goes on while the launcher is paused, so it counts its turns.
        for _ in range(100):
            time.sleep(0.01)
        for rank in ranks:
            os.killpg(rank.pid, signal.SIGKILL)
        sys.exit(1)
    for rank in ranks:
        rank.wait()


if __name__ == "__main__":
    if sys.argv[1] == "--rank-of":
        train(sys.argv[2], int(sys.argv[3]))
    else:
        launch(int(sys.argv[1]), sys.argv[2])
