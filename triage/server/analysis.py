"""What runs in the server's worker processes. The engine is given streams only, never a name that it could open."""

from __future__ import annotations

import io
import os
from contextlib import nullcontext
from dataclasses import dataclass
from typing import IO, Any

from triage import Report, analyze
from triage.comparing.model import Comparison
from triage.engine import Source, analyze_to_keep, compare_with_result
from triage.reading.sources import Entry, is_table, natural_order
from triage.searching.recognising import Recognised, recognise
from triage.server.team_causes import Corpus, knowledge

# The form field in which a result's own log comes again.
OWN_LOG = "bad"
_LOW_PRIORITY = 10
_large_upload: IO[bytes]


@dataclass
class Span:
    """Where one file lies in an upload."""

    name: str
    start: int
    size: int
    field: str = ""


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
    return analyze_to_keep(_sources(data, spans), knowledge(corpus))


def compare_upload(
    data: bytes | None, spans: list[Span], corpus: Corpus, good_name: str, name: str, report: Report
) -> Comparison:
    good = _sources(data, [span for span in spans if span.field != OWN_LOG])
    own_log = _sources(data, [span for span in spans if span.field == OWN_LOG])
    return compare_with_result(good_name, good, name, report, own_log, knowledge(corpus))


def _sources(data: bytes | None, spans: list[Span]) -> list[Source]:
    """With no `data`, of the upload that this worker was started for."""
    file = _large_upload if data is None else io.BytesIO(data)

    def source(span: Span) -> Source:
        reader: Any = _SpanReader(file, span)
        # As on the command line, a table that only lay in the folder is read if it is an export, and else passed over.
        found = is_table(span.name) and "/" in span.name and len(spans) > 1
        return Entry(span.name, lambda: nullcontext(reader), named=False) if found else (span.name, reader)

    return [source(span) for span in sorted(spans, key=lambda span: natural_order(span.name))]


def take_large_upload(file: IO[bytes]) -> None:
    global _large_upload
    _large_upload = file
    if hasattr(os, "nice"):
        os.nice(_LOW_PRIORITY)


def recognise_search(text: str, gpu: str, corpus: Corpus) -> Recognised:
    return recognise(text, gpu, knowledge(corpus))
