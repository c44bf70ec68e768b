"""`triage run -- COMMAND...`"""

import io
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from triage import InputError, Report
from triage.cli.common import CorpusOption, Format, JsonOption, new_app, show
from triage.cli.diagnose import ExitCodeOption, StateOption, check_stall
from triage.cli.main import complain
from triage.engine import SHELL_OFFSET, load_knowledge
from triage.report import Note

app = new_app()
_DIAGNOSIS_SECONDS = 120
# As with timeout(1).
_STALLED = 124


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", hidden=True)],
    as_json: JsonOption = False,
    form: Annotated[Format, typer.Option("--format", help="How to print the report.")] = Format.text,
    report_file: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Also write the report here, as JSON.")
    ] = None,
    stall: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="After so long with no output: take the stacks, stop the job, exit 124."),
    ] = None,
    stacks_file: Annotated[
        Path | None, typer.Option("--stacks", metavar="FILE", help="With --stall: also write the stacks here, as JSON.")
    ] = None,
    exit_code: ExitCodeOption = False,
    state: StateOption = None,
    corpus: CorpusOption = None,
) -> int:
    """Runs a command, passing its output, signals and exit status through. A failure is diagnosed on standard error."""
    if os.name != "posix":
        raise InputError("`triage run` needs Linux or macOS; here, pipe the command's output into `triage`")
    check_stall(stall)
    form = Format.json if as_json else form
    if stacks_file and stall is None:
        raise InputError("--stacks needs --stall")
    from triage.jobs import postmortem, restarts
    from triage.jobs.kernel_log import KernelLog
    from triage.jobs.supervisor import Supervisor

    supervisor, kernel = Supervisor(), KernelLog()
    watch = None
    if stall is not None:
        from triage.jobs.stall_watch import StallWatch

        watch = StallWatch(stall, load_knowledge(corpus or None), supervisor.transcript, complain)
    try:
        status = supervisor.run(command, watch)
    except (OSError, ValueError) as error:
        missing = isinstance(error, FileNotFoundError | ValueError)
        complain(f"{command[0]}: {'command not found' if missing else 'cannot be run'}")
        return 127 if missing else 126
    # With standard output closed, Python has none, and flushing it on exit would raise.
    sys.stdout = sys.stdout or io.StringIO()
    stacks, silence = (watch.snapshot.saved(), watch.silence) if watch else (b"", None)
    gaps = [*supervisor.losses(), *(watch.snapshot.gaps if watch else ())]
    for what, why in gaps:
        complain(f"{what} ({why})")
    if stacks_file and stacks:
        _write(stacks_file, stacks)
    succeeded = status == 0 and silence is None
    if succeeded:
        hides = partial(postmortem.hides_a_failure, command, supervisor.transcript, corpus or None)
        if supervisor.transcript.is_empty or not supervisor.in_isolation(hides, _DIAGNOSIS_SECONDS):
            return 0
        complain("the command exited 0, but its output shows a failure")

    def diagnose() -> int:
        try:
            report = postmortem.diagnose(
                command,
                status,
                supervisor.transcript,
                kernel.new_messages(),
                corpus or None,
                stacks,
                silence,
                form is Format.brief,
            )
            report.notes += [Note(text=what, why=why) for what, why in gaps]
            try:
                if state and not succeeded:
                    restarts.remember(state, report)
            finally:
                _publish(report, form, report_file)
        except InputError as error:
            complain(str(error))
            raise
        return restarts.exit_status(report)

    decision = supervisor.in_isolation(diagnose, _DIAGNOSIS_SECONDS)
    if decision is None:
        with suppress(OSError):
            os.write(2, b"triage: the diagnosis did not finish; the exit status does not rest on it\n")
    if exit_code and decision and not succeeded:
        return decision
    return _STALLED if silence is not None else status if status >= 0 else SHELL_OFFSET - status


def _publish(report: Report, form: Format, path: Path | None) -> None:
    with suppress(OSError):
        print(file=sys.stderr)
        show(report, form, sys.stderr)
        sys.stderr.flush()
    if path:
        show(report, Format.json, text := io.StringIO())
        _write(path, text.getvalue().encode())


def _write(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        complain(f"{path}: cannot be written ({error.strerror})")
