"""Dumps that are data: PyTorch's flight recorder, each rank's record of its collectives, and py-spy's JSON."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from triage.matching.signatures import Signatures
from triage.parsing import stacks
from triage.parsing.collectives import DEFAULT_GROUP, Collectives, Wait
from triage.reading.decoding import printable_line
from triage.report import Evidence, Frame

# A rank is stuck in the first few of the calls that it has queued in a group.
_WAITS_A_GROUP = 4
_FRAMES = 100
_PEER = re.compile(r"\d(?:->|<-)(\d{1,7})$")


def read(
    dumps: Sequence[tuple[str, Mapping[str, Any]]], signatures: Signatures
) -> tuple[Collectives, list[tuple[str, str]]]:
    """What they record, and why each of the others was not read."""
    found, unread = Collectives(), []
    for file, document in dumps:
        name = file.replace("\\", "/").rpartition("/")[2]
        if "entries" not in document:
            found.stacks += stacks.from_json(file, document["threads"], signatures)
        elif number := re.search(r"(\d{1,7})(?:\.[a-z]+)*$", name) or re.search(r"rank[-_]?(\d{1,7})", name):
            _add(found, file, int(number[1]), document, signatures)
        else:
            unread.append((file, "not read: its name gives no rank"))
    return found, unread


def _add(found: Collectives, file: str, rank: int, document: Mapping[str, Any], signatures: Signatures) -> None:
    config = document.get("pg_config")
    for name, described in config.items() if isinstance(config, dict) else ():
        ranks = _items(described.get("ranks")) if isinstance(described, dict) else []
        if rank in ranks:
            # Gloo leaves the default group's name empty.
            found.members[_text(name) or DEFAULT_GROUP] = [member for member in ranks if isinstance(member, int)]
            found.enqueued[_text(name) or DEFAULT_GROUP].setdefault(rank, (0, Evidence(text="no call", file=file)))
    by_group: dict[str, list[dict[str, Any]]] = {}
    for entry in (entry for entry in document["entries"] if isinstance(entry, dict)):
        group = _items(entry.get("process_group"))[:1] or [entry.get("pg_id", DEFAULT_GROUP)]
        by_group.setdefault(_text(group[0]), []).append(entry)
    for name, entries in by_group.items():
        collectives = [e for e in entries if not _is_pairwise(e) and _sequence(e) is not None]
        if collectives:
            last = max(_sequence(entry) or 0 for entry in collectives)
            found.enqueued[name][rank] = last, Evidence(text=f"its last collective is number {last}", file=file)
        for entry in _pending(entries)[:_WAITS_A_GROUP]:
            found.waits.append(_wait(entry, rank, name, found.members.get(name, []), file, signatures))


def _pending(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    # A batch of sends and receives has its state in one last entry; theirs never changes.
    batches = {_text(e.get("p2p_seq_id")): e for e in entries if _operation(e) == "coalesced" and e.get("p2p_seq_id")}
    pending = []
    for entry in entries:
        state = batches.get(_text(entry.get("p2p_seq_id")), entry) if entry.get("is_p2p") else entry
        stands_for_others = _operation(entry) == "coalesced" and bool(entry.get("p2p_seq_id"))
        over = (
            state.get("state") == "completed" or _is_gloo(entry) and entry.get("retired") and entry is not entries[-1]
        )
        if not (over or stands_for_others) and _sequence(entry) is not None:
            pending.append(entry)
    return pending


def _wait(entry: dict[str, Any], rank: int, group: str, members: list[int], file: str, signatures: Signatures) -> Wait:
    call = operation = _operation(entry)
    if not signatures["uneven-collective"].search(operation):
        sizes = ", ".join("x".join(map(_text, _items(size)[:8])) for size in _items(entry.get("input_sizes"))[:4])
        types = ", ".join(map(_text, _items(entry.get("input_dtypes"))[:4]))
        call = f"{operation}({' '.join(filter(None, (sizes, types)))})"
    peer = int(named[1]) if (named := _PEER.search(_text(entry.get("profiling_name")))) else len(members)
    return Wait(
        {rank},
        group,
        " ".join(map(_text, _items(entry.get("process_group"))[1:2])),
        _sequence(entry),
        operation,
        call,
        Evidence(text=call, file=file),
        pairwise=_is_pairwise(entry),
        peer=members[peer] if peer < len(members) else None,
        perhaps_completed=bool(entry.get("retired")) and (_is_gloo(entry) or _is_pairwise(entry)),
        frames=_frames(entry, signatures),
    )


def _operation(entry: Mapping[str, Any]) -> str:
    return _text(entry.get("profiling_name")).rpartition(":")[2].partition(" ")[0]


def _is_gloo(entry: Mapping[str, Any]) -> bool:
    return _text(entry.get("profiling_name")).startswith("gloo:")


def _is_pairwise(entry: Mapping[str, Any]) -> bool:
    return bool(entry.get("is_p2p"))


def _sequence(entry: Mapping[str, Any]) -> int | None:
    sequence = entry.get("collective_seq_id", entry.get("seq_id"))
    return sequence if isinstance(sequence, int) and abs(sequence) < 1 << 63 else None


def _frames(entry: Mapping[str, Any], signatures: Signatures) -> list[Frame]:
    """Outermost first, as in a traceback."""
    frames = []
    for frame in reversed(_items(entry.get("frames"))[:_FRAMES]):
        if isinstance(frame, dict) and (path := signatures.mask_secrets(_text(frame.get("filename")))).endswith(".py"):
            line = frame.get("line")
            line = line if isinstance(line, int) and abs(line) < 1 << 31 else None
            user = not signatures["library-path"].search(path)
            frames.append(Frame(file=path, line=line, function=_text(frame.get("name")), user=user))
    return frames


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [int(number) for number in re.findall(r"\d{1,7}", value)]
    return list(value) if isinstance(value, list | tuple) else []


def _text(value: Any) -> str:
    plain = isinstance(value, str) or (isinstance(value, int) and abs(value) < 1 << 63)
    return printable_line(str(value)[:400]) if plain else ""
