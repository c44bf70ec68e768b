"""A cause: one file of the corpus. docs/corpus.md explains its fields."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator
from pydantic_core import from_json

from triage.knowledge.conditions import Conditions, Ranges, all_hold, check_condition, holds, none_fails
from triage.knowledge.fields import STRICT, AnySign, Link, Prose, ScannablePattern, ScannableSign, Sign
from triage.knowledge.filling import PLACEHOLDER, fill, fill_in_part
from triage.matching.patterns import Pattern
from triage.matching.validation import check_regex
from triage.parsing.versions import check_range
from triage.report import Action, Category, Cause, Step

SIGN_FIELDS = ("unless", "requires", "hints", "settled_by")
# What a cause file calls `patterns`.
PATTERNS_KEY = "signatures"
_FLAG_FACTS = {"fp8", "mxfp8", "multi_gpu", "multi_node", "first_step"}
_PATTERN_FACTS = {"gpu", "os", "phase", "frames", "finding"}


@dataclass(eq=False, repr=False)
class StepTemplate:
    """A step of a remedy, with its placeholders still to be filled."""

    text: Prose
    command: str | None = None
    when: Conditions = field(default_factory=dict)
    unless: Conditions = field(default_factory=dict)

    def applies(self, values: Mapping[str, str]) -> bool:
        barred = any(holds(condition, values.get(name)) for name, condition in self.unless.items())
        return all_hold(self.when, values) and not barred

    def filled(self, values: Mapping[str, str] | None) -> Step:
        return Step(text=fill(self.text, values), command=self.command and fill(self.command, values, shell=True))


@dataclass(eq=False, repr=False)
class Variant:
    """One of the cases that a cause covers, with the words that fill the cause's gaps for it."""

    __pydantic_config__ = STRICT

    when: Annotated[Conditions, Field(min_length=1)]
    values: dict[str, str]
    affected: Ranges = field(default_factory=dict)
    sources: list[Link] = field(default_factory=list)


@dataclass(kw_only=True, eq=False, repr=False)
class Prediction:
    """Facts that foretell a cause before any job has run."""

    __pydantic_config__ = STRICT

    when: Annotated[Conditions, Field(min_length=1)]
    unless: Conditions = field(default_factory=dict)
    says: Prose
    # The last is for what many jobs survive, and is no failure.
    level: Literal["known", "likely", "warning"] = "known"
    # Facts that foretell it, and similar ones that do not. The index leaves them out.
    match: Annotated[dict[str, str], Field(exclude=True)]
    miss: Annotated[dict[str, str], Field(exclude=True)]


