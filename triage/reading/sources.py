"""Turns what the caller named (paths, folders, links, streams) into open binary streams."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import IO, cast

from triage import limits
from triage.errors import InputError

_REMOTE = re.compile(r"(https?|s3|gs|gcs)://")
# Code, settings and weights lie beside logs, and their text would read as errors.
NOT_LOGS = re.compile(
    r"\.(py[cio]?|sh|sbatch|slurm|cu|cuh|cc|cpp|c|h|hpp|so|o|ya?ml|toml|cfg|ini|md|rst|html|csv"
    r"|pt|pth|ckpt|bin|safetensors|distcp|gguf|npy|npz|parquet|arrow|whl|wandb|png|jpe?g)$|tfevents|(^|/)\.git/"
)


@dataclass
class Entry:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    # A file that the caller named must be readable. One that was only found may be passed over.
    named: bool = True
    size: int = 0
    modified: float = 0


Source = str | os.PathLike[str] | bytes | IO[bytes] | tuple[str, IO[bytes]] | BaseException | Entry


def may_be_log(name: str) -> bool:
    return not NOT_LOGS.search(name)


def is_table(name: str) -> bool:
    """It holds metrics, or a log service's export. Only its header tells."""
    return name.endswith(".csv")


def worth_opening(name: str) -> bool:
    return may_be_log(name) or is_table(name)


def entries(source: Source) -> Iterator[Entry]:
    if isinstance(source, Entry):
        yield source
    elif isinstance(source, bytes):
        yield Entry("log", partial(io.BytesIO, source), size=len(source))
    elif isinstance(source, tuple) and len(source) == 2 and hasattr(source[1], "read"):
        yield _stream(*source)
    elif not isinstance(source, str | os.PathLike):
        yield _stream("log", source)
    elif source == "-":
        yield Entry("stdin", lambda: nullcontext(sys.stdin.buffer))
    elif _REMOTE.match(path := os.fspath(source)):
        yield from _remote(path)
    elif os.path.isdir(path):
        yield from _folder(path)
    else:
        yield _file(path, named=True)


def natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _stream(name: str, stream: object) -> Entry:
    if isinstance(stream, io.TextIOBase):
        raise InputError("a stream must be binary: open the file with 'rb', or pass its text as `text`")
    if not hasattr(stream, "read"):
        given = type(stream).__name__
        raise InputError(f"give a path, bytes, a binary stream, an exception or a list of those, not this {given}")
    return Entry(name, lambda: nullcontext(cast(IO[bytes], stream)))


def _file(path: str, named: bool) -> Entry:
    size, modified = (os.path.getsize(path), os.path.getmtime(path)) if os.path.isfile(path) else (0, 0)
    return Entry(path, lambda: open(path, "rb"), named, size, modified)


def _folder(top: str) -> Iterator[Entry]:
    visited: set[tuple[int, int]] = set()
    pending = [top]
    while pending and len(visited) <= 2 * limits.FILES_PER_JOB:
        path = pending.pop()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            if os.path.isdir(path):
                names = sorted(os.listdir(path), key=natural_order, reverse=True)
                pending += [os.path.join(path, name) for name in names if name != ".git"]
            elif os.path.isfile(path) and worth_opening(path):
                yield _file(path, named=False)
        except OSError as error:
            yield Entry(path, partial(_reraise, error), named=path == top)


def _reraise(error: OSError) -> AbstractContextManager[IO[bytes]]:
    raise error


def _remote(url: str) -> Iterator[Entry]:
    # A signed link's query is a credential.
    shown = re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
    try:
        import fsspec

        files, path = fsspec.core.url_to_fs(url)
    except ImportError:
        raise InputError(f"{shown}: remote paths need the 'remote' extra: pip install '.[remote]'") from None

    def opener(location: str, **options: int) -> AbstractContextManager[IO[bytes]]:
        try:
            stream: IO[bytes] = files.open(location, "rb", **options)
        except FileNotFoundError:
            raise OSError("not found, or the server did not answer") from None
        except Exception as error:  # Each storage client raises its own types, and may quote the link.
            raise OSError(f"could not be opened ({type(error).__name__})") from None
        return stream

    if url.startswith("http"):
        yield Entry(shown, partial(opener, path, block_size=0))
        return
    try:
        found = sorted(filter(worth_opening, files.find(path)), key=natural_order) if files.isdir(path) else None
    except Exception as error:
        raise InputError(f"{shown}: could not be listed ({type(error).__name__})") from None
    for location in [path] if found is None else found:
        yield Entry(f"{url.split(':')[0]}://{location}", partial(opener, location), named=found is None)
