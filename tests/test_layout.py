"""Front ends reach the stages through `triage.engine`."""

import ast
import re
from pathlib import Path

import pytest

from triage.data import locations

STAGES = tuple(f"triage.{stage}" for stage in ("matching", "reading", "parsing", "causality"))
# These tidy text and read names, times and versions. They diagnose nothing.
HELPERS = {
    "triage.parsing.versions",
    "triage.reading.clock",
    "triage.reading.decoding",
    "triage.reading.grouping",
    "triage.reading.hosts",
    "triage.reading.sifting",
    "triage.reading.sources",
}


def stage_imports(path: Path) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module not in HELPERS:
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return {name for name in names - HELPERS if name.startswith(STAGES)}


@pytest.mark.parametrize("front_end", ["assistants", "cli", "doctor", "fleet", "github", "jobs", "searching", "server"])
def test_a_front_end_imports_no_stage(front_end: str) -> None:
    paths = list((locations.PACKAGE / front_end).rglob("*.py"))
    assert paths
    assert {path.name: names for path in paths if (names := stage_imports(path))} == {}


def test_only_the_ask_option_can_reach_a_model() -> None:
    importing = {
        path.name
        for path in locations.PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom) and re.search(r"\basking\b", ast.unparse(node))
    }
    assert importing == {"second_opinion.py"}
