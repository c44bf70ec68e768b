"""Writes an explanation and its diagnosis as one of the report's failures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from triage.causality.model import Explanation
from triage.knowledge.diagnosis import Diagnosis
from triage.matching.rules import Tells
from triage.matching.signatures import Signatures
from triage.parsing import fingerprint
from triage.parsing.events import Event, ranks_of
from triage.reading.lines import Line
from triage.reading.ranks import as_ranges
from triage.report import ChainLink, Evidence, ExcerptLine, Failure, Fallout

_TITLE_CHARS, _PRIMARY_CHARS, LINE_CHARS = 120, 1500, 400
_FALLOUT_KINDS, _GROUPED_EVENTS = 20, 5000
_EXCERPT_TRACE, _EXCERPT_CONTEXT, _EXCERPT_AFTER = 60, 5, 25


def write(explanation: Explanation, diagnosis: Diagnosis, lines: list[Line], signatures: Signatures) -> Failure:
    primary, frames, ranks = explanation.root, list(explanation.frames), ranks_of(explanation.alike)
    text = _primary_text(explanation)
    parts = fingerprint.parts_of(text, frames, signatures)
    # A signal or an exit status is on no line, and only confirms what else is known of the ending.
    unranked = [e for e in explanation.alike if not e.ranks and e.rule is primary.rule and e.line.number]
    repeats = len(explanation.alike) if primary.test else len(ranks) or sum(event.copies for event in unranked)
    chain = [
        ChainLink(**dict(cite(link.effect.line, link.effect.message[0])), rule=link.rule, why=link.why, sure=link.sure)
        for link in explanation.links
    ]
    return Failure(
        title=primary.rule.title or clip(primary.message[0], _TITLE_CHARS),
        fingerprint=fingerprint.fingerprint(parts),
        signature=parts,
        generic=(primary.rule.generic or primary.role in ("wrapper", "verdict", "interrupt")) and not frames,
        count=max(1, repeats),
        ranks=as_ranges(ranks),
        time=primary.line.time or primary.line.received,
        primary=Evidence(text=text, file=primary.line.file, line=primary.line.number or None),
        frames=frames,
        origin=explanation.origin,
        chain=chain,
        doubt=explanation.doubt,
        fallout=_fallout(explanation.fallout, signatures),
        proves_hardware=diagnosis.category == "hardware" and bool(signatures["hardware-proof"].search(text)),
        excerpt=_excerpt(explanation, lines) if primary.line.number else [],
        **vars(diagnosis),
    )


def cite(line: Line, text: str | None = None) -> Evidence:
    return Evidence(text=clip(text or line.text.strip(), LINE_CHARS), file=line.file, line=line.number or None)


def _primary_text(explanation: Explanation) -> str:
    primary = explanation.root
    texts = [clip(primary.message[0], _PRIMARY_CHARS // 2), *primary.message[1:]]
    telling = [event for event in primary.chained if event.tells >= Tells.VAGUE][:2]
    if not primary.exception and primary.role != "timeout":
        telling += [event for event in explanation.details if event.tells >= Tells.INTERRUPT or primary.rule.kernel][:3]
    texts += [event.text for event in telling]
    return clip("\n".join(dict.fromkeys(texts)), _PRIMARY_CHARS)


def clip(text: str, most: int) -> str:
    """Keeps the end too: a launcher puts the whole command before the exit code."""
    return text if len(text) <= most else f"{text[: most * 3 // 4]} [...] {text[-most // 4 :]}"


def grouped(events: Sequence[Event], signatures: Signatures) -> list[list[Event]]:
    groups: dict[str, list[Event]] = defaultdict(list)
    for event in events[:_GROUPED_EVENTS]:
        groups[fingerprint.normalize(event.text, signatures)].append(event)
    return list(groups.values())


def _fallout(events: Sequence[Event], signatures: Signatures) -> list[Fallout]:
    ordered = sorted(events, key=lambda event: (event.line.file, event.start))
    return [
        Fallout(
            text=clip(group[0].message[0], LINE_CHARS),
            file=group[0].line.file,
            line=group[0].line.number or None,
            count=sum(event.copies for event in group),
            ranks=as_ranges(ranks_of(group)),
            time=group[0].line.time or group[0].line.received,
        )
        for group in grouped(ordered, signatures)[:_FALLOUT_KINDS]
    ]


def _excerpt(explanation: Explanation, lines: list[Line]) -> list[ExcerptLine]:
    primary = explanation.root
    if not lines:
        return []
    fallout = {
        index
        for event in explanation.fallout[:500]
        if event.line.file == primary.line.file
        for index in range(event.start, min(event.end, event.start + 300) + 1)
    }
    at = next(
        (i for i in range(primary.start, primary.end + 1) if primary.message[0][:30] in lines[i].text), primary.end
    )
    own = [i for i in range(max(primary.start, at - 2000), at) if lines[i].process in (primary.line.process, None)]
    before = range(max(0, primary.start - _EXCERPT_CONTEXT), primary.start) if len(own) <= _EXCERPT_TRACE else ()
    chosen = [*before, *own[-_EXCERPT_TRACE:], *range(at, min(len(lines), at + _EXCERPT_AFTER))]

    def role(index: int) -> Literal["primary", "trace", "fallout", "context"]:
        if index == at:
            return "primary"
        if primary.start <= index <= primary.end and lines[index].process in (primary.line.process, None):
            return "trace"
        return "fallout" if index in fallout else "context"

    return [
        ExcerptLine(
            text=clip(lines[i].raw, 1200 if i == at else LINE_CHARS),
            file=lines[i].file,
            line=lines[i].number,
            role=role(i),
        )
        for i in chosen
        if lines[i].raw.strip()
    ]