@dataclass(kw_only=True, eq=False, repr=False)
class KnownCause:
    """pydantic checks these annotations only when a file is loaded, so start-up builds no validator."""

    __pydantic_config__ = STRICT

    format: Literal[1, 2] = 1
    title: Prose
    library: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.+-]*$")]
    category: Category
    action: Action = "fix"
    confidence: Literal["known", "likely"] | None = None
    raised_at: Link | None = None
    explanation: Prose
    confirm: Prose
    remedy: Annotated[list[StepTemplate], Field(min_length=1)]
    sources: list[Link] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)
    patterns: Annotated[list[ScannablePattern], Field(validation_alias=PATTERNS_KEY)] = field(default_factory=list)
    refines: list[str] = field(default_factory=list)
    unless: list[AnySign] = field(default_factory=list)
    requires: list[ScannableSign] = field(default_factory=list)
    hints: list[ScannableSign] = field(default_factory=list)
    settled_by: list[ScannableSign] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    fallback: bool = False
    when: dict[str, str | bool] = field(default_factory=dict)
    affected: Ranges = field(default_factory=dict)
    fixed: dict[str, Annotated[str, Field(pattern=r"^\d+(\.\d+)*$")]] = field(default_factory=dict)
    variant: list[Variant] = field(default_factory=list)
    predicted: list[Prediction] = field(default_factory=list)
    # A diagnosis reads neither of these, so the prebuilt index leaves them out.
    examples: Annotated[list[str], Field(min_length=1, exclude=True)]
    near_misses: Annotated[list[str], Field(min_length=1, exclude=True)]
    verified: str | None = None
    aliases: list[str] = field(default_factory=list)
    # These two come from the file's name and folder, and may not be written in it.
    id: str = field(default="", init=False)
    team: bool = field(default=False, init=False)
    # Each framework's own names for its settings, which fill gaps as a variant's words do.
    frameworks: Annotated[Mapping[str, Mapping[str, str]], Field(exclude=True)] = field(
        default_factory=dict, init=False
    )

    @model_validator(mode="after")
    def _complete(self) -> KnownCause:
        """The formats differ in what a file leaves unsaid: format 1 is `known`, on evidence from anywhere."""
        if not (self.patterns or self.symptoms):
            raise ValueError(f"{PATTERNS_KEY}: a cause needs a pattern there, or one of the shared `symptoms`")
        self._check_conditions()
        self.confidence = self.confidence or ("known" if self.format == 1 else "likely")
        for sign in self.unless:
            sign.scope = sign.scope or "message"
        for sign in (*self.requires, *self.hints, *self.settled_by):
            sign.scope = sign.scope or ("run" if self.format == 1 else "failure")
        return self

    def _check_conditions(self) -> None:
        for fact, condition in self.when.items():
            try:
                if self.format > 1 and fact not in _FLAG_FACTS | _PATTERN_FACTS:
                    check_condition(condition)
                elif isinstance(condition, bool) != (fact in _FLAG_FACTS):
                    raise ValueError("must be true or false" if fact in _FLAG_FACTS else "must be text")
                elif isinstance(condition, str):
                    (check_regex if fact in _PATTERN_FACTS else check_range)(condition)
            except ValueError as error:
                raise ValueError(f"when.{fact}: {error}") from None

    @classmethod
    def from_index(cls, entry: Mapping[str, Any], slow: set[str], frameworks: Mapping[str, Any]) -> KnownCause:
        entry = {**entry, **from_json(entry["rest"])}
        fields = {key: value for key, value in entry.items() if key not in ("rest", "needs_more", "sought")}
        name, team = fields.pop("id"), fields.pop("team", False)
        timed = slow if team else None
        fields["remedy"] = [StepTemplate(**step) for step in entry["remedy"]]
        fields["variant"] = [Variant(**variant) for variant in entry.get("variant", ())]
        fields["predicted"] = [Prediction(**rule, match={}, miss={}) for rule in entry.get("predicted", ())]
        fields["patterns"] = [pattern_of(stored, timed) for stored in entry.get("patterns", ())]
        for key in fields.keys() & SIGN_FIELDS:
            fields[key] = [Sign(pattern_of(sign["pattern"], timed), sign["scope"]) for sign in entry[key]]
        cause = cls(examples=fields.pop("examples", []), near_misses=[], **fields)
        cause.id, cause.team, cause.frameworks = name, team, frameworks
        return cause

    @property
    def signs(self) -> list[Sign]:
        return [sign for name in SIGN_FIELDS for sign in getattr(self, name)]

    @property
    def gaps(self) -> list[str]:
        """The names of the values that fill its sentences, or that its conditions, steps and variants go by."""
        texts = [self.title, self.explanation, self.confirm, *(f"{s.text} {s.command}" for s in self.remedy)]
        texts += [text for variant in self.variant for text in variant.values.values()]
        names = [found[1] for text in texts for found in PLACEHOLDER.finditer(text)]
        names += ["framework", *self.when]
        names += [name for step in self.remedy for name in (*step.when, *step.unless)]
        return names + [name for variant in self.variant for name in (*variant.when, *variant.affected)]

    def variant_for(self, values: Mapping[str, str]) -> Variant | None:
        return next((v for v in self.variant if all_hold(v.when, values) and none_fails(v.affected, values)), None)

    def narrowed(self, values: Mapping[str, str]) -> KnownCause:
        """As it applies to one log: in the words of its variant, and with only the steps whose conditions hold."""
        narrow, variant = copy.copy(self), self.variant_for(values)
        wording = {**self.frameworks.get(values.get("framework", ""), {}), **(variant.values if variant else {})}
        for name in ("title", "explanation", "confirm"):
            setattr(narrow, name, fill_in_part(getattr(self, name), wording))
        narrow.remedy = [
            replace(s, text=fill_in_part(s.text, wording), command=s.command and fill_in_part(s.command, wording))
            for s in self.remedy
            if s.applies({**values, **wording})
        ]
        narrow.sources = [*(variant.sources if variant else ()), *self.sources]
        return narrow

    def describe(self, values: Mapping[str, str] | None = None) -> Cause:
        return Cause(
            id=self.id,
            title=fill(self.title, values),
            category=self.category,
            explanation=fill(self.explanation, values),
            sources=list(dict.fromkeys(filter(None, [*self.sources, self.raised_at]))),
            verified=self.verified,
        )

    def steps(self, values: Mapping[str, str] | None = None) -> list[Step]:
        return [step.filled(values) for step in self.remedy]

    def check(self, values: Mapping[str, str] | None = None) -> Step:
        return Step(text=fill(self.confirm, values), kind="check")


def pattern_of(stored: list[Any], slow: set[str] | None) -> Pattern:
    """From the index, which holds a pattern's source and its literals."""
    return Pattern(stored[0], stored[1], slow, re.IGNORECASE)
