"""Options and output that several commands share."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from triage.report import Report

CorpusOption = Annotated[
    list[Path] | None,
    typer.Option("--corpus", metavar="DIR", help="A folder of your own causes. Default: TRIAGE_CORPUS."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_BAR_AFTER_SECONDS = 0.5


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"
    brief = "brief"


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def wants_colour(stream: IO[str] | None) -> bool:
    return (
        stream is not None and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def terminal_width() -> int:
    return shutil.get_terminal_size((110, 24)).columns


def show(
    report: Report, form: Format, stream: IO[str] | None = None, verbose: bool = False, explain: bool = False
) -> None:
    stream = stream or sys.stdout
    if form is Format.json:
        text = report.model_dump_json(indent=2, ensure_ascii=True)
    elif form is Format.markdown:
        text = report.to_markdown()
    elif form is Format.brief:
        text = report.to_brief()
    else:
        from triage.rendering import terminal

        text = terminal.render(
            report, width=terminal_width(), colour=wants_colour(stream), verbose=verbose, explain=explain
        )
    # A reader that has left, such as `head`, must not change the exit status.
    with suppress(BrokenPipeError):
        print(text, file=stream)


@contextmanager
def progress_bar(label: str, counts_bytes: bool = True) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a callback (done, total). A bar appears on a terminal once the work has taken a moment."""
    if not sys.stderr.isatty():
        yield None
        return
    started, bars = time.monotonic(), list[Any]()
    with ExitStack() as stack:

        def update(done: int, total: int) -> None:
            if not bars and time.monotonic() - started > _BAR_AFTER_SECONDS:
                from rich import console, progress

                amount = progress.DownloadColumn() if counts_bytes else progress.MofNCompleteColumn()
                columns = (label, progress.BarColumn(), amount, progress.TimeRemainingColumn())
                bars.append(
                    stack.enter_context(
                        progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
                    )
                )
                bars[0].add_task(label, total=None)
            if bars:
                bars[0].update(0, completed=done, total=total or None)

        yield update
