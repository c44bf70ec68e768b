"""`triage PATH...`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from triage import InputError, Report, analyze
from triage.cli.common import CorpusOption, Format, JsonOption, new_app, progress_bar, show
from triage.cli.main import COMMANDS

app = new_app()
ExitCodeOption = Annotated[
    bool, typer.Option("--exit-code", help="Exit 10 for fix, 11 for retry, 12 for exclude-node, 13 for investigate.")
]
StateOption = Annotated[
    Path | None, typer.Option("--state", metavar="FILE", help="Remember this job's failures across restarts.")
]


def check_stall(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < float("inf"):
        raise InputError("--stall takes a number of seconds above 0")


@app.command(epilog="\b\nOther commands:\n" + "\n".join(f"  triage {name:9}{text}" for name, text in COMMANDS.items()))
def diagnose(
    # Hidden, because Typer would list it with its Python type. The docstring describes it.
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH", hidden=True)] = None,
    as_json: JsonOption = False,
    form: Annotated[Format, typer.Option("--format", help="How to print the report.")] = Format.text,
    env: Annotated[str | None, typer.Option(metavar="FILE", help="collect_env, nvidia-smi or pip list output.")] = None,
    corpus: CorpusOption = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every frame, rank and fact.")] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the chain of errors, the fingerprint and each cause tried.")
    ] = False,
    job: Annotated[str | None, typer.Option(metavar="ID", help="Ask Slurm for this job's logs and state.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for a growing log to fail or finish.")] = False,
    settle: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="With --follow: how long to wait for more fallout.")
    ] = None,
    ask: Annotated[bool, typer.Option("--ask", help="Also send the brief to the model at TRIAGE_ASK_URL.")] = False,
    stall: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="With --follow: report a log that stays silent so long.")
    ] = None,
    exit_code: ExitCodeOption = False,
    state: StateOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> int:
    """Tells what broke first in a GPU job, on which rank, why, and what to do.

    A PATH is a file, a folder, a link, or - for standard input. All the paths are one job.
    """
    if version:
        from importlib import metadata

        print(f"triage {metadata.version('gpu-triage')}")
        return 0
    if settle is not None and not follow:
        raise InputError("--settle needs --follow")
    if stall is not None and not follow:
        raise InputError("--stall needs --follow, or `triage run`")
    check_stall(stall)
    if follow and job is not None:
        raise InputError("--follow takes the path of a log, not --job")
    if not paths and job is None and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("no input: name a log file or a folder, or pipe a log in (see --help)")
    form = Format.json if as_json else form
    digest = ask or form is Format.brief
    report: Report
    if follow:
        from triage.jobs.following import first_failure

        report = first_failure(paths or ["-"], env, corpus or None, settle, stall, digest)
    elif job is not None:
        from triage.jobs import slurm

        with progress_bar("Reading") as progress:
            report = slurm.diagnose(job, paths or [], env, corpus or None, progress, digest)
    else:
        with progress_bar("Reading") as progress:
            report = analyze(paths or ["-"], env=env, corpus=corpus or None, progress=progress, digest=digest)
    if state or exit_code:
        from triage.jobs import restarts
    if state:
        restarts.remember(state, report)
    if ask:
        from triage.cli.second_opinion import show_with_opinion

        show_with_opinion(report, form, corpus or None, verbose=verbose, explain=explain)
    else:
        show(report, form, verbose=verbose, explain=explain)
    return restarts.exit_status(report) if exit_code else 0
