"""Keeps an agent to the folders that the server was started with."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from triage.errors import InputError
from triage.reading.sources import worth_opening


class AllowedFolders:
    def __init__(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"{folder}: no such folder")
        self.folders = [folder.resolve() for folder in folders]

    def locate(self, given: str) -> Path:
        """Absolute, so that it is neither `-` nor a link to the web. A relative path starts in the first folder."""
        try:
            path = Path(os.path.realpath(self.folders[0] / given))
        except ValueError:
            raise InputError("that is no path") from None
        if not self._holds(path):
            raise InputError(f"{given}: outside the folders that this server may read ({self})")
        return path

    def admit(self, given: str) -> str:
        """A file or a folder, of which nothing that the engine would open lies outside."""
        path = self.locate(given)
        if os.path.isdir(path):
            self._check_links(path, set())
        elif not os.path.isfile(path):
            raise self.missing(given)
        return str(path)

    def missing(self, given: str) -> InputError:
        """A brief names a job's files without their folder, so the error tells where it looked."""
        start = "" if os.path.isabs(given) else f" in {self.folders[0]}; give its whole path"
        return InputError(f"{given}: no such file or folder{start}")

    def _check_links(self, top: Path, visited: set[Path]) -> None:
        visited.add(top)
        for folder, subfolders, files in os.walk(top):
            names = [*subfolders, *filter(worth_opening, files)]
            for link in filter(os.path.islink, (Path(folder, name) for name in names)):
                target = Path(os.path.realpath(link))
                if not self._holds(target) and os.path.exists(target):
                    raise InputError(f"{link}: a link out of the folders that this server may read; name the log files")
                if os.path.isdir(target) and target not in visited:
                    self._check_links(target, visited)

    def _holds(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self.folders)

    def __str__(self) -> str:
        return ", ".join(map(str, self.folders))
