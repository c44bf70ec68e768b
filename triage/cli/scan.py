"""`triage scan DIR --db FILE`"""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.common import CorpusOption, JsonOption, new_app, progress_bar, terminal_width, wants_colour

app = new_app()
_LINE_EVERY_SECONDS = 10


class SummaryFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


@app.command()
def scan(
    folder: Annotated[str, typer.Argument(metavar="DIR", hidden=True)],
    db: Annotated[Path, typer.Option(metavar="FILE", help="The database, as for `triage serve`.")] = Path("triage.db"),
    recursive: Annotated[bool, typer.Option("--recursive", help="Find jobs at any depth.")] = False,
    as_json: JsonOption = False,
    form: Annotated[SummaryFormat, typer.Option("--format", help="How to print the summary.")] = SummaryFormat.table,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Rows in each part of the table.")] = 10,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, max=65536, help="Default: one per core.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Read the logs on this Ray cluster.")] = None,
    corpus: CorpusOption = None,
) -> int:
    """Diagnoses many jobs, and lists the causes to work on, what is new and suspect hosts. Unchanged jobs are skipped.

    Each file or subfolder in DIR is one job, unless --recursive is given.
    """
    from triage.fleet import scanning, summaries, table

    # Ray prints its cluster's events on standard output, which is for the summary alone.
    with redirect_stdout(sys.stderr), progress_bar("Scanning", counts_bytes=False) as bar:
        summary = scanning.scan(folder, db, corpus, ray, workers, bar or _progress_lines(), recursive)
    if as_json or form is SummaryFormat.json:
        print(summaries.as_json(summary))
    elif form is SummaryFormat.csv:
        print(summaries.as_csv(summary))
    else:
        print(table.as_table(summary, top, terminal_width(), wants_colour(sys.stdout)))
    if advice := summaries.crowding_advice(summary):
        print(f"triage: {advice}", file=sys.stderr)
    return 0


def _progress_lines() -> Callable[[int, int], None]:
    """For a log file, where a bar cannot be drawn."""
    last = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _LINE_EVERY_SECONDS:
            last = time.monotonic()
            print(f"triage: {done:,} of {total:,} jobs read", file=sys.stderr)

    return update
