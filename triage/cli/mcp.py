"""`triage mcp [FOLDER...]`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from triage import InputError
from triage.assistants.folders import AllowedFolders
from triage.cli.common import CorpusOption, new_app

app = new_app()


@app.command()
def mcp(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="FOLDER", hidden=True)] = None,
    corpus: CorpusOption = None,
) -> None:
    """Serves the Model Context Protocol on standard input and output, for a coding agent.

    It only reads, and only in each FOLDER. With none, that is the current folder.
    """
    allowed = AllowedFolders(folders or [Path.cwd()])
    if not find_spec("mcp"):
        raise InputError("`triage mcp` needs the 'mcp' extra: pip install '.[mcp]'")
    from triage.assistants import mcp_server

    mcp_server.build(allowed, corpus or None).run()
