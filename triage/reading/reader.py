"""Reads all the sources of one job."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from triage import limits
from triage.errors import AllEmpty, InputError
from triage.matching.signatures import Signatures
from triage.reading import attempts, documents, exceptions, ranks
from triage.reading.archives import Peekable, Unpacker
from triage.reading.decoding import NotText, chunks, printable_line
from triage.reading.exports.restoring import Exports
from triage.reading.lines import Job, RawLine
from triage.reading.peeling import to_lines
from triage.reading.shapes import Numbers
from triage.reading.sources import Entry, Source, entries
from triage.reading.twins import Twins

if TYPE_CHECKING:
    from triage.reading.scanner import Scanner

OnRead = Callable[[int, int], None]
_EMPTY = "is empty"


class JobReader:
    def __init__(self, signatures: Signatures, scanner: Callable[[], Scanner], progress: OnRead | None) -> None:
        self._signatures, self._scanner, self._progress = signatures, scanner, progress
        self._job = Job()
        self._exports = Exports(self._job, signatures, self._shown)
        self._unpacker = Unpacker(self._gap, self._cut_short, self._advance)
        self._bytes_read = self._bytes_expected = self._files = self._lines = 0
        self._twins = Twins(lambda: self._numbers, scanner)
        self._modified: dict[str, float] = {}
        self._passed_over: list[tuple[str, str]] = []

    def read(self, sources: Sequence[Source], required: bool = True) -> Job:
        """With `required`, it is an error if they hold no text at all."""
        found = [entry for source in sources for entry in entries(self._as_text(source))]
        if len(found) > limits.FILES_PER_JOB:
            raise InputError(f"{len(found):,} files are over the limit of {limits.FILES_PER_JOB:,} for one job")
        self._bytes_expected = sum(entry.size for entry in found)
        placed = (entry for entry in found if attempts.place_of(entry.name))
        self._modified = {self._shown(entry.name): entry.modified for entry in placed}
        restarted = attempts.restarted(entry.name for entry in found)
        for entry in found:
            if not (self._unpacker.exhausted or entry.name in restarted):
                self._read_entry(entry)
        if required and not (self._job.files or self._job.dumps):
            name, why = (self._job.gaps + self._passed_over or [(self._shown(_name(sources)), "holds no log files")])[0]
            empty = why == _EMPTY and all(other == _EMPTY for _, other in self._passed_over)
            raise (AllEmpty if empty else InputError)(f"{name}: {why}")
        self._job.gaps += [(name, f"not read: {why}") for name, why in self._passed_over if why != _EMPTY]
        self._twins.count_copies()
        self._keep_last_run()
        self._exports.add_fields()
        ranks.resolve(self._job, self._signatures)
        self._exports.add_hosts()
        self._number_namesakes()
        return self._job

    def _as_text(self, source: Source) -> Source:
        if not isinstance(source, BaseException):
            return source
        return "exception", io.BytesIO(exceptions.printed(source, self._signatures).encode())

    def _number_namesakes(self) -> None:
        """Later stages find a file by its name. This comes last, since a name may give a rank."""
        taken = {lines[0].file for lines in self._job.files}
        seen: Counter[str] = Counter()
        for lines in self._job.files:
            name = unique = lines[0].file
            seen[name] += 1
            if seen[name] > 1:
                while (unique := f"{name} ({seen[name]})") in taken:
                    seen[name] += 1
                for line in lines:
                    line.file = unique

    def _keep_last_run(self) -> None:
        """An archive names its files only as it is read, so this comes after reading."""
        job = self._job
        modified = {self._shown(path): time for path, time in self._unpacker.modified.items()} | self._modified
        restarted = attempts.restarted({lines[0].file for lines in job.files if lines} | modified.keys())
        job.files = [lines for lines in job.files if lines and lines[0].file not in restarted]
        earlier = attempts.of_earlier_launches(job.files, {p: t for p, t in modified.items() if p not in restarted})
        job.files = [lines for lines in job.files if lines[0].file not in earlier]
        if restarted:
            self._gap("earlier attempts", "left out: the launcher restarted the job after them")
        if earlier:
            self._gap("earlier launches", "left out: they were over before the last one began")

    def _read_entry(self, entry: Entry) -> None:
        try:
            with entry.open() as stream:
                for name, member in self._unpacker.members(entry.name, stream):
                    self._files += 1
                    if self._files > limits.FILES_PER_JOB:
                        self._cut_short(entry.name, f"read only in part: more than {limits.FILES_PER_JOB:,} files")
                        return
                    self._read_file(self._shown(name), member, named=entry.named and name == entry.name)
        except (OSError, ValueError) as error:
            reason = (getattr(error, "strerror", None) or str(error)).lower()
            if entry.named:
                raise InputError(f"{self._shown(entry.name)}: {reason}") from None
            self._gap(entry.name, f"not read: {reason}")

    def _read_file(self, name: str, stream: Peekable, named: bool) -> None:
        try:
            parts = self._document(name, stream) if documents.is_document(stream.head) else chunks(stream)
            for index, (title, log) in enumerate(self._exports.logs_in(name, parts, named)):
                self._files += index > 0
                self._read_text(title, log)
        except NotText:
            self._passed_over.append((name, "is not text"))
        except limits.OverLimit as error:
            self._cut_short(name, f"not read: {error}")
        except ValueError as error:
            self._gap(name, f"not read: {error}")

    def _document(self, name: str, stream: Peekable) -> Iterator[bytes]:
        data = stream.read(limits.DOCUMENT_BYTES + 1)
        if len(data) > limits.DOCUMENT_BYTES and b"}\n{" not in data[: limits.MB]:
            raise limits.OverLimit(f"a dump or notebook is limited to {limits.DOCUMENT_BYTES // limits.MB} MB")
        if threads := documents.threads_in(data):
            self._job.dumps.append((name, {"threads": threads}))
            return
        document = documents.load(data) if len(data) <= limits.DOCUMENT_BYTES else None
        if documents.is_dump(document):
            calls = document.get("entries")
            document["entries"] = calls[-limits.DUMP_ENTRIES :] if isinstance(calls, list) else []
            self._job.dumps.append((name, document))
            return
        if data.startswith(b"\x80"):
            raise NotText
        text = documents.text_of(document)
        stream.unread(data if text is None else (text or "\n").encode(errors="replace"))
        yield from chunks(stream)

    def _read_text(self, name: str, parts: Iterator[bytes]) -> None:
        start = [part for part in (next(parts, b""), next(parts, b""), next(parts, b"")) if part]
        data = b"".join(start)
        if len(start) < 3 and not data.removeprefix(b"\xef\xbb\xbf").strip():
            self._passed_over.append((name, _EMPTY))
            return
        small = len(start) < 3 and len(data) <= limits.WHOLE_FILE_BYTES
        crowded = self._lines > limits.WHOLE_JOB_LINES
        selected = None if small else self._select(name, chain(start, parts), crowded)
        if self._twins.is_copy(name, data if selected is None else selected, self._files, self._lines):
            if self._twins.unlike:
                self._thin("later files", "counted with earlier files whose alarming lines are of the same sorts")
            return
        if self._lines > limits.PARSED_LINES:
            self._cut_short("later files", f"not read: the job is past {limits.PARSED_LINES:,} distinct lines")
            return
        if whole := small and not crowded and data.count(b"\n") <= limits.WHOLE_FILE_LINES:
            texts = data.decode(errors="replace").removesuffix("\n").split("\n")
            raw_lines = [RawLine(number, text) for number, text in enumerate(texts, 1)]
        else:
            raw_lines = self._select(name, [data], crowded) if selected is None else selected
        lines = to_lines(name, raw_lines, self._signatures, whole)
        self._job.files.append(lines)
        self._lines += len(lines)
        self._twins.parsed(lines)
        if len(lines) > limits.PARSED_LINES:
            self._cut_short(name, f"read only in part: it is past {limits.PARSED_LINES:,} distinct lines")

    def _select(self, name: str, parts: Any, crowded: bool) -> list[RawLine]:
        from triage.reading.selection import EDGE, Selection

        selection = Selection(self._scanner(), self._numbers, (4 * limits.KB, 10) if crowded else EDGE)
        raw_lines = selection.read(parts)
        if selection.overflowed:
            kept = limits.DISTINCT_LINES
            why = f"scanned whole, but only its first and last {kept} distinct alarming lines were parsed"
            (self._thin if selection.lost_errors else self._gap)(name, why)
        return raw_lines

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self._signatures)

    def _shown(self, name: str) -> str:
        return self._signatures.mask_secrets(printable_line(name))

    def _gap(self, name: str, why: str) -> None:
        gap = self._shown(name), self._shown(why)
        if gap not in self._job.gaps[-1:]:
            self._job.gaps.append(gap)

    def _cut_short(self, name: str, why: str) -> None:
        self._gap(name, why)
        self._job.cut_short = self._job.cut_short or self._job.gaps[-1]

    def _thin(self, name: str, why: str) -> None:
        self._gap(name, why)
        self._job.thinned = self._job.thinned or self._job.gaps[-1]

    def _advance(self, count: int) -> None:
        self._bytes_read += count
        if self._progress:
            self._progress(self._bytes_read, self._bytes_expected)


def _name(sources: Sequence[Source]) -> str:
    first = sources[0] if sources else "input"
    return str(first[0] if isinstance(first, tuple) else first)
