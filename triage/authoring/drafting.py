"""Drafts a cause file from a failure, for a person to finish.

A team's cause beats every built-in one, so a draft errs on the narrow side, and says how to widen it.
"""

from __future__ import annotations

import json
import re

from triage.authoring.outline import Outline, escaped
from triage.engine import load_knowledge
from triage.matching.signatures import Signatures
from triage.report import Failure, Frame

_ID_WORDS = 6
# A message with fewer lasting words could be anyone's.
_TELLING_WORDS = 4
_EXAMPLE_FRAMES = 4
_ELSEWHERE = Frame(file="unrelated.py", line=1, function="elsewhere")
_EXCEPTION = re.compile(r"(?:\w+\.)*(?P<name>\w+(?:Error|Exception))\b(?:: )?")
# In a generated file's name, such as a notebook cell's or a compiled kernel's.
_SERIAL = re.compile(r"(?=[a-z]*\d)[\da-z]{20,}|(?=[a-f]*\d)[\da-f]{8,}|\d{3,}")


def suggest_id(failure: Failure) -> str:
    words = re.findall(r"[a-z]{2,}", " ".join(_outline(failure, load_knowledge(()).signatures).words).lower())
    return "-".join(words[:_ID_WORDS]) or "new-cause"


def draft(failure: Failure, fix: str | None = None) -> str:
    """`fix` is what someone found to work, and becomes the first step."""
    signatures = load_knowledge(()).signatures
    outline = _outline(failure, signatures)
    general = _is_general(failure, outline, signatures)
    place = _place(failure, signatures) if general else []
    fields = {
        "title": "TODO: the cause, in one line",
        "library": "team",
        "category": failure.category or "TODO: see docs/report.md",
        "explanation": "TODO: why it happens",
        "confirm": "TODO: the check that proves it",
    }
    if general:
        near_miss = _traceback([_ELSEWHERE] if place else [], failure)
    else:
        near_miss = f"RuntimeError: {outline.all_but_the_last_word}"
    lines = [
        "format = 2",
        *(f"{name} = {_quoted(value)}" for name, value in fields.items()),
        f'# Write "known" if nothing else {"meets `requires`" if general else "gives this message"}.',
        'confidence = "likely"',
        "sources = []",
        f"signatures = [{_quoted(outline.pattern, literal=True)}]",
        *(_requirements(failure, place, signatures) if general else []),
        f"examples = [{_quoted(_example(failure, place), literal=True)}]",
        "# Better: a log that looks alike but has another cause.",
        f"near_misses = [{_quoted(near_miss, literal=True)}]",
        "",
        "[[remedy]]",
        f"text = {_quoted(fix or 'TODO: the specific action that fixes it')}",
    ]
    return "\n".join(lines) + "\n"


def _outline(failure: Failure, signatures: Signatures) -> Outline:
    """Of the line that decides. The exception's name, which wrappers change, is kept only where little else is."""
    deciding = signatures["deciding-detail"].search(failure.primary.text)
    first, *rest = (deciding["detail"] if deciding else failure.primary.text).split("\n")
    goes_on = first.rstrip().endswith(":") and len(Outline(first, signatures).words) <= _TELLING_WORDS
    line = " ".join(" ".join([first, *rest[:1]] if goes_on else [first]).split()).partition(" [...] ")[0]
    named = _EXCEPTION.match(line)
    outline = Outline(line[named.end() :] if named else line, signatures, failure.origin.host)
    if named and len(outline.words) < _TELLING_WORDS:
        return Outline(line[named.start("name") :], signatures, failure.origin.host)
    return outline


def _is_general(failure: Failure, outline: Outline, signatures: Signatures) -> bool:
    """Whether unrelated failures print the same words. One that has a cause already is known to."""
    if failure.generic or failure.cause or len(outline.words) <= _TELLING_WORDS:
        return True
    if any(_says(failure, phrase, signatures) for phrase in ("any-timeout", "any-exit-status", "frame")):
        return True
    named, source = _EXCEPTION.match(failure.primary.text), failure.frames[-1].source if failure.frames else None
    raised_on_purpose = (source or "").lstrip().startswith("raise ")
    return bool(named and signatures["stock-exception"].search(named["name"])) and not raised_on_purpose


def _says(failure: Failure, phrase: str, signatures: Signatures) -> bool:
    return bool(signatures[phrase].search(failure.primary.text.partition("\n")[0]))


def _place(failure: Failure, signatures: Signatures) -> list[Frame]:
    """The user's own last frame, and the last that is no mere plumbing. None if the traceback broke off."""
    if _says(failure, "frame", signatures):
        return []
    plumbing = signatures["plumbing-frame"].search
    telling = [frame for frame in failure.frames if not plumbing(f"{frame.name}:{frame.function}")]
    return [frame for frame in telling if frame.user][-1:] + telling[-1:]


def _requirements(failure: Failure, place: list[Frame], signatures: Signatures) -> list[str]:
    lines = ["# Unrelated failures print this message too, and this cause would take them over. So it requires:"]
    lines.append("requires = [")
    for pattern in dict.fromkeys(map(_frame_pattern, place)):
        lines.append(f"  {_quoted(pattern, literal=True)},  # a frame of the traceback; drop it to match more widely")
    # Where a job waited does not say what it waited for.
    if not place or (failure.cause and _says(failure, "any-timeout", signatures)):
        sign = "TODO: a line that only this failure prints. Add it to the example too."
        lines.append(f'  {{ pattern = {_quoted(sign, literal=True)}, scope = "run" }},')
    return [*lines, "]"]


def _frame_pattern(frame: Frame) -> str:
    name = r"\w+".join(map(escaped, _SERIAL.split(frame.name)))
    return rf"(?<![\w.-]){name}:{escaped(frame.function)}(?!\w)"


def _example(failure: Failure, place: list[Frame]) -> str:
    """The error under its last frames, and those that the cause requires."""
    required = [frame for frame in failure.frames[:-_EXAMPLE_FRAMES] if frame in place]
    return _traceback(required + failure.frames[-_EXAMPLE_FRAMES:], failure)


def _traceback(frames: list[Frame], failure: Failure) -> str:
    lines = ["Traceback (most recent call last):"] if frames else []
    for frame in frames:
        lines.append(f'  File "{frame.file}", line {frame.line or 1}' + f", in {frame.function}" * bool(frame.function))
        lines += [f"    {frame.source}"] if frame.source else []
    return "\n".join([*lines, failure.primary.text, ""])


def _quoted(text: str, literal: bool = False) -> str:
    if literal and "'''" not in text and not text.endswith("'") and text.replace("\n", "").isprintable():
        return f"'''\n{text}'''" if "\n" in text else f"'''{text}'''"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "")
