"""Reads what people answer to a question as the value that a log would state. advice.toml has the words."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import lru_cache
from typing import Literal

from triage.knowledge.base import Knowledge
from triage.knowledge.conditions import holds
from triage.knowledge.filling import fill
from triage.parsing.versions import capability_of, is_range
from triage.reading.lines import Line
from triage.report import Fact

Kind = Literal["choice", "gpu", "number", "version", "text"]
_NUMBER = re.compile(r"(\d{1,9}(?:\.\d{1,9})?|[1-9]\d{0,2}(?:,\d{3}){1,2})(?: (?:step|rank|node|gpu)s?)?", re.I)
_VERSION = r"v?(?P<version>\d{1,9}(?:\.\d{1,9})*(?:(?:a|b|rc|\.dev|\.post)\d+)*(?:[+-](?![\d.]+$)[\w.]+)?)"
# Within a command's output, as that of `pip show` or `nvcc --version`.
_LABELLED_VERSION = re.compile(rf"(?:\bversion:|, release) ?{_VERSION}", re.I)
_CODED_VERSION = re.compile(r"(\d)(\d\d?)(\d\d)")
_BEFORE_THE_MODEL = re.compile(r"^(?:\d+ ?[x×] ?|nvidia |geforce )+", re.I)
_CAPABILITY = re.compile(r"(?:sm|compute)_?(?P<sm>\d{2,3})[af]?|(?:compute capability )?(?P<dotted>\d\d?\.\d)", re.I)
_BUILD_TAG = re.compile(r"(?:cu|sm_?)(\d{2,3})", re.I)


class Answers:
    """A fact's kind follows from the conditions that causes put on it, so a team's own facts have one too."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._reader, advice = knowledge.facts, knowledge.reference["advice"]
        self._words = advice["answers"]
        rows = knowledge.reference["gpus"]["gpus"]
        # The models and families to pick from, each with its compute capability.
        self.gpus: dict[str, str] = {row["name"]: row["compute_capability"] for row in rows}
        self._choices: dict[str, dict[str, list[str]]] = {
            "framework": {name: [name] for name in knowledge.reference["frameworks"]},
            **advice["choices"],
        }
        self._settings = {setting["id"]: setting["value"] for _, setting in knowledge.signatures.settings.entries}
        self._conditions: dict[str, set[str | bool]] = defaultdict(set)
        for cause in knowledge.causes.values():
            fixed = {name: f"<{version}" for name, version in cause.fixed.items()}
            for name, condition in (*cause.when.items(), *cause.affected.items(), *fixed.items()):
                self._conditions[name].add(condition)

    def bears_on_a_cause(self, fact: str) -> bool:
        return fact in self._conditions

    def kind(self, fact: str) -> Kind:
        if self._spellings(fact):
            return "choice"
        if fact == "gpu":
            return "gpu"
        if self._settings.get(fact) == "number" or fact in self._words["counts"]:
            return "number"
        return "version" if any(is_range(str(wanted)) for wanted in self._conditions.get(fact, ())) else "text"

    def choices(self, fact: str) -> dict[str, str]:
        """Each value with its label. Empty where the answer is typed."""
        return {value: spellings[0] for value, spellings in self._spellings(fact).items()}

    def expected(self, fact: str, answer: str) -> str:
        """What to say of an answer that is not understood."""
        if fact == "gpu" and len(models := self._models_numbered(_tidied(answer))) > 1:
            return fill(self._words["expected"]["several_gpus"], {"models": ", ".join(models)})
        return str(self._words["expected"][self.kind(fact)])

    def as_fact(self, fact: str, answer: str) -> Fact:
        """An answer that is not understood is kept in its own words."""
        # Kept as the GPU's name, it would rule out every cause that asks for a model.
        if fact == "gpu" and (capability := self._capability(_tidied(answer))):
            return Fact(name="compute_capability", value=capability)
        return Fact(name=fact, value=self.read(fact, answer) or answer)

    def read(self, fact: str, answer: str) -> str | None:
        """None if it is not understood. A guess could rule the right cause out."""
        text = _tidied(answer)
        readers = {"choice": self._choice, "gpu": self._gpu, "number": _number, "version": self._version}
        return readers[kind](fact, text) if (kind := self.kind(fact)) != "text" else answer.strip() or None

    def _spellings(self, fact: str) -> dict[str, list[str]]:
        is_flag = self._settings.get(fact) == "flag" or not self._conditions.get(fact, set()).isdisjoint({True, False})
        return self._choices.get("flag" if is_flag else fact, {})

    def _choice(self, fact: str, text: str) -> str | None:
        spelled = {word.lower(): value for value, words in self._spellings(fact).items() for word in (value, *words)}
        return spelled.get(text.lower()) or (self._named_by_a_cause(fact, text) if text.isidentifier() else None)

    def _gpu(self, fact: str, text: str) -> str | None:
        return text if self._capability(text) else self._model(text) or self._named_by_a_cause(fact, text)

    def _model(self, text: str) -> str | None:
        model = _BEFORE_THE_MODEL.sub("", text)
        names = [text, model, *(f"{brand} {model}" for brand in self._words["gpu_brands"])]
        return next(filter(self._reader.gpu, names), None)

    def _capability(self, text: str) -> str | None:
        """Of an answer that names no model: `sm_120`, or a family in the table, such as "RTX 50 series"."""
        if found := _CAPABILITY.fullmatch(text):
            capability = found["dotted"] or capability_of(found["sm"])
            return capability if capability in self.gpus.values() else None
        return self.gpus[text] if text in self.gpus and not self._model(text) else None

    def _models_numbered(self, text: str) -> list[str]:
        found = re.fullmatch(r"(?:RTX ?)?(\d+)", _BEFORE_THE_MODEL.sub("", text), re.I)
        names = (fill(line, {"number": found[1]}) for line in self._words["gpu_lines"]) if found else ()
        return list(filter(self._reader.gpu, names))

    def _named_by_a_cause(self, fact: str, text: str) -> str | None:
        """A team's cause may know a GPU or a framework that the tables lack."""
        return text if any(holds(wanted, text) for wanted in self._conditions.get(fact, ())) else None

    def _version(self, fact: str, text: str) -> str | None:
        if fact in self._words["coded_versions"] and (code := _CODED_VERSION.fullmatch(text)):
            return ".".join(str(int(part)) for part in code.groups())
        if tag := _BUILD_TAG.fullmatch(text):
            return capability_of(tag[1])
        name = fact.replace("_", "[-_ ]?") if fact.isidentifier() else re.escape(fact)
        if alone := re.fullmatch(rf"(?:{name})?[ :=]*(?:version|release)?[ :=]*{_VERSION}", text, re.I):
            # A long bare number is a build, a date or a GPU.
            return None if re.fullmatch(r"\d{4,}", alone["version"]) else alone["version"]
        if stated := self._reader.read([Line("", 0, text, text)]).get(fact):
            return stated.value
        labelled = {found["version"] for found in _LABELLED_VERSION.finditer(text)}
        return labelled.pop() if len(labelled) == 1 else None


def _tidied(answer: str) -> str:
    return " ".join(answer.split()).strip("`'\".! ")


def _number(_: str, text: str) -> str | None:
    found = _NUMBER.fullmatch(text)
    return found[1].replace(",", "") if found else None


@lru_cache(maxsize=1)
def answers_of(knowledge: Knowledge) -> Answers:
    return Answers(knowledge)
