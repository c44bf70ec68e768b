"""The stacks of living processes: py-spy's dumps, as text or JSON, and faulthandler's."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from triage import limits
from triage.matching.patterns import Haystack, groups
from triage.matching.signatures import Signatures
from triage.parsing.calls import calls_of
from triage.reading.decoding import printable_line
from triage.reading.lines import Line
from triage.report import Frame

_TEXT_CHARS = 400
_MAIN_THREAD = "MainThread"
# py-spy's lines between a process's head and its first thread: the version, the parent and a blank.
_HEAD_LINES = 4


@dataclass
class Thread:
    name: str = ""
    # Both outermost first.
    frames: list[Frame] = field(default_factory=list)
    native: list[str] = field(default_factory=list)

    @property
    def calls(self) -> list[str]:
        return calls_of(self.frames)


@dataclass(eq=False)
class Stack:
    """One process at one moment."""

    line: Line
    threads: list[Thread] = field(default_factory=list)
    pid: int | None = None
    parent: int | None = None
    rank: int | None = None
    world_size: int | None = None
    # For faulthandler, which prints no pid: the address of the main thread.
    ident: str | None = None
    # Positions in the file's lines. A JSON dump has none.
    span: list[int] = field(default_factory=list)
    # Other processes whose dump was the same, and was counted but not parsed.
    copies: int = 0
    copied_ranks: frozenset[int] = frozenset()
    # Some dumps of its file were skipped or are garbled.
    among_unread: bool = False

    def main_thread(self, signatures: Signatures) -> Thread | None:
        """faulthandler names no thread, and prints the oldest last."""
        threads = [thread for thread in self.threads if thread.frames]
        unstarted = (t for t in reversed(threads) if not signatures["thread-start-frame"].search(t.calls[0]))
        return next((thread for thread in threads if thread.name == _MAIN_THREAD), None) or next(unstarted, None)


def from_lines(lines: Sequence[Line], haystack: Haystack, signatures: Signatures) -> list[Stack]:
    """Without the dumps of a crash, which are part of that error."""
    heads = (*signatures["stack-thread"].patterns, *signatures["stack-timer"].patterns)
    if not any(any(haystack.matches(pattern)) for pattern in heads):
        return []
    reader = _TextReader(lines, signatures)
    for index, line in enumerate(lines):
        reader.read(index, line)
    return reader.stacks()


def from_json(file: str, threads: Sequence[Any], signatures: Signatures) -> list[Stack]:
    """`triage run` adds `rank`, `world_size` and `parent_pid` to py-spy's threads, and `source` to their frames."""

    def text(value: Any) -> str:
        return signatures.mask_secrets(printable_line(value[:_TEXT_CHARS])) if isinstance(value, str) else ""

    stacks: dict[int | None, Stack] = {}
    for entry in threads:
        if not (isinstance(entry, dict) and isinstance(frames := entry.get("frames"), list)):
            continue
        pid, parent, rank, size = (_number(entry, key) for key in ("pid", "parent_pid", "rank", "world_size"))
        stack = stacks.setdefault(pid, Stack(Line(file, 0, "", ""), [], pid, parent, rank, size))
        stack.threads.append(thread := Thread(text(entry.get("thread_name"))))
        for frame in (frame for frame in frames if isinstance(frame, dict)):
            path, function, source = (text(frame.get(key)) for key in ("filename", "name", "source"))
            _add_outer_frame(thread, path, _number(frame, "line"), function, signatures, source)
    return list(stacks.values())


def _number(entry: Mapping[str, Any], key: str) -> int | None:
    value = entry.get(key)
    return value if type(value) is int and 0 <= value < 1 << 31 else None


