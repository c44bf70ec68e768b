"""What knowledge may see of an explanation, and the facts that hold for that one failure alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from triage.causality.model import Account, Explanation
from triage.matching.signatures import Signatures
from triage.parsing.calls import calls_of
from triage.parsing.events import Event, ranks_of
from triage.parsing.facts import Facts, world_size
from triage.reading.lines import Line
from triage.report import Clue, Evidence, Fact, Failure, Frame, Observation, Origin, Scope

_TEXT_CHARS, _OTHER_ERROR_CHARS = 4000, 1000
# What a cause may name, beside the facts that signatures read and the values of findings.
FAILURE_VALUES = (
    *("rank", "host", "pid", "frame", "frames", "phase", "finding", "exception", "raised_by"),
    *(
        "script",
        "torch_index",
        "own_torch_index",
        "raised_in",
        "in_library",
        "activity",
        "steps_run",
        "steps_left",
        "spread",
        "multi_gpu",
        "multi_node",
    ),
)


def observe(explanation: Explanation, account: Account, facts: Facts) -> Observation:
    root, finding = explanation.root, explanation.finding
    values = _place(explanation.origin, explanation.frames) | _spread(explanation, world_size(facts))
    # The line of a timeout is a waiting rank's, and not that of the rank where it began.
    own_pid = root.line.pid if explanation.origin.rank in (None, root.line.rank) else None
    numbers, progress = {"pid": own_pid}, account.progress
    if explanation is account.explanations[0] and account.steps_run:
        left = progress.total and progress.total - (progress.step or 0)
        numbers |= {"steps_run": account.steps_run, "steps_left": left}
    values |= {name: str(number) for name, number in numbers.items() if number}
    return Observation(
        text=root.body[:_TEXT_CHARS],
        chained=_joined(root.chained)[:_TEXT_CHARS],
        context=_joined(explanation.details)[: 2 * _TEXT_CHARS],
        exception=root.exception,
        from_gpu=root.rule.gpu,
        self_contained=root.role == "error" and root.exception is not None and not root.rule.gpu,
        findings=[name for name in (root.finding, finding and finding.name) if name],
        values=values | dict(finding.values if finding else {}),
        evidence=list(finding.evidence if finding else ()),
        sure=explanation.doubt is None,
        host_stands_out=explanation.host_stands_out,
    )


def scopes(
    explanation: Explanation, lines: Sequence[Line], lines_of: Mapping[str, list[Line]]
) -> Callable[[int], Scope]:
    """Gives the narrowest scope that holds the line at a position. `lines_of` has each file's lines."""
    root = explanation.root
    spans = [
        (event.line, own[event.start].number, own[event.end].number)
        for event in (root, *root.chained, *explanation.details)
        if (own := lines_of.get(event.line.file)) and event.end < len(own)
    ]

    def scope_of(position: int) -> Scope:
        line = lines[position]
        if any(first <= line.number <= last and _may_share_process(line, error) for error, first, last in spans):
            return "failure"
        return "process" if _may_share_process(line, root.line) else "run"

    return scope_of


def _may_share_process(line: Line, other: Line) -> bool:
    """A rank and a pid cannot be compared, so only two names of one kind tell processes apart."""
    mine, theirs = line.process, other.process
    return line.file == other.file and (not mine or not theirs or len(mine) != len(theirs) or mine == theirs)


def _joined(events: Sequence[Event]) -> str:
    return " ".join(event.body[:_OTHER_ERROR_CHARS] for event in events)


def observe_stored(failure: Failure, notes: Sequence[Evidence]) -> Observation:
    """For a report from before observations were stored, from what it quotes."""
    text = " ".join(failure.primary.text.split())
    named = re.match(r"[\w.]+(?:Error|Exception)\b", text)
    own = [line for line in failure.excerpt if line.role in ("primary", "trace")]
    return Observation(
        text=text,
        context=" ".join(entry.text for entry in failure.fallout),
        exception=named and named[0],
        values=_place(failure.origin, failure.frames),
        clues=[
            Clue(text=e.text, file=e.file, line=e.line, scope="failure" if e in own else "process")
            for e in (*failure.because, *notes, *failure.excerpt)
        ],
    )


def _place(origin: Origin, frames: Sequence[Frame]) -> dict[str, str]:
    values = {"rank": "" if origin.rank is None else str(origin.rank), "host": origin.host or ""}
    if own := [frame for frame in frames if frame.user]:
        values["frame"] = own[-1].place
        values |= {"script": own[0].name} if own[0].function == "<module>" else {}
    return values


def _spread(explanation: Explanation, size: int | None) -> dict[str, str]:
    """Which ranks failed this way. A rank counts as spared only if the log shows it going down for another reason."""
    failed = ranks_of(explanation.alike)
    spared = ranks_of(event for event in explanation.fallout if event.role in ("timeout", "symptom")) - failed
    if len(failed) == 1 and spared:
        return {"spread": "only-rank-0" if failed == {0} else "one-rank"}
    all_others = len(failed) > 1 and len(failed) == (size or max(failed) + 1) - 1
    return {"spread": "all-but-rank-0"} if all_others and spared == {0} else {}


def own_facts(seen: Observation, frames: Sequence[Frame], place: Evidence, signatures: Signatures) -> Facts:
    calls = calls_of(frames)
    phases = {found.lastgroup for call in calls if (found := signatures["phase"].search(call))}
    importing = len(calls) > 1 and calls[-1].endswith(":<module>") or "ImportError" in (seen.exception or "")
    phase = next((name for name in ("build", "backward", "forward") if name in phases), "import" if importing else None)
    return {"phase": Fact(name="phase", value=phase, file=place.file, line=place.line)} if phase else {}
