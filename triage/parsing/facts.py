"""Facts about the environment, each with the line that states it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from triage.matching.patterns import Haystack, Pattern, field_of, groups
from triage.matching.signatures import Signatures
from triage.parsing import settings
from triage.parsing.versions import capability_of
from triage.reading.lines import Line
from triage.report import Fact

Facts = dict[str, Fact]
_MATCHES_PER_PATTERN = 1000
# Far above any job, and low enough to list.
_MOST_RANKS = 1 << 20
# Cheap, and rare in the paths that name packages.
_VERSION = re.compile(r"[ =:v'\"*`-]\d+\.\d")
_GROUP = re.compile(r"\(\?P<(\w+)>")
_SPELLINGS = {
    "pytorch": "torch",
    "transformerengine": "transformer_engine",
    "pytorch_lightning": "lightning",
    "flashinfer_python": "flashinfer",
}
_PACKAGE_SUFFIX = re.compile(r"(?<=engine)_(torch|cu\d+)$")


class FactReader:
    def __init__(self, signatures: Signatures, reference: Mapping[str, Any]) -> None:
        self._signatures, self._reference = signatures, reference
        self._gpus = [
            (Pattern(rf"(?<![\w.])(?:{gpu['pattern']})s?(?![^\W_])", flags=re.IGNORECASE), gpu)
            for gpu in self._rows("gpus")
        ]

    def _rows(self, name: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self._reference.get(name, {}).get(name, [])
        return rows

    def read(self, lines: list[Line], error_at: int | None = None) -> Facts:
        """The first statement of a fact wins; of a setting, the one nearest before the error."""
        haystack = Haystack([line.text for line in lines])
        facts: Facts = {}
        for pattern, fixed, indexes in self._signatures.facts.candidates(haystack):
            # All that the pattern can state, unless it names packages. Compiling it to ask would cost more.
            states = {*map(field_of, _GROUP.findall(pattern.source)), *fixed} - {"anywhere"}
            if states <= facts.keys() and not _may_be_one_of_several(states, facts):
                continue
            if "package" in states:
                indexes = [index for index in indexes if _VERSION.search(haystack.texts[index])]
            matches = ((index, first) for index in indexes if (first := pattern.search(haystack.texts[index])))
            for index, first in islice(matches, _MATCHES_PER_PATTERN):
                line = lines[index]
                if states <= facts.keys() and not _may_be_one_of_several(states, facts):
                    break
                if not fixed.get("anywhere") and self._signatures["not-a-statement"].search(line.text):
                    continue
                for found in pattern.compiled.finditer(line.text, first.start()):
                    for name, value in self._stated(groups(found), fixed):
                        if name not in facts or _may_be_one_of_several({name}, facts) and value != "1":
                            facts[name] = Fact(name=name, value=value, file=line.file, line=line.number)
        return settings.read(lines, haystack, len(lines) if error_at is None else error_at, self._signatures) | facts

    def can_state(self, name: str) -> bool:
        """Whether any log could give this fact."""
        entries = self._signatures.facts.entries
        named = {name for pattern, fixed in entries for name in (*map(field_of, pattern.compiled.groupindex), *fixed)}
        named |= {setting["id"] for _, setting in self._signatures.settings.entries}
        listings = f"{name}==1.2.3", f"{name.replace('_', '-')}==1.2.3", f"{name.upper()}=1"
        return name in named or name in self.read([Line("", 0, text, text) for text in listings])

    def _stated(self, values: dict[str, str], fixed: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if "package" in values:
            name = re.sub(r"[-. ]", "_", values.pop("package").lower())
            yield _PACKAGE_SUFFIX.sub("", _SPELLINGS.get(name, name)), values.pop("version")
        if "variable" in values:
            yield values.pop("variable").lower(), values.pop("value")
        for name, value in values.items():
            if name == "gpu" and not self.gpu(value):
                continue
            if name == "sm":
                name, value = "compute_capability", capability_of(value)
            elif name == "mesh":
                name, value = "world_size", str(math.prod(map(int, re.findall(r"\d+", value))))
            elif name == "cudnn" and value.isdigit() and len(value) >= 4:
                value = f"{value[0]}.{int(value[1:-2])}.{int(value[-2:])}"
            yield name, value.strip()
        yield from ((name, str(value).lower()) for name, value in fixed.items() if name != "anywhere")

    def gpu(self, name: str) -> dict[str, Any] | None:
        name = re.sub(r"(?i)(?<=rtx)(?=\d)|(?<=\d)(?=D\b)|_", " ", name)
        return next((row for pattern, row in self._gpus if pattern.search(name)), None)

    def completed(self, stated: Facts, lines: list[Line]) -> Facts:
        """With what follows from the stated facts, citing the line that it follows from."""
        facts = dict(stated)
        other_rank = next((line for line in lines if line.rank or line.local_rank), None)
        launched = "multi_gpu" in facts and facts["multi_gpu"].value == "true"
        if _may_be_one_of_several({"world_size"}, facts) and facts["world_size"].file and (other_rank or launched):
            del facts["world_size"]

        def imply(name: str, value: str, basis: Fact) -> None:
            facts.setdefault(name, basis.model_copy(update={"name": name, "value": value, "implied_by": basis.name}))

        if (gpu := facts.get("gpu")) and (row := self.gpu(gpu.value)):
            imply("compute_capability", row["compute_capability"], gpu)
        if ngc := facts.get("ngc"):
            for name, value in self._reference.get("ngc", {}).get("pytorch", {}).get(ngc.value, {}).items():
                imply(name, value, ngc)
        if (torch := facts.get("torch")) and (build := re.search(r"\+cu(\d\d)(\d)", torch.value)):
            imply("torch_cuda", f"{build[1]}.{build[2]}", torch)
        if torch_cuda := facts.get("torch_cuda"):
            imply("cuda", torch_cuda.value, torch_cuda)
        for counted, flag in (("world_size", "multi_gpu"), ("nodes", "multi_node")):
            if (count := facts.get(counted)) and count.value.isdecimal():
                imply(flag, str(int(count.value[:9]) > 1).lower(), count)
        if line := other_rank:
            facts.setdefault("multi_gpu", Fact(name="multi_gpu", value="true", file=line.file, line=line.number))
        return facts


def _may_be_one_of_several(names: set[str], facts: Facts) -> bool:
    """An inference engine, or a stage of a script, states a world of one within a job of many."""
    return "world_size" in names and "world_size" in facts and facts["world_size"].value == "1"


def world_size(facts: Facts) -> int | None:
    stated = facts.get("world_size")
    return min(int(stated.value[:9]), _MOST_RANKS) if stated and stated.value.isdecimal() else None