def _add_outer_frame(
    thread: Thread, path: str, line: int | None, function: str, signatures: Signatures, source: str = ""
) -> None:
    if not line or signatures["native-file"].search(path):
        # Native frames further out only lead to the Python ones.
        if not thread.frames and len(thread.native) < limits.FRAMES_KEPT:
            thread.native.insert(0, f"{path}:{function}")
        return
    # Only some versions of py-spy put the class before a method, and a fingerprint must not depend on that.
    name, user = function.rpartition(".")[2], not _is_library(path.replace("\\", "/"), signatures)
    # Of a very deep stack both ends are kept, since the outer one tells what the process is.
    del thread.frames[limits.FRAMES_KEPT // 2 : len(thread.frames) - limits.FRAMES_KEPT // 2 + 1]
    thread.frames.insert(0, Frame(file=path, line=line, function=name, user=user, source=source or None))


def _is_library(path: str, signatures: Signatures) -> bool:
    library = signatures["library-path"].search
    if library(path) or path.startswith("/"):
        return bool(library(path))
    package = re.split(r"[/.]", path)[0]
    return package in sys.stdlib_module_names or bool(library(f"/{path}") or signatures["library-package"].search(path))


@dataclass
class _Writer:
    """Where the dump of one process's output stands."""

    stack: Stack | None = None
    thread: Thread | None = None
    crashed: bool = False


class _TextReader:
    def __init__(self, lines: Sequence[Line], signatures: Signatures) -> None:
        self._lines, self._signatures = lines, signatures
        self._writers: dict[object, _Writer] = {}
        self._stacks: list[Stack] = []
        self._garbled = False

    def read(self, index: int, line: Line) -> None:
        text, signatures = line.text.strip(), self._signatures
        writer = self._writers.setdefault((line.process, line.label), _Writer())
        stack = writer.stack
        if not text:
            return
        if signatures["stack-of-crash"].search(text):
            writer.stack, writer.thread, writer.crashed = None, None, True
        elif process := signatures["stack-process"].search(text):
            self._open(index, writer).pid = int(process["pid"])
        elif signatures["stack-timer"].search(text):
            self._open(index, writer).ident = ""
        elif head := signatures["stack-thread"].search(text):
            self._open_thread(index, groups(head), writer)
        elif stack and writer.thread and (frame := signatures["stack-frame"].search(text)):
            number = int(frame["line"]) if frame["line"] else None
            _add_outer_frame(writer.thread, frame["path"], number, frame["function"], signatures)
            stack.span.append(index)
        elif stack and signatures["stack-without-frames"].search(text):
            stack.span.append(index)
        elif stack and stack.pid is not None and not stack.threads and index - stack.span[0] < _HEAD_LINES:
            stack.parent = int(parent["pid"]) if (parent := signatures["stack-parent"].search(text)) else stack.parent
            stack.span.append(index)
        elif stack and stack.pid is not None and writer.thread and line.text[:1].isspace():
            # With --locals, a frame's variables follow it.
            stack.span.append(index)
        elif stack and stack.pid is None and signatures["stack-garbled"].search(text):
            self._garbled, writer.thread = True, None
            stack.threads.clear()
            stack.span.append(index)
        else:
            writer.stack = writer.thread = None

    def _open(self, index: int, writer: _Writer) -> Stack:
        line = self._lines[index]
        named = (
            self._signatures["stack-rank"].search(near.text) for near in self._lines[max(0, index - 1) : index + 1]
        )
        rank = next((int(groups(found)["rank"]) for found in named if found), line.rank)
        writer.stack, writer.thread, writer.crashed = Stack(line, rank=rank, span=[index]), None, False
        self._stacks.append(writer.stack)
        return writer.stack

    def _open_thread(self, index: int, head: Mapping[str, str], writer: _Writer) -> None:
        if writer.crashed:
            return
        stack, of_py_spy = writer.stack, "id" in head
        # A signal's dump has no heading, but the main thread is the last of the dump before it.
        if stack is None or (not of_py_spy and (stack.pid is not None or self._is_whole(stack))):
            stack = self._open(index, writer)
        stack.ident = None if of_py_spy else head.get("ident", "")
        writer.thread = Thread(head.get("name", ""))
        stack.threads.append(writer.thread)
        stack.span.append(index)

    def _is_whole(self, stack: Stack) -> bool:
        last = stack.threads[-1].calls if stack.threads else []
        return bool(last and self._signatures["top-frame"].search(last[0]))

    def stacks(self) -> list[Stack]:
        found = [stack for stack in self._stacks if stack.threads or stack.ident is not None]
        for stack in found:
            own = [self._lines[index] for index in stack.span]
            stack.copies = min(line.echoes for line in own)
            if stack.copies:
                stack.copied_ranks = frozenset(own[0].echo_ranks or ()).intersection(own[-1].echo_ranks or ())
        skipped = any(self._lines[index].echoes > stack.copies for stack in found for index in stack.span)
        for stack in found:
            stack.among_unread = skipped or self._garbled
        return found
