"""Puts the server together."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from importlib import metadata

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from triage.data import locations
from triage.errors import InputError
from triage.github import webhook
from triage.searching.causes import cause_search_of
from triage.server import rediagnosis
from triage.server.draining import DrainRefusedUploads
from triage.server.guard import Guard
from triage.server.lanes import RETRY_SOON
from triage.server.routes import api, causes, comparison, drafts, fleet, history, hosts, login, lookup, notes, results
from triage.server.settings import Settings
from triage.server.site import Site, wants_json
from triage.store import damage
from triage.store.reports import expire_reports

_EXPIRY_SECONDS = 3600
_log = logging.getLogger("triage")


def create_app(settings: Settings) -> FastAPI:
    """Raises InputError if the database, a team's folder or its rules for secrets cannot be used."""
    # FastAPI's own documentation pages load scripts from another host, so only the description is served.
    app = FastAPI(
        title="triage",
        summary="What broke first in a GPU job's log, on which rank, why, and what to do.",
        version=metadata.version("gpu-triage"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_lifespan,
    )
    app.state.site = Site(settings)
    app.include_router(api.router)
    for pages in (lookup, results, comparison, notes, drafts, causes, fleet, history, hosts, login):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=locations.WEB / "static"))
    webhook.mount(app, settings.database, settings.corpus)
    for kind in (HTTPException, InputError, RequestValidationError, sqlite3.DatabaseError, Exception):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(DrainRefusedUploads)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    site: Site = app.state.site
    chores = []
    try:
        await asyncio.gather(site.lanes.start(), run_in_threadpool(_warm_up, site))
        every = {_expire: _EXPIRY_SECONDS, fleet.prepare: fleet.REFRESH_SECONDS}
        chores = [asyncio.create_task(_repeat(chore, site, seconds)) for chore, seconds in every.items()]
        async with rediagnosis.watching(site):
            yield
    finally:
        for task in chores:
            task.cancel()
        site.close()


def _warm_up(site: Site) -> None:
    site.compile_templates()
    cause_search_of(site.knowledge)
    with suppress(sqlite3.DatabaseError):  # The upkeep meets it again at once, and logs it.
        fleet.prepare(site)


async def _repeat(chore: Callable[[Site], None], site: Site, seconds: int) -> None:
    while True:
        try:
            await run_in_threadpool(chore, site)
        except Exception as error:
            if damage.is_damage(error):
                _log.error("triage: %s", damage.describe(site.settings.database, error))
            else:
                _log.exception("triage: upkeep failed, and is tried again in %d seconds", seconds)
        await asyncio.sleep(seconds)


def _expire(site: Site) -> None:
    if days := site.settings.keep_days:
        # On its own connection, which commits each batch, so that lookups are stored in between.
        with site.connection() as db:
            expire_reports(db, days)


def _error_response(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] = {}
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers or {}
    elif isinstance(error, InputError):
        status, detail = 400, str(error)
    elif isinstance(error, RequestValidationError):
        status, detail = 400, "; ".join(f"{found['loc'][-1]}: {found['msg']}" for found in error.errors())
    elif damage.is_damage(error):
        _log.error("triage: %s", damage.describe(request.app.state.site.settings.database, error))
        status, detail = 503, "The database is damaged, and nothing was changed. The server's log says what to do."
    elif isinstance(error, sqlite3.OperationalError):
        _log.error("triage: the database failed: %s", error)
        status, detail, headers = 503, "The database is busy or full, and nothing was changed.", RETRY_SOON
    else:
        if isinstance(error, sqlite3.DatabaseError):  # Uvicorn logs only what has no handler of its own.
            _log.error("triage: a query failed", exc_info=error)
        status, detail = 500, "This is a fault in triage. The server's log has the details."
    if wants_json(request):
        return JSONResponse({"detail": detail}, status, headers)
    page: Response = request.app.state.site.page("error", status, code=status, detail=detail)
    page.headers.update(headers)
    return page
