"""Reads and checks cause and signature files, and turns them into the plain data of the index."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from triage.data import locations
from triage.errors import InputError
from triage.knowledge.base import Knowledge
from triage.knowledge.causes import KnownCause
from triage.knowledge.fields import Unwritten
from triage.knowledge.mistakes import Mistake
from triage.knowledge.schema import SignatureFile
from triage.knowledge.symptoms import SymptomFile
from triage.matching.literals import alternatives, required_literals

_NOT_CAUSES = {"tables", "reference", "signatures"}
_NEEDED_AT_START = {"id", "aliases", "symptoms", "patterns", "findings"}
_CAUSE_FILE = TypeAdapter(KnownCause)
_SYMPTOM_FILE = TypeAdapter(SymptomFile)
_SIGNATURE_FILE = TypeAdapter(SignatureFile)
# Signatures and the parts of phrases are tried on every line, so even a short literal pays.
_SHORTEST_IN_SIGNATURE = 3
_SHORTEST_IN_PHRASE_PART = 2
Content = TypeVar("Content")


@dataclass
class Folder:
    """The valid files of a folder, and the mistakes in the others."""

    causes: dict[Path, KnownCause] = field(default_factory=dict)
    symptoms: dict[Path, SymptomFile] = field(default_factory=dict)
    signatures: dict[Path, SignatureFile] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)

    def leave_out(self, mistake: Mistake) -> None:
        self.mistakes.append(mistake)
        self.causes.pop(mistake.path, None)
        self.symptoms.pop(mistake.path, None)

    def _read(self, path: Path) -> dict[str, Any] | None:
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            self.mistakes.append(Mistake(path, f"cannot be read: {error.strerror}"))
        except (ValueError, RecursionError) as error:
            self.mistakes.append(Mistake(path, f"not valid TOML: {error}"))
        return None

    def _check(self, path: Path, content: dict[str, Any] | None, file_format: TypeAdapter[Content]) -> Content | None:
        try:
            return None if content is None else file_format.validate_python(content)
        except ValidationError as error:
            in_draft = any(isinstance(problem.get("ctx", {}).get("error"), Unwritten) for problem in error.errors())
            for problem in error.errors():
                where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
                message = problem["msg"].removeprefix("Value error, ").replace("keyword argument", "field")
                self.mistakes.append(Mistake(path, f"{where[1:]}: {message}" if where else message, in_draft))
        return None


def read_folder(causes: Path, signatures: Path | None = None) -> Folder:
    folder = Folder()
    if not causes.is_dir():
        folder.mistakes.append(Mistake(causes, "no such folder"))
    ids: dict[str, Path] = {}
    for path in sorted(causes.rglob("*.toml")):
        if _NOT_CAUSES & set(path.relative_to(causes).parts[:-1]):
            continue
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", path.stem):
            folder.mistakes.append(Mistake(path, "the name is the id: use lower-case letters, digits and dashes"))
        elif ids.setdefault(path.stem, path) != path:
            folder.mistakes.append(Mistake(path, f"{ids[path.stem]} has the same id"))
        elif (content := folder._read(path)) and "pattern" in content and "remedy" not in content:
            if symptom := folder._check(path, content, _SYMPTOM_FILE):
                symptom.id = path.stem
                folder.symptoms[path] = symptom
        elif cause := folder._check(path, content, _CAUSE_FILE):
            cause.id = path.stem
            folder.causes[path] = cause
    for path in sorted((signatures or causes / "signatures").glob("*.toml")):
        if file := folder._check(path, folder._read(path), _SIGNATURE_FILE):
            folder.signatures[path] = file
    return folder


def with_team_folders(index: dict[str, Any], paths: Sequence[Path]) -> Knowledge:
    """Leaves out each file with a mistake, and then each that names what was left out."""
    folders = [read_folder(path) for path in paths]
    while True:
        knowledge = Knowledge(index, [as_data(folder, team=True) for folder in folders])
        dangling = [(folder, mistake) for folder in folders for mistake in dangling_names(folder, knowledge)]
        if not dangling:
            knowledge.mistakes = [mistake for folder in folders for mistake in folder.mistakes]
            return knowledge
        for folder, mistake in dangling:
            folder.leave_out(mistake)


def read_built_in() -> Folder:
    return read_folder(locations.CORPUS, locations.SIGNATURES)


def index_of(built_in: Folder) -> dict[str, Any]:
    if built_in.mistakes:
        raise InputError(str(built_in.mistakes[0]))
    return as_data(built_in, team=False) | {"reference": read_data_files("reference")}


def as_data(folder: Folder, team: bool) -> dict[str, Any]:
    mark = {"team": True} if team else {}
    signatures: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for file in folder.signatures.values():
        for kind, entry in entries_of(file):
            literals = [] if kind == "prefix" else required_literals(entry.pattern, _SHORTEST_IN_SIGNATURE)
            data = {name: value for name, value in vars(entry).items() if name not in ("match", "miss")}
            if kind == "phrase" and not team and "(?P<" not in entry.pattern:
                parts = alternatives(entry.pattern)
                data["parts"] = [[part, required_literals(part, _SHORTEST_IN_PHRASE_PART)] for part in parts]
            signatures[kind].append(data | mark | {"literals": literals})
    causes = [_index_entry(cause) | mark for cause in folder.causes.values()]
    symptoms = [_SYMPTOM_FILE.dump_python(entry, exclude_defaults=True) | mark for entry in folder.symptoms.values()]
    return {"signatures": dict(signatures), "causes": causes, "symptoms": symptoms}


def _index_entry(cause: KnownCause) -> dict[str, Any]:
    """What every start needs, and beside it the rest, stored whole so that only the causes in question are parsed."""
    entry: dict[str, Any] = _CAUSE_FILE.dump_python(cause, include=_NEEDED_AT_START, exclude_defaults=True)
    rest = _CAUSE_FILE.dump_json(cause, exclude=_NEEDED_AT_START, exclude_defaults=True).decode()
    # The scan of a large log looks for the signs that may stand far from the error.
    if sought := [word for sign in cause.signs if sign.scope in ("process", "run") for word in sign.pattern.literals]:
        entry["sought"] = sought
    return entry | {"rest": rest} | ({"needs_more": True} if cause.requires or "finding" in cause.when else {})


def dangling_names(folder: Folder, knowledge: Knowledge) -> Iterator[Mistake]:
    """One mistake for each id that the folder's files name and that nothing has."""
    for path, cause in folder.causes.items():
        yield from (Mistake(path, f"symptoms: there is no {n}") for n in cause.symptoms if n not in knowledge.symptoms)
        yield from (Mistake(path, f"refines: there is no {n}") for n in cause.refines if not knowledge.cause(n))
        if cause.id in knowledge.ancestors(cause):
            yield Mistake(path, "refines: it refines itself, by way of another cause")
    for path, symptom in folder.symptoms.items():
        if symptom.usual and symptom.usual not in knowledge.symptoms[symptom.id].causes:
            yield Mistake(path, f"usual: {symptom.usual} is no cause of this symptom")


def entries_of(file: SignatureFile) -> Iterator[tuple[str, Any]]:
    return ((kind, entry) for kind, entries in file if isinstance(entries, list) for entry in entries)


def read_data_files(name: str) -> dict[str, Any]:
    files = {}
    for path in sorted((locations.CORPUS / name).glob("*.toml")):
        try:
            files[path.stem] = tomllib.loads(path.read_text("utf-8"))
        except ValueError as error:
            raise InputError(f"{path}: not valid TOML: {error}") from None
    return files
