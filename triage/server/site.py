"""What the routes share: the database, the workers and the templates."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

import jinja2
from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlite_utils import Database

from triage.data import locations
from triage.engine import Knowledge
from triage.errors import InputError
from triage.reading.decoding import printable
from triage.rendering import wording
from triage.report import Report
from triage.server import session, team_causes, template_filters
from triage.server.lanes import RETRY_SOON, Lanes
from triage.server.repeats import Repeats
from triage.server.settings import Settings
from triage.server.uploads import Upload, name_of, small_form
from triage.store.database import connect, transaction
from triage.store.opening import open_database
from triage.store.reports import DAY, Stored, load_report, store_report

# Keeps an offset within SQLite's integers.
_LAST_PAGE = 10**9


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        if lost := self._lost_masks():
            raise InputError(f"{lost.path}: {lost.why}")
        self._writer, self._write_lock = open_database(settings.database, self.knowledge), threading.Lock()
        self.lanes, self.repeats = Lanes(settings), Repeats()
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(locations.WEB / "templates"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= template_filters.FILTERS
        self._templates.globals |= {"url": self.url, "settings": settings, "wording": wording}
        self._templates.globals |= {"visitor": session.visitor.get, "skipped_files": self.skipped_files}
        self._templates.globals["days_ago"] = lambda days: time.time() - days * DAY

    def compile_templates(self) -> None:
        for name in self._templates.list_templates(extensions=["html"]):
            self._templates.get_template(name)

    def close(self) -> None:
        self.lanes.stop()
        with self._write_lock:
            self._writer.close()

    @property
    def knowledge(self) -> Knowledge:
        return team_causes.knowledge(self.settings.corpus)

    def skipped_files(self) -> list[team_causes.SkippedFile]:
        return team_causes.skipped_files(self.settings.corpus)

    def _lost_masks(self) -> team_causes.SkippedFile | None:
        return next((file for file in self.skipped_files() if file.may_mask), None)

    def masked(self, text: str) -> str:
        """Every result and note passes here, so none is stored while a team's rules for secrets may be missing."""
        if lost := self._lost_masks():
            refusal = f"Nothing is stored until `{lost.name}` can be read, since it may hold rules that mask secrets."
            raise HTTPException(503, refusal, RETRY_SOON)
        return self.knowledge.signatures.mask_secrets("\n".join(map(printable, text.strip().splitlines())))

    def connection(self) -> closing[Database]:
        return closing(connect(self.settings.database))

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """Committed, and on disk, when the block ends."""
        with self._write_lock, transaction(self._writer):
            yield self._writer

    def store(self, report: Report, upload: Upload, source: str) -> Stored:
        name = name_of(upload.spans, self.masked)
        with self.writing() as db:
            return store_report(db, report, source=source, name=name)

    def url(self, path: str, **query: object) -> str:
        given = {name: value for name, value in query.items() if value}
        return self.settings.prefix + path + (f"?{urlencode(given)}" if given else "")

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        return HTMLResponse(self._templates.get_template(f"{template}.html").render(values), status)

    def redirect(self, path: str) -> RedirectResponse:
        return RedirectResponse(self.url(path), 303)


@dataclass
class Paging:
    number: int
    size: int
    total: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))


async def _site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site_of)]


def stored_result(site: TheSite, key: str) -> Stored:
    with site.connection() as db:
        if stored := load_report(db, key):
            return stored
    raise HTTPException(404, "There is no result at this link. It may have been deleted, or have expired.")


def failure_position(report: Report, form: Mapping[str, str]) -> int:
    positions = [str(position) for position in range(len(report.failures))]
    if form.get("failure", "0") not in positions:
        raise InputError("This result has no such failure.")
    return int(form.get("failure", "0"))


def wants_json(request: Request) -> bool:
    accepted = request.headers.get("accept", "")
    return "text/html" not in accepted and ("application/json" in accepted or "/api/" in request.scope["path"])


StoredResult = Annotated[Stored, Depends(stored_result)]
Form = Annotated[dict[str, str], Depends(small_form)]
PageNumber = Annotated[int, Query(ge=1, le=_LAST_PAGE)]
