"""Files that are one document, not lines: notebooks, torchrun's error.json, flight-recorder and py-spy dumps."""

from __future__ import annotations

import json
import re
from typing import Any, TypeGuard

_JSON_DOCUMENT = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:cells|nbformat|metadata|entries|pg_config|pg_status|version|comm_lib_version'
    rb'|nccl_version|nccl_comm_state|message"\s*:\s*\{\s*"(?:message|extraInfo))"'
)
# Also with its keys in another order, or in a Markdown fence.
_PY_SPY = re.compile(
    rb'\s*(?:```\w*\s*)?(?=\[\s*\{(?:\s*"pid"\s*:\s*\d+,\s*"thread_id"|.{0,1000}?"(?:owns_gil|short_filename)"))',
    re.DOTALL,
)
_NOT_SPACE = re.compile(r"\S")
_DUMP_PICKLE = re.compile(rb"\x80[\x02-\x05](?:\x95.{8})?\}.{0,4000}?(?:entries|pg_config|pg_status)", re.DOTALL)


def is_document(head: bytes) -> bool:
    return bool(_JSON_DOCUMENT.match(head) or _PY_SPY.match(head) or _DUMP_PICKLE.match(head))


def load(data: bytes) -> Any:
    """The document as plain data. None for JSON that does not parse, which is then read as lines."""
    if data.startswith(b"\x80"):
        from triage.reading.plain_pickle import load_plain

        return load_plain(data)
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def threads_in(data: bytes) -> list[Any] | None:
    """Those of py-spy's JSON, of which a loop over processes writes several in a row. None for any other file."""
    if not (opening := _PY_SPY.match(data)):
        return None
    text, threads, at = data[opening.end() :].rstrip().removesuffix(b"```").decode(errors="replace"), [], 0
    while start := _NOT_SPACE.search(text, at):
        try:
            dump, at = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            raise ValueError("py-spy's JSON is cut off or damaged") from None
        threads += _list(dump)
    return threads if any(_field(thread, "frames") is not None for thread in threads) else None


def is_dump(document: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(document, dict) and ("pg_config" in document or "pg_status" in document or _has_calls(document))


def _has_calls(document: dict[str, Any]) -> bool:
    return any(isinstance(entry, dict) and "profiling_name" in entry for entry in _list(document.get("entries"))[:1])


def text_of(document: Any) -> str | None:
    """The program output in a notebook or an error.json. None for any other document."""
    if not isinstance(document, dict):
        return None
    if "cells" in document:
        outputs = [output for cell in _list(document["cells"]) for output in _list(_field(cell, "outputs"))]
        return "\n".join(map(_cell_output, outputs))
    message = document.get("message")
    text = _field(_field(message, "extraInfo"), "py_callstack") or _field(message, "message")
    return text if isinstance(text, str) else None


def _cell_output(output: Any) -> str:
    if _field(output, "output_type") == "error":
        return _joined(output.get("traceback"), "\n") or f"{output.get('ename')}: {output.get('evalue')}"
    return _joined(_field(output, "text"), "").removesuffix("\n")


def _joined(value: Any, separator: str) -> str:
    return value if isinstance(value, str) else separator.join(part for part in _list(value) if isinstance(part, str))


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
