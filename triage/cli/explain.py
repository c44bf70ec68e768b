"""`triage explain CODE-OR-CAUSE`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from triage import explaining
from triage.cli.common import CorpusOption, JsonOption, new_app, terminal_width, wants_colour
from triage.engine import load_knowledge

app = new_app()


@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    words: Annotated[list[str], typer.Argument(metavar="WHAT", hidden=True)],
    as_json: JsonOption = False,
    corpus: CorpusOption = None,
    db: Annotated[Path, typer.Option(metavar="FILE", help="The database that holds a fingerprint.")] = Path(
        "triage.db"
    ),
) -> None:
    """Looks up a code, a state, a cause, a symptom, a pasted message or a fingerprint, such as 'Xid 79' or 802."""
    found = explaining.look_up(" ".join(words), load_knowledge(corpus or None), db)
    print(
        json.dumps(found.to_data(), indent=2) if as_json else found.to_text(terminal_width(), wants_colour(sys.stdout))
    )
