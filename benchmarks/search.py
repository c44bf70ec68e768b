"""How often the page's search has a right cause in its first three.

    python benchmarks/search.py [FOLDER...] [--misses] [--tuning]

The plain descriptions are in search_descriptions.toml. Each FOLDER holds labelled cases, as tests/cases does, and gives
two searches a case: the log's line that holds the labelled error, and the label's own short piece of that line. Labels
name no cause. So the right one is the diagnosis of the whole log, and a case counts only if its label confirms that
diagnosis's error, category and remedy.
"""

from __future__ import annotations

import argparse
import re
import time
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from score import find_cases, judge, squeeze

from triage import InputError, analyze
from triage.engine import Knowledge, load_knowledge
from triage.searching.causes import CauseSearch
from triage.searching.recognising import recognise

DESCRIPTIONS = Path(__file__).with_name("search_descriptions.toml")
PLACES = 3
COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


@dataclass
class Query:
    text: str
    right: Sequence[str]


def descriptions() -> dict[str, list[Query]]:
    sets = tomllib.loads(DESCRIPTIONS.read_text())
    return {name: [Query(*entry) for entry in entries.items()] for name, entries in sets.items()}


def errors_in(folder: Path, knowledge: Knowledge) -> Iterator[tuple[Query, Query] | None]:
    """For each failed job, its line and its piece, or None if it has no confirmed cause."""
    for log, label in find_cases([folder], confirmed=False):
        if not label["crash"]:
            continue
        try:
            report = analyze(log, corpus=knowledge)
        except InputError:
            yield None
            continue
        marks = judge(label | {"decidable": True}, report.model_dump(mode="json"))
        confirmed = marks["primary"] and marks["category"] and marks.get("remedy")
        if confirmed and (cause := report.failures[0].cause) and (found := line_with(label["primary"], log)):
            yield Query(found[0], [cause.id]), Query(found[1], [cause.id])
        else:
            yield None


def line_with(pieces: Sequence[str], log: Path) -> tuple[str, str] | None:
    files = sorted(path for path in log.rglob("*") if path.is_file()) if log.is_dir() else [log]
    lines = [squeeze(COLOUR.sub("", line)) for file in files for line in file.read_text(errors="replace").splitlines()]
    return next(((line, piece) for piece in map(squeeze, pieces) for line in reversed(lines) if piece in line), None)


def measure(name: str, queries: Sequence[Query], search: Callable[[str], list[str]], misses: bool) -> None:
    first, placed, seconds = 0, 0, []
    for query in queries:
        start = time.process_time()
        found = search(query.text)
        seconds.append(time.process_time() - start)
        place = next((place for place, cause in enumerate(found, 1) if cause in query.right), None)
        first += place == 1
        if place and place <= PLACES:
            placed += 1
        elif misses:
            print(f"  {query.text[:150]!r}: {query.right[0]} is at {place}, after {', '.join(found[:PLACES])}")
    if total := len(queries):
        print(
            f"{name:32} first three {placed:3}/{total:<3} {placed / total:4.0%}   first {first / total:4.0%}"
            f"   median {1000 * median(seconds):.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--misses", action="store_true", help="list each search that fails")
    parser.add_argument("--tuning", action="store_true", help="leave out the held-out descriptions")
    args = parser.parse_args()
    knowledge = load_knowledge([])
    causes = CauseSearch(knowledge)

    def search(text: str) -> list[str]:
        return [hit.cause.id for hit in causes.find(text, known=recognise(text, "", knowledge)).hits]

    for name, queries in descriptions().items():
        if name == "tuning" or not args.tuning:
            measure(f"descriptions, {name}", queries, search, args.misses)
    for folder in args.folders:
        cases = list(errors_in(folder, knowledge))
        confirmed = [case for case in cases if case]
        print(f"{folder.name}: {len(confirmed)} of {len(cases)} failed jobs have a confirmed cause")
        measure(f"{folder.name}, whole lines", [line for line, _ in confirmed], search, args.misses)
        measure(f"{folder.name}, pieces", [piece for _, piece in confirmed], search, args.misses)


if __name__ == "__main__":
    main()
