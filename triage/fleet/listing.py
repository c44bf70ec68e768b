"""Finds the jobs in a folder, on disk or in object storage."""

from __future__ import annotations

import os
import re
import stat
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from triage.engine import Knowledge
from triage.errors import InputError
from triage.reading import grouping, sifting
from triage.reading.sources import entries, may_be_log

_OBJECT_STORAGE = re.compile(r"(s3|gs|gcs)://")
_NAMED_UNLIKE_LOG = "not read: its name is that of code, settings or data"


@dataclass(frozen=True)
class Part:
    """A file, a subfolder, or all the files of a job that was found at depth."""

    job: str
    paths: list[str]
    # Changes whenever the content does.
    version: str
    size: int = 0
    modified: float | None = None
    problem: str | None = None
    # A table that holds a log service's export, which its name does not tell.
    is_export: bool = False


@dataclass
class Remarks:
    """What a listing saw besides jobs. It is complete once the listing is."""

    # Subfolders that were taken for one job, and how many each seems to hold.
    crowded: Counter[str] = field(default_factory=Counter)
    passed_over: int = 0

    def check(self, subfolder: str, names: Iterable[str]) -> None:
        jobs = grouping.jobs_in(filter(sifting.named_like_log, names))
        if grouping.look_like_many(jobs):
            self.crowded[subfolder] = len(jobs)


def locate(folder: str) -> str:
    """One spelling for each folder, which is also valid on a worker with another working directory."""
    if _OBJECT_STORAGE.match(folder):
        return folder.rstrip("/")
    if not os.path.isdir(folder):
        hint = "is not a folder; for one job, use `triage PATH`" if os.path.exists(folder) else "no such folder"
        raise InputError(f"{folder}: {hint}")
    return os.path.realpath(folder)


def parts(root: str, database: str, recursive: bool, remarks: Remarks, knowledge: Knowledge) -> Iterator[Part]:
    """Hidden files and the database's own are no jobs."""
    own = {os.path.realpath(database) + suffix for suffix in ("", "-wal", "-shm", "-journal")}
    remote = _OBJECT_STORAGE.match(root)

    def with_exports(found: Iterable[Part]) -> Iterator[Part]:
        for part in found:
            is_export = part.problem == _NAMED_UNLIKE_LOG and sifting.is_export(part.paths[0], knowledge.signatures)
            yield replace(part, problem=None, is_export=True) if is_export else part

    try:
        if recursive:
            yield from _nested_parts(with_exports(_objects(root) if remote else _tree(root, own)), remarks)
        elif remote:
            yield from _remote_parts(root, with_exports(_objects(root)), remarks)
        else:
            with os.scandir(root) as found:
                listed = (entry for entry in found if entry.name[0] != "." and entry.path not in own)
                yield from with_exports(_local_part(entry, remarks) for entry in listed)
    except OSError as error:
        raise InputError(f"{root}: cannot be listed ({error.strerror})") from None


def _nested_parts(files: Iterable[Part], remarks: Remarks) -> Iterator[Part]:
    """Each of `files` is named by its path below the root."""
    logs: dict[str, Part] = {}
    for file in files:
        if sifting.named_like_log(file.job) or file.is_export and not sifting.lies_apart(file.job):
            logs[file.job] = file
        elif not file.job.endswith("/"):
            remarks.passed_over += 1
        elif file.problem:
            yield file
    for job in grouping.jobs_in(logs):
        members = [logs[name] for name in job.files]
        paths = [file.paths[0] for file in members]
        problem = next(filter(None, (file.problem for file in members)), None)
        if not problem and len(paths) == 1 and sifting.is_program_or_data(paths[0]):
            remarks.passed_over += 1
            continue
        modified = max((file.modified for file in members if file.modified is not None), default=None)
        version = "\n".join(file.version for file in members)
        yield Part(job.name, paths, version, sum(file.size for file in members), modified, problem)


