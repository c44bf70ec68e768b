"""Joins the lines that `srun --label` tore, where a task's output reached it in two pieces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from triage.matching.signatures import Signatures
from triage.reading.layouts import layout_of
from triage.reading.lines import Line


def mended(lines: Sequence[Line], signatures: Signatures) -> dict[int, str]:
    """By index: the whole text of each torn line, and nothing for its rest.

    A rest has only the label. The task's next line has a worker's prefix, and so has the line that the rest completes.
    """
    tasks = defaultdict(list)
    for index, line in enumerate(lines):
        if line.label is not None:
            tasks[line.label].append(index)
    texts: dict[int, str] = {}
    for label, indexes in tasks.items():
        for torn, at, following in zip(indexes, indexes[1:], indexes[2:], strict=False):
            rest = lines[at]
            if rest.local_rank is None and not (rest.time or rest.level) and lines[following].local_rank is not None:
                whole = lines[torn].raw + rest.raw.partition(f"{label}: ")[2]
                layout = layout_of(whole, signatures)
                if any(name == "local_rank" for name, *_ in layout.fields):
                    # A line that holds only a prefix is never read.
                    kept, dropped = (torn, at) if lines[torn].text else (at, torn)
                    texts[kept], texts[dropped] = whole[layout.prefix_end :].rstrip(), ""
    return texts
