"""Measures `triage serve` on loopback: throughput, small lookups beside a large upload, and history pages."""

from __future__ import annotations

import http.client
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import triage
from triage.store import feedback
from triage.store.database import transaction
from triage.store.opening import open_database
from triage.store.reports import DAY, store_report

HERE = Path(__file__).parent
LOG_BYTES, CLIENTS, POSTS_EACH = 20_000, 20, 50
UPLOAD_MB = 500
REPORTS, HOSTS = 100_000, 2_000


def logs() -> list[bytes]:
    """The lab's real logs of up to 20 KB, each brought to that size with training output in front."""
    steps = b"".join(b"INFO train: rank %d step %d loss 6.%04d\n" % (n % 4, n // 4, 9999 - n) for n in range(600))
    found = [path.read_bytes() for path in sorted((HERE.parent / "tests/cases/lab").glob("*.log"))]
    return [steps[: LOG_BYTES - len(log)].rpartition(b"\n")[0] + b"\n" + log for log in found if len(log) < LOG_BYTES]


class Client:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600, blocksize=1 << 20)

    def seconds(self, path: str, body: bytes | IO[bytes] | None = None) -> float:
        """Any answer but 200 ends the benchmark."""
        started = time.perf_counter()
        self._connection.request("GET" if body is None else "POST", path, body)
        response = self._connection.getresponse()
        text = response.read()
        if response.status != 200:
            sys.exit(f"{path}: {response.status} {text[:200]!r}")
        return time.perf_counter() - started


@contextmanager
def serving(database: Path) -> Iterator[tuple[int, int]]:
    command = [sys.executable, "-m", "triage", "serve", "--port", "0", "--db", str(database)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)/", server.stderr.readline() if server.stderr else "")[0])
            Client(port).seconds("/healthz")
            yield port, server.pid
        finally:
            server.terminate()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1000:.0f} ms, slowest {max(seconds) * 1000:.0f} ms"


def throughput(port: int, samples: list[bytes]) -> None:
    def post(start: int) -> list[float]:
        client = Client(port)
        return [client.seconds("/api/triage", samples[(start + n) % len(samples)]) for n in range(POSTS_EACH)]

    alone = [timed(lambda: [triage.analyze(log) for log in samples]) for _ in range(4)][1:]
    print(f"engine alone, one process: {len(samples) / statistics.median(alone):.0f} logs/s")
    waits: list[float] = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        seconds = timed(lambda: [waits.extend(each) for each in pool.map(post, range(CLIENTS))])
    print(f"{CLIENTS} clients, {len(waits):,} logs of 20 KB, no error: {len(waits) / seconds:.0f}/s; {spread(waits)}")


def beside_an_upload(port: int, pid: int, samples: list[bytes], folder: Path) -> None:
    with (folder / "long.log").open("w+b") as large, ThreadPoolExecutor(1) as pool:
        subprocess.run([sys.executable, HERE / "make_log.py", "long", str(UPLOAD_MB)], stdout=large, check=True)
        large.seek(0)
        client, waits = Client(port), list[float]()
        print(f"small lookups, server idle: {spread([client.seconds('/api/triage', log) for log in samples * 2])}")
        upload = pool.submit(Client(port).seconds, "/api/triage", large)
        while not upload.done():
            waits.append(client.seconds("/api/triage", samples[len(waits) % len(samples)]))
        print(f"{len(waits)} small lookups during a {UPLOAD_MB} MB upload ({upload.result():.1f} s): {spread(waits)}")
    if (status := Path(f"/proc/{pid}/status")).exists():
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) // 1000
        print(f"peak memory of the server, without its workers: {peak} MB")


def fill(database: Path, samples: list[bytes]) -> str:
    """A year of scanned jobs, a third of them one failure and the rest a long tail. Returns a result's link."""
    db, rng = open_database(database), random.Random(0)
    reports = [report for report in map(triage.analyze, samples) if report.failures]
    with transaction(db):
        db.execute("insert into scans (id, root, started, finished) values (1, '/logs', 0, 1)")
        for job in range(REPORTS):
            kind = 0 if job % 3 == 0 else int(20_000 * rng.random() ** 4)
            report = reports[kind % len(reports)]
            failure = report.failures[0]
            failure.fingerprint = f"{failure.fingerprint.partition(':')[0]}:{kind:012x}"
            failure.origin.host = f"node{rng.randrange(HOSTS):04}"
            stored = store_report(db, report, source="scan", created=time.time() - rng.random() * 365 * DAY)
            if job % 100 == 0:
                feedback.add_feedback(db, stored.id, failure, rng.choice(["right", "wrong"]), "A note", "", str(job))
            db.execute(
                "insert into scanned_jobs (id, root, name, stamp, fingerprint, category, origin_host)"
                " values (?, '/logs', ?, '', ?, ?, ?)",
                [job, job, failure.fingerprint, failure.category, failure.origin.host],
            )
            db.execute("insert into scanned_hosts values (?, ?)", [job, failure.origin.host])
            db.execute(
                "insert or ignore into scanned_failures"
                " values ('/logs', ?, 1, ?, 0, ?, 'open', null, 'fix', '', '', '')",
                [failure.fingerprint, failure.title, failure.category],
            )
    kinds = db.execute("select count(*) from groups").fetchone()[0]
    recount = "select fingerprint, count(*), max(seen), count(distinct host) from failures group by 1 order by 2 desc"
    print(f"{REPORTS:,} reports, {kinds:,} fingerprints, {database.stat().st_size / 1e6:.0f} MB")
    print(f"  one GROUP BY in place of the tallies: {timed(lambda: db.execute(recount).fetchmany(25)) * 1000:.0f} ms")
    db.close()
    return f"/r/{stored.key}"


def history(database: Path, samples: list[bytes]) -> None:
    result = fill(database, samples)
    largest = f"/history/{triage.analyze(text='RuntimeError: x').failures[0].fingerprint.partition(':')[0]}:{0:012x}"
    with serving(database) as (port, _):
        client = Client(port)
        pages = ("/", "/history", "/history?sort=last&page=500", "/history/unknown", largest, "/history/fleet", result)
        for path in (*pages, "/hosts", "/hosts/node0007"):
            first, *later = [client.seconds(path) for _ in range(11)]
            print(f"  {path:32} first {first * 1000:.0f} ms, then {spread(later)}")


def main() -> None:
    samples = logs()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with serving(folder / "fresh.db") as (port, pid):
            throughput(port, samples)
            beside_an_upload(port, pid, samples, folder)
        history(folder / "full.db", samples)


if __name__ == "__main__":
    main()
