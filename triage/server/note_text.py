"""A note's text, which often holds commands: what is kept of it, and how it is shown."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from io import StringIO

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from triage.reading.decoding import printable

# Only code is recognised: the rest of Markdown would turn `*.pt` and `__init__` into emphasis.
_BLOCKS = MarkdownIt("zero").enable(["fence", "code"])
# The library's code spans lose their padding, and do not tell where they stood.
_SPAN = re.compile(r"(?<!`)(`+)([^`\n](?:.*?[^`\n])??)\1(?!`)")


def kept(typed: str, mask: Callable[[str], str]) -> str:
    """Without secrets, control characters and the blank lines around it. Indentation stays, the first line's too."""
    lines = typed.rstrip().splitlines()
    plain = "\n".join(map(printable, lines))
    # `\033[1m` written out belongs to a command, unless taking it out brings a secret to light.
    if mask(plain) == plain:
        plain = "\n".join(line if line.expandtabs().isprintable() else printable(line) for line in lines)
    return re.sub(r"\A\s*\n", "", mask(plain).rstrip())


def as_typed(note: str) -> Markup:
    """Sets code as code, and hides no character: in a shell, a backtick is part of the command."""
    return Markup("").join(_parts(note))


def _parts(note: str) -> Iterator[Markup]:
    lines, at = StringIO(note).readlines(), 0
    for block in _BLOCKS.parse(note):
        if block.map and block.type in ("fence", "code_block"):
            start, end = block.map
            first = start + 1 if block.type == "fence" else start
            last = first + len(StringIO(block.content).readlines())
            opening, code = "".join(lines[start:first]), "".join(lines[first:last])
            closing = "".join(lines[last:end]).rstrip("\n")
            yield _paragraph("".join(lines[at:start]))
            yield Markup('<pre tabindex="0">%s<code>%s</code>%s</pre>') % (_mark(opening), code, _mark(closing))
            at = end
    yield _paragraph("".join(lines[at:]))


def _paragraph(text: str) -> Markup:
    if not (text := text.strip("\n")):
        return Markup()
    first, *rest = _SPAN.split(text)
    spans = (
        Markup("<code>%s%s%s</code>%s") % (_mark(ticks), code, _mark(ticks), after)
        for ticks, code, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    )
    return Markup("<p>%s</p>") % (escape(first) + Markup("").join(spans))


def _mark(text: str) -> Markup:
    return Markup('<span class="mark">%s</span>') % text if text else Markup()
