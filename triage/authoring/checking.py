"""`triage corpus check`: finds the mistakes in cause and signature files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import regex

from triage.authoring import claims, examples
from triage.knowledge.base import Knowledge
from triage.knowledge.causes import PATTERNS_KEY, SIGN_FIELDS, KnownCause
from triage.knowledge.loading import (
    Folder,
    as_data,
    dangling_names,
    entries_of,
    index_of,
    read_built_in,
    read_folder,
)
from triage.knowledge.prediction import Forecast
from triage.matching.literals import required_literals
from triage.matching.patterns import Pattern

# Enough repeats for backtracking to overrun the time limit, after each of a few literals.
_PROBE_CHARS = 600
_PROBED_LITERALS = 3


def check_corpus(team_folders: Sequence[Path], wanted: Callable[[Path], bool] = bool) -> tuple[list[str], int]:
    """The mistakes, each naming its file and field, and the number of causes checked."""
    built_in, teams = read_built_in(), [read_folder(folder) for folder in team_folders]
    mistakes = [str(mistake) for folder in (built_in, *teams) for mistake in folder.mistakes]
    # A diagnosis reads the tables, so no example can be tried until they are sound.
    if unsound := list(claims.table_mistakes()):
        return mistakes + unsound, 0
    built_in.mistakes = []
    knowledge = Knowledge(index_of(built_in), [as_data(folder, team=True) for folder in teams])
    own = {path.stem: path for folder in teams for path in folder.causes}
    for folder in teams or [built_in]:
        mistakes += [*_signature_mistakes(folder), *map(str, dangling_names(folder, knowledge))]
        mistakes += _symptom_mistakes(folder, knowledge)
        for path, cause in folder.causes.items():
            if wanted(path):
                found = [*_slow_patterns(cause, knowledge), *examples.mistakes(cause, knowledge, own)]
                found += _prediction_mistakes(cause, knowledge)
                found += claims.mistakes(cause) if folder is built_in else []
                mistakes += [f"{path}: {mistake}" for mistake in found]
    for path, cause in built_in.causes.items() if teams else ():
        if path.stem not in own and wanted(path) and _within_reach(cause, teams, knowledge):
            mistakes += [f"{path}: {mistake}" for mistake in examples.taken_over(cause, knowledge, own)]
    return mistakes, len(knowledge.causes)


def _within_reach(built_in: KnownCause, teams: Sequence[Folder], knowledge: Knowledge) -> bool:
    """Whether anything of the teams' could change the answer to one of its examples."""
    causes = [cause for folder in teams for cause in folder.causes.values()]
    if any(folder.signatures for folder in teams) or any(cause.findings for cause in causes):
        return True
    text = " ".join(" ".join(built_in.examples).lower().split())
    return any(symptom.pattern.possible_in(text) for cause in causes for symptom in knowledge.symptoms_of(cause))


def _symptom_mistakes(folder: Folder, knowledge: Knowledge) -> Iterator[str]:
    holders = defaultdict(list)
    for symptom in knowledge.symptoms.values():
        holders[symptom.pattern.source.lower()].append(symptom.id)
    for path, file in folder.symptoms.items():
        if _is_slow(file.pattern.source, [], re.IGNORECASE):
            knowledge.slow.add(file.pattern.source)
            yield f"{path}: pattern: is too slow; avoid nested repeats such as (a+)+"
        if not knowledge.symptoms[file.id].causes:
            yield f"{path}: no cause hangs on this symptom"
    for path, cause in folder.causes.items():
        for number, pattern in enumerate(cause.patterns if cause.format > 1 else (), 1):
            if others := [name for name in holders[pattern.source.lower()] if name != f"{cause.id}/{number}"]:
                yield f"{path}: {PATTERNS_KEY}[{number}]: is the same as {others[0]}; share it as a symptom"


def _prediction_mistakes(cause: KnownCause, knowledge: Knowledge) -> Iterator[str]:
    for number, rule in enumerate(cause.predicted, 1):
        if Forecast(knowledge, rule.match).rule_for(cause) is not rule:
            yield f"predicted[{number}].match: these facts do not meet it, or meet an earlier entry"
        if Forecast(knowledge, rule.miss).rule_for(cause) is rule:
            yield f"predicted[{number}].miss: these facts meet it"


def _signature_mistakes(folder: Folder) -> Iterator[str]:
    for path, file in folder.signatures.items():
        for kind, entry in entries_of(file):
            where = f"{path}: {kind} {getattr(entry, 'id', None) or entry.name}"
            if _is_slow(entry.pattern, [entry.match], 0):
                yield f"{where}: pattern: is too slow; avoid nested repeats such as (a+)+"
                continue
            compiled = regex.compile(entry.pattern)
            find = compiled.match if kind == "prefix" else compiled.search
            if not find(entry.match):
                yield f"{where}: match: the pattern does not match it"
            if find(entry.miss):
                yield f"{where}: miss: the pattern matches it"


def _slow_patterns(cause: KnownCause, knowledge: Knowledge) -> Iterator[str]:
    fields = {PATTERNS_KEY: cause.patterns} | {key: [s.pattern for s in getattr(cause, key)] for key in SIGN_FIELDS}
    for key, patterns in fields.items():
        for number, pattern in enumerate(patterns, 1):
            if _is_slow(pattern.source, cause.examples, re.IGNORECASE):
                knowledge.slow.add(pattern.source)
                yield f"{key}[{number}]: is too slow; avoid nested repeats such as (a+)+"


def _is_slow(source: str, examples: Sequence[str], flags: int) -> bool:
    """Tries the pattern on long runs that nearly match, where backtracking shows."""
    slow: set[str] = set()
    pattern = Pattern(source, slow=slow, flags=flags)
    leads = ["", *required_literals(source)[:_PROBED_LITERALS]]
    runs = {"a", "1", "a ", "a/", *re.findall(r"\(+(?:\?:)?(\w)", source)}
    probes = [f"{lead}{gap}{run * _PROBE_CHARS}!{lead}" for lead in leads for gap in ("", " ") for run in sorted(runs)]
    for probe in (*probes, *examples):
        pattern.search(probe)
    return bool(slow)
