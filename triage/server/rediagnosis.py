"""Watches the team's folders, and has the stored results diagnosed again when they change."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Annotated

from fastapi import Depends
from starlette.concurrency import run_in_threadpool

from triage.knowledge.base import state_of
from triage.server import team_causes
from triage.server.new_answers import renew_reports
from triage.server.site import Site, TheSite
from triage.store import rediagnosed

_WATCH_SECONDS = 10
# After a change is noticed. A small history is through by then, and a large one says that it is not.
_PAGES_WAIT_SECONDS = 2
# Few enough that a lookup which queues behind them hardly notices.
_REPORTS_AT_ONCE = 50


@asynccontextmanager
async def watching(site: Site) -> AsyncIterator[None]:
    async def watch() -> None:
        while True:
            await _of(site).look()
            await asyncio.sleep(_WATCH_SECONDS)

    task = asyncio.create_task(watch())
    try:
        yield
    finally:
        task.cancel()
        _of(site).stop()


async def _results_waiting(site: TheSite) -> int:
    """For a page that should show a cause as soon as it is written: how many results have yet to meet it."""
    rediagnosis = _of(site)
    if task := await rediagnosis.look():
        await asyncio.wait([task], timeout=max(0, rediagnosis.changed_at + _PAGES_WAIT_SECONDS - time.monotonic()))
    return rediagnosis.waiting


Waiting = Annotated[int, Depends(_results_waiting)]


class _Rediagnosis:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._folders = team_causes.folders(site.settings.corpus)
        self._state = ""
        self._task: asyncio.Task[None] | None = None
        self.changed_at, self.waiting = 0.0, 0

    async def look(self) -> asyncio.Task[None] | None:
        """Gives the task that works towards the folders as they are now.

        With no change, it takes only new and rewritten results: a scan may not have had the team's causes.
        """
        if not self._folders:  # Such a server leaves alone what another one answered.
            return None
        if (state := await run_in_threadpool(self._read_state)) != self._state:
            self._state, self.changed_at = state, time.monotonic()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        return self._task

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        state = None
        try:
            while state != self._state:
                await self._go_through(state := self._state)
        except Exception:
            logging.getLogger("triage").exception("triage: stored results were not diagnosed with the team's causes")
        finally:
            self.waiting = 0

    async def _go_through(self, state: str) -> None:
        """Gives up once the folders have changed again."""
        settings = self._site.settings
        reports, changed = await run_in_threadpool(self._begin, state)
        for start in range(0, len(reports), _REPORTS_AT_ONCE):
            self.waiting = len(reports) - start if changed else 0
            batch = reports[start : start + _REPORTS_AT_ONCE]
            await self._site.lanes.call(renew_reports, settings.database, batch, settings.corpus)
            if state != self._state:
                return
        if reports:
            await run_in_threadpool(self._finish, state, max(reports))

    def _read_state(self) -> str:
        try:
            return hashlib.sha256(ascii(state_of(self._folders)).encode()).hexdigest()
        except OSError:  # A folder is being replaced, which the next look will see.
            return self._state

    def _begin(self, state: str) -> tuple[list[int], bool]:
        with self._site.connection() as db:
            reports, changed = rediagnosed.reports_to_do(db, state)
            if changed and reports:
                # The folders may go back to the recorded state while this pass is half done.
                rediagnosed.forget_progress(db)
        return reports, changed

    def _finish(self, state: str, last_report: int) -> None:
        with self._site.writing() as db:
            rediagnosed.mark_done(db, state, last_report)


_of = cache(_Rediagnosis)
