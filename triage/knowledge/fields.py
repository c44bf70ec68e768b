"""The types of the fields in cause and symptom files. pydantic checks them only when a file is loaded."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, GetPydanticSchema

from triage.matching.literals import required_literals
from triage.matching.patterns import Pattern
from triage.matching.validation import Regex, Scannable, check_scannable
from triage.report import Scope

STRICT = ConfigDict(extra="forbid")
TO_DO = "TODO"


class Unwritten(ValueError):
    """A field still holds what a draft put there."""

    def __init__(self) -> None:
        super().__init__("is still to be written")


def _check_prose(text: str) -> str:
    text = " ".join(text.split())
    if TO_DO in text:
        raise Unwritten
    if not text:
        raise ValueError("is still to be written")
    if re.search(r"\{\{\w+\}\}", text):
        raise ValueError("a placeholder needs a fallback: {{name|fallback}}")
    return text


def _check_link(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s<>\"`]+", url):
        raise ValueError("must be an http or https link")
    return url


def _written_as(text_type: Any) -> GetPydanticSchema:
    """A pattern is text in a file, and its source with its literals in the index."""

    def schema(_: Any, handler: Any) -> Any:
        from pydantic import PlainSerializer  # Slow to import, and not needed at start-up.

        read = AfterValidator(lambda source: Pattern(source, required_literals(source), flags=re.IGNORECASE))
        write = PlainSerializer(lambda pattern: [pattern.source, pattern.literals])
        return handler(Annotated[text_type, read, write])

    return GetPydanticSchema(schema)


Prose = Annotated[str, AfterValidator(_check_prose)]
Link = Annotated[str, AfterValidator(_check_link)]
# One that the scan of a large log can look for.
ScannablePattern = Annotated[Pattern, _written_as(Scannable)]


@dataclass(eq=False, repr=False)
class Sign:
    """A pattern that speaks for or against a cause, and how far from the error it may stand."""

    __pydantic_config__ = STRICT

    pattern: Annotated[Pattern, _written_as(Regex)]
    scope: Scope | None = None


def _check_sign(sign: Sign) -> Sign:
    if sign.pattern.source.startswith(f"{TO_DO}: "):
        raise Unwritten
    check_scannable(sign.pattern.source)
    return sign


AnySign = Annotated[Sign, BeforeValidator(lambda entry: {"pattern": entry} if isinstance(entry, str) else entry)]
ScannableSign = Annotated[AnySign, AfterValidator(_check_sign)]
