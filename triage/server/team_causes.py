"""The causes that the server answers with: the built-in ones, and a team's folders as they are now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.engine import Knowledge, configured_folders
from triage.knowledge.base import load_sound_files, warn_of_skipped
from triage.reading.decoding import printable_line

Corpus = tuple[Path, ...] | None


@dataclass
class SkippedFile:
    path: Path
    # From its team folder on, which is all that a page tells.
    name: str
    why: str
    may_mask: bool


def knowledge(corpus: Corpus) -> Knowledge:
    """Depends only on what the folders hold now, so every worker agrees, whenever it was started."""
    loaded = load_sound_files(corpus)
    warn_of_skipped(loaded)
    return loaded


def folders(corpus: Corpus) -> Sequence[Path]:
    return configured_folders() if corpus is None else corpus


def skipped_files(corpus: Corpus) -> list[SkippedFile]:
    skipped = []
    for path, mistake in load_sound_files(corpus).skipped.items():
        folder = next(folder for folder in folders(corpus) if path.is_relative_to(folder))
        name = Path(folder.name, path.relative_to(folder)).as_posix()
        skipped.append(
            SkippedFile(path, printable_line(name), printable_line(mistake.summary), _may_mask(path, folder))
        )
    return skipped


def _may_mask(path: Path, folder: Path) -> bool:
    """Whether rules that mask secrets may be lost with it. It may not parse, so the bare word has to do."""
    try:
        return path == folder or (path.parent == folder / "signatures" and b"secret" in path.read_bytes())
    except OSError:
        return True
