"""`triage doctor`"""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from triage import InputError
from triage.cli.common import CorpusOption, Format, JsonOption, new_app, show, terminal_width, wants_colour
from triage.cli.diagnose import ExitCodeOption
from triage.doctor import rendering
from triage.doctor.chart import Chart
from triage.doctor.model import Checkup
from triage.engine import SHELL_OFFSET, load_knowledge
from triage.jobs.restarts import exit_status

app = new_app()
# Leaves a few seconds of the minute for starting and for the report.
_SECONDS, _MOST_SECONDS = 55, 3600
# Between two lines of progress in a job's log.
_QUIET_SECONDS = 5
_ERASE_LINE = "\r\x1b[K"


@app.command()
def doctor(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The job's interpreter. Default: python3, or else triage's own.")
    ] = None,
    env: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Judge another machine by its `triage env` or collect_env output."),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave out a probe or a module that the job does not use.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=_MOST_SECONDS, help="For all checks; a probe gets half.")
    ] = _SECONDS,
    as_json: JsonOption = False,
    form: Annotated[Format, typer.Option("--format", help="How to print the report.")] = Format.text,
    corpus: CorpusOption = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every import, frame and fact.")] = False,
    exit_code: ExitCodeOption = False,
) -> int:
    """Checks the GPU, the driver and the job's packages before a job, and says what to fix."""
    if env is not None and (python is not None or skip):
        raise InputError("--env describes another machine, where no probe runs; leave out --python and --skip")
    if os.name != "posix":
        raise InputError("doctor does not run on Windows; use it under WSL")
    from triage.doctor import examination

    knowledge = load_knowledge(corpus or None)
    if env is not None:
        checkup = examination.of_description(Chart(knowledge), env)
    else:
        # The probes are in process groups of their own, so only an orderly exit stops them.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: sys.exit(SHELL_OFFSET + number))
        progress = _Progress()
        try:
            checkup = examination.of_this_machine(Chart(knowledge, progress.tell), python, timeout, skip or ())
        finally:
            progress.clear()
    _print(checkup, Format.json if as_json else form, verbose)
    return exit_status(checkup) if exit_code else 0


def _print(checkup: Checkup, form: Format, verbose: bool) -> None:
    if form is Format.json:
        return show(checkup, form)
    if form is Format.markdown:
        text = rendering.as_markdown(checkup)
    elif form is Format.brief:
        text = rendering.as_brief(checkup)
    else:
        text = rendering.as_text(checkup, terminal_width(), wants_colour(sys.stdout), verbose)
    with suppress(BrokenPipeError):
        print(text)


class _Progress:
    """On a terminal each line replaces the last. Elsewhere lines stay, so only some are written."""

    def __init__(self) -> None:
        self._in_place = wants_colour(sys.stderr)
        self._last, self._quiet_until = "", time.monotonic()

    def tell(self, text: str) -> None:
        line = f"doctor: {text}"
        if self._in_place:
            self._write(_ERASE_LINE + line[: terminal_width() - 1])
        elif line != self._last and time.monotonic() >= self._quiet_until:
            self._last, self._quiet_until = line, time.monotonic() + _QUIET_SECONDS
            self._write(f"{line}\n")

    def clear(self) -> None:
        if self._in_place:
            self._write(_ERASE_LINE)

    def _write(self, text: str) -> None:
        with suppress(OSError):
            if sys.stderr:
                print(text, end="", file=sys.stderr, flush=True)
