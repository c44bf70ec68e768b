from concurrent.futures import Future

import pytest

from triage.fleet import batches, scanning


class InlinePool:
    """Spares most tests the start of worker processes. It dies on a job named `poison`."""

    size = 1

    def __init__(self, corpus, _size):
        self._corpus = corpus

    def submit(self, batch):
        future = Future()
        dies = any("poison" in task.name for task in batch)
        future.set_result(None if dies else batches.diagnose_batch(batch, self._corpus))
        return future

    def result(self, future):
        return future.result()

    def close(self):
        self.size = 0


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def scan(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "LocalPool", InlinePool)
    return lambda folder=logs, **options: scanning.scan(str(folder), tmp_path / "triage.db", **options)