def _tree(root: str, own: set[str]) -> Iterator[Part]:
    """Linked folders come last, so that a folder goes by its own name and is entered once."""
    # A link to a folder above the root would bring in all that lies beside it.
    visited = {os.fspath(folder) for folder in Path(root).parents}
    pending = deque([""])
    while pending:
        folder = pending.pop()
        path = os.path.join(root, folder)
        if (real := os.path.realpath(path)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(path) as listed:
                found = sorted(listed, key=lambda entry: entry.name)
        except OSError as error:
            if not folder:
                raise
            yield Part(folder, [path], "", problem=f"cannot be listed ({error.strerror})")
            continue
        for entry in found:
            name = folder + entry.name
            if sifting.is_left_alone(entry.name) or entry.path in own:
                continue
            if os.path.isdir(entry.path):
                (pending.appendleft if entry.is_symlink() else pending.append)(f"{name}/")
            elif not _is_second_name(entry, root):
                yield _local_file(name, entry)


def _is_second_name(entry: os.DirEntry[str], root: str) -> bool:
    """As `latest.log` is, for a log that the scan finds anyway."""
    if not (entry.is_symlink() and os.path.isfile(entry.path)):
        return False
    target = Path(os.path.realpath(entry.path))
    return target.is_relative_to(root) and sifting.named_like_log(target.relative_to(root).as_posix())


def _why_not_read(file_name: str) -> str | None:
    return None if may_be_log(sifting.unpacked(file_name)) else _NAMED_UNLIKE_LOG


def _local_file(job: str, entry: os.DirEntry[str]) -> Part:
    try:
        status = entry.stat()
    except OSError as error:
        return Part(job, [entry.path], "", problem=str(error.strerror).lower())
    problem = _why_not_read(entry.name) if stat.S_ISREG(status.st_mode) else "is not a plain file"
    return Part(job, [entry.path], f"{status.st_size} {status.st_mtime_ns}", status.st_size, status.st_mtime, problem)


def _local_part(entry: os.DirEntry[str], remarks: Remarks) -> Part:
    if not os.path.isdir(entry.path):
        folder = entry.path.removesuffix(entry.name)
        return _local_file(grouping.job_of(entry.name, lambda name: os.path.isfile(folder + name)), entry)
    job, files = f"{entry.name}/", list(_statuses(entry.path))
    remarks.check(job, (job + name[len(entry.path) + 1 :].replace(os.sep, "/") for name, _ in files))
    version = "\n".join(f"{name} {file.st_size} {file.st_mtime_ns}" for name, file in files)
    modified = max((file.st_mtime for _, file in files), default=entry.stat().st_mtime)
    return Part(job, [entry.path], version, sum(file.st_size for _, file in files), modified)


def _statuses(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in entries(folder):
        try:
            yield entry.name, os.stat(entry.name)
        except OSError:
            continue


def _objects(root: str) -> Iterator[Part]:
    try:
        import fsspec

        files, top = fsspec.core.url_to_fs(root)
        found: dict[str, dict[str, Any]] = files.find(top, detail=True)
    except ImportError:
        raise InputError(f"{root}: remote paths need the 'remote' extra: pip install '.[remote]'") from None
    except Exception as error:  # Each storage client raises its own types.
        raise InputError(f"{root}: could not be listed ({type(error).__name__})") from None
    if not found:
        raise InputError(f"{root}: no such folder, or nothing in it")
    for location, details in found.items():
        name = location.removeprefix(top).lstrip("/")
        marks = [details.get(key) for key in ("size", "ETag", "etag", "generation", "LastModified", "created")]
        written = details.get("LastModified") or details.get("mtime")
        modified = written.timestamp() if written is not None and hasattr(written, "timestamp") else None
        size = details.get("size") or 0
        yield Part(name, [f"{root}/{name}"], f"{location} {marks}", size, modified, _why_not_read(name))


def _remote_parts(root: str, objects: Iterable[Part], remarks: Remarks) -> Iterator[Part]:
    subfolders: dict[str, list[str]] = defaultdict(list)
    files = {file.job: file for file in objects}
    for file in files.values():
        name, slash, _ = file.job.partition("/")
        if not name or name[0] == ".":
            continue
        if not slash:
            yield replace(file, job=grouping.job_of(name, files.__contains__))
        elif not file.problem:
            subfolders[f"{name}/"].append(file.job)
            yield replace(file, job=f"{name}/", paths=[f"{root}/{name}"])
    for subfolder, names in subfolders.items():
        remarks.check(subfolder, names)
