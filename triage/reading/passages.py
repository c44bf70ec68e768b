"""Reads one stretch of a log, under the line numbers that a report cites, and masked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from triage import limits
from triage.errors import InputError
from triage.matching.signatures import Signatures
from triage.reading.lines import Line, RawLine
from triage.reading.reader import JobReader

if TYPE_CHECKING:
    from triage.reading.scanner import Scanner

# A secret may begin before the stretch, as a private key does, or be named only after its value.
_MASKING_MARGIN = 200


class PassageReader(JobReader):
    """Unpacks and decodes as a diagnosis does, but keeps one file, and of a large one only the stretch."""

    def __init__(self, signatures: Signatures, scanner: Callable[[], Scanner], file: str, numbers: range) -> None:
        super().__init__(signatures, scanner, None)
        self._file, self._wanted = self._shown(file), numbers
        self._names: list[str] = []

    def passage(self, path: str) -> list[Line]:
        """`path` is the file itself, or the archive or export that holds it."""
        try:
            files = self.read([path]).files
        except InputError:
            if not self._names or self._file in self._names:
                raise
            raise InputError(f"{self._file}: no such log; name one in the file, such as {self._names[0]}") from None
        return [line for lines in files for line in lines if line.number in self._wanted]

    def _read_text(self, name: str, parts: Iterator[bytes]) -> None:
        self._names.append(name)
        if name == self._file:
            super()._read_text(name, parts)

    def _select(self, name: str, parts: Iterable[bytes], crowded: bool) -> list[RawLine]:
        first, end = self._wanted.start - _MASKING_MARGIN, self._wanted.stop + _MASKING_MARGIN
        kept, number = [], 1
        for chunk in parts:
            count = chunk.count(b"\n")
            if number + count >= first:
                lines = enumerate(chunk.removesuffix(b"\n").split(b"\n"), number)
                kept += [RawLine(at, text.decode(errors="replace")) for at, text in lines if first <= at < end]
            number += count
            # A line that never ends comes in pieces, each under the same number.
            if number >= end or sum(len(line.text) for line in kept) > limits.DOCUMENT_BYTES:
                break
        # A file with no line at all would read as empty, and this one only ends early.
        return kept or [RawLine(1, "")]
