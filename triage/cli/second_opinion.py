"""`--ask`: the offline answer, and apart from it a model's opinion."""

from __future__ import annotations

import sys
import textwrap
from contextlib import suppress

from triage.assistants import asking
from triage.cli.common import Format, show, terminal_width
from triage.cli.main import complain
from triage.engine import Folders, load_knowledge
from triage.rendering import markdown
from triage.report import Opinion, Report

# Marks each line as the model's, so that none can pose as a line of the report.
_MARGIN = "  | "


def show_with_opinion(report: Report, form: Format, corpus: Folders, verbose: bool, explain: bool) -> None:
    """The offline answer does not wait for the model, except in JSON, which is one document."""
    if form is not Format.json:
        show(report, form, verbose=verbose, explain=explain)
        with suppress(BrokenPipeError):
            print(end="", flush=True)
    opinion = _opinion(report, corpus)
    if form is Format.json:
        show(report.model_copy(update={"opinion": opinion}), form)
    elif opinion:
        with suppress(BrokenPipeError):
            print(f"\n{_as_markdown(opinion) if form is Format.markdown else _as_text(opinion)}")


def _opinion(report: Report, corpus: Folders) -> Opinion | None:
    if sys.stderr.isatty():
        print("\nAsking the model…", file=sys.stderr)
    try:
        return asking.ask(report.to_brief(), load_knowledge(corpus).signatures.mask_secrets)
    except (asking.NoOpinion, KeyboardInterrupt) as error:
        complain(f"no opinion from a model, and the offline answer stands: {str(error) or 'interrupted'}")
        return None


def _as_text(opinion: Opinion) -> str:
    width = max(terminal_width(), 2 * len(_MARGIN)) - len(_MARGIN)
    lines = (part for line in opinion.text.split("\n") for part in textwrap.wrap(line, width) or [""])
    return "\n".join(
        [f"A model's opinion, not verified ({opinion.model})", *((_MARGIN + line).rstrip() for line in lines)]
    )


def _as_markdown(opinion: Opinion) -> str:
    return f"#### A model's opinion, not verified ({markdown.code(opinion.model)})\n\n{markdown.fence(opinion.text)}"
