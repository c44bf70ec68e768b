"""An exception as Python would print it, so that it gets the answer and the fingerprint that it has in a log."""

from __future__ import annotations

import traceback

from triage.matching.signatures import Signatures
from triage.reading.decoding import printable

_HEADER = "Traceback (most recent call last):\n"


def printed(error: BaseException, signatures: Signatures) -> str:
    """Adds what a reader of logs needs to know it for one, whatever its name and whether or not it was raised."""
    parts = traceback.format_exception(error)
    kind, (stated, *_) = type(error), traceback.format_exception_only(error)
    name, colon, message = stated.partition(": ")
    if stated in parts and name.rstrip().endswith(kind.__qualname__):
        at = len(parts) - 1 - parts[::-1].index(stated)
        if not any(signatures[form].search(name.rstrip()) for form in ("exception", "any-exception")):
            parts[at] = f"{kind.__module__}.{kind.__name__}" + (colon + message or "\n")
        if not error.__traceback__:
            parts.insert(at, _HEADER)
    return printable("".join(parts))
