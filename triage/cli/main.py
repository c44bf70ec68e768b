"""The `triage` command: picks the subcommand, and turns bad input into one line and exit status 2."""

from __future__ import annotations

import errno
import gc
import importlib
import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from triage.errors import InputError

# Each is a module here with a Typer `app`. A first word that is none of these is a path to diagnose.
COMMANDS = {
    "run": "Run a command, and diagnose it if it fails",
    "doctor": "Check a machine and its packages before a job",
    "env": "Print this machine's GPU, driver and versions",
    "diff": "Tell what changed between a good run and a bad one",
    "scan": "Diagnose a folder of many jobs",
    "serve": "Start the team's lookup page",
    "github": "Answer crash reports in GitHub issues",
    "mcp": "Serve the diagnosis to a coding agent",
    "explain": "Look up an error code or a cause",
    "corpus": "List, draft and check causes",
}
# Only a write fails with these: a full disk, a quota, a limit on a file's size.
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


def main() -> None:
    # Start-up makes many objects and no garbage; collecting as usual would cost a tenth of a small log's time.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    status = 0
    try:
        status = dispatch(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        pass
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        status = complain(f"{error.filename or 'the output'} cannot be written ({error.strerror})")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        _flush_or_discard(stream)
    gc.freeze()
    sys.exit(status)


def _flush_or_discard(stream: TextIO) -> None:
    """Python flushes on exit, and if that fails it complains and exits 120."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def dispatch(arguments: list[str]) -> int:
    named = bool(arguments) and arguments[0] in COMMANDS
    if not named:
        # Looking for plugins reads every installed package's metadata.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    module = importlib.import_module(f"triage.cli.{arguments[0] if named else 'diagnose'}")
    try:
        status = module.app(
            arguments[named:], prog_name=" ".join(["triage", *arguments[:named]]), standalone_mode=False
        )
    except InputError as error:
        return complain(str(error))
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # Typer's usage errors have no public base class in all the versions that we support.
        if not hasattr(error, "format_message"):
            raise
        return complain(f"{error.format_message()} (see --help)")
    return status if isinstance(status, int) else 0


def complain(message: str) -> int:
    from triage.reading.decoding import printable_line

    with suppress(OSError):
        print(f"triage: {printable_line(message)}", file=sys.stderr)
    return 2
