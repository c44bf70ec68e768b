"""The files in triage/generated/. A wheel carries them ready-made; a checkout keeps them current by itself."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic_core import from_json  # A quarter faster than json.loads.

from triage.data import locations

Name = Literal["index", "tables", "search", "classifier"]
# The data, and the code that turns it into the index.
_SOURCES = (locations.CORPUS, locations.SIGNATURES, locations.PACKAGE / "knowledge", locations.PACKAGE / "matching")


@cache
def generated(name: Name) -> Any:
    """In a checkout, the classifier may lag or be missing (None): training is too slow to do unasked."""
    path = locations.GENERATED / f"{name}.json"
    if locations.INSTALLED:
        return from_json(path.read_bytes())["content"]
    try:
        stored = from_json(path.read_bytes())
    except (OSError, ValueError):
        stored = {}
    if name == "classifier":
        if "content" not in stored:
            print("triage: this checkout has no classifier yet; run `triage corpus build`", file=sys.stderr)
        return stored.get("content")
    # Taken before the sources are read, so that an edit in between leaves the file stale and not wrong.
    digest = sources_digest()
    if stored.get("made_from") == digest:
        return stored["content"]
    content = _built(name)
    with suppress(OSError):  # A read-only checkout rebuilds in every process.
        write(path, content, digest)
    return content


def _built(name: Name) -> Any:
    from triage.knowledge import loading, search_data

    if name == "tables":
        return loading.read_data_files(name)
    built_in = loading.read_built_in()
    return loading.index_of(built_in) if name == "index" else search_data.search_data(built_in, generated("index"))


def sources_digest() -> str:
    """Of the files' content and not their times, so that a copy of a checkout is still current."""
    digest = hashlib.sha256()
    for top in _SOURCES:
        for folder, _, names in sorted(os.walk(top)):
            for name in sorted(name for name in names if name.endswith((".toml", ".py"))):
                # An editor's lock file may be a link to nothing.
                with suppress(OSError), open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(f"{folder.removeprefix(str(top))}/{name}\0".encode() + file.read())
    return digest.hexdigest()


def write(path: Path, content: Any, digest: str) -> None:
    """By renaming, so that processes that start together never read half a file."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
    try:
        draft.write_text(json.dumps({"made_from": digest, "content": content}, separators=(",", ":")))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
