"""Unwraps lines that are JSON records (Docker, journald, JSON loggers) or halves of a line (CRI)."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from triage.reading.decoding import printable
from triage.reading.lines import RawLine, RecordFields

_CRI = re.compile(r"(\d{4}-\d\d-\d\dT\S+) std(?:out|err) ([PF])(?: |$)")
_RECORD_START = re.compile(r'(?:[^{"]{0,120}[ :\]])?(\{ ?")')
_MESSAGES = ("log", "MESSAGE", "message", "msg", "event", "text", "textPayload", "line", "error", "detail")
_TRACES = ("exc_info", "exception", "exc_text", "traceback", "stack_trace", "stacktrace", "stack")
# INFO is left out: wrappers log all of a child's output at that level.
_LEVELS = {"WARN": "WARNING", "CRITICAL": "ERROR", "FATAL": "ERROR"} | {
    level: level for level in ("DEBUG", "WARNING", "ERROR")
}


def unwrap(lines: Iterable[RawLine]) -> Iterator[RawLine]:
    """Each record becomes plain lines, which keep its number and its fields."""
    return opened(_joined(lines))


def opened(lines: Iterable[RawLine]) -> Iterator[RawLine]:
    for line in lines:
        for inner in _opened(line):
            # A container's record may hold a line that ends in a record of its own.
            yield from _opened(inner) if inner is not line else [line]


def _opened(line: RawLine) -> list[RawLine]:
    text = printable(line.text) if "\x1b" in line.text and "}" in line.text else line.text
    start = _RECORD_START.match(text) if text.rstrip().endswith("}") else None
    record = parse(text[start.start(1) :]) if start else None
    if not (start and record and (texts := texts_of(record))):
        return [line]
    lead = text[: start.start(1)]
    fields, message_at = (line.record, line.message_at) if line.record else (_fields(record), len(lead))
    parts = (part for message in texts for part in message.removesuffix("\n").split("\n"))
    return [replace(line, text=lead + part, record=fields, message_at=message_at) for part in parts]


def _joined(lines: Iterable[RawLine]) -> Iterator[RawLine]:
    held: RawLine | None = None
    for line in lines:
        unfinished, body = False, line.text
        if found := _CRI.match(line.text):
            unfinished, body = found[2] == "P", line.text[found.end() :]
        elif line.text.startswith('{"log"') and (record := parse(line.text)) and isinstance(record["log"], str):
            body = record["log"]
            # Docker cuts a line every 16 KB; only the last part ends in a line feed.
            unfinished = len(body) > 4096 and not body.endswith("\n")
            if unfinished and held is None:
                line = replace(line, text=body)
        if held is not None:
            line = replace(held, text=held.text + body.rstrip("\n"))
        held = line if unfinished and len(line.text) < 1 << 18 else None
        if held is None:
            yield line
    if held is not None:
        yield held


def parse(text: str) -> dict[str, Any] | None:
    try:
        record = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def texts_of(record: dict[str, Any]) -> list[str]:
    if isinstance(record.get("error"), dict):
        record = record["error"]
    message = next((name for name in _MESSAGES if isinstance(record.get(name), str)), None)
    texts = [record[message] or "\n"] if message else []
    if message == "error":
        texts = [f"error: {texts[0]}"] if record[message] else []
    elif record.get("error") and isinstance(record["error"], str):
        texts[0] = f"{texts[0].rstrip()}: {record['error']}"
    return texts + [record[name] for name in _TRACES if isinstance(record.get(name), str)]


def _fields(record: dict[str, Any]) -> RecordFields:
    def first(*names: str) -> str:
        return next((str(record[name])[:80] for name in names if isinstance(record.get(name), str | int)), "")

    time = first("time", "timestamp", "@timestamp", "asctime", "ts")
    if (micros := first("__REALTIME_TIMESTAMP")).isdecimal() and len(micros) == 16:
        time = f"{datetime.fromtimestamp(int(micros) / 1e6, UTC):%Y-%m-%dT%H:%M:%S}"
    host, rank = first("host", "hostname", "_HOSTNAME", "node"), first("rank", "global_rank")
    return RecordFields(
        time if re.fullmatch(r"\d{4}-\d\d-\d\d[T ][\d:.,Z+-]+", time) else None,
        host if re.fullmatch(r"[\w.-]+", host) else None,
        int(rank) if re.fullmatch(r"[0-9]{1,6}", rank) else None,
        level_of(first("level", "levelname", "severity")),
    )


def level_of(name: str) -> str | None:
    return _LEVELS.get(name.upper())


def caption(fields: RecordFields) -> str:
    """What an excerpt shows before the message."""
    time, host, rank, level = fields
    parts = [time, host and f"[host={host}]", rank is not None and f"[rank{rank}]:", level and f"[{level}]"]
    return "".join(f"{part} " for part in parts if part)
