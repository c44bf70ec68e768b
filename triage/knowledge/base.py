"""All that triage knows: the prebuilt index, with a team's own folders added."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triage.errors import InputError
from triage.knowledge.causes import KnownCause, pattern_of
from triage.knowledge.prebuilt import generated
from triage.knowledge.symptoms import Symptom
from triage.matching.patterns import Haystack, Ordered, Pattern
from triage.matching.prefilter import Expression
from triage.matching.rules import Rule
from triage.matching.signatures import Signatures
from triage.parsing.events import RECOGNISED, TEAM_RECOGNISED
from triage.parsing.facts import FactReader
from triage.reading.decoding import printable_line

if TYPE_CHECKING:
    from triage.knowledge.mistakes import Mistake
    from triage.reading.scanner import Scanner

_SILENT_ROLES = ("noise", "harmless", "warning", "hint")
_STATES_KEPT = 8


class Causes(Mapping[str, KnownCause]):
    """Each is built when it is first asked for, since a diagnosis needs only a few."""

    def __init__(self, entries: Mapping[str, Any], slow: set[str], frameworks: Mapping[str, Any]) -> None:
        self._entries, self._slow, self._frameworks = entries, slow, frameworks
        self._built: dict[str, KnownCause] = {}

    def __getitem__(self, name: str) -> KnownCause:
        if name not in self._built:
            self._built.setdefault(name, KnownCause.from_index(self._entries[name], self._slow, self._frameworks))
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class Knowledge:
    def __init__(self, index: dict[str, Any], additions: Sequence[dict[str, Any]] = ()) -> None:
        # The sources of a team's patterns that overran their time, and are no longer tried.
        self.slow: set[str] = set()
        # Those of the team's files that were left out.
        self.mistakes: list[Mistake] = []
        parts = [index, *additions]
        kinds = index["signatures"]
        merged = {kind: [entry for part in parts for entry in part["signatures"].get(kind, [])] for kind in kinds}
        self.signatures = Signatures(merged, self.slow)
        self._entries = {entry["id"]: entry for part in parts for entry in part["causes"]}
        self._shared = {entry["id"]: entry for part in parts for entry in part["symptoms"]}
        self.causes = Causes(self._entries, self.slow, index["reference"]["frameworks"])
        self.reference: dict[str, Any] = index["reference"]
        self.facts = FactReader(self.signatures, self.reference)

    @property
    def skipped(self) -> dict[Path, Mistake]:
        """Each file that was left out, with its first mistake."""
        first: dict[Path, Mistake] = {}
        for mistake in self.mistakes:
            first.setdefault(mistake.path, mistake)
        return first

    def cause(self, name: str) -> KnownCause | None:
        """By its id, or by a former one."""
        former = (entry["id"] for entry in self._entries.values() if name in entry.get("aliases", ()))
        return self.causes.get(name) or self.causes.get(next(former, ""))

    def ancestors(self, cause: KnownCause) -> set[str]:
        """The ids of the causes that it refines, directly or not."""
        found: set[str] = set()
        pending = [cause]
        while pending:
            for parent in filter(None, map(self.cause, pending.pop().refines)):
                if parent.id not in found:
                    found.add(parent.id)
                    pending.append(parent)
        return found

    @cached_property
    def symptoms(self) -> dict[str, Symptom]:
        """A pattern that a cause has to itself is a symptom too, whose id is `cause/1`, `cause/2` and so on."""
        symptoms = {
            name: Symptom(name, self._pattern(entry["pattern"], entry), [], entry.get("usual"), entry["title"])
            for name, entry in self._shared.items()
        }
        for name, entry in self._entries.items():
            for shared in entry.get("symptoms", ()):
                if shared in symptoms:
                    symptoms[shared].causes.append(name)
            for number, stored in enumerate(entry.get("patterns", ()), 1):
                symptoms[f"{name}/{number}"] = Symptom(f"{name}/{number}", self._pattern(stored, entry), [name])
        return symptoms

    def _pattern(self, stored: list[Any], entry: Mapping[str, Any]) -> Pattern:
        return pattern_of(stored, self.slow if "team" in entry else None)

    def symptoms_of(self, cause: KnownCause) -> list[Symptom]:
        own = [f"{cause.id}/{number + 1}" for number in range(len(cause.patterns))]
        return [self.symptoms[name] for name in (*cause.symptoms, *own) if name in self.symptoms]

    @cached_property
    def classifier(self) -> dict[str, Any] | None:
        model: dict[str, Any] | None = generated("classifier")
        return model

    @cached_property
    def bare_errors(self) -> Ordered[Rule]:
        """The built-in symptoms that mark a line as an error even though it does not look like one."""
        plain = {name for name, entry in self._entries.items() if "team" not in entry and "needs_more" not in entry}
        return self.by_pattern.mapped(lambda symptom: None if plain.isdisjoint(symptom.causes) else RECOGNISED)

    @cached_property
    def team_errors(self) -> Ordered[Rule]:
        """A built-in symptom keeps its role when a team hangs a cause on it."""
        hung = (symptom for symptom in self.symptoms.values() if symptom.causes)
        return Ordered([(symptom.pattern, TEAM_RECOGNISED) for symptom in hung if symptom.pattern.slow is not None])

    @cached_property
    def by_pattern(self) -> Ordered[Symptom]:
        return Ordered([(symptom.pattern, symptom) for symptom in self.symptoms.values()])

    @cached_property
    def by_finding(self) -> dict[str, list[str]]:
        """The ids of the causes that each finding calls for."""
        causes: dict[str, list[str]] = {}
        for name, entry in self._entries.items():
            for finding in entry.get("findings", ()):
                causes.setdefault(finding, []).append(name)
        return causes

    @cached_property
    def scanner(self) -> Scanner:
        from triage.reading.scanner import Scanner, scannable

        signatures = self.signatures
        common = {word for p in signatures["common-word"].patterns if p.slow is None for word in p.literals}

        def literals(patterns: Iterable[Pattern]) -> set[Expression]:
            """Only the built-in patterns have forms that stand in for their common words."""
            return scannable(word for p in patterns for word in p.literals if p.slow is not None or word not in common)

        def forms(name: str) -> set[Expression]:
            return {Expression(p.source, literal=False) for p in signatures[name].patterns if p.slow is None}

        rules = signatures.rules.entries
        faint = [pattern for pattern, rule in rules if rule.role == "weak" and rule.weight is None]
        alarms = [pattern for pattern, rule in rules if rule.role not in _SILENT_ROLES and pattern not in faint]
        alarms += [pattern for pattern, _ in self.team_errors.entries] + signatures["scanned"].patterns
        evidence = [pattern for pattern, rule in rules if rule.role == "warning"]
        evidence += [pattern for pattern, _ in (*signatures.facts.entries, *signatures.settings.entries)]
        evidence += signatures["run-start"].patterns
        # From the entries, since building every cause takes as long as scanning 100 MB.
        sought = (word for entry in self._entries.values() for word in entry.get("sought", ()))
        return Scanner(
            literals(alarms) | forms("alarming-form"),
            literals(faint) | forms("faint-form"),
            scannable([*sought, *(word for pattern in evidence for word in pattern.literals)]),
            lambda text: bool(self.bare_errors.first_by_line(Haystack([text]))),
        )


_Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
# A team's folders, or what was loaded from them.
Folders = _Paths | Knowledge


def configured_folders() -> list[Path]:
    return [Path(folder) for folder in os.environ.get("TRIAGE_CORPUS", "").split(os.pathsep) if folder]


def load(corpus: Folders = None) -> Knowledge:
    """With `corpus` left out, the folders in TRIAGE_CORPUS are used. A folder is read again when a file changes.

    An unfinished draft is skipped, with a warning. Any other mistake raises InputError.
    """
    if isinstance(corpus, Knowledge):
        return corpus
    knowledge = load_sound_files(corpus)
    if mistakes := [mistake for mistake in knowledge.mistakes if not mistake.in_draft]:
        more = len(knowledge.mistakes) - 1
        raise InputError(str(mistakes[0]) + (f" (`triage corpus check` lists {more} more)" if more else ""))
    warn_of_skipped(knowledge)
    return knowledge


def load_sound_files(corpus: _Paths) -> Knowledge:
    """Skips every file with a mistake. It is for the caller to say so."""
    corpus = configured_folders() if corpus is None else corpus
    folders = tuple(map(Path, [corpus] if isinstance(corpus, str | os.PathLike) else corpus))
    return _load(folders, state_of(folders))


def state_of(folders: Sequence[Path]) -> tuple[object, ...]:
    """Changes whenever what would be loaded from them may have."""
    files = [path for folder in folders for path in sorted(folder.rglob("*.toml"))]
    return *map(Path.is_dir, folders), *((path, _version_of(path)) for path in files)


def _version_of(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:  # A dead link, or an editor is replacing the file.
        return None
    return status.st_mtime_ns, status.st_size, status.st_mode


@lru_cache(maxsize=_STATES_KEPT)
def _load(folders: tuple[Path, ...], _state: object) -> Knowledge:
    if not folders:
        return Knowledge(generated("index"))
    from triage.knowledge.loading import with_team_folders

    return with_team_folders(generated("index"), folders)


@lru_cache(maxsize=_STATES_KEPT)
def warn_of_skipped(knowledge: Knowledge) -> None:
    """Once for each state of the folders."""
    for path, mistake in knowledge.skipped.items():
        import logging
        import multiprocessing

        # A worker reads the same folders as its parent, which says it for all.
        if not multiprocessing.parent_process():
            logging.getLogger("triage").warning("triage: %s", printable_line(f"skipped {path}: {mistake.summary}"))
