"""A comparison of runs for a terminal."""

from __future__ import annotations

from collections import Counter

from triage.comparing.model import Change, Comparison, NewLine, Side
from triage.rendering.terminal import Screen
from triage.rendering.wording import clip, plural
from triage.report import Evidence

_LABELS = {"version": "Versions", "hardware": "GPU", "setting": "Settings", "network": "Network", "host": "Hosts"}
_CHANGES_OF_A_KIND, _NEW_LINES, _LINE_CHARS = 12, 8, 150
_NO_CHANGE = "None in the versions, GPUs, settings and hosts that both sides state."
_NONE_APART = "None sets most of the bad runs apart. If they fail in several ways, compare one of them."


def render(comparison: Comparison, *, width: int = 100, colour: bool = False, verbose: bool = False) -> str:
    screen = Screen(width, colour)
    for label, side, style in ("Good", comparison.good, "green"), ("Bad", comparison.bad, "red"):
        screen.field(label, [side.name, _summary(side)], label_style=style)
    screen.lines.append("")
    changes = comparison.changes
    shown, counts = list[Change](), Counter[str]()
    for change in changes:
        counts[change.kind] += 1
        if verbose or counts[change.kind] <= _CHANGES_OF_A_KIND:
            shown.append(change)
    for previous, change in zip([None, *shown], shown, strict=False):
        values = " → ".join("not stated" if value is None else value for value in (change.good, change.bad))
        mark = "  ← bears on the cause" * change.bears_on_cause
        label = "" if previous and previous.kind == change.kind else _LABELS[change.kind]
        text = f"{change.name}: {values}{_tally(change, comparison)}{mark}"
        screen.field(label, [text], "yellow" if mark else "")
    if not changes:
        screen.field("Changes", [_NONE_APART if comparison.bad.runs > 1 else _NO_CHANGE])
    screen.lines.append("")
    lines = comparison.new_lines[: None if verbose else _NEW_LINES]
    screen.field(
        "More in bad" if any(line.good_runs for line in lines) else "Only in bad",
        [_cited(line, comparison.bad) + _tally(line, comparison) for line in lines],
    )
    if parting := comparison.parting:
        screen.lines += [""] if lines else []
        screen.field("Both reach", [_cited(parting.shared, comparison.bad)])
        screen.field("Then good", [_cited(parting.good, comparison.good) if parting.good else "nothing new"])
        screen.field("Then bad", [_cited(parting.bad, comparison.bad) if parting.bad else "nothing new"])
    hidden = {"more change": len(changes) - len(shown), "more line": len(comparison.new_lines) - len(lines)}
    more = " and ".join(plural(count, noun) for noun, count in hidden.items() if count)
    screen.lines += [""] if screen.lines[-1] else []
    for note in [*comparison.notes, *([f"{more}: see --verbose."] if more else [])]:
        screen.text(note, "dim")
    return str(screen)


def _summary(side: Side) -> str:
    if side.runs == 1:
        return side.summary
    failed = f"{side.failed:,} failed, most often: " if side.failed else ""
    return f"{side.runs:,} runs, {failed}{side.summary}"


def _tally(found: Change | NewLine, comparison: Comparison) -> str:
    good, bad = comparison.good.runs, comparison.bad.runs
    return "" if good == bad == 1 else f" [{found.bad_runs}/{bad} bad, {found.good_runs}/{good} good]"


def _cited(line: Evidence, side: Side) -> str:
    file = (line.file or "").removeprefix(side.name.rstrip("/") + "/")
    place = f"line {line.line}" if line.file == side.name else f"{file}:{line.line}"
    return f"{clip(' '.join(line.text.split()), _LINE_CHARS)} ({place})"
