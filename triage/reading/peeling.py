"""Splits lines that ran together, and peels their prefixes off into rank, host, time and level."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from triage import limits
from triage.matching.signatures import Signatures
from triage.reading import pasted, records
from triage.reading.decoding import printable
from triage.reading.layouts import Layout, layout_of
from triage.reading.lines import Line, RawLine, RecordFields

_MOST_PARTS = 5000
_NUMBERS = ("rank", "local_rank", "label", "pid")
_FOLDED = re.compile(r" ?\[repeated (\d{1,9})x across cluster\].*")
_FRAME = re.compile(r' *File "[^"]+", line \d+')


def to_lines(file: str, raw_lines: list[RawLine], signatures: Signatures, whole: bool) -> list[Line]:
    raw_lines = list(records.unwrap(raw_lines))
    for raw in raw_lines:
        raw.text = printable(raw.text.rstrip("\r"))
    if whole:
        # Markup may have hidden further records.
        raw_lines = list(records.opened(pasted.tidy(raw_lines, signatures)))
    for raw, masked in zip(raw_lines, signatures.secrets.mask_lines([raw.text for raw in raw_lines]), strict=True):
        raw.text = masked
    lines = []
    for raw in raw_lines:
        layout = layout_of(raw.text, signatures)
        if layout.one_line:
            parts = [(raw.text, layout)]
        else:
            parts = [(part, layout_of(part, signatures)) for part in _parts(raw.text, signatures)]
        for part, layout in parts:
            line = Line(file, raw.number, part, part, echoes=raw.echoes, echo_ranks=raw.echo_ranks, offset=raw.offset)
            lines.append(_peel(line, layout))
            if raw.record:
                _add_record(line, layout, raw.record, raw.message_at)
        if len(lines) > limits.PARSED_LINES:
            break
    _peel_unknown_prefixes(lines, signatures)
    return lines


def _parts(text: str, signatures: Signatures) -> Iterator[str]:
    if "\\n" in text and signatures["escaped-traceback"].search(text):
        text = text.replace("\\n", "\r").replace('\\"', '"').replace("\\'", "'")
    segments = text.split("\r") if "\r" in text else [text]
    if len(segments) > 1:
        # A redrawn progress bar counts twice at most, and what follows a return keeps the line's prefix.
        lead = segments[0][: signatures.prefixes.end(segments[0])]
        segments = [part if signatures.prefixes.end(part) else lead + part for part in segments[-_MOST_PARTS:] if part]
        bar = signatures["bare-progress-bar"]
        segments = [part for i, part in enumerate(segments) if i >= len(segments) - 2 or not bar.search(part)]
    for segment in segments:
        for part in _split(segment, signatures):
            half = limits.LINE_CHARS // 2
            yield part if len(part) <= limits.LINE_CHARS else f"{part[:half]} [...] {part[-half:]}"


def _split(text: str, signatures: Signatures) -> Iterator[str]:
    if len(text) < 30 or not signatures["glued"].search(text):
        yield text
        return
    breaks = signatures["glue-point"].patterns
    if signatures["flattened"].search(text):
        breaks = breaks + signatures["flattened-point"].patterns
    points = sorted({found.start("at") for pattern in breaks for found in pattern.compiled.finditer(text)})
    start = 0
    for point in points[-_MOST_PARTS:]:
        prefix = signatures.prefixes.end(text[start : min(point + 1, start + 2000)])
        if text[start + prefix : point].strip():
            yield text[start:point]
            start = point
    yield text[start:]


def _peel(line: Line, layout: Layout) -> Line:
    text, line.text = line.text, line.text[layout.prefix_end :]
    for name, start, end in layout.fields:
        setattr(line, name, int(text[start:end]) if name in _NUMBERS else name == "marked" or text[start:end])
    line.text = line.text.rstrip().rstrip("│").rstrip()
    if "[repeated " in line.text and (folded := _FOLDED.search(line.text)):
        line.text, line.echoes = line.text[: folded.start()], line.echoes + int(folded[1])
    return line


def _add_record(line: Line, layout: Layout, record: RecordFields, message_at: int) -> None:
    """As with prefixes, the inner value counts: the message's own, then the record's."""
    inner = {name for name, start, _ in layout.fields if start >= message_at}
    for name, value in record._asdict().items():
        if value is not None and name not in inner:
            setattr(line, name, value)
    line.raw = records.caption(record) + line.raw


def _peel_unknown_prefixes(lines: list[Line], signatures: Signatures) -> None:
    """Whatever stands before two or more traceback frames is a prefix, even if no signature knows it."""
    leads: Counter[str] = Counter()
    for line in lines:
        if 'File "' in line.text and (found := _FRAME.search(line.text, 0, 600)) and 0 < found.start() < 200:
            lead = line.text[: found.start()]
            leads[re.sub(r"\d+", r"\\d+", re.escape(lead))] += 1
    known = [lead for lead, count in leads.most_common(8) if count >= 2 and not signatures["source-line"].search(lead)]
    if not known:
        return
    prefix = re.compile(f"(?:{'|'.join(sorted(known, key=len, reverse=True))})(?: |$)")
    for line in lines:
        if found := prefix.match(line.text):
            line.text = line.text[found.end() :]
            _peel(line, layout_of(line.text, signatures))
