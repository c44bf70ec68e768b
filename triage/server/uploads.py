"""Takes request bodies in as streams, within their limits."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from contextlib import ExitStack
from math import inf
from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from triage import limits
from triage.rendering.wording import plural
from triage.server.analysis import Span
from triage.workers.pool import Result

PASTED = "pasted text"
# Up to this size an upload stays in memory, and counts as a small lookup.
_SMALL_BYTES = limits.MB
_FORM_BYTES = 128 * limits.KB
_NAME_CHARS = 500
_SILENCE_SECONDS = 60
# How gzip, xz, zstd, bzip2, zip and pickle begin. A tar file's mark ends at the given byte.
_PACKED = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh", b"PK\x03\x04", b"\x80")
_TAR_MARK, _TAR_MARK_END = b"ustar", 262
_CUT_OFF = "The upload was cut off before its end."


class Upload:
    """The files of one request, end to end in one temporary file. That has no name, so a kill leaves nothing."""

    def __init__(self, on_large: Callable[[], None]) -> None:
        self.file = tempfile.SpooledTemporaryFile(_SMALL_BYTES)  # noqa: SIM115
        self.spans: list[Span] = []
        self.large = False
        self._on_large, self._start, self._files = on_large, 0, 0

    def write(self, data: bytes) -> None:
        if self.file.tell() + len(data) > _SMALL_BYTES:
            self._count_as_large()
        self.file.write(data)

    def end_file(self, name: str | None, field: str = "") -> None:
        """Names what was written since the last call. With no name, that is left out."""
        start, self._start = self._start, self.file.tell()
        self._files += name is not None
        if self._files > limits.FILES_PER_JOB:
            raise HTTPException(413, f"One job is limited to {limits.FILES_PER_JOB:,} files.")
        if name is None or start == self._start:
            return
        self.spans.append(Span(name[-_NAME_CHARS:], start, self._start - start, field))
        head = self.head(self.spans[-1], _TAR_MARK_END)
        # A small archive may hold a large job.
        if head.startswith(_PACKED) or head.endswith(_TAR_MARK):
            self._count_as_large()

    def head(self, span: Span, most: int) -> bytes:
        self.file.seek(span.start)
        data = self.file.read(min(most, span.size))
        self.file.seek(self._start)
        return data

    def _count_as_large(self) -> None:
        if not self.large:
            self._on_large()
            self.large = True


class _FormParser(MultiPartParser):
    """Starlette alone would hold pasted text and each file's first MB in memory, and accept a cut-off form."""

    async def parse_into(self, upload: Upload) -> None:
        self._upload, self._ended = upload, False
        with ExitStack() as self._unused_files:
            await self.parse()
        if not self._ended:
            raise HTTPException(400, _CUT_OFF)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._upload.write(data[start:end])

    def on_part_end(self) -> None:
        super().on_part_end()
        field, value = self.items.pop()
        if isinstance(value, str):
            self._upload.end_file(PASTED if field == "text" else None)
        else:
            self._unused_files.enter_context(value.file)
            self._upload.end_file(value.filename or PASTED, field)

    def on_end(self) -> None:
        self._ended = True


async def receive_upload(request: Request, upload: Upload, most_mb: int, name: str) -> None:
    """Takes a multipart form's files and `text` field. Any other body is one log, called `name`."""
    advice = "Compress it, or run `triage` where the log lies."
    rest = _chunks(request, most_mb * limits.MB, f"The upload is over this server's limit of {most_mb:,} MB. {advice}")
    first = await anext(rest, b"")

    async def body() -> AsyncGenerator[bytes, None]:
        yield first
        async for chunk in rest:
            yield chunk

    kind, options = parse_options_header(request.headers.get("content-type"))
    boundary = options.get(b"boundary") if kind == b"multipart/form-data" else None
    try:
        # A client may call a plain log a form.
        if boundary and (opening := b"--" + boundary).startswith(first.lstrip()[: len(opening)]):
            await _FormParser(request.headers, body(), max_files=inf, max_fields=inf).parse_into(upload)
        else:
            async for chunk in body():
                upload.write(chunk)
            upload.end_file(name)
    except (MultiPartException, FormParserError):
        raise HTTPException(400, "The body is not the multipart form that its Content-Type says.") from None
    except OSError:
        raise HTTPException(503, "The server has no room for this upload in its temporary folder.") from None


def name_of(spans: Sequence[Span], mask: Callable[[str], str]) -> str:
    first, *others = spans
    return mask(first.name) + (f" and {plural(len(others), 'more file')}" if others else "")


async def while_wanted(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Gives the work up if the client leaves, as it does on Cancel. The request's body must have been read."""

    async def leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, left = asyncio.create_task(work), asyncio.create_task(leaving())
    try:
        await asyncio.wait([working, left], return_when=asyncio.FIRST_COMPLETED)
        if left.done():
            raise HTTPException(400, "The request was cancelled.")
        return working.result()
    finally:
        working.cancel()
        left.cancel()
        # A large upload's worker must have ended before its file and its turn are given back.
        await asyncio.gather(working, left, return_exceptions=True)


async def small_form(request: Request) -> dict[str, str]:
    """Not `request.form()`, which limits neither the whole body nor how long a client may stay silent."""
    chunks = _chunks(request, _FORM_BYTES, f"A form is limited to {_FORM_BYTES // limits.KB} KB.")
    return dict(parse_qsl(b"".join([chunk async for chunk in chunks]).decode(errors="replace")))


async def _chunks(request: Request, most: int, too_large: str) -> AsyncGenerator[bytes, None]:
    if int(request.headers.get("content-length", 0)) > most:
        raise HTTPException(413, too_large)
    stream, total = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise HTTPException(408, f"Nothing arrived for {_SILENCE_SECONDS} seconds.") from None
        except ClientDisconnect:
            raise HTTPException(400, _CUT_OFF) from None
        if chunk is None:
            return
        if (total := total + len(chunk)) > most:
            raise HTTPException(413, too_large)
        yield chunk
