"""Stores a form that is sent twice once. Without scripts, a browser sends it again on a double click."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable

from triage.report import Report

_REMEMBERED = 1024


class Repeats:
    def __init__(self) -> None:
        self._keys: dict[bytes, str] = {}
        self._lock = threading.Lock()

    def key_for(self, form: str, report: Report, store: Callable[[], str], exists: Callable[[str], bool]) -> str:
        """`form` tells one showing of the form from the next. The back button may send another log under the same."""
        sent = hashlib.sha256(f"{form}\n{report.model_dump_json()}".encode(errors="replace")).digest()
        with self._lock:
            if sent not in self._keys or not exists(self._keys[sent]):
                self._keys[sent] = store()
            key = self._keys[sent]
            if len(self._keys) > _REMEMBERED:
                del self._keys[next(iter(self._keys))]
            return key
