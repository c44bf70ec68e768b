"""What runs in the server's worker processes. The engine is given streams only, never a name that it could open."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from typing import IO, Any

from triage import Report, analyze
from triage.reading.sources import natural_order
from triage.searching.recognising import Recognised, recognise
from triage.server.team_causes import Corpus, knowledge

_LOW_PRIORITY = 10
_large_upload: IO[bytes]


@dataclass
class Span:
    """Where one file lies in an upload."""

    name: str
    start: int
    size: int


class _SpanReader(io.RawIOBase):
    def __init__(self, file: IO[bytes], span: Span) -> None:
        self._file, self._at, self._end = file, span.start, span.start + span.size

    def read(self, size: int = -1) -> bytes:
        left = self._end - self._at
        self._file.seek(self._at)
        data = self._file.read(left if size < 0 else min(size, left))
        self._at += len(data)
        return data


def warm_up(corpus: Corpus) -> None:
    analyze(text="RuntimeError: CUDA error: out of memory", corpus=knowledge(corpus))


def analyze_upload(data: bytes | None, spans: list[Span], corpus: Corpus) -> Report:
    """With no `data`, reads the upload that this worker was started for."""
    file = _large_upload if data is None else io.BytesIO(data)
    sources: list[Any] = [(span.name, _SpanReader(file, span)) for span in spans]
    return analyze(sorted(sources, key=lambda source: natural_order(source[0])), corpus=knowledge(corpus))


def take_large_upload(file: IO[bytes]) -> None:
    global _large_upload
    _large_upload = file
    if hasattr(os, "nice"):
        os.nice(_LOW_PRIORITY)


def recognise_search(text: str, gpu: str, corpus: Corpus) -> Recognised:
    return recognise(text, gpu, knowledge(corpus))
