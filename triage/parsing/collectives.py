"""What ranks say about their collectives, in a watchdog's lines. `dumps.py` reads the same from dumps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from triage.matching.patterns import groups
from triage.matching.signatures import Signatures
from triage.parsing.events import Event
from triage.parsing.stacks import Stack
from triage.report import Evidence, Frame

DEFAULT_GROUP = "0"
# The group of a wait whose line does not say which of several it is.
SOME_GROUP = "?"


@dataclass
class Wait:
    """Ranks that are in a call which has not completed."""

    ranks: set[int]
    # The process group's name, which is the same on all its ranks, and what it is for.
    group: str
    purpose: str
    # None where the back end does not print it.
    sequence: int | None
    operation: str
    # What must be equal on all ranks, or empty if that is not known.
    call: str
    evidence: Evidence
    # Sends and receives count apart from collectives, and need not involve the whole group.
    pairwise: bool = False
    peer: int | None = None
    # For one rank, its number within the group.
    place: int | None = None
    seconds: int | None = None
    # Gloo records a call that failed just like one that completed.
    perhaps_completed: bool = False
    frames: Sequence[Frame] = ()


@dataclass
class Collectives:
    waits: list[Wait] = field(default_factory=list)
    # By group and rank: the last collective that it enqueued, and what shows that.
    enqueued: dict[str, dict[int, tuple[int, Evidence]]] = field(default_factory=lambda: defaultdict(dict))
    # By group, where a dump lists them.
    members: dict[str, list[int]] = field(default_factory=dict)
    # From py-spy's JSON dumps.
    stacks: list[Stack] = field(default_factory=list)


def from_lines(events: Sequence[Event], signatures: Signatures) -> Collectives:
    found = Collectives()
    statuses: dict[object, list[dict[str, str]]] = defaultdict(list)
    timeouts: dict[object, dict[str, tuple[Event, dict[str, str]]]] = defaultdict(dict)
    for event in events:
        if event.role not in ("timeout", "status"):
            continue
        text = " ".join([event.line.text, *(event.message + event.loose)[1:3]])
        values = {
            name: value
            for phrase in ("group-rank", "timed-out-work", "work-status")
            if (match := signatures[phrase].search(text))
            for name, value in groups(match).items()
        }
        values = {"group": values["guid"]} | values if "guid" in values else values
        key: object = event.line.rank if event.line.rank is not None else values.get("rank"), values.get("seq")
        if "enqueued" in values:
            statuses[key].append(values)
            if values.get("group") == DEFAULT_GROUP:
                reading = int(values["enqueued"]), _cite(f"last enqueued work {values['enqueued']}", event)
                found.enqueued[DEFAULT_GROUP].update(dict.fromkeys(_ranks(event, values), reading))
        elif "ms" in values:
            # A process repeats the message as it aborts.
            kind = f"{values.get('op')} {values.get('numel')} {values.get('group') if 'seq' not in values else ''}"
            known = timeouts[key].get(kind)
            timeouts[key][kind] = known if known and not event.line.echo_ranks else (event, values)
    for key, own in timeouts.items():
        # The line that names the group follows the timeout, and a rank may have several with one number.
        named = list({status.get("group"): status for status in statuses[key]}.values())
        unpaired = list(own.values())
        for place in range(max(len(unpaired), len(named))):
            event, values = unpaired[min(place, len(unpaired) - 1)]
            sure = len(unpaired) == 1 and len(named) <= 1
            found.waits.append(_wait(event, values | (named[place] if place < len(named) else {}), sure, signatures))
    return found


def _wait(event: Event, values: Mapping[str, str], sure: bool, signatures: Signatures) -> Wait:
    ranks, operation = _ranks(event, values), values.get("op", "")
    place = int(values["rank"]) if "rank" in values else None
    group = values.get("group") or (DEFAULT_GROUP if event.line.rank in (None, place) or place is None else SOME_GROUP)
    if group != DEFAULT_GROUP and (len(ranks) > 1 or "guid" not in values):
        # A line that stands for many ranks may span several groups, and only a GUID is the same on every rank.
        group = SOME_GROUP
    sized = signatures["same-size-collective"].search(operation) and "numel" in values
    call = f"{operation} of {values['numel']} elements" if sized else operation
    return Wait(
        ranks,
        group if group in (DEFAULT_GROUP, SOME_GROUP) else values["guid"],
        values.get("purpose", ""),
        int(values["seq"]) if "seq" in values else None,
        operation,
        call if sure else "",
        _cite(call or "a timeout", event),
        pairwise=bool(signatures["pairwise-call"].search(operation)),
        place=place if "group" in values else None,
        seconds=int(values["ms"]) // 1000,
    )


def _ranks(event: Event, values: Mapping[str, str]) -> set[int]:
    in_default = "rank" in values and values.get("group", DEFAULT_GROUP) == DEFAULT_GROUP
    return event.ranks or ({int(values["rank"])} if in_default else set())


def _cite(text: str, event: Event) -> Evidence:
    return Evidence(text=text, file=event.line.file, line=event.line.number)
