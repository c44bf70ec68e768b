"""Runs the engine outside the server's process, in two lanes, so that a large job never holds up a small one."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import IO, Any, cast

from fastapi import HTTPException

from triage import InputError, Report
from triage.server import analysis
from triage.server.settings import Settings
from triage.server.uploads import Upload
from triage.workers.open_file import OpenFile
from triage.workers.pool import Result, WorkerPool

LOOKUPS_AT_ONCE = 256
LARGE_AT_ONCE = 8
RETRY_SOON = {"Retry-After": "5"}
_LARGE_MINUTES = 10


class Lanes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool = WorkerPool(settings.workers, partial(analysis.warm_up, settings.corpus))
        self._large_turn = asyncio.Semaphore(max(1, settings.workers // 2))
        self.admitted = _Limit(LOOKUPS_AT_ONCE, 503, "The server is busy. Try again in a few seconds.")
        self._large = _Limit(LARGE_AT_ONCE, 429, f"{LARGE_AT_ONCE} large uploads are under way. Try again shortly.")

    async def start(self) -> None:
        await asyncio.gather(*(self.call(os.getpid) for _ in range(self._settings.workers)))

    def stop(self) -> None:
        self._pool.close()

    @contextmanager
    def upload(self) -> Iterator[Upload]:
        with self.admitted, ExitStack() as held:
            upload = Upload(on_large=lambda: held.enter_context(self._large))
            with upload.file:
                yield upload

    async def call(self, function: Callable[..., Result], *arguments: Any, pool: WorkerPool | None = None) -> Result:
        try:
            return await asyncio.wrap_future((pool or self._pool).submit(function, *arguments))
        except BrokenProcessPool:
            self._pool.revive()
            raise HTTPException(503, "A worker died and was replaced. Try again.", RETRY_SOON) from None

    async def analyze(self, upload: Upload) -> Report:
        if not upload.spans:
            raise InputError("There is nothing to read: paste a log or an error, or send a file that is not empty.")
        return await self.read(upload, analysis.analyze_upload)

    async def analyze_text(self, name: str, log: bytes) -> Report:
        with self.admitted:
            spans = [analysis.Span(name, 0, len(log))]
            return await self.call(analysis.analyze_upload, log, spans, self._settings.corpus)

    async def read(self, upload: Upload, function: Callable[..., Result], *more: Any) -> Result:
        """Calls one of the functions in `analysis` that take an upload, in the lane for its size."""
        arguments = upload.spans, self._settings.corpus, *more
        if not upload.large:
            upload.file.seek(0)
            return await self.call(function, upload.file.read(), *arguments)
        upload.file.rollover()
        prepare = partial(analysis.take_large_upload, cast(IO[bytes], OpenFile(upload.file)))
        try:
            async with self._large_turn, asyncio.timeout(_LARGE_MINUTES * 60):
                with closing(WorkerPool(1, prepare)) as own:
                    return await self.call(function, None, *arguments, pool=own)
        except TimeoutError:
            raise HTTPException(413, f"Reading it took over {_LARGE_MINUTES} minutes. Send less.") from None


class _Limit:
    """Refuses to be entered more than `most` times at once."""

    def __init__(self, most: int, status: int, refusal: str) -> None:
        self._free, self._status, self._refusal = most, status, refusal

    def __enter__(self) -> None:
        if not self._free:
            raise HTTPException(self._status, self._refusal, RETRY_SOON)
        self._free -= 1

    def __exit__(self, *_: object) -> None:
        self._free += 1
